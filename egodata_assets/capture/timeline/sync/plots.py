"""Plots a timeline's comparisons: the two signals aligned, and the remaining offset over time."""

import io
from typing import Any

import numpy as np

from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.sync.comparison import Comparison, Purpose
from egodata_assets.capture.timeline.sync.maps import errors_s
from egodata_assets.capture.timeline.sync.tolerance import Tolerance
from egodata_assets.core.records.time import to_s
from egodata_assets.sync.matching import Matcher
from egodata_assets.sync.traces import Numbers

_MAX_COMPARISONS, _SHOWN_S = 4, 8
_BLUE, _ORANGE, _RED, _GREEN = "#1f6feb", "#e8710a", "#d1242f", "#dafbe1"


def plot_timeline(timeline: Timeline) -> bytes | None:
    """Return a PNG of the first few comparisons, or None if no streams were compared."""
    drawable = [comparison for comparison in timeline.comparisons if comparison.matcher or comparison.is_known]
    if not (shown := sorted(drawable, key=lambda comparison: not comparison.is_known)[:_MAX_COMPARISONS]):
        return None
    from matplotlib.figure import Figure

    figure = Figure((9, 2.3 * len(shown)), dpi=100)
    figure.subplots_adjust(0.03, 0.2 / len(shown), 0.98, 1 - 0.18 / len(shown), 0.18, 0.7)
    for comparison, (signals, residuals) in zip(shown, figure.subplots(len(shown), 2, squeeze=False), strict=True):
        _title(signals, f"{comparison.title}\n{comparison.purpose}, by {comparison.fit.method}")
        if comparison.matcher:
            _draw_signals(signals, comparison, comparison.matcher)
        else:
            _draw_text(signals, "The source states this mapping.")
        if comparison.is_known:
            _draw_residuals(residuals, comparison, Tolerance.of(timeline).ms)
        else:
            _draw_text(residuals, f"Unverified: {comparison.fit.why_not}.")
    data = io.BytesIO()
    figure.savefig(data, format="png", metadata={"Software": None})
    return data.getvalue()


def _title(axes: Any, text: str) -> None:
    axes.set_title(text.encode("ascii", "replace").decode(), fontsize=9, loc="left", parse_math=False)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_text(axes: Any, text: str) -> None:
    axes.text(0, 0.5, text, fontsize=9, wrap=True, parse_math=False)
    axes.set_axis_off()


def _draw_signals(axes: Any, comparison: Comparison, matcher: Matcher) -> None:
    """Draw the reference's most active channel, and the mix of the other's channels that fits it best."""
    best = max(comparison.fit.windows, key=lambda window: window.fit or 0, default=None)
    start_s = to_s(best.span.start_ns) if best else float(matcher.reference.edges_s[0])
    edges_s = matcher.edges_between(start_s, min(start_s + _SHOWN_S, float(matcher.reference.edges_s[-1])))
    own_start_s = float(matcher.other.edges_s[0]) - start_s if comparison.purpose is Purpose.OFFSET else 0
    if len(edges_s) < 3:
        return _draw_text(axes, "Too short to draw.")
    reference_values, known = matcher.reference.means(edges_s)
    other_values, also_known = matcher.other.means(edges_s + (best.offset_s if best else own_start_s))
    wanted, both = _most_active_channel(reference_values, known), known & also_known
    design = np.column_stack([other_values, np.ones(len(other_values))])
    if best and both.any():
        other = np.where(also_known, design @ np.linalg.lstsq(design[both], wanted[both])[0], np.nan)
    else:
        other = _most_active_channel(other_values, also_known) - 5
    middles_s = (edges_s[1:] + edges_s[:-1]) / 2
    axes.plot(middles_s, wanted, color=_BLUE, linewidth=1.6)
    axes.plot(middles_s, other, color=_ORANGE, linewidth=0.9)
    axes.set_yticks([])
    axes.set_xlabel(f"seconds; orange is the first stream, {'aligned' if best else 'not aligned'}", fontsize=8)
    return None


def _most_active_channel(values: Numbers, known: Any) -> Numbers:
    if not known.any():
        return np.full(len(values), np.nan)
    channel = values[:, values[known].var(axis=0).argmax()]
    return np.where(known, (channel - channel[known].mean()) / (channel[known].std() or 1), np.nan)


def _draw_residuals(axes: Any, comparison: Comparison, tolerance_ms: float) -> None:
    windows, is_mapped = comparison.fit.windows, comparison.purpose in (Purpose.STATED, Purpose.OFFSET)
    errors_ms = 1000 * np.array([window.residual_s for window in windows] if is_mapped else errors_s(comparison))
    is_late = comparison.purpose in (Purpose.LATENCY, Purpose.DELAY)
    what = "residual" if is_mapped else "delay" if is_late else "timestamp error"
    drift = f"; drift {comparison.fit.drift_ppm:+.1f} ppm" if is_mapped and comparison.fit.drift_ppm is not None else ""
    _title(axes, f"{what}, ms{drift}")
    times_s, sigmas_ms = [to_s(window.at_ns) for window in windows], [1000 * window.sigma_s for window in windows]
    axes.errorbar(times_s, -errors_ms if is_late else errors_ms, sigmas_ms, fmt="o", markersize=3, color=_BLUE)
    axes.axhline(0, color="grey", linewidth=0.5)
    if is_mapped or comparison.purpose is Purpose.CLAIM:
        axes.axhspan(-tolerance_ms, tolerance_ms, color=_GREEN, zorder=0)
    for step in comparison.fit.steps[:10]:
        axes.axvline(to_s(step.at_ns), color=_RED, linewidth=1)
        place = {"xycoords": ("data", "axes fraction"), "fontsize": 8, "color": _RED}
        axes.annotate(f" step of {step.size_s * 1000:+,.0f} ms", (to_s(step.at_ns), 0.85), **place)
    axes.set_xlim(to_s(windows[0].span.start_ns) - 0.01, to_s(windows[-1].span.end_ns) + 0.01)
    axes.set_xlabel("seconds on the master clock", fontsize=8)
