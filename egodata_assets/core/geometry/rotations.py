"""Converts rotations between any declared convention and matrices. An invalid rotation becomes NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.geometry import size_of

type Numbers = NDArray[np.float64]

UNIT_TOLERANCE = 0.01  # of a quaternion's length or a matrix's scale; two decimals of rounding stay within it


def _rotation_class() -> Any:
    from scipy.spatial.transform import Rotation  # takes half a second, which plain video can skip

    return Rotation


def _euler_axes(convention: str) -> str:
    _, kind, axes = convention.split("_")
    return axes.upper() if kind == "intrinsic" else axes


def to_matrices(rows: Numbers, convention: str, unit: str | None = None) -> Numbers:
    """Convert rows in a convention to 3 by 3 matrices. Angles are in radians unless `unit` is "deg"."""
    matrices, is_valid = np.full((len(rows), 3, 3), np.nan), (np.abs(rows) < 1e12).all(axis=1)
    is_valid[is_valid] = rotation_errors(rows[is_valid], convention) <= UNIT_TOLERANCE
    if not (valid_rows := rows[is_valid]).size:
        return matrices
    if convention.startswith("quaternion"):
        rotations = _rotation_class().from_quat(valid_rows, scalar_first=convention.endswith("wxyz"))
    elif convention == "axis_angle":
        rotations = _rotation_class().from_rotvec(valid_rows, degrees=unit == "deg")
    elif convention.startswith("euler"):
        rotations = _rotation_class().from_euler(_euler_axes(convention), valid_rows, degrees=unit == "deg")
    else:
        rotations = _rotation_class().from_matrix(_as_matrices(valid_rows))
    matrices[is_valid] = rotations.as_matrix()
    return matrices


def rotation_errors(rows: Numbers, convention: str) -> Numbers:
    """Return how far each row is from a valid rotation. A reflection gets 1."""
    if convention.startswith("quaternion"):
        return np.asarray(np.abs(np.linalg.norm(rows, axis=1) - 1))
    if size_of(convention) == 3:
        return np.zeros(len(rows))
    matrices = _as_matrices(rows)
    skew = np.abs(matrices @ matrices.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)) / 2
    return np.asarray(np.where(np.linalg.det(matrices) < 0, 1, skew))


def _as_matrices(rows: Numbers) -> Numbers:
    """Reshape rows of 9 numbers into matrices. A rot6d row has the first two rows, and gets their cross product."""
    third = rows[:, 6:] if rows.shape[1] == 9 else np.cross(rows[:, :3], rows[:, 3:])
    return np.hstack([rows[:, :6], third]).reshape(-1, 3, 3)


def from_matrices(matrices: Numbers, convention: str) -> Numbers:
    """Convert matrices to rows in a convention. Angles are in radians, and a quaternion's w is never negative."""
    rows, is_valid = np.full((len(matrices), size_of(convention)), np.nan), np.isfinite(matrices).all(axis=(1, 2))
    if not is_valid.any():
        return rows
    rotations = _rotation_class().from_matrix(matrices[is_valid])
    if convention.startswith("quaternion"):
        rows[is_valid] = rotations.as_quat(canonical=True, scalar_first=convention.endswith("wxyz"))
    elif convention == "axis_angle":
        rows[is_valid] = rotations.as_rotvec()
    elif convention.startswith("euler"):
        rows[is_valid] = rotations.as_euler(_euler_axes(convention), suppress_warnings=True)
    else:
        rows[is_valid] = matrices[is_valid].reshape(-1, 9)[:, : rows.shape[1]]
    return rows


def names_of(convention: str) -> list[str]:
    """Return the names of a convention's components, such as `qw` or `rx`."""
    if convention.startswith("quaternion"):
        return [f"q{axis}" for axis in convention[-4:]]
    if convention.startswith("euler"):
        return [f"angle{n}_{axis}" for n, axis in enumerate(convention[-3:], start=1)]
    if convention == "axis_angle":
        return [f"r{axis}" for axis in "xyz"]
    return [f"r{row}{column}" for row in range(3) for column in range(3)][: size_of(convention)]


def turns_between(before: Numbers, after: Numbers) -> Numbers:
    """Return the rotation vectors from `before` to `after`, on the body's own axes."""
    return from_matrices(before.transpose(0, 2, 1) @ after, "axis_angle")


def slerp(before: Numbers, after: Numbers, shares: Numbers) -> Numbers:
    """Interpolate between pairs of rotation matrices, by shares from 0 to 1."""
    return before @ to_matrices(turns_between(before, after) * shares[:, None], "axis_angle")
