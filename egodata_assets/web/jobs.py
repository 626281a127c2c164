"""Runs long work in the background, one job at a time, and keeps its progress for the page."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Literal

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, explain
from egodata_assets.core.lake import Lake
from egodata_assets.core.machine import writing_to

_KEPT_S = 3600  # a job's messages can name people, so they are not kept for long
_MOST_MESSAGES = 200


@dataclass(frozen=True)
class Outcome:
    """What a job says when it has done its work."""

    message: str
    link: str | None = None  # the screen that shows the result
    result: Any = None  # as JSON, for the screen that started it


@dataclass
class _Step:
    label: str
    total: int | None
    done: int = 0
    started_s: float = field(default_factory=time.monotonic)
    advanced_s: float = 0.0

    def advance(self, units: int) -> None:
        """Count more units as done."""
        self.done, self.advanced_s = self.done + units, time.monotonic() - self.started_s

    def as_json(self) -> dict[str, Any]:
        """Return the step's progress, with the time left if that can be estimated."""
        left_s = self.advanced_s * (self.total - self.done) / self.done if self.total and self.done else None
        return {"label": self.label, "done": self.done, "total": self.total, "left_s": left_s}


@dataclass
class Job:
    """One piece of long work. It is also the `Reporter` of the operations that it calls."""

    title: str
    by: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    state: Literal["queued", "running", "done", "failed"] = "queued"
    outcome: Outcome | None = None
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    ended_s: float | None = None
    _steps: list[_Step] = field(default_factory=list)

    def warn(self, text: str) -> None:
        """Keep something that the user should know."""
        self.warnings.append(text)

    def error(self, error: BaseException, about: str = "") -> None:
        """Keep an error that did not stop the rest of the work."""
        self.errors.append(about + explain(error))

    def as_json(self) -> dict[str, Any]:
        """Return what the page shows of the job."""
        outcome = self.outcome or Outcome("")
        return {
            "id": self.id,
            "title": self.title,
            "state": self.state,
            "message": outcome.message,
            "link": outcome.link,
            "result": outcome.result,
            "progress": next((step.as_json() for step in self._steps[:1]), None),
            "warnings": _first(self.warnings),
            "errors": _first(self.errors),
        }

    def run(self, work: Callable[["Job"], Outcome]) -> None:
        """Do the work, and keep how it ended."""
        self.state = "running"
        try:
            with progress.watched_by(self._watch), writing_to():
                self.outcome, state = work(self), True
        except Exception as error:
            self.outcome, state = Outcome(explain(error)), False
        self.ended_s, self.state = time.time(), "done" if state else "failed"

    @contextmanager
    def _watch(self, label: str, total: int | None) -> Iterator[progress.Advance]:
        self._steps.append(step := _Step(label, total))
        try:
            yield step.advance
        finally:
            self._steps.remove(step)


class Jobs:
    """A server's jobs. Stopping the server stops them, which loses nothing: each can be started again."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._queue: SimpleQueue[tuple[Job, Callable[[Job], Outcome]]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def start(self, title: str, by: str, work: Callable[[Job], Outcome]) -> Job:
        """Queue a job."""
        job = Job(title, by)
        self._jobs[job.id] = job
        self._queue.put((job, work))
        return job

    def start_waiting(self, title: str, by: str, wait: Callable[[Job], Outcome]) -> Job:
        """Start a job that only waits for another process, and so holds up no other."""
        job = Job(title, by)
        self._jobs[job.id] = job
        threading.Thread(target=job.run, args=(wait,), daemon=True).start()
        return job

    @property
    def ended(self) -> float:
        """Return when the last job ended, so that a cache can tell that the lake may have changed."""
        return max((job.ended_s or 0 for job in list(self._jobs.values())), default=0)

    def forget_before_erasures(self, lake: Lake) -> None:
        """Forget the jobs that ended before something was erased, since their messages may name it."""
        ended = {job.id: job.ended_s for job in list(self._jobs.values()) if job.ended_s}
        with suppress(EgodataError, OSError):  # the job that says what is wrong with the lake must still be shown
            erased_s = max((entry.changed_s for entry in lake.tombstones()), default=0) if ended else 0
            for key in (key for key, ended_s in ended.items() if ended_s < erased_s):
                self._jobs.pop(key, None)

    def of(self, user: str) -> list[Job]:
        """Return a person's recent jobs, the newest first."""
        for job in list(self._jobs.values()):
            if job.ended_s and time.time() - job.ended_s > _KEPT_S:
                self._jobs.pop(job.id, None)
        return [job for job in reversed(list(self._jobs.values())) if job.by == user]

    def _work(self) -> None:
        while True:
            job, work = self._queue.get()
            job.run(work)


def _first(messages: list[str]) -> list[str]:
    rest = len(messages) - _MOST_MESSAGES
    return messages[:_MOST_MESSAGES] + [f"And {rest:,} more."] * (rest > 0)
