"""Works out which privacy reviews still hold for a capture's clips."""

import re
from collections.abc import Sequence

import numpy as np

from egodata_assets.capture.annotations.reviews import is_same_person
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.core.arrays import Flags
from egodata_assets.core.decisions import restrictions
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.time import HALF_MS_NS, Grid, Interval, to_ns

_SPAN = re.compile(r"(-?[\d.]+(?:e[-+]\d+)?) to (-?[\d.]+(?:e[-+]\d+)?) s")


def id_of(decision: PrivacyDecision) -> str:
    return digest_of(decision.action, decision.at)[:8]


def extent_of(review: PrivacyDecision) -> tuple[Interval, ...]:
    """Return the times that a review is about, or nothing if that is the whole take."""
    population = review.population or ""
    if review.watched or re.match(r"([\d,]+) of \1 ", population):
        return review.watched
    spans = ((to_ns(float(start)), to_ns(float(end))) for start, end in _SPAN.findall(population))  # of an old record
    return tuple(Interval(start_ns=start, end_ns=max(end, start + 1)) for start, end in spans)


def steps_within(intervals: Sequence[Interval], grid: Grid) -> Flags:
    """With no intervals, that is every step."""
    is_within = np.full(grid.steps, not intervals)
    for interval in intervals:
        is_within[grid.first_step_from(interval.start_ns) : grid.first_step_from(interval.end_ns)] = True
    return is_within


def covers(review: PrivacyDecision, fail: PrivacyDecision) -> bool:
    """Whether a review passes all that a fail was about. In another upload, that may be anywhere."""
    passed, failed = extent_of(review), extent_of(fail) if review.footage == fail.footage else ()
    if review.action != "pass" or (passed and not failed):
        return False
    return not passed or all(
        any(one.start_ns - HALF_MS_NS <= part.start_ns and part.end_ns <= one.end_ns + HALF_MS_NS for one in passed)
        for part in failed
    )


def standing_fails(decisions: Sequence[PrivacyDecision]) -> list[PrivacyDecision]:
    """Return the fails that hold, whichever upload and clips they were of. Give it a capture's whole log.

    A fail holds until a pass covers all that it was about. That pass is by whoever failed it, or it overrules
    that fail by its id.
    """
    return restrictions(
        decisions,
        lambda decision: decision.action == "fail",
        lambda later, fail: covers(later, fail) and (is_same_person(later, fail) or id_of(fail) in later.overrules),
    )


def is_of(review: PrivacyDecision, clips: str | None) -> bool:
    """Whether a decision is a review of these very clips."""
    return review.action in ("pass", "fail") and review.clips == clips


def is_still_cut(review: PrivacyDecision, cuts: Sequence[Interval]) -> bool:
    """A pass lapses when frames come back that were cut while it was watched."""
    return all(any(now.start_ns <= then.start_ns and then.end_ns <= now.end_ns for now in cuts) for then in review.cuts)


def fails_against(decisions: Sequence[PrivacyDecision], clips: str | None) -> list[PrivacyDecision]:
    """Return the fails that hold these clips. A pass of mended clips does not lift one if the failed ones return."""
    standing = [*standing_fails(decisions), *standing_fails([each for each in decisions if is_of(each, clips)])]
    return [decision for decision in decisions if decision in standing]


def reviews_of(redaction: Redaction) -> list[PrivacyDecision]:
    """Of these very clips."""
    cuts = redaction.intervals_to("cut")
    return [each for each in redaction.history if is_of(each, redaction.clips_digest) and is_still_cut(each, cuts)]


def passed_by(redaction: Redaction) -> str:
    """Return a sentence if people have passed every frame that is not cut and no fail holds, and else nothing."""
    if not any(review.action == "pass" for review in reviews_of(redaction)) or unwatched_steps(redaction).any():
        return ""
    return "" if fails_against(redaction.history, redaction.clips_digest) else " A review passed it as it is."


def unwatched_steps(redaction: Redaction) -> Flags:
    grid = redaction.view.result.grid
    is_left = steps_outside(redaction.intervals_to("cut"), np.arange(grid.steps), grid)
    for review in reviews_of(redaction):
        if review.action == "pass":
            is_left &= ~steps_within(extent_of(review), grid)
    return is_left
