"""Array types, and small functions on arrays."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Flags = NDArray[np.bool_]
type Levels = NDArray[np.float64]
type Integers = NDArray[np.int64]


def digest_of_arrays(*arrays: NDArray[Any]) -> str:
    """Return the SHA-256 of the arrays' bytes, without joining them in memory."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()


def runs_of(flags: Flags) -> Integers:
    """Return a row of (start, exclusive end) for each run of True."""
    padded = np.concatenate(([False], flags, [False]))
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)
