"""Plans what to collect next: first for the suspects that trials confirm, then for unmet coverage targets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field, JsonValue, ValidationError

from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.planning import Target
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.feedback import ProgramChange, TrainingRun
from egodata_assets.reports.coverage import ConditionCount, Coverage, coverage_of, normalize_value
from egodata_assets.reports.feedback import proposals
from egodata_assets.reports.feedback.findings import Finding, findings_of
from egodata_assets.reports.feedback.proposals import Edit, Proposal
from egodata_assets.reports.feedback.runs import named_run
from egodata_assets.reports.feedback.suspects import TREATMENTS
from egodata_assets.reports.feedback.sync import SyncEvidence
from egodata_assets.reports.feedback.training import Training
from egodata_assets.reports.funnel import Funnel

_MIN_TARGET = 10
_RECORDER_KEYS = ("device", "contributor", "firmware", "protocol_version")


class PlanStep(Record):
    """One recommended action, with its reason and any proposed change to the program."""

    rank: int
    key: str
    value: str | None  # None where any new value will do
    action: str
    why: str
    proposal_id: str | None = None
    proposal: str | None = None
    edits: tuple[Edit, ...] = Field((), exclude=True)


class CollectionPlan(Record):
    """A program's ranked steps, and the findings behind them."""

    program: str
    run: str | None = None
    trials: int = 0  # whose outcome is known
    summary: str
    notes: tuple[str, ...] = ()  # caveats on the findings
    findings: tuple[Finding, ...] = ()
    steps: tuple[PlanStep, ...] = ()


def collection_plan(funnel: Funnel, program: Program, coverage: Coverage, run: str | None = None) -> CollectionPlan:
    """Build a program's plan from one run, by default the last to report trials.

    Runs are not pooled, since an earlier model's failures may have been fixed.
    """
    reported = [
        run for run in funnel.runs if run.program == program.name and any(trial.is_known for trial in run.trials)
    ]
    chosen = named_run(funnel.lake, run) if run else max(reported, key=lambda candidate: candidate.at, default=None)
    if chosen and chosen not in reported:
        raise EgodataError(f"The run {run} has no trials of `{program.name}`. `egodata feedback list` lists the runs.")
    unmet = sorted(
        (condition for condition in coverage.conditions if condition.missing),
        key=lambda condition: -(condition.missing or 0),
    )
    gaps = [_coverage_step(condition, coverage) for condition in unmet]
    if not chosen:
        summary = "No trials have been imported, so the plan has only the coverage targets that are not met."
        return CollectionPlan(program=program.name, summary=summary, steps=_ranked(gaps))
    training = Training(funnel.lake, chosen, funnel.backlog.table)
    sync = SyncEvidence(training, program)
    findings = findings_of(
        training.study, lambda device: tuple(anomaly.description for anomaly in sync.anomalies(device))
    )
    claims = [finding for finding in findings if finding.is_claimed]
    step = _Planner(program, coverage, training, sync, findings).step
    planned = {(claim.key, normalize_value(claim.value)) for claim in claims if claim.is_scarce}
    gaps = [gap for gap in gaps if (gap.key, normalize_value(gap.value or "")) not in planned]
    planned |= {(gap.key, normalize_value(gap.value or "")) for gap in gaps}
    # With too few tasks for a test, one that fails and was hardly trained on is still worth recording.
    untested = [
        finding
        for finding in findings
        if finding.is_scarce and finding.p_adjusted is None and finding.low > finding.others_rate and not finding.alike
        if len(finding.values) == 1 and (finding.key, normalize_value(finding.value)) not in planned
    ]
    return CollectionPlan(
        program=program.name,
        run=chosen.name,
        trials=len(training.study.trials),
        summary=_summary(chosen, findings),
        notes=tuple(training.notes()),
        findings=tuple(findings),
        steps=_ranked([*map(step, claims), *gaps, *map(step, untested)]),
    )


def plan_for(funnel: Funnel, name: str, run: str | None = None) -> CollectionPlan:
    """Count a program's coverage, and build its plan."""
    program = funnel.programs.get(name)
    return collection_plan(funnel, program, coverage_of(funnel.lake, program, funnel.accepted(program)), run)


def accept(funnel: Funnel, name: str, proposal: str, by: str, why: str | None, run: str | None) -> ProgramChange:
    """Apply the proposal with this id from the program's current plan."""
    steps = {step.proposal_id: step for step in plan_for(funnel, name, run).steps if step.proposal_id}
    if step := steps.get(proposal.strip().lower()):
        change = Proposal(words=step.proposal or "", edits=step.edits)
        return proposals.apply(funnel.lake, funnel.programs, name, change, by, (why or "").strip() or step.why)
    for past in (past for past in proposals.accepted_changes(funnel.lake, name) if past.proposal == proposal):
        raise EgodataError(f"{proposal} was accepted on {past.at:%Y-%m-%d}, as version {past.version} of {name}.")
    ids = f"Give one of these ids: {', '.join(steps)}." if steps else "It proposes no change now."
    raise EgodataError(f"The plan for {name} has no proposal {proposal!r}. {ids}")


def _ranked(steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
    return tuple(step.model_copy(update={"rank": rank}) for rank, step in enumerate(steps, 1))


def _summary(run: TrainingRun, findings: Sequence[Finding]) -> str:
    known = [trial for trial in run.trials if trial.is_known]
    failures = sum(not trial.is_success for trial in known)
    tested = counted(sum(finding.p_adjusted is not None for finding in findings), "suspect")
    verdict = f"Of {tested} tested, none stands out from chance. That does not show that nothing is wrong."
    if claims := [finding.label for finding in findings if finding.is_claimed]:
        verdict = f"Of {tested} tested, failures go with {some_of(claims, 5, '; ')}. That is association, not cause."
    subject = f"{run.name}, trained on {run.program}@{run.version}"
    return f"{subject}, did not succeed in {failures:,} of {counted(len(known), 'trial')}. {verdict}"


def _coverage_step(gap: ConditionCount, coverage: Coverage) -> PlanStep:
    if gap.value is None:
        action = f"Record with {counted(gap.missing or 0, 'new value')} of {gap.key}."
    else:
        action = f"Record {counted(gap.missing or 0, 'more episode')} with {gap.key} {gap.value}."
    why = f"The program asks for {gap.target:,}, and accepted episodes have {gap.count:,}."
    if unstated := coverage.unstated[gap.key]:
        why += f" {gap.key} is not stated for {counted(unstated, 'episode')}: state it before recording more."
    return PlanStep(rank=0, key=gap.key, value=gap.value, action=action, why=why)


@dataclass(frozen=True)
class _Planner:
    program: Program
    coverage: Coverage
    training: Training
    sync: SyncEvidence
    findings: Sequence[Finding]

    def step(self, claim: Finding) -> PlanStep:
        action, proposal = self._remedy(claim)
        return PlanStep(
            rank=0,
            key=claim.key,
            value=claim.value,
            action=action,
            why=" ".join(self._why(claim)),
            proposal_id=proposal.id_in(self.program.name) if proposal else None,
            proposal=proposal.words if proposal else None,
            edits=proposal.edits if proposal else (),
        )

    def _why(self, claim: Finding) -> Iterator[str]:
        which = f"whose {claim.through} was trained most on it" if claim.through else "with it"
        test = f"adjusted p {claim.p_adjusted:.1g}" if claim.is_claimed else "no claim, as it could not be tested"
        yield (
            f"{claim.failures:,} of {counted(claim.trials, 'trial')} {which} did not succeed: {claim.failure_rate:.0%} "
            f"({claim.low:.0%} to {claim.high:.0%}), against {claim.others_rate:.0%} of {claim.others:,} others "
            f"({test}, over {counted(claim.units, claim.unit)})."
        )
        if claim.trained is not None:
            unstated = 0 if claim.key in TREATMENTS else self.training.study.unstated(claim.key)
            unknown = f", and {unstated:,} that do not say" if unstated else ""
            yield f"Training had {counted(claim.trained, 'episode')} with it{unknown}."
        yield from claim.evidence
        if claim.alike:
            yield f"The trials cannot tell it from {some_of(claim.alike, 5, '; ')}: vary them separately."
        for similar in (finding for finding in self.findings if finding.label in claim.alike and finding.evidence):
            yield f"For {similar.label}, {' '.join(similar.evidence)}"

    def _remedy(self, claim: Finding) -> tuple[str, Proposal | None]:
        key, value = claim.key, claim.value
        if key == "device" and (anomalies := self.sync.anomalies(claim.values[0])):
            action = f"Fix the sync of device {value} before it records more, and record its episodes again."
            return action, next((anomaly.proposal for anomaly in anomalies if anomaly.proposal), None)
        if key == "guideline":
            listing = f"egodata trace --guideline {self.program.name}:{value}"
            return f"Review the labels that follow guideline {value}. `{listing}` lists their episodes.", None
        if key in TREATMENTS:
            return f"Train once without the episodes with {key} {value}, and compare the two runs.", None
        if key in _RECORDER_KEYS and claim.trained and not claim.is_scarce:
            action = f"Review the episodes of {key} {value}, and record their tasks with another {key} too."
            return action, self._review_proposal(key)
        if self._is_held_out(claim):
            count = self.training.study.different(key)
            action = f"Record with more values of {key}, like {value}. The frozen set holds out that value itself."
            return action, self._target_proposal(key, max(2 * count, 2), {})
        study = self.training.study
        minimum = max(_MIN_TARGET, math.ceil(study.typical(key)))
        wanted = {value: max(minimum, 2 * (study.trained(key, [value]) or 0)) for value in claim.values}
        existing = self.program.coverage.get(key, Target()).episodes
        goals = {normalize_value(name): count for name, count in existing.items()}
        accepted = {
            normalize_value(condition.value or ""): condition.count
            for condition in self.coverage.conditions
            if condition.key == key
        }
        goals = {name: max(count, goals.get(normalize_value(name), 0)) for name, count in wanted.items()}
        missing = {name: count - accepted.get(normalize_value(name), 0) for name, count in goals.items()}
        if not (parts := [f"{counted(n, 'episode')} with {key} {name}" for name, n in missing.items() if n > 0]):
            return f"Enough with {key} {value} has been accepted since. Build a new version, and train on it.", None
        return f"Record {some_of(parts)}.", self._target_proposal(key, None, wanted)

    def _is_held_out(self, claim: Finding) -> bool:
        """Return whether the frozen set holds the value out, so that more of it could only go to `test`."""
        frozen = self.training.frozen
        return bool(frozen and claim.key in frozen.hold_out and not claim.trained)

    def _review_proposal(self, key: str) -> Proposal | None:
        review = self.program.review
        edits = [Edit(path=("review", "strata"), value=[*review.strata, key])] * (key not in review.strata)
        edits += [Edit(path=("review", "required"), value="sample")] * (review.required == "none")
        description = f"Make a build wait until people have reviewed {review.share:.0%} of the episodes of each {key}."
        return Proposal(words=description, edits=tuple(edits)) if edits and review.required != "all" else None

    def _target_proposal(self, key: str, different: int | None, wanted: dict[str, int]) -> Proposal | None:
        old = self.program.coverage.get(key, Target())
        spellings = {normalize_value(episode): episode for episode in old.episodes}
        wanted = {spellings.get(normalize_value(name), name): count for name, count in wanted.items()}
        wanted = {name: count for name, count in wanted.items() if count > old.episodes.get(name, 0)}
        different = different if different and different > (old.different or 0) else None
        if not (wanted or different) or not _can_be_a_target(key):
            return None
        targets = [f"{count:,} accepted episodes with {key} {name}" for name, count in wanted.items()]
        description = f"Under `coverage`, ask for {some_of(targets) or f'{different:,} different values of {key}'}."
        if not (different or old.different):
            edits = [Edit(path=("coverage", key, name), value=count) for name, count in wanted.items()]
            return Proposal(words=description, edits=tuple(edits))
        long_form: JsonValue = {"different": different or old.different, "episodes": {**old.episodes, **wanted}}
        value = long_form if wanted or old.episodes else different
        return Proposal(words=description, edits=(Edit(path=("coverage", key), value=value),))


def _can_be_a_target(key: str) -> bool:
    try:
        Program.model_validate({"name": "any", "coverage": {key: 1}})
    except ValidationError:
        return False
    return True
