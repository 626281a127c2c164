"""The types that detectors use, and operations on them. A box is a row of left, top, right, bottom and confidence."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]
type Boxes = NDArray[np.float64]
type Detector = Callable[[Pixels], Boxes]


def overlaps(boxes: Boxes, box: Boxes) -> Boxes:
    """Return the share of `box` that each of `boxes` covers."""
    return _shared_areas(boxes, box) / max(float((box[2] - box[0]) * (box[3] - box[1])), 1e-12)


def _shared_areas(boxes: Boxes, box: Boxes) -> Boxes:
    sides = np.maximum(np.minimum(boxes[:, 2:4], box[2:4]) - np.maximum(boxes[:, :2], box[:2]), 0)
    return np.asarray(sides[:, 0] * sides[:, 1])


def suppress_non_maxima(boxes: Boxes) -> Boxes:
    """Suppress non-maxima: drop every box that is more than half covered by a more confident one."""
    if len(boxes) < 2:
        return boxes
    kept, remaining = [], boxes[np.argsort(-boxes[:, 4])]
    while len(remaining):
        best, remaining = remaining[0], remaining[1:]
        kept.append(best)
        remaining = remaining[
            _shared_areas(remaining, best) <= 0.5 * (remaining[:, 2:4] - remaining[:, :2]).prod(axis=1)
        ]
    return np.reshape(kept, (-1, 5))


def detect_rotated(detect: Detector, pixels: Pixels, quarters: int) -> Boxes:
    """Run a detector on the picture rotated anticlockwise, and return boxes in the unrotated coordinates."""
    import cv2

    rotation = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)[quarters - 1]
    view = np.asarray(cv2.rotate(pixels, rotation), np.uint8) if quarters else pixels
    boxes, (height, width) = detect(view), view.shape[:2]
    for _ in range(quarters):
        left, top, right, bottom, confidence = boxes.T
        boxes, height, width = np.column_stack([height - bottom, left, height - top, right, confidence]), width, height
    return boxes


def resized(pixels: Pixels, scale: float) -> Pixels:
    """Return the picture scaled by a factor."""
    import cv2

    if scale == 1:
        return pixels
    while scale < 0.5 and min(pixels.shape[:2]) > 1:  # OpenCV halves many times faster than it shrinks by other ratios
        pixels, scale = resized(pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2], 0.5), scale * 2
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR), np.uint8)
