"""Confidence intervals for proportions."""

import math

_Z = 1.959964  # two-sided 95%


def wilson_interval(successes: float, total: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a proportion, or 0 to 1 if there is no sample."""
    if not total:
        return 0.0, 1.0
    middle, spread = successes + _Z**2 / 2, _Z * math.sqrt(successes * (total - successes) / total + _Z**2 / 4)
    return max(0.0, (middle - spread) / (total + _Z**2)), min(1.0, (middle + spread) / (total + _Z**2))
