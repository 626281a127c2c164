"""A process dies at each of its writes in turn, and the next one finishes the work."""

import itertools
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
from egodata_assets_tests.conftest import Platform

KILLED_AT = """
import importlib, itertools, os, signal, sys
from egodata_assets.cli.main import main
module, name, call = sys.argv[1:4]
module, calls = importlib.import_module(module), itertools.count(1)
real = getattr(module, name)
setattr(module, name, lambda *a: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == int(call) else real(*a))
main(sys.argv[4:])
"""
FIVE_EPISODES = [{"start_s": n / 5, "end_s": (n + 1) / 5} for n in range(5)]


class Died(BaseException):
    pass


def dying_at(write, monkeypatch):
    writes = itertools.count()
    for name in ("create_from", "create_folder", "delete"):
        real = getattr(LocalStore, name)

        def counted(*arguments, real=real):
            if next(writes) >= write:
                raise Died
            return real(*arguments)

        monkeypatch.setattr(LocalStore, name, counted)


def ingest_and_build(platform, source):
    platform.receive(source, task="Sail")
    for capture in staleness.backlog(platform.lake, user_programs()).stale:
        platform.judge(capture)
    catalog.snapshot(platform.lake)
    return platform.build("game")


@pytest.mark.slow
def test_dying_at_any_write_shows_nothing_half_done_and_a_second_try_finishes(platform, home, tmp_path):
    source = make.game_session(tmp_path / "s", episodes=FIVE_EPISODES)
    expected = ingest_and_build(platform, source).result.plan.digest
    for write in itertools.count():
        with open_lake(str(tmp_path / f"lake-{write}")) as lake, pytest.MonkeyPatch.context() as patch:
            dying_at(write, patch)
            try:
                ingest_and_build(Platform(lake, home), source)
                break
            except Died:
                pass
        with open_lake(str(tmp_path / f"lake-{write}")) as lake:
            assert catalog.read(lake).select("disposition", "episodes", "eligible").rows() in (
                [],
                [("accept", 5, True)],
            )
            for name in versions.names(lake):  # it died between the export and its seal
                exported = versions.load(lake, name)
                assert exported.state == versions.glance(lake, name).state == "unproven"
                assert all(lake.payload(exported.record, each).exists() for each in exported.record.files)
            release = ingest_and_build(Platform(lake, home), source)
            assert release.result.plan.digest == expected
            assert folder.verify(lake.store, release.folder).problems == []
            assert len(lake.store.list("raw/captures")) == len(lake.store.list("decisions/captures")) == 1
    assert write > 30


@pytest.mark.slow
def test_commands_that_are_killed_outright_finish_when_run_again(egodata, home, tmp_path):
    def killed(module, name, call, *arguments):
        command = [sys.executable, "-c", KILLED_AT, f"egodata_assets.{module}", name, str(call), *map(str, arguments)]
        assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL

    ingest = ("ingest", make.game_session(tmp_path / "s", episodes=FIVE_EPISODES), "--allow", "all", "--json")
    killed("capture.clips", "_histogram", 15, *ingest)
    assert [(c["disposition"], c["stale"]) for c in egodata("status", "--json").json] == [("unverified", True)]
    assert egodata(*ingest).json[0]["disposition"] == "accept"

    build = ("release", "build", "game", "1", "--json")
    killed("release.exports.shards", "pieces_of", 3, *build)
    assert not (home / "lake/export").exists()
    killed("release.proofs", "examine", 1, *build)
    assert "unproven" in egodata("status").out
    release = egodata(*build).json

    assert (release["state"], len(release["episodes"])) == ("candidate", 5)
    assert list((home / "lake/tmp").iterdir()) == []
    with open_instance() as instance:
        assert {run.status for run in instance.get_runs()} == {
            dg.DagsterRunStatus.SUCCESS,
            dg.DagsterRunStatus.CANCELED,
        }
