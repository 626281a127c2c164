"""A capture's privacy state, from its checks and its waivers."""

from collections.abc import Sequence

from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.privacy.reviewed import reviews_of
from egodata_assets.core.models.registry import NoModelError, local_model_digest
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.privacy import Privacy, Status


def privacy_of(redaction: Redaction | None, checks: Sequence[Check], is_asked: bool) -> Privacy:
    """Return a capture's privacy state. `is_asked` says whether its program asks for any redaction."""
    if redaction is None:
        reason = "It has no frames on the master clock, so nothing was checked."
        return Privacy(status=Status.UNVERIFIED, reason=reason) if is_asked else Privacy(status=Status.NOT_ASKED)
    privacy_checks = [check for check in checks if check.family is Family.PRIVACY]
    open_checks = [
        check
        for check in privacy_checks
        if check.disposition is Disposition.UNVERIFIED and isinstance(check.observed, str)
    ]
    waivers = {
        decision.kind: decision.by for decision in redaction.decisions if decision.action == "waive" and decision.kind
    }
    waived = {kind: by for kind, by in waivers.items() if any(check.observed == kind for check in open_checks)}
    unverified = [check for check in open_checks if check.observed not in waived]
    failed = [check for check in privacy_checks if check.disposition is Disposition.QUARANTINE]
    status = Status.WAIVED if waived else Status.REDACTED if privacy_checks else Status.NOT_ASKED
    # A missing model is noted, so that the capture is stale once there is one.
    lacking = {str(check.observed) for check in open_checks}
    models = {
        kind: local_model_digest(kind) or ""
        if isinstance(detections, NoModelError) or kind in lacking
        else detections.result.model.sha256
        for _, kind, detections in redaction.findings
    }
    return Privacy(
        status=Status.NEEDS_REVIEW if failed else Status.UNVERIFIED if unverified else status,
        reason=next((check.explanation for check in (*failed, *unverified)), None),
        unverified=tuple(dict.fromkeys(str(check.observed) for check in unverified)),
        waived=waived,
        models=models,
        reviews=tuple(review.population or "" for review in reviews_of(redaction) if review.action == "pass"),
        clips=redaction.clips_digest,
        decisions=len(redaction.history),
        cuts=tuple(redaction.intervals_to("cut")),
    )
