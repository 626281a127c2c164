"""Lets long work report its progress without knowing what displays it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

type Advance = Callable[[int], None]
type Watcher = Callable[[str, int | None], AbstractContextManager[Advance]]


def _unwatched(label: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _: None)


_watcher: ContextVar[Watcher] = ContextVar("watcher", default=_unwatched)


def task(label: str, total: int | None) -> AbstractContextManager[Advance]:
    """Start a task of `total` units. The context yields a function that advances it."""
    return _watcher.get()(label, total)


def each[T](label: str, items: Collection[T]) -> Iterator[T]:
    """Yield the items of a loop, as a task that advances with each."""
    with task(label, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


@contextmanager
def task_in_parts(label: str, total: int, part: str) -> Iterator[None]:
    """Start a task that is advanced by the tasks named `part` within it, which are not shown themselves."""
    outer = _watcher.get()
    with task(label, total) as advance:

        def watcher(inner: str, inner_total: int | None) -> AbstractContextManager[Advance]:
            return nullcontext(advance) if inner == part else outer(inner, inner_total)

        with watched_by(watcher):
            yield


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Send the progress of tasks started in this block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
