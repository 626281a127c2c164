"""The three-dimensional part of a replay: tracked hands, each step's target, and the robot."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from egodata_assets.capture.retargeting.retarget import REPLAY, RETARGETING, STEPS
from egodata_assets.capture.timeline.steps import Schedule
from egodata_assets.core.arrays import Integers
from egodata_assets.core.geometry.rotations import Numbers, from_matrices
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.embodiment import Retargeting
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import View
from egodata_assets.core.robots.model import Robot, load_robot
from egodata_assets.pipeline.run import CaptureRun, user_programs

type Send = Callable[..., None]  # an entity's path, its columns, and which steps they are for

_COLOURS = {"wrist": (200, 200, 200), "palm": (200, 200, 200), "thumb": (255, 140, 0), "index": (0, 170, 255)}
_FOLLOWED, _MASKED = (170, 175, 185, 90), (230, 60, 60, 90)  # see-through, since the hand is inside the gripper
_AXES = {"vectors": 0.05 * np.eye(3), "colors": 255 * np.eye(3, dtype=np.uint8)}


def log_scene(
    lake: Lake, program: Program, state: CaptureState, steps: range, times_ns: Integers, recording: Any, send: Send
) -> bool:
    """Log the hands, targets and robot of these steps. Return whether there was anything to log."""
    import polars as pl
    import rerun as rr

    record = lake.pinned(state.records[RETARGETING], Retargeting) if RETARGETING in state.records else None
    if not record or record.result.fault:
        return _log_hands(lake, state, steps, send)
    recording.log("scene", rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
    recording.log("scene/base", rr.Arrows3D(**_AXES, labels=[*"xyz"]), static=True)
    arrays = {name: array[steps.start : steps.stop] for name, array in np.load(lake.payload(record, REPLAY)).items()}
    values, targets = arrays.pop("values"), arrays.pop("targets")
    is_new = np.isfinite(targets).all(axis=(1, 2))
    recording.log("scene/path", rr.Points3D(targets[is_new, :3, 3], radii=0.001), static=True)
    recording.log("scene/target/axes", rr.Arrows3D(**_AXES), static=True)
    send(["scene", "target"], _placed(targets[is_new, :3, 3], targets[is_new, :3, :3]), is_new)
    for name, points in arrays.items():
        recording.log(
            ["scene", "hand", name], rr.Points3D.from_fields(colors=[_COLOURS[name]], radii=0.008), static=True
        )
        send(["scene", "hand", name], _points(points[:, None]))
    masked = pl.read_parquet(lake.payload(record, STEPS), columns=["masked"], glob=False)["masked"].to_numpy()
    robot = load_robot(record.result.embodiment, program.transfer.table_m, program.transfer.obstacles)
    _log_robot(robot, values, masked[steps.start : steps.stop], recording, send)
    return True


def _placed(positions: Numbers, rotations: Numbers) -> Any:
    import rerun as rr

    return rr.Transform3D.columns(translation=positions, quaternion=from_matrices(rotations, "quaternion_xyzw"))


def _points(points: Numbers) -> Any:
    """Return the points that were tracked at each step."""
    import rerun as rr

    tracked = np.isfinite(points).all(axis=2)
    return rr.Points3D.columns(positions=points[tracked]).partition(tracked.sum(axis=1))


def _log_robot(robot: Robot, values: Numbers, masked: Any, recording: Any, send: Send) -> None:
    """Log the robot's collision shapes, which turn red where a step is masked."""
    import rerun as rr

    solved, places = np.isfinite(values).all(axis=1), []
    for row in values[solved]:
        robot.move_to(row)
        places.append(np.hstack([robot.data.geom_xpos, robot.data.geom_xmat]))
    changes = np.diff(masked, prepend=~masked[:1])
    colours = np.where(masked[changes, None], _MASKED, _FOLLOWED).astype(np.uint8)
    for number, (vertices, triangles) in robot.shapes().items():
        entity, is_moving = ["scene", "robot", str(number)], robot.model.geom_bodyid[number] != 0
        normals = vertices / np.linalg.norm(vertices, axis=1, keepdims=True).clip(1e-9)
        recording.log(
            entity,
            rr.Mesh3D(vertex_positions=vertices, triangle_indices=triangles, vertex_normals=normals),
            static=True,
        )
        if places:
            own = np.array(places)[:, number]
            send(entity, _placed(own[:, :3], own[:, 3:].reshape(-1, 3, 3)), solved)
        if is_moving:
            send(entity, rr.Mesh3D.columns(albedo_factor=colours), changes)


def _log_hands(lake: Lake, state: CaptureState, steps: range, send: Send) -> bool:
    """Log the hands as the tracker gave them, in its own frame."""
    if not any(stream.kind == "hands" and stream.samples for stream in state.streams):
        return False
    timeline = CaptureRun(lake, user_programs(), state.id).timeline
    schedule = Schedule(timeline, lake.pinned(state.records["view"], View).result.grid)
    hands = [value for value in timeline.streams.values() if value.signal.kind == "hands"]
    for placed in hands:
        signal, positions = placed.signal, schedule.picks(placed).positions[steps.start : steps.stop]
        firsts = [
            name
            for name in signal.numeric_columns
            if re.search("^tx_|_x$", name) and signal.stream.units.get(name) == "m"
        ]
        columns = [re.sub("(?<=^t)x(?=_)|x$", axis, name) for name in firsts for axis in "xyz"]
        rows = np.array([signal.column(name)[placed.rows[positions]] for name in columns]).T.reshape(len(steps), -1, 3)
        send(["scene", signal.name], _points(np.where(positions[:, None, None] >= 0, rows, np.nan)))
    return bool(hands)
