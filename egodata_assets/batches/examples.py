"""A split of a release as a map-style PyTorch dataset, with one example for each step."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import torch

from egodata_assets.batches.folder import ReleaseSplit
from egodata_assets.batches.objectives import ExampleLayout
from egodata_assets.batches.parts import Step
from egodata_assets.batches.pictures import draw_jitter
from egodata_assets.batches.recipe import Recipe
from egodata_assets.batches.vectors import Scale
from egodata_assets.core.errors import UsageError


class Example(TypedDict):
    """One training example: the model's inputs and targets, their masks, and where they came from."""

    observation: dict[str, Any]
    context: dict[str, Any]
    target: dict[str, Any]
    validity: dict[str, dict[str, Any]]  # a mask for each value of the three above
    provenance: dict[str, Any]


class Examples:
    """A map-style PyTorch dataset over one split of a release, with one example for each step."""

    def __init__(self, release: str | PathLike[str], recipe: Recipe, split: str = "train") -> None:
        self._recipe, self._recipe_digest = recipe, recipe.digest
        self._folder = folder = ReleaseSplit.open(Path(release).expanduser().resolve(), split)
        composition = ExampleLayout(folder, recipe)
        self._parts, self._windows = composition.parts, composition.windows
        self._episodes = {episode.index: episode for episode in folder.manifest.episodes if episode.split == split}
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # so that persistent workers see it change
        self.notes = tuple(dict.fromkeys(composition.notes))
        for note in self.notes:
            logging.getLogger(__name__).warning(note)

        from egodata_assets.batches.loader import LocalLoader  # slow to import, so validate the recipe first

        self._loader = LocalLoader(folder, self._windows)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that seeds the augmentation. Call it before each pass, or every pass is augmented alike."""
        if epoch < 0:
            raise UsageError(f"The epoch is {epoch}. Count from 0.")
        self._epoch.fill_(epoch)

    def commands(self, key: str = "action") -> tuple[str, ...]:
        """Return the command names that the indices in `KEY.commands` refer to."""
        return tuple(self._folder.feature(key).info.get("commands", ()))

    def restore(
        self, key: str, numbers: torch.Tensor | None = None, commands: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Convert normalized numbers and command indices back to the release's own units and columns."""
        if self._folder.feature(key).is_picture:
            raise UsageError(f"`{key}` is a picture, and only a vector can be restored. Name one, such as `action`.")
        scale = Scale.of(self._folder, key, self._recipe)
        if not scale.has_statistics:
            raise UsageError(f"`{key}` has no valid step in train, and so no scale. Use a release that measures it.")
        return scale.restore(numbers, commands)

    def __len__(self) -> int:
        return len(self._loader)

    def __getitem__(self, index: int) -> Example:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Example]:
        """Return a batch of examples, reading their rows together. PyTorch's `DataLoader` calls this."""
        steps = range(len(self))
        return [self._example(item) for item in self._loader.__getitems__([steps[index] for index in indices])]

    def _example(self, item: Mapping[str, Any]) -> Example:
        folder, epoch, index = self._folder, int(self._epoch), int(item["index"])
        augmentation = self._recipe.augmentation if folder.split == "train" else None
        jitter = draw_jitter(augmentation, epoch, index) if augmentation else None
        step = Step(self._episodes[int(item["episode_index"])], int(item["frame_index"]), item, self._windows, jitter)
        groups = ("observation", "context", "target")
        validity: dict[str, dict[str, Any]] = {group: {} for group in groups}
        sources: dict[str, dict[str, Any]] = {group: {} for group in groups}
        provenance = {
            "program": folder.manifest.program,
            "version": folder.manifest.version,
            "digest": folder.manifest.digest,
            "split": folder.split,
            "capture": step.episode.capture,
            "episode": step.episode.id,
            "frame": step.frame,
            "index": index,
            "step_time_ns": int(item["step_time_ns"]),
            "recipe_version": self._recipe.version,
            "recipe_digest": self._recipe_digest,
            "epoch": epoch,
            "augmented": jitter is not None,
            "sources": sources,
        }
        example = Example(observation={}, context={}, target={}, validity=validity, provenance=provenance)
        for group, part in self._parts:
            for value in part.values(step):
                example[group][value.name], validity[group][value.name] = value.data, value.valid
                if value.source:
                    sources[group][value.name] = dict(value.source)
        return example
