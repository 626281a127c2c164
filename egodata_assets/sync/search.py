"""Matches windows along a whole take, and locates clock steps between them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from egodata_assets.sync.matching import Match, Matcher, MatchFailure
from egodata_assets.sync.traces import Numbers

type Window = tuple[float, float]

_WIDE_SEARCHES = 12  # other windows are searched only near these results, which keeps the cost linear
_NEAR_S, _MAX_DRIFT = 6, 0.002
_SHORT_WINDOW_S, _CLOSER_SEARCHES = 2, 200
_BRIEF_S, _BRIEF_SHARE = 2.5, 0.55  # brief events count for less, since any two single bumps look alike
_QUICK_GAINS = (0.8, 1.25)
_SMOOTHED = "fast motion is damped in one of the signals, as by image stabilisation"


class NoMatchError(Exception):
    """Two signals match at no offset. The message says why."""


@dataclass(frozen=True)
class Search:
    """The windows in which two signals match, and those in which they contradict each other."""

    matcher: Matcher  # with the settings that found the matches
    matches: list[Match]  # in time order
    misfits: list[Window]  # both signals are active there, but fit at no offset


def match_along_take(matcher: Matcher) -> Search:
    """Match two signals window by window, or raise `NoMatchError`.

    If no window matches, longer windows are tried, and then slower motion.
    """
    doubts: list[MatchFailure] = []
    slow = replace(matcher, method=replace(matcher.method, memory=matcher.method.memory / 3))
    matchers = (matcher, slow) if 0 < matcher.method.memory < 1 else (matcher,)
    for variant, length_s in product(matchers, (matcher.method.window_s, 4 * matcher.method.window_s)):
        windows = _windows(variant, length_s)
        if length_s > matcher.method.window_s and windows == _windows(variant, matcher.method.window_s):
            continue
        results = _match_windows(variant, windows)
        candidates = sorted((result for result in results if isinstance(result, Match)), key=lambda match: match.at_s)
        doubts += [result if isinstance(result, MatchFailure) else MatchFailure.PLAIN for result in results]
        needed = matcher.method.enough_evidence * (1 if len(windows) <= 3 else 1.5)  # more windows, more false matches
        if matches := [match for n, match in enumerate(candidates) if _support(variant, candidates, n) >= needed]:
            gain = float(np.median([match.quick_gain for match in matches]))
            is_even = not matcher.method.same_at_all_speeds or _QUICK_GAINS[0] <= gain <= _QUICK_GAINS[1]
            if not is_even:
                raise NoMatchError(_SMOOTHED)
            return _check_short_windows(variant, matches)
    informative: list[MatchFailure] = [doubt for doubt in doubts if doubt is not MatchFailure.SHORT]
    raise NoMatchError(str(max(MatchFailure, key=informative.count)))


def _check_short_windows(matcher: Matcher, matches: list[Match]) -> Search:
    """Test each short window at its neighbours' offset, since a long window averages a brief fault away."""
    times_s, agreeing, dissenting, misfits = [match.at_s for match in matches], [], list[Match](), list[Window]()
    for window in _windows(matcher, _SHORT_WINDOW_S):
        after = int(np.searchsorted(times_s, sum(window) / 2))
        neighbours = matches[max(after - 1, 0) : after + 1]
        # A window that fits either neighbour is fine: a step between two matches is located later.
        if not any(_fits_badly(matcher, neighbour, window, neighbour.offset_s) is False for neighbour in neighbours):
            nearest = min(neighbours, key=lambda match: abs(match.at_s - sum(window) / 2))
            is_bad = _fits_badly(matcher, nearest, window, nearest.offset_s)
            if not is_bad and not _is_in_a_hole(matcher, window, nearest.offset_s):
                continue
            has_budget = len(dissenting) + len(misfits) < _CLOSER_SEARCHES
            rematch = (
                matcher.match(*window, nearest.offset_s, matcher.method.reach_s or _NEAR_S) if has_budget else None
            )
            if not isinstance(rematch, Match) or _fits_badly(matcher, nearest, window, rematch.offset_s) is not False:
                misfits += [window] if is_bad else []
            elif abs(rematch.offset_s - nearest.offset_s) > matcher.bin_s / 2:
                dissenting.append(rematch)
        else:
            agreeing.append((window, neighbours))

    def touches(start_s: float, end_s: float, others: list[Match]) -> bool:
        return any(start_s < other.end_s - 1e-6 and other.start_s < end_s - 1e-6 for other in others)

    outvoting = [match for match in matches if touches(match.start_s, match.end_s, dissenting)]
    replacements = (
        matcher.match(*window, neighbours[0].offset_s, _NEAR_S / 6)
        for window, neighbours in agreeing
        if touches(*window, outvoting) and not touches(*window, dissenting)
    )
    kept = [match for match in matches if not any(match is other for other in outvoting)]
    kept += [result for result in replacements if isinstance(result, Match)]
    all_matches = sorted([*(kept or matches), *dissenting], key=lambda match: match.at_s)
    return Search(matcher, all_matches, [window for window in misfits if not touches(*window, dissenting)])


def _is_in_a_hole(matcher: Matcher, window: Window, offset_s: float) -> bool:
    """Return whether the other signal is missing for most of the window, as after its clock jumps forward."""
    edges_s, ends_s = matcher.other.edges_s, np.add(window, offset_s)
    unknown_s = np.diff(np.interp(ends_s, edges_s, matcher.other.unknown_s))[0]
    return bool(unknown_s > (window[1] - window[0]) / 2)


def _fits_badly(matcher: Matcher, match: Match, window: Window, offset_s: float) -> bool | None:
    """Return whether the window fits badly at this offset under the match's mix, or None with too little data."""
    if len(edges_s := matcher.edges_between(*window)) < 10:
        return None
    energy, errors, known = matcher.errors(match, edges_s, offset_s)
    noise = match.energy * (1 - match.fit)
    if known.mean() < 0.5 or energy[known].mean() < min(max(match.energy / 10, 3 * noise), 0.8 * match.energy):
        return None
    return bool(errors[known].mean() > max(0.6 * energy[known].mean(), 2 * noise))


def _windows(matcher: Matcher, length_s: float) -> list[Window]:
    """Return windows that overlap by half, so that a fault at the edge of one is in the middle of the next."""
    length_s, windows = max(length_s, 60 * matcher.bin_s), []
    for first_s, last_s in matcher.reference.spans_s:
        halves = max(round(2 * (last_s - first_s) / length_s), 2)
        edges_s = np.linspace(first_s, last_s, halves + 1).tolist()
        windows += list(zip(edges_s, edges_s[2:], strict=False))
    return windows


def _match_windows(matcher: Matcher, windows: Sequence[Window]) -> list[Match | MatchFailure]:
    if (reach_s := matcher.method.reach_s) is not None:
        return [matcher.match(*window, 0, reach_s) for window in windows]
    results: dict[int, Match | MatchFailure] = {}

    def follow(last: Match, walk: range) -> Iterator[int]:
        for n in (n for n in walk if not isinstance(results.get(n), Match)):
            near_s = _NEAR_S + _MAX_DRIFT * abs(windows[n][0] - last.start_s)
            results[n] = result = matcher.match(*windows[n], last.offset_s, near_s)
            if isinstance(result, Match):
                last = result
                yield n

    activity = np.array([_activity(matcher, window) for window in windows])
    distance = np.full(len(windows), float(len(windows)))  # from a window that was searched widely, or has matched
    for _ in range(_WIDE_SEARCHES):
        if not (distance > 0).any():
            break
        first = int(np.argmax(distance * (activity + 1e-300)))
        results[first] = result = matcher.match(*windows[first])
        covered = [first]
        if isinstance(result, Match):
            covered += [*follow(result, range(first + 1, len(windows))), *follow(result, range(first - 1, -1, -1))]
        distance = np.minimum(distance, np.abs(np.arange(len(windows))[:, None] - covered).min(axis=1))
    return list(results.values())


def _activity(matcher: Matcher, window: Window) -> float:
    values, known = matcher.whitened(matcher.reference, np.arange(*window, matcher.bin_s))
    return math.sqrt(values[known].var(axis=0).sum()) if known.sum() > 1 else 0


def _support(matcher: Matcher, matches: Sequence[Match], n: int) -> float:
    """Return a match's evidence, plus half that of nearby matches that agree with it and do not overlap it."""
    candidate = matches[n]

    def worth(match: Match) -> float:
        return match.evidence * (_BRIEF_SHARE if match.active_s < _BRIEF_S and matcher.method.reach_s is None else 1)

    return worth(candidate) + 0.5 * sum(
        worth(other)
        for other in matches[max(n - 8, 0) : n + 9]
        if abs(other.offset_s - candidate.offset_s) <= matcher.bin_s + _MAX_DRIFT * abs(other.at_s - candidate.at_s)
        and (other.end_s <= candidate.start_s + 1e-6 or other.start_s >= candidate.end_s - 1e-6)
    )


@dataclass(frozen=True)
class StepLocation:
    """Where a clock step lies, on the other signal's clock, with its plausible range."""

    at_s: float
    earliest_s: float
    latest_s: float


def locate_step(matcher: Matcher, before: Match, after: Match) -> StepLocation:
    """Locate where the other signal stops fitting at one offset and starts to fit at the next."""
    edges_s = matcher.edges_between(min(before.start_s, after.start_s), max(before.end_s, after.end_s))
    usual = (before.energy + after.energy) / 2

    def gains(match: Match) -> Numbers:
        """Return the running total of how much better each bin fits than half of the match's fit."""
        energy, errors, known = matcher.errors(match, edges_s, match.offset_s)
        return np.cumsum(np.where(known, np.clip(energy * (2 - match.fit) / 2 - errors, -4 * usual, 4 * usual), 0))

    times_s = edges_s[1:-1]
    borders_s = np.sort(np.concatenate([times_s + before.offset_s, times_s + after.offset_s]))
    scores = np.interp(borders_s - before.offset_s, times_s, gains(before))
    scores -= np.interp(borders_s - after.offset_s, times_s, gains(after))
    plausible_s = borders_s[scores >= scores.max() - usual * (1 + 8 * (1 - min(before.fit, after.fit)))]
    earliest_s, latest_s = float(plausible_s[0]), float(plausible_s[-1])
    return StepLocation((earliest_s + latest_s) / 2, earliest_s, latest_s)
