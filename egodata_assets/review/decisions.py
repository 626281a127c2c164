"""A reviewer's decisions on one capture, checked against its state before they are recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import ANNOTATIONS, annotations_of
from egodata_assets.capture.annotations.history import LabelHistory, guidelines_of
from egodata_assets.capture.annotations.reviews import ACCEPT, REJECT, in_force
from egodata_assets.capture.episodes import reviews
from egodata_assets.core.decisions import require_author
from egodata_assets.core.documents import explain
from egodata_assets.core.errors import UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.base import Origin, now
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.core.records.labels import (
    ATTEMPT,
    DRAWN,
    KINDS,
    MIGRATION,
    REVIEW,
    Label,
    LabelBatch,
    LabelWithStatus,
    Layer,
    Method,
    ReviewStatus,
    Role,
    outcome_in,
)
from egodata_assets.core.records.reviews import TAKEN_BACK, Grade, Question, Review
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval
from egodata_assets.review.episode_bounds import check_bounds


def quarantines(state: CaptureState) -> dict[str, Check]:
    """Return the checks that hold a capture in quarantine, by their digests."""
    held = (check for check in state.checks if check.holds and check.disposition is Disposition.QUARANTINE)
    return {reviews.digest_of_held(check, state.identity): check for check in held}


@dataclass(frozen=True)
class ReviewService:
    """A recorder of decisions on `state`, which is what the reviewer saw, and need not be the capture's latest."""

    lake: Lake
    state: CaptureState
    by: str
    role: str
    why: str | None = None
    recorded: list[str] = field(default_factory=list)  # the ids of its decisions

    def __post_init__(self) -> None:
        if not self.by.strip() or not self.role.strip():
            raise UsageError("A review records who made it, and in what role. Give both.")

    def grade(self, name: str, grades: Mapping[Question, Grade], policy: ReviewPolicy, population: str) -> None:
        """Record a reviewer's grades of one episode."""
        episode = next((episode for episode in self.state.episodes if episode.id == name), None)
        if not episode or not grades or not grades.keys() <= episode.review.seen.keys():
            raise UsageError(f"Name an episode of {self.state.id}, and grade one of: {', '.join(policy.checks)}.")
        self._record(
            [
                self._review(
                    of="episode",
                    target=name,
                    check=check,
                    value=grade,
                    threshold=reviews.threshold_of(check, policy),
                    population=population,
                    seen=episode.review.seen[check],
                    interval=episode.bounds,
                    disposition=reviews.disposition_for(check, grade, policy),
                )
                for check, grade in grades.items()
            ]
        )

    def settle(self, digest: str, disposition: Disposition) -> None:
        """Let a quarantining check pass, or reject or repeat the take for it."""
        if not (check := quarantines(self.state).get(digest)):
            raise UsageError(f"No such check holds {self.state.id} any more.")
        if not self.why:
            raise UsageError("Settling a quarantine records its reason. Write a note first.")
        if disposition is Disposition.ACCEPT and not reviews.can_pass(check):
            raise UsageError(f"`{check.name}` cannot be let pass: it must be mended. {check.advice or ''}")
        about = {"check": check.name, "value": str(check.observed), "threshold": str(check.threshold)}
        about |= {"population": check.population or "the whole take"}
        review = self._review(
            of="quarantine", target=digest, rule_version=check.rule_version, disposition=disposition, **about
        )
        self._record([review.model_copy(update={"evidence": (*check.evidence, *review.evidence)})])

    def standing(self, label_id: str) -> LabelWithStatus:
        """Return a label in force with its review status, or raise if there is none."""
        standings = annotations_of(self.lake, self.state).labels
        if not (standing := next((label for label in standings if label.label.id == label_id), None)):
            raise UsageError(
                f"{self.state.id} has no label {label_id!r} in force. `egodata labels list` has their ids."
            )
        return standing

    def reject(self, label_id: str) -> None:
        """Record that a label is wrong."""
        standing = self.standing(label_id)
        # An estimate is logged too, so that it is known again when a new upload gives it another id.
        self._record([self._of_label(standing.judged_as, REJECT)], self._unless_logged(standing.label))

    def overrule(self, decision_ids: Sequence[str]) -> None:
        """Set decisions aside, one's own or another's. That says nothing in their place."""
        require_author("Overruling", self.by, self.why)
        self._record([self._setting_aside(decision, "overruled") for decision in self.decisions(decision_ids)])

    def take_back(self, decision_ids: Sequence[str]) -> None:
        """Undo decisions. A reviewer's correction, label or episode goes with the last decision on it."""
        decisions, history = self.decisions(decision_ids), LabelHistory.of(self.lake, self.state.id)
        entries = [self._setting_aside(decision, TAKEN_BACK) for decision in decisions]
        judged = {
            left.target for left in in_force([*self.lake.history(ledger.reviews(self.state.id), Review), *entries])
        }
        undone: list[str] = []
        for target in dict.fromkeys(d.target for d in decisions if d.of == "label" and d.target not in judged):
            for label in history.heirs.get(target, ()):
                made = history.before(label, MIGRATION)
                if made.id == target and made.method.name in (REVIEW, DRAWN):
                    self._check_return(history.every.get(made.supersedes or ""), label)
                    ids = [version.id for version in history.lineage(label)]
                    undone += ids[: ids.index(target) + 1]
        with ledger.changing(self.lake, self.state.id):
            if undone:  # first, so that a crash half way leaves no label of a person's that nobody stands behind
                batch = LabelBatch(undoes=tuple(undone), by=self.by, why=self.why or "Taken back.", at=now())
                self.lake.append(ledger.labels(self.state.id), batch)
            self._record(entries)

    def _check_return(self, earlier: Label | None, label: Label) -> None:
        """Refuse to give an episode its old bounds back if another has some of those frames now."""
        is_moved = earlier and (earlier.start_ns, earlier.end_ns) != (label.start_ns, label.end_ns)
        if earlier and is_moved and label.kind == ATTEMPT and earlier.origin is not Origin.ESTIMATE:
            standings = annotations_of(self.lake, self.state).labels
            standing = next((standing for standing in standings if standing.label.id == label.id), None)
            try:
                check_bounds(self.lake, self.state, earlier, in_place_of=standing)
            except UsageError as error:
                raise UsageError(f"The episode cannot have its old bounds back. {error}") from None

    def _setting_aside(self, decision: Review, value: str) -> Review:
        about = ("of", "target", "check", "population", "seen", "interval", "footage")
        values = {name: getattr(decision, name) for name in about}
        return self._review(**values, value=value, disposition=Disposition.UNVERIFIED, overrules=decision.id)

    def decisions(self, decision_ids: Sequence[str]) -> list[Review]:
        """Find decisions in force by their ids."""
        by_id = {review.id: review for review in in_force(self.lake.history(ledger.reviews(self.state.id), Review))}
        if unknown := [decision_id for decision_id in decision_ids if decision_id not in by_id]:
            raise UsageError(
                f"{self.state.id} has no decision {unknown[0]!r} in force: it may have been replaced or overruled. "
                f"`egodata take-back {self.state.id}` lists those that are."
            )
        return [by_id[decision_id] for decision_id in dict.fromkeys(decision_ids)]

    def accept(self, label_id: str, **corrections: Any) -> None:
        """Record that a label is right. One that is corrected, or was in doubt, gets a successor that is a person's."""
        standing, guidelines = self.standing(label_id), guidelines_of(self.lake, self.state.program)
        label = standing.label
        if label.kind == ATTEMPT and (text := corrections.get("text")):
            role = Role.INPUT if not label.text and not label.hindsight else None
            corrections |= {"text": None, "outcome": outcome} if (outcome := outcome_in(text)) else {"role": role}
        changes = {key: value for key, value in corrections.items() if value not in (None, getattr(label, key))}
        is_estimated_cut = label.origin is Origin.ESTIMATE and label.layer in (Layer.TASK, Layer.EPISODE)
        labels, accepted = self._unless_logged(label), standing.judged_as
        is_in_doubt = standing.why or standing.status in (ReviewStatus.NEEDS_REVIEW, ReviewStatus.REJECTED)
        if changes or is_estimated_cut or is_in_doubt:
            if changes.keys() & {"start_ns", "end_ns"} and label.shapes:
                raise UsageError("A shape's times go with its points. Correct it in its tool, and import it again.")
            if label.start_ns == label.end_ns and "start_ns" in changes:
                changes.setdefault("end_ns", changes["start_ns"])
            changes |= {"origin": Origin.HUMAN_LABEL, "confidence": None} if changes or is_estimated_cut else {}
            method = Method(name=REVIEW, model=label.method.model, settings={"of": label.method.name})
            current = {"guideline": len(guidelines) or None, "doubt": None, "footage": self.state.footage}
            labels.append(_validated(dict(label) | changes | current | {"method": method, "supersedes": label.id}))
            new = labels[-1]
            _check_term(new, guidelines)
            if new.kind == ATTEMPT and changes.keys() & {"start_ns", "end_ns"}:
                check_bounds(self.lake, self.state, new, in_place_of=standing)
            accepted = new.id
        self._record([self._of_label(accepted, ACCEPT)], labels)

    def accept_unchanged(self, standings: Sequence[LabelWithStatus]) -> None:
        """Record that many logged labels are right as they are. None of them may be in doubt."""
        population = f"one of {len(standings)} proposed steps that were accepted together"
        reviews = (self._of_label(standing.judged_as, ACCEPT) for standing in standings)
        self._record([review.model_copy(update={"population": population}) for review in reviews])

    def cut(self, bounds: Interval) -> None:
        """Make a new episode. It shares no frame with another, and changes no outcome."""
        values = {"layer": Layer.EPISODE, "kind": ATTEMPT, "text": "", "footage": self.state.footage}
        label = self._drawn(values | bounds.model_dump())
        check_bounds(self.lake, self.state, label)
        self._record([self._of_label(label.id, ACCEPT)], [label])

    def add(self, layer: Layer, text: str, start_ns: int, end_ns: int, frame: str | None = None) -> None:
        """Make a new step or event. `frame` says whose left and right its words mean."""
        guidelines = guidelines_of(self.lake, self.state.program)
        values = {"layer": layer, "kind": KINDS[layer][0], "text": text, "start_ns": start_ns, "end_ns": end_ns}
        for standing in annotations_of(self.lake, self.state).labels:
            if standing.is_usable and values.items() <= dict(standing.label).items():
                raise UsageError(f"Nothing was saved. It has the label “{text}” at just that time already.")
        label = self._drawn(
            values | {"frame": frame, "guideline": len(guidelines) or None, "footage": self.state.footage}
        )
        _check_term(label, guidelines)
        self._record([self._of_label(label.id, ACCEPT)], [label])

    def _drawn(self, values: dict[str, Any]) -> Label:
        """Return a label that a reviewer marked, under an id that none in force or retracted has had."""
        label, history = _validated(values | {"method": Method(name=DRAWN)}), LabelHistory.of(self.lake, self.state.id)
        while label.id in history.every and label.id not in history.undone:
            label = _validated(dict(label) | {"supersedes": (history.heirs.get(label.id) or [label])[0].id})
        return label

    def retract(self, label_ids: Sequence[str]) -> None:
        """Take labels out of force. Their history stays."""
        retracts = tuple(self.standing(label_id).label.id for label_id in label_ids)
        with ledger.changing(self.lake, self.state.id):
            batch = LabelBatch(retracts=retracts, by=self.by, why=self.why or "Retracted.", at=now())
            self.lake.append(ledger.labels(self.state.id), batch)

    def _unless_logged(self, label: Label) -> list[Label]:
        is_logged = label.id in LabelHistory.of(self.lake, self.state.id).every
        return [] if is_logged else [label.model_copy(update={"footage": self.state.footage})]

    def _of_label(self, target: str, value: str) -> Review:
        about = {"check": "label", "value": value, "threshold": ACCEPT, "population": "this label"}
        return self._review(of="label", target=target, disposition=Disposition(value), **about)

    def _review(self, **values: Any) -> Review:
        seen = [*(self.state.layout.cameras if self.state.layout else ()), "view", ANNOTATIONS]
        evidence = tuple(self.state.records[key] for key in seen if key in self.state.records)
        values = {"footage": self.state.footage} | values
        return Review(**values, evidence=evidence, by=self.by.strip(), role=self.role.strip(), why=self.why, at=now())

    def _record(self, decided: Sequence[Review], labels: Sequence[Label] = ()) -> None:
        with ledger.changing(self.lake, self.state.id):
            if labels:
                batch = LabelBatch(labels=tuple(labels), by=self.by, why=self.why or "Reviewed.", at=now())
                self.lake.append(ledger.labels(self.state.id), batch)
            for review in decided:
                self.lake.append(ledger.reviews(self.state.id), review)
                self.recorded.append(review.id)


def _check_term(label: Label, guidelines: Sequence[Guideline]) -> None:
    if label.is_term and guidelines and guidelines[-1].lacks(label.layer, label.text):
        terms = some_of(guidelines[-1].ontology[label.layer], 20)
        raise UsageError(f"“{label.text}” is not in the ontology. Give it one of: {terms}.")


def _validated(values: dict[str, Any]) -> Label:
    try:
        return Label.model_validate(values).named()
    except ValidationError as error:
        raise UsageError(f"That cannot be a label: {explain(Label, error.errors()[0])}.") from None
