"""What the trials of one run say about each suspect."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets.core.errors import counted
from egodata_assets.core.records.base import Record
from egodata_assets.reports.feedback.statistics import clustered_interval
from egodata_assets.reports.feedback.suspects import LEAST_TRIALS, SOURCES, TASK, TREATMENTS, Study, Suspect

LEVEL = 0.05  # the chance of any claim where nothing is wrong
_TOLD_APART = 0.01  # stricter, as the best of several close suspects is often the luckiest
_RELATED, _INSEPARABLE = 0.3, 0.9  # correlations of two exposures
_ORDER = (TASK, *SOURCES, *TREATMENTS)  # among suspects that fit equally

type Evidence = Callable[[str], tuple[str, ...]]  # of a device


class Finding(Record):
    key: str
    value: str
    values: tuple[str, ...]  # more than one where those that training lacks are taken together
    through: str | None  # the trials' conditions that tie them to its training episodes; None if they state it
    trials: int  # that state it, or are more exposed to it than the mean
    failures: int
    failure_rate: float
    low: float  # this and the next are the 95% interval, widened for clustering
    high: float
    others: int
    others_rate: float
    units: int  # how many independent things were compared
    unit: str
    p_adjusted: float | None  # for all the suspects that were tested; None if it could not be
    is_claimed: bool
    trained: int | None  # training episodes that have it; None if none states its key
    is_scarce: bool  # in training
    categories: dict[str, int]  # of its failures
    alike: tuple[str, ...] = ()  # suspects that the trials cannot tell from it
    evidence: tuple[str, ...] = ()  # from the checks of a device's captures
    note: str = ""

    @property
    def label(self) -> str:
        return f"{self.key}={self.value}"


@dataclass(frozen=True)
class _Claim:
    suspect: Suspect
    p: float
    alike: tuple[str, ...]


def findings_of(study: Study, evidence: Evidence = lambda _: ()) -> list[Finding]:
    """The claims first, in the order in which they were borne out."""
    alone = {each: study.p_value(each) for each in study.suspects()}
    # What is known against a suspect before any outcome is looked at may give it more of the level.
    marked = {e for e in alone if _is_scarce(study, e) or (e.key == "device" and evidence(e.values[0]))}
    families = {
        each: "marked" if each in marked else {None: "stated", TASK: TASK}.get(each.through, "other")
        for each, p in alone.items()
        if p is not None
    }
    sizes = Counter(families.values())
    factors = {each: len(sizes) * sizes[family] for each, family in families.items()}  # Bonferroni's, by family
    adjusted = {each: p * factors[each] for each, p in alone.items() if p is not None}
    claims = _claims(study, list(alone), adjusted, factors, marked)
    best: dict[str, tuple[Suspect, float | None]] = {each.suspect.label: (each.suspect, each.p) for each in claims}
    for each in sorted(alone, key=lambda each: adjusted.get(each, np.inf)):
        best.setdefault(each.label, (each, min(1.0, adjusted[each]) if each in adjusted else None))
    return [_finding(study, each, p, claims, evidence) for each, p in best.values()]


def _claims(
    study: Study,
    suspects: Sequence[Suspect],
    chances: Mapping[Suspect, float],
    factors: Mapping[Suspect, int],
    marked: set[Suspect],
) -> list[_Claim]:
    """Each must hold by itself, and once those before it are allowed for."""
    claims = list[_Claim]()

    def rank(each: Suspect) -> tuple[float, int]:
        return float(f"{chances[each] / factors[each]:.6e}"), _ORDER.index(each.key) if each.key in _ORDER else 0

    while strong := sorted((each for each, p in chances.items() if p <= LEVEL), key=rank):
        given, best = [each.suspect for each in claims], strong[0]
        related = (each for each in strong[1:] if _correlation(each, best) >= _RELATED)
        rivals = [each for each in related if (study.p_value(best, [*given, each]) or 1) > _TOLD_APART]
        lead = next((each for each in (best, *rivals) if each in marked), best)
        twins = (e for e in suspects if np.ptp(e.filled) >= 0.5 and _correlation(e, lead) >= _INSEPARABLE)
        alike = dict.fromkeys(each.label for each in (best, *rivals, *twins) if each.label != lead.label)
        claims.append(_Claim(lead, chances[lead], tuple(alike)))
        left = (each for each in strong if each.label != lead.label and each.label not in alike)
        again = {each: study.p_value(each, [*given, lead]) for each in left}
        chances = {each: max(chances[each], p * factors[each]) for each, p in again.items() if p is not None}
    return claims


def _correlation(one: Suspect, other: Suspect) -> float:
    return float(np.corrcoef(one.filled, other.filled)[0, 1])


def _is_scarce(study: Study, suspect: Suspect) -> bool:
    return not suspect.through and all(study.is_scarce(suspect.key, value) for value in suspect.values)


def _finding(
    study: Study, suspect: Suspect, p_adjusted: float | None, claims: Sequence[_Claim], evidence: Evidence
) -> Finding:
    exposed, others = suspect.is_exposed, suspect.is_known & ~suspect.is_exposed
    failed, claim = study.failed[exposed], next((each for each in claims if each.suspect is suspect), None)
    low, high = clustered_interval(failed, study.tasks[exposed])
    units = int(suspect.is_known.sum()) if suspect.units is None else len(set(suspect.units[suspect.is_known]))
    like = tuple(each.suspect.label for each in claims if suspect.label in each.alike)
    if claim:
        note = ""
    elif like:
        note = f"The trials cannot tell it from {like[0]}."
    elif p_adjusted is None:
        is_small = min(exposed.sum(), others.sum()) < LEAST_TRIALS
        few = (
            f"under {LEAST_TRIALS} trials on one side" if is_small else f"only {counted(units, suspect.unit)} to go by"
        )
        note = f"Not tested: there are {few}."
    elif failed.mean() <= study.failed[others].mean():
        note = "It fails no more often than the others."
    else:
        note = "What is claimed accounts for it." if p_adjusted <= LEVEL else "It may be chance."
    failures = (each for each, is_exposed in zip(study.trials, exposed, strict=True) if is_exposed and each.failed)
    return Finding(
        key=suspect.key,
        value=", ".join(suspect.values),
        values=suspect.values,
        through=suspect.through,
        trials=len(failed),
        failures=int(failed.sum()),
        failure_rate=float(failed.mean()),
        low=low,
        high=high,
        others=int(others.sum()),
        others_rate=float(study.failed[others].mean()),
        units=units,
        unit=suspect.unit,
        p_adjusted=p_adjusted,
        is_claimed=claim is not None,
        trained=study.trained(suspect.key, suspect.values),
        is_scarce=_is_scarce(study, suspect),
        categories=dict(Counter(each.category or "unstated" for each in failures).most_common()),
        alike=claim.alike if claim else like,
        evidence=evidence(suspect.values[0]) if suspect.key == "device" and (claim or like) else (),
        note=note,
    )
