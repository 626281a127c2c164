"""What every stage knows of the capture that it works on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from egodata_assets.analyzers.histograms import ClipHistograms
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.analysis.results import TakeAnalysis
from egodata_assets.capture.episodes import reviews
from egodata_assets.capture.hands.sources import ESTIMATOR
from egodata_assets.capture.ingest.custody import Custody
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Check, Family
from egodata_assets.core.records.edits import Edit
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.rights import Eligibility
from egodata_assets.core.records.state import CaptureState
from egodata_assets.gates.registry import analyzers_read_by_gates
from egodata_assets.stages.base import Stage

# These have a state of their own beside the verdict, so `required_checks` does not apply to them.
_OUTSIDE_THE_VERDICT = (Family.PRIVACY, Family.ANNOTATION)


@dataclass(frozen=True)
class Capture:
    """One capture during one run."""

    lake: Lake
    id: str
    custody: Custody
    program: Program  # that judges it, which may be one that draws on its own
    program_name: str  # its own
    unknown_program: str | None  # the message for a manifest that names a program which does not exist
    last_state: CaptureState | None
    has_new_code: bool  # something that its last state used has another version now
    skipped_analyzers: tuple[str, ...] = ()  # that its caller knows no gate will need
    results: dict[Stage[Any], Any] = field(default_factory=dict)  # of the stages that have run
    records: dict[str, str] = field(default_factory=dict)  # that its new state will rest on
    _checks: dict[Stage[Any], list[Check]] = field(default_factory=dict)

    @property
    def earlier(self) -> Mapping[str, str]:
        """Return the records of its last state."""
        return self.last_state.records if self.last_state else {}

    @cached_property
    def eligibility(self) -> Eligibility:
        """Return the rights that it has, and those that its program needs and it lacks."""
        needed, days = self.program.rights_for(), self.program.retention_days
        return rights.eligibility(self.lake, self.id, self.custody.manifest, needed, days)

    @cached_property
    def reviews(self) -> list[Review]:
        """Return every reviewer's decision on it, oldest first."""
        return self.lake.history(ledger.reviews(self.id), Review)

    @cached_property
    def edits(self) -> list[Edit]:
        """Return its trims, drops and new wordings, oldest first."""
        return self.lake.history(ledger.edits(self.id), Edit)

    @cached_property
    def analyzers(self) -> set[str]:
        """Return the analyzers that its program lists or a gate reads. The privacy detectors come on top."""
        hands = [ESTIMATOR] if self.program.hands and "estimator" in self.program.hands.sources else []
        return {*self.program.analyzers, *hands, *analyzers_read_by_gates()} - {*self.skipped_analyzers}

    @cached_property
    def analysis(self) -> TakeAnalysis:
        """Return what runs the analyzers that its program and the gates ask for."""
        program = self.program
        wanted = {*self.analyzers, *program.privacy.redact, ClipHistograms.name} - {*self.skipped_analyzers}
        return TakeAnalysis(
            self.lake, self.id, self.custody.manifest, program, self.eligibility.held, self.earlier, wanted
        )

    def result_of[T](self, stage: Stage[T]) -> T | None:
        """Return a stage's result, or None if it has not run or had nothing to do."""
        return self.results.get(stage)

    def checks_of(self, stage: Stage[Any]) -> list[Check]:
        """Judge a stage's result by its gates, and apply reviewers' decisions to what they find."""
        if (subject := self.result_of(stage)) is None:
            return []
        if stage not in self._checks:
            required = self.program.required_checks
            checks = [
                check
                for gate in stage.gates
                for check in gate.judge(subject, () if gate.family in _OUTSIDE_THE_VERDICT else required, self.id)
            ]
            if (last := self.last_state) and self.reviews and last.identity == self.custody.revision.identity:
                is_unchanged = (last.revision, last.amendments) == (self.custody.number, self.custody.amendments)
                checks = reviews.with_first_digests(checks, last, self.has_new_code and is_unchanged)
            self._checks[stage] = reviews.apply_decisions(checks, self.custody.revision.identity, self.reviews)
        return self._checks[stage]

    def checks_before(self, stage: Stage[Any]) -> list[Check]:
        """Return the checks of every stage that this one depends on."""
        return [check for earlier in stage.upstream for check in self.checks_of(earlier)]

    def pin(self, name: str, record: Derived[Any]) -> None:
        """List a record in the capture's state, which keeps it from garbage collection and lets releases find it."""
        self.records[name] = record.location
