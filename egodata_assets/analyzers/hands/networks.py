"""Runs the palm detector and the landmark model on crops of a picture."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from egodata_assets.analyzers.frames import Pixels
from egodata_assets.analyzers.hands.columns import BONES
from egodata_assets.analyzers.hands.crops import Crop, Hand, angle_from_up_rad, spread
from egodata_assets.core.geometry.rotations import Numbers

_PALM_SIDE, _LANDMARK_SIDE = 192, 224
_BONES_M = 0.75  # all twenty, in an adult's hand of about 18 cm
_BRIGHT, _MAX_GAIN = 200, 3  # a dark crop is brightened until its brightest parts reach this level
# The centre of each of the detector's boxes: two for each cell of a fine grid, and then six for each of a coarse one.
_ANCHORS = np.concatenate(
    [
        np.repeat((np.mgrid[:cells, :cells][::-1].reshape(2, -1).T + 0.5) / cells - 0.5, boxes, axis=0)
        for cells, boxes in ((24, 2), (12, 6))
    ]
)


class HandNetworks:
    """Google's two models."""

    def __init__(self, palms: Path, landmarks: Path) -> None:
        self._palms, self._landmarks = _Network(palms, _PALM_SIDE), _Network(landmarks, _LANDMARK_SIDE)

    def palms(self, picture: Pixels, view: Crop, min_score: float) -> list[tuple[float, Crop]]:
        """Return the score of each palm in a view, best first, with the crop that should hold its hand."""
        boxes, logits = self._palms.run(picture, view)
        scores = 1 / (1 + np.exp(-np.clip(logits[:, 0], -50, 50)))
        kept = np.flatnonzero(scores >= min_score)
        # A box is its centre, its size and seven points, of which the first is the wrist and the third a knuckle.
        scores, boxes = scores[kept], boxes[kept].reshape(-1, 9, 2) / _PALM_SIDE
        sizes, points = np.abs(boxes[:, 1]).max(axis=1), boxes[:, [0, 2, 4]] + _ANCHORS[kept, None]
        palms = []
        while scores.any():
            best = scores.argmax()
            same = np.linalg.norm(points[:, 0] - points[best, 0], axis=1) <= sizes[best] / 2
            centre, wrist, knuckle = view.to_picture(np.average(points, axis=0, weights=scores * same))
            size = float(np.average(sizes, weights=scores * same)) * view.side
            palm = Crop(centre[0], centre[1], size, angle_from_up_rad(knuckle - wrist))
            x, y = palm.to_picture(np.array([0, -0.5]))
            palms.append((float(scores[best]), Crop(x, y, 2.6 * size, palm.angle_rad)))
            scores = scores * ~same
        return palms

    def hand(self, picture: Pixels, crop: Crop) -> Hand:
        """Return the hand in a crop. If there is none, its `presence` is low."""
        points, presence, rightness, metric = self._landmarks.run(picture, crop)
        points, metric = points.reshape(21, 3) / _LANDMARK_SIDE, metric.reshape(21, 3)
        # The model gives the shape twice, in pixels and in metres, with different errors. Their mean is the truest.
        joints_m = (metric + points * spread(metric) / spread(points)) / 2
        # Its idea of the hand's size wavers from frame to frame, and is no measurement, so every hand gets one size.
        length_m = np.linalg.norm(np.diff(joints_m[BONES], axis=1), axis=2).sum()
        joints_m = (joints_m - joints_m[0]) * _BONES_M / max(length_m, 1e-9)
        joints_m[:, :2] = joints_m[:, :2] @ crop.axes
        return Hand(crop.to_picture(points[:, :2] - 0.5), joints_m, float(presence[0]), float(rightness[0]))


class _Network:
    def __init__(self, path: Path, side_px: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        with _without_stderr():  # LiteRT announces its CPU backend there, and has no setting against it
            self._interpreter = Interpreter(str(path), num_threads=1)
            self._interpreter.allocate_tensors()
        self._side_px, self._input = side_px, self._interpreter.get_input_details()[0]["index"]
        outputs = sorted(self._interpreter.get_output_details(), key=lambda output: output["name"])
        self._outputs = [output["index"] for output in outputs]

    def run(self, picture: Pixels, crop: Crop) -> list[Numbers]:
        square = crop.cut(picture, self._side_px)
        gain = np.clip(_BRIGHT / max(int(np.sort(square[::8, ::8], axis=None)[-20]), 1), 1, _MAX_GAIN)
        self._interpreter.set_tensor(self._input, np.minimum(square[None] * np.float32(gain / 255), 1))
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0].astype(np.float64) for index in self._outputs]


@contextmanager
def _without_stderr() -> Iterator[None]:
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
