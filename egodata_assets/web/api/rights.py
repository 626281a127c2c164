"""Answers the dialog in which rights are granted and withdrawn."""

import json
from contextlib import suppress
from typing import Any, Literal

import polars as pl
from pydantic import Field

from egodata_assets import catalog
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import BadDataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record, now
from egodata_assets.core.records.rights import Right
from egodata_assets.operations import rights
from egodata_assets.operations.holdings import releases_with
from egodata_assets.operations.processing import Runner, process_later
from egodata_assets.pipeline import derivatives, selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()


class Whose(Record):
    """Some captures, or everything of the one contributor or authorization that they name."""

    captures: tuple[str, ...] = Field(min_length=1)
    scope: Literal["capture", "contributor", "authorization"] = "capture"


class RightsForm(Whose):
    """A decision on rights, as the dialog sends it."""

    action: Literal["grant", "withdraw"]
    rights: tuple[Right, ...] = Field(min_length=1)
    why: str = ""
    reference: str = ""
    expires: str = ""


@router.post("/rights/summary")
def summary(call: Call, asked: Whose) -> dict[str, Any]:
    """Return how many of the captures have each right, and the versions that rest on each."""
    table, names = call.backlog().table, _shared_names(call, asked)
    captures = list(asked.captures)
    if asked.scope != "capture":
        captures = selection.affected_by_name(call.lake, asked.scope, _name_in(names, asked.scope))
    rows = table.filter(pl.col("id").is_in(captures))
    needed = set[Right]()
    for name in rows["program"].unique():
        with suppress(BadDataError):  # a broken program must not keep anybody from withdrawing
            needed.update(program.rights_for() if (program := user_programs().find(name)) else ())
    reached = [*captures, *derivatives.derivatives_of(table, captures)]
    return {
        "captures": len(captures),
        "names": names,
        "held": {right: rows["rights"].list.contains(str(right)).sum() for right in Right},
        "needed": sorted(needed),
        "releases": [
            {"name": str(name), "state": version.state, "rights": [*version.rights, *["annotate"] * version.has_labels]}
            for name, version in releases_with(call.lake, reached).items()
        ],
    }


@router.post("/rights")
def decide(call: Call, form: RightsForm) -> dict[str, Any]:
    """Grant or withdraw rights, as `egodata rights` does."""
    is_grant = form.action == "grant"
    if not (is_grant or form.why.strip()):
        raise UsageError("A withdrawal records its reason. Write one first.")
    stated = (text.strip() or None for text in (form.why, form.reference * is_grant, form.expires * is_grant))
    decision = rights.make_decision(form.action, ",".join(form.rights), call.user, *stated)
    if decision.expires and decision.expires <= now():
        raise UsageError("That day has begun already, so the rights would end at once. Choose a later one.")
    name = None if form.scope == "capture" else _name_in(_shared_names(call, form), form.scope)
    if is_grant:
        _refuse_lifting_unawares(call, form, name)
    # It is recorded at once: in the queue it could wait behind a publication, or be lost with the server.
    if name:
        change = rights.decide(call.lake, form.scope, name, decision, process_later)
    else:
        change = rights.decide_for_captures(call.lake, form.captures, decision, process_later)

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        runner.process(change.captures)
        _warn_of(lake, change, is_grant, job)
        done = (
            f"Granted {some_of(decision.rights, 7)} for" if is_grant else f"Withdrew {some_of(decision.rights, 7)} from"
        )
        return Outcome(f"{done.replace('_', ' ')} {counted(len(change.reached), 'capture')}.")

    return call.start("Grant rights" if is_grant else "Withdraw rights", work)


def _refuse_lifting_unawares(call: Call, form: RightsForm, name: str | None) -> None:
    """A grant ends somebody's no only by itself, and with a reason or a consent form."""
    backlog, names = call.backlog(), [name] if name else []
    if not name:
        free = backlog.table.filter(pl.col("withdrawn").list.len() == 0)["id"]
        captures = [selection.resolve(call.lake, capture) for capture in form.captures]
        names = sorted(set(captures) - (set(free) - backlog.stale.keys()))
    for each in names:
        if not (lifted := sorted(rights.denied(call.lake, form.scope, each).intersection(form.rights))):
            continue
        said = f"Nothing was saved. Somebody withdrew or refused {some_of(lifted, 7).replace('_', ' ')} for {each}."
        if not name and len(form.captures) > 1:
            raise UsageError(f"{said} Decide on that capture by itself.")
        if not (form.why.strip() or form.reference.strip()):
            raise UsageError(f"{said} To grant that again, name the new consent form or give a reason.")


def _warn_of(lake: Lake, change: rights.RightsChange, is_grant: bool, job: Job) -> None:
    if is_grant:
        for warning in change.beyond_licenses:
            job.warn(warning)
        rows = catalog.read(lake, ("id", "blockers")).filter(pl.col("id").is_in(change.captures))
        for capture, blockers in rows.filter(pl.col("blockers").list.len() > 0).iter_rows():
            job.warn(f"{capture} is still kept out of releases: {blockers[0].partition('. ')[0]}.")
        return
    for name, (release, lost) in change.affected.items():
        if not lost.keys().isdisjoint(change.captures):
            job.warn(f"{name} {'is recalled' if release.approval else 'can no longer be approved'}.")
    if change.copies:
        job.warn(f"It also keeps out these copies of the footage: {some_of(change.copies, 20)}.")
    if change.spared:
        job.warn(f"Not withdrawn, as a person has said that they are someone else's: {some_of(change.spared, 20)}.")


def _shared_names(call: Call, asked: Whose) -> dict[str, str]:
    """Return the contributor and the authorization that every one of the captures names."""
    manifest = custody.load(call.lake, selection.resolve(call.lake, asked.captures[0])).manifest
    others = call.backlog().table.filter(pl.col("id").is_in(asked.captures[1:]))["keys"].to_list()
    keys = [json.loads(text) for text in others] if len(others) == len(asked.captures) - 1 else [{}]
    names = {"contributor": manifest.contributor, "authorization": manifest.authorization}
    return {scope: name for scope, name in names.items() if name and all(own.get(scope) == name for own in keys)}


def _name_in(names: dict[str, str], scope: str) -> str:
    if scope not in names:
        raise UsageError(f"These captures do not all name the same {scope}.")
    return names[scope]
