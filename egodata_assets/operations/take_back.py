"""Takes a reviewer's decision back, by a new one that names it. Nothing is removed from any log."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.reviews import in_force, is_same_person
from egodata_assets.capture.privacy.log import not_taken_back
from egodata_assets.core.decisions import require_author
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.state import CaptureState
from egodata_assets.operations.processing import Process
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import versions
from egodata_assets.review import requests
from egodata_assets.review.decisions import ReviewService
from egodata_assets.review.history import Decided, Row
from egodata_assets.review.queue import policy_of
from egodata_assets.review.requests import RequestLog


def versions_warning(lake: Lake, capture: str) -> str | None:
    """Return a sentence that names the versions which show a capture as it was before a privacy decision."""
    built = (name for name in versions.names(lake) if capture in versions.load_summary(lake, name).captures)
    if not (names := [str(name) for name in built if not versions.load(lake, name).recalls]):
        return None
    return f"It is in {some_of(names)} as it was. Build a new version, and recall any that must not be used."


@dataclass(frozen=True)
class StandingDecisions:
    """The decisions in force on one capture, as one person sees them and may take them back."""

    lake: Lake
    capture: str
    by: str
    role: str = "reviewer"
    request_log: RequestLog = field(default_factory=RequestLog)

    def rows(self) -> list[Row]:
        """Return each grade, decision on a label, settled quarantine, privacy decision and request, oldest first."""
        state = self._state()
        decided = Decided(self.lake, state, policy_of(user_programs(), state.program), self.by)
        asked = decided.on_requests(self.request_log.waiting(self.lake).get(self.capture, ()))
        return sorted([*decided.on_everything(), *asked], key=lambda row: row["at"])

    def take_back(self, ids: Sequence[str], why: str | None, process: Process) -> list[Row]:
        """Take decisions back, judge the capture again, and return them. Another person's needs a reason."""
        standing, why = {row["id"]: row for row in self.rows()}, (why or "").strip() or None
        if not ids:
            raise UsageError("Name the decision to take back.")
        if unknown := [key for key in ids if key not in standing]:
            raise UsageError(
                f"Nothing was saved. {self.capture} has no decision {unknown[0]!r} in force: it may have been replaced "
                "or taken back already."
            )
        rows = [standing[key] for key in dict.fromkeys(ids)]
        if not why and (others := [row["by"] for row in rows if not row["is_own"]]):
            raise UsageError(f"Taking back a decision by {others[0]} records your reason. Write a note first.")
        by, reason = require_author("Taking back", self.by, why or "Taken back.")
        if reviews := [row["id"] for row in rows if row["of"] not in ("privacy", "request")]:
            ReviewService(self.lake, self._state(), by, self.role, why).take_back(reviews)
            left = {review.id for review in in_force(self.lake.history(ledger.reviews(self.capture), Review))}
            self.request_log.reopen(self.lake, self.capture, left, set(reviews), by)
        if privacy := {row["id"] for row in rows if row["of"] == "privacy"}:
            self._take_back_privacy(privacy, by, reason)
        waiting = self.request_log.waiting(self.lake).get(self.capture, ())
        requests.close(self.lake, [request for request in waiting if request.id in ids], by, why)
        if reviews or privacy:
            process([self.capture])
        return rows

    def warning_for(self, rows: Sequence[Row]) -> str | None:
        """Return a warning if built versions still show what these decisions, now taken back, had let through."""
        if not any(row.get("action") in ("dismiss", "waive", "pass") for row in rows):
            return None
        return versions_warning(self.lake, self.capture)

    def _take_back_privacy(self, ids: set[str], by: str, why: str) -> None:
        key, ended = ledger.privacy_decisions(self.capture), list[PrivacyDecision]()
        for entry in not_taken_back(self.lake.history(key, PrivacyDecision)):
            # A person's later pass of the same clips has the frames of their earlier one in it.
            builds_on = (
                old.action == "pass" and old.clips == entry.clips and is_same_person(old, entry) for old in ended
            )
            if entry.id in ids or (entry.action == "pass" and any(builds_on)):
                ended.append(entry)
        overrules, footage = tuple(entry.id for entry in ended), self._state().footage
        decision = PrivacyDecision(action="take_back", overrules=overrules, footage=footage, by=by, why=why, at=now())
        with ledger.changing(self.lake, self.capture):
            self.lake.append(key, decision)

    def _state(self) -> CaptureState:
        if not (state := ledger.current_state(self.lake, self.capture)[1]):
            raise EgodataError(f"{self.capture} has not been judged. Run `egodata run`.")
        return state
