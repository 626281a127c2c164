"""Converts actions between absolute and relative. Joints are rows of numbers, and poses are 4 by 4 matrices.

A relative pose is in its reference's own frame, so that rotations are composed and never subtracted. `Robot.poses_of`
and `solver.follow` convert between joints and poses.
"""

from typing import Literal

import numpy as np

from egodata_assets.core.geometry.rotations import Numbers, from_matrices, to_matrices
from egodata_assets.core.geometry.transforms import Transform

type Reference = Literal["current_state", "previous_target", "chunk_start"]


def to_relative(targets: Numbers, states: Numbers, reference: Reference) -> Numbers:
    """Express a chunk's absolute targets relative to a reference.

    `states` are the observations at each step. For `previous_target`, the first state precedes the first target.
    """
    references = {
        "current_state": states,
        "previous_target": np.concatenate([states[:1], targets[:-1]]),
        "chunk_start": states[:1],
    }[reference]
    return targets - references if targets.ndim == 2 else Transform("", "", references).inverse().matrix @ targets


def to_absolute(changes: Numbers, states: Numbers, reference: Reference) -> Numbers:
    """Turn a chunk's relative actions back into absolute targets. This undoes `to_relative`."""
    compose = np.add if changes.ndim == 2 else np.matmul
    if reference != "previous_target":
        return np.asarray(compose({"current_state": states, "chunk_start": states[:1]}[reference], changes))
    targets = [states[0]]
    for change in changes:
        targets.append(compose(targets[-1], change))
    return np.array(targets[1:])


def as_rows(poses: Numbers, convention: str) -> Numbers:
    """Convert poses to rows of position, followed by rotation in a convention."""
    return np.hstack([poses[:, :3, 3], from_matrices(poses[:, :3, :3], convention)])


def as_poses(rows: Numbers, convention: str, angle_unit: str = "rad") -> Numbers:
    """Convert rows of position and rotation to 4 by 4 poses."""
    return Transform.of("", "", to_matrices(rows[:, 3:], convention, angle_unit), rows[:, :3]).matrix
