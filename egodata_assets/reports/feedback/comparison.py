"""Two runs, side by side. Only trials that followed one frozen protocol, in the same conditions, are compared."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy  # its parts load when they are first used

from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.feedback import Metric, TrainingRun, Trial
from egodata_assets.release import changes, versions
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports.coverage import same_value
from egodata_assets.reports.feedback.training import plan_of, trained_on
from egodata_assets.reports.intervals import wilson

type Cells = dict[tuple[str | None, ...], list[Trial]]


class Difference(Record):
    """The second run's figure less the first's, with its 95% interval."""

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
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


class Comparison(Record):
    runs: tuple[str, str]
    releases: tuple[str, str]
    evaluation: str
    success: Difference | None
    metrics: tuple[Difference, ...]
    training: tuple[str, ...]  # how their data differs
    notes: tuple[str, ...]


def compare(lake: Lake, first: TrainingRun, second: TrainingRun) -> Comparison:
    if reason := next(_why_not(first, second), None):
        raise EgodataError(f"{first.name} and {second.name} cannot be compared: {reason}")
    notes = ["An interval covers the chance of these trials and episodes, and not that of another training seed."]
    has_trials = all(any(each.is_known for each in run.trials) for run in (first, second))
    success = _success(first, second, notes) if has_trials else None
    metrics = tuple(_metric(one, second.metrics) for one in first.metrics if one.measure)
    if not success and all(each.unverified for each in metrics):
        raise EgodataError(f"{first.name} and {second.name} do not both have trials, or the same game metrics.")
    notes += [
        f"{run.name} did not say which episodes it used. Its train split stands in, and no leak can be ruled out."
        for run in (first, second)
        if run.episodes is None
    ]
    return Comparison(
        runs=(first.name, second.name),
        releases=(f"{first.program}@{first.version}", f"{second.program}@{second.version}"),
        evaluation=first.evaluation or "",
        success=success,
        metrics=metrics,
        training=tuple(_training(lake, first, second)),
        notes=tuple(notes),
    )


def _why_not(first: TrainingRun, second: TrainingRun) -> Iterator[str]:
    for run in (first, second):
        if not run.evaluation:
            yield f"{run.name} names no frozen set. Evaluate both on one, and give it under `evaluation`."
        if run.leaked:
            yield f"{run.name} trained on {counted(len(run.leaked), 'test episode')}. Train it without them."
    if first.evaluation != second.evaluation:
        yield f"one followed {first.evaluation}, and the other {second.evaluation}. Evaluate both on one frozen set."
    if first.closed_loop != second.closed_loop:
        yield "they do not state the same `closed_loop`. Evaluate both in one way."


def _success(first: TrainingRun, second: TrainingRun, notes: list[str]) -> Difference:
    """Each condition has the same weight in both rates, so an easier mix of trials is no gain."""
    sides = [[each for each in run.trials if each.is_known] for run in (first, second)]
    stated = [{key for each in side for key in each.conditions} for side in sides]
    values = {
        key: [{same_value(each.conditions.get(key, "")) for each in side} for side in sides]
        for key in stated[0] & stated[1]
    }
    # A value that hardly comes twice, and never in both, is a time or a serial number.
    keys = sorted(k for k, (a, b) in values.items() if a & b or len(a | b) <= max(sum(map(len, sides)) / 2, 2))
    if ignored := sorted((stated[0] | stated[1]) - set(keys)):
        notes.append(f"Not matched on, as the two do not state them alike: {some_of(ignored)}.")
    cells: tuple[Cells, Cells] = ({}, {})
    for side, own in zip(sides, cells, strict=True):
        for each in side:
            own.setdefault((each.episode, *(same_value(each.conditions.get(key, "")) for key in keys)), []).append(each)
    if not (shared := [cell for cell in cells[0] if cell in cells[1]]):
        apart = [key for key in keys if not values[key][0] & values[key][1]] or ["episode", *keys]
        raise EgodataError(
            f"{first.name} and {second.name} cannot be compared: no two of their trials share their "
            f"{', '.join(apart)}. Run both in the same conditions, and leave out any column that is no condition."
        )
    sizes = np.array([[len(own[cell]) for cell in shared] for own in cells])
    hits = np.array([[sum(each.is_success for each in own[cell]) for cell in shared] for own in cells])
    if left_out := len(first.trials) + len(second.trials) - int(sizes.sum()):
        notes.append(f"Left out, with no known outcome or no match in the other run: {counted(left_out, 'trial')}.")
    weights = sizes.prod(axis=0) / sizes.sum(axis=0)  # Mantel and Haenszel's
    weights /= weights.sum()
    (one, other), worth = (hits / sizes) @ weights, 1 / (weights**2 / sizes).sum(axis=1)
    (low_one, high_one), (low_other, high_other) = wilson(one * worth[0], worth[0]), wilson(other * worth[1], worth[1])
    return Difference(
        what="success rate",
        first=one,
        second=other,
        difference=other - one,
        low=other - one - math.hypot(other - low_other, high_one - one),  # Newcombe's
        high=other - one + math.hypot(high_other - other, one - low_one),
        population=f"{sizes[0].sum():,} and {sizes[1].sum():,} trials, in {counted(len(shared), 'condition')}",
    )


def _metric(one: Metric, others: Sequence[Metric]) -> Difference:
    """Paired by episode, each of which counts once."""
    what = " ".join(filter(None, (one.name, one.field)))
    other = next((e for e in others if (e.name, e.field, e.measure) == (one.name, one.field, one.measure)), None)
    if not other or one.value is None or other.value is None:
        return Difference(what=what, unverified="The two did not both measure it in the same way.")
    if one.field and (one.missing or other.missing):
        return Difference(what=what, unverified="Predictions are missing, so the errors may be of other frames.")
    pairs = np.array([pair for pair in zip(one.by_episode, other.by_episode, strict=True) if None not in pair], float)
    gains, (first, second) = pairs[:, 1] - pairs[:, 0], pairs.mean(axis=0)
    found = Difference(
        what=what, first=first, second=second, difference=second - first, population=counted(len(gains), "episode")
    )
    if len(gains) < 2:
        return found
    reach = float(scipy.special.stdtrit(len(gains) - 1, 0.975) * gains.std(ddof=1) / math.sqrt(len(gains)))
    return found.model_copy(update={"low": float(gains.mean()) - reach, "high": float(gains.mean()) + reach})


def _training(lake: Lake, first: TrainingRun, second: TrainingRun) -> Iterator[str]:
    names, used = [ReleaseName(run.program, run.version) for run in (first, second)], []
    plans = [plan_of(lake, name) for name in names]
    for run, name, plan in zip((first, second), names, plans, strict=True):
        if not plan:
            yield f"{name} was erased, so what {run.name} trained on is no longer known."
            continue
        own = trained_on(run, plan)
        frames = sum(each.frames for each in own)
        synthetic = sum(each.frames for each in own if each.made_by and not each.made_by.is_real) / max(frames, 1)
        unstated = sum(each.frames for each in own if not each.made_by) / max(frames, 1)
        made = f"{synthetic:.0%} synthetic" + f", and {unstated:.0%} not stating how they were made" * bool(unstated)
        yield f"{run.name}: {counted(len(own), 'episode')} of {name}, with {counted(frames, 'frame')}, {made}."
        used.append({each.id for each in own})
    if plans[0] and plans[1]:
        yield f"They share {counted(len(used[0] & used[1]), 'episode')}."
        changed = changes.between(*(versions.load(lake, name).record.result for name in names))
        yield from (f"From {names[0]} to {names[1]}: {each.what}." for each in changed)
