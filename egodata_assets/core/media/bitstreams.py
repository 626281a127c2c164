"""Looks inside H.264 and AV1 packets, as MP4 stores them, to tell which can be copied and what else they carry."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from egodata_assets.core.records.timeline import Codec

# The types of H.264's NAL units, and of AV1's OBUs.
_SLICE, _IDR, _SEI, _SPS, _PPS, _DELIMITER = 1, 5, 6, 7, 8, 9
_SEQUENCE_HEADER, _FRAME_HEADER, _TILE_GROUP, _FRAME = 1, 3, 4, 6
# x264 begins every stream with its version and settings, which decoders read to work around its old bugs.
_X264_BANNER = re.compile(
    rb"\x06\x05\xff*.\xdc\x45\xe9\xbd\xe6\xd9\x48\xb7\x96\x2c\xd8\x20\xd9\x23\xee\xefx264 - core [\w ]{1,24} - "
    rb"H\.264/MPEG-4 AVC codec - Copy\w+ [\d-]+ - http://www\.videolan\.org/x264\.html - options:"
    rb"( \w+=([-\d.,:/x]+|dia|hex|umh|t?esa|crf|cqp|abr|cbr|2pass|infinite|none))+\0\x80",
    re.DOTALL,
)
_PROFILES_WITHOUT_CHROMA_FORMAT = (66, 77, 88)
_HIGH_PROFILE = 100
_8_BIT_420 = b"\xfd\xf8\xf8\0"


class BitstreamError(ValueError):
    """A packet or a header that is not laid out as MP4 stores it."""


@dataclass(frozen=True)
class Header:
    """What a decoder must know before a file's first packet. Packets under another one decode wrongly, silently."""

    codec: Codec
    extradata: bytes
    delay: int = 0  # in frames, from decoding to showing. B-frames need one.

    def joined(self, other: "Header") -> "Header | None":
        """Return a header under which the packets of both decode, or None if there is none."""
        if self.codec != other.codec:
            return None
        delayed = replace(self, delay=max(self.delay, other.delay))
        if self.extradata == other.extradata:
            return delayed
        if self.codec == "av1":
            return None
        ours, theirs = (_by_id(_parameter_sets(header.extradata)) for header in (self, other))
        if any(ours.get(key, unit) != unit for key, unit in theirs.items()):
            return None
        return delayed.with_parameter_sets(theirs.values())

    @property
    def is_plain(self) -> bool:
        """Return whether its profile is a common one. FFmpeg garbles lossless H.264 that follows lossy frames."""
        return self.codec == "av1" or self.extradata[1] in (*_PROFILES_WITHOUT_CHROMA_FORMAT, _HIGH_PROFILE)

    def with_parameter_sets(self, units: Iterable[bytes]) -> "Header":
        """Return the header with these H.264 parameter sets, in place of any that have their ids."""
        if self.codec == "av1" or not (units := list(units)):
            return self
        ours = _by_id(_parameter_sets(self.extradata))
        return self if (sets := ours | _by_id(units)) == ours else replace(self, extradata=_avc_record(sets.values()))

    def without_metadata(self) -> "Header":
        """Return the header with only what a decoder needs."""
        if self.codec == "h264":
            return replace(self, extradata=_avc_record(_parameter_sets(self.extradata)))
        if self.extradata[:1] != b"\x81":
            raise BitstreamError("the header is not an AV1 configuration record")
        return replace(self, extradata=self.extradata[:4] + _av1_contents(self.extradata[4:]).pictures)


@dataclass(frozen=True, slots=True)
class Contents:
    """What one packet holds."""

    pictures: bytes  # the packet without captions, time codes, users' data or padding
    is_entry: bool  # decoding can begin here, and no later packet refers to an earlier one
    parameter_sets: tuple[bytes, ...] = ()  # of H.264, which replace the header's
    held_back: int = 0  # how many more pictures it codes than it shows. AV1 sends some ahead of their time.


def contents_of(codec: Codec, packet: bytes) -> Contents:
    """Take a packet apart. Raise `BitstreamError` if it is malformed."""
    try:
        return _h264_contents(packet) if codec == "h264" else _av1_contents(packet)
    except IndexError:
        raise BitstreamError("a packet ends too soon") from None


def _h264_contents(packet: bytes) -> Contents:
    kept, sets, is_entry, position = [], [], False, 0
    while position < len(packet):
        end = position + 4 + int.from_bytes(packet[position : position + 4])
        if end > len(packet):
            raise BitstreamError("a NAL unit is longer than its packet")
        kind = packet[position + 4] & 31
        is_entry |= kind == _IDR
        if kind in (_SPS, _PPS):
            sets.append(packet[position + 4 : end].rstrip(b"\0"))
        is_banner = kind == _SEI and _X264_BANNER.fullmatch(packet, position + 4, end)
        if is_banner or kind in (_SLICE, _IDR, _SPS, _PPS, _DELIMITER):
            kept.append(packet[position:end])
        position = end
    return Contents(b"".join(kept), is_entry, tuple(sets))


def _av1_contents(packet: bytes) -> Contents:
    kept, has_sequence_header, is_entry, held_back = [], False, False, 0
    for kind, start, body, end in _obus(packet):
        has_sequence_header |= kind == _SEQUENCE_HEADER
        if kind in (_FRAME_HEADER, _FRAME):
            shows_earlier, is_key, is_shown = packet[body] >> 7, not packet[body] & 0x60, packet[body] & 0x10
            held_back += -1 if shows_earlier else not is_shown
            is_entry |= has_sequence_header and not shows_earlier and is_key and bool(is_shown)
        if kind in (_SEQUENCE_HEADER, _FRAME_HEADER, _TILE_GROUP, _FRAME):
            kept.append(packet[start:end])
    return Contents(b"".join(kept), is_entry, held_back=held_back)


def _obus(data: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Yield each OBU's type, and where it, its payload and the next one begin."""
    start = 0
    while start < len(data):
        flags = data[start]
        body, size = start + 1 + bool(flags & 4), 0
        for shift in range(0, 56, 7) if flags & 2 else ():
            size, body = size | (data[body] & 127) << shift, body + 1
            if data[body - 1] < 128:
                break
        if (end := body + size if flags & 2 else len(data)) > len(data):
            raise BitstreamError("an OBU is longer than its packet")
        yield flags >> 3 & 15, start, body, end
        start = end


def _parameter_sets(record: bytes) -> list[bytes]:
    """Return the sequence and picture parameter sets of an AVC configuration record."""
    if len(record) < 7 or record[0] != 1 or record[4] & 3 != 3:
        raise BitstreamError("the header is not an AVC configuration record with lengths of four bytes")
    units, position = [], 5
    for mask in (31, 255):
        count, position = int.from_bytes(record[position : position + 1]) & mask, position + 1
        for _ in range(count):
            end = position + 2 + int.from_bytes(record[position : position + 2])
            units.append(record[position + 2 : end].rstrip(b"\0"))
            position = end
    if position > len(record) or not all(units):
        raise BitstreamError("the header ends too soon")
    return units


def _by_id(units: Iterable[bytes]) -> dict[tuple[int, int], bytes]:
    sets = {}
    for unit in units:
        kind = unit[0] & 31
        bits = int.from_bytes(unit[4 if kind == _SPS else 1 :][:4].ljust(4, b"\0"))
        zeros = min(32 - bits.bit_length(), 15)  # the id comes first, as an Exp-Golomb code
        sets[kind, (bits >> (31 - 2 * zeros)) - 1] = unit
    return sets


def _avc_record(units: Iterable[bytes]) -> bytes:
    """Return the configuration record of 8-bit 4:2:0 video with these parameter sets."""
    sets = sorted(_by_id(units).items())
    sequences, pictures = ([unit for (kind, _), unit in sets if kind == wanted] for wanted in (_SPS, _PPS))
    if not sequences or not pictures or len(sequences) > 31 or min(map(len, sequences)) < 5:
        raise BitstreamError("the header has no usable parameter sets")
    profile, level = (max(unit[n] for unit in sequences) for n in (1, 3))
    constraints = sequences[0][2] if len({unit[1:3] for unit in sequences}) == 1 else 0
    listed = [b"".join(len(unit).to_bytes(2) + unit for unit in kind) for kind in (sequences, pictures)]
    head = bytes([1, profile, constraints, level, 0xFF, 0xE0 | len(sequences)])
    tail = b"" if profile in _PROFILES_WITHOUT_CHROMA_FORMAT else _8_BIT_420
    return head + listed[0] + bytes([len(pictures)]) + listed[1] + tail
