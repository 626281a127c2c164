"""Answers the app's frame: who is there, their jobs, and the captures that wait for a run."""

from typing import Any

from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake
from egodata_assets.operations.ingest import update_lake
from egodata_assets.operations.processing import Runner
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()


@router.get("/session")
def session(call: Call) -> dict[str, Any]:
    """Return who is using the app, and how the server was started."""
    options = call.site.options
    return {
        "user": call.user,
        "can_rename": not options.user and not options.behind_proxy,
        "role": options.role,
        "is_deployed": options.behind_proxy,
        "dagster_url": options.dagster_url,
    }


@router.get("/jobs")
def jobs(call: Call) -> list[dict[str, Any]]:
    """Return the user's recent jobs."""
    call.site.jobs.forget_before_erasures(call.lake)
    return [job.as_json() for job in call.site.jobs.of(call.user)]


@router.get("/backlog")
def backlog(call: Call) -> dict[str, Any]:
    """Return how many captures wait for a run, and the programs that cannot be read."""
    current = call.backlog()
    return {"stale": len(current.stale), "program_faults": current.program_faults}


@router.post("/run")
def run(call: Call) -> dict[str, Any]:
    """Take what is in the inbox, and process every capture that is out of date, as `egodata run` does."""

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        stale = update_lake(lake, job, runner.process).stale
        judged = len(set(stale) - set(runner.failed))
        return Outcome(f"Judged {counted(judged, 'capture')}." if stale else "Everything is up to date.")

    return call.start("Bring the lake up to date", work)
