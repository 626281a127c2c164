"""Recognises the steps that `annotate` proposed, and says when one must wait even if the program takes estimates."""

from collections.abc import Iterator, Sequence

from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.labels import MIGRATION, STEPS, Label
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.time import HALF_MS_NS


def is_proposed_step(label: Label) -> bool:
    """Return whether `annotate` made this very label."""
    return label.method.name == STEPS and label.origin is Origin.ESTIMATE


def is_estimated_step(label: Label, history: LabelHistory) -> bool:
    """Return whether a label is an estimate that began as a proposed step."""
    return label.origin is Origin.ESTIMATE and any(map(is_proposed_step, history.lineage(label)))


def reasons_to_wait(
    label: Label, history: LabelHistory, others: Sequence[Label], marks: Sequence[PrivacyDecision]
) -> Iterator[str]:
    """Yield why a proposed step may not be taken unseen. `others` are the subtasks that people made or accepted."""
    if any(min(label.end_ns, other.end_ns) - max(label.start_ns, other.start_ns) > 2 * HALF_MS_NS for other in others):
        yield "another subtask has some of its time"
    named_at = history.arrivals[history.before(label, MIGRATION).id]
    if label.method.model and any(
        mark.action in ("hide", "cut")
        and mark.at > named_at
        and (not mark.interval or (mark.interval.start_ns < label.end_ns and label.start_ns < mark.interval.end_ns))
        for mark in marks
    ):
        yield "a person hid some of what the model saw"
