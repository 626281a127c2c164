"""Turns flagged samples into time intervals, so that a fault holds only the episodes that it touches."""

import numpy as np

from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.core.arrays import Flags, runs_of
from egodata_assets.core.records.time import Interval, to_ns


def stretches_of(stream: AlignedStream, flags: Flags, least_s: float = 0) -> list[Interval]:
    """Return the runs of flagged samples that last at least `least_s`. `flags` is in time order."""
    times, period = stream.times_ns, max(stream.timing.period_ns, 1)
    return [
        Interval(start_ns=int(times[first]), end_ns=max(int(times[end - 1]), int(times[first])) + period)
        for first, end in runs_of(drop_short_runs(stream, flags, least_s) if least_s else flags)
    ]


def drop_short_runs(stream: AlignedStream, flags: Flags, least_s: float) -> Flags:
    """Return `flags` without the runs that are shorter than `least_s`."""
    kept, period = np.zeros(len(flags), bool), max(stream.timing.period_ns, 1)
    for first, end in runs_of(flags):
        kept[first:end] = stream.times_ns[end - 1] - stream.times_ns[first] + period >= to_ns(least_s) - period // 2
    return kept
