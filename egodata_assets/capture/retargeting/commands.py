"""Reads a take's own action and state in an embodiment's joints and units."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from egodata_assets.capture.retargeting.motion import BASE, TCP
from egodata_assets.capture.retargeting.trajectory import RobotTrajectory, follow_joints, follow_poses
from egodata_assets.capture.timeline.geometry.conversions import pose_fields
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.programs.transfer import Transfer
from egodata_assets.core.records.geometry import METRES, size_of
from egodata_assets.core.records.timeline import Feature
from egodata_assets.core.robots.actions import as_poses
from egodata_assets.core.robots.model import GRIPPER, Robot

_FACTORS = {"rad": {"rad": 1.0, "deg": np.pi / 180}, "m": METRES, "1": {"1": 1.0}}
_DECLARE = "under the program's `export.features`"


def gripper_direction(robot: Robot) -> Literal["open_high", "closed_high"]:
    """Return whether a high gripper value means open or closed on this robot."""
    return "open_high" if robot.spec.gripper.open > robot.spec.gripper.closed else "closed_high"


def follow_actions(
    action: Feature, rows: Numbers, robot: Robot, transfer: Transfer, times_ns: Integers
) -> RobotTrajectory:
    """Follow a take's absolute joint targets or tool poses with a robot. Raise `BadDataError` for other actions."""
    meaning = action.meaning
    if not meaning or meaning.kind not in ("joint_position", "end_effector_pose") or meaning.reference != "absolute":
        raise BadDataError(
            f"Only absolute joint targets or tool poses can be put to `{robot.name}`. If the action is one, give its "
            f"`meaning` {_DECLARE}."
        )
    if meaning.gripper != (direction := gripper_direction(robot)):
        raise BadDataError(
            f"The gripper of `{robot.name}` is {direction}, and the action's `meaning` does not say the same."
        )
    if meaning.kind == "joint_position":
        return follow_joints(values_of("action", action, rows, robot), robot, times_ns)
    if action.frame not in (None, BASE, f"T_{BASE}_{robot.spec.tool.frame}", f"T_{BASE}_{TCP}"):
        raise BadDataError(
            f"The action's frame is `{action.frame}`, and `{robot.name}` takes `T_{BASE}_{robot.spec.tool.frame}`. "
            f"Convert it {_DECLARE}, or if that is what it is, give its stream that `frame`."
        )
    rotation = meaning.rotation or "none"
    if rotation == "none" or len(action.names) != 4 + size_of(rotation):
        raise BadDataError(
            f"A tool pose is a position, a `rotation` and the gripper, in that order. Declare them {_DECLARE}."
        )
    units = [*pose_fields(rotation)[1], robot.units[-1]]
    numbers = _in_units("action", action, rows, range(len(units)), units)
    return follow_poses(as_poses(numbers[:, :-1], rotation), numbers[:, -1], robot, transfer, times_ns)


def values_of(key: str, feature: Feature, rows: Numbers, robot: Robot) -> Numbers:
    """Return a feature's values in the robot's order and units. `position.elbow` and `elbow.pos` mean `elbow`."""
    plain = [re.sub(r"^position\.|\.pos$", "", name) for name in feature.names]
    plain = [GRIPPER if name == robot.spec.gripper.joints[0] else name for name in plain]
    if absent := [name for name in robot.names if name not in plain]:
        raise BadDataError(f"`{key}` lacks {some_of(absent)} of `{robot.name}`. Give it those `names` {_DECLARE}.")
    if others := [name for name in plain if name not in robot.names and key == "action"]:
        raise BadDataError(
            f"`action` has {some_of(others)}, which `{robot.name}` lacks. Leave them out of its `fields`."
        )
    return _in_units(key, feature, rows, [plain.index(name) for name in robot.names], robot.units)


def _in_units(key: str, feature: Feature, rows: Numbers, columns: Sequence[int], units: Sequence[str]) -> Numbers:
    factors = []
    for column, unit in zip(columns, units, strict=True):
        stated = "1" if unit == "1" else feature.units.get(feature.names[column], "")
        if stated not in _FACTORS[unit]:
            known = " or ".join(_FACTORS[unit])
            raise BadDataError(
                f"Nothing declares {feature.names[column]} of `{key}` as {known}. Give its `units` {_DECLARE}."
            )
        factors.append(_FACTORS[unit][stated])
    return np.asarray(rows[:, list(columns)] * factors)
