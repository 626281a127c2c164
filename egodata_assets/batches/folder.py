"""Reads a release folder's metadata: its episodes, features, train statistics and labels."""

import json
import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ConfigDict

from egodata_assets.core.errors import BadDataError, UsageError, nearest, some_of
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import Moment
from egodata_assets.core.records.time import Rate


class _PartialRecord(Record):
    """A record with only the keys that examples need. A release's other keys are ignored."""

    model_config = ConfigDict(extra="ignore")


class Episode(_PartialRecord):
    """An episode's entry in `manifest.json`."""

    id: str
    capture: str
    split: str
    index: int
    task: str
    later_tasks: dict[int, str] = {}
    outcome: Outcome
    frames: int
    start_ns: int
    moments: tuple[Moment, ...] = ()


class _Layout(_PartialRecord):
    rate_hz: Rate  # exact, whereas LeRobot's `fps` is a float


class Manifest(_PartialRecord):
    """The parts of a release's `manifest.json` that examples need."""

    program: str
    version: str
    digest: str
    layout: _Layout
    failed_checks: tuple[str, ...]
    episodes: tuple[Episode, ...]


class Feature(_PartialRecord):
    """A column's entry in LeRobot's `meta/info.json`."""

    dtype: str
    names: tuple[str, ...] | None = None
    info: dict[str, Any] = {}

    @property
    def is_picture(self) -> bool:
        """Return whether the feature is a video or an image."""
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        """Return whether the feature is a depth map."""
        return bool(self.info.get("is_depth_map"))

    @property
    def is_segmentation(self) -> bool:
        """Return whether the feature's pixels are ids."""
        return bool(self.info.get("is_segmentation_map"))

    @property
    def command_columns(self) -> list[int]:
        """Return the indices of the columns that hold a command.

        A command is the feature's last value. With several ticks in a step, it is the last value of each `+TICK`.
        """
        if not self.info.get("commands"):
            return []
        names = [re.sub(r"^\+\d+ ", "", name) for name in self.names or ()]
        return [column for column, name in enumerate(names) if name == names[-1]]


@dataclass(frozen=True)
class ReleaseSplit:
    """One split of a release on a local disk."""

    path: Path
    split: str
    manifest: Manifest
    rate_hz: Fraction
    columns: dict[str, Feature]
    train_statistics: dict[str, dict[str, Any]]

    @classmethod
    def open(cls, path: Path, split: str) -> "ReleaseSplit":
        """Read a split's metadata. Reject a release that failed its proof or has no LeRobot export."""
        if not (path / "manifest.json").is_file():
            raise UsageError(
                f"{path} has no manifest.json. Give the `path` that `release build` printed; from S3, copy it first."
            )
        if re.search(r"\[.+\]|::", str(path)):
            raise UsageError(
                f"{path}: LeRobot's loader takes `[…]` or `::` in a path for a pattern. Rename the folder."
            )
        try:
            manifest = Manifest.model_validate(_read_json(path, "manifest.json"))
            if failed := some_of(manifest.failed_checks, 3, " "):
                raise UsageError(f"{path} failed its proof. Use another version. {failed}")
            if split not in (splits := dict.fromkeys(episode.split for episode in manifest.episodes)):
                raise UsageError(f"{path} has no episodes in `{split}`. Take one of: {some_of(splits)}.")
            if not (path / "lerobot").is_dir():
                raise UsageError(f"{path} has no LeRobot export. Build a version with `--format lerobot`.")
            info = _read_json(path, f"lerobot/{split}/meta/info.json")
            columns = {key: Feature.model_validate(entry) for key, entry in info["features"].items()}
            statistics = _read_json(path, "lerobot/train/meta/stats.json")
            return cls(path, split, manifest, manifest.layout.rate_hz, columns, statistics)
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(path, "manifest.json or meta/info.json does not have the expected fields") from error

    @property
    def root(self) -> Path:
        """Return the root of the split's LeRobot dataset."""
        return self.path / "lerobot" / self.split

    @property
    def name(self) -> str:
        """Return the release's program and version, for messages."""
        return f"{self.manifest.program} {self.manifest.version}"

    @property
    def features(self) -> dict[str, Feature]:
        """Return the pictures and vectors, without their mask and bookkeeping columns."""
        return {key: column for key, column in self.columns.items() if f"valid.{key}" in self.columns}

    def feature(self, key: str) -> Feature:
        """Return a feature by its key, or raise `UsageError` with the closest match."""
        if key not in self.features:
            raise UsageError(
                f"{self.name} has no `{key}`. It has {some_of(self.features, 12)}, "
                f"of which the nearest is `{nearest(key, self.features)}`."
            )
        return self.columns[key]

    def is_measured_in_train(self, key: str) -> bool:
        """Return whether the feature has at least one valid step in the train split."""
        return key in self.train_statistics and self.train_statistics[key]["count"][0] > 0

    def table(self, name: str, *columns: str) -> list[dict[str, Any]]:
        """Read the rows of a Parquet file, given its path inside the release."""
        try:
            return list(pq.read_table(self.path / name, columns=list(columns) or None).to_pylist())
        except (OSError, pa.ArrowException) as error:
            raise damaged(self.path, f"{name} is missing or cannot be read") from error

    def labels(self, layer: str, kind: str) -> list[dict[str, Any]]:
        """Return a layer's labels of one kind, without repeated ones and those with the role `filter`.

        They come from every split, so that a recipe rejected for one split is rejected for all.
        """
        tables = sorted(self.path.glob(f"labels/*/{layer}.parquet"))
        rows = (row for table in tables for row in self.table(str(table.relative_to(self.path))))
        return [row for row in rows if row["kind"] == kind and not row["repeats"] and row["role"] != "filter"]

    def labelled_captures(self) -> frozenset[str]:
        """Return the ids of the captures that have any label in the release."""
        tables = (str(table.relative_to(self.path)) for table in self.path.glob("labels/*/*.parquet"))
        labelled_episodes = {row["episode"] for table in tables for row in self.table(table, "episode")}
        return frozenset(episode.capture for episode in self.manifest.episodes if episode.id in labelled_episodes)


def damaged(path: Path, fault: str) -> BadDataError:
    """Build the error for a release whose files are missing or corrupt."""
    return BadDataError(f"{path}: {fault}. Check the copy with `egodata release verify {path}`, and copy it again.")


def _read_json(path: Path, name: str) -> Any:
    try:
        return json.loads((path / name).read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(path, f"{name} is missing or cannot be read") from error
