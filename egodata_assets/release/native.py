"""An episode's streams at their own rates, with pseudonyms in place of people."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.release import PinnedCapture, ReleasedEpisode
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import View
from egodata_assets.release.pseudonyms import LEAST_TELLING, MAY_NAME_A_PERSON, Pseudonyms, people_in


@dataclass(frozen=True)
class NativeStreams:
    lake: Lake
    capture: PinnedCapture
    view: Derived[View]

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
        if not (tables := self._scanned(self.view.result.tables)):
            return {}
        return _with_pseudonyms(tables, self.lake.require(self.capture.state, CaptureState), Pseudonyms.of(self.lake))

    @cached_property
    def _all(self) -> dict[str, pl.LazyFrame]:
        return self._asked | self._scanned(self.view.result.streams)  # which hold numbers alone

    def _scanned(self, payloads: Mapping[str, str]) -> dict[str, pl.LazyFrame]:
        return {name: pl.scan_parquet(self.lake.payload(self.view, at), glob=False) for name, at in payloads.items()}


def _not_frame_index(column: str) -> str:
    return "own_frame_index" if column == "frame_index" else column


def write_streams(streams: Mapping[str, pl.LazyFrame], episode: str, into: Path) -> None:
    for name, rows in streams.items():
        rows.sink_parquet(into / name / f"{episode}.parquet", mkdir=True)


def _with_pseudonyms(
    tables: Mapping[str, pl.LazyFrame], state: CaptureState, pseudonyms: Pseudonyms
) -> dict[str, pl.LazyFrame]:
    """A player who is named in one row of a game's logs is replaced in all of them."""
    named = {
        key: value for key, value in state.manifest.identifiers(state.device).items() if len(value) >= LEAST_TELLING
    }
    texts = {
        name: [c for c, kind in table.collect_schema().items() if kind == pl.String] for name, table in tables.items()
    }
    logs = [table for name, table in tables.items() if state.manifest.engine and "row" in texts[name]]
    rows = (row for log in logs for row in log.filter(pl.col("row").str.contains(MAY_NAME_A_PERSON)).collect()["row"])
    people = {person for row in rows for person in people_in(json.loads(row))}
    if not (named or people):
        return dict(tables)

    def replaced(column: str) -> pl.Expr:
        if column == "row" and state.manifest.engine:
            return pl.col(column).map_elements(lambda text: pseudonyms.in_json(text, named, people), pl.String)
        return pl.col(column).map_elements(lambda text: pseudonyms.within(text, named), pl.String)

    return {name: table.with_columns(map(replaced, texts[name])) for name, table in tables.items()}
