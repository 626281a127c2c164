"""What to collect next: the suspects that the trials bear out, then the coverage targets that are not met."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field, JsonValue, ValidationError

from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.planning import Target
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.feedback import ProgramChange, TrainingRun
from egodata_assets.reports.coverage import Coverage, Covered, coverage_of, same_value
from egodata_assets.reports.feedback import proposals
from egodata_assets.reports.feedback.findings import Finding, findings_of
from egodata_assets.reports.feedback.proposals import Edit, Proposal
from egodata_assets.reports.feedback.runs import named_run
from egodata_assets.reports.feedback.suspects import TREATMENTS
from egodata_assets.reports.feedback.sync import SyncEvidence
from egodata_assets.reports.feedback.training import Training
from egodata_assets.reports.funnel import Funnel

_LEAST_TARGET = 10
_RECORDERS = ("device", "contributor", "firmware", "protocol_version")


class PlanStep(Record):
    rank: int
    key: str
    value: str | None  # None where any new value will do
    action: str
    why: str
    proposal_id: str | None = None
    proposal: str | None = None
    edits: tuple[Edit, ...] = Field((), exclude=True)


class CollectionPlan(Record):
    program: str
    run: str | None = None
    trials: int = 0  # whose outcome is known
    summary: str
    notes: tuple[str, ...] = ()  # on what the findings rest on
    findings: tuple[Finding, ...] = ()
    steps: tuple[PlanStep, ...] = ()


def collection_plan(funnel: Funnel, program: Program, coverage: Coverage, run: str | None = None) -> CollectionPlan:
    """From one run, by default the last to report trials: another model's failures may have been mended since."""
    reported = [each for each in funnel.runs if each.program == program.name and any(t.is_known for t in each.trials)]
    chosen = named_run(funnel.lake, run) if run else max(reported, key=lambda each: each.at, default=None)
    if chosen and chosen not in reported:
        raise EgodataError(f"The run {run} has no trials of `{program.name}`. `egodata feedback list` lists the runs.")
    unmet = sorted((each for each in coverage.conditions if each.missing), key=lambda each: -(each.missing or 0))
    gaps = [_gap(each, coverage) for each in unmet]
    if not chosen:
        summary = "No trials have been imported, so the plan has only the coverage targets that are not met."
        return CollectionPlan(program=program.name, summary=summary, steps=_ranked(gaps))
    training = Training(funnel.lake, chosen, funnel.backlog.table)
    sync = SyncEvidence(training, program)
    findings = findings_of(training.study, lambda device: tuple(each.words for each in sync.of(device)))
    claims = [each for each in findings if each.is_claimed]
    step = _Planner(program, coverage, training, sync, findings).step
    planned = {(each.key, same_value(each.value)) for each in claims if each.is_scarce}
    gaps = [each for each in gaps if (each.key, same_value(each.value or "")) not in planned]
    planned |= {(each.key, same_value(each.value or "")) for each in gaps}
    # With too few tasks for a test, one that fails and was hardly trained on is still worth recording.
    hunches = [
        each
        for each in findings
        if each.is_scarce and each.p_adjusted is None and each.low > each.others_rate and not each.alike
        if len(each.values) == 1 and (each.key, same_value(each.value)) not in planned
    ]
    return CollectionPlan(
        program=program.name,
        run=chosen.name,
        trials=len(training.study.trials),
        summary=_summary(chosen, findings),
        notes=tuple(training.notes()),
        findings=tuple(findings),
        steps=_ranked([*map(step, claims), *gaps, *map(step, hunches)]),
    )


def plan_for(funnel: Funnel, name: str, run: str | None = None) -> CollectionPlan:
    program = funnel.programs.get(name)
    return collection_plan(funnel, program, coverage_of(funnel.lake, program, funnel.accepted(program)), run)


def accept(funnel: Funnel, name: str, proposal: str, by: str, why: str | None, run: str | None) -> ProgramChange:
    offered = {each.proposal_id: each for each in plan_for(funnel, name, run).steps if each.proposal_id}
    if step := offered.get(proposal.strip().lower()):
        change = Proposal(words=step.proposal or "", edits=step.edits)
        return proposals.apply(funnel.lake, funnel.programs, name, change, by, (why or "").strip() or step.why)
    for each in (each for each in proposals.accepted_changes(funnel.lake, name) if each.proposal == proposal):
        raise EgodataError(f"{proposal} was accepted on {each.at:%Y-%m-%d}, as version {each.version} of {name}.")
    ids = f"Give one of these ids: {', '.join(offered)}." if offered else "It proposes no change now."
    raise EgodataError(f"The plan for {name} has no proposal {proposal!r}. {ids}")


def _ranked(steps: Sequence[PlanStep]) -> tuple[PlanStep, ...]:
    return tuple(each.model_copy(update={"rank": rank}) for rank, each in enumerate(steps, 1))


def _summary(run: TrainingRun, findings: Sequence[Finding]) -> str:
    known = [each for each in run.trials if each.is_known]
    failures = sum(not each.is_success for each in known)
    tested = counted(sum(each.p_adjusted is not None for each in findings), "suspect")
    verdict = f"Of {tested} tested, none stands out from chance. That does not show that nothing is wrong."
    if claims := [each.label for each in findings if each.is_claimed]:
        verdict = f"Of {tested} tested, failures go with {some_of(claims, 5, '; ')}. That is association, not cause."
    about = f"{run.name}, trained on {run.program}@{run.version}"
    return f"{about}, did not succeed in {failures:,} of {counted(len(known), 'trial')}. {verdict}"


def _gap(gap: Covered, coverage: Coverage) -> PlanStep:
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
            yield f"The trials cannot tell it from {some_of(claim.alike, 5, '; ')}: vary them apart."
        for each in (each for each in self.findings if each.label in claim.alike and each.evidence):
            yield f"For {each.label}, {' '.join(each.evidence)}"

    def _remedy(self, claim: Finding) -> tuple[str, Proposal | None]:
        key, value = claim.key, claim.value
        if key == "device" and (signs := self.sync.of(claim.values[0])):
            action = f"Mend the sync of device {value} before it records more, and record its episodes again."
            return action, next((each.proposal for each in signs if each.proposal), None)
        if key == "guideline":
            listing = f"egodata trace --guideline {self.program.name}:{value}"
            return f"Review the labels that follow guideline {value}. `{listing}` lists their episodes.", None
        if key in TREATMENTS:
            return f"Train once without the episodes with {key} {value}, and compare the two runs.", None
        if key in _RECORDERS and claim.trained and not claim.is_scarce:
            action = f"Review the episodes of {key} {value}, and record their tasks with another {key} too."
            return action, self._review(key)
        if self._is_held_out(claim):
            count = self.training.study.different(key)
            action = f"Record with more values of {key}, like {value}. The frozen set holds that one itself out."
            return action, self._target(key, max(2 * count, 2), {})
        study = self.training.study
        least = max(_LEAST_TARGET, math.ceil(study.typical(key)))
        wanted = {each: max(least, 2 * (study.trained(key, [each]) or 0)) for each in claim.values}
        asked = self.program.coverage.get(key, Target()).episodes
        goals = {same_value(each): count for each, count in asked.items()}
        have = {same_value(each.value or ""): each.count for each in self.coverage.conditions if each.key == key}
        goals = {each: max(count, goals.get(same_value(each), 0)) for each, count in wanted.items()}
        missing = {each: count - have.get(same_value(each), 0) for each, count in goals.items()}
        if not (parts := [f"{counted(n, 'episode')} with {key} {each}" for each, n in missing.items() if n > 0]):
            return f"Enough with {key} {value} has been accepted since. Build a new version, and train on it.", None
        return f"Record {some_of(parts)}.", self._target(key, None, wanted)

    def _is_held_out(self, claim: Finding) -> bool:
        """More of such a value could only ever go to `test`."""
        frozen = self.training.frozen
        return bool(frozen and claim.key in frozen.hold_out and not claim.trained)

    def _review(self, key: str) -> Proposal | None:
        review = self.program.review
        edits = [Edit(path=("review", "strata"), value=[*review.strata, key])] * (key not in review.strata)
        edits += [Edit(path=("review", "required"), value="sample")] * (review.required == "none")
        words = f"Make a build wait until people have reviewed {review.share:.0%} of the episodes of each {key}."
        return Proposal(words=words, edits=tuple(edits)) if edits and review.required != "all" else None

    def _target(self, key: str, different: int | None, wanted: dict[str, int]) -> Proposal | None:
        old = self.program.coverage.get(key, Target())
        spelt = {same_value(each): each for each in old.episodes}
        wanted = {spelt.get(same_value(each), each): count for each, count in wanted.items()}
        wanted = {each: count for each, count in wanted.items() if count > old.episodes.get(each, 0)}
        different = different if different and different > (old.different or 0) else None
        if not (wanted or different) or not _can_be_a_target(key):
            return None
        asks = [f"{count:,} accepted episodes with {key} {each}" for each, count in wanted.items()]
        words = f"Under `coverage`, ask for {some_of(asks) or f'{different:,} different values of {key}'}."
        if not (different or old.different):
            edits = [Edit(path=("coverage", key, each), value=count) for each, count in wanted.items()]
            return Proposal(words=words, edits=tuple(edits))
        whole: JsonValue = {"different": different or old.different, "episodes": {**old.episodes, **wanted}}
        value = whole if wanted or old.episodes else different
        return Proposal(words=words, edits=(Edit(path=("coverage", key), value=value),))


def _can_be_a_target(key: str) -> bool:
    try:
        Program.model_validate({"name": "any", "coverage": {key: 1}})
    except ValidationError:
        return False
    return True
