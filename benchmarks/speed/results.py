"""A row of results, and the table that shows the rows of several rounds."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Our figure, perhaps beside another's. The target is on their ratio, or on ours if it stands alone."""

    work: str
    unit: str
    ours: float
    beside: str = ""
    theirs: float | None = None
    most: float | None = None  # of ours over theirs
    least: float | None = None  # of theirs over ours

    @property
    def judged(self):
        if self.theirs is None:
            return self.ours
        return self.ours / self.theirs if self.least is None else self.theirs / self.ours


def _spread(values):
    def figure(value):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    least, middle, most = map(figure, (min(values), statistics.median(values), max(values)))
    return middle + f" ({least} to {most})" * (least != most)


def _cells(rounds):
    row, judged = rounds[0], [row.judged for row in rounds]
    beside = ratio = target = met = ""
    less = "× less" * (row.least is not None and row.theirs is not None)
    if row.theirs is not None:
        beside = f"{row.beside}: {_spread([row.theirs for row in rounds])}"
        ratio = _spread(judged) + (less or " of it")
    if row.least is not None:
        target, met = f"at least {row.least:.3g}{less}", "met" if statistics.median(judged) >= row.least else "MISSED"
    if row.most is not None:
        target, met = f"at most {row.most:.3g}", "met" if statistics.median(judged) <= row.most else "MISSED"
    return row.work, row.unit, _spread([row.ours for row in rounds]), beside, ratio, target, met


def table(rows):
    """Return Markdown with each figure's median over the rounds, and its least and most."""
    rounds = {}
    for row in rows:
        rounds.setdefault((row.work, row.unit), []).append(row)
    headings = ("Work", "Measure", "egodata", "Beside", "Ratio", "Target", "Result")
    lines = (headings, ["---"] * len(headings), *map(_cells, rounds.values()))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
