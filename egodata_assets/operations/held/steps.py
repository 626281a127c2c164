"""Takes one next step for one held capture or for many, on the state of each that the person was shown."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

from pydantic import Field

from egodata_assets.capture import ledger, rights
from egodata_assets.capture.episodes.reviews import can_pass
from egodata_assets.capture.ingest.amend import amend, parse_overrides
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core import progress
from egodata_assets.core.decisions import require_author
from egodata_assets.core.errors import EgodataError, StorageError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.base import Record, is_name
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.rights import TieKind
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_s
from egodata_assets.operations.amend import amend_captures
from egodata_assets.operations.held import causes
from egodata_assets.operations.held.details import good_stretches, grid_of
from egodata_assets.operations.processing import Process, Reporter, pending_among, process_later
from egodata_assets.operations.uploads.ingesting import warn_of_recalls
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.review.decisions import ReviewService, quarantines
from egodata_assets.review.history import Decided
from egodata_assets.stages.episode_bounds import episode_bounds

MOST_AT_ONCE = 5000
_VERDICTS = {"pass": Disposition.ACCEPT, "reject": Disposition.REJECT, "repeat": Disposition.REPEAT}


class NextStep(Record):
    """What a person does about one cause."""

    step: Literal["pass", "reject", "repeat", "keep", "amend", "waive", "detach", "reopen"]
    cause: str
    shown: dict[str, int] = Field(min_length=1, max_length=MOST_AT_ONCE)  # the number of each capture's state
    why: str
    values: dict[str, str] = {}  # for `amend`


@dataclass(frozen=True)
class StepTaker:
    """One person's steps. A capture that has changed since it was shown is reported, and left as it is."""

    lake: Lake
    by: str
    role: str
    reporter: Reporter
    process: Process

    def take(self, asked: NextStep) -> list[str]:
        """Record the step, judge the captures again, and return those that it changed. Raise if it fits none."""
        require_author("This step", self.by, asked.why)
        if asked.step in ("detach", "reopen") and len(asked.shown) > 1:
            raise UsageError("That lifts another decision, so it is done for one capture at a time.")
        actions: Mapping[str, Callable[[CaptureState, NextStep], None]] = {
            **dict.fromkeys(_VERDICTS, self._settle),
            "keep": self._keep,
            "waive": self._waive,
            "detach": self._detach,
            "reopen": self._reopen,
            "amend": lambda *_: None,  # they are amended together below, so that a bad value changes none
        }
        taken, refusals = list[str](), dict[str, EgodataError]()
        with progress.task(f"Deciding on {counted(len(asked.shown), 'capture')}", len(asked.shown)) as advance:
            for capture, number in asked.shown.items():
                try:
                    actions[asked.step](self._as_shown(capture, number), asked)
                    taken.append(capture)
                except StorageError:
                    raise
                except EgodataError as error:
                    refusals[capture] = error
                advance(1)
        if not taken:
            raise next(iter(refusals.values()))
        for capture, refusal in refusals.items():
            self.reporter.error(refusal, about=f"{capture} is left as it was. ")
        if asked.step == "amend":
            taken = self._amend(taken, asked.values, asked.why)
        self.process(pending_among(self.lake, taken))
        return taken

    @cached_property
    def _stale(self) -> Collection[str]:
        return staleness.backlog(self.lake, user_programs(), columns=staleness.STALENESS_COLUMNS).stale

    def _as_shown(self, capture: str, number: int) -> CaptureState:
        current, state = ledger.current_state(self.lake, capture) if is_name(capture) else (0, None)
        if not state or current != number:
            raise EgodataError("It has changed since it was shown. Look at it again.")
        return state

    def _settle(self, state: CaptureState, asked: NextStep) -> None:
        verdict, service = _VERDICTS[asked.step], ReviewService(self.lake, state, self.by, self.role, asked.why)
        checks = {key: check for key, check in quarantines(state).items() if causes.CHECK + check.name == asked.cause}
        if not checks or (verdict is Disposition.ACCEPT and not all(map(can_pass, checks.values()))):
            raise UsageError("That check cannot be settled so: what it found must be mended.")
        for digest in checks:
            service.settle(digest, verdict)

    def _keep(self, state: CaptureState, asked: NextStep) -> None:
        grid = grid_of(self.lake, state)
        if not grid or not (kept := good_stretches(state, grid)):
            raise UsageError("It has no stretch that can simply be kept. Cut its episodes on its own page.")
        if state.id in self._stale:
            raise UsageError("Its faults may be about to change. Run `egodata run` first.")
        cut = CaptureRun(self.lake, user_programs(), state.id).result(episode_bounds)
        is_success = cut and any(episode.outcome is Outcome.SUCCESS for episode in cut.episodes)
        # A part that stops before the end does not show the success.
        episodes = [
            {"start_s": to_s(part.start_ns), "end_s": to_s(part.end_ns)}
            | ({"outcome": Outcome.UNKNOWN} if is_success and part.end_ns < grid.time_ns(grid.steps) else {})
            for part in kept
        ]
        amend(self.lake, {state.id: parse_overrides({"episodes": json.dumps(episodes)}, state.id)}, self.by, asked.why)

    def _amend(self, captures: list[str], values: Mapping[str, str], why: str) -> list[str]:
        amended = amend_captures(
            self.lake, self.reporter, process_later, by=self.by, why=why, values=values, captures=captures
        )
        warn_of_recalls(amended.affected, captures, self.reporter)
        if not amended.changed:
            self.process(pending_among(self.lake, captures))
            raise UsageError("Nothing changed: the manifest has those values already.")
        return amended.changed

    def _waive(self, state: CaptureState, asked: NextStep) -> None:
        if not state.privacy.unverified:
            raise UsageError("It has no privacy check to waive.")
        for kind in state.privacy.unverified:
            Reviewer(self.lake, state.id, self.by, asked.why, state).waive(kind)

    def _detach(self, state: CaptureState, asked: NextStep) -> None:
        kinds = re.findall(r"egodata detach \S+ (\w+) --why", " ".join(state.eligibility.blockers))
        if not kinds:
            raise UsageError("It takes no decision from another capture.")
        for kind in dict.fromkeys(kinds):
            rights.detach(self.lake, state.id, cast("TieKind", kind), self.by, asked.why)

    def _reopen(self, state: CaptureState, asked: NextStep) -> None:
        if not (decisions := Decided(self.lake, state, ReviewPolicy(), self.by).on_quarantines()):
            raise UsageError("No decision on it is in force.")
        ReviewService(self.lake, state, self.by, self.role, asked.why).take_back([row["id"] for row in decisions])
