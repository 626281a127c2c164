"""The stage that works out which labels are in force."""

from egodata_assets.capture.annotations import assist, builder, narration
from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.episodes import bounds
from egodata_assets.capture.privacy.findings import PrivacyFindings
from egodata_assets.core.records.rights import Right
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.privacy import privacy
from egodata_assets.stages.timelines import timelines


@stage(
    version=assist.VERSION,
    inputs=[timelines, privacy],
    settings=["game", "labels", "privacy", "review", "thresholds"],
    outputs={builder.ANNOTATIONS: builder.VERSION, "narration": narration.VERSION},
    kind="json",
)
def annotations(capture: Capture, aligned: AlignedTake, findings: PrivacyFindings) -> AnnotationBuilder:
    """The labels in force: imported, estimated, and migrated to the guideline, with what reviewers made of them."""
    attempts = bounds.stated_attempts(aligned.timeline, findings.view.result.grid)
    labels = AnnotationBuilder(
        capture.lake,
        capture.id,
        aligned.timeline,
        aligned.camera_rig,
        findings.view,
        capture.reviews,
        may_annotate=Right.ANNOTATE in capture.eligibility.held,
        bounds_from=attempts[0].source,
        faults=[stretch for check in capture.checks_before(annotations) if check.holds for stretch in check.stretches],
        silenced=findings.silenced,
        earlier=dict(capture.earlier),
        program=capture.program_name,
        marks=findings.decisions,
    )
    capture.records.update(labels.records)
    return labels
