import re
from dataclasses import replace
from pathlib import Path

import egodata_assets
from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Disposition
from egodata_assets.gates import files
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.review.decisions import quarantines
from egodata_assets.stages import STAGES
from egodata_assets.stages.clips import clips
from egodata_assets.stages.privacy import privacy
from egodata_assets.stages.raw_captures import raw_captures
from egodata_assets.stages.retargeting import retargeting
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import stale


def written(lake, capture):
    return set(lake.store.folders(f"working/{capture}"))


def test_each_stage_comes_after_its_inputs():
    assert all(STAGES.index(earlier) < STAGES.index(stage) for stage in STAGES for earlier in stage.inputs)


def test_every_key_of_a_program_that_stages_and_gates_read_is_declared():
    root = Path(egodata_assets.__file__).parent
    sources = (path for name in ("analyzers", "capture", "gates", "stages") for path in (root / name).rglob("*.py"))
    read = {name for path in sources for name in re.findall(r"program\.(\w+)", path.read_text())}
    assert read - {"rights_for", "name"} <= {key for stage in STAGES for key in stage.settings}
    assert {key for stage in STAGES for key in stage.settings} <= Program.model_fields.keys()


def test_a_stage_does_only_its_own_work_and_that_of_its_inputs(platform, lake, tmp_path, with_models):
    capture = platform.receive(make.video(tmp_path / "a.mp4", 8))
    run = CaptureRun(lake, user_programs(), capture)

    assert run.checks(raw_captures)
    assert (run.completed, written(lake, capture)) == ([raw_captures], set())
    run.result(privacy)
    before = written(lake, capture)
    assert "find_faces" in before
    run.result(clips)
    assert written(lake, capture) - before == {"clip", "recheck_faces"} <= clips.outputs.keys()


def test_a_key_that_only_releases_read_makes_nothing_stale(platform, lake, tmp_path):
    capture = platform.ingest(make.video(tmp_path / "a.mp4", 8)).id

    platform.program(license="CC-BY-4.0", split={"hold_out": ["environment"]})
    assert stale(lake) == []
    platform.program(required_metadata=["task"])
    assert stale(lake) == [capture]


def test_a_new_version_of_an_output_that_a_capture_lacks_leaves_it_fresh(platform, lake, tmp_path, monkeypatch):
    platform.ingest(make.video(tmp_path / "a.mp4", 8))
    monkeypatch.setitem(retargeting.outputs, "retargeting", 99)
    assert stale(lake) == []


def test_a_reviewers_decision_outlasts_a_rewording_and_no_other_change(platform, tmp_path, monkeypatch):
    def gate_says(message, version):
        gate = replace(
            files.GATES.declared[0],
            name="odd",
            version=version,
            otherwise=Disposition.QUARANTINE,
            observe=lambda _: [files.Finding(False, message)],
        )
        monkeypatch.setattr(files.GATES, "declared", [gate])
        return platform.judge(capture)

    capture = platform.receive(make.video(tmp_path / "a.mp4", 8))
    (digest,) = quarantines(gate_says("It is odd.", 1))
    platform.desk(capture).settle(digest, Disposition.ACCEPT)

    assert gate_says("The picture is odd.", 2).reason is None
    assert gate_says("The picture is odd.", 2).reason is None
    assert gate_says("The sound is odd.", 2).disposition == "quarantine"
