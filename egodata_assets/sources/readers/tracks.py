"""Names for the tracks and tags of a video or sound file."""

from collections.abc import Collection, Iterable, Iterator

import av
from av.container import InputContainer

from egodata_assets.core.records.streams import Unread

_FORMAT_TAGS = ("major_brand", "minor_version", "compatible_brands")  # FFmpeg shows MP4's file type as tags


def track_name(track: av.stream.Stream) -> str:
    handler = "".join(filter(str.isprintable, track.metadata.get("handler_name", ""))).strip()
    return f"{track.type} track {track.index}" + (f" ({handler})" if handler and track.type == "data" else "")


def tag_name(tag: str) -> str:
    return f"tag {tag}"


def _tags(container: InputContainer) -> list[str]:
    return [tag_name(tag) for tag in container.metadata if tag.lower() not in _FORMAT_TAGS]


def declared_by(container: InputContainer) -> Iterator[str]:
    yield from map(track_name, container.streams)
    yield from _tags(container)


def described(names: Iterable[str]) -> list[Unread]:
    return [Unread(name=name, reason="it describes the file", holds="description") for name in names]


def unread_tags(container: InputContainer, used: Collection[str]) -> list[Unread]:
    return described(name for name in _tags(container) if name not in used)
