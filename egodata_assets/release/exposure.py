"""Whether a version shows what a person has since said must not be seen."""

from egodata_assets.capture import ledger
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.release import PinnedCapture, Plan


def exposure(lake: Lake, plan: Plan) -> str | None:
    if exposed := [capture.id for capture in plan.captures if _is_exposed(lake, capture)]:
        return f"a reviewer has since hidden more of {some_of(exposed)}, or failed it. Build a new version."
    return None


def _is_exposed(lake: Lake, capture: PinnedCapture) -> bool:
    since = lake.history(ledger.privacy_decisions(capture.id), PrivacyDecision)[capture.privacy.decisions :]
    verdicts = [
        each.action for each in since if each.action in ("pass", "fail") and each.clips == capture.privacy.clips
    ]
    has_failed = verdicts[-1] == "fail" if verdicts else any(each.action == "fail" for each in since)
    return has_failed or any(each.conceals for each in since)
