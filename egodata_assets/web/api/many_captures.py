"""Acts on the whole captures of a selection: proposes their steps, and corrects their manifests."""

import json
from collections import Counter
from typing import Any

import polars as pl

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.operations import amend, annotate
from egodata_assets.operations.processing import Runner
from egodata_assets.pipeline import selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.web.api.edits import Selected, editable_cards
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

_OF_EPISODES = ("task", "outcome", "objects", "episodes")  # a take's value would reach episodes that are not selected
_VALUES_SHOWN = 8


class Captures(Record):
    """Captures, by their ids."""

    captures: tuple[str, ...]


class Proposing(Captures):
    """A request for steps. With `terms`, the image-text model picks each step's name among them."""

    terms: tuple[str, ...] = ()


class Keyed(Captures):
    """One key of the captures' manifests."""

    key: str


class Correction(Keyed):
    """A new value for that key."""

    value: str
    why: str


@router.post("/captures/selected")
def selected(call: Call, asked: Selected) -> list[str]:
    """Return the captures that the selected episodes belong to."""
    return editable_cards(call, asked.selection)["capture"].unique(maintain_order=True).to_list()


@router.post("/captures/steps")
def propose_steps(call: Call, asked: Proposing) -> dict[str, Any]:
    """Propose steps, as `egodata annotate` does. No picture leaves this machine."""
    captures, naming = _resolved(call, asked), annotate.naming_by(asked.terms)

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        plan = annotate.plan_annotation(lake, captures, {}, naming, runner.process)
        done = annotate.annotate(lake, plan, job, runner.process)
        refusals = _by_reason(plan.refused)
        if not done:
            raise EgodataError(f"No step was proposed. {some_of(refusals, 3, ' ')}")
        for refusal in refusals:
            job.warn(refusal)
        if unsure := sum(not name.text for steps in done for name in steps.names.values()):
            job.warn(f"The model was unsure of {counted(unsure, 'step')}, and gave no name there.")
        if not (added := sum(steps.added for steps in done)):
            if job.errors:
                return Outcome("No step was proposed.")
            has_any = any(steps.spans or steps.given_way for steps in done)
            why = "those that were found are proposed or labelled already" if has_any else "no motion marks one out"
            return Outcome(f"No new step was proposed: {why}.")
        link = f"/review#{captures[0]}" if len(captures) == 1 else "/review"
        return Outcome(f"Proposed {counted(added, 'step')}. Accept or fix them under Labels, or in Review.", link)

    return call.start("Propose steps", work)


@router.post("/captures/values")
def values(call: Call, asked: Keyed) -> dict[str, Any]:
    """Return the commonest values that the captures have under a key now, and the programs that there are."""
    rows = call.backlog().table.filter(pl.col("id").is_in(asked.captures))
    counts = Counter(json.loads(text).get(manifest_key(asked.key), "") for text in rows["keys"])
    return {"values": counts.most_common(_VALUES_SHOWN), "programs": sorted(user_programs().files())}


@router.post("/captures/manifest")
def correct(call: Call, asked: Correction) -> dict[str, Any]:
    """Give every capture the same value, as `egodata amend` does, unless that would cost one of them a right."""
    captures, given = _resolved(call, asked), {asked.key.strip(): asked.value.strip()}
    if not (asked.key.strip() and asked.value.strip() and asked.why.strip()):
        raise UsageError("A correction needs a key, a value and a reason.")
    if manifest_key(asked.key.strip().partition(".")[0]) in _OF_EPISODES:
        raise UsageError("Each episode has its own. Use Reword for a task, and an episode's screen for the rest.")

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        with progress.task("Checking the value", len(captures)) as advance:
            for capture in captures:
                foreseen = amend.foresee(lake, capture, given, call.user)
                for fault in foreseen.faults.values():
                    raise UsageError(f"Nothing was changed. {capture}: {fault}")
                if foreseen.lost_rights:
                    raise UsageError(
                        f"Nothing was changed. {capture} would lose the rights {some_of(foreseen.lost_rights, 7)}. "
                        "Correct it on its own screen, which shows what that recalls."
                    )
                advance(1)
        amended = amend.amend_captures(
            lake, job, runner.process, by=call.user, why=asked.why, values=given, captures=captures
        )
        if not amended.changed:
            return Outcome("Nothing changed: they have this value.")
        return Outcome(f"Corrected {counted(len(amended.changed), 'manifest')}.")

    return call.start("Correct manifests", work)


def _by_reason(refused: dict[str, str]) -> list[str]:
    """Return a sentence for each reason, without the advice that names one capture."""
    captures: dict[str, list[str]] = {}
    for capture, why in refused.items():
        captures.setdefault(why.partition(". ")[0].rstrip("."), []).append(capture)
    return [f"Left out {some_of(names, 3)}: {why}." for why, names in captures.items()]


def _resolved(call: Call, asked: Captures) -> list[str]:
    if not asked.captures:  # the operations take none for all
        raise UsageError("No capture is selected.")
    return [selection.resolve(call.lake, name) for name in dict.fromkeys(asked.captures)]
