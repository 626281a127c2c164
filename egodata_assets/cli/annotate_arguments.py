"""The options of `annotate` and `labels accept-steps`."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from egodata_assets.cli.options import (
    add_command,
)


def _between(low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number from {low:g} to {high:g}")
        return number

    return parse


def _captures(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("captures", nargs="*", metavar="CAPTURE", help=default)
    summary = "every capture with this manifest value"
    parser.add_argument("--where", action="append", default=[], metavar="KEY=VALUE", help=summary)


def add_annotate(commands: Any) -> None:
    """Add the command `annotate`."""
    parser = add_command(commands, "annotate", "annotate:annotate", "propose the steps of each episode, and name them")
    _captures(parser, "default: all")
    summary = "the names to pick from (default: the subtasks in the program's guideline)"
    parser.add_argument("--terms", action="append", default=[], metavar="TERM,...", help=summary)
    parser.add_argument("--terms-file", metavar="FILE", help="the same, with one on each line")
    summary = "an OpenAI-compatible server, such as http://localhost:8000/v1; its key goes in EGODATA_API_KEY"
    parser.add_argument("--endpoint", metavar="URL", help=summary)
    summary = "the endpoint's model; or, to run one here, `smolvlm`, a name on the Hugging Face hub or a folder"
    parser.add_argument("--model", metavar="NAME", help=summary)
    summary = "the endpoint is a tunnel or a gateway to another machine, so it needs `vendor_access`"
    parser.add_argument("--remote", action="store_true", help=summary)
    summary = "for one answer of the endpoint (default: 120)"
    parser.add_argument("--timeout-s", type=_between(0.1, 3600), default=120, metavar="S", help=summary)
    summary = "propose no shorter step (default: 0.2 to 0.6, by the signal)"
    parser.add_argument("--min-step-s", type=_between(0, 3600), default=0, metavar="S", help=summary)
    parser.add_argument("--dry-run", action="store_true", help="count the steps and the requests, and ask nothing")
    summary = "write into the program that its releases take proposed steps which no reviewer has accepted"
    parser.add_argument("--take-estimates", action="store_true", help=summary)
    parser.add_argument("--by", metavar="NAME", help="who chooses that (default: your login)")


def add_accept_steps(actions: Any) -> None:
    """Add the command `labels accept-steps`."""
    parser = add_command(actions, "accept-steps", "annotate:accept_steps", "accept many steps that `annotate` proposed")
    _captures(parser, "or give --where or --all")
    parser.add_argument("--all", action="store_true", help="in every capture")
    summary = "leave those with less, from 0 to 1"
    parser.add_argument("--min-confidence", type=_between(0, 1), default=0, metavar="C", help=summary)
    parser.add_argument("--why", metavar="TEXT")
    parser.add_argument("--by", metavar="NAME", help="default: your login")
