"""Works out which of people's privacy marks are still in force."""

from collections.abc import Sequence

from egodata_assets.capture.privacy.findings import is_dismissed
from egodata_assets.capture.privacy.log import not_taken_back
from egodata_assets.core import decisions
from egodata_assets.core.records.privacy import MARKS, PrivacyDecision

_WHOLE = (0.0, 0.0, 1.0, 1.0)


def standing_marks(log: Sequence[PrivacyDecision]) -> list[PrivacyDecision]:
    """Return what people hid, muted or cut, except the marks that were taken back or dismissed in full."""
    return decisions.restrictions(not_taken_back(log), lambda decision: decision.conceals, dismisses)


def dismisses(later: PrivacyDecision, mark: PrivacyDecision) -> bool:
    """Return whether a decision dismisses the whole of a person's mark."""
    if (later.action, later.kind) != ("dismiss", MARKS) or later.stream not in (None, mark.stream):
        return False
    (left, top, right, bottom), area = later.area or _WHOLE, mark.area or _WHOLE
    has_the_centre = left <= (area[0] + area[2]) / 2 <= right and top <= (area[1] + area[3]) / 2 <= bottom
    if not mark.interval:
        return has_the_centre and not later.interval
    return has_the_centre and is_dismissed(mark.interval, MARKS, [later.model_copy(update={"stream": None})])
