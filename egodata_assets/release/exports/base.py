"""What a format is: how it is written from canonical episodes, and how its consumer gives them back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Plan, Split
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.statistics import Statistics


@dataclass(frozen=True)
class Destination:
    """One split of one format."""

    root: Path
    split: Split
    plan: Plan
    program: Program
    layout: Layout  # what the format takes of the plan's


class Writer(Protocol):
    def add(self, canonical: CanonicalEpisode) -> None: ...

    def close(self) -> None:
        """Comes after the last episode, and also after a failure."""

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        """Comes last, with the statistics of train."""


@dataclass
class Loaded:
    """One episode, as its consumer returns it."""

    id: str
    tasks: Sequence[str]  # for each step
    values: Mapping[str, NDArray[Any]]  # a row for each step
    pictures: Mapping[str, Sequence[NDArray[Any]]]  # at the steps that were asked for: RGB, or depth in millimetres
    faults: list[tuple[str, str]] = field(default_factory=list)  # from the format's own tests, each with its kind


class Reopened:
    """A split, in its consumer."""

    loader: str  # with its version
    episodes: int
    columns: Sequence[str] | None = None  # those that it returns, if not all
    names: Mapping[str, Sequence[str]] = {}  # of each feature's values, as it states them
    statistics: Mapping[str, Mapping[str, Any]] | None = None
    is_transcoded: bool = False  # its pictures were encoded a second time
    has_windows: bool = False  # `load` tests them
    has_picture_statistics = True  # whether its `statistics` should cover the cameras

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """It is called for each episode in turn."""
        raise NotImplementedError


@dataclass(frozen=True)
class Format:
    name: str  # of its folder
    version: int  # raise it when what it writes changes
    title: str
    writer: Callable[[Destination], Writer]
    reopen: Callable[[Destination], Reopened] | None = None  # a plug-in without one is unverified
    takes: Callable[[Plan, Program], Layout] = lambda plan, _: plan.layout  # it raises EgodataError to refuse
    stretches: Callable[[CanonicalEpisode, Layout], list[range]] | None = None  # for a format that has no masks


class Selection:
    """The episodes of one split as a format takes them, numbered from 0."""

    def __init__(self, chosen: Format, layout: Layout) -> None:
        self._stretches, self._layout = chosen.stretches, layout
        self.episodes = self.frames = 0

    def of(self, canonical: CanonicalEpisode) -> Iterator[CanonicalEpisode]:
        whole, name = range(canonical.episode.frames), canonical.episode.id
        for number, frames in enumerate(self._stretches(canonical, self._layout) if self._stretches else [whole], 1):
            own = name if frames == whole else f"{name}.valid{number}"
            yield canonical.part(frames, own, self.episodes, self._layout) if self._stretches else canonical
            self.episodes, self.frames = self.episodes + 1, self.frames + len(frames)


def as_arrow(values: NDArray[Any]) -> pa.Array:
    return pa.array(values) if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
