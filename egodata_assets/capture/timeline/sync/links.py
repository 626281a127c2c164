"""Maps each clock to the master clock, by a stated mapping if there is one, or else by matching signals."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.timeline.clocks import MASTER, SHARED, AlignedStream, Timeline, sort_by_time
from egodata_assets.capture.timeline.sync.comparison import Comparer, Comparison, Purpose
from egodata_assets.capture.timeline.sync.signals import METHODS, Modality, SyncSignal, rotation_products, sync_signals
from egodata_assets.capture.timeline.sync.stated import StatedMapping, stated_mappings
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.sync import ClockFit, ClockSegment
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sync.clock import DeviceClock
from egodata_assets.sync.fits import fit_pairs
from egodata_assets.sync.matching import Matcher, MatchFailure
from egodata_assets.sync.traces import Trace


@dataclass(frozen=True)
class _Link:
    fit: ClockFit
    runs: int  # in the stream that it was fitted to
    is_claim: bool  # it rests only on what sources state, with no measurement
    resolution_s: float = 0


def link_clocks(comparer: Comparer, take: Take) -> Timeline:
    """Align every stream whose clock can be linked to the master's, and test the stated links."""
    master = take.master
    if master is None or not master.timing.instants:
        return Timeline(take)
    linker = _Linker(comparer, take, master)
    while linker.link_one_stated() or linker.link_one_measured():
        pass
    linker.test_claims()
    streams = {name: linker.streams[name] for name in take.signals if name in linker.streams}
    return Timeline(take, streams, comparisons=tuple(linker.comparisons), clock_faults=tuple(linker.faults))


class _Linker:
    def __init__(self, comparer: Comparer, take: Take, master: Signal) -> None:
        self.streams: dict[str, AlignedStream] = {}
        self.comparisons: list[Comparison] = []
        self.faults: list[str] = []
        self._comparer, self._take, self._master = comparer, take, master
        self._links: dict[str, _Link] = {}
        self._statements, self._sync_signals = list(stated_mappings(take, self.faults)), sync_signals(take)
        self._tried: set[tuple[str, str]] = set()
        zero = ClockSegment(run=0, from_ns=None, own_ns=int(master.stamps[1].min()), master_ns=0, sigma_s=0)
        self._align(master.clock, _Link(ClockFit(method=SHARED, pieces=(zero,)), 1, is_claim=True))

    def link_one_stated(self) -> bool:
        for statement in self._statements:
            if (statement.signal.clock in self._links) != (statement.other_clock in self._links):
                self._statements = [other for other in self._statements if other is not statement]
                self._link_by(statement)
                return True
        return False

    def link_one_measured(self) -> bool:
        for reference, other in self._pairs():
            names = (reference.signal.name, other.signal.name)
            if names[0] in self.streams and other.signal.clock not in self._links and names not in self._tried:
                self._tried.add(names)
                self.comparisons.append(comparison := self._compare(Purpose.OFFSET, reference, other))
                if comparison.is_known:
                    self._align(
                        other.signal.clock, _Link(comparison.fit, int(other.signal.runs[-1]) + 1, is_claim=False)
                    )
                    return True
        return False

    def test_claims(self) -> None:
        """Compare streams that are only stated to be in sync, until measurements connect them all."""
        verified_with = {candidate.signal.name: {candidate.signal.name} for candidate in self._sync_signals}
        for reference, other in self._pairs():
            (ours, first), (theirs, second) = ((side.signal.name, side.signal.clock) for side in (reference, other))
            if (
                not {ours, theirs} <= self.streams.keys()
                or theirs in verified_with[ours]
                or (theirs, ours) in self._tried
            ):
                continue
            links = (self._links[first], self._links[second])
            if first != second and not all(link.is_claim for link in links):
                continue
            self._tried.add((ours, theirs))
            comparison = self._compare(Purpose.CLAIM, reference, other)
            slack_s = sum(link.resolution_s for link in links) if first != second else 0
            slack_s += sum(side.signal.stream.timed_within_ns for side in (reference, other)) / NS_PER_S
            readout_s = reference.readout.seconds + other.readout.seconds if comparison.is_known else 0
            self.comparisons.append(replace(comparison, allowance_s=slack_s + readout_s / 2))
            if comparison.is_known:
                together = verified_with[ours] | verified_with[theirs]
                verified_with |= dict.fromkeys(together, together)

    def _pairs(self) -> list[tuple[SyncSignal, SyncSignal]]:
        nearest_first = sorted(self._sync_signals, key=lambda candidate: candidate.signal.source != self._master.source)
        return [
            (reference, other)
            for modalities in METHODS
            for reference, other in product(nearest_first, repeat=2)
            if (reference.sense, other.sense) == modalities and reference is not other
        ]

    def _compare(self, purpose: Purpose, reference: SyncSignal, other: SyncSignal) -> Comparison:
        method, signal = METHODS[reference.sense, other.sense], other.signal
        clock = DeviceClock.of(signal.stamps[1], signal.runs) if purpose is Purpose.OFFSET else None
        why_not = reference.why_unfit or other.why_unfit
        traces = (None, None) if why_not else (self._trace(reference, purpose), self._trace(other, purpose, clock))
        if traces[0] is None or traces[1] is None:
            unknown = ClockFit(method=method.name, why_not=why_not or MatchFailure.SHORT)
            return Comparison(purpose, signal.name, reference.signal.name, unknown)
        has_axes = reference.sense is Modality.PICTURE and other.is_in_radians
        matcher = Matcher(traces[0], traces[1], method)
        comparison = self._comparer.compare(
            purpose, (reference.signal, signal), matcher, clock, rotation_products if has_axes else None
        )
        if purpose is Purpose.OFFSET:
            return comparison.less_sure_by((reference.readout.sigma_s + other.readout.sigma_s) / 2)
        return comparison

    def _trace(self, sync_signal: SyncSignal, purpose: Purpose, clock: DeviceClock | None = None) -> Trace | None:
        signal = sync_signal.signal
        if clock:
            rows, times_s = sort_by_time(signal.stamps[0], clock.seconds(signal.stamps[1], signal.runs))
        else:
            rows, times_s = self.streams[signal.name].rows, self.streams[signal.name].times_ns / NS_PER_S
        # Flow belongs to a frame's middle row, but a frame's time is its last row's, when it is first complete.
        return sync_signal.trace(rows, times_s - (sync_signal.readout.seconds / 2 if purpose is Purpose.OFFSET else 0))

    def _link_by(self, stated: StatedMapping) -> None:
        signal = stated.signal
        if is_own_known := signal.clock in self._links:
            known, clock = self._links[signal.clock], stated.other_clock
            master_ns, given = known.fit.to_master(stated.own_ns, stated.runs if known.runs > 1 else 0)
            stamps_ns, runs = stated.other_ns[given], 0 * stated.runs[given]
        else:
            known, clock = self._links[stated.other_clock], signal.clock
            master_ns, given = known.fit.to_master(stated.other_ns)
            stamps_ns, runs = stated.own_ns[given], stated.runs[given]
        if not given.any() or len(np.unique(runs)) != runs[-1] + 1:
            return
        fit = fit_pairs(stated.method, stamps_ns, runs, master_ns[given])
        self._align(clock, _Link(fit, int(runs[-1]) + 1, known.is_claim, known.resolution_s + stated.resolution_s))
        moved = [stream.name for stream in self._take.signals.values() if stream.clock == clock] if is_own_known else []
        if moved or not is_own_known:
            stream, reference = (moved[0], signal.name) if moved else (signal.name, stated.other_clock)
            self.comparisons.append(Comparison(Purpose.STATED, stream, reference, fit, signal.evidence))

    def _align(self, clock: str, link: _Link) -> None:
        self._links[clock] = link
        for name, signal in self._take.signals.items():
            if signal.clock != clock or not signal.timing.instants:
                continue
            runs: Integers | int = 0 if clock == self._master.clock else signal.runs
            if np.max(runs) + 1 != link.runs:  # its resets differ from those of the fitted stream
                continue
            rows, stamps_ns = signal.stamps
            times_ns, known = link.fit.to_master(stamps_ns, runs)
            order, ordered_ns = sort_by_time(np.flatnonzero(known), times_ns[known])
            try:
                arrivals_ns = signal.arrivals_ns
            except BadDataError as error:
                self.faults.append(str(error))
                continue
            self.streams[name] = AlignedStream(
                signal,
                rows[order],
                ordered_ns,
                signal.stream.resolution_ns,
                MASTER if signal is self._master else link.fit.method,
                arrivals_ns=None if arrivals_ns is None else ordered_ns + (arrivals_ns - stamps_ns)[order],
            )
