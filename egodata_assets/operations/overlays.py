"""Reads what can be drawn over a take's clips: its hands, and where something is hidden."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from egodata_assets.analyzers.hands.columns import SIDES
from egodata_assets.capture.hands.features import HANDS, STEPS
from egodata_assets.capture.privacy.redaction import hidden_by_source
from egodata_assets.core.arrays import Integers, runs_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.hands import PIXELS, Hands, hand_key
from egodata_assets.core.records.privacy import MARKS, Status
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Grid, Interval
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.stages.clips import clips

_CAUSES = {MARKS: "hidden by a person", "recheck": "found on a second look"}


@dataclass(frozen=True)
class Hidden:
    """What privacy hides and mutes in one take."""

    masks: Mapping[tuple[str, str], Integers]  # rows of a step and a rectangle in the clip, by camera and cause
    muted: tuple[Interval, ...] = ()

    def within(self, steps: range) -> list[dict[str, Any]]:
        """Return the masks on some steps."""
        return [
            {"camera": camera, "cause": cause, "is_by_hand": cause == _CAUSES[MARKS], "rows": inside.tolist()}
            for (camera, cause), rows in self.masks.items()
            if len(inside := rows[slice(*np.searchsorted(rows[:, 0], [steps.start, steps.stop]))])
        ]

    def stretches(self, grid: Grid) -> Iterator[tuple[str, Interval]]:
        """Yield each stretch in which something is hidden or muted, with its cause."""
        for (camera, cause), rows in self.masks.items():
            text = cause if len({key for key, _ in self.masks}) == 1 else f"{cause} in {camera.rpartition('.')[2]}"
            for first, end in runs_of(np.isin(np.arange(grid.steps), rows[:, 0])).tolist():
                yield text, Interval(start_ns=grid.time_ns(first), end_ns=grid.time_ns(end))
        yield from (("muted", interval) for interval in self.muted)


def hidden_in(lake: Lake, programs: Programs, state: CaptureState) -> Hidden:
    """Work out the masks that a capture's clips were encoded with. Its state must be up to date."""
    if state.privacy.status is Status.NOT_ASKED and not state.privacy.decisions:
        return Hidden({})
    run = CaptureRun(lake, programs, state.id)
    if not (redaction := run.result(clips)):
        return Hidden({})
    framings = {key: run.camera_rig.framing(run.take.exported_cameras[key]) for key in redaction.cameras}
    masks = {
        (key, _CAUSES.get(source, f"{source} detected")): rows
        for key, framing in framings.items()
        for source, rows in hidden_by_source(redaction, key, framing).items()
    }
    return Hidden(masks, tuple(redaction.intervals_to("mute")))


def hands_within(lake: Lake, state: CaptureState, steps: range) -> dict[str, Any] | None:
    """Return each hand's 21 points on some steps, from the clip's top left corner, or None if the take has no hands."""
    if HANDS not in state.records:
        return None
    record, keys = lake.pinned(state.records[HANDS], Hands), {side: hand_key(side, PIXELS) for side in SIDES}
    columns = [name for key in keys.values() for name in (key, f"row.{key}")]
    table = pl.scan_parquet(lake.payload(record, STEPS), glob=False).select(columns).slice(steps.start, len(steps))
    rows = table.collect()
    return {"camera": record.result.camera} | {
        side: [
            [round(value + 0.5, 1) for value in points] if row >= 0 else None
            for points, row in rows.select(key, f"row.{key}").iter_rows()
        ]
        for side, key in keys.items()
    }
