"""The asset checks of a capture: one for each family of gates, and one for its rights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.state import CaptureState
from egodata_assets.defs.partitions import captures
from egodata_assets.defs.reporting import Outcome, check_spec, list_gates, outcome_of, page_link, review_link
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.stages import STAGES, all_gates
from egodata_assets.stages.base import Stage
from egodata_assets.stages.clips import clips

ELIGIBILITY = "eligibility"
_ASSET_OF = {
    Family.CUSTODY: "raw_captures",
    Family.SIGNAL: "streams",
    Family.SYNC: "timelines",
    Family.GEOMETRY: "timelines",
    Family.PRIVACY: "privacy",
    Family.ANNOTATION: "annotations",
    Family.SEMANTIC: "episodes",
    Family.RETARGETING: "retargeting",
}
_IF_NONE = {
    Family.GEOMETRY: "The take states no calibration or transform.",
    Family.RETARGETING: "Nothing was retargeted.",
}


def stages_judging(check: str, program: Program | None = None) -> list[Stage[Any]]:
    """Return the stages that have gates of this check, or those of them that matter under one program."""
    stages = [stage for stage in STAGES if any(gate.family == check for gate in stage.gates)]
    # The one signal gate of `clips` is on depth maps. Without any, that check is not worth an encode.
    has_no_depth = program and not program.export.depth_maps and "depth_maps" not in program.required_checks
    return [stage for stage in stages if not (has_no_depth and check == Family.SIGNAL and stage is clips)]


def _later_assets(family: Family) -> list[str]:
    own = next(stage for stage in STAGES if stage.asset == _ASSET_OF[family])
    return [stage.asset for stage in stages_judging(family) if stage.asset and stage not in (own, *own.upstream)]


CHECK_SPECS = {
    str(family): check_spec(
        family,
        asset,
        list_gates(gate for gate in all_gates() if gate.family is family),
        captures,
        _later_assets(family),
    )
    for family, asset in _ASSET_OF.items()
}
CHECK_SPECS[ELIGIBILITY] = check_spec(
    ELIGIBILITY,
    "raw_captures",
    "The capture has every right that its program needs, and its privacy is resolved.",
    captures,
)


def evaluate(check: str, run: CaptureRun, verdict: CaptureState | None) -> Outcome:
    """Return a check's outcome: from the verdict if there is a current one, and else from its own gates alone."""
    if check == ELIGIBILITY:
        return _eligibility(run, verdict)
    family = Family(check)
    findings = (
        verdict.checks if verdict else [c for stage in stages_judging(check, run.program) for c in run.checks(stage)]
    )
    own = [finding for finding in findings if finding.family is family]
    outcome = outcome_of(own, _IF_NONE.get(family))
    if family is Family.PRIVACY:
        outcome = _privacy(outcome, own, verdict)
    elif family is Family.ANNOTATION and verdict:
        outcome = _annotation(outcome, own, verdict)
    links = {} if outcome.passed else {"contact_sheet": page_link(f"captures/{run.id}"), "review": review_link(run.id)}
    return replace(outcome, metadata=links | outcome.metadata)


def _eligibility(run: CaptureRun, verdict: CaptureState | None) -> Outcome:
    eligibility = verdict.eligibility if verdict else run.capture.eligibility
    privacy_blocker = verdict.privacy.reason if verdict else "Its privacy is not checked yet."
    blockers = [*eligibility.blockers, *filter(None, [privacy_blocker])]
    metadata = {
        "held": ", ".join(eligibility.held) or "none",
        "needed": ", ".join(run.program.rights_for()) or "none",
        "until": str(eligibility.until or "no end date"),
        "privacy": str(verdict.privacy.status if verdict else Status.UNVERIFIED),
    }
    return Outcome(not blockers, "; ".join(blockers) or "It has every right that the program needs.", metadata)


def _privacy(gates: Outcome, findings: Sequence[Check], verdict: CaptureState | None) -> Outcome:
    """Privacy has a state of its own and no say in the disposition, so it only warns."""
    if not verdict:
        open_findings = [finding.explanation for finding in findings if finding.disposition is not Disposition.ACCEPT]
        description = next(iter(open_findings), "No privacy gate objects. The capture is not judged yet.")
        return Outcome(not open_findings, description, {"gates": gates.metadata["gates"]})
    privacy = verdict.privacy
    settled = {
        Status.NOT_ASKED: "The program asks for no redaction, so nothing was looked for.",
        Status.WAIVED: f"Nothing looked for {', '.join(privacy.waived)}, and a person waived that.",
    }
    description = privacy.reason or settled.get(privacy.status, "All that was found is hidden.")
    return Outcome(not privacy.reason, description, {"state": str(privacy.status), "gates": gates.metadata["gates"]})


def _annotation(gates: Outcome, findings: Sequence[Check], verdict: CaptureState) -> Outcome:
    """Annotation has no say in the disposition either. What nobody reviewed is listed, and fails nothing."""
    approval = verdict.annotation_approval
    reasons = [episode.review.reason for episode in verdict.episodes if episode.review.reason]
    reasons += [finding.explanation for finding in findings if finding.disposition is Disposition.QUARANTINE]
    description = next(iter(reasons), f"Nothing is rejected or in doubt. Its review is {approval}.")
    return Outcome(not reasons, description, {"state": str(approval), "gates": gates.metadata["gates"]})
