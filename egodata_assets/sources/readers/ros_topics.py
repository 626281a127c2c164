"""Collects a bag's messages into a table for each topic, and tracks those that cannot be read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from av import VideoFrame

from egodata_assets.core.errors import counted
from egodata_assets.core.records.streams import Unread
from egodata_assets.sources.readers import id_maps, ros_images
from egodata_assets.sources.readers.frames import DecodedFrame, hand_out
from egodata_assets.sources.readers.ros_depth import DepthDecoder
from egodata_assets.sources.readers.ros_fields import Fields, role_of
from egodata_assets.sources.readers.ros_messages import Body, Decoded, UndecodableError, header_ns, header_of

TIMES = ("header_ns", "arrival_ns")
_BATCH_ROWS = 4096
_TF_TYPES = ("TFMessage", "FrameTransforms")
_KINDS = {
    "Imu": "imu",
    "CameraInfo": "calibration",
    "CameraCalibration": "calibration",
    **dict.fromkeys(("Wrench", "WrenchStamped"), "wrench"),
    **dict.fromkeys(("Pose", "PoseStamped", "PoseInFrame", "Odometry", "TransformStamped", "FrameTransform"), "pose"),
}


@dataclass
class Table:
    """The rows of one stream, which is a topic or one link of a TF topic."""

    kind: str
    frame: str | None
    folder: Path
    fields: Fields
    pictures: ros_images.ImageDecoder | None = None
    depths: DepthDecoder | None = None
    distortion_model: str | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)
    batches: list[Path] = field(default_factory=list)

    def add(self, stamps: tuple[int | None, int], values: dict[str, Any]) -> None:
        """Append a row, given its header and arrival times and its values."""
        self.rows.append(values | dict(zip(TIMES, stamps, strict=True)))
        if len(self.rows) == _BATCH_ROWS:
            self.spill()

    def add_frames(self, label: str, frames: list[tuple[VideoFrame, Any]]) -> None:
        """Append a row for each decoded frame, and hand the frame out to the analyzers."""
        for frame, stamps in frames:
            assert self.pictures and self.pictures.picture
            self.add(stamps, {})
            hand_out(DecodedFrame(label, stamps[0] or stamps[1], frame, self.pictures.picture))

    def times(self) -> pl.DataFrame:
        """Return each row's header and arrival times."""
        times = pl.concat(pl.read_parquet(batch, columns=list(TIMES), glob=False) for batch in self.batches)
        # B-frames are sent in another order than they were taken, and some publishers stamp them as they are sent.
        is_reordered = self.pictures and self.pictures.video and self.pictures.video.is_reordered
        return times.select(pl.all().sort()) if is_reordered else times

    def spill(self) -> None:
        """Write the buffered rows to a file. Batches may differ in columns, since a joint can appear at any time."""
        if self.rows:
            names = dict.fromkeys(name for row in self.rows for name in row)
            schema = {name: pl.Int64 if name in TIMES else pl.Float64 for name in names}
            self.batches.append(self.folder / f"{id(self)}-{len(self.batches)}.part")
            pl.DataFrame(self.rows, schema=schema).write_parquet(self.batches[-1])
            self.rows = []


class Topic:
    """One topic's tables. A message that does not decode is counted, and the rest are still read."""

    def __init__(self, name: str, folder: Path, channel_order: str, is_segmentation: bool = False) -> None:
        self._is_segmentation = is_segmentation
        self.name, self._folder, self._channel_order = name, folder, channel_order
        self.type, self.messages = "", 0
        self.tables: dict[str, Table] = {}
        self.faults = Counter[str]()

    def add(self, message: Decoded) -> None:
        """Add one message to its table, or count the reason that it cannot be read."""
        self.messages += 1
        self.type = message.type if not self.tables else self.type
        existing = self.tables.get(self.name)
        try:
            if message.body is None:
                if existing and existing.pictures:
                    existing.pictures.skip()
                raise UndecodableError(message.fault)
            if message.type in _TF_TYPES and "transforms" in message.body:
                for link in message.body["transforms"]:
                    self._add_link(link, message.arrival_ns)
            else:
                self._add_body(existing or self._new_table(message.body), message.body, message.arrival_ns)
        except UndecodableError as error:
            self.faults[str(error)] += 1
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            self.faults[f"the fields are not those of a {message.type}"] += 1

    def finish(self) -> None:
        """Decode the last frames, and keep only the tables that have rows."""
        for table in self.tables.values():
            table.add_frames(self.name, table.pictures.flush() if table.pictures else [])
            table.spill()
            if table.pictures and (video := table.pictures.video):
                early = video.before_keyframe if video.frames else 0
                self.faults["they come before the first keyframe"] += early
                lost = "they or the packets before them are lost or corrupt" if video.frames else "no keyframe decodes"
                self.faults[lost] += video.packets - video.frames - early
        self.faults = +self.faults
        self.tables = {name: table for name, table in self.tables.items() if table.batches}

    def unread(self) -> Iterator[Unread]:
        """Yield an entry for whatever was not read: the whole topic, some messages, or some fields."""
        reasons = "; ".join(reason for reason, _ in self.faults.most_common(3))
        if not self.tables and reasons:
            is_camera = self.type in ros_images.TYPES
            yield Unread(
                name=self.name, reason=reasons, holds="samples" if is_camera else role_of(self.name, self.type)
            )
        elif not self.tables:
            reason = "its messages are empty" if self.messages else "it has no messages"
            yield Unread(name=self.name, reason=reason, holds="description")
        elif reasons:
            yield Unread(
                name=f"{self.faults.total():,} of {counted(self.messages, 'message')} on {self.name}", reason=reasons
            )
        for name, table in self.tables.items():
            yield from table.fields.unread()
            if table.depths and table.depths.fault:
                yield Unread(name=f"the pixels of {name}", reason=table.depths.fault.rstrip("."))

    def _new_table(self, body: Body) -> Table:
        role = role_of(self.name, self.type)
        if ros_images.is_image(self.type, body):
            kind = id_maps.KIND if self._is_segmentation else ros_images.kind_of(self.name, body)
        else:
            kind = _KINDS.get(self.type, role if role in ("state", "action") else "table")
        table = Table(kind, _frame_of(body), self._folder, Fields(self.name, self.type))
        table.pictures = ros_images.ImageDecoder(self.name, self._channel_order) if kind == "video" else None
        table.depths = DepthDecoder(self.name, body) if kind == "depth" else None
        table.distortion_model = str(body.get("distortion_model", "")) if kind == "calibration" else None
        self.tables[self.name] = table
        return table

    def _add_body(self, table: Table, body: Body, arrival_ns: int) -> None:
        stamps = (header_ns(body), arrival_ns)
        if table.pictures:
            table.add_frames(self.name, table.pictures.decode(body, stamps))
            table.fields.mark_unread_except(body, ros_images.FIELDS)
        elif table.depths or table.kind == id_maps.KIND:
            if table.depths:
                table.depths.check(body)
            table.add(stamps, {name: float(body[name]) for name in ("height", "width") if _is_number(body.get(name))})
            table.fields.mark_unread_except(body, ros_images.FIELDS)
        else:
            used = "distortion_model" if table.kind == "calibration" else None
            table.add(stamps, table.fields.values({key: body[key] for key in body if key != used}, arrival_ns))

    def _add_link(self, link: Body, arrival_ns: int) -> None:
        parent, child = _frame_of(link), link["child_frame_id"].lstrip("/")
        if (name := f"{self.name}/{parent}/{child}") not in self.tables:
            self.tables[name] = Table("pose", f"T_{parent}_{child}", self._folder, Fields(name, self.type))
        rest = {key: value for key, value in link.items() if key not in ("child_frame_id", "parent_frame_id")}
        self._add_body(self.tables[name], rest, arrival_ns)


def _frame_of(body: Body) -> str | None:
    """Return a message's frame id without its leading slash, which tf ignores."""
    return str(header_of(body).get("frame_id") or body.get("parent_frame_id") or "").lstrip("/") or None


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)
