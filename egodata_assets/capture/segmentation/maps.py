"""Writes a take's segmentation as a 16-bit PNG for each export step, framed and redacted like its camera."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.depth import MAPS, STEPS_IN_A_GROUP, fits_picture, pixel_lookup, stored_map
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.segmentation import drawn, names
from egodata_assets.capture.segmentation.ids import Ids, values_of
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline import view as views
from egodata_assets.core import progress
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.lake import Derived, Step
from egodata_assets.core.programs.export import SegmentationMap
from egodata_assets.core.records.base import Origin, digest_of, weakest
from egodata_assets.core.records.labels import Label, LabelWithStatus
from egodata_assets.core.records.timeline import NO_ID, SegmentationClip
from egodata_assets.sources.readers.base import ReadError

VERSION = 1
SEGMENTATION, NAMES = "segmentation", "names.parquet"
_NAME_SCHEMA = {"id": pl.Int64, "name": pl.String, "object": pl.String, "first_step": pl.Int64, "end_step": pl.Int64}

type IdMap = NDArray[np.uint16]
type Contents = tuple[Iterator[IdMap | None], list[names.Name]]  # None for a step that has no map


def build_segmentation(
    redaction: Redaction, key: str, framing: Framing, labels: Sequence[LabelWithStatus]
) -> Derived[SegmentationClip]:
    """Write the segmentation that has this key in an export. Bad data is recorded in the clip's `fault`."""
    lake, take, view = redaction.lake, redaction.timeline.take, redaction.view
    mapping, camera_key = take.segmentations[key], view.result.segmentations[key]
    camera, hidden = take.exported_cameras[camera_key], redaction.cameras[camera_key].hidden
    steps = pl.read_parquet(lake.payload(view, views.TABLE), columns=[f"row.{key}", f"time_ns.{key}"], glob=False)
    rows, times_ns = (column.to_numpy() for column in steps)
    inputs = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in (("rows", rows), ("hidden", hidden))}
    contents: Callable[[], Contents]
    if mapping.stream:
        signal = take.signals[mapping.stream]
        log, classes = names.objects_log(redaction.timeline, signal), names.stated_classes(redaction.timeline, signal)
        inputs |= {"reading": signal.file.record.key, "classes": digest_of(classes, log and log.key)}
        origin, about = view.result.origins[key], signal.file.path
        contents = partial(_from_stream, redaction, signal, camera, mapping, framing, rows)
    else:
        outlines = drawn.outline_labels(labels, camera.name)
        inputs |= {"labels": digest_of(outlines, times_ns.tolist())}
        origin, about = weakest([label.origin for label in outlines] or [Origin.ESTIMATE]), f"`{key}`"
        contents = partial(_from_labels, outlines, mapping, framing, rows, times_ns)

    def write(into: Path) -> SegmentationClip:
        try:
            maps, named = contents()
            mapped_steps = _write(maps, framing, hidden, len(rows), into / MAPS)
        except (ReadError, BadDataError) as error:
            (into / MAPS).unlink(missing_ok=True)
            return SegmentationClip(origin=origin, fault=f"{about}: {error}")
        pl.DataFrame(named, _NAME_SCHEMA, orient="row").write_parquet(into / NAMES)
        return SegmentationClip(origin=origin, mapped_steps=mapped_steps, names=len({row.name for row in named}))

    step = Step(SEGMENTATION, VERSION, inputs, [mapping, framing, origin])
    return lake.derive(redaction.capture, step, SegmentationClip, write)


def _from_stream(
    redaction: Redaction, signal: Signal, camera: Signal, mapping: SegmentationMap, framing: Framing, rows: Integers
) -> Contents:
    ids, timeline = Ids(mapping), redaction.timeline
    stated = {ids.of_value(value): name for value, name in names.stated_classes(timeline, signal).items()}
    named = names.for_all_steps(stated | mapping.classes, len(rows))
    if log := names.objects_log(timeline, signal):
        named += names.from_objects(timeline, signal, log, rows, ids)

    @cache
    def lookup(height: int, width: int) -> tuple[Any, Any, Any]:
        is_upright = _is_upright(mapping, framing, (width, height), signal.file is camera.file)
        return pixel_lookup(framing, height, width, SEGMENTATION, is_upright)

    def maps() -> Iterator[IdMap | None]:
        source = enumerate(signal.file.segmentations(redaction.lake, signal.stream.label))
        current_row, framed = -1, None
        for row in rows.tolist():
            if row > current_row:
                current_row, pixels = next(((index, values) for index, values in source if index == row), (row, None))
                if pixels is None:
                    raise BadDataError(f"{signal.name} ends before its map {row}.")
                id_map = ids.of(values_of(pixels, mapping.channel))
                framed = _framed(id_map, lookup(*id_map.shape))
            elif 0 <= row < current_row:
                raise BadDataError(f"the maps of {signal.name} are not in the order of their times.")
            yield framed if row >= 0 else None

    return maps(), named


def _is_upright(mapping: SegmentationMap, framing: Framing, size: tuple[int, int], shares_a_file: bool) -> bool:
    """Return whether the maps line up with the camera's upright picture, and not with the one that it stores."""
    picture = framing.picture
    if mapping.upright is not None or shares_a_file or not (picture.turn_cw_deg or picture.mirrored):
        return bool(mapping.upright)
    as_stored, as_upright = (fits_picture(size, of) for of in ((picture.width, picture.height), picture.upright_size))
    if as_stored and as_upright:
        raise BadDataError(
            "its camera's frames are stored turned or mirrored, and the maps could line up with either. "
            "Give it `upright: true` if they are as a player shows the video, and else `upright: false`."
        )
    return as_upright


def _from_labels(
    labels: Sequence[Label], mapping: SegmentationMap, framing: Framing, rows: Integers, times_ns: Integers
) -> Contents:
    ids, (width, height) = drawn.ids_of(labels, mapping), framing.picture.upright_size
    lookup = pixel_lookup(framing, height, width, SEGMENTATION, is_upright=True)
    # A step with no frame has the time 0, and the search for a shape's steps needs them in order.
    times_ns = np.maximum.accumulate(times_ns)
    maps = drawn.drawn_maps(labels, ids, times_ns, (width, height))
    framed = (
        None if pixels is None or row < 0 else _framed(pixels, lookup) for pixels, row in zip(maps, rows, strict=True)
    )
    spans = (drawn.steps_of(label, times_ns) for label in labels)
    each_label = [
        names.Name(n, label.text, label.id, span.start, span.stop)
        for n, label, span in zip(ids, labels, spans, strict=True)
        if span
    ]
    return framed, names.for_all_steps(mapping.classes, len(rows)) or each_label


def _framed(ids: IdMap, lookup: tuple[Any, Any, Any]) -> IdMap:
    source_y, source_x, is_shown = lookup
    return np.where(is_shown, ids[source_y, source_x], np.uint16(NO_ID))


def _write(maps: Iterator[IdMap | None], framing: Framing, hidden: Integers, steps: int, path: Path) -> int:
    """Write the maps without what is hidden in the camera, and return how many steps have one."""
    edges, mapped = np.searchsorted(hidden[:, 0], np.arange(steps + 1)), 0
    schema = pa.schema([("png", pa.binary()), ("sample", pa.binary()), ("has_map", pa.bool_())])
    blank = stored_map(np.full((framing.height, framing.width), NO_ID, np.uint16)) | {"has_map": False}
    with pq.ParquetWriter(path, schema) as writer, progress.task("Encoding segmentation", steps) as advance:
        for group in batched(enumerate(maps), STEPS_IN_A_GROUP):
            cells = []
            for step, framed in group:
                if framed is not None:
                    pixels, mapped = framed.copy(), mapped + 1
                    for left, top, right, bottom in hidden[edges[step] : edges[step + 1], 1:]:
                        pixels[top:bottom, left:right] = NO_ID
                cells.append(blank if framed is None else stored_map(pixels) | {"has_map": True})
            writer.write_table(pa.Table.from_pylist(cells, schema))
            advance(len(cells))
    return mapped
