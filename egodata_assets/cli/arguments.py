"""The commands and their options. It imports nothing heavy, so that `--help` is instant."""

import argparse
from typing import Any


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _command(commands: Any, name: str, runs: str, summary: str, *, reports: bool = True) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(runs=runs, json=False)
    if reports:
        parser.add_argument("--json", action="store_true", help="print JSON alone on standard output")
    return parser


def _pairs(parser: argparse.ArgumentParser, option: str, summary: str) -> None:
    parser.add_argument(option, action="append", default=[], metavar="KEY=VALUE", help=summary)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="egodata",
        description="Turns first-person and game recordings into training releases that are proven in the real loader.",
        epilog="EGODATA_HOME (default ./.egodata) holds the lake, your programs and Dagster's history. "
        "EGODATA_LAKE moves the lake to another folder or to s3://bucket/prefix.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _command(commands, "demo", "demo:demo", "record game sessions, damage some, and build a proven release")
    _command(commands, "init", "setup:init", "write the built-in programs out to edit")

    inspect = _command(
        commands, "inspect", "preview:inspect", "show what a source holds and draft its manifest, without ingesting"
    )
    inspect.add_argument("source", metavar="SOURCE", help="a file, a folder or s3://bucket/prefix")

    ingest = _command(commands, "ingest", "ingest:ingest", "copy recordings into the lake and judge them")
    ingest.add_argument("sources", nargs="+", metavar="SOURCE", help="a file, a folder or s3://bucket/prefix")
    ingest.add_argument("--program", metavar="P", help="a program's name or YAML file (default: by the kind of source)")
    ingest.add_argument("--id", help="the capture's id; an existing one gets a new revision")
    _pairs(ingest, "--set", "override a manifest key")
    ingest.add_argument("--metadata", metavar="SHEET", help="a CSV or .xlsx with a row for each capture")
    ingest.add_argument(
        "--allow", action="append", default=[], metavar="RIGHT,...|all", help="the rights that were given"
    )

    amend = _command(commands, "amend", "decisions:amend", "correct metadata, with who and why")
    amend.add_argument("capture", nargs="?", metavar="CAPTURE")
    _pairs(amend, "--where", "every capture with this manifest value")
    _pairs(amend, "--set", "the new value; an empty one removes the key")
    amend.add_argument("--metadata", metavar="SHEET", help="a CSV or .xlsx of new values")
    amend.add_argument("--why", required=True, metavar="TEXT")
    amend.add_argument("--by", metavar="NAME", help="default: your login")

    _command(commands, "run", "ingest:run", "process all that is waiting or stale")
    _command(commands, "status", "status:status", "list the captures, their verdicts and what to do next")
    _command(commands, "show", "status:show", "one capture's verdict and evidence").add_argument(
        "capture", metavar="CAPTURE"
    )

    actions = commands.add_parser("rights", help="grant or withdraw rights").add_subparsers(
        required=True, metavar="ACTION"
    )
    for action in ("grant", "withdraw"):
        rights = _command(actions, action, "decisions:decide_rights", f"{action} rights for a capture or a contributor")
        rights.set_defaults(action=action)
        scope = rights.add_mutually_exclusive_group(required=True)
        scope.add_argument("--capture", metavar="ID")
        scope.add_argument("--contributor", metavar="ID")
        rights.add_argument("rights", metavar="RIGHT,...|all")
        rights.add_argument("--why", metavar="TEXT")
        rights.add_argument("--by", metavar="NAME", help="default: your login")

    release = commands.add_parser("release", help="build, approve or verify a release")
    actions = release.add_subparsers(required=True, metavar="ACTION")
    build = _command(actions, "build", "releases:build", "split, export and prove a version")
    approve = _command(actions, "approve", "releases:approve", "approve a proven version")
    for each in (build, approve):
        each.add_argument("program", metavar="PROGRAM")
        each.add_argument("version", metavar="VERSION")
    formats = ("lerobot", "groot", "rlds", "parquet")
    build.add_argument(
        "--format", action="append", default=[], choices=formats, help="only lerobot can be written so far"
    )
    _pairs(build, "--where", "take only the captures with this manifest value")
    approve.add_argument("--by", required=True, metavar="NAME")
    _command(actions, "verify", "verify:verify", "check a release's files against its checksums").add_argument(
        "folder", metavar="FOLDER"
    )

    engines = commands.add_parser("record", help="record sessions from a game engine").add_subparsers(
        required=True, metavar="ENGINE"
    )
    doom = _command(engines, "vizdoom", "setup:record_vizdoom", "play ViZDoom headless, and write game sessions")
    doom.add_argument("folder", nargs="?", default="vizdoom-sessions", metavar="FOLDER", help="default: %(default)s")
    doom.add_argument("--sessions", type=_positive, default=1, metavar="N")
    doom.add_argument("--seconds", type=_positive, default=10, metavar="S", help="at most, for each (default: 10)")
    doom.add_argument("--seed", type=_positive, default=1, metavar="N", help="of the first session (default: 1)")
    doom.add_argument("--scenario", choices=("defend_the_center", "defend_the_line"), default="defend_the_center")

    ui = _command(commands, "ui", "setup:ui", "start Dagster's UI, sensors and schedule on this machine", reports=False)
    ui.add_argument("--port", type=_positive, default=3000)
    return parser
