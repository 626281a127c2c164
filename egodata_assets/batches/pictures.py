"""Builds a camera's frames over a window: augmented, resized and normalized, with a mask for each pixel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from egodata_assets.batches.folder import ReleaseSplit
from egodata_assets.batches.parts import Jitter, Step, Value
from egodata_assets.batches.recipe import Augmentation, Recipe
from egodata_assets.batches.vectors import usable_spread
from egodata_assets.batches.windows import Offsets
from egodata_assets.core.records.timeline import NO_ID

_LUMA = (0.299, 0.587, 0.114)


def draw_jitter(settings: Augmentation, epoch: int, index: int) -> Jitter:
    """Draw one example's augmentation, which depends only on the seed, the epoch and the index."""
    draws = np.random.default_rng([settings.seed, epoch, index]).random(5).tolist()
    limits = (settings.brightness, settings.contrast, settings.saturation)
    brightness, contrast, saturation = (1 + limit * (2 * draws[n] - 1) for n, limit in enumerate(limits))
    return Jitter(brightness, contrast, saturation, settings.crop, left=draws[3], top=draws[4])


@dataclass(frozen=True)
class Pictures:
    """The part of an example that holds one camera's frames."""

    key: str
    offsets: Offsets
    recipe: Recipe
    empty: int | None  # the pixel of depth or segmentation that has no value; None for a camera
    masks_redacted: bool
    centre: torch.Tensor
    spread: torch.Tensor
    has_statistics: bool  # False if it needs train statistics, and train never had this camera

    @classmethod
    def of(cls, folder: ReleaseSplit, key: str, offsets: Offsets, recipe: Recipe, masks_redacted: bool) -> "Pictures":
        """Build the part for a camera, with the normalization that the recipe asks for."""
        feature, has_statistics = folder.feature(key), True
        empty = 0 if feature.is_depth else NO_ID if feature.is_segmentation else None
        centre, spread = torch.tensor(0.0), torch.tensor(1.0)
        if empty is not None:
            spread = torch.tensor(1000.0 if feature.is_depth and recipe.normalization.depth == "m" else 1.0)
        elif recipe.normalization.pictures == "mean_std" and (has_statistics := folder.is_measured_in_train(key)):
            centre, spread = (torch.tensor(folder.train_statistics[key][name]) for name in ("mean", "std"))
        masks_redacted = masks_redacted and f"redacted.{key}" in folder.columns
        return cls(key, offsets, recipe, empty, masks_redacted, centre, usable_spread(centre, spread), has_statistics)

    @property
    def windows(self) -> dict[str, Offsets]:
        """Return the offsets that the loader must read, by column."""
        columns = [self.key, f"valid.{self.key}", *[f"redacted.{self.key}"] * self.masks_redacted]
        return dict.fromkeys(columns, self.offsets)

    def values(self, step: Step) -> Iterator[Value]:
        """Yield the frames and their per-pixel mask."""
        frames = step.pictures(self.key, self.offsets)
        frames = frames / 255 if frames.dtype == torch.uint8 and self.empty is None else frames.float()
        size, bars = self._fit(*frames.shape[-2:])
        frames = self._resize(_crop(frames, step.jitter) if step.jitter else frames, size)
        if step.jitter and self.empty is None:
            frames = _jitter_colours(frames, step.jitter)
        valid_steps = step.take(f"valid.{self.key}", self.offsets) & self.has_statistics
        if self.masks_redacted:
            valid_steps &= ~step.take(f"redacted.{self.key}", self.offsets)
        valid_pixels = (
            torch.ones(len(frames), 1, *size, dtype=torch.bool) if self.empty is None else frames != self.empty
        )
        measured = valid_pixels & valid_steps[:, None, None, None]
        valid = measured & step.is_inside(self.key, self.offsets)[:, None, None, None]
        kept = measured if self.recipe.padding.steps == "edge" else valid
        frames = torch.where(kept, (frames - self.centre) / self.spread, 0)
        source = {"offsets": torch.tensor(self.offsets)}
        yield Value(self.key, functional.pad(frames, bars), functional.pad(valid, bars), source)

    def _fit(self, height: int, width: int) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
        """Return the resized (height, width), and the padding on the left, right, top and bottom."""
        resize = self.recipe.resize
        if resize is None or resize.fit == "stretch":
            return (resize.height, resize.width) if resize else (height, width), (0, 0, 0, 0)
        factor = min(resize.height / height, resize.width / width)
        height, width = max(round(height * factor), 1), max(round(width * factor), 1)
        spare_width, spare_height = resize.width - width, resize.height - height
        return (height, width), (
            spare_width // 2,
            spare_width - spare_width // 2,
            spare_height // 2,
            spare_height - spare_height // 2,
        )

    def _resize(self, frames: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
        if frames.shape[-2:] == size:
            return frames
        if self.empty is not None:  # a blend of two depths, or of two ids, is a value that nobody measured
            return functional.interpolate(frames, size, mode="nearest-exact")
        return functional.interpolate(frames, size, mode="bilinear", antialias=True).clamp(0, 1)


def _crop(frames: torch.Tensor, jitter: Jitter) -> torch.Tensor:
    height, width = frames.shape[-2:]
    cut_height, cut_width = int(height * jitter.crop), int(width * jitter.crop)
    top, left = round(cut_height * jitter.top), round(cut_width * jitter.left)
    return frames[..., top : top + height - cut_height, left : left + width - cut_width]


def _jitter_colours(frames: torch.Tensor, jitter: Jitter) -> torch.Tensor:
    """Apply the saturation, contrast and brightness of `jitter`.

    Contrast pivots on mid-grey. A frame's mean would differ between frames, and a window's would leak the future.
    """
    grey = (frames * torch.tensor(_LUMA)[:, None, None]).sum(dim=1, keepdim=True)
    frames = grey + (frames - grey) * jitter.saturation
    return (((frames - 0.5) * jitter.contrast + 0.5) * jitter.brightness).clamp(0, 1)
