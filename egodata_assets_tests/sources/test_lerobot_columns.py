"""Each column of a LeRobot dataset is a feature, a stream, or named as not read."""

import numpy as np
import polars as pl
import pytest

from egodata_assets_tests.sources.lerobot_sets import CAMERA, Draft, read_episodes, vector

TEXT = {"dtype": "string", "shape": [1], "names": None}


@pytest.fixture
def draft():
    """One episode of three steps, with no camera."""
    made = Draft(lengths=(3,))
    made.remove(CAMERA)
    return made


@pytest.fixture
def read(tmp_path):
    return lambda draft: read_episodes(draft.write(tmp_path / "set"))[0]


def test_openpis_columns_are_exported_as_the_state_and_the_action(platform, cases):
    source = pl.read_parquet(cases / "openpi_keys/data/chunk-000/episode_000000.parquet")

    state = platform.ingest(cases / "openpi_keys")
    dataset = platform.load(platform.build("teleop"))

    assert state.unexported == ()
    assert next(check.disposition for check in state.checks if check.name == "all_tracks_read") == "accept"
    for key, column in (("observation.state", "state"), ("action", "actions")):
        assert np.array_equal(np.stack(dataset.hf_dataset[:][key]), np.float32(source[column].to_list()))
        assert dataset.features[key]["names"] == [f"{column}.{n}" for n in range(3)]


def test_split_columns_are_joined_and_none_is_lost(platform, draft, tmp_path):
    draft.remove("action")
    for prefix, sign in (("observation.states", 1.0), ("actions", -1.0)):
        draft.add(f"{prefix}.effector.position", lambda n, sign=sign: sign, vector(1, {"motors": ["grip"]}))
        draft.add(f"{prefix}.end.position", lambda n: [[1.0, 2], [3, 4]], vector(2) | {"shape": [2, 2]})
        draft.add(f"{prefix}.joint.position", lambda n, sign=sign: [sign * n, 7], vector(2, {"motors": ["a", "b"]}))
    draft.add("reward", lambda n: n / 2, vector(1))
    platform.program("teleop", thresholds={"stuck_s": 0.1})  # so that the resting gripper is judged

    assert platform.ingest(draft.write(tmp_path / "set")).disposition == "accept"
    dataset = platform.load(platform.build("teleop"))

    last = dataset[2]
    assert dataset.features["action"]["names"] == ["grip", "a", "b"]
    assert (last["action"].tolist(), last["observation.state"].tolist()) == ([-1, -2, 7], [1, 2, 7])
    assert last["action.end.position"].tolist() == last["observation.states.end.position"].tolist() == [1, 2, 3, 4]
    assert last["next.reward"] == 1


def test_a_feature_of_two_dimensions_is_read_as_hugging_face_stores_it(draft, tmp_path):
    import datasets

    draft.features["action"]["shape"] = [2, 2]
    draft.add("action", lambda n: [[n, 1.0], [2, 3]])
    root = draft.write(tmp_path / "set")
    rows = datasets.Dataset.from_list(draft.rows).cast_column("action", datasets.Array2D((2, 2), "float32"))
    rows.to_parquet(root / "data/chunk-000/file-000.parquet")

    (episode,) = read_episodes(root)

    assert [values[2] for values in episode.exported()["action"].values()] == [2, 1, 2, 3]


def test_parts_with_the_same_names_are_told_apart(draft, read):
    draft.remove("action")
    draft.add("action.left_arm", lambda n: [1.0, 2], vector(2, ["a", "b"]))
    draft.add("action.right_arm", lambda n: [3.0, 4], vector(2, ["a", "b"]))

    action = {name: values[0] for name, values in read(draft).exported()["action"].items()}

    assert action == {"left_arm.a": 1, "left_arm.b": 2, "right_arm.a": 3, "right_arm.b": 4}


def test_the_program_is_left_to_choose_between_two_actions(draft, read):
    draft.remove("action")
    for key in ("human_action", "policy_action"):
        draft.add(key, lambda n: [n, 1.0], vector(2))

    episode = read(draft)

    assert [stream.label for stream in episode.reading.streams if stream.kind == "action"] == [*draft.features][-2:]
    assert list(episode.exported()) == ["action.human_action", "action.policy_action"]


@pytest.mark.parametrize(
    ("written", "names"),
    [
        (["a", "b"], ["a", "b"]),
        ([["a", "b"]], ["a", "b"]),
        ({"motors": ["a", "b"]}, ["a", "b"]),
        ({"b": 1, "a": 0}, ["a", "b"]),
        ({"left": ["grip"], "right": ["grip"]}, ["left.grip", "right.grip"]),
        (["actions"], ["action.0", "action.1"]),
        ("actions", ["action.0", "action.1"]),
        (["a", "a"], ["action.0", "action.1"]),
    ],
)
def test_names_are_read_in_each_of_their_forms(draft, read, written, names):
    draft.features["action"]["names"] = written

    assert list(read(draft).exported()["action"]) == names


def test_all_that_is_not_read_is_named_with_a_reason(tmp_path):
    draft = Draft(lengths=(3,), info={"license": "MIT"})
    draft.add("undeclared", lambda n: n)
    draft.add("operator", lambda n: "Ana", TEXT)
    draft.add("points", lambda n: [1.0] * n, vector(2))
    draft.add("language_persistent", lambda n: [{"style": "subtask", "content": "Reach"}], {"dtype": "language"})
    draft.features["action.base"] = vector(2)
    draft.episodes[0] |= {"action_config": [{"start_frame": 0}], "stats/action/min": [0.0], "scene": 4}
    root = draft.write(tmp_path / "set")
    (root / "annotations").mkdir()
    for name in ("meta/subtasks.jsonl", "annotations/episode_000000.json", "annotations/episode_000001.json"):
        (root / name).write_text("{}")

    (episode,) = read_episodes(root)

    assert episode.unread.keys() == {
        *("operator", "points", "language_persistent", "action.base", "action_config in meta/episodes"),
        *("meta/subtasks.jsonl", "annotations/episode_000000.json"),
    }
    described = {item.name for item in episode.reading.unread} - episode.unread.keys()
    assert described >= {"license in meta/info.json", "stats in meta/episodes", "scene in meta/episodes"}
    assert not any("has no use for it" in item.reason or "Ana" in str(item) for item in episode.reading.unread)
    assert episode.unread["action.base"].holds == "action"
    assert "undeclared" in [stream.label for stream in episode.reading.streams]


def test_an_action_of_changing_shape_holds_its_episode(draft, read):
    draft.rows[1]["action"] = [1.0]

    assert "`action` of data/chunk-000/file-000.parquet cannot be read" in read(draft).fault


def tasks_of(episode):
    return [(change.time_ns, change.task) for change in episode.reading.tasks]


def test_an_instruction_on_each_step_is_the_task_where_the_dataset_has_no_other(draft, read):
    draft.tasks = ("", " ")
    draft.add("language_instruction", lambda n: "Open" if n < 2 else "Close", TEXT)

    episode = read(draft)

    assert (tasks_of(episode), episode.unread) == ([(0, "Open"), (200_000_000, "Close")], {})


def test_another_wording_beside_the_task_is_named(draft, read):
    draft.add("language_instruction", lambda n: "Pick", TEXT)
    draft.add("language_instruction_2", lambda n: "Take", TEXT)
    draft.add("language_instruction_3", lambda n: "", TEXT)

    episode = read(draft)

    assert (tasks_of(episode), list(episode.unread)) == ([(0, "Pick")], ["language_instruction_2"])


def test_groots_annotation_is_the_task(draft, read):
    draft.add("annotation.human.action.task_description", lambda n: 1, vector(1, dtype="int64"))

    assert tasks_of(read(draft)) == [(0, "Place")]


def test_a_task_index_that_names_no_task_holds_an_episode_of_several(draft, read):
    draft.rows[2]["task_index"], draft.episodes[0]["tasks"] = 9, ["Pick", "Pour"]

    assert "task_index 9 is not among the dataset's tasks" in read(draft).fault


@pytest.mark.parametrize(
    ("key", "flags", "outcome"),
    [
        ("is_episode_successful", [True] * 3, "success"),
        ("is_episode_successful", [False] * 3, "failure"),
        ("next.success", [False, False, True], "success"),
        ("next.success", [False] * 3, None),
        ("next.done", [False, False, True], None),
    ],
)
def test_only_a_flag_that_means_so_is_an_outcome(draft, read, key, flags, outcome):
    draft.add(key, flags.__getitem__, vector(1, dtype="bool"))

    assert read(draft).reading.outcome == outcome


def test_an_action_that_an_earlier_release_masked_stays_masked(platform, draft, tmp_path):
    draft.add("valid.action", lambda n: n != 1, vector(1, dtype="bool"))
    platform.ingest(draft.write(tmp_path / "set"))

    steps = pl.read_parquet(platform.folder(platform.build("teleop")) / "lerobot/train/data/chunk-000/file-000.parquet")

    assert steps["valid.action"].to_list() == [True, False, True]
