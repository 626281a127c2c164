"""Splits a LeRobot dataset into its episodes, each with the files that it needs."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from egodata_assets.core.errors import counted, some_of
from egodata_assets.sources.readers.base import Dataset, Part, ReadError
from egodata_assets.sources.readers.lerobot_meta import INFO, MALFORMED, MODALITY, Episode, Meta, cause_of

_ANNOTATIONS = re.compile(r"(meta|annotations?)/(?!.*(?<![a-z])stats(?![a-z])).*\.(jsonl?|parquet|csv|ya?ml|txt)")
_OF_AN_EPISODE = re.compile(r".*episode[-_](\d+)[^/]*\.(jsonl?|csv|ya?ml|txt)")
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
# A writer that cuts episodes does so at nearly every file's end, and each look may be a download.
_FILES_TO_LOOK_INTO = 8


def list_episodes(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    try:
        meta = Meta(names, fetch)
        episodes = meta.episodes()
    except MALFORMED as error:
        raise ReadError(f"its `meta` folder cannot be read ({cause_of(error)}). Copy the dataset again.") from None
    if not episodes:
        table = "meta/episodes/" if meta.major == 3 else "meta/episodes.jsonl"
        raise ReadError(f"it lists no episodes in {table}. Copy the whole dataset, once its writer has finished.")
    notes: dict[int, list[str]] = defaultdict(list)
    common = {name for name in (INFO, MODALITY, meta.task_file, *meta.episode_files) if name and name in names}
    for name in names:
        if match := _OF_AN_EPISODE.fullmatch(name):
            notes[int(match[1])].append(name)
        elif (_ANNOTATIONS.fullmatch(name) and not name.endswith(".parquet")) or name.startswith("meta/subtasks"):
            common.add(name)
    filmed = {key for episode in episodes for key, span in episode.videos.items() if span.file in names}
    tables, has_pictures = _tables_by_episode(meta, episodes), _keeps_pictures_in_files(meta, episodes)
    parts, absent, described = [], [], tuple(sorted(common))
    for episode in episodes:
        own = tables.get(episode.index, [])
        # If the file that it names has none of its rows, the pointer is stale, and reading it says so.
        data = list(dict.fromkeys([episode.data, *(own if episode.data in own else ())]))
        files = [*data, *(span.file for key, span in episode.videos.items() if key in filmed)]
        if any(name in names for name in files):
            files += _picture_files(meta, episode, data) if has_pictures else []
            own_notes = (*described, *notes[episode.index]) if notes[episode.index] else described
            parts.append(Part(f"episode-{episode.index:06d}", tuple(files), own_notes))
        else:
            absent.append(episode.index)
    remarks = []
    if absent:
        remarks.append(f"it lists {len(episodes)} episodes, and {len(absent)} have no files: {_ranges(absent)}.")
    if unlisted := tables.keys() - {episode.index for episode in episodes}:
        count = counted(len(unlisted), "episode")
        remarks.append(f"its data files hold {count} that its metadata does not list: {_ranges(unlisted)}. Not read.")
    elif isinstance(total := meta.info.get("total_episodes"), int) and total > len(episodes):
        remarks.append(f"{INFO} counts {total} episodes, and only the {len(episodes)} that it lists are read.")
    remarks += [
        f"it declares the camera {key}, which has no files." for key in meta.keys_of("video") if key not in filmed
    ]
    return Dataset(parts, remarks)


def data_files(meta: Meta, episode: Episode) -> list[str]:
    """Return the files that may hold an episode's rows. In v3 those are all that are named like its own."""
    if meta.major == 2:
        return [episode.data]
    alike = re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", episode.data))))
    return sorted(name for name in meta.names if alike.fullmatch(name))


def _tables_by_episode(meta: Meta, episodes: Sequence[Episode]) -> dict[int, list[str]]:
    """Find which of v3's data files hold each episode's rows, since the metadata can name only one."""
    files = data_files(meta, episodes[0]) if meta.major == 3 else []
    tables: dict[int, list[str]] = defaultdict(list)
    looks_at_all = not set(files) <= {episode.data for episode in episodes}
    for position, name in enumerate(files):
        if looks_at_all or position < _FILES_TO_LOOK_INTO or name == files[-1]:
            with suppress(*MALFORMED):  # its episodes are held with the cause
                indices = meta.scan(name).select("episode_index").collect().to_series()
                for index in unwrapped(indices).drop_nulls().unique():
                    tables[int(index)].append(name)
                    looks_at_all |= len(tables[int(index)]) > 1
    return tables


def unwrapped(column: pl.Series) -> pl.Series:
    """Return a column of single values. Some writers keep the shape [1]."""
    if isinstance(column.dtype, pl.Array):
        return column.arr.first()
    return column.list.first() if isinstance(column.dtype, pl.List) else column


def _keeps_pictures_in_files(meta: Meta, episodes: Sequence[Episode]) -> bool:
    """LeRobot's own writer embeds them, though it may leave their files behind."""
    if not meta.keys_of("image") or not any(name.lower().endswith(_PICTURES) for name in meta.names):
        return False
    first = next((episode for episode in episodes if episode.data in meta.names), None)
    return bool(first and _picture_files(meta, first, [first.data]))


def _picture_files(meta: Meta, episode: Episode, data: Iterable[str]) -> list[str]:
    files: list[str | None] = []
    for name in filter(meta.names.__contains__, data):
        with suppress(*MALFORMED):
            rows = rows_in(meta, name, episode.index)
            keys = [key for key in meta.keys_of("image") if key in rows.columns]
            files += [picture_file(cell, key, episode.index, meta.names) for key in keys for cell in rows[key]]
    return list(dict.fromkeys(filter(None, files)))


def rows_in(meta: Meta, name: str, index: int) -> pl.DataFrame:
    """Return an episode's rows of a data file."""
    table, column = meta.scan(name), pl.col("episode_index")
    kind = table.collect_schema()["episode_index"]
    value = column.arr.first() if isinstance(kind, pl.Array) else column.list.first() if kind.is_nested() else column
    return table.filter(value == index).collect()


def picture_file(cell: object, key: str, index: int, names: Collection[str]) -> str | None:
    """Return the dataset's file for a picture that is stored by path. That path may be the writer's absolute one."""
    path = (None if cell.get("bytes") else cell.get("path")) if isinstance(cell, dict) else cell
    if not isinstance(path, str):
        return None
    parts = path.replace("\\", "/").split("/")
    endings = ["/".join(parts[first:]) for first in range(len(parts))]
    usual = [f"images/{key}/episode{mark}{index:06d}/{path}" for mark in "-_"]
    return next((name for name in (*usual, *endings) if name in names), None)


def _ranges(indices: Iterable[int]) -> str:
    ordered = np.sort(list(indices))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return some_of((f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs), 10)
