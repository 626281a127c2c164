"""Names the tracks and tags of a video or audio file, so that each can be reported as read or unread."""

from collections.abc import Collection, Iterable, Iterator

import av
from av.container import InputContainer

from egodata_assets.core.records.streams import Unread

_FORMAT_TAGS = ("major_brand", "minor_version", "compatible_brands")  # FFmpeg shows MP4's file type as tags


def track_name(track: av.stream.Stream) -> str:
    """Return a track's name for reports, such as `audio track 1`."""
    handler = "".join(filter(str.isprintable, track.metadata.get("handler_name", ""))).strip()
    return f"{track.type} track {track.index}" + (f" ({handler})" if handler and track.type == "data" else "")


def tag_name(tag: str) -> str:
    """Return a metadata tag's name for reports."""
    return f"tag {tag}"


def _tags(container: InputContainer) -> list[str]:
    return [tag_name(tag) for tag in container.metadata if tag.lower() not in _FORMAT_TAGS]


def declared_by(container: InputContainer) -> Iterator[str]:
    """Yield the name of every track and tag in a container."""
    yield from map(track_name, container.streams)
    yield from _tags(container)


def as_descriptions(names: Iterable[str]) -> list[Unread]:
    """Return `Unread` entries for metadata that describes a file and holds no samples."""
    return [Unread(name=name, reason="it describes the file", holds="description") for name in names]


def unread_tags(container: InputContainer, used: Collection[str]) -> list[Unread]:
    """Return an `Unread` entry for each of a container's tags that is not in `used`."""
    return as_descriptions(name for name in _tags(container) if name not in used)
