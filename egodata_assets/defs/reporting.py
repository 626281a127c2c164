"""Reports records as Dagster's events. People's words go into tables and plain text, never into Markdown.

A `MaterializeResult` would give every partition of a run the same outcome, and only an asset's own op can return
one. So partitions are reported as events, which any op can log, one partition at a time.
"""

import base64
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Self

import dagster as dg

from egodata_assets.core import settings
from egodata_assets.core.gates import Gate
from egodata_assets.core.records.checks import Check, Disposition, disposition_of, worst
from egodata_assets.defs.event_log import latest_materialization
from egodata_assets.defs.masking import Mask

type Metadata = dict[str, Any]
type Context = dg.OpExecutionContext | dg.AssetExecutionContext

NIGHTLY = dg.FreshnessPolicy.time_window(fail_window=timedelta(hours=36), warn_window=timedelta(hours=26))
_DATA_VERSION_TAG = "dagster/data_version"


@dataclass(frozen=True)
class Selection:
    """The assets and checks that a run was asked for, by name."""

    assets: frozenset[str]
    checks: frozenset[str]
    skips_unchanged: bool = False  # other assets are reported only if their records have changed

    @classmethod
    def of(cls, context: dg.AssetExecutionContext) -> Self:
        """Return what is selected in an asset's run."""
        assets = frozenset(key.to_user_string() for key in context.selected_asset_keys)
        return cls(assets, frozenset(key.name for key in context.selected_asset_check_keys))


@dataclass(frozen=True)
class Outcome:
    """The result of one asset check on one partition."""

    passed: bool
    description: str
    metadata: Metadata = field(default_factory=dict)
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.WARN


def log_materialization(
    context: Context, spec: dg.AssetSpec, partition: str, data_version: str, metadata: Metadata
) -> None:
    """Report one partition of an asset, with the tags from which Dagster works out whether it is in sync."""
    tags = {_DATA_VERSION_TAG: data_version, "dagster/data_version_is_user_provided": "true"}
    if spec.code_version:
        tags["dagster/code_version"] = spec.code_version
        for upstream in (dep.asset_key for dep in spec.deps):
            record = latest_materialization(context.instance, upstream, partition)
            version = (record.event_log_entry.tags or {}).get(_DATA_VERSION_TAG) if record else None
            tags[f"dagster/input_data_version/{upstream.to_user_string()}"] = version or "INITIAL"
            tags[f"dagster/input_event_pointer/{upstream.to_user_string()}"] = str(
                record.storage_id if record else "NULL"
            )
    context.log_event(dg.AssetMaterialization(spec.key, partition=partition, metadata=metadata, tags=tags))


def log_check(
    context: Context, spec: dg.AssetCheckSpec, partition: str | None, outcome: Outcome, mask: Mask | None = None
) -> None:
    """Report an asset check on one partition, or with None on all of them together."""
    mask = mask or Mask()
    context.log_event(
        dg.AssetCheckEvaluation(  # type: ignore[arg-type]  # it is taken, though the signature does not list it
            asset_key=spec.asset_key,
            check_name=spec.name,
            passed=outcome.passed,
            metadata=mask.metadata(outcome.metadata),
            severity=outcome.severity,
            description=mask(outcome.description),
            blocking=False,
            partition=partition if spec.partitions_def else None,
        )
    )


def finish_checks(
    context: dg.AssetExecutionContext, specs: Mapping[str, dg.AssetCheckSpec], results: Mapping[str, Mapping[str, bool]]
) -> Iterator[dg.Output[None]]:
    """Yield the output that Dagster expects of each check, and sum it up if the run names no partition.

    `results` has whether each check passed, by partition.
    """
    for name in sorted(Selection.of(context).checks):
        if not (context.has_partition_key or context.has_partition_key_range):
            passed = [checks[name] for checks in results.values() if name in checks]
            description = f"It passes on {sum(passed):,} of {len(passed):,} partitions."
            log_check(context, specs[name], None, Outcome(all(passed), description))
        yield dg.Output(None, specs[name].get_python_identifier())


def table(rows: Iterable[Mapping[str, object]]) -> dg.MetadataValue[Any]:
    """Return rows as a table of text."""
    records = [dg.TableRecord({key: _cell(value) for key, value in row.items()}) for row in rows]
    if not records:
        return dg.MetadataValue.text("none")
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in records[0].data]))


def picture(png: bytes) -> dg.MetadataValue[Any]:
    """Return a picture that is stored in the event itself."""
    return dg.MetadataValue.md(f"![plot](data:image/png;base64,{base64.b64encode(png).decode()})")


def page_link(path: str) -> dg.MetadataValue[Any]:
    """Return a link to one of the pages that are served beside Dagster."""
    return dg.MetadataValue.url(settings.pages_url() + path)


def review_link(capture: str) -> dg.MetadataValue[Any]:
    """Return a link to a capture in the web app's Review."""
    return dg.MetadataValue.url(f"{settings.review_url()}#{capture}")


def check_spec(
    name: str, asset: str, description: str, partitions: dg.PartitionsDefinition[str], also_needs: Sequence[str] = ()
) -> dg.AssetCheckSpec:
    """Declare a check that does not block: a held capture is a normal outcome, and its run stays green."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return dg.AssetCheckSpec(
            str(name),
            asset=asset,
            description=description,
            additional_deps=also_needs,
            partitions_def=partitions if settings.partitioned_checks() else None,
        )


def list_gates(gates: Iterable[Gate[Any]]) -> str:
    """Return the description of a check that is made of these gates."""
    return "The gates " + ", ".join(f"`{gate.name}`" for gate in gates) + ". Each has a row in the result."


def outcome_of(checks: Sequence[Check], if_none: str | None = None) -> Outcome:
    """Sum up what gates found. No findings at all is not a pass, unless `if_none` says why none were needed."""
    if if_none and not checks:
        return Outcome(True, if_none)
    lead, disposition = worst(checks), disposition_of(checks)
    if checks and lead is None:
        disposition = Disposition.ACCEPT  # unverified checks alone, none of them required
    unverified = sum(not check.counts for check in checks)
    passed = "Nothing holds it." + (f" Unverified, and not required: {unverified}." if unverified else "")
    skipped = "Nothing could be measured: see the checks before this one."
    rows = (
        {
            "gate": check.name,
            "disposition": str(check.disposition),
            "finding": check.explanation,
            "observed": check.observed,
            "threshold": check.threshold,
        }
        for check in sorted(checks, key=lambda check: (not check.holds, -check.disposition.severity))
    )
    return Outcome(
        not disposition.holds,
        lead.explanation if lead and lead.holds else passed if checks else skipped,
        {"disposition": str(disposition if lead or not checks else Disposition.UNVERIFIED), "gates": table(rows)},
        dg.AssetCheckSeverity.ERROR if checks else dg.AssetCheckSeverity.WARN,
    )


def _cell(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
