"""The error and the warning that only the Python API has."""

from typing import Any

from egodata_assets.core.errors import EgodataError


class IncompleteError(EgodataError):
    """Some inputs could not be used, and all the others were.

    `problems` has a message for each one. `result` is what the call would have returned for the others.
    """

    problems: list[str]
    result: Any


class EgodataWarning(UserWarning):
    """Something that you should know about a call that succeeded. The command line prints it in yellow."""
