"""Sensor tables, sound, folders of pictures, and the sidecars of Aria and UMI."""

import codecs
import shutil
import wave
from functools import partial
from types import SimpleNamespace

import av
import numpy as np
import polars as pl
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from egodata_assets.sources.readers import aria, audio, sensor_tables, tick_logs
from egodata_assets.sources.readers.base import ReadError
from egodata_assets_tests import factories as make

PLAIN = "time,fx,fy\n1700000000.000000001,1.5,-2\n1700000000.5,,3e2\n"
EXPECTED = [(1700000000_000000001, 1.5, -2), (1700000000_500000000, None, 300)]
any_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(folder, data, reader=sensor_tables.read_table, **options):
    (folder / "log").write_bytes(data)
    options = options or ({"column": "time", "unit": "s"} if reader is sensor_tables.read_table else {})
    (stream,) = reader(folder / "log", folder, **options).streams
    return pl.read_parquet(folder / stream.table)


def with_manifest(folder, **manifest):
    folder.mkdir(exist_ok=True)
    (folder / "capture.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    return folder


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode(),
        codecs.BOM_UTF8 + PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", ";").replace(".", ",").encode(),
        ("Force log, café rig\n\n" + PLAIN.replace("time,fx", " Time , FX").replace("\n", "\n\n")).encode(),
        b'{"time": 1700000000.000000001, "fx": 1.5, "fy": -2}\n{"time": 1700000000.5, "fx": null, "fy": 300}\n',
    ],
)
def test_a_table_reads_the_same_to_the_nanosecond_however_it_was_saved(tmp_path, saved):
    table = read(tmp_path, saved)
    assert (table.columns, table.rows()) == (["time_ns", "fx", "fy"], EXPECTED)


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("time,fx\n0,1\n1,2\n2,about 3\n", 4, "`fx` is 'about 3', not a number"),
        ("time,fx\n0,1\n1,2,5\n", 3, "3 cells, and the header has 2"),
        ("time;fx\n0;1,234\n1;2.5\n", 2, "ambiguous"),
        ('time,fx\n0,"1,5"\n', 2, "`fx` is '1,5', not a number"),
        ("time,fx\n12:03:44,1\n", 2, "the time is '12:03:44'"),
        ("t,fx\n0,1\n", None, "no header names the time column `time`"),
        ("time,fx,FX\n0,1,2\n", None, "two columns are called `fx`"),
    ],
)
def test_a_table_that_cannot_be_trusted_names_its_line_and_cause(tmp_path, text, line, says):
    with pytest.raises(ReadError, match=says) as error:
        read(tmp_path, text.encode())
    assert error.value.fault.line == line


@any_folder
@given(
    st.lists(st.tuples(st.integers(-(2**61), 2**61), st.floats(allow_nan=False)), min_size=1), st.sampled_from(",;\t|")
)
def test_any_numbers_come_back_exactly(tmp_path, rows, separator):
    text = "".join(f"{time}{separator}{value!r}\n" for time, value in rows)
    assert read(tmp_path, f"t{separator}v\n{text}".encode(), column="t", unit="ns").rows() == rows


@any_folder
@given(
    st.sampled_from(
        [b"", b"time,a\n", b'{"time": 1, "tick": 1}\n', b"PAR1", b"tscale,1\nt,gx\n", b"tracking_timestamp_us,a\n"]
    ),
    st.binary(max_size=30) | st.text('0123456789.,;e-"\n{}:an', max_size=30).map(str.encode),
    st.sampled_from(
        [
            sensor_tables.read_table,
            sensor_tables.read_gcsv,
            sensor_tables.read_mps,
            tick_logs.read_log,
            tick_logs.read_lookup,
        ]
    ),
)
def test_any_bytes_are_read_or_refused_with_a_cause(tmp_path, head, rest, reader):
    try:
        assert {"time_ns", "tick"} & {*read(tmp_path, head + rest, reader).columns}
    except ReadError as error:
        assert error.fault.cause.endswith(".")


def test_a_lone_gyroflow_log_joins_its_video_in_si_units(platform, samples, tmp_path):
    state = platform.ingest(samples / "headworn/neon")
    assert {s.name: s.samples for s in state.streams}["imu"] == 539
    first = read(tmp_path, (samples / "headworn/neon/imu.gcsv").read_bytes(), sensor_tables.read_gcsv).row(
        1, named=True
    )
    assert (first["time_ns"], first["gyro_x"], first["accel_z"]) == pytest.approx(
        (11_021_000, np.radians(16.60347), 1.01221 * 9.80665)
    )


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
    folder = with_manifest(tmp_path / "pair", streams={"guest": "1.vrs", "head": "2.vrs"}, master="head")
    for name, sample in (("1.vrs", "gen1_timecode.vrs"), ("2.vrs", "gen2_hands.vrs")):
        shutil.copyfile(samples / "aria" / sample, folder / name)
    state = platform.ingest(folder)
    placed = {
        stream.file for stream, clock in zip(state.streams, state.clocks, strict=True) if clock.offset_s is not None
    }
    assert (state.disposition, placed, state.episodes[0].steps) == ("accept", {"2.vrs"}, 9)


def test_a_take_with_no_camera_is_released(platform, samples, tmp_path):
    logs = {"mcu": ("mcu_gyro_data.csv", "mcu_time"), "phone": ("smartphone_gyro_data.csv", "sm_time")}
    streams = {
        name: {"path": path, "kind": "gyro", "time": {"column": column, "unit": "s"}}
        for name, (path, column) in logs.items()
    }
    folder = with_manifest(tmp_path / "gyros", program="gyros", master="mcu", streams=streams)
    for path, _ in logs.values():
        shutil.copyfile(samples / "two_gyros" / path, folder / path)
    platform.program(
        "gyros",
        streams={"main": {"required": False}},
        export={"fps": 50, "features": {"observation.state": {"stream": "mcu", "sampling": "latest"}}},
    )

    state = platform.ingest(folder)

    assert [(round(s.rate_hz, -1), c.offset_s) for s, c in zip(state.streams, state.clocks, strict=True)] == [
        (500, 0),
        (500, pytest.approx(0.3267, abs=0.001)),
    ]
    source = pl.read_csv(folder / "mcu_gyro_data.csv")
    expected = source.filter(pl.col("mcu_time") <= source["mcu_time"][0] + 2).row(-1)[1:]
    assert platform.load(platform.build("gyros"))[100]["observation.state"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("origin", "disposition"), [("measured", "accept"), ("estimate", "reject")])
def test_force_reaches_the_export_and_a_contact_program_requires_it_measured(platform, tmp_path, origin, disposition):
    force = {
        "path": "ft.csv",
        "clock": "head",
        "kind": "force",
        "origin": origin,
        "time": {"column": "t", "unit": "ms"},
        "units": {"fz": "N"},
    }
    folder = make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "force": force}})
    pl.DataFrame({"t": range(1000), "fz": np.arange(1000) / 2}).write_csv(folder / "ft.csv")
    platform.program(
        must_be_measured=["force"],
        export={"tables": ["force"], "features": {"observation.force": {"stream": "force", "sampling": "latest"}}},
    )
    assert platform.ingest(folder, id="c").disposition == disposition
    if disposition == "accept":
        release = platform.build()
        dataset = platform.load(release)
        assert [dataset[n]["observation.force"].item() for n in (0, 1, 2)] == [0, 16.5, 33]
        assert dataset.features["observation.force"]["info"]["units"] == {"fz": "N"}
        native = pl.read_parquet(platform.folder(release) / "tables/train/force/c.000.parquet")
        assert (len(native), native["frame_index"][34], native["fz"][34]) == (1000, 1, 17)


def test_a_flash_at_frame_5400_of_ntsc_video_and_a_spike_at_its_time_fall_within_one_exported_frame(platform, tmp_path):
    imu = {"path": "imu.csv", "clock": "head", "time": {"column": "t", "unit": "ms"}}
    grey, white = (np.full((16, 16, 3), level, np.uint8) for level in (90, 230))
    folder = make.capture_folder(
        tmp_path / "c",
        {"streams": {"head": "take.mp4", "imu": imu}},
        frames=5420,
        fps="30000/1001",
        size=(16, 16),
        draw=lambda n: white if n == 5400 else grey,
    )
    pl.DataFrame({"t": range(0, 181_000, 10)}).with_columns(
        spike=pl.col("t").is_between(180_180, 180_210).cast(int)
    ).write_csv(folder / "imu.csv")
    platform.program(export={"width": 16, "height": 16, "features": {"observation.imu": {"stream": "imu"}}})
    platform.ingest(folder)
    dataset = platform.load(platform.build())
    steps = [dataset[n] for n in range(5395, 5415)]
    flashes = [n for n, step in enumerate(steps) if step["observation.images.head"].float().mean() > 200]
    assert flashes == [n for n, step in enumerate(steps) if step["observation.imu"]] == [11]


def test_a_frame_dump_with_depth_and_sound_is_one_take_and_the_depth_is_kept_whole(platform, lake, tmp_path):
    streams = {
        "head": {"path": "rgb", "fps": 30},
        "depth": {"path": "depth", "fps": 30, "kind": "depth", "clock": "head"},
        "mic": "mic.wav",
    }
    folder = with_manifest(tmp_path / "dump", streams=streams)
    for name in ("rgb", "depth"):
        (folder / name).mkdir()
    for number in (*range(11), 12):
        Image.fromarray(make.stamp(number)).save(folder / f"rgb/frame_{number}.png")
        Image.fromarray(np.full((96, 128), 60000 + number, np.uint16)).save(folder / f"depth/{number}.png")
    with wave.open(str(folder / "mic.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.full(4000, 8192, "<i2").tobytes())

    state = platform.ingest(folder)

    assert [(s.name, s.kind) for s in state.streams] == [("head", "video"), ("depth", "depth"), ("mic", "audio")]
    dataset = platform.load(platform.build())
    assert [make.read_stamp(dataset[n]["observation.images.head"]) for n in range(13)] == [*range(11), 10, 12]
    assert not dataset[11]["valid.observation.images.head"]
    assert (folder / "depth/12.png").read_bytes() in {
        lake.store.read(entry.key) for entry in lake.store.list("raw/objects")
    }
    Image.fromarray(make.stamp(0)).save(folder / "depth/13.jpg")
    assert "13.jpg is JPEG" in platform.ingest(folder).reason


def test_a_umi_demonstration_brings_its_trajectory_as_an_estimate_and_no_gripper_is_guessed(platform, tmp_path):
    make.video(tmp_path / "demo/raw_video.mp4")
    rows = [f"{n},{n / 30:.6f},2,false,false,{n / 100},0,0,0,0,0,1" for n in range(30)]
    rows[5] = "5,0.166667,4,true,false,0,0,0,0,0,0,0"
    header = "frame_idx,timestamp,state,is_lost,is_keyframe,x,y,z,q_x,q_y,q_z,q_w"
    (tmp_path / "demo/camera_trajectory.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "demo/gripper_width.csv").write_text("timestamp,width\n0,80\n")  # a team's own, in its own unit
    platform.program("handheld", export={"source_features": True})

    state = platform.ingest(tmp_path / "demo")

    assert (state.program, [stream.name for stream in state.streams]) == ("handheld", ["head", "camera_trajectory"])
    dataset = platform.load(platform.build("handheld"))
    assert dataset[20]["observation.trajectory"][0].item() == pytest.approx(0.2)
    assert [n for n in range(30) if not dataset[n]["valid.observation.trajectory"]] == [5]
    assert dataset.features["observation.trajectory"]["info"]["origin"] == "estimate"


@pytest.mark.parametrize("motion", [lambda n: 0, lambda n: 60 * (1 - 0.85**n)], ids=["still", "comes to rest"])
def test_a_scene_at_rest_is_not_a_frozen_camera(platform, tmp_path, motion):
    def draw(n):
        return np.broadcast_to(
            (128 + 90 * np.sin((np.arange(128) + motion(n)) / 6))[None, :, None], (96, 128, 3)
        ).astype(np.uint8)

    assert platform.ingest(make.video(tmp_path / "a.mp4", 90, draw=draw)).disposition == "accept"


def test_a_force_of_zero_before_contact_and_a_steady_temperature_are_not_stuck(platform, tmp_path):
    force = {"path": "ft.csv", "clock": "head", "kind": "force", "time": {"column": "t", "unit": "ms"}}
    folder = make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "force": force}}, frames=90)
    rows = pl.DataFrame({"t": range(3000)}).with_columns(
        fz=(pl.col("t") - 2500).clip(0), temp=21, touch=pl.col("t") > 2500
    )
    rows.drop("touch").write_csv(folder / "ft.csv")
    platform.program(streams={"force": {}})
    assert platform.ingest(folder).disposition == "accept"
    assert read(tmp_path, rows.write_csv().encode(), column="t", unit="ms")["touch"].sum() == 499


@pytest.mark.parametrize(
    ("names", "disposition"), [(["0009_cam0", "0010_cam0"], "accept"), (["102.975", "103.008"], "quarantine")]
)
def test_a_frames_number_is_the_one_that_counts_and_a_timestamp_is_none(platform, tmp_path, names, disposition):
    (with_manifest(tmp_path / "dump", streams={"head": {"path": "rgb", "fps": 30}}) / "rgb").mkdir()
    for name in names:
        Image.fromarray(make.stamp(7)).save(tmp_path / f"dump/rgb/{name}.png")
    assert platform.ingest(tmp_path / "dump").disposition == disposition


@pytest.mark.parametrize("manifest", [None, {"task": "Walk"}])
def test_mps_with_no_vrs_is_one_take_of_estimates_and_another_recordings_files_are_not_placed(
    platform, samples, tmp_path, manifest
):
    source = samples / "aria/mps"
    if manifest:
        source = with_manifest(tmp_path / "walk", **manifest)
        shutil.copytree(samples / "aria/mps", source / "mps", copy_function=shutil.copyfile)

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


@pytest.mark.parametrize(
    ("reader", "text", "left"),
    [
        (partial(sensor_tables.read_table, column="t", unit="s"), "t,time_ns,fx\n0,5,1\n", ["time_ns"]),
        (partial(sensor_tables.read_table, column="time_ns", unit="ns"), "time_ns,fx\n5,1\n", []),
        (sensor_tables.read_gcsv, "tscale,1\ngscale,1\nt,gx,gy,gz,temp\n0,1,2,3,40\n", ["temp"]),
        (sensor_tables.read_umi, "timestamp,state,x,y,z,q_x,q_y,q_z,q_w,width\n0,2,0,0,0,0,0,0,1,8\n", ["width"]),
    ],
)
def test_a_column_that_is_left_is_named(tmp_path, reader, text, left):
    (tmp_path / "log").write_text(text)
    assert reader(tmp_path / "log", tmp_path).unread == tuple(f"column `{name}`" for name in left)


@pytest.mark.parametrize(("kind", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
def test_sound_that_ends_between_two_blocks_is_truncated_and_a_streamed_file_is_not(tmp_path, kind, codec):
    def written(to):
        with av.open(to, "w", format=kind) as container:
            stream = container.add_stream(codec, rate=8000, layout="mono")
            noise = np.random.default_rng(0).integers(-9000, 9000, (1, 40_000), np.int16)
            frame = av.AudioFrame.from_ndarray(noise, format="s16", layout="mono")
            frame.sample_rate = 8000
            container.mux([*stream.encode(frame), *stream.encode()])

    written(str(path := tmp_path / "sound"))
    assert not audio.read(path, tmp_path).fault
    with av.open(str(path)) as container:
        cut_at = [packet.pos for packet in container.demux()][2]
    path.write_bytes(path.read_bytes()[:cut_at])
    assert "truncated" in audio.read(path, tmp_path).fault.cause
    with path.open("wb") as file:
        written(SimpleNamespace(write=file.write))
    assert not audio.read(path, tmp_path).fault
