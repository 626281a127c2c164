"""Time is integer nanoseconds or ticks, rates are fractions, and intervals are half-open."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator, model_validator

from egodata_assets.core.records.base import Record

NS_PER_S = 10**9
HALF_MS_NS = 500_000  # people and their tools may round a time to the millisecond


def as_rate(value: object) -> Fraction:
    """Parse a rate such as `30`, `30000/1001` or `29.97`, which is taken to mean 30000/1001."""
    text = str(value)
    try:
        rate = Fraction(text) if "e" not in text.lower() else Fraction(float(text))
    except (ValueError, ZeroDivisionError, OverflowError):
        rate = Fraction(0)
    if not Fraction(1, 1000) <= rate <= 10**6:
        raise ValueError(f"is {value!r}, not a rate. Write it like 30, 29.97 or 30000/1001.")
    ntsc = Fraction(math.ceil(rate) * 1000, 1001)
    if "." in text and rate.denominator > 1 and rate > 20 and abs(rate - ntsc) < Fraction(1, 200):
        return ntsc
    return rate.limit_denominator(1001)


Rate = Annotated[Fraction, PlainValidator(as_rate), PlainSerializer(str)]


def to_ns(seconds: Decimal | float) -> int:
    """Convert seconds to the nearest nanosecond, by their decimal digits."""
    return round(Decimal(str(seconds)) * NS_PER_S)


def to_s(ns: int) -> float:
    """Convert nanoseconds to seconds."""
    return ns / NS_PER_S


class Interval(Record):
    """A half-open span of time, which is never empty."""

    start_ns: int
    end_ns: int  # exclusive

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        if self.end_ns <= self.start_ns:
            raise ValueError(f"ends at {self.end_ns} ns, not after its start at {self.start_ns} ns")
        return self

    def overlaps(self, other: "Interval") -> bool:
        """Return whether the two share any time."""
        return self.start_ns < other.end_ns and other.start_ns < self.end_ns

    def share_of_shorter(self, other: "Interval") -> float:
        """Return the share of the shorter interval that lies in the other."""
        shared_ns = min(self.end_ns, other.end_ns) - max(self.start_ns, other.start_ns)
        return max(shared_ns, 0) / min(interval.end_ns - interval.start_ns for interval in (self, other))

    def __str__(self) -> str:
        return f"{to_s(self.start_ns):.3f} s to {to_s(self.end_ns):.3f} s"


class Grid(Record):
    """The evenly spaced steps of an export, on the master clock."""

    rate_hz: Rate
    start_ns: int
    steps: int

    def time_ns(self, step: int) -> int:
        """Return a step's time on the master clock."""
        return self.start_ns + int(step) * NS_PER_S * self.rate_hz.denominator // self.rate_hz.numerator

    def first_step_from(self, time_ns: int) -> int:
        """Return the first step at or after a time that may be rounded to the millisecond, from 0 to `steps`."""
        rounding_ns = min(HALF_MS_NS, math.floor(NS_PER_S / self.rate_hz / 4))
        step = math.ceil((time_ns - rounding_ns - self.start_ns) * self.rate_hz / NS_PER_S)
        return min(max(step, 0), self.steps)
