"""Works out how far each accepted episode got: into a version, through approval, and into a training run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.core.records.release import Plan
from egodata_assets.reports.columns import ROUNDING_STEPS, most_before, parts_of, step_ns_of
from egodata_assets.reports.funnel_stages import ACCEPTED, UNREPORTED, Stage, stopped

_NOT_BUILT = "in no version yet"
_EXCLUSION_REASONS = {
    "routed": "routed to another set",
    "low_score": "left out by its score",
    # The episode is accepted now, so these reasons no longer apply.
    **dict.fromkeys(("waiting", "rights", "privacy", "fault", "dropped", "unreviewed"), _NOT_BUILT),
    **dict.fromkeys(("other_program", "gone"), _NOT_BUILT),
    **dict.fromkeys(("unverified", "quarantine", "repeat", "reject", "rejected", "needs_review"), _NOT_BUILT),
}
_KEY = ("capture", "episode")
_SHARE = ("span", "reached", "reason", "duration_ns")
_LENGTH_NS = pl.col("end_ns") - pl.col("start_ns")


@dataclass(frozen=True)
class Version:
    """A version's plan and state, with the runs that trained on it."""

    plan: Plan
    state: str
    runs: Sequence[TrainingRun]

    @property
    def is_trained(self) -> pl.Expr:
        """Return an expression for whether a run names a row of the plan's episodes."""
        named = pl.Series([episode for run in self.runs for episode in run.episodes or ()], dtype=pl.String)
        return pl.col("id").is_in(named.implode())

    @property
    def is_use_reported(self) -> bool:
        """Return whether there is a run, and every run names its episodes."""
        return bool(self.runs) and all(run.episodes is not None for run in self.runs)


def shares_of(accepted: pl.DataFrame, versions: Sequence[Version]) -> pl.DataFrame:
    """Divide each accepted episode's time by where it stopped. An episode's rows come with the furthest stage first.

    `accepted` has a rising number `span`, and `capture`, `episode`, `start_ns`, `end_ns` and `identity`. The identity
    is null unless the capture was uploaded again, when a version may hold an earlier recording. `versions` are in the
    order in which they were built.
    """
    if not versions:
        return accepted.select("span", **stopped(ACCEPTED, _NOT_BUILT), duration_ns=_LENGTH_NS)
    inclusions = pl.concat(rows for version in reversed(versions) for rows in _inclusions(accepted, version))
    shares = (
        inclusions.filter("is_same_recording")
        .sort(pl.col("span").cast(pl.Int64) * 256 - pl.col("rank"), maintain_order=True)
        .with_columns(duration_ns=pl.col("covered_ns") - most_before(pl.col("covered_ns"), pl.col("span"), pl.lit(0)))
        .filter((pl.col("duration_ns") > 0) | (pl.col("is_empty") & pl.col("span").is_first_distinct()))
        .select(_SHARE)
    )
    reason = (
        pl.when(pl.col("shared_ns").is_not_null())
        .then(pl.lit("outside the bounds that were built"))
        .when(pl.col("span").is_in(inclusions["span"].implode()))
        .then(pl.lit("changed since it was built"))
        .otherwise(pl.coalesce("of_episode", "of_capture", pl.lit(_NOT_BUILT)))
    )
    left_out = _exclusions(versions)
    rest = (
        accepted.lazy()
        .join(shares.lazy().group_by("span").agg(shared_ns=pl.col("duration_ns").sum()), "span", "left")
        .filter(pl.col("shared_ns").ne_missing(_LENGTH_NS))
        .join(left_out.select(*_KEY, of_episode="reason"), _KEY, "left")
        .join(left_out.filter(pl.col("episode").is_null()).select("capture", of_capture="reason"), "capture", "left")
        .select("span", **stopped(ACCEPTED, reason), duration_ns=_LENGTH_NS - pl.col("shared_ns").fill_null(0))
    )
    return pl.concat([shares, rest.collect()])


def _inclusions(accepted: pl.DataFrame, version: Version) -> Iterator[pl.DataFrame]:
    """Yield how much of each episode a version holds, and then how much of it was trained on."""
    plan = version.plan
    parts = parts_of(plan).select(*_KEY, first_ns="start_ns", last_ns="end_ns", is_trained=version.is_trained)
    pinned = plan.captures.table.lazy().select(capture="id", pinned="identity")
    others = (
        accepted.lazy().drop_nulls("identity").join(pinned, "capture").filter(pl.col("identity") != pl.col("pinned"))
    )
    shared_ns = (pl.min_horizontal("last_ns", "end_ns") - pl.max_horizontal("first_ns", "start_ns")).clip(0)
    overlaps = (
        accepted.lazy()
        .join(parts, _KEY, maintain_order="left")
        .select("span", "is_trained", shared_ns=shared_ns, length_ns=_LENGTH_NS)
        .collect()
    )
    is_same_recording = ~pl.col("span").is_in(others.select("span").collect()["span"].implode())

    def held(rows: pl.DataFrame, stage: Stage, reason: str | None, *, has_runs: bool = False) -> pl.DataFrame:
        shared, length = pl.col("shared_ns"), pl.col("length_ns")
        is_whole = (shared > 0) & (length - shared <= ROUNDING_STEPS * step_ns_of(plan))
        # At equal stage prefer unreported use, since a run that lists no episodes may have used it.
        rank = 4 * stage.number + 2 * has_runs + (reason == UNREPORTED)
        return (
            rows.set_sorted("span")
            .group_by("span", maintain_order=True)
            .agg(shared.sum(), length.first())
            .select(
                "span",
                **stopped(stage, reason),
                rank=pl.lit(rank, pl.Int8),
                covered_ns=pl.when(is_whole).then(length).otherwise(shared),
                is_empty=length == 0,
                is_same_recording=is_same_recording,
            )
        )

    if version.state == "approved":
        unused = "no run used it" if version.is_use_reported else UNREPORTED
        yield held(overlaps, Stage.RELEASED, unused, has_runs=bool(version.runs))
        yield held(overlaps.filter("is_trained"), Stage.USED, None)
    else:
        yield held(
            overlaps, ACCEPTED, "awaits approval" if version.state == "candidate" else f"version {version.state}"
        )


def _exclusions(versions: Sequence[Version]) -> pl.LazyFrame:
    """Return why each capture or episode was left out of the last version that left it out."""
    code = pl.col("code")
    other = "left out: " + code.str.replace_all("_", " ", literal=True)
    rows = pl.concat(version.plan.excluded.table.select(*_KEY, "code") for version in versions)
    return (
        rows.unique(_KEY, keep="last")
        .select(*_KEY, reason=code.replace_strict(_EXCLUSION_REASONS, default=other))
        .lazy()
    )
