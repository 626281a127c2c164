"""`check` finds what ingest holds, and what a LeRobot loader would trip over, without a lake."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from benchmarks.checkers import planting
from egodata_assets.capture.ingest import discover
from egodata_assets.curation.demonstrations import Demonstration
from egodata_assets.operations.check.comparisons import _other_units
from egodata_assets.operations.check.lerobot_audit import LeRobotAudit
from egodata_assets.operations.check.wording import DATASET_WORDING, GATE_WORDING
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.stages import all_gates
from egodata_assets_tests.judging import run_gates
from egodata_assets_tests.servers import ROOT

PLANTED = {
    1: (planting.spike_in_the_action, "joint_jumps"),
    2: (planting.action_copies_the_state, "action_copies_state"),
    3: (planting.frozen_video, "frozen_picture"),
    4: (planting.missing_video, "expected_files"),
}


def written(samples, folder, count, faults, **options):
    return planting.write_dataset(samples / "robot/g1_bottle_40", folder, count, faults, **options)


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


@pytest.fixture(scope="module")
def checked(samples, tmp_path_factory):
    """One run of the command on a read-only dataset, in a process that reports every import of all its workers."""
    folder = tmp_path_factory.mktemp("checked")
    dataset = written(samples, folder / "beside/g1", 5, {index: plant for index, (plant, _) in PLANTED.items()})
    for path in listing(folder / "beside"):
        path.chmod(0o555)
    (scratch := folder / "tmp").mkdir()
    before = listing(folder / "beside")
    settings = {name: value for name, value in os.environ.items() if not name.startswith("EGODATA_")}
    settings |= {"PYTHONPROFILEIMPORTTIME": "1", "TMPDIR": str(scratch), "EGODATA_CORES": "1"}
    command = [sys.executable, "-m", "egodata_assets.cli.main", "check", "g1", "--json"]
    ran = subprocess.run(command, cwd=dataset.parent, env=settings, capture_output=True, text=True, check=False)
    yield dataset, ran, before, scratch
    for path in before:
        path.chmod(0o755)


def test_a_fault_makes_it_exit_with_1_and_is_placed_in_time(checked):
    dataset, ran, _, _ = checked
    (jumps,) = [fault for fault in json.loads(ran.stdout)["faults"] if fault["code"] == "joint_jumps"]
    action = pl.read_parquet(dataset / "data/chunk-000/episode_000001.parquet")["action"]
    planted_s = (action.list.get(planting.ELBOW).diff().arg_max()) / planting.FPS
    assert ran.returncode == 1
    assert jumps["occurrences"][0]["stretches"][0]["start_s"] == pytest.approx(planted_s, abs=0.001)


def test_its_faults_are_what_ingest_holds(checked, platform):
    dataset, ran, _, _ = checked
    faults = {(int(name[-6:]), f["code"]) for f in json.loads(ran.stdout)["faults"] for name in f["episodes"]}
    states = (
        run_gates(CaptureRun(platform.lake, user_programs(), capture)) for capture in platform.receive_all(dataset)
    )
    held = {(index, check.name) for index, state in enumerate(states) for check in state.checks if check.holds}
    assert faults == held >= {(index, code) for index, (_, code) in PLANTED.items()}
    assert 0 not in dict(faults)


def test_it_leaves_nothing_beside_the_source_in_the_current_folder_or_in_the_temporary_one(checked):
    dataset, _, before, scratch = checked
    assert listing(dataset.parent) == before
    assert list(scratch.iterdir()) == []


def test_it_imports_neither_dagster_nor_pytorch(checked):
    imported = set(re.findall(r"^import time:.*\| +(\w+)", checked[1].stderr, re.MULTILINE))
    assert {"av", "cv2"} <= imported  # only a worker imports the second
    assert not {"dagster", "torch"} & imported


def test_each_code_is_printed_once_and_an_ignored_fault_only_warns(samples, tmp_path, egodata):
    faults = dict.fromkeys(range(3), planting.wrong_length)
    faults[3] = planting.action_is_the_next_state
    faults[4] = planting.degrees_among_radians
    faults[5] = planting.copy_of_another_episode
    dataset = written(samples, tmp_path / "g1", 6, faults, has_video=False)
    ignored = ("--ignore", "episode_lengths", "--ignore", "mixed_actions", "--ignore", "mixed_units")

    printed = egodata("check", dataset, *ignored).out

    assert "WARNING  episode_lengths  (3 episodes)" in printed
    assert "episode 3: The action is a copy of the state of the next step" in printed
    assert re.search(r"episode 4: The values of its state are [4-6]\d times", printed)
    assert "episode 5: It repeats episode 0: 100% of the same actions." in printed
    assert "PASSED" in printed


def test_an_unknown_code_cannot_be_ignored(samples, egodata):
    assert "`joint_jumps`" in egodata("check", samples, "--ignore", "joint_jump", status=2).err


def audited(dataset, tmp_path):
    arrival = discover.find(str(dataset), str(tmp_path / "lake")).arrivals[0]
    problems = LeRobotAudit(arrival, "", tmp_path).problems()
    return {(problem.code, problem.is_fault, problem.occurrences[0].episode) for problem in problems}


@pytest.mark.parametrize(
    ("plant", "code", "is_fault"),
    [
        (planting.wrong_length, "episode_lengths", True),
        (planting.stale_statistics, "stale_statistics", True),
        (planting.gap_in_the_frame_index, "row_indices", True),
        (planting.timestamps_run_backwards, "timestamp_grid", True),
        (planting.jittering_timestamps, "timestamp_grid", False),
        (planting.missing_table, "expected_files", True),
    ],
)
def test_wrong_metadata_is_found_in_its_episode_alone(samples, tmp_path, plant, code, is_fault):
    dataset = written(samples, tmp_path / "g1", 3, {1: plant}, has_video=False)
    assert audited(dataset, tmp_path) == {(code, is_fault, "episode-000001")}


def test_a_wrong_total_is_a_fault_of_the_dataset(samples, tmp_path):
    dataset = written(samples, tmp_path / "g1", 2, {}, has_video=False)
    info = json.loads((dataset / "meta/info.json").read_text())
    (dataset / "meta/info.json").write_text(json.dumps(info | {"total_frames": info["total_frames"] - 1}))
    assert audited(dataset, tmp_path) == {("dataset_totals", True, None)}


@pytest.mark.parametrize("name", ["g1_bottle_40", "groot_v20", "lerobot_v30_frozen_joints"])
def test_the_metadata_of_a_real_dataset_has_no_fault(samples, tmp_path, name):
    assert [found for found in audited(samples / "robot" / name, tmp_path) if found[1]] == []


def test_each_code_is_a_gate_or_is_in_the_docs():
    assert GATE_WORDING.keys() <= {gate.name for gate in all_gates()}
    assert [
        code for code in DATASET_WORDING if f"`{code}`" not in (ROOT / "docs/reference/check-codes.md").read_text()
    ] == []


def test_a_gripper_in_its_own_units_is_no_other_unit_however_long_it_is_open():
    def episode(name, open_steps, arm_scale=1):
        arm = np.linspace([0.3, -1, 0.5, 1.2, 0.1], [0.6, -0.4, 1, 0.8, 0.3], 100) * arm_scale
        rows = np.column_stack([arm, 100 * (np.arange(100) < open_steps)]).astype(np.float32)
        return Demonstration(name, name, None, None, 10, 0, rows, rows, np.ones(100, bool))

    for usual in (30, 70):
        sound = [episode(str(number), steps) for number, steps in enumerate((usual, usual, usual, 100 - usual, 0))]
        problems = _other_units([*sound, episode("degrees", usual, 57.3), episode("small", usual, 1 / 57.3)])
        assert {name for problem in problems for name in problem.episodes} == {"degrees", "small"}
