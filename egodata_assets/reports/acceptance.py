"""Six questions on a release. Each is answered from evidence, or is unverified."""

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
from egodata_assets.reports.intervals import wilson

type Verdict = Literal["yes", "unverified", "no"]

_OF_TIME = ("sync_residual", "one_clock", "action_lag", "video_lag", "command_latency")
_AROUND_TIME = ("clock_offsets", "clock_steps", "sync_coverage", "tick_lookup", "capture_delay")


class Evidence(Record):
    answer: Verdict
    finding: str


class Answer(Record):
    question: str
    answer: Verdict  # the worst of its evidence
    evidence: tuple[Evidence, ...]


def _found(is_so: bool | None, finding: str) -> Evidence:
    return Evidence(answer="unverified" if is_so is None else "yes" if is_so else "no", finding=finding)


@dataclass(frozen=True)
class Inquiry:
    lake: Lake
    release: Release
    program: Program  # as it is now, for its targets
    all_runs: Sequence[TrainingRun]

    def answers(self) -> Iterator[Answer]:
        questions = {
            "Are critical events observable?": self._observable(),
            "Are time and space errors within tolerance?": (*self._time(), *self._space()),
            "Are annotation disagreements resolved?": self._agreed(),
            "Do writing, reading and conversion preserve meaning?": self._preserved(),
            "Do independent closed-loop trials meet the target?": self._tried(),
            "Can failures be traced to data and settings?": self._traceable(),
        }
        for question, found in questions.items():
            evidence = tuple(found)
            worst = max((each.answer for each in evidence), key=("yes", "unverified", "no").index)
            yield Answer(question=question, answer=worst, evidence=evidence)

    @cached_property
    def _built(self) -> list[CaptureState]:
        return [self.lake.require(each.state, CaptureState) for each in self.release.record.result.plan.captures]

    @cached_property
    def _runs(self) -> list[TrainingRun]:
        return [run for run in self.all_runs if run.digest == self.release.record.result.plan.digest]

    @cached_property
    def _episodes(self) -> list[tuple[CaptureState, Episode]]:
        taken = {each.part_of or each.id for each in self.release.record.result.plan.episodes}
        return [(state, each) for state in self._built for each in state.episodes if each.id in taken]

    def _observable(self) -> Iterator[Evidence]:
        """A review since the build counts if it was of the same picture and bounds."""
        states = (ledger.current_state(self.lake, each.id)[1] for each in self._built)
        now = {each.id: each.review for state in states if state for each in state.episodes}
        for name in ("critical_action_visible", "occlusion", "state_change"):
            reviews = (
                since if (since := now.get(e.id)) and since.seen.get(name) == e.review.seen.get(name) else e.review
                for _, e in self._episodes
            )
            grades = Counter(each.grades[name] for each in reviews if name in each.grades)
            said = {disposition_for(name, grade, self.program.review) for grade in grades}
            is_whole = grades.total() == len(self._episodes) and said == {Disposition.ACCEPT}
            tally = "".join(f", {count} {grade}" for grade, count in sorted(grades.items()))
            yield _found(
                False if Disposition.REJECT in said else is_whole or None,
                f"“{QUESTIONS[name]}” Reviewed in {grades.total()} of {len(self._episodes)} episodes{tally}.",
            )
        successes = [(state, each) for state, each in self._episodes if each.outcome is Outcome.SUCCESS]
        for event in self.program.acceptance.critical_events:
            lacking = [each.id for state, each in successes if not self._has_event(state, each, event)]
            finding = f"“{event}” is labelled in {len(successes) - len(lacking)} of {len(successes)} successes."
            yield _found(
                bool(successes and not lacking) or None, finding + f" Not in {some_of(lacking)}." * bool(lacking)
            )

    def _has_event(self, state: CaptureState, episode: Episode, event: str) -> bool:
        labels = (each.label for each in annotations_of(self.lake, state).labels if each.is_usable)
        return any(
            each.layer is Layer.EVENT
            and person_key(each.title) == person_key(event)
            and is_within(each, episode.bounds)
            for each in labels
        )

    def _time(self) -> Iterator[Evidence]:
        several = [state for state in self._built if sum(bool(each.samples) for each in state.streams) > 1]
        if alone := len(self._built) - len(several):
            yield _found(
                True, f"Time: in {counted(alone, 'capture')} there is one stream, and nothing to keep in step."
            )
        yield from _within_tolerance("Time", several, _OF_TIME, _AROUND_TIME)

    def _space(self) -> Iterator[Evidence]:
        around = {check.name for state in self._built for check in state.checks if check.family is Family.GEOMETRY}
        yield from _within_tolerance("Space", self._built, ("reprojection",), around)

    def _agreed(self) -> Iterator[Evidence]:
        labelled = [state for state in self._built if state.labelled.labels]
        compared = [state for state in labelled if any(check.name == "annotators_agree" for check in state.checks)]
        disputes, doubts = (sum(getattr(s.labelled, key) for s in labelled) for key in ("disputes", "to_review"))
        if not labelled:
            yield _found(None, "It has no labels.")
        elif not compared:
            yield _found(None, "No capture was labelled by two people, so no disagreement could show.")
        else:
            scope = f"{len(compared)} of {counted(len(labelled), 'labelled capture')} had two or more annotators"
            yield _found(not disputes, f"{scope}, with {counted(disputes, 'open disagreement')} when it was built.")
        if doubts:
            yield _found(None, f"{counted(doubts, 'label')} still waited for a review.")

    def _preserved(self) -> Iterator[Evidence]:
        if self.release.state == "unproven" or not self.release.examinations:
            yield _found(None, "Its proofs have not all run. Build it again.")
        leakage = {check.stream or check.name for check in self.release.record.result.leakage}
        for of, verdict, finding, population in self.release.summary():
            if of not in leakage:
                is_so = None if verdict is Disposition.UNVERIFIED else not verdict.holds
                yield _found(is_so, f"{of}: {finding}" + f" On {population}." * bool(population))

    def _tried(self) -> Iterator[Evidence]:
        """Each run is a model of its own, so their trials are not pooled."""
        target = self.program.acceptance.success_rate
        tried = [run for run in self._runs if run.trials]
        fit = [run for run in tried if run.closed_loop and run.independent and not run.leaked]
        if not fit:
            others = "".join(
                f" {run.name} {'trained on test episodes' if run.leaked else 'did not state that of its trials'}."
                for run in tried
            )
            yield _found(None, f"No independent closed-loop trial was reported with `egodata feedback import`.{others}")
        for run in fit:
            wins = sum(each.is_success for each in run.trials)
            unknown = sum(not each.is_known for each in run.trials)
            low, high = wilson(wins, len(run.trials))[0], wilson(wins + unknown, len(run.trials))[1]
            finding = f"{run.name}: {wins} of {counted(len(run.trials), 'trial')} succeeded"
            finding += f" with no intervention reported (95% interval {low:.0%} to {high:.0%}). "
            if target is None:
                yield _found(None, finding + "The program sets no `acceptance.success_rate`.")
                continue
            finding += f"The target is {target:.0%}."
            if high < target:
                yield _found(False, finding)
            elif run.episodes is None:
                yield _found(None, f"{finding} It does not name its `episodes`, so it may have trained on test ones.")
            else:
                yield _found(low >= target or None, finding + " More trials can tell." * (low < target))

    def _traceable(self) -> Iterator[Evidence]:
        broken = [state.id for state in self._built if not all(map(self.lake.store.entry, self._lineage(state)))]
        yield _found(
            not broken,
            f"An original or a step's record of {some_of(broken)} is missing from the lake."
            if broken
            else f"The lake has the originals of its {counted(len(self._built), 'capture')}, and each step's record.",
        )
        if not self._runs:
            yield _found(None, "No training run on it was reported, so there is no failure to trace yet.")
        for run in self._runs:
            failed = [each for each in run.trials if each.is_known and not each.is_success]
            told = sum(bool(each.failure and (each.conditions or each.episode)) for each in failed)
            used = "does not say which episodes it used" if run.episodes is None else "names its episodes"
            finding = f"{run.name} {used}, and gives a category and conditions for {told} of {len(failed)} failures."
            yield _found((run.episodes is not None and told == len(failed) and bool(run.trials)) or None, finding)

    def _lineage(self, state: CaptureState) -> list[str]:
        revision = self.lake.read(state.records["revision"], Revision)
        originals = [self.lake.original_key(each.sha256) for each in revision.files.values()] if revision else []
        return [*state.records.values(), *originals]


def _within_tolerance(
    what: str, states: Sequence[CaptureState], measures: Sequence[str], around: Iterable[str]
) -> Iterator[Evidence]:
    """A capture is within it only if one of `measures` passed, and none of them or of those `around` is in doubt."""
    names, groups = {*measures, *around}, dict[bool | None, list[CaptureState]]()
    telling: dict[bool | None, Counter[str]] = {}
    for state in states:
        checks: list[Check] = [check for check in state.checks if check.name in names]
        waved = {check.name for check in checks if check.decided_by == REVIEWER}
        doubted = {check.name for check in checks if check.disposition is Disposition.UNVERIFIED}
        passed = {c.name for c in checks if c.name in measures and c.disposition is Disposition.ACCEPT}
        verdict = False if waved else True if passed and not doubted else None
        groups.setdefault(verdict, []).append(state)
        telling.setdefault(verdict, Counter()).update(waved or doubted or passed)
    words = {True: "measured, and within it", None: "not measured", False: "past it, and let pass by a reviewer"}
    for verdict, own in groups.items():
        gates = f" ({', '.join(sorted(telling[verdict]))})" if telling[verdict] else ""
        share = f"{len(own)} of {counted(len(states), 'capture')}"
        yield _found(verdict, f"{what}: {words[verdict]} in {share}{gates}.")
