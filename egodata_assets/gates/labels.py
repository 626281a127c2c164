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
    annotating: AnnotationBuilder
    episodes: Sequence[Episode]


@GATES.gate(Disposition.UNVERIFIED)
def assisted_labels(labelled: LabelledTake) -> Iterator[Finding]:
    """Each kind of estimate under `labels.assist` could be made."""
    for kind, found in labelled.annotating.assisted.items():
        if isinstance(found, str):
            yield Finding(None, f"No {kind} could be estimated: {found}.", kind)
        else:
            yield Finding(True, f"Estimating {kind} gave {counted(len(found), 'label')}.", kind)


@GATES.gate(Disposition.UNVERIFIED)
def spatial_frames(labelled: LabelledTake) -> Iterator[Finding]:
    """A label with a word such as left or behind says whose: the operator's, the image's or the robot base's."""
    if labels := [each.label for each in labelled.annotating.result.labels if each.is_usable]:
        vague = [f"“{each.text[:60]}”" for each in labels if each.lacks_a_frame]
        message = f"No frame is named for {some_of(vague, 3)}." if vague else "No spatial word lacks its frame."
        yield Finding(None if vague else True, message, len(vague), 0, population=counted(len(labels), "label"))


@GATES.gate(Disposition.QUARANTINE, _REVIEW)
def labels_current(labelled: LabelledTake) -> Iterator[Finding]:
    """No label is in doubt after a split, a retired term, a new boundary rule or a new upload."""
    if labels := labelled.annotating.result.labels:
        owed = [f"“{e.label.title}” ({e.why})" for e in labels if e.status is ReviewStatus.NEEDS_REVIEW]
        message = f"In doubt: {some_of(owed, 3)}." if owed else "No label is in doubt."
        yield Finding(not owed, message, len(owed), 0, population=counted(len(labels), "label"))


@GATES.gate(Disposition.QUARANTINE, _REVIEW)
def annotators_agree(labelled: LabelledTake) -> Iterator[Finding]:
    """Annotators of one capture agree to within `boundary_s` and `keypoint_px`, or a reviewer has chosen."""
    result = labelled.annotating.result
    if len(annotators := {each.label.annotator for each in result.labels} - {None}) > 1:
        found = some_of((f"At {to_s(each.start_ns):.2f} s: {each.message}" for each in result.disputes), 3, " ")
        population = counted(len(annotators), "annotator")
        yield Finding(not found, found or "No disagreement is open.", len(result.disputes), 0, population=population)


@GATES.gate(
    Disposition.REJECT, "In `egodata review`, its reviewer can grade it again, and others can overrule that.", version=2
)
def semantic_review(labelled: LabelledTake) -> Iterator[Finding]:
    """A reviewer passed each episode on each of `review.checks`. What nobody reviewed is unverified."""
    episodes, policy = labelled.episodes, labelled.annotating.timeline.take.program.review
    if episodes and not any(each.review.grades for each in episodes):
        yield Finding(None, "No episode has been reviewed.", population=f"0 of {counted(len(episodes), 'episode')}")
        return
    for check in policy.checks if episodes else ():
        grades = Counter(each.review.grades[check] for each in episodes if check in each.review.grades)
        dispositions = {disposition_for(check, grade, policy) for grade in grades}
        is_whole = grades.total() == len(episodes) and dispositions == {Disposition.ACCEPT}
        passed = False if Disposition.REJECT in dispositions else True if is_whole else None
        found = ", ".join(f"{count} {grade}" for grade, count in grades.items()) or "not reviewed"
        population = f"{grades.total()} of {counted(len(episodes), 'episode')}"
        yield Finding(
            passed,
            f"{check}: {found}.",
            {str(k): n for k, n in grades.items()},
            threshold_of(check, policy),
            population=population,
        )
