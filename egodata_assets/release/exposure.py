"""Whether a version shows what a person has since said must not be seen."""

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.reviewed import fails_against
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.release import PinnedCapture, Plan


def exposure(lake: Lake, plan: Plan) -> str | None:
    if exposed := [capture.id for capture in plan.captures if _is_exposed(lake, capture)]:
        return f"a reviewer has since hidden more of {some_of(exposed)}, or failed it. Build a new version."
    return None


def _is_exposed(lake: Lake, capture: PinnedCapture) -> bool:
    log = lake.history(ledger.privacy_decisions(capture.id), PrivacyDecision)
    is_hidden_since = any(decision.conceals for decision in log[capture.privacy.decisions :])
    return is_hidden_since or bool(fails_against(log, capture.privacy.clips))
