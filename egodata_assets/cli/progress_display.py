"""Shows the progress of long work: as bars on a terminal, and as a plain line now and then anywhere else."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from egodata_assets.core import progress

FIRST_LINE_AFTER_S, LINE_EVERY_S = 10.0, 30.0
_MAX_LABEL = 45


def span(seconds: float) -> str:
    """Return a duration in seconds, minutes or hours, whichever reads best."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


@dataclass(eq=False)
class _Work:
    label: str
    total: int | None
    started: float = field(default_factory=lambda: time.monotonic())
    done: int = 0
    advanced_s: float = 0  # from its start to its last advance
    was_logged: bool = False

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.started

    @property
    def time_left(self) -> str:
        """Estimate from the whole run so far, since one capture may take longer than any recent window."""
        if not self.total or not 0 < self.done < self.total:
            return ""
        # It counts down between advances, but not by more than the unit that is under way.
        unit_s = self.advanced_s / self.done
        left_s = unit_s * (self.total - self.done) - min(self.elapsed_s - self.advanced_s, unit_s)
        return f"about {span(max(left_s, 1))} left"

    def line(self) -> str:
        if self.total and (left := self.time_left):
            return f"{self.label}: {100 * self.done // self.total}%, {left}."
        return f"{self.label}: {span(self.elapsed_s)} so far."


class _TimeLeft(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(task.fields["work"].time_left, "cyan")


class ProgressDisplay:
    """A watcher of progress that writes to a console. Several threads may use it at once."""

    def __init__(self, console: Console) -> None:
        self._console, self._lock, self._under_way = console, threading.Lock(), list[_Work]()
        label = TextColumn("{task.description}", markup=False)
        columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), _TimeLeft())
        self._bars = Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)

    @contextmanager
    def __call__(self, label: str, total: int | None) -> Iterator[progress.Advance]:
        """Show one task until the block ends."""
        work = _Work("".join(letter if letter.isprintable() else "?" for letter in label), total)

        with (self._bar if self._console.is_interactive else self._lines)(work) as show:

            def advance(amount: int) -> None:
                work.done, work.advanced_s = work.done + amount, work.elapsed_s
                show(amount)

            yield advance

    def print(self, text: str) -> None:
        """Print text above any bars. It may have ANSI styles."""
        self._console.print(Text.from_ansi(text), soft_wrap=True)

    @contextmanager
    def _bar(self, work: _Work) -> Iterator[progress.Advance]:
        with self._lock:
            task = self._bars.add_task(work.label[:_MAX_LABEL], total=work.total, work=work)
            self._bars.start()
        try:
            yield lambda amount: self._bars.advance(task, amount)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()

    @contextmanager
    def _lines(self, work: _Work) -> Iterator[progress.Advance]:
        """Log from a thread, so that work which cannot count its steps shows that it is alive too."""
        ended = threading.Event()
        with self._lock:
            self._under_way.append(work)
            if len(self._under_way) == 1:
                threading.Thread(target=self._log_until, args=(ended,), daemon=True).start()
        try:
            yield lambda _: None
        finally:
            with self._lock:
                ended.set()
                self._under_way.remove(work)
        if work.was_logged:
            self.print(f"{work.label}: took {span(work.elapsed_s)}.")

    def _log_until(self, ended: threading.Event) -> None:
        wait_s = FIRST_LINE_AFTER_S
        while not ended.wait(wait_s):
            wait_s = LINE_EVERY_S
            with self._lock:
                if not ended.is_set():
                    outer, *inner = self._under_way
                    outer.was_logged = True
                    long = [work for work in inner if work.elapsed_s > FIRST_LINE_AFTER_S / 2]
                    self.print(" ".join(work.line() for work in (outer, *long[:1])))
