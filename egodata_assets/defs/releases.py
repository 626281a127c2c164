"""The assets that have one partition for each version, named PROGRAM@VERSION, and the one that shows `latest`."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from egodata_assets import catalog
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Family
from egodata_assets.core.records.release import Contents, Plan
from egodata_assets.defs.captures import process_in_run
from egodata_assets.defs.instance import command_of
from egodata_assets.defs.masking import Mask, naming
from egodata_assets.defs.partitions import RELEASES, release_versions, selected_partitions
from egodata_assets.defs.reporting import (
    Context,
    Outcome,
    Selection,
    check_spec,
    finish_checks,
    list_gates,
    log_check,
    log_materialization,
    outcome_of,
    page_link,
    table,
)
from egodata_assets.defs.resources import LakeResource
from egodata_assets.defs.shards import workers_of
from egodata_assets.operations import edit_targets
from egodata_assets.operations import releases as operations
from egodata_assets.operations.release_statuses import Listing, VersionStatus
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.release import proofs, versions
from egodata_assets.release.delivery import sealing
from egodata_assets.release.proofs import expectations
from egodata_assets.release.proofs.gates import LOADER_GATES
from egodata_assets.release.splits import leakage as leakage_gates
from egodata_assets.release.unverified import unverified_in
from egodata_assets.release.versions import Release, ReleaseName

BUILD_POOL = "builds"  # dagster.yaml limits it, so that builds leave room for captures
IN_FORCE = "in_force"
_ROWS_SHOWN = 200
_WAIVE = "Privacy checks that could not run, such as faces, to do without."


class BuildConfig(dg.Config):
    """The options of a build."""

    where: dict[str, str] = Field(default={}, description="Take only the captures with these manifest values.")
    formats: list[str] = Field(
        default=["lerobot"], description="Of lerobot, groot, rlds, parquet, webdataset and any plug-in's."
    )
    use: str | None = Field(
        default=None, description="research, commercial_train or publish. By default, the program's."
    )
    purpose: str = Field(default="main", description="The set: main, recovery, evaluator or diagnostic.")
    train_smoke: bool = Field(default=False, description="Also run a few steps of lerobot-train.")
    captures: list[str] = Field(default=[], description="Take only these, as a pilot does.")
    only: list[str] = Field(default=[], description="Take only these episodes, as a selection.")
    waive: list[str] = Field(default=[], description=_WAIVE)
    by: str = Field(default="", description="The person who waives them.")
    why: str | None = Field(default=None, description="The reason for a waiver.")
    keep: float | None = Field(
        default=None, description="The best share of each task to keep in train, as in 0.7. By default, the program's."
    )
    saved_options: str | None = Field(
        default=None, description="In place of all the above: options that a command kept in the lake."
    )

    def options(self, lake: Lake) -> BuildOptions:
        """Return the options that are given here, or that are kept in the lake."""
        if self.saved_options:
            return BuildOptions.load(lake, self.saved_options)
        options = BuildOptions(**{key: getattr(self, key) for key in BuildOptions.model_fields if key != "only"})
        return options.with_only(edit_targets.choose(lake, self.only)) if self.only else options


class ApprovalConfig(dg.Config):
    """An approval. With no name, the run only shows what has been decided."""

    by: str = Field(default="", description="The person who approves this version.")
    waive: list[str] = Field(default=[], description=_WAIVE)
    why: str | None = Field(default=None, description="The reason for a waiver.")


def refuse_in_a_deployment() -> None:
    """Raise in a deployment, where Dagster cannot tell who has typed a name."""
    if settings.is_deployed():
        raise EgodataError(
            "Dagster does not know who you are, so a deployment takes no decision on a version here. A release manager "
            f"approves, rejects, recalls and publishes at {settings.pages_url()}releases."
        )


def _spec(key: str, after: str, kind: str, description: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        key,
        deps=[after],
        description=description,
        kinds={kind},
        group_name="releases",
        partitions_def=release_versions,
        skippable=True,  # they are reported as events, and not as the op's outputs
    )


_SPLITS = _spec(
    "splits",
    "catalog",
    "polars",
    "The episodes that may be released, in train, validation and test by the program's claim.",
)
_EXPORTS = _spec(
    "exports", "splits", "huggingface", "The release's folder: each format, with its schema, statistics and evidence."
)
_PROOFS = _spec(
    "loader_proofs",
    "exports",
    "pytorch",
    "What each format's own loader returned, compared with the canonical episodes. It seals the folder.",
)
_APPROVED = _spec(
    "releases",
    "loader_proofs",
    "json",
    "A version that a named person approved. One that is rejected or recalled is red, and `in_force` says which.",
)
_BUILD_CHECKS = {
    spec.name: spec
    for spec in (
        check_spec(Family.LEAKAGE, "splits", list_gates(leakage_gates.GATES.declared), release_versions),
        check_spec(Family.TABLES, "exports", list_gates(expectations.GATES.declared), release_versions),
        check_spec(Family.LOADER, "loader_proofs", list_gates(LOADER_GATES), release_versions),
    )
}
_IN_FORCE = check_spec(IN_FORCE, "releases", "The version is approved, and not recalled.", release_versions)
WHOLE_BUILD = Selection(frozenset({"splits", "exports", "loader_proofs"}), frozenset(_BUILD_CHECKS))

latest = dg.AssetSpec(
    "latest",
    deps=["releases"],
    description="The version that each program's `latest` points at, and what was decided on the others.",
    group_name="releases",
)


@dg.multi_asset(
    name="build",
    specs=[_SPLITS, _EXPORTS, _PROOFS],
    check_specs=list(_BUILD_CHECKS.values()),
    can_subset=True,
    pool=BUILD_POOL,
)
def build_assets(context: dg.AssetExecutionContext, config: BuildConfig, lake: LakeResource) -> Iterator[Any]:
    """Split, export and prove a version. With no options, one that exists is taken as it was built."""
    selection, results = Selection.of(context), {}
    with lake.open_in_run() as opened:
        for name in _selected_versions(context, opened):
            options = _options_for(context, config, opened, name)
            results[str(name)] = build_version(context, opened, name, options, selection)
    yield from finish_checks(context, _BUILD_CHECKS, results)


def _options_for(context: Context, config: BuildConfig, lake: Lake, name: ReleaseName) -> BuildOptions | None:
    """Return None for a version that is taken as it was built. Planning it again would fail once the lake has grown."""
    if config.saved_options:
        is_repeat = not command_of(context.run)
        return None if is_repeat and lake.store.entry(name.approval) else config.options(lake)
    options = config.options(lake)
    return None if options == BuildOptions() and lake.store.entry(name.record) else options


def _selected_versions(context: dg.AssetExecutionContext, lake: Lake) -> list[ReleaseName]:
    """A run of checks on all partitions passes over those whose build never finished."""
    names = map(ReleaseName.parse, selected_partitions(context, RELEASES))
    return [name for name in names if context.has_partition_key or lake.store.entry(name.record)]


def build_version(
    context: Context, lake: Lake, name: ReleaseName, options: BuildOptions | None, selection: Selection
) -> dict[str, bool]:
    """Make and report what is selected of a version. Return whether each check passed.

    With no `options`, the version exists, and its plan is not made again from today's catalog.
    """
    wanted, outcomes, partition = selection.assets | selection.checks, dict[str, Outcome](), str(name)
    workers = workers_of(context.instance)
    if options and selection.assets:
        with naming(*options.where.values(), options.why or ""):
            build = options.start(lake, name)
            plan, leakage, wanted = build.planned.plan, build.planned.leakage, wanted | {"splits"}
            if wanted - {"splits", Family.LEAKAGE}:
                operations.export(build, options, workers)
                wanted |= {"exports"}
    else:
        contents = versions.load(lake, name).record.result
        plan, leakage = contents.plan, list(contents.leakage)
    if "splits" in wanted:
        _log_splits(context, lake, plan)
    outcomes[Family.LEAKAGE] = outcome_of(leakage)
    if "exports" in wanted:
        _log_exports(context, lake, versions.load(lake, name).record)
    if wanted & {"loader_proofs", Family.LOADER}:
        release = operations.prove(lake, name, trains=bool(options and options.train_smoke), workers=workers)
        if "loader_proofs" in wanted:
            _log_proofs(context, lake, release)
        outcomes[Family.LOADER] = outcome_of([check for check in release.checks if check.family is Family.LOADER])
    if Family.TABLES in wanted:  # second, since proving the loaders runs this one beside them
        proofs.run_proofs(lake, record := versions.load(lake, name).record, [proofs.TABLES])
        outcomes[Family.TABLES] = outcome_of(proofs.stored_results(lake, record)[proofs.TABLES].result.checks)
    for check in sorted(selection.checks):
        log_check(context, _BUILD_CHECKS[check], partition, outcomes[check])
    return {check: outcomes[check].passed for check in selection.checks}


def _log_splits(context: Context, lake: Lake, plan: Plan) -> None:
    excluded = plan.excluded[:_ROWS_SHOWN]
    mask = Mask.of_catalog(catalog.read(lake, ("id", "keys", "files")), (item.capture for item in excluded))
    metadata = {
        **{f"{split}_episodes": len(episodes) for split, episodes in plan.by_split().items()},
        "claim": plan.claim,
        "near_duplicates": table(
            {"captures": ", ".join(pair.captures), "evidence": pair.evidence} for pair in plan.copies[:_ROWS_SHOWN]
        ),
        "excluded": table({"capture": item.capture, "reason": mask(item.reason)} for item in excluded),
    }
    log_materialization(context, _SPLITS, f"{plan.program}@{plan.version}", plan.digest, metadata)


def _log_exports(context: Context, lake: Lake, record: Derived[Contents]) -> None:
    plan, exports = record.result.plan, record.result.written.values()
    metadata = {
        "path": dg.MetadataValue.path(lake.store.url(record.folder)),
        "digest": plan.digest,
        "size_bytes": sum(checksum.size_bytes for checksum in record.files.values()),
        "formats": table({"format": export.title, "episodes": export.episodes} for export in exports),
    }
    log_materialization(context, _EXPORTS, f"{plan.program}@{plan.version}", plan.digest, metadata)


def _log_proofs(context: Context, lake: Lake, release: Release) -> None:
    assert release.seal  # `prove` has sealed it
    history, loaded = release.record.result.history, (c for c in release.checks if c.family is Family.LOADER)
    populations = dict.fromkeys((check.stream, check.population or check.message) for check in loaded)
    metadata = {
        "passed": not release.failures,
        "since": history.since or "It is the first version.",
        "changes": table({"level": str(change.level), "change": change.what} for change in history.changes),
        "unverified": table(unverified_in(release)),
        "acceptance": page_link(f"releases/{release.name}"),
        "proven": table({"export": export, "on": population} for export, population in populations),
        "card": dg.MetadataValue.md(lake.payload(release.seal, sealing.CARD).read_text(encoding="utf-8")),
    }
    log_materialization(context, _PROOFS, str(release.name), release.record.result.plan.digest, metadata)


@dg.multi_asset(name="releases", specs=[_APPROVED], check_specs=[_IN_FORCE], can_subset=True)
def releases(context: dg.AssetExecutionContext, config: ApprovalConfig, lake: LakeResource) -> Iterator[Any]:
    """Approve a version if a name is given, and show what has been decided on it."""
    selection, results = Selection.of(context), {}
    with lake.open_in_run() as opened:
        for name in _selected_versions(context, opened):
            if config.by and selection.assets:
                refuse_in_a_deployment()
                process = process_in_run(context, lake, opened)
                operations.approve(opened, name, config.by, process, config.waive, config.why)
            outcome = show_decision(context, opened, name, materializes=bool(selection.assets))
            results[str(name)] = {IN_FORCE: outcome.passed}
            if selection.assets and not outcome.passed:  # only a failed run takes a partition's green away
                raise EgodataError(outcome.description)
    yield from finish_checks(context, {IN_FORCE: _IN_FORCE}, results)


def show_decision(context: Context, lake: Lake, name: ReleaseName, *, materializes: bool = True) -> Outcome:
    """Report whether a version is approved, recalled or rejected, without people's reasons."""
    release = versions.load(lake, name)
    status = next(status for status in Listing.of(lake, name.program).statuses() if status.name == name)
    decision = release.rejection or next(iter(release.recalls), release.approval)
    metadata: dict[str, Any] = {"state": release.state, "latest": status.is_latest}
    metadata["page"] = page_link(f"releases/{name}")
    if decision:
        metadata |= {"by": decision.by, "at": decision.at.isoformat()}
        description = f"{name} was {release.state} by {decision.by} on {decision.at:%Y-%m-%d}."
        outcome = Outcome(release.state == "approved", description, metadata, dg.AssetCheckSeverity.ERROR)
    else:
        how = (
            "A release manager can do that on its page"
            if settings.is_deployed()
            else "Launch the job `approve_release`"
        )
        outcome = Outcome(False, f"{name} is not approved yet. {how}.", metadata)
    if materializes and outcome.passed and (approval := release.approval):
        details = {
            "waived": ", ".join(approval.waived) or "nothing",
            "digest": approval.digest,
            "path": dg.MetadataValue.path(release.path),
        }
        log_materialization(context, _APPROVED, str(name), approval.digest, metadata | details)
    elif materializes:
        context.log_event(dg.AssetObservation(_APPROVED.key, outcome.description, metadata, str(name)))
    log_check(context, _IN_FORCE, str(name), outcome)
    if materializes:
        context.instance.add_run_tags(context.run.run_id, {shown_tag(status): "yes"})
    return outcome


def shown_tag(status: VersionStatus) -> str:
    """Return the hidden tag of the run that showed a version in this status."""
    return f".dagster/shown_{digest_of(str(status.name), status.state, status.is_latest, status.times_latest)[:32]}"


def latest_event(statuses: list[VersionStatus]) -> dg.AssetMaterialization:
    """Return the event that shows each program's `latest`."""
    pointed_at = {
        status.name.program: status.name.version + f" ({status.state})" * (status.state != "approved")
        for status in statuses
        if status.is_latest
    }
    rows = (
        {"version": str(status.name), "state": status.state, "latest": "yes" * status.is_latest}
        for status in statuses
        if not status.name.is_pilot
    )
    summary = ", ".join(f"{program}@{version}" for program, version in pointed_at.items())
    return dg.AssetMaterialization(
        latest.key, summary or "No version is approved.", pointed_at | {"versions": table(rows)}
    )
