"""Resamples a take's depth maps to the export grid and their camera's framing, as 16-bit PNG in millimetres."""

import hashlib
import math
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline import view as views
from egodata_assets.core import progress
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.framing import Framing, apply_affine, box_affine
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.media.depth import FARTHEST_MM, DepthMap, as_png
from egodata_assets.core.records.timeline import DepthClip, View
from egodata_assets.sources.readers.base import ReadError

VERSION = 1
MAPS = "maps.parquet"  # for each step a `png`, and a `sample` of its pixels as uint16
STEPS_IN_A_GROUP = 64  # of Parquet rows
_SAMPLED_PIXELS, _ASPECT_TOLERANCE = 2000, 0.02


def build_depth(
    lake: Lake,
    capture: str,
    signal: Signal,
    view: Derived[View],
    framing: Framing,
    hidden: Integers,
    metres_per_unit: float | None,
) -> Derived[DepthClip]:
    """Write a depth stream's map for each export step, with the `hidden` rectangles zeroed.

    `hidden` has rows of (step, left, top, right, bottom), sorted by step. Bad data is recorded in the clip's `fault`.
    """
    rows = views.source_rows(lake, view, signal.name)
    scale = metres_per_unit or signal.stream.metres_per_unit
    clip = DepthClip(width=framing.width, height=framing.height)
    inputs = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in (("rows", rows), ("hidden", hidden))}
    inputs |= {"upright": "true"} if _is_upright(signal, framing) else {}
    step = Step("depth", VERSION, inputs | {"reading": signal.file.frames_key}, [signal.stream.label, framing, scale])

    def write(into: Path) -> DepthClip:
        if not scale:
            fault = f"Nothing says in what unit {signal.name} is. Give it `metres_per_unit`: 0.001 for millimetres."
            return clip.model_copy(update={"fault": fault})
        try:
            beyond = _write(_framed_maps_mm(lake, signal, rows, framing, scale * 1000), hidden, len(rows), into / MAPS)
        except (ReadError, BadDataError) as error:
            return clip.model_copy(update={"fault": f"{signal.file.path}: {error}"})
        return clip.model_copy(update={"beyond_range_share": round(beyond, 6)})

    return lake.derive(capture, step, DepthClip, write)


def _write(maps_mm: Iterator[NDArray[np.float64]], hidden: Integers, steps: int, path: Path) -> float:
    """Write the maps, and return the share of pixels that are too far for 16 bits."""
    edges, beyond = np.searchsorted(hidden[:, 0], np.arange(steps + 1)), 0.0
    schema = pa.schema([("png", pa.binary()), ("sample", pa.binary())])
    with pq.ParquetWriter(path, schema) as writer, progress.task("Encoding depth", steps) as advance:
        for group in batched(enumerate(maps_mm), STEPS_IN_A_GROUP):
            rows = []
            for step, mm in group:
                beyond += float((np.isfinite(mm) & (mm > FARTHEST_MM)).mean())
                pixels: DepthMap = np.where((mm > 0) & (mm <= FARTHEST_MM), mm, 0).astype(np.uint16)
                for left, top, right, bottom in hidden[edges[step] : edges[step + 1], 1:]:
                    pixels[top:bottom, left:right] = 0
                rows.append(stored_map(pixels))
            writer.write_table(pa.Table.from_pylist(rows, schema))
            advance(len(rows))
    return beyond / steps


def stored_map(pixels: NDArray[np.uint16]) -> dict[str, Any]:
    """Return a map's cells in the table of maps."""
    stride = math.ceil(math.sqrt(pixels.size / _SAMPLED_PIXELS))
    sample = pixels[stride // 2 :: stride, stride // 2 :: stride].astype("<u2").tobytes()
    return {"png": as_png(pixels), "sample": sample}


def _is_upright(signal: Signal, framing: Framing) -> bool:
    """Return whether the reader has already flipped the maps of a camera that is stored bottom row first."""
    return signal.file.reader.name == "hdf5" and framing.picture.mirrored and framing.picture.turn_cw_deg == 180


def _framed_maps_mm(lake: Lake, signal: Signal, rows: Integers, framing: Framing, mm_per_unit: float) -> Iterator[Any]:
    source, lookups = enumerate(signal.file.depths(lake, signal.stream.label)), {}
    current_row, mm = -1, np.zeros((framing.height, framing.width))
    for row in rows:
        if row > current_row:
            current_row, values = next(((index, depth) for index, depth in source if index == row), (row, None))
            if values is None:
                raise BadDataError(f"{signal.name} ends before its map {row}.")
            if values.shape not in lookups:
                height, width = values.shape
                lookups[values.shape] = pixel_lookup(framing, height, width, "depth", _is_upright(signal, framing))
            source_y, source_x, is_shown = lookups[values.shape]
            mm = np.where(is_shown, np.round(values[source_y, source_x].astype(np.float64) * mm_per_unit), 0)
        elif row < current_row:
            raise BadDataError(f"the maps of {signal.name} are not in the order of their times.")
        yield mm


def fits_picture(size: tuple[int, int], picture: tuple[int, int]) -> bool:
    """Return whether a map has a picture's aspect ratio. Each is a width and a height."""
    return abs(size[0] / size[1] * picture[1] / picture[0] - 1) <= _ASPECT_TOLERANCE


def pixel_lookup(framing: Framing, height: int, width: int, what: str, is_upright: bool) -> tuple[Any, Any, Any]:
    """Return each export pixel's nearest row and column in a map, and a mask. Interpolating would invent values."""
    picture = framing.picture.upright_size if is_upright else (framing.picture.width, framing.picture.height)
    if not fits_picture((width, height), picture):
        raise BadDataError(
            f"its {what} is {width}×{height}, and cannot line up with a camera of {picture[0]}×{picture[1]}."
        )
    pixels = np.stack(np.meshgrid(np.arange(framing.width), np.arange(framing.height)), -1).astype(np.float64)
    onto = box_affine((0, 0, *picture), (0, 0, width, height))
    onto = onto @ framing.to_upright if is_upright else onto
    nearest = np.floor(np.nan_to_num(apply_affine(onto, framing.from_export(pixels)), nan=-1) + 0.5).astype(np.int64)
    box, size = np.array(framing.content_box), np.array([width, height])
    is_shown = ((pixels >= box[:2]) & (pixels < box[:2] + box[2:]) & (nearest >= 0) & (nearest < size)).all(axis=-1)
    nearest = nearest.clip(0, size - 1)
    return nearest[..., 1], nearest[..., 0], is_shown
