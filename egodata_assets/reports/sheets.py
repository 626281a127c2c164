"""A report as flat tables, for CSV files and for Dagster."""

from collections.abc import Iterable
from dataclasses import dataclass

from egodata_assets.reports.coverage import Covered
from egodata_assets.reports.feedback.findings import Finding
from egodata_assets.reports.feedback.plan import PlanStep
from egodata_assets.reports.recapture import Retake
from egodata_assets.reports.report import Report
from egodata_assets.reports.tally import Loss, Reached, Tally

type Row = dict[str, object]

EVERYTHING = "all"


@dataclass(frozen=True)
class Sheet:
    headings: tuple[str, ...]
    rows: list[Row]

    @classmethod
    def of(cls, headings: Iterable[str], rows: Iterable[Row]) -> "Sheet":
        names = tuple(headings)
        return cls(names, [{name: _flat(row[name]) for name in names} for row in rows])


def sheets_of(report: Report) -> dict[str, Sheet]:
    tallies: list[tuple[Row, Tally]] = [({"by": EVERYTHING, "value": None}, report.funnel)]
    tallies += [({"by": key, "value": g.value}, g) for key, groups in report.funnel.by.items() for g in groups]
    programs = [({"program": each.program}, each) for each in report.programs]
    figures = ("total", "per_accepted_episode", "per_useful_condition")
    costs: list[Row] = []
    for about, each in programs:
        own = about | {"currency": each.costs.currency}
        costs += [
            own | {"at_least": p.amount} | dict(p) | {"amount": p.amount if p.is_complete else None}
            for p in each.costs.parts
        ]
        costs += [
            own
            | {
                "part": name,
                "amount": getattr(each.costs, name),
                "at_least": each.costs.at_least[name],
                "working": None,
            }
            for name in figures
        ]
    return {
        "funnel": Sheet.of(("by", "value", *Reached.model_fields), (k | dict(e) for k, t in tallies for e in t.stages)),
        "losses": Sheet.of(("by", "value", *Loss.model_fields), (k | dict(e) for k, t in tallies for e in t.losses)),
        "coverage": Sheet.of(
            ("program", *Covered.model_fields), (k | dict(e) for k, p in programs for e in p.coverage.conditions)
        ),
        "costs": Sheet.of(("program", "part", "amount", "at_least", "currency", "working"), costs),
        "recapture": Sheet.of(Retake.model_fields, map(dict, report.recapture)),
        "findings": Sheet.of(
            ("program", *Finding.model_fields), (k | dict(e) for k, p in programs for e in p.plan.findings)
        ),
        "plan": Sheet.of(("program", *PlanStep.model_fields), (k | dict(e) for k, p in programs for e in p.plan.steps)),
        "acceptance": Sheet.of(
            ("release", "question", "answer", "evidence"),
            (
                {"release": each.release, **dict(answer), "evidence": [e.finding for e in answer.evidence]}
                for each in report.releases
                for answer in each.answers
            ),
        ),
    }


def _flat(value: object) -> object:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {each}" for key, each in value.items())
    if isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    return value if value is None or type(value) in (int, float, bool) else str(value)
