"""One-sided tests of whether failures are associated with a suspect, counting only independent evidence."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import scipy  # its parts load when they are first used
from numpy.typing import NDArray

from egodata_assets.reports.intervals import wilson_interval

type Numbers = NDArray[np.float64]
type Groups = NDArray[np.int64]

_MIN_DEGREES_OF_FREEDOM = 2
_FIT_ITERATIONS = 6


def groups_of(labels: Iterable[Hashable]) -> Groups:
    """Number the labels from 0, giving equal labels the same number."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)


def means_in(groups: Groups, values: Numbers) -> Numbers:
    """Return the mean of `values` in each group."""
    return np.asarray(np.bincount(groups, values) / np.bincount(groups).clip(1))


def within_strata(failed: Numbers, exposure: Numbers, strata: Groups, overdispersion: float) -> float | None:
    """Return the p-value of Fisher's exact test summed over strata, or None if no stratum has both sides.

    The p-value is raised to allow for `overdispersion`, which `dispersion` estimates.
    """
    distribution, minimum, observed = np.ones(1), 0, 0
    counts = (
        np.bincount(strata, weights).round().astype(int)
        for weights in (np.ones(len(exposure)), exposure, failed, exposure * failed)
    )
    is_compared = False
    for total, exposed, failures, both in zip(*counts, strict=True):
        if 0 < exposed < total:
            possible = np.arange(max(0, exposed + failures - total), min(exposed, failures) + 1)
            logs = _log_choose(exposed, possible) + _log_choose(total - exposed, failures - possible)
            distribution = np.convolve(distribution, scipy.special.softmax(logs))
            minimum, observed, is_compared = minimum + possible[0], observed + both, True
    if not is_compared:
        return None
    p = float(np.clip(distribution[observed - minimum :].sum(), 1e-300, 1))
    return max(p, float(scipy.special.ndtr(scipy.special.ndtri(p) / np.sqrt(overdispersion))))


def _log_choose(total: int, chosen: NDArray[np.int64]) -> Numbers:
    return np.asarray(
        scipy.special.gammaln(total + 1) - scipy.special.gammaln(chosen + 1) - scipy.special.gammaln(total - chosen + 1)
    )


def dispersion(failed: Numbers, cells: Groups, factors: Sequence[Groups]) -> float:
    """Return Pearson's dispersion of the cells about a logistic fit of the factors' main effects, at least 1."""
    first, sizes, rates = np.unique(cells, return_index=True)[1], np.bincount(cells), means_in(cells, failed)
    design = _basis([row for factor in factors for row in _indicators(factor[first])])
    if not (freedom := len(first) - design.shape[1]):
        return 1.0
    fitted = (rates * sizes + 0.5) / (sizes + 1)
    for _ in range(_FIT_ITERATIONS):
        variance = fitted * (1 - fitted)
        weighted, working = design.T * sizes * variance, scipy.special.logit(fitted) + (rates - fitted) / variance
        fitted = scipy.special.expit(design @ np.linalg.solve(weighted @ design, weighted @ working)).clip(0.001, 0.999)
    return max(1.0, float((sizes * (rates - fitted) ** 2 / (fitted * (1 - fitted))).sum()) / freedom)


def _indicators(groups: Groups) -> list[Numbers]:
    return list(np.equal.outer(np.unique(groups), groups).astype(float))


def _basis(columns: Sequence[Numbers]) -> Numbers:
    """Return an orthonormal basis for the span of the columns, which may be dependent."""
    directions, singular_values, _ = np.linalg.svd(np.column_stack(columns), full_matrices=False)
    return np.asarray(directions[:, singular_values > 1e-8])


def between_units(
    failed: Numbers, exposure: Numbers, units: Groups, blocks: Sequence[Groups], given: Sequence[Numbers]
) -> float | None:
    """Return the p-value of a random-effects regression on each unit's log odds of failure, or None if untestable.

    It uses Knapp and Hartung's t. The unit is the observation however many trials it has, since units differ for
    reasons of their own.
    """
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    if len(first) < _MIN_DEGREES_OF_FREEDOM + 2:
        return None
    sizes, rate = np.bincount(units), float(np.clip(failed.mean(), 0.01, 0.99))

    def log_odds(values: Numbers) -> Numbers:
        return np.asarray(scipy.special.logit((np.bincount(units, values) + rate) / (sizes + 1)))

    outcome, covariates = log_odds(failed), [np.ones(len(first)), *(means_in(units, covariate) for covariate in given)]
    for block in blocks:
        if (block == block[first][units]).all():
            covariates += _indicators(block[first])
        else:  # a unit spans several blocks, so subtract what its mix of them predicts
            outcome = outcome - log_odds(means_in(block, failed)[block])
    basis, unit_exposure = _basis(covariates), means_in(units, exposure)
    if (freedom := len(first) - basis.shape[1] - 1) < _MIN_DEGREES_OF_FREEDOM or np.ptp(
        unit_exposure - basis @ (basis.T @ unit_exposure)
    ) < 1e-4:
        return None
    design, variances = np.column_stack([basis, unit_exposure]), 1 / (sizes * rate * (1 - rate))

    def fit(weights: Numbers) -> tuple[Numbers, Numbers, float]:
        covariance = np.linalg.inv((design.T * weights) @ design)
        slopes = covariance @ (design.T @ (weights * outcome))
        return slopes, covariance, float(weights @ (outcome - design @ slopes) ** 2)

    _, covariance, misfit = fit(weights := 1 / variances)
    between = max(0.0, (misfit - freedom) / (weights.sum() - np.trace(covariance @ (design.T * weights**2) @ design)))
    slopes, covariance, misfit = fit(1 / (variances + between))
    return float(scipy.special.stdtr(freedom, -slopes[-1] / np.sqrt(covariance[-1, -1] * max(1.0, misfit / freedom))))


def clustered_interval(failed: Numbers, clusters: Groups) -> tuple[float, float]:
    """Return Wilson's interval for the failure rate, with the sample size reduced by the design effect."""
    rate, count, design_effect = float(failed.mean()), len(set(clusters)), 1.0
    if count > 1 and 0 < rate < 1:
        squares = float((np.bincount(clusters, failed - rate) ** 2).sum()) * count / (count - 1)
        design_effect = max(1.0, squares / (len(failed) * rate * (1 - rate)))
    return wilson_interval(rate * len(failed) / design_effect, len(failed) / design_effect)
