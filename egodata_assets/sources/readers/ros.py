"""MCAP files and ROS bags. Each topic is a stream under its own name, with both its header and arrival times."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core import progress
from egodata_assets.core.errors import counted
from egodata_assets.core.media import probe
from egodata_assets.core.records.streams import Fault, FaultKind, Reading, Stream, Unread
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers import ros_clock, ros_depth, ros_images
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError, in_natural_order
from egodata_assets.sources.readers.ros_messages import Message, messages
from egodata_assets.sources.readers.rows import leaves

_BATCH_ROWS = 4096
_MAX_VALUES = 256  # in a message; a point cloud or a scan has more, and gets its times alone
_MAX_LATENCY_NS = 5 * NS_PER_S  # headers that are further from arrival than this are on another clock
_JOINT_AGE_NS = NS_PER_S // 4
_TIMES = ("header_ns", "arrival_ns")
_KINDS = {
    "JointState": "state",
    "Imu": "imu",
    "CameraInfo": "calibration",
    "CameraCalibration": "calibration",
    **dict.fromkeys(("Wrench", "WrenchStamped"), "wrench"),
    **dict.fromkeys(("Pose", "PoseStamped", "PoseInFrame", "Odometry", "TransformStamped", "FrameTransform"), "pose"),
}
_UNITS = {  # ROS fixes them, by the kind of stream and the name of a vector
    "imu": {"angular_velocity": "rad/s", "linear_acceleration": "m/s^2", "orientation": "1"},
    "wrench": {"force": "N", "torque": "N m"},
    "pose": {"position": "m", "translation": "m", "orientation": "1", "rotation": "1"},
}


@dataclass
class _Topic:
    kind: str
    frame: str | None
    folder: Path
    pictures: ros_images.Pictures | None = None
    depths: ros_depth.Depths | None = None
    distortion_model: str | None = None
    measure: probe.Probe = field(default_factory=probe.Probe)
    rows: list[dict[str, Any]] = field(default_factory=list)
    joints: dict[str, tuple[int, float]] = field(default_factory=dict)  # each one's last arrival and value
    batches: list[Path] = field(default_factory=list)
    unread: dict[str, None] = field(default_factory=dict)  # why some of its numbers were left

    def add(self, stamps: tuple[int | None, int], values: dict[str, Any]) -> None:
        self.rows.append(values | dict(zip(_TIMES, stamps, strict=True)))
        if len(self.rows) == _BATCH_ROWS:
            self.spill()

    def add_frames(self, frames: list[tuple[VideoFrame, Any]]) -> None:
        for frame, stamps in frames:
            assert self.pictures and self.pictures.picture
            measured = self.measure.measure(frame, self.pictures.picture.full_range)
            self.add(stamps, {name: value for (name, _), value in zip(probe.COLUMNS, measured, strict=True)})

    def times(self) -> pl.DataFrame:
        return pl.concat(pl.read_parquet(batch, columns=list(_TIMES), glob=False) for batch in self.batches)

    def spill(self) -> None:
        """Each batch has its own columns, since a joint may first be named in any message."""
        if self.rows:
            names = dict.fromkeys(name for row in self.rows for name in row)
            others = dict.fromkeys(_TIMES, pl.Int64) | ({probe.THUMBNAIL: pl.Binary} if self.pictures else {})
            schema = {name: others.get(name, pl.Float64) for name in names}
            self.batches.append(self.folder / f"{id(self)}-{len(self.batches)}.part")
            pl.DataFrame(self.rows, schema=schema).write_parquet(self.batches[-1])
            self.rows = []


def list_bag(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    files = tuple(in_natural_order(name for name in names if "/" not in name and name.endswith((".db3", ".mcap"))))
    return Dataset([Part("", files, ("metadata.yaml",))] if files else [], [])


def read(path: Path, into: Path, *, part: str = "") -> Reading:
    topics: dict[str, _Topic] = {}
    unread: dict[str, None] = {}
    fault, count = None, 0
    try:
        with progress.task("Reading messages", None):
            for message in messages(path):
                if message.decode is None:
                    unread[f"{message.topic} ({message.type or 'no schema'})"] = None
                    continue
                _take(message, topics, into)
                count += 1
        for topic in topics.values():
            topic.add_frames(topic.pictures.flush() if topic.pictures else [])
    except ReadError as error:
        fault = error.fault
    for topic in topics.values():
        topic.spill()
    filled = {name: topic for name, topic in sorted(topics.items()) if topic.batches}
    clock = _simulation_clock(filled)
    streams = [_stream(name, topic, into / f"{n}.parquet", clock) for n, (name, topic) in enumerate(filled.items())]
    for stream in streams if clock else ():
        if untimed := pl.read_parquet(into / stream.table, columns=["time_ns"], glob=False)["time_ns"].null_count():
            unread[f"the time of {counted(untimed, 'message')} on {stream.label} (/clock was silent)"] = None
    for name, topic in topics.items():
        unread |= {f"numbers on {name} ({why})": None for why in topic.unread}
        if topic.kind == "image":
            unread[f"the pixels of {name}"] = None
        elif topic.depths and topic.depths.fault:
            unread[f"the pixels of {name} ({topic.depths.fault.rstrip('.')})"] = None
    if not fault and not count:
        fault = Fault(kind=FaultKind.NOT_A_RECORDING, cause="it has no message that can be read.")
    declared = None if fault else count
    return Reading(
        streams=tuple(streams),
        fault=fault,
        unread=tuple(Unread(name=name) for name in unread),
        declared_samples=declared,
        decoded_samples=count,
    )


def frames(path: Path, label: str, *, part: str = "") -> Iterator[VideoFrame]:
    pictures = ros_images.Pictures(label)
    for message in messages(path):
        if message.topic == label and message.decode:
            yield from (frame for frame, _ in pictures.decode(message.decode(message.data), None))
    yield from (frame for frame, _ in pictures.flush())


def depths(path: Path, label: str, *, part: str = "") -> Iterator[NDArray[Any]]:
    decoder = None
    for message in messages(path):
        if message.topic == label and message.decode:
            try:
                body = message.decode(message.data)
            except Exception as error:  # each decoder has errors of its own
                raise _not_whole(message, error) from None
            decoder = decoder or ros_depth.Depths(label, body)
            yield decoder.decode(body)


def _take(message: Message, topics: dict[str, _Topic], into: Path) -> None:
    assert message.decode
    try:
        whole = message.decode(message.data)
        is_tf = message.type in ("TFMessage", "FrameTransforms")
        for body in whole["transforms"] if is_tf else [whole]:
            # To tf, a frame with a leading slash is the same as one without.
            frame = str(_header(body).get("frame_id") or body.get("parent_frame_id") or "").lstrip("/") or None
            child = body["child_frame_id"].lstrip("/") if is_tf else ""
            name = f"{message.topic}/{frame}/{child}" if is_tf else message.topic
            if name not in topics:
                kind = (
                    ros_images.kind_of(body)
                    if message.type in ros_images.TYPES
                    else _KINDS.get(message.type, "pose" if is_tf else "table")
                )
                frame = f"T_{frame}_{child}" if is_tf else frame
                topics[name] = _Topic(kind, frame, into, ros_images.Pictures(name) if kind == "video" else None)
                topics[name].depths = ros_depth.Depths(name, body) if kind == "depth" else None
                topics[name].distortion_model = str(body.get("distortion_model", "")) if kind == "calibration" else None
            topic, stamps = topics[name], (_header_ns(body), message.arrival_ns)
            if topic.depths:
                topic.depths.check(body)
            if topic.pictures:
                topic.add_frames(topic.pictures.decode(body, stamps))
            else:
                topic.add(stamps, _values(message, body, topic))
    except ReadError:
        raise
    except Exception as error:  # each decoder has errors of its own
        raise _not_whole(message, error) from None


def _not_whole(message: Message, error: Exception) -> ReadError:
    cause = f"a message on {message.topic} is not a whole {message.type} ({type(error).__name__}: {str(error)[:80]})."
    return ReadError(cause, kind=FaultKind.DAMAGED)


def _header(body: dict[str, Any]) -> dict[str, Any]:
    """Foxglove's messages have its fields at their top."""
    return body["header"] if isinstance(body.get("header"), dict) else body


def _header_ns(body: dict[str, Any]) -> int | None:
    stamp = _header(body).get("stamp") or body.get("timestamp") or (body["clock"] if [*body] == ["clock"] else None)
    if not isinstance(stamp, dict):
        return None
    seconds = sum(int(stamp.get(key, 0)) for key in ("sec", "secs", "seconds"))
    return seconds * NS_PER_S + sum(int(stamp.get(key, 0)) for key in ("nanosec", "nsec", "nsecs", "nanos"))


def _values(message: Message, body: dict[str, Any], topic: _Topic) -> dict[str, float]:
    if message.type == "JointTrajectory":  # the next point is the command; the rest is a plan
        point = body["points"][0] if body["points"] else {}
        quantities = {"position": "positions", "velocity": "velocities", "effort": "effort"}
        values = {ours: point.get(theirs, ()) for ours, theirs in quantities.items()}
        return _joints({"name": body["joint_names"], **values}, topic)
    if message.type != "JointState":
        return _numbers(body, topic)
    # An arm and its gripper often take turns on one topic, so a row has each joint's latest value, if that is recent.
    topic.joints |= {name: (message.arrival_ns, value) for name, value in _joints(body, topic).items()}
    return {name: value for name, (at_ns, value) in topic.joints.items() if message.arrival_ns - at_ns <= _JOINT_AGE_NS}


def _joints(body: dict[str, Any], topic: _Topic) -> dict[str, float]:
    """By name, since publishers reorder their joints from one message to the next."""
    names, found = body["name"] or range(len(body["position"])), dict[str, float]()
    for quantity in ("position", "velocity", "effort"):
        if len(values := body.get(quantity, ())) == len(names):
            found |= {f"{quantity}.{joint}": float(value) for joint, value in zip(names, values, strict=True)}
        elif len(values):
            topic.unread[f"its {quantity} does not have one value for each joint"] = None
    return found


def _numbers(body: dict[str, Any], topic: _Topic) -> dict[str, float]:
    own = {
        f"{name}_" if name in (*_TIMES, "time_ns", "wall_arrival_ns") else name: value
        for name, value in body.items()
        if name not in ("header", "timestamp", "layout")
    }
    values = {
        name: float(value) for name, value in leaves(own) if isinstance(value, int | float) and "covariance" not in name
    }
    if len(values) <= _MAX_VALUES:
        return values
    topic.unread[f"a message has more than {_MAX_VALUES}"] = None
    return {}


def _has_header(times: pl.DataFrame) -> bool:
    """Some publishers leave the header at zero, or never advance it."""
    return not times["header_ns"].null_count() and (times["header_ns"].n_unique() > 1 or len(times) == 1)


def _is_near(header_ns: pl.Series, arrival_ns: pl.Series) -> bool:
    return bool(abs(np.median((arrival_ns - header_ns).to_numpy())) < _MAX_LATENCY_NS)


def _is_on(clock: ros_clock.SimClock, times: pl.DataFrame) -> bool:
    return _has_header(times) and _is_near(times["header_ns"], clock.arrival(times["arrival_ns"]))


def _simulation_clock(topics: dict[str, _Topic]) -> ros_clock.SimClock | None:
    """It is needed only where the recorder kept another time, and some topic is stamped with the simulation's."""
    if ros_clock.TOPIC not in topics:
        return None
    ticks = topics[ros_clock.TOPIC].times().sort("arrival_ns", maintain_order=True)
    if not _has_header(ticks) or _is_near(ticks["header_ns"], ticks["arrival_ns"]):
        return None
    clock = ros_clock.SimClock(ticks["arrival_ns"].to_numpy(), ticks["header_ns"].to_numpy())
    others = (topic.times() for name, topic in topics.items() if name != ros_clock.TOPIC)
    # A lone stamp of zero, as a static transform has, is near any young simulation's time.
    return clock if any(len(times) > 1 and _is_on(clock, times) for times in others) else None


def _on_simulation_time(rows: pl.DataFrame, clock: ros_clock.SimClock, is_stamped_so: bool) -> pl.DataFrame:
    return rows.with_columns(
        time_ns=rows["time_ns"] if is_stamped_so else clock.at(rows["time_ns"]),
        arrival_ns=clock.arrival(rows["arrival_ns"]),
        wall_arrival_ns=rows["arrival_ns"],
    )


def _stream(name: str, topic: _Topic, path: Path, clock: ros_clock.SimClock | None) -> Stream:
    times = topic.times()
    has_header = _has_header(times) and name != ros_clock.TOPIC
    latency_ns = times.select((pl.col("arrival_ns") - pl.col("header_ns")).median()).item() if has_header else 0
    is_one_clock = abs(latency_ns) < _MAX_LATENCY_NS
    time_ns = pl.col(_TIMES[0 if has_header else 1])
    if has_header and is_one_clock:  # a driver may send its first message before it has a clock
        unset = (pl.col("header_ns") == 0) & (pl.col("arrival_ns") > _MAX_LATENCY_NS)
        time_ns = pl.when(unset).then(pl.col("arrival_ns") - round(latency_ns)).otherwise(time_ns)
    # Its headers may be on some third clock. A lone message is latched, and may be of any age.
    if clock and not is_one_clock and len(times) > 1 and not _is_on(clock, times):
        clock = None
    schema = {column: kind for batch in topic.batches for column, kind in pl.read_parquet_schema(batch).items()}
    schema |= {"wall_arrival_ns": pl.Int64()} if clock else {}
    empty = pl.DataFrame(schema={"time_ns": pl.Int64, **schema})
    with pq.ParquetWriter(path, empty.to_arrow().schema, compression="zstd") as writer:
        for batch in topic.batches:
            rows = pl.read_parquet(batch, glob=False).with_columns(time_ns=time_ns)
            rows = _on_simulation_time(rows, clock, not is_one_clock) if clock else rows
            writer.write_table(pl.concat([empty, rows], how="diagonal").fill_nan(None).to_arrow())
            batch.unlink()
    units = _UNITS.get(topic.kind, {})
    # By ROS convention this topic is what the robot measured. Any other may hold commands, so a program must say.
    positions = tuple(column for column in schema if column.startswith("position.")) if name == "/joint_states" else ()
    return Stream(
        label=name,
        kind=topic.kind,
        clock="simulation" if clock else "ros" if is_one_clock else "header",
        samples=len(times),
        table=path.name,
        units={column: units[part] for column in schema for part in column.split(".")[-2:-1] if part in units},
        frame=topic.frame,
        picture=topic.pictures.picture if topic.pictures else None,
        distortion_model=topic.distortion_model,
        metres_per_unit=topic.depths.metres_per_unit if topic.depths else None,
        has_arrival=bool(has_header and (is_one_clock or clock)),
        exports_as={"observation.state": positions} if positions else {},
    )


READER = Reader("ros", 5, (".mcap", ".bag", ".db3"), read, frames, program="teleop", depths=depths)
FOLDER_READER = replace(
    READER,
    name="ros2_bag",
    suffixes=(),
    takes_folder=True,
    marks_folder=lambda name, text: (
        name.rpartition("/")[2] == "metadata.yaml" and "rosbag2_bagfile_information" in text()
    ),
    list_parts=list_bag,
)
