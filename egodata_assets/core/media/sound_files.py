"""Reads the length that a WAV, MP3 or Ogg file declares, since FFmpeg reads a truncated one without complaint."""

import struct
from typing import BinaryIO

_OGG_HEADER_BYTES = 27
_OGG_LAST_PAGE = 4
_MP3_HEADER_BYTES = 4
_MP3_KBPS = {  # of layer III, by whether it is MPEG-1
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_MP3_RATES_HZ = (44_100, 48_000, 32_000, 0)


def declared_length(file: BinaryIO, size: int) -> int:
    """Return the minimum size in bytes of the complete file, or 0 for another format."""
    head = file.read(12)
    if head[:4] + head[8:] in (b"RIFFWAVE", b"RF64WAVE", b"BW64WAVE"):
        return _wav_length(file)
    return _ogg_length(file, size) if head.startswith(b"OggS") else _mp3_length(file, size, head)


def _wav_length(file: BinaryIO) -> int:
    long_length = 0
    while len(head := file.read(8)) == 8:
        name, length = struct.unpack("<4sI", head)
        if name == b"ds64" and length >= 16:  # RF64 keeps the data's length here
            long_length, length = int.from_bytes(file.read(16)[8:], "little"), length - 16
        if name == b"data" and 0 < long_length < 2**62:
            return file.tell() + long_length
        if name == b"data":  # a recorder that cannot seek back leaves about 2 or 4 GiB there
            return 0 if length >> 16 in (0x7FFF, 0x8000, 0xFFFF) else file.tell() + length
        file.seek(length + length % 2, 1)
    return 0


def _ogg_length(file: BinaryIO, size: int) -> int:
    """Walk the pages to the one flagged as last, since Ogg states no length. A partial copy may end in zeros."""
    position, has_ended = 0, False
    while position < size:
        file.seek(position)
        head = file.read(_OGG_HEADER_BYTES)
        if len(head) < _OGG_HEADER_BYTES or not head.startswith(b"OggS"):
            break
        position += _OGG_HEADER_BYTES + head[26] + sum(file.read(head[26]))
        has_ended = bool(head[5] & _OGG_LAST_PAGE)
    return position if has_ended else max(position, size) + _OGG_HEADER_BYTES


def _mp3_length(file: BinaryIO, size: int, head: bytes) -> int:
    """Walk the frames, using the count that most encoders write. Without it, only a cut inside a frame shows."""
    position = 0
    if head.startswith(b"ID3") and len(head) >= 10:
        position = 10 + sum(byte << 7 * (3 - place) for place, byte in enumerate(head[6:10]))
    file.seek(position)
    if not _mp3_frame_bytes(first := file.read(64)):
        return 0
    frames_left = int.from_bytes(first[50:54]) if first[36:40] == b"VBRI" else 0
    if (at := max(first.find(b"Xing"), first.find(b"Info"))) > 0 and int.from_bytes(first[at + 4 : at + 8]) & 1:
        frames_left = int.from_bytes(first[at + 8 : at + 12])
    file.seek(position)
    while length := _mp3_frame_bytes(file.read(_MP3_HEADER_BYTES)):
        file.seek(position := position + length)
        frames_left -= 1
    ends_early = frames_left > 0 and size - position < _MP3_HEADER_BYTES
    return position + _MP3_HEADER_BYTES * ends_early


def _mp3_frame_bytes(header: bytes) -> int:
    if (
        len(header) < _MP3_HEADER_BYTES
        or header[0] != 0xFF
        or header[1] & 0xE6 != 0xE2
        or (version := header[1] >> 3 & 3) == 1
    ):
        return 0
    is_mpeg1 = version == 3
    kbps, rate_hz = (
        _MP3_KBPS[is_mpeg1][header[2] >> 4],
        _MP3_RATES_HZ[header[2] >> 2 & 3] >> {3: 0, 2: 1, 0: 2}[version],
    )
    return (144 if is_mpeg1 else 72) * kbps * 1000 // rate_hz + (header[2] >> 1 & 1) if kbps and rate_hz else 0
