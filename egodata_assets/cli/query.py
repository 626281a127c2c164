"""The commands `report` and `query`. They only read, and start without Dagster."""

import json
from argparse import Namespace
from pathlib import Path

import polars as pl
from pydantic_core import to_jsonable_python

from egodata_assets.cli.output import Output
from egodata_assets.core.errors import UsageError, counted
from egodata_assets.core.lake import open_lake
from egodata_assets.pipeline.installed import user_programs
from egodata_assets.reports import query as queries
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.funnel_stages import Stage

_ROWS_SHOWN = 200


def report(arguments: Namespace, out: Output) -> int:
    """Write the report's page, JSON and CSV, and print its main figures."""
    from egodata_assets.operations.releases import resolve
    from egodata_assets.reports import pages
    from egodata_assets.reports.costs import format_cost
    from egodata_assets.reports.report import make_report

    folder = Path(arguments.out).expanduser().resolve()
    if "://" in arguments.out or folder.is_file():
        raise UsageError(f"--out {arguments.out} must be a folder on this machine, for the page, the JSON and the CSV.")
    with open_lake() as lake:
        funnel = Funnel(lake, user_programs())
        releases = [resolve(lake, arguments.program, arguments.version)] if arguments.version else []
        summary = make_report(funnel, arguments.program, releases)
        files = pages.write_report(summary, folder, None if arguments.no_pictures else funnel)
    for warning in summary.warnings:
        out.warn(warning)
    if out.as_json:
        out.json(summary.model_dump(mode="json") | {"path": str(files[0]), "files": list(map(str, files))})
        return 0
    stages = (
        (
            stage.stage.replace("_", " "),
            "unknown" if stage.episodes is None else stage.episodes,
            pages.format_duration(stage.hours),
            ", ".join(
                f"{loss.reason} {loss.episodes}"
                for loss in summary.funnel.losses
                if loss.stage is stage.stage and loss.episodes
            ),
        )
        for stage in summary.funnel.stages
    )
    out.table(("stage", "episodes", "time", "lost on the way"), stages)
    if (not_held := summary.funnel.at(Stage.NOT_HELD_IN_REVIEW)).episodes:
        out.say(f"\nReviewed and passed: {not_held.reviewed_and_passed:,}. Not reviewed: {not_held.not_reviewed:,}.")
    programs = (
        (
            program.program,
            format_cost(program.costs, "per_accepted_episode"),
            next((s.action for s in program.plan.steps), None),
        )
        for program in summary.programs
    )
    out.table(("program", "cost of an accepted episode", "collect next"), programs)
    scores = (
        (program.program, program.scores.scored, f"{program.scores.median:.2f}", f"{program.scores.worst[0].score:.2f}")
        for program in summary.programs
        if program.scores.scored
    )
    out.table(("program", "episodes scored", "median score", "worst"), scores)
    for release in summary.releases:
        out.table(
            ("answer", "question"), ((answer.answer, answer.question) for answer in release.answers), release.release
        )
    out.say(f"\n{len(summary.recapture):,} on the re-capture list. The page, with JSON and CSV beside it: {files[0]}")
    return 0


def query(arguments: Namespace, out: Output) -> int:
    """Run SQL on the lake's tables, or list them."""
    if not arguments.sql:
        return _list_tables(out)
    result = queries.sql(arguments.sql).with_columns(pl.selectors.float().fill_nan(None))
    shown = result if arguments.csv or out.as_json else result.head(_ROWS_SHOWN)
    values = to_jsonable_python(shown.rows(), inf_nan_mode="strings", bytes_mode="hex")
    rows = json.loads(json.dumps(values), parse_constant=str)
    flat = [[", ".join(map(str, cell)) if isinstance(cell, list) else cell for cell in row] for row in rows]
    if arguments.csv:
        from egodata_assets.core.tables import as_csv

        Path(arguments.csv).expanduser().write_bytes(as_csv(result.columns, flat))
    if out.as_json:
        out.json([dict(zip(result.columns, row, strict=True)) for row in rows])
    elif arguments.csv:
        out.say(f"Wrote {counted(len(rows), 'row')} to {arguments.csv}.")
    else:
        out.table(result.columns, flat)
        more = f", of which {_ROWS_SHOWN} are shown. --csv FILE and --json give all" if len(result) > len(rows) else ""
        out.say(f"\n{counted(len(result), 'row')}{more}.")
    return 0


def _list_tables(out: Output) -> int:
    with open_lake() as lake:
        columns = queries.columns(lake)
    if out.as_json:
        out.json(columns)
        return 0
    for name, own in columns.items():
        out.say(f"{name}: {queries.tables()[name].__doc__}", "bold")
        out.say(f"  {', '.join(own)}\n")
    return 0
