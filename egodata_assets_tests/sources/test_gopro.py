import math
import shutil
import struct

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from egodata_assets.capture.ingest import discover
from egodata_assets.core.records.streams import Reading
from egodata_assets.sources.readers import gpmf
from egodata_assets_tests import factories as make

TRUE_HZ = 198.6


def klv(key, kind, size, data):
    return struct.pack(">4scBH", key, kind, size, len(data) // size) + data + bytes(-len(data) % 4)


def payloads(motion, axes="ZXY", seconds=62, lost=()):
    """One a second, each with the samples that a sensor at its true rate took in it."""
    channels = np.column_stack([motion[:, "xyz".index(axis.lower())] * (1 if axis.isupper() else -1) for axis in axes])
    for second in (second for second in range(seconds) if second not in lost):
        first, end = (math.ceil(edge * 1.001 * TRUE_HZ) for edge in (second, second + 1))
        stream = klv(b"TSMP", b"L", 4, struct.pack(">I", end)) + klv(b"SCAL", b"s", 2, struct.pack(">h", 100))
        stream += klv(b"ORIN", b"c", 1, axes.encode()) + klv(
            b"GYRO", b"s", 6, (channels[first:end] * 100).astype(">i2").tobytes()
        )
        yield second * 1.001, (second + 1) * 1.001, klv(b"DEVC", b"\0", 1, klv(b"STRM", b"\0", 1, stream))


def gyro(folder, *arguments, **options):
    (stream,) = gpmf.read_payloads(payloads(*arguments, **options), folder)
    return pl.read_parquet(folder / stream.table)


def table(platform, state, label):
    record = platform.lake.pinned(next(key for name, key in state.records.items() if name.startswith("file:")), Reading)
    return pl.read_parquet(
        platform.lake.payload(record, next(s.table for s in record.result.streams if s.label == label))
    )


@pytest.mark.parametrize("axes", ["ZXY", "YxZ", "zxY"])
def test_one_motion_reads_the_same_in_every_axis_order(tmp_path, axes):
    motion = np.random.default_rng(0).integers(-9, 9, (13000, 3))
    read = gyro(tmp_path, motion, axes).select("gyro_x", "gyro_y", "gyro_z").to_numpy()
    assert np.array_equal(read, motion[: len(read)])


@pytest.mark.parametrize("lost", [(), (20, 21)])
def test_a_spike_at_59_s_is_within_5_ms_even_after_lost_payloads(tmp_path, lost):
    motion = np.zeros((13000, 3))
    motion[round(59 * TRUE_HZ)] = 5
    assert gyro(tmp_path, motion, lost=lost).filter(pl.col("gyro_x") > 0)["time_ns"].item() == pytest.approx(
        59e9, abs=5e6
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 79), st.integers(0, 255)), max_size=6), st.integers(0, 1300))
def test_no_damage_to_a_payload_breaks_the_parser(tmp_path, damage, length):
    whole = list(payloads(np.ones((2000, 3)), seconds=8))
    data = bytearray(whole[3][2])
    for position, value in damage:
        data[position] = value
    whole[3] = (*whole[3][:2], bytes(data[: length or None]))
    for stream in gpmf.read_payloads(iter(whole), tmp_path):
        assert len(pl.read_parquet(tmp_path / stream.table)) == stream.samples


@pytest.mark.parametrize(
    ("name", "counts", "stabilisation"),
    [("hero7", {"gyro": 2175}, "on"), ("karma", {"gyro": 4795, "accel": 2397}, "not stated")],
)
def test_real_telemetry_has_its_counts_and_feels_gravity_along_z(platform, samples, name, counts, stabilisation):
    state = platform.ingest(samples / f"gopro/{name}.mp4")
    assert {stream.name: stream.samples for stream in state.streams}.items() >= counts.items()
    assert state.device["stabilisation"] == stabilisation
    assert table(platform, state, "accel")["accel_z"].mean() == pytest.approx(9.8, abs=0.7)
    if name == "hero7":
        assert (state.duration_ns - table(platform, state, "gyro")["time_ns"].max()) / 1e9 == pytest.approx(
            0.74, abs=0.02
        )
        assert table(platform, state, "gps")["latitude"].median() == pytest.approx(33.1268, abs=0.001)


def test_chapters_are_one_take_and_a_missing_one_is_not_bridged(platform, lake, tmp_path):
    for name, first in (("GX010007.MP4", 0), ("GX020007.MP4", 30), ("GX040007.MP4", 90), ("GX010008.MP4", 500)):
        make.video(tmp_path / "card" / name, first=first)
    found = discover.find(str(tmp_path / "card"), lake.store.url()).arrivals
    assert [list(arrival.files) for arrival in found] == [
        ["GX010007.MP4", "GX020007.MP4"],
        ["GX010008.MP4"],
        ["GX040007.MP4"],
    ]
    for name in ("GX040007.MP4", "GX010008.MP4"):
        (tmp_path / "card" / name).unlink()
    assert platform.ingest(tmp_path / "card").disposition == "accept"
    dataset = platform.load(platform.build())
    assert [make.read_stamp(dataset[n]["observation.images.head"]) for n in range(len(dataset))] == list(range(60))


def test_telemetry_that_spills_past_a_chapters_end_leaves_no_false_gap(platform, samples, tmp_path):
    (tmp_path / "card").mkdir()
    for name in ("GOPR0001.MP4", "GP010001.MP4"):
        shutil.copyfile(samples / "gopro/karma.mp4", tmp_path / "card" / name)
    platform.program(streams={"gyro": {}}, export={"width": 64, "height": 48})
    state = platform.ingest(tmp_path / "card")
    assert not state.disposition.holds, state.reason
    times = table(platform, state, "gyro")["time_ns"].sort()
    assert (len(times), times.diff().max() < 20e6) == (2 * 4795, True)


def test_gps9_is_read_in_place_of_gps5_and_a_sample_with_no_fix_is_null(tmp_path):
    def sample(fix):  # latitude, longitude, altitude, two speeds, days since 2000, time of day, precision and fix
        return struct.pack(">7i2H", -338_568_000, 1_512_153_000, 12_345, 1_500, 160, 8_400, 45_296_100, 137, fix)

    new = klv(b"SCAL", b"l", 4, struct.pack(">9i", 10**7, 10**7, 1000, 1000, 100, 1, 1000, 100, 1))
    new += klv(b"TYPE", b"c", 9, b"lllllllSS") + klv(b"GPS9", b"?", 32, sample(3) + sample(0) + sample(2))
    old = klv(b"GPS5", b"l", 20, struct.pack(">5i", 1, 2, 3, 4, 5))
    payload = klv(b"DEVC", b"\0", 1, klv(b"STRM", b"\0", 1, old) + klv(b"STRM", b"\0", 1, new))

    (stream,) = gpmf.read_payloads(iter([(0, 0.3, payload)]), tmp_path)

    place = (-33.8568, 151.2153, 12.345, 1.5, 1.6)
    assert pl.read_parquet(tmp_path / stream.table).rows() == [(0, *place), (10**8, *[None] * 5), (2 * 10**8, *place)]
