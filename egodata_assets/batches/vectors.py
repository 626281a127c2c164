"""Builds a vector feature over a window: numbers normalized by train statistics, and commands as class indices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from egodata_assets.batches.folder import ReleaseSplit
from egodata_assets.batches.parts import Step, Value
from egodata_assets.batches.recipe import Padding, Recipe
from egodata_assets.batches.windows import Offsets
from egodata_assets.core.errors import UsageError
from egodata_assets.core.records.timeline import EVERY_TICK, TICK_PRESENT

_RANGE_STATISTICS = {"quantiles": ("q01", "q99"), "min_max": ("min", "max")}


def usable_spread(centre: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
    """Return `spread` with 1 wherever it is within float32 rounding, so that a constant is shifted but not scaled."""
    return torch.where(spread > centre.abs() * float(np.finfo(np.float32).eps), spread, 1)


@dataclass(frozen=True)
class Scale:
    """The normalization of one vector feature, and which of its columns are numbers or commands."""

    key: str
    numbers: list[int]  # indices of the continuous columns
    commands: list[int]  # indices of the columns that hold a command
    centre: torch.Tensor
    spread: torch.Tensor
    has_statistics: bool  # False if it needs train statistics, and train has no valid step

    @classmethod
    def of(cls, folder: ReleaseSplit, key: str, recipe: Recipe) -> "Scale":
        """Build a feature's normalization from the train split's statistics."""
        feature, method = folder.feature(key), recipe.normalization.vectors
        commands = feature.command_columns
        numbers = [column for column in range(len(feature.names or ())) if column not in commands]
        if (width := recipe.padding.width) and width < len(numbers):
            raise UsageError(f"`{key}` has {len(numbers)} numbers, and `padding.width` is {width}. Raise the width.")

        def statistic(name: str) -> torch.Tensor:
            return torch.tensor(folder.train_statistics[key][name], dtype=torch.float64)[numbers]

        if method == "none" or not folder.is_measured_in_train(key):
            ones = torch.ones(len(numbers), dtype=torch.float64)
            return cls(key, numbers, commands, ones * 0, ones, method == "none")
        if method == "mean_std":
            centre, spread = statistic("mean"), statistic("std")
        else:
            low, high = map(statistic, _RANGE_STATISTICS[method])
            centre, spread = (high + low) / 2, (high - low) / 2
        return cls(key, numbers, commands, centre, usable_spread(centre, spread), True)

    def restore(self, numbers: torch.Tensor | None, commands: torch.Tensor | None) -> torch.Tensor:
        """Undo the normalization, and merge numbers and commands back into the feature's column order."""
        given = {"numbers": (numbers, self.numbers), "commands": (commands, self.commands)}
        for name, (values, columns) in given.items():
            if columns and (values is None or not values.ndim or values.shape[-1] < len(columns)):
                raise UsageError(f"`{self.key}` cannot be restored without its {name}. Give {len(columns)} a step.")
        parts = []
        if numbers is not None and self.numbers:
            spread, centre = (tensor.float().to(numbers.device) for tensor in (self.spread, self.centre))
            parts.append(numbers[..., : len(self.numbers)].float() * spread + centre)
        if commands is not None and self.commands:
            if commands.is_floating_point() or commands.shape[-1] != len(self.commands):
                raise UsageError(f"The commands of `{self.key}` are {len(self.commands)} a step. Give their indices.")
            parts.append(commands.float())
        return torch.cat(parts, dim=-1)[..., np.argsort([*self.numbers, *self.commands]).tolist()]


@dataclass(frozen=True)
class Vectors:
    """The part of an example that holds one vector feature, or its change from the present step."""

    scale: Scale
    offsets: Offsets
    padding: Padding
    origin: str
    flags_reconstructed: bool
    as_change: bool = False

    @property
    def windows(self) -> dict[str, Offsets]:
        """Return the offsets that the loader must read, by column."""
        key = self.scale.key
        columns = [key, f"valid.{key}", *[TICK_PRESENT] * (key == EVERY_TICK)]
        columns += [f"reconstructed.{key}"] * self.flags_reconstructed
        return dict.fromkeys(columns, (0, *self.offsets) if self.as_change else self.offsets)

    def values(self, step: Step) -> Iterator[Value]:
        """Yield the feature's normalized numbers, then its command indices, for whichever it has."""
        scale, key = self.scale, self.scale.key
        rows, measured = self._read(step, self.offsets)
        centre = scale.centre
        source: dict[str, Any] = {"origin": self.origin, "offsets": torch.tensor(self.offsets)}
        if self.flags_reconstructed:
            source["reconstructed"] = step.take(f"reconstructed.{key}", self.offsets)
        if self.as_change:
            now, measured_now = self._read(step, (0,))
            centre, measured = now[:, scale.numbers], measured & measured_now
            if self.flags_reconstructed:
                source["reconstructed"] |= step.take(f"reconstructed.{key}", (0,))
        valid = measured & step.is_inside(key, self.offsets)[:, None]
        kept = measured if self.padding.steps == "edge" else valid
        if scale.numbers:
            numbers = ((rows[:, scale.numbers] - centre) / scale.spread).float()
            numbers = torch.where(kept[:, scale.numbers], numbers, 0)
            name = f"{key}.change" if self.as_change else key
            yield Value(name, self._pad_width(numbers), self._pad_width(valid[:, scale.numbers]), source)
        if scale.commands and not self.as_change:
            commands = torch.where(kept, rows, 0)[:, scale.commands].long()
            yield Value(f"{key}.commands", commands, valid[:, scale.commands], source)

    def _read(self, step: Step, offsets: Offsets) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the raw rows at the offsets, and which of their values are valid."""
        key = self.scale.key
        rows = step.take(key, offsets).reshape(len(offsets), -1).double()
        measured = (step.take(f"valid.{key}", offsets) & self.scale.has_statistics)[:, None].expand_as(rows)
        if key == EVERY_TICK:
            present = step.take(TICK_PRESENT, offsets).reshape(len(offsets), -1) > 0
            measured = measured & present.repeat_interleave(rows.shape[1] // present.shape[1], dim=1)
        return rows, measured

    def _pad_width(self, values: torch.Tensor) -> torch.Tensor:
        extra = (self.padding.width or values.shape[1]) - values.shape[1]
        return torch.cat([values, values.new_zeros(len(values), extra)], dim=1)
