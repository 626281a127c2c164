"""Compares LeRobot episodes by what they hold, whatever files they are packed in."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.base import digest_of
from egodata_assets.sources.readers import lerobot
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.lerobot_listing import as_scalars, data_files, rows_in
from egodata_assets.sources.readers.lerobot_meta import MALFORMED, Meta
from egodata_assets.sources.readers.lerobot_rows import BOOKKEEPING, open_meta

_PLACES = ("index", "episode_index", "task_index")  # they say where a row is stored, and not what it holds
_GRID = (16, 12)  # cells across and down
_MAX_LEVELS_APART = 12  # of 255, in a cell's mean colour: more than encoding again changes


@dataclass(frozen=True)
class Contents:
    """Digests of an episode, without its pictures."""

    rows: str
    has_values: bool  # some value other than a time or an index changes, so no other recording has these rows
    description: str  # its tasks, rate, robot and features


@dataclass(frozen=True)
class Likeness:
    """How the pictures of two episodes compare. Those of two that have none are equal, and never change."""

    are_alike: bool = False  # but for the noise of encoding, or an edit that keeps the colours, such as a blur
    are_equal: bool = False
    change: bool = False  # a covered or frozen camera looks the same in every episode, so it identifies none


def contents_of(names: Collection[str], fetch: Callable[[str], Path], part: str) -> Contents | None:
    """Return the digests of an episode, or None if its rows cannot be read. No video is opened."""
    with suppress(ReadError, *MALFORMED):
        meta = Meta(names, fetch)
        (episode,) = meta.episodes(episode_index=int(part.removeprefix("episode-")))
        tables = [rows_in(meta, name, episode.index, meta.keys_of("image")) for name in data_files(meta, episode)]
        if not len(rows := pl.concat(tables, how="diagonal_relaxed")):
            return None
        columns = {column.name: _digest(column) for column in rows if column.name not in _PLACES}
        values = (column for column in rows if column.name not in BOOKKEEPING and not column.name.startswith("next."))
        indices = as_scalars(rows["task_index"]).to_list() if "task_index" in rows.columns else []
        features = {key: _meaning(feature) for key, feature in meta.features.items() if key not in BOOKKEEPING}
        tasks = [meta.tasks.get(index) for index in indices], episode.tasks
        description = digest_of(tasks, str(meta.rate_hz), meta.info.get("robot_type"), features, meta.modality)
        return Contents(digest_of(columns), any(map(_varies, values)), description)
    return None


def _digest(column: pl.Series) -> str:
    while isinstance(column.dtype, pl.List | pl.Array):
        column = column.explode(empty_as_null=True)
    data = column.cast(pl.Float64).to_numpy().tobytes() if column.dtype.is_numeric() else repr(list(column)).encode()
    return hashlib.sha256(data).hexdigest()


def _varies(column: pl.Series) -> bool:
    return _digest(column.head(-1)) != _digest(column.tail(-1))


def _meaning(feature: dict[str, Any]) -> list[Any]:
    places = [place for place in (feature, feature.get("info")) if isinstance(place, dict)]
    return [feature.get("names"), *(place[key] for place in places for key in ("unit", "units") if key in place)]


def compare_pictures(first: tuple[Path, str], second: tuple[Path, str]) -> Likeness:
    """Compare two episodes frame by frame.

    Each is a dataset's folder and the episode's name. A camera that cannot be read counts as different.
    """
    are_equal, change, openings = True, False, dict[str, NDArray[Any]]()
    try:
        for a, b in zip_longest(_pictures(*first), _pictures(*second)):
            if not (a and b and (a.key, a.pixels.shape) == (b.key, b.pixels.shape) and a.looks_like(b.cells)):
                return Likeness()
            are_equal = are_equal and np.array_equal(a.pixels, b.pixels)
            change = change or not a.looks_like(openings.setdefault(a.key, a.cells))
    except (ReadError, *MALFORMED) as error:
        raise_if_system_error(error)
        return Likeness()
    return Likeness(True, are_equal, change)


@dataclass(frozen=True)
class _Picture:
    key: str
    pixels: NDArray[Any]
    cells: NDArray[Any]
    tolerance: int

    def looks_like(self, cells: NDArray[Any]) -> bool:
        return self.cells.shape == cells.shape and np.allclose(self.cells, cells, rtol=0, atol=self.tolerance)


def _pictures(folder: Path, part: str) -> Iterator[_Picture]:
    import cv2

    meta, episode = open_meta(folder, part)
    for is_depth in (False, True):
        for label, key in sorted(lerobot.labels_of(meta, is_depth=is_depth).items()):
            if key in episode.videos and episode.videos[key].file not in meta.names:
                continue
            if is_depth:
                maps = map(np.nan_to_num, lerobot.depths(folder, label, part=part))
                yield from (_Picture(key, depth, depth, 0) for depth in maps)
                continue
            for frame in lerobot.frames(folder, label, part=part):
                pixels = frame.to_ndarray(format="rgb24")
                cells = cv2.resize(pixels, _GRID, interpolation=cv2.INTER_AREA)
                yield _Picture(key, pixels, cells.astype(np.int16), _MAX_LEVELS_APART)
