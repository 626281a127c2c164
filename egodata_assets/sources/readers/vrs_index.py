"""The streams and tags that a VRS file describes itself as having. Aria's library shows only those that it knows."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from egodata_assets.sources.readers.tracks import tag_name

_FILE_HEADER = struct.Struct("<20xI8xq")  # the size of a record's header, and where the description is


def stream_name(stream_id: object) -> str:
    return f"stream {stream_id}"


def declares(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        record_header_bytes, description = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
        file.seek(description + record_header_bytes)
        for _ in range(_count(file)):
            kind, instance = struct.unpack("<iH", file.read(6))
            yield stream_name(f"{kind}-{instance}")
            for _ in ("the recorder's tags", "the format's own"):
                _tag_names(file)
        yield from map(tag_name, _tag_names(file))


def _count(file: BinaryIO) -> int:
    return int(struct.unpack("<I", file.read(4))[0])


def _tag_names(file: BinaryIO) -> list[str]:
    names = []
    for _ in range(_count(file)):
        names.append(file.read(_count(file)).decode(errors="replace"))
        file.seek(_count(file), 1)
    return names
