"""A frozen camera is found and placed, a scene at rest is left alone, and one fault makes one finding."""

from itertools import islice
from types import SimpleNamespace

import av
import cv2
import numpy as np
import polars as pl
import pytest

from egodata_assets import catalog
from egodata_assets.gates import picture as picture_gates
from egodata_assets.gates import sensors
from egodata_assets.gates.subjects import AlignedTake, MeasuredTake
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release.exports.groot import valid_stretches
from egodata_assets.reports.recapture import recapture_list
from egodata_assets_tests import factories as make

FPS, SIZE = 30, (128, 96)
LONG_GOP = {"preset": "veryfast", "crf": "30", "g": "24"}
G1_VIDEO = "robot/g1_bottle_40/videos/chunk-000/observation.images.cam_high/episode_000012.mp4"
G1_JOINTS = "robot/g1_bottle_40/data/chunk-000/episode_000012.parquet"


@pytest.fixture
def checks_of(platform):
    """Runs the picture and sensor gates on a source, and encodes no clip. The checks are by gate and stream."""

    def judge(source, **keys):
        run = CaptureRun(platform.lake, user_programs(), platform.receive(source, **keys))
        aligned = AlignedTake(MeasuredTake(run.take, run.program, True), run.timeline, run.camera_rig, None)
        checks = [*picture_gates.GATES.judge(aligned), *sensors.GATES.judge(aligned)]
        return {(check.name, check.stream): check for check in checks}

    return judge


@pytest.fixture(scope="module")
def g1(samples):
    """Three seconds in which a real robot's arms move, as small pictures and as joints."""
    with av.open(str(samples / G1_VIDEO)) as container:
        frames = islice(container.decode(video=0), 60, 150)
        pictures = [frame.to_ndarray(format="rgb24", width=SIZE[0], height=SIZE[1]) for frame in frames]
    return pictures, np.array(pl.read_parquet(samples / G1_JOINTS)["observation.state"].to_list())[60:150]


def panning(lefts):
    scene = np.kron(np.random.default_rng(0).integers(30, 220, (12, 80, 3), np.uint8), np.ones((8, 8, 1), np.uint8))
    return [cv2.warpAffine(scene, np.array([[1.0, 0, -left], [0, 1, 0]]), SIZE) for left in lefts]


def frozen(pictures, first, end):
    return [pictures[first - 1] if first <= number < end else picture for number, picture in enumerate(pictures)]


def film(path, pictures, **options):
    options = {"options": LONG_GOP} | options
    return make.video(path, len(pictures), size=SIZE, draw=pictures.__getitem__, **options)


def with_table(folder, pictures, columns, kind="state", **entry):
    film(folder / "take.mp4", pictures)
    pl.DataFrame(columns).with_columns(t=pl.int_range(pl.len()) / FPS).write_parquet(folder / "sensor.parquet")
    sensor = {"path": "sensor.parquet", "kind": kind, "clock": "head", "time": {"column": "t", "unit": "s"}} | entry
    return make.with_manifest(folder, streams={"head": "take.mp4", "sensor": sensor})


def only(checks, gate):
    (check,) = (check for (name, _), check in checks.items() if name == gate)
    return check


def frames_of(check):
    return [round(ns * FPS / 1e9) for stretch in check.stretches for ns in (stretch.start_ns, stretch.end_ns)]


def objections(checks):
    return {name for (name, _), check in checks.items() if check.disposition not in ("accept", "unverified")}


@pytest.mark.parametrize(
    ("name", "planted"), [("rendered.mp4", [40, 130]), ("headworn.mp4", [40, 100]), ("robot", [100, 190])]
)
def test_each_frozen_camera_of_the_cases_is_placed_to_within_three_frames(checks_of, cases, name, planted):
    check = only(checks_of(cases / "frozen_camera" / name), "frozen_picture")
    assert (check.disposition, frames_of(check)) == ("repeat", pytest.approx(planted, abs=3))


@pytest.mark.parametrize("planted", [[1, 35], [20, 70], [25, 90], [1, 90]], ids=["start", "middle", "end", "all"])
def test_a_real_robots_camera_is_frozen_while_its_joints_move(checks_of, g1, tmp_path, planted):
    pictures, joints = g1
    check = only(checks_of(with_table(tmp_path / "c", frozen(pictures, *planted), joints)), "frozen_picture")
    assert (check.disposition, frames_of(check)) == ("repeat", pytest.approx(planted, abs=3))
    assert "motion in sensor" in check.message


def test_the_keyframes_that_hevc_spreads_over_its_b_frames_do_not_split_a_freeze(checks_of, g1, tmp_path):
    options = {"crf": "36", "g": "24", "preset": "superfast", "x265-params": "log-level=none"}
    path = film(tmp_path / "a.mp4", frozen(g1[0], 15, 70), codec="libx265", options=options)
    assert frames_of(only(checks_of(path), "frozen_picture")) == pytest.approx([15, 70], abs=3)


@pytest.mark.parametrize(("turn", "disposition"), [(0.5, "repeat"), (0.01, "unverified")])
def test_one_picture_throughout_is_frozen_only_if_a_gyro_turns(checks_of, tmp_path, turn, disposition):
    gyro = {axis: turn * np.sin(np.arange(75) / 9 + phase) for phase, axis in enumerate(("gx", "gy", "gz"))}
    folder = with_table(tmp_path / "c", panning([0] * 75), gyro, "gyro", clock="its_own")
    assert only(checks_of(folder), "frozen_picture").disposition == disposition


def test_a_camera_that_rests_with_its_own_arm_is_not_frozen_while_the_other_arm_moves(checks_of, tmp_path):
    own = 30 * (1 - np.cos(np.pi * np.minimum(np.arange(90), 45) / 45))
    other = np.sin(np.maximum(np.arange(90) - 40, 0) / 8)
    joints = {"own_0": own / 50, "own_1": own / 80, "other_0": other, "other_1": other / 2}
    assert only(checks_of(with_table(tmp_path / "c", panning(own), joints)), "frozen_picture").disposition == "accept"


def test_frames_lost_after_a_rest_are_no_freeze(checks_of, tmp_path):
    pictures, pts = panning([*[0] * 30, *range(100, 160, 2)]), [*range(30), *range(80, 110)]
    assert objections(checks_of(film(tmp_path / "a.mp4", pictures, pts=pts))) == set()


def test_a_light_that_is_switched_on_is_no_freeze(checks_of, tmp_path):
    pictures = panning([*[0] * 32, *(np.arange(28) ** 2 / 8)])
    pictures[:30] = [picture // 2 for picture in pictures[:30]]
    assert objections(checks_of(film(tmp_path / "a.mp4", pictures))) == set()


def test_a_screen_that_scrolls_and_stops_is_not_held(checks_of, tmp_path):
    pictures = panning(np.cumsum(np.arange(110) % 28 < 8) * 4)
    for picture in pictures:
        picture[:40] = 240
    assert only(checks_of(film(tmp_path / "a.mp4", pictures)), "frozen_picture").disposition == "unverified"


def test_only_the_camera_that_froze_is_named(checks_of, platform, tmp_path):
    platform.program(export={"all_cameras": True})
    film(tmp_path / "c/head.mp4", panning(range(0, 180, 3)))
    film(tmp_path / "c/wrist.mp4", frozen(panning(range(200, 380, 3)), 15, 45))
    streams = {name: {"path": f"{name}.mp4", "clock": "rig"} for name in ("head", "wrist")}
    checks = checks_of(make.with_manifest(tmp_path / "c", streams=streams))
    assert [frames_of(checks["frozen_picture", name]) for name in streams] == [[], [15, 45]]


@pytest.mark.parametrize(
    ("level", "gate"), [(0, "covered_lens"), (70, "covered_lens"), (255, "exposure"), (None, "frozen_picture")]
)
def test_one_fault_in_the_picture_makes_one_finding(checks_of, platform, tmp_path, level, gate):
    platform.program(thresholds={"min_sharpness": 0.3})
    pictures = panning(range(0, 210, 3))
    smeared = np.mean(pictures[10:20], axis=0).astype(np.uint8)
    pictures[15:55] = [smeared if level is None else np.full_like(smeared, level)] * 40
    checks = checks_of(film(tmp_path / "a.mp4", pictures))
    assert (objections(checks), frames_of(only(checks, gate))) == ({gate}, pytest.approx([15, 55], abs=1))


def test_a_freeze_too_short_to_hold_the_take_is_masked_across_a_keyframe(platform, tmp_path):
    platform.program(export={"width": 64, "height": 48})
    capture = platform.receive(film(tmp_path / "a.mp4", frozen(panning(range(0, 150, 3)), 18, 30)))
    run = CaptureRun(platform.lake, user_programs(), capture)
    valid = pl.read_parquet(platform.lake.payload(run.view, "steps.parquet"))["valid.observation.images.head"]
    assert (run.state.disposition, (~valid).arg_true().to_list()) == ("repair", list(range(18, 30)))


@pytest.mark.parametrize(("rate_hz", "disposition"), [(None, "accept"), (30, "repeat")])
def test_the_real_g1_camera_gives_fifteen_pictures_a_second(checks_of, platform, samples, rate_hz, disposition):
    """Side by side, its frames are the same in pairs."""
    platform.program(streams={"main": {"rate_hz": rate_hz}})
    checks = checks_of(samples / G1_VIDEO)
    rate = only(checks, "true_rate")
    assert (rate.disposition, rate.observed) == (disposition, pytest.approx(15, abs=0.5))
    assert only(checks, "frozen_picture").disposition == "accept"


@pytest.mark.parametrize(("shown", "true_hz"), [(1, 30), (1.25, 24), (3, 10), (1000, None)])
def test_the_true_rate_counts_new_pictures(checks_of, tmp_path, shown, true_hz):
    rate = only(checks_of(film(tmp_path / "a.mp4", panning(np.arange(61) // shown * 4))), "true_rate")
    assert rate.observed == (true_hz and pytest.approx(true_hz, abs=0.5))
    assert rate.disposition == ("accept" if true_hz else "unverified")


def test_a_covered_lens_is_on_the_recapture_list_once(platform, tmp_path):
    platform.program(export={"width": 64, "height": 48})
    pictures = panning(range(0, 180, 3))
    pictures[10:50] = [np.zeros_like(pictures[0])] * 40
    platform.ingest(film(tmp_path / "a.mp4", pictures))
    assert [entry.check for entry in recapture_list(catalog.read(platform.lake))] == ["covered_lens"]


def test_an_export_without_masks_cuts_out_frozen_frames_though_their_stamps_are_fresh():
    is_new = ~np.isin(np.arange(20), range(5, 12))
    columns = {"valid.cam": is_new, "repeated.cam": ~is_new, "age_ns.cam": np.zeros(20, int)}
    columns |= {f"valid.{key}": np.ones(20, bool) for key in ("observation.state", "action")}
    stretches = valid_stretches(SimpleNamespace(columns=columns), SimpleNamespace(cameras=["cam"], rate_hz=FPS))
    assert stretches == [range(7), range(12, 20)]


@pytest.mark.parametrize(("catches_up", "stretch"), [(True, [30, 60]), (False, [])], ids=["stalls", "rests"])
def test_one_hand_that_repeats_its_place_has_stalled_only_if_it_then_leaps(
    checks_of, platform, tmp_path, catches_up, stretch
):
    platform.program(streams={"sensor": {}}, thresholds={"max_speed_m_s": 5})
    steps = np.arange(90)
    left = np.where(steps < 30, steps, np.where(steps < 60, 29, steps if catches_up else steps - 30))
    hands = {f"{side}.{axis}": at / 100 for side, at in (("left", left), ("right", steps)) for axis in "xyz"}
    folder = with_table(tmp_path / "c", panning(steps), hands, "hands", units=dict.fromkeys(hands, "m"))
    checks = checks_of(folder)
    assert frames_of(only(checks, "stalled_values")) == stretch
    assert objections(checks) <= {"stalled_values"}


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["g1_bottle_40", "lerobot_v30_frozen_joints", "groot_v20"])
def test_no_healthy_robot_camera_is_frozen_or_in_doubt(platform, samples, dataset):
    states = platform.ingest_all(samples / "robot" / dataset)
    checks = [check for state in states for check in state.checks if check.name in ("frozen_picture", "stalled_values")]
    assert {check.disposition for check in checks} == {"accept"}
