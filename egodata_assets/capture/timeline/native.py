"""Writes streams at their native rate, each row with its own time, its master time and its step."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.analyzers.fingerprint import THUMBNAIL
from egodata_assets.capture.streams.take import ESTIMATES, Signal
from egodata_assets.capture.streams.timing import ROUNDING_NS
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.features import columns_for
from egodata_assets.capture.timeline.steps import Schedule
from egodata_assets.core.records.timeline import Feature
from egodata_assets.sources.readers.audio import ENVELOPE

OWN_TIME = "own_time_ns"
_RENAMED = {"time_ns": OWN_TIME, "step": "own_step"}
_TIMES = ("time_ns", "arrival_ns")
# These reveal location or health, or are not plain signals. They are exported only if the program names them.
_PRIVATE_KINDS = (
    "gps",
    "wifi",
    "bluetooth",
    "ppg",
    "audio",
    "depth",
    "segmentation",
    "image",
    "calibration",
    ESTIMATES,
)
_LOCATION = re.compile(
    r"(?i)latitude|longitude|altitude|gps|gnss|ecef|utm|utc|easting|northing|(?<![a-z])(lat|lon|lng|long|alt)(?![a-z])"
)


def write_native_tables(
    schedule: Schedule, features: Mapping[str, Feature], into: Path
) -> tuple[dict[str, str], dict[str, str]]:
    """Write the native-rate tables, and return two maps from stream to file name.

    The first has the tables that go into every release. The second has those that only a Parquet export adds.
    """
    take = schedule.timeline.take
    tables, streams = {}, {}
    for number, (name, stream) in enumerate(schedule.timeline.streams.items()):
        signal = stream.signal
        if signal.tick_hz or name in take.program.export.tables:
            tables[name] = _write(schedule, stream, None, into / f"table-{number}.parquet")
            continue
        stream_features = {
            key: feature for key, feature in features.items() if feature.stream == name and key in take.features
        }
        asked = [column for key in stream_features for column in columns_for(signal, take.features[key], key)]
        if any(feature.sampling != "latest" for feature in stream_features.values()):
            tables[name] = _write(schedule, stream, asked, into / f"table-{number}.parquet")
        if columns := [*asked, *default_columns(signal)]:
            streams[name] = _write(schedule, stream, columns, into / f"stream-{number}.parquet")
    return tables, streams


def default_columns(signal: Signal) -> list[str]:
    """Return the columns that are safe to export by default. A sensor log may have a location beside its gyro."""
    if signal.stream.picture or signal.kind in _PRIVATE_KINDS or _LOCATION.search(signal.name):
        return []
    return [name for name in signal.numeric_columns if not _LOCATION.search(name)]


def _write(schedule: Schedule, stream: AlignedStream, columns: Sequence[str] | None, path: Path) -> str:
    source = pq.ParquetFile(stream.signal.table, pre_buffer=False)  # buffering would keep every batch
    times_ns = np.full(source.metadata.num_rows, np.iinfo(np.int64).min)
    times_ns[stream.rows] = stream.sampled_ns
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
