"""An episode's streams at their own rates, with pseudonyms in place of people."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.release import ReleasedEpisode
from egodata_assets.core.records.timeline import View
from egodata_assets.release.free_text import FreeText, scanned


@dataclass(frozen=True)
class NativeStreams:
    lake: Lake
    view: Derived[View]
    free_text: FreeText

    def rows(self, episode: ReleasedEpisode, *, asked_only: bool = False) -> dict[str, pl.LazyFrame]:
        """By a name that is safe in a path. `asked_only` leaves out what the program does not name."""
        found: dict[str, pl.LazyFrame] = {}
        is_within = pl.col("step").is_between(episode.first_step, episode.first_step + episode.frames, "left")
        frame = pl.col("step").sub(episode.first_step).alias("frame_index")
        for stream, table in (self._asked if asked_only else self._all).items():
            name = slug(stream) if slug(stream) not in found else f"{slug(stream)}-{len(found)}"
            rows = table.filter(is_within).select(frame, pl.exclude("step").name.map(_not_frame_index))
            found[name] = rows.sort("time_ns", maintain_order=True)
        return found

    @cached_property
    def _asked(self) -> dict[str, pl.LazyFrame]:
        return {name: self.free_text.in_table(table) for name, table in self.free_text.tables.items()}

    @cached_property
    def _all(self) -> dict[str, pl.LazyFrame]:
        streams = scanned(self.lake, self.view, self.view.result.streams)  # which hold numbers alone
        return self._asked | {name: self.free_text.in_numbers(table) for name, table in streams.items()}


def _not_frame_index(column: str) -> str:
    return "own_frame_index" if column == "frame_index" else column


def write_streams(streams: Mapping[str, pl.LazyFrame], episode: str, into: Path) -> None:
    for name, rows in streams.items():
        rows.sink_parquet(into / name / f"{episode}.parquet", mkdir=True)
