"""What other packages add, through entry points."""

from importlib.metadata import entry_points

from egodata_assets.core.errors import EgodataError


def load_plugins[T](group: str, kind: type[T]) -> list[T]:
    """One that does not load stops the work: a verdict without a team's own gate would pass what it holds."""
    found = []
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        about = f"The plug-in `{entry.name}` ({entry.value})"
        try:
            found.append(entry.load())
        except Exception as error:
            raise EgodataError(f"{about} does not load: {error}. Mend it, or uninstall its package.") from error
        if not isinstance(found[-1], kind):
            raise EgodataError(f"{about} is not a {kind.__name__}. Mend it, or uninstall its package.")
    return found
