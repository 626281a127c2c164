"""The stages that put a capture on one clock, and take its fingerprints."""

from dataclasses import replace

from egodata_assets.capture import fingerprints as fingerprinting
from egodata_assets.capture.analysis.estimates import with_aligned_estimates
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.build import build_timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.capture.timeline.sync import comparison
from egodata_assets.core.lake import Derived
from egodata_assets.gates.registry import timeline_gates
from egodata_assets.gates.subjects import AlignedTake, MeasuredTake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.streams import streams


@stage(
    version=1,
    inputs=[streams],
    settings=["export", "game", "streams", "thresholds", "transfer"],
    outputs={"sync": comparison.VERSION, "view": views.VERSION, "suite": 1},
    gates=timeline_gates,
    kind="polars",
)
def timelines(capture: Capture, measured: MeasuredTake) -> AlignedTake:
    """Each clock mapped onto the master clock, and the streams put causally on the export grid, with masks."""
    recorded = {name: signal for name, signal in measured.take.signals.items() if not signal.camera}
    timeline = build_timeline(capture.lake, capture.id, replace(measured.take, signals=recorded))
    timeline = with_aligned_estimates(timeline, measured.take)
    camera_rig = CameraRig.of(measured.take)
    if view := views.build_view(capture.lake, capture.id, timeline, camera_rig):
        capture.pin("view", view)
    return AlignedTake(measured, timeline, camera_rig, view)


@stage(version=1, inputs=[timelines], outputs={fingerprinting.FINGERPRINTS: fingerprinting.VERSION})
def fingerprints(capture: Capture, aligned: AlignedTake) -> Derived[fingerprinting.FingerprintCounts] | None:
    """What a capture is compared by, to find its copies."""
    if not aligned.view:
        return None
    record = fingerprinting.build_fingerprints(capture.lake, capture.id, aligned.timeline, aligned.view)
    capture.pin(fingerprinting.FINGERPRINTS, record)
    return record
