"""The commands and their options. It imports nothing heavy, so that `--help` is instant."""

import argparse
from typing import Any

from egodata_assets.cli import curation_arguments
from egodata_assets.cli.annotate_arguments import add_accept_steps, add_annotate
from egodata_assets.cli.feedback_arguments import add_feedback
from egodata_assets.cli.help import Parser
from egodata_assets.cli.search_arguments import add_search

_KINDS = ("faces", "screens", "text", "people", "speech")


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


def _columns(parser: argparse.ArgumentParser) -> None:
    summary = "what a column of the sheet means; the program remembers it"
    parser.add_argument("--column", action="append", default=[], metavar="HEADING=KEY", help=summary)


def _who_and_why(parser: argparse.ArgumentParser, *, why: bool = True) -> None:
    parser.add_argument("--why", required=why, metavar="TEXT")
    parser.add_argument("--by", metavar="NAME", help="default: your login")


def _overrules(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--overrules", action="append", default=[], metavar="DECISION", help=f"{summary}; needs --why")


def _formats(parser: argparse.ArgumentParser) -> None:
    summary = "groot, rlds, parquet, webdataset or a plug-in's, beside lerobot, which is always written"
    parser.add_argument("--format", action="append", default=[], metavar="FORMAT", help=summary)


def _drawn(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--program", metavar="P", help="as a program that draws on the capture's own has it")


def _add_privacy(commands: Any) -> None:
    actions = commands.add_parser("privacy", help="review redaction").add_subparsers(required=True, metavar="ACTION")
    _command(actions, "queue", "privacy:queue", "list the captures whose privacy is unresolved")
    preview = _command(actions, "preview", "privacy:preview", "write a capture's redacted clips, sound and findings")
    preview.add_argument("capture", metavar="CAPTURE")
    preview.add_argument("folder", metavar="FOLDER")
    _drawn(preview)
    summaries = {
        "hide": "paint over a box, or the whole picture",
        "dismiss": "show what was wrongly hidden",
        "mute": "silence an interval",
        "cut": "leave an interval out of every episode",
        "review": "record that a person watched the clips, and heard any exported sound",
        "waive": "do without a check that could not run",
    }
    for action, summary in summaries.items():
        parser = _command(actions, action, "privacy:decide", summary)
        parser.set_defaults(action=action, verdict=None, kind=None, camera=None, box=None)
        parser.add_argument("capture", metavar="CAPTURE")
        _drawn(parser)
        if action == "waive":
            parser.add_argument("kind", choices=_KINDS)
            parser.add_argument("--why", required=True, metavar="TEXT")
            parser.add_argument("--by", required=True, metavar="NAME")
            continue
        _who_and_why(parser, why=action != "review")
        if action == "review":
            parser.add_argument("verdict", choices=("pass", "fail"))
            parser.add_argument("--watched", action="append", default=[], metavar="START:END", help="default: all")
            _overrules(parser, "another person's fail that this pass lifts")
        else:
            parser.add_argument("--during", metavar="START:END", help="in seconds (default: the whole take)")
        if action in ("hide", "dismiss"):
            parser.add_argument("--box", metavar="LEFT,TOP,RIGHT,BOTTOM", help="in the preview's pixels (default: all)")
            parser.add_argument("--camera", metavar="NAME", help="if there are several")
        if action == "dismiss":
            summary = "`marks` are what people hid, muted or cut (default: all that detectors found in the picture)"
            parser.add_argument("--kind", choices=(*_KINDS, "marks"), help=summary)

    handoff = _command(commands, "handoff", "privacy:hand_off", "write redacted episodes for annotators")
    handoff.add_argument("folder", metavar="FOLDER")
    handoff.add_argument("--capture", metavar="ID")
    _pairs(handoff, "--where", "every capture with this value, as `show` has it")
    handoff.add_argument("--in-house", action="store_true", help="for your own team, which needs no `vendor_access`")


def _add_labels(commands: Any) -> None:
    actions = commands.add_parser("labels", help="import, export and compare labels").add_subparsers(
        required=True, metavar="ACTION"
    )
    summary = "take labels from Label Studio, CVAT, EPIC-KITCHENS, Ego4D, SRT, VTT, CSV, Excel or JSONL"
    taking = _command(actions, "import", "labels:import_labels", summary)
    taking.add_argument("files", nargs="+", metavar="FILE")
    taking.add_argument("--capture", metavar="ID", help="default: the one that the file names, or is named after")
    taking.add_argument("--annotator", "--by", metavar="NAME", help="who made them; agreement needs it")
    taking.add_argument("--layer", choices=("task", "episode", "subtask", "event"), help="of those that name none")
    taking.add_argument("--role", choices=("input", "target", "filter"), help="what a model may do with their words")
    taking.add_argument("--hindsight", action="store_true", help="their writer knew the outcome")
    taking.add_argument("--spatial-frame", choices=("operator", "image", "robot_base"), help="whose left and right")
    taking.add_argument("--guideline", type=_positive, metavar="N", help="that they follow (default: the latest)")
    taking.add_argument("--fps", metavar="RATE", help="the `frameRate` of a Label Studio project")
    taking.add_argument("--replace", action="store_true", help="retract what an earlier file of this name had besides")

    export = _command(actions, "export", "labels:export_labels", "write tasks, a config and videos for Label Studio")
    export.add_argument("folder", metavar="FOLDER")
    export.add_argument("--capture", metavar="ID", help="default: all that may be handed off")
    export.add_argument("--in-house", action="store_true", help="for your own team, which needs no `vendor_access`")
    export.add_argument("--blank", action="store_true", help="without the labels so far, for independent work")
    export.add_argument(
        "--video-url", default="/data/local-files/?d=videos/", metavar="PREFIX", help="default: %(default)s"
    )
    listing = _command(actions, "list", "labels:list_labels", "list the labels in force")
    listing.add_argument("--history", action="store_true", help="with those that were superseded or retracted")
    agreement = _command(actions, "agreement", "labels:agreement", "measure how far annotators agree")
    agreement.add_argument("--stratify", action="append", default=[], metavar="KEY", help="default: `review.strata`")
    for command in (listing, agreement):
        command.add_argument("capture", nargs="?", metavar="CAPTURE")
        command.add_argument("--csv", metavar="FILE", help="write the rows there")
    for command in (export, listing, agreement):
        _pairs(command, "--where", "every capture with this value, as `show` has it")
    summaries = {
        "accept": "confirm labels or proposals",
        "reject": "mark labels as wrong",
        "retract": "take labels back",
    }
    for action, summary in summaries.items():
        parser = _command(actions, action, "labels:decide", summary)
        parser.set_defaults(action=action, role="reviewer")
        parser.add_argument("capture", metavar="CAPTURE")
        parser.add_argument("labels", nargs="+", metavar="LABEL", help="its id")
        _who_and_why(parser, why=action == "retract")
        if action != "retract":
            _overrules(parser, "another reviewer's decision that this one sets aside")
        if action == "accept":
            parser.add_argument("--text", metavar="TEXT", help="the words that it should have")
    add_accept_steps(actions, _command)
    add_annotate(commands, _command)

    guideline = _command(commands, "guideline", "labels:guideline", "show what a guideline's new version touches")
    guideline.add_argument("file", metavar="FILE")
    guideline.add_argument("--apply", action="store_true", help="publish it, and backfill those captures alone")
    guideline.add_argument("--by", metavar="NAME", help="default: your login")

    review = _command(commands, "review", "review:review", "start the web app alone, at its review queue")
    review.add_argument("--port", type=_positive, default=3001)
    review.add_argument("--by", metavar="NAME", help="default: your login")
    review.add_argument("--role", default="reviewer", help="default: %(default)s")
    instead = review.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="print the queue instead")
    summary = "send these episodes, or those of --where, to review instead; needs --why"
    instead.add_argument("--request", nargs="*", metavar="EPISODE", help=summary)
    review.add_argument("--why", metavar="TEXT", help="what the reviewer of a request should look at")
    _pairs(review, "--where", "go through the episodes with this value, such as search=NAME")

    undo = _command(commands, "take-back", "review:take_back", "list reviewers' decisions on a capture, or undo some")
    undo.add_argument("capture", metavar="CAPTURE")
    undo.add_argument("decisions", nargs="*", metavar="DECISION", help="its id; another person's needs --why")
    _who_and_why(undo, why=False)


def _add_serve(commands: Any) -> None:
    serve = commands.add_parser("serve", help="run one process of a deployment")
    services = serve.add_subparsers(required=True, metavar="SERVICE", dest="service")
    worker = _command(services, "worker", "serve:serve", "take runs from the queue", reports=False)
    worker.add_argument("--processes", type=_positive, default=2, help="runs at a time (default: %(default)s)")
    worker.add_argument("--name", help="one that no other worker has (default: the host's)")
    _command(services, "daemon", "serve:serve", "run the sensors and schedules, and launch runs", reports=False)
    for name, port, summary in (
        ("code", 4000, "serve the definitions to the daemon and the UI"),
        ("ui", 3000, "serve Dagster's UI to the proxy"),
        ("review", 3001, "serve the web app to a proxy of your own, opening at Review"),
        ("pages", 3002, "serve the web app to the proxy"),
    ):
        parser = _command(services, name, "serve:serve", summary, reports=False)
        parser.add_argument("--port", type=_positive, default=port, help="on loopback (default: %(default)s)")


def _add_insight(commands: Any) -> None:
    report = _command(commands, "report", "query:report", "write the funnel, coverage, cost and acceptance as a page")
    report.add_argument("program", nargs="?", metavar="PROGRAM", help="default: the whole lake")
    report.add_argument("version", nargs="?", metavar="VERSION", help="to examine (default: the newest, and `latest`)")
    report.add_argument("--out", default="egodata-report", metavar="FOLDER", help="default: %(default)s")
    report.add_argument("--no-pictures", action="store_true", help="leave out the frames of the examples")
    query = _command(commands, "query", "query:query", "ask the catalog in SQL")
    query.add_argument("sql", nargs="?", metavar="SQL", help="without it, the tables are listed")
    query.add_argument("--csv", metavar="FILE", help="write the rows there")


def _add_erase(commands: Any) -> None:
    erase = _command(commands, "erase", "erase:erase", "remove captures and all that was made from them, for good")
    scope = erase.add_mutually_exclusive_group(required=True)
    scope.add_argument("--capture", metavar="ID")
    scope.add_argument("--contributor", metavar="ID")
    scope.add_argument("--due", action="store_true", help="all whose right to `retain` was withdrawn or has expired")
    _who_and_why(erase)
    summary = "where a file holds other captures too: erase those as well, or keep the file"
    erase.add_argument("--shared", choices=("ask", "erase", "keep"), default="ask", help=summary)
    erase.add_argument("--yes", action="store_true", help="confirm without being asked")


def _add_integrity(commands: Any) -> None:
    fsck = _command(commands, "fsck", "integrity:fsck", "find what is damaged in the lake, and what depends on it")
    fsck.add_argument("--repair", action="store_true", help="restore or make again what can be")
    summary = "a folder or an S3 prefix in which a repair looks for true copies"
    fsck.add_argument("--from", dest="sources", action="append", default=[], metavar="FOLDER", help=summary)
    gc = _command(commands, "gc", "integrity:gc", "list what nothing in the lake refers to")
    gc.add_argument("--remove", action="store_true", help="remove it too")
    summary = "keep all that is younger, as it may be work in progress (default: 24)"
    gc.add_argument("--grace-hours", type=_positive, default=24, metavar="N", help=summary)


def _add_models(commands: Any) -> None:
    models = commands.add_parser("models", help="list or download the models that egodata uses")
    actions = models.add_subparsers(required=True, metavar="ACTION")
    listing = _command(actions, "list", "models:list_models", "list each model, its licence and where it was found")
    listing.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    fetch = _command(actions, "fetch", "models:fetch", "download models ahead of their first use")
    fetch.add_argument("names", nargs="*", metavar="NAME", help="default: all that your programs use")


def build_parser() -> Parser:
    """Return the parser of every command and option."""
    parser = Parser(
        prog="egodata",
        description="Turns robot, first-person and game recordings into proven training releases.",
        epilog="EGODATA_HOME (default ./.egodata) holds the lake, your programs and Dagster's history. "
        "EGODATA_LAKE moves the lake to another folder or to s3://bucket/prefix.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    demo = _command(commands, "demo", "demo:demo", "record an example, and take it to a proven release")
    examples = "`game` plays ViZDoom and damages some sessions; `sorting` simulates a robot (default: %(default)s)"
    demo.add_argument("example", nargs="?", choices=("game", "sorting"), default="game", help=examples)
    _formats(demo)
    _command(commands, "init", "setup:init", "write the built-in programs out to edit")
    summary = "print the script that makes Tab complete commands in your shell"
    completion = _command(commands, "completion", "completion:script", summary, reports=False)
    summary = 'for bash or zsh, put `eval "$(egodata completion SHELL)"` in ~/.bashrc or ~/.zshrc; for fish, put '
    summary += "`egodata completion fish | source` in config.fish"
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), help=summary)

    inspect = _command(commands, "inspect", "inspection:inspect", "show what a source holds, and draft its manifest")
    sources = "a file, a folder, s3://bucket/prefix or hf://datasets/OWNER/NAME[@REVISION]"
    inspect.add_argument("source", metavar="SOURCE", help=sources)
    curation_arguments.add_episodes(inspect)

    ingest = _command(commands, "ingest", "ingest:ingest", "copy recordings into the lake and judge them")
    ingest.add_argument("sources", nargs="+", metavar="SOURCE", help=sources)
    curation_arguments.add_episodes(ingest)
    ingest.add_argument("--program", metavar="P", help="a program's name or YAML file (default: by the kind of source)")
    ingest.add_argument("--id", help="the capture's id; an existing one gets a new revision")
    _pairs(ingest, "--set", "override a manifest key")
    ingest.add_argument("--metadata", metavar="SHEET", help="a CSV or .xlsx with a row for each capture")
    _columns(ingest)
    ingest.add_argument(
        "--allow", action="append", default=[], metavar="RIGHT,...|all", help="the rights that were given"
    )

    summary = "take only N captures, stratified by device, through to the loader proof, and project the whole load"
    ingest.add_argument("--sample", type=_positive, metavar="N", help=summary)

    amend = _command(commands, "amend", "amend:amend", "correct metadata, with who and why")
    amend.add_argument("capture", nargs="?", metavar="CAPTURE")
    _pairs(amend, "--where", "every capture with this value, as `show` has it")
    _pairs(amend, "--set", "the new value; an empty one removes the key")
    amend.add_argument("--metadata", metavar="SHEET", help="a CSV or .xlsx of new values")
    _columns(amend)
    _who_and_why(amend)

    _command(commands, "run", "ingest:run", "process all that is waiting or stale")
    _command(commands, "status", "status:status", "list the captures, their verdicts and what to do next")
    show = _command(commands, "show", "show:show", "one capture's verdict, and what needs attention")
    show.add_argument("capture", metavar="CAPTURE")
    show.add_argument("--all", action="store_true", help="also the checks that passed, streams, labels and history")
    _drawn(show)

    actions = commands.add_parser("rights", help="grant or withdraw rights").add_subparsers(
        required=True, metavar="ACTION"
    )
    for action in ("grant", "withdraw"):
        rights = _command(actions, action, "rights:decide", f"{action} rights for a capture, a contributor or a game")
        rights.set_defaults(action=action, expires=None)
        scope = rights.add_mutually_exclusive_group(required=True)
        scope.add_argument("--capture", metavar="ID")
        scope.add_argument("--contributor", metavar="ID")
        scope.add_argument("--authorization", metavar="ID", help="under which game sessions were recorded")
        rights.add_argument("rights", metavar="RIGHT,...|all")
        rights.add_argument("--reference", metavar="TEXT", help="to the consent form or the policy")
        if action == "grant":
            rights.add_argument("--expires", metavar="DATE", help="the first moment without them, as in 2027-03-31")
        _who_and_why(rights, why=False)

    summary = "free a capture from a decision made on a copy or a former name"
    detach = _command(commands, "detach", "rights:detach", summary)
    detach.add_argument("capture", metavar="CAPTURE")
    detach.add_argument("kind", choices=("withdrawal", "erasure", "marks", "rejection", "drop", "correction"))
    _who_and_why(detach)

    view = _command(commands, "view", "view:view", "write a Rerun recording of video, signals, hands and the robot")
    view.add_argument("episode", metavar="EPISODE", help="an episode's id, or a capture's for the whole take")
    view.add_argument("--out", metavar="FILE", help="default: EPISODE.rrd")
    _drawn(view)
    copies = _command(commands, "duplicates", "releases:duplicates", "find captures that are near-copies of each other")
    _pairs(copies, "--where", "among the captures with this value, as `show` has it")
    _add_insight(commands)
    _add_labels(commands)
    _add_privacy(commands)
    _add_erase(commands)
    _add_integrity(commands)
    _add_models(commands)
    add_feedback(commands, _command)
    curation_arguments.add_check(commands, _command)
    curation_arguments.add_merge(commands, _command)
    curation_arguments.add_score(commands, _command)
    curation_arguments.add_editing(commands, _command)
    add_search(commands, _command, _positive)

    release = commands.add_parser("release", help="build, compare, approve, publish, recall, list or verify releases")
    actions = release.add_subparsers(required=True, metavar="ACTION")
    build = _command(actions, "build", "releases:build", "split, export and prove a version")
    approve = _command(actions, "approve", "releases:approve", "approve a proven version")
    recall = _command(actions, "recall", "releases:recall", "mark an approved version as not to be used")
    _who_and_why(recall)
    _command(actions, "list", "status:releases", "list the versions, and the episodes that have lost a right")
    freeze = _command(actions, "freeze", "releases:freeze", "make a version's test split an evaluation set, for good")
    show = _command(actions, "show", "deliveries:show", "a version's changes, its proof and what is unverified")
    reject = _command(actions, "reject", "deliveries:reject", "turn a version down, for good")
    reject.add_argument("--by", required=True, metavar="NAME")
    reject.add_argument("--why", required=True, metavar="TEXT")
    publish = _command(actions, "publish", "deliveries:publish", "copy an approved version out, and verify it there")
    for command in (build, approve, recall, freeze, show, reject, publish):
        command.add_argument("program", metavar="PROGRAM")
        command.add_argument("version", metavar="VERSION")
    publish.add_argument(
        "destination",
        metavar="DESTINATION",
        help="a folder or s3://bucket/prefix for it alone, or hf://datasets/OWNER/NAME",
    )
    publish.add_argument("--public", action="store_true", help="anyone can read it there, which needs `publish`")
    publish.add_argument("--profile", metavar="NAME", help="the AWS profile for the destination")
    publish.add_argument("--by", metavar="NAME", help="default: your login")
    latest = _command(actions, "latest", "deliveries:point_latest", "show a program's `latest`, or point it elsewhere")
    latest.add_argument("program", metavar="PROGRAM")
    latest.add_argument("version", nargs="?", metavar="VERSION", help="an approved one; it needs --why")
    _who_and_why(latest, why=False)
    freeze.add_argument("name", metavar="NAME")
    freeze.add_argument("--metric", required=True, metavar="TEXT")
    freeze.add_argument("--seed", required=True, type=int, metavar="N")
    freeze.add_argument("--build", metavar="TEXT", help="of the engine or the rig (default: the captures' `build`)")
    freeze.add_argument("--by", metavar="NAME", help="default: your login")
    _formats(build)
    build.add_argument("--train-smoke", action="store_true", help="also run a few steps of lerobot-train")
    summary = "the best share of each task to keep in train, as in 0.7 or 70%% (default: the program's, or all)"
    build.add_argument("--keep", metavar="SHARE", help=summary)
    summary = "take only these episodes or captures. The card says that it is a selection"
    build.add_argument("--only", nargs="+", action="extend", default=[], metavar="EPISODE", help=summary)
    build.add_argument("--preview", action="store_true", help="say what it would hold and leave out, and build nothing")
    diff = _command(actions, "diff", "diff:diff", "compare two versions, and say whether their numbers fit the change")
    for name in ("program", "old", "new"):
        diff.add_argument(name, metavar=name.upper())
    _pairs(build, "--where", "take only the captures with this value, as `show` has it")
    sets = ("main", "recovery", "evaluator", "diagnostic")
    build.add_argument("--for", dest="purpose", choices=sets, default="main", help="the set (default: %(default)s)")
    uses = ("research", "commercial_train", "publish")
    build.add_argument("--use", choices=uses, help="the last two need the right of that name (default: the program's)")
    approve.add_argument("--by", required=True, metavar="NAME")
    for command in (build, approve):
        summary = "a privacy check that could not run, to do without"
        command.add_argument("--waive", action="append", default=[], choices=_KINDS, help=summary)
        command.add_argument("--why", metavar="TEXT", help="the reason for a waiver")
    build.add_argument("--by", metavar="NAME", help="who waives it (default: your login)")
    unhold = _command(actions, "unhold", "releases:unhold", "let later versions train on a held-out group")
    unhold.add_argument("program", metavar="PROGRAM")
    _pairs(unhold, "--where", "the groups of the captures with this value, as `show` has it")
    _who_and_why(unhold)
    _command(actions, "verify", "verify:verify", "check a release's files against its checksums").add_argument(
        "folder", metavar="FOLDER"
    )

    engines = commands.add_parser("record", help="record sessions from a game engine or a simulator").add_subparsers(
        required=True, metavar="ENGINE"
    )
    practice = _command(engines, "practice", "practice:record", "draw the small recordings that the guides use")
    practice.add_argument("kind", choices=("robots", "footage"), help="two LeRobot datasets, or four head-camera takes")
    practice.add_argument("folder", nargs="?", default=".", metavar="FOLDER", help="default: the current one")
    sorting = _command(engines, "sorting", "sorting:record", "simulate a robot that sorts parts, in MuJoCo")
    sorting.add_argument("folder", nargs="?", default="sorting-sessions", metavar="FOLDER", help="default: %(default)s")
    sorting.add_argument("--sessions", type=_positive, default=1, metavar="N")
    sorting.add_argument("--seed", type=_positive, default=1, metavar="N", help="of the first session (default: 1)")
    doom = _command(engines, "vizdoom", "setup:record_vizdoom", "play ViZDoom headless, and write game sessions")
    doom.add_argument("folder", nargs="?", default="vizdoom-sessions", metavar="FOLDER", help="default: %(default)s")
    doom.add_argument("--sessions", type=_positive, default=1, metavar="N")
    doom.add_argument("--seconds", type=_positive, default=10, metavar="S", help="at most, for each (default: 10)")
    doom.add_argument("--seed", type=_positive, default=1, metavar="N", help="of the first session (default: 1)")
    doom.add_argument("--scenario", choices=("defend_the_center", "defend_the_line"), default="defend_the_center")
    doom.add_argument("--depth", action="store_true", help="also write depth and segmentation")
    doom.add_argument("--replay", action="store_true", help="play each session again, so that the two can be compared")
    doom.add_argument(
        "--counterfactuals", type=_positive, metavar="N", help="for each session, N more with one action changed"
    )

    ui = _command(
        commands, "ui", "setup:ui", "start the web app, and Dagster with its sensors, on this machine", reports=False
    )
    ui.add_argument("--port", type=_positive, default=3000)
    _add_serve(commands)
    return parser
