"""Describes small patches of a video, so that an index can propose copies that are cropped or at another speed.

A patch is centred on a blob of the picture, or of its change, and so has the same centre in a crop. The index has a
few at one size. A query has more, at each size that a crop could give them.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from egodata_assets.analyzers.fingerprint import FINE_SIDE
from egodata_assets.capture.fingerprints import Samples

type Floats = NDArray[np.float32]

# A keypoint's row has these, and then its vector. Places are in shares of the picture, from its centre.
TIME, DOWN, ACROSS, SCALE_DOWN, SCALE_ACROSS, FLIP, VECTOR = range(7)
_GRID = np.arange(-2, 3, dtype=np.float32)
COLUMNS = VECTOR + len(_GRID) ** 2
_SCALES = ((1, 1), (0.71, 0.71), (0.84, 0.84), (1.19, 1.19), (1.41, 1.41), (1, 0.75), (1, 1.3), (0.75, 1), (1.3, 1))
_BLUR_PX, _SPACING_PX, _CHANGE_S = 1.2, 2.0, 0.2  # change is from this much before a frame to this much after
_MIN_CONTRAST, _MIN_CHANGE, _NEW_PICTURE = 1.0, 0.25, 8  # in levels of 255
_CHUNK = 256  # frames in memory at once


def to_index(shot: Samples) -> Floats:
    """Return the keypoints of a shot that go into the index: at most six for each second."""
    return _stacked(_keypoints(shot, _SCALES[:1], picture_every_s=1, change_every_s=0.67, counts=(3, 2)))


def to_look_up(shot: Samples) -> Floats:
    """Return the keypoints with which a shot is looked up."""
    return _stacked(_keypoints(shot, _SCALES, picture_every_s=0.4, change_every_s=0.25, counts=(5, 2)))


def _stacked(parts: Iterator[Floats]) -> Floats:
    return np.vstack([np.zeros((0, COLUMNS), np.float32), *parts])


def _keypoints(
    shot: Samples,
    scales: tuple[tuple[float, float], ...],
    picture_every_s: float,
    change_every_s: float,
    counts: tuple[int, int],
) -> Iterator[Floats]:
    for first in range(0, len(shot.times_s), _CHUNK):
        times_s, pictures = shot.times_s[first:][:_CHUNK], shot.pictures[first:][:_CHUNK].astype(np.float32)
        before, after = (np.abs(times_s[:, None] - times_s - by).argmin(axis=0) for by in (-_CHANGE_S, _CHANGE_S))
        changes = pictures[after] - pictures[before]
        periods = (times_s - times_s[0]) // change_every_s
        order = np.lexsort((-changes.std(axis=(1, 2)), periods))
        liveliest = order[np.unique(periods[order], return_index=True)[1]]
        new = [0]
        for row in np.unique((times_s - times_s[0]) // picture_every_s, return_index=True)[1]:
            if (pictures[row] - pictures[new[-1]]).std() > _NEW_PICTURE:
                new.append(row)
        images, at_s = np.concatenate([pictures[new], changes[liveliest]]), times_s[[*new, *liveliest]]
        is_change = np.arange(len(images)) >= len(new)
        wanted = np.where(is_change, counts[1], counts[0])
        wanted[0] *= 2  # a still scene has no other
        for scale in scales:
            yield _describe(images, at_s, scale, wanted, np.where(is_change, _MIN_CHANGE, _MIN_CONTRAST))


def _describe(
    images: Floats,
    times_s: NDArray[np.floating],
    scale: tuple[float, float],
    counts: NDArray[np.integer],
    floors: NDArray[np.floating],
) -> Floats:
    """Return the rows of each image's strongest blobs. Those near the centre come first, since a crop keeps them."""
    import cv2

    near, far = (_blur(px * scale[0]) @ images @ _blur(px * scale[1]).T for px in (_BLUR_PX, 2 * _BLUR_PX))
    strength = np.abs(near - far)
    is_peak = strength == cv2.dilate(strength.reshape(-1, FINE_SIDE), np.ones((3, 3))).reshape(strength.shape)
    worth = (strength * _centrality() * (is_peak & (strength > floors[:, None, None]))).reshape(len(images), -1)
    image, place = np.nonzero(worth)
    order = np.lexsort((-worth[image, place], image))
    order = order[np.arange(len(image)) - np.searchsorted(image, image) < counts[image]]
    if not len(order):
        return np.zeros((0, COLUMNS), np.float32)
    image, (row, column) = image[order], np.divmod(place[order], FINE_SIDE)
    down = row + _peak_offset(*(strength[image, row + step, column] for step in (-1, 0, 1)))
    across = column + _peak_offset(*(strength[image, row, column + step] for step in (-1, 0, 1)))
    rows, columns = (
        (centre[:, None] + _GRID * _SPACING_PX * factor).clip(0, FINE_SIDE - 1).astype(np.float32)
        for centre, factor in zip((down, across), scale, strict=True)
    )
    rows = (rows + FINE_SIDE * image[:, None]).repeat(len(_GRID), axis=1).astype(np.float32)
    patches = cv2.remap(near.reshape(-1, FINE_SIDE), np.tile(columns, len(_GRID)), rows, cv2.INTER_LINEAR)
    patches = (patches - patches.mean(axis=1, keepdims=True)).reshape(-1, len(_GRID), len(_GRID))
    flips = np.where(patches.sum(axis=1) @ _GRID < 0, -1, 1)  # so that a mirrored patch has the same vector
    vectors = np.where(flips[:, None, None] < 0, patches[..., ::-1], patches).reshape(len(patches), -1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
    places = (np.column_stack([down, across]) + 0.5) / FINE_SIDE - 0.5
    return np.column_stack([times_s[image], places, np.tile(scale, (len(image), 1)), flips, vectors]).astype(np.float32)


def _peak_offset(before: Floats, peak: Floats, after: Floats) -> Floats:
    return np.asarray((after - before) / (2 * (2 * peak - before - after)).clip(1e-6))


@cache
def _blur(sigma_px: float) -> Floats:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(FINE_SIDE), np.arange(FINE_SIDE)) / sigma_px) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@cache
def _centrality() -> Floats:
    window = np.pad(np.hanning(FINE_SIDE - 2), 1)
    return np.outer(window, window).astype(np.float32)
