"""The types that every part of an example shares: the step that it reads and the values that it yields."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch

from egodata_assets.batches.folder import Episode
from egodata_assets.batches.windows import Offsets

type Group = Literal["observation", "context", "target"]


@dataclass(frozen=True)
class Jitter:
    """The random augmentation drawn for one example, shared by all its frames and cameras."""

    brightness: float
    contrast: float
    saturation: float
    crop: float
    left: float  # the fraction of the cropped width that is taken from the left
    top: float  # the fraction of the cropped height that is taken from the top


@dataclass(frozen=True)
class Step:
    """The step that an example is built for, with the windows that the loader read around it."""

    episode: Episode
    frame: int
    item: Mapping[str, Any]
    windows: Mapping[str, Offsets]
    jitter: Jitter | None

    def take(self, column: str, offsets: Offsets) -> torch.Tensor:
        """Return a column's values at the given offsets from this step."""
        return self.item[column][self._window_indices(column, offsets)]

    def pictures(self, key: str, offsets: Offsets) -> torch.Tensor:
        """Return a camera's frames at the given offsets, as (time, channels, height, width)."""
        frames = self.item[key]  # the loader drops the time axis of a single frame
        return frames.reshape(-1, *frames.shape[-3:])[self._window_indices(key, offsets)]

    def is_inside(self, key: str, offsets: Offsets) -> torch.Tensor:
        """Return whether each offset falls inside the episode."""
        return ~self.item[f"{key}_is_pad"][self._window_indices(key, offsets)]

    def _window_indices(self, column: str, offsets: Offsets) -> list[int]:
        return [self.windows[column].index(offset) for offset in offsets]


@dataclass(frozen=True)
class Value:
    """One named entry of an example, with its validity mask and provenance."""

    name: str
    data: Any  # a tensor, or text
    valid: torch.Tensor  # broadcasts against the data
    source: Mapping[str, Any]  # for the provenance


class Part(Protocol):
    """A source of some of an example's values, such as one camera or one kind of label."""

    def values(self, step: Step) -> Iterator[Value]:
        """Yield this part's values for a step."""
