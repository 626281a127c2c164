"""Matches windows along a whole take, and finds where between two of them a clock stepped."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets.core.sync.matching import Doubt, Match, Matcher
from egodata_assets.core.sync.traces import Numbers

type Window = tuple[float, float]

_WIDE_SEARCHES = 12  # the other windows are searched near what these found, which keeps the cost linear
_NEAR_S, _MOST_DRIFT = 6, 0.002
_ENOUGH_EVIDENCE = 20  # unrelated signals with one like bump each come nearest, at about 17
_QUICK_GAINS = (0.8, 1.25)
SMOOTHED = "quick motion is damped in one of them, as by a stabiliser"


def matches_along(matcher: Matcher) -> list[Match] | str:
    """In time order, or why there are none. If no window has enough in it, longer ones are tried."""
    doubts: list[Doubt] = []
    for length_s in (matcher.method.window_s, 4 * matcher.method.window_s):
        windows = _windows(matcher, length_s)
        results = _searched(matcher, windows)
        doubts += [each for each in results if isinstance(each, Doubt)]
        matches = sorted((each for each in results if isinstance(each, Match)), key=lambda match: match.at_s)
        needed = _ENOUGH_EVIDENCE * (1 if len(windows) <= 3 else 1.5)  # more windows are more chances to be fooled
        doubts += [Doubt.PLAIN] * len(matches)
        matches = [match for n, match in enumerate(matches) if _support(matcher, matches, n) >= needed]
        if matches:
            gain = float(np.median([match.quick_gain for match in matches]))
            is_even = not matcher.method.same_at_all_speeds or _QUICK_GAINS[0] <= gain <= _QUICK_GAINS[1]
            return matches if is_even else SMOOTHED
        if len(windows) <= 1:
            break
    telling: list[Doubt] = [doubt for doubt in doubts if doubt is not Doubt.SHORT]
    return str(max(Doubt, key=telling.count))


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
    return own.evidence + 0.5 * sum(
        other.evidence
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
    wanted, known = matcher.whitened(matcher.reference, edges_s)
    energy = ((wanted - wanted[known].mean(axis=0)) ** 2).sum(axis=1)
    usual = float(energy[known].mean())

    def gains(match: Match) -> Numbers:
        """The running total of how much better than a half fit each bin is."""
        given, also_known = matcher.whitened(matcher.other, edges_s + match.offset_s)
        errors = ((wanted - given @ match.mix[:-1] - match.mix[-1]) ** 2).sum(axis=1)
        half = energy * (2 - match.fit) / 2
        return np.cumsum(np.where(known & also_known, np.clip(half - errors, -4 * usual, 4 * usual), 0))

    times_s = edges_s[1:-1]
    borders_s = np.sort(np.concatenate([times_s + before.offset_s, times_s + after.offset_s]))
    scores = np.interp(borders_s - before.offset_s, times_s, gains(before))
    scores -= np.interp(borders_s - after.offset_s, times_s, gains(after))
    plausible_s = borders_s[scores >= scores.max() - usual * (1 + 8 * (1 - min(before.fit, after.fit)))]
    earliest_s, latest_s = float(plausible_s[0]), float(plausible_s[-1])
    return Border((earliest_s + latest_s) / 2, earliest_s, latest_s)
