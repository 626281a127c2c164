"""Runs the Dagster jobs in this process and its workers, on the lasting instance, so that every run shows in the UI."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from functools import cache, partial
from typing import Any, NoReturn, TextIO, cast

import dagster as dg

from egodata_assets.cli.output import Output
from egodata_assets.cli.parallel import parallel_map
from egodata_assets.core import progress
from egodata_assets.core.errors import CannotStoreError, EgodataError, counted
from egodata_assets.core.lake import open_lake
from egodata_assets.core.machine import writing_to
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.definitions import defs
from egodata_assets.defs import graph, history, jobs, labels, services
from egodata_assets.defs import instance as lasting
from egodata_assets.defs.commands import command_at_work
from egodata_assets.maintenance.erasure.scope import Scope
from egodata_assets.release import withdrawals
from egodata_assets.release.versions import ReleaseName

_EVENT_LOG_ERROR = "Exception while writing logger call to event log"


class Launcher:
    def __init__(self, instance: dg.DagsterInstance, command: str, out: Output) -> None:
        self._instance, self._command, self._out = instance, command, out
        self.failed: list[str] = []  # captures whose run broke

    def process(self, ids: Sequence[str], *, updates_catalog: bool = True) -> None:
        """One capture's broken run does not stop the others."""
        if not ids:
            return
        with progress.task(f"Judging {counted(len(ids), 'capture')}", len(ids)) as advance:
            for capture, outcome in parallel_map(ids, self._judge, partial(_judge_apart, self._command)):
                if error := outcome.exception():
                    # A full disk is not this capture's fault, and would be every other's too.
                    if isinstance(error, CannotStoreError) or os.environ.get("EGODATA_DEBUG"):
                        raise error
                    self._out.error(error, about=f"{capture}: ")
                    self.failed.append(capture)
                advance(1)
        if updates_catalog:
            with open_lake() as lake:
                copies = withdrawals.tie_copies(lake)
            self.process(copies, updates_catalog=False)
            self.update_catalog()

    def _judge(self, capture: str) -> None:
        _run_job(graph.process_capture.name, self._instance, self._command, capture)

    def update_catalog(self) -> None:
        self._run(graph.update_catalog.name)

    def backfill(self, guideline: Guideline, ids: Sequence[str]) -> str | None:
        """Waits for the daemon to run it, and gives its id. With no daemon, or one that stops, it does nothing more."""
        backfill = labels.launch_backfill(self._instance, guideline, ids) if ids else None
        with progress.task(f"Backfilling {counted(len(ids), 'capture')}", None):
            while backfill and labels.is_under_way(self._instance, backfill):
                time.sleep(0.5)
        return backfill

    def amend(self, config: Mapping[str, Any]) -> jobs.Amended:
        result = self._run(jobs.amend_captures.name, ops={jobs.record_amendment.name: config})
        answer: jobs.Amended = result.output_for_node(jobs.record_amendment.name)
        return answer

    def build(self, name: ReleaseName, options: Mapping[str, Any]) -> None:
        """`options` are the keys of the asset's configuration."""
        self._run(graph.materialize_release.name, str(name), {"build": options})

    def approve(self, name: ReleaseName, by: str, waive: Sequence[str], why: str | None) -> None:
        self._run(
            graph.materialize_approval.name, str(name), {"releases": {"by": by, "waive": list(waive), "why": why}}
        )

    def reject(self, name: ReleaseName, by: str, why: str) -> None:
        config = {"program": name.program, "version": name.version, "by": by, "why": why}
        self._run(jobs.reject_release.name, ops={jobs.reject_version.name: config})

    def refuse_if_others_work(self) -> None:
        if lasting.others_at_work(self._instance, own_command=self._command):
            raise EgodataError("Other runs are under way, and could write what this removes. Try again when they end.")

    def forget(self, scope: Scope) -> None:
        history.forget(self._instance, scope)

    def _run(
        self, job: str, partition: str | None = None, ops: Mapping[str, Any] | None = None
    ) -> dg.ExecuteInProcessResult:
        return _run_job(job, self._instance, self._command, partition, ops)


class _WithoutEventLogErrors:
    """Standard error, less the SQL that Dagster prints for each event that it cannot store, before it raises."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith(_EVENT_LOG_ERROR) else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _run_job(
    job: str, instance: dg.DagsterInstance, command: str, partition: str | None, ops: Mapping[str, Any] | None = None
) -> dg.ExecuteInProcessResult:
    with writing_to(), redirect_stderr(cast("TextIO", _WithoutEventLogErrors(sys.stderr))):
        return graph.run_here(defs.resolve_job_def(job), instance, partition, ops, {lasting.COMMAND_TAG: command})


_own_instance = cache(lasting.open_instance)


def _judge_apart(command: str, capture: str) -> None:
    _run_job(graph.process_capture.name, _own_instance(), command, capture)


@contextmanager
def launcher(out: Output) -> Iterator[Launcher]:
    with command_at_work() as command, lasting.open_instance() as instance:
        lasting.close_abandoned_runs(instance)
        yield Launcher(instance, command, out)


def serve_ui(port: int, capture_ids: Sequence[str], releases: Sequence[ReleaseName]) -> NoReturn:
    """Become `dagster dev`, with a partition for all that the lake holds, even if Dagster's history was deleted."""
    with lasting.open_instance() as instance:
        lasting.close_abandoned_runs(instance, daemon_too=True)
        lasting.add_partitions(instance, capture_ids, map(str, releases))
    services.enter_dagster_home()
    options = ["--module-name", "egodata_assets.definitions", "--host", "127.0.0.1", "--port", str(port)]
    options += ["--log-level", "warning", "--code-server-log-level", "warning"]  # or each idle tick prints two lines
    os.execv(sys.executable, [sys.executable, "-W", "ignore:Function `dev_command`", "-m", "dagster", "dev", *options])
