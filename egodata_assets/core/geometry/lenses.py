"""Projection through a lens. A camera's x points right, y down and z forward. Pixel centres are at whole numbers."""

import numpy as np

from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.calibration import Lens

_ANGLES = np.linspace(0, 0.7 * np.pi, 1261)
_UNPROJECTED_WITHIN_PX = 1e-3


def project(lens: Lens, points: Numbers) -> Numbers:
    """A pixel for each point in the camera's frame. NaN beyond the angle at which the model folds back on itself."""
    with np.errstate(all="ignore"):
        angles = np.arctan2(np.hypot(points[..., 0], points[..., 1]), points[..., 2])
        pixels = _distorted(lens, points) @ np.array(lens.matrix)[:, :2].T + np.array(lens.matrix)[:, 2]
        return np.where((angles <= _radii(lens)[0][-1])[..., None], pixels, np.nan)


def unproject(lens: Lens, pixels: Numbers) -> Numbers:
    """A unit ray for each pixel, by Newton's method, or NaN where no ray lands on it."""
    matrix, (angles, radii) = np.array(lens.matrix), _radii(lens)
    wanted = (pixels - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(wanted, axis=-1, keepdims=True)
        leans = wanted * np.interp(lengths, radii, angles) / np.maximum(lengths, 1e-12)
        for _ in range(6):
            errors = (at := _distorted(lens, _rays(leans))) - wanted
            (a, c), (b, d) = (
                np.moveaxis(_distorted(lens, _rays(leans + e)) - at, -1, 0) / 1e-6 for e in np.eye(2) * 1e-6
            )
            x, y = np.moveaxis(errors, -1, 0)
            leans = leans - np.stack([d * x - b * y, a * y - c * x], axis=-1) / (a * d - b * c)[..., None]
        rays = _rays(leans)
        lands = np.linalg.norm(project(lens, rays) - pixels, axis=-1) <= _UNPROJECTED_WITHIN_PX
    return np.where(lands[..., None], rays, np.nan)


def redrawn(lens: Lens, affine: Numbers, width: int, height: int, turn: Numbers | None = None) -> Lens:
    """The lens of a picture whose pixels `affine` has moved, for a camera frame that `turn` turns about its z."""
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


def central_focal_px(lens: Lens) -> float:
    """Pixels a radian, on the axis."""
    near = project(lens, _rays(np.array([[0, 0], [1e-3, 0], [0, 1e-3]])))
    return float(np.linalg.norm(near[1:] - near[0], axis=1).mean()) / 1e-3


def _rays(leans: Numbers) -> Numbers:
    angles = np.linalg.norm(leans, axis=-1, keepdims=True)
    return np.concatenate([leans * np.sinc(angles / np.pi), np.cos(angles)], axis=-1)


def _radii(lens: Lens) -> tuple[Numbers, Numbers]:
    """Angles from the axis and how far out each lands, for as long as that grows."""
    with np.errstate(all="ignore"):
        leans = np.outer(_ANGLES, [1, 0])
        radii = (_distorted(lens, _rays(leans)) - _distorted(lens, _rays(-leans)))[:, 0] / 2
        end = 1 + int(np.argmin(np.append(np.diff(radii) > 0, False)))
    return _ANGLES[:end], radii[:end]


def _distorted(lens: Lens, points: Numbers) -> Numbers:
    across, z, terms = points[..., :2], points[..., 2:], np.array(lens.distortion)
    side, reach = (np.linalg.norm(each, axis=-1, keepdims=True) for each in (across, points))
    match lens.model:
        case "pinhole":
            return across / z
        case "radtan":
            return _radial_tangential(across / z, terms)
        case "omni":
            return _radial_tangential(across / (z + terms[0] * reach), terms[1:])
        case "eucm":
            alpha, beta = terms
            return np.asarray(across / (alpha * np.sqrt(beta * side**2 + z**2) + (1 - alpha) * z))
        case "double_sphere":
            xi, alpha = terms
            return np.asarray(across / (alpha * np.hypot(side, xi * reach + z) + (1 - alpha) * (xi * reach + z)))
    angle = np.arctan2(side, z)
    bent = across / np.maximum(side, 1e-300) * angle * _series(angle**2, terms[:6])
    if lens.model == "equidistant":
        return bent
    square = (bent**2).sum(axis=-1, keepdims=True)
    return np.asarray(bent + _tangential(bent, terms[6:8]) + square * terms[[8, 10]] + square**2 * terms[[9, 11]])


def _radial_tangential(flat: Numbers, terms: Numbers) -> Numbers:
    """In OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6."""
    terms, square = np.pad(terms, (0, 8 - len(terms))), (flat**2).sum(axis=-1, keepdims=True)
    return flat * _series(square, terms[[0, 1, 4]]) / _series(square, terms[5:]) + _tangential(flat, terms[[3, 2]])


def _series(square: Numbers, terms: Numbers) -> Numbers:
    return np.asarray(np.polynomial.polynomial.polyval(square, [1, *terms]))


def _tangential(flat: Numbers, vector: Numbers) -> Numbers:
    return np.asarray((flat**2).sum(axis=-1, keepdims=True) * vector + 2 * (flat @ vector)[..., None] * flat)
