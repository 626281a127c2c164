"""Lays a table out as lines of text. It takes a small part of the time that Rich's tables do."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

type Paint = Callable[[str, str], str]  # gives a text a style
type Rows = Sequence[Sequence[str]]

_STYLES = {
    **dict.fromkeys(("accept", "approved", "candidate", "redacted"), "green"),
    "repair": "cyan",
    **dict.fromkeys(("unverified", "unproven", "waiting", "waived"), "yellow"),
    **dict.fromkeys(("quarantine", "needs_review"), "magenta"),
    **dict.fromkeys(("repeat", "reject", "rejected", "failed", "recalled", "blocked", "erased"), "red"),
}
_MIN_PROSE_WIDTH = 40
_GAP, _INDENT = 3, 4


def wrap(text: str, width: int) -> list[str]:
    """Break text between words, and within a word that is wider than a line."""
    lines = []
    for paragraph in text.split("\n"):
        line = ""
        for word in re.findall(r"\s*\S+\s*", paragraph):
            if cell_len(line + word.rstrip()) <= width:
                line += word
            else:
                pieces = chop_cells(word, width) if cell_len(word.rstrip()) > width else [word]
                *full, line = filter(str.strip, (line, *pieces))
                lines += full
        lines.append(line)
    return [line.rstrip() for line in lines]


class TableLayout:
    """Tables for a terminal of some width. `rule` is the character under the headings."""

    def __init__(self, width: int, rule: str, paint: Paint) -> None:
        self._width, self._rule, self._paint = width, rule, paint

    def lines(self, headings: Sequence[str], rows: Rows) -> Iterator[str]:
        """Yield a table's lines. Only the last column wraps. If there is no room for it, it goes below each row."""
        columns = list(zip(*rows, strict=False))
        widths = [  # a heading may wrap between its words
            max([*map(len, heading.split()), *map(cell_len, column)])
            for heading, column in zip(headings, columns, strict=False)
        ]
        room = self._width - sum(widths[:-1]) - _GAP * (len(widths) - 1)
        longest_word = max((len(word) for cell in columns[-1] for word in cell.split()), default=0)
        is_prose = widths[-1] > _MIN_PROSE_WIDTH or any(" " in cell for cell in columns[-1])
        if len(widths) == 1 or room >= min(widths[-1], max(_MIN_PROSE_WIDTH, longest_word)):
            widths = self._fitted(headings, widths)
            yield from self._head(headings, widths)
            for row in rows:
                yield from self._row(row, widths)
        elif is_prose and room + _GAP >= 0:
            widths = self._fitted(headings[:-1], widths[:-1])
            yield from self._head(headings[:-1], widths)
            for *facts, prose in rows:
                yield from (*self._row(facts, widths), *self._indented(prose))
        else:
            for row in rows:
                yield from self._stacked(headings, row, is_prose)

    def _fitted(self, headings: Sequence[str], widths: Sequence[int]) -> list[int]:
        """Widen columns to their whole headings where there is room, and narrow the last one where there is none."""
        spare, fitted = self._width - sum(widths) - _GAP * (len(widths) - 1), []
        for heading, width in zip(headings[:-1], widths, strict=False):
            extra = len(heading) - width if 0 < len(heading) - width <= spare else 0
            fitted.append(width + extra)
            spare -= extra
        return [*fitted, min(max(widths[-1], len(headings[-1])), widths[-1] + spare)]

    def _head(self, headings: Sequence[str], widths: Sequence[int]) -> list[str]:
        upwards = [wrap(heading, max(width, 1))[::-1] for heading, width in zip(headings, widths, strict=True)]
        lines = [self._line(cells, widths, ["bold"] * len(widths)) for cells in zip_longest(*upwards, fillvalue="")]
        return [*reversed(lines), self._rule * (sum(widths) + _GAP * (len(widths) - 1))]

    def _row(self, row: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
        styles = [_STYLES.get(cell, "") for cell in row]
        first, *later = wrap(row[-1], max(widths[-1], 1))
        yield self._line([*row[:-1], first], widths, styles)
        yield from (self._line([*[""] * (len(row) - 1), line], widths, styles) for line in later)

    def _line(self, cells: Sequence[str], widths: Sequence[int], styles: Sequence[str]) -> str:
        padded = (
            self._paint(cell, style) + " " * (width - cell_len(cell) + _GAP)
            for cell, width, style in zip(cells, widths, styles, strict=False)
        )
        return "".join(padded).rstrip()

    def _stacked(self, headings: Sequence[str], row: Sequence[str], is_prose: bool) -> Iterator[str]:
        """Put each cell after its heading, where the columns do not fit side by side."""
        first, *others = row
        prose = others.pop() if is_prose else ""
        facts = [(heading, cell) for heading, cell in zip(headings[1:], others, strict=False) if cell]
        yield from (self._paint(line, _STYLES.get(first, "")) for line in wrap(first, self._width))
        for line in self._indented("  ".join(f"{heading}: {cell}" for heading, cell in facts)):
            for heading, cell in facts:
                line = line.replace(f"{heading}: {cell}", f"{heading}: {self._paint(cell, _STYLES.get(cell, ''))}")
            yield line
        yield from self._indented(prose)

    def _indented(self, text: str) -> list[str]:
        return [(" " * _INDENT + line).rstrip() for line in wrap(text, max(self._width - _INDENT, 1))] if text else []
