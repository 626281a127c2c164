"""An episode's states and actions as arrays, which is all that scoring needs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.arrays import Flags
from egodata_assets.core.records.state import Course, Episode
from egodata_assets.core.records.time import Grid, to_s
from egodata_assets.core.records.timeline import ACTION, STATE, Feature
from egodata_assets.core.units import factor_between

if TYPE_CHECKING:
    import pyarrow as pa

_MAX_OBSERVATION_VALUES = 256  # a wider one is a point cloud or an embedding, and would drown the joints


@dataclass(frozen=True)
class Demonstration:
    """One episode, with a row for each step. Without a state or an action, that array has no columns."""

    id: str
    capture: str
    task: str | None
    robot: str | None  # only episodes with the same robot, names and rate are compared
    rate_hz: float
    start_s: float  # of its first step, on the capture's master clock
    state: NDArray[np.float32]
    action: NDArray[np.float32]
    valid: Flags  # the steps at which both were measured
    state_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    course: Course = "unknown"
    units: tuple[str | None, ...] = ()  # as declared for the state's values and then the action's, if any is

    @property
    def steps(self) -> int:
        """Return its number of steps."""
        return len(self.valid)


def scored_keys(features: Mapping[str, Feature]) -> list[str]:
    """Return the keys of the features that scoring reads: the state, the other observations and the action."""
    others = (
        key
        for key in sorted(features)
        if key.startswith("observation.") and key != STATE and len(features[key].names) <= _MAX_OBSERVATION_VALUES
    )
    return [key for key in (STATE, *others, ACTION) if key in features]


def demonstrations_of(
    grid: Grid,
    features: Mapping[str, Feature],
    steps: "pa.Table",
    episodes: Iterable[Episode],
    capture: str,
    robot: str | None,
) -> list[Demonstration]:
    """Cut episodes out of a view's table, of which only `scored_keys` and their masks are read.

    Other observations follow the state, named `KEY.NAME`. Where one is masked it keeps its last value, so that a slow
    sensor or a lost track does not mask the joints.
    """
    keys = scored_keys(features)
    masks: dict[str, Flags] = {key: steps[f"valid.{key}"].to_numpy() for key in keys}
    names, values = dict[str, tuple[str, ...]](), dict[str, NDArray[np.float32]]()
    units = list[str | None]()
    for key in keys:
        names[key], values[key] = _numbers(features[key], steps[key])
        units += map(features[key].units.get, names[key])
        if key not in (STATE, ACTION):
            names[key], values[key] = tuple(f"{key}.{name}" for name in names[key]), _filled(values[key], masks[key])
    observed, empty = [key for key in keys if key != ACTION], np.zeros((len(steps), 0), np.float32)
    state, action = np.hstack([empty, *(values[key] for key in observed)]), values.get(ACTION, empty)
    if required := [masks[key] for key in (STATE, ACTION) if key in masks]:
        valid = np.all(required, axis=0)
    else:
        valid = np.any([np.zeros(len(steps), bool), *masks.values()], axis=0)
    return [
        Demonstration(
            id=episode.id,
            capture=capture,
            task=episode.task,
            robot=robot,
            rate_hz=float(grid.rate_hz),
            start_s=to_s(grid.time_ns(episode.first_step)),
            state=state[span].copy(),  # so that the rest of a long take is freed
            action=action[span].copy(),
            valid=valid[span].copy(),
            state_names=tuple(name for key in observed for name in names[key]),
            action_names=names.get(ACTION, ()),
            course=episode.course,
            units=tuple(units) if any(units) else (),
        )
        for episode in episodes
        for span in [slice(episode.first_step, episode.first_step + episode.steps)]
    ]


def in_common_units(demonstrations: Sequence[Demonstration]) -> list[Demonstration]:
    """Convert each value that is declared in several units to the commonest, as a release does."""
    declared = defaultdict[tuple[tuple[str, ...], ...], Counter[tuple[str | None, ...]]](Counter)
    for each in (each for each in demonstrations if each.units):
        declared[each.state_names, each.action_names][each.units] += 1

    def converted(each: Demonstration) -> Demonstration:
        common = declared[each.state_names, each.action_names].most_common(1)[0][0] if each.units else ()
        if common == each.units:
            return each
        factors = np.array([factor_between(*pair) or 1 for pair in zip(each.units, common, strict=True)], np.float32)
        of_state, of_action = np.split(factors, [len(each.state_names)])
        return replace(each, state=each.state * of_state, action=each.action * of_action, units=common)

    return list(map(converted, demonstrations))


def _numbers(feature: Feature, column: "pa.ChunkedArray") -> tuple[tuple[str, ...], NDArray[np.float32]]:
    """Return a feature's names and values, without a command's index, which means another thing in each capture."""
    values = column.combine_chunks().flatten().to_numpy().reshape(len(column), len(feature.names))
    if not feature.command_names:
        return feature.names, values
    is_number = [name not in feature.command_names for name in feature.names]
    return tuple(name for name in feature.names if name not in feature.command_names), values[:, is_number]


def _filled(values: NDArray[np.float32], valid: Flags) -> NDArray[np.float32]:
    """Replace each masked row with the last valid one, or before that with the first."""
    return values[np.maximum.accumulate(np.where(valid, np.arange(len(valid)), valid.argmax()))]
