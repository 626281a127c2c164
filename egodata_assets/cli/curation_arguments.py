"""The options of the commands that curate robot data."""

import argparse
from collections.abc import Callable
from typing import Any

type Command = Callable[[Any, str, str, str], argparse.ArgumentParser]


def add_score(commands: Any, command: Command) -> None:
    """Add the command `score`."""
    score = command(commands, "score", "score:score", "list episodes worst first, with reasons and where to look")
    summary = "list only the captures with this manifest value; it changes no score"
    score.add_argument("--where", action="append", default=[], metavar="KEY=VALUE", help=summary)
    score.add_argument("--all", action="store_true", help="every episode and every reason, as --json has them")
