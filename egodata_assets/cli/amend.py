"""`amend`. It leaves the lake up to date."""

from argparse import Namespace

from egodata_assets.capture import upkeep
from egodata_assets.capture.ingest.amend import key_values, parse_overrides
from egodata_assets.capture.pipeline import user_programs
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import report_captures
from egodata_assets.core import settings
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.lake import open_lake


def amend(arguments: Namespace, out: Output) -> int:
    values = key_values(arguments.set, "--set")
    try:
        program = parse_overrides(values, "--set").values.get("program")
    except BadDataError as error:
        raise UsageError(str(error)) from None
    if program:
        user_programs().get(str(program))
    config = {
        "capture": arguments.capture,
        "where": key_values(arguments.where, "--where"),
        "set": values,
        "metadata": arguments.metadata,
        "by": arguments.by or settings.user_name(),
        "why": arguments.why,
    }
    with open_lake() as lake, launcher(out) as launch:
        amended = launch.amend(config)
        for remark in amended.remarks:
            out.warn(remark)
        if not amended.changed:
            out.warn("Nothing changed: the captures have these values already.")
        waiting = upkeep.pending(lake)
        launch.process([capture for capture in amended.captures if capture in waiting])
        report_captures(lake, amended.captures, out, launch.failed)
    return 1 if launch.failed else 0
