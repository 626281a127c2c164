"""HDF5 files laid out as each project's own recorder writes them."""

import json
import shutil

import h5py
import numpy as np
import pytest

from egodata_assets_tests import factories as make


def unread(state):
    return next(check.message for check in state.checks if check.name == "all_tracks_read")


def streams(state):
    return {stream.name: stream for stream in state.streams}


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_mobile_alohas_measured_wheels_are_no_part_of_its_action_and_red_stays_red(platform, tmp_path):
    import cv2

    red = np.ascontiguousarray(np.broadcast_to(np.uint8([255, 0, 0]), (96, 128, 3)))
    jpeg = cv2.imencode(".jpg", red)[1]  # its cameras give RGB, which goes to OpenCV as it is
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file.attrs.update(sim=False, compress=True)
        file["observations/qpos"], file["action"], file["base_action"] = ramp(5, 14), -ramp(5, 14), ramp(5, 2)
        file["observations/images/cam_high"], file["compress_len"] = [np.pad(jpeg, (0, 99))] * 5, [[len(jpeg)] * 5]
    assert unread(platform.ingest(tmp_path / "episode_0.hdf5")) == "Every track was read."
    item = platform.load(platform.build("teleop"))[2]
    assert (len(item["action"]), item["observation.base_velocity"].tolist()) == (14, [4, 5])
    assert item["observation.images.cam_high"][:, 48, 64].tolist() == pytest.approx([255, 0, 0], abs=5)


@pytest.mark.parametrize(("convention", "rows"), [("opengl", -1), ("opencv", 1)])
def test_liberos_pictures_come_out_upright(platform, tmp_path, convention, rows):
    with h5py.File(tmp_path / "task_demo.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs.update(macros_image_convention=convention, env_args=json.dumps({"env_kwargs": {"control_freq": 20}}))
        data["demo_0/actions"] = ramp(4, 7)
        data["demo_0/obs/agentview_rgb"] = [make.stamp(n + 1)[::rows] for n in range(4)]
    assert platform.ingest(tmp_path / "task_demo.hdf5").disposition == ("repair" if rows < 0 else "accept")
    assert make.read_stamp(platform.load(platform.build("teleop"))[2]["observation.images.agentview_rgb"]) == 3


def test_isaac_labs_scene_is_read_and_what_is_not_is_named(platform, tmp_path):
    with h5py.File(tmp_path / "dataset.hdf5", "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps({"env_name": "Stack", "type": 2})
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["obs/table_cam"] = ramp(4, 7), [make.stamp(n + 1) for n in range(4)]
        demo["states/rigid_object/cube/root_pose"] = ramp(4, 7)
        demo["initial_state/rigid_object/cube/root_pose"] = ramp(1, 7)
        demo["next_obs/eef_pos"], demo["rewards"] = ramp(4, 3), ramp(3)
    state = platform.ingest(tmp_path / "dataset.hdf5")
    assert streams(state)["other"].columns == tuple(f"states.rigid_object.cube.root_pose.{n}" for n in range(7))
    assert streams(state)["table_cam"].origin == "sim_truth"
    assert all(f"/data/demo_0/{name}" in unread(state) for name in ("initial_state", "next_obs", "rewards"))


@pytest.mark.parametrize("steps", [4, 40])
def test_a_constant_under_obs_is_unread_and_a_log_of_the_same_shape_is_a_fault(platform, tmp_path, steps):
    with h5py.File(tmp_path / "lift.hdf5", "w") as file:
        for number, rows in enumerate((steps, 3)):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["obs/K"], demo["obs/eef_pos"] = ramp(steps, 7), np.eye(3), ramp(rows, 3)
    whole, cut = platform.ingest_all(tmp_path / "lift.hdf5")
    assert (whole.disposition, streams(whole)["state"].columns) == ("accept", ("eef_pos.0", "eef_pos.1", "eef_pos.2"))
    assert "/data/demo_0/obs/K (a constant" in unread(whole)
    assert f"`eef_pos.0` of state has 3 rows for {steps} steps" in cut.reason


@pytest.mark.parametrize(("steps", "shape"), [(10, (11,)), (10, (9,)), (40, (20, 3)), (40, (0, 3))])
def test_a_log_of_the_wrong_length_in_every_demo_is_still_a_fault(platform, tmp_path, steps, shape):
    with h5py.File(tmp_path / "lift.hdf5", "w") as file:
        file["data/demo_0/actions"], file["data/demo_0/obs/gripper"] = ramp(steps, 7), ramp(*shape)
    assert f"has {shape[0]} rows for {steps} steps" in platform.ingest(tmp_path / "lift.hdf5").reason


@pytest.mark.parametrize(("failure", "outcome"), [(True, "failure"), (False, "unknown")])
def test_a_droid_take_is_a_failure_only_if_its_operator_said_so(platform, samples, tmp_path, failure, outcome):
    with h5py.File(shutil.copyfile(samples / "robot/droid_trajectory.h5", tmp_path / "a.h5"), "r+") as file:
        file.attrs.update(success=False, failure=failure)
    state = platform.ingest(tmp_path / "a.h5")
    assert state.episodes[0].outcome == outcome
    assert "movement_enabled" in streams(state)["controller"].columns
    assert "/action/robot_state" in unread(state)
