"""Shell completion, by argcomplete: the command `completion`, and the answers to Tab."""

import argparse
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import argcomplete
from argcomplete.completers import ChoicesCompleter, FilesCompleter

from egodata_assets.cli.help import Parser
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError

if TYPE_CHECKING:
    from egodata_assets.cli.output import Output

_PATHS = {"SOURCE", "FILE", "FOLDER", "SHEET", "DESTINATION", "FILE|SHA256"}


def script(arguments: argparse.Namespace, out: "Output") -> int:
    """Print the script that makes a shell complete egodata's commands."""
    out.verbatim(argcomplete.shellcode(["egodata"], use_defaults=False, shell=arguments.shell))
    return 0


def complete(parser: Parser) -> None:
    """Answer the shell's request for completions, and end the process."""
    _add_completers(parser)
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=ChoicesCompleter(()))


def _add_completers(parser: Parser) -> None:
    for inner in parser.subcommands.values():
        _add_completers(inner)
    for action in parser._actions:
        if completer := _completer_of(action):
            action.completer = completer  # type: ignore[attr-defined]


def _completer_of(action: argparse.Action) -> Callable[..., Iterable[str]] | None:
    if action.metavar in _PATHS:
        return FilesCompleter()
    if action.metavar in ("CAPTURE", "EPISODE") or action.dest == "capture":
        return _captures
    if action.dest == "program":
        return _programs
    return _versions if action.dest in ("version", "old", "new") and not action.option_strings else None


def _captures(**_: Any) -> list[str]:
    return _folders("raw/captures")


def _programs(**_: Any) -> list[str]:
    from egodata_assets.core.programs import Programs

    return list(Programs(settings.programs_folder(), ()).files())


def _versions(parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    return _folders(f"export/{parsed_args.program}")


def _folders(key: str) -> list[str]:
    """Return names from a lake on this machine. A bucket is not asked, since Tab must answer at once."""
    from egodata_assets.core.lake import open_lake

    if "://" not in settings.lake_location():
        with suppress(EgodataError), open_lake() as lake:
            return list(lake.store.folders(key))
    return []
