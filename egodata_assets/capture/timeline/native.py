"""Streams at their own rate: every row, with its time on both clocks and the step during which it falls."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.streams.timing import ROUNDING_NS
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.features import columns_for
from egodata_assets.capture.timeline.steps import Schedule
from egodata_assets.core.media.probe import THUMBNAIL
from egodata_assets.core.records.timeline import Feature
from egodata_assets.sources.readers.audio import ENVELOPE

OWN_TIME = "own_time_ns"
_RENAMED = {"time_ns": OWN_TIME, "step": "own_step"}
_TIMES = ("time_ns", "arrival_ns")
# These tell where someone was or how they are, or are no signal. They leave only if the program names them.
_PRIVATE_KINDS = ("gps", "wifi", "bluetooth", "ppg", "audio", "depth", "segmentation", "image", "calibration")
_PLACE = re.compile(
    r"(?i)latitude|longitude|altitude|gps|gnss|ecef|utm|utc|easting|northing|(?<![a-z])(lat|lon|lng|long|alt)(?![a-z])"
)


def write_native_tables(
    schedule: Schedule, features: Mapping[str, Feature], into: Path
) -> tuple[dict[str, str], dict[str, str]]:
    """The file of each stream that every release has, and of each further one that a Parquet export has."""
    take = schedule.timeline.take
    tables, streams = {}, {}
    for number, (name, placed) in enumerate(schedule.timeline.placed.items()):
        signal = placed.signal
        if signal.tick_hz or name in take.program.export.tables:
            tables[name] = _write(schedule, placed, None, into / f"table-{number}.parquet")
            continue
        own = {key: each for key, each in features.items() if each.stream == name and key in take.features}
        asked = [column for key in own for column in columns_for(signal, take.features[key], key)]
        if any(each.sampling != "latest" for each in own.values()):
            tables[name] = _write(schedule, placed, asked, into / f"table-{number}.parquet")
        if columns := [*asked, *harmless_columns(signal)]:
            streams[name] = _write(schedule, placed, columns, into / f"stream-{number}.parquet")
    return tables, streams


def harmless_columns(signal: Signal) -> list[str]:
    """Return those that may leave unasked. A sensor's log may have a position beside its gyro."""
    if signal.stream.picture or signal.kind in _PRIVATE_KINDS or _PLACE.search(signal.name):
        return []
    return [name for name in signal.numeric_columns if not _PLACE.search(name)]


def _write(schedule: Schedule, placed: AlignedStream, columns: Sequence[str] | None, path: Path) -> str:
    source = pq.ParquetFile(placed.signal.table, pre_buffer=False)  # or it keeps every batch that it has read
    times_ns = np.full(source.metadata.num_rows, np.iinfo(np.int64).min)
    times_ns[placed.rows] = placed.sampled_ns
    edges_ns = np.append(schedule.moments_ns, schedule.grid.time_ns(schedule.grid.steps)) - ROUNDING_NS
    kept = [name for name in source.schema_arrow.names if name not in ("line", OWN_TIME, ENVELOPE, THUMBNAIL)]
    kept = kept if columns is None else [name for name in kept if name in (*columns, *_TIMES)]
    fields = (source.schema_arrow.field(name).with_name(_RENAMED.get(name, name)) for name in kept)
    schema = pa.schema([("step", pa.int64()), ("time_ns", pa.int64()), *fields])
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        first = 0
        for batch in source.iter_batches(columns=kept):
            own_ns = times_ns[first : (first := first + len(batch))]
            steps = np.searchsorted(edges_ns, own_ns, side="right") - 1
            writer.write_table(pa.table([steps, own_ns, *(batch[name] for name in kept)], schema=schema))
    return path.name
