"""What a gate found, and what follows from it."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import JsonValue

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.time import Interval


class Disposition(StrEnum):
    """From best to worst."""

    ACCEPT = "accept"
    REPAIR = "repair"
    UNVERIFIED = "unverified"
    QUARANTINE = "quarantine"
    REPEAT = "repeat"
    REJECT = "reject"

    @property
    def severity(self) -> int:
        return list(Disposition).index(self)

    @property
    def holds(self) -> bool:
        return self.severity >= Disposition.UNVERIFIED.severity


class Family(StrEnum):
    """Gates that share one asset check."""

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
    decided_by: str = "rule"

    @property
    def counts(self) -> bool:
        """An unverified check is only listed, unless it is required. Privacy and labels are states of their own."""
        is_technical = self.family not in (Family.PRIVACY, Family.ANNOTATION)
        return is_technical and (self.disposition is not Disposition.UNVERIFIED or self.required)

    @property
    def holds(self) -> bool:
        return self.counts and self.disposition.holds

    @property
    def explanation(self) -> str:
        return f"{self.message} {self.advice}" if self.advice else self.message


def worst(checks: Iterable[Check]) -> Check | None:
    return max((check for check in checks if check.counts), key=lambda check: check.disposition.severity, default=None)


def disposition_of(checks: Iterable[Check]) -> Disposition:
    check = worst(checks)
    return check.disposition if check else Disposition.UNVERIFIED
