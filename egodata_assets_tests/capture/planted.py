"""Small faulty inputs, each with the gate that it fires, its disposition and its message."""

import json

import av
import numpy as np
import polars as pl
import pytest

from benchmarks import motion
from egodata_assets_tests import factories as make

FAULTS = []


def fault(gate, disposition, says, **program):
    def declare(plant):
        FAULTS.append(pytest.param(gate, disposition, says, program, plant, id=f"{gate}-{plant.__name__}"))

    return declare


def written(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def noisy(path, **options):
    noise = np.random.default_rng(0)
    return make.video(path, 60, draw=lambda _: noise.integers(0, 255, (96, 128, 3), np.uint8), **options)


@fault("manifest", "quarantine", "capture.yaml, line 2: not valid YAML")
def broken_yaml(folder):
    return make.capture_folder(folder, "task: [oops\n")


@fault("manifest", "quarantine", "There is no program 'egoo'. The nearest is `ego`")
def unknown_program(folder):
    return make.capture_folder(folder, {"program": "egoo"})


@fault("manifest", "quarantine", "session.json, line 1: not valid JSON")
def broken_session(folder):
    return written(make.game_session(folder) / "session.json", b'{"master_clock": "engine_tick",').parent


@fault("expected_files", "quarantine", "missing: imu.gcsv")
def listed_file_missing(folder):
    return make.capture_folder(folder, {"streams": {"head": "take.mp4", "imu": "imu.gcsv"}})


@fault("expected_files", "quarantine", "missing: actions.jsonl")
def actions_file_missing(folder):
    (make.game_session(folder) / "actions.jsonl").unlink()
    return folder


@fault("expected_files", "quarantine", "a link out of the capture")
def link_to_another_folder(folder):
    (make.capture_folder(folder) / "take.mp4").rename(folder.parent / "secret.mp4")
    (folder / "take.mp4").symlink_to(folder.parent / "secret.mp4")
    return folder


@fault("checksums", "quarantine", "take.mp4: wrong checksum")
def wrong_checksum(folder):
    return make.capture_folder(folder, {"streams": {"head": {"path": "take.mp4", "sha256": "0" * 64}}})


@fault("required_metadata", "quarantine", "absent: contributor", required_metadata=["task", "contributor"])
def no_contributor(folder):
    return make.capture_folder(folder, {"task": "Pack"})


@fault("recording", "reject", "a.mp4: the file is empty")
def empty_file(folder):
    return written(folder / "a.mp4", b"")


@fault("recording", "reject", "notes.txt: it is not a video")
def text_file(folder):
    return written(folder / "notes.txt", b"remember the milk\n" * 100)


@fault("complete_decoding", "repeat", "truncated")
def truncated_before_its_index(folder):
    return make.truncate(noisy(folder / "a.mp4"))


@fault("complete_decoding", "repeat", "truncated")
def truncated_after_its_index(folder):
    return make.truncate(noisy(folder / "a.mp4", container_options={"movflags": "faststart"}))


@fault("complete_decoding", "repeat", "truncated")
def truncated_matroska(folder):
    return make.truncate(noisy(folder / "a.mkv"))


@fault("complete_decoding", "repeat", "decoding stops")
def zeros_in_the_middle(folder):
    data = bytearray(noisy(folder / "a.mp4").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 30_000] = bytes(30_000)
    return written(folder / "a.mp4", data)


@fault("all_tracks_read", "unverified", "force.csv (a table needs `time`", required_checks=["all_tracks_read"])
def table_without_its_time_column(folder):
    written(folder / "force.csv", b"t,fx\n")
    return make.capture_folder(folder, {"streams": {"head": "take.mp4", "force": "force.csv"}})


@fault("valid_rows", "quarantine", 'actions.jsonl, line 3: tick is "12:03:44", not an integer')
def wall_clock_tick(folder):
    return make.edit_lines(
        make.game_session(folder) / "actions.jsonl", lambda rows: [*rows[:2], '{"tick": "12:03:44"}\n']
    )


@fault("valid_rows", "quarantine", "lines 1 and 31 differ for tick 100")
def two_actions_on_one_tick(folder):
    other = json.dumps(make.action_at(5) | {"tick": 100}) + "\n"
    return make.edit_lines(make.game_session(folder) / "actions.jsonl", lambda rows: [*rows, other])


@fault("valid_rows", "quarantine", "lut.parquet: it is not a whole")
def lookup_without_its_footer(folder):
    return make.truncate(make.game_session(folder) / "lut.parquet").parent


@fault("main_camera", "quarantine", "could be the main camera")
def two_unnamed_cameras(folder):
    make.video(folder / "other.mp4", first=500)
    return make.capture_folder(folder, "task: Pack\n")


@fault("required_streams", "repeat", "absent or empty: imu", streams={"imu": {}})
def no_imu(folder):
    return make.video(folder / "a.mp4")


@fault("required_streams", "repeat", "absent or empty: actions")
def empty_actions(folder):
    return written(make.game_session(folder) / "actions.jsonl", b"").parent


@fault("measured_origin", "reject", "`estimate`")
def guessed_actions(folder):
    return make.game_session(folder, actions={"path": "actions.jsonl", "origin": "estimate"})


@fault("duration", "repeat", "needs 2 frames")
def one_frame(folder):
    return make.video(folder / "a.mp4", 1)


@fault("duration", "repeat", "lasts 1 s; the program's limit is 5 s", thresholds={"min_duration_s": 5})
def too_short(folder):
    return make.video(folder / "a.mp4")


@fault("size", "repeat", "is 128×96, and 640×480 was requested", streams={"main": {"width": 640, "height": 480}})
def too_small(folder):
    return make.video(folder / "a.mp4")


@fault("size", "repeat", "is 96×128, and landscape", streams={"main": {"orientation": "landscape"}})
def held_upright(folder):
    return make.set_display_matrix(make.video(folder / "a.mp4"), 0, 1, -1, 0)


@fault("orientation", "repair", "turned 90° clockwise")
def rotation_flag(folder):
    return make.set_display_matrix(make.video(folder / "a.mp4"), 0, 1, -1, 0)


@fault("colour", "repair", "HLG HDR")
def hdr(folder):
    return make.video(folder / "a.mp4", 3, pix_fmt="yuv420p10le", tags={"color_trc": 18, "colorspace": 9})


@fault("effective_rate", "repeat", "runs at 24.00 Hz, and 30 Hz", streams={"main": {"rate_hz": 30}})
def too_slow(folder):
    return make.video(folder / "a.mp4", fps=24)


@fault("constant_rate", "repair", "33.3 to 100.0 ms apart")
def two_dropped_frames(folder):
    return make.video(folder / "a.mp4", pts=[*range(10), *range(12, 30)])


@fault("real_time", "unverified", "shot at 240 fps", required_checks=["real_time"])
def slow_motion(folder):
    return make.video(
        folder / "a.mp4",
        metadata={"com.android.capture.fps": "240"},
        container_options={"movflags": "use_metadata_tags"},
    )


@fault("monotonic_time", "quarantine", "runs back at frame 5")
def one_timestamp_twice(folder):
    source = make.video(folder / "source.mp4", options={"bf": "0"})
    with av.open(str(source)) as reading, av.open(str(folder / "a.mkv"), "w") as writing:
        stream = writing.add_stream_from_template(reading.streams.video[0])
        for index, packet in enumerate(packet for packet in reading.demux() if packet.size):
            packet.pts = packet.dts = (4 if index == 5 else index) * packet.duration
            packet.stream = stream
            writing.mux(packet)
    return folder / "a.mkv"


@fault("row_order", "repair", "out of order")
def rows_reversed(folder):
    return make.edit_lines(make.game_session(folder) / "actions.jsonl", reversed)


@fault("row_order", "repair", "2 rows repeated exactly")
def rows_repeated(folder):
    return make.edit_lines(make.game_session(folder) / "actions.jsonl", lambda rows: rows + rows[3:5])


@fault("longest_gap", "repeat", "a gap of 1.03 s at 0.30 s")
def a_second_lost(folder):
    return make.video(folder / "a.mp4", pts=[*range(10), *range(40, 60)])


@fault("longest_gap", "repeat", "a gap of 36000")
def a_wild_timestamp(folder):
    return make.video(folder / "a.mkv", pts=[*range(10), 30 * 36000 + 9])


@fault("clock_offsets", "unverified", "offset of wrist", required_checks=["clock_offsets"])
def second_camera(folder):
    make.video(folder / "other.mp4", first=500)
    return make.capture_folder(folder, {"streams": {"head": "take.mp4", "wrist": "other.mp4"}})


@fault("stated_clocks", "quarantine", "take.mp4 has no timecode")
def timecode_that_is_not_there(folder):
    return make.capture_folder(folder, {"streams": {"head": {"path": "take.mp4", "clock": "timecode"}}})


@fault("capture_delay", "unverified", "delay was not measured")
def capture_card_with_no_flash(folder):
    return make.game_session(folder, architecture="capture_card")


@fault("sync_coverage", "unverified", "not measured from 4", required_checks=["sync_coverage"])
def gyros_that_rest_after_the_start(folder):
    chance, times_s = np.random.default_rng(0), np.arange(8000) / 100
    path = motion.Path.wandering(chance, 80)
    path.turns[(motion.MARGIN_S + 10) * 1000 :] = path.turns[(motion.MARGIN_S + 10) * 1000]
    for name, offset_s in (("a", 0), ("b", 0.4)):
        motion.write_gcsv(folder / f"{name}.gcsv", times_s, motion.gyro(path, chance, times_s + offset_s))
    make.video(folder / "take.mp4", 2400, size=(32, 24))
    streams = {"head": "take.mp4", "a": {"path": "a.gcsv", "clock": "head"}, "b": "b.gcsv"}
    return written(folder / "capture.yaml", json.dumps({"streams": streams}).encode()).parent


@fault("calibration_read", "quarantine", "lens.yaml: it is not a Kalibr, OpenCV, ROS or UMI calibration")
def some_other_yaml(folder):
    written(folder / "lens.yaml", b"colour: blue\n")
    return make.capture_folder(folder, {"streams": {"head": {"path": "take.mp4", "calibration": "lens.yaml"}}})


@fault("tick_lookup", "quarantine", "30 rows for the 25 frames")
def video_shorter_than_its_table(folder):
    return make.video(make.game_session(folder) / "obs.mp4", 25).parent


@fault("tick_lookup", "quarantine", "none for frame 29")
def table_shorter_than_its_video(folder):
    pl.read_parquet(make.game_session(folder) / "lut.parquet").head(29).write_parquet(folder / "lut.parquet")
    return folder


@fault("video_length", "quarantine", "10 frames apart")
def video_ends_early(folder):
    return make.game_session(folder, frame_ticks=list(range(100, 120)))


@fault("video_length", "quarantine", "By its ticks obs.mp4 has 60.0 frames a second")
def wrong_tick_rate(folder):
    return make.game_session(folder, tick_hz=60, frame_ticks=list(range(100, 130)))


@fault("video_length", "quarantine", "10 frames apart")
def no_table_and_other_lengths(folder):
    return make.video(make.game_session(folder, video={"path": "obs.mp4", "fps": 30}) / "obs.mp4", 40).parent


@fault("action_on_every_tick", "repeat", "no action on 3 ticks: 110 to 112")
def actions_lost(folder):
    return make.game_session(folder, without_actions=range(110, 113))


@fault("actions_on_the_grid", "repair", "1 action fell between steps")
def an_action_before_the_first_frame(folder):
    return make.game_session(folder, 61, first_tick=0, tick_hz=60, frame_ticks=[2 * n + 1 for n in range(30)])


@fault("action_declared", "unverified", "kind, units, reference", required_checks=["action_declared"])
def action_of_unknown_meaning(folder):
    return make.game_session(folder)


@fault("clean_stop", "unverified", "may be unfinished", required_checks=["clean_stop"])
def overheated(folder):
    return make.capture_folder(folder, {"stop_reason": "Overheating"})


@fault("presses_recorded", "unverified", "no press recorded: fire", required_checks=["presses_recorded"])
def button_held_from_the_first_tick(folder):
    return make.game_session(folder, action=lambda tick: {"tick": tick, "fire": tick < 110})


@fault("provenance", "unverified", "authorization, job, version", required_checks=["provenance"])
def half_a_provenance(folder):
    return make.game_session(folder, environment_id="harbour", build="7", architecture="engine_recorder")


@fault("streams_overlap", "quarantine", "999.000 s away")
def poses_on_a_clock_1000_s_ahead(folder):
    written(folder / "pose.csv", b"t,x\n1000000000,1\n1000100000,2\n")
    pose = {"path": "pose.csv", "clock": "head", "time": {"column": "t", "unit": "us"}}
    return make.capture_folder(folder, {"streams": {"head": "take.mp4", "pose": pose}})


@fault("exportable", "quarantine", "line 6: `control_vector.0` is NaN")
def nan_action(folder):
    return make.game_session(
        folder, action=lambda tick: {"tick": tick, "control_vector": [float("nan") if tick == 105 else 1]}
    )


@fault(
    "exportable",
    "quarantine",
    "The nearest is `pose.x`",
    export={"features": {"observation.state": {"stream": "state", "fields": ["pose.xx"]}}},
)
def mapped_field_absent(folder):
    return make.game_session(folder)


@fault("episode_bounds", "quarantine", "ends at 9 s, after the take's 1.000 s")
def episode_past_the_end(folder):
    return make.capture_folder(folder, {"episodes": [{"start_s": 0, "end_s": 9}]})


@fault("episode_bounds", "unverified", "No episodes are given", required_checks=["episode_bounds"])
def bounds_demanded(folder):
    return make.video(folder / "a.mp4")


@fault("task_stated", "unverified", "No task", required_checks=["task_stated"])
def task_demanded(folder):
    return make.video(folder / "a.mp4")
