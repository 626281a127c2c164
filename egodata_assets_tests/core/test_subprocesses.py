"""The child process in which files are read: its progress, and how it ends."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from egodata_assets.cli import parallel
from egodata_assets.core import progress
from egodata_assets.core.subprocesses import ProcessDiedError, Subprocess

WAITING_PARENT = """
import signal, sys
from contextlib import nullcontext
from egodata_assets.core import progress
from egodata_assets.core.subprocesses import Subprocess

def wait():
    with progress.task("waiting", None):
        signal.pause()

signal.signal(signal.SIGINT, signal.default_int_handler)
child = Subprocess()
if sys.argv[1] == "forked":
    child.fork()
try:
    with progress.watched_by(lambda label, total: nullcontext(print(label, flush=True))):
        child.call(wait)
except KeyboardInterrupt:
    print("stopped")
"""
AS_A_DAGSTER_RUN = """
import multiprocessing, os
from egodata_assets.core.subprocesses import Subprocess

child = Subprocess()
run = multiprocessing.get_context("fork").Process(target=child.call, args=(os.getpid,))
run.start()
run.join()
raise SystemExit(run.exitcode)
"""


def test_a_childs_tasks_are_shown_and_closed_even_if_it_dies():
    def work():
        from egodata_assets.core import progress

        with progress.task("file", 2):
            with progress.task("track", 1):
                pass
            os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def watch(label, total):
        shown.append((label, total))
        try:
            yield lambda amount: None
        finally:
            shown.append(label)

    shown = []
    with progress.watched_by(watch), pytest.raises(ProcessDiedError, match="killed"):
        Subprocess().call(work)
    assert shown == [("file", 2), ("track", 1), "track", "file"]


@pytest.mark.parametrize(("sent", "says"), [(signal.SIGINT, "stopped\n"), (signal.SIGKILL, "")])
@pytest.mark.parametrize("start", ["spawned", "forked"])
def test_a_child_ends_silently_with_its_parent(tmp_path, sent, says, start):
    (tmp_path / "signal.py").write_text("raise SystemExit('imported from the current folder')")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", "-c", WAITING_PARENT, start], cwd=tmp_path, **pipes) as parent:
        assert parent.stdout.readline() == "waiting\n"
        parent.send_signal(sent)
        assert parent.communicate(timeout=60) == (says, "")  # the child holds standard error open while it lives


def test_a_multiprocessing_child_does_not_wait_for_its_own_child_at_its_end():
    assert subprocess.run([sys.executable, "-c", AS_A_DAGSTER_RUN], timeout=60).returncode == 0


def test_a_worker_that_dies_fails_only_its_own_item(monkeypatch):
    def in_process(item):
        while item and {*psutil.Process().children()} <= before:  # until the worker has taken the other item
            time.sleep(0.01)
        return item

    monkeypatch.setenv("EGODATA_CORES", "2")
    monkeypatch.setattr(parallel, "WORTH_A_WORKER_S", 1e-12)
    before = {*psutil.Process().children()}

    outcomes = dict(parallel.parallel_map(range(3), in_process, os._exit))

    failed = {item: outcome.exception().status for item, outcome in outcomes.items() if outcome.exception()}
    assert (sorted(outcomes), outcomes[0].result()) == ([0, 1, 2], 0)
    assert failed in ({1: 1}, {2: 2})
