"""`merge`, and what a build does with several source datasets."""

import io
import json
import shlex

import h5py
import numpy as np
import pytest

from egodata_assets.core.errors import EgodataError
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release.canonical import canonical_episodes
from egodata_assets_tests.merging.arms import MODEL, MOTORS, NEW, OLD, TO_RADIANS, demonstrations, record

pytestmark = pytest.mark.usefixtures("without_runs", "decode_here")
ALL = ("--program", "lab", "--allow", "all")


def short(seed):
    return demonstrations(seed, count=2, steps=30)


def released_states(platform, release):
    plan = release.result.plan
    episodes = canonical_episodes(platform.lake, plan, plan.episodes)
    return sorted((each.columns["observation.state"] for each in episodes), key=lambda rows: float(rows[:, 0].max()))


def assert_released(platform, release, *sources):
    expected = sorted((rows for source in sources for rows in source), key=lambda rows: float(rows[:, 0].max()))
    for rows, true in zip(released_states(platform, release), expected, strict=True):
        np.testing.assert_allclose(rows, true, atol=1e-3)


def test_two_so101_sets_become_a_trimmed_ranked_release_in_four_commands(egodata, home, tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    first = record(tmp_path / "ann/pick", demonstrations(1, 3, 40, idle=30), NEW, {"front": 1, "wrist": -2})
    second = record(
        tmp_path / "ben/pick", demonstrations(2, 3, 80), MODEL, {"phone": -3, "laptop": 4}, robot_type="so101",
        scale=TO_RADIANS * [1, 1, -1, 1, 1, 0.01], order=[5, 0, 1, 2, 3, 4], fps=20, size=(96, 72), version="v2.1",
    )  # fmt: skip
    (first.root / "README.md").write_text("---\nlicense: apache-2.0\n---\n")

    egodata("merge", first.root, second.root, *ALL, "--yes")
    egodata("trim", "--apply")
    scores = egodata("score", "--json").json
    release = egodata("release", "build", "lab", "1.0.0", "--keep", "0.7", "--json").json

    assert (len(scores), release["state"]) == (6, "candidate")
    assert 3 < len(release["episodes"]) < 6
    sources = [(*pair, "ann") for pair in zip(first.states, first.actions, strict=True)]
    sources += [
        (states[::2], actions[::2], "ben") for states, actions in zip(second.states, second.actions, strict=True)
    ]
    matched = []
    for folder in release["exports"]["lerobot"].values():
        loaded = LeRobotDataset("local/test", root=home / folder)
        assert (loaded.fps, loaded.meta.robot_type, loaded.meta.names["action"]) == (10, "so101_follower", list(NEW))
        assert loaded[0]["observation.images.wrist"].shape == loaded[0]["observation.images.front"].shape == (3, 48, 64)
        steps = loaded.hf_dataset.with_format("numpy")[:]
        for index in range(loaded.num_episodes):
            states, actions = (steps[key][steps["episode_index"] == index] for key in ("observation.state", "action"))
            ((who, start),) = [
                (who, start)
                for true_states, true_actions, who in sources
                for start in range(len(true_states) - len(states) + 1)
                if np.allclose(states, true_states[start : start + len(states)], atol=1e-3)
                if np.allclose(actions, true_actions[start : start + len(states)], atol=1e-3)
            ]
            matched.append(who)
            assert start > 15 or who == "ben"
    assert set(matched) == {"ann", "ben"}
    root = home / release["path"]
    card, credited = (root / "README.md").read_text(), json.loads((root / "croissant.json").read_text())["isBasedOn"]
    assert "| ann/pick | apache-2.0 | so101_follower |" in card
    assert "| ben/pick | not stated | so101 |" in card
    assert credited[0]["license"] == "https://spdx.org/licenses/Apache-2.0.html"


def test_without_a_terminal_it_writes_nothing_and_names_the_options_that_settle_it(egodata, home, tmp_path):
    first = record(tmp_path / "a", short(1), NEW, {"front": 1})
    second = record(tmp_path / "it's: b=2", short(2), OLD, {"top": 2}, scale=TO_RADIANS)
    command = ("merge", first.root, second.root, *ALL)

    (question,) = egodata(*command, "--yes", "--json", status=1).json["questions"]
    options = shlex.split(question["choices"][1]["options"])
    assert "add --yes" in egodata(*command, *options, status=1).err
    assert (egodata("status", "--json").json, user_programs().find("lab")) == ([], None)

    egodata(*command, *options, "--yes")
    assert user_programs().get("lab").export.optional == ("observation.images.front", "observation.images.top")


def test_answers_and_edits_stay_when_another_dataset_is_merged(egodata, platform, home, tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    first, third = record(tmp_path / "a", short(1)), record(tmp_path / "c", short(3), MOTORS, scale=TO_RADIANS)
    second = record(tmp_path / "b", [rows + np.array([0, 0, 0, 90, 0, 0]) for rows in short(2)], OLD)
    monkeypatch.setattr("sys.stdin", Terminal("what?\n1\n"))
    egodata("merge", first.root, second.root, *ALL, "--by", "Rae")
    path = home / "programs/lab.yaml"
    path.write_text(edited := "# Our lab's sets\n" + path.read_text().replace("    b:\n", "    b:  # Ben's arm\n"))

    egodata("merge", first.root, second.root, *ALL, "--yes")
    assert path.read_text() == edited
    egodata("merge", third.root, *ALL, "--yes")

    assert path.read_text().startswith(edited)
    assert user_programs().get("lab").export.datasets["b"].confirmed_by == "Rae"
    assert_released(platform, platform.export("lab"), short(1), short(2), short(3))


@pytest.mark.parametrize("agrees", [False, True])
def test_a_build_refuses_degrees_beside_radians_until_its_command_is_run(egodata, platform, tmp_path, agrees):
    for source in (record(tmp_path / "a", short(1)), record(tmp_path / "b", short(2), scale=TO_RADIANS)):
        platform.ingest_all(source.root)

    with pytest.raises(EgodataError, match="as between degrees and radians") as refusal:
        platform.export("teleop")
    command, statement = str(refusal.value).split("`")[1::2]
    egodata(*shlex.split(command)[1:], *shlex.split(statement) * agrees)

    second = [rows * (TO_RADIANS if agrees else 1) for rows in short(2)]
    assert_released(platform, platform.export("teleop"), short(1), second)


@pytest.mark.parametrize("way_on", ["drop", "confirm"])
def test_a_build_refuses_radians_among_the_degrees_of_one_dataset(egodata, platform, tmp_path, way_on):
    *in_degrees, odd = demonstrations(1, count=3, steps=30)
    platform.ingest_all(record(tmp_path / "a", [*in_degrees, np.radians(odd)]).root)

    with pytest.raises(EgodataError, match=r"a mixes units.*\n.* of a-episode-000002-\w+ is 1/5\d of .*\nLeave"):
        platform.export("teleop")

    if way_on == "drop":
        egodata("drop", "episode_000002", "--why", "It is in radians")
    else:
        platform.program("teleop", export={"datasets": {"a": {"confirmed_by": "Rae"}}})
        egodata("run")
    assert_released(platform, platform.export("teleop"), in_degrees, [np.radians(odd)] * (way_on == "confirm"))


def test_declared_units_convert_with_no_embodiment(platform, tmp_path):
    def declared(stream):
        return {
            "stream": stream,
            "unit": "deg",
            "where": {"dataset": "a"},
            "alternatives": [{"stream": stream, "unit": "rad"}],
        }

    platform.program(
        "teleop", export={"features": {"observation.state": declared("state"), "action": declared("action")}}
    )
    for source in (record(tmp_path / "a", short(1)[:1]), record(tmp_path / "b", short(2), scale=np.pi / 180)):
        platform.ingest_all(source.root)

    release = platform.export("teleop")

    assert_released(platform, release, short(1)[:1], short(2))
    assert "In 2 captures, `action` is converted from rad to deg." in release.result.plan.notes
    assert (
        json.loads((platform.folder(release) / "lerobot/train/meta/info.json").read_text())["robot_type"]
        == "so101_follower"
    )


def test_hdf5_files_join_a_lerobot_set_once_their_rate_is_stated(egodata, platform, tmp_path):
    first, folder = record(tmp_path / "a", short(1)), tmp_path / "aloha"
    folder.mkdir()
    for number, rows in enumerate(short(2)):
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file["observations/qpos"], file["action"] = rows * TO_RADIANS, (np.roll(rows, -1, 0) + 0.3) * TO_RADIANS

    assert "--rate aloha=10" in egodata("merge", first.root, folder, *ALL, "--yes", status=1).err
    egodata("merge", first.root, folder, *ALL, "--yes", "--rate", "aloha=10")

    assert_released(platform, platform.export("lab"), short(1), short(2))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (("--unit", "c=rad"), "The datasets are a, b"),
        (("--unit", "b=furlong"), "must be one of"),
        (("--convert", "b:elbow=-1"), "The nearest is `elbow_flex.pos`"),
        (("--convert", "b:gripper=0"), "other than 0"),
        (("--order", "b=gripper.pos"), "name 6 different columns"),
        (("--camera", "b:top=front"), "no such camera"),
        (("--agree", "a"), "is the layout"),
    ],
)
def test_an_answer_that_fits_nothing_is_an_error(egodata, tmp_path, options, says):
    first, second = (record(tmp_path / name, short(seed)) for seed, name in enumerate("ab"))

    assert says in egodata("merge", first.root, second.root, *ALL, *options, status=2).err


def test_inspect_summarizes_a_dataset_from_the_first_frames_alone(egodata, tmp_path, monkeypatch):
    source, decoded = record(tmp_path / "cubes", short(1), NEW, {"front": 1}), []
    monkeypatch.setattr("egodata_assets.sources.readers.steps.hand_out", decoded.append)

    text, reports = egodata("inspect", source.root).out, egodata("inspect", source.root, "--json").json

    summary, pan = reports[0]["summary"], np.concatenate(source.states)[:, 0]
    assert {frame.time_ns for frame in decoded} == {0}
    assert (text.count("2 episodes at 10 Hz"), text.count("front")) == (1, 1)
    assert [report["streams"][0]["samples"] for report in reports] == list(map(len, source.states))
    assert summary["tasks"] == [{"task": "Pick the cube", "episodes": 2}]
    assert summary["cameras"] == [{"name": "front", "width": 64, "height": 48}]
    assert summary["features"]["observation.state"][0] == {"name": NEW[0], "min": 0, "max": pan.max(), "unit": None}
