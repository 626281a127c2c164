"""Compares two training runs, using only trials on the same frozen set and in the same conditions."""

import math
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np
import scipy  # its parts load when they are first used

from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.feedback import Metric, TrainingRun, Trial
from egodata_assets.release import changes, versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports.coverage import normalize_value
from egodata_assets.reports.feedback.training import plan_of, trained_on
from egodata_assets.reports.intervals import wilson_interval

type Cells = dict[tuple[str | None, ...], list[Trial]]


class Difference(Record):
    """The second run's figure minus the first's, with its 95% interval."""

    what: str
    first: float | None = None
    second: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    population: str = ""
    unverified: str | None = None

    @property
    def is_shown(self) -> bool:
        """Return whether the interval excludes zero."""
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


class Comparison(Record):
    """The differences between two runs, in results and in training data."""

    runs: tuple[str, str]
    releases: tuple[str, str]
    evaluation: str
    success: Difference | None
    metrics: tuple[Difference, ...]
    training: tuple[str, ...]  # how their data differs
    notes: tuple[str, ...]


def compare(lake: Lake, first: TrainingRun, second: TrainingRun) -> Comparison:
    """Compare two runs, or raise EgodataError if their results are not comparable."""
    _require_comparable(first, second)
    notes = ["The intervals cover sampling error in trials and episodes, not variation between training seeds."]
    has_trials = all(any(trial.is_known for trial in run.trials) for run in (first, second))
    success = _success_difference(first, second, notes) if has_trials else None
    metrics = tuple(_metric_difference(metric, second.metrics) for metric in first.metrics if metric.measure)
    if not success and all(metric.unverified for metric in metrics):
        raise EgodataError(f"{first.name} and {second.name} do not both have trials, or the same game metrics.")
    notes += [
        f"{run.name} did not say which episodes it used. Its train split is assumed, and no leak can be ruled out."
        for run in (first, second)
        if run.episodes is None
    ]
    return Comparison(
        runs=(first.name, second.name),
        releases=(f"{first.program}@{first.version}", f"{second.program}@{second.version}"),
        evaluation=first.evaluation or "",
        success=success,
        metrics=metrics,
        training=tuple(_training_differences(lake, first, second)),
        notes=tuple(notes),
    )


def _require_comparable(first: TrainingRun, second: TrainingRun) -> None:
    def refuse(reason: str) -> NoReturn:
        raise EgodataError(f"{first.name} and {second.name} cannot be compared: {reason}")

    for run in (first, second):
        if not run.evaluation:
            refuse(f"{run.name} names no frozen set. Evaluate both on one, and give it under `evaluation`.")
        if run.leaked:
            refuse(f"{run.name} trained on {counted(len(run.leaked), 'test episode')}. Train it without them.")
    if first.evaluation != second.evaluation:
        refuse(f"one followed {first.evaluation}, and the other {second.evaluation}. Evaluate both on one frozen set.")
    if first.closed_loop != second.closed_loop:
        refuse("they do not state the same `closed_loop`. Evaluate both in the same way.")


def _success_difference(first: TrainingRun, second: TrainingRun, notes: list[str]) -> Difference:
    """Compare success rates, weighting each condition equally in both runs so that an easier mix is no gain."""
    sides = [[trial for trial in run.trials if trial.is_known] for run in (first, second)]
    stated = [{key for trial in side for key in trial.conditions} for side in sides]
    values = {
        key: [{normalize_value(trial.conditions.get(key, "")) for trial in side} for side in sides]
        for key in stated[0] & stated[1]
    }
    # A key whose values rarely repeat and never occur in both runs is a time or a serial number.
    keys = sorted(
        key
        for key, (one, other) in values.items()
        if one & other or len(one | other) <= max(sum(map(len, sides)) / 2, 2)
    )
    if ignored := sorted((stated[0] | stated[1]) - set(keys)):
        notes.append(f"Not used to match trials, because the runs state them differently: {some_of(ignored)}.")
    cells: tuple[Cells, Cells] = ({}, {})
    for side, by_cell in zip(sides, cells, strict=True):
        for trial in side:
            by_cell.setdefault(
                (trial.episode, *(normalize_value(trial.conditions.get(key, "")) for key in keys)), []
            ).append(trial)
    if not (shared := [cell for cell in cells[0] if cell in cells[1]]):
        disjoint_keys = [key for key in keys if not values[key][0] & values[key][1]] or ["episode", *keys]
        raise EgodataError(
            f"{first.name} and {second.name} cannot be compared: no two of their trials share their "
            f"{', '.join(disjoint_keys)}. Run both in the same conditions, and remove columns that are not conditions."
        )
    sizes = np.array([[len(by_cell[cell]) for cell in shared] for by_cell in cells])
    successes = np.array([[sum(trial.is_success for trial in by_cell[cell]) for cell in shared] for by_cell in cells])
    if left_out := len(first.trials) + len(second.trials) - int(sizes.sum()):
        notes.append(f"Left out, with no known outcome or no match in the other run: {counted(left_out, 'trial')}.")
    weights = sizes.prod(axis=0) / sizes.sum(axis=0)  # Mantel and Haenszel's
    weights /= weights.sum()
    (one, other), effective_sizes = (successes / sizes) @ weights, 1 / (weights**2 / sizes).sum(axis=1)
    (low_one, high_one), (low_other, high_other) = (
        wilson_interval(one * effective_sizes[0], effective_sizes[0]),
        wilson_interval(other * effective_sizes[1], effective_sizes[1]),
    )
    return Difference(
        what="success rate",
        first=one,
        second=other,
        difference=other - one,
        low=other - one - math.hypot(other - low_other, high_one - one),  # Newcombe's
        high=other - one + math.hypot(high_other - other, one - low_one),
        population=f"{sizes[0].sum():,} and {sizes[1].sum():,} trials, in {counted(len(shared), 'condition')}",
    )


def _metric_difference(one: Metric, others: Sequence[Metric]) -> Difference:
    """Compare a game metric, paired by episode. Each episode counts once."""
    what = " ".join(filter(None, (one.name, one.field)))
    other = next(
        (other for other in others if (other.name, other.field, other.measure) == (one.name, one.field, one.measure)),
        None,
    )
    if not other or one.value is None or other.value is None:
        return Difference(what=what, unverified="The two did not both measure it in the same way.")
    if one.field and (one.missing or other.missing):
        return Difference(what=what, unverified="Predictions are missing, so the errors may be of other frames.")
    pairs = np.array([pair for pair in zip(one.by_episode, other.by_episode, strict=True) if None not in pair], float)
    gains, (first, second) = pairs[:, 1] - pairs[:, 0], pairs.mean(axis=0)
    difference = Difference(
        what=what, first=first, second=second, difference=second - first, population=counted(len(gains), "episode")
    )
    if len(gains) < 2:
        return difference
    margin = float(scipy.special.stdtrit(len(gains) - 1, 0.975) * gains.std(ddof=1) / math.sqrt(len(gains)))
    return difference.model_copy(update={"low": float(gains.mean()) - margin, "high": float(gains.mean()) + margin})


def _training_differences(lake: Lake, first: TrainingRun, second: TrainingRun) -> Iterator[str]:
    names, used = [ReleaseName(run.program, run.version) for run in (first, second)], []
    plans = [plan_of(lake, name) for name in names]
    for run, name, plan in zip((first, second), names, plans, strict=True):
        if not plan:
            yield f"{name} was erased, so what {run.name} trained on is no longer known."
            continue
        episodes = trained_on(run, plan)
        frames = sum(episode.frames for episode in episodes)
        synthetic = sum(
            episode.frames for episode in episodes if episode.made_by and not episode.made_by.is_real
        ) / max(frames, 1)
        unstated = sum(episode.frames for episode in episodes if not episode.made_by) / max(frames, 1)
        origin = f"{synthetic:.0%} synthetic" + f", and {unstated:.0%} not stating how they were made" * bool(unstated)
        yield f"{run.name}: {counted(len(episodes), 'episode')} of {name}, with {counted(frames, 'frame')}, {origin}."
        used.append({episode.id for episode in episodes})
    if plans[0] and plans[1]:
        yield f"They share {counted(len(used[0] & used[1]), 'episode')}."
        changed = changes.between(*(versions.load(lake, name).record.result for name in names))
        yield from (f"From {names[0]} to {names[1]}: {change.what}." for change in changed)
