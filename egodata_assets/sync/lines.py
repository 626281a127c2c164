"""Fits offsets along a take with straight lines that share one drift and are separated by steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from egodata_assets.sync.traces import Numbers

_MIN_STEP_S = 0.01  # a smaller one is left in the residuals
_TYPICAL_DRIFT, _MAX_DRIFT = 100e-6, 2000e-6
_USEFUL_DRIFT_SIGMA = 50e-6


@dataclass(frozen=True)
class Line:
    """The offset of one stretch between clock steps, at the stretch's centre."""

    members: list[int]  # the points on it, in time order
    at_s: float
    offset_s: float
    sigma_s: float  # at its ends


@dataclass(frozen=True)
class Lines:
    """The fitted lines, and their common drift."""

    lines: list[Line]
    drift: float | None  # None where the points are too few, or too close in time, to show any

    def offset_at(self, line: Line, time_s: float) -> float:
        """Return a line's offset at a time, with the drift applied."""
        return line.offset_s + (self.drift or 0) * (time_s - line.at_s)


def fit_lines(times_s: Numbers, offsets_s: Numbers, sigmas_s: Numbers, runs: Sequence[int]) -> Lines:
    """Fit lines to offsets given in time order. Points of different `runs` never share a line."""
    groups = [
        part for group in _groups(times_s, offsets_s, sigmas_s, runs) for part in _split(group, times_s, offsets_s)
    ]
    weights = 1 / (sigmas_s**2 + np.median(sigmas_s) ** 2)  # keeps one point from dominating
    centres = [
        [np.average(values[group], weights=weights[group]) for values in (times_s, offsets_s)] for group in groups
    ]
    members = np.concatenate(groups)
    apart_s, rise_s = (
        np.concatenate([values[group] - centre[n] for group, centre in zip(groups, centres, strict=True)])
        for n, values in enumerate((times_s, offsets_s))
    )
    drift, uncertainty, spread = None, _TYPICAL_DRIFT, float((weights[members] * apart_s**2).sum())
    if (degrees_of_freedom := len(members) - len(groups) - 1) >= 0 and spread > 0:
        slope = float((weights[members] * apart_s * rise_s).sum()) / spread
        scatter = max(float((weights[members] * (rise_s - slope * apart_s) ** 2).sum()) / max(degrees_of_freedom, 1), 1)
        sigma = (scatter / spread) ** 0.5
        drift = slope if sigma <= _USEFUL_DRIFT_SIGMA or abs(slope) > 4 * sigma else None
        uncertainty = min(math.hypot(slope, sigma), 5 * _TYPICAL_DRIFT) if drift is None else sigma
    lines = [
        Line(
            group,
            float(at_s),
            float(offset_s),
            math.hypot(weights[group].sum() ** -0.5, uncertainty * np.ptp(times_s[group]) / 2),
        )
        for group, (at_s, offset_s) in zip(groups, centres, strict=True)
    ]
    return Lines(lines, drift)


def _split(group: list[int], times_s: Numbers, offsets_s: Numbers) -> list[list[int]]:
    """Split a group where two lines fit much better than one. Overlapping windows blur a small step into a ramp."""
    if len(group) < 6:
        return [group]
    times, offsets = times_s[group] - times_s[group].mean(), offsets_s[group] - offsets_s[group].mean()

    def fitted(at: int | None) -> tuple[float, float]:
        """Return the mean squared error and the step size for a step at point `at`, which is left out of the fit."""
        kept = np.arange(len(group)) != at
        design = np.column_stack(
            [np.ones(len(group)), times, np.arange(len(group)) > (len(group) if at is None else at)]
        )
        terms = np.linalg.lstsq(design[kept], offsets[kept])[0]
        return float(((design @ terms - offsets)[kept] ** 2).mean()), float(terms[2])

    rises = np.abs(offsets[3:] - offsets[:-3] - np.median(offsets[3:] - offsets[:-3]))
    likely = {int(n) + more for n in np.argsort(-rises)[:3] for more in (1, 2)} & {*range(2, len(group) - 2)}
    (error, size_s), at = min(((fitted(at), at) for at in likely), default=((0, 0), 0))
    if abs(size_s) < max(_MIN_STEP_S, 5 * error**0.5) or error > fitted(None)[0] / 2:
        return [group]
    return [*_split(group[:at], times_s, offsets_s), *_split(group[at + 1 :], times_s, offsets_s)]


def _groups(times_s: Numbers, offsets_s: Numbers, sigmas_s: Numbers, runs: Sequence[int]) -> list[list[int]]:
    apart_s, rises_s = np.diff(times_s), np.diff(offsets_s)
    slopes = rises_s[apart_s > 1] / apart_s[apart_s > 1]
    slope, uncertainty = (float(np.median(slopes)), _TYPICAL_DRIFT) if len(slopes) >= 5 else (0, _MAX_DRIFT)
    if len(slopes) >= 5:
        uncertainty += 3 * float(np.median(np.abs(slopes - slope))) / len(slopes) ** 0.5
    level_s = offsets_s - slope * times_s

    def agree(before: int, after: int) -> bool:
        allowed_s = max(_MIN_STEP_S, 5 * float(np.hypot(sigmas_s[before], sigmas_s[after])))
        allowed_s += uncertainty * (times_s[after] - times_s[before])
        return runs[before] == runs[after] and abs(level_s[after] - level_s[before]) <= allowed_s

    groups: list[list[int]] = [[0]]
    for before, after in pairwise(range(len(times_s))):
        if agree(before, after):
            groups[-1].append(after)
        elif len(groups) > 1 and len(groups[-1]) == 1 and agree(groups[-2][-1], after):
            groups[-2:] = [[*groups[-2], before, after]]  # a single outlier is a residual, not two steps
        else:
            groups.append([after])

    def straddles(n: int) -> bool:
        """Return whether a lone point lies between its neighbours' offsets, as a window containing a step does."""
        if not 0 < n < len(groups) - 1 or len(groups[n]) > 1 or runs[groups[n - 1][-1]] != runs[groups[n + 1][0]]:
            return False
        before, middle, after = level_s[[groups[n - 1][-1], groups[n][0], groups[n + 1][0]]]
        return bool(min(before, after) < middle < max(before, after))

    return [group for n, group in enumerate(groups) if not straddles(n)]
