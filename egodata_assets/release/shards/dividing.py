"""Divides a plan into shards. The division depends on the plan and the program, and never on the workers."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

import polars as pl

from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.release import Excluded, PinnedCapture, Plan, ReleasedEpisode, Split
from egodata_assets.core.records.rows import Rows

_EPISODES = 500  # about a minute of a proof, so that starting a worker costs little beside it
_STEPS_PER_EPISODE = 500  # a longer episode counts as several
_MOST_SHARDS = 1000  # each shard's loader opens the whole table of episodes


class Shard(Record):
    """Neighbouring captures of a release, with what must be known of the others to write or read their episodes."""

    number: int
    plan: Plan  # with only these captures and their episodes, which keep their indices
    first_frames: dict[Split, int]  # how many steps of each split are in earlier shards
    split_frames: dict[Split, int]  # and in all shards
    tasks: dict[Split, dict[str, int]]  # the index of each of its tasks in the whole split
    stand_ins: dict[str, str]  # for each camera, the clip whose format a missing camera's black frames take


def is_sharded(plan: Plan, program: Program) -> bool:
    """Return whether a release has more than one shard."""
    return _numbers(plan, program)["shard"].n_unique() > 1


def divide(plan: Plan, program: Program) -> Iterator[Shard]:
    """Yield a plan's shards in order. A capture is never divided."""
    numbers, stand_ins = _numbers(plan, program), dict[str, str]()
    captures = plan.captures.table.with_columns(numbers["shard"])
    episodes = plan.episodes.table.join(numbers, left_on="capture", right_on="id", maintain_order="left")
    for clips in captures["clips"]:
        if len(stand_ins) < len(plan.layout.cameras):
            stand_ins = {key: clip for key, clip in json.loads(clips).items() if key in plan.layout.cameras} | stand_ins
    totals = {split: int(rows.table["frames"].sum()) for split, rows in plan.by_split().items()}
    before, indices = Counter[Split](), defaultdict[Split, dict[str, int]](dict)
    by_shard = episodes.partition_by("shard", as_dict=True)
    for number, (key, own) in enumerate(captures.partition_by("shard", as_dict=True).items()):
        part = plan_with(plan, Rows.in_table(PinnedCapture, own), Rows.in_table(ReleasedEpisode, by_shard[key]))
        first_frames, tasks = {split: before[split] for split in totals}, defaultdict[Split, dict[str, int]](dict)
        for episode in part.episodes:
            before[episode.split], known = before[episode.split] + episode.frames, indices[episode.split]
            for task in (episode.task_at(n) for n in sorted({0, *episode.later_tasks}) if n < episode.frames):
                tasks[episode.split][task] = known.setdefault(task, len(known))
        yield Shard(
            number=number, plan=part, first_frames=first_frames, split_frames=totals, tasks=tasks, stand_ins=stand_ins
        )


def plan_with(plan: Plan, captures: Rows[PinnedCapture], episodes: Rows[ReleasedEpisode]) -> Plan:
    """Return a plan of these captures and episodes, without what no shard reads.

    A waiver has the time of the command that gave it, so with it a build that is started again would reuse no shard.
    """
    unread = {"excluded": Rows.of(Excluded), "waivers": {}} | dict.fromkeys(("copies", "notes", "omissions"), ())
    return plan.model_copy(update={"captures": captures, "episodes": episodes, **unread})


def _numbers(plan: Plan, program: Program) -> pl.DataFrame:
    """Return each capture's `id` and `shard`. The numbers rise, and skip after a capture that outweighs a shard."""
    weights = plan.episodes.table.group_by(id="capture").agg(weight=pl.col("frames").clip(_STEPS_PER_EPISODE).sum())
    wanted, total = (program.export.episodes_per_shard or _EPISODES) * _STEPS_PER_EPISODE, int(weights["weight"].sum())
    earlier = pl.col("weight").cum_sum() - pl.col("weight")
    return (
        plan.captures.table.select("id")
        .join(weights, "id", maintain_order="left")
        .select("id", shard=earlier // max(wanted, -(-total // _MOST_SHARDS)))
    )
