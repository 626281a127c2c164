"""Tunes Python's garbage collector, in processes that egodata starts itself."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_garbage_less_often() -> None:
    """Raise the collector's thresholds. At the default it takes a quarter of PyTorch's or Dagster's import time."""
    gc.set_threshold(50_000, 20, 20)


@contextmanager
def without_collecting_garbage() -> Iterator[None]:
    """Pause the collector, for work that creates and keeps millions of objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
