"""What the CLI, the sensors and the Launchpad start."""

from dataclasses import dataclass

import dagster as dg
from pydantic import Field

from egodata_assets.capture import upkeep
from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.ingest.amend import amend, parse_overrides
from egodata_assets.capture.ingest.sheet import amendments_from, read_sheet
from egodata_assets.core.errors import UsageError
from egodata_assets.defs.captures import capture_assets
from egodata_assets.defs.releases import build_assets, catalog, releases
from egodata_assets.defs.resources import LakeResource

process_capture = dg.define_asset_job(
    "process_capture", [capture_assets], description="Takes one capture from its originals to its episodes."
)
update_catalog = dg.define_asset_job("update_catalog", [catalog], description="Folds what changed into the catalog.")
build_release = dg.define_asset_job(
    "build_release",
    [build_assets],
    description="Splits, exports and proves one version. Add a partition named PROGRAM@VERSION, such as ego@1.0.0.",
)
approve_release = dg.define_asset_job(
    "approve_release",
    [releases],
    description="Approves a proven version. Pick its partition, and give your name as `by`.",
)


class InboxConfig(dg.Config):
    name: str = Field(description="A file or folder in the lake's inbox.")


@dg.op
def take_from_inbox(context: dg.OpExecutionContext, config: InboxConfig, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        for arrival in inbox.survey(opened).ready:
            if inbox.name_of(arrival) == config.name:
                context.log.info(f"{config.name} is the capture {inbox.take(opened, arrival).id}.")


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
        chosen = upkeep.select(opened, config.capture, config.where)
        changes, remarks = dict.fromkeys(chosen, overrides), list[str]()
        if config.metadata:
            rows, remarks = amendments_from(opened, read_sheet(config.metadata), chosen)
            changes = {capture: row | overrides for capture, row in rows.items()}
            for remark in remarks:
                context.log.warning(remark)
        changed = amend(opened, changes, config.by, config.why)
    context.log.info(f"Amended {len(changed)} of {len(changes)} captures.")
    return Amended(list(changes), changed, remarks)


@dg.job(description="Corrects metadata, with who and why. The captures are then judged again, and no video is decoded.")
def amend_captures() -> None:
    record_amendment()
