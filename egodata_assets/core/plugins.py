"""Loads what other packages add through entry points."""

from importlib.metadata import entry_points

from egodata_assets.core.errors import EgodataError


def load_plugins[T](group: str, kind: type[T]) -> list[T]:
    """Load the entry points of a group in order of name, and check that each is a `kind`.

    A broken plug-in raises EgodataError. Skipping a team's own gate would pass captures that it should hold.
    """
    plugins = []
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        subject = f"The plug-in `{entry.name}` ({entry.value})"
        try:
            plugins.append(entry.load())
        except Exception as error:
            raise EgodataError(f"{subject} does not load: {error}. Fix it, or uninstall its package.") from error
        if not isinstance(plugins[-1], kind):
            raise EgodataError(f"{subject} is not a {kind.__name__}. Fix it, or uninstall its package.")
    return plugins
