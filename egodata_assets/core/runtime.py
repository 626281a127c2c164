"""Tunes Python's garbage collector and imports, in processes that egodata starts itself."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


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


class _WithoutPandas:
    def find_spec(self, fullname: str, *_: object, **__: object) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(fullname, name=fullname)


@cache
def keep_arrow_from_importing_pandas() -> None:
    """Hide pandas while Arrow looks for it, which it does once. Importing it costs as much as two short captures.

    `to_pandas` and `from_pandas` still work. A plug-in may give Arrow pandas' objects, so with one it is not hidden.
    """
    import pyarrow as pa

    from egodata_assets.core.plugins import has_plugins

    if has_plugins():
        return
    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(finder)
