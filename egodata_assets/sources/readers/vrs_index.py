"""Lists the streams and tags in a VRS file's own description record. Aria's library shows only those it knows."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from egodata_assets.sources.readers.tracks import tag_name

_FILE_HEADER = struct.Struct("<20xI8xq")  # the size of a record's header, and where the description is


def stream_name(stream_id: object) -> str:
    """Return a VRS stream's name for reports."""
    return f"stream {stream_id}"


def declares(path: Path) -> Iterator[str]:
    """Yield the name of every stream and file tag."""
    with path.open("rb") as file:
        record_header_bytes, description = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
        file.seek(description + record_header_bytes)
        for _ in range(_read_uint32(file)):
            kind, instance = struct.unpack("<iH", file.read(6))
            yield stream_name(f"{kind}-{instance}")
            for _ in ("user tags", "VRS tags"):
                _read_tag_names(file)
        yield from map(tag_name, _read_tag_names(file))


def _read_uint32(file: BinaryIO) -> int:
    return int(struct.unpack("<I", file.read(4))[0])


def _read_tag_names(file: BinaryIO) -> list[str]:
    names = []
    for _ in range(_read_uint32(file)):
        names.append(file.read(_read_uint32(file)).decode(errors="replace"))
        file.seek(_read_uint32(file), 1)
    return names
