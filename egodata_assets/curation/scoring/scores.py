"""Combines the measures of each episode into one score, with reasons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets.curation.demonstrations import Demonstration

VERSION = 1
# What each measure is, by its name. Every score has each of them, as None where it could not be measured.
MEASURES = {"length_ratio": "Its length over the median length of the episodes that it is compared with."}


@dataclass(frozen=True)
class Reason:
    """A measure that lowered a score, and the moment to look at."""

    measure: str
    value: float
    at_s: float  # on the capture's master clock
    message: str


@dataclass(frozen=True)
class Score:
    """An estimate of what an episode is worth to a policy, from 0 to 1. It is None if nothing could be measured."""

    episode: str
    capture: str
    score: float | None
    measures: dict[str, float | None]
    reasons: tuple[Reason, ...]  # the weightiest first
    peers: int  # how many other episodes it was compared with


def score_demonstrations(demonstrations: Sequence[Demonstration]) -> list[Score]:
    """Score each demonstration, and return the scores worst first. The order of the input does not matter."""
    usual = float(np.median([demonstration.steps for demonstration in demonstrations] or [1]))
    scores = []
    for demonstration in demonstrations:
        ratio = demonstration.steps / usual
        reason = Reason("length_ratio", ratio, demonstration.start_s, f"It is {ratio:.1f} times as long as usual.")
        reasons, peers = (reason,) * (ratio > 1.5), len(demonstrations) - 1
        scores.append(
            Score(demonstration.id, demonstration.capture, min(1, 1 / ratio), {"length_ratio": ratio}, reasons, peers)
        )
    return sorted(scores, key=lambda score: (score.score, score.episode))


def best_share(demonstrations: Sequence[Demonstration], scores: Sequence[Score], share: float) -> set[str]:
    """Return the ids of the best `share` of each task's demonstrations, and of those that have no score."""
    by_id = {score.episode: score.score for score in scores}
    kept = {demonstration.id for demonstration in demonstrations if by_id[demonstration.id] is None}
    for task in {demonstration.task for demonstration in demonstrations}:
        ids = sorted({demonstration.id for demonstration in demonstrations if demonstration.task == task} - kept)
        kept |= set(sorted(ids, key=lambda episode: -(by_id[episode] or 0))[: max(1, round(share * len(ids)))])
    return kept
