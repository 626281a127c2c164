"""Records what a reviewer decides on the review page, if the capture's rights let them see it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Annotated, Any, Literal

from pydantic import Field

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.reviews import disposition_for
from egodata_assets.capture.privacy.findings import SOUND
from egodata_assets.capture.privacy.masks import area_of
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.core.records.reviews import Grade, Question
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_ns
from egodata_assets.operations.processing import Process
from egodata_assets.pipeline import handoff, selection, staleness
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.decisions import ReviewService
from egodata_assets.review.history import Decided, Row, in_words
from egodata_assets.review.queue import PICKED, policy_of, queue

Seconds = Annotated[float, Field(ge=-(10**8), le=10**8)]

_MARK_BOUNDS = "Mark a start with [, and a later end with ]."
_RESTRICTING = ("reject", "repeat", "fail", "hide", "mute", "cut")
_RUNS_TO_CATCH_UP = 3  # other reviewers may decide during each


class Decision(Record):
    """A decision as the page sends it."""

    capture: str
    state: int  # that the page showed
    of: Literal["episode", "label", "take", "quarantine", "privacy"]
    action: str
    target: str = ""
    note: str = ""
    grades: dict[Question, Grade] = {}
    text: str | None = None
    outcome: Outcome | None = None
    start_s: Seconds | None = None
    end_s: Seconds | None = None
    camera: str | None = None
    box: tuple[float, float, float, float] | None = None  # in the clip's pixels
    framing: Framing | None = None  # of the clip on which the box was drawn
    watched: tuple[tuple[Seconds, Seconds], ...] = ()
    heard: tuple[tuple[Seconds, Seconds], ...] = ()  # what was watched with its sound playing
    overrules: tuple[str, ...] = ()  # the ids of decisions

    @property
    def interval(self) -> Interval | None:
        """Return the marked stretch, or None if nothing is marked."""
        if self.start_s is None and self.end_s is None:
            return None
        if self.start_s is None or self.end_s is None or to_ns(self.end_s) <= to_ns(self.start_s):
            raise UsageError(_MARK_BOUNDS)
        return Interval(start_ns=to_ns(self.start_s), end_ns=to_ns(self.end_s))


@dataclass(frozen=True)
class ReviewSession:
    """One reviewer's decisions. `process` judges a capture again after each."""

    lake: Lake
    by: str
    role: str
    process: Process
    _writing: Lock = field(default_factory=Lock)
    chosen: Matches | None = None  # the episodes to go through, in place of the whole queue

    def decide(self, decision: Decision) -> dict[str, Any]:
        """Record a decision on the state that the page showed, whatever has happened since.

        Return what others have decided on the same thing, and whether any of that contradicts it.
        """
        with self._writing:
            capture = selection.resolve(self.lake, decision.capture)
            shown = self.lake.read(self.lake.numbered(ledger.states(capture), decision.state), CaptureState)
            if shown is None:
                raise EgodataError(f"{capture} has changed since it was shown. Look at it again.")
            if refusal := self._refusal_of(decision, shown):
                raise EgodataError(f"{capture}: {refusal}")
            (self._on_privacy if decision.of == "privacy" else self._on_meaning)(decision, shown)
            self.process([capture])
        rows = self._decided_on(decision, shown)
        others = [row for row in rows if not row["is_own"]]
        pairs = ((own, other) for own in rows if own["is_own"] for other in others)
        opposed = {other["id"] for own, other in pairs if _contradict(own, other)}
        # Of an episode's grades, those that pass and that nobody disputes would only be noise.
        told = [row for row in others if row["id"] in opposed or row["objects"] or row["of"] != "episode"]
        return {"others": in_words(told), "conflicts": bool(opposed)}

    def _decided_on(self, decision: Decision, shown: CaptureState) -> list[Row]:
        decided = Decided(self.lake, shown, policy_of(user_programs(), shown.program), self.by)
        match decision.of:
            case "episode":
                return [
                    row
                    for episode in shown.episodes
                    if episode.id == decision.target
                    for row in decided.on_episode(episode)
                ]
            case "label":
                labels = (label.label for label in annotations_of(self.lake, shown).labels)
                return [row for label in labels if label.id == decision.target for row in decided.on_label(label)]
            case "quarantine":
                return [row for row in decided.on_quarantines() if row["target"] == decision.target]
        return decided.on_privacy() if decision.of == "privacy" else []

    def _up_to_date(self, name: str) -> str:
        capture = selection.resolve(self.lake, name)
        with self._writing:
            for _ in range(_RUNS_TO_CATCH_UP):
                if (
                    capture
                    not in staleness.backlog(self.lake, user_programs(), columns=staleness.STALENESS_COLUMNS).stale
                ):
                    break
                self.process([capture])
        return capture

    def _cleared(self, name: str) -> CaptureState:
        """Return the latest state if it may be seen, so that nothing is served that has been hidden meanwhile."""
        capture, backlog = (
            selection.resolve(self.lake, name),
            staleness.backlog(self.lake, user_programs(), columns=staleness.STALENESS_COLUMNS),
        )
        if capture in backlog.stale:
            self._up_to_date(capture)
            backlog = staleness.backlog(self.lake, user_programs(), columns=staleness.STALENESS_COLUMNS)
        return handoff.cleared_for_viewing(self.lake, capture, backlog)

    def _refusal_of(self, decision: Decision, shown: CaptureState) -> str | None:
        """Return why a decision is refused. One that restricts needs only the rights of when it was shown."""
        if decision.of == "quarantine" or decision.action == "waive":
            return None
        policy, is_of_privacy = policy_of(user_programs(), shown.program), decision.of == "privacy"
        objects = any(disposition_for(check, grade, policy).holds for check, grade in decision.grades.items())
        restricts = objects or (decision.action in _RESTRICTING and decision.of != "take")
        if restricts and not shown.privacy.unverified and (is_of_privacy or Right.ANNOTATE in shown.eligibility.held):
            return None
        backlog = replace(staleness.backlog(self.lake, user_programs()), stale={})  # as after another's decision
        unseen, unlabelled = self._refusals(self._current(shown.id)[1], backlog)
        return unseen if is_of_privacy else unlabelled

    def _current(self, capture: str) -> tuple[int, CaptureState]:
        number, state = ledger.current_state(self.lake, capture)
        if state is None:
            raise EgodataError(f"{capture} has not been judged. Run `egodata run`.")
        return number, state

    def _refusals(self, state: CaptureState, backlog: staleness.Backlog) -> tuple[str | None, str | None]:
        """Return why a capture may not be seen, and why it may not be labelled."""
        try:
            handoff.cleared_for_viewing(self.lake, state.id, backlog)
        except handoff.RefusedError as error:
            return str(error), str(error)
        try:
            handoff.open_to_labels(self.lake, user_programs(), backlog, state.id)
        except handoff.RefusedError as error:
            return None, str(error)
        return None, None

    def _on_meaning(self, decision: Decision, state: CaptureState) -> None:
        service, programs = (
            ReviewService(self.lake, state, self.by, self.role, decision.note.strip() or None),
            user_programs(),
        )
        match decision.of, decision.action:
            case "episode" | "label" | "quarantine", "overrule" if decision.overrules:
                if not service.why:
                    raise UsageError("Overruling records its reason. Write a note first.")
                service.overrule(decision.overrules)
            case "episode", "grade":
                items = queue(catalog.read(self.lake), programs, state.id)
                population = next((item.population for item in items if item.episode == decision.target), PICKED)
                service.grade(decision.target, decision.grades, policy_of(programs, state.program), population)
            case "quarantine", "accept" | "reject" | "repeat":
                service.settle(decision.target, Disposition(decision.action))
            case "label", "accept":
                start_ns, end_ns = (
                    None if at_s is None else to_ns(at_s) for at_s in (decision.start_s, decision.end_s)
                )
                text = decision.text and decision.text.strip()
                service.accept(
                    decision.target, text=text or None, outcome=decision.outcome, start_ns=start_ns, end_ns=end_ns
                )
            case "label", "reject":
                service.reject(decision.target)
            case "take", "cut":
                if not decision.interval:
                    raise UsageError(_MARK_BOUNDS)
                service.cut(decision.interval)
            case _:
                raise UsageError(f"{decision.action!r} is not a decision on this.")

    def _on_privacy(self, decision: Decision, state: CaptureState) -> None:
        action, is_review = decision.action, decision.action in ("pass", "fail") and not decision.overrules
        if not (why := decision.note.strip() or action * is_review):
            raise UsageError("A privacy decision records its reason. Write a note first.")
        reviewer = Reviewer(self.lake, state.id, self.by, why, state)
        if action == "fail":  # what is wrong may have been seen on a still frame, so what was played is no bound
            reviewer.judge(False, [decision.interval] if decision.interval else [])
        elif action == "pass":
            if not _intervals(decision.watched):
                raise UsageError("A pass covers what was watched. Play the clip first.")
            if not (played := _intervals(decision.heard if SOUND in state.records else decision.watched)):
                raise UsageError("Its sound is exported, so a pass covers what was heard too. Play it with its sound.")
            reviewer.judge(True, played, decision.overrules)
        elif action == "waive":
            reviewer.waive(decision.target)
        elif action in ("hide", "dismiss"):
            if not decision.box:
                raise UsageError("Drag a box on the picture first.")
            if not state.layout or decision.camera not in state.layout.cameras:
                raise UsageError(f"{state.id} exports no such camera.")
            run = CaptureRun(self.lake, user_programs(), state.id)
            camera = run.take.exported_cameras.get(decision.camera or "")
            framing = decision.framing or (run.camera_rig.framing(camera) if camera else None)
            if not framing or not (area := area_of(framing, decision.box)):
                raise UsageError("Drag a box on the picture first.")
            reviewer.mark(action, decision.interval, camera.name if camera else decision.camera, area)
        elif action in ("mute", "cut", "unmute") and decision.interval:
            is_undoing = action == "unmute"
            reviewer.mark(
                "dismiss" if is_undoing else action, decision.interval, None, None, SPEECH if is_undoing else None
            )
        else:
            raise UsageError(_MARK_BOUNDS)


def _intervals(spans_s: Sequence[tuple[float, float]]) -> list[Interval]:
    spans_ns = ((to_ns(start), to_ns(end)) for start, end in spans_s)
    return [Interval(start_ns=start, end_ns=end) for start, end in spans_ns if end > start]


def _contradict(own: Row, other: Row) -> bool:
    """Whether one of two decisions on the same question lets through what the other holds."""
    return bool(
        own["value"] and other["value"] and own["check"] == other["check"] and own["objects"] != other["objects"]
    )
