"""Action follow-through, state prediction and revisit consistency, of predicted traces against recorded ones."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.programs.spec import GameSchema
from egodata_assets.core.records.feedback import Metric
from egodata_assets.reports.feedback.statistics import Numbers

NAMES: tuple[Literal["action_follow_through", "state_prediction", "revisit_consistency"], ...] = (
    "action_follow_through",
    "state_prediction",
    "revisit_consistency",
)
_NEAR = 0.02  # of a field's range, where nobody says how near the same place is
_AWAY = 3  # times that


@dataclass(frozen=True)
class Trace:
    """One episode. Every array has a value for each frame, and NaN where there is none. Text is numbered."""

    recorded: Mapping[str, Numbers]
    predicted: Mapping[str, Numbers]  # its first frame is given, and so is the recorded one
    pressed: Mapping[str, NDArray[np.bool_]]  # by control or command


def unverified(why: str) -> list[Metric]:
    return [Metric(name=name, measure="", unverified=why) for name in NAMES]


def follow_through(
    traces: Sequence[Trace], fields: Sequence[str], texts: set[str], game: GameSchema, ticks_per_step: int
) -> Metric:
    """Where an action is followed by a change, whether the prediction changes the same way. Text must change to it."""
    causes: dict[str, str | None] = {key: cause for key, cause in game.effects.items() if key in fields}
    what = ", ".join(f"{key} after {cause}" for key, cause in causes.items()) or f"{', '.join(fields)} after any action"
    reach = max(1, math.ceil(game.effect_ticks / ticks_per_step)) if causes else 1
    causes = causes or dict.fromkeys(fields)

    def tally(trace: Trace) -> Iterator[tuple[float, float]]:
        for key, cause in causes.items():
            recorded, predicted = trace.recorded[key], trace.predicted[key]
            pressed = [each for name, each in trace.pressed.items() if cause in (None, name)]
            for frame in np.flatnonzero(np.any(pressed, axis=0)).tolist() if pressed else ():
                # An effect may show on the action's own frame, so the change is from the frame before.
                before, after = max(frame - 1, 0), min(frame + reach, len(recorded) - 1)
                change, guessed = recorded[after] - recorded[before], predicted[after] - predicted[before]
                if change and not np.isnan(change):
                    is_followed = (
                        bool(guessed) and predicted[after] == recorded[after] if key in texts else guessed * change > 0
                    )
                    yield np.nan if np.isnan(guessed) else float(is_followed), 0

    about = {"name": NAMES[0], "measure": f"share of changes in {what} that it follows"}
    return _metric(about, map(tally, traces), "No action in the set is followed by a change of state.", wrong=0)


def state_prediction(traces: Sequence[Trace], key: str, is_text: bool) -> Metric:
    def tally(trace: Trace) -> Iterator[tuple[float, float]]:
        recorded, predicted = trace.recorded[key], trace.predicted[key]
        frames = np.flatnonzero(~np.isnan(recorded))
        if len(frames):
            errors = np.abs([predicted, np.full(len(recorded), recorded[frames[0]])] - recorded)[:, frames[frames > 0]]
            yield from zip(*(np.sign(errors) if is_text else errors), strict=True)

    measure = "share of frames that are wrong" if is_text else "mean absolute error"
    about = {"name": NAMES[1], "field": key, "measure": measure}
    return _metric(about, map(tally, traces), "No frame after an episode's first has it.", wrong=1 if is_text else None)


def revisit_consistency(traces: Sequence[Trace], place: Sequence[str], within: float | None) -> Metric:
    """Where the recording comes back to a place, whether the prediction has left it and comes back to its own."""
    if not place:
        return Metric(name=NAMES[2], measure="", unverified="No field is a number. Name a place's under `place`.")
    seen = np.concatenate([np.column_stack([each.recorded[key] for key in place]) for each in traces])
    ranges = np.fmax.reduce(seen) - np.fmin.reduce(seen)
    near = np.full(len(place), within) if within else np.where(ranges > 0, ranges * _NEAR, 1)

    def tally(trace: Trace) -> Iterator[tuple[float, float]]:
        recorded, predicted = (
            np.column_stack([of[key] for key in place]) / near for of in (trace.recorded, trace.predicted)
        )
        for first, farthest, back in _revisits(recorded):
            left = np.abs(predicted[farthest] - predicted[first]).max()
            slip = np.abs(predicted[back] - predicted[first] - recorded[back] + recorded[first]).max()
            yield np.nan if np.isnan(left + slip) else float(left > 1 and slip <= 1), 0

    nearness = f"{within:g}" if within else f"{_NEAR:.0%} of their range"
    about = {
        "name": NAMES[2],
        "measure": f"share of returns that it makes too, by {', '.join(place)} within {nearness}",
    }
    return _metric(about, map(tally, traces), "No episode comes back to a place that it has left.", wrong=0)


def _revisits(points: Numbers) -> Iterator[tuple[int, int, int]]:
    """The frames of a place's first visit, of the farthest from it since the last, and of a return. Near is 1."""
    places, reach, farthest = np.zeros(0, int), np.zeros(0), np.zeros(0, int)
    for frame in np.flatnonzero(~np.isnan(points).any(axis=1)):
        distances = np.abs(points[places] - points[frame]).max(axis=1)
        is_near = distances <= 1
        if len(again := np.flatnonzero(is_near & (reach > _AWAY))):
            nearest = again[distances[again].argmin()]
            yield int(places[nearest]), int(farthest[nearest]), int(frame)
        farthest = np.where(is_near | (distances > reach), frame, farthest)
        reach = np.where(is_near, 0, np.maximum(reach, distances))
        if not is_near.any():
            places, reach, farthest = np.append(places, frame), np.append(reach, 0), np.append(farthest, frame)


def _metric(
    about: dict[str, Any], episodes: Iterator[Iterator[tuple[float, float]]], why_none: str, *, wrong: int | None
) -> Metric:
    """In a share, what is missing scores `wrong`. An error has no such value, and is of the frames that were given."""
    pairs = [np.array(list(each), float).reshape(-1, 2) for each in episodes]
    population, missing = sum(map(len, pairs)), sum(int(np.isnan(each[:, 0]).sum()) for each in pairs)
    if missing == population:
        why = "All its predictions are missing." if population else why_none
        return Metric(**about, population=population, missing=missing, unverified=why)
    scored = [each[~np.isnan(each[:, 0])] if wrong is None else np.nan_to_num(each, nan=wrong) for each in pairs]
    value, baseline = np.concatenate(scored).mean(axis=0)
    by_episode = tuple(float(each[:, 0].mean()) if len(each) else None for each in scored)
    return Metric(
        **about, value=value, baseline=baseline, population=population, missing=missing, by_episode=by_episode
    )
