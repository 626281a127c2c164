"""Real recordings. The counts are those of each format's reference reader."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from egodata_assets.core.records.streams import Reading
from egodata_assets_tests import factories as make

GEN1_CAMERAS = dict.fromkeys(["camera-rgb", "camera-slam-left", "camera-slam-right", "camera-et"], 4)
GEN2_CAMERAS = {f"slam-{place}-{side}": 9 for place in ("front", "side") for side in ("left", "right")}
SAMPLES = {
    "gopro/hero7.mp4": {"head": 352},
    "gopro/karma.mp4": {"head": 362},
    "headworn/faces.mp4": {"head": 14},
    "headworn/neon/scene.mp4": {"head": 144},
    "phone/iphone_hdr.MOV": {"head": 4},
    "phone/face_bt601.mov": {"head": 30},
    "phone/slow_motion.mp4": {"head": 63},
    "phone/rotated.mp4": {"head": 32},
    "phone/variable_rate.mov": {"head": 69},
    "aria/gen1_timecode.vrs": GEN1_CAMERAS | {"imu-right": 150, "imu-left": 121, "baro0": 8, "mag0": 2},
    "aria/gen1_with_gaze/video.vrs": {"camera-rgb": 3, "imu-right": 99},
    "aria/gen2_hands.vrs": GEN2_CAMERAS
    | {"camera-rgb": 3, "imu-left": 239, "imu-right": 238, "handtracking": 9, "eyegaze": 9, "gps": 0},
}


def provider(path):
    from projectaria_tools.core import data_provider

    return data_provider.create_vrs_data_provider(str(path))


def coarse(picture):
    height, width = picture.shape[0] // 8 * 8, picture.shape[1] // 8 * 8
    return picture[:height, :width].reshape(8, height // 8, 8, width // 8, 3).mean(axis=(1, 3))


@pytest.mark.slow
def test_every_sample_passes_with_its_counts_and_together_they_are_one_release(platform, samples):
    states = {name: platform.ingest(samples / name, contributor="one") for name in SAMPLES}

    for name, state in states.items():
        assert state.disposition in ("accept", "repair"), name
        assert {s.name: s.samples for s in state.streams}.items() >= SAMPLES[name].items(), name
    release = platform.build()
    dataset = platform.load(release)
    assert (dataset.num_episodes, dataset.fps) == (len(SAMPLES), 30)

    def first_frame(name):
        index = next(e.index for e in release.result.plan.episodes if e.capture == states[name].id)
        return (
            dataset[dataset.meta.episodes[index]["dataset_from_index"]]["observation.images.head"]
            .permute(1, 2, 0)
            .numpy()
        )

    assert all(first_frame(name).shape == (480, 640, 3) for name in SAMPLES)
    aria = provider(samples / "aria/gen1_timecode.vrs")
    upright = np.rot90(
        aria.get_image_data_by_index(aria.get_stream_id_from_label("camera-rgb"), 0)[0].to_numpy_array(), -1
    )
    assert np.abs(coarse(first_frame("aria/gen1_timecode.vrs")[:, 80:560]) - coarse(upright)).max() < 5
    sunset = first_frame("phone/rotated.mp4")
    assert sunset[:, :180].max() < 8
    assert sunset[:60, 200:440].mean() > 120 > 40 > sunset[-60:, 200:440].mean()  # sky above, hillside below


def test_a_screen_capture_with_long_gaps_is_repeated(platform, samples):
    state = platform.ingest(samples / "screen/long_gaps.mkv")
    gap = next(check for check in state.checks if check.name == "longest_gap")
    assert (state.disposition, state.streams[0].samples, round(gap.observed, 1)) == ("repeat", 18, 5.4)


def test_another_devices_vrs_is_rejected(platform, samples):
    state = platform.ingest(samples / "aria/not_aria.vrs")
    assert state.disposition == "reject"
    assert "not from Project Aria" in state.reason


@pytest.mark.parametrize("share", [0.0001, 0.5, 0.9999])
@pytest.mark.parametrize("name", ["aria/gen1_timecode.vrs", "gopro/hero7.mp4", "screen/long_gaps.mkv"])
def test_a_truncated_recording_is_repeated(platform, samples, tmp_path, name, share):
    copy = tmp_path / name.split("/")[1]
    shutil.copyfile(samples / name, copy)
    state = platform.ingest(make.truncate(copy, share))
    assert state.disposition == "repeat"
    assert "truncated" in state.reason


def test_an_aria_file_with_a_hole_in_it_is_repeated(platform, samples, tmp_path):
    data = bytearray((samples / "aria/gen1_timecode.vrs").read_bytes())
    data[1_000_000:1_030_000] = bytes(30_000)
    (tmp_path / "holed.vrs").write_bytes(data)
    assert platform.ingest(tmp_path / "holed.vrs").disposition == "repeat"


@pytest.mark.parametrize(("name", "model"), [("gen1_timecode.vrs", "Aria Gen1"), ("gen2_hands.vrs", "Aria Gen2")])
def test_aria_streams_keep_both_clocks_their_values_and_the_calibration(platform, samples, name, model):
    state, aria = platform.ingest(samples / "aria" / name), provider(samples / "aria" / name)
    record = platform.lake.pinned(state.records[f"file:{name}"], Reading)
    table = next(stream.table for stream in record.result.streams if stream.label == "imu-right")
    row = pl.read_parquet(platform.lake.payload(record, table)).row(7, named=True)

    reference = aria.get_imu_data_by_index(aria.get_stream_id_from_label("imu-right"), 7)
    assert (row["time_ns"], row["host_time_ns"]) == (reference.capture_timestamp_ns, reference.arrival_timestamp_ns)
    assert [row[f"gyro_{axis}"] for axis in "xyz"] == list(reference.gyro_radsec)
    assert "CameraCalibrations" in json.loads(platform.lake.payload(record, record.result.calibration).read_text())
    assert state.device["model"] == model


def test_gen2_names_its_profile_its_estimates_and_what_has_no_time(platform, samples):
    state = platform.ingest(samples / "aria/gen2_hands.vrs")
    assert state.device["profile"] == "profile5"
    assert {s.name for s in state.streams if s.origin == "estimate"} == {
        "handtracking",
        "eyegaze",
        "vio",
        "vio_high_frequency",
    }
    offsets = {clock.stream: clock.offset_s for clock in state.clocks}
    assert (offsets["camera-rgb"], offsets["gps"], offsets["bluetooth"]) == (0, None, None)
    assert offsets["imu-left"] == pytest.approx((7385790546396 - 7385797614063) / 1e9)


def test_a_mapped_aria_stream_reaches_the_loader_causally(platform, samples):
    from projectaria_tools.core.sensor_data import TimeDomain, TimeQueryOptions

    platform.program(
        export={
            "features": {
                "observation.gyro": {
                    "stream": "imu-left",
                    "fields": ["gyro_x", "gyro_y", "gyro_z"],
                    "sampling": "latest",
                }
            }
        }
    )
    platform.ingest(samples / "aria/gen2_hands.vrs")
    dataset, aria = platform.load(platform.build()), provider(samples / "aria/gen2_hands.vrs")

    for step in range(len(dataset)):
        time_ns = 7385797614063 + step * 10**9 // 30
        before = aria.get_imu_data_by_time_ns(
            aria.get_stream_id_from_label("imu-left"), time_ns, TimeDomain.DEVICE_TIME, TimeQueryOptions.BEFORE
        )
        assert dataset[step]["observation.gyro"].tolist() == list(before.gyro_radsec)
    assert [bool(dataset[step]["valid.observation.images.head"]) for step in range(9)] == [1, 0, 0, 0, 1, 0, 1, 0, 0]
