"""What people's privacy reviews come to."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from egodata_assets.capture.annotations.reviews import is_same_person
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.capture.privacy.stage import Redaction
from egodata_assets.capture.signals.pictures import Flags
from egodata_assets.core.decisions import restrictions
from egodata_assets.core.errors import counted
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.time import HALF_MS_NS, Grid, Interval, to_ns

GATES = Gates[Redaction](Family.PRIVACY)
WATCH = "Watch it with `egodata privacy preview {id} FOLDER`"
RECORD_REVIEW = "record that with `egodata privacy review {id} pass`."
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
    if not any(review.action == "pass" for review in reviews_of(redaction)) or _unwatched(redaction).any():
        return ""
    return "" if fails_against(redaction.history, redaction.clips_digest) else " A review passed it as it is."


def _unwatched(redaction: Redaction) -> Flags:
    grid = redaction.view.result.grid
    is_left = steps_outside(redaction.intervals_to("cut"), np.arange(grid.steps), grid)
    for review in reviews_of(redaction):
        if review.action == "pass":
            is_left &= ~steps_within(extent_of(review), grid)
    return is_left


@GATES.gate(Disposition.QUARANTINE, f"{WATCH}, hide what it needs, and {RECORD_REVIEW}", version=2)
def human_review(redaction: Redaction) -> Iterator[Finding]:
    """People have passed all of the clips of each capture in a sample of `review_share`, and no fail stands."""
    share, log = redaction.timeline.take.program.privacy.review_share, redaction.history
    passes = [review for review in reviews_of(redaction) if review.action == "pass"]
    is_sampled = int(digest_of(redaction.timeline.take.footage)[:8], 16) < share * 16**8
    fails = [decision for decision in log if decision.action == "fail"]
    if standing := fails_against(log, redaction.clips_digest):
        fail = standing[0]
        what = "it" if fail.clips == redaction.clips_digest else "an earlier clip"
        extent = ", ".join(map(str, extent_of(fail))) if fail.footage == redaction.timeline.take.footage else ""
        message = (
            f"A review failed {what}, in decision {id_of(fail)}. That holds until its reviewer passes "
            f"{extent or 'the whole take'}, or another person does so with `--overrules {id_of(fail)} --why TEXT`."
        )
        yield Finding(False, message, population=fail.population)
    elif not all(any(covers(review, fail) for review in passes) for fail in fails):
        yield Finding(False, "A review failed an earlier clip, and nobody has passed that part of this one.")
    elif passes and (unwatched := _unwatched(redaction)).any():
        first_s = redaction.view.result.grid.time_ns(int(unwatched.argmax())) / 1e9
        left = f"Nobody has watched {counted(int(unwatched.sum()), 'frame')}, the first at {first_s:.3f} s."
        yield Finding(not is_sampled, f"A review passed part of it. {left}", population=passes[-1].population)
    elif passes:
        yield Finding(True, "A review passed it.", population=passes[-1].population)
    elif is_sampled:
        yield Finding(False, f"It is among the {share:.0%} of captures to review, and nobody has reviewed this one.")
    elif share:
        yield Finding(True, f"Nobody has reviewed it: it is not among the {share:.0%} of captures to review.")
