"""Retargets a take to the program's embodiment, and stores the result as extra features for the view."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.retargeting import commands
from egodata_assets.capture.retargeting.hands import seen_hand
from egodata_assets.capture.retargeting.motion import BASE, Motion, Tracker
from egodata_assets.capture.retargeting.trajectory import RobotTrajectory, follow_motion, targets_of
from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.capture.timeline.geometry.conversions import pose_fields
from egodata_assets.capture.timeline.steps import Schedule
from egodata_assets.core import progress
from egodata_assets.core.arrays import Flags, digest_of_arrays
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.programs.transfer import Transfer
from egodata_assets.core.records.base import Origin, digest_of
from egodata_assets.core.records.embodiment import Flag, Retargeting
from egodata_assets.core.records.hands import Hands
from egodata_assets.core.records.streams import ActionMeaning
from egodata_assets.core.records.timeline import RETARGETING as RETARGETING
from egodata_assets.core.records.timeline import STEPS_TABLE, Feature, View
from egodata_assets.core.robots.actions import as_rows, to_relative
from egodata_assets.core.robots.model import GRIPPER, Robot, load_robot

VERSION = 2
STEPS = STEPS_TABLE
REPLAY = "replay.npz"  # for replays: every step's values and target, masked or not, and the hand
MOTION, FLAGS, RESIDUAL = (f"{RETARGETING}.{name}" for name in ("motion", "flags", "residual"))
KEYS = (ACTION, STATE, MOTION, FLAGS, RESIDUAL)
_QUATERNION = "quaternion_wxyz"


def retarget(
    lake: Lake,
    capture: str,
    timeline: Timeline,
    camera_rig: CameraRig,
    view: Derived[View],
    hands: Derived[Hands] | None,
) -> Derived[Retargeting] | None:
    """Retarget a take, or return None if the program has no embodiment. Bad data is recorded in `fault`."""
    transfer = timeline.take.program.transfer
    if not (name := transfer.embodiment):
        return None

    flags = [flag for flag in Flag if hands or flag is not Flag.UNCERTAIN_DEPTH]

    def write(into: Path) -> Retargeting:
        # Outside the `try`: a broken robot is not the capture's fault.
        robot = load_robot(name, transfer.table_m, transfer.obstacles)
        try:
            if (robot.spec.control_rate_hz / view.result.grid.rate_hz).denominator != 1:
                raise BadDataError(
                    f"`{name}` takes targets at {robot.spec.control_rate_hz} Hz, and the export has "
                    f"{view.result.grid.rate_hz}. Set the program's `export.fps` to that rate, or a whole part of it."
                )
            with progress.task(f"Following it with {name}", None):
                if ACTION in view.result.features:
                    source = _from_actions(pq.read_table(lake.payload(view, views.TABLE)), view.result, robot, transfer)
                else:
                    schedule = Schedule(timeline, view.result.grid)
                    source = _from_motion(_tracker(lake, schedule, camera_rig, hands), schedule, robot, transfer)
        except BadDataError as error:
            return Retargeting(embodiment=name, fault=str(error))
        return _Writer(source, robot, transfer, flags).write(into)

    settings = transfer.model_dump(exclude={"route", "max_masked_share"})
    inputs = {"view": view.key}
    if hands:
        take, inputs["hands"] = timeline.take, hands.key
        stated = take.exported_cameras[hands.result.camera].stated
        settings |= {"slip_share": take.program.thresholds.slip_share, "fixed": bool(stated and stated.fixed)}
    return lake.derive(capture, Step(RETARGETING, VERSION, inputs, settings), Retargeting, write)


def steps_of(
    lake: Lake, view: Derived[View], retargeting: str | None, hands: str | None = None
) -> tuple[View, pa.Table]:
    """Return a view and its table, with the features of the hands and the retargeting at those lake keys laid over."""
    table, features = pq.read_table(lake.payload(view, views.TABLE)), dict(view.result.features)
    records: list[Derived[Any]] = [lake.pinned(hands, Hands)] if hands else []
    if retargeting and not (retargeted := lake.pinned(retargeting, Retargeting)).result.fault:
        records.append(retargeted)
    for record in records:
        added, keys = pq.read_table(lake.payload(record, STEPS)), record.result.features
        replaced = {f"{column}{key}" for key in keys for column in ("", "row.", "time_ns.", "valid.", "reconstructed.")}
        columns = {name: table[name] for name in table.column_names if name not in replaced}
        table = pa.table(columns | dict(zip(added.column_names, added.columns, strict=True)))
        features |= record.result.features
    return view.result.model_copy(update={"features": features}), table


@dataclass(frozen=True)
class _Source:
    about: Feature  # its stream, origin, method and whether it is causal
    followed: RobotTrajectory
    times_ns: NDArray[np.int64]
    original: Numbers  # the targets, before any smoothing
    widths_m: Numbers | None  # before any smoothing
    motion: Motion | None = None
    state: tuple[Feature, Numbers, NDArray[np.int64]] | None = None  # the take's own


def _tracker(lake: Lake, schedule: Schedule, camera_rig: CameraRig, hands: Derived[Hands] | None) -> Tracker:
    """Follow the take's own tracking, or else the hand in its picture."""
    take, aligned = camera_rig.take, schedule.timeline.streams
    transfer = take.program.transfer
    if not (streams := [aligned[name] for name in take.motion_streams if name in aligned]):
        if hands and not transfer.stream:
            camera = take.exported_cameras[hands.result.camera]
            seen = seen_hand(lake, hands, camera_rig.framing(camera), transfer.hand)
            return Tracker(schedule, camera_rig, aligned[camera.name], seen)
        if transfer.stream and not take.motion_streams:
            raise BadDataError(
                f"`transfer.stream` is `{transfer.stream}`, and the take has no such stream with rows. "
                f"It has {some_of(take.signals)}."
            )
        cause = f"{take.motion_streams[0]} is not on the master clock" if take.motion_streams else "it has none"
        raise BadDataError(
            f"Retargeting needs hand tracking or a gripper's trajectory, and {cause}. Video alone has no motion in "
            "metres: give the program `extends: hands` to estimate them, or name a table under `transfer.stream`."
        )
    return Tracker(schedule, camera_rig, streams[0])


def _from_motion(tracker: Tracker, schedule: Schedule, robot: Robot, transfer: Transfer) -> _Source:
    original = tracker.motion(robot.poses_of(robot.home[None])[0, :3, 3])
    reach = round(transfer.smoothing_s * schedule.grid.rate_hz / 2)
    motion = original.smoothed(reach) if reach else original
    times_ns = np.where(motion.positions >= 0, motion.stream.times_ns[motion.positions], 0)
    method = (
        f"retargeted from a {motion.source} to {robot.name}, by mink {version('mink')} on MuJoCo {version('mujoco')}"
    )
    method += ", with the hand's distance from one picture" if np.any(motion.is_depth_from_size) else ""
    method += f", smoothed over {transfer.smoothing_s:g} s" if reach else ""
    method += f", scaled by {transfer.scale:g}" if transfer.scale != 1 else ""
    about = Feature(
        names=(),
        stream=motion.stream.signal.name,
        origin=Origin.ESTIMATE,
        method=method,
        policy_input=not motion.has_hindsight,
    )
    return _Source(
        about,
        follow_motion(motion, robot, transfer, times_ns),
        times_ns,
        targets_of(original, robot),
        original.width_m,
        motion,
    )


def _from_actions(steps: pa.Table, view: View, robot: Robot, transfer: Transfer) -> _Source:
    def rows(key: str) -> Numbers:
        values = steps[key].combine_chunks().flatten().to_numpy().reshape(len(steps), -1)
        return np.where(steps[f"valid.{key}"].to_numpy()[:, None], values.astype(np.float64), np.nan)

    action, times_ns = view.features[ACTION], steps[f"time_ns.{ACTION}"].to_numpy()
    followed = commands.follow_actions(action, rows(ACTION), robot, transfer, times_ns)
    about = Feature(names=(), **action.model_dump(include={"stream", "origin", "policy_input"}))
    was_pose = action.meaning is not None and action.meaning.kind == "end_effector_pose"
    if was_pose and transfer.space == "joint":
        about = about.model_copy(
            update={
                "origin": Origin.ESTIMATE,
                "method": f"solved from tool poses for {robot.name}, by mink {version('mink')}",
            }
        )
    elif not was_pose and transfer.space != "joint":
        about = about.model_copy(update={"method": f"worked out from joint targets, by the kinematics of {robot.name}"})
    state_feature = view.features.get(STATE)
    if state_feature is None and transfer.reference == "current_state":
        raise BadDataError(
            f"`transfer.reference` is `current_state`, and the take has no `{STATE}` for its action to be relative to. "
            "Map one under the program's `export.features`, or use `previous_target`."
        )
    state = (
        None
        if state_feature is None
        else (
            state_feature,
            commands.values_of(STATE, state_feature, rows(STATE), robot),
            steps[f"time_ns.{STATE}"].to_numpy(),
        )
    )
    return _Source(about, followed, times_ns, followed.targets, robot.width_of(followed.values[:, -1]), state=state)


class _Writer:
    def __init__(self, source: _Source, robot: Robot, transfer: Transfer, flags: Sequence[Flag]) -> None:
        self._source, self._robot, self._transfer, self._flags = source, robot, transfer, flags
        self._columns: dict[str, NDArray[Any]] = {}
        self._features: dict[str, Feature] = {}
        # A source with no finger opening exports no gripper value, instead of a guess.
        self._width = len(robot.names) - (source.widths_m is None)

    def write(self, into: Path) -> Retargeting:
        source, robot, transfer, followed = self._source, self._robot, self._transfer, self._source.followed
        is_estimate = source.about.origin in (Origin.ESTIMATE, Origin.GENERATED)
        # Only estimates are masked. A real command is kept, whatever our robot model makes of it.
        tolerated = (*transfer.tolerate, Flag.UNCERTAIN_DEPTH)
        masked = np.any(
            [flags & (is_estimate and flag not in tolerated) for flag, flags in followed.flags.items()], axis=0
        )
        values = np.where(masked[:, None], np.nan, followed.values)
        if source.state:
            state_feature, states, times_ns = source.state
            self._add_state(states, state_feature, times_ns)
        else:
            states = np.vstack([np.full(len(robot.names), np.nan), values[:-1]])
            method = "the target of the step before, as if the robot had reached it"
            about = source.about.model_copy(update={"origin": Origin.ESTIMATE, "method": method})
            self._add_state(states, about, np.append(0, source.times_ns[:-1]))
        self._add_action(values, states, masked)
        self._add_evidence()
        views.write_steps({**self._columns, "masked": masked}, into / STEPS)
        landmarks = source.motion.landmarks if source.motion else {}
        np.savez(into / REPLAY, values=followed.values, targets=followed.targets, **landmarks)  # type: ignore[arg-type]
        return Retargeting(
            embodiment=robot.name,
            source=source.motion.source if source.motion else "actions",
            stream=source.about.stream,
            features=self._features,
            is_placed_by_guess=bool(source.motion and source.motion.is_placed_by_guess),
            content_digest=digest_of({name: digest_of_arrays(column) for name, column in self._columns.items()}),
        )

    def _add_state(self, states: Numbers, about: Feature, times_ns: NDArray[np.int64]) -> None:
        robot, rotation = self._robot, self._transfer.rotation
        rows, names, units = states[:, : self._width], robot.names[: self._width], robot.units[: self._width]
        if self._transfer.state != "joint":
            joints, (pose_names, pose_units) = len(robot.names) - 1, pose_fields(rotation)
            rows = np.hstack([as_rows(robot.poses_of(states), rotation), rows[:, joints:]])
            names, units = (*pose_names, *names[joints:]), (*pose_units, *units[joints:])
            about = about.model_copy(
                update={
                    "meaning": ActionMeaning(kind="end_effector_pose", reference="absolute", rotation=rotation),
                    "frame": f"T_{BASE}_{robot.spec.tool.frame}",
                    "method": about.method or f"worked out from the joints, by the kinematics of {robot.name}",
                }
            )
        self._add(STATE, rows, names, units, about, times_ns)

    def _add_action(self, values: Numbers, states: Numbers, masked: Flags) -> None:
        source, robot, transfer = self._source, self._robot, self._transfer
        is_joint, reference = transfer.space == "joint", transfer.reference
        targets = values[:, :-1] if is_joint else robot.poses_of(values)
        if not is_joint and not source.motion:  # poses that were given stay as they were
            targets = np.where(masked[:, None, None], np.nan, source.followed.targets)
        if reference != "absolute":
            targets = to_relative(targets, states[:, :-1] if is_joint else robot.poses_of(states), reference)
        names, units = (list(robot.names[:-1]), list(robot.units[:-1])) if is_joint else pose_fields(transfer.rotation)
        rows = targets if is_joint else as_rows(targets, transfer.rotation)
        has_gripper = self._width == len(robot.names)
        meaning = ActionMeaning(
            kind="joint_position"
            if is_joint
            else "end_effector_pose"
            if reference == "absolute"
            else "end_effector_increment",
            reference=reference,
            rotation="none" if is_joint else transfer.rotation,
            gripper=commands.gripper_direction(robot) if has_gripper else "none",
        )
        tool, solved = robot.spec.tool.frame, source.motion or np.isfinite(source.followed.residuals).any()
        evidence = f"`{RESIDUAL}` and `{FLAGS}` have each step's." if solved else f"`{FLAGS}` has each step's flags."
        about = {
            "meaning": meaning,
            "frame": None if is_joint else f"T_{BASE}_{tool}" if reference == "absolute" else tool,
            "uncertainty": f"{evidence} The error of its source was not measured."
            if source.about.origin is Origin.ESTIMATE
            else None,
        }
        if has_gripper:  # the gripper value is never relative
            rows, names, units = np.column_stack([rows, values[:, -1]]), [*names, GRIPPER], [*units, robot.units[-1]]
        self._add(ACTION, rows, names, units, source.about.model_copy(update=about), source.times_ns)

    def _add_evidence(self) -> None:
        source, followed = self._source, self._source.followed
        about = source.about.model_copy(update={"method": None, "policy_input": False})
        names, units = pose_fields(_QUATERNION)
        tool = self._robot.spec.tool
        frame = "grasp" if source.motion and tool.on_fixed_finger else tool.frame
        original = about.model_copy(update={"frame": f"T_{BASE}_{frame}"})
        rows = as_rows(source.original, _QUATERNION)
        if source.widths_m is not None:
            rows, names, units = np.column_stack([rows, source.widths_m]), [*names, "width"], [*units, "m"]
        self._add(MOTION, rows, names, units, original, source.times_ns)
        about = about.model_copy(update={"origin": Origin.ESTIMATE})
        flags = np.column_stack([followed.flags[flag] for flag in self._flags]).astype(np.float64)
        self._add(FLAGS, flags, list(map(str, self._flags)), ["1"] * len(self._flags), about, source.times_ns)
        self._add(RESIDUAL, followed.residuals, ["position", "orientation"], ["m", "rad"], about, source.times_ns)

    def _add(
        self,
        key: str,
        rows: Numbers,
        names: Sequence[str],
        units: Sequence[str],
        about: Feature,
        times_ns: NDArray[np.int64],
    ) -> None:
        valid = np.isfinite(rows).all(axis=1)
        has_arm = key in (ACTION, STATE) and names[-1] == GRIPPER
        groups = {"arm": tuple(names[:-1]), GRIPPER: (GRIPPER,)} if has_arm else {}
        stated = {"names": tuple(names), "units": dict(zip(names, units, strict=True)), "groups": groups}
        self._features[key] = about.model_copy(update=stated)
        self._columns |= {
            key: np.where(valid[:, None], rows, 0).astype(np.float32),
            f"row.{key}": np.where(valid & (key != FLAGS), np.arange(len(rows)), -1),
            f"time_ns.{key}": np.where(valid, times_ns, 0),
            f"valid.{key}": valid,
        }
        if not about.policy_input:
            self._columns[f"reconstructed.{key}"] = valid & (not self._source.about.policy_input or key == STATE)
