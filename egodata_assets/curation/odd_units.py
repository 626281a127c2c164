"""Finds the episodes of one dataset whose values are of another size than the rest's, as degrees among radians are."""

from collections.abc import Mapping

import numpy as np

from egodata_assets.core.arrays import Levels
from egodata_assets.curation.demonstrations import Demonstration

FEWEST_EPISODES = 3


def peaks_of(demonstration: Demonstration, key: str) -> Levels:
    """Return each column's largest size in the `state` or the `action`. A mean would hide an increment's."""
    peaks: Levels = np.abs(getattr(demonstration, key)[demonstration.valid]).max(axis=0, initial=0)
    return peaks


def size_ratios(peaks: Mapping[str, Levels]) -> dict[str, float]:
    """Return each episode's size over the usual one, or nothing if there is no usual one."""
    ratios = ratios_of(np.array(list(peaks.values())))
    return {} if ratios is None else dict(zip(peaks, ratios.tolist(), strict=True))


def ratios_of(peaks: Levels) -> Levels | None:
    """Return the same for a table with a row for each episode, or None."""
    if len(peaks) < FEWEST_EPISODES or not (is_used := np.median(peaks, axis=0) > 0).any():
        return None
    # Not the largest column, which may be a gripper with units of its own.
    sizes: Levels = np.quantile(peaks[:, is_used], 0.75, axis=1, method="lower")
    usual = np.quantile(sizes, 0.5, method="lower")
    return sizes / usual if usual else None


def describe_ratio(ratio: float) -> str:
    """Return a ratio as "57 times" or "1/57 of"."""
    return f"{ratio:.0f} times" if ratio > 1 else f"1/{1 / ratio:.0f} of"
