"""Sensors and the nightly schedule. They compare the lake with itself, and keep no cursor that could skip work."""

import time
from collections import Counter
from collections.abc import Iterable
from itertools import chain

import dagster as dg

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.errors import counted
from egodata_assets.core.records.base import digest_of
from egodata_assets.defs.captures import captures
from egodata_assets.defs.commands import commands_at_work
from egodata_assets.defs.graph import process_capture, refresh_reports, update_catalog
from egodata_assets.defs.instance import UNFINISHED, close_abandoned_runs
from egodata_assets.defs.jobs import InboxConfig, receive_upload
from egodata_assets.defs.labels import receive_labels
from egodata_assets.defs.resources import LakeResource
from egodata_assets.defs.retention import enforce_retention
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs

UPLOAD_TAG = "egodata/upload"
PARTITION_TAG = "dagster/partition"
WORK_TAG = "egodata/work"
PAUSES_S = (5, 15, 30, 60, 120, 300, 600)  # after the first try, the second, and so on
_MOST_PER_TICK = 100
_RUNNING = dg.DefaultSensorStatus.RUNNING


def _under_way(instance: dg.DagsterInstance, job: str, tag: str = PARTITION_TAG) -> set[str | None]:
    return {run.tags.get(tag) for run in instance.get_runs(dg.RunsFilter(job_name=job, statuses=UNFINISHED))}


def _due(instance: dg.DagsterInstance, wanted: Iterable[tuple[object, dg.RunRequest]]) -> list[dg.RunRequest]:
    """Each request comes with what tells its work from any other. Work that a run left undone is asked for again,
    after a longer pause each time, so that it cannot fill every tick's share.
    """
    due: list[dg.RunRequest] = []
    for work, request in wanted:
        tag = {WORK_TAG: digest_of(work)[:32]}
        tries = instance.get_run_records(dg.RunsFilter(tags=tag), limit=len(PAUSES_S))
        if not tries or (
            tries[0].dagster_run.is_finished
            and time.time() >= (tries[0].end_time or tries[0].create_timestamp.timestamp()) + PAUSES_S[len(tries) - 1]
        ):
            key = digest_of(tag, [each.dagster_run.run_id for each in tries])[:32]
            due.append(request.with_replaced_attrs(run_key=key, tags={**request.tags, **tag}))
        if len(due) == _MOST_PER_TICK:
            break
    return due


def _to_receive(job: dg.JobDefinition, op: str, name: str, tag: str) -> dg.RunRequest:
    config = dg.RunConfig({op: InboxConfig(name=inbox.handle_of(name))})
    return dg.RunRequest(job_name=job.name, run_config=config, tags={UPLOAD_TAG: tag})


@dg.sensor(
    jobs=[receive_upload, receive_labels],
    minimum_interval_seconds=5,
    default_status=_RUNNING,
    description="Takes each recording and label file in the lake's inbox, local or on S3, once it is finished.",
)
def inbox_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult | dg.SkipReason:
    with lake.open() as opened:
        found = inbox.survey(opened, remember=True)
        dropped, faults = label_inbox.survey(opened, found)
    busy = _under_way(context.instance, receive_upload.name, UPLOAD_TAG)
    busy |= _under_way(context.instance, receive_labels.name, UPLOAD_TAG)
    of_labels = (
        (each.attempt, _to_receive(receive_labels, "take_labels", each.name, each.receipt[-16:]))
        for each in dropped
        if each.receipt[-16:] not in busy
    )
    requests = (
        (each.fingerprint, _to_receive(receive_upload, "take_from_inbox", inbox.name_of(each), each.fingerprint[:16]))
        for each in found.ready
        if each.fingerprint[:16] not in busy
    )
    if fresh := _due(context.instance, chain(requests, of_labels)):
        return dg.SensorResult(run_requests=fresh)
    reasons = Counter([*map(inbox.without_names, found.waiting.values()), *["not all of it was taken"] * len(faults)])
    waiting = "; ".join(f"{counted(count, 'upload')}: {reason}" for reason, count in reasons.most_common())
    return dg.SkipReason(
        f"Waiting for {waiting}. `egodata status` names them." if waiting else "Nothing new is in the inbox."
    )


@dg.sensor(
    job=process_capture,
    minimum_interval_seconds=5,
    default_status=_RUNNING,
    description="Processes each capture that has a new upload, amendment, label or decision.",
)
def pending_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult | dg.SkipReason:
    close_abandoned_runs(context.instance)
    if commands_at_work():
        return dg.SkipReason("An egodata command is processing captures. What it leaves is taken afterwards.")
    with lake.open() as opened:
        pending = staleness.pending(opened)
    busy = _under_way(context.instance, process_capture.name)
    requests = (
        (markers, dg.RunRequest(partition_key=capture)) for capture, markers in pending.items() if capture not in busy
    )
    if fresh := _due(context.instance, requests):
        added = captures.build_add_request([request.partition_key for request in fresh if request.partition_key])
        return dg.SensorResult(run_requests=fresh, dynamic_partitions_requests=[added])
    return dg.SkipReason("No capture waits for a run.")


@dg.sensor(
    job=update_catalog,
    minimum_interval_seconds=60,
    default_status=_RUNNING,
    description="Writes the next catalog snapshot when captures have changed, and notices each right that expires.",
)
def catalog_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.RunRequest | dg.SkipReason:
    with lake.open() as opened:
        staleness.mark_expired(opened)
        changed = opened.markers("changed")
    if not changed or commands_at_work() or _under_way(context.instance, update_catalog.name):
        return dg.SkipReason("The catalog is up to date, or is being updated.")
    due = _due(context.instance, [(changed, dg.RunRequest())])
    return due[0] if due else dg.SkipReason("The last update failed, and is tried again after a pause.")


@dg.schedule(
    job=process_capture,
    cron_schedule="0 2 * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Runs every capture that is stale after a decision, an expiry, or a new program, model or version.",
)
def nightly(context: dg.ScheduleEvaluationContext, lake: LakeResource) -> list[dg.RunRequest] | dg.SkipReason:
    with lake.open() as opened:
        backlog = staleness.backlog(opened, user_programs(), fetch_models=True, columns=staleness.STALENESS)
    for fault in backlog.program_faults:
        context.log.error(fault)
    stale = sorted(set(backlog.stale) - _under_way(context.instance, process_capture.name))
    if not stale:
        return dg.SkipReason(" ".join(backlog.program_faults) or "Everything is up to date.")
    context.instance.add_dynamic_partitions(str(captures.name), stale)
    return [dg.RunRequest(run_key=capture, partition_key=capture) for capture in stale]


nightly_retention = dg.ScheduleDefinition(
    name="nightly_retention",
    job=enforce_retention,
    cron_schedule="30 1 * * *",  # before `nightly` fills the queue
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Enforces expiries and each program's retention.",
)

nightly_reports = dg.ScheduleDefinition(
    name="nightly_reports",
    job=refresh_reports,
    cron_schedule="0 4 * * *",  # queued behind the runs of `nightly`
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Refreshes the catalog and the reports.",
)
