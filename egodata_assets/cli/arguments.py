"""The commands and their options. It imports nothing heavy, so that `--help` is instant."""

from typing import Any

from egodata_assets.cli import curation_arguments
from egodata_assets.cli.feedback_arguments import add_feedback
from egodata_assets.cli.help import Parser
from egodata_assets.cli.options import (
    add_columns,
    add_command,
    add_drawing_program,
    add_formats,
    add_pairs,
    add_who_and_why,
    positive,
)
from egodata_assets.cli.release_arguments import add_release
from egodata_assets.cli.review_arguments import add_labels, add_privacy
from egodata_assets.cli.search_arguments import add_search


def _add_serve(commands: Any) -> None:
    serve = commands.add_parser("serve", help="run one process of a deployment")
    services = serve.add_subparsers(required=True, metavar="SERVICE", dest="service")
    worker = add_command(services, "worker", "serve:serve", "take runs from the queue", reports=False)
    worker.add_argument("--processes", type=positive, default=2, help="runs at a time (default: %(default)s)")
    worker.add_argument("--name", help="one that no other worker has (default: the host's)")
    add_command(services, "daemon", "serve:serve", "run the sensors and schedules, and launch runs", reports=False)
    for name, port, summary in (
        ("code", 4000, "serve the definitions to the daemon and the UI"),
        ("ui", 3000, "serve Dagster's UI to the proxy"),
        ("review", 3001, "serve the web app to a proxy of your own, opening at Review"),
        ("pages", 3002, "serve the web app to the proxy"),
    ):
        parser = add_command(services, name, "serve:serve", summary, reports=False)
        parser.add_argument("--port", type=positive, default=port, help="on loopback (default: %(default)s)")


def _add_report(commands: Any) -> None:
    report = add_command(
        commands, "report", "query:report", "write the funnel, coverage, cost and acceptance as a page"
    )
    report.add_argument("program", nargs="?", metavar="PROGRAM", help="default: the whole lake")
    report.add_argument("version", nargs="?", metavar="VERSION", help="to examine (default: the newest, and `latest`)")
    report.add_argument("--out", default="egodata-report", metavar="FOLDER", help="default: %(default)s")
    report.add_argument("--no-pictures", action="store_true", help="leave out the frames of the examples")


def _add_query(commands: Any) -> None:
    query = add_command(commands, "query", "query:query", "ask the catalog in SQL")
    query.add_argument("sql", nargs="?", metavar="SQL", help="without it, the tables are listed")
    query.add_argument("--csv", metavar="FILE", help="write the rows there")


def _add_status_and_show(commands: Any) -> None:
    add_command(commands, "status", "status:status", "list the captures, their verdicts and what to do next")
    show = add_command(commands, "show", "show:show", "one capture's verdict, and what needs attention")
    show.add_argument("capture", metavar="CAPTURE")
    show.add_argument("--all", action="store_true", help="also the checks that passed, streams, labels and history")
    add_drawing_program(show)


def _add_erase(commands: Any) -> None:
    erase = add_command(commands, "erase", "erase:erase", "remove captures and all that was made from them, for good")
    scope = erase.add_mutually_exclusive_group(required=True)
    scope.add_argument("--capture", metavar="ID")
    scope.add_argument("--contributor", metavar="ID")
    scope.add_argument("--due", action="store_true", help="all whose right to `retain` was withdrawn or has expired")
    add_who_and_why(erase)
    summary = "where a file holds other captures too: erase those as well, or keep the file"
    erase.add_argument("--shared", choices=("ask", "erase", "keep"), default="ask", help=summary)
    erase.add_argument("--yes", action="store_true", help="confirm without being asked")


def _add_integrity(commands: Any) -> None:
    fsck = add_command(commands, "fsck", "integrity:fsck", "find what is damaged in the lake, and what depends on it")
    fsck.add_argument("--repair", action="store_true", help="restore or make again what can be")
    summary = "a folder or an S3 prefix in which a repair looks for true copies"
    fsck.add_argument("--from", dest="sources", action="append", default=[], metavar="FOLDER", help=summary)
    gc = add_command(commands, "gc", "integrity:gc", "list what nothing in the lake refers to")
    gc.add_argument("--remove", action="store_true", help="remove it too")
    summary = "keep all that is younger, as it may be work in progress (default: 24)"
    gc.add_argument("--grace-hours", type=positive, default=24, metavar="N", help=summary)


def _add_models(commands: Any) -> None:
    models = commands.add_parser("models", help="list or download the models that egodata uses")
    actions = models.add_subparsers(required=True, metavar="ACTION")
    listing = add_command(actions, "list", "models:list_models", "list each model, its licence and where it was found")
    listing.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    fetch = add_command(actions, "fetch", "models:fetch", "download models ahead of their first use")
    fetch.add_argument("names", nargs="*", metavar="NAME", help="default: all that your programs use")


_QUICK = {"status": _add_status_and_show, "show": _add_status_and_show, "query": _add_query, "release": add_release}


def build_parser(command: str = "") -> Parser:
    """Return the parser of every command and option. If `command` is one of the quick ones, it may have no other."""
    parser = Parser(
        prog="egodata",
        description="Turns robot, first-person and game recordings into proven training releases.",
        epilog="EGODATA_HOME (default ./.egodata) holds the lake, your programs and Dagster's history. "
        "EGODATA_LAKE moves the lake to another folder or to s3://bucket/prefix.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    if command in _QUICK:
        _QUICK[command](commands)
        return parser
    demo = add_command(commands, "demo", "demo:demo", "record an example, and take it to a proven release")
    examples = "`game` plays ViZDoom and damages some sessions; `sorting` simulates a robot (default: %(default)s)"
    demo.add_argument("example", nargs="?", choices=("game", "sorting"), default="game", help=examples)
    add_formats(demo)
    add_command(commands, "init", "setup:init", "write the built-in programs out to edit")
    summary = "print the script that makes Tab complete commands in your shell"
    completion = add_command(commands, "completion", "completion:script", summary, reports=False)
    summary = 'for bash or zsh, put `eval "$(egodata completion SHELL)"` in ~/.bashrc or ~/.zshrc; for fish, put '
    summary += "`egodata completion fish | source` in config.fish"
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), help=summary)

    inspect = add_command(commands, "inspect", "inspection:inspect", "show what a source holds, and draft its manifest")
    sources = "a file, a folder, s3://bucket/prefix or hf://datasets/OWNER/NAME[@REVISION]"
    inspect.add_argument("source", metavar="SOURCE", help=sources)
    curation_arguments.add_episodes(inspect)

    ingest = add_command(commands, "ingest", "ingest:ingest", "copy recordings into the lake and judge them")
    ingest.add_argument("sources", nargs="+", metavar="SOURCE", help=sources)
    curation_arguments.add_episodes(ingest)
    ingest.add_argument("--program", metavar="P", help="a program's name or YAML file (default: by the kind of source)")
    ingest.add_argument("--id", help="the capture's id; an existing one gets a new revision")
    add_pairs(ingest, "--set", "override a manifest key")
    ingest.add_argument("--metadata", metavar="SHEET", help="a CSV or .xlsx with a row for each capture")
    add_columns(ingest)
    ingest.add_argument(
        "--allow", action="append", default=[], metavar="RIGHT,...|all", help="the rights that were given"
    )

    summary = "take only N captures, stratified by device, through to the loader proof, and project the whole load"
    ingest.add_argument("--sample", type=positive, metavar="N", help=summary)

    amend = add_command(commands, "amend", "amend:amend", "correct metadata, with who and why")
    amend.add_argument("capture", nargs="?", metavar="CAPTURE")
    add_pairs(amend, "--where", "every capture with this value, as `show` has it")
    add_pairs(amend, "--set", "the new value; an empty one removes the key")
    amend.add_argument("--metadata", metavar="SHEET", help="a CSV or .xlsx of new values")
    add_columns(amend)
    add_who_and_why(amend)

    add_command(commands, "run", "ingest:run", "process all that is waiting or stale")
    _add_status_and_show(commands)

    actions = commands.add_parser("rights", help="grant or withdraw rights").add_subparsers(
        required=True, metavar="ACTION"
    )
    for action in ("grant", "withdraw"):
        rights = add_command(
            actions, action, "rights:decide", f"{action} rights for a capture, a contributor or a game"
        )
        rights.set_defaults(action=action, expires=None)
        scope = rights.add_mutually_exclusive_group(required=True)
        scope.add_argument("--capture", metavar="ID")
        scope.add_argument("--contributor", metavar="ID")
        scope.add_argument("--authorization", metavar="ID", help="under which game sessions were recorded")
        rights.add_argument("rights", metavar="RIGHT,...|all")
        rights.add_argument("--reference", metavar="TEXT", help="to the consent form or the policy")
        if action == "grant":
            rights.add_argument("--expires", metavar="DATE", help="the first moment without them, as in 2027-03-31")
        add_who_and_why(rights, why=False)

    summary = "free a capture from a decision made on a copy or a former name"
    detach = add_command(commands, "detach", "rights:detach", summary)
    detach.add_argument("capture", metavar="CAPTURE")
    detach.add_argument("kind", choices=("withdrawal", "erasure", "marks", "rejection", "drop", "correction"))
    add_who_and_why(detach)

    view = add_command(commands, "view", "view:view", "write a Rerun recording of video, signals, hands and the robot")
    view.add_argument("episode", metavar="EPISODE", help="an episode's id, or a capture's for the whole take")
    view.add_argument("--out", metavar="FILE", help="default: EPISODE.rrd")
    add_drawing_program(view)
    copies = add_command(
        commands, "duplicates", "releases:duplicates", "find captures that are near-copies of each other"
    )
    add_pairs(copies, "--where", "among the captures with this value, as `show` has it")
    _add_report(commands)
    _add_query(commands)
    add_labels(commands)
    add_privacy(commands)
    _add_erase(commands)
    _add_integrity(commands)
    _add_models(commands)
    add_feedback(commands)
    curation_arguments.add_check(commands)
    curation_arguments.add_merge(commands)
    curation_arguments.add_score(commands)
    curation_arguments.add_editing(commands)
    add_search(commands)

    add_release(commands)

    engines = commands.add_parser("record", help="record sessions from a game engine or a simulator").add_subparsers(
        required=True, metavar="ENGINE"
    )
    practice = add_command(engines, "practice", "practice:record", "draw the small recordings that the guides use")
    practice.add_argument("kind", choices=("robots", "footage"), help="two LeRobot datasets, or four head-camera takes")
    practice.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="default: the current one")
    sorting = add_command(engines, "sorting", "sorting:record", "simulate a robot that sorts parts, in MuJoCo")
    sorting.add_argument("folder", nargs="?", default="sorting-sessions", metavar="FOLDER", help="default: %(default)s")
    sorting.add_argument("--sessions", type=positive, default=1, metavar="N")
    sorting.add_argument("--seed", type=positive, default=1, metavar="N", help="of the first session (default: 1)")
    doom = add_command(engines, "vizdoom", "setup:record_vizdoom", "play ViZDoom headless, and write game sessions")
    doom.add_argument("folder", nargs="?", default="vizdoom-sessions", metavar="FOLDER", help="default: %(default)s")
    doom.add_argument("--sessions", type=positive, default=1, metavar="N")
    doom.add_argument("--seconds", type=positive, default=10, metavar="S", help="at most, for each (default: 10)")
    doom.add_argument("--seed", type=positive, default=1, metavar="N", help="of the first session (default: 1)")
    doom.add_argument("--scenario", choices=("defend_the_center", "defend_the_line"), default="defend_the_center")
    doom.add_argument("--depth", action="store_true", help="also write depth and segmentation")
    doom.add_argument("--replay", action="store_true", help="play each session again, so that the two can be compared")
    doom.add_argument(
        "--counterfactuals", type=positive, metavar="N", help="for each session, N more with one action changed"
    )

    ui = add_command(
        commands, "ui", "setup:ui", "start the web app, and Dagster with its sensors, on this machine", reports=False
    )
    ui.add_argument("--port", type=positive, default=3000)
    _add_serve(commands)
    return parser
