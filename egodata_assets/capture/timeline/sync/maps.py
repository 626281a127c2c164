"""Builds the record of how each stream maps to the master clock."""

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

_MAX_GAPS = 100


def clock_maps(timeline: Timeline, checks: Sequence[Check]) -> tuple[ClockMap, ...]:
    """Return a `ClockMap` for every stream, including those that were not aligned or not read."""
    take, maps = timeline.take, []
    for name, signal in take.signals.items():
        if not (stream := timeline.streams.get(name)):
            method = "not measured" if signal.timing.instants else "no timed samples"
            maps.append(ClockMap(stream=name, clock=signal.clock, offset_s=None, method=method))
            continue
        first_ns = int(stream.times_ns[0]) if stream.first_ns is None else stream.first_ns
        has_first = stream.ticks is not None or signal.stamps[0][0] in stream.rows  # its first run may be unmeasured
        sync_checks = (check for check in checks if check.family is Family.SYNC and check.stream == name)
        maps.append(
            ClockMap(
                stream=name,
                clock=signal.clock,
                offset_s=None if stream.method == ASSUMED or not has_first else to_s(first_ns),
                method=stream.method,
                gaps=_gaps(stream, take.program.thresholds.gap_s),
                anomalies=tuple(
                    stretch for check in sync_checks if check.name != "longest_gap" for stretch in check.stretches
                ),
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
    """Return each window's offset minus the expected one. A positive value means that the stream is late."""
    return [window.offset_s - comparison.expected_s for window in comparison.fit.windows]


def median_lag_s(comparison: Comparison) -> float:
    """Return the median time by which the reference lags the stream."""
    return round(-float(np.median(errors_s(comparison))), 6)


def _evidence(timeline: Timeline, name: str) -> dict[str, Any]:
    signals, fields = timeline.take.signals, dict[str, Any]()
    for comparison in (comparison for comparison in timeline.comparisons if comparison.is_known):
        fit, is_link = comparison.fit, comparison.purpose in (Purpose.STATED, Purpose.OFFSET)
        if is_link and signals[comparison.stream].clock == signals[name].clock:
            is_measured = fit.residuals or comparison.purpose is Purpose.OFFSET
            sigma_s = round(max(piece.sigma_s for piece in fit.pieces), 6) if is_measured else None
            fields |= {"reference": comparison.reference, "drift_ppm": fit.drift_ppm, "steps": fit.steps}
            fields |= {"offset_sigma_s": sigma_s} | _residual_fields(fit.residuals)
        elif (comparison.purpose, name) in (
            (Purpose.LATENCY, comparison.stream),
            (Purpose.DELAY, comparison.reference),
        ):
            fields["latency_s"] = median_lag_s(comparison)
            fields |= (
                {"reference": comparison.stream, **_residual_fields(fit.residuals)}
                if comparison.purpose is Purpose.DELAY
                else {}
            )
        elif comparison.purpose in (Purpose.CLAIM, Purpose.ACTIONS, Purpose.VIDEO) and comparison.stream == name:
            # Nothing was corrected, so the whole offset is residual.
            fields |= {"reference": comparison.reference} | _residual_fields(
                Residuals.of(np.array(errors_s(comparison)))
            )
    return fields


def _residual_fields(residuals: Residuals | None) -> dict[str, float]:
    return {f"residual_{name}": value for name, value in residuals or ()}


def _gaps(stream: AlignedStream, gap_s: float) -> tuple[Interval, ...]:
    if stream.signal.name in SPARSE_LOGS or not stream.timing.period_ns:
        return ()
    times_ns = stream.times_ns
    before = np.flatnonzero(np.diff(times_ns) > stream.timing.gap_limit_ns(gap_s))[:_MAX_GAPS]
    return tuple(Interval(start_ns=int(times_ns[n]), end_ns=int(times_ns[n + 1])) for n in before)
