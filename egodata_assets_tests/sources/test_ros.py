import base64
import io
import json

import av
import numpy as np
import polars as pl
import pytest
from mcap.writer import Writer
from PIL import Image
from rosbags.typesys import Stores, get_typestore

from egodata_assets.core.errors import EgodataError
from egodata_assets.sources.readers import ros
from egodata_assets_tests import factories as make

TYPES = get_typestore(Stores.ROS2_HUMBLE)
START_NS, MS = 1_700_000_000 * 10**9, 10**6


def message(kind, time_ns=None, frame="base", **fields):
    if time_ns is not None:
        stamp = message("builtin_interfaces/msg/Time", sec=(START_NS + time_ns) // 10**9, nanosec=time_ns % 10**9)
        fields["header"] = message("std_msgs/msg/Header", stamp=stamp, frame_id=frame)
    return TYPES.types[kind](**fields)


def raw_image(time_ns, picture, encoding="rgb8"):
    padded = np.pad(picture.reshape(96, -1), ((0, 0), (0, 5)))
    return message(
        "sensor_msgs/msg/Image",
        time_ns,
        height=96,
        width=128,
        encoding=encoding,
        is_bigendian=0,
        step=padded.shape[1],
        data=padded.ravel(),
    )


def jpeg_image(time_ns, picture):
    Image.fromarray(picture).save(buffer := io.BytesIO(), "JPEG")
    return message(
        "sensor_msgs/msg/CompressedImage", time_ns, format="jpeg", data=np.frombuffer(buffer.getvalue(), np.uint8)
    )


def joints(time_ns, **positions):
    empty = np.zeros(0)
    return message(
        "sensor_msgs/msg/JointState",
        time_ns,
        name=[*positions],
        position=np.float64([*positions.values()]),
        velocity=empty,
        effort=empty,
    )


def mcap(path, messages):
    """Each is a topic, its arrival time, and a ROS 2 message or a Foxglove type with its JSON."""
    with path.open("wb") as file:
        writer, channels = Writer(file, chunk_size=50_000), {}
        writer.start()
        for topic, arrival_ns, body in sorted(messages, key=lambda each: each[1]):
            if isinstance(body, tuple):
                schema, encoding, data = (body[0], "jsonschema", b"{}"), "json", json.dumps(body[1]).encode()
            else:
                kind = body.__msgtype__
                schema = (kind, "ros2msg", TYPES.generate_msgdef(kind, ros_version=2)[0].encode())
                encoding, data = "cdr", bytes(TYPES.serialize_cdr(body, kind))
            channels[topic] = channels.get(topic) or writer.register_channel(
                topic, encoding, writer.register_schema(*schema)
            )
            writer.add_message(channels[topic], START_NS + arrival_ns, data, START_NS + arrival_ns)
        writer.finish()
    return path


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("joint_states.bag", {"/fake_joints_state": 2725}),
        ("rosbag2_imu", {"/imu": 1565, "/pose": 1565}),
        ("foxglove_images.mcap", {"/image/compressed": 10, "/camera_calibration": 10}),
    ],
)
def test_real_bags_have_their_counts_and_are_not_held(platform, samples, name, counts):
    state = platform.ingest(samples / "ros" / name)
    assert {stream.name: stream.samples for stream in state.streams}.items() >= counts.items()
    assert not state.disposition.holds, state.reason
    if not state.layout.cameras:
        with pytest.raises(EgodataError, match="no camera and no feature"):
            platform.build("teleop")


def test_two_cameras_and_joints_at_different_rates_come_out_causally_and_by_name(platform, tmp_path):
    messages = [("/top/image_raw", n * 40 * MS, raw_image(n * 40 * MS, make.stamp(n))) for n in range(25)]
    messages += [
        ("/wrist/compressed", (50 + n * 100) * MS, jpeg_image((50 + n * 100) * MS, make.stamp(900 + n)))
        for n in range(10)
    ]
    for n in range(143):
        measured = dict(sorted({"pan": n, "lift": -n}.items(), reverse=n % 2 == 0))
        messages += [
            ("/joint_states", n * 7 * MS, joints(n * 7 * MS, **measured)),
            ("/commands", n * 7 * MS, joints(n * 7 * MS, pan=n + 0.5)),
        ]
    export = {
        "cameras": {"top": "/top/image_raw", "wrist": "/wrist/compressed"},
        "features": {"action": {"stream": "/commands"}},
    }
    platform.program("teleop", export=export)
    assert platform.ingest(mcap(tmp_path / "run.mcap", messages)).disposition == "repair"  # commands outrun the frames

    dataset = platform.load(platform.build("teleop"))

    assert (len(dataset), dataset.fps, dataset.features["observation.state"]["names"]) == (
        25,
        25,
        ["position.pan", "position.lift"],
    )
    for step in range(25):
        item, row, wrist = dataset[step], step * 40 // 7, (step * 40 - 50) // 100
        assert (make.read_stamp(item["observation.images.top"]), item["action"].item()) == (step, row + 0.5)
        assert item["observation.state"].tolist() == [row, -row]
        assert make.read_stamp(item["observation.images.wrist"]) == (900 + wrist if wrist >= 0 else 0)
        assert bool(item["valid.observation.images.wrist"]) == (wrist >= 0 and wrist != (step * 40 - 90) // 100)


def test_bursty_arrival_is_no_gap_and_a_step_has_only_what_had_arrived(platform, tmp_path):
    arrivals = [(80 + n // 4 * 160 + 120 + n % 4) * MS for n in range(24)]
    platform.program("teleop", predicts=[], thresholds={"gap_s": 0.11})
    messages = [("/cam", arrivals[n], raw_image(n * 40 * MS, make.stamp(n))) for n in range(24)]
    assert platform.ingest(mcap(tmp_path / "run.mcap", messages)).disposition == "accept"
    dataset = platform.load(platform.build("teleop"))
    expected = [max(n for n in range(24) if arrivals[n] <= arrivals[0] + step * 40 * MS) for step in range(24)]
    assert [make.read_stamp(dataset[step]["observation.images.cam"]) for step in range(24)] == expected


def test_red_stays_red_as_rgb8_and_as_bgr8(platform, tmp_path):
    red = np.broadcast_to(np.uint8([255, 0, 0]), (96, 128, 3))
    platform.program("teleop", predicts=[])
    kinds = {"rgb8": red, "bgr8": red[..., ::-1]}
    platform.ingest(
        mcap(
            tmp_path / "a.mcap",
            [(f"/{k}", n * 40 * MS, raw_image(n * 40 * MS, p, k)) for k, p in kinds.items() for n in range(3)],
        )
    )
    item = platform.load(platform.build("teleop"))[1]
    for kind in kinds:
        assert item[f"observation.images.{kind}"][:, 48, 64].tolist() == pytest.approx([255, 0, 0], abs=4)


def test_compressed_video_that_begins_between_keyframes_keeps_each_frames_own_time(platform, tmp_path):
    source = make.video(
        tmp_path / "a.h264", 20, 25, options={"x264-params": "keyint=5:bframes=0:scenecut=0:repeat-headers=1"}
    )
    with av.open(str(source)) as container:
        packets = [base64.b64encode(bytes(packet)).decode() for packet in container.demux() if packet.size]
    bodies = [
        {"timestamp": {"sec": START_NS // 10**9, "nsec": n * 40 * MS}, "format": "h264", "data": data}
        for n, data in enumerate(packets)
    ]
    messages = [("/cam", n * 40 * MS, ("foxglove.CompressedVideo", bodies[n])) for n in range(3, 20)]
    messages += [("/joint_states", n * 40 * MS, joints(n * 40 * MS, pan=n)) for n in range(20)]
    platform.program("teleop", predicts=[])
    platform.ingest(mcap(tmp_path / "a.mcap", messages))
    dataset = platform.load(platform.build("teleop"))
    assert [
        (make.read_stamp(dataset[n]["observation.images.cam"]), dataset[n]["observation.state"].item())
        for n in range(len(dataset))
    ] == [(n, n) for n in range(5, 20)]


def test_transforms_and_wrenches_come_with_their_frames_and_units(platform, tmp_path):
    def at(time_ns):
        vector = message("geometry_msgs/msg/Vector3", x=time_ns / 1e9, y=0.0, z=0.0)
        pose = message(
            "geometry_msgs/msg/Transform",
            translation=vector,
            rotation=message("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=0.0, w=1.0),
        )
        links = [
            message("geometry_msgs/msg/TransformStamped", time_ns, child_frame_id=child, transform=pose)
            for child in ("tool", "camera")
        ]
        wrench = message(
            "geometry_msgs/msg/WrenchStamped",
            time_ns,
            "tool",
            wrench=message("geometry_msgs/msg/Wrench", force=vector, torque=vector),
        )
        return [("/tf", time_ns, message("tf2_msgs/msg/TFMessage", transforms=links)), ("/ft", time_ns, wrench)]

    streams = {
        s.name: s
        for s in platform.ingest(mcap(tmp_path / "a.mcap", [m for n in range(5) for m in at(n * 10 * MS)])).streams
    }
    assert {name: stream.frame for name, stream in streams.items()} == {
        "/ft": "tool",
        "/tf/base/camera": "T_base_camera",
        "/tf/base/tool": "T_base_tool",
    }
    assert (streams["/ft"].units["wrench.force.x"], streams["/tf/base/tool"].units["transform.translation.x"]) == (
        "N",
        "m",
    )


def test_a_protobuf_channel_is_read(platform, tmp_path):
    from google.protobuf.wrappers_pb2 import DoubleValue
    from mcap_protobuf.writer import Writer as ProtobufWriter

    with (tmp_path / "a.mcap").open("wb") as file, ProtobufWriter(file) as writer:
        for n in range(5):
            writer.write_message("/grip", DoubleValue(value=n), log_time=START_NS + n * 10 * MS)
    (stream,) = platform.ingest(tmp_path / "a.mcap").streams
    assert (stream.columns, stream.rate_hz) == (("value",), 100)


@pytest.mark.parametrize("name", ["foxglove_images.mcap", "joint_states.bag", "rosbag2_imu/rosbag2_test_0.db3"])
def test_a_truncated_bag_is_repeated(platform, samples, tmp_path, name):
    copy = tmp_path / name.rpartition("/")[2]
    copy.write_bytes((samples / "ros" / name).read_bytes())
    assert platform.ingest(make.truncate(copy)).disposition == "repeat"


def test_an_arm_and_a_gripper_that_share_a_topic_are_one_state_and_a_trajectory_goes_by_name(platform, tmp_path):
    messages = [("/cam", n * 40 * MS, raw_image(n * 40 * MS, make.stamp(n))) for n in range(1, 10)]
    for n in range(10):
        command = dict(sorted({"lift": 1, "pan": 100}.items(), reverse=n % 2 == 1))
        trajectory = {"joint_names": [*command], "points": [{"positions": [*command.values()]}]}
        messages += [
            ("/joint_states", t * MS, joints(t * MS, **{name: n}))
            for t, name in ((n * 40, "arm"), (n * 40 + 20, "grip"))
        ]
        messages += [("/plan", n * 40 * MS, ("trajectory_msgs/JointTrajectory", trajectory))]
    platform.program("teleop", export={"features": {"action": {"stream": "/plan"}}})
    assert not platform.ingest(mcap(tmp_path / "a.mcap", messages)).disposition.holds
    dataset = platform.load(platform.build("teleop"))
    assert [(dataset[n]["observation.state"].tolist(), dataset[n]["action"].tolist()) for n in (0, 1)] == [
        ([1, 0], [1, 100]),
        ([2, 1], [1, 100]),
    ]


def simulation(path, with_clock=True):
    """It starts at 100 s, and runs at half speed. Commands have no header, and the gripper's are on the wall clock."""

    def sim_ns(ms):
        return 100 * 10**9 + ms * MS - START_NS

    def tick(ms):
        return message("rosgraph_msgs/msg/Clock", clock=joints(sim_ns(ms)).header.stamp)

    def command(value):
        return message("std_msgs/msg/Float64", data=value)

    messages = [("/clock", (2 * ms + 10) * MS, tick(ms)) for ms in range(0, 800, 5) if with_clock]
    messages += [("/command", 0, command(-1))]
    for n in range(20):
        wall_ns = (80 * n + 11) * MS
        messages += [("/cam", wall_ns, raw_image(sim_ns(40 * n), make.stamp(n))), ("/command", wall_ns, command(n))]
        messages += [("/joint_states", wall_ns + MS, joints(wall_ns, grip=n))]
    return mcap(path, messages)


def test_a_bags_clock_puts_topics_with_no_header_on_simulation_time(platform, tmp_path):
    platform.program("teleop", export={"features": {"action": {"stream": "/command"}}})
    state = platform.ingest(simulation(tmp_path / "a.mcap"))
    assert ({stream.clock for stream in state.streams}, state.disposition.holds) == ({"simulation"}, False)
    assert "1 message on /command" in next(check.message for check in state.checks if check.name == "all_tracks_read")
    dataset = platform.load(platform.build("teleop"))
    assert dataset.fps == 25
    assert [
        (make.read_stamp(item["observation.images.cam"]), item["action"].item(), item["observation.state"].item())
        for item in (dataset[n] for n in range(len(dataset)))
    ] == [(n, n, n) for n in range(20)]


def test_without_a_clock_no_offset_to_simulation_time_is_guessed(platform, tmp_path):
    state = platform.ingest(simulation(tmp_path / "a.mcap", with_clock=False))
    assert {clock.stream: clock.offset_s for clock in state.clocks} == {
        "/cam": 0,
        "/command": None,
        "/joint_states": None,
    }


def test_numbers_that_cannot_be_read_are_named_and_never_paired_by_guess(tmp_path):
    state = {"name": ["pan", "lift"], "position": [1, 2], "velocity": [3]}
    wide = {f"value_{n}": n for n in range(1100)}
    bag = mcap(tmp_path / "a.mcap", [("/arm", 0, ("sensor_msgs/JointState", state)), ("/skin", 0, ("Skin", wide))])

    reading = ros.read(bag, tmp_path)

    assert tuple(map(str, reading.unread)) == (
        "`velocity` of /arm (it does not have one value for each joint)",
        "`*` of /skin (a message has more than 1,024 numbers)",
    )
    columns = pl.read_parquet_schema(tmp_path / reading.streams[0].table)
    assert [name for name in columns if "." in name] == ["position.pan", "position.lift"]
