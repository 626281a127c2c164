"""Sensors and schedules. They compare the lake with itself.

A tick does a bounded amount of work. Where more waits, its cursor says where the next goes on. After the end it starts
again, so no cursor can skip work for good.
"""

import math
import time

import dagster as dg
import polars as pl

from egodata_assets import catalog
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.defs.backlog import next_captures, queue_stale_captures
from egodata_assets.defs.commands import commands_at_work
from egodata_assets.defs.due import (
    MOST_PER_TICK,
    QUEUE_IS_FULL,
    due_now,
    in_batches,
    is_queue_full,
    is_under_way,
    request,
    tags_in_use,
)
from egodata_assets.defs.graph import materialize_approval, refresh_reports
from egodata_assets.defs.inbox_sensor import inbox_sensor as inbox_sensor
from egodata_assets.defs.ingest_jobs import process_capture, update_catalog
from egodata_assets.defs.instance import close_abandoned_runs
from egodata_assets.defs.partitions import RELEASES, add_captures, source_sizes
from egodata_assets.defs.releases import latest_event, shown_tag
from egodata_assets.defs.resources import LakeResource
from egodata_assets.defs.retention import enforce_retention
from egodata_assets.operations import release_statuses
from egodata_assets.pipeline import staleness
from egodata_assets.release.versions import ReleaseName

_NOTHING_DECIDED = "No decision on a version is new."
_RUNNING = dg.DefaultSensorStatus.RUNNING


class _Expiry(Record):
    """The catalog sensor's cursor. Until the catalog changes or `next_s` has come, no right has expired."""

    catalog: str = ""  # a digest of its files
    next_s: float | None = None


class _Shown(Record):
    """The release sensor's cursor."""

    latest: str = ""  # the digest of what the `latest` asset shows
    listed: str = ""  # the digest of the versions and decisions, once runs have shown them all
    unbuilt: tuple[str, ...] = ()  # the versions among those whose build had not finished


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
        return dg.SkipReason(QUEUE_IS_FULL)
    with lake.open() as opened:
        wanted, cursor = next_captures(instance, process_capture.name, opened, context.cursor or "")
        sizes = source_sizes(opened, [work.subject for work in wanted])
    # An ingest may have died before its commit. In the order of their ids, a dataset's episodes are together.
    due = sorted((work for work in wanted if work.subject in sizes), key=lambda work: work.subject)
    add_captures(instance, [work.subject for work in due])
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
    known = _Expiry.model_validate_json(context.cursor or "{}")
    with lake.open() as opened:
        changed = opened.markers_after("changed", "", MOST_PER_TICK)[0]
        stored, is_current = digest_of(catalog.snapshot_entries(opened))[:32], not changed
        if changed or stored != known.catalog or (known.next_s or math.inf) <= time.time():
            if (table := catalog.read_briefly(opened, staleness.EXPIRY_COLUMNS)) is None:
                is_current = False
            else:
                some = staleness.expired(table, most=MOST_PER_TICK)  # `nightly_retention` marks them all
                opened.mark_each("pending", set(some) - opened.markers_of("pending", some).keys())
                onward = _Expiry(catalog=stored, next_s=table.select(pl.col("rights_until").min().dt.epoch("s")).item())
                context.update_cursor((_Expiry() if changed else onward).model_dump_json())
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
    instance, cursor = context.instance, context.cursor or ""
    before = _Shown.model_validate_json(cursor) if cursor.startswith("{") else _Shown(latest=cursor)
    with lake.open() as opened:
        listing = release_statuses.Listing.of(opened)
        if listing.digest == before.listed and not any(listing.are_built(map(ReleaseName.parse, before.unbuilt))):
            return dg.SensorResult(skip_reason=_NOTHING_DECIDED, cursor=cursor)
        statuses = listing.statuses()
    tags = {str(status.name): shown_tag(status) for status in statuses if status.state != "undecided"}
    in_use = tags_in_use(instance, tags.values())
    unshown = [(name, tag) for name, tag in tags.items() if tag not in in_use]
    is_being_shown = unshown and (commands_at_work() or is_under_way(instance, "approve_release"))
    job = materialize_approval.name
    due = [] if is_being_shown or is_queue_full(instance, job) else due_now(instance, job, unshown)
    instance.add_dynamic_partitions(RELEASES, [work.subject for work in due])
    shown = digest_of(tags, [str(status.name) for status in statuses])[:32]
    unbuilt = tuple(sorted(map(str, listing.names - {status.name for status in statuses})))
    return dg.SensorResult(
        run_requests=[request([work], [work.subject]) for work in due],
        skip_reason=None if due else _NOTHING_DECIDED,
        asset_events=[latest_event(statuses)] if shown != before.latest else [],
        cursor=_Shown(latest=shown, listed="" if unshown else listing.digest, unbuilt=unbuilt).model_dump_json(),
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
