"""Streams on the master clock. A stream whose clock is neither stated nor measured is left out."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.streams.timing import Timing
from egodata_assets.capture.timeline.sync.comparison import Comparison, Purpose
from egodata_assets.core.arrays import Integers
from egodata_assets.core.records.time import NS_PER_S, Grid


@dataclass(frozen=True)
class AlignedStream:
    """A stream's rows in time order, with their times on the master clock."""

    signal: Signal
    rows: Integers
    times_ns: Integers
    resolution_ns: int
    method: str
    ticks: Integers | None = None
    tick_times_ns: Integers | None = None  # for a game's frames, whose `times_ns` are evenly spaced slots
    arrivals_ns: Integers | None = None
    first_ns: int | None = None  # of its first sample, if that is not among `rows`

    @property
    def sampled_ns(self) -> Integers:
        """Return when each sample was taken: its tick's time for a game's frames, or else `times_ns`."""
        return self.times_ns if self.tick_times_ns is None else self.tick_times_ns

    @cached_property
    def known_ns(self) -> Integers:
        """Return when each sample was available to a policy: once it and all earlier samples had arrived."""
        if self.arrivals_ns is None:
            return self.times_ns
        return np.maximum.accumulate(np.maximum(self.times_ns, self.arrivals_ns))

    def column(self, name: str) -> NDArray[np.float64]:
        """Return a column in time order, with NaN for null."""
        return self.signal.column(name)[self.rows]

    @classmethod
    def alone(cls, signal: Signal) -> "AlignedStream":
        """Return a stream on its own clock, with zero at its first sample."""
        rows, times_ns = sort_by_time(*signal.stamps)
        return cls(signal, rows, times_ns - times_ns[0], signal.stream.resolution_ns, "own clock")

    @cached_property
    def timing(self) -> Timing:
        """Return the statistics of its times on the master clock."""
        return Timing.of(self.times_ns)

    @property
    def end_ns(self) -> int:
        """Return when it ends, one period after its last sample."""
        return int(self.times_ns[0]) + self.timing.duration_ns


@dataclass(frozen=True)
class Timeline:
    """A take's aligned streams, and the comparisons that aligned or tested them."""

    take: Take
    streams: dict[str, AlignedStream] = field(default_factory=dict)
    first_tick: int | None = None  # an engine's tick at the start of the master clock
    lookup_fault: str | None = None
    comparisons: tuple[Comparison, ...] = ()
    clock_faults: tuple[str, ...] = ()  # errors in what the manifest states about clocks
    removed_lags_ns: dict[str, int] = field(default_factory=dict)  # each camera's stated lag
    margins_ns: tuple[int, int] = (0, 0)  # at the lead's start and end, where removing those left some stream absent

    def whole_steps(self, grid: Grid) -> range:
        """Return the steps of a grid that lie outside the margins."""
        first, last = (grid.first_step_from(grid.start_ns + margin_ns) for margin_ns in self.margins_ns)
        return range(first, grid.steps - last)

    @property
    def camera(self) -> AlignedStream | None:
        """Return the main camera, if it is aligned."""
        return self.streams.get(self.take.camera.name) if self.take.camera else None

    @property
    def lead(self) -> AlignedStream | None:
        """Return the stream that sets the export grid, if it is aligned."""
        return self.streams.get(self.take.lead.name) if self.take.lead else None

    @property
    def recorded(self) -> dict[str, AlignedStream]:
        """Return the streams that come from files. An analyzer's only follows its camera's clock."""
        return {name: stream for name, stream in self.streams.items() if not stream.signal.camera}

    def compared(self, *purposes: Purpose) -> list[Comparison]:
        """Return the comparisons that have one of these purposes."""
        return [comparison for comparison in self.comparisons if comparison.purpose in purposes]


MASTER, SHARED, LOOKED_UP, ASSUMED = (
    "master clock",
    "shared clock, as stated",
    "look-up table",
    "assumed from the rates",
)


def steady_rate_hz(take: Take, camera: Signal) -> Fraction | None:
    """Return the declared rate if the timestamps agree with it, or else the measured rate, rounded."""
    if not camera.timing.period_ns:
        return None
    measured = Fraction(NS_PER_S, camera.timing.period_ns)
    stated = take.manifest.engine.fps if take.manifest.engine else None
    for declared in (stated, camera.stream.declared_rate_hz):
        # A control loop often runs a little slow. At its declared rate, every action still gets a step.
        slowest = Fraction(49, 50) if camera.stream.picture else Fraction(9, 10)
        if camera.file.reader.name == "lerobot":  # one rate is stated for all episodes, so that they share a grid
            slowest = Fraction(2, 3)
        if declared and slowest < measured / declared < Fraction(51, 50):
            return declared
    return Fraction(round(measured)) if measured > 5 else max(measured.limit_denominator(100), Fraction(1, 100))


def sort_by_time[T: (np.int64, np.float64)](rows: Integers, stamps: NDArray[T]) -> tuple[Integers, NDArray[T]]:
    """Return the rows and their timestamps, sorted by time."""
    if (stamps[1:] >= stamps[:-1]).all():  # the usual case, which needs no copy
        return rows, stamps
    order = np.argsort(stamps, kind="stable")
    return rows[order], stamps[order]
