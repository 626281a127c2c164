"""Measures that come from predicting an episode's actions with a model of the other episodes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from egodata_assets.core.arrays import Integers, Levels
from egodata_assets.curation.scoring.cohort import SAMPLES, Cohort, Values
from egodata_assets.curation.scoring.measurements import Measurement, excess_of, usual
from egodata_assets.curation.scoring.regression import Fit, fit_without_each

_CENTRES = 192
_WINDOW = (-1, 0, 1, 2, 4)  # steps around an action, in which a robot answers it
_MOST_COLUMNS = 64  # of a state. A wider one is reduced to its main directions.


class PeerPolicy:
    """A kernel regression from the state to the action.

    Each fit learns from its own gradients which directions of the state matter, such as the way from the hand to the
    object. The next fit measures likeness along those, so that a new place for the object is still a like state.
    """

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, self._moves = cohort, cohort.moves[cohort.rows()]
        self._states = (cohort.state[cohort.rows()] @ _main_directions(cohort)).reshape(len(cohort) * SAMPLES, -1)
        self._metric = np.eye(self._states.shape[1], dtype=np.float32)

    def disagreement(self, trust: Levels) -> Measurement:
        """Measure how far each episode's actions are from what the trusted others do in like states."""
        cohort = self._cohort
        errors = _Errors(cohort, self._fit(trust), trust, for_doubt=1)

        def describe(number: int) -> str:
            return (
                f"Its actions differ from the other episodes' in like states, {errors.sizes(number)} "
                f"in {cohort.action_name(errors.columns[number])}."
            )

        return Measurement(
            "action_disagreement", errors.ratios, errors.excess, errors.steps, describe, errors.lasting_excess
        )

    def _fit(self, trust: Levels) -> Fit:
        chance = np.repeat(trust, SAMPLES)
        count = min(_CENTRES, len(chance) // 3)
        chosen = np.random.default_rng(0).choice(len(chance), count, replace=False, p=chance / chance.sum())
        states = self._states @ self._metric
        centres, squares = states[chosen], np.square(states).sum(axis=1)
        distances = np.sqrt(np.maximum(squares[:, None] + squares[chosen] - 2 * states @ centres.T, 1e-6))
        reach = distances[chosen].mean()
        likeness = np.exp(distances / -reach)
        features = np.column_stack([likeness - likeness[chosen].mean(axis=0), np.ones(len(states), np.float32)])
        fit = fit_without_each(features.reshape(len(trust), SAMPLES, -1), self._moves, trust, ridge=0.01)
        slopes = likeness[chosen] / np.maximum(distances[chosen], 0.05 * reach)
        np.fill_diagonal(slopes, 0)
        gradients = [(slopes * each) @ centres - (slopes @ each)[:, None] * centres for each in fit.coefficients[:-1].T]
        stacked = (np.concatenate(gradients) @ self._metric.T).astype(np.float64)
        strengths, directions = np.linalg.eigh(stacked.T @ stacked)
        if strengths.max() > 0:
            strengths = strengths.clip(0) / strengths.max()
            self._metric = (directions * np.sqrt(strengths + 0.03 * strengths.mean())).astype(np.float32)
        # The fit cannot know how unlike every other episode's a state is, so add that to its doubt.
        owners = np.arange(len(states)) // SAMPLES
        nearest = np.where(owners[:, None] == owners[chosen], np.inf, distances).min(axis=1).reshape(len(trust), -1)
        strangeness = nearest / usual(np.median(nearest, axis=1), trust)
        return replace(fit, doubt=fit.doubt + 3 * (strangeness - 1).clip(0, 8).astype(np.float32))


class PeerDynamics:
    """A linear regression from how the state changed to the action that was sent, which no task changes."""

    def __init__(self, cohort: Cohort) -> None:
        self._cohort, directions = cohort, _main_directions(cohort)
        stride = max(1, round(cohort.rate_hz / 100))
        states = {offset: cohort.state[cohort.rows(offset * stride)] @ directions for offset in _WINDOW}
        changes = np.concatenate([states[later] - states[earlier] for earlier, later in pairwise(_WINDOW)], axis=2)
        changes = (changes / (changes.std(axis=(0, 1)) + 1e-6)).clip(-6, 6)
        self._features = np.concatenate([changes, states[0], np.ones_like(changes[..., :1])], axis=2)

    def mismatch(self, trust: Levels) -> Measurement:
        """Measure how badly each episode's actions explain its next states."""
        cohort = self._cohort
        fit = fit_without_each(self._features, cohort.moves[cohort.rows()], trust, ridge=0.0005)
        errors = _Errors(cohort, fit, trust, for_doubt=0.7)

        def describe(number: int) -> str:
            return (
                f"Its actions do not explain how the robot moved: they are off {errors.sizes(number)} "
                f"in {cohort.action_name(errors.columns[number])}. Look for lag, noise or a stuck joint."
            )

        return Measurement(
            "dynamics_error", errors.ratios, errors.excess, errors.steps, describe, errors.lasting_excess
        )


class _Errors:
    """A fit's errors by episode, over all columns and in the worst one."""

    def __init__(self, cohort: Cohort, fit: Fit, trust: Levels, for_doubt: float) -> None:
        # An error where few others have been says little, and a rare state is no fault.
        errors = np.abs(fit.errors) / (1 + fit.doubt[..., None]) ** (for_doubt / 2)
        means = errors.mean(axis=1) + 0.04 + cohort.rests
        self._by_column: Levels = means / usual(means, trust)
        overall = self._by_column.mean(axis=1)
        self.ratios: Levels = overall / usual(overall, trust)
        column_excess = excess_of(np.log(self._by_column), trust, 0.25)
        self.columns: Integers = column_excess.argmax(axis=1)
        self.excess = np.maximum(
            excess_of(np.log(overall), trust, 0.12), excess_of(column_excess.max(axis=1), trust, 0.8)
        )
        medians = np.quantile((errors / usual(means, trust)).mean(axis=2), 0.4, axis=1) + 0.05
        self.lasting_excess = excess_of(np.log(medians), trust, 0.15)
        worst = errors[np.arange(len(cohort)), :, self.columns]
        around = worst[:, :-2] + worst[:, 1:-1] + worst[:, 2:]
        self.steps: Integers = cohort.samples[np.arange(len(cohort)), around.argmax(axis=1) + 1]

    def sizes(self, number: int) -> str:
        return f"by {self._by_column[number, self.columns[number]]:.1f} times the usual"


def _main_directions(cohort: Cohort) -> Values:
    width = cohort.state.shape[1]
    if width <= _MOST_COLUMNS:
        return np.eye(width, dtype=np.float32)
    sampled = cohort.state[cohort.rows().ravel()]
    directions: Values = np.linalg.eigh(np.cov(sampled.T))[1][:, -_MOST_COLUMNS:].astype(np.float32)
    return directions
