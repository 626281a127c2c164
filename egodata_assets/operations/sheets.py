"""Reads the spreadsheet of metadata that an ingest or an amendment is given."""

from collections.abc import Iterable, Sequence

from egodata_assets.capture.ingest.headings import parse_columns
from egodata_assets.capture.ingest.sheet import Sheet, read_sheet
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.operations.processing import Reporter
from egodata_assets.pipeline.run import user_programs

_FAULTS_SHOWN = 20


def read_metadata(location: str | None, columns: Sequence[str] = ()) -> Sheet | None:
    """Read the sheet at a path or URL, if one is given. `columns` are HEADING=KEY pairs."""
    if columns and not location:
        raise UsageError("--column says what a sheet's column means. Give the sheet with --metadata SHEET.")
    return read_sheet(location, parse_columns(columns)) if location else None


def remember_columns(sheet: Sheet, programs: Iterable[str], reporter: Reporter) -> None:
    """Save what the sheet's headings mean in each program's file, so that later sheets need no `--column`."""
    for program in sorted(programs) if sheet.columns else ():
        if path := user_programs().remember_columns(program, sheet.columns):
            reporter.warn(f"{path} now remembers these columns, under `columns`.")


def report_faults(faults: Sequence[str], reporter: Reporter) -> None:
    """Report the first of a sheet's faults, and count the rest."""
    for fault in faults[:_FAULTS_SHOWN]:
        reporter.error(BadDataError(fault))
    if more := faults[_FAULTS_SHOWN:]:
        reporter.error(BadDataError(f"And {len(more):,} more. `egodata status` lists the captures that are held."))
