"""The options of the commands for privacy, labels and review."""

from typing import Any

from egodata_assets.cli.annotate_arguments import add_accept_steps, add_annotate
from egodata_assets.cli.options import (
    PRIVACY_KINDS,
    add_command,
    add_drawing_program,
    add_overrules,
    add_pairs,
    add_who_and_why,
    positive,
)


def add_privacy(commands: Any) -> None:
    """Add the command `privacy`."""
    actions = commands.add_parser("privacy", help="review redaction").add_subparsers(required=True, metavar="ACTION")
    add_command(actions, "queue", "privacy:queue", "list the captures whose privacy is unresolved")
    preview = add_command(actions, "preview", "privacy:preview", "write a capture's redacted clips, sound and findings")
    preview.add_argument("capture", metavar="CAPTURE")
    preview.add_argument("folder", metavar="FOLDER")
    add_drawing_program(preview)
    summaries = {
        "hide": "paint over a box, or the whole picture",
        "dismiss": "show what was wrongly hidden",
        "mute": "silence an interval",
        "cut": "leave an interval out of every episode",
        "review": "record that a person watched the clips, and heard any exported sound",
        "waive": "do without a check that could not run",
    }
    for action, summary in summaries.items():
        parser = add_command(actions, action, "privacy:decide", summary)
        parser.set_defaults(action=action, verdict=None, kind=None, camera=None, box=None)
        parser.add_argument("capture", metavar="CAPTURE")
        add_drawing_program(parser)
        if action == "waive":
            parser.add_argument("kind", choices=PRIVACY_KINDS)
            parser.add_argument("--why", required=True, metavar="TEXT")
            parser.add_argument("--by", required=True, metavar="NAME")
            continue
        add_who_and_why(parser, why=action != "review")
        if action == "review":
            parser.add_argument("verdict", choices=("pass", "fail"))
            parser.add_argument("--watched", action="append", default=[], metavar="START:END", help="default: all")
            add_overrules(parser, "another person's fail that this pass lifts")
        else:
            parser.add_argument("--during", metavar="START:END", help="in seconds (default: the whole take)")
        if action in ("hide", "dismiss"):
            parser.add_argument("--box", metavar="LEFT,TOP,RIGHT,BOTTOM", help="in the preview's pixels (default: all)")
            parser.add_argument("--camera", metavar="NAME", help="if there are several")
        if action == "dismiss":
            summary = "`marks` are what people hid, muted or cut (default: all that detectors found in the picture)"
            parser.add_argument("--kind", choices=(*PRIVACY_KINDS, "marks"), help=summary)

    handoff = add_command(commands, "handoff", "privacy:hand_off", "write redacted episodes for annotators")
    handoff.add_argument("folder", metavar="FOLDER")
    handoff.add_argument("--capture", metavar="ID")
    add_pairs(handoff, "--where", "every capture with this value, as `show` has it")
    handoff.add_argument("--in-house", action="store_true", help="for your own team, which needs no `vendor_access`")


def add_labels(commands: Any) -> None:
    """Add the commands `labels`, `guideline`, `review` and those that go with them."""
    actions = commands.add_parser("labels", help="import, export and compare labels").add_subparsers(
        required=True, metavar="ACTION"
    )
    summary = "take labels from Label Studio, CVAT, EPIC-KITCHENS, Ego4D, SRT, VTT, CSV, Excel or JSONL"
    taking = add_command(actions, "import", "labels:import_labels", summary)
    taking.add_argument("files", nargs="+", metavar="FILE")
    taking.add_argument("--capture", metavar="ID", help="default: the one that the file names, or is named after")
    taking.add_argument("--annotator", "--by", metavar="NAME", help="who made them; agreement needs it")
    taking.add_argument("--layer", choices=("task", "episode", "subtask", "event"), help="of those that name none")
    taking.add_argument("--role", choices=("input", "target", "filter"), help="what a model may do with their words")
    taking.add_argument("--hindsight", action="store_true", help="their writer knew the outcome")
    taking.add_argument("--spatial-frame", choices=("operator", "image", "robot_base"), help="whose left and right")
    taking.add_argument("--guideline", type=positive, metavar="N", help="that they follow (default: the latest)")
    taking.add_argument("--fps", metavar="RATE", help="the `frameRate` of a Label Studio project")
    taking.add_argument("--replace", action="store_true", help="retract what an earlier file of this name had besides")

    export = add_command(actions, "export", "labels:export_labels", "write tasks, a config and videos for Label Studio")
    export.add_argument("folder", metavar="FOLDER")
    export.add_argument("--capture", metavar="ID", help="default: all that may be handed off")
    export.add_argument("--in-house", action="store_true", help="for your own team, which needs no `vendor_access`")
    export.add_argument("--blank", action="store_true", help="without the labels so far, for independent work")
    export.add_argument(
        "--video-url", default="/data/local-files/?d=videos/", metavar="PREFIX", help="default: %(default)s"
    )
    listing = add_command(actions, "list", "labels:list_labels", "list the labels in force")
    listing.add_argument("--history", action="store_true", help="with those that were superseded or retracted")
    agreement = add_command(actions, "agreement", "labels:agreement", "measure how far annotators agree")
    agreement.add_argument("--stratify", action="append", default=[], metavar="KEY", help="default: `review.strata`")
    for command in (listing, agreement):
        command.add_argument("capture", nargs="?", metavar="CAPTURE")
        command.add_argument("--csv", metavar="FILE", help="write the rows there")
    for command in (export, listing, agreement):
        add_pairs(command, "--where", "every capture with this value, as `show` has it")
    summaries = {
        "accept": "confirm labels or proposals",
        "reject": "mark labels as wrong",
        "retract": "take labels back",
    }
    for action, summary in summaries.items():
        parser = add_command(actions, action, "labels:decide", summary)
        parser.set_defaults(action=action, role="reviewer")
        parser.add_argument("capture", metavar="CAPTURE")
        parser.add_argument("labels", nargs="+", metavar="LABEL", help="its id")
        add_who_and_why(parser, why=action == "retract")
        if action != "retract":
            add_overrules(parser, "another reviewer's decision that this one sets aside")
        if action == "accept":
            parser.add_argument("--text", metavar="TEXT", help="the words that it should have")
    add_accept_steps(actions)
    add_annotate(commands)

    guideline = add_command(commands, "guideline", "labels:guideline", "show what a guideline's new version touches")
    guideline.add_argument("file", metavar="FILE")
    guideline.add_argument("--apply", action="store_true", help="publish it, and backfill those captures alone")
    guideline.add_argument("--by", metavar="NAME", help="default: your login")

    review = add_command(commands, "review", "review:review", "start the web app alone, at its review queue")
    review.add_argument("--port", type=positive, default=3001)
    review.add_argument("--by", metavar="NAME", help="default: your login")
    review.add_argument("--role", default="reviewer", help="default: %(default)s")
    instead = review.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="print the queue instead")
    summary = "send these episodes, or those of --where, to review instead; needs --why"
    instead.add_argument("--request", nargs="*", metavar="EPISODE", help=summary)
    review.add_argument("--why", metavar="TEXT", help="what the reviewer of a request should look at")
    add_pairs(review, "--where", "go through the episodes with this value, such as search=NAME")

    undo = add_command(
        commands, "take-back", "review:take_back", "list reviewers' decisions on a capture, or undo some"
    )
    undo.add_argument("capture", metavar="CAPTURE")
    undo.add_argument("decisions", nargs="*", metavar="DECISION", help="its id; another person's needs --why")
    add_who_and_why(undo, why=False)
