"""Finds privacy decisions that were made after a version was built, and that its footage does not reflect."""

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.reviewed import fails_against
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.release import PinnedCapture, Plan
from egodata_assets.release.errors import ReleaseBlockedError


def newly_redacted_captures(lake: Lake, plan: Plan) -> list[str]:
    """Return the captures that a privacy reviewer has redacted further, or failed, since the build."""
    return [capture.id for capture in plan.captures if _is_exposed(lake, capture)]


def check_no_new_redactions(lake: Lake, plan: Plan) -> None:
    """Raise `ReleaseBlockedError` if the version shows footage that a reviewer has since hidden or failed."""
    if captures := newly_redacted_captures(lake, plan):
        raise ReleaseBlockedError(
            f"a reviewer has since hidden more of {some_of(captures)}, or failed its privacy review. "
            "Build a new version."
        )


def _is_exposed(lake: Lake, capture: PinnedCapture) -> bool:
    log = lake.history(ledger.privacy_decisions(capture.id), PrivacyDecision)
    is_hidden_since = any(decision.conceals for decision in log[capture.privacy.decisions :])
    return is_hidden_since or bool(fails_against(log, capture.privacy.clips))
