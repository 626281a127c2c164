"""Offsets that are measured or stated, and those that must stay unknown."""

import re
import shutil
from fractions import Fraction

import av
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import faults as corpus
from benchmarks import motion
from benchmarks import sync as bench
from benchmarks.speed import inputs
from benchmarks.sync import checks_of, clock_of, write_manifest
from benchmarks.takes import Rigged
from egodata_assets.core.records.timeline import View
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.sync.clock import runs_in
from egodata_assets.sync.fits import fit_pairs
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_time import view_of
from egodata_assets_tests.judging import run_gates

SECONDS = {"column": "t", "unit": "s"}


def two_gyros(folder, seconds, true_s=lambda stamps_s: stamps_s, stamps=lambda stamps_s: stamps_s, **other):
    """`base` is the master. The logger's samples were taken at `true_s`, and it wrote `stamps`."""
    chance, times_s = np.random.default_rng(1), np.arange(seconds * 200) / 200
    path = motion.Path.wandering(chance, seconds)
    motion.write_gcsv(folder / "base.gcsv", times_s, motion.gyro(path, chance, times_s))
    motion.write_gcsv(folder / "imu.gcsv", stamps(times_s), motion.gyro(path, chance, true_s(times_s)))
    streams = {"base": "base.gcsv", "imu": {"path": "imu.gcsv", **other}}
    return write_manifest(folder, streams, master="base", program="teleop")


@pytest.mark.slow
def test_a_rendered_take_gives_its_offset_its_drift_and_its_step(tmp_path):
    errors = bench.rendered(0, tmp_path / "take", 60, (160, 120))
    assert abs(errors["offset, ms"]) < 2
    assert abs(errors["drift, ppm"]) < 20
    assert errors["step's time, ms"] < 300
    assert abs(errors["step's size, ms"]) < 3


def test_the_head_worn_sample_is_within_10_ms_of_its_devices_own_offset(samples, tmp_path):
    errors_ms = [bench.neon(tmp_path / "neon", *trial) for trial in ((0, 0), (3.7, 0), (-1000, 0), (0, 2))]
    assert max(map(abs, errors_ms)) < 10


@pytest.mark.parametrize(("seed", "disposition"), [(1, "accept"), (11, "unverified")])
def test_the_stated_error_of_a_2_s_take_covers_its_real_one(samples, tmp_path, seed, disposition):
    """The first turns round midway, which hides its rolling shutter. The second is too short for a residual."""
    state = bench.gate_results(inputs.write_take(tmp_path / "take", seed, 2))
    clock = clock_of(state, "imu")
    assert abs(clock.offset_s - inputs.PLANTED_OFFSET_S) < 3 * clock.offset_sigma_s < 0.02
    assert [each.disposition for each in checks_of(state, "sync_residual")] == [disposition]


def test_two_real_gyros_are_within_1_ms_of_their_authors_figure(samples, tmp_path):
    assert abs(bench.two_gyros(tmp_path / "gyros")) < 1


@pytest.mark.slow
def test_a_stabilised_picture_gives_no_offset_whether_or_not_the_file_says_so(platform, samples, tmp_path):
    state = platform.ingest(samples / "gopro/hero7.mp4")
    (claim,) = checks_of(state, "one_clock")
    assert (claim.disposition, clock_of(state, "gyro").residual_p95_s) == ("unverified", None)
    assert "stabilised" in claim.message

    gyro = pl.read_parquet(next(platform.home.rglob("gyro.parquet")))
    motion.write_gcsv(tmp_path / "bare/imu.gcsv", gyro["time_ns"] / 1e9, gyro.drop("time_ns"))
    with av.open(str(samples / "gopro/hero7.mp4")) as source, av.open(str(tmp_path / "bare/a.mp4"), "w") as bare:
        track = bare.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            packet.stream = track
            bare.mux(packet)
    state = platform.ingest(tmp_path / "bare")
    assert ("stabilisation" in state.device, clock_of(state, "imu").offset_s) == (False, None)


@pytest.mark.parametrize("kind", bench.HOPELESS)
def test_signals_that_show_no_offset_give_none_and_say_why(tmp_path, kind):
    state = bench.hopeless(kind, 0, tmp_path / "pair")
    (check,) = checks_of(state, "clock_offsets")
    assert (clock_of(state, "imu").offset_s, check.disposition) == (None, "unverified")
    assert "imu against" in check.message


def test_two_microphones_give_their_offset_and_drift(tmp_path):
    errors = bench.sound(0, tmp_path / "sound", 30)
    assert abs(errors["offset, ms"]) < 0.5
    assert abs(errors["drift, ppm"]) < 20


@pytest.mark.parametrize("jump_s", [0.3, -0.3, -20, 5000])
def test_a_clock_that_jumps_is_mapped_on_both_sides_and_only_the_episode_at_the_jump_is_held(
    platform, tmp_path, jump_s
):
    folder = two_gyros(tmp_path / "c", 40, lambda s: s + 0.1, lambda s: 77 + s + jump_s * (s >= 20))
    platform.program("teleop", export={"tables": ["imu"], "features": {"observation.imu": {"stream": "imu"}}})
    state = platform.ingest(
        folder, id="c", episodes="[{start_s: 1, end_s: 18}, {start_s: 18, end_s: 22}, {start_s: 22, end_s: 39}]"
    )

    (step,) = clock_of(state, "imu").steps
    assert (step.at_ns / 1e9, step.size_s) == (pytest.approx(20.1, abs=0.1), pytest.approx(jump_s, abs=0.001))
    assert (state.disposition, [each.episode for each in state.left_out]) == ("repair", ["c.001"])
    view = platform.lake.pinned(state.records["view"], View)
    native = pl.read_parquet(platform.lake.payload(view, view.result.tables["imu"]))
    assert np.abs(native["time_ns"].to_numpy() / 1e9 - 0.1 - np.arange(8000) / 200).max() < 0.001
    assert native["own_time_ns"][0] == 77 * 10**9


def test_a_claim_that_breaks_halfway_holds_the_second_half_and_taking_it_out_maps_the_clock(platform, tmp_path):
    folder = two_gyros(tmp_path / "c", 48, lambda s: s + 0.2 * (s >= 24), clock="base")
    state = platform.ingest(folder, id="c", episodes="[{start_s: 0, end_s: 16}, {start_s: 30, end_s: 46}]")
    assert [each.episode for each in state.left_out] == ["c.001"]
    assert re.search(r"imu is stamped (199|200)\.\d ms early", state.left_out[0].reason)
    assert clock_of(state, "imu").offset_s == 0  # the claim is judged, and never quietly mended

    assert not platform.amend("c", {"streams.imu.clock": ""}).left_out


def test_a_tolerance_in_millimetres_goes_by_the_speed_and_judging_it_again_measures_nothing(
    platform, tmp_path, monkeypatch
):
    folder = two_gyros(tmp_path / "c", 16, lambda s: s + 0.012, clock="base")
    times_s = np.arange(1600) / 100
    pl.DataFrame({"t": times_s, "x": 500 * times_s, "y": 0.0, "z": 0.0}).write_csv(folder / "hand.csv")
    hand = {"path": "hand.csv", "kind": "pose", "time": SECONDS, "clock": "base", "units": dict.fromkeys("xyz", "mm")}
    assert platform.ingest(folder, id="c").disposition == "accept"
    monkeypatch.setattr("egodata_assets.sync.fits.match_along_take", lambda _: pytest.fail("it was measured again"))

    platform.program("teleop", thresholds={"sync_mm": 5})
    assert "no tracked position gives a speed" in checks_of(platform.judge("c"), "one_clock")[0].message
    state = platform.amend("c", {"streams.hand": str(hand)})
    assert state.disposition == "quarantine"
    assert "10.0 ms (5 mm at 0.50 m/s)" in state.reason
    platform.program("teleop", thresholds={"sync_mm": 7})
    assert platform.judge("c").disposition == "accept"


def test_a_tracked_pose_on_a_clock_1000_s_ahead_is_joined_by_its_turning(platform, tmp_path):
    chance, times_s = np.random.default_rng(3), np.arange(1000) / 100
    path = motion.Path.wandering(chance, 10)
    motion.film(path, chance, 10, tmp_path / "c/take.mp4", (160, 120))
    poses = pl.DataFrame(path.at(times_s + 0.25).as_quat(), ["qx", "qy", "qz", "qw"])
    poses.with_columns(t=(times_s + 1000) * 1e6).write_csv(tmp_path / "c/pose.csv")
    pose = {"path": "pose.csv", "kind": "pose", "time": {"column": "t", "unit": "us"}}
    state = platform.run_gates(write_manifest(tmp_path / "c", {"head": "take.mp4", "pose": pose}))
    assert clock_of(state, "pose").offset_s == pytest.approx(0.25, abs=0.002)


def test_paired_timestamps_map_a_clock_with_its_drift_through_the_jitter_of_arrival(platform, tmp_path):
    make.video(tmp_path / "c/take.mp4", 900, size=(32, 24))
    true_s, chance = 0.3 + np.arange(2970) / 100, np.random.default_rng(0)
    rows = {"t": 9000 + true_s * (1 + 300e-6), "Host ms": 1000 * true_s + chance.normal(0, 3, 2970), "grip": true_s}
    pl.DataFrame(rows).write_csv(tmp_path / "c/glove.csv")
    glove = {"path": "glove.csv", "time": SECONDS, "paired": {"column": "Host ms", "unit": "ms", "clock": "head"}}
    platform.program(export={"features": {"observation.grip": {"stream": "glove", "fields": ["grip"]}}})

    state = platform.ingest(write_manifest(tmp_path / "c", {"head": "take.mp4", "glove": glove}))

    found, view = clock_of(state, "glove"), view_of(platform, state).filter("valid.observation.grip")
    assert (state.disposition, found.method) == ("accept", "paired timestamps")
    assert (found.offset_s, found.drift_ppm) == (pytest.approx(0.3, abs=0.001), pytest.approx(300, abs=30))
    ages_s = view["time_ns"].to_numpy() / 1e9 - view["observation.grip"].arr.get(0).to_numpy()
    assert -0.001 < ages_s.min() <= ages_s.max() < 0.011


@pytest.mark.parametrize(
    ("fps", "first", "second", "frames"),
    [(25, "10:00:00:00", "10:00:01:05", 30), (Fraction(30000, 1001), "00:00:59;20", "00:01:00;05", 13)],
)
def test_timecode_joins_two_cameras_only_when_the_manifest_says_that_it_is_shared(
    platform, tmp_path, fps, first, second, frames
):
    make.video(tmp_path / "c/a.mov", 60, fps, metadata={"timecode": first})
    make.video(tmp_path / "c/b.mov", 60, fps, first=frames, metadata={"timecode": second})
    state = platform.ingest(write_manifest(tmp_path / "c", {"head": "a.mov", "wrist": "b.mov"}), id="c")
    assert clock_of(state, "wrist").offset_s is None

    state = platform.amend("c", {"streams.head.clock": "timecode", "streams.wrist.clock": "timecode"})

    assert clock_of(state, "wrist").offset_s == pytest.approx(float(frames / fps), abs=1e-6)
    assert clock_of(state, "wrist").method == "timecode"


def test_a_table_in_timecode_joins_an_aria_through_its_time_domain(platform, samples, tmp_path):
    from projectaria_tools.core import data_provider
    from projectaria_tools.core.sensor_data import TimeDomain

    (tmp_path / "c").mkdir()
    shutil.copyfile(samples / "aria/gen1_timecode.vrs", tmp_path / "c/a.vrs")
    provider = data_provider.create_vrs_data_provider(str(tmp_path / "c/a.vrs"))
    first_ns = provider.get_first_time_ns(provider.get_stream_id_from_label("camera-rgb"), TimeDomain.TIME_CODE)
    pl.DataFrame({"t": first_ns + np.arange(5, 15) * 10**7, "x": 1.0}).write_csv(tmp_path / "c/mocap.csv")
    mocap = {"path": "mocap.csv", "clock": "timecode", "time": {"column": "t", "unit": "ns"}}

    state = platform.run_gates(
        write_manifest(tmp_path / "c", {"head": {"path": "a.vrs", "clock": "timecode"}, "mocap": mocap})
    )

    assert clock_of(state, "mocap").offset_s == pytest.approx(0.05, abs=1e-5)


def test_the_joints_latency_is_reported_and_not_taken_out(tmp_path):
    state = corpus.gate_results(Rigged(1, seconds=10), tmp_path)
    commands = clock_of(state, "commands")
    assert (commands.latency_s, commands.offset_s) == (pytest.approx(0.08, abs=0.002), 0)


@given(st.integers(-(10**18), 10**18), st.floats(-900, 900), st.integers(5, 400), st.floats(0.01, 30))
def test_exact_pairs_are_mapped_exactly_whatever_the_epoch(epoch_ns, drift_ppm, count, period_s):
    master_ns = np.arange(count) * round(max(period_s, 10 / count) * 1e9)
    own_ns = epoch_ns + np.round(master_ns * (1 + drift_ppm / 1e6)).astype(np.int64)
    fit = fit_pairs("pairs", own_ns, 0 * own_ns, master_ns)
    assert (fit.steps, fit.drift_ppm) == ((), pytest.approx(drift_ppm, abs=0.01))
    assert np.abs(fit.to_master(own_ns)[0] - master_ns).max() < 10_000


@given(st.integers(10, 180), st.integers(1, 20))
def test_rows_out_of_order_are_no_reset_and_a_clock_that_starts_again_is(first, moved):
    stamps_ns = np.arange(200) * 10**7
    block = np.arange(first, first + moved)
    assert not runs_in(np.concatenate([np.delete(stamps_ns, block), stamps_ns[block]])).any()
    assert runs_in(np.concatenate([stamps_ns[:first], stamps_ns])).tolist() == [0] * first + [1] * 200


@pytest.mark.parametrize(("at_s", "jump_s"), [(2.5, 0.3), (37.5, 0.3), (36, 2), (20, 0.025)])
def test_a_step_near_an_end_or_a_small_one_is_a_step_and_no_drift(platform, tmp_path, at_s, jump_s):
    state = platform.run_gates(two_gyros(tmp_path / "c", 40, stamps=lambda s: s + jump_s * (s >= at_s)))
    found = clock_of(state, "imu")
    (step,) = found.steps
    assert (state.disposition, step.size_s) == ("quarantine", pytest.approx(jump_s, abs=0.002))
    assert step.stretch.start_ns - 10**8 <= at_s * 1e9 <= step.stretch.end_ns + 10**8
    assert (found.offset_s, found.drift_ppm or 0) == (pytest.approx(0, abs=0.001), pytest.approx(0, abs=30))


def test_a_stretch_that_fits_at_no_offset_is_named(platform, tmp_path):
    folder = two_gyros(tmp_path / "c", 40, lambda s: np.where((s > 20) & (s < 26), 30 - s, s))
    (check,) = checks_of(platform.run_gates(folder), "sync_coverage")
    assert check.disposition == "unverified"
    assert all(18e9 < each.start_ns < each.end_ns < 28e9 for each in check.stretches)


@pytest.mark.parametrize(("claps_s", "offset_s"), [((4, 4.7, 5.9), pytest.approx(1.37, abs=0.001)), ((4,), None)])
def test_three_claps_give_an_offset_and_one_does_not(platform, tmp_path, claps_s, offset_s):
    chance, room = np.random.default_rng(0), np.zeros(16_000 * 36)
    for first in (round((motion.MARGIN_S + at_s) * 16_000) for at_s in claps_s):
        room[first : first + 1600] = 0.3 * chance.normal(size=1600) * np.exp(-np.arange(1600) / 300)
    (tmp_path / "c").mkdir()
    for name, start_s in (("near", 0), ("far", 1.37)):
        motion.write_wav(tmp_path / f"c/{name}.wav", motion.heard(room, chance, start_s, 10))
    folder = write_manifest(tmp_path / "c", {"near": "near.wav", "far": "far.wav"}, master="near", program="teleop")
    assert clock_of(platform.run_gates(folder), "far").offset_s == offset_s


def test_a_real_robots_joints_follow_its_commands_and_commands_that_are_stamped_late_are_held(
    platform, samples, tmp_path
):
    folder = shutil.copytree(samples / "robot/lerobot_v21_partial", tmp_path / "late", copy_function=shutil.copyfile)
    for path in folder.glob("data/*/*.parquet"):
        pl.read_parquet(path).with_columns(pl.col("action").gather((pl.int_range(pl.len()) - 6).clip(0))).write_parquet(
            path
        )
    sound, late = (
        run_gates(CaptureRun(platform.lake, user_programs(), platform.receive_all(source)[0]))
        for source in (samples / "robot/lerobot_v21_partial", folder)
    )
    assert 0.03 < clock_of(sound, "action").latency_s < 0.15
    assert clock_of(late, "action").latency_s == pytest.approx(clock_of(sound, "action").latency_s - 0.2, abs=0.005)
    assert (sound.disposition.holds, late.disposition) == (False, "quarantine")
