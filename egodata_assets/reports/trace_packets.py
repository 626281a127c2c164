"""Finds the byte range of one frame's packet in a video file."""

from pathlib import Path

from egodata_assets.core.media.containers import open_video
from egodata_assets.core.records.base import Record
from egodata_assets.sources.readers.video import main_track

_MAX_HEADER_BYTES = 32  # Matroska gives the position of the block, whose header precedes the packet


class Packet(Record):
    """The byte range of a video packet in its file."""

    start_byte: int
    end_byte: int  # exclusive
    is_keyframe: bool  # if not, decoding it needs earlier packets


def packet_of(path: Path, pts: int) -> Packet | None:
    """Return the range of the packet at `pts`, or None unless reading the file there gives the packet's bytes."""
    with open_video(path) as container:
        track = main_track(container)
        assert track
        packet = next(
            (candidate for candidate in container.demux(track) if candidate.pts == pts and candidate.size), None
        )
        if packet is None or packet.pos is None:
            return None
        with path.open("rb") as file:
            file.seek(packet.pos)
            offset = file.read(packet.size + _MAX_HEADER_BYTES).find(bytes(packet))
        start = packet.pos + offset
        return (
            Packet(start_byte=start, end_byte=start + packet.size, is_keyframe=packet.is_keyframe)
            if offset >= 0
            else None
        )
