"""What detectors take and give: RGB pixels, and rows of left, top, right, bottom and confidence."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]
type Boxes = NDArray[np.float64]
type Detector = Callable[[Pixels], Boxes]


def overlaps(boxes: Boxes, box: Boxes) -> Boxes:
    """The share of `box` that each covers."""
    return _shared_areas(boxes, box) / max(float((box[2] - box[0]) * (box[3] - box[1])), 1e-12)


def _shared_areas(boxes: Boxes, box: Boxes) -> Boxes:
    sides = np.maximum(np.minimum(boxes[:, 2:4], box[2:4]) - np.maximum(boxes[:, :2], box[:2]), 0)
    return np.asarray(sides[:, 0] * sides[:, 1])


def strongest(boxes: Boxes) -> Boxes:
    """Drops each box of which a more confident one covers half."""
    kept, left = [], boxes[np.argsort(-boxes[:, 4])]
    while len(left):
        best, left = left[0], left[1:]
        kept.append(best)
        left = left[_shared_areas(left, best) <= 0.5 * (left[:, 2:4] - left[:, :2]).prod(axis=1)]
    return np.reshape(kept, (-1, 5))


def turned(detect: Detector, pixels: Pixels, quarters: int) -> Boxes:
    """What it finds with the picture turned anticlockwise, in the picture's own coordinates."""
    view = np.rot90(pixels, quarters)
    boxes, (height, width) = detect(np.ascontiguousarray(view)), view.shape[:2]
    for _ in range(quarters):
        left, top, right, bottom, confidence = boxes.T
        boxes, height, width = np.column_stack([height - bottom, left, height - top, right, confidence]), width, height
    return boxes


def resized(pixels: Pixels, scale: float) -> Pixels:
    import cv2

    if scale == 1:
        return pixels
    while scale < 0.5 and min(pixels.shape[:2]) > 1:  # OpenCV halves many times faster than it shrinks by other ratios
        pixels, scale = resized(pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2], 0.5), scale * 2
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR), np.uint8)
