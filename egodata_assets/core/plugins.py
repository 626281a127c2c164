"""Loads what other packages add through entry points."""

import os
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from egodata_assets.core.errors import EgodataError


def load_plugins[T](group: str, kind: type[T]) -> list[T]:
    """Load the entry points of a group in order of name, and check that each is a `kind`.

    A broken plug-in raises EgodataError. Skipping a team's own gate would pass captures that it should hold.
    """
    plugins = []
    for entry in (entry for entry in _entries(*sys.path) if entry.group == group):
        subject = f"The plug-in `{entry.name}` ({entry.value})"
        try:
            plugins.append(entry.load())
        except Exception as error:
            raise EgodataError(f"{subject} does not load: {error}. Fix it, or uninstall its package.") from error
        if not isinstance(plugins[-1], kind):
            raise EgodataError(f"{subject} is not a {kind.__name__}. Fix it, or uninstall its package.")
    return plugins


def has_plugins() -> bool:
    """Return whether any package adds to egodata."""
    return bool(_entries(*sys.path))


@cache
def _entries(*import_path: str) -> list[EntryPoint]:
    """Parsing every installed package's entry points is slow, so it is done once, and only if any may be ours."""
    if not any(map(_may_have_plugins, import_path)):
        return []
    ours = (entry for entry in entry_points() if entry.group.startswith("egodata."))
    return sorted(ours, key=lambda entry: entry.name)


def _may_have_plugins(place: str) -> bool:
    """Only a folder of ordinary packages is ruled out."""
    try:
        names = os.listdir(place or ".")  # noqa: PTH208
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    for name in (name for name in names if name.lower().endswith("-info")):
        with suppress(OSError), open(f"{place or '.'}/{name}/entry_points.txt", "rb") as file:  # noqa: PTH123
            if b"[egodata." in file.read():
                return True
    return False
