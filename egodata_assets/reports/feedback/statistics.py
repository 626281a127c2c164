"""One-sided tests of whether failures go with a suspect. Each counts only what is independent evidence of it."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import scipy  # its parts load when they are first used
from numpy.typing import NDArray

from egodata_assets.reports.intervals import wilson

type Numbers = NDArray[np.float64]
type Groups = NDArray[np.int64]

_LEAST_FREEDOM = 2
_ROUNDS = 6


def groups_of(labels: Iterable[Hashable]) -> Groups:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)


def means_in(groups: Groups, values: Numbers) -> Numbers:
    return np.asarray(np.bincount(groups, values) / np.bincount(groups).clip(1))


def within_strata(failed: Numbers, has: Numbers, strata: Groups, spread: float) -> float | None:
    """Fisher's exact test, summed over strata. It is weakened to match `spread`, the cells' `dispersion`."""
    chances, least, observed = np.ones(1), 0, 0
    counts = (np.bincount(strata, each).round().astype(int) for each in (np.ones(len(has)), has, failed, has * failed))
    is_compared = False
    for total, having, failures, both in zip(*counts, strict=True):
        if 0 < having < total:
            ways = np.arange(max(0, having + failures - total), min(having, failures) + 1)
            logs = _log_choose(having, ways) + _log_choose(total - having, failures - ways)
            chances = np.convolve(chances, scipy.special.softmax(logs))
            least, observed, is_compared = least + ways[0], observed + both, True
    if not is_compared:
        return None
    p = float(np.clip(chances[observed - least :].sum(), 1e-300, 1))
    return max(p, float(scipy.special.ndtr(scipy.special.ndtri(p) / np.sqrt(spread))))


def _log_choose(total: int, chosen: NDArray[np.int64]) -> Numbers:
    return np.asarray(
        scipy.special.gammaln(total + 1) - scipy.special.gammaln(chosen + 1) - scipy.special.gammaln(total - chosen + 1)
    )


def dispersion(failed: Numbers, cells: Groups, factors: Sequence[Groups]) -> float:
    """Pearson's, of the cells about a logistic fit of each factor's own effect. It is never taken to be under 1."""
    first, sizes, rates = np.unique(cells, return_index=True)[1], np.bincount(cells), means_in(cells, failed)
    design = _basis([row for each in factors for row in _indicators(each[first])])
    if not (freedom := len(first) - design.shape[1]):
        return 1.0
    fitted = (rates * sizes + 0.5) / (sizes + 1)
    for _ in range(_ROUNDS):
        variance = fitted * (1 - fitted)
        weighted, working = design.T * sizes * variance, scipy.special.logit(fitted) + (rates - fitted) / variance
        fitted = scipy.special.expit(design @ np.linalg.solve(weighted @ design, weighted @ working)).clip(0.001, 0.999)
    return max(1.0, float((sizes * (rates - fitted) ** 2 / (fitted * (1 - fitted))).sum()) / freedom)


def _indicators(groups: Groups) -> list[Numbers]:
    return list(np.equal.outer(np.unique(groups), groups).astype(float))


def _basis(columns: Sequence[Numbers]) -> Numbers:
    """Of all that they can add up to, however they overlap."""
    directions, strengths, _ = np.linalg.svd(np.column_stack(columns), full_matrices=False)
    return np.asarray(directions[:, strengths > 1e-8])


def between_units(
    failed: Numbers, exposure: Numbers, units: Groups, blocks: Sequence[Groups], given: Sequence[Numbers]
) -> float | None:
    """A random-effects regression of each unit's log odds of failure, with Knapp and Hartung's t.

    A unit counts once however many trials it has, as units differ for reasons of their own.
    """
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    if len(first) < _LEAST_FREEDOM + 2:
        return None
    sizes, rate = np.bincount(units), float(np.clip(failed.mean(), 0.01, 0.99))

    def log_odds(values: Numbers) -> Numbers:
        return np.asarray(scipy.special.logit((np.bincount(units, values) + rate) / (sizes + 1)))

    outcome, known = log_odds(failed), [np.ones(len(first)), *(means_in(units, each) for each in given)]
    for block in blocks:
        if (block == block[first][units]).all():
            known += _indicators(block[first])
        else:  # a unit spans several, and is set against what its own mix of them would give
            outcome = outcome - log_odds(means_in(block, failed)[block])
    basis, own = _basis(known), means_in(units, exposure)
    if (freedom := len(first) - basis.shape[1] - 1) < _LEAST_FREEDOM or np.ptp(own - basis @ (basis.T @ own)) < 1e-4:
        return None
    design, variances = np.column_stack([basis, own]), 1 / (sizes * rate * (1 - rate))

    def fit(weights: Numbers) -> tuple[Numbers, Numbers, float]:
        covariance = np.linalg.inv((design.T * weights) @ design)
        slopes = covariance @ (design.T @ (weights * outcome))
        return slopes, covariance, float(weights @ (outcome - design @ slopes) ** 2)

    _, covariance, misfit = fit(weights := 1 / variances)
    between = max(0.0, (misfit - freedom) / (weights.sum() - np.trace(covariance @ (design.T * weights**2) @ design)))
    slopes, covariance, misfit = fit(1 / (variances + between))
    return float(scipy.special.stdtr(freedom, -slopes[-1] / np.sqrt(covariance[-1, -1] * max(1.0, misfit / freedom))))


def clustered_interval(failed: Numbers, clusters: Groups) -> tuple[float, float]:
    """Wilson's, on as many independent trials as these are worth."""
    rate, count, effect = float(failed.mean()), len(set(clusters)), 1.0
    if count > 1 and 0 < rate < 1:
        squares = float((np.bincount(clusters, failed - rate) ** 2).sum()) * count / (count - 1)
        effect = max(1.0, squares / (len(failed) * rate * (1 - rate)))
    return wilson(rate * len(failed) / effect, len(failed) / effect)
