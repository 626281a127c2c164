"""Converts shapes between export pixels and shares of the upright image, which survive a new size or crop."""

from collections.abc import Sequence

import numpy as np

from egodata_assets.core.geometry.framing import BOX_OUTLINE, Framing, apply_affine
from egodata_assets.core.geometry.rotations import Numbers

BOXED = ("box", "ellipse", "mask")  # whose points are two opposite corners


def in_export(framing: Framing, kind: str, shares: Sequence[float]) -> list[float]:
    """Convert a shape from shares of the upright image to export pixels, from the top left corner."""
    upright = _as_points(kind, shares) * framing.picture.upright_size - 0.5
    return _as_values(kind, framing.to_export(apply_affine(np.linalg.inv(framing.to_upright), upright)) + 0.5, 3)


def from_export(framing: Framing, kind: str, pixels: Sequence[float]) -> list[float]:
    """Convert a shape from export pixels to shares of the upright image."""
    upright = apply_affine(framing.to_upright, framing.from_export(_as_points(kind, pixels) - 0.5)) + 0.5
    return _as_values(kind, upright / framing.picture.upright_size, 7)


def _as_points(kind: str, values: Sequence[float]) -> Numbers:
    """Return a shape's points. A box gives points along its whole outline, since a lens can bend that."""
    points = np.array(values, float).reshape(-1, 2)
    return points[0] + BOX_OUTLINE * (points[1] - points[0]) if kind in BOXED else points


def _as_values(kind: str, points: Numbers, digits: int) -> list[float]:
    kept = np.array([np.fmin.reduce(points), np.fmax.reduce(points)]) if kind in BOXED else points
    return [float(value) for value in kept.round(digits).ravel()]
