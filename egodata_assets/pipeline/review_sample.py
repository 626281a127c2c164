"""Draws the stratified sample of episodes that people review."""

from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right


@dataclass(frozen=True)
class ReviewSample:
    """An episode that can be reviewed, and whether it is in the sample."""

    capture: str
    episode: str
    verdict: Verdict
    is_sampled: bool
    population: str  # describes the stratum without its values, which may be people's ids


def draw(rows: pl.DataFrame, policy: ReviewPolicy) -> list[ReviewSample]:
    """Return every episode that can be reviewed and released, marking those that are sampled."""
    drawn = sample_table(rows, policy).sort("capture", "episode").iter_rows()
    return [ReviewSample(capture, episode, Verdict(verdict), *rest) for capture, episode, verdict, *rest in drawn]


def sample_table(rows: pl.DataFrame, policy: ReviewPolicy) -> pl.DataFrame:
    """Return the sample as a table with the columns of `ReviewSample`.

    Each stratum contributes the policy's share, rounded up, in an order fixed by the seed.
    """
    is_reviewable = pl.col("eligible") & pl.col("rights").list.contains(str(Right.ANNOTATE))
    table = rows.select("id", "keys", "episode_rows", is_reviewable).filter("eligible")
    of_episodes = table.head(0)["episode_rows"].explode(empty_as_null=False).struct.fields
    stated = pl.Struct(dict.fromkeys(["id", *(key for key in policy.strata if key not in of_episodes)], pl.String()))
    table = table.with_columns(pl.col("keys").str.json_decode(stated)).explode("episode_rows", empty_as_null=False)
    episode = pl.col("episode_rows").struct
    values = [(episode if key in of_episodes else pl.col("keys").struct).field(key) for key in policy.strata]
    strata = {f"stratum {number}": value for number, value in enumerate(values or [pl.col("eligible")])}
    table = table.select(capture="id", episode=episode.field("id"), verdict=episode.field("review"), **strata)
    if 0 < policy.share < 1:
        table = table.sort(pl.Series([_place(policy.seed, name) for name in table["episode"]], dtype=pl.String))
    members = pl.len().over(list(strata))
    size = (members * float(policy.share)).round(9).ceil().cast(pl.Int64)
    count = members.cast(pl.String).str.reverse().str.replace_all(r"(\d{3})\B", "$1,").str.reverse()
    return table.select(
        "capture",
        "episode",
        "verdict",
        is_sampled=pl.int_range(pl.len()).over(list(strata)) < size,
        population=pl.concat_str(
            size,
            pl.lit(" of "),
            count,
            pl.when(members == 1).then(pl.lit(" episode")).otherwise(pl.lit(" episodes")),
            pl.lit(f" in its stratum ({', '.join(policy.strata) or 'all'}), seed {policy.seed}"),
        ),
    )


@lru_cache(maxsize=2**18)  # the web app draws again after every decision
def _place(seed: int, episode: str) -> str:
    return digest_of(seed, episode)
