"""The commands `feedback import`, `list`, `plan`, `accept` and `compare`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.feedback import TrainingRun
from egodata_assets.operations.feedback import accept_proposal
from egodata_assets.operations.training_runs import import_run as record_run
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports.feedback import comparison
from egodata_assets.reports.feedback import plan as planning
from egodata_assets.reports.feedback.findings import Finding
from egodata_assets.reports.feedback.runs import named_run, training_runs
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.intervals import wilson_interval

_SHOWN = 10


def import_run(arguments: Namespace, out: Output) -> int:
    """Record a training run and its trials, and print its metrics."""
    with open_lake() as lake:
        imported = record_run(lake, arguments.file, arguments.trials, arguments.by or settings.user_name())
    run = imported.run
    for warning in imported.warnings:
        out.warn(warning)
    if out.as_json:
        out.json(_about(run) | {"report": imported.number, "changed": imported.is_new, "warnings": imported.warnings})
        return 0
    if not imported.is_new:
        out.say(f"Nothing changed: {run.name} was imported like this already.", "bold")
    else:
        out.say(f"Imported {run.name}{', in place of its last report' * (imported.number > 1)}.", "bold")
    _list([run], out)
    rows = (
        (
            metric.name,
            metric.field,
            _number(metric.value),
            _number(metric.baseline),
            metric.population,
            metric.missing,
            metric.measure,
        )
        if not metric.unverified
        else (
            metric.name,
            metric.field,
            "unverified",
            None,
            metric.population or None,
            metric.missing or None,
            metric.unverified,
        )
        for metric in run.metrics
    )
    out.table(("metric", "field", "value", "no change", "of", "missing", "what it is"), rows)
    if run.trials:
        out.say(f"\nNext: egodata feedback plan {run.program}")
    return 0


def list_runs(arguments: Namespace, out: Output) -> int:
    """List the training runs that were reported."""
    with open_lake() as lake:
        runs = sorted(training_runs(lake), key=lambda run: run.at)
    if out.as_json:
        out.json(list(map(_about, runs)))
    elif runs:
        _list(runs, out)
    else:
        out.say("No training run has been reported. `egodata feedback import` takes one.")
    return 0


def plan(arguments: Namespace, out: Output) -> int:
    """Print what the failures have in common, and what to collect next."""
    with open_lake() as lake:
        collection = planning.plan_for(Funnel(lake, user_programs()), arguments.program, arguments.run)
    if out.as_json:
        out.json(collection.model_dump(mode="json"))
        return 0
    out.say(collection.summary, "bold")
    for note in collection.notes:
        out.say(note)
    shown = (
        collection.findings
        if arguments.all
        else collection.findings[: _SHOWN + sum(finding.is_claimed for finding in collection.findings)]
    )
    headings = ("suspect", "through", "failed", "95% interval", "others", "adjusted p", "trained on", "verdict")
    out.table(headings, map(_finding, shown), "Findings")
    if more := len(collection.findings) - len(shown):
        out.say(f"--all shows {more:,} more.")
    out.say("\nWhat to collect" if collection.steps else "\nNothing to collect: no coverage target is unmet.", "bold")
    for step in collection.steps:
        out.say(f"{step.rank}. {step.action}\n   {step.why}")
        if step.proposal:
            run = f" --run {arguments.run}" if arguments.run else ""
            out.say(f"   Proposal {step.proposal_id}: {step.proposal}")
            out.say(f"   egodata feedback accept {collection.program} {step.proposal_id}{run} --by NAME", "cyan")
    return 0


def accept(arguments: Namespace, out: Output) -> int:
    """Make a change that the collection plan proposes."""
    program = arguments.program
    with open_lake() as lake:
        accepted = accept_proposal(lake, program, arguments.proposal, arguments.by, arguments.why, arguments.run)
    if out.as_json:
        out.json(accepted.change.model_dump(mode="json") | {"file": str(accepted.file)})
        return 0
    out.say(f"{program} is now version {accepted.change.version}, in {accepted.file}.", "bold")
    out.say(accepted.change.change)
    if accepted.makes_captures_stale:
        out.say("`egodata run` judges its captures again.")
    return 0


def compare(arguments: Namespace, out: Output) -> int:
    """Print how two training runs differ on one frozen set."""
    with open_lake() as lake:
        result = comparison.compare(lake, *(named_run(lake, name) for name in arguments.runs_compared))
    if out.as_json:
        out.json(result.model_dump(mode="json"))
        return 0
    out.say(f"{result.runs[1]} against {result.runs[0]}, on the frozen set {result.evaluation}", "bold")
    rows = (
        (
            row.what,
            *map(_number, (row.first, row.second, row.difference)),
            None if row.low is None else f"{_number(row.low)} to {_number(row.high)}",
            _verdict(row),
        )
        for row in filter(None, (result.success, *result.metrics))
    )
    out.table(("measure", *result.runs, "difference", "95% interval", "verdict"), rows)
    out.say("\nWhat they trained on", "bold")
    out.say("\n".join(result.training))
    out.say("\n" + "\n".join(result.notes))
    return 0


def _verdict(difference: comparison.Difference) -> str:
    if difference.unverified or difference.low is None:
        return difference.unverified or f"There is no interval, with only {difference.population}."
    return f"{'They differ' if difference.is_shown else 'No difference is shown'}, over {difference.population}."


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:.3g}"


def _known_and_successes(run: TrainingRun) -> tuple[int, int]:
    return sum(trial.is_known for trial in run.trials), sum(trial.is_success for trial in run.trials)


def _about(run: TrainingRun) -> dict[str, Any]:
    known, successes = _known_and_successes(run)
    interval = wilson_interval(successes, known) if known else None
    return run.model_dump(mode="json") | {"known": known, "successes": successes, "interval": interval}


def _list(runs: Sequence[TrainingRun], out: Output) -> None:
    def row(run: TrainingRun) -> tuple[object, ...]:
        known, successes = _known_and_successes(run)
        low, high = wilson_interval(successes, known)
        stated = {"closed-loop": run.closed_loop, "independent": run.independent} if run.trials else {}
        remarks = [{True: key, False: f"not {key}", None: f"{key} not stated"}[value] for key, value in stated.items()]
        if run.leaked:
            remarks.append(f"trained on {counted(len(run.leaked), 'test episode')}")
        if unknown := len(run.trials) - known:
            remarks.append(f"{unknown:,} more of unknown outcome")
        return (
            run.name,
            f"{run.program}@{run.version}",
            "not stated" if run.episodes is None else len(run.episodes),
            run.evaluation,
            f"{successes:,} of {known:,} ({low:.0%} to {high:.0%})" if known else "no trials",
            "; ".join(remarks),
        )

    out.table(("run", "release", "episodes", "frozen set", "successes", "remarks"), map(row, runs))


def _finding(finding: Finding) -> tuple[object, ...]:
    categories = some_of((f"{name} {count}" for name, count in finding.categories.items()), 3)
    return (
        f"{finding.key}={some_of(finding.values, 2)}",
        finding.through or "stated",
        f"{finding.failures} of {finding.trials}",
        f"{finding.low:.0%} to {finding.high:.0%}",
        f"{finding.others_rate:.0%} of {finding.others}",
        None if finding.p_adjusted is None else f"{finding.p_adjusted:.1g}",
        "unknown" if finding.trained is None else finding.trained,
        f"Stands out. Failures: {categories}." if finding.is_claimed else finding.note,
    )
