"""Makes a stream of each table of an analyzer that a program or a plug-in's gate asked for."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from egodata_assets.analyzers.base import FRAME, Analyzer
from egodata_assets.analyzers.registry import ESTIMATORS, estimators
from egodata_assets.capture.streams.take import ESTIMATES, Signal, Take
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.streams import Reading, Stream

METHOD, VERSION = "estimates", 1
_TABLE = "stream.parquet"


def with_estimates(lake: Lake, capture: str, take: Take) -> Take:
    """Add a stream for each table. The main camera's has the analyzer's name, and another's is `ANALYZER.CAMERA`."""
    signals = dict(take.signals)
    for camera in take.cameras.values():
        for analyzer in estimators().values():
            if not isinstance(analysis := camera.analyses.get(analyzer.name), Derived):
                continue
            name = analyzer.name if camera is take.camera else f"{analyzer.name}.{camera.name}"
            if name in signals and analyzer in ESTIMATORS:  # a user's own stream of hands keeps its name
                name = f"{analyzer.name}.{camera.name}"
            if name in signals:
                raise EgodataError(f"{capture} has a stream `{name}`, as an analyzer does. Rename it under `streams`.")
            inputs = {"analysis": analysis.key, "reading": camera.file.record.key}
            step = Step(METHOD, VERSION, inputs, {"hindsight": analyzer.hindsight})
            record = lake.derive(capture, step, Reading, partial(_write, lake, camera, analyzer, analysis))
            file, stream = replace(camera.file, record=record), record.result.streams[0]
            signals[name] = Signal(
                name,
                camera.source,
                ESTIMATES,
                camera.clock,
                Origin.ESTIMATE,
                stream,
                file,
                None,
                lake,
                camera=camera.name,
            )
    return replace(take, signals=signals)


def with_aligned_estimates(timeline: Timeline, take: Take) -> Timeline:
    """Add the take's estimates to a timeline that was built without them. Each row gets its frame's time."""
    aligned = {
        name: _aligned(signal, timeline.streams[signal.camera])
        for name, signal in take.signals.items()
        if signal.camera and signal.camera in timeline.streams
    }
    return replace(timeline, take=take, streams=timeline.streams | {n: s for n, s in aligned.items() if len(s.rows)})


def _write(lake: Lake, camera: Signal, analyzer: type[Analyzer], analysis: Derived[Any], into: Path) -> Reading:
    table = pl.read_parquet(lake.payload(analysis, analyzer.table), glob=False).sort(FRAME, maintain_order=True)
    numbers = [name for name in analyzer.columns if table[name].dtype.is_numeric() or table[name].dtype == pl.Boolean]
    table = table.with_columns(pl.col(numbers).cast(pl.Float64))  # features and gates read floats
    table.insert_column(0, camera.series("time_ns").gather(table[FRAME])).write_parquet(into / _TABLE)
    stream = Stream(
        label=analyzer.name,
        kind=ESTIMATES,
        origin=Origin.ESTIMATE,
        clock=camera.stream.clock,
        samples=len(table),
        table=_TABLE,
        resolution_ns=camera.stream.resolution_ns,
        hindsight=analyzer.hindsight,
    )
    return Reading(streams=(stream,))


def _aligned(signal: Signal, camera: AlignedStream) -> AlignedStream:
    position_of = np.full(camera.signal.stream.samples, -1)
    position_of[camera.rows] = np.arange(len(camera.rows))
    positions = position_of[signal.series(FRAME).to_numpy()]
    rows = np.argsort(positions, kind="stable")[np.count_nonzero(positions < 0) :]
    ticks, tick_times_ns, arrivals_ns = (
        None if values is None else values[positions[rows]]
        for values in (camera.ticks, camera.tick_times_ns, camera.arrivals_ns)
    )
    times_ns = camera.times_ns[positions[rows]]
    return AlignedStream(signal, rows, times_ns, camera.resolution_ns, camera.method, ticks, tick_times_ns, arrivals_ns)
