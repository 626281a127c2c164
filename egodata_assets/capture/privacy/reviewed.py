"""Works out which privacy reviews still hold for a capture's clips."""

import re
from collections.abc import Sequence

import numpy as np

from egodata_assets.capture.annotations.reviews import is_same_person
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.capture.privacy.log import not_taken_back
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.core.arrays import Flags
from egodata_assets.core.decisions import restrictions
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.time import HALF_MS_NS, Grid, Interval, to_ns

_SPAN = re.compile(r"(-?[\d.]+(?:e[-+]\d+)?) to (-?[\d.]+(?:e[-+]\d+)?) s")


def extent_of(review: PrivacyDecision) -> tuple[Interval, ...]:
    """Return the times that a review is about, or nothing if that is the whole take."""
    population = review.population or ""
    if review.watched or re.match(r"([\d,]+) of \1 ", population):
        return review.watched
    # Older records have the times only as text.
    spans = ((to_ns(float(start)), to_ns(float(end))) for start, end in _SPAN.findall(population))
    return tuple(Interval(start_ns=start, end_ns=max(end, start + 1)) for start, end in spans)


def steps_within(intervals: Sequence[Interval], grid: Grid) -> Flags:
    """Flag the steps inside these intervals, or every step if there are none."""
    is_within = np.full(grid.steps, not intervals)
    for interval in intervals:
        is_within[grid.first_step_from(interval.start_ns) : grid.first_step_from(interval.end_ns)] = True
    return is_within


def covers(review: PrivacyDecision, fail: PrivacyDecision) -> bool:
    """Return whether a review passes all that a fail covered. A fail of another upload needs a whole-take pass."""
    passed, failed = extent_of(review), extent_of(fail) if review.footage == fail.footage else ()
    if review.action != "pass" or (passed and not failed):
        return False
    return not passed or all(
        any(one.start_ns - HALF_MS_NS <= part.start_ns and part.end_ns <= one.end_ns + HALF_MS_NS for one in passed)
        for part in failed
    )


def standing_fails(decisions: Sequence[PrivacyDecision]) -> list[PrivacyDecision]:
    """Return the fails in force in a capture's whole log, for any upload and clips.

    A fail is lifted by a pass that covers it, and that is by the same person or overrules it by its id.
    """
    return restrictions(
        not_taken_back(decisions),
        lambda decision: decision.action == "fail",
        lambda later, fail: covers(later, fail) and (is_same_person(later, fail) or fail.id in later.overrules),
    )


def is_review_of(review: PrivacyDecision, clips: str | None) -> bool:
    """Return whether a decision is a review of exactly these clips."""
    return review.action in ("pass", "fail") and review.clips == clips


def is_still_cut(review: PrivacyDecision, cuts: Sequence[Interval]) -> bool:
    """Return whether all that was cut during a review is still cut. If frames came back, a pass has lapsed."""
    return all(any(now.start_ns <= then.start_ns and then.end_ns <= now.end_ns for now in cuts) for then in review.cuts)


def fails_against(decisions: Sequence[PrivacyDecision], clips: str | None) -> list[PrivacyDecision]:
    """Return the fails that hold these clips. Passing corrected clips does not clear the failed ones."""
    decisions = not_taken_back(decisions)
    standing = [
        *standing_fails(decisions),
        *standing_fails([decision for decision in decisions if is_review_of(decision, clips)]),
    ]
    return [decision for decision in decisions if decision in standing]


def reviews_of(redaction: Redaction) -> list[PrivacyDecision]:
    """Return the reviews that apply to the current clips."""
    cuts = redaction.intervals_to("cut")
    return [
        decision
        for decision in not_taken_back(redaction.history)
        if is_review_of(decision, redaction.clips_digest) and is_still_cut(decision, cuts)
    ]


def passed_note(redaction: Redaction) -> str:
    """Return a sentence for messages if people have passed every uncut frame and no fail holds, or else ""."""
    if not any(review.action == "pass" for review in reviews_of(redaction)) or unwatched_steps(redaction).any():
        return ""
    return "" if fails_against(redaction.history, redaction.clips_digest) else " A review passed it as it is."


def unwatched_steps(redaction: Redaction) -> Flags:
    """Flag the steps that are not cut, and that no passing review covers."""
    grid = redaction.view.result.grid
    is_left = steps_outside(redaction.intervals_to("cut"), np.arange(grid.steps), grid)
    for review in reviews_of(redaction):
        if review.action == "pass":
            is_left &= ~steps_within(extent_of(review), grid)
    return is_left
