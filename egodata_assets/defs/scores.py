"""The scores as an asset. A reason may quote a task or a joint, so only the page and the command have its words."""

import dagster as dg

from egodata_assets.core.records.base import digest_of
from egodata_assets.curation import score_table
from egodata_assets.curation.scoring.measures import VERSION
from egodata_assets.defs.reporting import NIGHTLY, page_link, picture, table
from egodata_assets.defs.reports import Metadata
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports import charts
from egodata_assets.reports.scores import summary_of_table


@dg.asset(
    deps=["catalog"],
    group_name="catalog",
    kinds={"polars", "parquet"},
    code_version=str(VERSION),
    freshness_policy=NIGHTLY,
)
def scores(lake: LakeResource) -> dg.MaterializeResult[None]:
    """An estimate of what each episode is worth to a policy, from a comparison with others of its task and robot."""
    with lake.open_in_run() as opened:
        programs = [program for program in score_table.by_program(opened, user_programs()) if program.is_measurable]
        summaries = {program.name: summary_of_table(program.table(store=True)) for program in programs}
    bars = {name: [(label, count, None) for label, count in summary.bins] for name, summary in summaries.items()}
    metadata: Metadata = {
        "dagster/row_count": sum(summary.scored for summary in summaries.values()),
        "plot": picture(charts.bar_charts(bars)),
        "worst": table(
            {
                "program": name,
                "capture": episode.capture,
                "score": round(episode.score, 2),
                "reasons": ", ".join(f"{reason.measure} at {reason.at_s:.1f} s" for reason in episode.reasons),
            }
            for name, summary in summaries.items()
            for episode in summary.worst
        ),
        "page": page_link(""),
    }
    version = dg.DataVersion(digest_of([program.key for program in programs]))
    return dg.MaterializeResult(data_version=version, metadata=metadata)
