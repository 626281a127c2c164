"""Aria's recordings, and the estimates of its MPS."""

import shutil

import numpy as np
import polars as pl
import pytest

from egodata_assets.sources.readers import aria, sensor_tables
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.tables import read


@pytest.mark.parametrize(
    ("name", "kind", "rows"),
    [
        ("trajectory/closed_loop_trajectory.csv", "pose", 11517),
        ("trajectory/online_calibration.jsonl", "calibration", 122),
        ("eye_gaze/eyegaze.csv", "gaze", 123),
        ("eye_gaze/generalized_eye_gaze.csv", "gaze", 123),
        ("eye_gaze_vergence/generalized_gaze.csv", "gaze", 123),
        ("hand_tracking/wrist_and_palm_poses.csv", "hands", 122),
        ("hand_tracking/wrist_and_palm_poses_v2.csv", "hands", 122),
        ("hand_tracking/hand_tracking_results_v1.csv", "hands", 8),
        ("hand_tracking/hand_tracking_results_v2.csv", "hands", 8),
    ],
)
def test_every_mps_layout_is_an_estimate_with_its_count(samples, tmp_path, name, kind, rows):
    (stream,) = sensor_tables.read_mps(samples / "aria/mps" / name, tmp_path).streams
    assert (stream.kind, stream.samples, stream.origin) == (kind, rows, "estimate")
    if name.endswith("poses.csv"):
        wrists = pl.read_parquet(tmp_path / stream.table).select("tx_left_wrist_device", "tx_right_wrist_device")
        assert len(wrists.filter(pl.any_horizontal(pl.all().is_not_null()))) == 6


@pytest.mark.parametrize(
    ("name", "placed"), [("closed_loop_trajectory", 0), ("closed_loop_trajectory_geo_available", 199)]
)
def test_an_mps_trajectory_has_the_poses_that_arias_tools_read_and_no_place_on_earth_unless_it_says_so(
    samples, tmp_path, name, placed
):
    from projectaria_tools.core import mps

    path = samples / f"aria/mps/trajectory/{name}.csv"
    table, poses = read(tmp_path, path.read_bytes(), sensor_tables.read_mps), mps.read_closed_loop_trajectory(str(path))
    assert table["time_ns"].to_list() == [round(pose.tracking_timestamp.total_seconds() * 1e6) * 1000 for pose in poses]
    expected = [pose.transform_world_device.translation()[0] for pose in poses]
    assert np.allclose(table.select(f"t{axis}_world_device" for axis in "xyz"), expected)
    assert table["qw_ecef_device"].count() == placed


def test_mps_joins_its_vrs_on_the_device_clock_and_another_recordings_is_held(platform, samples, tmp_path):
    state = platform.ingest(samples / "aria/gen1_with_gaze")
    assert {c.stream: c.offset_s for c in state.clocks}["general_eye_gaze"] == pytest.approx(
        87551.170907 - 87551.170813262, abs=1e-9
    )
    (tmp_path / "take/mps").mkdir(parents=True)
    shutil.copyfile(samples / "aria/gen1_timecode.vrs", tmp_path / "take/a.vrs")
    shutil.copyfile(samples / "aria/mps/eye_gaze/eyegaze.csv", tmp_path / "take/mps/eyegaze.csv")
    assert "eyegaze.csv is 1" in platform.ingest(tmp_path / "take").reason


def test_gen2_hands_have_all_21_landmarks_under_the_names_that_arias_tools_give(samples, tmp_path):
    from projectaria_tools.core import data_provider, mps

    path = samples / "aria/gen2_hands.vrs"
    stream = next(each for each in aria.read(path, tmp_path).streams if each.kind == "hands")
    provider = data_provider.create_vrs_data_provider(str(path))
    names = {
        name.lower().removesuffix("_center"): int(n) for name, n in mps.hand_tracking.HandLandmark.__members__.items()
    }
    assert (names.pop("num_landmarks"), stream.samples, len(stream.units)) == (21, 9, 2 * (1 + 21 * 3))
    for index, row in enumerate(pl.read_parquet(tmp_path / stream.table).iter_rows(named=True)):
        hands = provider.get_hand_pose_data_by_index(provider.get_stream_id_from_label("handtracking"), index)
        for side, hand in (("left", hands.left_hand), ("right", hands.right_hand)):
            read = {name: [row[f"{side}_{name}_{axis}"] for axis in "xyz"] for name in names}
            assert read == {name: hand.landmark_positions_device[n].tolist() for name, n in names.items()}
            assert read["wrist"] == pytest.approx(hand.get_wrist_position_device())
            assert read["palm"] == pytest.approx(hand.get_palm_position_device())


def test_two_aria_devices_do_not_share_a_clock_and_head_is_the_one_exported(platform, samples, tmp_path):
    folder = make.with_manifest(tmp_path / "pair", streams={"guest": "1.vrs", "head": "2.vrs"}, master="head")
    for name, sample in (("1.vrs", "gen1_timecode.vrs"), ("2.vrs", "gen2_hands.vrs")):
        shutil.copyfile(samples / "aria" / sample, folder / name)
    state = platform.ingest(folder)
    placed = {
        stream.file for stream, clock in zip(state.streams, state.clocks, strict=True) if clock.offset_s is not None
    }
    assert (state.disposition, placed, state.episodes[0].steps) == ("accept", {"2.vrs"}, 9)


@pytest.mark.parametrize("manifest", [None, {"task": "Walk"}])
def test_mps_with_no_vrs_is_one_take_of_estimates_and_another_recordings_files_are_not_placed(
    platform, samples, tmp_path, manifest
):
    source = samples / "aria/mps"
    if manifest:
        source = make.with_manifest(tmp_path / "walk", **manifest)
        make.writable_copy(samples / "aria/mps", source / "mps")

    state = platform.ingest(source)

    assert (state.program, state.disposition.holds) == ("tracking", False), state.reason
    assert {stream.origin for stream in state.streams} == {"estimate"}
    fingertips = {"hand_tracking_results_v1": 8, "hand_tracking_results_v2": 8}
    assert {stream.name: stream.samples for stream in state.streams} == {
        "closed_loop_trajectory": 11517,
        "closed_loop_trajectory_geo_available": 199,
        **dict.fromkeys(("eyegaze", "generalized_eye_gaze", "generalized_gaze"), 123),
        **dict.fromkeys(("wrist_and_palm_poses", "wrist_and_palm_poses_v2", "online_calibration"), 122),
        **fingertips,
    }
    offsets = {clock.stream: clock.offset_s for clock in state.clocks}
    assert {name for name, offset_s in offsets.items() if offset_s is None} == set(fingertips)
    assert offsets["eyegaze"] == pytest.approx(148.502622 - 149.202610)
    rows = pl.read_csv(samples / "aria/mps/trajectory/closed_loop_trajectory.csv")
    expected = rows.filter(pl.col("tracking_timestamp_us") <= 149_202_610 + 2 * 10**6).row(-1)[3:10]
    assert platform.load(platform.build("tracking"))[60]["observation.trajectory"].tolist() == pytest.approx(expected)


def test_each_recordings_mps_is_its_own_take_and_a_bad_row_names_its_file(platform, samples, tmp_path):
    gaze = (samples / "aria/mps/eye_gaze/eyegaze.csv").read_text()
    for name, text in (("a", gaze), ("b", gaze.replace("148502622", "noon"))):
        (tmp_path / f"out/mps_{name}_vrs/eye_gaze").mkdir(parents=True)
        (tmp_path / f"out/mps_{name}_vrs/eye_gaze/general_eye_gaze.csv").write_text(text)
    good, bad = platform.ingest_all(tmp_path / "out")
    assert [stream.samples for stream in good.streams] == [123]
    assert "eye_gaze/general_eye_gaze.csv, line 2: the time is 'noon'" in bad.reason
