"""One release from several devices, and several programs on one set of captures."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from egodata_assets.batches import VLA, Examples, Recipe
from egodata_assets.capture import rights
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import BadDataError, EgodataError
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval
from egodata_assets.release.build import ReleaseBuild
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make
from egodata_assets_tests.release import planted
from egodata_assets_tests.release.planted import CHASE, DEPTH, SCREEN, STATE
from egodata_assets_tests.servers import ROOT

HEAD = "observation.images.head"


def test_aria_and_gopro_give_imu_gaze_hands_and_pose_masked_where_a_device_has_none(platform, home, samples):
    from projectaria_tools.core import data_provider

    (home / "programs").mkdir(parents=True)
    shutil.copy(ROOT / "examples/mixed_devices.yaml", home / "programs")
    platform.program("small", extends="mixed_devices", export={"width": 128, "height": 96})
    sources = {"gen1": "aria/gen1_with_gaze", "gen2": "aria/gen2_hands.vrs", "gopro": "gopro/hero7.mp4"}
    for name, source in sources.items():
        platform.ingest(samples / source, id=name, program="small", session="one")
    release = platform.build("small", formats=["parquet"])

    dataset = platform.load(release)
    keys = [f"observation.{name}" for name in ("gyro", "accel", "gaze", "left_hand", "right_hand", "pose")]
    spans = [range(each["dataset_from_index"], each["dataset_to_index"]) for each in dataset.meta.episodes]
    rows = {name: [dataset[n] for n in span[:6]] for name, span in zip(sources, spans, strict=True)}
    has = {name: [any(item[f"valid.{key}"] for item in items) for key in keys] for name, items in rows.items()}
    assert has == {"gen1": [True] * 3 + [False] * 3, "gen2": [True] * 6, "gopro": [True] * 2 + [False] * 4}
    assert not any(item[key].any() for item in rows["gopro"] for key in keys[2:])
    assert all(8 < np.linalg.norm(items[-1]["observation.accel"]) < 12 for items in rows.values())
    assert not dataset[len(dataset) - 1]["valid.observation.gyro"]  # the HERO7's ends early
    aria = data_provider.create_vrs_data_provider(str(samples / sources["gen2"]))
    stream = aria.get_stream_id_from_label("eyegaze")
    gazes = [aria.get_eye_gaze_data_by_index(stream, n).yaw for n in range(9)]
    assert np.abs(np.subtract(gazes, rows["gen2"][-1]["observation.gaze"][0].item())).min() < 1e-6
    episodes = pl.read_parquet(dataset.root / "meta/episode_ids.parquet")
    assert episodes["frame.observation.gyro"].to_list() == ["imu-right", "imu-right", "GoPro camera"]
    assert episodes["origin.observation.gaze"].to_list() == ["estimate", "estimate", None]
    streams = {path.name for path in (platform.folder(release) / "parquet/train/streams").iterdir()}
    assert streams >= {"gyro", "imu-left", "handtracking"}
    assert not streams & {"gps", "bluetooth", "ppg", "audio", "mic"}


def test_a_camera_or_depth_that_a_capture_lacks_is_black_and_masked_only_if_it_is_optional(platform, tmp_path):
    export = {
        "cameras": {"screen": "main", "chase": "chase"},
        "depth": {"screen": {"stream": "depth", "metres_per_unit": 0.001}},
    }
    platform.program("game", export=export)
    platform.ingest(planted.session(tmp_path / "a", 100, 10, []), id="a", session="s")
    assert (
        "absent or empty: chase, depth"
        in platform.ingest(make.game_session(tmp_path / "b", 10, first_tick=900), id="b", session="s").reason
    )
    platform.program("game", export=export | {"optional": [CHASE, DEPTH], "codec": "av1"})
    platform.judge_all("ab")

    release = platform.build("game")

    dataset = platform.load(release)
    with_them, without = dataset[5], dataset[15]
    assert [make.read_stamp(with_them[CHASE]), make.read_stamp(without[SCREEN])] == [20105, 905]
    assert [each[f"valid.{key}"].item() for each in (with_them, without) for key in (CHASE, DEPTH)] == [
        True,
        True,
        False,
        False,
    ]
    assert (without[CHASE].max(), without[DEPTH].max()) == (0, 0)
    assert dataset.meta.stats[CHASE]["count"] == 10
    assert not platform.failed_checks(release, "format-lerobot")
    examples = Examples(platform.folder(release), Recipe(version="1", objective=VLA(chunk_s=0.1)))
    assert make.read_stamp(examples[5]["observation"][CHASE][0] * 255) == 20105
    assert examples[5]["observation"][DEPTH][0, 0, 0, 0] == pytest.approx(0.105)
    masks = [examples[n]["validity"]["observation"][key].float().mean() for n in (5, 15) for key in (CHASE, DEPTH)]
    assert masks == [1, 1, 0, 0]


def test_devices_that_name_the_same_stream_otherwise_are_told_apart_by_the_manifest(platform, tmp_path):
    state = {
        "stream": "state",
        "names": ["ahead", "left"],
        "fields": ["pose.x", "pose.y"],
        "where": {"device": "rig-north"},
    }
    other = {"stream": "state", "fields": ["pose.y", "pose.x"], "where": {"device": "rig-south"}}
    platform.program("game", export={"features": {STATE: state | {"alternatives": [other]}}})
    for n, device in enumerate(("rig-north", "rig-south", "rig-east")):
        held = platform.ingest(
            make.game_session(tmp_path / device, 4, first_tick=100 * n), id=f"c{n}", device=device, session="s"
        ).reason
    assert f"absent or empty: {STATE}" in held
    release = platform.build("game")
    assert [platform.load(release)[n][STATE].tolist() for n in (1, 5)] == [[1, 0.5], [0.5, 101]]
    assert not any(b"rig-north" in path.read_bytes() for path in platform.folder(release).rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("stated", "size", "says"),
    [
        ({}, (64, 48), "in what unit"),
        ({"metres_per_unit": 1}, (48, 48), "cannot line up"),
        ({"metres_per_unit": 1}, (64, 48), None),
    ],
)
def test_depth_needs_a_unit_and_its_cameras_shape_and_what_is_hidden_or_too_far_is_zero(
    platform, tmp_path, stated, size, says
):
    platform.program("game", export={"depth": {"screen": {"stream": "depth"} | stated}})
    metres = np.full(size[::-1], 2.5, np.float32)
    metres[:, :8], metres[:, 8:16] = 70, np.nan
    for path in list((planted.session(tmp_path / "a", 100, 4, []) / "range").iterdir()):
        Image.fromarray(metres).save(path.with_suffix(".tif"))
        path.unlink()
    state = platform.ingest(tmp_path / "a", id="a")
    if says:
        assert says in state.reason
        return
    Reviewer(platform.lake, "a", "Rae", "a face").mark("hide", None, "video", (0.75, 0.0, 1.0, 1.0))
    platform.judge("a")
    row = platform.load(platform.build("game"))[1][DEPTH][0, 40].tolist()
    assert (row[:32], row[32:80], row[96:]) == ([0] * 32, [2500] * 48, [0] * 32)


@pytest.fixture
def two_takes(platform, tmp_path):
    """The second loses 0.3 s, which `ego` lets pass."""
    platform.program(export={"width": 128, "height": 96})
    platform.ingest(make.video(tmp_path / "a.mp4", 40), id="even", contributor="one")
    platform.ingest(
        make.video(tmp_path / "b.mp4", first=500, pts=[*range(10), *range(19, 30)]), id="gappy", contributor="two"
    )


def test_a_buyers_stricter_thresholds_give_a_release_with_no_decoding_and_the_same_splits(
    platform, two_takes, egodata, forbid_decoding, monkeypatch
):
    ours = platform.build().result.plan
    forbid_decoding()
    monkeypatch.setattr("egodata_assets.capture.clips.encoder", lambda *_: pytest.fail("a clip was encoded"))
    platform.program("buyer", extends="ego", draws_on="ego", thresholds={"gap_s": 0.2})
    platform.program("lenient", extends="ego", draws_on="ego")

    theirs = platform.build("buyer").result.plan

    assert [each.capture for each in theirs.episodes] == ["even"]
    assert [(each.capture, each.checks) for each in theirs.excluded] == [("gappy", ("longest_gap",))]
    assert platform.build("lenient").result.plan.episodes == ours.episodes
    shown = [egodata("show", "gappy", "--json", *options).json for options in ((), ("--program", "buyer"))]
    assert [(each["program"], each["disposition"]) for each in shown] == [("ego", "repair"), ("buyer", "repeat")]
    assert "draws_on: [ego]" in egodata("show", "gappy", "--program", "game", status=1).err


def test_a_program_that_draws_waits_for_its_sample_and_leaves_out_what_a_reviewer_rejected(platform, two_takes):
    platform.program("buyer", extends="ego", draws_on="ego", review={"required": "sample"})
    with pytest.raises(EgodataError, match="review of 2 sampled episodes is not done"):
        platform.export("buyer")
    policy = user_programs().get("ego").review
    for capture, grade in (("even", "good"), ("gappy", "bad")):
        platform.desk(capture).grade(f"{capture}.000", dict.fromkeys(policy.checks, grade), policy, "all")
        platform.judge(capture)
    assert [(each.capture, each.review) for each in platform.export("buyer").result.plan.episodes] == [
        ("even", "approved")
    ]


def test_a_program_that_draws_has_its_own_profile_and_cannot_hide_less_or_outlast_a_right(
    platform, lake, two_takes, proven
):
    platform.program("tiny", draws_on="ego", rights=["record"], export={"width": 64, "height": 48, "fps": 10})
    release, name = proven("1", "tiny"), ReleaseName("tiny", "1")
    dataset = platform.load(release)
    assert (dataset[2][HEAD].shape, make.read_stamp(dataset[2][HEAD])) == ((3, 48, 64), 6)
    with pytest.raises(EgodataError, match="nothing looked for faces"):
        ReleaseBuild(lake, user_programs(), ReleaseName("tiny", "2"), {}, ()).export()
    rights.decide_for_capture(lake, "even", RightsDecision(action="withdraw", rights="deliver", by="x", at=now()))
    with pytest.raises(EgodataError, match="deliver was withdrawn"):
        approval.approve(lake, name, "Robin", ["faces"], "nobody is in it")


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"extends": "egp"}, "The nearest is `ego`"),
        ({"extends": "other"}, "extend each other"),
        ({"draws_on": ["gmae"]}, "The nearest is `game`"),
        ({"export": {"optional": ["observation.gaze"]}}, "does not map it"),
    ],
)
def test_a_wrong_program_is_named_with_its_line(platform, keys, says):
    platform.program("other", extends="mine")
    platform.program("mine", **keys)
    with pytest.raises(BadDataError, match=rf"yaml, line \d+: .*{says}"):
        user_programs().get("mine")
