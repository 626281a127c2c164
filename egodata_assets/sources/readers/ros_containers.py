"""Lists the channels, messages and attachments of an MCAP file, a ROS 2 bag or a ROS 1 bag. ROS is not needed."""

import io
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.streams import FaultKind, Unread
from egodata_assets.sources.readers.base import Dataset, Part, ReadError, in_natural_order

METADATA = "metadata.yaml"
STORAGE_SUFFIXES = tuple(f"{storage}{packed}" for storage in (".mcap", ".db3") for packed in ("", ".zstd", ".zst"))
_MCAP, _ROS1, _SQLITE, _ZSTD = b"\x89MCA", b"#ROS", b"SQLi", b"\x28\xb5\x2f\xfd"
_MAX_RECORD_BYTES = 2**30  # of one message or chunk, decompressed
_MAX_RATIO = 1000  # the compression ratio allowed for a file that decompresses to more than that
_ZSTD_SLICE_BYTES = 2048  # a slice this size decompresses to 64 MiB at most


@dataclass(frozen=True)
class Channel:
    """A topic with one message definition. Several channels may share a topic."""

    topic: str
    type: str
    encoding: str  # of its messages, by MCAP's names: `cdr`, `ros1`, `protobuf`, `json`
    definition_format: str = ""
    definition: bytes = b""
    distribution: str = ""

    @property
    def short_type(self) -> str:
        """Return the type without its package, such as `JointState`."""
        name = self.type.replace(".", "/").rpartition("/")[2]
        return "TFMessage" if name == "tfMessage" else name  # nodes of tf and of tf2 share /tf


@dataclass(frozen=True)
class Message:
    """One serialized message, with the time at which the recorder received it."""

    channel: Channel
    arrival_ns: int
    data: bytes


type Record = Channel | Message | Unread


def list_bag(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """List a ROS 2 bag's folder as one take with all of its storage files."""
    files = tuple(_storage_files(names))
    if not files:
        raise ReadError(f"it has a ROS 2 {METADATA}, and no .db3 or .mcap file. Add the bag's files to the folder.")
    return Dataset([Part("", files, (METADATA,))], [])


def records(path: Path, topic: str | None = None) -> Iterator[Record]:
    """Yield a bag's records in its own order, with the messages of one topic or of all. A folder is a ROS 2 bag."""
    files = _files_of(path)
    metadata = _bag_information((path / METADATA).read_bytes()) if (path / METADATA).is_file() else {}
    distribution, count = str(metadata.get("ros_distro") or ""), 0
    for file in files:
        with _open_storage(file, name_in_errors=path.is_dir()) as (plain, magic):
            read = {_MCAP: _mcap_records, _SQLITE: _sqlite_records, _ROS1: _ros1_records}[magic]
            with closing(read(plain, topic, distribution)) as file_records:
                for record in file_records:
                    count += isinstance(record, Message)
                    yield _decompress_message(record) if isinstance(record, Message) else record
    if path.is_dir() and topic is None:
        yield from _check_against_metadata(metadata, files, count)


def declares(path: Path, **settings: str) -> Iterator[str]:
    """Yield the name of every topic, attachment and metadata record in the container's own index."""
    from mcap.reader import SeekingReader

    if (path / METADATA).is_file():
        yield METADATA
        yield from _listed_topics(_bag_information((path / METADATA).read_bytes()))
    for file in _files_of(path):
        with _open_storage(file, name_in_errors=path.is_dir()) as (plain, magic), plain.open("rb") as stream:
            if magic == _MCAP and (summary := SeekingReader(stream).get_summary()) and summary.channels:
                yield from (channel.topic for channel in summary.channels.values())
                yield from (_attachment(index.name).name for index in summary.attachment_indexes)
                yield from (_metadata_record(index.name).name for index in summary.metadata_indexes)
                continue
            for record in records(plain, topic=""):
                if not isinstance(record, Message):
                    yield record.topic if isinstance(record, Channel) else record.name


def _storage_files(names: Iterable[str]) -> list[str]:
    """Return a bag's storage files in order. Playback leaves a plain copy of a compressed file, which is preferred."""
    stored = {name for name in names if "/" not in name and name.lower().endswith(STORAGE_SUFFIXES)}
    return in_natural_order(name for name in stored if name.rpartition(".")[0] not in stored)


def _files_of(path: Path) -> list[Path]:
    return [path / name for name in _storage_files(file.name for file in path.iterdir())] if path.is_dir() else [path]


def _bag_information(text: bytes | str) -> dict[str, Any]:
    """Parse rosbag2's metadata. It is empty if it does not parse, since the messages can be read without it."""
    try:
        document = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return {}
    information = document.get("rosbag2_bagfile_information", document) if isinstance(document, dict) else None
    return information if isinstance(information, dict) else {}


def _listed_topics(metadata: dict[str, Any]) -> list[str]:
    try:
        return [str(entry["topic_metadata"]["name"]) for entry in metadata["topics_with_message_count"]]
    except (KeyError, TypeError):
        return []


def _check_against_metadata(metadata: dict[str, Any], files: list[Path], count: int) -> Iterator[Record]:
    """Yield the topics that the metadata lists, and any shortfall against it. Raise if a listed file is missing."""
    if not metadata:
        yield Unread(name=METADATA, reason="it does not parse", holds="description")
    if metadata.get("custom_data"):
        yield Unread(name=f"custom_data of {METADATA}", reason="it is free text", holds="description")
    yield from (Channel(topic, "", "") for topic in _listed_topics(metadata))
    paths = metadata.get("relative_file_paths")
    listed = {Path(str(path)).name for path in paths} if isinstance(paths, list) else set()
    if len(listed) > len(files):
        missing = some_of(sorted(listed - {file.name for file in files}))
        cause = f"its {METADATA} lists {missing}, which the folder lacks. Add that, or ingest each file by itself."
        raise ReadError(cause, kind=FaultKind.DAMAGED)
    if isinstance(stated := metadata.get("message_count"), int) and stated > count:
        yield Unread(name=counted(stated - count, "message"), reason=f"{METADATA} counts more than the files hold")


@contextmanager
def _open_storage(file: Path, name_in_errors: bool) -> Iterator[tuple[Path, bytes]]:
    """Yield a storage file's decompressed path and magic number. Library errors inside become `ReadError`."""
    subject = f"its file {file.name}" if name_in_errors else "it"
    try:
        with tempfile.TemporaryDirectory() as folder:
            if _magic_of(file) == _ZSTD:
                with file.open("rb") as packed, Path(folder, "plain").open("wb") as plain:
                    plain.writelines(_decompress_zstd(packed, max(_MAX_RECORD_BYTES, _MAX_RATIO * file.stat().st_size)))
                file = Path(folder, "plain")
            if (magic := _magic_of(file)) not in (_MCAP, _ROS1, _SQLITE):
                raise ReadError(f"{subject} is not an MCAP file or a ROS bag.", kind=FaultKind.NOT_A_RECORDING)
            yield file, magic
    except ReadError:
        raise
    except Exception as error:  # each library raises its own types
        raise_if_system_error(error)
        cause = f"{subject} is truncated or damaged ({type(error).__name__}: {str(error)[:120]})."
        raise ReadError(cause, kind=FaultKind.DAMAGED) from None


def _magic_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(4)


def _decompress_zstd(packed: BinaryIO, limit_bytes: int) -> Iterator[bytes]:
    """Decompress in small slices, so that the limit is reached before memory or the disk fills up."""
    import zstandard

    context, frame, size_bytes = zstandard.ZstdDecompressor(), None, 0
    while data := packed.read(_ZSTD_SLICE_BYTES):
        while data:
            frame = frame or context.decompressobj()
            plain = frame.decompress(data)
            _check_size(size_bytes := size_bytes + len(plain), limit_bytes)
            yield plain
            data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("the Zstandard data ends in the middle of a frame")


def _decompress_zstd_record(data: bytes) -> bytes:
    import zstandard

    if 0 < zstandard.frame_content_size(data) <= _MAX_RECORD_BYTES:  # usually one frame that declares its size
        with suppress(zstandard.ZstdError):
            return zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False)
    return b"".join(_decompress_zstd(io.BytesIO(data), _MAX_RECORD_BYTES))


def _check_size(size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        cause = (
            f"it has data that decompresses to over {limit_bytes:,} bytes. If that is expected, decompress it first."
        )
        raise ReadError(cause, kind=FaultKind.NOT_A_RECORDING)


def _decompress_message(message: Message) -> Message:
    """Decompress a message that starts with the Zstandard magic number. Plain CDR starts with a zero byte."""
    if message.channel.encoding != "cdr" or not message.data.startswith(_ZSTD):
        return message
    return replace(message, data=_decompress_zstd_record(message.data))


def _attachment(name: str) -> Unread:
    return Unread(name=f"attachment {name}", reason="attachments are not read")


def _metadata_record(name: str) -> Unread:
    return Unread(name=f"metadata record {name}", reason="it is free text", holds="description")


def _mcap_records(path: Path, topic: str | None, distribution: str) -> Generator[Record]:
    from mcap import records as mcap
    from mcap.stream_reader import StreamReader, breakup_chunk

    schemas: dict[int, tuple[str, str, bytes]] = {0: ("", "", b"")}
    channels: dict[int, Channel] = {}
    with path.open("rb") as file:
        for outer in StreamReader(file, emit_chunks=True, validate_crcs=True).records:
            is_chunk = isinstance(outer, mcap.Chunk)
            for record in breakup_chunk(_decompress_chunk(outer), validate_crc=True) if is_chunk else [outer]:
                if isinstance(record, mcap.Message):
                    if topic in (None, (channel := channels[record.channel_id]).topic):
                        yield Message(channel, record.log_time, record.data)
                elif isinstance(record, mcap.Schema):
                    schemas[record.id] = (record.name, record.encoding, record.data)
                elif isinstance(record, mcap.Channel) and record.id not in channels:
                    name, form, text = schemas.get(record.schema_id, schemas[0])
                    channels[record.id] = Channel(record.topic, name, record.message_encoding, form, text, distribution)
                    yield channels[record.id]
                elif isinstance(record, mcap.Attachment):
                    yield _attachment(record.name)
                elif isinstance(record, mcap.Metadata):
                    stated = _bag_information(record.metadata.get("serialized_metadata", "")).get("ros_distro")
                    distribution = str(stated or record.metadata.get("ROS_DISTRO") or distribution)
                    yield _metadata_record(record.name)


def _decompress_chunk(chunk: Any) -> Any:
    import lz4.frame

    if chunk.compression == "zstd":
        data = _decompress_zstd_record(chunk.data) if chunk.data else b""
    elif chunk.compression == "lz4":
        with lz4.frame.open(io.BytesIO(chunk.data)) as stream:
            data = stream.read(min(chunk.uncompressed_size, _MAX_RECORD_BYTES) + 1)
        _check_size(len(data), _MAX_RECORD_BYTES)
    elif chunk.compression:
        cause = f"its chunks are compressed as {chunk.compression[:20]!r}. Compress them with zstd or lz4."
        raise ReadError(cause, kind=FaultKind.NOT_A_RECORDING)
    else:
        return chunk
    if len(data) != chunk.uncompressed_size:
        raise ValueError("a chunk does not have the size that it states")
    return replace(chunk, compression="", data=data)


def _sqlite_records(path: Path, topic: str | None, distribution: str) -> Generator[Record]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not {"topics", "messages"} <= tables:
            raise ReadError("it is an SQLite database, but not a ROS 2 bag.", kind=FaultKind.NOT_A_RECORDING)
        if "schema" in tables:
            (stated,) = database.execute("SELECT ros_distro FROM schema").fetchone() or ("",)
            distribution = stated or distribution
        query = "SELECT topic_type, encoding, CAST(encoded_message_definition AS BLOB) FROM message_definitions"
        rows = database.execute(query) if "message_definitions" in tables else []
        definitions = {type_name: (form, text) for type_name, form, text in rows}
        channels = {
            number: Channel(name, type_name, encoding, *definitions.get(type_name, ("", b"")), distribution)
            for number, name, type_name, encoding in database.execute(
                "SELECT id, name, type, serialization_format FROM topics"
            )
        }
        yield from channels.values()
        if topic == "":
            return
        wanted = "" if topic is None else "WHERE topic_id IN (SELECT id FROM topics WHERE name = :topic)"
        query = f"SELECT topic_id, timestamp, CAST(data AS BLOB) FROM messages {wanted} ORDER BY timestamp, id"
        for number, arrival_ns, data in database.execute(query, {"topic": topic}):
            yield Message(channels[number], arrival_ns, data or b"")


def _ros1_records(path: Path, topic: str | None, distribution: str) -> Generator[Record]:
    from rosbags.rosbag1 import Reader, ReaderError

    try:
        with Reader(path) as reader:
            channels = {
                connection.id: Channel(
                    connection.topic, connection.msgtype, "ros1", "ros1msg", connection.msgdef.data.encode()
                )
                for connection in reader.connections
            }
            yield from channels.values()
            wanted = [connection for connection in reader.connections if topic in (None, connection.topic)]
            for connection, arrival_ns, data in reader.messages(wanted) if wanted else ():
                yield Message(channels[connection.id], arrival_ns, data)
    except ReaderError as error:
        if "not supported" not in str(error):
            raise
        cause = f"{str(error)[:120]} Convert it to a plain bag of format 2.0 with `rosbag`."  # old, or encrypted
        raise ReadError(cause, kind=FaultKind.NOT_A_RECORDING) from None
