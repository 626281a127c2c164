"""For the processes that are ours from their start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_garbage_less_often() -> None:
    """At Python's default, a quarter of the time that PyTorch or Dagster takes to import goes to the collector."""
    gc.set_threshold(50_000, 20, 20)


@contextmanager
def without_collecting_garbage() -> Iterator[None]:
    """For work that makes millions of objects and keeps them, which the collector would walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
