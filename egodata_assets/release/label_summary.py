"""Counts the labels that reach a release's episodes, and notes what a buyer must know of them."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from egodata_assets.core.errors import counted
from egodata_assets.core.records.labels import Layer, ReviewStatus
from egodata_assets.release.labels import CaptureLabels
from egodata_assets.release.selection import Selection


@dataclass(frozen=True)
class LabelSummary:
    """A summary of a release's labels, for its plan."""

    counts: dict[Layer, int]
    has_language: bool
    notes: list[str]

    @classmethod
    def of(cls, selection: Selection) -> "LabelSummary":
        """Count the labels by layer, once in each split that they reach, and note those left out or disputed."""
        groups = selection.columns("label_counts").explode("label_counts", empty_as_null=False, keep_nulls=False)
        groups = groups.rename({"id": "capture"}).unnest("label_counts")
        reached = groups.select("capture", id="episodes").with_row_index().explode("id", empty_as_null=False)
        reached = reached.join(selection.episodes["capture", "id", "split"], ("capture", "id")).unique(
            ("index", "split")
        )
        totals = groups["layer", "step", "count"][reached["index"].sort()].group_by(
            "layer", "step", maintain_order=True
        )
        layers, steps = Counter[str](), Counter[tuple[str, str | None]]()
        for layer, step, count in totals.sum().iter_rows():
            if layer:
                layers[layer] = count
            else:
                steps[tuple(json.loads(step))] = count
        notes, cohorts = [*_notes_on_steps(steps)], selection.cohorts
        if withheld := sum(len(cohort.captures) for cohort in cohorts if cohort.traits.are_labels_withheld):
            notes.append(f"The labels of {counted(withheld, 'capture')} are left out: the right `annotate` is missing.")
        if disputed := sum(len(cohort.captures) for cohort in cohorts if cohort.traits.is_disputed):
            notes.append(
                f"Annotators disagree in {counted(disputed, 'capture')}. The first annotator's labels take precedence."
            )
        counts = {layer: layers[layer] for layer in Layer if layers[layer]}
        return cls(counts, selection.detail("has_language").any(), notes)


def _notes_on_steps(steps: Mapping[tuple[str, str | None], int]) -> Iterator[str]:
    """Yield what a buyer must know of the subtasks that no person wrote, given their counts by status and namer."""
    statuses, namers = Counter[str](), Counter[str]()
    for (status, namer), count in steps.items():
        statuses[status] += count
        namers.update({namer: count} if namer and status in CaptureLabels.EXPORTED else {})
    if kept := sum(statuses[status] for status in CaptureLabels.EXPORTED):
        names = [f"{count:,} named by {namer}" for namer, count in namers.most_common()]
        names += [f"{kept - namers.total():,} with no name"] * (namers.total() < kept)
        yield (
            f"It has {counted(kept, 'model-labelled subtask')}, all estimates: {', '.join(names)}. "
            f"A reviewer accepted {statuses[ReviewStatus.ACCEPTED]:,} of them, and nobody checked "
            f"{statuses[ReviewStatus.UNREVIEWED]:,}."
        )
    if waiting := statuses[ReviewStatus.PROPOSED]:
        yield f"It leaves out {counted(waiting, 'proposed step')} that no reviewer has accepted."
