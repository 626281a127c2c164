"""Batches on several cores, and files that crash or hang a reader."""

import json
import os
import signal
import subprocess
import sys

import pytest

from egodata_assets.capture.ingest import inbox
from egodata_assets.cli import parallel
from egodata_assets.cli.editor import editor
from egodata_assets.core.subprocesses import ProcessDiedError, Subprocess
from egodata_assets.defs import ingest_jobs, partitions
from egodata_assets.defs.instance import open_instance
from egodata_assets_tests import factories as make
from egodata_assets_tests.defs.running import age

FRAGILE = """
import ctypes, os, pathlib, signal
from egodata_assets.core.records.streams import Reading
from egodata_assets.sources.readers import video
from egodata_assets.sources.readers.base import Dataset, Reader

def read(path, into):
    (into / "half.parquet").touch()
    killed = pathlib.Path(os.environ["EGODATA_HOME"], "killed")
    if path.read_bytes() == b"crash":
        ctypes.string_at(0)
    while path.read_bytes() == b"hang":
        sum(range(10**12))  # which never lets another thread or a handler run
    if not killed.exists():
        killed.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return video.read(path, into)

def list_parts(names, fetch):
    if fetch(*names).read_bytes() == b"crash":
        ctypes.string_at(0)
    return Dataset([], [])

READER = Reader("fragile", 1, (".fragile",), read, video.frames, list_parts=list_parts)
"""


def test_a_file_that_crashes_or_hangs_its_reader_is_held_and_a_kill_is_not_its_fault(tmp_path, monkeypatch):
    def egodata(*arguments):
        command = [sys.executable, "-m", "egodata_assets.cli.main", *arguments, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    (tmp_path / "site/extra-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "site/extra-1.dist-info/entry_points.txt").write_text("[egodata.readers]\nfragile = extra:READER\n")
    (tmp_path / "site/extra.py").write_text(FRAGILE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("EGODATA_HANG_S", "2")
    make.video(tmp_path / "in/sound.mp4").rename(tmp_path / "in/sound.fragile")
    for name in ("crash", "hang"):
        (tmp_path / f"in/{name}.fragile").write_text(name)

    crash, hang, sound = egodata("ingest", tmp_path / "in")

    assert [each["disposition"] for each in (crash, hang, sound)] == ["quarantine", "quarantine", "accept"]
    assert "crash.fragile: it crashes the fragile reader, twice in a row (segmentation fault)" in crash["reason"]
    assert "hang.fragile: it hangs the fragile reader" in hang["reason"]
    assert egodata("run") == []


def test_a_child_raises_what_its_function_did_and_is_started_again_after_a_deadlock():
    child = Subprocess()
    first = child.call(os.getpid)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        child.call(os.stat, "/nowhere")
    assert child.call(os.getpid) == first
    with pytest.raises(ProcessDiedError) as died:
        child.call(signal.pause, timeout_s=(0.05, 0.05))
    assert (died.value.has_hung, child.call(os.getpid) == first) == (True, False)
    child.stop()


def test_a_long_batch_is_shared_out_among_processes(egodata, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_CORES", "2")
    monkeypatch.setattr(parallel, "WORTH_A_WORKER_S", 0.001)
    monkeypatch.setattr(partitions, "MAX_CAPTURES_PER_RUN", 1)
    judged_here, run_here = [], ingest_jobs.run_here
    monkeypatch.setattr(ingest_jobs, "run_here", lambda *given: judged_here.extend(given[2]) or run_here(*given))
    for number in range(4):
        make.video(tmp_path / f"in/{number}.mp4", 10, first=100 * number)
    make.truncate(tmp_path / "in/2.mp4")

    found = egodata("ingest", tmp_path / "in", "--json").json

    assert [each["disposition"] for each in found] == ["accept", "accept", "repeat", "accept"]
    with open_instance() as instance:
        runs = [run for run in instance.get_runs() if run.job_name == "process_capture"]
    assert [run.is_success for run in runs] == [True] * 4
    assert 0 < len(judged_here) < 4
    assert os.environ["EGODATA_CORES"] == "2"


def test_the_runner_for_edits_gives_a_new_capture_a_run_and_a_judged_one_none(platform):
    make.with_manifest(make.video(platform.home / "lake/inbox/new/take.mp4", 10).parent, id="k1")
    age(platform.home / "lake/inbox", 10)
    (arrival,) = inbox.scan_inbox(platform.lake).ready
    inbox.take(platform.lake, arrival)

    for _ in range(2):
        with editor(None) as runner, open_instance() as instance:
            runner.process(["k1"])
            assert [run.is_success for run in instance.get_runs() if run.job_name == "process_capture"] == [True]
