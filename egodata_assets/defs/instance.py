"""The lasting Dagster instance in EGODATA_HOME, and the runs on it whose process is gone."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteJobOrigin, RemoteRepositoryOrigin

from egodata_assets.core import settings
from egodata_assets.core.workdirs import locked
from egodata_assets.defs.commands import commands_at_work
from egodata_assets.defs.event_log import flushed_at_the_end, stored_together
from egodata_assets.defs.partitions import RELEASES, add_captures

CODE_LOCATION = "egodata_assets.definitions"
COMMAND_TAG = ".dagster/egodata_command"  # the UI hides tags with this prefix
UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]
_EVENT_LOG = {"module": "egodata_assets.defs.event_log", "class": "EventLog"}
_INSTANCE = {"module": "egodata_assets.defs.instance", "class": "CommandInstance"}
_NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}


class CommandInstance(dg.DagsterInstance):
    """An instance whose in-process runs name their code location. Without one, the UI cannot re-execute a run."""

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        """Return the keys that it adds to dagster.yaml, which are none."""
        return {}

    @classmethod
    def config_defaults(cls, base_dir: str) -> Any:
        """Return Dagster's own defaults."""
        return InstanceRef.config_defaults(base_dir)

    def create_run_for_job(self, job_def: dg.JobDefinition, **options: Any) -> dg.DagsterRun:  # type: ignore[override]
        """Create a run as if the UI had launched it."""
        options["remote_job_origin"] = job_origin(job_def.name)
        options["asset_selection"] = options.get("asset_selection") or None  # an empty one would repeat nothing
        with stored_together(self):  # its planned assets and checks
            return super().create_run_for_job(job_def, **options)


def job_origin(job: str) -> RemoteJobOrigin:
    """Return where the UI and the daemon find a job."""
    return RemoteJobOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(CODE_LOCATION), "__repository__"), job)


def command_of(run: dg.DagsterRun) -> str | None:
    """Return the command in whose process a run works. A re-execution inherits the tag, but is the daemon's."""
    return None if run.parent_run_id else run.tags.get(COMMAND_TAG)


def dagster_home() -> Path:
    """Return the folder of Dagster's settings and history."""
    return settings.home() / "dagster"


def open_instance() -> dg.DagsterInstance:
    """Open the instance for a command, creating it if need be.

    A command's output is the terminal's, so it is not captured: Ctrl-C would interrupt the capturer too.
    """
    home = dagster_home()
    with locked(home):  # two processes that make SQLite's schema at once both crash
        ready = home / ".ready"
        if not ready.exists():  # and one that was killed while making it leaves half
            for half_made in ("history", "schedules"):
                shutil.rmtree(home / half_made, ignore_errors=True)
            if not (home / "dagster.yaml").exists():
                shutil.copyfile(Path(__file__).with_name("dagster.yaml"), home / ".draft")
                (home / ".draft").rename(home / "dagster.yaml")
        overrides: dict[str, object] = {"compute_logs": _NO_CAPTURE, "instance_class": _INSTANCE}
        if not re.search(r"(?m)^\w*storage *:", (home / "dagster.yaml").read_text()):
            overrides["event_log_storage"] = _EVENT_LOG | {"config": {"base_dir": str(home / "history/runs")}}
        reference = InstanceRef.from_dir(str(home), overrides=overrides)
        if not ready.exists():
            with flushed_at_the_end(home), dg.DagsterInstance.from_ref(reference) as new:
                _ = new.run_storage, new.event_log_storage, new.schedule_storage
            ready.touch()
        return dg.DagsterInstance.from_ref(reference)


def add_partitions(instance: dg.DagsterInstance, captures: Iterable[str], releases: Iterable[str]) -> None:
    """Give each capture and version a partition, which they lack if Dagster's history was deleted."""
    add_captures(instance, captures)
    instance.add_dynamic_partitions(RELEASES, list(releases))


def close_abandoned_runs(instance: dg.DagsterInstance, *, daemon_too: bool = False) -> None:
    """Cancel the runs whose process was killed. They would show as running for ever, and hold a place in the queue."""
    unfinished = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED))
    at_work = commands_at_work()
    for run in unfinished:
        command = command_of(run)
        started = run.status in (dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED)
        if (command and command not in at_work) or (not command and daemon_too and started):
            instance.report_run_canceled(run, "Its process was stopped. Nothing is lost: the next run carries on.")


def others_at_work(instance: dg.DagsterInstance, own_command: str | None = None, own_run: str | None = None) -> bool:
    """Return whether any command or run is under way, apart from the caller's own."""
    started = instance.get_run_ids(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]))
    return bool(set(started) - {own_run} or commands_at_work() - {own_command})
