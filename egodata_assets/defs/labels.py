"""Publishes a guideline, and backfills the captures that it touches. Dagster has no public way to start a backfill."""

import time
from collections.abc import Sequence

import dagster as dg
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.remote_origin import RemotePartitionSetOrigin
from dagster._core.remote_representation.external_data import partition_set_snap_name_for_job_name
from dagster._core.utils import make_new_backfill_id
from pydantic import Field

from egodata_assets.core.errors import counted
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.defs.captures import process_in_run
from egodata_assets.defs.ingest_jobs import process_capture
from egodata_assets.defs.launchpad import blank, launchpad_job, locate
from egodata_assets.defs.partitions import add_captures, captures_in
from egodata_assets.defs.reporting import table
from egodata_assets.defs.resources import LakeResource
from egodata_assets.labels.guidelines import Impact
from egodata_assets.operations import labels

_DAEMON_IS_SILENT_AFTER_S = 90  # its heartbeats are up to a minute apart
_ROWS_SHOWN = 200


def daemon_runs(instance: dg.DagsterInstance) -> bool:
    """Return whether a daemon that runs backfills is alive."""
    heartbeat = instance.get_daemon_heartbeats().get("BACKFILL")
    return heartbeat is not None and time.time() - heartbeat.timestamp < _DAEMON_IS_SILENT_AFTER_S


def launch_backfill(instance: dg.DagsterInstance, guideline: Guideline, ids: Sequence[str]) -> str | None:
    """Start a backfill of these captures. Return its id, or None if there is no daemon to run it."""
    sensors = instance.all_instigator_state()  # which say what the daemon calls this code
    if not sensors or not daemon_runs(instance):
        return None
    repository = max(
        sensors, key=lambda sensor: getattr(sensor.instigator_data, "last_tick_timestamp", 0) or 0
    ).origin.repository_origin
    add_captures(instance, ids)
    backfill = PartitionBackfill(
        backfill_id=make_new_backfill_id(),
        status=BulkActionStatus.REQUESTED,
        from_failure=False,
        tags={"egodata/guideline": f"{guideline.program}.{guideline.version}"},
        backfill_timestamp=time.time(),
        title=f"Guideline {guideline.version} of {guideline.program}",
        partition_set_origin=RemotePartitionSetOrigin(
            repository_origin=repository, partition_set_name=partition_set_snap_name_for_job_name(process_capture.name)
        ),
        partition_names=list(ids),
    )
    instance.add_backfill(backfill)
    return backfill.backfill_id


def is_under_way(instance: dg.DagsterInstance, backfill_id: str) -> bool:
    """Return whether a backfill has runs to come. It goes by the runs, since the daemon looks only twice a minute."""
    backfill = instance.get_backfill(backfill_id)
    if not backfill or backfill.status is not BulkActionStatus.REQUESTED:
        return False
    runs = instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": backfill_id}))
    if captures_in(instance, [run for run in runs if run.is_finished]) >= set(backfill.partition_names or ()):
        return False
    if not (has_daemon := daemon_runs(instance)):
        instance.update_backfill(backfill._replace(status=BulkActionStatus.CANCELED))
    return has_daemon


class GuidelineConfig(dg.Config):
    """A new version of a guideline."""

    file: str = Field(description="The new version's file, as a path or an s3:// URL.")
    by: str = Field(description="Who publishes it.")
    apply: bool = Field(default=False, description="Without this, the run only shows what would be touched.")


@dg.op
def change_guideline(context: dg.OpExecutionContext, config: GuidelineConfig, lake: LakeResource) -> None:
    """Show what a guideline touches, and publish it if that is asked for."""
    backfills: list[str] = []
    with lake.open_in_run() as opened:

        def backfill(impact: Impact) -> str | None:
            backfills.extend(filter(None, [launch_backfill(context.instance, impact.guideline, impact.captures)]))
            return next(iter(backfills), None)

        def process(ids: Sequence[str]) -> None:
            if not backfills:
                process_in_run(context, lake, opened)(ids)

        impact = labels.preview_guideline(opened, locate(config.file))
        if config.apply:
            impact, _ = labels.apply_guideline(opened, impact, config.by, backfill, process)
    context.log.info(
        f"It touches {counted(len(impact.labels), 'label')} in {len(impact.captures)} of {impact.out_of} captures."
    )
    context.add_output_metadata(
        {
            "captures": table({"capture": capture} for capture in impact.captures[:_ROWS_SHOWN]),
            "labels": table(impact.changes()),
            "releases": table({"release": name, "captures": len(own)} for name, own in impact.releases.items()),
            **({"backfill": dg.MetadataValue.url(f"/runs/b/{backfills[0]}")} if backfills else {}),
        }
    )


apply_guideline = launchpad_job(
    "apply_guideline",
    change_guideline,
    blank("file", "by") | {"apply": False},
    "Shows what a guideline's new version touches. With `apply`, it backfills those captures alone.",
)
