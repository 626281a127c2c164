"""Draws bar charts as PNG, since Dagster can show images but not HTML."""

import io
import warnings
from collections.abc import Mapping, Sequence

type Bar = tuple[str, float | None, float | None]  # name, value (None if unknown), target

_MAX_BARS, _MAX_CHARTS = 12, 6
_PLAIN, _MET, _SHORT, _TARGET = "#3b78e7", "#2da160", "#e8912d", "#dde1e8"


def bar_charts(charts: Mapping[str, Sequence[Bar]]) -> bytes:
    """Return a PNG with the charts one below the other."""
    from matplotlib.figure import Figure

    shown = [(title, rows) for title, rows in charts.items() if rows][:_MAX_CHARTS] or [("Nothing to show yet", [])]
    heights = [0.5 + 0.26 * len(rows[:_MAX_BARS]) for _, rows in shown]
    figure = Figure((8, sum(heights)), dpi=90, layout="constrained")
    for axes, (title, all_rows) in zip(
        figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0], shown, strict=True
    ):
        rows = all_rows[:_MAX_BARS]
        for row, (_, value, target) in enumerate(rows):
            colour = _PLAIN if not target else _MET if (value or 0) >= target else _SHORT
            axes.barh([row, row], [target or 0, value or 0], 0.7, color=[_TARGET, colour])
            text = "unknown" if value is None else f"{value:,.2f}".removesuffix(".00") + f" of {target}" * bool(target)
            axes.text(max(value or 0, target or 0), row, f" {text}", va="center", fontsize=9)
        axes.set_yticks(range(len(rows)), [name[:40] for name, _, _ in rows], fontsize=9, parse_math=False)
        more = f" ({len(rows)} of {len(all_rows)})" * (len(all_rows) > len(rows))
        axes.set_title(title + more, loc="left", fontsize=10, fontweight="bold", parse_math=False)
        longest = max((max(value or 0, target or 0) for _, value, target in rows), default=0)
        axes.set(xlim=(0, 1.18 * (longest or 1)), ylim=(max(len(rows), 1) - 0.5, -0.5), xticks=[], frame_on=False)
        axes.tick_params(length=0)
    data = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # missing glyphs
        figure.savefig(data, format="png", metadata={"Software": None})
    return data.getvalue()
