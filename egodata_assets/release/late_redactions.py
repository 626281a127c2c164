"""Finds privacy decisions that were made after a version was built, and that its footage does not reflect."""

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.log import not_taken_back, taken_back
from egodata_assets.capture.privacy.reviewed import fails_against, is_review_of
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.release import PinnedCapture, Plan
from egodata_assets.release.errors import ReleaseBlockedError


def newly_redacted_captures(lake: Lake, plan: Plan) -> list[str]:
    """Return the captures that a privacy reviewer has redacted further, or failed, since the build."""
    exposed = lake.map(lambda capture: capture.id if is_exposed(lake, capture) else None, plan.captures)
    return list(filter(None, exposed))


def check_no_new_redactions(lake: Lake, plan: Plan) -> None:
    """Raise `ReleaseBlockedError` if the version shows footage that a reviewer has since hidden or failed."""
    if captures := newly_redacted_captures(lake, plan):
        raise ReleaseBlockedError(
            f"a reviewer has since hidden more of {some_of(captures)}, or failed its privacy review, or taken back a "
            "pass or a waiver. Build a new version."
        )


def is_exposed(lake: Lake, capture: PinnedCapture) -> bool:
    """Return whether a version shows something of a capture that a reviewer has since hidden or failed."""
    log = lake.history(ledger.privacy_decisions(capture.id), PrivacyDecision)
    before, since = log[: capture.privacy.decisions], log[capture.privacy.decisions :]
    ended = taken_back(since)
    has_lost_a_permit = any(
        decision.action == "dismiss"
        or (decision.action == "waive" and decision.kind in capture.privacy.waived)
        or (decision.action == "pass" and is_review_of(decision, capture.privacy.clips))
        for decision in before
        if ended and decision.id in ended
    )
    is_hidden_since = any(decision.conceals for decision in not_taken_back(since))
    return is_hidden_since or has_lost_a_permit or bool(fails_against(log, capture.privacy.clips))
