"""Shapes are kept as shares of the upright picture, so that they outlast a new export size, crop or lens."""

from collections.abc import Sequence

import numpy as np

from egodata_assets.core.geometry.framing import BOX_OUTLINE, Framing, moved
from egodata_assets.core.geometry.rotations import Numbers

BOXED = ("box", "ellipse", "mask")  # whose points are two opposite corners


def in_export(framing: Framing, kind: str, shares: Sequence[float]) -> list[float]:
    """In its pixels, from the picture's top left corner."""
    upright = _spread(kind, shares) * framing.picture.upright_size - 0.5
    return _gathered(kind, framing.to_export(moved(np.linalg.inv(framing.to_upright), upright)) + 0.5, 3)


def from_export(framing: Framing, kind: str, pixels: Sequence[float]) -> list[float]:
    upright = moved(framing.to_upright, framing.from_export(_spread(kind, pixels) - 0.5)) + 0.5
    return _gathered(kind, upright / framing.picture.upright_size, 7)


def _spread(kind: str, values: Sequence[float]) -> Numbers:
    """A box's outline may bend."""
    points = np.array(values, float).reshape(-1, 2)
    return points[0] + BOX_OUTLINE * (points[1] - points[0]) if kind in BOXED else points


def _gathered(kind: str, points: Numbers, digits: int) -> list[float]:
    kept = np.array([np.fmin.reduce(points), np.fmax.reduce(points)]) if kind in BOXED else points
    return [float(each) for each in kept.round(digits).ravel()]
