"""With a second core, the tables are proven beside the loaders."""

import threading

import pytest

from egodata_assets.release import proofs
from egodata_assets.release.proofs import run_in_subprocess
from egodata_assets_tests import factories as make


@pytest.mark.slow
def test_the_proofs_run_side_by_side_once_each(egodata, decode_here, home, monkeypatch, tmp_path):
    (home / "programs").mkdir(parents=True)
    (home / "programs/ego.yaml").write_text("extends: ego\nprivacy: {redact: []}\n")
    egodata("ingest", make.video(tmp_path / "take.mp4"), "--allow", "all", "--set", "task=Wave")
    both_started, started = threading.Barrier(2), []

    def run(arguments, environment):
        started.append(arguments[4:])
        both_started.wait(timeout=120)
        run_in_subprocess(arguments, environment)

    monkeypatch.setattr(proofs, "run_in_subprocess", run)
    monkeypatch.setattr(proofs, "most_processes", lambda: 2)

    release = egodata("release", "build", "ego", "1", "--json").json

    assert sorted(started) == [["croissant", "format-lerobot"], ["expectations"]]
    assert release["state"] == "candidate"
    assert {"tables", "loader"} <= {check["family"] for check in release["checks"]}
