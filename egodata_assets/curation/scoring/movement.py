"""Measures of how an episode moves: its length, idle time, roughness and tracking."""

from collections.abc import Iterator

import numpy as np

from egodata_assets.core.arrays import Flags, Integers, Levels, runs_of
from egodata_assets.core.idle import still_steps
from egodata_assets.curation.demonstrations import Demonstration
from egodata_assets.curation.scoring.cohort import FEWEST_EPISODES, Cohort, Values
from egodata_assets.curation.scoring.measurements import Measurement, excess_of, usual

_STILL = 0.12  # of the usual speed


class Movement:
    """What can be measured of each episode alone. Only the comparison depends on which episodes are trusted."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort = cohort
        self._idle_shares, self._idle_from, self._idle_steps = _idling(cohort)
        before, now, after = (cohort.action[cohort.rows(offset)] for offset in (-1, 0, 1))
        # A quantile, since a gripper that snaps shut or a sharp turn is no roughness.
        self._bends = np.abs(before - 2 * now + after)
        self._roughness = np.quantile(self._bends, 0.85, axis=1) + 0.01

    def measurements(self, trust: Levels) -> Iterator[Measurement]:
        """Yield each measure that the cohort's size and columns allow."""
        cohort = self._cohort
        yield self._idle_share(trust)
        if len(cohort) < FEWEST_EPISODES:
            return
        if cohort.is_one_task:
            yield self._length_ratio(trust)
        if cohort.action.size:
            yield self._roughness_ratio(trust)
        if cohort.followers:
            yield self._tracking_error(trust)

    def _idle_share(self, trust: Levels) -> Measurement:
        shares, has_peers = self._idle_shares, len(self._cohort) >= FEWEST_EPISODES
        excess = excess_of(shares, trust, 0.04) if has_peers else (shares - 0.1) / 0.08

        def describe(number: int) -> str:
            against = f", where {usual(shares, trust):.0%} is usual" if has_peers else ""
            longest_s = self._idle_steps[number] / self._cohort.rate_hz
            return f"It stands still for {shares[number]:.0%} of its time{against}, for {longest_s:.1f} s at a stretch."

        return Measurement("idle_share", shares, excess, self._idle_from, describe)

    def _length_ratio(self, trust: Levels) -> Measurement:
        cohort = self._cohort
        typical, logs = float(usual(cohort.lengths, trust)), np.log(cohort.lengths)
        excess = np.maximum(excess_of(logs, trust, 0.1), excess_of(-logs, trust, 0.1))

        def describe(number: int) -> str:
            length_s, typical_s = cohort.lengths[number] / cohort.rate_hz, typical / cohort.rate_hz
            return f"It lasts {length_s:.1f} s, where {typical_s:.1f} s is usual for its task."

        steps = np.minimum(cohort.lengths - 1, int(typical))
        return Measurement("length_ratio", cohort.lengths / typical, excess, steps, describe)

    def _roughness_ratio(self, trust: Levels) -> Measurement:
        cohort, shares = self._cohort, self._roughness / usual(self._roughness, trust)
        overall, columns = shares.mean(axis=1), shares.argmax(axis=1)
        ratios = overall / usual(overall, trust)

        def describe(number: int) -> str:
            name = cohort.action_name(columns[number])
            return f"Its actions jitter: {name} is {shares[number].max():.1f} times as rough as usual."

        steps = _worst_steps(cohort, self._bends, columns)
        return Measurement("roughness", ratios, excess_of(np.log(ratios), trust, 0.15), steps, describe)

    def _tracking_error(self, trust: Levels) -> Measurement:
        cohort, targets = self._cohort, list(self._cohort.followers)
        rows = cohort.rows().ravel()
        asked = cohort.raw_action[rows][:, cohort.action_columns[targets]]
        reached = cohort.raw_state[cohort.rows(1).ravel()][:, cohort.state_columns[list(cohort.followers.values())]]
        errors = np.abs(asked - reached).reshape(*cohort.samples.shape, -1)
        means, negligible = errors.mean(axis=1), (0.05 + cohort.rests[targets]) * asked.std(axis=0)
        shares = (means + negligible) / (usual(means, trust) + negligible)
        by_column = excess_of(np.log(shares), trust, 0.2)
        columns = by_column.argmax(axis=1)

        def describe(number: int) -> str:
            column = columns[number]
            return (
                f"{cohort.action_name(targets[column])} stays {means[number, column]:.3g} from its target on average, "
                f"where {usual(means, trust)[column]:.3g} is usual."
            )

        excess = excess_of(by_column.max(axis=1), trust, 0.8)
        values = shares[np.arange(len(cohort)), columns]
        return Measurement("tracking_error", values, excess, _worst_steps(cohort, errors, columns), describe)


def _worst_steps(cohort: Cohort, errors: Values, columns: Integers) -> Integers:
    episodes = np.arange(len(cohort))
    steps: Integers = cohort.samples[episodes, errors[episodes, :, columns].argmax(axis=1)]
    return steps


def _idling(cohort: Cohort) -> tuple[Levels, Integers, Integers]:
    """Return each episode's share of steps without motion, and the start and length of its longest pause."""
    shares, firsts, longest = np.zeros(len(cohort)), np.zeros(len(cohort), int), np.zeros(len(cohort), int)
    for number, (is_still, episode) in enumerate(zip(_still_flags(cohort), cohort.episodes, strict=True)):
        if len(runs := runs_of(is_still & episode.valid)):
            lengths = runs[:, 1] - runs[:, 0]
            shares[number] = lengths.sum() / episode.valid.sum()
            firsts[number], longest[number] = runs[lengths.argmax(), 0], lengths.max()
    return shares, firsts, longest


def _still_flags(cohort: Cohort) -> list[Flags]:
    if len(cohort) < FEWEST_EPISODES:  # there is no usual speed
        return [still_steps(*_with_gaps(episode), episode.rate_hz) for episode in cohort.episodes]
    values = cohort.state if cohort.state.size else cohort.action
    span = int(np.clip(round(0.15 * cohort.rate_hz), 1, max(1, np.median(cohort.lengths) // 20)))
    steps, starts = np.repeat(cohort.lengths, cohort.lengths), np.repeat(cohort.starts, cohort.lengths)
    spans = np.minimum(span, steps - 1)
    rows = np.minimum(np.arange(len(values)), starts + steps - 1 - spans)
    speeds = np.abs(values[rows + spans] - values[rows]).max(axis=1, initial=0)
    usual_speed = np.median(np.quantile(speeds[cohort.rows()], 0.75, axis=1))
    return np.split(speeds <= _STILL * usual_speed, cohort.starts[1:])


def _with_gaps(episode: Demonstration) -> tuple[Values, Values]:
    state, action = (np.where(episode.valid[:, None], values, np.nan) for values in (episode.state, episode.action))
    return state, action
