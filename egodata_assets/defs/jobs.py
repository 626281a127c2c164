"""The jobs that have no partition, because they are what makes one. All but the first are for the Launchpad."""

from dataclasses import dataclass
from typing import Any

import dagster as dg
from pydantic import Field

from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.ingest.amend import amend, parse_overrides
from egodata_assets.capture.ingest.sheet import amendments_from, read_sheet
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.defs import masking
from egodata_assets.defs.graph import graph, materialize_approval, materialize_release, process_capture, run_here
from egodata_assets.defs.releases import ApprovalConfig, BuildConfig, release_versions
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval, latest, publishing, versions, withdrawals
from egodata_assets.release.versions import ReleaseName


class InboxConfig(dg.Config):
    name: str = Field(description="A file or folder in the lake's inbox. The sensor gives a digest of its name.")


@dg.op
def take_from_inbox(context: dg.OpExecutionContext, config: InboxConfig, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        for arrival in inbox.ready_as(opened, config.name):
            with masking.naming(inbox.name_of(arrival), *arrival.files):
                received = inbox.take(opened, arrival)
                context.log.info(f"The upload is now {some_of(each.id for each in received)}.")
                if any(each.remarks for each in received):  # they name files
                    context.log.warning("Some of it was passed over. `egodata inspect` on the upload says what.")


@dg.job(description="Copies one finished upload into the raw tier. A capture's id is known only once it is hashed.")
def receive_upload() -> None:
    take_from_inbox()


class AmendConfig(dg.Config):
    by: str = Field(description="Who makes the correction.")
    why: str = Field(description="Why it is needed.")
    capture: str | None = Field(default=None, description="One capture's id.")
    where: dict[str, str] = Field(default={}, description="Or every capture with these manifest values.")
    set: dict[str, str] = Field(default={}, description="The new values. An empty one removes its key.")
    metadata: str | None = Field(default=None, description="A spreadsheet of new values, as a path or an s3:// URL.")


@dataclass(frozen=True)
class Amended:
    captures: list[str]
    changed: list[str]
    remarks: list[str]  # on the spreadsheet


@dg.op
def record_amendment(context: dg.OpExecutionContext, config: AmendConfig, lake: LakeResource) -> Amended:
    with lake.open_in_run() as opened:
        if not (config.set or config.metadata):
            raise UsageError("There is nothing to change. Give --set KEY=VALUE or --metadata SHEET.")
        if not (config.capture or config.where or config.metadata):
            raise UsageError("Say which captures to amend: give one's id, --where KEY=VALUE or --metadata SHEET.")
        overrides = parse_overrides(config.set, "--set")
        if "rights" in map(manifest_key, config.set):
            raise UsageError("Rights are decisions of their own. Use `egodata rights grant` or `withdraw`.")
        chosen = staleness.select(opened, config.capture, config.where)
        changes, remarks = dict.fromkeys(chosen, overrides), list[str]()
        if config.metadata:
            rows, remarks = amendments_from(opened, read_sheet(config.metadata), chosen)
            changes = {capture: row | overrides for capture, row in rows.items()}
            if remarks:  # they quote the sheet
                context.log.warning(f"Remarks on the sheet: {len(remarks)}. `egodata amend --metadata` prints them.")
        changed = amend(opened, changes, config.by, config.why)
    context.log.info(f"Amended {len(changed)} of {len(changes)} captures.")
    return Amended(list(changes), changed, remarks)


@dg.job(description="Corrects metadata, with who and why. The captures are then judged again, and no video is decoded.")
def amend_captures() -> None:
    record_amendment()


class VersionConfig(dg.Config):
    program: str = Field(description="The program's name, such as ego.")
    version: str = Field(description='The version, in quotes, such as "1.0.0".')


def _form(op: dg.OpDefinition, *keys: str) -> dict[str, Any]:
    """So that the Launchpad opens with the blanks to fill in."""
    return {"ops": {op.name: {"config": dict.fromkeys(("program", "version", *keys), "")}}}


class BuildRequest(VersionConfig, BuildConfig):
    pass


class ApprovalRequest(VersionConfig, ApprovalConfig):
    pass


@dg.op
def build_version(context: dg.OpExecutionContext, config: BuildRequest, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        name = ReleaseName(config.program, config.version)
        for capture in staleness.stale_in(opened, user_programs(), name.program):
            run_here(graph.resolve_job_def(process_capture.name), context.instance, capture)
        for capture in withdrawals.tie_copies(opened):
            run_here(graph.resolve_job_def(process_capture.name), context.instance, capture)
        ops = {"build": {key: getattr(config, key) for key in BuildConfig.model_fields}}
        run_here(graph.resolve_job_def(materialize_release.name), context.instance, str(name), ops)
        release = versions.load(opened, name)
        if release.failures:
            raise EgodataError(f"{name} failed its proof: {release.failures[0].explanation}")
    context.log.info(f"{name} is {release.state}, at {release.path}.")


@dg.job(
    config=_form(build_version),
    description="Processes a program's stale captures, then splits, exports and proves one version.",
)
def build_release() -> None:
    build_version()


@dg.op
def approve_version(context: dg.OpExecutionContext, config: ApprovalRequest, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        name = ReleaseName(config.program, config.version)
        plan = versions.load(opened, name).record.result.plan  # before it gets a partition
        for capture in sorted(staleness.backlog(opened, user_programs()).stale.keys() & plan.pinned.keys()):
            run_here(graph.resolve_job_def(process_capture.name), context.instance, capture)
        run_here(
            graph.resolve_job_def(materialize_approval.name),
            context.instance,
            str(name),
            {"releases": {"by": config.by, "waive": config.waive, "why": config.why}},
        )
    context.log.info(f"{name} is approved.")


@dg.job(
    config=_form(approve_version, "by"), description="Approves a proven version, in the name of the person under `by`."
)
def approve_release() -> None:
    approve_version()


class Reasoned(VersionConfig):
    by: str = Field(description="Who decides.")
    why: str = Field(description="The reason.")


@dg.op
def reject_version(context: dg.OpExecutionContext, config: Reasoned, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        name = ReleaseName(config.program, config.version)
        rejection = approval.reject(opened, name, config.by, config.why)
    context.instance.add_dynamic_partitions(str(release_versions.name), [str(name)])
    metadata = {"state": "rejected", "by": rejection.by}
    context.log_event(dg.AssetObservation("releases", partition=str(name), metadata=metadata))


@dg.job(config=_form(reject_version, "by", "why"), description="Turns a version down for good, with who and why.")
def reject_release() -> None:
    reject_version()


@dg.op
def move_latest(context: dg.OpExecutionContext, config: Reasoned, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        latest.point(
            opened, user_programs(), name := ReleaseName(config.program, config.version), config.by, config.why
        )
    context.log.info(f"`latest` is {name}.")


@dg.job(
    config=_form(move_latest, "by", "why"),
    description="Points a program's `latest` at an approved version, such as an earlier one.",
)
def point_latest() -> None:
    move_latest()


class PublishRequest(VersionConfig):
    destination: str = Field(description="A folder or s3://bucket/prefix for this version alone.")
    by: str = Field(description="Who publishes it.")
    public: bool = Field(default=False, description="Anyone can read it there, which needs the right `publish`.")


@dg.op
def publish_version(context: dg.OpExecutionContext, config: PublishRequest, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        name = latest.resolve(opened, user_programs(), ReleaseName(config.program, config.version))
        target = publishing.destination(config.destination)
        found = publishing.publish(opened, user_programs(), name, target, config.by, is_public=config.public)
    context.log.info(f"{name} is verified at {target.url()}. Its SHA256SUMS has SHA-256 {found.checksum_list_sha256}.")


@dg.job(
    config=_form(publish_version, "destination", "by"),
    description="Copies an approved version to a buyer, if its rights allow, and verifies it there.",
)
def publish_release() -> None:
    publish_version()
