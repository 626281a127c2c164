"""One built version of a dataset."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from egodata._calls import call
from egodata_assets.core import settings
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import open_lake
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.operations.loading import current_state, local_dataset
from egodata_assets.release import versions

_TEXT, _INTEGER = pl.String(), pl.Int64()


class Release:
    """A version of a dataset, which never changes. Get one from `Project.build` or `Project.release`."""

    def __init__(self, place: settings.Place, stored: versions.Release) -> None:
        self._place, self._stored, self._plan = place, stored, stored.record.result.plan

    @property
    def name(self) -> str:
        """Its program and version, as in `teleop@1.0.0`."""
        return str(self._stored.name)

    @property
    def digest(self) -> str:
        """The digest of its contents. Two versions with the same digest have the same data."""
        return self._plan.digest

    @property
    def path(self) -> str:
        """Its folder, or its URL if the lake is in a bucket."""
        return self._stored.path

    @property
    def report(self) -> str | None:
        """The path or URL of its report for the buyer, or None if it was built before there were such reports."""
        return self._stored.buyer_report

    @property
    def splits(self) -> dict[str, int]:
        """The number of episodes in each split that has any."""
        return {str(split): len(episodes) for split, episodes in self._plan.by_split().items()}

    @property
    @call
    def state(self) -> str:
        """Its state now, such as `candidate`, `approved` or `recalled`."""
        with open_lake() as lake:
            return current_state(lake, self._stored.name)

    def __repr__(self) -> str:
        splits = ", ".join(f"{count:,} {split}" for split, count in self.splits.items())
        return f"<Release {self.name}: {self.state}, {counted(len(self._plan.episodes), 'episode')} ({splits})>"

    def episodes(self) -> pl.DataFrame:
        """Return a row for each episode, with its split and its `episode_index` in that split's dataset."""
        rows = [(e.id, e.capture, str(e.split), e.task, str(e.outcome), e.index, e.frames) for e in self._plan.episodes]
        schema = dict.fromkeys(("episode", "capture", "split", "task", "outcome"), _TEXT)
        return pl.DataFrame(rows, schema | {"episode_index": _INTEGER, "frames": _INTEGER}, orient="row")

    def left_out(self) -> pl.DataFrame:
        """Return a row for each capture or episode that the build left out, with the reason."""
        rows = [(item.episode, item.capture, item.code, item.reason) for item in self._plan.excluded]
        return pl.DataFrame(rows, dict.fromkeys(("episode", "capture", "code", "reason"), _TEXT), orient="row")

    @call
    def load(self, /, split: str = "train", *, into: str | os.PathLike[str] | None = None, **options: Any) -> Any:
        """Return one split as a `LeRobotDataset`. `options`, such as `delta_timestamps`, go to that class.

        It refuses a version that failed its proof, was rejected or recalled, or has lost a right. A lake in a bucket
        needs `into`, a folder to download the split to. An erasure does not reach that copy.
        """
        with open_lake() as lake:
            root = local_dataset(
                lake, self._stored.name, split, None if into is None else Path(into).expanduser().resolve()
            )
        with without_collecting_garbage():
            from lerobot.datasets.lerobot_dataset import LeRobotDataset

        return LeRobotDataset(f"local/{self._plan.program}", root=root, **options)
