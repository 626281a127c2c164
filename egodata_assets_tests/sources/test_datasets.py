"""Robot datasets in, and LeRobot v3.0 out."""

import io
import json

import av
import h5py
import numpy as np
import polars as pl
import pytest
from PIL import Image

from egodata_assets_tests import factories as make

JOINTS = ["shoulder_pan.pos", "shoulder_lift.pos", "elbow_flex.pos", "wrist_flex.pos", "wrist_roll.pos", "gripper.pos"]
CAMERAS = ("observation.images.front", "observation.images.wrist")


def noisy_stamp(number):
    return make.stamp(number) // 4 * 3 + np.random.default_rng(number).integers(0, 70, (96, 128, 3), np.uint8)


def joints_at(episode, step):
    return np.float32(episode * 100 + step + np.arange(6) / 8)


def task_at(episode, step):
    return "Let go" if episode == 1 and step >= 5 else f"Pick cube {episode}"


@pytest.fixture(scope="module")
def so101(tmp_path_factory):
    """Three episodes, written by LeRobot itself."""
    from lerobot.configs import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    vector = {"dtype": "float32", "shape": (6,), "names": JOINTS}
    camera = {"dtype": "video", "shape": (96, 128, 3), "names": ["height", "width", "channels"]}
    features = {"observation.state": vector, "action": vector} | {key: dict(camera) for key in CAMERAS}
    root = tmp_path_factory.mktemp("lerobot") / "so101"
    dataset = LeRobotDataset.create(
        "local/so101",
        30,
        features=features,
        root=root,
        robot_type="so101_follower",
        rgb_encoder=RGBEncoderConfig(vcodec="h264"),
    )
    for episode in range(3):
        for step in range(11):
            number, joints = episode * 100 + step, joints_at(episode, step)
            pictures = dict(zip(CAMERAS, (noisy_stamp(number), make.stamp(number + 1000)), strict=True))
            dataset.add_frame(
                {"observation.state": joints, "action": -joints, "task": task_at(episode, step), **pictures}
            )
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    return root


def test_a_set_by_lerobots_own_writer_comes_out_the_same_with_each_camera_in_files_of_its_own(platform, so101):
    platform.program("teleop", export={"video_file_mb": 0.012, "crf": 21})
    assert [state.disposition for state in platform.ingest_all(so101, session="one")] == ["accept"] * 3
    release = platform.build("teleop")
    dataset = platform.load(release)

    assert [len(list(dataset.root.glob(f"videos/{key}/*/*.mp4"))) for key in CAMERAS] == [3, 1]
    assert dataset.features["action"]["names"] == JOINTS
    for index in range(33):
        (episode, step), item = divmod(index, 11), dataset[index]
        assert [make.read_stamp(item[key]) for key in CAMERAS] == [episode * 100 + step, episode * 100 + step + 1000]
        assert (item["task"], item["observation.state"].tolist()) == (
            task_at(episode, step),
            joints_at(episode, step).tolist(),
        )
        assert item["action"].tolist() == (-joints_at(episode, step)).tolist()
    assert not platform.failed_checks(release, "expectations") | platform.failed_checks(release, "format-lerobot")


def test_a_stale_pointer_holds_its_own_episode_alone(platform, so101, tmp_path):
    root = make.writable_copy(so101, tmp_path / "set")
    data, index = root / "data/chunk-000/file-000.parquet", root / "meta/episodes/chunk-000/file-000.parquet"
    rows = pl.read_parquet(data)
    rows.filter(pl.col("episode_index") == 0).write_parquet(data)
    rows.filter(pl.col("episode_index") > 0).write_parquet(data.with_name("file-001.parquet"))
    pl.read_parquet(index).with_columns(pl.Series("data/file_index", [0, 0, 1])).write_parquet(index)
    states = platform.ingest_all(root)
    assert [state.disposition for state in states] == ["accept", "quarantine", "accept"]
    assert "has 0 rows of episode 1" in states[1].reason


@pytest.mark.slow
def test_groot_comes_out_with_the_same_episodes_tasks_values_and_frames(platform, samples):
    source = samples / "robot/groot_v20"
    states = platform.ingest_all(source, session="one")
    assert not any(state.disposition.holds for state in states)
    notes = " ".join(check.message for check in states[0].checks)
    assert "observation.images.egoview (declared, with no file)" in notes
    assert "18 of 44 values rest" in notes
    assert next(s for s in states[0].streams if s.name == "state").groups["neck"] == (
        "motor_19",
        "motor_20",
        "motor_21",
    )

    dataset = platform.load(platform.build("teleop"))

    assert list(dataset.meta.episodes["length"]) == [416, 470, 470, 412, 328]
    for index, line in enumerate((source / "meta/episodes.jsonl").read_text().splitlines()):
        rows, first = (
            pl.read_parquet(source / f"data/chunk-000/episode_{index:06d}.parquet"),
            dataset.meta.episodes[index]["dataset_from_index"],
        )
        loaded = dataset.hf_dataset[first : first + len(rows)]
        for key in ("observation.state", "action"):
            assert np.array_equal(np.stack(loaded[key]), np.float32(rows[key].to_list()))
        with av.open(str(next(source.glob(f"videos/*/*/episode_{index:06d}.mp4")))) as container:
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        for step in (0, 200, len(rows) - 1):
            item = dataset[first + step]
            assert item["task"] == json.loads(line)["tasks"][0]
            assert (
                np.abs(item["observation.images.ego_view"].permute(1, 2, 0).numpy().astype(int) - frames[step]).mean()
                < 3
            )


def test_a_partial_dataset_yields_its_two_episodes_and_names_what_is_missing(egodata, samples):
    result = egodata("ingest", samples / "robot/lerobot_v21_partial", "--json")
    assert [(c["episodes"][0]["frames"], c["program"]) for c in result.json] == [(221, "teleop"), (277, "teleop")]
    assert "98 have no files: 0 to 28, 31 to 99" in result.err


def test_a_dataset_whose_joints_never_move_is_held(platform, samples):
    platform.program("teleop", export={"max_side": 64})
    states = platform.ingest_all(samples / "robot/lerobot_v30_frozen_joints")
    assert (len(states), sum(state.streams[0].samples for state in states)) == (6, 1782)
    assert all(state.disposition == "quarantine" and "its joints never move" in state.reason for state in states)


def v21(root, indices, first=0):
    vector = {"dtype": "float32", "shape": [2], "names": None}
    info = {
        "codebase_version": "v2.1",
        "fps": 30,
        "chunks_size": 1000,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": {"action": vector, CAMERAS[0]: {"dtype": "video", "shape": [96, 128, 3], "names": None}},
    }
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    make.write_rows(root / "meta/tasks.jsonl", [{"task_index": 0, "task": f"Task {first}"}])
    make.write_rows(root / "meta/episodes.jsonl", [{"episode_index": index, "length": 5} for index in indices])
    for index in indices:
        make.video(
            root / f"videos/chunk-{index // 1000:03d}/{CAMERAS[0]}/episode_{index:06d}.mp4", 5, first=first + index * 10
        )
        rows = pl.DataFrame({"action": [[index, step] for step in range(5)], "episode_index": index, "task_index": 0})
        rows.write_parquet(root / f"data/chunk-{index // 1000:03d}/episode_{index:06d}.parquet", mkdir=True)
    return root


def test_bad_episodes_are_held_with_their_causes_and_no_episode_gets_anothers_video(platform, tmp_path):
    from lerobot.utils.feature_utils import dataset_to_policy_features

    root = v21(tmp_path / "set", [0, 1, 4, 5, 6])
    make.truncate(root / "data/chunk-000/episode_000001.parquet", 0.9)
    next(root.glob("videos/*/*/episode_000005.mp4")).unlink()
    make.video(next(root.glob("videos/*/*/episode_000006.mp4")), 3)

    reasons = [state.reason or "" for state in platform.ingest_all(root, session="one")]

    for reason, says in zip(
        reasons, ["", "not a whole Parquet file", "", "episode_000005.mp4", "3 frames for 5 steps"], strict=True
    ):
        assert (says in reason, bool(reason)) == (True, bool(says))
    dataset = platform.load(platform.build("teleop"))
    assert [(make.read_stamp(dataset[n][CAMERAS[0]]), dataset[n]["action"].tolist()) for n in (2, 7)] == [
        (2, [0, 2]),
        (42, [4, 2]),
    ]
    assert dataset.features["action"]["names"] == ["action.0", "action.1"]
    assert dataset.meta.stats[CAMERAS[0]]["std"].shape == (3, 1, 1)
    assert dataset_to_policy_features(dataset.features)[CAMERAS[0]].shape == (3, 96, 128)


def test_two_sources_that_each_have_an_episode_1217_keep_their_own(platform, tmp_path):
    states = [platform.ingest(v21(tmp_path / site / "set", [1217], first)) for site, first in (("a", 0), ("b", 7))]
    assert states[0].id != states[1].id
    assert [state.episodes[0].task for state in states] == ["Task 0", "Task 7"]


def test_a_program_declares_what_the_dataset_does_not(platform, tmp_path):
    meaning = {"kind": "joint_position", "reference": "absolute", "gripper": "open_high"}
    action = {
        "stream": "action",
        "fields": ["action.1", "action.0"],
        "names": ["lift", "pan"],
        "unit": "deg",
        "meaning": meaning,
    }
    platform.program(
        "teleop",
        default_outcome="success",
        required_checks=["action_declared"],
        export={"cameras": {"top": "front"}, "features": {"action": action}},
    )
    assert platform.ingest(v21(tmp_path / "set", [3])).episodes[0].outcome == "success"
    dataset = platform.load(platform.build("teleop"))
    assert (dataset.meta.camera_keys, dataset[1]["action"].tolist()) == (["observation.images.top"], [1, 3])
    assert dataset.features["action"]["info"]["units"] == {"lift": "deg", "pan": "deg"}


def test_a_path_in_the_metadata_cannot_lead_out_of_the_dataset(platform, tmp_path):
    root = v21(tmp_path / "set", [0])
    next(root.glob("data/*/*.parquet")).rename(tmp_path / "secret.parquet")
    info = json.loads((root / "meta/info.json").read_text()) | {"data_path": "../secret.parquet"}
    (root / "meta/info.json").write_text(json.dumps(info))
    assert "missing: ../secret.parquet" in platform.ingest(root).reason


@pytest.mark.slow
def test_rlds_is_a_capture_for_each_episode_and_a_flipped_byte_holds_one(platform, samples, tmp_path):
    root = make.writable_copy(samples / "robot/rlds_bridge", tmp_path / "bridge")
    shard = next(root.glob("*/*-train.tfrecord*"))
    data = bytearray(shard.read_bytes())
    data[5000] ^= 1
    shard.write_bytes(data)
    platform.program("teleop", source_rate_hz=5, export={"cameras": {"main": "image_0"}})

    states = platform.ingest_all(root)

    assert [state.device.get("source_split") for state in states] == [None] + ["train"] * 24 + ["val"] * 25
    assert [state.id for state in states if state.disposition.holds] == [states[0].id]
    assert "fails its checksum" in states[0].reason
    assert (states[1].layout.rate_hz, states[1].layout.cameras) == (5, {"observation.images.main": (64, 64)})
    assert [len(feature.names) for feature in states[1].layout.features.values()] == [7, 7, 1]
    assert any(state.episodes[0].task for state in states[1:])


def test_droid_keeps_commands_and_measurements_apart(platform, samples):
    state = platform.ingest(samples / "robot/droid_trajectory.h5")
    assert ({stream.samples for stream in state.streams}, state.episodes[0].outcome) == ({435}, "success")
    dataset = platform.load(platform.build("teleop"))
    first = dataset[0]
    assert (dataset.fps, sum(dataset.hf_dataset[:]["valid.action"])) == (15, 342)  # 93 were not sent
    with h5py.File(samples / "robot/droid_trajectory.h5") as file:
        assert first["action"][:7].tolist() == np.float32(file["action/joint_position"][0]).tolist()
        assert (
            first["observation.state"][:7].tolist()
            == np.float32(file["observation/robot_state/joint_positions"][0]).tolist()
        )


@pytest.mark.parametrize("compressed", [False, True])
def test_aloha_is_read_with_its_rate_unverified(platform, tmp_path, compressed):
    def jpeg(picture):
        Image.fromarray(picture[..., ::-1]).save(buffer := io.BytesIO(), "JPEG")  # as OpenCV writes an RGB array
        return np.frombuffer(buffer.getvalue().ljust(9000, b"\0"), np.uint8)

    pictures = [make.stamp(n) * np.uint8([1, 0, 0]) for n in range(1, 7)]
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["observations/qpos"], file["observations/qvel"], file["action"] = np.eye(6), np.ones((6, 6)), 2 * np.eye(6)
        file["observations/images/cam_high"] = [jpeg(picture) for picture in pictures] if compressed else pictures
    state = platform.ingest(tmp_path / "episode_0.hdf5")
    assert "50 Hz is assumed" in next(check.message for check in state.checks if check.name == "real_time")
    item = platform.load(platform.build("teleop"))[2]
    assert (item["observation.state"].tolist(), item["action"][2]) == ([0, 0, 1, 0, 0, 0], 2)
    assert make.read_stamp(item["observation.images.cam_high"][[0, 0, 0]]) == 3


@pytest.mark.parametrize(
    ("settings", "rate"),
    [({"env_kwargs": {"control_freq": 20}}, 20), ({"sim_args": {"dt": 0.01, "decimation": 4}}, 25)],
)
def test_each_demo_of_robomimic_or_isaac_lab_is_a_capture_and_a_bad_one_holds_no_other(
    platform, tmp_path, settings, rate
):
    with h5py.File(tmp_path / "lift.hdf5", "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps(settings)
        for number in (0, 2, 10):
            demo = file.create_group(f"data/demo_{number}")
            demo["actions"], demo["obs/eef_pos"] = np.full((4, 7), number), np.ones((3 if number == 2 else 4, 3))
            demo["obs/agentview_image"], demo.attrs["success"] = [make.stamp(n + 1) for n in range(4)], number == 0
    first, short, last = platform.ingest_all(tmp_path / "lift.hdf5")
    assert (first.episodes[0].outcome, last.episodes[0].outcome, last.layout.rate_hz) == ("success", "failure", rate)
    assert "has 3 rows for 4 steps" in short.reason


@pytest.mark.parametrize("how", ["link", "storage", "virtual"])
def test_an_hdf5_file_cannot_reach_into_another(platform, tmp_path, how):
    with h5py.File(tmp_path / "secret.h5", "w") as secret:
        secret["x"] = np.ones((4, 2))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if how == "link":
            file["action"] = h5py.ExternalLink(str(tmp_path / "secret.h5"), "x")
        elif how == "storage":
            file.create_dataset("action", (4, 2), "f8", external=[(str(tmp_path / "secret.h5"), 0, 64)])
        else:
            layout = h5py.VirtualLayout((4, 2), "f8")
            layout[:] = h5py.VirtualSource(tmp_path / "secret.h5", "x", (4, 2))
            file.create_virtual_dataset("action", layout)
    assert "another file" in platform.ingest(tmp_path / "a.h5").reason


def test_a_simulators_state_holds_no_command_and_no_pixel_and_its_rest_is_no_freeze(platform, tmp_path):
    with h5py.File(tmp_path / "sim.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
        data.attrs["problem_info"] = json.dumps({"language_instruction": "Lift it"})
        demo = data.create_group("demo_0")
        demo["actions"], demo["obs/actions"], demo["obs/joint_pos"] = (np.arange(60.0).reshape(30, 2),) * 3
        demo["obs/depth"], demo.attrs["success"] = np.ones((30, 32, 32, 1)), 1
        demo["obs/front"] = [make.stamp(min(n, 10) + 1).transpose(2, 0, 1) for n in range(30)]
    state = platform.ingest(tmp_path / "sim.hdf5")
    assert (state.disposition, state.episodes[0].task, state.episodes[0].outcome) == ("accept", "Lift it", "success")
    assert state.layout.features["observation.state"].names == ("joint_pos.0", "joint_pos.1")
    assert make.read_stamp(platform.load(platform.build("teleop"))[4]["observation.images.front"]) == 5


def test_metadata_of_an_unforeseen_shape_holds_its_capture_with_a_cause(platform, tmp_path):
    root = v21(tmp_path / "set", [0])
    make.write_rows(root / "meta/tasks.jsonl", [{"task_index": 0}])
    assert "not laid out as the lerobot reader expects (KeyError: 'task')" in platform.ingest(root).reason


def test_a_groot_group_belongs_to_the_column_that_its_original_key_names(platform, tmp_path):
    root = v21(tmp_path / "set", [0])
    info, data = json.loads((root / "meta/info.json").read_text()), next(root.glob("data/*/*.parquet"))
    extra = ("observation.state", "observation.eef", "action.base")
    info["features"] |= dict.fromkeys(extra, info["features"]["action"])
    (root / "meta/info.json").write_text(json.dumps(info))
    pl.read_parquet(data).with_columns(pl.col("action").alias(key) for key in extra).write_parquet(data)
    first, second = {"start": 0, "end": 1}, {"start": 1, "end": 2}
    modality = {
        "state": {"arm": first, "height": second | {"original_key": "observation.eef"}},
        "action": {"arm": first | {"original_key": "action"}, "turn": second | {"original_key": "action.base"}},
    }
    (root / "meta/modality.json").write_text(json.dumps(modality))
    assert {stream.name: stream.groups for stream in platform.ingest(root).streams if stream.groups} == {
        "state": {"arm": ("state.0",)},
        "eef": {"height": ("eef.1",)},
        "action": {"arm": ("action.0",)},
        "action.base": {"turn": ("action.base.1",)},
    }
