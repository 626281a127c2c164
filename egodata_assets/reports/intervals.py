"""How sure a share is."""

import math

_Z = 1.959964  # for 95%, on both sides


def wilson(hits: float, total: float) -> tuple[float, float]:
    """The 95% interval of a share. With no sample it could be anything."""
    if not total:
        return 0.0, 1.0
    middle, spread = hits + _Z**2 / 2, _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4)
    return max(0.0, (middle - spread) / (total + _Z**2)), min(1.0, (middle + spread) / (total + _Z**2))
