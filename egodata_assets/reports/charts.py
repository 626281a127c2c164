"""Bar charts for Dagster, which shows pictures and no pages."""

import io
import warnings
from collections.abc import Mapping, Sequence

type Bar = tuple[str, float | None, float | None]  # its name, its value if that is known, and its target

_MOST_BARS, _MOST_CHARTS = 12, 6
_PLAIN, _MET, _SHORT, _TARGET = "#3b78e7", "#2da160", "#e8912d", "#dde1e8"


def bars(charts: Mapping[str, Sequence[Bar]]) -> bytes:
    """A PNG, with one chart below the other."""
    from matplotlib.figure import Figure

    shown = [(title, own) for title, own in charts.items() if own][:_MOST_CHARTS] or [("Nothing to show yet", [])]
    heights = [0.5 + 0.26 * len(own[:_MOST_BARS]) for _, own in shown]
    figure = Figure((8, sum(heights)), dpi=90, layout="constrained")
    for axes, (title, whole) in zip(
        figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0], shown, strict=True
    ):
        own = whole[:_MOST_BARS]
        for row, (_, value, target) in enumerate(own):
            colour = _PLAIN if not target else _MET if (value or 0) >= target else _SHORT
            axes.barh([row, row], [target or 0, value or 0], 0.7, color=[_TARGET, colour])
            text = "unknown" if value is None else f"{value:,.2f}".removesuffix(".00") + f" of {target}" * bool(target)
            axes.text(max(value or 0, target or 0), row, f" {text}", va="center", fontsize=9)
        axes.set_yticks(range(len(own)), [name[:40] for name, _, _ in own], fontsize=9, parse_math=False)
        more = f" ({len(own)} of {len(whole)})" * (len(whole) > len(own))
        axes.set_title(title + more, loc="left", fontsize=10, fontweight="bold", parse_math=False)
        longest = max((max(value or 0, target or 0) for _, value, target in own), default=0)
        axes.set(xlim=(0, 1.18 * (longest or 1)), ylim=(max(len(own), 1) - 0.5, -0.5), xticks=[], frame_on=False)
        axes.tick_params(length=0)
    data = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of letters that the font lacks
        figure.savefig(data, format="png", metadata={"Software": None})
    return data.getvalue()
