"""Reads a model's predicted traces, and scores them against the recorded state and actions of a frozen set."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from pydantic import PositiveFloat, model_validator

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.features import NO_COMMAND
from egodata_assets.core.errors import BadDataError, nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.game import GameSchema
from egodata_assets.core.records.feedback import Metric
from egodata_assets.core.records.release import EvaluationSet, Plan, ReleasedEpisode
from egodata_assets.core.records.timeline import View
from egodata_assets.core.records.user_input import Listed, UserInput
from egodata_assets.release import versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports.feedback import metrics
from egodata_assets.reports.feedback.metrics import Trace
from egodata_assets.reports.feedback.sheets import json_lines
from egodata_assets.sources.readers.game_session import ACTIONS
from egodata_assets.sources.readers.rows import leaves

type Values = dict[str, Any]

_STATE_LOG = "state"
_POSITION_FIELD = re.compile(r"(?i)(.*[._])?(pos|pose|position|location|[xyz])([._]|$)")


class Predictions(UserInput):
    """The `predictions` entry of a run's file."""

    path: str
    fields: Listed = ()  # the fields to score; by default all that the set records
    place: Listed = ()  # the player's position fields; by default guessed from their names
    within: PositiveFloat | None = None  # the radius of one place, in the unit of those fields

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str) else values


@dataclass(frozen=True)
class _Recorded:
    states: list[Values]  # each of these lists has one entry per frame
    pressed: list[set[str]]
    ticks: list[int]


def score(lake: Lake, frozen: EvaluationSet, options: Predictions, name: str, data: bytes) -> list[Metric]:
    """Compute the game metrics for `data`, the JSON lines of the predictions file `name`."""
    if lake.store.entry((release := ReleaseName.parse(frozen.release)).erasure):
        return metrics.unverified(f"{release}, which holds the frozen set, was erased.")
    contents = versions.load(lake, release).record.result
    game, plan = GameSchema.model_validate(contents.spec["game"]), contents.plan
    episodes = {episode.id: episode for episode in plan.episodes}
    recorded = {episode: _recorded(lake, plan, episodes[episode], game) for episode in frozen.episodes}
    is_text: dict[str, bool] = {}  # by field
    for key, value in (pair for recording in recorded.values() for state in recording.states for pair in state.items()):
        is_text[key] = is_text.get(key, False) or isinstance(value, str)
    if not is_text:
        return metrics.unverified(f"The episodes of {frozen.name} have no recorded state to compare with.")
    predicted = _read_predictions(name, data, recorded, is_text, frozen.name)
    fields = _expand_fields(options.fields, is_text, "fields") or list(is_text)
    numeric = {key: False for key in is_text if not is_text[key]}
    numeric_fields = [key for key in fields if key in numeric]
    place = (
        _expand_fields(options.place, numeric, "place")
        or list(filter(_POSITION_FIELD.match, numeric_fields))
        or numeric_fields
    )
    traces = [
        _trace(recorded[episode_id], predicted[episode_id], {key: is_text[key] for key in (*fields, *place)})
        for episode_id in recorded
    ]
    return [
        metrics.follow_through(
            traces, fields, {key for key in fields if is_text[key]}, game, plan.layout.ticks_per_step
        ),
        *(metrics.state_prediction(traces, key, is_text[key]) for key in fields),
        metrics.revisit_consistency(traces, place, options.within),
    ]


def _expand_fields(names: Sequence[str], known: Mapping[str, bool], option: str) -> list[str]:
    matches = {name: [key for key in known if f"{key}.".startswith(f"{name}.")] for name in names}
    for name in (name for name in names if not matches[name]):
        raise BadDataError(
            f"`predictions.{option}` has the unknown field `{name}`. Choose from: {some_of(known, 20) or 'nothing'}."
        )
    return list(dict.fromkeys(key for keys in matches.values() for key in keys))


def _recorded(lake: Lake, plan: Plan, episode: ReleasedEpisode, game: GameSchema) -> _Recorded:
    view = lake.pinned(plan.pinned[episode.capture].view, View)
    steps = pq.read_table(lake.payload(view, views.TABLE)).slice(episode.first_step, episode.frames)

    def log(stream: str) -> Iterator[tuple[int, Values]]:
        """Yield each row of a log, with the frame that it falls in."""
        if (file := view.result.tables.get(stream)) and "row" in (
            table := pq.read_table(lake.payload(view, file))
        ).schema.names:
            for step, text in zip(table["step"].to_pylist(), table["row"].to_pylist(), strict=True):
                if 0 <= step - episode.first_step < episode.frames:
                    yield step - episode.first_step, dict(leaves(json.loads(text)))

    def feature(key: str) -> list[Values]:
        names, rows = (
            view.result.features[key].names,
            zip(*(steps[n].to_pylist() for n in (key, f"valid.{key}")), strict=True),
        )
        return [dict(zip(names, values, strict=True)) if is_valid else {} for values, is_valid in rows]

    ticks = steps[views.TICK].to_pylist() if views.TICK in steps.column_names else []
    states = feature(STATE) if STATE in view.result.features else [{} for _ in range(episode.frames)]
    for frame, row in log(_STATE_LOG) if STATE not in view.result.features else ():
        if row.pop(game.tick) == ticks[frame]:
            states[frame] = {key: value for key, value in row.items() if _is_a_value(value)}
    pressed = [set[str]() for _ in states]
    controls = view.result.features[ACTION].names if ACTION in view.result.features else ()
    for frame, row in log(ACTIONS):  # every tick, so that no press between two frames is lost
        command = row.pop(game.command, None)
        pressed[frame] |= {key for key, value in row.items() if value and key in (*controls, *game.effects.values())}
        pressed[frame] |= {str(command)} if command not in (None, "", NO_COMMAND) else set()
    for frame, row in enumerate(feature(ACTION) if controls and not ticks else ()):
        pressed[frame] |= {key for key, value in row.items() if value}
    return _Recorded(states, pressed, ticks)


def _is_a_value(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e100)


def _as_integer(value: object) -> int | None:
    """Return a whole number as an int, else None. A table that went through pandas may have 12.0 for 12."""
    return int(value) if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0 else None


def _read_predictions(
    name: str, data: bytes, recorded: Mapping[str, _Recorded], is_text: Mapping[str, bool], frozen: str
) -> dict[str, dict[int, Values]]:
    predicted: dict[str, dict[int, Values]] = {episode_id: {} for episode_id in recorded}
    frames = {
        episode: {tick: frame for frame, tick in enumerate(recording.ticks)} for episode, recording in recorded.items()
    }
    for line, row in json_lines(name, data):
        place, episode = f"{name}, line {line}", str(row.get("episode"))
        if episode not in recorded:
            raise BadDataError(f"{place}: `episode` is {row.get('episode')!r}. {frozen} has {some_of(recorded)}.")
        count, tick = len(recorded[episode].states), _as_integer(row.get("tick"))
        frame = _as_integer(row.get("frame", None if tick is None else frames[episode].get(tick)))
        if frame is None or not 0 <= frame < count:
            raise BadDataError(f"{place}: give a `frame` from 0 to {count - 1}, or the `tick` of one of those.")
        if frame in predicted[episode]:
            raise BadDataError(f"{place}: frame {frame} of {episode} is predicted twice. Keep one.")
        if not isinstance(row.get("state"), dict):
            raise BadDataError(f'{place}: `state` must hold the predicted fields, as in {{"health": 80}}.')
        values = {key: value for key, value in leaves(row["state"]) if value is not None}
        for key, value in values.items():
            if key not in is_text:
                raise BadDataError(f"{place}: the set records no `{key}`. The nearest is `{nearest(key, is_text)}`.")
            if isinstance(value, str) and not is_text[key]:
                raise BadDataError(f"{place}: `{key}` is the text {value[:40]!r}. Write a number, as is recorded.")
        predicted[episode][frame] = {key: value for key, value in values.items() if _is_a_value(value)}
    return predicted


def _trace(recorded: _Recorded, predicted: Mapping[int, Values], is_text: Mapping[str, bool]) -> Trace:
    numbers: dict[object, int] = {}

    def columns(states: Sequence[Values]) -> dict[str, Any]:
        def number(state: Values, key: str) -> float:
            if key not in state:
                return math.nan
            return numbers.setdefault(state[key], len(numbers)) if is_text[key] else float(state[key])

        return {key: np.array([number(state, key) for state in states], float) for key in is_text}

    predicted_states = [recorded.states[0], *(predicted.get(frame, {}) for frame in range(1, len(recorded.states)))]
    pressed = {
        name: np.array([name in controls for controls in recorded.pressed]) for name in set().union(*recorded.pressed)
    }
    return Trace(columns(recorded.states), columns(predicted_states), pressed)
