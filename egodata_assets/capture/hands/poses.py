"""One source's hands at each step, and the camera that they are given in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from egodata_assets.analyzers.hands.columns import POINTS, SIDES
from egodata_assets.core.arrays import Flags, Integers
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.framing import Framing, apply_affine
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.hands import HandSource


@dataclass(frozen=True)
class HandPoses:
    """What one source says of both hands. Each array is indexed by side and step, and is NaN where it has no value."""

    source: HandSource
    method: str
    origin: Origin
    looked: Flags  # it has an answer, which may be that there is no hand
    used_later: Flags  # that answer rests on later frames
    pixels: Numbers  # of each point, in the upright original
    joints: Numbers  # in metres about the wrist, along the upright camera's axes
    wrist: Numbers
    confidence: Numbers

    @classmethod
    def empty(cls, source: HandSource, method: str, steps: int, origin: Origin = Origin.ESTIMATE) -> Self:
        """Return poses with no answer on any step, to be filled in."""
        shape = (len(SIDES), steps)
        values = (np.full(shape + inner, np.nan) for inner in ((len(POINTS), 2), (len(POINTS), 3), (3,), ()))
        return cls(source, method, origin, np.zeros(shape, bool), np.zeros(shape, bool), *values)


@dataclass(frozen=True)
class HandCamera:
    """The camera whose picture the hands are in, and the frame that each step of the export shows."""

    framing: Framing
    frames: Integers  # -1 before its first
    times_ns: Integers

    @cached_property
    def turn(self) -> Numbers:
        """Return the rotation from the stored picture's camera frame to the upright one's."""
        turn = np.eye(3)
        turn[:2, :2] = self.framing.turn
        return turn

    @property
    def is_mirrored(self) -> bool:
        """Return whether the calibration shows the upright picture to be a mirror image of the scene."""
        lens = self.framing.lens
        return bool(lens and np.linalg.det(self.framing.to_upright[:2, :2] @ np.array(lens.matrix)[:, :2]) < 0)

    def to_export(self, pixels: Numbers) -> Numbers:
        """Map pixels of the upright original to those of the export."""
        return self.framing.to_export(self._stored(pixels))

    def rays(self, pixels: Numbers) -> Numbers:
        """Return the unit ray through each pixel of the upright original. The lens must be known."""
        assert self.framing.lens
        return lenses.unproject(self.framing.lens, self._stored(pixels)) @ self.turn.T

    def project(self, points: Numbers) -> Numbers:
        """Project points in the upright camera's frame into the upright original. The lens must be known."""
        assert self.framing.lens
        return apply_affine(self.framing.to_upright, lenses.project(self.framing.lens, points @ self.turn))

    def _stored(self, pixels: Numbers) -> Numbers:
        return apply_affine(np.linalg.inv(self.framing.to_upright), pixels)
