"""Inverse kinematics along a motion, with mink. It solves each target as well as it can, and never limits speed."""

from dataclasses import dataclass

import numpy as np

from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.robots.model import Robot

# Each pass has a weight of radians against metres, and an iteration limit. The second pass favours the
# position, which an arm with five joints would otherwise trade for an orientation that it cannot reach.
_PASSES = ((0.2, 40), (0.003, 20))
_CONVERGED, _MAX_STEP, _DAMPING, _RESTARTS = 2e-5, 0.5, 1e-6, 3


@dataclass(frozen=True)
class Solution:
    """The joint values for a motion, with the remaining position and orientation error at each step."""

    values: Numbers  # a row for each target, with the gripper open; NaN where there was no target
    metres_off: Numbers
    radians_off: Numbers


def follow(robot: Robot, targets: Numbers, within_m: float, within_rad: float, *others: Numbers) -> Solution:
    """Solve for each tool pose in `targets`. Each of `others` gives an equally good pose for every step."""
    solver, count = _Solver(robot), len(targets)
    solution = Solution(np.full((count, len(robot.names)), np.nan), np.full(count, np.nan), np.full(count, np.nan))
    rng, last, was_reached = np.random.default_rng(0), robot.home, False
    low, high = robot.ranges.clip(-np.pi, np.pi).T
    for step in np.flatnonzero(np.isfinite(targets).all(axis=(1, 2))):
        current_pose = robot.poses_of(last[None])[0]
        choices = sorted(
            (poses[step] for poses in (targets, *others)), key=lambda pose: _pose_error(current_pose, pose)[1]
        )
        # A solution far from the last one is a jump, so other starts are only a fallback.
        starts = [last, robot.home, *rng.uniform(low, high, (0 if was_reached else _RESTARTS, len(low)))]
        best = (np.inf, np.inf, last)
        for start, target in ((start, target) for start in starts for target in choices):
            values = solver.solve(start, target)
            metres, radians = _pose_error(robot.poses_of(values[None])[0], target)
            if is_reached := metres <= within_m and radians <= within_rad:
                best, last = (metres, radians, values), values
                break
            best = min(best, (metres, radians, values), key=lambda candidate: candidate[0] + 0.1 * candidate[1])
        was_reached = was_reached or is_reached
        solution.metres_off[step], solution.radians_off[step], solution.values[step] = best
    return solution


def _pose_error(pose: Numbers, target: Numbers) -> tuple[float, float]:
    cosine = (np.trace(pose[:3, :3].T @ target[:3, :3]) - 1) / 2
    return float(np.linalg.norm(pose[:3, 3] - target[:3, 3])), float(np.arccos(np.clip(cosine, -1, 1)))


class _Solver:
    def __init__(self, robot: Robot) -> None:
        import mink

        self._mink, self._robot, self._configuration = mink, robot, mink.Configuration(robot.model)
        self._task = mink.FrameTask(robot.spec.tool.frame, robot.tool_kind, 1.0, 1.0, lm_damping=0.1)
        self._limits = [mink.ConfigurationLimit(robot.model)]
        others = sorted(set(range(robot.model.nv)) - set(robot.arm_dofs))  # the action does not move these
        self._fixed = [mink.DofFreezingTask(robot.model, others)] if others else None

    def solve(self, start: Numbers, target: Numbers) -> Numbers:
        mink, robot, configuration = self._mink, self._robot, self._configuration
        configuration.update(robot.qpos_of(np.append(start[:-1], robot.home[-1])))
        self._task.set_target(mink.SE3.from_matrix(target))
        for weight, iterations in _PASSES:
            self._task.set_orientation_cost(weight)
            for _ in range(iterations):
                try:
                    change = mink.solve_ik(
                        configuration, [self._task], 1, "daqp", _DAMPING, limits=self._limits, constraints=self._fixed
                    )
                except mink.NoSolutionFound:
                    break
                largest = np.abs(change).max()
                configuration.integrate_inplace(change, min(1, _MAX_STEP / max(largest, _CONVERGED)))
                if largest < _CONVERGED:
                    break
        return np.asarray(robot.values_of(configuration.q).clip(*robot.ranges.T))
