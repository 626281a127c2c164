"""Where in a video file one frame's packet lies."""

from pathlib import Path

from egodata_assets.core.media.containers import open_video
from egodata_assets.core.records.base import Record
from egodata_assets.sources.readers.video import main_track

_LONGEST_HEADER = 32  # Matroska's positions are a block's, whose header comes first


class Packet(Record):
    start_byte: int
    end_byte: int  # exclusive
    is_keyframe: bool  # any other needs earlier packets to be decoded


def packet_of(path: Path, pts: int) -> Packet | None:
    """Only a range that was read back, and holds the packet's very bytes."""
    with open_video(path) as container:
        track = main_track(container)
        assert track
        packet = next((each for each in container.demux(track) if each.pts == pts and each.size), None)
        if packet is None or packet.pos is None:
            return None
        with path.open("rb") as file:
            file.seek(packet.pos)
            offset = file.read(packet.size + _LONGEST_HEADER).find(bytes(packet))
        start = packet.pos + offset
        return (
            Packet(start_byte=start, end_byte=start + packet.size, is_keyframe=packet.is_keyframe)
            if offset >= 0
            else None
        )
