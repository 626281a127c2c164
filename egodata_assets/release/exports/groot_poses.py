"""Decides whether a group of values is an end-effector pose that Isaac-GR00T can make relative, and how it would."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.geometry.rotations import UNIT_TOLERANCE, names_of, rotation_errors
from egodata_assets.core.geometry.transforms import Transform
from egodata_assets.core.programs.export import ExportProfile
from egodata_assets.core.records.geometry import METRES, size_of
from egodata_assets.core.records.timeline import Feature, Layout
from egodata_assets.core.robots.actions import as_poses, as_rows

END_EFFECTOR = "end_effector"  # the group that needs no declaration
FORMATS = {"rot6d": "XYZ_ROT6D", "axis_angle": "XYZ_ROTVEC"}  # Isaac-GR00T's name for each rotation that it reads
_CONVERT = "Give both the action and the state `rotation_as: rot6d`."


def pose_names(feature: Feature) -> tuple[str, ...]:
    """Return the names of the one pose that `rotation_as` or `transform` wrote into a feature, or none."""
    for rotation in map(names_of, FORMATS):
        first = feature.names.index(rotation[0]) if rotation[0] in feature.names else 0
        if first >= 3 and list(feature.names[first : first + len(rotation)]) == rotation:
            return feature.names[first - 3 : first + len(rotation)]
    return ()


def rotation_of_poses(layout: Layout, profile: ExportProfile) -> str:
    """Return the convention in which both the action and the state have their rotations. Raise if there is none."""
    action, state = layout.features[ACTION], layout.features[STATE]
    rotation = action.meaning and action.meaning.rotation
    if rotation not in FORMATS:
        raise EgodataError(
            f"GR00T makes a pose relative only if its rotation is rot6d or axis_angle, and the action's is "
            f"{rotation or 'not stated'}. {_CONVERT}"
        )
    mappings = [
        features[STATE]
        for features in (profile.features, *(d.features for d in profile.datasets.values()))
        if STATE in features
    ]
    written = {
        choice.rotation_as or (choice.rotation and choice.rotation.convention)
        for mapping in mappings
        for choice in mapping.choices
    }
    if written != {rotation} and not (state.meaning and state.meaning.rotation == rotation):
        raise EgodataError(
            f"A relative pose starts from the measured one, and nothing says that `{STATE}` has a pose in {rotation}, "
            f"as the action does. {_CONVERT} If the action is retargeted, set `transfer.state: end_effector`."
        )
    if state.frame and action.frame and state.frame != action.frame:
        raise EgodataError(
            f"The state is in the frame `{state.frame}` and the action in `{action.frame}`, so one cannot be "
            "relative to the other. Give both the same `transform`."
        )
    return str(rotation)


def check_pose_group(group: str, rotation: str, units: dict[str, list[str | None]]) -> None:
    """Raise unless a group's units, in the state and in the action, are those of a position and then a rotation."""
    if len(units[ACTION]) != 3 + size_of(rotation):
        raise EgodataError(
            f"The relative group `{group}` has {len(units[ACTION])} values, and a position with a rotation in "
            f"{rotation} has {3 + size_of(rotation)}. Give the gripper a group of its own, and leave that absolute."
        )
    lengths = {unit for of_key in units.values() for unit in of_key[:3]}
    if len(lengths) > 1 or not lengths <= {None, *METRES}:
        raise EgodataError(
            f"The relative group `{group}` must begin with a position, in one unit in the state and the action. "
            f"Its units are {some_of(sorted(unit or 'not stated' for unit in lengths))}. Correct its `units`."
        )
    if rotation == "axis_angle" and any(unit != "rad" for of_key in units.values() for unit in of_key[3:]):
        raise EgodataError(
            f"GR00T takes the rotation of `{group}` to be in rad, and its `units` do not say so. {_CONVERT}"
        )


def relative_actions(states: NDArray[Any], targets: NDArray[Any], rotation: str | None) -> NDArray[Any]:
    """Return each target relative to its row of `states`: joints subtracted, or a pose in the measured pose's frame."""
    if not rotation:
        return np.asarray(targets - states)
    starts, ends = (as_poses(rows.astype(np.float64), rotation) for rows in (states, targets))
    return as_rows(Transform("", "", starts).inverse().matrix @ ends, rotation).astype(np.float32)


def check_rotations(group: str, rotation: str, episode: str, *vectors: NDArray[Any]) -> None:
    """Raise if a group's values are not rotations. GR00T would straighten them without a word."""
    if not all((rotation_errors(rows[:, 3:], rotation) <= UNIT_TOLERANCE).all() for rows in vectors):
        raise EgodataError(
            f"In {episode}, the last values of the relative group `{group}` are not a rotation in {rotation}. "
            "Put the position first in its `fields`, and then the first two rows of the rotation matrix."
        )
