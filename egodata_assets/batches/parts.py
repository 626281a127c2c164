"""What the pieces of an example have in common."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch

from egodata_assets.batches.folder import Episode
from egodata_assets.batches.windows import Offsets

type Group = Literal["observation", "context", "target"]


@dataclass(frozen=True)
class Jitter:
    """One example's augmentation, which all its frames and cameras share."""

    brightness: float
    contrast: float
    saturation: float
    crop: float
    left: float  # this and the next are shares of what the crop cuts off
    top: float


@dataclass(frozen=True)
class Step:
    """The step that an example is about, and what the loader read around it."""

    episode: Episode
    frame: int
    item: Mapping[str, Any]
    windows: Mapping[str, Offsets]
    jitter: Jitter | None

    def take(self, column: str, offsets: Offsets) -> torch.Tensor:
        return self.item[column][self._places(column, offsets)]

    def pictures(self, key: str, offsets: Offsets) -> torch.Tensor:
        frames = self.item[key]  # the loader drops the time axis of a single frame
        return frames.reshape(-1, *frames.shape[-3:])[self._places(key, offsets)]

    def is_inside(self, key: str, offsets: Offsets) -> torch.Tensor:
        return ~self.item[f"{key}_is_pad"][self._places(key, offsets)]

    def _places(self, column: str, offsets: Offsets) -> list[int]:
        return [self.windows[column].index(offset) for offset in offsets]


@dataclass(frozen=True)
class Value:
    name: str
    data: Any  # a tensor, or text
    valid: torch.Tensor  # broadcasts against the data
    source: Mapping[str, Any]  # for the provenance


class Part(Protocol):
    def values(self, step: Step) -> Iterator[Value]: ...
