"""Loads one LeRobot episode's rows and times, repairing metadata errors that LeRobot's loader tolerates."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.base import ReadError, files_under
from egodata_assets.sources.readers.lerobot_listing import as_scalars, data_files, rows_in
from egodata_assets.sources.readers.lerobot_meta import MALFORMED, Episode, Meta, unreadable_table_error
from egodata_assets.sources.readers.steps import even_times_ns

BOOKKEEPING = {
    "timestamp": "the times",
    "frame_index": "the order of the steps",
    "episode_index": "the episode's rows",
    "index": "the order of the steps",
    "task_index": "the task",
}
_UNITS = {"milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}


@dataclass
class EpisodeRows:
    """One episode's rows and metadata, with a note of each repair made while reading them."""

    folder: Path
    meta: Meta
    episode: Episode
    rows: pl.DataFrame
    repairs: list[str] = field(default_factory=list)

    @cached_property
    def stated_s(self) -> NDArray[np.float64] | None:
        """Return the `timestamp` column as it is stored."""
        if "timestamp" not in self.rows.columns:
            return None
        return self.rows["timestamp"].cast(pl.Float64, strict=False).to_numpy()

    @cached_property
    def stamps_s(self) -> NDArray[np.float64]:
        """Return each row's time in seconds, which need not start at 0. A wrong unit or order is repaired."""
        stamps, period_s = self.stated_s, float(1 / self.meta.rate_hz)
        frames = self.rows["frame_index"].to_numpy() if "frame_index" in self.rows.columns else None
        indices_increase = frames is not None and bool((np.diff(frames.astype(np.float64)) > 0).all())
        from_index_s = (
            frames - frames[0] if frames is not None and indices_increase else np.arange(len(self.rows))
        ) * period_s
        if stamps is None:
            return np.asarray(from_index_s, np.float64)
        step_s = float(np.median(np.diff(stamps))) if len(stamps) > 1 and np.isfinite(stamps).all() else period_s
        if not np.isfinite(stamps).all() or step_s <= 0:
            self.repairs.append("`timestamp` does not count up, so the steps are timed by the dataset's `fps`")
            return np.asarray(from_index_s, np.float64)
        for unit, per_second in _UNITS.items():
            if 0.5 < step_s / per_second / period_s < 2:
                self.repairs.append(f"`timestamp` is in {unit}, and is read as such")
                stamps = stamps / per_second
        if abs(stamps[0]) >= period_s / 2:
            self.repairs.append("`timestamp` does not start at 0, so times are counted from the first row")
        return stamps

    @property
    def times_ns(self) -> NDArray[np.int64]:
        """Return each row's time from the first row.

        The `fps` grid is used if every stamp is within half a period of it, since float32 stamps are too coarse.
        """
        even, rate_hz = even_times_ns(len(self.rows), self.meta.rate_hz), self.meta.rate_hz
        stated = np.round(np.clip(self.stamps_s - self.stamps_s[0], -1e9, 1e9) * NS_PER_S).astype(np.int64)
        return even if (np.abs(stated - even) < float(NS_PER_S / rate_hz / 2)).all() else stated


def open_meta(folder: Path, part: str) -> tuple[Meta, Episode]:
    """Return the dataset's metadata and the entry of the episode called `part`."""
    # Only files that are in the folder are ever opened, so a path in the metadata cannot lead out of the dataset.
    meta = Meta(dict.fromkeys(files_under(folder)), folder.joinpath)
    episode, *others = meta.episodes(episode_index=int(part.removeprefix("episode-")))
    if others:
        raise ReadError(f"the metadata lists episode {episode.index} twice. Keep one.")
    if episode.data not in meta.names:
        raise ReadError(f"{episode.data} is missing. Add it, then ingest the dataset again.")
    return meta, episode


def open_episode(folder: Path, part: str) -> EpisodeRows:
    """Load an episode's rows in order, from every data file that holds some."""
    meta, episode = open_meta(folder, part)
    repairs: list[str] = []
    tables = {name: _episode_rows_in(meta, episode, name, repairs) for name in data_files(meta, episode)}
    if not len(tables[episode.data]):
        raise ReadError(
            f"{episode.data} has 0 rows of episode {episode.index}, so the metadata points at the wrong file. "
            "Correct the pointer."
        )
    if len(tables := {name: table for name, table in tables.items() if len(table)}) > 1:
        repairs.append(f"its rows lie in {len(tables)} data files, and the metadata names one")
    rows = pl.concat(tables.values(), how="diagonal_relaxed")
    rows = rows.with_columns(as_scalars(rows[name]) for name in BOOKKEEPING if name in rows.columns)
    if "frame_index" in rows.columns and rows["frame_index"].n_unique() == len(rows):
        if not rows["frame_index"].is_sorted():
            repairs.append("its rows are out of order, and are sorted by `frame_index`")
        rows = rows.sort("frame_index")
    elif len(tables) > 1:
        raise ReadError(f"{len(tables)} data files hold the same steps of episode {episode.index}. Keep one.")
    if episode.length not in (None, len(rows)):
        repairs.append(f"its `length` is {episode.length:,}, and the {len(rows):,} rows that it has are read")
    elif (ends := [episode.row.get(f"dataset_{end}_index") for end in ("from", "to")]) and None not in ends:
        first = rows["index"][0] if "index" in rows.columns else ends[0]
        if first is not None and ends != [first, first + len(rows)]:
            repairs.append("`dataset_from_index` or `dataset_to_index` is wrong, so its rows go by `episode_index`")
    return EpisodeRows(folder, meta, episode, rows, repairs)


def _episode_rows_in(meta: Meta, episode: Episode, name: str, repairs: list[str]) -> pl.DataFrame:
    try:
        has_index = "episode_index" in meta.scan(name).collect_schema()
        if has_index or meta.major == 3:
            rows = rows_in(meta, name, episode.index)
            if len(rows) or meta.major == 3:
                return rows
        rows = meta.scan(name).collect()
    except MALFORMED as error:
        raise unreadable_table_error(name, meta.fetch(name), error) from None
    # In v2 each file is one episode, and GR00T's loader trusts its name. So do we, unless another episode owns it.
    stored_indices = as_scalars(rows["episode_index"]).unique().to_list() if has_index else [None]
    if len(stored_indices) != 1 or meta.episodes(episode_index=stored_indices[0]):
        return rows.clear()
    repairs.append(f"the rows of {name} do not have its `episode_index`, and go by the file's name")
    return rows
