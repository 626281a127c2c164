"""A process dies at each of its writes in turn, and the next one finishes the work."""

import shutil
import signal
import subprocess
import sys

import dagster as dg
import pytest

from egodata_assets import catalog
from egodata_assets.core.lake import open_lake
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.defs.instance import open_instance
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import folder, versions
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform

KILLED_AT = """
import importlib, itertools, os, signal, sys
from egodata_assets.cli.main import main
module, name, call = sys.argv[1:4]
module, calls = importlib.import_module(module), itertools.count(1)
real = getattr(module, name)
setattr(module, name, lambda *a: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == int(call) else real(*a))
main(sys.argv[4:])
"""
FIVE_EPISODES = [{"start_s": n / 10, "end_s": (n + 1) / 10} for n in range(5)]


def copy_before_each_write(lake, into, monkeypatch):
    """Return a list that gains a copy of the lake before each write: what a kill at that moment would leave."""
    copies = []
    for name in ("create_from", "create_folder", "delete"):

        def copy_then_write(*arguments, write=getattr(LocalStore, name)):  # noqa: B008
            copies.append(shutil.copytree(lake.store.url(), into / str(len(copies)), symlinks=True))
            return write(*arguments)

        monkeypatch.setattr(LocalStore, name, copy_then_write)
    return copies


def ingest_and_build(platform, source):
    platform.receive(source, task="Sail")
    for capture in staleness.backlog(platform.lake, user_programs()).stale:
        platform.judge(capture)
    catalog.snapshot(platform.lake)
    return platform.build("game")


def test_dying_at_any_write_shows_nothing_half_done_and_a_second_try_finishes(platform, home, tmp_path):
    source = make.game_session(tmp_path / "s", 15, episodes=FIVE_EPISODES)
    with pytest.MonkeyPatch.context() as patch:
        copies = copy_before_each_write(platform.lake, tmp_path / "copies", patch)
        expected = ingest_and_build(platform, source).result.plan.digest
    assert len(copies) > 30
    for copy in copies:
        with open_lake(str(copy)) as lake:
            assert catalog.read(lake).select("disposition", "episodes", "eligible").rows() in (
                [],
                [("accept", 5, True)],
            )
            for name in versions.names(lake):  # it died between the export and its seal
                exported = versions.load(lake, name)
                assert exported.state == versions.load_summary(lake, name).state == "unproven"
                assert all(lake.payload(exported.record, each).exists() for each in exported.record.files)
            release = ingest_and_build(Platform(lake, home), source)
            assert release.result.plan.digest == expected
            assert folder.verify(lake.store, release.folder).problems == []
            assert len(lake.store.list("raw/captures")) == len(lake.store.list("decisions/captures")) == 1


@pytest.mark.slow
def test_commands_that_are_killed_outright_finish_when_run_again(egodata, home, tmp_path):
    def killed(module, name, call, *arguments):
        command = [sys.executable, "-c", KILLED_AT, f"egodata_assets.{module}", name, str(call), *map(str, arguments)]
        assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL

    ingest = ("ingest", make.game_session(tmp_path / "s", 15, episodes=FIVE_EPISODES), "--allow", "all", "--json")
    killed("capture.clips", "histogram", 8, *ingest)
    assert [(c["disposition"], c["stale"]) for c in egodata("status", "--json").json] == [("unverified", True)]
    assert egodata(*ingest).json[0]["disposition"] == "accept"

    build = ("release", "build", "game", "1", "--json")
    killed("release.exports.shards", "pieces_of", 3, *build)
    assert not (home / "lake/export").exists()
    killed("release.proofs", "run_proofs", 1, *build)
    assert "unproven" in egodata("status").out
    release = egodata(*build).json

    assert (release["state"], len(release["episodes"])) == ("candidate", 5)
    assert list((home / "lake/tmp").iterdir()) == []
    with open_instance() as instance:
        assert {run.status for run in instance.get_runs()} == {
            dg.DagsterRunStatus.SUCCESS,
            dg.DagsterRunStatus.CANCELED,
        }
