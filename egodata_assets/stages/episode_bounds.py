"""The stage that cuts a take into its attempts, before any is left out."""

from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.episodes import bounds, cutting
from egodata_assets.capture.episodes.edits import Edits
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.gates import episodes
from egodata_assets.stages.annotations import annotations
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture


@stage(
    version=cutting.VERSION,
    inputs=[annotations],
    settings=["default_outcome", "game", "thresholds"],
    gates=[episodes.GATES],
)
def episode_bounds(capture: Capture, annotated: AnnotationBuilder) -> cutting.Cut:
    """Where each attempt begins and ends, by the labels, the manifest or the engine's events, less what was trimmed."""
    take, grid, labels = annotated.timeline.take, annotated.view.result.grid, annotated.result.labels
    usable = labels if annotated.may_annotate else cutting.strip_text(labels)
    attempts = bounds.with_labels(bounds.stated_attempts(annotated.timeline, grid), usable)
    attempts = bounds.within_margins(attempts, annotated.timeline, grid)
    cut = cutting.cut(custody.public_id(capture.lake, capture.custody, take.device), take, grid, attempts, usable)
    camera = take.camera.name if take.camera and ACTION in take.features else None
    return Edits(capture.edits, take.footage).apply(cut, capture.custody, camera)
