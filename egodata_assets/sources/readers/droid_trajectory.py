"""Reads DROID's `trajectory.h5`: the robot's state, its commands in several forms, and all its timestamps."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.streams import ActionMeaning, Reading
from egodata_assets.sources.readers.field_names import ACTION, STATE
from egodata_assets.sources.readers.hdf5_files import (
    Arrays,
    add_table,
    arrays_in,
    attribute_name,
    mark_rest_unread,
    numeric_arrays,
    require_readable,
)
from egodata_assets.sources.readers.hdf5_metadata import flagged_outcome, read_tasks
from egodata_assets.sources.readers.outcomes import worst_outcome
from egodata_assets.sources.readers.steps import Steps

_RATE_HZ = Fraction(15)
_STEP_START = "observation/timestamp/control/step_start"
_GRIPPER, _SKIPPED = "gripper_position", "skip_action"
_JOINT_TARGETS = ActionMeaning(kind="joint_position", reference="absolute", gripper="closed_high")
_TABLES = (  # each stream's label and kind, and its group
    ("timestamps", "timestamps", "observation/timestamp"),
    ("camera_extrinsics", "calibration", "observation/camera_extrinsics"),
    ("camera_intrinsics", "calibration", "observation/camera_intrinsics"),
    ("controller", "table", "observation/controller_info"),
    ("state_at_command", "table", "action/robot_state"),
)


def is_droid(file: h5py.File) -> bool:
    """Return whether an HDF5 file has DROID's layout."""
    return "observation/robot_state" in file and _STEP_START in file


def read_trajectory(
    file: h5py.File, into: Path, folder_outcome: str, add_cameras: Callable[[Steps], None] = lambda _: None
) -> Reading:
    """Read the trajectory. Each step is timed by its start, and all other times go in the `timestamps` stream."""
    times_ns = require_readable(file[_STEP_START])[()].astype(np.int64) * 10**6
    steps, count = Steps(into, times_ns, _RATE_HZ), len(times_ns)
    add_cameras(steps)
    _add_robot(steps, "state", STATE, "joint_positions", arrays_in(file["observation/robot_state"]))
    commands = {name: array for name, array in arrays_in(file.get("action")).items() if "/" not in name}
    stream_fields: dict[str, Any] = {"meaning": _JOINT_TARGETS}
    if commands and (skipped := file.get(f"observation/timestamp/{_SKIPPED}")) is not None:
        commands[_SKIPPED], stream_fields["skipped_when"] = skipped, _SKIPPED
    _add_robot(steps, "action", ACTION, "joint_position", commands, **stream_fields)
    for label, kind, group in _TABLES:
        add_table(steps, label, kind, numeric_arrays(arrays_in(file.get(group)), steps, count))
    steps.used |= {
        array.name: "which camera is which" for array in arrays_in(file.get("observation/camera_type")).values()
    }
    if "current_task" in file.attrs:
        reason = "it is the prompt that the collector was shown, and no instruction"
        steps.mark_unread(attribute_name(file, "current_task"), reason, holds="description")
    tasks = read_tasks(file, arrays_in(file), count, steps.used)
    # DROID records into `failure`, and moves an episode to `success` only when the operator marks it so.
    outcome = worst_outcome(flagged_outcome(file, steps.used), Outcome(folder_outcome) if folder_outcome else None)
    mark_rest_unread(file, steps)
    return steps.reading(tasks, outcome=outcome, device={"format": "DROID HDF5"})


def _add_robot(steps: Steps, label: str, key: str, joints: str, arrays: Arrays, **stream_fields: Any) -> None:
    """Add the state or the action. Only the joints and gripper are exported; other forms stay in the stream."""
    exported = numeric_arrays({name: arrays[name] for name in (joints, _GRIPPER) if name in arrays}, steps, holds=label)
    rest = numeric_arrays({name: array for name, array in arrays.items() if name not in (joints, _GRIPPER)}, steps)
    units = {f"{joints}.{n}": "rad" for n in range(exported[joints].shape[-1] if joints in exported else 0)}
    units |= dict.fromkeys(exported.keys() & {_GRIPPER}, "normalized")
    in_order = {name: array for name, array in arrays.items() if name in exported or name in rest}
    add_table(
        steps, label, label, in_order, {key: list(exported)} if joints in exported else {}, units=units, **stream_fields
    )
