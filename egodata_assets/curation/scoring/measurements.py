"""One measure of every episode in a cohort, and how far each lies from what the trusted ones show."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.arrays import Integers, Levels


@dataclass(frozen=True)
class Measurement:
    """A measure, with one entry for each episode."""

    name: str
    values: Levels
    excess: Levels  # in standard deviations of the trusted episodes, on the side that is worse
    steps: Integers  # the moment to look at
    describe: Callable[[int], str]  # an episode's value in plain words
    lasting_excess: Levels | None = None  # the same for its median step, which a short slip does not change


def usual(values: NDArray[Any], trust: Levels, quantile: float = 0.5) -> Levels:
    """Return a quantile over the episodes, which are the first axis, each weighted by its trust."""
    order = np.argsort(values, axis=0, kind="stable")
    reached = np.cumsum(trust[order], axis=0) >= quantile * trust.sum() * (1 - 1e-9)
    chosen = np.take_along_axis(order, reached.argmax(axis=0)[None], axis=0)
    result: Levels = np.take_along_axis(values, chosen, axis=0)[0].astype(np.float64)
    return result


def excess_of(values: NDArray[Any], trust: Levels, least_spread: float) -> Levels:
    """Return how far each value lies above the usual ones.

    The spread is taken mostly from the better side, which spoiled episodes do not reach even if they are half of all.
    """
    low, centre, high = (usual(values, trust, quantile) for quantile in (0.1, 0.45, 0.75))
    below, above = (centre - low) / 1.16, (high - centre) / 0.8
    spread = np.hypot(np.minimum((below + above) / 2, 1.5 * below), least_spread)
    excess: Levels = (values - centre) / spread
    return excess
