"""Sensors and schedules. They compare the lake with itself, and keep no cursor that could skip work."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from typing import Any

import dagster as dg

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.records.base import digest_of
from egodata_assets.defs.commands import commands_at_work
from egodata_assets.defs.graph import materialize_approval, process_capture, refresh_reports, update_catalog
from egodata_assets.defs.inbox import InboxConfig, inbox_events, masked_reasons, receive_labels, receive_upload, summary
from egodata_assets.defs.instance import UNFINISHED, close_abandoned_runs
from egodata_assets.defs.partitions import (
    MAX_CAPTURES_PER_RUN,
    RELEASES,
    captures_in,
    plan_batches,
    source_sizes,
    tags_for,
)
from egodata_assets.defs.releases import latest_event, shown_tag
from egodata_assets.defs.resources import LakeResource
from egodata_assets.defs.retention import enforce_retention
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.operations import releases
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs

PAUSES_S = (5, 15, 30, 60, 120, 300, 600)  # after the first try, the second, and so on
_MOST_PER_TICK = 4 * MAX_CAPTURES_PER_RUN
_ASSUMED_WORKERS = 2
_RUNNING = dg.DefaultSensorStatus.RUNNING


@dataclass(frozen=True)
class _Work[T]:
    subject: T
    tag: str  # hidden, and on every run that was asked to do this very work
    earlier_runs: list[str]


def _due[T](instance: dg.DagsterInstance, wanted: Iterable[tuple[T, object]]) -> list[_Work[T]]:
    """Return the work to ask for now. Each subject comes with what tells its work from any other.

    Work that a run left undone is asked for again, after a longer pause each time, so it cannot fill every tick.
    """
    due: list[_Work[T]] = []
    for subject, identity in wanted:
        tag = f".dagster/work_{digest_of(identity)[:32]}"
        tries = instance.get_run_records(dg.RunsFilter(tags={tag: "yes"}), limit=len(PAUSES_S))
        if not tries or (
            tries[0].dagster_run.is_finished
            and time.time() >= (tries[0].end_time or tries[0].create_timestamp.timestamp()) + PAUSES_S[len(tries) - 1]
        ):
            due.append(_Work(subject, tag, [record.dagster_run.run_id for record in tries]))
        if len(due) == _MOST_PER_TICK:
            break
    return due


def _request(batch: Sequence[_Work[Any]], partitions: Sequence[str] = (), **options: Any) -> dg.RunRequest:
    run_key = digest_of([(work.tag, work.earlier_runs) for work in batch])[:32]
    return _run_on(partitions, run_key, {work.tag: "yes" for work in batch}, **options)


def _run_on(partitions: Sequence[str], run_key: str, tags: dict[str, str], **options: Any) -> dg.RunRequest:
    if len(partitions) == 1:
        return dg.RunRequest(run_key, partition_key=partitions[0], tags=tags, **options)
    return dg.RunRequest(run_key, tags=tags | (tags_for(partitions) if partitions else {}), **options)


def _unfinished(instance: dg.DagsterInstance, job: str) -> Sequence[dg.DagsterRun]:
    return instance.get_runs(dg.RunsFilter(job_name=job, statuses=UNFINISHED))


def _receive(job: dg.JobDefinition, op: str, batch: Sequence[_Work[Any]], names: Iterable[str]) -> dg.RunRequest:
    first, *more = map(inbox.handle_of, names)
    return _request(batch, job_name=job.name, run_config=dg.RunConfig({op: InboxConfig(name=first, more=more)}))


@dg.sensor(
    jobs=[receive_upload, receive_labels],
    minimum_interval_seconds=5,
    default_status=_RUNNING,
    description="Takes each recording and label file in the lake's inbox, local or on S3, once it is finished.",
)
def inbox_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
    """Ask for a run for each upload, or for each batch of a dataset's episodes, and show what waits."""
    with lake.open() as opened:
        scan = inbox.scan_inbox(opened, remember=True)
        label_files, label_faults = label_inbox.survey(opened, scan)
    uploads = _due(context.instance, ((arrival, arrival.fingerprint) for arrival in scan.ready))
    requests = [
        _receive(receive_upload, "take_from_inbox", batch, (inbox.name_of(work.subject) for work in batch))
        for _, episodes in groupby(uploads, lambda work: work.subject.key)
        for batch in batched(episodes, MAX_CAPTURES_PER_RUN)
    ]
    if label_files and not _unfinished(
        context.instance, receive_labels.name
    ):  # or a file could be imported twice at once
        labels = _due(context.instance, ((file, file.attempt) for file in label_files))
        requests += [_receive(receive_labels, "take_labels", [work], [work.subject.name]) for work in labels]
    reasons = masked_reasons(scan.waiting, label_faults)
    shown = digest_of(reasons)[:32]
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else summary(reasons),
        asset_events=list(inbox_events(reasons)) if shown != context.cursor else [],
        cursor=shown,
    )


@dg.sensor(
    job=process_capture,
    minimum_interval_seconds=5,
    default_status=_RUNNING,
    description="Processes each capture that has a new upload, amendment, label or decision.",
)
def pending_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> list[dg.RunRequest] | dg.SkipReason:
    """Ask for runs of the captures that are pending, or were judged outside a run. One that has failed runs alone."""
    instance = context.instance
    close_abandoned_runs(instance)
    if commands_at_work():
        return dg.SkipReason("An egodata command is processing captures. What it leaves is taken afterwards.")
    with lake.open() as opened:
        pending = staleness.existing(opened, opened.markers("unreported")) | staleness.pending(opened)
        busy = captures_in(instance, _unfinished(instance, process_capture.name)) if pending else set()
        wanted = ((capture, pending[capture]) for capture in sorted(pending.keys() - busy))
        due = {work.subject: work for work in _due(instance, wanted)}
        first_tries = [capture for capture, work in due.items() if not work.earlier_runs]
        batches = plan_batches(instance, first_tries, source_sizes(opened, first_tries), _ASSUMED_WORKERS)
    for capture in (capture for capture, work in due.items() if work.earlier_runs):
        batches += plan_batches(instance, [capture])
    requests = [_request([due[capture] for capture in batch], batch) for batch in batches]
    return requests or dg.SkipReason("No capture waits for a run.")


@dg.sensor(
    job=update_catalog,
    minimum_interval_seconds=60,
    default_status=_RUNNING,
    description="Writes the next catalog snapshot when captures have changed, and notices each right that expires.",
)
def catalog_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.RunRequest | dg.SkipReason:
    """Ask for a new snapshot if a capture has changed since the last."""
    with lake.open() as opened:
        staleness.mark_expired(opened)
        changed = opened.markers("changed")
    if not changed or commands_at_work() or _unfinished(context.instance, update_catalog.name):
        return dg.SkipReason("The catalog is up to date, or is being updated.")
    due = _due(context.instance, [(None, changed)])
    return _request(due) if due else dg.SkipReason("The last update failed, and is tried again after a pause.")


@dg.sensor(
    job=materialize_approval,
    minimum_interval_seconds=15,
    default_status=_RUNNING,
    description="Shows each approval, rejection, recall and move of `latest`, wherever it was decided.",
)
def release_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
    """Ask for a run for each version whose status no run has shown."""
    instance = context.instance
    with lake.open() as opened:
        statuses = releases.statuses(opened)
    tags = {str(status.name): shown_tag(status) for status in statuses if status.state != "undecided"}
    unshown = [(name, tag) for name, tag in tags.items() if not instance.get_run_ids(dg.RunsFilter(tags={tag: "yes"}))]
    is_being_shown = unshown and (commands_at_work() or _unfinished(instance, "approve_release"))
    due = [] if is_being_shown else _due(instance, unshown)
    instance.add_dynamic_partitions(RELEASES, [work.subject for work in due])
    shown = digest_of(tags, [str(status.name) for status in statuses])[:32]
    return dg.SensorResult(
        run_requests=[_request([work], [work.subject]) for work in due],
        skip_reason=None if due else "No decision on a version is new.",
        asset_events=[latest_event(statuses)] if shown != context.cursor else [],
        cursor=shown,
    )


@dg.schedule(
    job=process_capture,
    cron_schedule="0 2 * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Runs every capture that is stale after a decision, an expiry, or a new program, model or version.",
)
def nightly(context: dg.ScheduleEvaluationContext, lake: LakeResource) -> list[dg.RunRequest] | dg.SkipReason:
    """Ask for runs of all that is stale, in batches."""
    with lake.open() as opened:
        backlog = staleness.backlog(opened, user_programs(), fetch_models=True, columns=staleness.STALENESS_COLUMNS)
    for fault in backlog.program_faults:
        context.log.error(fault)
    busy = captures_in(context.instance, _unfinished(context.instance, process_capture.name))
    if not (stale := sorted(backlog.stale.keys() - busy)):
        return dg.SkipReason(" ".join(backlog.program_faults) or "Everything is up to date.")
    return [_run_on(batch, digest_of(batch)[:32], {}) for batch in plan_batches(context.instance, stale)]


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
    description="Refreshes the catalog, the scores and the reports.",
)
