"""Decodes a bag's messages into plain values, using the bag's own definitions or else its ROS distribution's."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from egodata_assets.core.records.streams import Unread
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.ros_containers import Channel, Message, Record

MAX_ARRAY_LENGTH = 256  # a point cloud or a scan has more
# A ROS 2 bag with no distribution is usually Humble or older. Together these cover every standard message's versions.
_DISTRIBUTIONS = ("humble", "jazzy", "foxy", "lyrical")
_CAMERA_DEFINITIONS = {  # of packages outside the distributions, for bags that carry no definitions
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
        "bool is_bigendian\nuint8[] data"
    ),
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
}
_PLACEHOLDER = "structure_needs_at_least_one_member"

type Body = dict[str, Any]
type Decode = Callable[[bytes], Body]


class UndecodableError(Exception):
    """A message that cannot be decoded, in a file that is intact. The text never has the message's values."""


@dataclass(frozen=True)
class Decoded:
    """One message with its decoded body, or with the reason that it has none."""

    topic: str
    type: str  # without its package
    arrival_ns: int
    body: Body | None
    fault: str = ""  # why it has no body


def decode_records(records: Iterable[Record]) -> Iterator[Channel | Decoded | Unread]:
    """Decode each message, and pass other records through. A topic keeps the first type that decodes on it."""
    types: dict[str, str] = {}
    decoder_of = cache(_Decoder)
    for record in records:
        if not isinstance(record, Message):
            yield record
            continue
        channel, body, fault = record.channel, None, ""
        if types.get(channel.topic, channel.short_type) != channel.short_type:
            fault = f"{channel.short_type} shares the topic with {types[channel.topic]}"
        else:
            try:
                body = decoder_of(channel).decode(record.data)
                types[channel.topic] = channel.short_type
            except UndecodableError as error:
                fault = str(error)
        yield Decoded(channel.topic, channel.short_type, record.arrival_ns, body, fault)


def header_of(body: Body) -> Body:
    """Return a message's header. Foxglove's messages have the header's fields at their top level."""
    return body["header"] if isinstance(body.get("header"), dict) else body


def stamp_field(body: Body) -> str | None:
    """Return the dotted name of the field that holds a message's own time."""
    for name in ("header.stamp", "stamp", "timestamp", *(["clock"] if [*body] == ["clock"] else [])):
        if _stamp_at(body, name) is not None:
            return name
    return None


def header_ns(body: Body) -> int | None:
    """Return a message's own timestamp in nanoseconds, or None if it has none."""
    return _stamp_at(body, name) if (name := stamp_field(body)) else None


def _stamp_at(body: Body, name: str) -> int | None:
    stamp = header_of(body).get("stamp") if name == "header.stamp" and "header" in body else body.get(name)
    if not isinstance(stamp, dict):
        return None
    seconds = [stamp[key] for key in ("sec", "secs", "seconds") if key in stamp]
    nanoseconds = [stamp[key] for key in ("nanosec", "nsec", "nsecs", "nanos") if key in stamp]
    try:
        time_ns = sum(map(int, seconds)) * NS_PER_S + sum(map(int, nanoseconds))
    except (TypeError, ValueError, OverflowError):
        return None
    return time_ns if (seconds or nanoseconds) and abs(time_ns) < 2**62 else None


class _Decoder:
    """A decoder for one channel. If the bag lacks the definition, the first standard one that parses is used."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._untried = channel, _candidate_decoders(channel)
        self._loaded: list[Decode] = []

    def decode(self, data: bytes) -> Body:
        for decode in self._decoders():
            with suppress(Exception):  # each decoder has errors of its own
                return decode(data)
        channel = self._channel
        if channel.encoding not in ("cdr", "ros1", "protobuf", "json"):
            raise UndecodableError(f"the encoding {channel.encoding[:40]!r} is not read")
        if channel.encoding == "json":
            raise UndecodableError("not a JSON object")
        if self._loaded:
            raise UndecodableError(f"the bytes do not fit the definition of {channel.type}")
        usable = "usable " * bool(channel.definition)
        raise UndecodableError(f"the file has no {usable}definition of {channel.type or 'the type'}")

    def _decoders(self) -> Iterator[Decode]:
        yield from self._loaded
        for decode in self._untried:
            self._loaded.append(decode)
            yield decode


def _candidate_decoders(channel: Channel) -> Iterator[Decode]:
    if channel.encoding == "json":
        yield lambda data: {**json.loads(data)}
    elif channel.encoding == "protobuf" and channel.definition:
        yield from _protobuf_decoder(channel)
    elif channel.encoding in ("cdr", "ros1") and channel.type:
        from rosbags.typesys.msg import normalize_msgtype

        name = normalize_msgtype(channel.type)
        bag_types, tried = _parse_definition(channel, name), []
        distributions = ("noetic",) if channel.encoding == "ros1" else (channel.distribution, *_DISTRIBUTIONS)
        for distribution in ("", *distributions):
            types = _with_dependencies(name, _standard_types(distribution) | bag_types)
            if types and types not in tried:
                tried.append(types)
                yield from _ros_decoder(types, name, channel.encoding)
                if name in bag_types:
                    return


def _protobuf_decoder(channel: Channel) -> list[Decode]:
    from mcap.records import Schema
    from mcap_protobuf.decoder import DecoderFactory

    schema = Schema(id=1, name=channel.type, encoding=channel.definition_format, data=channel.definition)
    try:
        parse = DecoderFactory().decoder_for("protobuf", schema)
    except Exception:  # protobuf has many errors for a bad descriptor
        return []
    return [lambda data: dict(_from_protobuf(parse(data)))] if parse else []


def _ros_decoder(types: dict[str, Any], name: str, encoding: str) -> list[Decode]:
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.EMPTY)
    try:
        store.register(types)
    except Exception:  # it compiles the definition, which can fail in any way
        return []
    deserialize = store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1
    constants = {type_name: {constant[0] for constant in parts[0]} for type_name, parts in types.items()}
    return [lambda data: dict(_from_ros(deserialize(data, name), constants))]


def _parse_definition(channel: Channel, name: str) -> dict[str, Any]:
    """Return the types in a channel's definition, or none if it does not parse."""
    from rosbags.typesys import get_types_from_idl, get_types_from_msg

    text = channel.definition.decode(errors="replace")
    if not text.strip() and name not in _CAMERA_DEFINITIONS:
        return {}
    with suppress(Exception):  # each parser has errors of its own
        if text.strip() and channel.definition_format in ("ros2idl", "omgidl"):
            files = filter(str.strip, re.split(r"^=+\nIDL: .*\n", text, flags=re.MULTILINE))
            return {key: value for file in files for key, value in get_types_from_idl(file).items()}
        return dict(get_types_from_msg(text if text.strip() else _CAMERA_DEFINITIONS[name], name))
    return {}


@cache
def _standard_types(distribution: str) -> dict[str, Any]:
    from rosbags.typesys import Stores, get_typestore

    by_name = {store.value.partition("_")[2]: store for store in Stores if "_" in store.value}
    by_name["rolling"] = Stores.LATEST
    return dict(get_typestore(by_name.get(distribution.lower(), Stores.EMPTY)).fielddefs)


def _with_dependencies(name: str, known: dict[str, Any]) -> dict[str, Any] | None:
    """Return a type and every type that it contains, or None if any of them is unknown."""
    from rosbags.interfaces import Nodetype

    needed, pending = {}, [name]
    while pending:
        if (name := pending.pop()) not in known:
            return None
        needed[name] = known[name]
        for _, (node, detail) in known[name][1]:
            node, detail = detail[0] if node in (Nodetype.ARRAY, Nodetype.SEQUENCE) else (node, detail)
            pending += [detail] if node == Nodetype.NAME and detail not in needed else []
    return needed


def _from_ros(value: Any, constants: dict[str, set[str]]) -> Any:
    """Convert to dictionaries and lists. A long array of numbers stays an array, which is cheaper."""
    if hasattr(value, "__msgtype__"):
        skipped = constants.get(value.__msgtype__, ())
        return {
            name: _from_ros(inner, constants)
            for name, inner in vars(value).items()
            if name not in skipped and name not in ("__msgtype__", _PLACEHOLDER)
        }
    if isinstance(value, list):
        return list(map(partial(_from_ros, constants=constants), value))
    if hasattr(value, "dtype"):
        if value.dtype.name == "uint8":
            return value.tobytes()
        return value if value.size > MAX_ARRAY_LENGTH else value.tolist()
    return value


def _from_protobuf(value: Any) -> Any:
    if hasattr(value, "DESCRIPTOR"):
        return {
            field.name: _from_protobuf(getattr(value, field.name))
            for field in value.DESCRIPTOR.fields
            if not field.containing_oneof or value.HasField(field.name)  # an unset choice would read as zero
        }
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return value
    if hasattr(value, "items"):
        return {str(key): _from_protobuf(inner) for key, inner in sorted(value.items())}
    return [_from_protobuf(inner) for inner in value]
