"""Builds a capture's annotations: the labels in force, with the review status of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from egodata_assets.capture.annotations import assist, narration
from egodata_assets.capture.annotations.agreement import TEXT, Agreement
from egodata_assets.capture.annotations.history import LabelHistory, guidelines_of, migrate_labels
from egodata_assets.capture.annotations.reviews import LabelReviews, ids_of, in_force, is_same_person
from egodata_assets.capture.annotations.steps import is_estimated_step, reasons_to_wait
from egodata_assets.capture.annotations.stored import ANNOTATIONS as ANNOTATIONS
from egodata_assets.capture.annotations.stored import Annotations as Annotations
from egodata_assets.capture.annotations.stored import Camera as Camera
from egodata_assets.capture.annotations.stored import annotations_of as annotations_of
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.models.builtin import NARRATION
from egodata_assets.core.models.registry import local_model_digest
from egodata_assets.core.records.base import Origin, digest_of
from egodata_assets.core.records.guidelines import Guideline, migration_of
from egodata_assets.core.records.labels import (
    ATTEMPT,
    MIGRATION,
    SUBTASK,
    Label,
    LabelWithStatus,
    Layer,
    ReviewStatus,
)
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.state import LabelSummary
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import View

VERSION = 1
_PREFERENCE = ("accepted", "unreviewed", "needs_review", "proposed", "rejected")  # which of two matching labels is kept


@dataclass(frozen=True)
class Assistance:
    """The labels that one kind of assistance estimated, or why it could not run."""

    labels: Sequence[Label] = ()
    why_not: str | None = None
    record: Derived[narration.Narration] | None = None


@dataclass(frozen=True)
class AnnotationBuilder:
    """Combines one capture's submitted labels, estimates and reviews."""

    lake: Lake
    capture: str
    timeline: Timeline
    camera_rig: CameraRig
    view: Derived[View]
    reviews: Sequence[Review]
    may_annotate: bool
    bounds_from: str  # where the episodes' bounds come from without labels
    faults: Sequence[Interval]
    silenced: Sequence[Interval]
    earlier: dict[str, str]  # the last state's records
    program: str  # the capture's own, whose guideline its labels follow
    marks: Sequence[PrivacyDecision] = ()

    @cached_property
    def guidelines(self) -> list[Guideline]:
        """Return every version of the program's guideline."""
        return guidelines_of(self.lake, self.program)

    @cached_property
    def history(self) -> LabelHistory:
        """Return the label history, first migrating its terms to the latest guideline."""
        return migrate_labels(self.lake, self.capture, self.guidelines)

    @cached_property
    def assisted(self) -> dict[str, Assistance]:
        """Return the result of each kind of assistance that the program asks for."""
        results: dict[str, Assistance] = {}
        for kind in self.timeline.take.program.labels.assist:
            try:
                results[kind] = self._assist(kind)
            except assist.CannotAssistError as error:
                results[kind] = Assistance(why_not=str(error))
        return results

    def _assist(self, kind: str) -> Assistance:
        if not self.may_annotate:
            raise assist.CannotAssistError("the right to annotate is absent")
        if kind == NARRATION:
            grid, earlier = self.view.result.grid, self.earlier.get(NARRATION)
            record = narration.narrate(self.lake, self.capture, self.timeline, grid, earlier)
            return Assistance(record.result.labels, record=record)
        if kind != "bounds":
            estimator = {"hands": assist.estimate_hand_visibility, "gripper": assist.estimate_gripper_events}[kind]
            return Assistance(estimator(self.timeline, self.view.result))
        if self.bounds_from not in ("whole take", "dataset"):
            return Assistance()
        steps = pl.read_parquet(self.lake.payload(self.view, views.TABLE), glob=False)
        proposed = assist.estimate_bounds(
            self.timeline, self.view.result, steps, self.faults, is_one_episode=self.bounds_from == "dataset"
        )
        drawn = [label for label in self.history.live if label.kind == ATTEMPT and label.origin is not Origin.ESTIMATE]
        return Assistance([label for label in proposed if not _overlaps_any(label, drawn)])

    @cached_property
    def _labels(self) -> list[Label]:
        """Return the submitted and estimated labels, without transcripts of speech that privacy silenced."""
        history = self.history
        estimates = [label for assistance in self.assisted.values() for label in assistance.labels]
        labels = [
            *history.live,
            *(
                estimate
                for estimate in estimates
                if estimate.id not in history.every and estimate.id not in history.gone
            ),
        ]
        return [label for label in labels if not (self._is_speech(label) and _overlaps_any(label, self.silenced))]

    def _is_speech(self, label: Label) -> bool:
        return any(
            version.kind == "transcription" or version.method.name == narration.METHOD
            for version in self.history.lineage(label)
        )

    @cached_property
    def _reviewed(self) -> LabelReviews:
        return LabelReviews(self.history, in_force(self.reviews))

    @cached_property
    def _with_status(self) -> dict[str, LabelWithStatus]:
        statuses = {label.id: self._status(label) for label in self._labels}
        unrejected = [label for label in self._labels if statuses[label.id][0] is not ReviewStatus.REJECTED]
        for label_id, why in self._reviewed.clashes(unrejected).items():
            statuses[label_id] = ReviewStatus.NEEDS_REVIEW, "; ".join(filter(None, [why, statuses[label_id][1]]))
        return {
            label.id: LabelWithStatus(
                label=label,
                status=statuses[label.id][0],
                why=statuses[label.id][1],
                judged_as=self.history.before(label, MIGRATION).id,
                number=self.history.attempt_numbers.get(label.id, 0),
            )
            for label in self._labels
        }

    def _status(self, label: Label) -> tuple[ReviewStatus, str | None]:
        """Return its status, and why it needs a review if it does."""
        acceptances, rejections = self._reviewed.acceptances(label), self._reviewed.rejections(label)
        if rejections and acceptances:
            sides = f"decision {ids_of(acceptances)} accepts it, and {ids_of(rejections)} rejects it"
            return ReviewStatus.NEEDS_REVIEW, f"reviewers disagree: {sides}"
        if any(self._reviewed.is_unchanged(label, rejection) for rejection in rejections):
            return ReviewStatus.REJECTED, None
        if rejections:
            return ReviewStatus.NEEDS_REVIEW, f"it has changed since decision {ids_of(rejections)} rejected it"
        if not acceptances and is_estimated_step(label, self.history):  # which holds no episode, whatever its doubts
            reasons = reasons_to_wait(label, self.history, self._settled_subtasks, self.marks)
            why = "; ".join(filter(None, [self._doubt(label), *reasons])) or None
            is_taken = self.timeline.take.program.labels.take_estimates and not why
            return ReviewStatus.UNREVIEWED if is_taken else ReviewStatus.PROPOSED, why
        if why := self._doubt(label):
            return ReviewStatus.NEEDS_REVIEW, why
        if acceptances:
            return ReviewStatus.ACCEPTED, None
        is_proposal = label.origin is Origin.ESTIMATE and label.layer in (Layer.TASK, Layer.EPISODE)
        return ReviewStatus.PROPOSED if is_proposal else ReviewStatus.UNREVIEWED, None

    @cached_property
    def _settled_subtasks(self) -> list[Label]:
        """Return the subtasks that a proposed step must give way to."""
        return [
            label
            for label in self._labels
            if label.kind == SUBTASK and not self._reviewed.rejections(label)
            if not is_estimated_step(label, self.history) or self._reviewed.acceptances(label)
        ]

    def _is_split(self, pair: Sequence[LabelWithStatus]) -> bool:
        """Return whether both labels are accepted, but by different reviewers."""
        if any(item.status is not ReviewStatus.ACCEPTED for item in pair):
            return False
        first, second = (self._reviewed.acceptances(item.label) for item in pair)
        return not any(is_same_person(one, other) for one in first for other in second)

    def _doubt(self, label: Label) -> str | None:
        doubts = [label.doubt]
        if label.is_term and label.id in self.history.every:
            migration = migration_of(label.layer, label.text, label.guideline, self.guidelines)
            doubts.append(
                migration.doubt or (None if migration.is_listed else f"“{label.text}” is not in the ontology")
            )
        if label.footage not in (None, self.timeline.take.footage):
            doubts.append("it was made on an earlier upload of the recording")
        return "; ".join(filter(None, doubts)) or None

    @cached_property
    def result(self) -> Annotations:
        """Return the annotations, with disagreements between annotators marked."""
        take, by_id = self.timeline.take, dict(self._with_status)
        sizes = {name: c.stream.picture.upright_size for name, c in take.cameras.items() if c.stream.picture}
        agreement = Agreement(take.program.review, sizes).compare([item.label for item in by_id.values()])
        for dispute in agreement.disputes.values():
            if dispute.measure == TEXT and self._is_split([by_id[key] for key in dispute.labels]):
                why = "reviewers accepted two labels that contradict each other. Reject one of the two"
                doubt = {"status": ReviewStatus.NEEDS_REVIEW, "why": why}
                by_id |= {key: by_id[key].model_copy(update=doubt) for key in dispute.labels}
        settled = {key for key, item in by_id.items() if item.status in (ReviewStatus.ACCEPTED, ReviewStatus.REJECTED)}
        for pair in agreement.pairs:
            lead, other = sorted((by_id[label.id] for label in pair), key=lambda item: _PREFERENCE.index(item.status))
            if other.status is not ReviewStatus.REJECTED:
                by_id[other.label.id] = other.model_copy(update={"repeats": lead.label.id})
        return Annotations(
            labels=tuple(sorted(by_id.values(), key=lambda item: (item.label.start_ns, item.label.end_ns))),
            disputes=tuple(
                dispute for dispute in agreement.disputes.values() if not settled.intersection(dispute.labels)
            ),
            reviews=tuple(self._reviewed.reviews),
            cameras={
                camera.name: Camera(key=key, framing=self.camera_rig.framing(camera))
                for key, camera in take.exported_cameras.items()
                if key in self.view.result.cameras
            },
        )

    @cached_property
    def records(self) -> dict[str, str]:
        """Store the annotations, and return the lake keys of that record and of any narration."""
        result, records = self.result, {}
        if result.labels or result.reviews:
            circumstances = {"at", "evidence", "footage", "overrules"}
            contents = digest_of(result.model_dump(mode="json", exclude={"reviews": {"__all__": circumstances}}))
            step = Step(ANNOTATIONS, VERSION, {"contents": contents})
            records[ANNOTATIONS] = self.lake.derive(self.capture, step, Annotations, lambda _: result).location
        if transcript := self.assisted.get(NARRATION, Assistance()).record:
            records[NARRATION] = transcript.location
        return records

    @property
    def summary(self) -> LabelSummary:
        """Return the counts, terms and models that a capture's state keeps about its labels."""
        statuses = [item.status for item in self.result.labels]
        terms = dict.fromkeys(
            (label.layer, label.text, label.guideline) for label in self.history.live if label.is_term
        )
        models = {}
        if self.may_annotate and NARRATION in self.assisted:
            transcript = self.assisted[NARRATION].record
            models[NARRATION] = transcript.inputs["model"] if transcript else local_model_digest(NARRATION) or ""
        return LabelSummary(
            labels=len(statuses),
            to_review=statuses.count(ReviewStatus.NEEDS_REVIEW) + statuses.count(ReviewStatus.PROPOSED),
            disputes=len(self.result.disputes),
            terms=tuple(terms),
            guideline=len(self.guidelines) if terms else 0,
            models=models,
        )


def _overlaps_any(label: Label, spans: Sequence[Label] | Sequence[Interval]) -> bool:
    return any(label.start_ns < span.end_ns and span.start_ns < max(label.end_ns, label.start_ns + 1) for span in spans)
