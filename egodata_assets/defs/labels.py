"""Label files from the inbox, and a guideline's backfill."""

import time
from collections.abc import Sequence

import dagster as dg
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.remote_origin import RemotePartitionSetOrigin
from dagster._core.remote_representation.external_data import partition_set_snap_name_for_job_name
from dagster._core.utils import make_new_backfill_id
from pydantic import Field

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.errors import counted
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.defs.captures import captures
from egodata_assets.defs.graph import graph, process_capture, run_here
from egodata_assets.defs.jobs import InboxConfig
from egodata_assets.defs.reporting import table
from egodata_assets.defs.resources import LakeResource
from egodata_assets.labels import guidelines
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.pipeline.run import user_programs

_DAEMON_IS_SILENT_AFTER_S = 90  # its heartbeats are up to a minute apart
_ROWS_SHOWN = 200


@dg.op
def take_labels(context: dg.OpExecutionContext, config: InboxConfig, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        for dropped in label_inbox.survey(opened, inbox.survey(opened))[0]:
            if config.name in (dropped.name, inbox.handle_of(dropped.name)):
                result = label_inbox.take(opened, user_programs(), dropped)
                added = 0 if isinstance(result, str) else sum(each.added for each in result.captures.values())
                context.log.info(f"The file added {counted(added, 'label')}.")
                if isinstance(result, str) or result.faults:  # they quote the file
                    context.log.warning("Not all of it was taken. `egodata status` says why.")


@dg.job(description="Imports one label file from the inbox.")
def receive_labels() -> None:
    take_labels()


def daemon_runs(instance: dg.DagsterInstance) -> bool:
    heartbeat = instance.get_daemon_heartbeats().get("BACKFILL")
    return heartbeat is not None and time.time() - heartbeat.timestamp < _DAEMON_IS_SILENT_AFTER_S


def launch_backfill(instance: dg.DagsterInstance, guideline: Guideline, ids: Sequence[str]) -> str | None:
    """Gives its id, or None with no daemon to run it. It is a job's, since an asset's fails on a held capture."""
    sensors = instance.all_instigator_state()  # which say what the daemon calls this code
    if not sensors or not daemon_runs(instance):
        return None
    repository = max(
        sensors, key=lambda each: getattr(each.instigator_data, "last_tick_timestamp", 0) or 0
    ).origin.repository_origin
    instance.add_dynamic_partitions(str(captures.name), list(ids))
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
    """The daemon looks at backfills twice a minute, so the runs are known to have ended before it says so."""
    backfill = instance.get_backfill(backfill_id)
    if not backfill or backfill.status is not BulkActionStatus.REQUESTED:
        return False
    runs = instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": backfill_id}))
    if sum(run.is_finished for run in runs) >= len(backfill.partition_names or ()):
        return False
    if not (has_daemon := daemon_runs(instance)):
        instance.update_backfill(backfill._replace(status=BulkActionStatus.CANCELED))
    return has_daemon


class GuidelineConfig(dg.Config):
    file: str = Field(description="The new version's file, as a path or an s3:// URL.")
    by: str = Field(description="Who publishes it.")
    apply: bool = Field(default=False, description="Without this, the run only shows what would be touched.")


@dg.op
def change_guideline(context: dg.OpExecutionContext, config: GuidelineConfig, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        impact = guidelines.impact_of(opened, user_programs(), *read_file(config.file))
        if config.apply:
            impact = guidelines.publish(opened, impact.guideline, config.by)
    context.log.info(
        f"It touches {counted(len(impact.labels), 'label')} in {len(impact.captures)} of {impact.out_of} captures."
    )
    metadata = {
        "captures": table({"capture": each} for each in impact.captures[:_ROWS_SHOWN]),
        "labels": table(impact.changes()),
        "releases": table({"release": name, "captures": len(own)} for name, own in impact.releases.items()),
    }
    if config.apply and impact.captures:
        if backfill := launch_backfill(context.instance, impact.guideline, impact.captures):
            metadata["backfill"] = dg.MetadataValue.url(f"/runs/b/{backfill}")
        for capture in () if backfill else impact.captures:
            run_here(graph.resolve_job_def(process_capture.name), context.instance, capture)
    context.add_output_metadata(metadata)


@dg.job(description="Shows what a guideline's new version touches. With `apply`, it backfills those captures alone.")
def apply_guideline() -> None:
    change_guideline()
