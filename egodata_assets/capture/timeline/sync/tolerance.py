"""How far apart two streams may be, and the stretches in which they are further."""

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
    seconds: float
    text: str
    is_whole: bool  # False if the program gives millimetres, and nothing shows a speed

    @classmethod
    def of(cls, timeline: Timeline) -> "Tolerance":
        limits = timeline.take.program.thresholds
        speed = None if limits.sync_mm is None else _speed_m_s(timeline)
        if limits.sync_mm is None or speed is None or limits.sync_mm >= limits.sync_ms * speed:
            return cls(limits.sync_ms / 1000, f"{limits.sync_ms:g} ms", limits.sync_mm is None or speed is not None)
        milliseconds = limits.sync_mm / speed
        return cls(milliseconds / 1000, f"{milliseconds:.1f} ms ({limits.sync_mm:g} mm at {speed:.2f} m/s)", True)

    @property
    def ms(self) -> float:
        return round(self.seconds * 1000, 3)


def _speed_m_s(timeline: Timeline) -> float | None:
    """What the fastest tracked point exceeds for a twentieth of the time."""
    found = []
    for placed in timeline.placed.values():
        signal = placed.signal
        lengths = [name for name in signal.numeric_columns if signal.stream.units.get(name) in METRES]
        if signal.kind not in ("pose", "hands") or len(lengths) % 3:
            continue
        later = np.searchsorted(placed.times_ns, placed.times_ns + _SPEED_OVER_NS)
        earlier = np.flatnonzero(later < len(later))
        seconds = (placed.times_ns[later[earlier]] - placed.times_ns[earlier]) / NS_PER_S
        for point in batched(lengths, 3):
            places = np.column_stack([signal.column(n)[placed.rows] * METRES[signal.stream.units[n]] for n in point])
            with np.errstate(invalid="ignore", over="ignore"):
                speeds = np.linalg.norm(places[later[earlier]] - places[earlier], axis=1) / seconds
            found += [float(np.quantile(speeds[np.isfinite(speeds)], 0.95))] if np.isfinite(speeds).any() else []
    return max(found, default=None)


def stretches_past(timeline: Timeline, windows: Sequence[Window], past: Sequence[bool]) -> tuple[Interval, ...]:
    """Each reaches to the middle of the sound windows beside it, since a window speaks only for most of itself."""
    lead, found = timeline.lead, []
    for first, end in runs_of(np.array(past)) if lead and not all(past) else ():
        assert lead
        start_ns = min(windows[first - 1].at_ns if first else int(lead.times_ns[0]), windows[first].span.start_ns)
        end_ns = max(windows[end].at_ns if end < len(windows) else lead.end_ns, windows[end - 1].span.end_ns)
        found.append(Interval(start_ns=start_ns, end_ns=max(end_ns, start_ns + 1)))
    return tuple(found)
