"""The interface of an export format: how it is written from canonical episodes, and read back for its proof."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Plan, Split
from egodata_assets.core.records.timeline import Codec, Layout
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.statistics import Statistics
from egodata_assets.release.shards.dividing import Shard


@dataclass(frozen=True)
class Destination:
    """The folder and the settings for one split of one format."""

    root: Path
    split: Split
    plan: Plan
    program: Program
    layout: Layout  # the part of the plan's layout that the format exports
    shard: Shard | None = None  # if only some of the split's episodes are written or read


class Writer(Protocol):
    """The writer of one split of one format."""

    def add(self, canonical: CanonicalEpisode) -> None:
        """Write the next episode."""

    def close(self) -> None:
        """Close open files. This is called after the last episode, and also after a failure."""

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        """Write the metadata. This is called after `close`, with the statistics of train."""


@dataclass
class Part:
    """What one shard wrote of a split."""

    tables: dict[str, pa.Table]
    renamed: dict[str, str] = field(default_factory=dict)  # the paths in the split that the join gives its files


class ShardWriter(Writer, Protocol):
    """A writer that can write one shard of a split, and join what others wrote."""

    def tables(self) -> dict[str, pa.Table]:
        """Return what the join must know of the episodes. In a shard, this is called in place of `finish`."""

    def join(self, parts: Sequence[Part], statistics: Mapping[str, Statistics]) -> None:
        """Write the metadata of a whole split, and give the parts' files distinct paths."""


def joined(parts: Sequence[Part], name: str) -> pa.Table:
    """Return the parts' tables of this name as one. A column that is empty in some takes its type from the others."""
    return pa.concat_tables([part.tables[name] for part in parts], promote_options="permissive")


@dataclass
class Loaded:
    """One episode, as the format's loader returns it."""

    id: str
    tasks: Sequence[str]  # for each step
    values: Mapping[str, NDArray[Any]]  # a row for each step
    pictures: Mapping[str, Sequence[NDArray[Any]]]  # at the steps that were asked for: RGB, or depth in millimetres
    faults: list[tuple[str, str]] = field(default_factory=list)  # from the format's own tests, each with its kind


class Reopened:
    """One exported split, opened in the format's loader."""

    loader: str  # with its version
    episodes: int
    columns: Sequence[str] | None = None  # the columns that the loader returns, if not all
    names: Mapping[str, Sequence[str]] = {}  # of each feature's values, as the export states them
    statistics: Mapping[str, Mapping[str, Any]] | None = None
    is_transcoded: bool = False  # its pictures were encoded a second time, whatever the clips' codec
    codec: Codec = "h264"  # of its video
    has_windows: bool = False  # `load` tests the time windows at an episode's ends
    has_picture_statistics = True  # whether its `statistics` should cover the cameras

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read one episode back, with the pictures of `steps`. This is called for each episode in order."""
        raise NotImplementedError


@dataclass(frozen=True)
class Format:
    """The declaration of an export format."""

    name: str  # of its folder
    version: int  # raise it when what it writes changes
    title: str
    writer: Callable[[Destination], Writer]
    reopen: Callable[[Destination], Reopened] | None = None  # a plug-in without one is unverified
    takes: Callable[[Plan, Program], Layout] = lambda plan, _: plan.layout  # the keys to export; may raise EgodataError
    stretches: Callable[[CanonicalEpisode, Layout], list[range]] | None = None  # valid ranges, if it has no masks
    has_shards: bool = False  # its writer is a `ShardWriter`


class ExportedEpisodes:
    """The episodes of one split as a format exports them, numbered from 0."""

    def __init__(self, export_format: Format, layout: Layout) -> None:
        self._stretches, self._layout = export_format.stretches, layout
        self.episodes = self.frames = 0

    def of(self, canonical: CanonicalEpisode) -> Iterator[CanonicalEpisode]:
        """Yield the episode whole, or as its valid stretches for a format without masks, and count what is yielded."""
        whole, name = range(canonical.episode.frames), canonical.episode.id
        for number, frames in enumerate(self._stretches(canonical, self._layout) if self._stretches else [whole], 1):
            part_id = name if frames == whole else f"{name}.valid{number}"
            yield canonical.part(frames, part_id, self.episodes, self._layout) if self._stretches else canonical
            self.episodes, self.frames = self.episodes + 1, self.frames + len(frames)


def as_arrow(values: NDArray[Any]) -> pa.Array:
    """Convert a column to Arrow. Rows of vectors become fixed-size lists."""
    return pa.array(values) if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
