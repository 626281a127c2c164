"""Works out from the motion which value of a robot's state each value of its action drives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from egodata_assets.core.arrays import Levels

GRIPPER = re.compile(r"grip|finger|thumb|jaw|claw|pinky|hand_?(ring|middle|index)", re.IGNORECASE)
_LONGEST_LATENCY_S, _MAX_LAGS, _MAX_ROWS = 1.0, 12, 4000
UNCHANGED = 0.002  # of a range. A coarse reading may have a little noise on top.
_FOLLOWS, _DRIVES = 0.8, 0.6  # the least correlation of a position with its target, and of a speed with its command


@dataclass(frozen=True)
class Pair:
    """A column of the action, and the column of the state that it drives."""

    action: int
    state: int
    lag: int  # how many steps the state is behind
    gain: float | None = None  # the state's change in a step for each unit of an increment or speed; None for a target


def despiked(values: Levels) -> Levels:
    """Return each column's running median, which drops excursions of up to three samples."""
    padded = np.pad(values, ((3, 3), (0, 0)), mode="reflect")
    return np.sort(sliding_window_view(padded, 7, axis=0), axis=-1)[..., 3]


def usual_range(ranges: Levels) -> float:
    """Return how far a column that takes part in the motion travels, from the ranges of all columns."""
    moving = np.sort(ranges[ranges > 0])
    return float(moving[(3 * len(moving) - 1) // 4]) if len(moving) else 0.0


def moves_in_steps(values: Levels) -> bool:
    """Return whether a column changes only now and then while it moves, as a slow or coarse encoder's does."""
    changes = np.abs(np.diff(values)) > UNCHANGED * np.ptp(values)
    return bool((changes[:-1] & ~changes[1:]).sum() > 0.6 * changes.sum())


def pairs_of(
    action: Levels, state: Levels, action_names: Sequence[str], state_names: Sequence[str], period_s: float
) -> list[Pair]:
    """Pair the columns of an action and a state that are sampled together. A column with no clear partner has none."""
    stride = -(-len(action) // _MAX_ROWS)
    commands, positions = despiked(action)[::stride], despiked(state)[::stride]
    longest = min(int(_LONGEST_LATENCY_S / period_s / stride), len(commands) // 4)
    lags = np.unique(np.linspace(0, longest, _MAX_LAGS).round().astype(int))
    ranges = np.ptp(commands, axis=0)
    correlations = np.array([_correlations(commands[: len(commands) - lag], positions[lag:]) for lag in lags])
    apart = np.abs(commands.mean(axis=0)[:, None] - positions.mean(axis=0))
    spreads = positions.std(axis=0) / np.maximum(commands.std(axis=0), 1e-12)[:, None]
    is_alike = (apart <= 0.5 * ranges[:, None]) & (spreads > 0.5) & (spreads < 2)
    follows = np.where(is_alike, correlations.max(axis=0), 0)
    partners = {a: int(follows[a].argmax()) for a in range(len(ranges)) if follows[a].max() > 0.95}
    if 2 * len(partners) <= (ranges > 0.2 * usual_range(ranges)).sum():  # in a wide state, some match by chance
        partners = {}

    # A joint that is stuck shows no correlation, so it is paired as the others are: by name, or by place.
    by_name = {a: state_names.index(name) for a, name in enumerate(action_names) if name in state_names}
    listed = by_name or {a: a for a in range(min(len(action_names), len(state_names)))}
    moving = [a for a in listed if ranges[a] > 0.2 * usual_range(ranges)]
    agreeing = [a for a in moving if follows[a, listed[a]] > _FOLLOWS]
    if agreeing and 2 * len(agreeing) >= len(moving):
        partners |= listed

    best_lags = {a: int(lags[correlations[:, a, s].argmax()]) for a, s in partners.items() if follows[a, s] > _FOLLOWS}
    usual_lag = int(np.median([*best_lags.values()] or [0]))
    pairs = [Pair(a, s, max(best_lags.get(a, 0), usual_lag) * stride) for a, s in sorted(partners.items())]
    others = [a for a in range(len(ranges)) if a not in partners and ranges[a] > 0]
    return pairs + _rate_pairs(commands, np.diff(positions, axis=0) / stride, others, stride)


def _rate_pairs(commands: Levels, changes: Levels, columns: Sequence[int], stride: int) -> list[Pair]:
    """Pair increments and speeds with the positions whose changes they explain."""
    if not columns:
        return []
    most = np.quantile(np.abs(changes), 0.97, axis=0)  # or one jump would hide the correlation
    changes, lags = np.clip(changes, -most, most), range(min(4, len(changes) // 4) + 1)
    correlations = np.array([_correlations(commands[: len(changes) - lag], changes[lag:]) for lag in lags])
    pairs = []
    for column in columns:
        lag, driven = map(int, np.unravel_index(correlations[:, column].argmax(), correlations[:, column].shape))
        asked, made = commands[: len(changes) - lag, column], changes[lag:, driven]
        if correlations[lag, column, driven] > _DRIVES and (gain := float(asked @ made / (asked @ asked))) > 0:
            pairs.append(Pair(column, driven, lag * stride, gain))
    return pairs


def _correlations(first: Levels, second: Levels) -> Levels:
    """Correlate each column of `first` with each of `second`. A constant column correlates with nothing."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    sizes = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return np.asarray(first.T @ second / np.maximum(sizes, 1e-12))
