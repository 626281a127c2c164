"""Lets long work report its progress without knowing what displays it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

type Advance = Callable[[int], None]
type Watcher = Callable[[str, int | None], AbstractContextManager[Advance]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def task(label: str, total: int | None) -> AbstractContextManager[Advance]:
    """Start a task of `total` units. The context yields a function that advances it."""
    watcher = _watcher.get()
    return watcher(label, total) if watcher else nullcontext(lambda _: None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Send the progress of tasks started in this block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
