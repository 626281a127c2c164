"""What may be behind failures: the conditions that trials state, and the training data that matches those."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from statistics import median

import numpy as np
import scipy  # its parts load when they are first used
from numpy.typing import NDArray

from egodata_assets.reports.coverage import Conditions, same_value, values_of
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
TREATMENTS = ("guideline", "repair", "retargeting", "redaction", "provenance")  # an episode with none had none
LEAST_TRIALS = 5
_LEAST_CONTRAST = 0.2  # between the most and the least exposed trials
_SCARCE = 0.25  # of what its key's other values have


@dataclass(frozen=True)
class Tried:
    failed: bool
    conditions: Conditions
    category: str | None = None
    episode: str | None = None


@dataclass(frozen=True, eq=False)
class Suspect:
    key: str
    values: tuple[str, ...]
    exposure: Numbers  # of each trial, from 0 to 1, and NaN where it is not known
    unit: str = "trial"
    units: Groups | None = None  # None where trials are compared within their task
    blocks: tuple[Groups, ...] = ()
    through: str | None = None

    @property
    def label(self) -> str:
        return f"{self.key}={', '.join(self.values)}"

    @cached_property
    def is_known(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.exposure)

    @cached_property
    def is_exposed(self) -> NDArray[np.bool_]:
        return np.asarray(self.exposure > np.nanmean(self.exposure) + 1e-9)

    @cached_property
    def filled(self) -> Numbers:
        return np.where(self.is_known, self.exposure, np.nanmean(self.exposure))


class Study:
    """One run's trials, beside the episodes that it trained on."""

    def __init__(self, trials: Sequence[Tried], training: Sequence[Conditions]) -> None:
        self._spelt: dict[tuple[str, str], str] = {}
        self._same = cache(same_value)
        self._grouped: dict[tuple[str, ...], Groups] = {}
        self._training = [self._alike(each) for each in training]
        self.trials = [replace(each, conditions=self._alike(each.conditions)) for each in trials]
        self.failed = np.array([each.failed for each in trials], float)
        self._keys = sorted({key for each in self.trials for key in each.conditions})
        self.tasks = self._groups(TASK)
        self._holders: dict[str, dict[str, set[int]]] = {}
        for number, episode in enumerate(self._training):
            for key, value in ((key, value) for key, values in episode.items() for value in values):
                self._holders.setdefault(key, {}).setdefault(value, set()).add(number)

    def _alike(self, conditions: Conditions) -> Conditions:
        """Each value as it was first spelt."""
        return {
            key: tuple(sorted({self._spelt.setdefault((key, self._same(v)), v) for v in values}))
            for key, values in conditions.items()
            if values
        }

    def _groups(self, *keys: str) -> Groups:
        if keys not in self._grouped:
            self._grouped[keys] = groups_of(tuple(map(each.conditions.get, keys)) for each in self.trials)
        return self._grouped[keys]

    def _stated_by(self, key: str) -> list[set[str]]:
        """The values of each of the key's groups."""
        firsts = np.unique(self._groups(*key.split("+")), return_index=True)[1]
        return [values_of(self.trials[first].conditions, key) for first in firsts]

    @cached_property
    def _episodes(self) -> Groups | None:
        return groups_of(each.episode for each in self.trials) if all(each.episode for each in self.trials) else None

    @cached_property
    def _repeated(self) -> list[str]:
        """Keys whose values come again. A time of day would make each trial a cell of its own."""
        return [key for key in self._keys if self._groups(key).max() < len(self.trials) / 2]

    def _dispersion(self, *also: Groups) -> float:
        """How much more than by chance the trials differ with their conditions, once each one's effect is taken out."""
        factors = [self.tasks, *map(self._groups, self._repeated), *also]
        return dispersion(self.failed, groups_of(zip(*factors, (e.episode for e in self.trials), strict=True)), factors)

    @cached_property
    def _usual_dispersion(self) -> float:
        return self._dispersion()

    def p_value(self, suspect: Suspect, given: Sequence[Suspect] = ()) -> float | None:
        known = suspect.is_known
        if min(suspect.is_exposed.sum(), (known & ~suspect.is_exposed).sum()) < LEAST_TRIALS:
            return None
        failed, exposure, others = self.failed[known], suspect.exposure[known], [each.filled[known] for each in given]
        if suspect.units is None:
            strata = groups_of(zip(self.tasks[known], *others, strict=True))
            spread = self._dispersion(groups_of(suspect.is_exposed)) if "+" in suspect.key else self._usual_dispersion
            return within_strata(failed, exposure, strata, spread)
        return between_units(failed, exposure, suspect.units[known], [each[known] for each in suspect.blocks], others)

    def trained(self, key: str, values: Sequence[str]) -> int | None:
        if not all(part in self._holders for part in key.split("+")):
            return None
        return len({number for value in values for number in self._combinations(key).get(value, ())})

    def typical(self, key: str) -> float:
        """How many training episodes one of the key's values has."""
        return median(map(len, self._combinations(key).values() or [()]))

    def different(self, key: str) -> int:
        return len(self._combinations(key))

    def is_scarce(self, key: str, value: str) -> bool:
        trained = self.trained(key, [value])
        return trained is not None and trained < _SCARCE * self.typical(key)

    def unstated(self, key: str) -> int:
        return sum(not all(part in each for part in key.split("+")) for each in self._training)

    def _combinations(self, key: str) -> Mapping[str, set[int]]:
        if "+" in key and key not in self._holders:
            found = self._holders[key] = {}
            for number, episode in enumerate(self._training):
                for value in values_of(episode, key):
                    found.setdefault(value, set()).add(number)
        return self._holders.get(key, {})

    def suspects(self) -> Iterator[Suspect]:
        matched = [key for key in self._repeated if key in self._holders and key != TASK]
        has_tasks = TASK in self._keys and TASK in self._holders
        for key in self._keys:
            yield from self._stated(key)
        for key in matched if has_tasks and self.tasks.any() else ():
            yield from self._lacking_together(key)
        if has_tasks:
            yield from self._exposures((TASK,), ())
        for key in matched:
            yield from self._exposures((key,), (self.tasks,))
            if has_tasks and self.tasks.any():
                yield from self._exposures((TASK, key), (self.tasks, self._groups(key)))

    def _stated(self, key: str) -> Iterator[Suspect]:
        counts = Counter(value for each in self.trials for value in each.conditions.get(key, ()))
        scarce = sorted(value for value in counts if self.is_scarce(key, value))
        choices = [[value] for value in sorted(counts) if counts[value] >= LEAST_TRIALS]
        for values in [*choices, *[scarce] * (len(scarce) > 1)]:
            yield from self._having(key, values)

    def _lacking_together(self, key: str) -> Iterator[Suspect]:
        """Pairs that no training episode has, though it has enough of each half."""
        pair, seen = f"{TASK}+{key}", self._combinations(f"{TASK}+{key}")
        tried = {both for each in self.trials for both in product(*(each.conditions.get(k, ()) for k in (TASK, key)))}
        lacking = sorted(
            f"{task}+{value}"
            for task, value in tried
            if f"{task}+{value}" not in seen and not (self.is_scarce(TASK, task) or self.is_scarce(key, value))
        )
        yield from self._having(pair, lacking) if lacking else ()

    def _having(self, key: str, values: Sequence[str]) -> Iterator[Suspect]:
        groups = self._groups(*key.split("+"))
        has = np.array([float(not own.isdisjoint(values)) if own else np.nan for own in self._stated_by(key)])[groups]
        suspect = Suspect(key, tuple(values), has)
        if not suspect.is_exposed.any():
            return
        if _share_within(suspect, self.tasks) < 0.25:
            yield replace(suspect, unit=TASK, units=self.tasks)
        elif (episodes := self._episodes) is not None and _share_within(suspect, episodes) < 0.25:
            yield replace(suspect, unit="evaluation episode", units=episodes, blocks=(self.tasks,))
        else:
            yield suspect

    @cached_property
    def _sources(self) -> tuple[list[tuple[str, str | None]], "scipy.sparse.csr_array"]:
        """Which episodes have each value. Under None are those that could have had one."""
        columns: dict[tuple[str, str | None], set[int]] = {}
        for key in (key for key in (*SOURCES, *TREATMENTS) if key in self._holders):
            own = self._holders[key]
            columns[key, None] = set(range(len(self._training))) if key in TREATMENTS else set().union(*own.values())
            columns |= {(key, value): own[value] for value in sorted(own)}
        return list(columns), self._matrix(list(columns.values())).T

    def _matrix(self, rows: Sequence[set[int]]) -> "scipy.sparse.csr_array":
        numbers, starts = [number for row in rows for number in row], np.cumsum([0, *map(len, rows)])
        return scipy.sparse.csr_array((np.ones(len(numbers)), numbers, starts), (len(rows), len(self._training)))

    def _exposures(self, keys: tuple[str, ...], blocks: tuple[Groups, ...]) -> Iterator[Suspect]:
        """A trial's exposure is the suspect's share of the training episodes that have the trial's values of `keys`."""
        through, units, (names, holders) = "+".join(keys), self._groups(*keys), self._sources
        if not names:
            return
        like, values = self._combinations(through), self._stated_by(through)
        matching = self._matrix([{number for value in own for number in like.get(value, ())} for own in values])
        counts = dict(zip(names, (matching @ holders).toarray().T, strict=True))
        for key, value in names:
            if value is not None and key not in keys and (totals := counts[key, None]).any():
                shares = np.where(totals > 0, counts[key, value] / totals.clip(1), np.nan)
                suspect = Suspect(key, (value,), shares[units], through, units, blocks, through)
                is_uneven = np.nanmax(shares) - np.nanmin(shares) >= _LEAST_CONTRAST
                if is_uneven and all(_share_within(suspect, each) > 1e-9 for each in blocks):
                    yield suspect


def _share_within(suspect: Suspect, groups: Groups) -> float:
    """Of the variance of its exposure."""
    values, groups = suspect.exposure[suspect.is_known], groups[suspect.is_known]
    return float(np.var(values - means_in(groups, values)[groups]) / np.var(values))
