"""Keeps a take that a reviewer rejected from passing once the finding that they judged is gone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from egodata_assets.capture.annotations.reviews import in_force
from egodata_assets.capture.episodes.reviews import digest_of_held
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.reviews import Review

GATES = Gates["ReviewedChecks"](Family.SEMANTIC)


@dataclass(frozen=True)
class ReviewedChecks:
    """A capture's other checks, and the reviews of it."""

    checks: Sequence[Check]
    identity: str
    reviews: Sequence[Review]


@GATES.gate(Disposition.QUARANTINE, "If the take is good now, overrule that decision in `egodata review`.")
def earlier_rejection(take: ReviewedChecks) -> Iterator[Finding]:
    """No reviewer has rejected the take, or asked for a repeat, over a finding that has since changed or gone."""
    decisions = in_force([review for review in take.reviews if review.of == "quarantine"])
    present = {digest_of_held(check, take.identity) for check in take.checks if decisions and check.holds}
    for review in decisions:
        if review.disposition.holds and review.target not in present:
            what = "asked for the take again" if review.disposition is Disposition.REPEAT else "rejected the take"
            message = f"In decision {review.id}, a reviewer {what} over `{review.check}`, on another upload or program."
            yield (finding := Finding(False, message, review.id))
            # A reviewer may reject this finding too, which must not give rise to yet another.
            present.add(digest_of_held(earlier_rejection.check(finding, False, ""), take.identity))
