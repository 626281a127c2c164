"""Finds possible causes of failures: the conditions of trials, and the training data that matches them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from statistics import median

import numpy as np
import scipy  # its parts load when they are first used
from numpy.typing import NDArray

from egodata_assets.reports.coverage import Conditions, normalize_value, values_of
from egodata_assets.reports.feedback.statistics import (
    Groups,
    Numbers,
    between_units,
    dispersion,
    groups_of,
    means_in,
    within_strata,
)

TASK = "task"
SOURCES = ("device", "environment", "contributor", "firmware", "protocol_version")
TREATMENTS = ("guideline", "repair", "retargeting", "redaction", "provenance")  # unstated means not applied
MIN_TRIALS = 5
_MIN_CONTRAST = 0.2  # between the most and the least exposed trials
_SCARCE_SHARE = 0.25  # of the median episode count among the key's values


@dataclass(frozen=True)
class TrialResult:
    """A trial's outcome and conditions."""

    failed: bool
    conditions: Conditions
    category: str | None = None
    episode: str | None = None


@dataclass(frozen=True, eq=False)
class Suspect:
    """A value of a key that may explain failures, with each trial's exposure to it.

    `through` names the trial conditions that link trials to training episodes, and is None if trials state the value
    themselves. `units` groups trials that are not independent, and `blocks` are effects to control for.
    """

    key: str
    values: tuple[str, ...]
    exposure: Numbers  # per trial, from 0 to 1; NaN if unknown
    unit: str = "trial"
    units: Groups | None = None  # None where trials are compared within their task
    blocks: tuple[Groups, ...] = ()
    through: str | None = None

    @property
    def label(self) -> str:
        """Return `key=values`, for messages."""
        return f"{self.key}={', '.join(self.values)}"

    @cached_property
    def is_known(self) -> NDArray[np.bool_]:
        """Return a mask of the trials whose exposure is known."""
        return ~np.isnan(self.exposure)

    @cached_property
    def is_exposed(self) -> NDArray[np.bool_]:
        """Return a mask of the trials whose exposure is above the mean."""
        return np.asarray(self.exposure > np.nanmean(self.exposure) + 1e-9)

    @cached_property
    def filled(self) -> Numbers:
        """Return the exposures, with the mean in place of unknown ones."""
        return np.where(self.is_known, self.exposure, np.nanmean(self.exposure))


class Study:
    """One run's trials, together with the conditions of the episodes that it trained on."""

    def __init__(self, trials: Sequence[TrialResult], training: Sequence[Conditions]) -> None:
        self._spellings: dict[tuple[str, str], str] = {}
        self._normalize = cache(normalize_value)
        self._group_cache: dict[tuple[str, ...], Groups] = {}
        self._training = [self._unify_spelling(episode) for episode in training]
        self.trials = [replace(trial, conditions=self._unify_spelling(trial.conditions)) for trial in trials]
        self.failed = np.array([trial.failed for trial in trials], float)
        self._keys = sorted({key for trial in self.trials for key in trial.conditions})
        self.tasks = self._groups(TASK)
        self._episodes_with: dict[str, dict[str, set[int]]] = {}
        for number, episode in enumerate(self._training):
            for key, value in ((key, value) for key, values in episode.items() for value in values):
                self._episodes_with.setdefault(key, {}).setdefault(value, set()).add(number)

    def _unify_spelling(self, conditions: Conditions) -> Conditions:
        """Replace each value with its first spelling."""
        return {
            key: tuple(sorted({self._spellings.setdefault((key, self._normalize(value)), value) for value in values}))
            for key, values in conditions.items()
            if values
        }

    def _groups(self, *keys: str) -> Groups:
        if keys not in self._group_cache:
            self._group_cache[keys] = groups_of(tuple(map(trial.conditions.get, keys)) for trial in self.trials)
        return self._group_cache[keys]

    def _values_by_group(self, key: str) -> list[set[str]]:
        """Return the values of `key` in each of its groups of trials."""
        first_trials = np.unique(self._groups(*key.split("+")), return_index=True)[1]
        return [values_of(self.trials[first].conditions, key) for first in first_trials]

    @cached_property
    def _episode_groups(self) -> Groups | None:
        return (
            groups_of(trial.episode for trial in self.trials) if all(trial.episode for trial in self.trials) else None
        )

    @cached_property
    def _repeated_keys(self) -> list[str]:
        """Return the keys whose values recur. A key such as time of day would put each trial in its own cell."""
        return [key for key in self._keys if self._groups(key).max() < len(self.trials) / 2]

    def _dispersion(self, *extra_factors: Groups) -> float:
        """Return the overdispersion of failures across conditions, after fitting each condition's main effect."""
        factors = [self.tasks, *map(self._groups, self._repeated_keys), *extra_factors]
        return dispersion(
            self.failed, groups_of(zip(*factors, (trial.episode for trial in self.trials), strict=True)), factors
        )

    @cached_property
    def _usual_dispersion(self) -> float:
        return self._dispersion()

    def p_value(self, suspect: Suspect, given: Sequence[Suspect] = ()) -> float | None:
        """Return the one-sided p-value that exposure raises failures, controlling for `given`. None if untestable."""
        known = suspect.is_known
        if min(suspect.is_exposed.sum(), (known & ~suspect.is_exposed).sum()) < MIN_TRIALS:
            return None
        failed, exposure, others = self.failed[known], suspect.exposure[known], [other.filled[known] for other in given]
        if suspect.units is None:
            strata = groups_of(zip(self.tasks[known], *others, strict=True))
            spread = self._dispersion(groups_of(suspect.is_exposed)) if "+" in suspect.key else self._usual_dispersion
            return within_strata(failed, exposure, strata, spread)
        return between_units(failed, exposure, suspect.units[known], [block[known] for block in suspect.blocks], others)

    def trained(self, key: str, values: Sequence[str]) -> int | None:
        """Count the training episodes with any of `values`. Return None if no episode states the key."""
        if not all(part in self._episodes_with for part in key.split("+")):
            return None
        return len({number for value in values for number in self._episodes_by_value(key).get(value, ())})

    def typical(self, key: str) -> float:
        """Return the median number of training episodes per value of the key."""
        return median(map(len, self._episodes_by_value(key).values() or [()]))

    def different(self, key: str) -> int:
        """Count the key's different values in training."""
        return len(self._episodes_by_value(key))

    def is_scarce(self, key: str, value: str) -> bool:
        """Return whether training has under a quarter of the typical number of episodes with this value."""
        trained = self.trained(key, [value])
        return trained is not None and trained < _SCARCE_SHARE * self.typical(key)

    def unstated(self, key: str) -> int:
        """Count the training episodes that do not state the key."""
        return sum(not all(part in episode for part in key.split("+")) for episode in self._training)

    def _episodes_by_value(self, key: str) -> Mapping[str, set[int]]:
        if "+" in key and key not in self._episodes_with:
            index = self._episodes_with[key] = {}
            for number, episode in enumerate(self._training):
                for value in values_of(episode, key):
                    index.setdefault(value, set()).add(number)
        return self._episodes_with.get(key, {})

    def suspects(self) -> Iterator[Suspect]:
        """Yield every suspect: stated conditions, untrained combinations, and sources of the training data."""
        matched = [key for key in self._repeated_keys if key in self._episodes_with and key != TASK]
        has_tasks = TASK in self._keys and TASK in self._episodes_with
        for key in self._keys:
            yield from self._stated_suspects(key)
        for key in matched if has_tasks and self.tasks.any() else ():
            yield from self._untrained_pairs(key)
        if has_tasks:
            yield from self._source_suspects((TASK,), ())
        for key in matched:
            yield from self._source_suspects((key,), (self.tasks,))
            if has_tasks and self.tasks.any():
                yield from self._source_suspects((TASK, key), (self.tasks, self._groups(key)))

    def _stated_suspects(self, key: str) -> Iterator[Suspect]:
        counts = Counter(value for trial in self.trials for value in trial.conditions.get(key, ()))
        scarce = sorted(value for value in counts if self.is_scarce(key, value))
        choices = [[value] for value in sorted(counts) if counts[value] >= MIN_TRIALS]
        for values in [*choices, *[scarce] * (len(scarce) > 1)]:
            yield from self._suspect_for(key, values)

    def _untrained_pairs(self, key: str) -> Iterator[Suspect]:
        """Yield a suspect for the pairs of task and value that training lacks, though it has enough of each."""
        pair, seen = f"{TASK}+{key}", self._episodes_by_value(f"{TASK}+{key}")
        tried = {
            both for trial in self.trials for both in product(*(trial.conditions.get(part, ()) for part in (TASK, key)))
        }
        untrained = sorted(
            f"{task}+{value}"
            for task, value in tried
            if f"{task}+{value}" not in seen and not (self.is_scarce(TASK, task) or self.is_scarce(key, value))
        )
        yield from self._suspect_for(pair, untrained) if untrained else ()

    def _suspect_for(self, key: str, values: Sequence[str]) -> Iterator[Suspect]:
        groups = self._groups(*key.split("+"))
        exposure = np.array(
            [float(not stated.isdisjoint(values)) if stated else np.nan for stated in self._values_by_group(key)]
        )[groups]
        suspect = Suspect(key, tuple(values), exposure)
        if not suspect.is_exposed.any():
            return
        if _variance_share_within(suspect, self.tasks) < 0.25:
            yield replace(suspect, unit=TASK, units=self.tasks)
        elif (episodes := self._episode_groups) is not None and _variance_share_within(suspect, episodes) < 0.25:
            yield replace(suspect, unit="evaluation episode", units=episodes, blocks=(self.tasks,))
        else:
            yield suspect

    @cached_property
    def _sources(self) -> tuple[list[tuple[str, str | None]], "scipy.sparse.csr_array"]:
        """Return (key, value) columns, and a matrix of the episodes in each. The value None is a key's total."""
        columns: dict[tuple[str, str | None], set[int]] = {}
        for key in (key for key in (*SOURCES, *TREATMENTS) if key in self._episodes_with):
            by_value = self._episodes_with[key]
            columns[key, None] = (
                set(range(len(self._training))) if key in TREATMENTS else set().union(*by_value.values())
            )
            columns |= {(key, value): by_value[value] for value in sorted(by_value)}
        return list(columns), self._matrix(list(columns.values())).T

    def _matrix(self, rows: Sequence[set[int]]) -> "scipy.sparse.csr_array":
        numbers, starts = [number for row in rows for number in row], np.cumsum([0, *map(len, rows)])
        return scipy.sparse.csr_array((np.ones(len(numbers)), numbers, starts), (len(rows), len(self._training)))

    def _source_suspects(self, keys: tuple[str, ...], blocks: tuple[Groups, ...]) -> Iterator[Suspect]:
        """Yield sources as suspects. Exposure is the source's share of the training episodes that match on `keys`."""
        through, units, (names, source_matrix) = "+".join(keys), self._groups(*keys), self._sources
        if not names:
            return
        by_value, values = self._episodes_by_value(through), self._values_by_group(through)
        matching = self._matrix(
            [{number for value in stated for number in by_value.get(value, ())} for stated in values]
        )
        counts = dict(zip(names, (matching @ source_matrix).toarray().T, strict=True))
        for key, value in names:
            if value is not None and key not in keys and (totals := counts[key, None]).any():
                shares = np.where(totals > 0, counts[key, value] / totals.clip(1), np.nan)
                suspect = Suspect(key, (value,), shares[units], through, units, blocks, through)
                is_uneven = np.nanmax(shares) - np.nanmin(shares) >= _MIN_CONTRAST
                if is_uneven and all(_variance_share_within(suspect, block) > 1e-9 for block in blocks):
                    yield suspect


def _variance_share_within(suspect: Suspect, groups: Groups) -> float:
    """Return the share of the exposure's variance that lies within groups."""
    values, groups = suspect.exposure[suspect.is_known], groups[suspect.is_known]
    return float(np.var(values - means_in(groups, values)[groups]) / np.var(values))
