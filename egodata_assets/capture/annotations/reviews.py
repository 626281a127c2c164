"""Works out which reviews are in force, and which of them apply to a label."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.core.decisions import Decision, restrictions
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.labels import ATTEMPT, DRAWN, MIGRATION, REVIEW, Label
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.reviews import TAKEN_BACK, Review
from egodata_assets.core.records.time import HALF_MS_NS, NS_PER_S

ACCEPT, REJECT = "accept", "reject"
_SAME_TIME_NS = NS_PER_S // 20  # a tool's frames, or a new encoding, may move a label by this much


def is_same_person(one: Decision, other: Decision) -> bool:
    """Return whether two decisions were made by the same person."""
    return person_key(one.by) == person_key(other.by)


def in_force(reviews: Sequence[Review]) -> list[Review]:
    """Return each reviewer's latest decision on each subject, oldest first, without those that were overruled.

    An objection holds again once the decision that replaced it is taken back.
    """
    undone = {review.overrules for review in reviews if review.value == TAKEN_BACK}

    def ends(later: Review, earlier: Review) -> bool:
        if undone and earlier.disposition.holds and later.id in undone:
            return False
        return later.overrules == earlier.id if later.overrules else is_same_person(later, earlier)

    by_subject: dict[tuple[str, ...], list[Review]] = {}
    for review in reviews:
        by_subject.setdefault(review.subject, []).append(review)
    kept = {id(review) for log in by_subject.values() for review in restrictions(log, lambda r: not r.overrules, ends)}
    return [review for review in reviews if id(review) in kept]


def ids_of(reviews: Iterable[Review]) -> str:
    """List decisions' ids for a message. Messages reach releases, so they never name the reviewer."""
    return ", ".join(review.id for review in reviews)


@dataclass(frozen=True)
class LabelReviews:
    """The reviews in force, looked up by label."""

    history: LabelHistory
    reviews: Sequence[Review]  # in force

    @cached_property
    def _of_labels(self) -> list[Review]:
        return [review for review in self.reviews if review.of == "label"]

    @cached_property
    def _acceptances(self) -> dict[str, list[Review]]:
        by_label: dict[str, list[Review]] = {}
        for review in self._of_labels:
            if review.value == ACCEPT:
                by_label.setdefault(review.target, []).append(review)
        return by_label

    @cached_property
    def _rejections(self) -> list[Review]:
        return [review for review in self._of_labels if review.value == REJECT]

    def acceptances(self, label: Label) -> list[Review]:
        """Return the reviews that accept a label, or the label that a guideline migrated it from."""
        return self._acceptances.get(self.history.before(label, MIGRATION).id, [])

    def rejections(self, label: Label) -> list[Review]:
        """Return the rejections of a label, of those it supersedes, and of an equal one that it resubmits."""
        lineage = list(self.history.lineage(label))
        ids = [label.id, *(version.supersedes for version in lineage if version.supersedes)]
        matching = [
            rejection
            for rejection in self._rejections
            if rejection.target in ids or self._is_resubmitted(lineage[-1], label, rejection)
        ]
        if not matching:
            return []

        def lifts(later: Review, rejection: Review) -> bool:
            since = ids[: ids.index(rejection.target)] if rejection.target in ids else ids
            return later.value == ACCEPT and later.target in since and is_same_person(later, rejection)

        return restrictions(self._of_labels, matching.__contains__, lifts)

    def is_unchanged(self, label: Label, rejection: Review) -> bool:
        """Return whether the label still says what the rejected one did."""
        given, rejected = self.history.before(label, MIGRATION), self.history.every.get(rejection.target)
        if given.id == rejection.target or not rejected:
            return given.id == rejection.target
        moved_ns = max(abs(given.start_ns - rejected.start_ns), abs(given.end_ns - rejected.end_ns))
        return _meaning(given) == _meaning(rejected) and given.shapes == rejected.shapes and moved_ns <= _SAME_TIME_NS

    def _is_resubmitted(self, first: Label, label: Label, rejection: Review) -> bool:
        """Return whether a rejected label came back. An equal one from before the rejection is another annotator's."""
        if not (rejected := self.history.every.get(rejection.target)):
            return False
        arrived_at = self.history.arrivals.get(first.id)
        is_later = arrived_at > rejection.at if arrived_at else rejected.origin is Origin.ESTIMATE
        meanings = {
            _meaning(heir) for heir in self.history.heirs.get(rejected.id, ()) if self._is_renamed(heir, rejected)
        }
        return is_later and _meaning(label) in {_meaning(rejected), *meanings} and _time_iou(label, rejected) > 0.5

    def _is_renamed(self, heir: Label, label: Label) -> bool:
        return self.history.before(heir, MIGRATION).id == label.id

    def clashes(self, labels: Sequence[Label]) -> Mapping[str, str]:
        """Return a reason, by label id, wherever two reviewers made conflicting labels at the same time."""
        corrections: dict[str, dict[str, str]] = {}  # by what was corrected: each label, and its first step from that
        drawn = []
        for label in labels:
            for step in self.history.lineage(label):
                if step.method.name == REVIEW and step.supersedes:
                    corrections.setdefault(step.supersedes, {})[label.id] = step.id
                if step.method.name == DRAWN and label.kind == ATTEMPT and label not in drawn:
                    drawn.append(label)
        forked = (label_id for steps in corrections.values() if len(set(steps.values())) > 1 for label_id in steps)
        reasons = dict.fromkeys(forked, "two reviewers corrected one label differently. Reject one of the two")
        for one, other in combinations(drawn, 2):
            if min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns) > 2 * HALF_MS_NS:
                reasons |= dict.fromkeys((one.id, other.id), "two new episodes share frames. Move or reject one")
        return reasons


def _meaning(label: Label) -> tuple[object, ...]:
    return label.layer, label.kind, " ".join(label.text.casefold().split()), label.outcome, label.hand, label.objects


def _time_iou(one: Label, other: Label) -> float:
    """Return the intersection over union of two labels in time. A moment counts as one second."""
    ends_ns = [label.end_ns if label.end_ns > label.start_ns else label.start_ns + NS_PER_S for label in (one, other)]
    starts_ns = [one.start_ns, other.start_ns]
    return (min(ends_ns) - max(starts_ns)) / (max(ends_ns) - min(starts_ns))
