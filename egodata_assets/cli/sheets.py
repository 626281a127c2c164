"""What `ingest` and `amend` both do with `--metadata` and `--column`."""

from argparse import Namespace
from collections.abc import Iterable, Sequence

from egodata_assets.capture.ingest.headings import parse_columns
from egodata_assets.capture.ingest.sheet import Sheet, read_sheet
from egodata_assets.cli.output import Output
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.pipeline.run import user_programs

_FAULTS_SHOWN = 20


def read_metadata(arguments: Namespace) -> Sheet | None:
    if arguments.column and not arguments.metadata:
        raise UsageError("--column says what a sheet's column means. Give the sheet with --metadata SHEET.")
    return read_sheet(arguments.metadata, parse_columns(arguments.column)) if arguments.metadata else None


def remember_columns(sheet: Sheet, programs: Iterable[str], out: Output) -> None:
    for program in sorted(programs) if sheet.columns else ():
        if path := user_programs().remember_columns(program, sheet.columns):
            out.warn(f"{path} now remembers these columns, under `columns`.")


def report_faults(faults: Sequence[str], out: Output) -> None:
    for fault in faults[:_FAULTS_SHOWN]:
        out.error(BadDataError(fault))
    if more := faults[_FAULTS_SHOWN:]:
        out.error(BadDataError(f"And {len(more):,} more. `egodata status` lists the captures that are held."))
