"""What the review page asks for, and what it decides."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, Literal

from pydantic import Field

from egodata_assets.capture import catalog, clips, handoff, ledger, upkeep
from egodata_assets.capture.pipeline import CaptureRun, user_programs
from egodata_assets.capture.privacy.masks import area_of
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.privacy import SPEECH
from egodata_assets.core.records.reviews import Grade, Question
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_ns
from egodata_assets.core.records.timeline import Clip
from egodata_assets.review.decisions import Desk
from egodata_assets.review.details import details_of
from egodata_assets.review.queue import Kind, policy_of, queue

Seconds = Annotated[float, Field(ge=-(10**8), le=10**8)]

_MARK_BOUNDS = "Mark a start with [, and a later end with ]."


class Decision(Record):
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
    watched: tuple[tuple[Seconds, Seconds], ...] = ()

    @property
    def interval(self) -> Interval | None:
        if self.start_s is None and self.end_s is None:
            return None
        if self.start_s is None or self.end_s is None or to_ns(self.end_s) <= to_ns(self.start_s):
            raise UsageError(_MARK_BOUNDS)
        return Interval(start_ns=to_ns(self.start_s), end_ns=to_ns(self.end_s))


@dataclass(frozen=True)
class Session:
    lake: Lake
    by: str
    role: str
    process: Callable[[Sequence[str]], None]
    _writing: Lock = field(default_factory=Lock)

    def queue(self, capture: str | None) -> dict[str, Any]:
        items = queue(catalog.read(self.lake), user_programs(), capture and upkeep.resolve(self.lake, capture))
        return {"by": self.by, "role": self.role, "items": [asdict(each) for each in items]}

    def item(self, kind: Kind, capture: str, episode: str | None) -> dict[str, Any]:
        with self._writing:
            capture = upkeep.resolve(self.lake, capture)
            if capture in upkeep.backlog(self.lake, user_programs(), columns=upkeep.STALENESS).stale:
                self.process([capture])
        number, state = self._current(capture)
        unseen, unlabelled = self._refusals(state, upkeep.backlog(self.lake, user_programs()))
        details = details_of(CaptureRun(self.lake, user_programs(), capture), state, episode, may_see=not unseen)
        refusal = unseen or (unlabelled if kind in ("episode", "labels") else None)
        return details | {"state": number, "refusal": refusal and f"{capture}: {refusal}"}

    def video(self, capture: str, camera: str) -> Path:
        backlog = upkeep.backlog(self.lake, user_programs(), columns=upkeep.STALENESS)
        state = handoff.cleared_for_viewing(self.lake, upkeep.resolve(self.lake, capture), backlog)
        if not state.layout or camera not in state.layout.cameras:
            raise UsageError(f"{capture} exports no such camera.")
        return self.lake.payload(self.lake.pinned(state.records[camera], Clip), clips.VIDEO)

    def decide(self, decision: Decision) -> None:
        with self._writing:
            number, state = self._current(upkeep.resolve(self.lake, decision.capture))
            backlog = upkeep.backlog(self.lake, user_programs())
            if number != decision.state or state.id in backlog.stale:
                raise EgodataError(f"{state.id} has changed since it was shown. Look at it again.")
            unseen, unlabelled = self._refusals(state, backlog)
            needs_the_clip = decision.of != "quarantine" and decision.action != "waive"
            if needs_the_clip and (refusal := unseen or (unlabelled if decision.of != "privacy" else None)):
                raise EgodataError(f"{state.id}: {refusal}")
            (self._on_privacy if decision.of == "privacy" else self._on_meaning)(decision, state)
            self.process([state.id])

    def _current(self, capture: str) -> tuple[int, CaptureState]:
        number, state = ledger.current_state(self.lake, capture)
        if state is None:
            raise EgodataError(f"{capture} has not been judged. Run `egodata run`.")
        return number, state

    def _refusals(self, state: CaptureState, backlog: upkeep.Backlog) -> tuple[str | None, str | None]:
        """Why it may not be seen, and why it may not be labelled."""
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
        desk, programs = Desk(self.lake, state, self.by, self.role, decision.note.strip() or None), user_programs()
        match decision.of, decision.action:
            case "episode", "grade":
                items = queue(catalog.read(self.lake), programs, state.id)
                population = next((each.population for each in items if each.episode == decision.target), "")
                desk.grade(decision.target, decision.grades, policy_of(programs, state.program), population)
            case "quarantine", "accept" | "reject" | "repeat":
                desk.settle(decision.target, Disposition(decision.action))
            case "label", "accept":
                start_ns, end_ns = (
                    None if each is None else to_ns(each) for each in (decision.start_s, decision.end_s)
                )
                text = decision.text and decision.text.strip()
                desk.accept(
                    decision.target, text=text or None, outcome=decision.outcome, start_ns=start_ns, end_ns=end_ns
                )
            case "label", "reject":
                desk.reject(decision.target)
            case "take", "cut":
                if not decision.interval:
                    raise UsageError(_MARK_BOUNDS)
                desk.cut(decision.interval)
            case _:
                raise UsageError(f"{decision.action!r} is not a decision on this.")

    def _on_privacy(self, decision: Decision, state: CaptureState) -> None:
        action, is_review = decision.action, decision.action in ("pass", "fail")
        if not (why := decision.note.strip() or action * is_review):
            raise UsageError("A privacy decision records its reason. Write a note first.")
        reviewer = Reviewer(self.lake, state.id, self.by, why)
        if is_review:
            spans = [(to_ns(start), to_ns(end)) for start, end in decision.watched]
            watched = [Interval(start_ns=start, end_ns=end) for start, end in spans if end > start]
            if not watched:
                raise UsageError("A review records what was watched. Play the clip first.")
            reviewer.judge(action == "pass", watched)
        elif action == "waive":
            reviewer.waive(decision.target)
        elif action in ("hide", "dismiss"):
            run = CaptureRun(self.lake, user_programs(), state.id)
            if not (camera := run.take.exported_cameras.get(decision.camera or "")):
                raise UsageError(f"{state.id} exports no such camera.")
            area = decision.box and area_of(run.rigging.framing(camera), decision.box)
            if not area:
                raise UsageError("Drag a box on the picture first.")
            reviewer.mark(action, decision.interval, camera.name, area)
        elif action in ("mute", "cut", "unmute") and decision.interval:
            is_undoing = action == "unmute"
            reviewer.mark(
                "dismiss" if is_undoing else action, decision.interval, None, None, SPEECH if is_undoing else None
            )
        else:
            raise UsageError(_MARK_BOUNDS)
