"""Measures how much each episode adds to the better ones, so that the best share keeps its variety."""

from dataclasses import dataclass

import numpy as np

from egodata_assets.core.arrays import Integers, Levels
from egodata_assets.curation.scoring.cohort import Cohort

_POINTS = 8  # along an episode's path


@dataclass(frozen=True)
class Repeats:
    """A cohort's episodes in the order in which they best cover all that it shows."""

    places: Levels  # in that order, from 0 to 1
    nearest: Integers  # the most like episode that comes earlier, or -1
    distances: Levels  # to that one, over the usual distance between neighbours


def repeats_in(cohort: Cohort, penalties: Levels) -> Repeats:
    """Pick episodes one by one, each time the sound one that brings the most others closer to a picked one."""
    steps = cohort.starts[:, None] + np.linspace(0, cohort.lengths - 1, _POINTS).T.astype(int)
    paths = (cohort.state if cohort.state.size else cohort.action)[steps].clip(-3, 3).astype(np.float64)
    paths[:, 0] *= 2  # the scene that a policy will be given
    paths = paths.reshape(len(cohort), -1)
    lengths = np.square(paths).sum(axis=1)
    apart = np.maximum(lengths[:, None] + lengths - 2 * paths @ paths.T, 0)  # squared
    soundness = np.exp(-penalties)
    count = len(cohort)
    places, nearest, distances = np.full(count, -1.0), np.full(count, -1), np.zeros(count)
    covered, covered_by = np.full(count, apart.max() + 1e-9), np.full(count, -1)
    for place in range(count):
        gains = (np.maximum(covered - apart, 0) @ soundness + 1e-12) * soundness
        picked = int(np.where(places < 0, gains, -1).argmax())
        places[picked], nearest[picked], distances[picked] = place / count, covered_by[picked], covered[picked]
        covered_by[apart[picked] < covered] = picked
        covered = np.minimum(covered, apart[picked])
    neighbours = np.where(apart > 1e-3 * apart.mean(), apart, apart.max()).min(axis=1)
    return Repeats(places, nearest, np.sqrt(distances / (np.median(neighbours) + 1e-9)))
