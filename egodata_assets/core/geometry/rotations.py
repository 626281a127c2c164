"""Rotations in any declared convention, as matrices and back. A row that is no rotation becomes NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.geometry import size_of

type Numbers = NDArray[np.float64]

UNIT_TOLERANCE = 0.01  # of a quaternion's length or a matrix's scale; two decimals of rounding stay within it


def _rotation() -> Any:
    from scipy.spatial.transform import Rotation  # half a second, which a lone video need not pay

    return Rotation


def _euler_axes(convention: str) -> str:
    _, kind, axes = convention.split("_")
    return axes.upper() if kind == "intrinsic" else axes


def to_matrices(rows: Numbers, convention: str, unit: str | None = None) -> Numbers:
    matrices, sound = np.full((len(rows), 3, 3), np.nan), (np.abs(rows) < 1e12).all(axis=1)
    sound[sound] = flaws_of(rows[sound], convention) <= UNIT_TOLERANCE
    if not (given := rows[sound]).size:
        return matrices
    if convention.startswith("quaternion"):
        found = _rotation().from_quat(given, scalar_first=convention.endswith("wxyz"))
    elif convention == "axis_angle":
        found = _rotation().from_rotvec(given, degrees=unit == "deg")
    elif convention.startswith("euler"):
        found = _rotation().from_euler(_euler_axes(convention), given, degrees=unit == "deg")
    else:
        found = _rotation().from_matrix(_stacked(given))
    matrices[sound] = found.as_matrix()
    return matrices


def flaws_of(rows: Numbers, convention: str) -> Numbers:
    """How far each row is from being a rotation. A reflection is far."""
    if convention.startswith("quaternion"):
        return np.asarray(np.abs(np.linalg.norm(rows, axis=1) - 1))
    if size_of(convention) == 3:
        return np.zeros(len(rows))
    matrices = _stacked(rows)
    skew = np.abs(matrices @ matrices.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)) / 2
    return np.asarray(np.where(np.linalg.det(matrices) < 0, 1, skew))


def _stacked(rows: Numbers) -> Numbers:
    """rot6d is a matrix's first two rows."""
    third = rows[:, 6:] if rows.shape[1] == 9 else np.cross(rows[:, :3], rows[:, 3:])
    return np.hstack([rows[:, :6], third]).reshape(-1, 3, 3)


def from_matrices(matrices: Numbers, convention: str) -> Numbers:
    """Angles are in radians, and a quaternion's w is never negative."""
    rows, sound = np.full((len(matrices), size_of(convention)), np.nan), np.isfinite(matrices).all(axis=(1, 2))
    if not sound.any():
        return rows
    found = _rotation().from_matrix(matrices[sound])
    if convention.startswith("quaternion"):
        rows[sound] = found.as_quat(canonical=True, scalar_first=convention.endswith("wxyz"))
    elif convention == "axis_angle":
        rows[sound] = found.as_rotvec()
    elif convention.startswith("euler"):
        rows[sound] = found.as_euler(_euler_axes(convention), suppress_warnings=True)
    else:
        rows[sound] = matrices[sound].reshape(-1, 9)[:, : rows.shape[1]]
    return rows


def names_of(convention: str) -> list[str]:
    if convention.startswith("quaternion"):
        return [f"q{axis}" for axis in convention[-4:]]
    if convention.startswith("euler"):
        return [f"angle{n}_{axis}" for n, axis in enumerate(convention[-3:], start=1)]
    if convention == "axis_angle":
        return [f"r{axis}" for axis in "xyz"]
    return [f"r{row}{column}" for row in range(3) for column in range(3)][: size_of(convention)]


def turns_between(before: Numbers, after: Numbers) -> Numbers:
    """As rotation vectors on the body's own axes."""
    return from_matrices(before.transpose(0, 2, 1) @ after, "axis_angle")


def slerp(before: Numbers, after: Numbers, shares: Numbers) -> Numbers:
    return before @ to_matrices(turns_between(before, after) * shares[:, None], "axis_angle")
