"""The options of `feedback` and `trace`."""

from typing import Any

from egodata_assets.cli.options import add_command


def add_feedback(commands: Any) -> None:
    """Add the commands `feedback` and `trace`."""
    feedback = commands.add_parser("feedback", help="import a model's trials, and plan what to collect next")
    actions = feedback.add_subparsers(required=True, metavar="ACTION")
    taking = add_command(actions, "import", "feedback:import_run", "record a training run, and the trials of its model")
    taking.add_argument("file", metavar="FILE", help="the run, as YAML or JSON")
    taking.add_argument("--trials", metavar="SHEET", help="a CSV, .xlsx or JSONL file with a row for each trial")
    taking.add_argument("--by", metavar="NAME", help="default: your login")
    add_command(actions, "list", "feedback:list_runs", "list the training runs")
    plan = add_command(actions, "plan", "feedback:plan", "trace failures to data, and rank what to collect")
    accept = add_command(actions, "accept", "feedback:accept", "make a proposed change, as the program's next version")
    for parser in (plan, accept):
        parser.add_argument("program", metavar="PROGRAM")
        parser.add_argument("--run", metavar="NAME", help="default: the last that reported trials")
    plan.add_argument("--all", action="store_true", help="show every suspect, and not the first ten")
    accept.add_argument("proposal", metavar="PROPOSAL", help="its id in the plan")
    accept.add_argument("--by", required=True, metavar="NAME")
    accept.add_argument("--why", metavar="TEXT", help="default: the plan's reason")
    compare = add_command(actions, "compare", "feedback:compare", "compare two runs that followed one frozen protocol")
    compare.add_argument("runs_compared", nargs=2, metavar="RUN")

    summary = "follow a frame back to its source, or a source on to its releases"
    trace = add_command(commands, "trace", "trace:trace", summary)
    start = trace.add_mutually_exclusive_group(required=True)
    start.add_argument("name", nargs="?", metavar="PROGRAM@VERSION|CAPTURE")
    start.add_argument("--capture", metavar="ID")
    start.add_argument("--calibration", metavar="FILE|SHA256")
    start.add_argument("--guideline", metavar="PROGRAM:N")
    trace.add_argument("--episode", metavar="ID|INDEX")
    trace.add_argument("--frame", type=int, metavar="N", help="in that episode, from 0")
    trace.add_argument("--index", type=int, metavar="N", help="LeRobot's, which counts through a whole split")
    trace.add_argument("--split", choices=("train", "validation", "test"), help="of an index (default: train)")
