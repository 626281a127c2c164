"""The stage that gives each step the segmentation that its program exports."""

from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.segmentation import maps
from egodata_assets.gates import segmentation as segmentation_gates
from egodata_assets.gates.segmentation import Segmentations
from egodata_assets.stages.annotations import annotations
from egodata_assets.stages.base import stage
from egodata_assets.stages.clips import clips
from egodata_assets.stages.context import Capture


@stage(
    version=1,
    inputs=[clips, annotations],
    settings=["export"],
    outputs={maps.SEGMENTATION: maps.VERSION},
    gates=[segmentation_gates.GATES],
)
def segmentation(capture: Capture, redaction: Redaction, annotated: AnnotationBuilder) -> Segmentations:
    """For a program with `export.segmentation`: a map of ids at each step, framed and redacted like its camera."""
    records, cameras = {}, redaction.timeline.take.exported_cameras
    for key, camera in redaction.view.result.segmentations.items():
        labels = annotated.result.labels if annotated.may_annotate else ()
        records[key] = maps.build_segmentation(redaction, key, annotated.camera_rig.framing(cameras[camera]), labels)
        capture.pin(key, records[key])
    return Segmentations(records, redaction.view.result.grid.steps)
