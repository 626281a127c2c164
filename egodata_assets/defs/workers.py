"""Dagster's Celery run launcher and its workers, with what they lack for several hosts."""

import multiprocessing
import os
import socket
from typing import Any

from celery import signals
from dagster import DagsterInstance, DagsterRun, Definitions
from dagster._core.launcher import CheckRunHealthResult, LaunchRunContext, WorkerStatus
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG as TASK_TAG
from dagster_celery.tasks import create_execute_job_task

from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.base import digest_of
from egodata_assets.defs.commands import commands_at_work
from egodata_assets.defs.instance import command_of

ANSWERS_WITHIN_S = 15


def queue_name() -> str:
    """Return the queue's name: a digest of all outside the lake that a verdict depends on.

    A worker that differs in any of that gets no run.
    """
    from egodata_assets.core.lake.checksums import checksums_in
    from egodata_assets.core.models import builtin, registry
    from egodata_assets.pipeline.versions import pipeline_digest

    kinds = {builtin.FACE_MODEL: "faces", builtin.OBJECT_MODEL: "people", builtin.SPEECH_MODEL: builtin.NARRATION}
    named = {kind: registry.local_model_digest(kind) for variable, kind in kinds.items() if os.environ.get(variable)}
    files = [checksums_in(folder) for folder in (settings.programs_folder(), settings.home() / "embodiments")]
    return f"egodata-{digest_of(pipeline_digest(), files, named)[:12]}"


class Launcher(CeleryRunLauncher):
    """A Celery run launcher that picks the queue by code, programs and models, and notices a dead worker."""

    def launch_run(self, context: LaunchRunContext) -> None:
        """Send a run to the workers that have the same code, programs and models."""
        self.default_queue = queue_name()
        super().launch_run(context)

    def check_run_worker_health(self, run: DagsterRun) -> CheckRunHealthResult:
        """Ask the worker itself, since Celery says STARTED for ever of a task whose worker was killed."""
        if command := command_of(run):
            return _health(command in commands_at_work(), "Its command was stopped.")
        task = run.tags.get(TASK_TAG)
        meta = self.celery.backend.get_task_meta(task) if task else {}
        if meta.get("status") != "STARTED":
            return _health(False, "Its task has ended, or was lost.")
        worker = meta["result"]["hostname"]
        answers = self.celery.control.inspect([worker], timeout=ANSWERS_WITHIN_S).query_task(task) or {}
        return _health(task in answers.get(worker, ()), f"{worker} has stopped, or does not answer.")

    def get_run_worker_debug_info(self, run: DagsterRun, include_container_logs: bool | None = True) -> str:
        """Say which workers could take a run that nobody started."""
        return (
            f"Only a worker on the queue {queue_name()} can run it: one with the same version of egodata, programs, "
            "embodiments and models. Each worker prints its queue when it starts."
        )


def _health(is_alive: bool, otherwise: str) -> CheckRunHealthResult:
    return (
        CheckRunHealthResult(WorkerStatus.RUNNING) if is_alive else CheckRunHealthResult(WorkerStatus.FAILED, otherwise)
    )


def work(defs: Definitions, processes: int, name: str | None) -> None:
    """Take runs until this process is stopped."""
    with DagsterInstance.get() as instance:
        if not isinstance(launcher := instance.run_launcher, Launcher):
            raise EgodataError(
                f"{instance.root_directory}/dagster.yaml sends no run to workers. Use deploy/dagster.yaml."
            )
    defs.get_repository_def().load_all_definitions()  # once, before the processes are forked
    create_execute_job_task(app := launcher.celery)
    signals.task_prerun.connect(_before_a_run)
    options = [f"--queues={queue_name()}", f"--concurrency={processes}", f"--hostname={name or socket.gethostname()}"]
    app.worker_main(
        ["worker", *options, "--loglevel=WARNING", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    )


def _before_a_run(**_: Any) -> None:
    multiprocessing.current_process().daemon = False  # or the run could start no process of its own
