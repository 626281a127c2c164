"""Gates on labels and reviews. They never change a capture's verdict: they explain its annotation approval."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.episodes.reviews import disposition_for, threshold_of
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.labels import ReviewStatus
from egodata_assets.core.records.state import Episode
from egodata_assets.core.records.time import to_s

GATES = Gates["LabelledTake"](Family.ANNOTATION)
_REVIEW = "Settle it in `egodata review`."


@dataclass(frozen=True)
class LabelledTake:
    """A take's annotations and episodes."""

    annotating: AnnotationBuilder
    episodes: Sequence[Episode]


@GATES.gate(Disposition.UNVERIFIED)
def assisted_labels(labelled: LabelledTake) -> Iterator[Finding]:
    """Each kind of estimate under `labels.assist` could be made."""
    for kind, assistance in labelled.annotating.assisted.items():
        if assistance.why_not:
            yield Finding(None, f"No {kind} could be estimated: {assistance.why_not}.", kind)
        else:
            yield Finding(True, f"Estimating {kind} gave {counted(len(assistance.labels), 'label')}.", kind)


@GATES.gate(Disposition.UNVERIFIED)
def spatial_frames(labelled: LabelledTake) -> Iterator[Finding]:
    """A label with a word such as left or behind names its frame: the operator, the image or the robot's base."""
    if labels := [item.label for item in labelled.annotating.result.labels if item.is_usable]:
        ambiguous = [f"“{label.text[:60]}”" for label in labels if label.lacks_a_frame]
        message = (
            f"No frame of reference is given for {some_of(ambiguous, 3)}."
            if ambiguous
            else "Every spatial word has a frame of reference."
        )
        yield Finding(None if ambiguous else True, message, len(ambiguous), 0, population=counted(len(labels), "label"))


@GATES.gate(Disposition.QUARANTINE, _REVIEW)
def labels_current(labelled: LabelledTake) -> Iterator[Finding]:
    """No label needs a review because of a split or retired term, a new boundary rule or a new upload."""
    if labels := labelled.annotating.result.labels:
        doubtful = [f"“{item.label.title}” ({item.why})" for item in labels if item.status is ReviewStatus.NEEDS_REVIEW]
        message = f"These labels need a review: {some_of(doubtful, 3)}." if doubtful else "No label needs a review."
        yield Finding(not doubtful, message, len(doubtful), 0, population=counted(len(labels), "label"))


@GATES.gate(Disposition.QUARANTINE, _REVIEW)
def annotators_agree(labelled: LabelledTake) -> Iterator[Finding]:
    """Annotators of one capture agree to within `boundary_s` and `keypoint_px`, or a reviewer has chosen."""
    result = labelled.annotating.result
    if len(annotators := {item.label.annotator for item in result.labels} - {None}) > 1:
        disputes = some_of(
            (f"At {to_s(dispute.start_ns):.2f} s: {dispute.message}" for dispute in result.disputes), 3, " "
        )
        population = counted(len(annotators), "annotator")
        yield Finding(
            not disputes, disputes or "No disagreement is open.", len(result.disputes), 0, population=population
        )


@GATES.gate(
    Disposition.REJECT,
    "In `egodata review`, the same reviewer can grade it again, or another can overrule the grade.",
    version=2,
)
def semantic_review(labelled: LabelledTake) -> Iterator[Finding]:
    """A reviewer passed each episode on each of `review.checks`. What nobody reviewed is unverified."""
    episodes, policy = labelled.episodes, labelled.annotating.timeline.take.program.review
    if episodes and not any(episode.review.grades for episode in episodes):
        yield Finding(None, "No episode has been reviewed.", population=f"0 of {counted(len(episodes), 'episode')}")
        return
    for check in policy.checks if episodes else ():
        grades = Counter(episode.review.grades[check] for episode in episodes if check in episode.review.grades)
        dispositions = {disposition_for(check, grade, policy) for grade in grades}
        all_passed = grades.total() == len(episodes) and dispositions == {Disposition.ACCEPT}
        passed = False if Disposition.REJECT in dispositions else True if all_passed else None
        summary = ", ".join(f"{count} {grade}" for grade, count in grades.items()) or "not reviewed"
        population = f"{grades.total()} of {counted(len(episodes), 'episode')}"
        yield Finding(
            passed,
            f"{check}: {summary}.",
            {str(k): n for k, n in grades.items()},
            threshold_of(check, policy),
            population=population,
        )
