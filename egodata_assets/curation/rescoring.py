"""Scores only the episodes that a change can reach, with the result that scoring all of them would give.

An episode is compared only within its *group*: the episodes of its robot and task. A table of *inputs* says what each
score was made from, so a group whose inputs are the same keeps its scores, and is not read.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields

import numpy as np
import polars as pl

from egodata_assets.core.lake import Lake
from egodata_assets.curation.demonstration_loading import read_each
from egodata_assets.curation.demonstrations import Demonstration, in_common_units
from egodata_assets.curation.score_columns import INPUTS, NOT_MEASURED, OF_CAPTURE, OF_EPISODE, SCORE_COLUMNS
from egodata_assets.curation.scoring import cohort, scores

_GROUP, _ID = ("robot", "task_key"), ("id", "episode")

# A capture's demonstrations, and the `id`, `episode`, `task` and `set_aside` of each of its other episodes.
type Loaded = tuple[list[Demonstration], list[dict[str, object]]]


def rescored(
    lake: Lake, captures: pl.DataFrame, load: Callable[[tuple[str, int]], Loaded], last: pl.DataFrame
) -> pl.DataFrame:
    """Return the inputs and the scores of some captures' episodes. `last` is an earlier result, and may be empty."""
    loaded: dict[str, Loaded] = {}

    def read(rows: pl.DataFrame) -> None:
        wanted = [row for row in rows.select("id", "state").unique().sort("id").rows() if row[0] not in loaded]
        loaded.update(zip((capture for capture, _ in wanted), read_each(lake, load, wanted), strict=True))

    read(changed := captures.join(last, tuple(OF_CAPTURE), "anti"))
    new = pl.DataFrame([row for each in loaded.values() for row in _inputs_of(*each)], OF_EPISODE).join(changed, "id")
    inputs = pl.concat([last.select(*INPUTS).join(captures, tuple(OF_CAPTURE), "semi"), new.select(*INPUTS)])
    due, bystanders = _reached(inputs, last.select(*INPUTS))
    read(pl.concat([due, bystanders]))
    by_id = {(each.capture, each.id): each for capture in sorted(loaded) for each in loaded[capture][0]}
    wanted = set(due.select(_ID).iter_rows())
    demonstrations = in_common_units([each for key, each in by_id.items() if key in wanted])
    fresh = pl.DataFrame(
        [
            {"id": score.capture, "unscored": NOT_MEASURED if score.score is None else None} | asdict(score)
            for score in scores.score_demonstrations(demonstrations, [by_id[key] for key in bystanders[_ID].rows()])
        ],
        dict.fromkeys(_ID, pl.String()) | SCORE_COLUMNS,
    )
    usable = inputs.filter(pl.col("set_aside").is_null())
    kept = last.select(fresh.columns).join(usable.join(due, _ID, "anti"), _ID, "semi")
    table = inputs.join(pl.concat([kept, fresh]), _ID, "left")
    return table.with_columns(unscored=pl.coalesce("set_aside", "unscored"))


def _reached(inputs: pl.DataFrame, last: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the episodes to score again, and those of other groups that rare tasks are compared with."""
    now, before = (table.filter(pl.col("set_aside").is_null()) for table in (inputs, last))
    differing = pl.concat([now.join(before, "content", "anti"), before.join(now, "content", "anti")])
    if len(differing) and (_has_mixed_units(now) or _has_mixed_units(before)):  # the commonest may have changed
        return now, now.clear()
    is_rare = pl.len().over(_GROUP) < cohort.FEWEST_EPISODES
    of_robots = now.join(differing, "robot", "semi").with_columns(is_rare=is_rare)
    common = of_robots.filter(~pl.col("is_rare"))
    due = [of_robots.filter("is_rare"), common.join(differing, _GROUP, "semi")]
    bystanders = (
        common.join(due[0], "robot", "semi")
        .sort("order", "episode")
        .filter(pl.int_range(pl.len()).over("robot") < cohort.ENOUGH)
        .join(differing, _GROUP, "anti")
    )
    too_short = now.filter(pl.col("robot").is_null()).join(differing, "content", "semi")
    return pl.concat([*(rows.drop("is_rare") for rows in due), too_short]), bystanders.drop("is_rare")


def _has_mixed_units(inputs: pl.DataFrame) -> bool:
    return inputs.select("names", "units").drop_nulls().unique()["names"].is_duplicated().any()


def _inputs_of(demonstrations: Sequence[Demonstration], others: list[dict[str, object]]) -> Iterator[dict[str, object]]:
    yield from others
    for each in demonstrations:
        robot = cohort.robot_key(each)
        yield {
            "id": each.capture,
            "episode": each.id,
            "task": each.task,
            "task_key": cohort.task_key(each.task),
            "robot": _digest(robot) if robot else None,
            "names": _digest(each.state_names, each.action_names),
            "units": _digest(each.units) if each.units else None,
            "order": cohort.content_order(each)[0],
            "content": _digest(*(getattr(each, field.name) for field in fields(each))),
        }


def _digest(*values: object) -> bytes:
    hasher = hashlib.sha256()
    for value in values:
        hasher.update(
            repr(value.shape).encode() + value.tobytes() if isinstance(value, np.ndarray) else ascii(value).encode()
        )
    return hasher.digest()[:12]  # the most that Polars keeps in a column itself
