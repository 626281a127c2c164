"""A hand's motion as a robot's actions, against a planted path and kinematics of the tests' own."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
import yaml
from scipy.spatial.transform import Rotation

from egodata_assets.core.errors import BadDataError, EgodataError
from egodata_assets.core.robots.model import load_robot
from egodata_assets_tests import factories as make
from egodata_assets_tests.embodiment import planted
from egodata_assets_tests.embodiment.planted import ARMS, STEPS
from egodata_assets_tests.test_docs import example

FLAGS = ("solver_failure", "joint_limit", "collision", "velocity", "clipping", "lost_tracking", "uncertain_contact")


def steps_of(platform, state):
    record = json.loads(platform.lake.store.read(state.records["retargeting"]))
    assert not record["result"]["fault"], record["result"]["fault"]
    return pl.read_parquet(platform.lake.store.url(f"{record['folder']}/steps.parquet"))


def flagged(steps):
    return {
        name: np.flatnonzero(own).tolist()
        for name, own in zip(FLAGS, steps["retargeting.flags"].to_numpy().T, strict=True)
        if own.any()
    }


def verdicts(state):
    return {(check.name, str(check.disposition)) for check in state.checks if check.family == "retargeting"}


@pytest.mark.parametrize("robot", ARMS)
def test_a_pick_and_place_seen_from_a_moving_head_is_followed_within_5_mm(platform, tmp_path, robot):
    path, widths_m = planted.pick_and_place(robot)
    planted.program(platform, robot)
    state = platform.ingest(planted.take(tmp_path / "take", path, widths_m, pose_hz=50))
    assert verdicts(state) == {
        (name, "accept") for name in ("retargetable", "robot_base", "step_flags", "feasible_share")
    }
    release = platform.build(formats=["groot"])

    dataset = platform.load(release)
    rows = dataset.hf_dataset.with_format("numpy")[:]
    actions, is_clean = rows["action"].astype(float), ~rows["retargeting.flags"].any(axis=1)
    assert is_clean.mean() >= 0.95
    assert rows["valid.action"].tolist() == is_clean.tolist()
    tools = np.array([planted.link_pose(robot, ARMS[robot].tool, each) for each in actions])
    grasps = np.array([planted.between_fingers(robot, each) for each in actions])
    assert np.linalg.norm(grasps - path, axis=1)[is_clean].max() < 0.005
    assert (tools[:, 2, 2] < -0.9).all()  # the fingers point down
    least, most, speeds = planted.limits(robot).T
    assert ((least <= actions) & (actions <= most)).all()
    assert (np.abs(np.diff(actions, axis=0)) * 30 <= speeds).all()
    assert min(planted.lowest(robot, each) for each in actions[::4]) > 0
    assert np.corrcoef(actions[:, -1], widths_m)[0, 1] > 0.999
    assert np.array_equal(rows["observation.state"][1:], rows["action"][:-1])
    assert not rows["valid.observation.state"][0]
    about = dataset.meta.features["action"]["info"]
    assert (about["origin"], about["meaning"]["gripper"], dataset.meta.robot_type) == ("estimate", "open_high", robot)
    assert "mink" in about["method"]
    assert "retargeting.residual" in about["uncertainty"]
    assert not platform.failed_checks(release, "format-groot")


@pytest.mark.parametrize("robot", ARMS)
def test_each_planted_stretch_is_flagged_at_its_own_steps_and_no_gap_is_bridged(platform, tmp_path, robot):
    start, up = np.array(ARMS[robot].pick) + np.array([0, 0, 0.06]), np.array([0, 0, 1.0])
    path, widths_m, scores = np.tile(start, (STEPS, 1)), np.full(STEPS, 0.03), np.full(STEPS, 0.9)
    path[10:16] *= [4, 4, 1]  # out of reach
    path[30:34] += [0, 0.17, 0]  # there and back, each in one step
    path[50:80] -= up * np.minimum(np.arange(30), np.arange(30)[::-1])[:, None] * 0.009  # through the table
    widths_m[100:] = np.linspace(0.03, 0.125, 20)
    scores[92:95] = 0.2
    planted.program(platform, robot, max_masked_share=0.3)
    state = platform.ingest(planted.take(tmp_path / "take", path, widths_m, untracked=range(84, 89), scores=scores))

    steps = steps_of(platform, state)
    found = flagged(steps)
    assert found["solver_failure"] == [*range(10, 16)]
    assert found["velocity"] == [30, 34]
    assert found["lost_tracking"] == [*range(84, 89)]
    assert found["uncertain_contact"] == [92, 93, 94]
    assert found["clipping"] == np.flatnonzero(widths_m > 0.0801).tolist()
    assert {*np.flatnonzero(path[:, 2] < -0.005)} <= {*found["collision"]} <= {*np.flatnonzero(path[:, 2] < 0.02)}
    assert {*found.get("joint_limit", ())} <= {*range(10, 16)}
    masked = sorted({step for name in (*FLAGS[:4], "lost_tracking") for step in found.get(name, ())})
    assert np.flatnonzero(~steps["valid.action"].to_numpy()).tolist() == masked
    assert not steps["action"].to_numpy()[masked].any()
    assert steps["retargeting.residual"].to_numpy()[10:16, 0].min() > 0.1
    assert (state.disposition, ("step_flags", "repair") in verdicts(state)) == ("repair", True)


def test_a_joint_at_its_limit_and_an_obstacle_are_flagged_and_too_many_hold_their_episode(platform, home, tmp_path):
    (home / "embodiments").mkdir(parents=True)
    own = yaml.safe_load(example("transfer.md", "yaml", 1))
    own["limits"]["panda_joint1"] = own["limits"]["panda_joint3"] = {"range": [-0.02, 0.02]}
    (home / "embodiments/stiff.yaml").write_text(yaml.safe_dump(own))
    path, widths_m = planted.pick_and_place("panda")
    path[:, 1] = np.where(np.arange(STEPS) < 60, 0, np.linspace(-0.2, 0.2, STEPS))
    planted.program(platform, "stiff", obstacles=[[0.45, -0.1, 0, 0.55, 0.1, 0.05]], max_masked_share=0.6)
    episodes = [{"start_s": 0, "end_s": 2}, {"start_s": 2, "end_s": 4}]
    state = platform.ingest(planted.take(tmp_path / "take", path, widths_m, episodes=episodes), id="a")

    found = flagged(steps_of(platform, state))
    assert {*range(80, STEPS)} <= {*found["joint_limit"]} <= {*range(60, STEPS)}
    assert {*range(17, 34)} <= {*found["collision"]} and not {*found["collision"]} & {*range(8), *range(45, 60)}
    assert ([each.id for each in state.episodes], [each.episode for each in state.left_out]) == (["a.000"], ["a.001"])


def test_a_robot_can_collide_with_itself():
    robot = load_robot("panda")
    assert (robot.collides(robot.home), robot.collides(np.array([0, 0, 0, -0.1, 0, 0, 0, 0.04]))) == (False, True)


def test_smoothing_keeps_the_hesitation_beside_it_and_stops_at_a_gap(platform, tmp_path):
    path, widths_m = np.tile([0.5, 0, 0.2], (40, 1)), np.full(40, 0.03)
    path[10, 0] += 0.01
    path[25:, 1] += 0.05
    planted.program(platform, "panda", smoothing_s=0.3, space="end_effector")
    platform.ingest(planted.take(tmp_path / "take", path, widths_m, untracked=range(20, 25)))
    dataset = platform.load(platform.build())
    rows = dataset.hf_dataset.with_format("numpy")[:]
    assert rows["retargeting.motion"][10, 0] == pytest.approx(0.51, abs=1e-3)
    assert 0.501 < rows["action"][10, 0] < 0.504
    assert rows["action"][[19, 25], 1] == pytest.approx([0, 0.05], abs=1e-3)
    assert not dataset.meta.features["observation.state"]["info"]["policy_input"]


def test_relative_tool_poses_compose_back_into_the_planted_path(platform, tmp_path):
    path, widths_m = planted.pick_and_place("panda")
    planted.program(platform, "panda", space="end_effector", reference="current_state")
    steps = steps_of(platform, platform.ingest(planted.take(tmp_path / "take", path, widths_m)))
    pose = planted.link_pose("panda", "panda_hand_tcp", steps["observation.state"][1].to_numpy())
    for change in steps["action"].to_numpy()[1:].astype(float):
        pose = pose @ planted.matrix(Rotation.from_rotvec(change[3:6]), change[:3])
    assert pose[:3, 3] == pytest.approx(path[-1], abs=1e-3)


def test_a_umi_grippers_trajectory_and_width_are_followed(platform, tmp_path):
    path, widths_m = planted.pick_and_place("panda")
    down, times = (
        Rotation.from_euler("x", 180, degrees=True) * Rotation.from_euler("z", 90, degrees=True),
        np.arange(STEPS) / 30,
    )
    streams = {
        "head": "take.mp4",
        "trajectory": "camera_trajectory.csv",
        "gripper": {
            "path": "w.csv",
            "kind": "gripper",
            "time": {"column": "t", "unit": "s"},
            "clock": "head",
            "units": {"w": "mm"},
        },
    }
    folder = make.capture_folder(
        tmp_path / "take", {"streams": streams, "program": "handheld"}, frames=STEPS, size=(64, 48)
    )
    cameras = path - down.apply([0, 0.08, 0.2]) - [1, 0, 0]
    rows = [
        [t, 40 <= n < 43, *place, *down.as_quat()]
        for n, (t, place) in enumerate(zip(times.round(6), cameras, strict=True))
    ]
    pl.DataFrame(rows, ["timestamp", "is_lost", *"xyz", "q_x", "q_y", "q_z", "q_w"], orient="row").write_csv(
        folder / "camera_trajectory.csv"
    )
    pl.DataFrame({"t": times, "w": widths_m * 1000}).write_csv(folder / "w.csv")
    shift = {"unit": "m", "rotation": [0, 0, 0], "convention": "axis_angle", "angle_unit": "rad"}
    transforms = {
        "T_camera_tcp": shift | {"translation": [0, 0.08, 0.2]},
        "T_base_map": shift | {"translation": [1, 0, 0]},
    }
    planted.program(platform, "panda", "handheld", points=None, transforms=transforms)

    state = platform.ingest(folder)

    steps = steps_of(platform, state)
    assert (flagged(steps), state.embodiment) == ({"lost_tracking": [40, 41, 42]}, "handheld gripper")
    action = steps["action"][50].to_numpy()
    assert planted.link_pose("panda", "panda_hand_tcp", action)[:3, 3] == pytest.approx(path[50], abs=1e-3)
    assert action[-1] == pytest.approx(widths_m[50] / 2, abs=1e-5)


def test_arias_own_hand_tracking_takes_the_same_path_and_its_untracked_rows_are_flagged(platform, samples, tmp_path):
    planted.program(platform, "panda", points=None, place_in="odometry", within_deg=180)
    state = platform.ingest(samples / "aria/gen2_hands.vrs")
    steps = steps_of(platform, state)
    assert ("robot_base", "unverified") in verdicts(state)
    assert steps["retargeting.residual"].to_numpy()[:, 0].max() < 0.005
    assert len(flagged(steps)["velocity"]) >= 7  # the hand sweeps by at 1.7 m/s

    for name in ("trajectory/closed_loop_trajectory.csv", "hand_tracking/wrist_and_palm_poses.csv"):
        (tmp_path / "mps" / name).parent.mkdir(parents=True)
        shutil.copyfile(samples / "aria/mps" / name, tmp_path / "mps" / name)
    rows = pl.read_csv(tmp_path / "mps" / name, infer_schema_length=None)
    side = max(("left", "right"), key=lambda each: (rows[f"{each}_tracking_confidence"] > 0).sum())
    platform.program(
        "tracking", transfer={"embodiment": "panda", "place_in": "world", "hand": side}, export={"fps": 10}
    )
    state = platform.ingest(tmp_path / "mps")
    steps = steps_of(platform, state)
    first_us = pl.read_csv(tmp_path / "mps/trajectory/closed_loop_trajectory.csv")["tracking_timestamp_us"][0]
    tracked_us = rows.filter(pl.col(f"{side}_tracking_confidence") > 0)["tracking_timestamp_us"] - first_us
    followed = sorted({*range(len(steps))} - {*flagged(steps)["lost_tracking"]})
    assert len(followed) == len(tracked_us) > 0
    assert np.abs(np.array(followed) * 1e5 - tracked_us.to_numpy()).max() <= 1e5
    assert (state.disposition, ("feasible_share", "quarantine") in verdicts(state)) == ("quarantine", True)


@pytest.mark.parametrize(
    ("keys", "transfer", "says"),
    [
        ({"geometry": {}}, {}, "No chain of transforms leads from `device` into `base`"),
        ({}, {"points": None}, "has no wrist and fingertips of a right hand"),
        ({"streams": {"head": "take.mp4"}}, {}, "Video alone has no motion in metres"),
    ],
)
def test_a_take_that_cannot_be_retargeted_is_held_with_what_is_missing(platform, tmp_path, keys, transfer, says):
    path, widths_m = planted.pick_and_place("panda")
    planted.program(platform, "panda", **transfer)
    assert says in platform.ingest(planted.take(tmp_path / "take", path[:6], widths_m[:6], **keys)).reason


SLIDER = """<mujoco><worldbody><body name="carriage" pos="0 0 0.3">
<joint name="x" type="slide" axis="1 0 0" range="-1 1"/><joint name="y" type="slide" axis="0 1 0" range="-1 1"/>
<geom size="0.02"/><site name="tip" pos="0 0 -0.1" euler="180 0 0"/>
<body name="finger"><joint name="grip" type="slide" axis="0 1 0" range="0 0.05"/><geom size="0.01"/></body>
</body></worldbody></mujoco>"""
GANTRY = {
    "model": "slider.xml",
    "joints": ["y", "x"],
    "home": [0, 0.4],
    "limits": {name: {"speed": 1} for name in ("x", "y", "grip")},
    "tool": {"frame": "tip", "approach": "z", "opens_along": "y"},
    "gripper": {"joints": ["grip"], "closed": 0.05, "open": 0, "width_m": 0.1},
    "control_rate_hz": 60,
}


@pytest.fixture
def gantry(home):
    def write(**changes):
        (home / "embodiments").mkdir(parents=True, exist_ok=True)
        (home / "embodiments/slider.xml").write_text(SLIDER)
        (home / "embodiments/gantry.yaml").write_text(yaml.safe_dump(GANTRY | changes))

    return write


def test_an_embodiment_of_ones_own_in_mjcf_has_its_joint_order_and_its_grippers_direction(platform, tmp_path, gantry):
    gantry()
    planted.program(platform, "gantry")
    state = platform.ingest(planted.take(tmp_path / "take", np.tile([0.5, 0.1, 0.2], (4, 1)), np.full(4, 0.02)), id="a")
    assert steps_of(platform, state)["action"][2].to_list() == pytest.approx([0.1, 0.5, 0.04], abs=2e-4)
    assert state.layout.features["action"].meaning.gripper == "closed_high"
    gantry(control_rate_hz=50)
    assert "takes targets at 50 Hz" in platform.judge("a").reason


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"model": "absent.urdf"}, "its `model` does not load"),
        ({"joints": ["y", "z"], "limits": {}}, "has no joint `z`"),
        ({"limits": {}}, "nothing gives the top speed of `y`"),
        ({"home": [0]}, "`home` has 1 values"),
        ({"home": [0, 3]}, "puts `x` outside its range"),
        ({"tool": {"frame": "tip", "approach": "z", "opens_along": "-z"}}, r"line \d+: `tool` approaches and opens"),
    ],
)
def test_a_wrong_embodiment_is_named_with_its_cause(gantry, changes, says):
    gantry(**changes)
    with pytest.raises(BadDataError, match=f"gantry.yaml.*{says}"):
        load_robot("gantry")


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"predicts": ["robot actions"]}, "predicts actions, and no capture has any robot action"),
        ({"transfer": {"route": "joint_training"}}, "no capture has any robot action"),
        ({"transfer": {"route": "state_prediction"}}, "no state to predict"),
        ({"transfer": {"route": "language_grounding"}}, "no episode has a task"),
        ({"transfer": {"route": "evaluator_learning"}}, "no episode is a failure or a success"),
        ({"transfer": {"route": "visual_pretraining"}}, None),
    ],
)
def test_a_route_that_plain_video_cannot_supply_is_refused(platform, tmp_path, keys, says):
    platform.program(export={"width": 64, "height": 48}, **keys)
    platform.ingest(make.video(tmp_path / "a.mp4", 5))
    if not says:
        assert "visual_pretraining" in (platform.folder(platform.build()) / "README.md").read_text().replace("\\", "")
        return
    with pytest.raises(EgodataError, match=says):
        platform.build()


def test_view_writes_video_signals_labels_hands_and_the_robot_on_one_timeline(platform, egodata, tmp_path):
    from rerun.experimental import RrdReader

    path, widths_m = planted.pick_and_place("panda")
    planted.program(platform, "panda")
    episodes = [{"start_s": 0.5, "end_s": 1}]
    platform.ingest(
        planted.take(tmp_path / "take", path[:40], widths_m[:40], untracked=[20], episodes=episodes), id="a"
    )
    platform.label("a", [{"layer": "subtask", "text": "reach <down>", "start_s": 0.6, "end_s": 0.9}])

    written = egodata("view", "a.000", "--out", tmp_path / "a.rrd", "--json").json["path"]

    chunks = [(str(each.entity_path), each.to_record_batch()) for each in RrdReader(written).stream()]
    timed = {name: rows for name, rows in chunks if "master_clock" in rows.schema.names}
    assert not [name for name, rows in chunks if "log_time" in rows.schema.names]
    assert timed.keys() >= {
        "/cameras/observation.images.head",
        "/signals/action",
        "/labels",
        "/scene/hand/thumb",
        "/scene/robot/5",
    }
    times = [
        timed[name]["master_clock"].to_numpy(False).astype(np.int64)
        for name in ("/cameras/observation.images.head", "/signals/action", "/scene/hand/thumb")
    ]
    assert all(np.abs(each - np.arange(15, 30) * 1e9 / 30).max() < 1e6 for each in times)
    assert [len(each) for each in timed["/scene/hand/thumb"]["Points3D:positions"].to_pylist()] == [1] * 5 + [0] + [
        1
    ] * 9
    assert any("reach <down>" in str(rows.to_pylist()) for name, rows in chunks if name == "/labels")
    assert "There is no episode 'a.007'" in egodata("view", "a.007", status=1).err
