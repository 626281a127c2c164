"""How a reader hands out the frames that it decodes, so that reading and analysis share one decode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from av import VideoFrame

from egodata_assets.core.records.streams import Picture


@dataclass(frozen=True)
class DecodedFrame:
    """The frame of one row of a camera's table."""

    label: str  # of its stream
    time_ns: int | None  # on the file's own clock
    video: VideoFrame
    picture: Picture
    is_alone: bool = False  # the file has no other camera and no sensor


_receiver: ContextVar[Callable[[DecodedFrame], None] | None] = ContextVar("receiver", default=None)


def hand_out(frame: DecodedFrame) -> None:
    """Give a frame to whoever is listening. The frames of a reader that does not do this are decoded again."""
    if receiver := _receiver.get():
        receiver(frame)


@contextmanager
def received_by(receiver: Callable[[DecodedFrame], None]) -> Iterator[None]:
    """Send `receiver` every frame that a reader hands out meanwhile. It must not raise."""
    token = _receiver.set(receiver)
    try:
        yield
    finally:
        _receiver.reset(token)
