"""Plots each stream of a take over time, with its gaps and the stretches that failed a gate."""

from collections.abc import Iterator, Sequence

import numpy as np

from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.core.charts import BLUE, GREEN, ORANGE, PALE_RED, RED, Chart
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.time import NS_PER_S, to_s
from egodata_assets.sync.traces import Numbers

_MAX_STREAMS, _MAX_COLUMNS, _MAX_FAULTS, _BINS = 8, 3, 30, 700
_COLOURS = (BLUE, ORANGE, GREEN)
_LANE_PX, _LEFT_PX, _TOP_PX = 50, 160, 20
_CAMERA_COLUMNS = ("brightest", "change")


def plot_signals(timeline: Timeline, checks: Sequence[Check]) -> bytes | None:
    """Return a PNG of the aligned streams, or None if there are none. Each line is scaled to fill its lane."""
    streams = sorted(timeline.streams.values(), key=lambda stream: stream is not timeline.lead)
    if not (lanes := [stream for stream in streams if len(stream.rows)][:_MAX_STREAMS]):
        return None
    bottom_px, heights = _TOP_PX + _LANE_PX * len(lanes), (0.5 - len(lanes), 0.5)
    chart, box = Chart(810, bottom_px + 38), (_LEFT_PX, _TOP_PX, 790, bottom_px)
    start_s, end_s = to_s(int(lanes[0].times_ns[0])), to_s(max(lanes[0].end_ns, int(lanes[0].times_ns[0]) + 1))
    faulty = [check for check in checks if check.stretches and check.disposition is not Disposition.ACCEPT]
    with chart.plot(box, (start_s, end_s), heights, "seconds on the master clock") as plot:
        for stretch in [interval for check in faulty for interval in check.stretches][:_MAX_FAULTS]:
            plot.shade((to_s(stretch.start_ns), to_s(stretch.end_ns)), heights, PALE_RED)
        for number, lane in enumerate(lanes):
            drawn = _lines(lane, start_s, end_s, timeline.take.program.thresholds.gap_s)
            for colour, (times_s, values) in zip(_COLOURS, drawn, strict=False):
                plot.line(times_s, 0.8 * values - number - 0.4, colour)
            # Its kind, since a stream may be named after a file, and a picture is not masked.
            name = f"{lane.signal.kind}\n{', '.join(_columns(lane.signal))[:26] or 'sample times'}"
            chart.text(_LEFT_PX - 8, _TOP_PX + _LANE_PX * (number + 0.5), name, "rm")
    if faulty:
        chart.text(_LEFT_PX, 3, "red: " + ", ".join(dict.fromkeys(check.name for check in faulty)), colour=RED)
    return chart.png()


def _columns(signal: Signal) -> list[str]:
    if signal.stream.picture:
        return [name for name in _CAMERA_COLUMNS if name in signal.numeric_columns]
    return [] if signal.tick_hz else signal.numeric_columns[:_MAX_COLUMNS]


def _lines(stream: AlignedStream, start_s: float, end_s: float, gap_s: float) -> Iterator[tuple[Numbers, Numbers]]:
    """Yield a line for each column, through each bin's minimum and maximum so that spikes show. Gaps break it."""
    is_after_a_gap = np.diff(stream.times_ns, prepend=stream.times_ns[0]) > stream.timing.gap_limit_ns(0)
    edges_ns = (np.linspace(start_s, end_s, _BINS + 1) * NS_PER_S).astype(np.int64)
    firsts = np.unique(np.append(0, np.searchsorted(stream.times_ns, edges_ns)))
    firsts = firsts[firsts < len(stream.times_ns)]
    times_s = stream.times_ns[firsts].repeat(2) / NS_PER_S
    breaks = 2 * np.flatnonzero(is_after_a_gap[firsts])
    names = _columns(stream.signal)
    for values in map(stream.column, names) if names else [np.zeros(len(stream.times_ns))]:
        finite = np.where(np.abs(values) < 1e150, values, np.nan)
        extremes = np.column_stack([np.fmin.reduceat(finite, firsts), np.fmax.reduceat(finite, firsts)]).ravel()
        least, span = np.fmin.reduce(extremes), np.fmax.reduce(extremes) - np.fmin.reduce(extremes)
        scaled = (extremes - least) / span if span > 0 else extremes * 0 + 0.5
        yield np.insert(times_s, breaks, np.nan), np.insert(scaled, breaks, np.nan)
