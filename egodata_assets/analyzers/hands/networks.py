"""Runs the palm detector and the landmark model on square, turned crops of a picture."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from egodata_assets.analyzers.frames import Pixels
from egodata_assets.core.geometry.rotations import Numbers

_PALM_SIDE, _LANDMARK_SIDE = 192, 224
_STEADY_POINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # all but the fingers' ends
# The centre of each of the detector's boxes: two for each cell of a fine grid, and then six for each of a coarse one.
_ANCHORS = np.concatenate(
    [
        np.repeat((np.mgrid[:cells, :cells][::-1].reshape(2, -1).T + 0.5) / cells - 0.5, boxes, axis=0)
        for cells, boxes in ((24, 2), (12, 6))
    ]
)


@dataclass(frozen=True)
class Crop:
    """A square of a picture. `angle_rad` turns it clockwise, so that 0 suits a hand whose fingers point up."""

    x: float
    y: float
    side: float
    angle_rad: float = 0.0

    @property
    def axes(self) -> Numbers:
        """Return its right and down directions in the picture, as rows."""
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        return np.array([[cos, sin], [-sin, cos]])

    def to_picture(self, points: Numbers) -> Numbers:
        """Map points from the crop, which runs from -0.5 to 0.5, to the picture's pixels."""
        return np.asarray(points * self.side @ self.axes + (self.x, self.y))


@dataclass(frozen=True)
class Hand:
    """What the landmark model saw in one crop."""

    pixels: Numbers  # 21 by 2
    joints_m: Numbers  # 21 by 3, about the wrist
    presence: float
    rightness: float  # the chance that it is a right hand, in a picture that is not mirrored

    @property
    def crop(self) -> Crop:
        """Return the crop in which the model sees this hand best."""
        angle_rad = _angle_rad(self.pixels[[5, 9, 9, 13]].mean(axis=0) - self.pixels[0])
        axes = Crop(0, 0, 1, angle_rad).axes
        along = self.pixels[_STEADY_POINTS] @ axes.T
        low, high = along.min(axis=0), along.max(axis=0)
        x, y = ((low + high) / 2 - (0, 0.1 * (high - low)[1])) @ axes
        return Crop(x, y, 2 * float((high - low).max()), angle_rad)


class _Network:
    def __init__(self, path: Path, side: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._side, self._interpreter = side, Interpreter(str(path), num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        outputs = sorted(self._interpreter.get_output_details(), key=lambda output: output["name"])
        self._outputs = [output["index"] for output in outputs]

    def run(self, picture: Pixels, crop: Crop) -> list[Numbers]:
        import cv2

        linear = crop.axes.T * crop.side / self._side
        affine = np.column_stack([linear, (crop.x, crop.y) - linear @ np.full(2, (self._side - 1) / 2)])
        square = cv2.warpAffine(picture, affine, (self._side,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        self._interpreter.set_tensor(self._input, square[None].astype(np.float32) / 255)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0].astype(np.float64) for index in self._outputs]


class HandNetworks:
    """Google's two models."""

    def __init__(self, palms: Path, landmarks: Path) -> None:
        self._palms, self._landmarks = _Network(palms, _PALM_SIDE), _Network(landmarks, _LANDMARK_SIDE)

    def palms(self, picture: Pixels, view: Crop, min_score: float) -> list[tuple[float, Crop]]:
        """Return the score of each palm in a view, best first, with the crop that should hold its hand."""
        boxes, logits = self._palms.run(picture, view)
        scores = 1 / (1 + np.exp(-np.clip(logits[:, 0], -50, 50)))
        kept = np.flatnonzero(scores >= min_score)
        scores, boxes = scores[kept], boxes[kept].reshape(-1, 9, 2) / _PALM_SIDE
        sizes, points = boxes[:, 1].max(axis=1), boxes[:, [0, 2, 4]] + _ANCHORS[kept, None]
        palms = []
        while scores.any():
            best = scores.argmax()
            same = np.linalg.norm(points[:, 0] - points[best, 0], axis=1) <= abs(sizes[best]) / 2
            centre, wrist, knuckle = view.to_picture(np.average(points, axis=0, weights=scores * same))
            size = float(np.average(sizes, weights=scores * same)) * view.side
            x, y = Crop(*centre, size, angle_rad := _angle_rad(knuckle - wrist)).to_picture(np.array([0, -0.5]))
            palms.append((float(scores[best]), Crop(x, y, 2.6 * size, angle_rad)))
            scores = scores * ~same
        return palms

    def hand(self, picture: Pixels, crop: Crop) -> Hand:
        """Return the hand in a crop. If there is none, its `presence` is low."""
        points, presence, rightness, joints_m = self._landmarks.run(picture, crop)
        joints_m = joints_m.reshape(21, 3) - joints_m[:3]
        joints_m[:, :2] = joints_m[:, :2] @ crop.axes
        pixels = crop.to_picture(points.reshape(21, 3)[:, :2] / _LANDMARK_SIDE - 0.5)
        return Hand(pixels, joints_m, float(presence[0]), float(rightness[0]))


def _angle_rad(direction: Numbers) -> float:
    return math.atan2(direction[0], -direction[1])
