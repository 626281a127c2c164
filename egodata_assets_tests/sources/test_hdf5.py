"""HDF5 files laid out as each project's own recorder writes them."""

import json
import shutil

import cv2
import h5py
import numpy as np
import pytest

from egodata_assets.sources.readers import hdf5
from egodata_assets.sources.readers.base import ReadError
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.readings import features_of, left, read, samples_left


def streams(state):
    return {stream.name: stream for stream in state.streams}


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_mobile_alohas_measured_wheels_are_no_part_of_its_action_and_red_stays_red(platform, tmp_path):
    red = np.ascontiguousarray(np.broadcast_to(np.uint8([255, 0, 0]), (96, 128, 3)))
    jpeg = cv2.imencode(".jpg", red)[1]  # its cameras give RGB, which goes to OpenCV as it is
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file.attrs.update(sim=False, compress=True)
        file["observations/qpos"], file["action"], file["base_action"] = ramp(5, 14), -ramp(5, 14), ramp(5, 2)
        file["observations/images/cam_high"], file["compress_len"] = [np.pad(jpeg, (0, 99))] * 5, [[len(jpeg)] * 5]
    platform.ingest(tmp_path / "episode_0.hdf5")
    assert not samples_left(read(hdf5.READER, tmp_path / "episode_0.hdf5"))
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
    reading = read(hdf5.READER, tmp_path / "dataset.hdf5")
    assert samples_left(reading).keys() == {"/data/demo_0/next_obs/eef_pos", "/data/demo_0/rewards"}
    assert left(reading)["/data/demo_0/rewards"].reason == "it does not have one row for each step"
    assert left(reading)["/data/demo_0/initial_state/rigid_object/cube/root_pose"].holds == "description"


@pytest.mark.parametrize("steps", [4, 40])
def test_a_constant_under_obs_is_unread_and_a_log_of_the_same_shape_is_a_fault(platform, tmp_path, steps):
    with h5py.File(tmp_path / "lift.hdf5", "w") as file:
        for number, rows in enumerate((steps, 3)):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["obs/K"], demo["obs/eef_pos"] = ramp(steps, 7), np.eye(3), ramp(rows, 3)
    whole, cut = platform.ingest_all(tmp_path / "lift.hdf5")
    assert (whole.disposition, streams(whole)["state"].columns) == ("accept", ("eef_pos.0", "eef_pos.1", "eef_pos.2"))
    assert "a constant" in left(read(hdf5.READER, tmp_path / "lift.hdf5", part="demo_0"))["/data/demo_0/obs/K"].reason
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
    assert "joint_positions.0" in streams(state)["state_at_command"].columns


def written(path, arrays, **attributes):
    """`attributes` are by the path of their group, with `__` for `/`."""
    with h5py.File(path, "w") as file:
        file.update(arrays)
        for group, own in attributes.items():
            file[group.replace("__", "/")].attrs.update(own)
    return path


def test_a_demo_accounts_for_its_own_arrays_and_for_what_all_share(tmp_path):
    arrays = {f"data/demo_{n}/{name}": ramp(4, 3) for n in (0, 1) for name in ("actions", "obs/eef_pos")}
    arrays |= {"mask/train": [b"demo_0", b"demo_1"], "calibration/poses": ramp(9, 7), "data/demo_0/seed": 7}
    arrays |= {"data/demo_0/obs/labels": np.zeros((4, 16, 16), int), "data/demo_0/notes": [b"Ada"] * 4}
    path = written(tmp_path / "a.h5", arrays, data={"total": 8}, data__demo_0={"success": "False", "operator": "Ada"})

    reading = read(hdf5.READER, path, part="demo_0")

    assert samples_left(reading).keys() == {"/calibration/poses", "/data/demo_0/obs/labels", "/data/demo_0/notes"}
    described = left(reading).keys() - samples_left(reading).keys()
    assert described == {"/mask/train", "/data/demo_0/seed", "/data@total", "/data/demo_0@operator"}
    assert (reading.outcome, reading.used) == ("failure", {"/data/demo_0@success": "the outcome"})
    assert "Ada" not in reading.model_dump_json()


@pytest.mark.parametrize(
    ("arrays", "state", "action"),
    [
        (["action", "observations/state", "observations/qvel"], ["state"], ["action"]),
        (["actions", "observations/qpos", "observations/effort"], ["qpos"], ["action"]),
        (["action/gripper", "action/joints", "observations/qpos"], ["qpos"], ["action.joints", "action.gripper"]),
        (["data/demo_1/actions", "data/demo_1/states"], ["states"], ["action"]),
        (
            [f"data/a/{name}" for name in ("actions", "obs/actions", "obs/datagen_info/target", "obs/interaction")],
            ["interaction"],
            ["action"],
        ),
    ],
)
def test_the_state_and_the_action_are_found_in_each_variant_of_a_layout(tmp_path, arrays, state, action):
    reading = read(hdf5.READER, written(tmp_path / "a.h5", dict.fromkeys(arrays, ramp(4, 2))))
    assert (features_of(reading), samples_left(reading)) == ({"observation.state": state, "action": action}, {})


def test_a_simulators_state_and_rewards_are_not_called_measured(tmp_path):
    arrays = {f"data/demo_1/{name}": ramp(4, 2) for name in ("actions", "states")} | {"data/demo_1/rewards": ramp(4)}
    reading = read(hdf5.READER, written(tmp_path / "a.h5", arrays, data__demo_1={"model_file": "model_1.xml"}))
    assert {stream.origin for stream in reading.streams if stream.label != "action"} == {"sim_truth"}
    assert features_of(reading)["next.reward"] == ["rewards"]


@pytest.mark.parametrize(
    ("arrays", "attributes"),
    [({"language_raw": [b"Fold it"]}, {}), ({"instruction": "Fold it"}, {}), ({}, {"language_instruction": "Fold it"})],
)
def test_the_instruction_is_read_from_an_array_or_an_attribute(tmp_path, arrays, attributes):
    reading = read(hdf5.READER, written(tmp_path / "a.h5", {"action": ramp(4, 2)} | arrays, __=attributes))
    assert ([each.task for each in reading.tasks], reading.unread) == (["Fold it"], ())


def test_pictures_as_floats_or_files_are_cameras_and_depth_and_never_state(tmp_path):
    stamps, millimetres = np.array([make.stamp(n + 1) for n in range(3)]), np.full((16, 16), 700, np.uint16)
    observed = {
        "front_image": np.float32(stamps / 255),
        "standardised_image": np.float32(stamps / 64 - 2),
        "normals": np.float32(stamps / 255),
        "wrist_jpeg": [np.resize(cv2.imencode(".jpg", stamp[::4, ::4])[1], 3000) for stamp in stamps],
        "depth_png": [cv2.imencode(".png", millimetres)[1]] * 3,
    }
    arrays = {f"data/demo_0/obs/{name}": values for name, values in observed.items()}
    path = written(tmp_path / "a.h5", arrays | {"data/demo_0/actions": ramp(3, 2)})

    reading = read(hdf5.READER, path)

    kinds = {stream.label: stream.kind for stream in reading.streams}
    assert kinds == {"front_image": "video", "wrist_jpeg": "video", "depth_png": "depth", "action": "action"}
    assert samples_left(reading).keys() == {"/data/demo_0/obs/standardised_image", "/data/demo_0/obs/normals"}
    assert np.array_equal([frame.to_ndarray() for frame in hdf5.frames(path, "front_image")], stamps)
    assert np.array_equal(next(hdf5.depths(path, "depth_png")), millimetres)


def test_an_array_whose_compression_is_not_installed_is_named_and_the_rest_is_read(tmp_path):
    with h5py.File(written(tmp_path / "a.h5", {"action": ramp(4, 2)}), "r+") as file:
        for name, shape, dtype in (("images/top", (4, 16, 16, 3), "u1"), ("qpos", (4, 2), "f4")):
            options = {"chunks": shape, "compression": 32001, "allow_unknown_filter": True}  # Blosc
            array = file.create_dataset(f"observations/{name}", shape, dtype, **options)
            array.id.write_direct_chunk((0,) * len(shape), b"compressed")
    reading = read(hdf5.READER, tmp_path / "a.h5")
    assert [(item.holds, "plug-in 32001" in item.reason) for item in reading.unread] == [
        ("samples", True),
        ("state", True),
    ]


@pytest.mark.parametrize(
    ("arrays", "says"),
    [
        (["actions", "observations", "terminals"], "its top-level keys are actions, observations, terminals"),  # D4RL
        (["traj_0/actions", "traj_1/actions"], "its top-level keys are traj_0, traj_1"),  # ManiSkill
        (["data/images", "data/poses/left"], "its top-level keys are data"),
        ([], "holds no arrays"),
    ],
)
def test_a_file_in_another_layout_is_one_capture_that_is_not_called_damaged(tmp_path, arrays, says):
    path = written(tmp_path / "a.h5", dict.fromkeys(arrays, ramp(4, 2)))
    assert not hdf5.list_demos(["a.h5"], lambda _: path).parts
    with pytest.raises(ReadError, match=says) as caught:
        read(hdf5.READER, path)
    assert caught.value.fault.kind == "not_a_recording"


def test_a_pointer_is_told_from_a_file_that_was_cut_short(tmp_path):
    (tmp_path / "pointer.h5").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ReadError, match="git lfs pull"):
        read(hdf5.READER, tmp_path / "pointer.h5")
    with pytest.raises(ReadError, match="truncated"):
        read(hdf5.READER, make.truncate(written(tmp_path / "a.h5", {"action": ramp(400, 2)})))


def test_an_episode_that_was_filed_under_failure_is_one(platform, tmp_path):
    (tmp_path / "failure").mkdir()
    state = platform.ingest(written(tmp_path / "failure/episode_0.hdf5", {"action": ramp(4, 2)}))
    assert state.episodes[0].outcome == "failure"
