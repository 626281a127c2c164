"""Keeps a decoder open from one episode to the next, so that a video file which they share is decoded once."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from threading import Lock

from av import VideoFrame

from egodata_assets.core.records.streams import Picture
from egodata_assets.sources.readers.steps import video_pictures

type Decoder = Iterator[tuple[VideoFrame, Picture]]

_MOST_OPEN = 8  # one for each camera of a rig
_FURTHEST_AHEAD_S = 1  # beyond this, seeking decodes less
_REORDERED_S = 1  # more than any codec reorders its frames by
_ROUNDING_S = 0.0001
# Each with its original's path and the time of the last frame that it gave. One that drops out closes its file.
_paused: deque[tuple[Path, float, Decoder]] = deque(maxlen=_MOST_OPEN)
_lock = Lock()


def decoder_at(folder: Path, name: str, from_s: float) -> Decoder:
    """Return a decoder whose next frame is at `from_s`, or shortly before it."""
    with _lock:
        for paused in _paused:
            path, last_s, decoder = paused
            if path == (folder / name).resolve() and 0 < from_s - last_s <= _FURTHEST_AHEAD_S:
                _paused.remove(paused)
                return decoder
    decoder = video_pictures(folder, name, from_s)
    if (first := next(decoder, None)) and first[0].time < from_s + _ROUNDING_S:
        return chain([first], decoder)
    # In an open GOP, seeking finds a keyframe that is decoded before the frame, but shown after it.
    return video_pictures(folder, name, max(from_s - _REORDERED_S, 0))


def keep(folder: Path, name: str, decoder: Decoder, last_s: float) -> None:
    """Keep a decoder for the episode that follows."""
    with _lock:
        _paused.append(((folder / name).resolve(), last_s, decoder))
