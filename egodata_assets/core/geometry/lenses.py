"""Projection through a lens. A camera's x points right, y down and z forward. Pixel centres are at whole numbers."""

import numpy as np

from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.calibration import Lens

_ANGLES = np.linspace(0, 0.7 * np.pi, 1261)
_UNPROJECTED_WITHIN_PX = 1e-3


def project(lens: Lens, points: Numbers) -> Numbers:
    """Project points in the camera's frame to pixels. Beyond the angle where the model folds back, give NaN."""
    with np.errstate(all="ignore"):
        angles = np.arctan2(np.hypot(points[..., 0], points[..., 1]), points[..., 2])
        pixels = _distorted(lens, points) @ np.array(lens.matrix)[:, :2].T + np.array(lens.matrix)[:, 2]
        return np.where((angles <= _radii(lens)[0][-1])[..., None], pixels, np.nan)


def unproject(lens: Lens, pixels: Numbers) -> Numbers:
    """Return a unit ray for each pixel, by Newton's method, or NaN where no ray lands on it."""
    matrix, (angles, radii) = np.array(lens.matrix), _radii(lens)
    targets = (pixels - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(targets, axis=-1, keepdims=True)
        tilts = targets * np.interp(lengths, radii, angles) / np.maximum(lengths, 1e-12)
        for _ in range(6):
            errors = (projected := _distorted(lens, _rays(tilts))) - targets
            (a, c), (b, d) = (
                np.moveaxis(_distorted(lens, _rays(tilts + nudge)) - projected, -1, 0) / 1e-6
                for nudge in np.eye(2) * 1e-6
            )
            x, y = np.moveaxis(errors, -1, 0)
            tilts = tilts - np.stack([d * x - b * y, a * y - c * x], axis=-1) / (a * d - b * c)[..., None]
        rays = _rays(tilts)
        is_converged = np.linalg.norm(project(lens, rays) - pixels, axis=-1) <= _UNPROJECTED_WITHIN_PX
    return np.where(is_converged[..., None], rays, np.nan)


def transform_lens(lens: Lens, affine: Numbers, width: int, height: int, turn: Numbers | None = None) -> Lens:
    """Return the lens after `affine` moves the picture's pixels, and `turn` rotates the camera frame about z."""
    turn = np.eye(2) if turn is None else turn
    matrix = (affine @ np.vstack([lens.matrix, [0, 0, 1]]))[:2]
    matrix[:, :2] = matrix[:, :2] @ turn.T
    terms = np.array(lens.distortion)
    # The terms that are not radial are vectors in the picture's plane, as (x, y).
    vectors = {"radtan": [[3, 2]], "omni": [[4, 3]], "fisheye624": [[6, 7], [8, 10], [9, 11]]}
    for pair in vectors.get(lens.model, ()):
        terms[pair] = turn @ terms[pair]
    changes = {"width": width, "height": height, "matrix": (matrix + 0.0).tolist(), "distortion": terms.tolist()}
    return Lens.model_validate(lens.model_dump() | changes)


def ideal_lens(width: int, height: int, fov_deg: float, *, is_fisheye: bool) -> Lens:
    """Return the centred pinhole or equidistant lens that has this field of view across the picture's longer side."""
    half = np.radians(fov_deg) / 2
    focal = float(max(width, height) / 2 / (half if is_fisheye else np.tan(half)))
    matrix = ((focal, 0, (width - 1) / 2), (0, focal, (height - 1) / 2))
    if is_fisheye:
        return Lens(model="equidistant", width=width, height=height, matrix=matrix, distortion=(0, 0, 0, 0))
    return Lens(model="pinhole", width=width, height=height, matrix=matrix)


def central_focal_px(lens: Lens) -> float:
    """Return the pixels per radian on the optical axis."""
    near = project(lens, _rays(np.array([[0, 0], [1e-3, 0], [0, 1e-3]])))
    return float(np.linalg.norm(near[1:] - near[0], axis=1).mean()) / 1e-3


def _rays(tilts: Numbers) -> Numbers:
    """Return unit rays from tilts: 2D vectors whose length is the angle from the optical axis."""
    angles = np.linalg.norm(tilts, axis=-1, keepdims=True)
    return np.concatenate([tilts * np.sinc(angles / np.pi), np.cos(angles)], axis=-1)


def _radii(lens: Lens) -> tuple[Numbers, Numbers]:
    """Return angles from the axis and their normalized radii, up to where the radius stops growing."""
    with np.errstate(all="ignore"):
        tilts = np.outer(_ANGLES, [1, 0])
        radii = (_distorted(lens, _rays(tilts)) - _distorted(lens, _rays(-tilts)))[:, 0] / 2
        end = 1 + int(np.argmin(np.append(np.diff(radii) > 0, False)))
    return _ANGLES[:end], radii[:end]


def _distorted(lens: Lens, points: Numbers) -> Numbers:
    xy, z, terms = points[..., :2], points[..., 2:], np.array(lens.distortion)
    radius, distance = (np.linalg.norm(vectors, axis=-1, keepdims=True) for vectors in (xy, points))
    match lens.model:
        case "pinhole":
            return xy / z
        case "radtan":
            return _radial_tangential(xy / z, terms)
        case "omni":
            return _radial_tangential(xy / (z + terms[0] * distance), terms[1:])
        case "eucm":
            alpha, beta = terms
            return np.asarray(xy / (alpha * np.sqrt(beta * radius**2 + z**2) + (1 - alpha) * z))
        case "double_sphere":
            xi, alpha = terms
            return np.asarray(xy / (alpha * np.hypot(radius, xi * distance + z) + (1 - alpha) * (xi * distance + z)))
    angle = np.arctan2(radius, z)
    radial = xy / np.maximum(radius, 1e-300) * angle * _series(angle**2, terms[:6])
    if lens.model == "equidistant":
        return radial
    square = (radial**2).sum(axis=-1, keepdims=True)
    return np.asarray(radial + _tangential(radial, terms[6:8]) + square * terms[[8, 10]] + square**2 * terms[[9, 11]])


def _radial_tangential(xy: Numbers, terms: Numbers) -> Numbers:
    """Apply radial and tangential distortion, with terms in OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6."""
    terms, square = np.pad(terms, (0, 8 - len(terms))), (xy**2).sum(axis=-1, keepdims=True)
    return xy * _series(square, terms[[0, 1, 4]]) / _series(square, terms[5:]) + _tangential(xy, terms[[3, 2]])


def _series(square: Numbers, terms: Numbers) -> Numbers:
    return np.asarray(np.polynomial.polynomial.polyval(square, [1, *terms]))


def _tangential(xy: Numbers, vector: Numbers) -> Numbers:
    return np.asarray((xy**2).sum(axis=-1, keepdims=True) * vector + 2 * (xy @ vector)[..., None] * xy)
