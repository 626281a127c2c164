"""Reads another estimator's hands from a table or a NumPy archive with one row for each hand in each frame."""

import re
import zipfile
import zlib
from collections.abc import Iterable
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.streams import OWN_LABEL, Reading, Stream, Unread
from egodata_assets.sources.readers.base import Reader, ReadError, in_natural_order
from egodata_assets.sources.readers.rows import Rows, open_rows

KIND, TABLE = "hand_table", "hands.parquet"
_FILE = re.compile(r"(?i)(?:(.+)\.)?hands\.(?:npz|csv|parquet|jsonl)")
_PLACE = re.compile(r"([._]\d+)+$")
_WIDTHS = {"pixels": 42, "joints": 63, "wrist": 3}
_KNOWN = (*_WIDTHS, "frame", "time_s", "side", "is_right", "confidence", "width", "height", "model")
_OTHER_NAMES = {"pred_keypoints_2d": "pixels", "pred_keypoints_3d": "joints", "frame_index": "frame"}  # WiLoR's
_FURTHEST_M = 5
_TEXT = ("side", "model")

type Fields = dict[str, NDArray[Any]]


def is_hand_table(path: str) -> bool:
    """Return whether a file is a table of hands, by its name."""
    return video_stem(path) is not None


def video_stem(path: str) -> str | None:
    """Return `NAME` for a table called `NAME.hands.npz`, an empty string for `hands.npz`, and None for other files."""
    match = _FILE.fullmatch(PurePosixPath(path).name)
    return match and (match[1] or "")


def read(path: Path, into: Path) -> Reading:
    """Read a table of hands. Nothing is unpickled."""
    fields, names = _from_archive(path) if zipfile.is_zipfile(path) else _from_rows(path)
    for needed in (("pixels",), ("frame", "time_s"), ("side", "is_right")):
        if not fields.keys() & set(needed):
            raise ReadError(f"it has no `{'` or `'.join(needed)}`. Lay it out as the docs on hands say.")
    count = len(np.atleast_1d(fields["pixels"]))

    def numbers(name: str, width: int = 1) -> NDArray[np.float64]:
        values = fields.get(name, np.array(np.nan))
        if values.dtype.kind not in "biuf" or (values.size != count * width and values.ndim):
            raise ReadError(f"`{name}` must have {width} numbers for each of {count:,} hands. It is {values.shape}.")
        if name in _WIDTHS and values.ndim > 2 and values.shape[-1] > 3:
            raise ReadError(f"`{name}` is {values.shape}. Give each point's x, y and any z together, as the last axis.")
        values = values.astype(np.float64)
        return values.reshape(count, width) if values.ndim else np.full((count, width), values)

    when = "frame" if "frame" in fields else "time_s"
    moments, confidence = numbers(when)[:, 0], numbers("confidence")[:, 0]
    _refuse(~((moments >= 0) & (moments < 2**31)), f"`{when}` is empty or negative. Count from 0.")
    _refuse((moments % 1 != 0) & (when == "frame"), "`frame` is not a whole number. Give seconds as `time_s`.")
    _refuse((confidence < 0) | (confidence > 1.001), "`confidence` is not from 0 to 1. Rescale it.")
    sizes = np.hstack([numbers("width"), numbers("height")])
    _refuse((sizes <= 0).any(axis=1), "`width` or `height` is not a size. Give that of the picture, in pixels.")
    values = {name: numbers(name, width) for name, width in _WIDTHS.items()}
    distances_m = np.linalg.norm(values["wrist"], axis=1)
    if (distances_m > _FURTHEST_M).sum() > np.isfinite(distances_m).sum() / 2:
        raise ReadError(f"most wrists are over {_FURTHEST_M} m away. Give `wrist` in metres, or leave it out.")
    sides = fields["side"] if "side" in fields else _sides_of(numbers("is_right")[:, 0])
    if sides.size != count:
        raise ReadError(f"`side` has {sides.size:,} values for {count:,} hands. Give one for each.")
    sides = np.char.lower(sides.astype(str).ravel())
    _refuse(~np.isin(sides, ("left", "right")), "its side is not `left` or `right`, nor `is_right` 0 or 1.")
    table = pl.DataFrame(
        {"frame": None, "time_s": None, "side": sides, "confidence": confidence, "size": sizes} | values
    )
    types = {"frame": pl.Int64(), "time_s": pl.Float64(), "side": pl.String()}
    table = table.with_columns(pl.Series(when, moments)).cast(pl.Schema(types))
    table = table.filter(np.isfinite(values["pixels"]).all(axis=1) & values["pixels"].any(axis=1))
    is_rivalled = pl.struct(when, "side").is_duplicated()  # nothing says which of two such hands is the wearer's
    table.with_columns(is_rivalled=is_rivalled, model=pl.lit(_model(fields))).write_parquet(into / TABLE)
    used = tuple(name for name in names if _OTHER_NAMES.get(name, name) in _KNOWN)
    stream = Stream(
        label=OWN_LABEL,
        kind=KIND,
        origin=Origin.ESTIMATE,
        clock="own",
        samples=len(table),
        table=TABLE,
        hindsight=True,
        sources=used,
    )
    return Reading(
        streams=(stream,),
        unread=tuple(
            Unread(name=name, reason="a table of hands has no such field") for name in names if name not in used
        ),
    )


def _sides_of(is_right: NDArray[np.float64]) -> NDArray[np.str_]:
    return np.select([is_right == 0, is_right == 1], ["left", "right"], "")


def _refuse(is_wrong: NDArray[np.bool_], cause: str) -> None:
    if is_wrong.any():
        raise ReadError(f"in hand {int(is_wrong.argmax()) + 1:,}, {cause}")


def _model(fields: Fields) -> str:
    """Return the estimator's name. Releases show it, so it must be no more than a name."""
    names = set(fields.get("model", np.array("")).astype(str).ravel().tolist()) - {""}
    if len(names) > 1 or not all(re.fullmatch(r"\w[\w .+/-]{0,59}", name) for name in names):
        raise ReadError("`model` is not one short name. Give one, such as WiLoR.")
    return str(next(iter(names), ""))


def _from_archive(path: Path) -> tuple[Fields, list[str]]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            known = {name: field for name in archive.files if (field := _OTHER_NAMES.get(name, name)) in _KNOWN}
            return {field: np.asarray(archive[name]) for name, field in known.items()}, list(archive.files)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise ReadError("it is damaged, or holds Python objects, which are never loaded. Save plain arrays.") from None


def _open(path: Path) -> Rows:
    with path.open("rb") as file:
        if file.read(1) == b"\x80":
            raise ReadError("it is a pickle, which is never loaded. Save plain arrays with `numpy.savez`.")
    for column in ("frame", "frame_index"):
        try:
            return open_rows(path, column)
        except ReadError as error:
            if "no header" not in error.fault.cause:
                raise
    return open_rows(path, "time_s", "Give each hand a `frame` or a `time_s`.")


def _from_rows(path: Path) -> tuple[Fields, list[str]]:
    """Read a table in which the values of a list are the columns `NAME.0`, `NAME.1` and so on, or `NAME_0`."""
    rows, places = _open(path), dict[str, list[int]]()
    for column in filter(None, in_natural_order(rows.columns)):
        places.setdefault(_PLACE.sub("", column), []).append(rows.columns.index(column))
    known = {field: own for name, own in places.items() if (field := _OTHER_NAMES.get(name, name)) in _KNOWN}
    parts: dict[str, list[NDArray[Any]]] = {field: [] for field in known}
    for batch in chain([()], rows.batches):
        for field, own in known.items():
            cells = [[row[place].strip() for place in own] for _, row in batch]
            if field in _TEXT:
                parts[field].append(np.array(cells, str).reshape(len(batch), len(own)))
            else:
                lines = (line for line, _ in batch)
                values = [_numbers(row, field, line, rows) for row, line in zip(cells, lines, strict=True)]
                parts[field].append(np.array(values, np.float64).reshape(len(batch), len(own)))
    return {field: np.concatenate(arrays) for field, arrays in parts.items()}, list(places)


def _numbers(cells: Iterable[str], field: str, line: int, rows: Rows) -> list[float]:
    words = {"": "nan", "true": "1", "false": "0"}
    try:
        return [
            float(words.get(cell.lower(), cell.replace(",", ".") if rows.decimal_comma else cell)) for cell in cells
        ]
    except ValueError:
        raise ReadError(f"`{field}` is not a number. Give each number a column, as in `{field}_0`.", line) from None


def declares(path: Path) -> list[str]:
    """List an archive's arrays, or a table's columns with those of one list as one."""
    if zipfile.is_zipfile(path):
        return _from_archive(path)[1]
    return [_PLACE.sub("", column) for column in _open(path).columns if column]


READER = Reader("hand_table", 1, (), read, declares=declares)
