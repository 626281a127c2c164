"""Draws the stratified sample of episodes that people review."""

import json
import math
from dataclasses import dataclass

import polars as pl

from egodata_assets.core.errors import counted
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
    """Return every episode that can be reviewed and released, marking those that are sampled.

    Each stratum contributes the policy's share, rounded up, in an order fixed by the seed.
    """
    is_reviewable = pl.col("eligible") & pl.col("rights").list.contains(str(Right.ANNOTATE))
    strata: dict[tuple[object, ...], list[tuple[str, str, str]]] = {}
    for capture, keys, episodes in rows.filter(is_reviewable).select("id", "keys", "episode_rows").iter_rows():
        for episode in episodes:
            values = json.loads(keys) | episode
            stratum = tuple(values.get(key) for key in policy.strata)
            strata.setdefault(stratum, []).append((capture, episode["id"], episode["review"]))
    samples = []
    for members in strata.values():
        size = math.ceil(round(policy.share * len(members), 9))
        population = (
            f"{size} of {counted(len(members), 'episode')} in its stratum "
            f"({', '.join(policy.strata) or 'all'}), seed {policy.seed}"
        )
        for rank, (capture, episode, verdict) in enumerate(sorted(members, key=lambda m: digest_of(policy.seed, m[1]))):
            samples.append(ReviewSample(capture, episode, Verdict(verdict), rank < size, population))
    return sorted(samples, key=lambda sample: (sample.capture, sample.episode))
