"""Opens media files safely, and detects truncation from their container structure."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import BinaryIO, Literal

import av
from av.container import InputContainer

from egodata_assets.core import settings
from egodata_assets.core.media.sound_files import declared_length

_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_SAMPLE_DESCRIPTIONS = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")
_EBML = b"\x1a\x45\xdf\xa3"


def open_audio(path: Path) -> closing[InputContainer]:
    """Open an audio or video file for its sound."""
    return open_video(path, also=",wav,flac,mp3,ogg")


def open_video(path: Path, also: str = "") -> closing[InputContainer]:
    """Open a video file. `also` appends formats to FFmpeg's whitelist, each after a comma."""
    # Playlists and concat scripts would open other files and hosts, so only self-contained formats are allowed.
    return _open(path, format_whitelist=f"mov,matroska,avi,mpegts{also}")


def open_packets(path: Path) -> closing[InputContainer]:
    """Open an MP4 file for its packets alone. Ten times quicker, as no frame is decoded to learn its pixel format."""
    return _open(path, format_whitelist="mov", codec_whitelist="none", probesize="32")


def _open(path: Path, **options: str) -> closing[InputContainer]:
    options |= {"protocol_whitelist": "file"}
    return closing(av.open(f"file:{path}", container_options=options, metadata_errors="replace"))


def container_kind(path: Path) -> Literal["mp4", "matroska"] | None:
    """Return the container format that the file's first bytes indicate, or None for any other."""
    with path.open("rb") as file:
        head = file.read(8)
    return "mp4" if head[4:] in _MP4_BOXES else "matroska" if head[:4] == _EBML else None


def missing_bytes(path: Path) -> int:
    """Return how many bytes shorter the file is than its container declares."""
    kind, size = container_kind(path), path.stat().st_size
    with path.open("rb") as file:
        declared = (
            _mp4_length(file, size)
            if kind == "mp4"
            else _matroska_length(file)
            if kind
            else declared_length(file, size)
        )
    return max(declared - size, 0)


def _mp4_length(file: BinaryIO, size: int) -> int:
    position = 0
    while position + 8 <= size:
        file.seek(position)
        length, name, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        length = long_length if length == 1 else length
        if length < 8:
            break
        if position + length > size:
            # Some cameras append a trailer that is no box at all.
            return position + length if name in (b"mdat", b"moov", b"moof") else size
        position += length
    return size


def changes_header(path: Path) -> bool:
    """Return whether a track of an MP4 file has several codec headers, as when an editor joined unlike videos."""
    with path.open("rb") as file:
        tables = _mp4_boxes(file, _SAMPLE_DESCRIPTIONS, 0, path.stat().st_size)
        return any(struct.unpack(">4xI", file.read(8).ljust(8, b"\0"))[0] > 1 for _ in tables)


def _mp4_boxes(file: BinaryIO, names: Sequence[bytes], position: int, end: int) -> Iterator[None]:
    """Move to the contents of each box that has this path of names, and yield."""
    while position + 8 <= end:
        file.seek(position)
        length, name, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        body, length = (position + 16, long_length) if length == 1 else (position + 8, length or end - position)
        if length < 8:
            return
        if name == names[0] and names[1:]:
            yield from _mp4_boxes(file, names[1:], body, min(position + length, end))
        elif name == names[0]:
            file.seek(body)
            yield
        position += length


def _matroska_length(file: BinaryIO) -> int:
    end = 0
    for _ in ("header", "segment"):
        file.seek(end + 4)
        first = file.read(1)
        if not first or not first[0]:
            return 0
        width = 9 - first[0].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(first + file.read(width - 1)) & unknown
        if length == unknown:  # written live, and never finalised
            return 0
        end = file.tell() + length
    return end


def codec_threads() -> int:
    """Return the number of threads for a codec. Each buffers frames, and FFmpeg gains nothing beyond 16."""
    return min(settings.cores(), 16)
