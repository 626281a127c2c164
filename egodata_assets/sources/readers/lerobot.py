"""LeRobot datasets, v2.0 to v3.0, and GR00T's variant. Each episode is read by itself, from the files that it names."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.errors import some_of
from egodata_assets.core.records.streams import FaultKind, Picture, Reading
from egodata_assets.core.records.time import NS_PER_S, as_rate
from egodata_assets.sources.readers import lerobot_depth
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError, files_under
from egodata_assets.sources.readers.depth_maps import picture_map
from egodata_assets.sources.readers.rows import json_row, leaves, text_lines
from egodata_assets.sources.readers.steps import MAX_VALUES_PER_STEP, Steps, columns_of, even_times_ns, video_pictures
from egodata_assets.sources.readers.stills import image_frame, plain_pictures

INFO = "meta/info.json"
_BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
_MODALITY_KEYS = {"state": "observation.state", "action": "action"}  # of GR00T's groups that name no `original_key`
_DESCRIPTIONS = re.compile(
    r"meta/(info\.json|modality\.json|tasks\.(jsonl|parquet)|episodes\.jsonl|episodes/.*\.parquet)"
)
_MALFORMED = (
    KeyError,
    TypeError,
    ValueError,
    IndexError,
    AttributeError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@dataclass(frozen=True)
class _Episode:
    index: int
    length: int
    tasks: list[str]
    data: str
    videos: dict[str, tuple[str, float | None, float | None]]  # by feature: the file, and from when to when in it


class _Meta:
    def __init__(self, names: Collection[str], fetch: Callable[[str], Path]) -> None:
        self._names, self._fetch = names, fetch
        self.info = self._document(INFO)
        self.version, self.features = str(self.info["codebase_version"]), dict(self.info["features"])
        if not re.fullmatch(r"v(2\.[01]|3\.0)", self.version):
            raise ReadError(f"{INFO}: it is LeRobot {self.version}. Convert it to v2.0, v2.1 or v3.0.")
        self.rate_hz = as_rate(self.info["fps"])

    def _document(self, name: str) -> dict[str, Any]:
        return json_row("".join(text_lines(self._fetch(name))), 1) if name in self._names else {}

    def _lines(self, name: str) -> list[dict[str, Any]]:
        lines = enumerate(text_lines(self._fetch(name)), start=1) if name in self._names else ()
        return [json_row(text, line) for line, text in lines if text.strip()]

    @cached_property
    def modality(self) -> dict[str, Any]:
        return self._document("meta/modality.json")

    @cached_property
    def tasks(self) -> dict[int, str]:
        if "meta/tasks.parquet" not in self._names:
            return {row["task_index"]: row["task"] for row in self._lines("meta/tasks.jsonl")}
        table = pl.read_parquet(self._fetch("meta/tasks.parquet"), glob=False)
        return dict(zip(table["task_index"], table.select(pl.col(pl.String)).to_series(), strict=True))

    def episodes(self, only: int | None = None) -> list[_Episode]:
        rows = (
            self._lines("meta/episodes.jsonl")
            if self.version < "v3"
            else [
                row
                for name in sorted(self._names)
                if name.startswith("meta/episodes/") and name.endswith(".parquet")
                for row in pl.scan_parquet(self._fetch(name), glob=False)
                .select(pl.exclude("^stats/.*$"))
                .filter(only is None or pl.col("episode_index") == only)
                .collect()
                .iter_rows(named=True)
            ]
        )
        return [self._episode(row) for row in rows if only in (None, row["episode_index"])]

    def _episode(self, row: dict[str, Any]) -> _Episode:
        index = int(row["episode_index"])

        def path(template: str, column: str, key: str = "") -> str:
            values = {
                "video_key": key,
                "episode_index": index,
                "episode_chunk": index // int(self.info.get("chunks_size") or 1000),
            }
            values |= {name: row.get(f"{column}/{name}") for name in ("chunk_index", "file_index")}
            # Not str.format, which a dataset could use to reach into our objects.
            return re.sub(
                r"\{(\w+)(?::(0\dd))?\}", lambda match: format(values[match[1]], match[2] or ""), self.info[template]
            )

        videos = {
            key: (
                path("video_path", f"videos/{key}", key),
                *(row.get(f"videos/{key}/{end}_timestamp") for end in ("from", "to")),
            )
            for key, feature in self.features.items()
            if feature["dtype"] == "video"
        }
        return _Episode(index, int(row["length"]), list(row.get("tasks") or []), path("data_path", "data"), videos)  # type: ignore[arg-type]


def list_episodes(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    try:
        episodes = _Meta(names, fetch).episodes()
    except _MALFORMED as error:
        raise ReadError(f"its `meta` folder cannot be read ({_said(error)}). Copy the dataset again.") from None
    described = tuple(name for name in names if _DESCRIPTIONS.fullmatch(name))
    filmed = {key for episode in episodes for key, (name, _, _) in episode.videos.items() if name in names}
    unfilmed = sorted({key for episode in episodes for key in episode.videos} - filmed)
    parts, absent = [], []
    for episode in episodes:
        files = [episode.data, *(name for key, (name, _, _) in episode.videos.items() if key in filmed)]
        if any(name in names for name in files):
            parts.append(Part(f"episode-{episode.index:06d}", tuple(files), described))
        else:
            absent.append(episode.index)
    remarks = (
        [f"it lists {len(episodes)} episodes, and {len(absent)} have no files: {_ranges(absent)}."] if absent else []
    )
    remarks += [f"it declares the camera {key}, which has no files." for key in unfilmed]
    return Dataset(parts, remarks)


def read(folder: Path, into: Path, *, part: str) -> Reading:
    meta, episode, rows = _open(folder, part)
    wrapped = (name for name in _BOOKKEEPING if name in rows.columns and rows[name].dtype.is_nested())
    rows = rows.with_columns(
        rows[name].explode(empty_as_null=True) for name in wrapped
    )  # some writers keep the shape [1]
    stamps = rows["timestamp"].cast(pl.Float64).to_numpy() if "timestamp" in rows.columns else None
    if stamps is not None and not np.isfinite(stamps).all():
        raise ReadError(f"{episode.data}: `timestamp` is not a number on every row. Export the episode again.")
    steps = Steps(into, _times_ns(stamps, len(rows), meta.rate_hz), meta.rate_hz)
    depth_keys = []
    for key, feature in meta.features.items():
        if feature["dtype"] in ("video", "image"):
            if key not in (episode.videos if feature["dtype"] == "video" else rows.columns):
                steps.leave(key, "declared, with no file")
            elif lerobot_depth.is_depth(feature):
                depth_keys.append(key)
            else:
                steps.camera(_label(key), _pictures(folder, episode, rows, key))
        elif key in rows.columns and key not in _BOOKKEEPING:
            _add_vector(steps, rows[key], feature, meta.modality)
        elif key not in _BOOKKEEPING:
            raise ReadError(f"{episode.data} lacks `{key}`, which {INFO} declares. Export the dataset again.")
    if stamps is not None:
        steps.vectors("timestamp", "timestamps", {"timestamp_s": stamps})
    for key in depth_keys:
        maps = _depth_maps(folder, episode, rows, key, meta.features[key])
        steps.depth(_label(key), key, maps, metres_per_unit=lerobot_depth.metres_per_unit(meta.features[key]))
    indices = rows["task_index"].to_list() if "task_index" in rows.columns else []
    if unknown := [str(index) for index in dict.fromkeys(indices) if index not in meta.tasks]:
        raise ReadError(
            f"{episode.data}: task_index {some_of(unknown)} is not among the dataset's tasks. Add it there."
        )
    device = {"model": str(meta.info.get("robot_type") or "not stated"), "format": f"LeRobot {meta.version}"}
    return steps.reading([meta.tasks[index] for index in indices] or episode.tasks[:1], device=device)


def frames(folder: Path, label: str, *, part: str) -> Iterator[VideoFrame]:
    meta, episode, rows = _open(folder, part)
    yield from (frame for frame, _ in _pictures(folder, episode, rows, _key_of(meta, label, is_depth=False)))


def depths(folder: Path, label: str, *, part: str) -> Iterator[NDArray[Any]]:
    meta, episode, rows = _open(folder, part)
    key = _key_of(meta, label, is_depth=True)
    yield from _depth_maps(folder, episode, rows, key, meta.features[key])


def _key_of(meta: _Meta, label: str, *, is_depth: bool) -> str:
    return next(
        str(key)
        for key, feature in meta.features.items()
        if _label(key) == label and feature["dtype"] in ("video", "image")
        if lerobot_depth.is_depth(feature) == is_depth
    )


def _open(folder: Path, part: str) -> tuple[_Meta, _Episode, pl.DataFrame]:
    names = files_under(folder)
    meta = _Meta(names, folder.joinpath)
    episode, *others = meta.episodes(int(part.removeprefix("episode-")))
    if others:
        raise ReadError(f"the metadata lists episode {episode.index} twice. Keep one.")
    # Only what has arrived is ever opened, so a path in the metadata cannot lead out of the dataset.
    if episode.data not in names:
        raise ReadError(f"{episode.data} is missing. Add it, then ingest the dataset again.")
    episode = replace(episode, videos={key: place for key, place in episode.videos.items() if place[0] in names})
    try:
        rows = (
            pl.scan_parquet(folder / episode.data, glob=False)
            .filter(pl.col("episode_index") == episode.index)
            .collect()
        )
    except _MALFORMED as error:
        raise ReadError(
            f"{episode.data} is not a whole Parquet file ({_said(error)}).", kind=FaultKind.DAMAGED
        ) from None
    if len(rows) != episode.length:
        raise ReadError(
            f"{episode.data} has {len(rows):,} rows of episode {episode.index}, and "
            f"the metadata says {episode.length:,}. Mend the metadata."
        )
    return meta, episode, rows


def _times_ns(stamps: Any, count: int, rate_hz: Fraction) -> Any:
    """Row i is step i wherever the stamps agree, since as float32 they are too coarse to cut on. They are kept too."""
    even = even_times_ns(count, rate_hz)
    stated = (
        even
        if stamps is None or not count
        else np.round(np.clip(stamps - stamps[0], -1e9, 1e9) * NS_PER_S).astype(np.int64)
    )
    return even if (np.abs(stated - even) < NS_PER_S / rate_hz / 2).all() else stated


def _label(key: str) -> str:
    return re.sub(r"^observation\.(images\.)?", "", key)


def _depth_maps(
    folder: Path, episode: _Episode, rows: pl.DataFrame, key: str, feature: dict[str, Any]
) -> Iterator[NDArray[Any]]:
    if key not in episode.videos:
        return (picture_map(*each) for each in _embedded(rows, key))
    return lerobot_depth.decoded((frame for frame, _ in video_pictures(folder, *episode.videos[key])), key, feature)


def _embedded(rows: pl.DataFrame, key: str) -> Iterator[tuple[bytes, str]]:
    """Each step's picture file, and what to call it."""
    for step, cell in enumerate(rows[key]):
        yield (cell.get("bytes") if isinstance(cell, dict) else None) or b"", f"frame {step} of {key}"


def _pictures(folder: Path, episode: _Episode, rows: pl.DataFrame, key: str) -> Iterator[tuple[VideoFrame, Picture]]:
    if key not in episode.videos:
        return plain_pictures((image_frame(*each) for each in _embedded(rows, key)), "image")
    return video_pictures(folder, *episode.videos[key])


def _add_vector(steps: Steps, column: pl.Series, feature: dict[str, Any], modality: dict[str, Any]) -> None:
    key, label = column.name, _label(column.name)
    if not re.fullmatch(r"float\d+|u?int\d+|bool", feature["dtype"]) or np.prod(feature["shape"]) > MAX_VALUES_PER_STEP:
        steps.leave(key, "")
        return
    try:
        values = np.array(column.to_list(), np.float64).reshape(len(column), int(np.prod(feature["shape"])))
    except (ValueError, TypeError):
        raise ReadError(f"`{key}` does not have the shape {feature['shape']} on every row. Export it again.") from None
    names = [name for _, name in leaves(feature.get("names")) if isinstance(name, str)]
    if len(set(names) - {"time_ns"}) != len(names) or len(names) != values.shape[1]:
        names = list(columns_of(label, values))
    groups = {
        name: tuple(names[span["start"] : span["end"]])
        for section, usual_key in _MODALITY_KEYS.items()
        for name, span in modality.get(section, {}).items()
        if "start" in span and (span.get("original_key") or usual_key) == key
    }
    is_feature = key == "action" or key.startswith(("observation.", "action."))
    kind = label if label in ("state", "action") else "table"
    steps.vectors(
        label, kind, dict(zip(names, values.T, strict=True)), {key: names} if is_feature else {}, groups=groups
    )


def _ranges(indices: list[int]) -> str:
    runs = np.split(np.sort(indices), np.flatnonzero(np.diff(np.sort(indices)) > 1) + 1)
    return some_of((f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs), 10)


def _said(error: Exception) -> str:
    return f"no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:120]


READER = Reader(
    "lerobot",
    3,
    (),
    read,
    frames,
    program="teleop",
    takes_folder=True,
    marks_folder=lambda name, text: name.endswith(INFO) and "codebase_version" in text(),
    marker_depth=2,
    list_parts=list_episodes,
    depths=depths,
)
