"""Divides a camera's video at its cuts, so that each part of a montage is compared by itself."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from egodata_assets.capture.fingerprints import Fingerprints, Samples
from egodata_assets.core.geometry.rotations import Numbers

_MIN_JUMP, _JUMP_RATIO, _NEARBY_FRAMES = 2.0, 2.1, 4  # a cut changes more than any frame near it, by that ratio
_MAX_STILL_CHANGE, _MAX_PADDING_RIPPLE, _MAX_PADDING_LEVEL = 4.0, 4, 72  # in levels of 255


@dataclass(frozen=True)
class Shot:
    """The larger thumbnails between two cuts."""

    number: int  # how many cuts come before it
    fine: Samples
    details: Samples

    @cached_property
    def is_still(self) -> bool:
        """Return whether no part of the picture changes by more than noise and flicker."""
        pictures = self.fine.pictures[:: 1 + len(self.fine.pictures) // 600].astype(np.float32)
        cells = sum(pictures[:, down::2, across::2] for down in (0, 1) for across in (0, 1)) / np.float32(4)
        changes = cells - cells.mean(axis=0)
        return bool(np.abs(changes - changes.mean(axis=(1, 2), keepdims=True)).max() < _MAX_STILL_CHANGE)


def cuts_of(camera: Fingerprints) -> Numbers:
    """Return the time of each frame that follows a cut."""
    if len(camera.pictures) < 2:
        return np.zeros(0)
    jumps = np.diff(camera.pictures.astype(np.int16), axis=0).std(axis=(1, 2), dtype=np.float32)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(jumps, _NEARBY_FRAMES), 2 * _NEARBY_FRAMES + 1)
    nearby = np.delete(around, _NEARBY_FRAMES, axis=1).max(axis=1)
    return np.asarray(camera.times_s[1:][(jumps > _MIN_JUMP) & (jumps > _JUMP_RATIO * nearby)])


def shots_of(camera: Fingerprints) -> list[Shot]:
    """Return a camera's shots in order. It has none if its fingerprints have no larger thumbnails."""
    if not (camera.fine and camera.details):
        return []
    spans_s = pairwise([-np.inf, *cuts_of(camera), np.inf])
    parts = [(camera.fine.between(*span_s), camera.details.between(*span_s)) for span_s in spans_s]
    return [Shot(number, *_without_padding(*part)) for number, part in enumerate(parts) if len(part[0].times_s)]


def _without_padding(fine: Samples, details: Samples) -> tuple[Samples, Samples]:
    """Cut off flat, dark edges, such as a bar that a crop left on one side, or that only this shot has."""
    lowest, highest, side = fine.pictures.min(axis=0), fine.pictures.max(axis=0), fine.pictures.shape[1]
    spans = []
    for axis in (1, 0):
        levels = highest.max(axis=axis)
        is_flat = (levels - lowest.min(axis=axis) <= _MAX_PADDING_RIPPLE) & (levels <= _MAX_PADDING_LEVEL)
        first, last = (int(lines.argmin()) for lines in (is_flat, is_flat[::-1]))
        first, last = (count + 1 if count else 0 for count in (first, last))  # the next line is part padding
        spans.append((first, side - last) if first + last < 0.75 * side else (0, side))
    if spans == [(0, side)] * 2:
        return fine, details
    return _stretched(fine, np.divide(spans, side)), _stretched(details, np.divide(spans, side))


def _stretched(samples: Samples, spans: Numbers) -> Samples:
    import cv2

    side = samples.pictures.shape[1]
    (top, bottom), (left, right) = np.rint(spans * side).astype(int)
    inside = samples.pictures[:, top:bottom, left:right]
    pictures = [cv2.resize(picture, (side, side), interpolation=cv2.INTER_CUBIC) for picture in inside]
    return Samples(samples.times_s, np.array(pictures, np.uint8).reshape(-1, side, side))
