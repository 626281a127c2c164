"""Relative end-effector actions for GR00T, against a motion whose relative poses are known in closed form."""

import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import yaml

from egodata_assets.core.errors import EgodataError
from egodata_assets.release import proofs
from egodata_assets_tests import factories as make
from egodata_assets_tests.embodiment import planted

STATE, CHECKOUT = "observation.state", os.environ.get("EGODATA_GROOT")
TURN_RAD, RADIUS_M, HORIZON = 0.1, 0.5, 3
POSE = ["x", "y", "z", "roll", "pitch", "yaw"]
IN_GROOT = """
import json, runpy, sys
import numpy as np
from gr00t.data import stats
from gr00t.data.dataset.lerobot_episode_loader import LeRobotEpisodeLoader
from gr00t.data.state_action.state_action_processor import StateActionProcessor
shipped = runpy.run_path(sys.argv[1] + "/modality_config.py")
tag, config = shipped["tag"], {key: shipped["config"][key] for key in ("state", "action")}
loader = LeRobotEpisodeLoader(sys.argv[1], config)
statistics = {tag.value: loader.get_dataset_statistics()}
processor = StateActionProcessor({tag.value: config}, statistics, use_relative_action=True)
state, action = (
    {key: np.vstack(loader[0][f"{part}.{key}"])[:n] for key in config[part].modality_keys}
    for part, n in (("state", 1), ("action", 3))
)
restored = processor.unapply_action(processor.apply_action(action, tag.value, state), tag.value, state)
mean = stats.calculate_stats_for_key(sys.argv[1], tag, "end_effector")["mean"]
print(json.dumps([mean.tolist(), float(np.abs(restored["end_effector"] - action["end_effector"]).max())]))
"""


def on_a_circle(tick):
    """The tool is upside down, and points away from the middle."""
    yaw = TURN_RAD * tick
    pose = [RADIUS_M * math.cos(yaw), RADIUS_M * math.sin(yaw), 0.2, math.pi, 0, yaw]
    return dict(zip(POSE, pose, strict=True)) | {"grip": tick % 2}


def seen_from_the_tool(ticks, rotation):
    """Upside down, it sees the turn go the other way."""
    cos, sin = math.cos(TURN_RAD * ticks), math.sin(TURN_RAD * ticks)
    turn = [cos, sin, 0, -sin, cos, 0] if rotation == "rot6d" else [0, 0, -TURN_RAD * ticks]
    return [RADIUS_M * (cos - 1), -RADIUS_M * sin, 0, *turn]


def build(platform, folder, rotation="rot6d", state=None, action=None, **groot):
    euler = {"fields": POSE[3:], "convention": "euler_extrinsic_xyz", "unit": "rad"}
    pose = {"fields": [*POSE, "grip"], "rotation": euler, "rotation_as": rotation}
    meaning = {"kind": "end_effector_pose", "reference": "absolute"}
    features = {
        STATE: pose | {"stream": "state"} | (state or {}),
        "action": pose | {"stream": "actions", "meaning": meaning} | (action or {}),
    }
    groot = {"relative": ["end_effector"], "action_horizon": HORIZON} | groot
    platform.program("game", export={"features": features, "groot": groot})
    make.game_session(folder, 8, first_tick=0, action=lambda tick: {"tick": tick} | on_a_circle(tick + 1))
    make.write_rows(folder / "state.jsonl", [{"tick": tick} | on_a_circle(tick) for tick in range(8)])
    capture = platform.ingest(folder)
    assert not capture.disposition.holds, capture.reason
    return platform.export("game", formats=["groot"])


@pytest.mark.parametrize(("rotation", "name"), [("rot6d", "XYZ_ROT6D"), ("axis_angle", "XYZ_ROTVEC")])
def test_a_relative_pose_is_in_the_tools_own_frame_and_the_gripper_stays_absolute(platform, tmp_path, rotation, name):
    root = platform.folder(build(platform, tmp_path / "s", rotation)) / "groot/train"
    expected = np.array([seen_from_the_tool(n + 1, rotation) for n in range(HORIZON)])
    statistics = json.loads((root / "meta/relative_stats.json").read_text())["end_effector"]
    assert np.array([statistics["min"], statistics["max"]]) == pytest.approx(np.array([expected] * 2), abs=1e-5)
    assert [line.strip() for line in (root / "modality_config.py").read_text().splitlines() if "(rep=" in line] == [
        f"ActionConfig(rep=ActionRepresentation.RELATIVE, type=ActionType.EEF, format=ActionFormat.{name}),",
        "ActionConfig(rep=ActionRepresentation.ABSOLUTE, type=ActionType.NON_EEF, format=ActionFormat.DEFAULT),",
    ]


@pytest.mark.skipif(not CHECKOUT, reason="Isaac-GR00T is on no package index: set EGODATA_GROOT to a checkout")
@pytest.mark.parametrize("rotation", ["rot6d", "axis_angle"])
def test_isaac_groot_computes_the_same_relative_poses_and_restores_the_targets(
    platform, tmp_path, monkeypatch, rotation
):
    release = build(platform, tmp_path / "s", rotation)
    monkeypatch.setenv("EGODATA_GROOT", CHECKOUT)
    proofs.run_proofs(platform.lake, release, [proofs.ISAAC])
    checks = proofs.stored_results(platform.lake, release)[proofs.ISAAC].result.checks
    assert {each.disposition for each in checks} == {"accept"}, [each.message for each in checks]
    command = [sys.executable, "-Bc", IN_GROOT, platform.folder(release) / "groot/train"]
    mean, error = json.loads(subprocess.check_output(command, cwd=CHECKOUT).splitlines()[-1])
    assert np.array(mean) == pytest.approx(np.array([seen_from_the_tool(n + 1, rotation) for n in range(3)]), abs=1e-5)
    assert error < 1e-5 or rotation == "axis_angle"  # half a turn has two rotation vectors


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"rotation": None}, "the action's is euler_extrinsic_xyz"),
        ({"state": {"rotation_as": "axis_angle"}}, "nothing says that `observation.state` has a pose in rot6d"),
        ({"state": {"units": {"x": "mm"}}}, "in one unit"),
        ({"state": {"frame": "T_world_tool"}, "action": {"frame": "T_base_tool"}}, "the same `transform`"),
        ({"groups": {"hand": ["grip"]}, "relative": ["hand"]}, "leave that absolute"),
        ({"state": {"scale": {"r00": 2}}}, "are not a rotation in rot6d"),
    ],
)
def test_what_groot_would_silently_get_wrong_is_refused(platform, tmp_path, options, says):
    with pytest.raises(EgodataError, match=says):
        build(platform, tmp_path / "s", **options)


def test_a_retargeted_hand_has_a_pose_for_a_state_that_its_actions_can_be_relative_to(platform, tmp_path):
    path = np.array([0.45, 0, 0.2]) + np.arange(12)[:, None] * [0, 0, 0.004]
    planted.program(platform, "panda", space="end_effector", state="end_effector", rotation="rot6d")
    program = platform.home / "programs/ego.yaml"
    values = yaml.safe_load(program.read_text())
    values["export"]["groot"] = {"relative": ["end_effector"], "action_horizon": 2}
    program.write_text(yaml.safe_dump(values))
    platform.ingest(planted.take(tmp_path / "take", path, np.full(12, 0.03)))
    meta = platform.folder(platform.export(formats=["groot"])) / "groot/train/meta"
    mean = np.array(json.loads((meta / "relative_stats.json").read_text())["end_effector"]["mean"])
    assert np.linalg.norm(mean[:, :3], axis=1) == pytest.approx([0.004, 0.008], abs=5e-4)
    assert list(json.loads((meta / "modality.json").read_text())["state"]) == ["end_effector", "gripper"]
