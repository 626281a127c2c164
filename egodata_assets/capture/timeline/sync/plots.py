"""Plots a timeline's comparisons: the two signals aligned, and the remaining offset over time."""

import textwrap
from typing import Any

import numpy as np

from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.sync.comparison import Comparison, Purpose
from egodata_assets.capture.timeline.sync.maps import errors_s
from egodata_assets.capture.timeline.sync.tolerance import Tolerance
from egodata_assets.core.charts import BLUE, GREY, ORANGE, PALE_GREEN, RED, Box, Chart, range_around, share_of
from egodata_assets.core.records.time import to_s
from egodata_assets.sync.matching import Matcher
from egodata_assets.sync.traces import Numbers

_MAX_COMPARISONS, _SHOWN_S = 4, 8
_ROW_PX, _LINE_LETTERS = 230, 72


def plot_timeline(timeline: Timeline) -> bytes | None:
    """Return a PNG of the first few comparisons, or None if no streams were compared."""
    drawable = [comparison for comparison in timeline.comparisons if comparison.matcher or comparison.is_known]
    if not (shown := sorted(drawable, key=lambda comparison: not comparison.is_known)[:_MAX_COMPARISONS]):
        return None
    chart = Chart(900, _ROW_PX * len(shown))
    for row, comparison in enumerate(shown):
        top, bottom = row * _ROW_PX + 40, (row + 1) * _ROW_PX - 42
        signals, residuals = (20, top, 420, bottom), (490, top, 880, bottom)
        title = textwrap.shorten(comparison.title, _LINE_LETTERS, placeholder="...")
        chart.text(signals[0], top - 34, f"{title}\n{comparison.purpose}, by {comparison.fit.method}")
        if comparison.matcher:
            _draw_signals(chart, signals, comparison, comparison.matcher)
        else:
            _draw_text(chart, signals, "The source states this mapping.")
        if comparison.is_known:
            _draw_residuals(chart, residuals, comparison, Tolerance.of(timeline).ms)
        else:
            _draw_text(chart, residuals, f"Unverified: {comparison.fit.why_not}.")
    return chart.png()


def _draw_text(chart: Chart, box: Box, text: str) -> None:
    chart.text(box[0], (box[1] + box[3]) / 2, textwrap.fill(text, _LINE_LETTERS), "lm")


def _draw_signals(chart: Chart, box: Box, comparison: Comparison, matcher: Matcher) -> None:
    """Draw the reference's most active channel, and the mix of the other's channels that fits it best."""
    best = max(comparison.fit.windows, key=lambda window: window.fit or 0, default=None)
    start_s = to_s(best.span.start_ns) if best else float(matcher.reference.edges_s[0])
    edges_s = matcher.edges_between(start_s, min(start_s + _SHOWN_S, float(matcher.reference.edges_s[-1])))
    own_start_s = float(matcher.other.edges_s[0]) - start_s if comparison.purpose is Purpose.OFFSET else 0
    if len(edges_s) < 3:
        return _draw_text(chart, box, "Too short to draw.")
    reference_values, known = matcher.reference.means(edges_s)
    other_values, also_known = matcher.other.means(edges_s + (best.offset_s if best else own_start_s))
    wanted, both = _most_active_channel(reference_values, known), known & also_known
    design = np.column_stack([other_values, np.ones(len(other_values))])
    if best and both.any():
        other = np.where(also_known, design @ np.linalg.lstsq(design[both], wanted[both])[0], np.nan)
    else:
        other = _most_active_channel(other_values, also_known) - 5
    middles_s = (edges_s[1:] + edges_s[:-1]) / 2
    label = f"seconds; orange is the first stream, {'aligned' if best else 'not aligned'}"
    with chart.plot(box, range_around(middles_s), range_around(wanted, other), label) as plot:
        plot.line(middles_s, wanted, BLUE, 2)
        plot.line(middles_s, other, ORANGE)
    return None


def _most_active_channel(values: Numbers, known: Any) -> Numbers:
    if not known.any():
        return np.full(len(values), np.nan)
    channel = values[:, values[known].var(axis=0).argmax()]
    return np.where(known, (channel - channel[known].mean()) / (channel[known].std() or 1), np.nan)


def _draw_residuals(chart: Chart, box: Box, comparison: Comparison, tolerance_ms: float) -> None:
    windows, is_mapped = comparison.fit.windows, comparison.purpose in (Purpose.STATED, Purpose.OFFSET)
    errors_ms = 1000 * np.array([window.residual_s for window in windows] if is_mapped else errors_s(comparison))
    is_late = comparison.purpose in (Purpose.LATENCY, Purpose.DELAY)
    what = "residual" if is_mapped else "delay" if is_late else "timestamp error"
    drift = f"; drift {comparison.fit.drift_ppm:+.1f} ppm" if is_mapped and comparison.fit.drift_ppm is not None else ""
    chart.text(box[0], box[1] - 19, f"{what}, ms{drift}")
    times_s, values_ms = [to_s(window.at_ns) for window in windows], -errors_ms if is_late else errors_ms
    sigmas_ms = 1000 * np.array([window.sigma_s for window in windows])
    lows_ms, highs_ms = values_ms - sigmas_ms, values_ms + sigmas_ms
    is_limited = is_mapped or comparison.purpose is Purpose.CLAIM
    span_s = (to_s(windows[0].span.start_ns) - 0.01, to_s(windows[-1].span.end_ns) + 0.01)
    span_ms = range_around(values_ms, lows_ms, highs_ms, (-tolerance_ms, tolerance_ms) if is_limited else 0)
    steps = comparison.fit.steps[:10]
    with chart.plot(box, span_s, span_ms, "seconds on the master clock", y_axis=True) as plot:
        if is_limited:
            plot.shade(span_s, (-tolerance_ms, tolerance_ms), PALE_GREEN)
        plot.line(span_s, (0, 0), GREY, 0.5)
        for time_s, low_ms, high_ms in zip(times_s, lows_ms, highs_ms, strict=True):
            plot.line((time_s, time_s), (low_ms, high_ms), BLUE, 1.5)
        plot.dots(times_s, values_ms, BLUE)
        for step in steps:
            plot.line([to_s(step.at_ns)] * 2, span_ms, RED)
    for step in steps:
        x = box[0] + float(share_of(to_s(step.at_ns), span_s)) * (box[2] - box[0])
        chart.text(x, box[1] + 10, f" step of {step.size_s * 1000:+,.0f} ms", colour=RED)
