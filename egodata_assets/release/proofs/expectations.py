"""Proves a release's tables with Great Expectations. The expected values come from the plan, not from the files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from egodata_assets.core.errors import some_of
from egodata_assets.core.expectations import Validator
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.release import Plan, ReleasedEpisode
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH, EPISODES_PATH
from egodata_assets.release.proofs.loader_checks import ADVICE, ValidationContext

RESULTS_FOLDER = "expectations"

GATES = Gates[ValidationContext](Family.TABLES)


def run_proof(context: ValidationContext) -> list[Check]:
    """Return the checks of the release's tables, and write their results."""
    return GATES.judge(context)


@GATES.gate(Disposition.REJECT, ADVICE)
def table_expectations(context: ValidationContext) -> Iterator[Finding]:
    """Each split's steps and episodes have the planned counts, dense indices, even timestamps and finite values."""
    import great_expectations as gx

    plan, validator = context.contents.plan, Validator()
    for split, episodes in plan.by_split().items():
        root = context.folder / context.contents.exports["lerobot"][split]
        for name, prepare in (("steps", _steps_suite), ("episodes", _episodes_suite)):
            title = f"{split}/{name}"
            try:
                table, expectations = prepare(gx.expectations, root, plan, episodes)
            except (pl.exceptions.PolarsError, OSError) as error:
                raise_if_system_error(error)
                yield Finding(False, f"{title} cannot be read: {str(error).splitlines()[0]}")
                continue
            failed = validator.failures(f"{split}_{name}", table.to_pandas(), expectations)
            message = f"fails {some_of(failed)}" if failed else f"meets all {len(expectations)} expectations"
            population = f"every row; Great Expectations {gx.__version__}"
            yield Finding(not failed, f"{title} {message}.", len(failed), 0, population=population)
    validator.write_results(context.output / RESULTS_FOLDER)


def _steps_suite(
    expect: Any, root: Path, plan: Plan, episodes: Sequence[ReleasedEpisode]
) -> tuple[pl.DataFrame, list[Any]]:
    layout = plan.layout
    files = pl.scan_parquet(sorted(root.glob("data/*/*.parquet")), glob=False)
    masks = [f"valid.{key}" for key in layout.keys]
    finite = {
        f"finite.{key}": (pl.col(key).arr.to_list() if len(feature.names) > 1 else pl.concat_list(key))
        .list.eval(pl.element().is_finite().fill_null(False))
        .list.all()
        for key, feature in layout.features.items()
    }
    table = files.select(
        "index",
        "episode_index",
        "frame_index",
        "task_index",
        *masks,
        row=pl.int_range(pl.len()),
        row_in_episode=pl.int_range(pl.len()).over("episode_index"),
        timestamp_error_s=(pl.col("timestamp").cast(pl.Float64) - pl.col("frame_index") / float(layout.rate_hz)).abs(),
        **finite,
    ).collect()
    return table, [
        expect.ExpectTableRowCountToEqual(value=sum(episode.frames for episode in episodes)),
        expect.ExpectColumnPairValuesToBeEqual(column_A="index", column_B="row"),
        expect.ExpectColumnPairValuesToBeEqual(column_A="frame_index", column_B="row_in_episode"),
        expect.ExpectColumnValuesToBeIncreasing(column="episode_index"),
        expect.ExpectColumnDistinctValuesToEqualSet(
            column="episode_index", value_set=[episode.index for episode in episodes]
        ),
        expect.ExpectColumnValuesToBeBetween(
            column="task_index",
            min_value=0,
            max_value=len({task for episode in episodes for task in episode.tasks}) - 1,
        ),
        expect.ExpectColumnValuesToBeBetween(column="timestamp_error_s", max_value=1e-4),
        *(expect.ExpectColumnValuesToNotBeNull(column=name) for name in ("task_index", "timestamp_error_s", *masks)),
        *(expect.ExpectColumnValuesToBeInSet(column=name, value_set=[True]) for name in finite),
    ]


def _episodes_suite(
    expect: Any, root: Path, plan: Plan, episodes: Sequence[ReleasedEpisode]
) -> tuple[pl.DataFrame, list[Any]]:
    seconds = {
        key: pl.col(f"videos/{key}/to_timestamp") - pl.col(f"videos/{key}/from_timestamp")
        for key in plan.layout.cameras
    }
    video_frames = {
        f"frames.{key}": (duration * float(plan.layout.rate_hz)).round() for key, duration in seconds.items()
    }
    ids = pl.read_parquet(root / EPISODE_IDS_PATH, glob=False).select("episode_index", "id")
    planned = pl.DataFrame([{"id": episode.id, "planned_length": episode.frames} for episode in episodes])
    table = (
        pl.read_parquet(root / EPISODES_PATH, glob=False)
        .select(
            "episode_index",
            "length",
            "dataset_from_index",
            row=pl.int_range(pl.len()),
            rows=pl.col("dataset_to_index") - pl.col("dataset_from_index"),
            rows_before=pl.col("length").cum_sum() - pl.col("length"),
            **video_frames,
        )
        .join(ids, on="episode_index", how="left")
        .join(planned, on="id", how="left")
    )
    pairs = [("episode_index", "row"), ("dataset_from_index", "rows_before")]
    pairs += [(name, "length") for name in ("planned_length", "rows", *video_frames)]
    return table, [
        expect.ExpectTableRowCountToEqual(value=len(episodes)),
        expect.ExpectColumnValuesToBeUnique(column="id"),
        *(expect.ExpectColumnPairValuesToBeEqual(column_A=a, column_B=b) for a, b in pairs),
    ]
