"""The training view: a table with a row for each step of the export grid.

For each aligned stream, camera and feature it holds `row.NAME` (into the native table), `time_ns.NAME` and
`valid.NAME`, and for each feature its vector. A step with nothing to take has row -1 and zeros, and is masked.
`moment_ns` is when the step's samples were taken from their streams.
"""

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.pictures.freezes import Footage
from egodata_assets.capture.streams.take import ACTION, STATE, Signal
from egodata_assets.capture.timeline import features
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.capture.timeline.geometry.conversions import POSE_ROTATION, convert, rescaled
from egodata_assets.capture.timeline.native import write_native_tables
from egodata_assets.capture.timeline.paired_maps import maps_of_frames
from egodata_assets.capture.timeline.resample import step_times_ns
from egodata_assets.capture.timeline.sampling import may_skip_feedback, sample
from egodata_assets.capture.timeline.steps import Schedule, export_grid, is_too_sparse
from egodata_assets.core.arrays import Integers, digest_of_arrays
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.programs.export import FEEDBACK_KEYS, DepthMap, FeatureMap, SegmentationMap
from egodata_assets.core.records.base import Origin, digest_of
from egodata_assets.core.records.calibration import ExportedCamera
from egodata_assets.core.records.streams import ActionMeaning
from egodata_assets.core.records.timeline import EVERY_TICK, STEPS_TABLE, TICK_PRESENT, Feature, View
from egodata_assets.sources.readers import id_maps
from egodata_assets.sources.readers.game_session import ACTIONS, SPARSE_LOGS

VERSION = 9
TABLE = STEPS_TABLE
MOMENT, TICK = "moment_ns", "tick"
_GAME_KEYS = {"tick", "command", "cutscene", "duration_ticks", "agent", "focal_px"}
_STATED_KEYS = {"rotation", "hindsight", "calibration", "calibrations"}
_PICKED = ("row", "time_ns", "valid")


def build_view(lake: Lake, capture: str, timeline: Timeline, camera_rig: CameraRig) -> Derived[View] | None:
    """Write the training view, or load the stored one. Return None if the take has no usable export grid."""
    grid, take = export_grid(timeline), timeline.take
    if grid is None or not grid.steps or is_too_sparse(timeline, grid):
        return None
    profile = take.program.export
    settings = {
        "grid": grid,
        "cameras": {key: camera.name for key, camera in take.exported_cameras.items()},
        "engine": take.manifest.engine,
        "game": take.program.game.model_dump(include=_GAME_KEYS),
        "placed": {
            name: (
                digest_of_arrays(p.rows, p.times_ns, p.known_ns),
                p.signal.origin,
                p.signal.file.path,
                p.signal.stream,
            )
            for name, p in timeline.streams.items()
        },
        "unplaced": sorted(take.signals.keys() - timeline.streams.keys()),
        "stated": {name: source.model_dump(include=_STATED_KEYS) for name, source in take.manifest.streams.items()},
        "geometry": take.manifest.geometry,
        "gap_s": take.program.thresholds.gap_s if take.has_chains else None,
        "features": take.features,
        "depths": take.depths,
        "transfer": [take.motion_streams, take.program.transfer.transforms],
        "export": profile.model_dump(include={"tables", "optional", "framing", "width", "height", "max_side"}),
    }
    if take.segmentations:
        settings["segmentations"] = {key: [recipe.stream, recipe.camera] for key, recipe in take.segmentations.items()}
    if take.manifest.camera_fov_deg:
        settings["field_of_view"] = [take.manifest.camera_fov_deg, take.manifest.camera_lens]
    if may_skip_feedback(timeline):
        settings["feedback_until"] = timeline.whole_steps(grid).stop
    inputs = {file.path: file.record.key for file in take.files}
    inputs |= {f"analyses of {name}": s.key for name, s in take.signals.items() if s.measurements or s.camera}
    inputs |= {path: hashlib.sha256(data).hexdigest() for path, data in take.calibrations.items()}
    step = Step("view", VERSION, inputs, settings)
    return lake.derive(capture, step, View, lambda into: _Writer(Schedule(timeline, grid), camera_rig).write(into))


def source_rows(lake: Lake, view: Derived[View], name: str) -> Integers:
    """Return the row of a stream that each step takes, or -1."""
    return pl.read_parquet(lake.payload(view, TABLE), columns=[f"row.{name}"], glob=False).to_series().to_numpy()


def write_steps(columns: Mapping[str, NDArray[Any]], path: Path) -> None:
    """Write step columns to Parquet, with two-dimensional ones as fixed-size lists."""
    arrays = {
        name: pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim == 2 else values
        for name, values in columns.items()
    }
    pq.write_table(pa.table(arrays), path, compression="zstd")


class _Writer:
    def __init__(self, schedule: Schedule, camera_rig: CameraRig) -> None:
        self._schedule, self._camera_rig, self._timeline, self._grid = (
            schedule,
            camera_rig,
            schedule.timeline,
            schedule.grid,
        )
        self._take = schedule.timeline.take
        self._columns: dict[str, NDArray[Any]] = {"time_ns": step_times_ns(self._grid), MOMENT: schedule.moments_ns}
        if (engine := self._take.manifest.engine) and (first := self._timeline.first_tick) is not None:
            self._columns[TICK] = first + schedule.ticks_in(engine.tick_hz)
        self._cameras: dict[str, ExportedCamera] = {}
        self._depths: dict[str, str] = {}
        self._segmentations: dict[str, str] = {}
        self._origins: dict[str, Origin] = {}
        self._features: dict[str, Feature] = {}
        self._unexported: list[str] = []

    def write(self, into: Path) -> View:
        faults = []
        for name, stream in self._timeline.streams.items():
            if name not in SPARSE_LOGS:
                self._pick(stream)
        work = [
            *(partial(self._add_camera, *item) for item in self._take.exported_cameras.items()),
            *(partial(self._add_depth, *item) for item in self._take.depths.items()),
            *(partial(self._add_segmentation, *item) for item in self._take.segmentations.items()),
            *(partial(self._add_feature, *item) for item in self._take.features.items()),
        ]
        for add in work:
            try:
                add()
            except BadDataError as error:
                faults.append(str(error))
        faults += [
            f"The program's `framing` is for `{name}`, which is not an exported camera."
            for name in self._take.program.export.framing
            if not any(self._take.named(name) is camera for camera in self._take.exported_cameras.values())
        ]
        tables, streams = write_native_tables(self._schedule, self._features, into)
        write_steps(self._columns, into / TABLE)
        # Hash the values, since Parquet's bytes change with its writer's version.
        contents = {name: digest_of_arrays(values) for name, values in self._columns.items()}
        contents |= {
            f"native.{name}": digest_of_arrays(aligned.sampled_ns) for name, aligned in self._timeline.streams.items()
        }
        # A recording's identity stands for the values in its tables, but not for an analyzer's.
        contents |= {f"table.{name}": signal.key for name in tables if (signal := self._take.signals[name]).camera}
        return View(
            grid=self._grid,
            features=self._features,
            cameras=self._cameras,
            origins=self._origins,
            depths=self._depths,
            segmentations=self._segmentations,
            tables=tables,
            streams=streams,
            unexported_fields=tuple(dict.fromkeys(self._unexported)),
            faults=tuple(faults),
            content_digest=digest_of(contents, self._cameras),
        )

    def _pick(self, stream: AlignedStream) -> None:
        picks, signal = self._schedule.picks(stream), stream.signal
        rows = np.where(picks.positions >= 0, stream.rows[picks.positions], -1)
        is_lens = signal.stream.picture and self._take.has_lens(signal) and "change" in signal.numeric_columns
        self._columns[f"row.{signal.name}"] = rows
        self._columns[f"time_ns.{signal.name}"] = np.where(rows >= 0, stream.sampled_ns[picks.positions], 0)
        repeated = Footage.of(self._timeline, stream).repeated[rows] if is_lens else np.False_
        self._columns[f"valid.{signal.name}"] = picks.valid & ~repeated

    def _alias(self, key: str, name: str) -> None:
        self._columns |= {f"{column}.{key}": self._columns[f"{column}.{name}"] for column in _PICKED}

    def _add_camera(self, key: str, camera: Signal) -> None:
        if camera.name not in self._timeline.streams:
            raise BadDataError(f"The program exports {camera.name} as `{key}`, but it is not on the master clock.")
        self._cameras[key], self._origins[key] = self._camera_rig.exported(camera), camera.origin
        self._alias(key, camera.name)

    def _add_depth(self, key: str, mapping: DepthMap) -> None:
        if not (signal := self._take.named(mapping.stream)):
            return  # reported by the `required_streams` gate
        camera = self._camera_key(key, mapping.camera)
        if signal.kind != "depth" or signal.name not in self._timeline.streams:
            cause = "is not on the master clock" if signal.kind == "depth" else "does not hold depth maps"
            raise BadDataError(f"The program exports {signal.name} as `{key}`, but it {cause}.")
        self._depths[key], self._origins[key] = camera, signal.origin
        self._alias(key, signal.name)

    def _add_segmentation(self, key: str, mapping: SegmentationMap) -> None:
        signal = self._take.signals.get(mapping.stream or "")
        if mapping.stream and not (signal and signal.stream.samples):
            return  # reported by the `required_streams` gate
        camera = self._camera_key(key, mapping.camera)
        if signal and (signal.kind != id_maps.KIND or signal.name not in self._timeline.streams):
            cause = "is not on the master clock" if signal.kind == id_maps.KIND else "lacks `kind: segmentation`"
            raise BadDataError(f"The program exports {signal.name} as `{key}`, but it {cause}.")
        self._segmentations[key], self._origins[key] = camera, signal.origin if signal else Origin.ESTIMATE
        if self._origins[key] is Origin.MEASURED:  # no sensor measures a class
            self._origins[key] = Origin.SIM_TRUTH if self._take.manifest.engine else Origin.ESTIMATE
        self._alias(key, camera)
        if signal:
            maps, frames = (self._timeline.streams[of.name] for of in (signal, self._take.exported_cameras[camera]))
            positions = maps_of_frames(maps, frames, self._columns[f"row.{camera}"])
            self._columns[f"row.{key}"] = np.where(positions >= 0, maps.rows[positions], -1)
            self._columns[f"time_ns.{key}"] = np.where(positions >= 0, maps.sampled_ns[positions], 0)
            self._columns[f"valid.{key}"] = self._columns[f"valid.{camera}"] & (positions >= 0)

    def _camera_key(self, key: str, stream: str) -> str:
        """Return the export key of the camera that a map lines up with."""
        exported, wanted = self._take.exported_cameras, self._take.named(stream)
        if not (camera := next((camera_key for camera_key in self._cameras if exported[camera_key] is wanted), None)):
            raise BadDataError(f"`{key}` lines up with `{stream}`, which is not an exported camera.")
        return camera

    def _add_feature(self, key: str, mapping: FeatureMap) -> None:
        signal = self._take.named(mapping.stream)
        if signal is None or not signal.stream.samples:
            return  # reported by the `required_streams` gate
        stream = self._timeline.streams.get(signal.name)
        if not stream or signal.name in SPARSE_LOGS or (signal.name != ACTIONS and not signal.stream.one_per_tick):
            cause = "has several rows on a tick" if stream else "is not on the master clock"
            raise BadDataError(f"The program exports {signal.name} as `{key}`, but it {cause}.")
        state = self._take.features.get(STATE)
        if key == ACTION and state and (state.stream, state.fields) == (mapping.stream, mapping.fields):
            raise BadDataError(f"The same values of {signal.name} cannot be both the measured state and the command.")
        is_game_action = key == ACTION and signal.name == ACTIONS and signal.tick_hz is not None
        ticks = self._schedule.action_ticks(stream) if is_game_action else None
        sampled = sample(
            self._schedule, stream, mapping, key, ticks if ticks is not None and ticks.shape[1] > 1 else None
        )
        vector = convert(self._schedule, self._camera_rig, signal, mapping, sampled)
        if mapping.names and len(set(mapping.names)) != len(vector.names):
            raise BadDataError(
                f"The program gives `{key}` {len(set(mapping.names))} names, and it has {len(vector.names)} values."
            )
        vector = rescaled(vector, mapping, key)
        known = (np.abs(vector.numbers) <= np.finfo(np.float32).max).all(axis=1)
        if not known.any() and key in self._take.program.export.may_lack:
            return
        if not known.any():
            empty = [
                n
                for n, column in zip(sampled.values.names, sampled.values.numbers.T, strict=True)
                if np.isnan(column).all()
            ]
            hint = f" It has none in {some_of(empty)}: leave those out of the feature's `fields`." if empty else ""
            raise BadDataError(f"{signal.file.path}: no step has a value for `{key}`.{hint}")
        rows = np.where(sampled.positions >= 0, stream.rows[sampled.positions], -1)
        supervised = ~self._cutscenes() if is_game_action else np.True_
        if signal.stream.skipped_when:
            supervised = signal.column(signal.stream.skipped_when)[rows] == 0
        self._columns |= {
            key: np.where(known[:, None], vector.numbers, 0).astype(np.float32),
            f"row.{key}": rows,
            f"time_ns.{key}": np.where(rows >= 0, stream.sampled_ns[sampled.positions], 0),
            f"valid.{key}": sampled.valid & known & supervised,
        }
        is_causal = sampled.sampling in ("latest", "low_pass") and not (signal.has_hindsight or vector.has_hindsight)
        if not is_causal:
            self._columns[f"reconstructed.{key}"] = known & (
                sampled.used_later | vector.has_hindsight | signal.has_hindsight
            )
        names, commands = mapping.names or vector.names, sampled.values.commands
        if key in FEEDBACK_KEYS and len(names) == 1 and not mapping.names:
            names = (key,)  # formats name it differently, yet their episodes may share a release
        for name in mapping.units.keys() - set(names):
            raise BadDataError(f"The program gives a unit for `{name}`, which `{key}` does not have.")
        self._features[key] = feature = Feature(
            names=names,
            stream=signal.name,
            origin=signal.origin,
            units={name: unit for name, unit in zip(names, vector.units, strict=True) if unit} | mapping.units,
            frame=vector.frame,
            groups=_groups(signal, dict(zip(vector.names, names, strict=True))),
            meaning=_meaning(signal, mapping, key),
            sampling=sampled.sampling,
            delay_s=sampled.delay_s,
            policy_input=is_causal,
            commands=commands,
            command_names=names[-1:] if commands else (),
        )
        self._unexported += sampled.values.unexported
        if sampled.ticks is not None:
            if vector.names != sampled.values.names or mapping.scale or mapping.offset:
                raise BadDataError(f"`{key}` has several ticks a step, and cannot be converted as well.")
            present = np.isfinite(sampled.ticks).all(axis=2)
            self._add_every_tick(feature, np.where(present[..., None], sampled.ticks, 0), present, supervised)

    def _add_every_tick(self, action: Feature, numbers: NDArray[Any], known: NDArray[Any], supervised: Any) -> None:
        """Add the action of every tick in each step, so that no press is lost when ticks outpace frames."""
        ticks = range(numbers.shape[1])

        def per_tick(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(f"+{tick} {name}" for tick in ticks for name in names)

        every = action.model_copy(
            update={
                "names": per_tick(action.names),
                "command_names": per_tick(action.command_names),
                "units": {},
                "groups": {},
            }
        )
        present = Feature(names=per_tick(("present",)), stream=action.stream, origin=action.origin)
        for key, feature, values in ((EVERY_TICK, every, numbers), (TICK_PRESENT, present, known)):
            self._alias(key, ACTION)
            if not feature.policy_input:
                self._columns[f"reconstructed.{key}"] = self._columns[f"reconstructed.{ACTION}"]
            self._features[key], self._columns[key] = feature, values.reshape(len(values), -1).astype(np.float32)
            self._columns[f"valid.{key}"] = known.any(axis=1) & supervised

    def _cutscenes(self) -> NDArray[np.bool_]:
        """Flag the steps on which the engine, and not the player, is in control."""
        flagged, field = np.zeros(self._grid.steps, bool), self._take.program.game.cutscene
        for name in self._timeline.streams.keys() & {"telemetry", "state", ACTIONS}:
            signal = self._take.signals[name]
            if signal.tick_hz:
                flags = np.array([*(row.get(field) in (True, 1) for _, _, row in features.log_rows(signal)), False])
                flagged |= flags[self._columns[f"row.{name}"]]
        return flagged


def _groups(signal: Signal, names: dict[str, str]) -> dict[str, tuple[str, ...]]:
    """Return the stream's column groups that the feature has in full, under the feature's names."""
    complete = {
        group: columns for group, columns in signal.stream.groups.items() if columns and names.keys() >= set(columns)
    }
    return {group: tuple(names[column] for column in columns) for group, columns in complete.items()}


def _meaning(signal: Signal, mapping: FeatureMap, key: str) -> ActionMeaning | None:
    if key != ACTION:
        return mapping.meaning if mapping.meaning != ActionMeaning() else None
    # What the source says about its action does not apply to other columns of the stream.
    source_meaning = signal.stream.meaning if mapping.fields in ((), signal.stream.exports_as.get(key)) else None
    stated = mapping.meaning.model_dump(exclude_none=True)
    if (
        written := mapping.rotation_as
        or (mapping.transform and POSE_ROTATION)
        or (mapping.rotation and mapping.rotation.convention)
    ):
        stated["rotation"] = written
    return (source_meaning or ActionMeaning()).model_copy(update=stated)
