"""The captures that wait for a run: the nightly job that marks them, and a sensor's round through their markers."""

from collections.abc import Collection

import dagster as dg

from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake, bookmarks
from egodata_assets.core.lake.lake import MarkerKind
from egodata_assets.defs import due
from egodata_assets.defs.due import Work
from egodata_assets.defs.instance import UNFINISHED
from egodata_assets.defs.partitions import captures_in
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs

MARKERS_PER_TICK = 1000  # of each kind
_KINDS: tuple[MarkerKind, ...] = ("pending", "unreported")


@dg.op
def mark_stale_captures(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    """Leave each stale capture to `pending_sensor`. A `pending` marker would say that a decision waits."""
    with lake.open_in_run() as opened:
        backlog = staleness.backlog(opened, user_programs(), fetch_models=True, columns=staleness.STALENESS_COLUMNS)
        for fault in backlog.program_faults:
            context.log.error(fault)
        marked = {capture for kind in _KINDS for capture in opened.markers(kind)}
        opened.mark_each("unreported", (capture for capture in backlog.stale if capture not in marked))
    count = len(backlog.stale)
    context.log.info(f"Left {counted(count, 'capture')} to `pending_sensor`." if count else "Everything is up to date.")


@dg.job(description="Finds every stale capture, and leaves it to `pending_sensor`.")
def queue_stale_captures() -> None:
    """Queue what is stale."""
    mark_stale_captures()


def next_captures(instance: dg.DagsterInstance, job: str, lake: Lake, cursor: str) -> tuple[list[Work[str]], str]:
    """Return the captures to run now, and the cursor of the next tick.

    A tick reads one page of each kind of marker, and starts again after the last. So none is passed over for long.
    """
    places = dict(zip(_KINDS, cursor.split(","), strict=False))
    pages = {
        kind: lake.markers_after(kind, bookmarks.load(lake, places.get(kind, "")), MARKERS_PER_TICK) for kind in _KINDS
    }
    has_any = any(markers for markers, _ in pages.values())
    runs = instance.get_runs(dg.RunsFilter(job_name=job, statuses=UNFINISHED)) if has_any else []
    seen, new, tried = captures_in(instance, runs), list[Work[str]](), list[Work[str]]()
    for kind, (markers, last) in pages.items():
        fresh, asked = due.new_and_tried(instance, _work(markers, seen))
        seen.update(markers)
        if len(fresh) > due.MOST_PER_TICK:
            fresh = fresh[: due.MOST_PER_TICK]
            last = markers[fresh[-1].subject][-1]
        new, tried, places[kind] = [*new, *fresh], [*tried, *asked], bookmarks.save(lake, last)
    return [*new, *due.retries(instance, job, tried)], ",".join(places[kind] for kind in _KINDS)


def _work(markers: dict[str, list[str]], except_for: Collection[str]) -> list[Work[str]]:
    return [due.work_on(capture, keys) for capture, keys in markers.items() if capture not in except_for]
