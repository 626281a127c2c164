"""The command `amend`. It leaves the lake up to date."""

from argparse import Namespace

from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.editor import editor
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import name_affected, report_captures
from egodata_assets.core import settings
from egodata_assets.core.lake import open_lake
from egodata_assets.operations.amend import amend_captures


def amend(arguments: Namespace, out: Output) -> int:
    """Correct the metadata of captures, and print their new verdicts."""
    values, where = key_values(arguments.set, "--set"), key_values(arguments.where, "--where")
    with open_lake() as lake, editor(out) as launch:
        amended = amend_captures(
            lake,
            out,
            launch.process,
            by=arguments.by or settings.user_name(),
            why=arguments.why,
            values=values,
            capture=arguments.capture,
            where=where,
            metadata=arguments.metadata,
            columns=arguments.column,
        )
        if not amended.changed and amended.is_complete:
            out.warn("Nothing changed: the captures have these values already.")
        name_affected(amended.affected, amended.captures, out)
        report_captures(lake, amended.captures, out, launch.failed)
    return 0 if amended.is_complete and not launch.failed else 1
