"""The terminal. Results go to standard output; progress, warnings and errors go to standard error."""

import io
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from egodata_assets.cli.table_layout import TableLayout
from egodata_assets.core.errors import explain
from egodata_assets.core.progress import Advance, watched_by

if TYPE_CHECKING:
    from egodata_assets.cli.progress_display import ProgressDisplay

_PIPE_WIDTH = 100
_ANSI_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: object) -> str:
    """Return text with no control sequences, since names and tasks come from other people's files."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def _cells(row: Sequence[object]) -> list[str]:
    """Only the last cell may have several lines."""
    *facts, last = ("" if value is None else plain(value) for value in row)
    return [*(fact.replace("\n", " ") for fact in facts), last]


class _Screen:
    """A stream, which has a width and styles if it is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        is_terminal = stream.isatty() or bool(os.environ.get("FORCE_COLOR"))
        self.width = shutil.get_terminal_size().columns if is_terminal else _PIPE_WIDTH
        self._has_styles = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m" if self._has_styles and style and text else text


class Output:
    """What a command prints: results, tables, warnings and progress."""

    def __init__(self, stdout: TextIO, as_json: bool) -> None:
        self.as_json = as_json
        self._stdout, self._errors = stdout, _Screen(sys.stderr)
        self._results = self._errors if as_json else _Screen(stdout)

    def json(self, value: object) -> None:
        """Print a result as JSON, on standard output."""
        print(json.dumps(value, indent=2), file=self._stdout, flush=True)

    def verbatim(self, text: str) -> None:
        """Print egodata's own text unchanged, for another program to read."""
        print(text, file=self._stdout, flush=True)

    def say(self, text: str = "", style: str = "") -> None:
        """Print a line of a result. Under `--json` it goes to standard error."""
        self._print(self._results, self._results.paint(plain(text), style))

    def paragraph(self, text: str, lead: str = "", indent: str | None = None) -> None:
        """Print prose within the terminal's width, after `lead`. Later lines begin with `indent`, or line up."""
        indent = " " * len(lead) if indent is None else indent
        wrapper = textwrap.TextWrapper(
            self._results.width, lead, indent, break_long_words=False, break_on_hyphens=False
        )
        self.say(wrapper.fill(text))

    def warn(self, text: str) -> None:
        """Print a warning, on standard error."""
        self._print(self._errors, self._errors.paint(plain(text), "yellow"))

    def error(self, error: BaseException, about: str = "") -> None:
        """Print an error as a message, after `about`, on standard error."""
        self._print(self._errors, self._errors.paint(plain(f"error: {about}{explain(error)}"), "red"))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
        """Print a table within the terminal's width, or 100 columns in a pipe. One with no rows is left out.

        Only the last column wraps, so prose belongs there. If there is no room for it, it goes below each row.
        """
        if cells := [_cells(row) for row in rows]:
            screen = self._results
            rule = "─" if (screen.stream.encoding or "utf-8").lower().startswith("utf") else "-"
            self.say(f"\n{title}" if title else "", "bold")
            lines = TableLayout(screen.width, rule, screen.paint).lines(list(map(plain, headings)), cells)
            self._print(screen, "\n".join(lines))

    def progress(self, label: str, total: int | None) -> AbstractContextManager[Advance]:
        """Show one task on standard error until the block ends."""
        return self._display(label, total)

    @cached_property
    def _display(self) -> "ProgressDisplay":
        """Rich takes a while to import, and a command that only reads seldom has progress to show."""
        from rich.console import Console

        from egodata_assets.cli.progress_display import ProgressDisplay

        return ProgressDisplay(Console(stderr=True, highlight=False))

    def _print(self, screen: _Screen, text: str) -> None:
        if screen is not self._errors:
            print(text, file=screen.stream, flush=True)
        elif "_display" in vars(self):
            self._display.print(text)
        else:
            print(text, file=sys.stderr, flush=True)


@contextmanager
def open_output(as_json: bool) -> Iterator[Output]:
    """Yield a command's output, and send what libraries print to standard error meanwhile."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that cannot show a name
    out = Output(sys.stdout, as_json)
    with redirect_stdout(sys.stderr), watched_by(out.progress):  # whatever a library prints is no result
        yield out
