"""Carries over what the readers of a format-1 lake decoded and measured, so that neither is done again."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.analyzers.base import FRAME, Analysis, Analyzer
from egodata_assets.analyzers.registry import MEASUREMENTS
from egodata_assets.analyzers.runner import Job
from egodata_assets.capture.analysis.planning import frames_digest
from egodata_assets.capture.streams.files import SourceFile
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.streams import Reading
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.sources.readers import video
from egodata_assets.sources.readers.isolation import call_in_subprocess, read_or_fault

_VERSION = 1  # of the analyzers, which measures as those readers did


def migrate(lake: Lake, capture: str, file: SourceFile) -> None:
    """Store what an earlier reading of the same frames measured as the analyzers' results.

    A plain video is then read without decoding. If that fails, it is left to be read in the ordinary way.
    """
    if not (reading := lake.derived(lake.location_of(capture, file.frames_step), Reading)):
        return
    with suppress(StorageError, ProcessDiedError):
        _adopt_measurements(lake, capture, reading)
        if file.reader is video.READER and not reading.result.fault:
            table, original = lake.payload(reading, video.TABLE), lake.original(file.originals[file.path])
            read = partial(_read_video, reading.result, table, original)
            lake.derive(
                capture, file.step, Reading, lambda into: call_in_subprocess(partial(read, into), file.size_bytes)
            )


def _read_video(earlier: Reading, table: Path, path: Path, into: Path) -> Reading:
    reader = replace(video.READER, read=partial(video.read_without_decoding, earlier, table))
    return read_or_fault(reader, path, into, {})


def _adopt_measurements(lake: Lake, capture: str, reading: Derived[Reading]) -> None:
    for stream in (stream for stream in reading.result.streams if stream.picture):
        assert stream.picture
        table, frames = lake.payload(reading, stream.table), frames_digest(reading.key, stream.label, stream.picture)
        for analyzer in MEASUREMENTS:
            is_usable = _VERSION in (analyzer.version, *analyzer.usable_versions)
            if is_usable and analyzer.columns.keys() <= set(pq.read_schema(table).names):
                step = replace(Job(analyzer, frames, {}, {}).step, version=_VERSION)
                lake.derive(capture, step, Analysis, partial(_copy, table, analyzer))


def _copy(source: Path, analyzer: type[Analyzer], into: Path) -> Analysis:
    table = pq.read_table(source, columns=list(analyzer.columns)).cast(pa.schema(analyzer.columns.items()))
    table = table.add_column(0, FRAME, pa.array(range(len(table)), pa.int64()))
    pq.write_table(table, into / analyzer.table, compression="zstd")
    return Analysis(rows=len(table))
