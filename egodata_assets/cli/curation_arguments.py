"""The options of the commands that curate robot data."""

import argparse
from typing import Any

from egodata_assets.cli.options import (
    add_command,
)


def add_episodes(command: argparse.ArgumentParser) -> None:
    """Add the option that chooses some of a dataset's episodes."""
    command.add_argument("--episodes", metavar="FIRST:END", help="only these of each dataset: 0:20 is episodes 0 to 19")


def add_check(commands: Any) -> None:
    """Add the command `check`."""
    check = add_command(commands, "check", "check:check", "find a dataset's faults and worst episodes, with no set-up")
    check.add_argument(
        "source", metavar="SOURCE", help="a dataset, a recording, a folder of them, or hf://datasets/OWNER/NAME"
    )
    add_episodes(check)
    check.add_argument("--all", action="store_true", help="every episode of every finding, as --json has them")
    summary = "report this fault as a warning, so that it does not fail"
    check.add_argument("--ignore", action="append", default=[], metavar="CODE", help=summary)
    check.add_argument("--program", metavar="P", help="judge by this program's limits (default: the built-in ones)")


def add_score(commands: Any) -> None:
    """Add the command `score`."""
    score = add_command(commands, "score", "score:score", "list episodes worst first, with reasons and where to look")
    summary = "list only the captures with this manifest value; it changes no score"
    score.add_argument("--where", action="append", default=[], metavar="KEY=VALUE", help=summary)
    score.add_argument("--all", action="store_true", help="every episode and every reason, as --json has them")


def add_editing(commands: Any) -> None:
    """Add the commands `trim`, `drop`, `restore` and `tasks`."""
    trim = add_command(commands, "trim", "editing:trim", "propose to cut the idle starts and ends of episodes")
    drop = add_command(commands, "drop", "editing:drop", "leave episodes out of every release")
    restore = add_command(commands, "restore", "editing:restore", "put dropped episodes back")
    tasks = add_command(
        commands, "tasks", "editing:tasks", "list the wordings of tasks with their counts, and unify them"
    )
    either = trim.add_mutually_exclusive_group()
    either.add_argument("--apply", action="store_true", help="take the new bounds")
    either.add_argument("--undo", action="store_true", help="give trimmed episodes their old bounds back")
    for edge in ("start", "end"):
        summary = f"where one episode is to {edge}, in seconds on its capture's clock, whatever moves"
        trim.add_argument(f"--{edge}-s", type=float, metavar="S", help=summary)
    either = tasks.add_mutually_exclusive_group()
    summary = "give wordings that differ only in case, spacing or punctuation the commonest one"
    either.add_argument("--unify", action="store_true", help=summary)
    either.add_argument(
        "--to", metavar="TEXT", help="the wording that replaces those of --from, or else its own variants"
    )
    tasks.add_argument("--from", dest="old", action="append", default=[], metavar="TEXT", help="a wording to replace")
    for parser in (trim, drop, restore, tasks):
        if parser is not tasks:
            summary = "an episode or a capture, by its id or a short name" + " (default: all)" * (parser is trim)
            parser.add_argument("episodes", nargs="*", metavar="EPISODE", help=summary)
        summary = "the episodes with this value"
        parser.add_argument("--where", action="append", default=[], metavar="KEY=VALUE", help=summary)
        parser.add_argument("--why", required=parser in (drop, restore), metavar="TEXT")
        parser.add_argument("--by", metavar="NAME", help="default: your login")


def add_merge(commands: Any) -> None:
    """Add the command `merge`."""
    merge = add_command(commands, "merge", "merge:merge", "map robot datasets onto one layout, and ingest them")
    summary = "a dataset's folder, file, s3:// or hf:// address, or its name in the lake; the first sets the layout"
    merge.add_argument("sources", nargs="+", metavar="SOURCE", help=summary)
    add_episodes(merge)
    merge.add_argument("--program", required=True, metavar="NAME", help="the program to write, or to add to")
    summary = "the rights that were given"
    merge.add_argument("--allow", action="append", default=[], metavar="RIGHT,...|all", help=summary)
    merge.add_argument("--yes", action="store_true", help="take what the evidence settles, and stop at any question")
    answers = {
        "--camera": ("DATASET:CAMERA=NAME", "a camera's name in the layout, or `none` to leave it out"),
        "--order": ("DATASET=COLUMN,...", "its columns, in the layout's order"),
        "--unit": ("DATASET[:JOINT]=UNIT", "deg, rad, normalised, ticks, m, cm, mm, percent or fraction"),
        "--convert": ("DATASET:JOINT=SCALE[,OFFSET]", "a joint's whole conversion; JOINT may be `arm` or `gripper`"),
        "--agree": ("DATASET", "its values agree with the layout's, and need no further conversion"),
        "--rate": ("DATASET=HZ", "the rate of a dataset whose format states none"),
        "--fps": ("HZ", "the release's rate (default: the lowest)"),
    }
    for option, (form, summary) in answers.items():
        merge.add_argument(option, action="append", default=[], metavar=form, help=summary)
    merge.add_argument("--by", metavar="NAME", help="who answers (default: your login)")
