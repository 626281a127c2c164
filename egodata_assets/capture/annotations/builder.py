"""The labels in force for one capture, and what has become of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from egodata_assets.capture.annotations import assist, narration
from egodata_assets.capture.annotations.agreement import TEXT, Agreement
from egodata_assets.capture.annotations.history import LabelHistory, guidelines_of, migrated
from egodata_assets.capture.annotations.reviews import LabelReviews, ids_of, in_force, is_same_person
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.models.registry import NARRATION, local_model_digest
from egodata_assets.core.records.base import Origin, Record, digest_of
from egodata_assets.core.records.guidelines import Guideline, migration_of
from egodata_assets.core.records.labels import ATTEMPT, MIGRATION, Dispute, Label, LabelWithStatus, Layer, ReviewStatus
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.state import CaptureState, LabelSummary
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import View

VERSION = 1
VERSIONS = (VERSION, assist.VERSION, narration.VERSION)
ANNOTATIONS = "annotations"
_LEADS = ("accepted", "unreviewed", "needs_review", "proposed", "rejected")  # of two annotators' labels of one thing


class Camera(Record):
    key: str  # in an export
    framing: Framing


class Annotations(Record):
    labels: tuple[LabelWithStatus, ...] = ()
    disputes: tuple[Dispute, ...] = ()  # that nobody has settled
    reviews: tuple[Review, ...] = ()  # in force
    cameras: dict[str, Camera] = {}  # by stream


def annotations_of(lake: Lake, state: CaptureState) -> Annotations:
    location = state.records.get(ANNOTATIONS)
    return lake.pinned(location, Annotations).result if location else Annotations()


@dataclass(frozen=True)
class AnnotationBuilder:
    lake: Lake
    capture: str
    timeline: Timeline
    camera_rig: CameraRig
    view: Derived[View]
    reviews: Sequence[Review]
    may_annotate: bool
    has_bounds: bool  # without any label
    faults: Sequence[Interval]
    silenced: Sequence[Interval]
    earlier: dict[str, str]  # the last state's records
    program: str  # the capture's own, whose guideline its labels follow

    @cached_property
    def guidelines(self) -> list[Guideline]:
        return guidelines_of(self.lake, self.program)

    @cached_property
    def history(self) -> LabelHistory:
        return migrated(self.lake, self.capture, self.guidelines)

    @cached_property
    def _narration(self) -> Derived[narration.Narration] | str:
        grid, earlier = self.view.result.grid, self.earlier.get(NARRATION)
        return narration.narrate(self.lake, self.capture, self.timeline, grid, earlier)

    @cached_property
    def assisted(self) -> dict[str, Sequence[Label] | str]:
        """What each kind of assistance gave, or why it could not run."""
        asked = self.timeline.take.program.labels.assist
        return {each: self._assist(each) if self.may_annotate else "the right to annotate is absent" for each in asked}

    def _assist(self, kind: str) -> Sequence[Label] | str:
        if kind == NARRATION:
            return self._narration if isinstance(self._narration, str) else self._narration.result.labels
        if kind != "bounds":
            return {"hands": assist.hands, "gripper": assist.gripper}[kind](self.timeline, self.view.result)
        if self.has_bounds:
            return []
        steps = pl.read_parquet(self.lake.payload(self.view, views.TABLE), glob=False)
        proposed = assist.bounds(self.timeline, self.view.result, steps, self.faults)
        drawn = [e for e in self.history.live if e.kind == ATTEMPT and e.origin is not Origin.ESTIMATE]
        return proposed if isinstance(proposed, str) else [e for e in proposed if not _overlaps_any(e, drawn)]

    @cached_property
    def _labels(self) -> list[Label]:
        """Words that privacy silenced are not kept in writing either."""
        history = self.history
        estimates = [label for found in self.assisted.values() if not isinstance(found, str) for label in found]
        labels = [*history.live, *(e for e in estimates if e.id not in history.every and e.id not in history.gone)]
        return [each for each in labels if not (self._is_speech(each) and _overlaps_any(each, self.silenced))]

    def _is_speech(self, label: Label) -> bool:
        return any(e.kind == "transcription" or e.method.name == narration.METHOD for e in self.history.lineage(label))

    @cached_property
    def _reviewed(self) -> LabelReviews:
        return LabelReviews(self.history, in_force(self.reviews))

    @cached_property
    def _standings(self) -> dict[str, LabelWithStatus]:
        statuses = {label.id: self._status(label) for label in self._labels}
        standing = [label for label in self._labels if statuses[label.id][0] is not ReviewStatus.REJECTED]
        for label_id, why in self._reviewed.clashes(standing).items():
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
        if why := self._doubt(label):
            return ReviewStatus.NEEDS_REVIEW, why
        if acceptances:
            return ReviewStatus.ACCEPTED, None
        is_proposal = label.origin is Origin.ESTIMATE and label.layer in (Layer.TASK, Layer.EPISODE)
        return ReviewStatus.PROPOSED if is_proposal else ReviewStatus.UNREVIEWED, None

    def _is_split(self, pair: Sequence[LabelWithStatus]) -> bool:
        """Whether one reviewer accepted the first of two labels, and only others the second."""
        if any(each.status is not ReviewStatus.ACCEPTED for each in pair):
            return False
        first, second = (self._reviewed.acceptances(each.label) for each in pair)
        return not any(is_same_person(one, other) for one in first for other in second)

    def _doubt(self, label: Label) -> str | None:
        doubts = [label.doubt]
        if label.is_term and label.id in self.history.every:
            fate = migration_of(label.layer, label.text, label.guideline, self.guidelines)
            doubts.append(fate.doubt or (None if fate.is_listed else f"“{label.text}” is not in the ontology"))
        if label.footage not in (None, self.timeline.take.footage):
            doubts.append("it was made on an earlier upload of the recording")
        return "; ".join(filter(None, doubts)) or None

    @cached_property
    def result(self) -> Annotations:
        take, standings = self.timeline.take, dict(self._standings)
        sizes = {name: c.stream.picture.upright_size for name, c in take.cameras.items() if c.stream.picture}
        agreement = Agreement(take.program.review, sizes).compare([each.label for each in standings.values()])
        for dispute in agreement.disputes.values():
            if dispute.measure == TEXT and self._is_split([standings[key] for key in dispute.labels]):
                why = "reviewers accepted two labels that contradict each other. Reject one of the two"
                doubt = {"status": ReviewStatus.NEEDS_REVIEW, "why": why}
                standings |= {key: standings[key].model_copy(update=doubt) for key in dispute.labels}
        settled = {key for key, e in standings.items() if e.status in (ReviewStatus.ACCEPTED, ReviewStatus.REJECTED)}
        for pair in agreement.pairs:
            lead, other = sorted((standings[each.id] for each in pair), key=lambda each: _LEADS.index(each.status))
            if other.status is not ReviewStatus.REJECTED:
                standings[other.label.id] = other.model_copy(update={"repeats": lead.label.id})
        return Annotations(
            labels=tuple(sorted(standings.values(), key=lambda each: (each.label.start_ns, each.label.end_ns))),
            disputes=tuple(each for each in agreement.disputes.values() if not settled.intersection(each.labels)),
            reviews=tuple(self._reviewed.reviews),
            cameras={
                camera.name: Camera(key=key, framing=self.camera_rig.framing(camera))
                for key, camera in take.exported_cameras.items()
                if key in self.view.result.cameras
            },
        )

    @cached_property
    def records(self) -> dict[str, str]:
        result, records = self.result, {}
        if result.labels or result.reviews:
            circumstances = {"at", "evidence", "footage", "overrules"}
            contents = digest_of(result.model_dump(mode="json", exclude={"reviews": {"__all__": circumstances}}))
            step = Step(ANNOTATIONS, VERSION, {"contents": contents})
            records[ANNOTATIONS] = self.lake.derive(self.capture, step, Annotations, lambda _: result).location
        if self.may_annotate and NARRATION in self.assisted and not isinstance(self._narration, str):
            records[NARRATION] = self._narration.location
        return records

    @property
    def summary(self) -> LabelSummary:
        statuses = [each.status for each in self.result.labels]
        terms = dict.fromkeys((e.layer, e.text, e.guideline) for e in self.history.live if e.is_term)
        models = {}
        if self.may_annotate and NARRATION in self.assisted:
            heard = self._narration
            models[NARRATION] = local_model_digest(NARRATION) or "" if isinstance(heard, str) else heard.inputs["model"]
        return LabelSummary(
            labels=len(statuses),
            to_review=statuses.count(ReviewStatus.NEEDS_REVIEW) + statuses.count(ReviewStatus.PROPOSED),
            disputes=len(self.result.disputes),
            terms=tuple(terms),
            guideline=len(self.guidelines) if terms else 0,
            models=models,
        )


def _overlaps_any(label: Label, spans: Sequence[Label] | Sequence[Interval]) -> bool:
    return any(label.start_ns < each.end_ns and each.start_ns < max(label.end_ns, label.start_ns + 1) for each in spans)
