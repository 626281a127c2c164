"""Each stream's place on the master clock, as a capture's state keeps it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from egodata_assets.capture.timeline.clocks import ASSUMED, AlignedStream, Timeline
from egodata_assets.capture.timeline.sync.comparison import Comparison, Purpose
from egodata_assets.core.records.checks import Check, Family
from egodata_assets.core.records.sync import Residuals
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.core.records.timeline import ClockMap
from egodata_assets.sources.readers.game_session import SPARSE_LOGS

_MOST_GAPS = 100


def clock_maps(timeline: Timeline, checks: Sequence[Check]) -> tuple[ClockMap, ...]:
    take, maps = timeline.take, []
    for name, signal in take.signals.items():
        if not (placed := timeline.placed.get(name)):
            method = "not measured" if signal.timing.instants else "no timed samples"
            maps.append(ClockMap(stream=name, clock=signal.clock, offset_s=None, method=method))
            continue
        first_ns = int(placed.times_ns[0]) if placed.first_ns is None else placed.first_ns
        has_first = placed.ticks is not None or signal.stamps[0][0] in placed.rows  # its first run may be unmeasured
        own = (check for check in checks if check.family is Family.SYNC and check.stream == name)
        maps.append(
            ClockMap(
                stream=name,
                clock=signal.clock,
                offset_s=None if placed.method == ASSUMED or not has_first else to_s(first_ns),
                method=placed.method,
                gaps=_gaps(placed, take.program.thresholds.gap_s),
                anomalies=tuple(each for check in own if check.name != "longest_gap" for each in check.stretches),
                **_evidence(timeline, name),
            )
        )
    unread = (
        ClockMap(stream=name, clock=source.clock or name, offset_s=None, method="not read")
        for name, source in take.manifest.streams.items()
        if source.path in take.without_reader
    )
    return (*maps, *unread)


def errors_s(comparison: Comparison) -> list[float]:
    """For each window, how much later the stream is than it should be, where it is said to need no mapping."""
    return [window.offset_s - comparison.expected_s for window in comparison.fit.windows]


def lateness_s(comparison: Comparison) -> float:
    """How much later the reference is than the stream, as a rule."""
    return round(-float(np.median(errors_s(comparison))), 6)


def _evidence(timeline: Timeline, name: str) -> dict[str, Any]:
    signals, found = timeline.take.signals, dict[str, Any]()
    for each in (each for each in timeline.comparisons if each.is_known):
        fit, is_link = each.fit, each.purpose in (Purpose.STATED, Purpose.OFFSET)
        if is_link and signals[each.stream].clock == signals[name].clock:
            is_measured = fit.residuals or each.purpose is Purpose.OFFSET
            sigma_s = round(max(piece.sigma_s for piece in fit.pieces), 6) if is_measured else None
            found |= {"reference": each.reference, "drift_ppm": fit.drift_ppm, "steps": fit.steps}
            found |= {"offset_sigma_s": sigma_s} | _figures(fit.residuals)
        elif (each.purpose, name) in ((Purpose.LATENCY, each.stream), (Purpose.DELAY, each.reference)):
            found["latency_s"] = lateness_s(each)
            found |= {"reference": each.stream, **_figures(fit.residuals)} if each.purpose is Purpose.DELAY else {}
        elif each.purpose in (Purpose.CLAIM, Purpose.ACTIONS, Purpose.VIDEO) and each.stream == name:
            # Nothing was taken out, so all of the offset is residual.
            found |= {"reference": each.reference} | _figures(Residuals.of(np.array(errors_s(each))))
    return found


def _figures(residuals: Residuals | None) -> dict[str, float]:
    return {f"residual_{name}": value for name, value in residuals or ()}


def _gaps(placed: AlignedStream, gap_s: float) -> tuple[Interval, ...]:
    if placed.signal.name in SPARSE_LOGS or not placed.timing.period_ns:
        return ()
    times_ns = placed.times_ns
    before = np.flatnonzero(np.diff(times_ns) > placed.timing.gap_limit_ns(gap_s))[:_MOST_GAPS]
    return tuple(Interval(start_ns=int(times_ns[n]), end_ns=int(times_ns[n + 1])) for n in before)
