"""Records as Dagster's metadata. People's words go into tables and plain text, never into Markdown."""

import base64
import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from egodata_assets.core import settings
from egodata_assets.core.errors import UsageError
from egodata_assets.core.gates import Gate
from egodata_assets.core.records.checks import Check, Disposition, disposition_of, worst


def partition_of(context: dg.AssetExecutionContext) -> str:
    if not context.has_partition_key:
        raise UsageError("Pick a partition, or add one, before launching this job.")
    return str(context.partition_key)


def table(rows: Iterable[Mapping[str, object]]) -> dg.MetadataValue[Any]:
    records = [dg.TableRecord({key: _cell(value) for key, value in row.items()}) for row in rows]
    if not records:
        return dg.MetadataValue.text("none")
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in records[0].data]))


def picture(png: bytes) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.md(f"![plot](data:image/png;base64,{base64.b64encode(png).decode()})")


def page_link(path: str) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.url(settings.pages_url() + path)


def check_spec(name: str, asset: str, description: str, partitions: dg.PartitionsDefinition[str]) -> dg.AssetCheckSpec:
    """Not blocking: a held capture is a normal outcome, and its run stays green."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        by_partition = partitions if settings.partitioned_checks() else None
        return dg.AssetCheckSpec(str(name), asset=asset, description=description, partitions_def=by_partition)


def naming(gates: Iterable[Gate[Any]]) -> str:
    return "The gates " + ", ".join(f"`{gate.name}`" for gate in gates) + ". Each has a row in the result."


def check_result(name: str, asset: str, checks: Sequence[Check], if_none: str | None = None) -> dg.AssetCheckResult:
    """With no checks at all, nothing could be measured. That is not a pass, unless `if_none` says why it is well."""
    if if_none and not checks:
        return dg.AssetCheckResult(check_name=str(name), asset_key=asset, passed=True, description=if_none)
    lead, disposition = worst(checks), disposition_of(checks)
    if checks and lead is None:
        disposition = Disposition.ACCEPT  # unverified checks alone, none of them required
    unverified = sum(not check.counts for check in checks)
    fine = "Nothing holds it." + (f" Unverified, and not required: {unverified}." if unverified else "")
    skipped = "Nothing could be measured: see the checks before this one."
    rows = (
        {
            "gate": c.name,
            "disposition": str(c.disposition),
            "finding": c.explanation,
            "observed": c.observed,
            "threshold": c.threshold,
        }
        for c in sorted(checks, key=lambda check: (not check.holds, -check.disposition.severity))
    )
    return dg.AssetCheckResult(
        check_name=str(name),
        asset_key=asset,
        passed=not disposition.holds,
        severity=dg.AssetCheckSeverity.ERROR if checks else dg.AssetCheckSeverity.WARN,
        description=lead.explanation if lead and lead.holds else fine if checks else skipped,
        metadata={
            "disposition": str(disposition if lead or not checks else Disposition.UNVERIFIED),
            "gates": table(rows),
        },
    )


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
