"""egodata from Python: `open_project` opens the lake that the command line uses, and all else follows from it."""

from importlib import import_module
from typing import TYPE_CHECKING

from egodata._errors import EgodataWarning, IncompleteError
from egodata_assets.core.errors import EgodataError, UsageError

if TYPE_CHECKING:
    from egodata._episode import Episode
    from egodata._project import Project, open_project
    from egodata._release import Release

__all__ = [  # noqa: RUF022, as the reference has this order
    "open_project",
    "Project",
    "Episode",
    "Release",
    "EgodataError",
    "UsageError",
    "IncompleteError",
    "EgodataWarning",
]
_MODULES = {"open_project": "_project", "Project": "_project", "Episode": "_episode", "Release": "_release"}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        """Import the rest on first use, so that importing the package is instant."""
        if name not in _MODULES:
            raise AttributeError(f"module 'egodata' has no attribute {name!r}. Start with egodata.open_project().")
        return getattr(import_module(f"egodata.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
