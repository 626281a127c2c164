"""Has a deployment's workers build a version, since the web app's host has neither the room nor the cores."""

import time

import dagster as dg
from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.defs.instance import open_instance
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.release.versions import ReleaseName

_POLL_S = 2


def build_on_workers(lake: Lake, name: ReleaseName, options: BuildOptions) -> None:
    """Launch the job `build_release`, and wait for it. The run carries on if this process ends."""
    config = {"program": name.program, "version": name.version, "saved_options": options.save(lake)}
    try:
        run_id = DagsterGraphQLClient("127.0.0.1", settings.dagster_port()).submit_job_execution(
            "build_release", run_config={"ops": {"build_version": {"config": config}}}
        )
    except DagsterGraphQLClientError:
        raise EgodataError("Dagster did not take the build. See that the services `ui` and `code` run.") from None
    with open_instance() as instance, progress.task("Building on the workers", None):
        while (run := instance.get_run_by_id(run_id)) and not run.is_finished:
            time.sleep(_POLL_S)
        if not (run and run.is_success):
            raise EgodataError(_why_it_failed(instance, run_id))


def _why_it_failed(instance: dg.DagsterInstance, run_id: str) -> str:
    for entry in instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        if (failure := entry.get_dagster_event().step_failure_data.user_failure_data) and failure.description:
            return failure.description
    return f"The build did not finish. The run {run_id[:8]} in Dagster says why. Build the version again."
