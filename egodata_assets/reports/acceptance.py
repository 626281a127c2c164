"""Answers the six acceptance questions about a release. A question without evidence is unverified."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from egodata_assets.capture.episodes.reviews import disposition_for
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.release.versions import Release
from egodata_assets.reports import capture_evidence
from egodata_assets.reports.columns import entries_of, parts_of
from egodata_assets.reports.intervals import wilson_interval

type Verdict = Literal["yes", "unverified", "no"]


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
    catalog: pl.DataFrame

    def answers(self) -> Iterator[Answer]:
        """Yield the answer to each question."""
        questions = {
            "Are critical events observable?": self._observability(),
            "Are time and space errors within tolerance?": self._tolerances(),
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
    def _captures(self) -> pl.DataFrame:
        plan, events = self.release.record.result.plan, self.program.acceptance.critical_events
        return capture_evidence.evidence_on(self.lake, plan, events, self.catalog)

    @cached_property
    def _runs(self) -> list[TrainingRun]:
        return [run for run in self.all_runs if run.digest == self.release.record.result.plan.digest]

    def _observability(self) -> Iterator[Evidence]:
        episodes = parts_of(self.release.record.result.plan).select("episode", "outcome").unique("episode").collect()
        graded, lacking = (
            entries_of(self._captures[column]).join(episodes, "episode", "semi", maintain_order="left")
            for column in ("grades", "lacking")
        )
        for name in capture_evidence.OBSERVABILITY:
            grades = dict(graded.filter(question=name)["grade"].value_counts().iter_rows())
            dispositions = {disposition_for(name, grade, self.program.review) for grade in grades}
            is_complete = sum(grades.values()) == len(episodes) and dispositions == {Disposition.ACCEPT}
            tally = "".join(f", {count} {grade}" for grade, count in sorted(grades.items()))
            yield _evidence(
                False if Disposition.REJECT in dispositions else is_complete or None,
                f"“{QUESTIONS[name]}” Reviewed in {sum(grades.values())} of {len(episodes)} episodes{tally}.",
            )
        successes = int((episodes["outcome"] == Outcome.SUCCESS).sum())
        for event in self.program.acceptance.critical_events:
            without = lacking.filter(event=event)["episode"].to_list()
            finding = f"“{event}” is labelled in {successes - len(without)} of {successes} successes."
            yield _evidence(
                bool(successes and not without) or None, finding + f" Not in {some_of(without)}." * bool(without)
            )

    def _tolerances(self) -> Iterator[Evidence]:
        timed = self._captures["time"].filter(self._captures["has_several_streams"])
        if single_stream := len(self._captures) - len(timed):
            yield _evidence(
                True,
                f"Time: in {counted(single_stream, 'capture')} there is one stream, so nothing needs synchronizing.",
            )
        yield from _within_tolerance("Time", timed)
        yield from _within_tolerance("Space", self._captures["space"])

    def _label_agreement(self) -> Iterator[Evidence]:
        sums = pl.len(), pl.col("is_compared", "disputes", "to_review").sum()
        labelled, compared, disputes, awaiting_review = (
            self._captures.lazy().filter(pl.col("labels") > 0).select(sums).collect().row(0)
        )
        if not labelled:
            yield _evidence(None, "It has no labels.")
        elif not compared:
            yield _evidence(None, "No capture was labelled by two people, so agreement was not measured.")
        else:
            scope = f"{compared} of {counted(labelled, 'labelled capture')} had two or more annotators"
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
        captures = self._captures
        intact = f"The lake has the originals of its {counted(len(captures), 'capture')}, and each step's record."
        if len(captures) > capture_evidence.MOST_READ_AFRESH:
            since = captures.select(pl.col("checked_at").min()).item()
            intact += f" Each was looked for on {since:%Y-%m-%d} or later. `egodata fsck` looks now."
        broken = captures["id"].filter(~captures["is_traceable"]).to_list()
        missing = f"An original or a step's record of {some_of(broken)} is missing from the lake."
        yield _evidence(not broken, missing if broken else intact)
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


def _within_tolerance(what: str, tolerances: pl.Series) -> Iterator[Evidence]:
    """Group captures by whether they are within tolerance."""
    gates = pl.col("gates").list.explode(empty_as_null=False).unique().sort()
    groups = tolerances.struct.unnest().group_by("is_within", maintain_order=True).agg(pl.len(), gates)
    descriptions = {
        True: "measured and within tolerance",
        None: "not measured",
        False: "out of tolerance but accepted by a reviewer",
    }
    for verdict, count, names in groups.iter_rows():
        deciding = f" ({', '.join(names)})" if names else ""
        share = f"{count} of {counted(len(tolerances), 'capture')}"
        yield _evidence(verdict, f"{what}: {descriptions[verdict]} in {share}{deciding}.")
