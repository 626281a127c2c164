"""Labels as rows, under the names that `labels import` reads."""

from typing import Any

from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.labels import ANNOTATIONS, Label, LabelWithStatus
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_s

COLUMNS = (
    *("capture", "id", "layer", "kind", "start_s", "end_s", "text", "objects", "hand", "visibility", "spatial_frame"),
    *("stream", "episode", "outcome", "terminal_state", "retries", "reason", "role", "hindsight", "origin", "method"),
    *("model", "confidence", "annotator", "guideline", "status", "why"),
)


class _Labels(Record, extra="ignore"):
    """The rest of a capture's annotations would need the code of lenses, which `show` does without."""

    labels: tuple[LabelWithStatus, ...] = ()


class _AnnotationsStep(Record, extra="ignore"):
    result: _Labels


def label_row(labelled: LabelWithStatus) -> dict[str, Any]:
    """Return a label and its status as one row."""
    return _row(labelled.label) | {"status": str(labelled.status), "why": labelled.why, "repeats": labelled.repeats}


def _row(label: Label) -> dict[str, Any]:
    return {
        **label.model_dump(
            mode="json", exclude={"start_ns", "end_ns", "shapes", "method", "frame", "doubt", "footage"}
        ),
        "start_s": to_s(label.start_ns),
        "end_s": to_s(label.end_ns),
        "spatial_frame": label.frame,
        "method": label.method.name,
        "model": label.method.model,
        "settings": label.method.settings,
        "shapes": len(label.shapes),
    }


def _labels_of(lake: Lake, state: CaptureState) -> tuple[LabelWithStatus, ...]:
    if ANNOTATIONS not in state.records:
        return ()
    return lake.require(state.records[ANNOTATIONS], _AnnotationsStep).result.labels


def label_rows(lake: Lake, state: CaptureState, *, with_history: bool = False) -> list[dict[str, Any]]:
    """Return a capture's current labels as rows, and with `with_history` the superseded and retracted ones too."""
    rows = [label_row(labelled) for labelled in _labels_of(lake, state)]
    if with_history:
        history = LabelHistory.of(lake, state.id)
        superseded = {label.supersedes for label in history.every.values()}
        rows += [
            _row(label)
            | {"status": "superseded" if label.id in superseded else "retracted", "why": None, "repeats": None}
            for label in history.every.values()
            if label.id in history.gone
        ]
    return rows
