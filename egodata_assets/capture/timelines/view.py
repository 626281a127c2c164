"""The training view: a table with a row for each step of the export grid.

For each placed stream, camera and feature it holds `row.NAME` (into the native table), `time_ns.NAME` and
`valid.NAME`, and for each feature its vector. A step with nothing to take has row -1 and zeros, and is masked.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.signals.pictures import repeated_frames
from egodata_assets.capture.signals.take import ACTION
from egodata_assets.capture.timelines import features
from egodata_assets.capture.timelines.clocks import Placed, Timeline
from egodata_assets.capture.timelines.resample import step_times_ns
from egodata_assets.capture.timelines.steps import action_ticks, export_grid, is_too_sparse, moments_ns, picks_of
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.programs.spec import FeatureMap
from egodata_assets.core.records.streams import ActionMeaning
from egodata_assets.core.records.time import Grid
from egodata_assets.core.records.timeline import EVERY_TICK, TICK_PRESENT, Feature, View
from egodata_assets.sources.readers.game_session import ACTIONS, SPARSE_LOGS

VERSION = 4
TABLE = "steps.parquet"
_PICKED = ("row", "time_ns", "valid")


def build_view(lake: Lake, capture: str, timeline: Timeline) -> Derived[View] | None:
    grid, take = export_grid(timeline), timeline.take
    if grid is None or not grid.steps or is_too_sparse(timeline, grid):
        return None
    settings = {
        "grid": grid,
        "cameras": {key: camera.name for key, camera in take.exported_cameras.items()},
        "engine": take.manifest.engine,
        "game": take.program.game.model_dump(include={"tick", "command", "cutscene", "duration_ticks", "agent"}),
        "placed": {
            name: (int(p.times_ns[0]), p.signal.origin, p.signal.file.path, p.signal.stream)
            for name, p in timeline.placed.items()
        },
        "unplaced": sorted(take.signals.keys() - timeline.placed.keys()),
        "features": take.features,
        "tables": take.program.export.tables,
    }
    step = Step("view", VERSION, {file.path: file.record.key for file in take.files}, settings)
    return lake.derive(capture, step, View, lambda into: _Writer(timeline, grid).write(into))


class _Writer:
    def __init__(self, timeline: Timeline, grid: Grid) -> None:
        self._timeline, self._take, self._grid = timeline, timeline.take, grid
        self._columns: dict[str, NDArray[Any]] = {"time_ns": step_times_ns(grid)}
        self._features: dict[str, Feature] = {}
        self._unexported: list[str] = []

    def write(self, into: Path) -> View:
        faults = []
        for name, placed in self._timeline.placed.items():
            if name not in SPARSE_LOGS:
                self._pick(placed)
        for key, camera in self._take.exported_cameras.items():
            if camera.name in self._timeline.placed:
                self._alias(key, camera.name)
            else:
                faults.append(f"The program exports {camera.name} as `{key}`, but it is not on the master clock.")
        for key, mapping in self._take.features.items():
            try:
                self._add_feature(key, mapping)
            except BadDataError as error:
                faults.append(str(error))
        shipped = [
            p
            for name, p in self._timeline.placed.items()
            if p.signal.tick_hz or name in self._take.program.export.tables
        ]
        tables = {
            placed.signal.name: self._write_native(placed, into / f"native-{n}.parquet")
            for n, placed in enumerate(shipped)
        }
        hasher = hashlib.sha256()  # of the values, since Parquet's bytes change with its writer's version
        for name, values in self._columns.items():
            hasher.update(name.encode() + np.ascontiguousarray(values).tobytes())
        arrays = {
            name: pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim == 2 else values
            for name, values in self._columns.items()
        }
        pq.write_table(pa.table(arrays), into / TABLE, compression="zstd")
        return View(
            grid=self._grid,
            features=self._features,
            tables=tables,
            unexported_fields=tuple(dict.fromkeys(self._unexported)),
            faults=tuple(faults),
            content_digest=hasher.hexdigest(),
        )

    def _pick(self, placed: Placed) -> None:
        picks, signal = picks_of(self._timeline, placed, self._grid), placed.signal
        rows = np.where(picks.positions >= 0, placed.rows[picks.positions], -1)
        is_lens = signal.stream.picture and self._take.has_lens(signal) and "change" in signal.numeric_columns
        self._columns[f"row.{signal.name}"] = rows
        self._columns[f"time_ns.{signal.name}"] = np.where(rows >= 0, placed.sampled_ns[picks.positions], 0)
        self._columns[f"valid.{signal.name}"] = picks.valid & ~repeated_frames(signal)[rows] if is_lens else picks.valid

    def _alias(self, key: str, name: str) -> None:
        self._columns |= {f"{column}.{key}": self._columns[f"{column}.{name}"] for column in _PICKED}

    def _add_feature(self, key: str, mapping: FeatureMap) -> None:
        signal = self._take.named(mapping.stream)
        if signal is None or not signal.stream.samples:
            return  # `required_streams` says so
        placed = self._timeline.placed.get(signal.name)
        if not placed or signal.name in SPARSE_LOGS or (signal.name != ACTIONS and not signal.stream.one_per_tick):
            cause = "has several rows on a tick" if placed else "is not on the master clock"
            raise BadDataError(f"The program exports {signal.name} as `{key}`, but it {cause}.")
        state = self._take.features.get("observation.state")
        if key == ACTION and state and (state.stream, state.fields) == (mapping.stream, mapping.fields):
            raise BadDataError(f"The same values of {signal.name} cannot be both the measured state and the command.")
        rows = self._columns[f"row.{signal.name}"][:, None]
        is_game_action = key == ACTION and signal.name == ACTIONS and signal.tick_hz is not None
        if is_game_action and (positions := action_ticks(self._timeline, placed, self._grid)).shape[1] > 1:
            rows = np.hstack([rows, np.where(positions >= 0, placed.rows[positions], -1)])
        distinct, places = np.unique(np.maximum(rows, 0), return_inverse=True)
        values = features.values_of(signal, mapping, key, self._take.program.game, distinct)
        if mapping.names and len(set(mapping.names)) != len(values.names):
            raise BadDataError(
                f"The program gives `{key}` {len(set(mapping.names))} names, and it has {len(values.names)} values."
            )
        numbers = values.numbers[places.reshape(rows.shape)]
        known = (rows >= 0) & np.isfinite(numbers).all(axis=2)
        if not known.any():
            raise BadDataError(f"{signal.file.path}: no step has a value for `{key}`.")
        numbers[~known] = 0
        self._alias(key, signal.name)
        supervised = ~self._cutscenes() if is_game_action else np.True_
        if signal.stream.skipped_when:
            supervised = signal.column(signal.stream.skipped_when)[rows[:, 0]] == 0
        self._columns[key] = numbers[:, 0]
        self._columns[f"valid.{key}"] = self._columns[f"valid.{key}"] & known[:, 0] & supervised
        names = mapping.names or values.names
        units = (mapping.unit or signal.stream.units.get(name) for name in values.names)
        stated = mapping.meaning.model_dump(exclude_none=True)
        # The source's word on its own action does not hold for other columns of the same stream.
        is_sources = mapping.fields in ((), signal.stream.exports_as.get(key))
        self._features[key] = feature = Feature(
            names=names,
            stream=signal.name,
            origin=signal.origin,
            units={name: unit for name, unit in zip(names, units, strict=True) if unit},
            frame=signal.stream.frame,
            meaning=((is_sources and signal.stream.meaning) or ActionMeaning()).model_copy(update=stated)
            if key == ACTION
            else None,
            commands=values.commands,
            command_names=names[-1:] if values.commands else (),
        )
        self._unexported += values.unexported
        if rows.shape[1] > 1:
            self._add_every_tick(feature, numbers[:, 1:], known[:, 1:], supervised)

    def _add_every_tick(self, action: Feature, numbers: NDArray[Any], known: NDArray[Any], supervised: Any) -> None:
        """Where controls outrun the video, each step also holds the actions of all its ticks. No press is lost."""
        ticks = range(numbers.shape[1])

        def per_tick(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(f"+{tick} {name}" for tick in ticks for name in names)

        every = action.model_copy(
            update={"names": per_tick(action.names), "command_names": per_tick(action.command_names), "units": {}}
        )
        present = Feature(names=per_tick(("present",)), stream=action.stream, origin=action.origin)
        for key, feature, values in ((EVERY_TICK, every, numbers), (TICK_PRESENT, present, known)):
            self._alias(key, ACTION)
            self._features[key], self._columns[key] = feature, values.reshape(len(values), -1).astype(np.float32)
            self._columns[f"valid.{key}"] = known.any(axis=1) & supervised

    def _cutscenes(self) -> NDArray[np.bool_]:
        """Steps on which the engine, and not the player, is in control."""
        flagged, field = np.zeros(self._grid.steps, bool), self._take.program.game.cutscene
        for name in self._timeline.placed.keys() & {"telemetry", "state", ACTIONS}:
            signal = self._take.signals[name]
            if signal.tick_hz:
                flags = np.array([*(row.get(field) in (True, 1) for _, _, row in features.log_rows(signal)), False])
                flagged |= flags[self._columns[f"row.{name}"]]
        return flagged

    def _write_native(self, placed: Placed, path: Path) -> str:
        """Every row of the stream, with its time on the master clock and the step during which it falls."""
        source = pq.ParquetFile(placed.signal.table)
        times_ns = np.full(source.metadata.num_rows, np.iinfo(np.int64).min)
        times_ns[placed.rows] = placed.sampled_ns
        edges_ns = np.append(moments_ns(self._timeline, self._grid), self._grid.time_ns(self._grid.steps)) - 2
        steps = np.searchsorted(edges_ns, times_ns, side="right") - 1
        kept = [name for name in source.schema_arrow.names if name not in ("time_ns", "line")]
        schema = pa.schema(
            [("step", pa.int64()), ("time_ns", pa.int64()), *(source.schema_arrow.field(name) for name in kept)]
        )
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            first = 0
            for batch in source.iter_batches(columns=kept):
                span = slice(first, first := first + len(batch))
                writer.write_table(
                    pa.table([steps[span], times_ns[span], *(batch[name] for name in kept)], schema=schema)
                )
        return path.name
