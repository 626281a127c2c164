"""The sensor that goes round the inbox, a part in each tick.

Where a round takes several ticks, every second one skims a far longer part for its newest uploads instead. So a new
upload does not wait behind many that are old or incomplete.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import dagster as dg

from egodata_assets.capture.ingest import inbox, tidying
from egodata_assets.capture.ingest.discover import as_text
from egodata_assets.core.lake import Lake, bookmarks
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.defs import due
from egodata_assets.defs.commands import commands_at_work
from egodata_assets.defs.due import Work
from egodata_assets.defs.inbox import InboxConfig, Waiting, inbox_events, receive_labels, receive_upload, tidy_inbox
from egodata_assets.defs.partitions import shared_sizes
from egodata_assets.defs.resources import LakeResource
from egodata_assets.labels import inbox as label_inbox

_GOES_ON = "Nothing is ready in this part of the inbox. The next tick goes on."
_TIDIED_EVERY_S = 600  # at most
_OPS = {receive_upload.name: "take_from_inbox", receive_labels.name: "take_labels"}


class _Round(Record):
    """The cursor: how far the sensor has come through the inbox, and what waits up to there."""

    bookmark: str = ""
    waiting: Waiting = Waiting()
    shown: str = ""  # the digest of what the `inbox` asset shows
    skimmed: str = ""  # the bookmark of the next skim
    skims_next: bool = False


class _Upload(NamedTuple):
    key: str
    name: str
    is_large: bool = False


class _Asked(NamedTuple):
    requests: list[dg.RunRequest]
    label_faults: dict[str, str]
    is_cut_short: bool  # more may be ready, such as a dataset's other episodes


@dg.sensor(
    jobs=[receive_upload, receive_labels, tidy_inbox],
    minimum_interval_seconds=5,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Takes each recording and label file in the lake's inbox, local or on S3, once it is finished.",
)
def inbox_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
    """Ask for a run for each batch of uploads, and show what waits."""
    instance, cursor = context.instance, context.cursor or ""
    if due.is_queue_full(instance, receive_upload.name):
        return dg.SensorResult(skip_reason=due.QUEUE_IS_FULL, cursor=cursor)
    before = _Round.model_validate_json(cursor) if cursor.startswith("{") else _Round(shown=cursor)
    with lake.open() as opened:
        return (_skim if before.skims_next else _go_round)(instance, opened, before)


def _skim(instance: dg.DagsterInstance, lake: Lake, before: _Round) -> dg.SensorResult:
    scan, last = inbox.scan_newest(lake, bookmarks.load(lake, before.skimmed))
    requests = _ask(instance, lake, scan).requests
    onward = before.model_copy(update={"skimmed": bookmarks.save(lake, last), "skims_next": False})
    return dg.SensorResult(requests, None if requests else _GOES_ON, onward.model_dump_json())


def _go_round(instance: dg.DagsterInstance, lake: Lake, before: _Round) -> dg.SensorResult:
    after = bookmarks.load(lake, before.bookmark)
    scan, last = inbox.scan_part(lake, after)
    requests, label_faults, is_cut_short = _ask(instance, lake, scan)
    is_whole = not (after or last)
    if tidying.is_due(lake, scan.settled, is_whole=is_whole) and not due.is_under_way(instance, tidy_inbox.name):
        work = due.work_on(None, [tidy_inbox.name, time.time() // _TIDIED_EVERY_S])
        wanted = [] if commands_at_work() else due.new_and_tried(instance, [work])[0]
        requests += [due.request([work], job_name=tidy_inbox.name) for work in wanted]
    waiting = (before.waiting if after else Waiting()).plus(scan.waiting, label_faults)
    if is_cut_short and not is_whole:
        onward = before
    elif last:
        update = {"bookmark": bookmarks.save(lake, last), "waiting": waiting, "skims_next": not requests}
        onward = before.model_copy(update=update)
    else:
        onward = _Round(shown=digest_of(waiting)[:32], skimmed=before.skimmed)
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else _GOES_ON if last else waiting.summary,
        asset_events=list(inbox_events(waiting)) if onward.shown != before.shown else [],
        cursor=onward.model_dump_json(),
    )


def _ask(instance: dg.DagsterInstance, lake: Lake, scan: inbox.InboxScan) -> _Asked:
    """Return the requests for what a scan has found ready."""
    ready = {_Upload(arrival.key, inbox.name_of(arrival)): arrival for arrival in scan.ready}
    uploads = due.due_now(instance, receive_upload.name, ((upload, a.fingerprint) for upload, a in ready.items()))
    sizes = shared_sizes({e.key: e.size_bytes for e in ready[work.subject].files.values()} for work in uploads)
    batches = due.in_batches(uploads, {work.tag: size for work, size in zip(uploads, sizes, strict=True)})
    large = ((_Upload(key, as_text(key.removeprefix(f"{inbox.INBOX}/")), True), ascii(key)) for key in scan.large)
    batches += ([work] for work in due.due_now(instance, receive_upload.name, large))
    runs = [(receive_upload.name, batch) for batch in batches]
    files, faults = label_inbox.survey(lake, scan)
    if files and not due.is_under_way(instance, receive_labels.name):  # or a file could be imported twice at once
        labels = due.due_now(instance, receive_labels.name, ((_Upload(f.entry.key, f.name), f.attempt) for f in files))
        runs += [(receive_labels.name, batch) for batch in due.in_batches(labels, {})]
    if runs:
        lake.prepare_to_write()
    requests = lake.map(lambda run: _request(lake, *run), runs)
    return _Asked(requests, faults, sum(not work.earlier_runs for work in uploads) == due.MOST_PER_TICK)


def _request(lake: Lake, job: str, batch: Sequence[Work[Any]]) -> dg.RunRequest:
    first, *more = (inbox.handle_of(work.subject.name) for work in batch)
    bookmark = bookmarks.save_all(lake, (work.subject.key for work in batch))
    config = InboxConfig(name=first, more=more, bookmark=bookmark, is_large=batch[0].subject.is_large)
    return due.request(batch, job_name=job, run_config=dg.RunConfig({_OPS[job]: config}))
