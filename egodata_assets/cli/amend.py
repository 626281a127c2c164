"""`amend`. It leaves the lake up to date."""

from argparse import Namespace

from egodata_assets.capture.ingest import sheet
from egodata_assets.capture.ingest.amend import key_values, parse_overrides
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import name_affected, report_captures
from egodata_assets.cli.sheets import read_metadata, remember_columns, report_faults
from egodata_assets.core import settings
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.lake import open_lake
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall


def amend(arguments: Namespace, out: Output) -> int:
    values, where = key_values(arguments.set, "--set"), key_values(arguments.where, "--where")
    try:
        program = parse_overrides(values, "--set").values.get("program")
    except BadDataError as error:
        raise UsageError(str(error)) from None
    if program:
        user_programs().get(str(program))
    config = {
        "capture": arguments.capture,
        "where": where,
        "set": values,
        "metadata": arguments.metadata,
        "by": arguments.by or settings.user_name(),
        "why": arguments.why,
    }
    with open_lake() as lake, launcher(out) as launch:
        if arguments.column and (rows := read_metadata(arguments)):
            # The job finds them in the programs.
            chosen = staleness.select(lake, arguments.capture, where)
            remember_columns(rows, sheet.for_captures(lake, rows, chosen)[2], out)
        amended = launch.amend(config)
        # With only some captures chosen, the rows of the others are left out on purpose.
        grave = (sheet.HELD,) if arguments.capture or where else (sheet.HELD, sheet.UNUSED_NO)
        faults = [remark for remark in amended.remarks if remark.startswith(grave)]
        for remark in (remark for remark in amended.remarks if not remark.startswith(grave)):
            out.warn(remark)
        report_faults(faults, out)
        if not amended.changed and not faults:
            out.warn("Nothing changed: the captures have these values already.")
        name_affected(recall.enforce(lake, user_programs()), amended.captures, out)
        waiting = staleness.pending(lake)
        launch.process([capture for capture in amended.captures if capture in waiting])
        report_captures(lake, amended.captures, out, launch.failed)
    return 1 if launch.failed or faults else 0
