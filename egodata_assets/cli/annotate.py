"""The commands `annotate` and `labels accept-steps`."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.records.labels import LabelWithStatus, ReviewStatus
from egodata_assets.core.tables import decode_saved_text
from egodata_assets.labels.listing import label_row
from egodata_assets.labels.steps.annotating import CaptureSteps
from egodata_assets.labels.steps.endpoint import TRIES
from egodata_assets.operations import annotate as operations
from egodata_assets.operations.annotate import AnnotationPlan

_ROWS_SHOWN = 50


def annotate(arguments: Namespace, out: Output) -> int:
    """Propose and name steps, after saying how many requests that takes."""
    naming = operations.naming_by(
        _terms(arguments),
        arguments.endpoint,
        arguments.model,
        is_remote=arguments.remote,
        timeout_s=arguments.timeout_s,
    )
    where, by = key_values(arguments.where, "--where"), arguments.by or settings.user_name()
    with open_lake() as lake, launcher(out) as launch:
        plan = operations.plan_annotation(lake, arguments.captures, where, naming, launch.process, arguments.min_step_s)
        _announce(plan, out, is_endpoint=arguments.endpoint is not None)
        done = [] if arguments.dry_run else operations.annotate(lake, plan, out, launch.process)
        if arguments.take_estimates and any(steps.names or not steps.questions for steps in done):
            files, heirs = operations.take_estimates(lake, sorted({s.program for s in done}), by, launch.process)
            for file in files:
                out.say(f"{file} now has `labels.take_estimates: true`, as {by} chose.")
            if heirs:
                out.warn(
                    f"The programs that extend it now take estimates too: {', '.join(heirs)}. "
                    "Set `labels.take_estimates: false` in any that must not."
                )
        labels = {steps.capture: operations.steps_of(lake, steps.capture) for steps in done}
    if out.as_json:
        out.json(_as_json(plan, labels))
    else:
        _show(done, labels, out)
    refused = list(plan.refused.items())
    for capture, why in refused[:_ROWS_SHOWN]:
        out.warn(f"Left out {capture}: {why}")
    if more := refused[_ROWS_SHOWN:]:
        out.warn(f"Left out {counted(len(more), 'more capture')}, which --json lists.")
    for cause, count in Counter(cause for steps in done for cause in steps.failures).most_common(3):
        out.warn(f"No name for {counted(count, 'step')}: {cause}. Run it again to ask for those alone.")
    if len(plan.refused.keys() | {steps.capture for steps in plan.captures}) == len(refused):
        raise EgodataError("No capture could be annotated.")
    _advise(done, labels, out)
    is_unanswered = not arguments.dry_run and any(len(steps.names) < len(steps.questions) for steps in plan.captures)
    return int(bool(is_unanswered or launch.failed or (refused and arguments.captures)))


def _terms(arguments: Namespace) -> list[str]:
    terms = [term for written in arguments.terms for term in written.split(",")]
    if arguments.terms_file:
        name, data = read_file(arguments.terms_file)
        if not (text := decode_saved_text(name, data)).strip():
            raise BadDataError(f"{name} is empty. Write one term on each line.")
        terms += text.splitlines()
    if arguments.terms and not "".join(terms).strip():
        raise UsageError('--terms is empty. Write it like --terms "open a drawer,wash a plate".')
    return terms


def _announce(plan: AnnotationPlan, out: Output, *, is_endpoint: bool) -> None:
    if not plan.captures:
        return
    found = sum(len(steps.spans) for steps in plan.captures)
    out.say(f"Found {counted(found, 'step')} in {counted(len(plan.captures), 'capture')}.")
    if not (namer := next((steps.namer for steps in plan.captures if steps.namer), None)):
        return
    stored, leaves = sum(len(steps.names) for steps in plan.captures), plan.annotator.naming.leaves_machine
    place = "off this machine" if leaves else "on this machine"
    tries = f" Each has up to {TRIES} tries." if is_endpoint and plan.requests else ""
    answers = f"{counted(stored, 'answer')} {'is' if stored == 1 else 'are'} stored already"
    out.say(f"{counted(plan.requests, 'request')} to {namer.title}, {place}. {answers}.{tries}", "bold")
    if leaves and (plain := [steps.capture for steps in plan.captures if steps.requests and not steps.is_redacted]):
        out.warn(f"Faces may show in {some_of(plain, 3)}: the program hides nothing, or a check was waived.")


def _as_json(plan: AnnotationPlan, labels: Mapping[str, Sequence[LabelWithStatus]]) -> dict[str, object]:
    captures = [
        {
            "capture": steps.capture,
            "found": len(steps.spans),
            "requests": steps.requests,
            "unanswered": len(steps.questions) - len(steps.names),
            "given_way": steps.given_way,
            "added": steps.added,
            "replaced": steps.replaced,
            "steps": list(map(label_row, labels.get(steps.capture, ()))),
        }
        for steps in plan.captures
    ]
    refused = [{"capture": capture, "reason": why} for capture, why in plan.refused.items()]
    return {"requests": plan.requests, "captures": captures, "refused": refused}


def _show(done: Sequence[CaptureSteps], labels: Mapping[str, Sequence[LabelWithStatus]], out: Output) -> None:
    rows = []
    for steps in done[:_ROWS_SHOWN]:
        live = [entry.label for entry in labels[steps.capture] if entry.status is not ReviewStatus.REJECTED]
        names = Counter(label.text for label in live if label.text)
        common = some_of((f"{name} ({count})" for name, count in names.most_common()), 3, "; ")
        sources = ", ".join(dict.fromkeys(span.source for span in steps.spans))
        note = "" if steps.spans or steps.given_way else "Nothing moves in it."
        rows.append((steps.capture, len(live), names.total(), steps.added, sources, common or note))
    out.table(("capture", "steps", "named", "new", "found from", "names"), rows)
    if more := done[_ROWS_SHOWN:]:
        out.say(f"And {counted(len(more), 'more capture')}.")


def _advise(done: Sequence[CaptureSteps], labels: Mapping[str, Sequence[LabelWithStatus]], out: Output) -> None:
    statuses = Counter(entry.status for entries in labels.values() for entry in entries)
    if done:
        out.say()
    if given_way := sum(steps.given_way for steps in done):
        out.say(f"People have labelled or decided on the time of {counted(given_way, 'step')}, and that stands.")
    if unsure := sum(not name.text for steps in done for name in steps.names.values()):
        out.say(f"The model was unsure of {counted(unsure, 'step')}, and left them without a name.")
    if any(steps.spans and not steps.namer for steps in done):
        out.say(
            "No model was asked. To name what is done, and not only what moves, give --terms, --endpoint or --model."
        )
    if taken := statuses[ReviewStatus.UNREVIEWED]:
        out.say(f"Releases will have {counted(taken, 'step')} that nobody checked, as model-labelled estimates.")
    if waiting := statuses[ReviewStatus.PROPOSED]:
        out.say(
            f"No release has the {counted(waiting, 'proposed step')} yet. Check them in `egodata review` or "
            "`egodata labels list`, accept many with `egodata labels accept-steps`, or add --take-estimates."
        )


def accept_steps(arguments: Namespace, out: Output) -> int:
    """Accept the proposed steps of many captures."""
    where, by = key_values(arguments.where, "--where"), arguments.by or settings.user_name()
    if not (arguments.captures or where or arguments.all):
        raise UsageError("Say whose steps to accept: name captures, or give --where KEY=VALUE or --all.")
    with open_lake() as lake, launcher(out) as launch:
        results = operations.accept_steps(
            lake, arguments.captures, where, by, arguments.why, launch.process, arguments.min_confidence
        )
    if out.as_json:
        out.json(list(map(asdict, results)))
    for result in (result for result in results if result.refused):
        out.warn(f"Left out {result.capture}: {result.refused}")
    accepted, left = sum(result.accepted for result in results), sum(result.left for result in results)
    rest = f" Left {left:,} for `egodata review`." if left else ""
    out.say(f"Accepted {counted(accepted, 'step')} as {by}.{rest}" if results else "No proposed step is waiting.")
    return int(bool(launch.failed or any(result.refused for result in results)))
