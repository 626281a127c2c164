"""What arrays hold, as one digest."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray


def digest_of_arrays(*arrays: NDArray[Any]) -> str:
    """Their bytes are not joined, since an hour at 1 kHz is 29 MB for each."""
    hasher = hashlib.sha256()
    for each in arrays:
        hasher.update(np.ascontiguousarray(each).data)
    return hasher.hexdigest()
