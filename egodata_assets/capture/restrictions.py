"""Counts a capture's marks, rejections, drops and corrections, which must also apply to copies of its footage."""

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.reviews import in_force, is_same_person
from egodata_assets.capture.episodes.edits import Edits
from egodata_assets.capture.privacy.marks import standing_marks
from egodata_assets.capture.privacy.reviewed import standing_fails
from egodata_assets.core import decisions
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.custody import Amendment
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.rights import TieKind


def restrictions_on(lake: Lake, capture: str) -> dict[TieKind, int]:
    """Return, for each kind of restriction in force, how many were ever made. A new one raises the count."""
    privacy = lake.history(ledger.privacy_decisions(capture), PrivacyDecision)
    reviews = lake.history(ledger.reviews(capture), Review)
    counts: dict[TieKind, int] = {}
    if standing_marks(privacy) or standing_fails(privacy):
        counts["marks"] = sum(decision.conceals or decision.action == "fail" for decision in privacy)
    if decisions.restrictions(in_force(reviews), _rejects, _regrades):
        counts["rejection"] = sum(map(_rejects, reviews))
    if (edits := Edits.of(lake, capture, None)).standing_drops:
        counts["drop"] = sum(edit.action == "drop" for edit in edits.log)
    amendments = lake.history(ledger.amendments(capture), Amendment)
    if corrections := sum(amendment.through == "amend" and bool(amendment.values) for amendment in amendments):
        counts["correction"] = corrections
    return counts


def _regrades(later: Review, rejection: Review) -> bool:
    is_same_subject = (later.target, later.check, later.footage) == (
        rejection.target,
        rejection.check,
        rejection.footage,
    )
    return is_same_subject and is_same_person(later, rejection)


def _rejects(review: Review) -> bool:
    return review.of != "label" and review.disposition is Disposition.REJECT
