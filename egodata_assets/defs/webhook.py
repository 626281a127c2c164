"""Tells a team's own address of failed runs and new quarantines. With no address set, nothing is sent anywhere."""

import time
from datetime import UTC, datetime
from typing import Any

import dagster as dg
import polars as pl

from egodata_assets import catalog
from egodata_assets.core import settings
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Disposition
from egodata_assets.defs.partitions import PARTITION_TAG, RANGE_END_TAG, RANGE_START_TAG, batch_of
from egodata_assets.defs.resources import LakeResource

_MOST_LISTED, _TIMEOUT_S = 50, 10
_MOST_RUNS_PER_TICK = 500
_COLUMNS = ("id", "program", "disposition", "holding")
_FIRST_LOOKS_BACK_S = 600


class Notification(Record):
    """The sensor's cursor. It moves only once a message was taken, so one may come twice, and none is lost."""

    snapshot: int = 0
    until_s: float
    runs: tuple[str, ...] = ()  # those of that very moment


@dg.sensor(
    minimum_interval_seconds=60,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Posts failed runs and new quarantines to EGODATA_WEBHOOK_URL, if that is set.",
)
def webhook_sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SkipReason:
    """Post what has failed or gone into quarantine since the last message."""
    if not (url := settings.webhook_url()):
        return dg.SkipReason("EGODATA_WEBHOOK_URL is not set.")
    cursor = (
        Notification.model_validate_json(context.cursor)
        if context.cursor
        else Notification(until_s=time.time() - _FIRST_LOOKS_BACK_S)
    )
    with lake.open() as opened:
        snapshot, quarantined = _new_quarantines(opened, cursor.snapshot)
    since = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.FAILURE], updated_after=datetime.fromtimestamp(cursor.until_s - 1, UTC)
    )
    limit = _MOST_RUNS_PER_TICK + len(cursor.runs)
    oldest = context.instance.get_run_records(since, limit, order_by="update_timestamp", ascending=True)
    recent = {record.dagster_run.run_id: record for record in oldest}
    failed = [
        {"run": run.run_id, "job": run.job_name, "partition": _partition_of(run)}
        for run in (record.dagster_run for name, record in recent.items() if name not in cursor.runs)
    ]
    if quarantined or failed:
        _post(url, quarantined, failed)
    updated_s = {name: record.update_timestamp.replace(tzinfo=UTC).timestamp() for name, record in recent.items()}
    until_s = max([cursor.until_s, *updated_s.values()])
    runs = tuple(name for name, at_s in updated_s.items() if at_s >= until_s - 1)
    context.update_cursor(Notification(snapshot=snapshot, until_s=until_s, runs=runs).model_dump_json())
    return dg.SkipReason(
        f"Told of {len(quarantined)} quarantined and {len(failed)} failed." if quarantined or failed else "No news."
    )


def _partition_of(run: dg.DagsterRun) -> str | None:
    if RANGE_START_TAG in run.tags:
        return f"{run.tags[RANGE_START_TAG]} to {run.tags[RANGE_END_TAG]}"
    batch = batch_of(run)
    return run.tags.get(PARTITION_TAG) or (f"{batch[0]} to {batch[-1]}" if batch else None)


def _new_quarantines(lake: Lake, since: int) -> tuple[int, list[dict[str, object]]]:
    """Return the snapshot's number and its new quarantines, without the gates' messages, which name files."""
    if (number := catalog.STORED.revision(lake).number) == since:
        return number, []
    now, before = (
        (catalog.SCHEMA.to_frame() if rows is None else rows).filter(pl.col("disposition") == Disposition.QUARANTINE)
        for rows in (catalog.numbered(lake, number, _COLUMNS), catalog.numbered(lake, since, _COLUMNS))
    )
    fresh = now.join(before, on=("id", "holding"), how="anti").select("id", "program", "holding").iter_rows()
    return number, [
        {"capture": capture, "program": program, "checks": checks, "page": f"{settings.pages_url()}captures/{capture}"}
        for capture, program, checks in fresh
    ]


def _post(url: str, held: list[dict[str, object]], failed: list[dict[str, str | None]]) -> None:
    lines = [
        f"{counted(len(held), 'capture')} went into quarantine: {some_of(str(row['capture']) for row in held)}."
        * bool(held),
        f"{counted(len(failed), 'run')} failed: {some_of(dict.fromkeys(str(failure['job']) for failure in failed))}."
        * bool(failed),
    ]
    body: dict[str, Any] = {
        "text": " ".join(["egodata:", *filter(None, lines)]),
        "quarantined": len(held),
        "failed": len(failed),
        "quarantines": held[:_MOST_LISTED],
        "failures": failed[:_MOST_LISTED],
    }
    import requests  # here, since every command imports this file

    try:
        status = requests.post(url, json=body, timeout=_TIMEOUT_S, allow_redirects=False).status_code
        cause = None if 200 <= status < 300 else f"it answered {status}"
    except (requests.RequestException, ValueError) as error:
        cause = type(error).__name__
    if cause:  # outside the handler: the address is a secret, and the library's error spells it out
        raise dg.Failure(
            f"EGODATA_WEBHOOK_URL did not take the message ({cause}). Check it; the next tick tries again."
        )
