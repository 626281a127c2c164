"""Reads MCAP files and ROS bags. Each topic becomes a stream under its own name, with header and arrival times."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core import progress
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.records.streams import Fault, FaultKind, Reading, Stream, Unread
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers import ros_clock, ros_containers, ros_depth, ros_images, ros_segmentation
from egodata_assets.sources.readers.base import Reader, ReadError
from egodata_assets.sources.readers.ros_messages import Body, Decoded, UndecodableError, decode_records
from egodata_assets.sources.readers.ros_topics import Table, Topic

HEADER_CLOCK = "header"  # the clock of topics whose stamps are far from their arrival times
_MAX_LATENCY_NS = 5 * NS_PER_S  # headers that are further from arrival than this are on another clock
_UNITS = {  # ROS fixes them, by the kind of stream and the name of a vector
    "imu": {"angular_velocity": "rad/s", "linear_acceleration": "m/s^2", "orientation": "1"},
    "wrench": {"force": "N", "torque": "N m"},
    "pose": {"position": "m", "translation": "m", "orientation": "1", "rotation": "1"},
}


def read(
    path: Path,
    into: Path,
    *,
    part: str = "",
    channel_order: str = "",
    time_by_arrival: str = "",
    segmentation: str = "",
) -> Reading:
    """Read every topic of a bag. `time_by_arrival` lists, with commas, the topics to move onto the recorder's clock."""
    topics: dict[str, Topic] = {}
    unread: list[Unread] = []
    fault = None
    try:
        with progress.task("Reading messages", None) as advance:
            for record in decode_records(ros_containers.records(path)):
                if isinstance(record, Unread):
                    unread.append(record)
                    continue
                if record.topic not in topics:
                    is_segmentation = record.topic in json.loads(segmentation or "[]")
                    topics[record.topic] = Topic(record.topic, into, channel_order, is_segmentation)
                if isinstance(record, Decoded):
                    topics[record.topic].add(record)
                    advance(1)
    except ReadError as error:
        fault = error.fault
    for topic in topics.values():
        topic.finish()
    tables = {name: (topic, table) for topic in topics.values() for name, table in topic.tables.items()}
    clock = _simulation_clock({name: table for name, (_, table) in tables.items()})
    streams = []
    for number, (name, (topic, table)) in enumerate(sorted(tables.items())):
        is_by_arrival = _is_listed((name, topic.name), time_by_arrival)
        stream = _write_stream(name, table, into / f"{number}.parquet", clock, is_by_arrival)
        streams.append(stream.model_copy(update={"sources": (topic.name,), "undecoded": topic.faults.total()}))
    # List unread samples before descriptions, since a report may have room for only a few.
    unread = [*(item for topic in topics.values() for item in topic.unread()), *unread]
    unread += _untimed_messages(streams, into) if clock else []
    unread = sorted(dict.fromkeys(unread), key=lambda item: (item.holds == "description", item.name.startswith("`")))
    if not fault and not streams:
        contents = f" It has {some_of(map(str, unread), 3)}." if unread else ""
        fault = Fault(kind=FaultKind.NOT_A_RECORDING, cause=f"it has no message that can be read.{contents}")
    count = sum(topic.messages - topic.faults.total() for topic in topics.values())
    is_complete = not fault and not any(stream.undecoded for stream in streams)
    return Reading(
        streams=tuple(streams),
        fault=fault,
        unread=tuple(unread),
        used={ros_containers.METADATA: "the list of files"} if path.is_dir() else {},
        declared_samples=count if is_complete else None,
        decoded_samples=count,
    )


def frames(path: Path, label: str, *, channel_order: str = "", **settings: str) -> Iterator[VideoFrame]:
    """Yield a camera topic's frames, skipping the same messages that `read` did."""
    pictures = ros_images.ImageDecoder(label, channel_order)
    for body in _images(path, label):
        if body is None:
            pictures.skip()
            continue
        with suppress(UndecodableError):  # `read` left it out too
            yield from (frame for frame, _ in pictures.decode(body, None))
    yield from (frame for frame, _ in pictures.flush())


def depths(path: Path, label: str, **settings: str) -> Iterator[NDArray[Any]]:
    """Yield a depth topic's maps."""
    decoder = None
    for body in _images(path, label):
        if body is not None:
            decoder = decoder or ros_depth.DepthDecoder(label, body)
            yield decoder.decode(body)


def segmentations(path: Path, label: str, **settings: str) -> Iterator[NDArray[Any]]:
    """Yield a segmentation topic's maps."""
    records = decode_records(ros_containers.records(path, label))
    bodies = (record.body for record in records if isinstance(record, Decoded) and record.body is not None)
    for number, body in enumerate(bodies, start=1):
        yield ros_segmentation.decode(label, body, f"message {number:,} of {label}")


def is_timed_by_arrival(stream: Stream, time_by_arrival: str) -> bool:
    """Return whether a manifest's `time_by_arrival` covers a stream."""
    return _is_listed((stream.label, *stream.sources), time_by_arrival)


def _is_listed(names: tuple[str, ...], listed: str) -> bool:
    return bool({*names, "all"} & {*listed.split(",")})


def _images(path: Path, topic: str) -> Iterator[Body | None]:
    """Yield a topic's messages from the first that is a picture or depth, with None for one that does not decode."""
    has_started = False
    for record in decode_records(ros_containers.records(path, topic)):
        if isinstance(record, Decoded):
            if not has_started and record.body is not None:
                with suppress(UndecodableError):
                    has_started = bool(ros_images.kind_of(topic, record.body))
            if has_started:
                yield record.body


def _untimed_messages(streams: list[Stream], folder: Path) -> Iterator[Unread]:
    for stream in streams:
        if count := pl.read_parquet(folder / stream.table, columns=["time_ns"], glob=False)["time_ns"].null_count():
            yield Unread(name=f"the time of {counted(count, 'message')} on {stream.label}", reason="/clock was silent")


def _has_usable_stamps(times: pl.DataFrame) -> bool:
    """Return whether every row has a header stamp and they vary. Some publishers leave it at zero or constant."""
    return not times["header_ns"].null_count() and (times["header_ns"].n_unique() > 1 or len(times) == 1)


def _is_near(header_ns: pl.Series, arrival_ns: pl.Series) -> bool:
    return bool(abs(np.median((arrival_ns - header_ns).to_numpy())) < _MAX_LATENCY_NS)


def _is_stamped_in_sim_time(clock: ros_clock.SimClock, times: pl.DataFrame) -> bool:
    return _has_usable_stamps(times) and _is_near(times["header_ns"], clock.arrival(times["arrival_ns"]))


def _simulation_clock(tables: dict[str, Table]) -> ros_clock.SimClock | None:
    """Return the bag's `/clock` if it differs from the recorder's time and some topic is stamped with it."""
    if ros_clock.TOPIC not in tables:
        return None
    ticks = tables[ros_clock.TOPIC].times().sort("arrival_ns", maintain_order=True)
    if not _has_usable_stamps(ticks) or _is_near(ticks["header_ns"], ticks["arrival_ns"]):
        return None
    clock = ros_clock.SimClock(ticks["arrival_ns"].to_numpy(), ticks["header_ns"].to_numpy())
    others = (table.times() for name, table in tables.items() if name != ros_clock.TOPIC)
    # Ignore single messages: a static transform's stamp of zero is near the time of any simulation that just started.
    return clock if any(len(times) > 1 and _is_stamped_in_sim_time(clock, times) for times in others) else None


def _on_simulation_time(rows: pl.DataFrame, clock: ros_clock.SimClock, is_stamped_in_sim_time: bool) -> pl.DataFrame:
    return rows.with_columns(
        time_ns=rows["time_ns"] if is_stamped_in_sim_time else clock.at(rows["time_ns"]),
        arrival_ns=clock.arrival(rows["arrival_ns"]),
        wall_arrival_ns=rows["arrival_ns"],
    )


def _sample_times(times: pl.DataFrame, has_header: bool, is_by_arrival: bool) -> tuple[pl.Series, bool]:
    """Return each row's time, and whether that is on the recorder's clock."""
    header_ns, arrival_ns = times["header_ns"], times["arrival_ns"]
    if not has_header:
        return arrival_ns, True
    latency_ns = arrival_ns - header_ns
    median_latency_ns = int(latency_ns.sort()[len(times) // 2])
    if is_by_arrival:  # keep the headers' spacing, shifted by the latency of the fastest messages
        moved_ns = header_ns + int(latency_ns.sort()[len(times) // 20])
        is_late = (arrival_ns - moved_ns) > _MAX_LATENCY_NS
        return arrival_ns.zip_with(is_late | (arrival_ns < moved_ns), moved_ns), True
    if abs(median_latency_ns) >= _MAX_LATENCY_NS:
        return header_ns, False
    is_unset = (header_ns == 0) & (arrival_ns > _MAX_LATENCY_NS)  # a driver may send before it has a clock
    return (arrival_ns - median_latency_ns).zip_with(is_unset, header_ns), True


def _write_stream(name: str, table: Table, path: Path, clock: ros_clock.SimClock | None, is_by_arrival: bool) -> Stream:
    times = table.times()
    has_header = _has_usable_stamps(times) and name != ros_clock.TOPIC
    time_ns, is_on_recorder_clock = _sample_times(times, has_header, is_by_arrival)
    # The headers may be on a third clock. A single message is exempt, since a latched one may be of any age.
    if clock and not is_on_recorder_clock and len(times) > 1 and not _is_stamped_in_sim_time(clock, times):
        clock = None
    times = times.with_columns(time_ns=time_ns)
    times = _on_simulation_time(times, clock, not is_on_recorder_clock) if clock else times
    schema = {column: kind for batch in table.batches for column, kind in pl.read_parquet_schema(batch).items()}
    # Null out the columns that never had an estimate, so that the rest of the message can be exported as a feature.
    unestimated = [
        column for column, has_estimate in table.fields.estimated.items() if not has_estimate and column in schema
    ]
    empty = pl.DataFrame(schema={"time_ns": pl.Int64, **schema, **times.schema})
    nulls, start = dict.fromkeys(unestimated, pl.lit(None)), 0
    with pq.ParquetWriter(path, empty.with_columns(**nulls).to_arrow().schema, compression="zstd") as writer:
        for batch in table.batches:
            rows = pl.read_parquet(batch, glob=False)
            rows, start = rows.with_columns(times.slice(start, len(rows))), start + len(rows)
            writer.write_table(pl.concat([empty, rows], how="diagonal").fill_nan(None).with_columns(**nulls).to_arrow())
            batch.unlink()
    units, columns = _UNITS.get(table.kind, {}), [column for column in schema if column not in unestimated]
    # By ROS convention this topic is what the robot measured. Any other may hold commands, so a program must say.
    positions = tuple(column for column in columns if column.startswith("position.")) if name == "/joint_states" else ()
    return Stream(
        label=name,
        kind=table.kind if table.fields.has_numbers or table.kind not in ("state", "action") else "table",
        clock="simulation" if clock else "ros" if is_on_recorder_clock else HEADER_CLOCK,
        samples=len(times),
        table=path.name,
        units={column: units[part] for column in columns for part in column.split(".")[-2:-1] if part in units},
        frame=table.frame,
        picture=table.pictures.picture if table.pictures else None,
        channels=table.pictures.channels if table.pictures else None,
        distortion_model=table.distortion_model,
        metres_per_unit=table.depths.metres_per_unit if table.depths else None,
        has_arrival=bool(has_header and (is_on_recorder_clock or clock)),
        exports_as={"observation.state": positions} if positions else {},
    )


READER = Reader(
    "ros",
    6,
    (".bag", *ros_containers.STORAGE_SUFFIXES),
    read,
    frames,
    program="teleop",
    depths=depths,
    segmentations=segmentations,
    takes_segmentation=True,
    declares=ros_containers.declares,
    takes_channel_order=True,
)
FOLDER_READER = replace(
    READER,
    name="ros2_bag",
    suffixes=(),
    takes_folder=True,
    marks_folder=lambda name, text: (
        name.rpartition("/")[2] == ros_containers.METADATA and "rosbag2_bagfile_information" in text()
    ),
    list_parts=ros_containers.list_bag,
)
READERS = (READER, FOLDER_READER)
