"""A robot's values for each step of a motion or of given actions, with what stands against each."""

from dataclasses import dataclass, replace
from math import radians

import numpy as np

from egodata_assets.capture.retargeting.motion import Motion
from egodata_assets.core.arrays import Flags, Integers
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.geometry.transforms import Transform
from egodata_assets.core.programs.transfer import Transfer
from egodata_assets.core.records.embodiment import Flag
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.core.robots import solver
from egodata_assets.core.robots.model import Robot

_AT_A_LIMIT, _ROUNDING = 2e-3, 1e-5  # in radians or metres
_FLUTTER_M = 0.01


@dataclass(frozen=True)
class RobotTrajectory:
    """A robot's joint values at each step, with flags. A row is NaN where there is no new target."""

    values: Numbers  # the arm's joints, and the gripper's
    targets: Numbers  # poses of the tool, or for a motion, of the middle of its grasp
    residuals: Numbers  # in metres, and in radians
    flags: dict[Flag, Flags]


def targets_of(motion: Motion, robot: Robot) -> Numbers:
    """Return the grasp pose at each step. An unknown finger axis is taken from the last known one, or from home."""
    along, opens = robot.spec.tool.directions
    lines = np.vstack([robot.poses_of(robot.home[None])[0, :3, :3] @ opens, motion.across])
    lines = lines[np.maximum.accumulate(np.arange(len(lines)) * np.isfinite(lines).all(axis=1))][1:]
    approach = _unit(motion.approach)
    third = _unit(np.cross(approach, lines))
    rotations = np.stack([approach, np.cross(third, approach), third], axis=2) @ np.array(
        [along, opens, np.cross(along, opens)]
    )
    return Transform.of("", "", rotations, motion.grasp).matrix


def _unit(vectors: Numbers) -> Numbers:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 1e-9, lengths, np.nan)


def follow_motion(motion: Motion, robot: Robot, transfer: Transfer, times_ns: Integers) -> RobotTrajectory:
    """Solve for the joints that follow a hand or handheld gripper, and flag the doubtful steps."""
    widths_m = np.full(len(motion.grasp), robot.spec.gripper.width_m) if motion.width_m is None else motion.width_m
    grasps, grippers = targets_of(motion, robot), robot.gripper_for(widths_m)
    # A gripper turned by 180° grasps the same.
    half_turn = np.diag([*(2 * np.abs(robot.spec.tool.directions[0]) - 1), 1])
    tools, turned = (robot.tools_for(poses, grippers) for poses in (grasps, grasps @ half_turn))
    followed = replace(follow_poses(tools, grippers, robot, transfer, times_ns, turned), targets=grasps)
    tracked = np.flatnonzero(np.isfinite(motion.grasp[:, 0]))
    # Contact is inferred from the finger opening, which must therefore be present, confident and steady.
    doubtful = (motion.confidence < transfer.min_confidence) | ((motion.width_m is None) & ~motion.is_lost)
    changes = np.diff(widths_m[tracked])
    doubtful[tracked[2:]] |= (changes[1:] * changes[:-1] < 0) & (
        np.minimum(abs(changes[1:]), abs(changes[:-1])) > _FLUTTER_M
    )
    followed.flags[Flag.SOLVER_FAILURE][tracked] |= np.isnan(followed.values[tracked, 0])
    followed.flags.update(
        {
            Flag.CLIPPING: (widths_m > robot.spec.gripper.width_m + _ROUNDING) | (widths_m < -_ROUNDING),
            Flag.LOST_TRACKING: motion.is_lost,
            Flag.UNCERTAIN_CONTACT: doubtful,
            Flag.UNCERTAIN_DEPTH: np.isfinite(motion.grasp[:, 0]) & motion.is_depth_from_size,
        }
    )
    return followed


def follow_poses(
    targets: Numbers,
    grippers: Numbers,
    robot: Robot,
    transfer: Transfer,
    times_ns: Integers,
    *others: Numbers,
) -> RobotTrajectory:
    """Solve for the joints that reach each tool pose, or an equivalent pose in `others`, and flag the problems."""
    within_m, within_rad = transfer.within_mm / 1000, radians(transfer.within_deg)
    solved = solver.follow(robot, targets, within_m, within_rad, *others)
    values = np.column_stack([solved.values[:, :-1], np.where(np.isnan(solved.metres_off), np.nan, grippers)])
    failed = (solved.metres_off > within_m) | (solved.radians_off > within_rad)
    flags = _check_limits(values, robot, times_ns, failed, _AT_A_LIMIT)
    return RobotTrajectory(values, targets, np.column_stack([solved.metres_off, solved.radians_off]), flags)


def follow_joints(values: Numbers, robot: Robot, times_ns: Integers) -> RobotTrajectory:
    """Check given joint targets against the robot's limits. Nothing is solved, so the residuals are NaN."""
    flags = _check_limits(values, robot, times_ns, np.zeros(len(values), bool), -_ROUNDING)
    return RobotTrajectory(values, robot.poses_of(values), np.full((len(values), 2), np.nan), flags)


def _check_limits(values: Numbers, robot: Robot, times_ns: Integers, failed: Flags, margin: float) -> dict[Flag, Flags]:
    flags = {flag: np.zeros(len(values), bool) for flag in Flag} | {Flag.SOLVER_FAILURE: failed}
    room = np.minimum(values - robot.ranges[:, 0], robot.ranges[:, 1] - values)
    flags[Flag.JOINT_LIMIT] = (room[:, :-1] < margin).any(axis=1) | (room[:, -1] < -_ROUNDING)
    # Collisions and speeds are checked only where the target was reached.
    reached = np.flatnonzero(np.isfinite(values).all(axis=1) & ~failed)
    flags[Flag.COLLISION][reached] = [robot.collides(values[step]) for step in reached]
    seconds = np.diff(times_ns[reached])[:, None] / NS_PER_S
    flags[Flag.VELOCITY][reached[1:]] = (
        np.abs(np.diff(values[reached], axis=0)) > robot.speeds * seconds + _ROUNDING
    ).any(axis=1)
    return flags
