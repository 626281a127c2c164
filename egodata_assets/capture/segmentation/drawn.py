"""Draws a camera's mask and polygon labels as maps of ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.programs.export import SegmentationMap
from egodata_assets.core.records.labels import Label, LabelWithStatus, Role, Shape, Visibility
from egodata_assets.core.records.time import HALF_MS_NS
from egodata_assets.core.records.timeline import NO_ID

_SUBPIXEL_BITS = 8


def outline_labels(labels: Sequence[LabelWithStatus], camera: str) -> list[Label]:
    """Return the usable masks and polygons of a camera."""
    usable = (item.label for item in labels if item.is_usable and item.label.role is not Role.FILTER)
    return [label for label in usable if label.kind in ("mask", "polygon") and label.stream == camera]


def ids_of(labels: Sequence[Label], mapping: SegmentationMap) -> list[int]:
    """Return each label's id: that of its class if the program lists classes, and else a number of its own."""
    if not mapping.classes:
        if len(labels) >= NO_ID:
            raise BadDataError(f"it has {len(labels):,} outlines, too many for an id each. List their `classes`.")
        return list(range(1, len(labels) + 1))
    by_name = {name: class_id for class_id, name in mapping.classes.items()}
    if unknown := sorted({label.text for label in labels} - by_name.keys()):
        raise BadDataError(f"its labels have “{some_of(unknown, 8)}”, which the program's `classes` lacks. Add each.")
    return [by_name[label.text] for label in labels]


def steps_of(span: Label | Shape, times_ns: Integers) -> range:
    """Return the steps whose frames, at these times, a label or a shape covers."""
    bounds_ns = np.array([span.start_ns, max(span.end_ns, span.start_ns + 2 * HALF_MS_NS)])
    return range(*np.searchsorted(times_ns, bounds_ns - HALF_MS_NS).tolist())


@dataclass(frozen=True)
class _Outline:
    id: int
    shape: Shape
    towards: Shape | None  # the next keyframe, if the tool moved the outline towards it


def drawn_maps(
    labels: Sequence[Label], ids: Sequence[int], times_ns: Integers, size: tuple[int, int]
) -> Iterator[NDArray[np.uint16] | None]:
    """Yield a map of the upright picture's size for the frame at each time, or None where nobody outlined anything.

    What lies outside every outline is 0. Where outlines overlap, the one in front wins, or else the later label.
    """
    on_step: dict[int, list[_Outline]] = {}
    for label, label_id in zip(labels, ids, strict=True):
        for shape, following in zip(label.shapes, (*label.shapes[1:], None), strict=True):
            for step in steps_of(shape, times_ns) if shape.visibility is not Visibility.OUT_OF_VIEW else ():
                on_step.setdefault(step, []).append(_Outline(label_id, shape, following if shape.moves_on else None))
    for step, time_ns in enumerate(times_ns.tolist()):
        outlines = sorted(on_step.get(step, ()), key=lambda outline: _z_order(outline.shape))
        pixels = np.zeros(size[::-1], np.uint16)
        yield pixels if outlines and all(_draw(pixels, outline, time_ns) for outline in outlines) else None


def _z_order(shape: Shape) -> int:
    order = shape.attributes.get("z_order", "0")
    return int(order) if order.removeprefix("-").isdecimal() else 0


def _draw(pixels: NDArray[np.uint16], outline: _Outline, time_ns: int) -> bool:
    """Draw an outline, or return False if it is between keyframes whose points cannot be paired."""
    shape, size = outline.shape, pixels.shape[::-1]
    points = np.reshape(shape.points, (-1, 2))
    if shape.runs:
        _draw_mask(pixels, outline.id, shape.runs, np.round(points * size).astype(int))
        return True
    if outline.towards and (elapsed_ns := time_ns - shape.start_ns) > HALF_MS_NS:
        if len(outline.towards.points) != len(shape.points):
            return False
        along = min(elapsed_ns / (shape.end_ns - shape.start_ns), 1)
        points = points + along * (np.reshape(outline.towards.points, (-1, 2)) - points)
    import cv2

    corners = np.round((points.clip(-4, 4) * size - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(pixels, [corners], (outline.id,), cv2.LINE_8, _SUBPIXEL_BITS)
    return len(points) > 2


def _draw_mask(pixels: NDArray[np.uint16], mask_id: int, runs: Sequence[int], box: Integers) -> None:
    (width, height, *counts), (first, end) = runs, box
    is_inside = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(height, width)
    # The mask may have been drawn on a smaller copy of the video, and may reach past the picture.
    columns, rows = (np.arange(max(first[n], 0), min(end[n], pixels.shape[1 - n])) for n in (0, 1))
    in_mask = [
        ((axis - first[n] + 0.5) * side / (end[n] - first[n])).astype(int)
        for n, axis, side in ((1, rows, height), (0, columns, width))
    ]
    window = np.ix_(rows, columns)
    pixels[window] = np.where(is_inside[np.ix_(*in_mask)], mask_id, pixels[window])
