"""Exports an episode's streams at their native rates, with pseudonyms in place of people."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.release import ReleasedEpisode
from egodata_assets.core.records.timeline import View
from egodata_assets.release.free_text import TextScrubber, scan_tables


@dataclass(frozen=True)
class NativeStreams:
    """One capture's streams and tables, before resampling."""

    lake: Lake
    view: Derived[View]
    scrubber: TextScrubber

    def rows(self, episode: ReleasedEpisode, *, requested_only: bool = False) -> dict[str, pl.LazyFrame]:
        """Return each stream's rows within the episode, under a name that is safe in a path.

        With `requested_only`, return only the tables that the program asks for.
        """
        streams: dict[str, pl.LazyFrame] = {}
        is_within = pl.col("step").is_between(episode.first_step, episode.first_step + episode.frames, "left")
        frame = pl.col("step").sub(episode.first_step).alias("frame_index")
        for stream, table in (self._requested_tables if requested_only else self._all_tables).items():
            name = slug(stream) if slug(stream) not in streams else f"{slug(stream)}-{len(streams)}"
            rows = table.filter(is_within).select(frame, pl.exclude("step").name.map(_rename_frame_index))
            streams[name] = rows.sort("time_ns", maintain_order=True)
        return streams

    @cached_property
    def _requested_tables(self) -> dict[str, pl.LazyFrame]:
        return {name: self.scrubber.scrub_table(table) for name, table in self.scrubber.tables.items()}

    @cached_property
    def _all_tables(self) -> dict[str, pl.LazyFrame]:
        streams = scan_tables(self.lake, self.view, self.view.result.streams)  # these contain only numbers
        return self._requested_tables | {name: self.scrubber.scrub_accounts(table) for name, table in streams.items()}


def _rename_frame_index(column: str) -> str:
    return "own_frame_index" if column == "frame_index" else column


def write_streams(streams: Mapping[str, pl.LazyFrame], episode: str, into: Path) -> None:
    """Write one episode's streams as STREAM/EPISODE.parquet."""
    for name, rows in streams.items():
        rows.sink_parquet(into / name / f"{episode}.parquet", mkdir=True)
