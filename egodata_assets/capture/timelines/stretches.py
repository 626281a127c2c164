"""Turns flagged samples into stretches of the master clock, so that a fault holds only the episodes that it touches."""

from typing import Any

import numpy as np

from egodata_assets.capture.signals.pictures import Flags, runs_of
from egodata_assets.capture.timelines.clocks import Placed
from egodata_assets.capture.timelines.gates import CUT_AROUND
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding
from egodata_assets.core.records.time import Interval, to_ns, to_s

AGAIN = f"Record the take again, or {CUT_AROUND}"


def stretches_of(placed: Placed, flags: Flags, least_s: float = 0) -> list[Interval]:
    """The runs of flagged samples that last long enough. `flags` is in the stream's time order."""
    times, period = placed.times_ns, max(placed.timing.period_ns, 1)
    return [
        Interval(start_ns=int(times[first]), end_ns=max(int(times[end - 1]), int(times[first])) + period)
        for first, end in runs_of(lasting(placed, flags, least_s) if least_s else flags)
    ]


def lasting(placed: Placed, flags: Flags, least_s: float) -> Flags:
    """Clears the flags of each run that is shorter than `least_s`."""
    kept, period = np.zeros(len(flags), bool), max(placed.timing.period_ns, 1)
    for first, end in runs_of(flags):
        kept[first:end] = placed.times_ns[end - 1] - placed.times_ns[first] + period >= to_ns(least_s) - period // 2
    return kept


def finding_of(
    placed: Placed, stretches: list[Interval], fault: str, fine: str, threshold: Any, observed: Any = None
) -> Finding:
    signal = placed.signal
    longest_s = round(to_s(max((s.end_ns - s.start_ns for s in stretches), default=0)), 3)
    stretches = sorted(set(stretches), key=lambda stretch: stretch.start_ns)
    message = (
        f"{signal.file.path}: {fault} from {some_of(map(str, stretches), 3)}."
        if stretches
        else f"{signal.name} {fine}."
    )
    population = counted(len(placed.rows), "sample")
    return Finding(
        not stretches,
        message,
        longest_s if observed is None else observed,
        threshold,
        signal.name,
        population,
        signal.evidence,
        tuple(stretches),
    )
