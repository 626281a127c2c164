"""All that the page shows of one item. People's words go as JSON values, and the page sets them as text."""

from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from egodata_assets.capture.annotations.builder import Annotations, annotations_of
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.annotations.shapes import in_export
from egodata_assets.capture.episodes.reviews import can_pass, is_within, threshold_of
from egodata_assets.capture.privacy.findings import SOUND
from egodata_assets.core.records.checks import Family
from egodata_assets.core.records.labels import IN_SPACE, SUBTASK, LabelWithStatus, Visibility
from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_s
from egodata_assets.labels.listing import label_row
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.review.decisions import quarantines
from egodata_assets.review.history import Decided
from egodata_assets.web.api.episode_timeline import timeline_of


def details_of(
    run: CaptureRun, state: CaptureState, episode_id: str | None, reader: str, *, may_see: bool
) -> dict[str, Any]:
    """Return the cameras, labels and decisions of a capture, or of one of its episodes."""
    decided = Decided(run.lake, state, run.program.review, reader)
    episode = next((episode for episode in state.episodes if episode.id == episode_id), None)
    annotations = annotations_of(run.lake, state) if may_see else Annotations()
    guidelines = guidelines_of(run.lake, run.program.name)
    details: dict[str, Any] = {
        "disposition": str(state.disposition),
        "is_imported": state.is_imported,
        "held": [
            {"digest": key, "name": c.name, "finding": c.explanation, "can_pass": can_pass(c)}
            | {"start_s": to_s(c.stretches[0].start_ns) if c.stretches else None}
            for key, c in quarantines(state).items()
        ],
        "privacy": state.privacy.model_dump(mode="json", include={"status", "reason", "unverified", "clips", "cuts"})
        | {"findings": [check.message for check in state.checks if check.family is Family.PRIVACY]},
        "ontology": guidelines[-1].ontology if guidelines else {},
        "guidance": guidelines[-1].guidance if guidelines else None,
        "episode": episode
        and {
            **episode.model_dump(mode="json", include={"id", "task", "outcome", "bounds_from", "review"}),
            "checks": [
                {"name": check, "question": QUESTIONS[check], "threshold": threshold_of(check, run.program.review)}
                for check in episode.review.seen
            ],
        },
        "decisions": [
            *(decided.on_episode(episode) if episode else ()),
            *decided.on_quarantines(),
            *decided.on_privacy(),
        ],
        "timeline": None,
        "labels": [],
    }
    if not may_see:
        return details
    timeline, window = timeline_of(run.lake, state, episode_id)
    return details | {
        "timeline": timeline
        | {
            "cameras": [
                {"key": key, "width": width, "height": height, "framing": _framing(run, key)}
                for key, (width, height) in (state.layout.cameras.items() if state.layout else ())
            ],
            "has_sound": SOUND in state.records,
        },
        "labels": [
            _label(label, annotations) | {"decisions": decided.on_label(label.label)}
            for label in annotations.labels
            if is_within(label.label, window)
        ],
    }


def _framing(run: CaptureRun, camera: str) -> object:
    """The page sends it back with a box, which then lands where it was drawn even if the export has changed."""
    signal = run.take.exported_cameras.get(camera)
    return to_jsonable_python(run.camera_rig.framing(signal)) if signal else None


def _label(standing: LabelWithStatus, annotations: Annotations) -> dict[str, Any]:
    label = standing.label
    camera = None if label.kind in IN_SPACE else annotations.cameras.get(label.stream or "")
    shapes = [
        {"start_s": to_s(shape.start_ns), "end_s": to_s(shape.end_ns), "moves_on": shape.moves_on, "camera": camera.key}
        | {"points": np.nan_to_num(in_export(camera.framing, label.kind, shape.points)).tolist()}
        | {"is_seen": shape.visibility is not Visibility.OUT_OF_VIEW}
        for shape in label.shapes
        if camera
    ]
    disputes = [dispute.message for dispute in annotations.disputes if label.id in dispute.labels]
    title = "Unnamed step" if label.kind == SUBTASK and not label.text else label.title
    return label_row(standing) | {"title": title, "disputes": disputes, "shapes": shapes}
