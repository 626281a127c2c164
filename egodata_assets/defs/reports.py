"""The reports as assets. Whatever names a person or a file stays on the page, and out of Dagster's database."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import dagster as dg

from egodata_assets.core.errors import counted
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.records.manifest import is_identifying
from egodata_assets.defs.masking import Mask
from egodata_assets.defs.reporting import NIGHTLY, page_link, picture, table
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports import cache, charts
from egodata_assets.reports.costs import format_cost
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.funnel_stages import ACCEPTED
from egodata_assets.reports.pages import PAGE, format_duration
from egodata_assets.reports.report import Report, make_report

_ROWS_SHOWN = 100

type Metadata = dict[str, Any]


def _funnel(report: Report) -> Metadata:
    """Episodes and hours at each stage from recorded to used in training, and each loss with its reason."""
    funnel = report.funnel
    stages = [(stage.stage.replace("_", " "), stage.episodes, None) for stage in funnel.stages]
    losses = sorted((loss for loss in funnel.losses if loss.episodes), key=lambda each: -each.episodes)
    return {
        "plot": picture(
            charts.bar_charts({"Episodes": stages, "Lost to": [(loss.reason, loss.episodes, None) for loss in losses]})
        ),
        "accepted_episodes": funnel.accepted,
        "accepted_hours": round(funnel.at(ACCEPTED).hours or 0, 4),
        "recorded_episodes": funnel.stages[0].episodes,
        "losses": table(
            {
                "before": str(loss.stage),
                "reason": loss.reason,
                "episodes": loss.episodes,
                "time": format_duration(loss.hours),
            }
            for loss in funnel.losses
        ),
        "by_device_contributor_site_and_protocol": page_link("#funnel"),
    }


def _coverage(report: Report) -> Metadata:
    """Accepted episodes for each condition against the program's targets, with near-duplicates counted once."""
    targets = [(program.program, c) for program in report.programs for c in program.coverage.conditions if c.target]
    shown = {
        program.program: [
            (f"{c.key}: {c.value or 'different values'}", c.count, c.target)
            for c in sorted(program.coverage.conditions, key=lambda c: (not c.target, -(c.missing or 0)))
            if c.value is None or not is_identifying(c.key)
        ]
        for program in report.programs
    }
    return {
        "plot": picture(charts.bar_charts(shown)),
        "targets": len(targets),
        "targets_not_met": sum(bool(each.missing) for _, each in targets),
        "episodes_in_near_duplicates": sum(program.coverage.copies for program in report.programs),
    }


def _costs(report: Report) -> Metadata:
    """The cost of an accepted episode and of a useful condition. A price that was not given is unknown."""
    parts = {program.program: [(p.part, p.amount, None) for p in program.costs.parts] for program in report.programs}
    return {
        "plot": picture(charts.bar_charts(parts)),
        "costs": table(
            {"program": program.program, **{name: format_cost(program.costs, name) for name in program.costs.at_least}}
            for program in report.programs
        ),
    }


def _recapture_list(report: Report) -> Metadata:
    """What to record or upload again. The page has it by contributor."""
    causes = Counter(request.check for request in report.recapture).most_common()
    shown = {"capture", "what_happened", "what_to_do"}
    return {
        "plot": picture(charts.bar_charts({"Why": [(name, count, None) for name, count in causes]})),
        "dagster/row_count": len(report.recapture),
        "list": table(request.model_dump(include=shown) for request in report.recapture[:_ROWS_SHOWN]),
        "by_contributor": page_link("#recapture"),
    }


def _collection_plan(report: Report) -> Metadata:
    """What to collect next, from the failures of reported trials and the targets that are not met."""
    steps = [(program.program, step) for program in report.programs for step in program.plan.steps]
    rows = (
        {"program": name, "rank": s.rank, "about": s.key, "do": "See the page." if is_identifying(s.key) else s.action}
        for name, s in steps[:_ROWS_SHOWN]
    )
    return {
        "trials": sum(program.plan.trials for program in report.programs),
        "more_than_chance": sum(finding.is_claimed for program in report.programs for finding in program.plan.findings),
        "plan": table(rows),
    }


def _acceptance(report: Report) -> Metadata:
    """Six questions on each program's newest version and its `latest`. The page has the evidence."""
    rows = (
        {"release": r.release, "question": a.question, "answer": a.answer} for r in report.releases for a in r.answers
    )
    return {
        "answers": table(rows),
        **{release.release: page_link(f"releases/{release.release}") for release in report.releases},
    }


_PARTS = {
    part.__name__.lstrip("_"): part
    for part in (_funnel, _coverage, _costs, _recapture_list, _collection_plan, _acceptance)
}
_WHOLE = "All the reports as one page, with JSON and CSV. The lake keeps the latest."


@dg.multi_asset(
    name="report",
    specs=[
        dg.AssetSpec(
            key,
            deps=[*_PARTS, "scores"] if key == "reports" else ["catalog"],
            description=_PARTS[key].__doc__ if key in _PARTS else _WHOLE,
            kinds={"polars"},
            group_name="reports",
            freshness_policy=NIGHTLY,
        )
        for key in (*_PARTS, "reports")
    ],
    can_subset=True,
)
def report_assets(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[Any]:
    """Report the selected parts of the report, which is made again only if its inputs have changed."""
    with lake.open_in_run() as opened:
        inputs = cache.inputs_digest(opened, user_programs())
        kept = cache.find_cached(opened, inputs)
        report = kept.report if kept else make_report(Funnel(opened, user_programs()))
        parts = {key: part(report) for key, part in _PARTS.items() if dg.AssetKey(key) in context.selected_asset_keys}
        if dg.AssetKey("reports") in context.selected_asset_keys:
            path = opened.store.url(f"{(kept or cache.store_cached(opened, report, inputs)).folder}/{PAGE}")
            parts["reports"] = {"path": dg.MetadataValue.path(path)}
        shown = report.recapture[:_ROWS_SHOWN]
        quoted = {retake.capture for retake in shown if retake.quotes_a_gate}
        mask = Mask.of(opened, quoted, other_ids=[retake.capture for retake in shown])
    if report.warnings:
        context.log.warning(f"The report has {counted(len(report.warnings), 'warning')}. Its page shows them.")
    version = dg.DataVersion(sha256_of([report.model_dump_json(exclude={"at"}).encode()]))
    for key, metadata in parts.items():
        yield dg.MaterializeResult(
            asset_key=key, data_version=version, metadata=mask.metadata(metadata) | {"page": page_link("")}
        )
