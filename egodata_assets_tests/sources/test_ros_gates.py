"""The gates on a bag's topics: undecodable messages, second publishers and second clocks."""

import numpy as np
import polars as pl
import pytest

from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.test_ros import MS, joints, jpeg_image, mcap, message

CAMERA = "/camera/image_raw/compressed"


def findings(state, gate):
    return {check.stream: check for check in state.checks if check.name == gate}


def verdicts(state, gate):
    return {stream: check.disposition for stream, check in findings(state, gate).items()}


def judged(platform, path, topics, **keys):
    """Each topic is a feature of the program."""
    features = {f"observation.{topic.strip('/')}": {"stream": topic} for topic in topics if "cam" not in topic}
    platform.program("teleop", export={"features": features})
    messages = [(topic, arrival_ns, body) for topic, sent in topics.items() for arrival_ns, body in sent]
    return platform.run_gates(mcap(path, messages), **keys)


def publisher(rate_hz, values_at, start_s=0.0, end_s=3.0):
    """`values_at` gives joint positions, or any other message, for a time in seconds."""
    for time_s in np.arange(start_s, end_s, 1 / rate_hz):
        values, time_ns = values_at(time_s), round(time_s * 1e9)
        yield time_ns, joints(time_ns, **values) if isinstance(values, dict) else values


def arm(time_s):
    return {"pan": 1 + np.sin(time_s), "lift": 0.5 * np.cos(2 * time_s) - 1}


def zeros(_):
    return {"lift": 0, "pan": 0}


def number(value):
    return message("std_msgs/msg/Float64", data=float(value))


def test_zeros_from_a_second_publisher_hold_the_take_with_the_cause(platform, cases):
    state = platform.ingest(cases / "two_publishers")
    assert (state.disposition, state.episodes) == ("quarantine", ())
    assert "to zero on 40 of 240 messages" in state.reason and "second publisher" in state.reason
    assert verdicts(state, "one_publisher") == {CAMERA: "accept", "/joint_states": "quarantine"}


def test_a_second_publisher_is_found_whatever_it_sends_and_honest_topics_pass(platform, tmp_path):
    noise = np.random.default_rng(0)

    def with_driver(*others):
        return [*publisher(50, arm), *(sent for other in others for sent in other)]

    def grip(time_s):
        return {"finger": 0.04 * (time_s > 1)}

    faulty = {
        "/home_pose": with_driver(publisher(10, lambda _: {"pan": 0.3, "lift": 0.7}, 0.005)),
        "/same_rate": with_driver(publisher(50, lambda t: {"pan": np.cos(t), "lift": t}, 0.01)),
        "/faster": with_driver(publisher(120, zeros, 0.003)),
        "/late_relay": with_driver(publisher(10, lambda t: arm(t - 0.3), 0.005)),
        "/once": with_driver(publisher(1, zeros, 1.005, 2)),
        "/before_the_driver": [*publisher(10, zeros, 0, 1), *publisher(50, arm, 1)],
        "/at_rest": [*publisher(50, lambda _: arm(0)), *publisher(10, zeros, 0.005)],
        "/one_finger": with_driver(publisher(20, grip, 0.002), publisher(10, lambda _: {"finger": 0}, 0.025)),
        "/arm_command": with_driver(publisher(10, zeros, 0.005)),
        "/slow_command": with_driver(publisher(1, lambda t: arm(t) | {"pan": 0}, 0.503)),
        "/uneven_command": [*publisher(30, arm), *publisher(50, zeros, 0.005)],
        "/coarse": [*publisher(10, lambda t: arm(3 * t)), *publisher(10, zeros, 0.013)],
        "/one_joint_for_long": [*publisher(50, lambda t: arm(t) | ({"pan": 0} if 1 < t < 1.5 else {}))],
        "/speed": [*publisher(20, lambda t: number(1 + t)), *publisher(10, lambda _: number(0), 0.01)],
        "/cmd_speed": [*publisher(20, lambda t: number(1 + t)), *publisher(10, lambda _: number(0), 0.02)],
    }
    honest = {
        "/arm_and_gripper": with_driver(publisher(20, grip, 0.002)),
        "/both_agree": with_driver(publisher(10, arm, 0.005)),
        "/fast_and_coarse": [*publisher(10, lambda t: arm(4 * t))],
        "/from_zero": [*publisher(50, lambda t: {"pan": max(t - 1, 0), "lift": -2 * max(t - 1, 0)})],
        "/last_bit": [*publisher(50, lambda t: {"pan": 90, "lift": 40, "roll": 0.088 * noise.integers(2)})],
        "/wrapping": [*publisher(50, lambda t: arm(t) | {"roll": 3.1415 * noise.choice([-1, 1])})],
        "/heartbeat": [*publisher(20, lambda t: number(round(t * 20) % 2))],
        "/noise": [*publisher(200, lambda _: number(noise.normal()))],
        "/gripper_command": [*publisher(20, lambda _: {"finger": float(noise.random() < 0.8)})],
        "/cmd_taps": [*publisher(20, lambda _: number(noise.random() < 0.2))],
    }

    state = judged(platform, tmp_path / "a.mcap", faulty | honest)

    assert verdicts(state, "one_publisher") == dict.fromkeys(faulty, "quarantine") | dict.fromkeys(honest, "accept")


def test_two_cameras_on_one_topic_are_found_and_flickering_light_is_not(platform, tmp_path):
    scenes = [make.stamp(0x0F0F), make.stamp(0x3355)]
    pictures = {"/two_cams": lambda n: scenes[n % 2], "/cam": lambda n: scenes[0] // (1 + n % 2)}
    topics = {t: [(n * 40 * MS, jpeg_image(n * 40 * MS, at(n))) for n in range(14)] for t, at in pictures.items()}
    state = judged(platform, tmp_path / "a.mcap", topics)
    assert verdicts(state, "one_publisher") == {"/two_cams": "quarantine", "/cam": "accept"}


def test_a_second_publisher_holds_only_the_episodes_that_it_touches(platform, tmp_path):
    messages = [("/joint_states", *sent) for sent in (*publisher(50, arm), *publisher(10, zeros, 2.005))]
    (folder := tmp_path / "take").mkdir()
    mcap(folder / "a.mcap", messages)
    (folder / "capture.yaml").write_text("episodes: [{start_s: 0, end_s: 1}, {start_s: 1.5, end_s: 2.9}]")
    state = platform.ingest(folder, id="t")
    assert ([e.id for e in state.episodes], [e.episode for e in state.left_out]) == (["t.000"], ["t.001"])


def test_a_camera_with_a_bad_message_is_repaired_and_never_called_whole(platform, tmp_path):
    frames = [(n * 40 * MS, jpeg_image(n * 40 * MS, make.stamp(n))) for n in range(8)]
    frames[4][1].data = frames[4][1].data[:200]
    state = judged(platform, tmp_path / "a.mcap", {"/cam": frames, "/arm": publisher(25, arm, 0, 0.3)})
    assert (state.disposition, verdicts(state, "whole_topics")) == ("repair", {"/cam": "repair", "/arm": "accept"})
    assert "1 of 8 messages on /cam" in findings(state, "all_tracks_read")[None].message
    assert not findings(state, "complete_decoding")


def test_headers_from_the_future_hold_the_take_until_it_is_timed_by_arrival(platform, cases):
    platform.program("teleop", predicts=[])
    state = platform.ingest(cases / "stamps_from_future")
    check = findings(state, "header_clocks")[CAMERA]
    assert (state.disposition, "0.980 s after their own arrival" in check.message) == ("quarantine", True)
    assert f"--set time_by_arrival={CAMERA} " in check.advice

    assert not platform.amend(state.id, {"time_by_arrival": CAMERA}).disposition.holds

    (steps,) = platform.folder(platform.export("teleop")).glob("lerobot/train/data/*/*.parquet")
    true_s = np.array(pl.read_parquet(steps)["observation.state"].to_list())[:, 0]
    assert np.abs(true_s - np.arange(180) / 30).max() < 2 / 30


def stamped(ahead_s, arrival_step_s=0.0):
    """A topic whose headers are so far after their arrival, which may be a function of time."""
    for time_s in np.arange(0, 2, 0.02):
        arrival_s = time_s // arrival_step_s * arrival_step_s if arrival_step_s else time_s
        header_s = time_s + (ahead_s(time_s) if callable(ahead_s) else ahead_s)
        yield round(arrival_s * 1e9), joints(round(header_s * 1e9), **arm(time_s))


@pytest.mark.parametrize(
    "expected",
    [
        {0: "accept", 0.015: "accept", 0.025: "unverified", 0.05: "quarantine", 4: "quarantine", 3600: "quarantine"},
        {-0.002: "accept", -0.15: "accept", -1: "unverified", -60: "quarantine"},
        {0.98: "accept", 0.99: "accept", 1.1: "unverified", 2: "quarantine"},  # the recorder's clock is behind
        {100: None, 100.05: "accept", 101: "quarantine"},
    ],
)
def test_a_topic_is_held_when_it_is_further_ahead_of_its_arrival_than_the_others(platform, tmp_path, expected):
    state = judged(platform, tmp_path / "a.mcap", {f"/t{n}": stamped(ahead_s) for n, ahead_s in enumerate(expected)})
    assert [verdicts(state, "header_clocks").get(f"/t{n}") for n in range(len(expected))] == [*expected.values()]


def test_timing_by_arrival_joins_a_topic_whose_clock_is_hours_away(platform, tmp_path):
    state = judged(platform, tmp_path / "a.mcap", {"/a": stamped(0), "/b": stamped(-9000)}, time_by_arrival="all")
    assert ([clock.offset_s for clock in state.clocks], state.disposition.holds) == ([0, 0], False)
    assert verdicts(state, "header_clocks") == {"/a": "unverified", "/b": "unverified"}


def test_a_clock_that_jumps_ahead_is_held_from_then_on(platform, tmp_path):
    state = judged(platform, tmp_path / "a.mcap", {"/a": stamped(0), "/b": stamped(lambda t: 0.3 * (t > 1.49))})
    (stretch,) = findings(state, "header_clocks")["/b"].stretches
    assert stretch.start_ns == pytest.approx(1500 * MS, abs=MS)


def test_a_recorder_on_a_coarse_simulation_clock_proves_no_second_clock(platform, tmp_path):
    state = judged(platform, tmp_path / "a.mcap", {"/a": stamped(0, 0.1), "/b": stamped(-0.1, 0.1)})
    assert set(verdicts(state, "header_clocks").values()) == {"accept"}
