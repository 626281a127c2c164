"""Scores predicted traces against recorded ones: action follow-through, state prediction, revisit consistency."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.programs.game import GameSchema
from egodata_assets.core.records.feedback import Metric
from egodata_assets.reports.feedback.statistics import Numbers

NAMES: tuple[Literal["action_follow_through", "state_prediction", "revisit_consistency"], ...] = (
    "action_follow_through",
    "state_prediction",
    "revisit_consistency",
)
_DEFAULT_RADIUS = 0.02  # as a share of a field's range, if the run gives no `within`
_LEFT_RADII = 3  # a place counts as left beyond this many radii


@dataclass(frozen=True)
class Trace:
    """One episode's recorded and predicted state.

    Every array has a value for each frame, or NaN where there is none. Text values are replaced by numbers.
    """

    recorded: Mapping[str, Numbers]
    predicted: Mapping[str, Numbers]  # the first frame is copied from the recording
    pressed: Mapping[str, NDArray[np.bool_]]  # by control or command


def unverified(reason: str) -> list[Metric]:
    """Return all three metrics as unverified, for one reason."""
    return [Metric(name=name, measure="", unverified=reason) for name in NAMES]


def follow_through(
    traces: Sequence[Trace], fields: Sequence[str], text_fields: set[str], game: GameSchema, ticks_per_step: int
) -> Metric:
    """Measure how often the prediction follows a change of state that comes after an action.

    A number must move in the same direction, and text must change to the same value.
    """
    causes: dict[str, str | None] = {key: cause for key, cause in game.effects.items() if key in fields}
    what = ", ".join(f"{key} after {cause}" for key, cause in causes.items()) or f"{', '.join(fields)} after any action"
    horizon = max(1, math.ceil(game.effect_ticks / ticks_per_step)) if causes else 1
    causes = causes or dict.fromkeys(fields)

    def scores(trace: Trace) -> Iterator[tuple[float, float]]:
        for key, cause in causes.items():
            recorded, predicted = trace.recorded[key], trace.predicted[key]
            pressed = [mask for name, mask in trace.pressed.items() if cause in (None, name)]
            for frame in np.flatnonzero(np.any(pressed, axis=0)).tolist() if pressed else ():
                # An effect may show on the action's own frame, so the change is from the frame before.
                before, after = max(frame - 1, 0), min(frame + horizon, len(recorded) - 1)
                change, predicted_change = recorded[after] - recorded[before], predicted[after] - predicted[before]
                if change and not np.isnan(change):
                    is_followed = (
                        bool(predicted_change) and predicted[after] == recorded[after]
                        if key in text_fields
                        else predicted_change * change > 0
                    )
                    yield np.nan if np.isnan(predicted_change) else float(is_followed), 0

    fields_of_metric = {"name": NAMES[0], "measure": f"share of changes in {what} that it follows"}
    return _metric(
        fields_of_metric, map(scores, traces), "No action in the set is followed by a change of state.", missing_score=0
    )


def state_prediction(traces: Sequence[Trace], key: str, is_text: bool) -> Metric:
    """Measure one field's error, against a baseline that repeats the first recorded value."""

    def scores(trace: Trace) -> Iterator[tuple[float, float]]:
        recorded, predicted = trace.recorded[key], trace.predicted[key]
        frames = np.flatnonzero(~np.isnan(recorded))
        if len(frames):
            errors = np.abs([predicted, np.full(len(recorded), recorded[frames[0]])] - recorded)[:, frames[frames > 0]]
            yield from zip(*(np.sign(errors) if is_text else errors), strict=True)

    measure = "share of frames that are wrong" if is_text else "mean absolute error"
    fields_of_metric = {"name": NAMES[1], "field": key, "measure": measure}
    return _metric(
        fields_of_metric,
        map(scores, traces),
        "No frame after an episode's first has it.",
        missing_score=1 if is_text else None,
    )


def revisit_consistency(traces: Sequence[Trace], place: Sequence[str], within: float | None) -> Metric:
    """Measure how often the prediction also leaves a place and returns to it when the recording does."""
    if not place:
        return Metric(
            name=NAMES[2], measure="", unverified="No field is a number. List the position fields under `place`."
        )
    positions = np.concatenate([np.column_stack([trace.recorded[key] for key in place]) for trace in traces])
    ranges = np.fmax.reduce(positions) - np.fmin.reduce(positions)
    radius = np.full(len(place), within) if within else np.where(ranges > 0, ranges * _DEFAULT_RADIUS, 1)

    def scores(trace: Trace) -> Iterator[tuple[float, float]]:
        recorded, predicted = (
            np.column_stack([states[key] for key in place]) / radius for states in (trace.recorded, trace.predicted)
        )
        for first, farthest, back in _revisits(recorded):
            departure = np.abs(predicted[farthest] - predicted[first]).max()
            drift = np.abs(predicted[back] - predicted[first] - recorded[back] + recorded[first]).max()
            yield np.nan if np.isnan(departure + drift) else float(departure > 1 and drift <= 1), 0

    tolerance = f"{within:g}" if within else f"{_DEFAULT_RADIUS:.0%} of their range"
    fields_of_metric = {
        "name": NAMES[2],
        "measure": f"share of returns that it makes too, by {', '.join(place)} within {tolerance}",
    }
    return _metric(
        fields_of_metric, map(scores, traces), "No episode comes back to a place that it has left.", missing_score=0
    )


def _revisits(points: Numbers) -> Iterator[tuple[int, int, int]]:
    """Yield the frames (first visit, farthest point since the last visit, return). Points are in units of radius."""
    places, max_distances, farthest = np.zeros(0, int), np.zeros(0), np.zeros(0, int)
    for frame in np.flatnonzero(~np.isnan(points).any(axis=1)):
        distances = np.abs(points[places] - points[frame]).max(axis=1)
        is_near = distances <= 1
        if len(revisited := np.flatnonzero(is_near & (max_distances > _LEFT_RADII))):
            nearest = revisited[distances[revisited].argmin()]
            yield int(places[nearest]), int(farthest[nearest]), int(frame)
        farthest = np.where(is_near | (distances > max_distances), frame, farthest)
        max_distances = np.where(is_near, 0, np.maximum(max_distances, distances))
        if not is_near.any():
            places, max_distances, farthest = (
                np.append(places, frame),
                np.append(max_distances, 0),
                np.append(farthest, frame),
            )


def _metric(
    fields_of_metric: dict[str, Any],
    episodes: Iterator[Iterator[tuple[float, float]]],
    empty_reason: str,
    *,
    missing_score: int | None,
) -> Metric:
    """Average (score, baseline) pairs. A missing prediction scores `missing_score`, or is skipped if that is None."""
    pairs = [np.array(list(episode), float).reshape(-1, 2) for episode in episodes]
    population, missing = sum(map(len, pairs)), sum(int(np.isnan(pair[:, 0]).sum()) for pair in pairs)
    if missing == population:
        reason = "All its predictions are missing." if population else empty_reason
        return Metric(**fields_of_metric, population=population, missing=missing, unverified=reason)
    scored = [
        pair[~np.isnan(pair[:, 0])] if missing_score is None else np.nan_to_num(pair, nan=missing_score)
        for pair in pairs
    ]
    value, baseline = np.concatenate(scored).mean(axis=0)
    by_episode = tuple(float(episode_scores[:, 0].mean()) if len(episode_scores) else None for episode_scores in scored)
    return Metric(
        **fields_of_metric,
        value=value,
        baseline=baseline,
        population=population,
        missing=missing,
        by_episode=by_episode,
    )
