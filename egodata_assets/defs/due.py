"""Decides which work a sensor asks for now. A tick asks for a bounded amount, however much waits or keeps failing."""

import random
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import dagster as dg

from egodata_assets.core.records.base import digest_of
from egodata_assets.defs.instance import UNFINISHED
from egodata_assets.defs.partitions import MAX_CAPTURES_PER_RUN, batch_config, plan_batches

PAUSES_S = (5, 15, 30, 60, 120, 300, 600)  # after the first try, the second, and so on
MOST_PER_TICK = 4 * MAX_CAPTURES_PER_RUN
MOST_QUEUED = 200  # runs of one job. The rest of the work waits in the lake, where it costs nothing.
MOST_RETRIES_QUEUED = 25  # so that what keeps failing leaves the queue to new work
QUEUE_IS_FULL = "Enough runs are queued. More are asked for as they start."
_RETRY_TAG = ".dagster/egodata_retry"
_TAGS_PER_QUERY = 2000
_ASSUMED_WORKERS = 2
_MIN_BATCH_BYTES = 32 * 2**20  # starting a run's process costs about as much as a tenth of that
_QUEUED = [dg.DagsterRunStatus.QUEUED]


@dataclass(frozen=True)
class Work[T]:
    """Something that needs a run."""

    subject: T
    tag: str  # hidden, and on every run that was asked to do this very work
    earlier_runs: Sequence[str] = ()


def work_on[T](subject: T, identity: object) -> Work[T]:
    """Return the work on a subject. `identity` tells it from any other."""
    return Work(subject, f".dagster/work_{digest_of(identity)[:32]}")


def tags_in_use(instance: dg.DagsterInstance, tags: Iterable[str]) -> set[str]:
    """Return those of the tags that some run has."""
    return {tag for some in batched(tags, _TAGS_PER_QUERY) for tag, _ in instance.get_run_tags(some)}


def new_and_tried[T](instance: dg.DagsterInstance, wanted: Collection[Work[T]]) -> tuple[list[Work[T]], list[Work[T]]]:
    """Split work into that which no run was asked to do, and the rest."""
    asked = tags_in_use(instance, (work.tag for work in wanted))
    return [work for work in wanted if work.tag not in asked], [work for work in wanted if work.tag in asked]


def retries[T](instance: dg.DagsterInstance, job: str, tried: Sequence[Work[T]]) -> list[Work[T]]:
    """Return the work that a run left undone, and whose pause is over. The pause grows with each try.

    Where there is much, a random sample is looked at, so that all of it gets its turn.
    """
    if not tried:
        return []
    queued = instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=_QUEUED, tags={_RETRY_TAG: "yes"}))
    due: dict[int, Work[T]] = {}
    for index in random.sample(range(len(tried)), min(len(tried), MOST_PER_TICK)):
        if queued + len(due) >= MOST_RETRIES_QUEUED:
            break
        tries = instance.get_run_records(dg.RunsFilter(tags={tried[index].tag: "yes"}), limit=len(PAUSES_S))
        if tries and tries[0].dagster_run.is_finished:
            ended_s = tries[0].end_time or tries[0].create_timestamp.timestamp()
            if time.time() >= ended_s + PAUSES_S[len(tries) - 1]:
                due[index] = replace(tried[index], earlier_runs=[record.dagster_run.run_id for record in tries])
    return [due[index] for index in sorted(due)]


def due_now[T](instance: dg.DagsterInstance, job: str, wanted: Iterable[tuple[T, object]]) -> list[Work[T]]:
    """Return the work to ask for now: what is new, and then retries. Each subject comes with its identity."""
    new, tried = new_and_tried(instance, [work_on(subject, identity) for subject, identity in wanted])
    return [*new[:MOST_PER_TICK], *retries(instance, job, tried)]


def is_queue_full(instance: dg.DagsterInstance, job: str) -> bool:
    """Return whether so many runs of a job are queued that no more should be asked for."""
    return instance.get_runs_count(dg.RunsFilter(job_name=job, statuses=_QUEUED)) >= MOST_QUEUED


def is_under_way(instance: dg.DagsterInstance, job: str) -> bool:
    """Return whether a run of a job is queued or at work."""
    return bool(instance.get_run_ids(dg.RunsFilter(job_name=job, statuses=UNFINISHED), limit=1))


def in_batches[T](due: Sequence[Work[T]], size_bytes: Mapping[str, float]) -> list[list[Work[T]]]:
    """Group work into runs, by its sizes, which are keyed by its tags. `due` is in the order in which runs take it.

    Whatever ends a run early is the first of what that run leaves undone. So that is tried again alone, and the rest
    together. From its third try on, everything runs alone.
    """
    groups: dict[str | None, list[Work[T]]] = {None: []}
    alone = []
    for work in due:
        last_run = work.earlier_runs[0] if work.earlier_runs else None
        if len(work.earlier_runs) > 1 or last_run not in groups:
            alone.append([work])
            groups.setdefault(last_run, [])
        else:
            groups[last_run].append(work)
    planned = (
        plan_batches(group, lambda work: size_bytes.get(work.tag, 0), _ASSUMED_WORKERS, _MIN_BATCH_BYTES)
        for group in groups.values()
    )
    return [*(batch for batches in planned for batch in batches), *alone]


def request(batch: Sequence[Work[Any]], partitions: Sequence[str] = (), **options: Any) -> dg.RunRequest:
    """Return the request for one run that does this work."""
    run_key = digest_of([(work.tag, list(work.earlier_runs)) for work in batch])[:32]
    tags = {work.tag: "yes" for work in batch}
    if any(work.earlier_runs for work in batch):
        tags[_RETRY_TAG] = "yes"
    if len(partitions) == 1:
        return dg.RunRequest(run_key, partition_key=partitions[0], tags=tags, **options)
    if partitions:
        return dg.RunRequest(run_key, {"ops": batch_config(partitions)}, tags=tags, **options)
    return dg.RunRequest(run_key, tags=tags, **options)
