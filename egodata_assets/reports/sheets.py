"""Flattens a report into tables, for its CSV files."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from types import NoneType

from egodata_assets.reports.coverage import ConditionCount
from egodata_assets.reports.feedback.findings import Finding
from egodata_assets.reports.feedback.plan import PlanStep
from egodata_assets.reports.hands import HandShare
from egodata_assets.reports.recapture import Retake
from egodata_assets.reports.report import Report
from egodata_assets.reports.scores import ScoredEpisode
from egodata_assets.reports.tally import Loss, StageTotal, Tally

type Row = dict[str, object]

EVERYTHING = "all"
_PLAIN = {str, int, float, bool, NoneType}


@dataclass(frozen=True)
class Sheet:
    """A table of plain values."""

    headings: tuple[str, ...]
    rows: Iterable[list[object]]  # made as they are read, since a large lake has a million

    @classmethod
    def of(cls, headings: Iterable[str], rows: Iterable[Row]) -> "Sheet":
        """Build a sheet from the named columns of `rows`. Lists and mappings become lines of text."""
        names = tuple(headings)
        cells = itemgetter(*names)
        return cls(names, ([cell if type(cell) in _PLAIN else _as_cell(cell) for cell in cells(row)] for row in rows))


def sheets_of(report: Report) -> dict[str, Sheet]:
    """Return a report's tables, by name."""
    tallies: list[tuple[Row, Tally]] = [({"by": EVERYTHING, "value": None}, report.funnel)]
    tallies += [
        ({"by": key, "value": group.value}, group) for key, groups in report.funnel.by.items() for group in groups
    ]
    programs = [({"program": section.program}, section) for section in report.programs]
    figures = ("total", "per_accepted_episode", "per_useful_condition")
    costs: list[Row] = []
    for program_field, section in programs:
        fields = program_field | {"currency": section.costs.currency}
        costs += [
            fields | {"at_least": part.amount} | dict(part) | {"amount": part.amount if part.is_complete else None}
            for part in section.costs.parts
        ]
        costs += [
            fields
            | {
                "part": name,
                "amount": getattr(section.costs, name),
                "at_least": section.costs.at_least[name],
                "working": None,
            }
            for name in figures
        ]
    return {
        "funnel": Sheet.of(
            ("by", "value", *StageTotal.model_fields),
            (labels | vars(stage) for labels, tally in tallies for stage in tally.stages),
        ),
        "losses": Sheet.of(
            ("by", "value", *Loss.model_fields),
            (labels | vars(loss) for labels, tally in tallies for loss in tally.losses),
        ),
        "coverage": Sheet.of(
            ("program", *ConditionCount.model_fields),
            (labels | vars(condition) for labels, section in programs for condition in section.coverage.conditions),
        ),
        "costs": Sheet.of(("program", "part", "amount", "at_least", "currency", "working"), costs),
        "recapture": Sheet.of(Retake.model_fields, map(vars, report.recapture)),
        **({"hands": Sheet.of(HandShare.model_fields, map(vars, report.hands))} if report.hands else {}),
        "findings": Sheet.of(
            ("program", *Finding.model_fields),
            (labels | dict(finding) for labels, section in programs for finding in section.plan.findings),
        ),
        "plan": Sheet.of(
            ("program", *PlanStep.model_fields),
            (labels | dict(step) for labels, section in programs for step in section.plan.steps),
        ),
        "worst_episodes": Sheet.of(
            ("program", *ScoredEpisode.model_fields),
            (
                labels | dict(episode) | {"reasons": [f"at {r.at_s:.1f} s: {r.message}" for r in episode.reasons]}
                for labels, section in programs
                for episode in section.scores.worst
            ),
        ),
        "acceptance": Sheet.of(
            ("release", "question", "answer", "evidence"),
            (
                {
                    "release": release.release,
                    **dict(answer),
                    "evidence": [evidence.finding for evidence in answer.evidence],
                }
                for release in report.releases
                for answer in release.answers
            ),
        ),
    }


def _as_cell(value: object) -> object:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {item}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    return str(value)
