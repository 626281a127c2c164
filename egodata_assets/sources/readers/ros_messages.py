"""The messages of an MCAP file, a ROS 2 bag or a ROS 1 bag, as plain values. ROS is not needed."""

import dataclasses
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from egodata_assets.core.records.streams import FaultKind
from egodata_assets.sources.readers.base import ReadError, in_natural_order

_MAGIC = {b"\x89MCAP": ".mcap", b"#ROSB": ".bag", b"SQLit": ".db3"}

type Decode = Callable[[bytes], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Message:
    topic: str
    type: str  # without its package, such as `JointState`
    arrival_ns: int
    data: bytes
    decode: Decode | None  # None for an encoding that is not known


def messages(path: Path) -> Iterator[Message]:
    """In the file's own order. A folder is a ROS 2 bag's, with its files in turn."""
    names = (
        in_natural_order(each.name for each in path.iterdir() if each.suffix in _MAGIC.values())
        if path.is_dir()
        else []
    )
    for file in [path / name for name in names] or [path]:
        with file.open("rb") as opened:
            suffix = _MAGIC.get(opened.read(5))
        if suffix is None:
            raise ReadError("it is not an MCAP file or a ROS bag.", kind=FaultKind.NOT_A_RECORDING)
        try:
            with closing(_from_mcap(file) if suffix == ".mcap" else _from_bag(file, suffix)) as found:  # type: ignore[type-var]
                yield from found
        except Exception as error:  # each library has many of its own
            cause = f"it is truncated or damaged ({type(error).__name__}: {str(error)[:120]})."
            raise ReadError(cause, kind=FaultKind.DAMAGED) from None


def _from_mcap(path: Path) -> Iterator[Message]:
    from mcap.reader import NonSeekingReader

    decoders: dict[int, Decode | None] = {}
    with path.open("rb") as file:
        for schema, channel, message in NonSeekingReader(file, validate_crcs=True).iter_messages(log_time_order=False):
            if channel.id not in decoders:
                decoders[channel.id] = _mcap_decoder(schema, channel.message_encoding)
            yield Message(
                channel.topic,
                _short(schema.name if schema else ""),
                message.log_time,
                message.data,
                decoders[channel.id],
            )


def _mcap_decoder(schema: Any, encoding: str) -> Decode | None:
    if encoding == "json":
        return lambda data: dict(json.loads(data))
    if schema and encoding == "protobuf":
        from mcap_protobuf.decoder import DecoderFactory

        parse: Any = DecoderFactory().decoder_for(encoding, schema)
        return lambda data: dict(_plain(parse(data)))
    if schema and (encoding, schema.encoding) in (("cdr", "ros2msg"), ("ros1", "ros1msg")):
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore
        from rosbags.typesys.msg import normalize_msgtype

        types, name = get_typestore(Stores.EMPTY), normalize_msgtype(schema.name)
        types.register(get_types_from_msg(schema.data.decode(), name))
        deserialize = types.deserialize_cdr if encoding == "cdr" else types.deserialize_ros1
        return lambda data: dict(_plain(deserialize(data, name)))
    return None


def _from_bag(path: Path, suffix: str) -> Iterator[Message]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    with tempfile.TemporaryDirectory() as folder:
        named = Path(folder, f"bag{suffix}")  # the library goes by the ending, which an original does not have
        named.symlink_to(path)
        with AnyReader([named], default_typestore=get_typestore(Stores.LATEST)) as reader:

            def decoder(name: str) -> Decode | None:
                known = name in reader.typestore.fielddefs
                return (lambda data: dict(_plain(reader.deserialize(data, name)))) if known else None

            for connection, arrival_ns, data in reader.messages():
                yield Message(
                    connection.topic, _short(connection.msgtype), arrival_ns, data, decoder(connection.msgtype)
                )


def _short(type_name: str) -> str:
    return type_name.replace(".", "/").rpartition("/")[2]


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        # Constants are fields too, in capitals.
        return {
            name: _plain(inner)
            for name, inner in vars(value).items()
            if name[0] != "_" and not (name.isupper() and isinstance(inner, int))
        }
    if hasattr(value, "DESCRIPTOR"):
        return {field.name: _plain(getattr(value, field.name)) for field in value.DESCRIPTOR.fields}
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return value
    if hasattr(value, "dtype"):
        return value.tobytes() if value.dtype.name == "uint8" else value.tolist()
    return [_plain(inner) for inner in value]
