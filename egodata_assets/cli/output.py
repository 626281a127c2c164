"""The terminal. Results go to standard output; progress, warnings and errors go to standard error."""

import io
import json
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from egodata_assets.cli.progress_display import ProgressDisplay
from egodata_assets.core import progress
from egodata_assets.core.errors import explain

_STYLES = {
    **dict.fromkeys(("accept", "approved", "candidate", "redacted"), "green"),
    "repair": "cyan",
    **dict.fromkeys(("unverified", "unproven", "waiting", "waived"), "yellow"),
    **dict.fromkeys(("quarantine", "needs_review"), "magenta"),
    **dict.fromkeys(("repeat", "reject", "rejected", "failed", "recalled", "blocked", "erased"), "red"),
}
_PIPE_WIDTH = 100
_MIN_PROSE_WIDTH = 40
_COLUMN_GAP = 3


def plain(text: object, style: str = "") -> Text:
    """Return text with no markup and no control sequences, since names and tasks come from other people's files."""
    shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], str(text))
    return Text(shown, style)


def _cells(row: Sequence[object]) -> list[Text]:
    """Only the last cell may have several lines."""
    *facts, last = ("" if value is None else str(value) for value in row)
    return [plain(text, _STYLES.get(text, "")) for text in (*(fact.replace("\n", " ") for fact in facts), last)]


class Output:
    """What a command prints: results, tables, warnings and progress."""

    def __init__(self, stdout: TextIO, as_json: bool) -> None:
        self.as_json = as_json
        self._stdout = stdout
        self._errors = Console(stderr=True, highlight=False)
        self._console = self._errors if as_json else Console(file=stdout, highlight=False)
        if not self._console.is_terminal:
            self._console.width = _PIPE_WIDTH
        self.progress = ProgressDisplay(self._errors)

    def json(self, value: object) -> None:
        """Print a result as JSON, on standard output."""
        print(json.dumps(value, indent=2), file=self._stdout, flush=True)

    def verbatim(self, text: str) -> None:
        """Print egodata's own text unchanged, for another program to read."""
        print(text, file=self._stdout, flush=True)

    def say(self, text: str = "", style: str = "") -> None:
        """Print a line of a result. Under `--json` it goes to standard error."""
        self._console.print(plain(text, style), soft_wrap=True)

    def paragraph(self, text: str, lead: str = "", indent: str | None = None) -> None:
        """Print prose within the terminal's width, after `lead`. Later lines begin with `indent`, or line up."""
        indent = " " * len(lead) if indent is None else indent
        wrapper = textwrap.TextWrapper(
            self._console.width, lead, indent, break_long_words=False, break_on_hyphens=False
        )
        self.say(wrapper.fill(text))

    def warn(self, text: str) -> None:
        """Print a warning, on standard error."""
        self._errors.print(plain(text, "yellow"), soft_wrap=True)

    def error(self, error: BaseException, about: str = "") -> None:
        """Print an error as a message, after `about`, on standard error."""
        self._errors.print(plain(f"error: {about}{explain(error)}", "red"), soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
        """Print a table within the terminal's width, or 100 columns in a pipe. One with no rows is left out.

        Only the last column wraps, so prose belongs there. If there is no room for it, it goes below each row.
        """
        cells = [_cells(row) for row in rows]
        if not cells:
            return
        self.say(f"\n{title}" if title else "", "bold")
        columns = list(zip(*cells, strict=False))
        widths = [  # a heading may wrap between its words
            max([*map(len, heading.split()), *(cell.cell_len for cell in column)])
            for heading, column in zip(headings, columns, strict=False)
        ]
        room = self._console.width - sum(widths[:-1]) - _COLUMN_GAP * (len(widths) - 1)
        longest_word = max((len(word) for cell in columns[-1] for word in cell.plain.split()), default=0)
        is_prose = widths[-1] > _MIN_PROSE_WIDTH or any(" " in cell.plain for cell in columns[-1])
        if len(widths) == 1 or room >= min(widths[-1], max(_MIN_PROSE_WIDTH, longest_word)):
            self._print_lines(self._render(headings, cells, widths))
        elif is_prose and room + _COLUMN_GAP >= 0:
            lines = self._render(headings[:-1], [row[:-1] for row in cells], widths[:-1])
            self._print_lines(lines[: -len(cells)])
            for line, row in zip(lines[-len(cells) :], cells, strict=True):
                self._print_lines([line, *self._indented(row[-1])])
        else:
            self._print_stacked(headings, cells, is_prose)

    def _render(self, headings: Sequence[str], rows: Sequence[Sequence[Text]], widths: Sequence[int]) -> list[Text]:
        spare = self._console.width - sum(widths) - _COLUMN_GAP * (len(widths) - 1)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading, width in zip(headings[:-1], widths, strict=False):
            extra = len(heading) - width if 0 < len(heading) - width <= spare else 0
            table.add_column(plain(heading), width=width + extra, overflow="fold")
            spare -= extra
        table.add_column(
            plain(headings[-1]), width=min(max(widths[-1], len(headings[-1])), widths[-1] + spare), overflow="fold"
        )
        for row in rows:
            table.add_row(*row)
        lines = self._console.render_lines(table, pad=False)
        return [Text.assemble(*((segment.text, segment.style or "") for segment in line)) for line in lines]

    def _print_stacked(self, headings: Sequence[str], rows: Sequence[Sequence[Text]], is_prose: bool) -> None:
        """Print each cell after its heading, where the columns do not fit side by side."""
        for first, *others in rows:
            prose = self._indented(others.pop()) if is_prose else []
            facts = (
                Text.assemble(plain(f"{heading}: ", "dim"), cell)
                for heading, cell in zip(headings[1:], others, strict=False)
                if cell
            )
            self._print_lines(
                [*first.wrap(self._console, self._console.width), *self._indented(Text("  ").join(facts)), *prose]
            )

    def _indented(self, text: Text) -> list[Text]:
        return [Text("    ") + line for line in text.wrap(self._console, self._console.width - 4)] if text else []

    def _print_lines(self, lines: Iterable[Text]) -> None:
        for line in lines:
            line.rstrip()
            self._console.print(line, soft_wrap=True)


@contextmanager
def open_output(as_json: bool) -> Iterator[Output]:
    """Yield a command's output, and send what libraries print to standard error meanwhile."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that cannot show a name
    out = Output(sys.stdout, as_json)
    with redirect_stdout(sys.stderr), progress.watched_by(out.progress):  # whatever a library prints is no result
        yield out
