"""Mappings between two clocks that a source states: timecode, Aria's time domains, and paired timestamps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.streams import TIMECODE
from egodata_assets.core.records.time import to_s


@dataclass(frozen=True)
class StatedMapping:
    """Pairs of times for the same moments, on a signal's own clock and on another."""

    method: str
    signal: Signal
    other_clock: str
    own_ns: Integers
    runs: Integers
    other_ns: Integers
    resolution_s: float = 0


def stated_mappings(take: Take, faults: list[str]) -> Iterator[StatedMapping]:
    """Yield the clock mappings that a take's sources state, and append any problems to `faults`."""
    for source in dict.fromkeys(signal.source for signal in take.signals.values()):
        inside = [signal for signal in take.signals.values() if signal.source == source and signal.timing.instants]
        signal = next((candidate for candidate in inside if candidate.stream.picture), inside[0] if inside else None)
        if not signal or not (stated := signal.stated):
            continue
        if stated.clock and (pairs := signal.file.reading.other_clocks.get(stated.clock)):
            own_ns, other_ns = np.array(pairs, np.int64).T
            # A camera's timecode counts whole frames. A device that gives many pairs gives them exactly.
            resolution_s = to_s(signal.timing.period_ns) if len(pairs) == 1 and signal.stream.picture else 0
            yield StatedMapping(stated.clock, signal, stated.clock, own_ns, 0 * own_ns, other_ns, resolution_s)
        elif stated.clock == TIMECODE and signal.clock != TIMECODE:
            faults.append(f"{signal.file.path} has no timecode. Take `clock` out of its entry in the manifest.")
        if stated.paired:
            try:
                other = signal.times_in(stated.paired)
            except BadDataError as error:
                faults.append(str(error))
                continue
            if (given := np.isfinite(other)).any():
                clock, other_ns = _clock_called(take, stated.paired.clock), other[given].round().astype(np.int64)
                yield StatedMapping(
                    "paired timestamps", signal, clock, signal.stamps[1][given], signal.runs[given], other_ns
                )


def _clock_called(take: Take, name: str) -> str:
    """Return the clock of the stream or source with this name, or else the name itself."""
    named = take.signals.get(name) or next((signal for signal in take.signals.values() if signal.source == name), None)
    return named.clock if named else name
