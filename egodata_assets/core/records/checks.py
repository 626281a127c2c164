"""What a gate found, and what follows from it."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import JsonValue

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.time import Interval


class Disposition(StrEnum):
    """The consequence of a check, from best to worst."""

    ACCEPT = "accept"
    REPAIR = "repair"
    UNVERIFIED = "unverified"
    QUARANTINE = "quarantine"
    REPEAT = "repeat"
    REJECT = "reject"

    @property
    def severity(self) -> int:
        """Return the rank of the disposition, from 0 for `accept`."""
        return _SEVERITIES[self]

    @property
    def holds(self) -> bool:
        """Return whether the disposition is `unverified` or worse."""
        return _SEVERITIES[self] >= _SEVERITIES[Disposition.UNVERIFIED]


_SEVERITIES = {disposition: rank for rank, disposition in enumerate(Disposition)}


class Family(StrEnum):
    """A group of gates that share one asset check."""

    CUSTODY = "custody"
    SIGNAL = "signal"
    SYNC = "sync"
    GEOMETRY = "geometry"
    PRIVACY = "privacy"
    SEMANTIC = "semantic"
    ANNOTATION = "annotation"
    RETARGETING = "retargeting"
    LEAKAGE = "leakage"
    TABLES = "tables"
    LOADER = "loader"


class Check(Record):
    """The result of one gate: what it observed, against which threshold, and the disposition."""

    name: str
    family: Family
    disposition: Disposition
    observed: JsonValue = None
    threshold: JsonValue = None
    message: str
    advice: str | None = None
    stream: str | None = None
    population: str | None = None
    evidence: tuple[str, ...] = ()  # keys in the lake
    stretches: tuple[Interval, ...] = ()  # on the master clock; empty when the check is about the whole take
    required: bool = False
    rule_version: int
    first_digest: str | None = None  # by which reviewers decided on it, if its message has since been reworded
    decided_by: str = "rule"

    @property
    def counts(self) -> bool:
        """Return whether the check affects the verdict.

        An unverified check counts only if it is required. Privacy and annotation checks never do, since each has a
        status of its own.
        """
        is_technical = self.family not in (Family.PRIVACY, Family.ANNOTATION)
        return is_technical and (self.disposition is not Disposition.UNVERIFIED or self.required)

    @property
    def holds(self) -> bool:
        """Return whether the check holds its capture or release."""
        return self.counts and self.disposition.holds

    @property
    def explanation(self) -> str:
        """Return the message, followed by the advice if there is any."""
        return f"{self.message} {self.advice}" if self.advice else self.message


def worst(checks: Iterable[Check]) -> Check | None:
    """Return the most severe check that counts, or None if none does."""
    return max((check for check in checks if check.counts), key=lambda check: check.disposition.severity, default=None)


def disposition_of(checks: Iterable[Check]) -> Disposition:
    """Return the disposition of the worst check that counts, or `unverified` if none does."""
    check = worst(checks)
    return check.disposition if check else Disposition.UNVERIFIED
