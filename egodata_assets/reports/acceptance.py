"""Answers the six acceptance questions about a release. A question without evidence is unverified."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.reviews import REVIEWER, disposition_for, is_within
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.manifest import Outcome, person_key
from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.release.versions import Release
from egodata_assets.reports.intervals import wilson_interval

type Verdict = Literal["yes", "unverified", "no"]

_TIMING_GATES = ("sync_residual", "one_clock", "action_lag", "video_lag", "command_latency")
_RELATED_TIMING_GATES = ("clock_offsets", "clock_steps", "sync_coverage", "tick_lookup", "capture_delay")


class Evidence(Record):
    """One finding that bears on a question."""

    answer: Verdict
    finding: str


class Answer(Record):
    """A question, its answer and the evidence for it."""

    question: str
    answer: Verdict  # the worst of its evidence
    evidence: tuple[Evidence, ...]


def _evidence(holds: bool | None, finding: str) -> Evidence:
    return Evidence(answer="unverified" if holds is None else "yes" if holds else "no", finding=finding)


@dataclass(frozen=True)
class AcceptanceReview:
    """The evidence on one release, gathered from its captures, proofs and training runs."""

    lake: Lake
    release: Release
    program: Program  # the current program, whose targets apply
    all_runs: Sequence[TrainingRun]

    def answers(self) -> Iterator[Answer]:
        """Yield the answer to each question."""
        questions = {
            "Are critical events observable?": self._observability(),
            "Are time and space errors within tolerance?": (*self._timing(), *self._geometry()),
            "Are annotation disagreements resolved?": self._label_agreement(),
            "Do writing, reading and conversion preserve meaning?": self._conversion(),
            "Do independent closed-loop trials meet the target?": self._trial_results(),
            "Can failures be traced to data and settings?": self._traceability(),
        }
        for question, findings in questions.items():
            evidence = tuple(findings)
            worst = max((entry.answer for entry in evidence), key=("yes", "unverified", "no").index)
            yield Answer(question=question, answer=worst, evidence=evidence)

    @cached_property
    def _states(self) -> list[CaptureState]:
        return [self.lake.require(capture.state, CaptureState) for capture in self.release.record.result.plan.captures]

    @cached_property
    def _runs(self) -> list[TrainingRun]:
        return [run for run in self.all_runs if run.digest == self.release.record.result.plan.digest]

    @cached_property
    def _episodes(self) -> list[tuple[CaptureState, Episode]]:
        released = {episode.part_of or episode.id for episode in self.release.record.result.plan.episodes}
        return [(state, episode) for state in self._states for episode in state.episodes if episode.id in released]

    def _observability(self) -> Iterator[Evidence]:
        """Yield the reviewers' grades. A review after the build counts if it saw the same picture and bounds."""
        states = (ledger.current_state(self.lake, state.id)[1] for state in self._states)
        current_reviews = {episode.id: episode.review for state in states if state for episode in state.episodes}
        for name in ("critical_action_visible", "occlusion", "state_change"):
            reviews = (
                later
                if (later := current_reviews.get(episode.id)) and later.seen.get(name) == episode.review.seen.get(name)
                else episode.review
                for _, episode in self._episodes
            )
            grades = Counter(review.grades[name] for review in reviews if name in review.grades)
            dispositions = {disposition_for(name, grade, self.program.review) for grade in grades}
            is_complete = grades.total() == len(self._episodes) and dispositions == {Disposition.ACCEPT}
            tally = "".join(f", {count} {grade}" for grade, count in sorted(grades.items()))
            yield _evidence(
                False if Disposition.REJECT in dispositions else is_complete or None,
                f"“{QUESTIONS[name]}” Reviewed in {grades.total()} of {len(self._episodes)} episodes{tally}.",
            )
        successes = [(state, episode) for state, episode in self._episodes if episode.outcome is Outcome.SUCCESS]
        for event in self.program.acceptance.critical_events:
            lacking = [episode.id for state, episode in successes if not self._has_event(state, episode, event)]
            finding = f"“{event}” is labelled in {len(successes) - len(lacking)} of {len(successes)} successes."
            yield _evidence(
                bool(successes and not lacking) or None, finding + f" Not in {some_of(lacking)}." * bool(lacking)
            )

    def _has_event(self, state: CaptureState, episode: Episode, event: str) -> bool:
        labels = (label.label for label in annotations_of(self.lake, state).labels if label.is_usable)
        return any(
            label.layer is Layer.EVENT
            and person_key(label.title) == person_key(event)
            and is_within(label, episode.bounds)
            for label in labels
        )

    def _timing(self) -> Iterator[Evidence]:
        multi_stream = [state for state in self._states if sum(bool(stream.samples) for stream in state.streams) > 1]
        if single_stream := len(self._states) - len(multi_stream):
            yield _evidence(
                True,
                f"Time: in {counted(single_stream, 'capture')} there is one stream, so nothing needs synchronizing.",
            )
        yield from _within_tolerance("Time", multi_stream, _TIMING_GATES, _RELATED_TIMING_GATES)

    def _geometry(self) -> Iterator[Evidence]:
        related = {check.name for state in self._states for check in state.checks if check.family is Family.GEOMETRY}
        yield from _within_tolerance("Space", self._states, ("reprojection",), related)

    def _label_agreement(self) -> Iterator[Evidence]:
        labelled = [state for state in self._states if state.labelled.labels]
        compared = [state for state in labelled if any(check.name == "annotators_agree" for check in state.checks)]
        disputes, awaiting_review = (
            sum(getattr(s.labelled, key) for s in labelled) for key in ("disputes", "to_review")
        )
        if not labelled:
            yield _evidence(None, "It has no labels.")
        elif not compared:
            yield _evidence(None, "No capture was labelled by two people, so agreement was not measured.")
        else:
            scope = f"{len(compared)} of {counted(len(labelled), 'labelled capture')} had two or more annotators"
            yield _evidence(not disputes, f"{scope}, with {counted(disputes, 'open disagreement')} when it was built.")
        if awaiting_review:
            yield _evidence(None, f"{counted(awaiting_review, 'label')} still awaited review.")

    def _conversion(self) -> Iterator[Evidence]:
        if self.release.state == "unproven" or not self.release.proof_results:
            yield _evidence(None, "Its proofs have not all run. Build it again.")
        leakage = {check.stream or check.name for check in self.release.record.result.leakage}
        for subject, verdict, finding, population in self.release.summary():
            if subject not in leakage:
                holds = None if verdict is Disposition.UNVERIFIED else not verdict.holds
                yield _evidence(holds, f"{subject}: {finding}" + f" On {population}." * bool(population))

    def _trial_results(self) -> Iterator[Evidence]:
        """Judge each run separately: each is a different model, so their trials are not pooled."""
        target = self.program.acceptance.success_rate
        with_trials = [run for run in self._runs if run.trials]
        valid_runs = [run for run in with_trials if run.closed_loop and run.independent and not run.leaked]
        if not valid_runs:
            others = "".join(
                f" {run.name} {'trained on test episodes' if run.leaked else 'did not mark its trials as both'}."
                for run in with_trials
            )
            yield _evidence(
                None, f"No independent closed-loop trial was reported with `egodata feedback import`.{others}"
            )
        for run in valid_runs:
            successes = sum(trial.is_success for trial in run.trials)
            unknown = sum(not trial.is_known for trial in run.trials)
            low, high = (
                wilson_interval(successes, len(run.trials))[0],
                wilson_interval(successes + unknown, len(run.trials))[1],
            )
            finding = f"{run.name}: {successes} of {counted(len(run.trials), 'trial')} succeeded"
            finding += f" with no intervention reported (95% interval {low:.0%} to {high:.0%}). "
            if target is None:
                yield _evidence(None, finding + "The program sets no `acceptance.success_rate`.")
                continue
            finding += f"The target is {target:.0%}."
            if high < target:
                yield _evidence(False, finding)
            elif run.episodes is None:
                yield _evidence(
                    None, f"{finding} It does not name its `episodes`, so it may have trained on test ones."
                )
            else:
                yield _evidence(low >= target or None, finding + " More trials are needed to decide." * (low < target))

    def _traceability(self) -> Iterator[Evidence]:
        broken = [state.id for state in self._states if not all(map(self.lake.store.entry, self._lineage(state)))]
        yield _evidence(
            not broken,
            f"An original or a step's record of {some_of(broken)} is missing from the lake."
            if broken
            else f"The lake has the originals of its {counted(len(self._states), 'capture')}, and each step's record.",
        )
        if not self._runs:
            yield _evidence(None, "No training run on it was reported, so there is no failure to trace yet.")
        for run in self._runs:
            failed = [trial for trial in run.trials if trial.is_known and not trial.is_success]
            described = sum(bool(trial.failure and (trial.conditions or trial.episode)) for trial in failed)
            used = "does not say which episodes it used" if run.episodes is None else "names its episodes"
            finding = (
                f"{run.name} {used}, and gives a category and conditions for {described} of {len(failed)} failures."
            )
            yield _evidence(
                (run.episodes is not None and described == len(failed) and bool(run.trials)) or None, finding
            )

    def _lineage(self, state: CaptureState) -> list[str]:
        revision = self.lake.read(state.records["revision"], Revision)
        originals = [self.lake.original_key(file.sha256) for file in revision.files.values()] if revision else []
        return [*state.records.values(), *originals]


def _within_tolerance(
    what: str, states: Sequence[CaptureState], measures: Sequence[str], related: Iterable[str]
) -> Iterator[Evidence]:
    """Group captures by whether they are within tolerance.

    A capture is within it only if a gate in `measures` passed, and none in `measures` or `related` is unverified or was
    overridden by a reviewer.
    """
    names, groups = {*measures, *related}, dict[bool | None, list[CaptureState]]()
    deciding_gates: dict[bool | None, Counter[str]] = {}
    for state in states:
        checks: list[Check] = [check for check in state.checks if check.name in names]
        overridden = {check.name for check in checks if check.decided_by == REVIEWER}
        unverified = {check.name for check in checks if check.disposition is Disposition.UNVERIFIED}
        passed = {check.name for check in checks if check.disposition is Disposition.ACCEPT} & {*measures}
        verdict = False if overridden else True if passed and not unverified else None
        groups.setdefault(verdict, []).append(state)
        deciding_gates.setdefault(verdict, Counter()).update(overridden or unverified or passed)
    descriptions = {
        True: "measured and within tolerance",
        None: "not measured",
        False: "out of tolerance but accepted by a reviewer",
    }
    for verdict, group in groups.items():
        gates = f" ({', '.join(sorted(deciding_gates[verdict]))})" if deciding_gates[verdict] else ""
        share = f"{len(group)} of {counted(len(states), 'capture')}"
        yield _evidence(verdict, f"{what}: {descriptions[verdict]} in {share}{gates}.")
