"""The terminal. Results go to standard output; progress, warnings and errors go to standard error."""

import io
import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from egodata_assets.core import progress
from egodata_assets.core.errors import explain

_STYLES = {
    **dict.fromkeys(("accept", "approved", "candidate", "redacted"), "green"),
    "repair": "cyan",
    **dict.fromkeys(("unverified", "unproven", "waiting", "waived"), "yellow"),
    **dict.fromkeys(("quarantine", "needs_review"), "magenta"),
    **dict.fromkeys(("repeat", "reject", "rejected", "failed", "recalled", "blocked", "erased"), "red"),
}
_PIPE_WIDTH = 200
_LOGGED_EVERY_S = 30
_LEAST_PROSE_WIDTH = 40


def plain(text: object, style: str = "") -> Text:
    """Never markup, and never a control sequence: names and tasks come from other people's files."""
    shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], str(text))
    return Text(shown, style)


def span(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:,.1f} h"
    )


def _time_left(done: float, total: float | None, elapsed_s: float) -> str:
    """At the pace of the whole run so far, since one capture may take longer than any recent window."""
    return f"about {span(elapsed_s * (total - done) / done)} left" if total and 0 < done < total else ""


class _TimeLeft(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_time_left(task.completed, task.total, task.fields.get("advanced_s", 0)), "cyan")


class Output:
    def __init__(self, stdout: TextIO, as_json: bool) -> None:
        self.as_json = as_json
        self._stdout = stdout
        self._errors = Console(stderr=True, highlight=False)
        self._console = self._errors if as_json else Console(file=stdout, highlight=False)
        if not self._console.is_terminal:
            self._console.width = _PIPE_WIDTH
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            _TimeLeft(),
        )
        self._bars = Progress(
            *columns, console=self._errors, transient=True, redirect_stdout=False, redirect_stderr=False
        )

    def json(self, value: object) -> None:
        print(json.dumps(value, indent=2), file=self._stdout, flush=True)

    def say(self, text: str = "", style: str = "") -> None:
        self._console.print(plain(text, style), soft_wrap=True)

    def warn(self, text: str) -> None:
        self._errors.print(plain(text, "yellow"), soft_wrap=True)

    def error(self, error: BaseException, about: str = "") -> None:
        self._errors.print(plain(f"error: {about}{explain(error)}", "red"), soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
        cells = [[plain("" if cell is None else cell, _STYLES.get(str(cell), "")) for cell in row] for row in rows]
        widths = [max(len(heading), *(row[n].cell_len for row in cells), 0) for n, heading in enumerate(headings)]
        if sum(widths[:-1]) + 3 * len(widths) + min(widths[-1], _LEAST_PROSE_WIDTH) > self._console.width and cells:
            self._stacked(headings, cells, title)
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in headings:
            table.add_column(heading, overflow="fold", no_wrap=heading != headings[-1])
        for row in cells:
            table.add_row(*row)
        if table.row_count:
            self.say(f"\n{title}" if title else "", "bold")
            for line in self._console.render_lines(table, pad=False):
                text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
                text.rstrip()
                self._console.print(text, soft_wrap=True)

    def _stacked(self, headings: Sequence[str], rows: Sequence[Sequence[Text]], title: str) -> None:
        """For a terminal too narrow for columns: a row's facts on one line, and its prose on the next."""
        self.say(f"\n{title}" if title else "", "bold")
        for first, *middle, last in rows:
            facts = (
                cell if cell.style else Text.assemble((f"{heading} ", "dim"), cell)
                for heading, cell in zip(headings[1:], middle, strict=False)
                if cell
            )
            self._console.print(Text("  ").join([first, *facts]))
            if last:
                self._console.print(Padding(last, (0, 0, 0, 4), expand=False))

    @contextmanager
    def bar(self, label: str, total: int | None) -> Iterator[progress.Advance]:
        started = told = time.monotonic()
        done = 0

        def log(amount: int) -> None:
            nonlocal done, told
            done, now = done + amount, time.monotonic()
            if now - told >= _LOGGED_EVERY_S and total and (left := _time_left(done, total, now - started)):
                self._errors.print(plain(f"{label}: {done / total:.0%}, {left}."), soft_wrap=True)
                told = now

        if not self._errors.is_terminal:
            yield log
            return
        task = self._bars.add_task(plain(label).plain[:45], total=total)
        self._bars.start()
        try:
            yield lambda amount: self._bars.update(task, advance=amount, advanced_s=time.monotonic() - started)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()


@contextmanager
def open_output(as_json: bool) -> Iterator[Output]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that cannot show a name
    out = Output(sys.stdout, as_json)
    with redirect_stdout(sys.stderr), progress.watched_by(out.bar):  # whatever a library prints is no result
        yield out
