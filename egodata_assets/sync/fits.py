"""Fits a clock's mapping to the master clock, from two signals or from stated pairs of times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from egodata_assets.core.records.sync import ClockFit, ClockSegment, ClockStep, Matrix, Residuals, Window
from egodata_assets.core.records.time import NS_PER_S, Interval
from egodata_assets.sync.clock import DeviceClock, Integers
from egodata_assets.sync.lines import fit_lines
from egodata_assets.sync.matching import Match, Matcher
from egodata_assets.sync.search import NoMatchError, StepLocation, locate_step, match_along_take
from egodata_assets.sync.traces import Numbers

_PAIRS_WINDOW_S = 2
_FEW_WINDOWS = 4


@dataclass(frozen=True)
class _Point:
    start_s: float
    end_s: float
    at_s: float
    offset_s: float
    sigma_s: float
    fit: float | None = None
    turn: Matrix | None = None
    parts_s: tuple[float, ...] = ()


def fit_signals(
    matcher: Matcher, clock: DeviceClock, turn_of: Callable[[Match], Matrix | None] | None = None
) -> ClockFit:
    """Fit a mapping by matching two signals. If they do not match, the fit has no pieces and says `why_not`.

    The reference must be on the master clock, and the other signal in the seconds of `clock`.
    """
    try:
        search = match_along_take(matcher)
    except NoMatchError as error:
        return ClockFit(method=matcher.method.name, why_not=str(error))
    matches = search.matches
    points = [
        _Point(
            match.start_s,
            match.end_s,
            match.at_s,
            match.offset_s,
            match.sigma_s,
            round(match.fit, 3),
            turn_of and turn_of(match),
            match.parts_s,
        )
        for match in matches
    ]
    fit = _fit(matcher.method.name, points, clock, lambda a, b: locate_step(search.matcher, matches[a], matches[b]))
    misfits: list[Interval] = []
    for misfit in (_interval(*window) for window in search.misfits):
        if misfits and misfits[-1].end_ns >= misfit.start_ns:
            misfits[-1] = Interval(start_ns=misfits[-1].start_ns, end_ns=misfit.end_ns)
        elif not any(misfit.overlaps(step.stretch) for step in fit.steps):
            misfits.append(misfit)
    return fit.model_copy(update={"misfits": tuple(misfits)})


def fit_pairs(method: str, own_ns: Integers, runs: Integers, master_ns: Integers) -> ClockFit:
    """Fit a mapping to paired timestamps, using each window's median so that message jitter is ignored."""
    clock, order = DeviceClock.of(own_ns, runs), np.argsort(master_ns, kind="stable")
    own_s, master_s = clock.seconds(own_ns, runs)[order], master_ns[order] / NS_PER_S
    offsets_s = own_s - master_s
    rises_s = np.diff(offsets_s)
    noise_s = max(float(np.median(np.abs(rises_s - np.median(rises_s)))) if len(rises_s) > 2 else 0, 1e-6)
    cuts = np.flatnonzero((np.diff(master_s // _PAIRS_WINDOW_S) != 0) | (np.diff(runs[order]) != 0)) + 1
    groups = np.split(np.arange(len(order)), cuts)
    points = [
        _Point(
            float(master_s[group[0]]),
            float(master_s[group[-1]]),
            float(np.median(master_s[group])),
            float(np.median(offsets_s[group])),
            1.5 * noise_s / len(group) ** 0.5,
        )
        for group in groups
    ]

    def border(before: int, after: int) -> StepLocation:
        between = np.arange(groups[before][0], groups[after][-1] + 1)
        errors_s = [np.abs(offsets_s[between] - points[side].offset_s) for side in (before, after)]
        last = between[np.argmin(np.cumsum(errors_s[0] - errors_s[1])[:-1])]
        earliest_s, latest_s = own_s[last : last + 2].tolist()
        return StepLocation((earliest_s + latest_s) / 2, earliest_s, latest_s)

    return _fit(method, points, clock, border)


def _fit(
    method: str, points: Sequence[_Point], clock: DeviceClock, border_of: Callable[[int, int], StepLocation]
) -> ClockFit:
    runs = [clock.run_at(point.at_s + point.offset_s) for point in points]
    times_s, offsets_s, sigmas_s = np.array([(p.at_s, p.offset_s, p.sigma_s) for p in points]).T
    fitted = fit_lines(times_s, offsets_s, sigmas_s, runs)
    steps, starts_ns = [], list[int | None]([None])
    for before, after in pairwise(fitted.lines):
        last, first = before.members[-1], after.members[0]
        border = border_of(last, first)
        ends_s = border.earliest_s - points[last].offset_s, border.latest_s - points[first].offset_s
        at_s = sum(ends_s) / 2
        was_ns, is_ns = (
            clock.stamp_ns(at_s + fitted.offset_at(line, at_s), runs[line.members[0]]) for line in (before, after)
        )
        stretch = _interval(min(ends_s), max(ends_s))
        steps.append(ClockStep(at_ns=_ns(at_s), size_s=(is_ns - was_ns) / NS_PER_S, stretch=stretch))
        starts_ns.append(clock.stamp_ns(border.at_s, runs[first]) if runs[first] == runs[last] else None)
    pieces = [
        ClockSegment(
            run=runs[line.members[0]],
            from_ns=from_ns,
            own_ns=clock.stamp_ns(line.at_s + line.offset_s, runs[line.members[0]]),
            master_ns=_ns(line.at_s),
            sigma_s=line.sigma_s,
        )
        for line, from_ns in zip(fitted.lines, starts_ns, strict=True)
    ]
    windows, errors_s = [], []
    for number, line in enumerate(fitted.lines):
        for point in (points[member] for member in line.members):
            residual_s = point.offset_s - fitted.offset_at(line, point.at_s)
            # A line through so few windows has almost no residual, so their thirds are judged instead.
            errors_s += [residual_s + part for part in (len(points) < _FEW_WINDOWS and point.parts_s) or [0]]
            windows.append(
                Window(
                    span=_interval(point.start_s, point.end_s),
                    at_ns=_ns(point.at_s),
                    piece=number,
                    offset_s=point.offset_s,
                    residual_s=residual_s,
                    sigma_s=point.sigma_s,
                    fit=point.fit,
                    turn=point.turn,
                )
            )
    return ClockFit(
        method=method,
        pieces=tuple(pieces),
        drift_ppm=None if fitted.drift is None else round(fitted.drift * 1e6, 3),
        windows=tuple(windows),
        steps=tuple(steps),
        residuals=Residuals.of(np.array(errors_s)) if len(errors_s) > 2 else None,
    )


def offsets_at(fit: ClockFit, times_ns: Integers) -> Numbers:
    """Return how much later the other signal is at these times. Both must already be on the master clock."""
    numbers = np.searchsorted([step.at_ns for step in fit.steps], times_ns)
    own_ns, master_ns = np.array([(piece.own_ns, piece.master_ns) for piece in fit.pieces])[numbers].T
    return np.asarray((own_ns - master_ns + (times_ns - master_ns) * (fit.drift_ppm or 0) / 1e6) / NS_PER_S)


def _ns(seconds: float) -> int:
    return round(seconds * NS_PER_S)


def _interval(start_s: float, end_s: float) -> Interval:
    return Interval(start_ns=_ns(start_s), end_ns=max(_ns(end_s), _ns(start_s) + 1))
