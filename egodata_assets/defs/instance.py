"""The lasting Dagster instance in EGODATA_HOME, and the runs on it whose process is gone."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from egodata_assets.core import settings
from egodata_assets.core.workdirs import locked
from egodata_assets.defs.commands import commands_at_work

COMMAND_TAG = ".dagster/egodata_command"  # the UI hides tags with this prefix
UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]
# A worker sets these, so that a run which another one starts in its own process is known to end with it.
inherited_tags: dict[str, str] = {}
_EVENT_LOG = {"module": "egodata_assets.defs.event_log", "class": "EventLog"}
_NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}


def dagster_home() -> Path:
    return settings.home() / "dagster"


def open_instance() -> dg.DagsterInstance:
    """For commands. Their output is the terminal's, so it is not captured: Ctrl-C would interrupt the capturer too."""
    home = dagster_home()
    with locked(home):  # two processes that make SQLite's schema at once both crash
        ready = home / ".ready"
        if not ready.exists():  # and one that was killed while making it leaves half
            for half_made in ("history", "schedules"):
                shutil.rmtree(home / half_made, ignore_errors=True)
            if not (home / "dagster.yaml").exists():
                shutil.copyfile(Path(__file__).with_name("dagster.yaml"), home / ".draft")
                (home / ".draft").rename(home / "dagster.yaml")
        overrides: dict[str, object] = {"compute_logs": _NO_CAPTURE}
        if not re.search(r"(?m)^\w*storage *:", (home / "dagster.yaml").read_text()):
            overrides["event_log_storage"] = _EVENT_LOG | {"config": {"base_dir": str(home / "history/runs")}}
        instance = dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(home), overrides=overrides))
        if not ready.exists():
            _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
            ready.touch()
    return instance


def add_partitions(instance: dg.DagsterInstance, captures: Iterable[str], releases: Iterable[str]) -> None:
    """So that all that the lake holds has one, even if Dagster's history was deleted."""
    instance.add_dynamic_partitions("captures", list(captures))
    instance.add_dynamic_partitions("releases", list(releases))


def close_abandoned_runs(instance: dg.DagsterInstance, *, daemon_too: bool = False) -> None:
    """A run whose process was killed would show as running for ever, and keep its place in the queue."""
    unfinished = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED))
    at_work = commands_at_work()
    for run in unfinished:
        command = run.tags.get(COMMAND_TAG)
        started = run.status in (dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED)
        if (command and command not in at_work) or (not command and daemon_too and started):
            instance.report_run_canceled(run, "Its process was stopped. Nothing is lost: the next run carries on.")


def others_at_work(instance: dg.DagsterInstance, own_command: str | None = None, own_run: str | None = None) -> bool:
    started = instance.get_run_ids(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]))
    return bool(set(started) - {own_run} or commands_at_work() - {own_command})
