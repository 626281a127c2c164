"""The options of the command `release`."""

from typing import Any

from egodata_assets.cli.options import PRIVACY_KINDS, add_command, add_formats, add_pairs, add_who_and_why


def add_release(commands: Any) -> None:
    """Add the command `release`, with its actions."""
    release = commands.add_parser("release", help="build, compare, approve, publish, recall, list or verify releases")
    actions = release.add_subparsers(required=True, metavar="ACTION")
    build = add_command(actions, "build", "releases:build", "split, export and prove a version")
    approve = add_command(actions, "approve", "releases:approve", "approve a proven version")
    recall = add_command(actions, "recall", "releases:recall", "mark an approved version as not to be used")
    add_who_and_why(recall)
    add_command(actions, "list", "status:releases", "list the versions, and the episodes that have lost a right")
    freeze = add_command(
        actions, "freeze", "releases:freeze", "make a version's test split an evaluation set, for good"
    )
    show = add_command(actions, "show", "deliveries:show", "a version's changes, its proof and what is unverified")
    reject = add_command(actions, "reject", "deliveries:reject", "turn a version down, for good")
    reject.add_argument("--by", required=True, metavar="NAME")
    reject.add_argument("--why", required=True, metavar="TEXT")
    publish = add_command(actions, "publish", "deliveries:publish", "copy an approved version out, and verify it there")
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
    latest = add_command(
        actions, "latest", "deliveries:point_latest", "show a program's `latest`, or point it elsewhere"
    )
    latest.add_argument("program", metavar="PROGRAM")
    latest.add_argument("version", nargs="?", metavar="VERSION", help="an approved one; it needs --why")
    add_who_and_why(latest, why=False)
    freeze.add_argument("name", metavar="NAME")
    freeze.add_argument("--metric", required=True, metavar="TEXT")
    freeze.add_argument("--seed", required=True, type=int, metavar="N")
    freeze.add_argument("--build", metavar="TEXT", help="of the engine or the rig (default: the captures' `build`)")
    freeze.add_argument("--by", metavar="NAME", help="default: your login")
    add_formats(build)
    build.add_argument("--train-smoke", action="store_true", help="also run a few steps of lerobot-train")
    summary = "the best share of each task to keep in train, as in 0.7 or 70%% (default: the program's, or all)"
    build.add_argument("--keep", metavar="SHARE", help=summary)
    summary = "take only these episodes or captures. The card says that it is a selection"
    build.add_argument("--only", nargs="+", action="extend", default=[], metavar="EPISODE", help=summary)
    build.add_argument("--preview", action="store_true", help="say what it would hold and leave out, and build nothing")
    diff = add_command(
        actions, "diff", "diff:diff", "compare two versions, and say whether their numbers fit the change"
    )
    for name in ("program", "old", "new"):
        diff.add_argument(name, metavar=name.upper())
    add_pairs(build, "--where", "take only the captures with this value, as `show` has it")
    sets = ("main", "recovery", "evaluator", "diagnostic")
    build.add_argument("--for", dest="purpose", choices=sets, default="main", help="the set (default: %(default)s)")
    uses = ("research", "commercial_train", "publish")
    build.add_argument("--use", choices=uses, help="the last two need the right of that name (default: the program's)")
    approve.add_argument("--by", required=True, metavar="NAME")
    for command in (build, approve):
        summary = "a privacy check that could not run, to do without"
        command.add_argument("--waive", action="append", default=[], choices=PRIVACY_KINDS, help=summary)
        command.add_argument("--why", metavar="TEXT", help="the reason for a waiver")
    build.add_argument("--by", metavar="NAME", help="who waives it (default: your login)")
    unhold = add_command(actions, "unhold", "releases:unhold", "let later versions train on a held-out group")
    unhold.add_argument("program", metavar="PROGRAM")
    add_pairs(unhold, "--where", "the groups of the captures with this value, as `show` has it")
    add_who_and_why(unhold)
    add_command(actions, "verify", "verify:verify", "check a release's files against its checksums").add_argument(
        "folder", metavar="FOLDER"
    )
