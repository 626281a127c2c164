"""The allowed sync error between two streams, and the stretches that exceed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.core.arrays import runs_of
from egodata_assets.core.records.geometry import METRES
from egodata_assets.core.records.sync import Window
from egodata_assets.core.records.time import NS_PER_S, Interval

_SPEED_OVER_NS = NS_PER_S // 10  # long enough that a tracker's noise is not taken for speed


@dataclass(frozen=True)
class Tolerance:
    """The allowed sync error, in seconds and as text for messages."""

    seconds: float
    text: str
    is_whole: bool  # False if the program has a limit in millimetres, but no speed was measured

    @classmethod
    def of(cls, timeline: Timeline) -> "Tolerance":
        """Return the stricter of `sync_ms`, and `sync_mm` at the take's measured speed."""
        limits = timeline.take.program.thresholds
        speed = None if limits.sync_mm is None else _speed_m_s(timeline)
        if limits.sync_mm is None or speed is None or limits.sync_mm >= limits.sync_ms * speed:
            return cls(limits.sync_ms / 1000, f"{limits.sync_ms:g} ms", limits.sync_mm is None or speed is not None)
        milliseconds = limits.sync_mm / speed
        return cls(milliseconds / 1000, f"{milliseconds:.1f} ms ({limits.sync_mm:g} mm at {speed:.2f} m/s)", True)

    @property
    def ms(self) -> float:
        """Return the tolerance in milliseconds."""
        return round(self.seconds * 1000, 3)


def _speed_m_s(timeline: Timeline) -> float | None:
    """Return the 95th percentile of the fastest tracked point's speed, or None if nothing is tracked."""
    top_speeds = []
    for stream in timeline.streams.values():
        signal = stream.signal
        lengths = [name for name in signal.numeric_columns if signal.stream.units.get(name) in METRES]
        if signal.kind not in ("pose", "hands") or len(lengths) % 3:
            continue
        later = np.searchsorted(stream.times_ns, stream.times_ns + _SPEED_OVER_NS)
        earlier = np.flatnonzero(later < len(later))
        seconds = (stream.times_ns[later[earlier]] - stream.times_ns[earlier]) / NS_PER_S
        for point in batched(lengths, 3):
            positions_m = np.column_stack(
                [signal.column(n)[stream.rows] * METRES[signal.stream.units[n]] for n in point]
            )
            with np.errstate(invalid="ignore", over="ignore"):
                speeds = np.linalg.norm(positions_m[later[earlier]] - positions_m[earlier], axis=1) / seconds
            top_speeds += [float(np.quantile(speeds[np.isfinite(speeds)], 0.95))] if np.isfinite(speeds).any() else []
    return max(top_speeds, default=None)


def flagged_stretches(timeline: Timeline, windows: Sequence[Window], past: Sequence[bool]) -> tuple[Interval, ...]:
    """Return the stretches whose windows are flagged in `past`, or none if all of them are.

    Each extends to the middle of the good windows beside it, since a window's edges are not well tested.
    """
    lead, stretches = timeline.lead, []
    for first, end in runs_of(np.array(past)) if lead and not all(past) else ():
        assert lead
        start_ns = min(windows[first - 1].at_ns if first else int(lead.times_ns[0]), windows[first].span.start_ns)
        end_ns = max(windows[end].at_ns if end < len(windows) else lead.end_ns, windows[end - 1].span.end_ns)
        stretches.append(Interval(start_ns=start_ns, end_ns=max(end_ns, start_ns + 1)))
    return tuple(stretches)
