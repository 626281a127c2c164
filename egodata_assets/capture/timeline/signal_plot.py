"""Plots each stream of a take over time, with its gaps and the stretches that failed a gate."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.time import NS_PER_S, to_s
from egodata_assets.sync.traces import Numbers

_MAX_STREAMS, _MAX_COLUMNS, _MAX_FAULTS, _BINS = 8, 3, 30, 700
_COLOURS, _FAULT = ("#1f6feb", "#e8710a", "#2da160"), "#d1242f"
_CAMERA_COLUMNS = ("brightest", "change")


def plot_signals(timeline: Timeline, checks: Sequence[Check]) -> bytes | None:
    """Return a PNG of the aligned streams, or None if there are none. Each line is scaled to fill its lane."""
    streams = sorted(timeline.streams.values(), key=lambda stream: stream is not timeline.lead)
    if not (lanes := [stream for stream in streams if len(stream.rows)][:_MAX_STREAMS]):
        return None
    from matplotlib.figure import Figure

    height = 0.7 + 0.55 * len(lanes)
    figure = Figure((9, height), dpi=90)
    axes = figure.add_axes((0.2, 0.42 / height, 0.78, 1 - 0.62 / height))
    start_s, end_s = to_s(int(lanes[0].times_ns[0])), to_s(max(lanes[0].end_ns, int(lanes[0].times_ns[0]) + 1))
    for number, lane in enumerate(lanes):
        drawn = _lines(lane, start_s, end_s, timeline.take.program.thresholds.gap_s)
        for colour, (times_s, values) in zip(_COLOURS, drawn, strict=False):
            axes.plot(times_s, 0.8 * values - number - 0.4, color=colour, linewidth=0.8)
        name = "sample times"
        style: dict[str, Any] = {"fontsize": 8, "ha": "right", "va": "center", "parse_math": False}
        axes.text(
            -0.01, -number, name.encode("ascii", "replace").decode(), transform=axes.get_yaxis_transform(), **style
        )
    faulty = [check for check in checks if check.stretches and check.disposition is not Disposition.ACCEPT]
    for stretch in [interval for check in faulty for interval in check.stretches][:_MAX_FAULTS]:
        axes.axvspan(to_s(stretch.start_ns), to_s(stretch.end_ns), color=_FAULT, alpha=0.18)
    if faulty:
        marked = ", ".join(dict.fromkeys(check.name for check in faulty))
        axes.set_title(f"red: {marked}", fontsize=8, color=_FAULT, loc="left", pad=3, parse_math=False)
    axes.set(xlim=(start_s, end_s), ylim=(0.5 - len(lanes), 0.5), yticks=[])
    axes.set_xlabel("seconds on the master clock", fontsize=8, labelpad=1)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    data = io.BytesIO()
    figure.savefig(data, format="png", metadata={"Software": None})
    return data.getvalue()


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
