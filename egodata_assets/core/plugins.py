"""Loads what other packages add through entry points."""

import sys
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
def _entries(*_import_path: str) -> list[EntryPoint]:
    """Looking for them opens every installed package, so it is done once for all groups."""
    ours = (entry for entry in entry_points() if entry.group.startswith("egodata."))
    return sorted(ours, key=lambda entry: entry.name)
