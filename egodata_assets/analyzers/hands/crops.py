"""Square, turned parts of a picture, and the hand that is seen in one."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from egodata_assets.analyzers.frames import Pixels
from egodata_assets.core.geometry.rotations import Numbers

KNUCKLES = [5, 9, 13, 17]
_STEADY_POINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # all but the fingers' ends


@dataclass(frozen=True)
class Crop:
    """A square of a picture. `angle_rad` turns it clockwise, so that 0 suits a hand whose fingers point up."""

    x: float
    y: float
    side: float
    angle_rad: float = 0.0

    @cached_property
    def axes(self) -> Numbers:
        """Return its right and down directions in the picture, as rows."""
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        return np.array([[cos, sin], [-sin, cos]])

    def to_picture(self, points: Numbers) -> Numbers:
        """Map points from the crop, which runs from -0.5 to 0.5, to the picture's pixels."""
        return np.asarray(points * self.side @ self.axes + (self.x, self.y))

    def from_picture(self, pixels: Numbers) -> Numbers:
        """Map the picture's pixels to points in the crop."""
        return np.asarray((pixels - (self.x, self.y)) @ self.axes.T / self.side)

    def cut(self, picture: Pixels, side_px: int) -> Pixels:
        """Return its pixels at this size. What lies outside the picture is black."""
        import cv2

        samples_px = 2 * side_px if self.side > 3 * side_px else side_px  # one sample for each pixel would alias
        linear = self.axes.T * self.side / samples_px
        affine = np.column_stack([linear, (self.x, self.y) - linear @ np.full(2, (samples_px - 1) / 2)])
        square = cv2.warpAffine(picture, affine, (samples_px,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return np.asarray(square if samples_px == side_px else cv2.resize(square, (side_px, side_px)), np.uint8)

    def is_near(self, other: "Crop", share: float) -> bool:
        """Return whether two crops are of a like size, with centres within this share of a side."""
        small, large = sorted((self.side, other.side))
        return large < 2.5 * small and math.hypot(self.x - other.x, self.y - other.y) < share * large


@dataclass(frozen=True)
class Hand:
    """A hand in one frame."""

    pixels: Numbers  # 21 by 2
    joints_m: Numbers  # 21 by 3, about the wrist
    presence: float
    rightness: float  # the chance that it is a right hand, in a picture that is not mirrored
    is_carried: bool = False  # by optical flow from a frame beside it, where the landmark model saw it

    @cached_property
    def crop(self) -> Crop:
        """Return the crop in which the landmark model sees this hand best."""
        angle_rad = angle_from_up_rad(self.pixels[[5, 9, 9, 13]].mean(axis=0) - self.pixels[0])
        axes = Crop(0, 0, 1, angle_rad).axes
        along = self.pixels[_STEADY_POINTS] @ axes.T
        low, high = along.min(axis=0), along.max(axis=0)
        x, y = ((low + high) / 2 - (0, 0.1 * (high - low)[1])) @ axes
        return Crop(x, y, max(2 * float((high - low).max()), 1), angle_rad)

    @cached_property
    def pixels_per_m(self) -> float:
        """Return the picture's scale at the hand's distance."""
        return spread(self.pixels) / spread(self.joints_m[:, :2])

    def distance_to(self, other: "Hand") -> float:
        """Return the mean distance between two hands' points, as a share of the larger crop's side."""
        return float(np.linalg.norm(self.pixels - other.pixels, axis=1).mean()) / max(self.crop.side, other.crop.side)


def angle_from_up_rad(direction: Numbers) -> float:
    """Return a direction's angle in the picture, clockwise from straight up."""
    return math.atan2(direction[0], -direction[1])


def spread(points: Numbers) -> float:
    """Return the root mean square distance of points from their centre. It is never quite zero."""
    return max(math.sqrt(points.var(axis=0).sum()), 1e-9)
