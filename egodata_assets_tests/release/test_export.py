"""What LeRobot's own loader returns, against what was planted."""

import json
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from egodata_assets.core.errors import EgodataError
from egodata_assets_tests import factories as make

HEAD, SCREEN = "observation.images.head", "observation.images.screen"
STATE = {"observation.state": {"stream": "state", "fields": ["pose"]}}


@pytest.mark.parametrize(("gop", "rate"), [(2, 30), (5, 35)])
def test_every_frame_action_and_task_is_the_right_one_across_shards(platform, tmp_path, gop, rate):
    platform.program("game", export={"gop": gop, "video_file_mb": 0.005, "data_file_mb": 0.003, "features": STATE})
    ranges = [(0, 11), (11, 13), (13, 30), (33, 60)]
    planted = []
    for session, first_tick in enumerate((100, 5000, 31000)):
        episodes = [
            {"start_s": round(a / rate, 3), "end_s": round(b / rate, 3), "task": f"Task {session}/{a}"}
            for a, b in ranges
        ]
        folder = make.game_session(
            tmp_path / str(session), 60, first_tick=first_tick, tick_hz=rate, fps=rate, episodes=episodes
        )
        platform.ingest(folder, id=f"s{session}", contributor="one")
        planted += [(first_tick + step, f"Task {session}/{a}", step - a) for a, b in ranges for step in range(a, b)]

    release = platform.build("game")

    root = platform.folder(release) / "lerobot/train"
    assert 2 < len(list(root.glob("videos/*/*/*.mp4"))) < 12
    assert 2 < len(list(root.glob("data/*/*.parquet"))) < 12
    dataset = platform.load(release)
    for index in range(12):
        assert index in pl.read_parquet(root / dataset.meta.get_data_file_path(index))["episode_index"]
    commands = dataset.meta.features["action"]["info"]["commands"]
    assert len(dataset) == len(planted)
    for item, (tick, task, frame_index) in zip((dataset[n] for n in range(len(dataset))), planted, strict=True):
        assert (make.read_stamp(item[SCREEN]), item["task"], item["frame_index"]) == (tick, task, frame_index)
        assert item["action"][:2].tolist() == make.action_at(tick)["control_vector"]
        assert commands[int(item["action"][2])] == make.action_at(tick)["discrete_command"]
        assert item["observation.state"].tolist() == [tick, 0.5]
    through_pyav = platform.load(release, video_backend="pyav")
    assert [make.read_stamp(through_pyav[n][SCREEN]) for n in range(len(planted))] == [tick for tick, _, _ in planted]


@pytest.mark.parametrize(("program", "fps"), [("ego", 30), ("teleop", Fraction(30000, 1001))])
def test_ntsc_video_loads_on_a_30_hz_grid_and_at_its_own_rate(platform, tmp_path, program, fps):
    source = Fraction(30000, 1001)
    platform.program(program, predicts=[])
    platform.ingest(make.video(tmp_path / "a.mp4", 45, source), program=program)
    dataset = platform.load(platform.build(program))
    assert dataset.fps == float(fps)
    assert [make.read_stamp(dataset[n][HEAD]) for n in range(len(dataset))] == [n * source // fps for n in range(45)]
    assert dataset[0]["task"] == "unspecified"


def test_a_window_stops_at_its_episodes_end_and_a_policy_can_be_built_from_the_features(platform, tmp_path):
    from lerobot.utils.feature_utils import dataset_to_policy_features

    platform.ingest(
        make.game_session(tmp_path / "s", episodes=[{"start_s": 0, "end_s": 0.5}, {"start_s": 0.5, "end_s": 1}])
    )
    dataset = platform.load(platform.build("game"), delta_timestamps={"action": [0, 1 / 30]})
    assert dataset[14]["action_is_pad"].tolist() == [False, True]
    assert {key: feature.shape for key, feature in dataset_to_policy_features(dataset.features).items()} == {
        SCREEN: (3, 96, 128),
        "action": (3,),
    }


@pytest.mark.parametrize("row", [{"throttle": 0.5}, {"discrete_command": "go"}])
def test_an_action_of_one_value_loads(platform, tmp_path, row):
    platform.ingest(make.game_session(tmp_path / "s", action=lambda tick: {"tick": tick} | row))
    assert platform.load(platform.build("game"))[3]["action"].item() == row.get("throttle", 0)


def test_sessions_that_order_their_keys_differently_share_an_export(platform, tmp_path):
    platform.ingest(make.game_session(tmp_path / "a", action=lambda tick: {"tick": tick, "x": 1, "y": 2}), session="s")
    platform.ingest(make.game_session(tmp_path / "b", action=lambda tick: {"y": 2, "tick": tick, "x": 1}), session="s")
    dataset = platform.load(platform.build("game"))
    assert dataset[0]["action"].tolist() == dataset[59]["action"].tolist() == [1, 2]


def test_statistics_are_exact_and_every_split_has_those_of_train(platform, tmp_path):
    platform.program("game", export={"features": STATE})
    halves = np.concatenate([np.zeros((48, 128, 3), np.uint8), np.full((48, 128, 3), 255, np.uint8)])
    make.video(make.game_session(tmp_path / "a", 3, first_tick=10000) / "obs.mp4", 3, draw=lambda _: halves)
    platform.ingest(tmp_path / "a")
    platform.build("game")
    platform.ingest(make.game_session(tmp_path / "b", first_tick=0))

    release = platform.build("game", "2")

    train, test = (platform.load(release, split).meta.stats for split in ("train", "test"))
    assert train["observation.state"]["std"][0] == pytest.approx(0.8165, abs=1e-4)
    assert train["observation.state"]["q10"][0] == pytest.approx(10000.2)
    assert train[SCREEN]["std"] == pytest.approx(np.full((3, 1, 1), 0.5), abs=0.005)
    assert all(np.array_equal(train[key][name], test[key][name]) for key in train for name in train[key])


def test_a_tick_that_a_step_lacks_holds_zeros_and_is_no_part_of_the_statistics(platform, tmp_path):
    platform.program("game", thresholds={"missing_action_ticks": 2})
    platform.ingest(make.game_session(tmp_path / "s", 18, tick_hz=45, without_actions=[106, 107]))
    release = platform.build("game", formats=["parquet"])
    steps = pl.read_parquet(platform.folder(release) / "parquet/train/steps")
    ticks, present = steps["ticks.action"].to_numpy().reshape(-1, 2, 3), steps["ticks.present"].to_numpy() > 0
    assert not ticks[~present].any()
    assert steps.filter(~pl.col("valid.action"))["action"].to_list() == [[0, 0, 0]] * 2
    stated = json.loads((platform.folder(release) / "statistics.json").read_text())["ticks.action"]
    assert stated["mean"][3:] == pytest.approx(ticks[present[:, 1], 1].mean(axis=0))
    assert stated["min"][3] > 25
    assert not platform.failed_checks(release, "format-parquet")


@pytest.mark.slow
def test_an_episode_of_2100_seconds_is_exported_in_linked_parts_that_load(platform, tmp_path):
    platform.program("teleop", predicts=[])
    platform.ingest(make.video(tmp_path / "a.mp4", 6300, 3, size=(32, 32)), program="teleop", id="long")
    release = platform.build("teleop")
    dataset = platform.load(release)
    ids = pl.read_parquet(dataset.root / "meta/episode_ids.parquet")
    assert ids.select("id", "continues").rows() == [("long.000.part1", None), ("long.000.part2", "long.000.part1")]
    assert [make.read_stamp(dataset[n][HEAD]) for n in (3149, 3150, 6298, 6299)] == [3149, 3150, 6298, 6299]


def test_clips_under_different_codec_headers_never_share_a_file(platform, tmp_path, monkeypatch):
    platform.ingest(
        make.capture_folder(tmp_path / "a", {"episodes": [{"start_s": 0.1, "end_s": 1}]}), id="a", session="s"
    )
    platform.ingest(make.video(tmp_path / "b.mp4", first=100), id="b", session="s")
    monkeypatch.setattr("egodata_assets.core.media.h264.BT601", 5)  # as if another x264 wrote another header
    dataset = platform.load(platform.build())
    assert len(list(dataset.root.glob("videos/*/*/*.mp4"))) == 2
    assert [make.read_stamp(dataset[n][HEAD]) for n in range(len(dataset))] == [*range(3, 30), *range(100, 130)]


def test_episodes_whose_features_differ_are_named_and_where_picks_one_group(platform, tmp_path):
    platform.ingest(make.game_session(tmp_path / "a", environment="harbour"), id="a")
    platform.ingest(make.game_session(tmp_path / "b", 24, tick_hz=24, fps=24, environment="desert"), id="b")
    with pytest.raises(EgodataError, match=r'(?s)at 30 fps.*: a \(--where "environment=harbour"\).*at 24 fps.*: b'):
        platform.build("game")
    assert [e.capture for e in platform.build("game", environment="desert").result.plan.episodes] == ["b"]


def test_a_release_names_what_it_leaves_out_and_why(platform, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="good")
    platform.ingest(make.video(tmp_path / "b.mp4", first=50), id="private", allow=False)
    platform.ingest(make.truncate(make.video(tmp_path / "c.mp4")), id="cut")
    platform.receive(make.video(tmp_path / "d.mp4", first=90), id="new")
    plan = platform.build().result.plan
    assert [episode.capture for episode in plan.episodes] == ["good"]
    assert [(each.capture, each.code) for each in plan.excluded] == [
        ("cut", "repeat"),
        ("new", "waiting"),
        ("private", "rights"),
    ]
    assert "egodata rights grant --capture private record,deliver,retain" in plan.excluded[2].reason


def test_a_version_never_changes_and_new_bounds_decode_nothing(platform, tmp_path, forbid_decoding):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")
    first = platform.build()
    forbid_decoding()
    assert platform.build() == first
    platform.amend("a", {"episodes": "[{start_s: 0.1, end_s: 0.9}]"})
    with pytest.raises(EgodataError, match="A version never changes"):
        platform.build()
    assert platform.build(version="2").result.plan.digest != first.result.plan.digest


def test_a_corrected_card_needs_a_new_version(platform, tmp_path):
    platform.ingest(make.game_session(tmp_path / "s", 4), id="a")
    platform.export("game")
    platform.program("game", limitations=["The left stick drifts."])
    platform.judge("a")
    with pytest.raises(EgodataError, match="A version never changes"):
        platform.export("game")


def test_the_same_inputs_give_the_same_digest_in_another_lake(platform, tmp_path):
    from egodata_assets.core.lake import open_lake

    platform.ingest(make.game_session(tmp_path / "s"))
    with open_lake(str(tmp_path / "elsewhere")) as other:
        elsewhere = type(platform)(other, platform.home)
        elsewhere.ingest(tmp_path / "s")
        assert elsewhere.build("game").result.plan.digest == platform.build("game").result.plan.digest


def test_the_card_says_what_was_not_verified_keeps_text_as_text_and_names_nobody(platform, tmp_path):
    platform.program(task="<script>alert(1)</script> ![x](y)")
    platform.ingest(make.video(tmp_path / "a.mp4"), contributor="Ada Example")
    folder = platform.folder(platform.build())
    card = (folder / "README.md").read_text()
    assert r"\<script\>alert(1)\</script\> \!\[x\](y)" in card
    assert "`episode_bounds` | 1 of 1" in card
    assert "Unverified, and not redacted" in card
    assert not any(b"ada example" in path.read_bytes().lower() for path in folder.rglob("*") if path.is_file())
    assert "lerobot/train/meta/info.json" in json.loads((folder / "manifest.json").read_text())["files"]
