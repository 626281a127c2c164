"""Array types, and small functions on arrays."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Flags = NDArray[np.bool_]
type Levels = NDArray[np.float64]
type Integers = NDArray[np.int64]


def digest_of_arrays(*arrays: NDArray[Any]) -> str:
    """Their bytes are not joined, since an hour at 1 kHz is 29 MB for each."""
    hasher = hashlib.sha256()
    for each in arrays:
        hasher.update(np.ascontiguousarray(each).data)
    return hasher.hexdigest()


def runs_of(flags: Flags) -> Integers:
    """The first position and the end of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges.reshape(-1, 2)
