"""RLDS datasets with the features that the TFDS catalogue lists for each."""

import io
import json

import h5py
import numpy as np
import polars as pl
import pytest
from PIL import Image

from egodata_assets.core import tfrecords
from egodata_assets.sources.readers import rlds
from egodata_assets.sources.readers.base import ReadError
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_time import view_of
from egodata_assets_tests.sources.readings import features_of, left, read, samples_left

STEPS = 6
FLAGS = {"is_first": np.arange(STEPS) == 0, "is_last": np.arange(STEPS) == STEPS - 1}
STAMPS = [Image.fromarray(make.stamp(n + 1)) for n in range(STEPS)]


def ramp(width, start=0):
    return np.float32(start + np.arange(STEPS)[:, None] / 16 + np.arange(width))


def png(image):
    image.save(data := io.BytesIO(), "png")
    return data.getvalue()


def described(values):
    """A feature's entry in features.json, and its values as the record holds them."""
    if isinstance(values[0], str):
        return {"text": {}}, [text.encode() for text in values]
    if isinstance(values[0], Image.Image):
        return {"image": {"dtype": "uint8", "shape": {"dimensions": [*values[0].size[::-1], 3]}}}, map(png, values)
    values = np.asarray(values)
    return {"tensor": {"dtype": values.dtype.name, "shape": {"dimensions": values.shape[1:]}}}, values.ravel()


def nested(specs):
    features = {}
    for top in dict.fromkeys(key.partition("/")[0] for key in specs):
        inner = {key.partition("/")[2]: spec for key, spec in specs.items() if key.startswith(f"{top}/")}
        own = specs.get(top) or nested(inner)
        features[top] = {"sequence": {"feature": own}} if top == "steps" else own
    return {"featuresDict": {"features": features}}


def dataset(root, steps, metadata=(), name="set", shard="{}-train.tfrecord-00000-of-00001", **split):
    """One episode."""
    fields = {f"steps/{key}": described(values) for key, values in (FLAGS | steps).items()}
    fields |= {key: described([value]) for key, value in dict(metadata).items()}
    root.mkdir(exist_ok=True)
    with (root / shard.format(name)).open("wb") as file:
        tfrecords.write_record(file, tfrecords.example_of({key: own[1] for key, own in fields.items()}, 2**30))
    info = {"name": name, "splits": [{"name": "train", "shardLengths": ["1"], **split}]}
    (root / "dataset_info.json").write_text(json.dumps(info))
    (root / "features.json").write_text(json.dumps(nested({key: own[0] for key, own in fields.items()})))
    return root


def reading_of(root):
    return read(rlds.READER, root, part="train-000000")


def droid(root, instructions=("", "Open it", "Pull the drawer")):
    widths = {"cartesian_position": 6, "gripper_position": 1, "joint_position": 7}
    steps = {f"observation/{name}": ramp(width, width) for name, width in widths.items()}
    steps |= {f"action_dict/{name}": ramp(width, -width) for name, width in (widths | {"joint_velocity": 7}).items()}
    steps["action"] = np.hstack([steps["action_dict/cartesian_position"], steps["action_dict/gripper_position"]])
    steps |= {"reward": ramp(1)[:, 0], "discount": np.ones(STEPS, np.float32), "observation/wrist_image_left": STAMPS}
    steps |= {
        f"language_instruction{n}": [text] * STEPS for n, text in zip(("", "_2", "_3"), instructions, strict=True)
    }
    folder = "/nfs/ada-lovelace/LAB/success/2023-06-27/Tue_Jun_27"
    paths = {"file_path": f"{folder}/trajectory.h5", "recording_folderpath": f"{folder}/recordings/MP4"}
    return dataset(root, steps, {f"episode_metadata/{name}": path for name, path in paths.items()}), steps


def test_a_droid_failure_stays_out_of_main(platform, cases):
    success, failure = platform.ingest_all(cases / "droid_rlds_failure", session="one")
    assert (success.episodes[0].outcome, failure.episodes[0].outcome) == ("success", "failure")
    assert [episode.capture for episode in platform.export("teleop").result.plan.episodes] == [success.id]


def test_droids_state_commands_and_reward_are_exported_and_its_last_command_is_masked(platform, tmp_path):
    root, source = droid(tmp_path / "droid")
    state = platform.ingest(root)
    folder = platform.folder(platform.build("teleop", formats=["parquet", "rlds", "groot"]))

    assert (state.layout.rate_hz, state.episodes[0].task) == (15, "Open it")
    assert state.layout.features["action"].meaning.kind == "end_effector_pose"
    expected = {
        "observation.state": np.hstack([source["observation/joint_position"], source["observation/gripper_position"]]),
        "observation.cartesian_position": source["observation/cartesian_position"],
        "action": source["action"],
        "action.joint_velocity": source["action_dict/joint_velocity"],
        "next.reward": source["reward"],
    }
    for steps in map(pl.read_parquet, (folder / "lerobot/train/data", folder / "parquet/train/steps")):
        for key, values in expected.items():
            assert np.ravel(steps[key].to_list()).tolist() == values.ravel().tolist()
            assert steps[f"valid.{key}"].to_list() == [True] * (STEPS - 1) + [not key.startswith("action")]
    (cut,) = pl.read_parquet(next(folder.glob("groot/train/**/episode_ids.parquet"))).select("frames", "outcome").rows()
    assert cut == (STEPS - 1, "success")
    record = tfrecords.example_type().FromString(next(folder.glob("rlds/train/*.tfrecord-*")).read_bytes()[12:-4])
    written = {entry.key: entry.value for entry in record.features.feature}
    assert list(written["steps/reward"].floats.value) == source["reward"].tolist()
    assert list(written["steps/valid.action"].integers.value) == [1] * (STEPS - 1) + [0]
    kept = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    assert not any(b"lovelace" in data for data in (*kept, state.model_dump_json().encode()))


def test_our_own_export_comes_back_with_its_masks_and_a_valid_last_action(platform, tmp_path):
    action = np.where(np.arange(STEPS)[:, None] == 2, np.float32("nan"), ramp(2))
    steps = {"action": action, "is_last": np.zeros(STEPS, bool), "observation/top": STAMPS}
    export = {"features": {"action": {"stream": "action"}}, "optional": ["action"]}
    platform.program("teleop", source_rate_hz=12.5, export=export)
    first = platform.ingest(dataset(tmp_path / "set", steps, {"success": True}))

    exported = platform.folder(platform.build("teleop", formats=["rlds"])) / "rlds/train"
    platform.program("teleop")
    again = platform.ingest(make.writable_copy(exported, tmp_path / "copy"))

    assert view_of(platform, again)["valid.action"].to_list() == [True, True, False, True, True, True]
    assert (again.episodes[0].outcome, again.layout.rate_hz) == ("success", 12.5)
    assert again.layout.cameras == first.layout.cameras


def test_a_further_wording_is_named_and_a_blank_one_holds_nothing(tmp_path):
    assert samples_left(reading_of(droid(tmp_path)[0])).keys() == {"steps/language_instruction_3"}
    assert not samples_left(reading_of(droid(tmp_path, ("Open it", "", "Open it"))[0]))


@pytest.mark.parametrize(
    ("parts", "action"),
    [
        (  # RT-1
            "base_displacement_vector gripper_closedness_action rotation_delta terminate_episode world_vector",
            "world_vector rotation_delta gripper_closedness_action base_displacement_vector",
        ),
        ("open_gripper rotation_delta terminate_episode world_vector", "world_vector rotation_delta open_gripper"),
        ("actions rel_actions_gripper rel_actions_world terminate_episode", "actions"),  # TACO Play
        (  # BC-Z
            "future/axis_angle_residual future/target_close future/xyz_residual",
            "future.xyz_residual future.axis_angle_residual future.target_close",
        ),
    ],
)
def test_a_dictionary_of_actions_is_joined_in_the_usual_order_and_no_part_is_lost(tmp_path, parts, action):
    features = features_of(reading_of(dataset(tmp_path, {f"action/{name}": ramp(3) for name in parts.split()})))
    assert features["action"] == [f"action.{name}" for name in action.split()]
    assert sum(map(len, features.values())) == len(parts.split())


def test_no_command_id_or_instruction_is_part_of_the_state(tmp_path):
    names = ("base_pose_tool_reached", "gripper_closed", "gripper_closedness_commanded", "task_id")
    codes = np.int32([[*"push the café cup".encode().ljust(512, b"\0")]] * STEPS)  # as in Language Table
    steps = {f"observation/{name}": ramp(2) for name in names} | {"observation/instruction": codes}
    reading = reading_of(dataset(tmp_path, steps))
    assert features_of(reading) == {"observation.state": ["base_pose_tool_reached", "gripper_closed"]}
    assert [each.task for each in reading.tasks] == ["push the café cup"]


@pytest.mark.parametrize(
    ("steps", "metadata"),
    [
        ({"observation/natural_language_instruction": ["Lift"] * STEPS}, {}),
        ({"language_instruction": [""] * STEPS}, {"episode_metadata/task_description": "Lift"}),
    ],
)
def test_the_instruction_is_found_under_other_keys(tmp_path, steps, metadata):
    assert [each.task for each in reading_of(dataset(tmp_path, steps, metadata)).tasks] == ["Lift"]


@pytest.mark.parametrize(
    ("metadata", "outcome"),
    [
        ({"success": False}, "failure"),
        ({"episode_metadata/success": np.float32(1)}, "success"),
        ({"episode_metadata/success": np.float32(0.5)}, None),
        ({"aspects/success": False, "aspects/has_aspects": False}, None),
        ({"aspects/success": False, "aspects/has_aspects": True}, "failure"),
        ({"invalid": True}, "interrupted"),
        ({"episode_metadata/file_path": "gs://success/LAB/failure/2023-06-27/Tue/trajectory.h5"}, "failure"),
        ({"episode_metadata/file_path": "/failure/a/b/c/success_rate/out.npy"}, None),
        ({"episode_metadata/file_path": "/a/failure/b.h5", "success": True}, "failure"),
    ],
)
def test_the_outcome_is_read_only_where_the_episode_states_it(tmp_path, metadata, outcome):
    assert reading_of(dataset(tmp_path, {"action": ramp(2)}, metadata)).outcome == outcome


def test_what_is_not_read_is_named_with_its_reason_and_the_rest_is_read(tmp_path):
    steps = {
        "action": ramp(2),
        "observation/state": np.zeros((STEPS, 5000), np.float32),
        "observation/segmentation": np.zeros((STEPS, 16, 16), np.int32),
        "observation/front": np.array(STAMPS),
        "observation/clock": np.full(STEPS, 2**63 + 5, np.uint64),
        "observation/touch": ramp(2)[:3],
        "language_embedding": ramp(512),
        "skill": ["reach"] * STEPS,
        "stowaway": ramp(1),
    }
    root = dataset(tmp_path, steps, {"episode_metadata/episode_id": 4, "episode_metadata/goal": STAMPS[0]})
    declared = json.loads((root / "features.json").read_text())
    del declared["featuresDict"]["features"]["steps"]["sequence"]["feature"]["featuresDict"]["features"]["stowaway"]
    (root / "features.json").write_text(json.dumps(declared))

    reading = reading_of(root)

    assert {name.rpartition("/")[2]: item.holds for name, item in left(reading).items()} == {
        "state": "state",
        **dict.fromkeys(("segmentation", "touch", "skill", "stowaway", "goal"), "samples"),
        **dict.fromkeys(("language_embedding", "episode_id"), "description"),
    }
    assert make.read_stamp([*rlds.frames(root, "front", part="train-000000")][3].to_ndarray()) == 4


def test_the_cameras_that_open_x_published_as_bgr_come_out_red(tmp_path):
    cameras = {"observation/image": (200, 0, 0), "observation/hand_image": (0, 0, 200)}
    steps = {key: [Image.new("RGB", (32, 24), colour)] * STEPS for key, colour in cameras.items()}
    root = dataset(tmp_path, steps, name="berkeley_autolab_ur5")
    for label in ("image", "hand_image"):
        frame = next(rlds.frames(root, label, part="train-000000"))
        assert frame.to_ndarray(format="rgb24")[0, 0].tolist() == [200, 0, 0]
    assert [stream.label for stream in reading_of(root).streams if stream.channels] == ["hand_image"]


def test_envloggers_shards_are_found_by_their_template(tmp_path):
    template = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_INDEX}"
    root = dataset(tmp_path, {"action": ramp(2)}, shard="{}-train.tfrecord-00000", filepathTemplate=template)
    assert features_of(reading_of(root)) == {"action": ["action"]}


def test_a_tfds_dataset_of_another_kind_is_not_called_damaged(tmp_path):
    root = dataset(tmp_path, {})
    (root / "features.json").write_text(json.dumps(nested({"label": {"classLabel": {}}})))
    with pytest.raises(ReadError, match="this TFDS dataset is not RLDS") as caught:
        reading_of(root)
    assert caught.value.fault.kind == "not_a_recording"


def test_every_feature_of_bridge_is_read_or_is_a_description(samples):
    assert not samples_left(reading_of(samples / "robot/rlds_bridge/1.0.0"))


def test_sources_with_and_without_rewards_share_a_release(platform, tmp_path):
    platform.program("teleop", source_rate_hz=10)
    platform.ingest(dataset(tmp_path / "a", {"action": ramp(2), "reward": ramp(1)[::-1, 0]}), session="one")
    for name, rewards in (("b", {"rewards": np.full(STEPS, 7.0)}), ("c", {}), ("d", {"rewards": [np.nan] * STEPS})):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.update({"action": ramp(2, ord(name) / 1000)} | rewards)
        platform.ingest(tmp_path / f"{name}.h5", session="one")

    steps = pl.read_parquet(platform.folder(platform.build("teleop")) / "lerobot/train/data")

    assert len(steps) == 4 * STEPS
    rewards = np.ravel(steps.filter("valid.next.reward")["next.reward"].to_list())
    assert rewards.tolist() == [*ramp(1)[:0:-1, 0], *[7] * STEPS]  # a zero on the last step is a placeholder
