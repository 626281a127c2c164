"""Combines the measures of each episode into one score, with reasons."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from egodata_assets.core.arrays import Levels
from egodata_assets.curation.demonstrations import Demonstration
from egodata_assets.curation.scoring.cohort import FEWEST_EPISODES, Cohort, cohorts, task_key
from egodata_assets.curation.scoring.measurements import Measurement
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.curation.scoring.movement import Movement
from egodata_assets.curation.scoring.outcomes import Grips, end_distance
from egodata_assets.curation.scoring.predictions import PeerDynamics, PeerPolicy
from egodata_assets.curation.scoring.repeats import repeats_in

_WEIGHTS = {
    "action_disagreement": 0.9,
    "dynamics_error": 1.4,
    "end_distance": 1.0,
    "length_ratio": 0.9,
    "idle_share": 0.8,
    "retries": 0.5,
    "gripper_travel": 1.2,
    "hold_share": 0.5,
    "tracking_error": 0.7,
    "roughness": 0.5,
}
# The excess that costs nothing, in each round. The first is strict, or a spoiled half would hide its own faults. The
# second lets back in what was only rare.
_TOLERATED = (0, 3, 2.6)
_ONLY_UNUSUAL = ("end_distance", "hold_share", "length_ratio")
_VARIETY = 0.35  # the most that adding little to the others costs
_WORTH_SAYING = 0.25  # of penalty
_COPY_DISTANCE = 0.15
_MOST_RETRIES, _FAR_ENDING = 2, 6  # beyond either, an episode is no recovery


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


def score_demonstrations(
    demonstrations: Sequence[Demonstration], bystanders: Sequence[Demonstration] = ()
) -> list[Score]:
    """Score each demonstration, and return the scores worst first. The order of the input does not matter."""
    scores = [score for cohort in cohorts(demonstrations, bystanders) for score in _scores_of(cohort)]
    scored = {score.episode for score in scores}
    unscored = sorted((episode.id, episode.capture) for episode in demonstrations if episode.id not in scored)
    return sorted(scores, key=lambda score: (score.score, score.episode)) + [
        Score(episode, capture, None, dict.fromkeys(MEASURES), (), 0) for episode, capture in unscored
    ]


def best_share(demonstrations: Sequence[Demonstration], scores: Sequence[Score], share: float) -> set[str]:
    """Return the ids of the best `share` of each task's demonstrations, and of those that have no score."""
    by_id, kept, tasks = {score.episode: score.score for score in scores}, set(), defaultdict(list)
    for episode in demonstrations:
        if (score := by_id[episode.id]) is None:
            kept.add(episode.id)
        else:
            tasks[task_key(episode.task)].append((-score, episode.id))
    for ranked in tasks.values():
        kept |= {episode for _, episode in sorted(ranked)[: max(1, int(share * len(ranked) + 0.5))]}
    return kept


def _scores_of(cohort: Cohort) -> Iterator[Score]:
    measurements, penalties = _measure(cohort)
    totals = penalties.sum(axis=0)
    repeats = repeats_in(cohort, totals) if cohort.is_one_task else None
    for number, episode in enumerate(cohort.episodes[: cohort.scored]):
        measures: dict[str, float | None] = dict.fromkeys(MEASURES)
        total, reasons = float(totals[number]), list[tuple[float, Reason]]()
        for measurement, penalty in zip(measurements, penalties[:, number].tolist(), strict=True):
            measures[measurement.name] = value = round(float(measurement.values[number]), 4)
            if penalty >= _WORTH_SAYING:
                at_s = round(episode.start_s + int(measurement.steps[number]) / episode.rate_hz, 3)
                reasons.append((penalty, Reason(measurement.name, value, at_s, measurement.describe(number))))
        if repeats:
            measures["repeat_distance"] = distance = round(float(repeats.distances[number]), 4)
            # Among sound episodes this decides, so that their best share is the most varied one.
            total += _VARIETY * repeats.places[number]
            if distance < _COPY_DISTANCE and (original := repeats.nearest[number]) >= 0:
                total += (penalty := 1.5 - distance / _COPY_DISTANCE)
                message = f"It all but repeats {cohort.episodes[original].id}, and so adds little."
                reasons.append((penalty, Reason("repeat_distance", distance, episode.start_s, message)))
        ordered = tuple(reason for _, reason in sorted(reasons, key=lambda pair: -pair[0]))
        score = round(math.exp(-total / 2), 6)
        yield Score(episode.id, episode.capture, score, measures, ordered, len(cohort) - 1)


def _measure(cohort: Cohort) -> tuple[list[Measurement], Levels]:
    """Measure the cohort in rounds. Each trusts an episode by how well it did in the last, and learns from those."""
    movement, has_peers = Movement(cohort), len(cohort) >= FEWEST_EPISODES
    has_task, can_predict = has_peers and cohort.is_one_task, has_peers and cohort.state.size and cohort.action.size
    dynamics = PeerDynamics(cohort) if can_predict else None
    policy = PeerPolicy(cohort) if can_predict and has_task else None
    grips = Grips(cohort) if has_task and cohort.action.size and cohort.grippers else None

    def measured_with(trust: Levels) -> list[Measurement]:
        measurements = [*movement.measurements(trust), *(grips.measurements(trust) if grips else ())]
        if has_task and cohort.state.size:
            measurements.append(end_distance(cohort, trust))
        if dynamics:
            measurements.append(dynamics.mismatch(trust))
        if policy:
            measurements.append(policy.disagreement(trust))
        return measurements

    measurements = measured_with(np.ones(len(cohort)))
    for number, tolerated in enumerate(_TOLERATED[:-1] if has_peers else ()):
        # If half of a set fails in one way, what is usual cannot yet be told. What is predictable can.
        deciding = [_for_trust(each) for each in measurements if number or each.name not in _ONLY_UNUSUAL]
        doubts = _penalties(cohort, deciding, tolerated).sum(axis=0)
        # At least the best two fifths are trusted, and none is ignored altogether.
        measurements = measured_with(np.maximum(1 / (1 + (doubts / max(0.6, np.quantile(doubts, 0.4))) ** 4), 0.02))
    return measurements, _penalties(cohort, measurements, _TOLERATED[-1])


def _for_trust(measurement: Measurement) -> Measurement:
    """Let episodes that differ for only a part of the way stay trusted, so that a rarer way can vouch for itself."""
    if measurement.name != "action_disagreement" or measurement.lasting_excess is None:
        return measurement
    return replace(measurement, excess=np.minimum(measurement.excess, measurement.lasting_excess))


def _penalties(cohort: Cohort, measurements: Sequence[Measurement], tolerated: float) -> Levels:
    """Return a row for each measure. An excess up to `tolerated` costs next to nothing, and a vast one little more."""
    by_name, nothing = {measurement.name: measurement for measurement in measurements}, np.zeros(len(cohort))
    # An episode that ends where the others do may have needed longer. If it also took a second try, it is a recovery,
    # which a policy should learn: then only what is wrong for most of its length counts.
    arrives = (_FAR_ENDING - by_name["end_distance"].excess).clip(0, 1) if "end_distance" in by_name else nothing
    retries = by_name["retries"].values if "retries" in by_name else nothing
    is_stated = [episode.course == "recovered" for episode in cohort.episodes]
    recovers = np.maximum(arrives * (retries > 0) * (retries <= _MOST_RETRIES), is_stated)
    penalties = []
    for name, measurement in by_name.items():
        takes_longer = name == "retries" or (name == "length_ratio" and measurement.values > 1)
        excess, forgiven = measurement.excess, np.maximum(recovers, arrives / 2) * takes_longer
        if measurement.lasting_excess is not None:
            excess = excess - recovers * (excess - measurement.lasting_excess).clip(0)
        beyond = np.logaddexp(0, 3 * (excess - tolerated)) / 3  # a smooth max(0, …)
        penalties.append(_WEIGHTS[name] * (1 - forgiven) * np.log1p(beyond))
    return np.array(penalties)
