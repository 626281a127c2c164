"""Migrates the per-frame measurements that readers stored in a lake of format 1, so that none is taken again."""

from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.analyzers.base import FRAME, Analysis, Analyzer
from egodata_assets.analyzers.registry import MEASUREMENTS
from egodata_assets.analyzers.runner import Job
from egodata_assets.capture.analysis.planning import frames_digest
from egodata_assets.capture.streams.files import SourceFile
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.streams import Reading

_VERSION = 1  # of the analyzers, which measures as those readers did


def adopt_measurements(lake: Lake, capture: str, file: SourceFile) -> None:
    """Store the columns of an earlier reading of the same frames as the analyzers' results."""
    if not (reading := lake.derived(lake.location_of(capture, file.frames_step), Reading)):
        return
    for stream in (stream for stream in reading.result.streams if stream.picture):
        assert stream.picture
        table, frames = lake.payload(reading, stream.table), frames_digest(reading.key, stream.label, stream.picture)
        for analyzer in MEASUREMENTS:
            if analyzer.version == _VERSION and analyzer.columns.keys() <= set(pq.read_schema(table).names):
                lake.derive(capture, Job(analyzer, frames, {}, {}).step, Analysis, partial(_copy, table, analyzer))


def _copy(source: Path, analyzer: type[Analyzer], into: Path) -> Analysis:
    table = pq.read_table(source, columns=list(analyzer.columns)).cast(pa.schema(analyzer.columns.items()))
    table = table.add_column(0, FRAME, pa.array(range(len(table)), pa.int64()))
    pq.write_table(table, into / analyzer.table, compression="zstd")
    return Analysis(rows=len(table))
