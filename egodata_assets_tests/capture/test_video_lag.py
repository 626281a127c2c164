"""Video that is early or late against a robot's joints, or against another camera."""

import re
import shlex
from dataclasses import replace

import av
import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks import lag as benchmark
from egodata_assets.core.errors import BadDataError, EgodataError
from egodata_assets.core.records.manifest import suggest_key
from egodata_assets.curation.rig_lags import CaptureLags, pool_lags
from egodata_assets_tests import factories as make
from egodata_assets_tests.merging import arms
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, Draft, vector

WRIST = "observation.images.wrist"
G1_LAG_S = 0.1  # of the recording itself


def wandering(steps, seed):
    """Two joints that move smoothly and never repeat."""
    noise = np.random.default_rng(seed).normal(size=(2, steps + 100))
    return np.column_stack([np.convolve(joint, np.hanning(9), "same") / 3 for joint in noise])


def picture_of(joints, size=(64, 48)):
    across, down = np.meshgrid(np.linspace(-3, 3, size[0]), np.linspace(-3, 3, size[1]))
    blob = np.exp(-((across - joints[0]) ** 2 + (down - joints[1]) ** 2) / 2)
    return (40 + 30 * (across > 2.5) + 170 * blob).astype(np.uint8)


def two_cameras(lengths):
    draft = Draft("v2.1", lengths)
    draft.features[WRIST] = draft.features[CAMERA]
    draft.videos |= {name.replace(CAMERA, WRIST): dict(video) for name, video in draft.videos.items()}
    return draft


def filmed(folder, top=0, wrist=0, episodes=1, steps=150, since=0):
    """A dataset whose cameras are so many frames late. `top` is late only from the step `since`."""
    draft = two_cameras((steps,) * episodes)
    paths = [wandering(steps, seed) for seed in range(episodes)]
    draft.add("observation.state", lambda n: paths[n // steps][50 + n % steps].tolist(), vector(2))
    draft.add("action", lambda n: (paths[n // steps][51 + n % steps] + 0.01 * np.sin(n)).tolist())
    for name, video in draft.videos.items():

        def draw(n, path=paths[int(name[-6:])], is_wrist=WRIST in name):
            joints = -path[50 + n - wrist, ::-1] if is_wrist else path[50 + n - top * (n >= since)]
            return np.repeat(picture_of(joints)[..., None], 3, axis=2)

        video["draw"] = draw
    return draft.write(folder)


def lag_checks(result):
    return {(c.name, c.stream): c for c in result.checks if c.name in ("robot_video_lag", "camera_lag")}


def command_in(text):
    return shlex.split(re.search(r"`egodata (amend [^`]*)`", text)[1])


def tiny(joints, late=0):
    steps = np.arange(50, len(joints) - 50)
    return benchmark.Episode(FPS, np.array([picture_of(j, (16, 16)) for j in joints[steps - late]]), joints[steps])


@pytest.fixture(scope="module")
def g1(samples):
    return benchmark.lerobot_episodes(samples / "robot/g1_bottle_40", slice(1, 20, 2))


def test_real_episodes_are_held_only_with_a_planted_lag(g1):
    planted = [
        episode.late(lag_s, benchmark.WAYS[n % 3]).measure() for n, episode in enumerate(g1) for lag_s in (0.5, -0.5)
    ]
    assert sum(map(benchmark.is_held, planted)) >= 18
    assert not any(benchmark.is_held(episode.measure()) for episode in g1)


@pytest.mark.parametrize(("planted_s", "passed"), [(0, True), (0.1, False), (-0.1, True)])
def test_a_lag_of_a_whole_real_set_is_found_to_within_a_frame(g1, planted_s, passed):
    rig = benchmark.pooled([episode.late(planted_s).measure() for episode in g1])
    assert rig.lag.lag_s == pytest.approx(G1_LAG_S + planted_s, abs=1 / 30)
    assert (rig.passed, rig.outliers) == (passed, {})


def test_no_lag_is_claimed_for_the_video_of_another_episode(g1):
    lags = [replace(episode, pictures=g1[n - 1].pictures).measure() for n, episode in enumerate(g1)]
    assert {lag.whole.lag_s for lag in lags} == {None}
    assert benchmark.pooled(lags).passed is None


def test_a_lag_does_not_depend_on_units_or_on_a_few_bad_values(g1):
    joints = g1[0].reference * np.where(np.arange(26) < 14, 1, 100)
    joints[40, 8], joints[90:93] = 1e9, np.nan
    assert replace(g1[0], reference=joints).measure().whole.lag_s == pytest.approx(G1_LAG_S, abs=1 / 30)


@pytest.mark.parametrize("period", [7, 12, 23])
def test_no_lag_is_claimed_for_periodic_motion(period):
    angles = 2 * np.pi * np.arange(300) / period
    assert tiny(np.column_stack([np.sin(angles), np.cos(angles)]), late=5).measure().whole.lag_s is None


@pytest.mark.parametrize("steps", [68, 103, 104])
def test_motion_that_goes_out_and_back_is_not_taken_for_a_lag_that_changes(steps):
    poses = arms.demonstrations(6, 1, steps)[0]
    pictures = [arms.picture(arms.scenery(6), pose, False, (16, 16))[..., 0] for pose in poses]
    assert not benchmark.is_held(benchmark.Episode(FPS, np.array(pictures), poses).measure())


def test_no_lag_is_claimed_where_nothing_moves_or_there_is_no_time_to():
    episode = tiny(wandering(150, 0))
    still = [replace(episode, reference=episode.reference * 0 + 1), replace(episode, pictures=episode.pictures * 0)]
    assert {case.measure().whole.why_not for case in still} == {"one of them barely moves"}
    assert {episode.part(slice(steps)).measure().whole.why_not for steps in (1, 2, 18)} == {"they overlap too briefly"}


def test_a_rig_names_the_episodes_that_differ_and_its_fix_spares_one_that_was_corrected():
    def capture(name, late, **keys):
        return CaptureLags(name, keys, [tiny(wandering(150, late + len(name)), late).measure().whole])

    lab = [capture("a" * n, 3, dataset="Ann's set") for n in range(1, 5)]
    lab.append(capture("fixed", 0, dataset="Ann's set", video_lag_ms="900"))

    late, prompt = pool_lags([*lab, *(capture("b" * n, 0, dataset="other") for n in range(1, 4))])

    assert (late.passed, len(late.captures), list(late.outliers), prompt.passed, prompt.fix) == (
        False,
        4,
        ["fixed"],
        True,
        None,
    )
    words = shlex.split(late.fix)
    assert words[2:6] == ["--where", "dataset=Ann's set", "--where", "video_lag_ms="]
    assert int(words[7].removeprefix("video_lag_ms=camera=")) == pytest.approx(300, abs=30)


@pytest.mark.parametrize(
    ("top", "wrist", "held"),
    [
        (0, 0, set()),
        (-5, -5, {("robot_video_lag", "top"), ("robot_video_lag", "wrist")}),
        (0, 5, {("robot_video_lag", "wrist"), ("camera_lag", "wrist")}),
    ],
)
def test_each_camera_is_judged_against_the_joints_and_the_main_camera(platform, tmp_path, top, wrist, held):
    checks = lag_checks(platform.run_gates(filmed(tmp_path / "set", top, wrist)))

    assert {key for key, check in checks.items() if check.disposition != "accept"} == held
    assert all(checks[key].disposition == "quarantine" for key in held)
    expected_ms = {"top": 100 * top, "wrist": 100 * wrist}
    assert {name: checks["robot_video_lag", name].observed for name in expected_ms} == pytest.approx(
        expected_ms, abs=30
    )


def test_cameras_are_compared_with_each_other_where_there_are_no_joints(platform, tmp_path):
    path = wandering(150, 0)
    for name, late in (("head", 0), ("side", 4)):
        frames = [np.repeat(picture_of(joints)[..., None], 3, axis=2) for joints in path[50 - late :]]
        make.video(tmp_path / f"take/{name}.mp4", 150, FPS, size=(64, 48), draw=frames.__getitem__)
    platform.program(export={"all_cameras": True})
    streams = {"head": "head.mp4", "side": {"path": "side.mp4", "clock": "head"}}

    state = platform.ingest(make.with_manifest(tmp_path / "take", streams=streams))

    (check,) = lag_checks(state).values()
    assert (check.name, check.disposition, check.observed) == ("camera_lag", "quarantine", pytest.approx(400, abs=30))
    mended = platform.amend(state.id, dict([command_in(check.advice)[3].split("=", 1)]))
    assert (mended.disposition, lag_checks(mended)["camera_lag", "side"].disposition) == ("repair", "accept")


@pytest.mark.parametrize("since", [60, 310])
def test_a_lag_that_begins_during_a_take_is_placed_in_time(platform, tmp_path, since):
    checks = lag_checks(platform.run_gates(filmed(tmp_path / "set", top=5, steps=400, since=since)))

    check = checks["robot_video_lag", "top"]
    (stretch,) = check.stretches
    assert since / FPS - 3 < stretch.start_ns / 1e9 <= since / FPS
    assert (check.disposition, stretch.end_ns / 1e9) == ("quarantine", pytest.approx(40, abs=0.01))
    assert "video_lag_ms" not in check.advice


@pytest.mark.parametrize(("stated", "top", "wrist"), [("300", 3, 3), ("-190", -2, -2), ("top=200, wrist=-100", 2, -1)])
def test_a_stated_lag_moves_the_exported_frames_against_the_rows(platform, tmp_path, stated, top, wrist):
    state = platform.ingest(two_cameras((20,)).write(tmp_path / "set"), video_lag_ms=stated)

    folder = platform.folder(platform.export("teleop")) / "lerobot/train"

    rows = [int(action[0]) for action in pq.read_table(next(folder.glob("data/*/*")))["action"].to_pylist()]
    assert rows == [row for row in range(20) if 0 <= row + top < 20 and 0 <= row + wrist < 20]
    for key, late in ((CAMERA, top), (WRIST, wrist)):
        with av.open(str(next(folder.glob(f"videos/{key}/*/*")))) as container:
            stamps = [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
        assert stamps == [row + late for row in rows]
    assert {check.name: check.disposition for check in state.checks}["stated_video_lag"] == "repair"


def test_the_advised_command_makes_the_gates_pass(egodata, without_runs, tmp_path):
    (held,) = egodata("ingest", filmed(tmp_path / "record-test", 7, 2), "--allow", "all", "--json").json
    assert held["disposition"] == "quarantine"

    (mended,) = egodata(*command_in(held["reason"]), "--json").json

    assert mended["disposition"] == "repair"
    assert [lag["lag_s"] for lag in mended["video_lags"]] == pytest.approx([0, 0, 0], abs=0.03)
    assert [episode["frames"] for episode in mended["episodes"]] == [143]


def test_a_set_too_brief_to_judge_one_by_one_is_not_released_until_its_lag_is_removed(
    egodata, without_runs, platform, tmp_path
):
    said = egodata("ingest", filmed(tmp_path / "set", 4, 4, episodes=6, steps=45), "--allow", "all")
    assert re.search(r"Over 6 episodes of set, top is (39|40|41)\d ± \d+ ms late", said.err)
    with pytest.raises(EgodataError, match="out of step") as refusal:
        platform.export("teleop")

    egodata(*command_in(str(refusal.value)))

    card = (platform.folder(platform.build("teleop")) / "README.md").read_text()
    assert re.search(r"top is \d\d? ± \d+ ms (late|early) against the joints, which is within", card)


def test_a_program_can_allow_a_longer_lag(platform, tmp_path):
    platform.program("teleop", thresholds={"max_video_lag_ms": 700})
    checks = lag_checks(platform.run_gates(filmed(tmp_path / "set", 5, 5)))
    assert {(check.disposition, check.threshold) for check in checks.values()} == {("accept", 700)}


@pytest.mark.parametrize("stated", ["0.1 s", "nan", "1e9", "top=1, top=2"])
def test_a_stated_lag_must_be_milliseconds(platform, tmp_path, stated):
    with pytest.raises(BadDataError, match="Give the milliseconds"):
        platform.receive(tmp_path, video_lag_ms=stated)


def test_a_stated_lag_of_an_unknown_camera_is_held(platform, tmp_path):
    results = platform.run_gates(Draft("v2.1", (20,)).write(tmp_path / "set"), video_lag_ms="side=100")
    assert "names side, and the cameras are top" in results.reason


def test_only_a_key_about_lag_is_taken_for_a_misspelling_of_it():
    assert (suggest_key("video_lag"), suggest_key("video_tags")) == ("video_lag_ms", None)
