"""The training view: a table with a row for each step of the export grid.

For each placed stream it holds `row.NAME` (into the native table), `time_ns.NAME` and `valid.NAME`. For each
feature it holds the vector and `valid.FEATURE`. A step with nothing to take has row -1 and zeros, and is masked.
"""

import hashlib
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.capture.timelines import features
from egodata_assets.capture.timelines.clocks import Placed, Timeline, video_rate_hz
from egodata_assets.capture.timelines.resample import (
    Picks,
    grid_over,
    latest_at_or_before,
    on_their_own_tick,
    step_times_ns,
)
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.programs import ExportProfile
from egodata_assets.core.programs.spec import FeatureMap
from egodata_assets.core.records.time import NS_PER_S, Grid
from egodata_assets.core.records.timeline import Feature, View
from egodata_assets.sources.readers.game_session import ACTIONS, SPARSE_LOGS

VERSION = 1
TABLE = "steps.parquet"
ACTION = "action"
CAMERA = "observation.image"  # the main camera's columns, whatever it is called


def export_grid(timeline: Timeline, profile: ExportProfile) -> Grid | None:
    camera = timeline.camera
    rate_hz = camera and camera.timing.period_ns and (profile.fps or video_rate_hz(timeline.take, camera.signal))
    if not camera or not rate_hz:
        return None
    return grid_over(int(camera.times_ns[0]), camera.end_ns, rate_hz)


def is_too_sparse(timeline: Timeline, grid: Grid) -> bool:
    """One wild timestamp must not cost days of encoding the same frame."""
    return not timeline.camera or grid.steps > 20_000 + 60 * len(timeline.camera.rows)


def build_view(lake: Lake, capture: str, timeline: Timeline, profile: ExportProfile) -> Derived[View] | None:
    grid = export_grid(timeline, profile)
    if grid is None or not grid.steps or is_too_sparse(timeline, grid):
        return None
    take = timeline.take
    inputs = {
        name: f"{placed.signal.file.record.key}/{placed.signal.stream.label}"
        for name, placed in timeline.placed.items()
    }
    settings = {
        "grid": grid,
        "camera": take.camera.name if take.camera else None,
        "engine": take.manifest.engine,
        "placed": {
            name: (int(p.times_ns[0]), p.resolution_ns, p.signal.origin, p.signal.file.path)
            for name, p in timeline.placed.items()
        },
        "features": profile.features,
    }
    step = Step(
        "view", VERSION, inputs | ({"lookup table": take.lookup.file.record.key} if take.lookup else {}), settings
    )
    return lake.derive(capture, step, View, lambda into: _write(timeline, grid, profile, into))


def picks_of(timeline: Timeline, placed: Placed, grid: Grid) -> Picks:
    steps_ns, camera = step_times_ns(grid), timeline.camera
    if camera and camera is not placed and camera.tick_times_ns is not None:
        # A step that shows a new frame is on that frame's tick, so that no frame gets another tick's action.
        frames = picks_of(timeline, camera, grid)
        steps_ns = np.where(frames.valid, camera.tick_times_ns[frames.positions], steps_ns)
        steps_ns = np.minimum.accumulate(steps_ns[::-1])[::-1]
    if placed.signal.name == ACTIONS and placed.signal.tick_hz:
        return on_their_own_tick(steps_ns, placed.times_ns, placed.signal.tick_hz)
    max_age_ns = max(math.ceil(NS_PER_S / grid.rate_hz), placed.timing.period_ns)
    return latest_at_or_before(steps_ns, placed.times_ns, max_age_ns, placed.resolution_ns)


def _write(timeline: Timeline, grid: Grid, profile: ExportProfile, into: Path) -> View:
    assert timeline.camera
    columns: dict[str, pa.Array] = {"time_ns": pa.array(step_times_ns(grid))}
    streams = {name: placed for name, placed in timeline.placed.items() if name not in SPARSE_LOGS}
    for name, placed in (streams | {CAMERA: timeline.camera}).items():
        picks = picks_of(timeline, placed, grid)
        taken = picks.positions >= 0
        sampled_ns = placed.times_ns if placed.tick_times_ns is None else placed.tick_times_ns
        columns[f"row.{name}"] = pa.array(np.where(taken, placed.rows[picks.positions], -1))
        columns[f"time_ns.{name}"] = pa.array(np.where(taken, sampled_ns[picks.positions], 0))
        columns[f"valid.{name}"] = pa.array(picks.valid)
    wanted: dict[str, FeatureMap | None] = {ACTION: None} if ACTIONS in streams else {}
    made: dict[str, Feature] = {}
    commands: list[str] = []
    unexported: tuple[str, ...] = ()
    faults = []
    for key, mapping in (wanted | profile.features).items():
        signal = timeline.take.named(mapping.stream if mapping else ACTIONS)
        try:
            if signal is None or not signal.stream.samples:
                continue  # `required_streams` says so
            if signal.name not in streams or (signal.name != ACTIONS and not signal.stream.one_per_tick):
                cause = "has several rows on a tick" if signal.name in timeline.placed else "is not on the master clock"
                raise BadDataError(f"The program exports {signal.name} as `{key}`, but it {cause}.")
            rows = columns[f"row.{signal.name}"].to_numpy()
            distinct, places = np.unique(np.maximum(rows, 0), return_inverse=True)
            values = (
                features.mapped_values(signal, mapping.fields, distinct)
                if mapping
                else features.default_action(signal, distinct)
            )
        except BadDataError as error:
            faults.append(str(error))
            continue
        numbers = values.numbers[places]
        known = (rows >= 0) & np.isfinite(numbers).all(axis=1)
        if not known.any():
            faults.append(f"{signal.file.path}: no step has a value for `{key}`.")
        numbers[~known] = 0
        if values.names:
            columns[key] = pa.FixedSizeListArray.from_arrays(numbers.ravel(), len(values.names))
        columns[f"time_ns.{key}"] = columns[f"time_ns.{signal.name}"]
        columns[f"valid.{key}"] = pa.array(known & columns[f"valid.{signal.name}"].to_numpy(zero_copy_only=False))
        if values.commands is not None:
            taken_commands = [
                values.commands[place] if is_known else None for place, is_known in zip(places, known, strict=True)
            ]
            columns[features.COMMAND] = pa.array(taken_commands, pa.string())
            commands = sorted({command for command in taken_commands if command is not None})
        names = (*values.names, *([features.COMMAND] if values.commands is not None else []))
        made[key] = Feature(
            names=names, stream=signal.name, origin=signal.origin, has_command=values.commands is not None
        )
        unexported += values.unexported
    table = pa.table(columns)
    pq.write_table(table, into / TABLE, compression="zstd")
    return View(
        grid=grid,
        features=made,
        commands=tuple(commands),
        unexported_fields=unexported,
        faults=tuple(faults),
        content_digest=_content_digest(table),
    )


def _content_digest(table: pa.Table) -> str:
    """Of the values, since Parquet's bytes change with its writer's version."""
    hasher = hashlib.sha256()
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        column = chunks.combine_chunks()
        column = column.flatten() if pa.types.is_fixed_size_list(column.type) else column
        is_text = pa.types.is_string(column.type)
        hasher.update(name.encode())
        hasher.update(repr(column.to_pylist()).encode() if is_text else column.to_numpy(zero_copy_only=False).tobytes())
    return hasher.hexdigest()
