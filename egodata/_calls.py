"""What every call of the API does around its work: it enters its project, shows progress, and reports problems."""

import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Protocol

from rich.console import Console

from egodata._errors import EgodataWarning, IncompleteError
from egodata_assets.cli.progress_display import ProgressDisplay
from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError, counted, explain, some_of
from egodata_assets.core.machine import writing_to
from egodata_assets.core.runtime import without_collecting_garbage

if TYPE_CHECKING:
    from egodata_assets.cli.launcher import Launcher

_PACKAGE = f"{Path(__file__).parent}{os.sep}"
_ONE_LAUNCHER = threading.RLock()  # a run replaces the process's standard error, and shares out its cores
_COMMANDS = {"run": "run", "status": "captures", "release list": "releases", "score": "scores"}
_OPTIONS = {name: name for name in ("allow", "where", "why", "by", "waive", "keep", "capture", "program", "episodes")}
_OPTIONS |= {"metadata": "metadata", "column": "columns", "format": "formats", "for": "purpose", "set": "manifest"}
_QUOTED_OR_OPTION = re.compile(r"“[^”]*”|`egodata ([^`]*)`|egodata [a-z].*|(?<![\w'\"/-])--([a-z]+)\b(?!-)")


@dataclass
class Problems:
    """What the operations of one call report while they carry on."""

    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        """Keep a warning until the call ends."""
        self.warnings.append(in_python_terms(text))

    def error(self, error: BaseException, about: str = "") -> None:
        """Keep the message of an input that could not be used."""
        self.errors.append(in_python_terms(about + explain(error)))


class _InProject(Protocol):
    _place: settings.Place


_problems: ContextVar[Problems] = ContextVar("problems")


def problems() -> Problems:
    """Return the reporter of the call that is under way."""
    return _problems.get()


def in_python_terms(message: str) -> str:
    """Reword a message's advice for Python, where the API has the command or the option that it names."""

    def reword(match: re.Match[str]) -> str:
        if match[1] in _COMMANDS:
            return f"`project.{_COMMANDS[match[1]]}()`"
        return f"`{_OPTIONS[match[2]]}`" if match[2] in _OPTIONS else match[0]

    return _QUOTED_OR_OPTION.sub(reword, message)


def call[S: _InProject, **P, R](method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    """Make a method work on its own object's project, whatever the environment says.

    Warnings wait until the work is done, so that a filter which turns them into errors cannot stop it halfway.
    """

    @wraps(method)
    def wrapper(self: S, /, *arguments: P.args, **options: P.kwargs) -> R:
        found = Problems()
        console = Console(stderr=True, highlight=False, force_jupyter=False, force_terminal=sys.stderr.isatty())
        token = _problems.set(found)
        try:
            with settings.working_in(self._place), progress.watched_by(ProgressDisplay(console)), writing_to():
                result = method(self, *arguments, **options)
        except EgodataError as error:
            if os.environ.get("EGODATA_DEBUG"):
                raise
            if error.args == (str(error),):
                error.args = (in_python_terms(str(error)),)
            raise error.with_traceback(None) from None  # the message says all, and a notebook would bury it
        finally:
            _problems.reset(token)
            for text in dict.fromkeys(found.warnings):
                warnings.warn(text, EgodataWarning, skip_file_prefixes=(_PACKAGE,))
        if found.errors:
            incomplete = IncompleteError(
                f"{counted(len(found.errors), 'input')} could not be used. Any others were.\n"
                + some_of(found.errors, 20, "\n")
            )
            incomplete.problems, incomplete.result = found.errors, result
            raise incomplete
        return result

    return wrapper


@contextmanager
def launcher() -> Iterator["Launcher"]:
    """Open Dagster's instance as a command does, so that the call's work shows there. Reading never imports it."""
    with without_collecting_garbage():
        from egodata_assets.cli import launcher as commands

    # Dagster says so after each run in a notebook, whose event loop is running. No run of ours is asynchronous.
    warnings.filterwarnings("ignore", "coroutine 'BaseEventLoop.shutdown_asyncgens'", RuntimeWarning)
    with _ONE_LAUNCHER, commands.launcher(problems()) as launch:
        yield launch
