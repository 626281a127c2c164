"""Records what a reviewer decides in the web app, if the capture's rights let them see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Literal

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
from egodata_assets.core.records.base import Record, now
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.labels import SUBTASK, LabelWithStatus, Layer, ReviewStatus
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.privacy import SPEECH, Area, PrivacyDecision
from egodata_assets.core.records.reviews import Grade, Question
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import HALF_MS_NS, Interval, to_ns
from egodata_assets.core.records.timeline import View
from egodata_assets.operations.processing import process_later
from egodata_assets.operations.take_back import StandingDecisions, versions_warning
from egodata_assets.pipeline import handoff, selection
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.pipeline.staleness import Backlog
from egodata_assets.review import effects, requests
from egodata_assets.review.decisions import ReviewService
from egodata_assets.review.history import Decided, Row, in_words
from egodata_assets.review.live_queue import LiveQueue
from egodata_assets.review.queue import policy_of

Seconds = Annotated[float, Field(ge=-(10**8), le=10**8)]

_MARK_BOUNDS = "Mark a start with [, and a later end with ]."
_RESTRICTING = ("reject", "repeat", "fail", "hide", "mute", "cut")


class Decision(Record):
    """A decision as the page sends it."""

    capture: str
    state: int  # that the page showed
    of: Literal["episode", "label", "take", "quarantine", "privacy", "request"]
    action: str
    target: str = ""
    targets: tuple[str, ...] = ()  # proposed steps that are accepted together
    note: str = ""
    grades: dict[Question, Grade] = {}
    text: str | None = None
    outcome: Outcome | None = None
    layer: Literal["subtask", "event"] = "subtask"  # of a new label
    frame: Literal["operator", "image", "robot_base"] | None = None  # whose left and right its text means
    start_s: Seconds | None = None
    end_s: Seconds | None = None
    camera: str | None = None
    box: tuple[float, float, float, float] | None = None  # in the clip's pixels
    framing: Framing | None = None  # of the clip on which the box was drawn
    watched: tuple[tuple[Seconds, Seconds], ...] = ()
    heard: tuple[tuple[Seconds, Seconds], ...] = ()  # what was watched with its sound playing
    overrules: tuple[str, ...] = ()  # the ids of the decisions to take back, or of the fails that a pass lifts

    @property
    def interval(self) -> Interval | None:
        """Return the marked stretch, or None if nothing is marked."""
        if self.start_s is None and self.end_s is None:
            return None
        if self.start_s is None or self.end_s is None or to_ns(self.end_s) <= to_ns(self.start_s):
            raise UsageError(_MARK_BOUNDS)
        return Interval(start_ns=to_ns(self.start_s), end_ns=to_ns(self.end_s))


@dataclass(frozen=True)
class Saved:
    """What a decision recorded, and what others have decided on the same thing."""

    ids: list[str]  # by which it can be taken back
    others: list[str] = field(default_factory=list)
    conflicts: bool = False  # one of those contradicts it
    remark: str | None = None  # where it did something other than its name says
    warning: str | None = None  # about versions that were built before it


@dataclass(frozen=True)
class ReviewSession:
    """One reviewer's decisions. `backlog` returns the catalog as of that moment."""

    lake: Lake
    by: str
    role: str
    backlog: Callable[[], Backlog]
    queue: LiveQueue = field(default_factory=LiveQueue)

    def record(self, decision: Decision) -> Saved:
        """Record a decision on the state that the page showed, whatever has happened since.

        The capture is left pending, so that several decisions can share one run.
        """
        capture = selection.resolve(self.lake, decision.capture)
        shown = self.lake.read(self.lake.numbered(ledger.states(capture), decision.state), CaptureState)
        if shown is None:
            raise EgodataError(f"{capture} has changed since it was shown. Look at it again.")
        if decision.action in ("take_back", "overrule"):
            standing = self._standing(capture)
            ended = standing.take_back(decision.overrules, decision.note, process_later)
            return Saved([], warning=standing.warning_for(ended))
        if refusal := self._refusal_of(decision, shown):
            raise EgodataError(f"{capture}: {refusal}")
        saved = (self._on_privacy if decision.of == "privacy" else self._on_meaning)(decision, shown)
        rows = self._decided_on(decision, shown)
        others = [row for row in rows if not row["is_own"]]
        pairs = ((own, other) for own in rows if own["is_own"] for other in others)
        opposed = {other["id"] for own, other in pairs if _contradict(own, other)}
        # Grades and privacy decisions that hold nothing, and that nobody disputes, would only be noise.
        is_noisy = decision.of in ("episode", "privacy")
        told = [row for row in others if row["id"] in opposed or row["objects"] or not is_noisy]
        return replace(saved, others=in_words(told), conflicts=bool(opposed))

    def _standing(self, capture: str) -> StandingDecisions:
        return StandingDecisions(self.lake, capture, self.by, self.role, self.queue.requests)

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

    def _refusal_of(self, decision: Decision, shown: CaptureState) -> str | None:
        """Return why a decision is refused. One that restricts needs only the rights of when it was shown."""
        if decision.of == "quarantine" or decision.action == "waive":
            return None
        policy, is_of_privacy = policy_of(user_programs(), shown.program), decision.of == "privacy"
        objects = any(disposition_for(check, grade, policy).holds for check, grade in decision.grades.items())
        restricts = objects or (decision.action in _RESTRICTING and decision.of != "take")
        if restricts and not shown.privacy.unverified and (is_of_privacy or Right.ANNOTATE in shown.eligibility.held):
            return None
        backlog = Backlog(catalog.SCHEMA.to_frame(), {}, [])  # it may be stale, as after another's decision
        try:
            handoff.cleared_for_viewing(self.lake, shown.id, backlog)
            if not is_of_privacy:
                handoff.open_to_labels(self.lake, user_programs(), backlog, shown.id)
        except handoff.RefusedError as error:
            return str(error)
        return None

    def _on_meaning(self, decision: Decision, state: CaptureState) -> Saved:
        service = ReviewService(self.lake, state, self.by, self.role, decision.note.strip() or None)
        own = [row for row in self._decided_on(decision, state) if row["is_own"]]
        start_ns, end_ns = (None if at_s is None else to_ns(at_s) for at_s in (decision.start_s, decision.end_s))
        text = (decision.text or "").strip() or None
        match decision.of, decision.action:
            case "episode", "grade":
                self._grade(service, decision, own)
            case "quarantine", "accept" | "reject" | "repeat":
                if any(row["disposition"] == decision.action for row in own):
                    raise UsageError("Nothing was saved. You have settled it that way already.")
                service.settle(decision.target, Disposition(decision.action))
            case "label", "accept":
                changes = {"text": text, "outcome": decision.outcome, "start_ns": start_ns, "end_ns": end_ns}
                changes |= {"frame": decision.frame}
                standing = service.standing(decision.target)
                is_same = all(value in (None, getattr(standing.label, key)) for key, value in changes.items())
                if is_same and standing.status is ReviewStatus.ACCEPTED and _has(own, "accept"):
                    raise UsageError("Nothing was saved. You have accepted it as it is already.")
                service.accept(decision.target, **changes)
            case "label", "accept_together":
                labels = annotations_of(self.lake, state).labels
                steps = [item for item in labels if item.label.id in decision.targets and _is_plain_step(item)]
                if not steps or len(steps) < len(set(decision.targets)):
                    raise UsageError("Nothing was saved. Only proposed steps in no doubt can be accepted together.")
                service.accept_unchanged(steps)
            case "label", "reject":
                if _has(own, "reject") and service.standing(decision.target).status is ReviewStatus.REJECTED:
                    raise UsageError("Nothing was saved. You have rejected it already.")
                service.reject(decision.target)
            case "take", "cut":
                if not decision.interval:
                    raise UsageError(_MARK_BOUNDS)
                service.cut(decision.interval)
            case "take", "label":
                self._add_label(service, decision, text, start_ns)
            case _:
                raise UsageError(f"{decision.action!r} is not a decision on this.")
        return Saved(service.recorded)

    def _grade(self, service: ReviewService, decision: Decision, own: Sequence[Row]) -> None:
        state, name = service.state, decision.target
        spans = [(e.bounds.start_ns, e.bounds.end_ns) for e in state.episodes if e.id == name]
        waiting = self.queue.requests.waiting(self.lake).get(state.id, ())
        asked = [request for request in waiting if any(request.is_about(state.footage, *span) for span in spans)]
        given = {row["check"]: row["value"] for row in own if row["is_current"]}
        unanswered = {row["check"] for row in own if not row["is_current"]}
        if not decision.grades:
            raise UsageError("Nothing was saved. Give a grade first.")
        if decision.grades.items() <= given.items() and not (asked or service.why or unanswered & {*decision.grades}):
            raise UsageError("Nothing was saved. You have given it those grades already.")
        population = self.queue.population(self.lake, self.backlog().table, state.id, name)
        service.grade(name, decision.grades, policy_of(user_programs(), state.program), population)
        requests.close(self.lake, asked, self.by, grades=service.recorded)

    def _add_label(self, service: ReviewService, decision: Decision, text: str | None, start_ns: int | None) -> None:
        if not text:
            raise UsageError("A label says what happens. Give it a text.")
        if decision.layer == "event" and start_ns is not None and decision.end_s is None:
            end_ns = start_ns
        elif interval := decision.interval:
            start_ns, end_ns = interval.start_ns, interval.end_ns
        else:
            raise UsageError(_MARK_BOUNDS)
        grid = self.lake.pinned(service.state.records["view"], View).result.grid
        if start_ns < grid.start_ns - HALF_MS_NS or end_ns > grid.time_ns(grid.steps) + HALF_MS_NS:
            raise UsageError(f"Those times are not within {service.state.id}. Mark others.")
        service.add(Layer(decision.layer), text, start_ns, end_ns, decision.frame)

    def _on_privacy(self, decision: Decision, state: CaptureState) -> Saved:
        action, is_review = decision.action, decision.action in ("pass", "fail") and not decision.overrules
        if not (why := decision.note.strip() or action * is_review):
            raise UsageError("A privacy decision records its reason. Write a note first.")
        run = CaptureRun(self.lake, user_programs(), state.id)
        reviewer = Reviewer(self.lake, state.id, self.by, why, state, partial(effects.refuse_if_idle, run))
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
            stream, area = _located(decision, state, run)
            where = {"interval": decision.interval, "stream": stream, "area": area, "footage": state.footage}
            mark = PrivacyDecision.model_validate(where | {"action": action, "by": self.by, "why": why, "at": now()})
            if action == "dismiss" and (boxes := effects.own_boxes_instead(run, mark)):
                self._standing(state.id).take_back([box.id for box in boxes], why, process_later)
                return Saved([], remark="No detector found anything there, so your own box was taken back.")
            reviewer.mark(action, decision.interval, stream, area)
        elif action in ("mute", "cut") and decision.interval:
            reviewer.mark(action, decision.interval, None, None)
        elif action == "unmute" and decision.interval:
            reviewer.mark("dismiss", decision.interval, None, None, SPEECH)
        else:
            raise UsageError(_MARK_BOUNDS)
        return Saved(
            reviewer.recorded, warning=versions_warning(self.lake, state.id) if action in _RESTRICTING else None
        )


def _located(decision: Decision, state: CaptureState, run: CaptureRun) -> tuple[str | None, Area]:
    """Return the stream on which a box was dragged, and its area in the original picture."""
    if decision.box and (not state.layout or decision.camera not in state.layout.cameras):
        raise UsageError(f"{state.id} exports no such camera.")
    camera = run.take.exported_cameras.get(decision.camera or "")
    framing = decision.framing or (run.camera_rig.framing(camera) if camera else None)
    if not decision.box or not framing or not (area := area_of(framing, decision.box)):
        raise UsageError("Drag a box on the picture first.")
    return camera.name if camera else decision.camera, area


def _is_plain_step(item: LabelWithStatus) -> bool:
    return item.status is ReviewStatus.PROPOSED and item.label.kind == SUBTASK and not item.why


def _has(rows: Sequence[Row], value: str) -> bool:
    return any(row["is_current"] and row["value"] == value for row in rows)


def _intervals(spans_s: Sequence[tuple[float, float]]) -> list[Interval]:
    spans_ns = ((to_ns(start), to_ns(end)) for start, end in spans_s)
    return [Interval(start_ns=start, end_ns=end) for start, end in spans_ns if end > start]


def _contradict(own: Row, other: Row) -> bool:
    """Whether one of two decisions on the same question lets through what the other holds."""
    return bool(
        own["value"] and other["value"] and own["check"] == other["check"] and own["objects"] != other["objects"]
    )
