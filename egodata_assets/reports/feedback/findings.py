"""Tests each suspect against one run's trials, and decides which to report as associated with failures."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets.core.errors import counted
from egodata_assets.core.records.base import Record
from egodata_assets.reports.feedback.statistics import clustered_interval
from egodata_assets.reports.feedback.suspects import MIN_TRIALS, SOURCES, TASK, TREATMENTS, Study, Suspect

SIGNIFICANCE_LEVEL = 0.05  # the family-wise error rate
_SEPARATION_LEVEL = 0.01  # stricter, since the best of several similar suspects is often only the luckiest
_RELATED, _INSEPARABLE = 0.3, 0.9  # correlations of two exposures
_TIE_ORDER = (TASK, *SOURCES, *TREATMENTS)  # breaks ties between suspects

type Evidence = Callable[[str], tuple[str, ...]]  # gives the sync evidence against a device


class Finding(Record):
    """The failure rate of the trials exposed to one suspect, compared with the other trials."""

    key: str
    value: str
    values: tuple[str, ...]  # several if values that are scarce in training are pooled
    through: str | None  # the conditions that link trials to its training episodes; None if trials state it
    trials: int  # trials that state it, or whose exposure is above the mean
    failures: int
    failure_rate: float
    low: float  # `low` to `high` is the 95% interval, widened for clustering
    high: float
    others: int
    others_rate: float
    units: int  # the number of independent units that were compared
    unit: str
    p_adjusted: float | None  # adjusted for multiple tests; None if it could not be tested
    is_claimed: bool
    trained: int | None  # training episodes that have it; None if none states its key
    is_scarce: bool  # in training
    categories: dict[str, int]  # failure counts
    alike: tuple[str, ...] = ()  # suspects that the trials cannot tell from it
    evidence: tuple[str, ...] = ()  # from the checks of a device's captures
    note: str = ""

    @property
    def label(self) -> str:
        """Return `key=value`, for messages."""
        return f"{self.key}={self.value}"


@dataclass(frozen=True)
class _Claim:
    suspect: Suspect
    p: float
    alike: tuple[str, ...]


def findings_of(study: Study, evidence: Evidence = lambda _: ()) -> list[Finding]:
    """Return a finding for each suspect, with the claims first, in the order in which they were established."""
    p_values = {suspect: study.p_value(suspect) for suspect in study.suspects()}
    # Suspects with evidence against them that is independent of the outcomes form a family of their own.
    prior_suspects = {
        suspect
        for suspect in p_values
        if _is_scarce(study, suspect) or (suspect.key == "device" and evidence(suspect.values[0]))
    }
    families = {
        suspect: "marked" if suspect in prior_suspects else {None: "stated", TASK: TASK}.get(suspect.through, "other")
        for suspect, p in p_values.items()
        if p is not None
    }
    sizes = Counter(families.values())
    factors = {suspect: len(sizes) * sizes[family] for suspect, family in families.items()}  # Bonferroni's, by family
    adjusted = {suspect: p * factors[suspect] for suspect, p in p_values.items() if p is not None}
    claims = _claims(study, list(p_values), adjusted, factors, prior_suspects)
    best: dict[str, tuple[Suspect, float | None]] = {claim.suspect.label: (claim.suspect, claim.p) for claim in claims}
    for suspect in sorted(p_values, key=lambda suspect: adjusted.get(suspect, np.inf)):
        best.setdefault(suspect.label, (suspect, min(1.0, adjusted[suspect]) if suspect in adjusted else None))
    return [_finding(study, suspect, p, claims, evidence) for suspect, p in best.values()]


def _claims(
    study: Study,
    suspects: Sequence[Suspect],
    adjusted: Mapping[Suspect, float],
    factors: Mapping[Suspect, int],
    prior_suspects: set[Suspect],
) -> list[_Claim]:
    """Select claims one by one. Each must be significant alone, and after controlling for the earlier ones."""
    claims = list[_Claim]()

    def rank(suspect: Suspect) -> tuple[float, int]:
        return float(f"{adjusted[suspect] / factors[suspect]:.6e}"), _TIE_ORDER.index(
            suspect.key
        ) if suspect.key in _TIE_ORDER else 0

    while significant := sorted((suspect for suspect, p in adjusted.items() if p <= SIGNIFICANCE_LEVEL), key=rank):
        given, best = [claim.suspect for claim in claims], significant[0]
        related = (suspect for suspect in significant[1:] if _correlation(suspect, best) >= _RELATED)
        rivals = [suspect for suspect in related if (study.p_value(best, [*given, suspect]) or 1) > _SEPARATION_LEVEL]
        lead = next((suspect for suspect in (best, *rivals) if suspect in prior_suspects), best)
        inseparable = (
            suspect
            for suspect in suspects
            if np.ptp(suspect.filled) >= 0.5 and _correlation(suspect, lead) >= _INSEPARABLE
        )
        alike = dict.fromkeys(suspect.label for suspect in (best, *rivals, *inseparable) if suspect.label != lead.label)
        claims.append(_Claim(lead, adjusted[lead], tuple(alike)))
        remaining = (suspect for suspect in significant if suspect.label != lead.label and suspect.label not in alike)
        retested = {suspect: study.p_value(suspect, [*given, lead]) for suspect in remaining}
        adjusted = {
            suspect: max(adjusted[suspect], p * factors[suspect]) for suspect, p in retested.items() if p is not None
        }
    return claims


def _correlation(one: Suspect, other: Suspect) -> float:
    return float(np.corrcoef(one.filled, other.filled)[0, 1])


def _is_scarce(study: Study, suspect: Suspect) -> bool:
    return not suspect.through and all(study.is_scarce(suspect.key, value) for value in suspect.values)


def _finding(
    study: Study, suspect: Suspect, p_adjusted: float | None, claims: Sequence[_Claim], evidence: Evidence
) -> Finding:
    exposed, others = suspect.is_exposed, suspect.is_known & ~suspect.is_exposed
    failed, claim = study.failed[exposed], next((claim for claim in claims if claim.suspect is suspect), None)
    low, high = clustered_interval(failed, study.tasks[exposed])
    units = int(suspect.is_known.sum()) if suspect.units is None else len(set(suspect.units[suspect.is_known]))
    similar_claims = tuple(claim.suspect.label for claim in claims if suspect.label in claim.alike)
    if claim:
        note = ""
    elif similar_claims:
        note = f"The trials cannot tell it from {similar_claims[0]}."
    elif p_adjusted is None:
        is_small = min(exposed.sum(), others.sum()) < MIN_TRIALS
        shortage = (
            f"under {MIN_TRIALS} trials on one side" if is_small else f"only {counted(units, suspect.unit)} to compare"
        )
        note = f"Not tested: there are {shortage}."
    elif failed.mean() <= study.failed[others].mean():
        note = "It fails no more often than the others."
    else:
        note = "Another finding explains it." if p_adjusted <= SIGNIFICANCE_LEVEL else "It may be chance."
    failures = (trial for trial, is_exposed in zip(study.trials, exposed, strict=True) if is_exposed and trial.failed)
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
        categories=dict(Counter(failure.category or "unstated" for failure in failures).most_common()),
        alike=claim.alike if claim else similar_claims,
        evidence=evidence(suspect.values[0]) if suspect.key == "device" and (claim or similar_claims) else (),
        note=note,
    )
