"""Parses a LeRobot dataset's `meta` folder: its features, its tasks, and where each episode is stored."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from egodata_assets.core.records.streams import FaultKind
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.rows import json_row, text_lines
from egodata_assets.sources.readers.steps import refuse_lfs_pointer

INFO, MODALITY = "meta/info.json", "meta/modality.json"
MALFORMED = (
    KeyError,
    TypeError,
    ValueError,
    IndexError,
    AttributeError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)
_DEFAULT_PATHS = {  # by major version, for a dataset that states none
    2: {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    },
    3: {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
}

# Hugging Face stores JSON and multi-dimensional arrays as extension types. Read them as text and nested lists.
for _extension in ("arrow.json", *(f"datasets.features.features.Array{n}DExtensionType" for n in range(2, 6))):
    pl.register_extension_type(_extension, as_storage=True)


@dataclass(frozen=True)
class VideoSpan:
    """The file and time range of an episode's frames, according to the metadata. In v2 it is the whole file."""

    file: str
    from_s: float = 0.0
    to_s: float | None = None


@dataclass(frozen=True)
class Episode:
    """One episode's entry in the dataset's metadata."""

    index: int
    length: int | None
    tasks: list[str]
    data: str
    videos: dict[str, VideoSpan]  # by feature
    row: dict[str, Any]  # from the episode table, without its statistics


class Meta:
    """A dataset's metadata, read on demand. `fetch` gives a local path for each of the dataset's file `names`."""

    def __init__(self, names: Collection[str], fetch: Callable[[str], Path]) -> None:
        self.names, self.fetch = names, fetch
        self.info = self.read_json(INFO)
        self.version, self.features = str(self.info["codebase_version"]), dict(self.info["features"])
        if not (match := re.fullmatch(r"v?([23])(\.\d+)*", self.version)):
            raise ReadError(f"{INFO}: it is LeRobot {self.version}. Convert it to v2.0, v2.1 or v3.0.")
        if self.info.get("storage_format") == "lance":
            raise ReadError(f"{INFO}: it is stored as Lance tables. Ingest the Parquet and MP4 that it was made from.")
        self.major, self.rate_hz = int(match[1]), as_rate(self.info["fps"])

    def read_json(self, name: str) -> dict[str, Any]:
        """Return one of the dataset's JSON files, or an empty dictionary if it lacks that file."""
        return json_row("".join(text_lines(self.fetch(name))), 1) if name in self.names else {}

    def read_jsonl(self, name: str) -> list[dict[str, Any]]:
        """Return the rows of one of the dataset's JSON Lines files, or none if it lacks that file."""
        if name not in self.names:
            return []
        status = (path := self.fetch(name).resolve()).stat()
        return _json_rows(path, (status.st_ino, status.st_size, status.st_ctime_ns))

    def scan(self, name: str) -> pl.LazyFrame:
        """Scan one of the dataset's Parquet files lazily."""
        return pl.scan_parquet(self.fetch(name), glob=False)

    def keys_of(self, *dtypes: str) -> list[str]:
        """Return the keys of the features that have one of these types."""
        return [key for key, feature in self.features.items() if feature["dtype"] in dtypes]

    @cached_property
    def modality(self) -> dict[str, Any]:
        """Return GR00T's `modality.json`, or an empty dictionary."""
        return self.read_json(MODALITY)

    @cached_property
    def task_file(self) -> str | None:
        """Return the name of the task table, preferring the format of the dataset's version, or None."""
        candidates = ("meta/tasks.jsonl", "meta/tasks.parquet")[:: -1 if self.major == 3 else 1]
        return next((name for name in candidates if name in self.names), None)

    @cached_property
    def tasks(self) -> dict[int, str]:
        """Return the tasks by their index, in the order of their rows."""
        if not (self.task_file or "").endswith(".parquet"):
            return {row["task_index"]: row["task"] for row in self.read_jsonl("meta/tasks.jsonl")}
        table = self.scan("meta/tasks.parquet").collect()
        texts = table.select(pl.col(pl.String), pl.col(pl.Categorical).cast(pl.String))
        # The text is the table's pandas index, which is stored under one of these names.
        column = next((name for name in ("__index_level_0__", "task") if name in texts.columns), texts.columns[0])
        indices = table["task_index"] if "task_index" in table.columns else range(len(table))
        return dict(zip(indices, texts[column], strict=True))

    @cached_property
    def episode_files(self) -> list[str]:
        """Return the names of the files that hold the episode table."""
        tables = sorted(name for name in self.names if re.fullmatch(r"meta/episodes/.*\.parquet", name))
        lines = [name for name in ("meta/episodes.jsonl",) if name in self.names]
        return (tables or lines) if self.major == 3 else lines

    @cached_property
    def _table(self) -> pl.DataFrame | list[dict[str, Any]]:
        if not any(name.endswith(".parquet") for name in self.episode_files):
            return self.read_jsonl("meta/episodes.jsonl")
        tables = [self.scan(name).select(pl.exclude("^stats/.*$")) for name in self.episode_files]
        return pl.concat(tables, how="diagonal_relaxed").collect()

    def _rows_with(self, values: dict[str, Any]) -> list[dict[str, Any]]:
        if isinstance(self._table, list):
            rows = self._table
            for name, value in values.items():
                rows = [row for row in rows if row.get(name) == value]
            return rows
        return self._table.filter(True, *(pl.col(name) == value for name, value in values.items())).to_dicts()

    def episodes(self, **values: Any) -> list[Episode]:
        """Return all episodes, or those whose row has the given values."""
        return [self._episode(row) for row in self._rows_with(values)]

    def sharing_video(self, episode: Episode, key: str) -> list[Episode]:
        """Return the episodes that share this one's video file for a camera, itself included, in order."""
        columns = (f"videos/{key}/{name}_index" for name in ("chunk", "file"))
        pointer = {name: episode.row[name] for name in columns if name in episode.row}
        same = (other for other in self.episodes(**pointer) if other.videos[key].file == episode.videos[key].file)
        return sorted(same, key=lambda other: other.index) if pointer else [episode]

    def _episode(self, row: dict[str, Any]) -> Episode:
        index, tasks = int(row["episode_index"]), row.get("tasks") or []
        chunk = index // int(self.info.get("chunks_size") or 1000)

        def path(template: str, column: str, key: str = "") -> str:
            values = {"video_key": key, "episode_index": index, "episode_chunk": chunk}
            values["chunk_index"] = int(row.get(f"{column}/chunk_index", chunk if self.major == 2 else 0))
            values["file_index"] = int(row.get(f"{column}/file_index", 0))
            pattern = self.info.get(template) or _DEFAULT_PATHS[self.major][template]
            # Not str.format, since an untrusted template could use it to read attributes.
            filled = re.sub(
                r"\{(\w+)(?::(0?\d?d?))?\}", lambda field: format(values[field[1]], field[2] or ""), pattern
            )
            return filled.removeprefix("./")

        videos = {
            key: VideoSpan(
                path("video_path", f"videos/{key}", key),
                row.get(f"videos/{key}/from_timestamp") or 0.0,
                row.get(f"videos/{key}/to_timestamp"),
            )
            for key in self.keys_of("video")
        }
        length = None if row.get("length") is None else int(row["length"])
        return Episode(
            index, length, [tasks] if isinstance(tasks, str) else tasks, path("data_path", "data"), videos, row
        )


def declared_units(folder: Path, key: str, names: Sequence[str]) -> dict[str, str]:
    """Return the units that a feature's entry in `info.json` gives to its values: one for all, a list, or by name."""
    feature = Meta([INFO], folder.joinpath).features.get(key, {})
    places = [place for place in (feature, feature.get("info")) if isinstance(place, dict)]
    stated: Any = next((place[word] for place in places for word in ("units", "unit") if place.get(word)), {})
    if isinstance(stated, str | list):
        stated = dict.fromkeys(names, stated) if isinstance(stated, str) else dict(zip(names, stated, strict=False))
    return {name: unit for name, unit in stated.items() if isinstance(unit, str)} if isinstance(stated, dict) else {}


@lru_cache(maxsize=4)
def _json_rows(path: Path, _version: tuple[int, ...]) -> list[dict[str, Any]]:
    """Each episode reads the table of all of them, which is parsed once and not once for each."""
    return [json_row(text, line) for line, text in enumerate(text_lines(path), start=1) if text.strip()]


def unreadable_table_error(name: str, path: Path, error: BaseException) -> ReadError:
    """Build the error for a data file that does not open. It counts as damaged only if it is not complete Parquet."""
    refuse_lfs_pointer(path, name)
    with path.open("rb") as file:
        start = file.read(4)
        file.seek(max(path.stat().st_size - 4, 0))
        is_complete = start == file.read() == b"PAR1"
    if is_complete:
        return ReadError(f"{name} cannot be read as a table of steps ({cause_of(error)}).")
    return ReadError(f"{name} is not a whole Parquet file ({cause_of(error)}).", kind=FaultKind.DAMAGED)


def cause_of(error: BaseException) -> str:
    """Return an exception as a short phrase for a message."""
    return f"no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:120]
