"""Corrects the metadata of captures that are in the lake."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from egodata_assets.capture.ingest import sheet
from egodata_assets.capture.ingest.amend import amend, parse_overrides
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.operations.processing import Process, Reporter, pending_among
from egodata_assets.operations.sheets import read_metadata, remember_columns, report_faults
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall


@dataclass(frozen=True)
class Amended:
    """The outcome of an amendment."""

    captures: list[str]
    changed: list[str]
    affected: recall.Affected
    is_complete: bool  # false if the sheet says something that was not understood, or a refusal matched no capture


def amend_captures(
    lake: Lake,
    reporter: Reporter,
    process: Process,
    *,
    by: str,
    why: str,
    values: Mapping[str, str],
    capture: str | None = None,
    where: Mapping[str, str] | None = None,
    metadata: str | None = None,
    columns: Sequence[str] = (),
) -> Amended:
    """Give new `values`, or the rows of the sheet at `metadata`, to one capture or to all that fit `where`."""
    try:
        overrides = parse_overrides(values, "--set")
    except BadDataError as error:
        raise UsageError(str(error)) from None
    if program := overrides.values.get("program"):
        user_programs().get(str(program))
    rows = read_metadata(metadata, columns)
    if not (values or rows):
        raise UsageError("There is nothing to change. Give --set KEY=VALUE or --metadata SHEET.")
    if not (capture or where or rows):
        raise UsageError("Say which captures to amend: give one's id, --where KEY=VALUE or --metadata SHEET.")
    if "rights" in map(manifest_key, values):
        raise UsageError("Rights are decisions of their own. Use `egodata rights grant` or `withdraw`.")
    chosen = selection.select(lake, capture, where or {})
    changes, remarks = dict.fromkeys(chosen, overrides), list[str]()
    if rows:
        if columns:
            remember_columns(rows, sheet.for_captures(lake, rows, chosen)[2], reporter)
        by_capture, remarks = sheet.amendments_from(lake, rows, chosen)
        changes = {amended: row | overrides for amended, row in by_capture.items()}
    changed = amend(lake, changes, by, why)
    # With only some captures chosen, the rows of the others are left out on purpose.
    fault_prefixes = (sheet.HELD,) if capture or where else (sheet.HELD, sheet.UNUSED_NO)
    faults = [remark for remark in remarks if remark.startswith(fault_prefixes)]
    for remark in (remark for remark in remarks if not remark.startswith(fault_prefixes)):
        reporter.warn(remark)
    report_faults(faults, reporter)
    affected = recall.enforce(lake, user_programs())
    process(pending_among(lake, changes))
    return Amended(list(changes), changed, affected, not faults)
