"""Hand tables, robot models and actions that differ from the planted ones."""

import numpy as np
import polars as pl
import pytest
import yaml

from egodata_assets.core.errors import BadDataError
from egodata_assets.core.robots.model import load_robot
from egodata_assets_tests.embodiment import planted
from egodata_assets_tests.embodiment.test_retargeting import flagged, steps_of
from egodata_assets_tests.embodiment.test_synthetic import FEATURES, MEANING, robot_take

POINTS, ROW = pl.col("^.*_[xyz]$"), pl.int_range(pl.len())


@pytest.fixture
def edited(platform, tmp_path):
    def ingest(edit, **transfer):
        path, widths_m = planted.pick_and_place("panda")
        planted.program(platform, "panda", **transfer)
        table = planted.take(tmp_path / "take", path[:9], widths_m[:9]) / "hand.csv"
        edit(pl.read_csv(table)).write_csv(table)
        return platform.ingest(table.parent)

    return ingest


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda rows: rows.with_columns(POINTS / 10), "a hand of 1.28 cm"),
        (lambda rows: rows.with_columns(score=20), "`score` up to 20"),
        (lambda rows: pl.concat([rows, rows.with_columns(POINTS + 100)]).sort("t"), "more than one hand"),
        (
            lambda rows: rows.with_columns(side=pl.when(ROW < 4).then(pl.lit("Left")).otherwise(pl.lit("Right"))),
            "more than one hand",
        ),
        (lambda rows: rows.gather_every(3), "67% of the take's steps have no new sample"),
        (lambda rows: rows.drop("index_tip_z"), "columns of numbers such as `index_tip_x`"),
    ],
)
def test_a_hand_table_that_would_be_misread_is_held(edited, edit, says):
    assert says in edited(edit).reason


def test_a_point_that_is_no_hands_is_lost_and_an_empty_confidence_is_uncertain(platform, edited):
    def at(step, value, name):
        return pl.when(step == ROW).then(value).otherwise(name).alias(name)

    changes = [at(2, 0, f"thumb_tip_{axis}") for axis in "xyz"]
    changes += [at(4, float("inf"), "wrist_x"), at(5, 3000, "index_tip_y"), at(7, None, "score")]
    state = edited(lambda rows: rows.with_columns(changes))
    assert flagged(steps_of(platform, state)) == {"lost_tracking": [2, 4, 5], "uncertain_contact": [7]}


def test_the_so101_opens_as_far_as_its_meshes_say_and_around_the_grasp():
    robot, widths_m = load_robot("so101"), np.linspace(0, 0.08, 9)
    rows = np.column_stack([np.tile(robot.home[:-1], (9, 1)), robot.gripper_for(widths_m)])
    assert [planted.jaw_gap(each) for each in rows[:, -1]] == pytest.approx(widths_m, abs=0.003)
    grasps = robot.poses_of(rows)
    grasps[:, :3, 3] = [planted.between_fingers("so101", each) for each in rows]
    assert robot.tools_for(grasps, rows[:, -1]) == pytest.approx(robot.poses_of(rows), abs=0.0015)


URDF = """<robot name="turret"><link name="base"/><link name="arm"/>
<link name="left"><collision><geometry><box size=".02 .02 .02"/></geometry></collision></link>
<link name="right"><collision><geometry><box size=".02 .02 .02"/></geometry></collision></link>
<joint name="turn" type="continuous"><parent link="base"/><child link="arm"/><limit velocity="2"/></joint>
<joint name="left" type="prismatic"><parent link="arm"/><child link="left"/><limit upper=".04" velocity="1"/></joint>
<joint name="right" type="prismatic"><parent link="arm"/><child link="right"/><limit lower="-.04" velocity="1"/>
<mimic joint="left" multiplier="-1"/></joint></robot>"""


def turret(home, urdf, fingers):
    (home / "embodiments").mkdir(parents=True)
    (home / "embodiments/turret.urdf").write_text(urdf)
    tool = {"frame": "arm", "approach": "z", "opens_along": "x"}
    gripper = {"joints": fingers, "closed": 0, "open": 0.04, "width_m": 0.08}
    keys = {"model": "turret.urdf", "joints": ["turn"], "home": [0], "control_rate_hz": 30}
    (home / "embodiments/turret.yaml").write_text(yaml.safe_dump(keys | {"tool": tool, "gripper": gripper}))
    return load_robot("turret")


@pytest.mark.parametrize("fingers", [["left"], ["left", "right"]])
def test_a_finger_that_mimics_another_moves_as_the_model_says(home, fingers):
    robot = turret(home, URDF, fingers)
    assert robot.qpos_of(np.array([7, 0.03])).tolist() == [7, 0.03, -0.03]
    assert not robot.collides(np.array([7, 0.0]))


def test_a_model_that_could_never_collide_is_refused(home):
    with pytest.raises(BadDataError, match=r"turret\.yaml: no moving link"):
        turret(home, URDF.replace("collision", "visual"), ["left"])


POSE = MEANING | {"kind": "end_effector_pose", "rotation": "axis_angle"}


@pytest.mark.parametrize(
    ("features", "reference", "says"),
    [
        ({"action": FEATURES["action"]}, "current_state", "has no `observation.state`"),
        ({"action": {"stream": "commands", "meaning": POSE, "frame": "camera"}}, "absolute", "frame is `camera`"),
    ],
)
def test_an_action_is_never_given_a_reference_or_a_frame_that_it_lacks(platform, tmp_path, features, reference, says):
    platform.program("teleop", export={"features": features}, transfer={"embodiment": "panda", "reference": reference})
    folder = robot_take(tmp_path / "take")
    (folder / "joints.csv").unlink()
    manifest = yaml.safe_load((folder / "capture.yaml").read_text())
    del manifest["streams"]["joints"]
    (folder / "capture.yaml").write_text(yaml.safe_dump(manifest))
    assert says in platform.ingest(folder).reason
