"""The stage that gives each step both hands."""

import numpy as np

from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.episodes.cutting import Cut, steps_outside
from egodata_assets.capture.hands import features
from egodata_assets.capture.hands.visibility import TakeHands
from egodata_assets.capture.privacy.findings import PrivacyFindings
from egodata_assets.gates import hands as hand_gates
from egodata_assets.stages.annotations import annotations
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.episode_bounds import episode_bounds
from egodata_assets.stages.privacy import privacy


@stage(
    version=1,
    inputs=[privacy, annotations, episode_bounds],
    settings=["hands"],
    outputs={features.HANDS: features.VERSION},
    gates=[hand_gates.GATES],
)
def hands(capture: Capture, findings: PrivacyFindings, annotated: AnnotationBuilder, cut: Cut) -> TakeHands:
    """For a program with `hands`: both hands at each step, from the best source that the take has."""
    labels = annotated.result.labels if annotated.may_annotate else ()
    is_cut = ~steps_outside(findings.intervals_to("cut"), np.arange(cut.grid.steps), cut.grid)
    if record := features.build_hands(findings, annotated.camera_rig, labels, is_cut):
        capture.pin(features.HANDS, record)
    return TakeHands(capture.lake, findings.timeline.take, findings.view.result, record, cut.episodes)
