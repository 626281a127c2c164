"""What to collect next: the suspects that the trials bear out, then the coverage targets that are not met."""

from egodata_assets.core.errors import counted
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record
from egodata_assets.reports.coverage import Coverage
from egodata_assets.reports.feedback.findings import Finding
from egodata_assets.reports.funnel import Funnel


class PlanStep(Record):
    rank: int
    key: str
    value: str | None  # None where any new value will do
    action: str
    why: str
    proposal_id: str | None = None
    proposal: str | None = None


class CollectionPlan(Record):
    program: str
    run: str | None = None
    trials: int = 0  # whose outcome is known
    summary: str
    notes: tuple[str, ...] = ()  # on what the findings rest on
    findings: tuple[Finding, ...] = ()
    steps: tuple[PlanStep, ...] = ()


def collection_plan(funnel: Funnel, program: Program, coverage: Coverage) -> CollectionPlan:
    gaps = sorted((each for each in coverage.conditions if each.missing), key=lambda each: -(each.missing or 0))
    steps = tuple(
        PlanStep(
            rank=rank,
            key=each.key,
            value=each.value,
            action=f"Record {counted(each.missing or 0, 'more episode')}.",
            why=f"{each.count} of {each.target} are accepted.",
        )
        for rank, each in enumerate(gaps, 1)
    )
    return CollectionPlan(program=program.name, summary="No trials were imported.", steps=steps)
