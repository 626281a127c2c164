"""Matches windows along a whole take, and finds where between two of them a clock stepped."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from egodata_assets.sync.matching import Doubt, Match, Matcher
from egodata_assets.sync.traces import Numbers

type Window = tuple[float, float]

_WIDE_SEARCHES = 12  # the other windows are searched near what these found, which keeps the cost linear
_NEAR_S, _MOST_DRIFT = 6, 0.002
_SHORT_WINDOW_S, _CLOSER_SEARCHES = 2, 200
_BRIEF_S, _BRIEF_SHARE = 2.5, 0.55  # two unrelated signals with one bump each look more alike than any others
_QUICK_GAINS = (0.8, 1.25)
SMOOTHED = "quick motion is damped in one of them, as by a stabiliser"


@dataclass(frozen=True)
class Search:
    matcher: Matcher  # as it was set when it found them
    matches: list[Match]  # in time order
    misfits: list[Window]  # where both signals are lively, and fit at no offset


def search_along(matcher: Matcher) -> Search | str:
    """Or why nothing matches. If no window has enough in it, longer ones are tried, and then slower motion."""
    doubts: list[Doubt] = []
    slow = replace(matcher, method=replace(matcher.method, memory=matcher.method.memory / 3))
    matchers = (matcher, slow) if 0 < matcher.method.memory < 1 else (matcher,)
    for each, length_s in product(matchers, (matcher.method.window_s, 4 * matcher.method.window_s)):
        windows = _windows(each, length_s)
        if length_s > matcher.method.window_s and windows == _windows(each, matcher.method.window_s):
            continue
        results = _searched(each, windows)
        found = sorted((result for result in results if isinstance(result, Match)), key=lambda match: match.at_s)
        doubts += [result if isinstance(result, Doubt) else Doubt.PLAIN for result in results]
        needed = matcher.method.enough_evidence * (1 if len(windows) <= 3 else 1.5)  # more chances to be fooled
        if matches := [match for n, match in enumerate(found) if _support(each, found, n) >= needed]:
            gain = float(np.median([match.quick_gain for match in matches]))
            is_even = not matcher.method.same_at_all_speeds or _QUICK_GAINS[0] <= gain <= _QUICK_GAINS[1]
            return _looked_closer(each, matches) if is_even else SMOOTHED
    telling: list[Doubt] = [doubt for doubt in doubts if doubt is not Doubt.SHORT]
    return str(max(Doubt, key=telling.count))


def _looked_closer(matcher: Matcher, matches: list[Match]) -> Search:
    """A fault much shorter than a window is outvoted in it. So each short one must fit where its neighbours say."""
    times_s, sound, dissenting, misfits = [match.at_s for match in matches], [], list[Match](), list[Window]()
    for window in _windows(matcher, _SHORT_WINDOW_S):
        after = int(np.searchsorted(times_s, sum(window) / 2))
        beside = matches[max(after - 1, 0) : after + 1]
        # A step between two matches is theirs to place.
        if not any(_fits_badly(matcher, each, window, each.offset_s) is False for each in beside):
            nearest = min(beside, key=lambda match: abs(match.at_s - sum(window) / 2))
            is_bad = _fits_badly(matcher, nearest, window, nearest.offset_s)
            if not is_bad and not _is_in_a_hole(matcher, window, nearest.offset_s):
                continue
            has_time = len(dissenting) + len(misfits) < _CLOSER_SEARCHES
            found = matcher.match(*window, nearest.offset_s, matcher.method.reach_s or _NEAR_S) if has_time else None
            if not isinstance(found, Match) or _fits_badly(matcher, nearest, window, found.offset_s) is not False:
                misfits += [window] if is_bad else []
            elif abs(found.offset_s - nearest.offset_s) > matcher.bin_s / 2:
                dissenting.append(found)
        else:
            sound.append((window, beside))

    def touches(start_s: float, end_s: float, others: list[Match]) -> bool:
        return any(start_s < other.end_s - 1e-6 and other.start_s < end_s - 1e-6 for other in others)

    outvoting = [match for match in matches if touches(match.start_s, match.end_s, dissenting)]
    instead = (
        matcher.match(*window, beside[0].offset_s, _NEAR_S / 6)
        for window, beside in sound
        if touches(*window, outvoting) and not touches(*window, dissenting)
    )
    kept = [match for match in matches if not any(match is each for each in outvoting)]
    kept += [each for each in instead if isinstance(each, Match)]
    found_all = sorted([*(kept or matches), *dissenting], key=lambda match: match.at_s)
    return Search(matcher, found_all, [window for window in misfits if not touches(*window, dissenting)])


def _is_in_a_hole(matcher: Matcher, window: Window, offset_s: float) -> bool:
    """Of the other signal, as a clock leaves when it jumps forward."""
    edges_s, ends_s = matcher.other.edges_s, np.add(window, offset_s)
    unknown_s = np.diff(np.interp(ends_s, edges_s, matcher.other.unknown_s))[0]
    return bool(unknown_s > (window[1] - window[0]) / 2)


def _fits_badly(matcher: Matcher, match: Match, window: Window, offset_s: float) -> bool | None:
    """Under that match's mix. None where too little is known or happens to tell."""
    if len(edges_s := matcher.edges_between(*window)) < 10:
        return None
    energy, errors, known = matcher.errors(match, edges_s, offset_s)
    noise = match.energy * (1 - match.fit)
    if known.mean() < 0.5 or energy[known].mean() < min(max(match.energy / 10, 3 * noise), 0.8 * match.energy):
        return None
    return bool(errors[known].mean() > max(0.6 * energy[known].mean(), 2 * noise))


def _windows(matcher: Matcher, length_s: float) -> list[Window]:
    """They overlap by half, so that a fault at the edge of one is in the middle of the next."""
    length_s, windows = max(length_s, 60 * matcher.bin_s), []
    for first_s, last_s in matcher.reference.spans_s:
        halves = max(round(2 * (last_s - first_s) / length_s), 2)
        edges_s = np.linspace(first_s, last_s, halves + 1).tolist()
        windows += list(zip(edges_s, edges_s[2:], strict=False))
    return windows


def _searched(matcher: Matcher, windows: Sequence[Window]) -> list[Match | Doubt]:
    if (reach_s := matcher.method.reach_s) is not None:
        return [matcher.match(*window, 0, reach_s) for window in windows]
    results: dict[int, Match | Doubt] = {}

    def follow(last: Match, walk: range) -> Iterator[int]:
        for n in (n for n in walk if not isinstance(results.get(n), Match)):
            near_s = _NEAR_S + _MOST_DRIFT * abs(windows[n][0] - last.start_s)
            results[n] = found = matcher.match(*windows[n], last.offset_s, near_s)
            if isinstance(found, Match):
                last = found
                yield n

    liveliness = np.array([_liveliness(matcher, window) for window in windows])
    distance = np.full(len(windows), float(len(windows)))  # from a window that was searched widely, or has matched
    for _ in range(_WIDE_SEARCHES):
        if not (distance > 0).any():
            break
        first = int(np.argmax(distance * (liveliness + 1e-300)))
        results[first] = found = matcher.match(*windows[first])
        settled = [first]
        if isinstance(found, Match):
            settled += [*follow(found, range(first + 1, len(windows))), *follow(found, range(first - 1, -1, -1))]
        distance = np.minimum(distance, np.abs(np.arange(len(windows))[:, None] - settled).min(axis=1))
    return list(results.values())


def _liveliness(matcher: Matcher, window: Window) -> float:
    values, known = matcher.whitened(matcher.reference, np.arange(*window, matcher.bin_s))
    return math.sqrt(values[known].var(axis=0).sum()) if known.sum() > 1 else 0


def _support(matcher: Matcher, matches: Sequence[Match], n: int) -> float:
    """Its own evidence, and that of the windows near it that agree and share no sample with it."""
    own = matches[n]

    def worth(match: Match) -> float:
        return match.evidence * (_BRIEF_SHARE if match.active_s < _BRIEF_S and matcher.method.reach_s is None else 1)

    return worth(own) + 0.5 * sum(
        worth(other)
        for other in matches[max(n - 8, 0) : n + 9]
        if abs(other.offset_s - own.offset_s) <= matcher.bin_s + _MOST_DRIFT * abs(other.at_s - own.at_s)
        and (other.end_s <= own.start_s + 1e-6 or other.start_s >= own.end_s - 1e-6)
    )


@dataclass(frozen=True)
class Border:
    """On the other signal's clock."""

    at_s: float
    earliest_s: float
    latest_s: float


def border_between(matcher: Matcher, before: Match, after: Match) -> Border:
    """Where the other signal stops fitting at one offset, and starts to fit at the next."""
    edges_s = matcher.edges_between(min(before.start_s, after.start_s), max(before.end_s, after.end_s))
    usual = (before.energy + after.energy) / 2

    def gains(match: Match) -> Numbers:
        """The running total of how much better than a half fit each bin is."""
        energy, errors, known = matcher.errors(match, edges_s, match.offset_s)
        return np.cumsum(np.where(known, np.clip(energy * (2 - match.fit) / 2 - errors, -4 * usual, 4 * usual), 0))

    times_s = edges_s[1:-1]
    borders_s = np.sort(np.concatenate([times_s + before.offset_s, times_s + after.offset_s]))
    scores = np.interp(borders_s - before.offset_s, times_s, gains(before))
    scores -= np.interp(borders_s - after.offset_s, times_s, gains(after))
    plausible_s = borders_s[scores >= scores.max() - usual * (1 + 8 * (1 - min(before.fit, after.fit)))]
    earliest_s, latest_s = float(plausible_s[0]), float(plausible_s[-1])
    return Border((earliest_s + latest_s) / 2, earliest_s, latest_s)
