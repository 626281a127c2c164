"""Answers the lists of captures and uploads that wait, and takes the next steps."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

import polars as pl
from pydantic import Field

from egodata_assets import catalog
from egodata_assets.core.errors import UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.operations.held import causes
from egodata_assets.operations.held.details import details
from egodata_assets.operations.held.inbox import waiting_uploads
from egodata_assets.operations.held.steps import MOST_AT_ONCE, NextStep, StepTaker
from egodata_assets.operations.processing import Runner
from egodata_assets.operations.uploads import addresses
from egodata_assets.pipeline.run import user_programs
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

_PAGE_SIZE, _MOST_UPLOADS = 10, 500
_DONE = {
    "pass": "Let {} pass.",
    "reject": "Rejected {}.",
    "repeat": "Asked for {} to be recorded again.",
    "keep": "Kept the good part of {}.",
    "amend": "Corrected {}.",
    "waive": "Waived the check for {}.",
    "detach": "Detached {}.",
    "reopen": "Took back the decisions on {}.",
}


class Listing(Record):
    """A page of one cause's captures, or all the causes of one capture."""

    cause: str | None = None
    capture: str | None = None
    q: str = ""  # part of an id
    page: int = Field(0, ge=0)


@router.get("/held/count")
def count(call: Call) -> dict[str, int]:
    """Return how many captures wait for something."""
    waiting = [group["id"] for cause, group in causes.by_cause(call.backlog()).items() if _waits(cause)]
    return {"waiting": pl.concat(waiting).n_unique() if waiting else 0}


@router.get("/held")
def held(call: Call, asked: Listing) -> dict[str, Any]:
    """Return the causes with their counts, and the captures that are asked for. By default, the first cause's."""
    backlog = call.backlog()
    is_named = pl.col("id").str.to_lowercase().str.contains(asked.q.strip().lower(), literal=True)
    groups = {cause: group.filter(is_named) for cause, group in causes.by_cause(backlog).items()}
    groups = {cause: group for cause, group in groups.items() if len(group)}
    first = next(filter(_waits, groups), next(iter(groups), None) if asked.q else None)
    cause = None if asked.capture else asked.cause or first
    group = groups.get(cause or "", pl.DataFrame(schema={"id": pl.String, "state": pl.Int64}))
    page = min(asked.page, max(len(group) - 1, 0) // _PAGE_SIZE)
    pairs = [(capture, cause) for capture in group["id"].slice(page * _PAGE_SIZE, _PAGE_SIZE) if cause]
    pairs += [(asked.capture, each) for each, rows in groups.items() if asked.capture and asked.capture in rows["id"]]
    names = backlog.table.filter(pl.col("id").is_in(group["id"].implode()))["program"].unique()
    programs = list(filter(None, map(user_programs().find, names)))
    return {
        "causes": [asdict(causes.describe(each)) | {"count": len(rows)} for each, rows in groups.items()],
        "cause": cause and asdict(causes.describe(cause, programs)) | {"count": len(group)},
        "page": page,
        "page_size": _PAGE_SIZE,
        "items": [details(call.lake, backlog, capture, each, call.user) for capture, each in pairs],
        "shown": dict(group.head(MOST_AT_ONCE).iter_rows()),
    }


@router.post("/held/step")
def step(call: Call, asked: NextStep) -> dict[str, Any]:
    """Take a step. For one capture it answers with how that ended, and for many with a job."""
    role = call.site.options.role

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        taken = StepTaker(lake, call.user, role, job, runner.process).take(asked)
        table = catalog.read(lake, ("id", "reason"))
        return Outcome(_summary(asked, table.filter(pl.col("id").is_in(taken))))

    if len(asked.shown) > 1 or "program" in asked.values:  # another program encodes the clips again
        return {"job": call.start(f"Decide on {counted(len(asked.shown), 'capture')}", work)}
    said = Job("", call.user)
    with call.site.writing:
        taken = StepTaker(call.lake, call.user, role, said, call.process).take(asked)
    message = _summary(asked, call.backlog().table.filter(pl.col("id").is_in(taken)))
    return {"message": message, "warnings": [*said.errors, *said.warnings]}


def _waits(cause: str) -> bool:
    return causes.describe(cause).section != "settled"


def _summary(asked: NextStep, rows: pl.DataFrame) -> str:
    done = _DONE[asked.step].format(rows["id"][0] if len(rows) == 1 else counted(len(rows), "capture"))
    if asked.step in ("reject", "repeat", "reopen") or not (still_held := rows["reason"].count()):
        return done
    return f"{done} {'It is' if len(rows) == 1 else f'{still_held:,} of them are'} still held."


@router.get("/inbox")
def inbox(call: Call) -> dict[str, Any]:
    """Return the uploads in the lake's inbox that have not been taken, each with why and what to do."""
    uploads, location, may_ingest = waiting_uploads(call.lake), call.lake.store.url("inbox"), False
    with suppress(UsageError):
        is_deployed = call.site.options.behind_proxy
        may_ingest = bool(addresses.checked(location, call.lake.store.url(), is_deployed=is_deployed))
    return {
        "location": location,
        "may_ingest": may_ingest,
        "count": len(uploads),
        "ready": sum(upload.is_ready for upload in uploads),
        "uploads": uploads[:_MOST_UPLOADS],
    }
