"""Sensors and schedules. They compare the lake with itself.

A tick does a bounded amount of work. Where more waits, its cursor says where the next goes on. After the end it starts
again, so no cursor can skip work for good.
"""

import random
from collections.abc import Iterable, Sequence
from typing import Any

import dagster as dg

from egodata_assets import catalog
from egodata_assets.capture.ingest import inbox
from egodata_assets.core.lake import bookmarks
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.defs.backlog import next_captures, queue_stale_captures
from egodata_assets.defs.commands import commands_at_work
from egodata_assets.defs.due import (
    MOST_PER_TICK,
    Work,
    due_now,
    in_batches,
    is_queue_full,
    is_under_way,
    request,
    tags_in_use,
)
from egodata_assets.defs.graph import materialize_approval, refresh_reports
from egodata_assets.defs.inbox import InboxConfig, Waiting, inbox_events, receive_labels, receive_upload
from egodata_assets.defs.ingest_jobs import process_capture, update_catalog
from egodata_assets.defs.instance import close_abandoned_runs
from egodata_assets.defs.partitions import CAPTURES, RELEASES, shared_sizes, source_sizes
from egodata_assets.defs.releases import latest_event, shown_tag
from egodata_assets.defs.resources import LakeResource
from egodata_assets.defs.retention import enforce_retention
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.operations import releases
from egodata_assets.pipeline import staleness

_QUEUE_IS_FULL = "Enough runs are queued. More are asked for as they start."
_RUNNING = dg.DefaultSensorStatus.RUNNING


class _Round(Record):
    """The inbox sensor's cursor: how far it has come through the inbox, and what waits up to there."""

    bookmark: str = ""
    waiting: Waiting = Waiting()
    shown: str = ""  # the digest of what the `inbox` asset shows


def _receive(
    job: dg.JobDefinition, op: str, batch: Sequence[Work[Any]], names: Iterable[str], bookmark: str | None
) -> dg.RunRequest:
    first, *more = map(inbox.handle_of, names)
    config = InboxConfig(name=first, more=more, bookmark=bookmark)
    return request(batch, job_name=job.name, run_config=dg.RunConfig({op: config}))


@dg.sensor(
    jobs=[receive_upload, receive_labels],
    minimum_interval_seconds=5,
    default_status=_RUNNING,
    description="Takes each recording and label file in the lake's inbox, local or on S3, once it is finished.",
)
def inbox_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
    """Ask for a run for each batch of uploads, and show what waits."""
    instance, cursor = context.instance, context.cursor or ""
    if is_queue_full(instance, receive_upload.name):
        return dg.SensorResult(skip_reason=_QUEUE_IS_FULL, cursor=cursor)
    before = _Round.model_validate_json(cursor) if cursor.startswith("{") else _Round(shown=cursor)
    with lake.open() as opened:
        after = bookmarks.load(opened, before.bookmark)
        scan, last = inbox.scan_part(opened, after)
        label_files, label_faults = label_inbox.survey(opened, scan)
        bookmark = bookmarks.save(opened, last)
    place = before.bookmark if after or last else None
    uploads = due_now(instance, receive_upload.name, ((arrival, arrival.fingerprint) for arrival in scan.ready))
    sizes = shared_sizes({file.key: file.size_bytes for file in work.subject.files.values()} for work in uploads)
    requests = [
        _receive(receive_upload, "take_from_inbox", batch, (inbox.name_of(work.subject) for work in batch), place)
        for batch in in_batches(uploads, {work.tag: size for work, size in zip(uploads, sizes, strict=True)})
    ]
    if label_files and not is_under_way(instance, receive_labels.name):  # or a file could be imported twice at once
        labels = due_now(instance, receive_labels.name, ((file, file.attempt) for file in label_files))
        requests += [
            _receive(receive_labels, "take_labels", batch, (work.subject.name for work in batch), place)
            for batch in in_batches(labels, {})
        ]
    waiting = (before.waiting if after else Waiting()).plus(scan.waiting, label_faults)
    if place is not None and sum(not work.earlier_runs for work in uploads) == MOST_PER_TICK:
        onward = before  # this part may have more, such as a dataset's other episodes
    elif last:
        onward = _Round(bookmark=bookmark, waiting=waiting, shown=before.shown)
    else:
        onward = _Round(shown=digest_of(waiting)[:32])
    said = "Nothing is ready in this part of the inbox. The next tick goes on." if last else waiting.summary
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else said,
        asset_events=list(inbox_events(waiting)) if onward.shown != before.shown else [],
        cursor=onward.model_dump_json(),
    )


@dg.sensor(
    job=process_capture,
    minimum_interval_seconds=5,
    default_status=_RUNNING,
    description="Processes each capture that has a new upload, amendment, label or decision, or was found stale.",
)
def pending_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> list[dg.RunRequest] | dg.SkipReason:
    """Ask for runs of the captures that are pending, stale or judged outside a run, in batches."""
    instance = context.instance
    close_abandoned_runs(instance)
    if commands_at_work():
        return dg.SkipReason("An egodata command is processing captures. What it leaves is taken afterwards.")
    if is_queue_full(instance, process_capture.name):
        return dg.SkipReason(_QUEUE_IS_FULL)
    with lake.open() as opened:
        wanted, cursor = next_captures(instance, process_capture.name, opened, context.cursor or "")
        sizes = source_sizes(opened, [work.subject for work in wanted])
    # An ingest may have died before its commit. In the order of their ids, a dataset's episodes are together.
    due = sorted((work for work in wanted if work.subject in sizes), key=lambda work: work.subject)
    instance.add_dynamic_partitions(CAPTURES, [work.subject for work in due])
    context.update_cursor(cursor)
    batches = in_batches(due, {work.tag: sizes[work.subject] for work in due})
    requests = [request(batch, [work.subject for work in batch]) for batch in batches]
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
        table = catalog.read_briefly(opened, staleness.EXPIRY_COLUMNS)
        expired = [] if table is None else staleness.expired(table)
        some = random.sample(expired, min(len(expired), MOST_PER_TICK))  # `nightly_retention` marks them all
        opened.mark_each("pending", set(some) - opened.markers_of("pending", some).keys())
        changed = opened.markers_after("changed", "", MOST_PER_TICK)[0]
    is_current = table is not None and not changed
    if is_current or commands_at_work() or is_under_way(context.instance, update_catalog.name):
        return dg.SkipReason("The catalog is up to date, or is being updated.")
    due = due_now(context.instance, update_catalog.name, [(None, changed)])
    return request(due) if due else dg.SkipReason("The last update failed, and is tried again after a pause.")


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
    in_use = tags_in_use(instance, tags.values())
    unshown = [(name, tag) for name, tag in tags.items() if tag not in in_use]
    is_being_shown = unshown and (commands_at_work() or is_under_way(instance, "approve_release"))
    job = materialize_approval.name
    due = [] if is_being_shown or is_queue_full(instance, job) else due_now(instance, job, unshown)
    instance.add_dynamic_partitions(RELEASES, [work.subject for work in due])
    shown = digest_of(tags, [str(status.name) for status in statuses])[:32]
    return dg.SensorResult(
        run_requests=[request([work], [work.subject]) for work in due],
        skip_reason=None if due else "No decision on a version is new.",
        asset_events=[latest_event(statuses)] if shown != context.cursor else [],
        cursor=shown,
    )


nightly = dg.ScheduleDefinition(
    name="nightly",
    job=queue_stale_captures,
    cron_schedule="0 2 * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Queues every capture that is stale after a decision, an expiry, or a new program, model or version.",
)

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
    cron_schedule="0 4 * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Refreshes the catalog, the scores and the reports.",
)
