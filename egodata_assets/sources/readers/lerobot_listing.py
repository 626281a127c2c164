"""Splits a LeRobot dataset into its episodes, each with the files that it needs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from egodata_assets.core.errors import counted, some_of
from egodata_assets.sources.readers.base import Dataset, Part, ReadError
from egodata_assets.sources.readers.lerobot_meta import INFO, MALFORMED, MODALITY, Episode, Meta, cause_of

_ANNOTATIONS = re.compile(r"(meta|annotations?)/(?!.*(?<![a-z])stats(?![a-z])).*\.(jsonl?|parquet|csv|ya?ml|txt)")
_EPISODE_ANNOTATION = re.compile(r".*episode[-_](\d+)[^/]*\.(jsonl?|csv|ya?ml|txt)")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
# A writer that splits episodes across files does so at nearly every file's end, and each scan may be a download.
_FILES_TO_SAMPLE = 8


def list_episodes(names: Collection[str], fetch: Callable[[str], Path], wanted: range | None = None) -> Dataset:
    """List the episodes that have files, with remarks on any mismatch between the metadata and the files.

    With `wanted`, only the data files of those episodes are opened, as long as they hold all of their rows.
    """
    try:
        meta = Meta(names, fetch)
        episodes = meta.episodes()
    except MALFORMED as error:
        raise ReadError(f"its `meta` folder cannot be read ({cause_of(error)}). Copy the dataset again.") from None
    if not episodes:
        table = "meta/episodes/" if meta.major == 3 else "meta/episodes.jsonl"
        raise ReadError(f"it lists no episodes in {table}. Copy the whole dataset, once its writer has finished.")
    annotations: dict[int, list[str]] = defaultdict(list)
    common = {name for name in (INFO, MODALITY, meta.task_file, *meta.episode_files) if name and name in names}
    for name in names:
        if match := _EPISODE_ANNOTATION.fullmatch(name):
            annotations[int(match[1])].append(name)
        elif (_ANNOTATIONS.fullmatch(name) and not name.endswith(".parquet")) or name.startswith("meta/subtasks"):
            common.add(name)
    cameras_with_video = {key for episode in episodes for key, span in episode.videos.items() if span.file in names}
    tables, has_pictures = _tables_by_episode(meta, episodes, wanted), _stores_images_as_files(meta, episodes)
    parts, missing, common_files = [], [], tuple(sorted(common))
    for episode in episodes:
        holding_files = tables.get(episode.index, [])
        # If the metadata's file has none of the episode's rows, keep only that file, so that reading reports it.
        data = list(dict.fromkeys([episode.data, *(holding_files if episode.data in holding_files else ())]))
        files = [*data, *(span.file for key, span in episode.videos.items() if key in cameras_with_video)]
        if any(name in names for name in files):
            files += _picture_files(meta, episode, data) if has_pictures else []
            descriptions = (*common_files, *annotations[episode.index]) if annotations[episode.index] else common_files
            parts.append(Part(f"episode-{episode.index:06d}", tuple(files), descriptions))
        else:
            missing.append(episode.index)
    remarks = []
    if missing:
        remarks.append(
            f"it lists {len(episodes)} episodes, and {len(missing)} have no files: {_format_ranges(missing)}."
        )
    if unlisted := tables.keys() - {episode.index for episode in episodes}:
        count = counted(len(unlisted), "episode")
        remarks.append(
            f"its data files hold {count} that its metadata does not list: {_format_ranges(unlisted)}. Not read."
        )
    elif isinstance(total := meta.info.get("total_episodes"), int) and total > len(episodes):
        remarks.append(f"{INFO} counts {total} episodes, and only the {len(episodes)} that it lists are read.")
    remarks += [
        f"it declares the camera {key}, which has no files."
        for key in meta.keys_of("video")
        if key not in cameras_with_video
    ]
    return Dataset(parts, remarks)


def data_files(meta: Meta, episode: Episode) -> list[str]:
    """Return the data files that may hold an episode's rows. In v3, that is all with the same name pattern."""
    if meta.major == 2:
        return [episode.data]
    pattern = re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", episode.data))))
    return sorted(name for name in meta.names if pattern.fullmatch(name))


def _tables_by_episode(meta: Meta, episodes: Sequence[Episode], wanted: range | None) -> dict[int, list[str]]:
    """Find which of v3's data files hold each episode's rows, since the metadata can name only one."""
    if meta.major == 3 and wanted and _are_whole(meta, [episode for episode in episodes if episode.index in wanted]):
        return {}
    files = data_files(meta, episodes[0]) if meta.major == 3 else []
    tables: dict[int, list[str]] = defaultdict(list)
    scans_all = not set(files) <= {episode.data for episode in episodes}
    for position, name in enumerate(files):
        if scans_all or position < _FILES_TO_SAMPLE or name == files[-1]:
            with suppress(*MALFORMED):  # the error is reported when its episodes are read
                indices = meta.scan(name).select("episode_index").collect().to_series()
                for index in as_scalars(indices).drop_nulls().unique():
                    tables[int(index)].append(name)
                    scans_all |= len(tables[int(index)]) > 1
    return tables


def _are_whole(meta: Meta, episodes: Sequence[Episode]) -> bool:
    """Return whether the data file that the metadata names for each episode has as many rows of it as it states."""
    counts = {}
    with suppress(*MALFORMED):
        for name in {episode.data for episode in episodes}:
            counts[name] = Counter(as_scalars(meta.scan(name).select("episode_index").collect().to_series()))
        return all(counts[episode.data][episode.index] == episode.length for episode in episodes)
    return False


def as_scalars(column: pl.Series) -> pl.Series:
    """Return a column of scalars. Some writers store each as a list of one."""
    if isinstance(column.dtype, pl.Array):
        return column.arr.first()
    return column.list.first() if isinstance(column.dtype, pl.List) else column


def _stores_images_as_files(meta: Meta, episodes: Sequence[Episode]) -> bool:
    """Return whether images are stored by path. LeRobot's writer embeds them, but may leave their files behind."""
    if not meta.keys_of("image") or not any(name.lower().endswith(_IMAGE_SUFFIXES) for name in meta.names):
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


def rows_in(meta: Meta, name: str, index: int, without: Sequence[str] = ()) -> pl.DataFrame:
    """Return the rows of a data file that belong to the episode with this index, `without` some columns."""
    table, column = meta.scan(name), pl.col("episode_index")
    kind = table.collect_schema()["episode_index"]
    value = column.arr.first() if isinstance(kind, pl.Array) else column.list.first() if kind.is_nested() else column
    return table.filter(value == index).drop(without, strict=False).collect()


def picture_file(cell: object, key: str, index: int, names: Collection[str]) -> str | None:
    """Return the dataset's file for an image stored by path, or None. The path may be absolute on the writer's disk."""
    path = (None if cell.get("bytes") else cell.get("path")) if isinstance(cell, dict) else cell
    if not isinstance(path, str):
        return None
    parts = path.replace("\\", "/").split("/")
    endings = ["/".join(parts[first:]) for first in range(len(parts))]
    conventional = [f"images/{key}/episode{mark}{index:06d}/{path}" for mark in "-_"]
    return next((name for name in (*conventional, *endings) if name in names), None)


def _format_ranges(indices: Iterable[int]) -> str:
    ordered = np.sort(list(indices))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return some_of((f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs), 10)
