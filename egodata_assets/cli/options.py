"""The options that several commands share."""

import argparse
from typing import Any

PRIVACY_KINDS = ("faces", "screens", "text", "people", "speech")


def positive(text: str) -> int:
    """Parse a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_command(commands: Any, name: str, runs: str, summary: str, *, reports: bool = True) -> argparse.ArgumentParser:
    """Add a command that `runs` a MODULE:FUNCTION of this package. One that `reports` takes `--json`."""
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(runs=runs, json=False)
    if reports:
        parser.add_argument("--json", action="store_true", help="print JSON alone on standard output")
    return parser


def add_pairs(parser: argparse.ArgumentParser, option: str, summary: str) -> None:
    """Add an option that takes KEY=VALUE, any number of times."""
    parser.add_argument(option, action="append", default=[], metavar="KEY=VALUE", help=summary)


def add_columns(parser: argparse.ArgumentParser) -> None:
    """Add the option that maps a sheet's columns."""
    summary = "what a column of the sheet means; the program remembers it"
    parser.add_argument("--column", action="append", default=[], metavar="HEADING=KEY", help=summary)


def add_who_and_why(parser: argparse.ArgumentParser, *, why: bool = True) -> None:
    """Add the options for a decision's author and its reason, which `why` requires."""
    parser.add_argument("--why", required=why, metavar="TEXT")
    parser.add_argument("--by", metavar="NAME", help="default: your login")


def add_overrules(parser: argparse.ArgumentParser, summary: str) -> None:
    """Add the option that sets another person's decision aside."""
    parser.add_argument("--overrules", action="append", default=[], metavar="DECISION", help=f"{summary}; needs --why")


def add_formats(parser: argparse.ArgumentParser) -> None:
    """Add the option that chooses export formats."""
    summary = "groot, rlds, parquet, webdataset or a plug-in's, beside lerobot, which is always written"
    parser.add_argument("--format", action="append", default=[], metavar="FORMAT", help=summary)


def add_drawing_program(parser: argparse.ArgumentParser) -> None:
    """Add the option that shows a capture as another program has it."""
    parser.add_argument("--program", metavar="P", help="as a program that draws on the capture's own has it")
