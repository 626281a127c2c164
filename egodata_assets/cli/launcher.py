"""Runs the Dagster jobs in this process and its workers, on the lasting instance, so that every run shows in the UI."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NoReturn, TextIO, cast

import dagster as dg

from egodata_assets.cli.parallel import parallel_map
from egodata_assets.core import progress, settings
from egodata_assets.core.errors import CannotStoreError, EgodataError, counted, explain
from egodata_assets.core.lake import open_lake
from egodata_assets.core.machine import writing_to
from egodata_assets.core.runtime import keep_arrow_from_importing_pandas
from egodata_assets.defs import ingest_jobs, services
from egodata_assets.defs import instance as lasting
from egodata_assets.defs.captures import JUDGING, CapturesFailedError
from egodata_assets.defs.commands import command_at_work
from egodata_assets.defs.partitions import add_captures, plan_batches, source_sizes
from egodata_assets.operations.processing import Reporter, originals_and_derivatives, pending_among, stale_among
from egodata_assets.release import withdrawals
from egodata_assets.release.versions import ReleaseName

if TYPE_CHECKING:
    from egodata_assets.labels.guidelines import Impact
    from egodata_assets.maintenance.erasure.scope import Scope
    from egodata_assets.operations.releases import BuildOptions

_EVENT_LOG_ERROR = "Exception while writing logger call to event log"


class Launcher:
    """A command's way to run Dagster's jobs."""

    def __init__(self, instance: dg.DagsterInstance, command: str, out: Reporter) -> None:
        self._instance, self._command, self._out = instance, command, out
        self.failed: list[str] = []  # the captures that could not be processed

    def process(self, ids: Sequence[str], *, updates_catalog: bool = True) -> None:
        """Process captures in batches, on as many cores as pay. One that fails is reported, and stops no other."""
        if not ids:
            return
        in_process = partial(_process_batch, self._command, self._instance)
        in_worker = partial(_process_batch, self._command, None)
        with _judging(ids):
            for batch, outcome in parallel_map(self._plan(ids), in_process, in_worker):
                for capture, cause in _failures(batch, outcome).items():
                    self._out.error(EgodataError(cause), about=f"{capture}: ")
                    self.failed.append(capture)
        if updates_catalog:
            with open_lake() as lake:
                copies = withdrawals.propagate_restrictions(lake)
            self.process(copies, updates_catalog=False)
            self.update_catalog()

    def process_edited(self, ids: Sequence[str]) -> None:
        """Process captures that were just edited, in one run however many they are."""
        if not ids:
            return
        with _judging(ids), suppress(CapturesFailedError):
            self._run("apply_edits")
        with open_lake() as lake:
            # Whatever failed is tried again, and reported, by itself.
            left = [*pending_among(lake, ids), *withdrawals.propagate_restrictions(lake)]
        self.process(list(dict.fromkeys(left)), updates_catalog=False)
        self.update_catalog()

    def update_catalog(self) -> None:
        """Fold what has changed into the catalog."""
        self._run(ingest_jobs.update_catalog.name)

    def backfill(self, impact: "Impact") -> str | None:
        """Have the daemon migrate a guideline's captures, and wait for it. Return the backfill's id, if one started."""
        from egodata_assets.defs import labels

        backfill = labels.launch_backfill(self._instance, impact.guideline, impact.captures)
        with progress.task(f"Backfilling {counted(len(impact.captures), 'capture')}", None):
            while backfill and labels.is_under_way(self._instance, backfill):
                time.sleep(0.5)
        return backfill

    def build(self, name: ReleaseName, options: "BuildOptions") -> None:
        """Export and prove a version. The options may name people, so Dagster gets only their handle in the lake."""
        with open_lake() as lake:
            options.start(lake, name)  # so that options which are refused leave nothing behind
            handle = options.save(lake)
        self._run("materialize_release", [str(name)], {"build": {"saved_options": handle}})

    def show_approval(self, name: ReleaseName) -> None:
        """Show in Dagster that a version is approved."""
        self._run("materialize_approval", [str(name)])

    def refuse_if_others_work(self) -> None:
        """Raise if another command or run is under way."""
        if lasting.others_at_work(self._instance, own_command=self._command):
            raise EgodataError("Other runs are under way, and could write what this removes. Try again when they end.")

    def forget(self, scope: "Scope") -> None:
        """Remove all that an erasure covers from Dagster's history."""
        from egodata_assets.defs import history

        history.forget(self._instance, scope)

    def _plan(self, ids: Sequence[str]) -> list[list[str]]:
        """Batch the captures. Those that were made from others among them come last, one at a time."""
        if len(ids) == 1:
            return [list(ids)]
        with open_lake() as lake:
            (originals, derived), cores = originals_and_derivatives(lake, ids), settings.cores()
            sizes = source_sizes(lake, originals) if cores > 1 else {}
        add_captures(self._instance, originals)  # in this order
        batches = plan_batches(originals, lambda capture: sizes.get(capture, 0), cores)
        return [*batches, *([capture] for capture in derived)]

    def _run(self, job: str, partitions: Sequence[str] = (), ops: Mapping[str, Any] | None = None) -> None:
        _run_job(job, self._instance, self._command, partitions, ops)


class _WithoutEventLogErrors:
    """Standard error, less the SQL that Dagster prints for each event that it cannot store, before it raises."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        """Pass the text on, unless it is one of those errors."""
        return len(text) if text.startswith(_EVENT_LOG_ERROR) else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _judging(ids: Sequence[str]) -> AbstractContextManager[None]:
    """Show one bar for all runs and workers, which moves with each capture."""
    return progress.task_in_parts(f"Judging {counted(len(ids), 'capture')}", len(ids), JUDGING)


def _job_named(name: str) -> dg.JobDefinition:
    if name in (ingest_jobs.process_capture.name, ingest_jobs.update_catalog.name):
        return ingest_jobs.ingest_defs.resolve_job_def(name)
    from egodata_assets.definitions import defs

    return defs.resolve_job_def(name)


def _run_job(
    job: str,
    instance: dg.DagsterInstance,
    command: str,
    partitions: Sequence[str],
    ops: Mapping[str, Any] | None = None,
) -> None:
    with writing_to(), redirect_stderr(cast("TextIO", _WithoutEventLogErrors(sys.stderr))):
        ingest_jobs.run_here(_job_named(job), instance, partitions, ops, {lasting.COMMAND_TAG: command})


@cache
def _own_instance() -> dg.DagsterInstance:
    keep_arrow_from_importing_pandas()
    return lasting.open_instance()


def _process_batch(command: str, instance: dg.DagsterInstance | None, batch: Sequence[str]) -> dict[str, str]:
    """Return why each capture failed, of those that did. A worker has no `instance`, and opens its own."""
    try:
        _run_job(ingest_jobs.process_capture.name, instance or _own_instance(), command, batch)
    except CapturesFailedError as failure:
        if os.environ.get("EGODATA_DEBUG"):
            raise next(iter(failure.errors.values())) from None
        return {capture: explain(error) for capture, error in failure.errors.items()}
    return {}


def _failures(batch: Sequence[str], outcome: Future[dict[str, str]]) -> dict[str, str]:
    if not (error := outcome.exception()):
        return outcome.result()
    if isinstance(error, CannotStoreError) or os.environ.get("EGODATA_DEBUG"):  # a full disk would fail every batch
        raise error
    with open_lake() as lake:  # the whole run broke, as when its worker was killed
        return dict.fromkeys(stale_among(lake, batch) or batch, explain(error))


@contextmanager
def launcher(out: Reporter) -> Iterator[Launcher]:
    """Open Dagster's instance for a command. The sensors leave pending captures to it until it ends."""
    with command_at_work() as command, lasting.open_instance() as instance:
        lasting.close_abandoned_runs(instance)
        yield Launcher(instance, command, out)


def serve_ui(port: int, capture_ids: Sequence[str], releases: Sequence[ReleaseName]) -> NoReturn:
    """Become `dagster dev`, with a partition for all that the lake holds, even if Dagster's history was deleted."""
    with lasting.open_instance() as instance:
        lasting.close_abandoned_runs(instance, daemon_too=True)
        lasting.add_partitions(instance, capture_ids, map(str, releases))
    services.enter_dagster_home()
    options = ["--module-name", lasting.CODE_LOCATION, "--host", "127.0.0.1", "--port", str(port)]
    options += ["--log-level", "warning", "--code-server-log-level", "warning"]  # or each idle tick prints two lines
    os.execv(sys.executable, [sys.executable, "-W", "ignore:Function `dev_command`", "-m", "dagster", "dev", *options])
