"""The gate on people's privacy reviews."""

from collections.abc import Iterator

from egodata_assets.capture.privacy.log import fails_that_others_took_back, not_taken_back
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.privacy.reviewed import covers, extent_of, fails_against, reviews_of, unwatched_steps
from egodata_assets.core.errors import counted
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Disposition, Family

GATES = Gates[Redaction](Family.PRIVACY)
WATCH = "Watch it with `egodata privacy preview {id} FOLDER`"
RECORD_REVIEW = "record that with `egodata privacy review {id} pass`."


@GATES.gate(Disposition.QUARANTINE, f"{WATCH}, hide anything private, and {RECORD_REVIEW}", version=2)
def human_review(redaction: Redaction) -> Iterator[Finding]:
    """People have passed all clips of each capture in the `review_share` sample, and no failed review stands."""
    share, log = redaction.timeline.take.program.privacy.review_share, redaction.history
    passes = [review for review in reviews_of(redaction) if review.action == "pass"]
    is_sampled = int(digest_of(redaction.timeline.take.footage)[:8], 16) < share * 16**8
    fails = [decision for decision in not_taken_back(log) if decision.action == "fail"]
    if standing := fails_against(log, redaction.clips_digest):
        fail = standing[0]
        what = "it" if fail.clips == redaction.clips_digest else "an earlier clip"
        extent = ", ".join(map(str, extent_of(fail))) if fail.footage == redaction.timeline.take.footage else ""
        message = (
            f"A review failed {what}, in decision {fail.id}. That holds until its reviewer passes "
            f"{extent or 'the whole take'}, or another person does so with `--overrules {fail.id} --why TEXT`."
        )
        yield Finding(False, message, population=fail.population)
    elif not all(any(covers(review, fail) for review in passes) for fail in fails):
        yield Finding(False, "A review failed an earlier clip, and nobody has passed that part of this one.")
    elif not all(any(covers(review, fail) for review in passes) for fail in fails_that_others_took_back(log)):
        yield Finding(False, "Another person took back a review that failed it, and nobody has passed that part since.")
    elif passes and (unwatched := unwatched_steps(redaction)).any():
        first_s = redaction.view.result.grid.time_ns(int(unwatched.argmax())) / 1e9
        left = f"Nobody has watched {counted(int(unwatched.sum()), 'frame')}, the first at {first_s:.3f} s."
        yield Finding(not is_sampled, f"A review passed part of it. {left}", population=passes[-1].population)
    elif passes:
        yield Finding(True, "A review passed it.", population=passes[-1].population)
    elif is_sampled:
        yield Finding(False, f"It is among the {share:.0%} of captures to review, and nobody has reviewed this one.")
    elif share:
        yield Finding(True, f"Nobody has reviewed it: it is not among the {share:.0%} of captures to review.")
