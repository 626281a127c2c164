"""What people's privacy reviews come to."""

from collections.abc import Iterator

from egodata_assets.capture.privacy.stage import Redaction
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.privacy import PrivacyDecision

GATES = Gates[Redaction](Family.PRIVACY)
WATCH = "Watch it with `egodata privacy preview {id} FOLDER`"
RECORD_REVIEW = "record that with `egodata privacy review {id} pass`."


def reviews_of(redaction: Redaction) -> list[PrivacyDecision]:
    """Of these very clips."""
    return [d for d in redaction.decisions if d.action in ("pass", "fail") and d.clips == redaction.clips_digest]


def passed_by(redaction: Redaction) -> str:
    reviews = reviews_of(redaction)
    return " A review passed it as it is." if reviews and reviews[-1].action == "pass" else ""


@GATES.gate(Disposition.QUARANTINE, f"{WATCH}, hide what it needs, and {RECORD_REVIEW}")
def human_review(redaction: Redaction) -> Iterator[Finding]:
    """A person has passed the clips of each capture in a sample of `review_share`, and has failed none."""
    share, reviews = redaction.timeline.take.program.privacy.review_share, reviews_of(redaction)
    has_failed = any(each.action == "fail" for each in redaction.decisions)
    is_sampled = int(digest_of(redaction.timeline.take.footage)[:8], 16) < share * 16**8
    if reviews:
        passed = reviews[-1].action == "pass"
        yield Finding(passed, f"A review {'passed' if passed else 'failed'} it.", population=reviews[-1].population)
    elif has_failed or is_sampled:
        why = "A review failed an earlier clip" if has_failed else f"It is among the {share:.0%} of captures to review"
        yield Finding(False, f"{why}, and nobody has reviewed this one.")
    elif share:
        yield Finding(True, f"It is not among the {share:.0%} of captures to review.")
