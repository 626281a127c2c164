"""Containers, definitions and the accounting of bags. The bags are written by `rosbags` and `mcap` themselves."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import zstandard
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from egodata_assets.sources.readers import ros, ros_containers
from egodata_assets.sources.readers.accounting import read_and_account
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.test_ros import MS, START_NS, TYPES, joints, jpeg_image, mcap, message

JOINTS = "sensor_msgs/msg/JointState"


class Bag:
    """What the reader makes of a file or a folder."""

    def __init__(self, path, **settings):
        self.folder = Path(tempfile.mkdtemp(dir=path.parent))
        self.reading = read_and_account(ros.READER, path, self.folder, settings)
        self.streams = {stream.label: stream for stream in self.reading.streams}
        self.counts = {name: stream.samples for name, stream in self.streams.items()}
        self.unread = {item.name: item for item in self.reading.unread}

    def table(self, name):
        return pl.read_parquet(self.folder / self.streams[name].table)


def take(first=0, count=6):
    return [
        (topic, n * 40 * MS, body)
        for n in range(first, first + count)
        for topic, body in (("/cam", jpeg_image(n * 40 * MS, make.stamp(n))), ("/arm", joints(n * 40 * MS, pan=n)))
    ]


def ros2_bag(path, messages, storage="SQLITE3", mode=None, types=TYPES):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if mode:
        writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {topic: body.__msgtype__ for topic, _, body in messages}
        links = {topic: writer.add_connection(topic, kind, typestore=types) for topic, kind in kinds.items()}
        for topic, arrival_ns, body in messages:
            writer.write(links[topic], START_NS + arrival_ns, types.serialize_cdr(body, kinds[topic]))
    return path


def storage_file(bag):
    return next(file for file in bag.iterdir() if file.name != "metadata.yaml")


def edited(file, script):
    with closing(sqlite3.connect(file)) as database:
        database.executescript(script)
    return file


def test_a_bag_has_the_same_streams_plain_and_compressed_by_message_or_by_file(platform, cases):
    states = platform.ingest_all(cases / "zstd_bags")
    counts = {"/camera/image_raw/compressed": 60, "/joint_states": 60}
    assert [(s.disposition, {stream.name: stream.samples for stream in s.streams}) for s in states] == [
        ("accept", counts)
    ] * 3


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_a_split_compressed_bag_is_read_in_order_and_so_is_each_file_alone(tmp_path, storage, mode):
    folder = ros2_bag(tmp_path / "run_2", take(), storage, mode)
    second = Path(shutil.copy(storage_file(ros2_bag(tmp_path / "run_10", take(6), storage, mode)), folder))

    whole = Bag(folder)

    assert (whole.reading.fault, whole.table("/arm")["position.pan"].to_list()) == (None, [*range(12)])
    assert [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in ros.frames(folder, "/cam")] == [*range(12)]
    assert Bag(second).counts == {"/arm": 6, "/cam": 6}


def test_a_lone_compressed_file_is_a_capture(platform, tmp_path):
    (tmp_path / "batch").mkdir()
    shutil.copy(storage_file(ros2_bag(tmp_path / "run", take(), mode="FILE")), tmp_path / "batch")
    assert [stream.samples for stream in platform.ingest(tmp_path / "batch").streams] == [6, 6]


def test_the_plain_copy_that_playing_leaves_is_not_read_twice(tmp_path):
    packed = storage_file(folder := ros2_bag(tmp_path / "run", take(), mode="FILE"))
    packed.with_suffix("").write_bytes(zstandard.decompress(packed.read_bytes(), 10**7))
    assert Bag(folder).counts == {"/arm": 6, "/cam": 6}


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_compressed_bag_that_is_cut_short_is_damaged(tmp_path, storage):
    packed = storage_file(folder := ros2_bag(tmp_path / "run", take(), storage, "FILE"))
    packed.write_bytes(packed.read_bytes()[:-9])
    fault = Bag(folder).reading.fault
    assert (fault.kind, f"{packed.name} is truncated" in fault.cause) == ("damaged", True)


def test_a_bag_that_lacks_one_of_its_files_names_it(tmp_path):
    metadata = ros2_bag(tmp_path / "run", take()) / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("  - run.db3\n", "  - run.db3\n  - run_1.db3\n"))
    assert "lists run_1.db3, which the folder lacks" in Bag(metadata.parent).reading.fault.cause


@pytest.mark.parametrize(("storage", "mode"), [("SQLITE3", "MESSAGE"), ("SQLITE3", "FILE"), ("MCAP", "STORAGE")])
def test_decompression_stops_at_its_limit(tmp_path, monkeypatch, storage, mode):
    monkeypatch.setattr(ros_containers, "_MAX_RECORD_BYTES", 10**6)
    monkeypatch.setattr(ros_containers, "_MAX_RATIO", 10)
    text = message("std_msgs/msg/String", data=" " * 2 * 10**6)
    fault = Bag(ros2_bag(tmp_path / "run", [("/text", 0, text)], storage, mode)).reading.fault
    assert (fault.kind, "decompresses to over 1,000,000 bytes" in fault.cause) == ("not_a_recording", True)


@pytest.mark.parametrize(
    ("store", "stated"), [("ROS2_HUMBLE", "humble"), ("ROS2_HUMBLE", ""), ("ROS2_JAZZY", "jazzy"), ("ROS2_JAZZY", "")]
)
def test_a_bag_without_definitions_is_read_by_those_of_its_distribution(tmp_path, store, stated):
    types, extra = get_typestore(Stores[store]), {"variance": 0.25} if store == "ROS2_JAZZY" else {}
    numbers = {"radiation_type": 1, "field_of_view": 0.5, "min_range": 0.0, "max_range": 4.0, "range": 1.5, **extra}
    body = types.types["sensor_msgs/msg/Range"](header=joints(0).header, **numbers)
    file = storage_file(ros2_bag(tmp_path / "run", [("/range", 0, body)], types=types))
    schema = f"UPDATE schema SET ros_distro = '{stated}'" if stated else "DROP TABLE schema"

    table = Bag(edited(file, f"DROP TABLE message_definitions; {schema}")).table("/range")

    assert table.drop("time_ns", "header_ns", "arrival_ns").to_dicts() == [numbers]


def test_a_bags_own_definition_goes_before_the_standard_one(tmp_path):
    types = get_typestore(Stores.EMPTY)
    types.register(get_types_from_msg("int32 LIMIT=7\nint32 ID\nfloat32 range", "sensor_msgs/msg/Range"))
    body = types.types["sensor_msgs/msg/Range"](ID=3, range=1.5)
    table = Bag(ros2_bag(tmp_path / "run", [("/range", 0, body)], types=types)).table("/range")
    assert table.drop("time_ns", "header_ns", "arrival_ns").to_dicts() == [{"ID": 3, "range": 1.5}]


@pytest.mark.parametrize("has_summary", [True, False])
def test_whatever_an_intact_file_holds_is_read_or_named_with_its_reason(tmp_path, has_summary):
    definition = TYPES.generate_msgdef(JOINTS, ros_version=2)[0]
    idl = "=" * 80 + "\nIDL: p/msg/Grip\nmodule p { module msg { struct Grip { double width; }; }; };\n"
    data = bytes(TYPES.serialize_cdr(joints(0, pan=1), JOINTS))
    channels = {
        "/arm": ((JOINTS, "ros2msg", definition), "cdr", [data, data[:20], data]),
        "/lone_definition": ((JOINTS, "ros2msg", definition.partition("===")[0]), "cdr", [data]),
        "/grip": (("p/msg/Grip", "ros2idl", idl), "cdr", [b"\0\1\0\0" + np.float64(0.5).tobytes()]),
        "/silent": ((JOINTS, "ros2msg", definition), "cdr", []),
        "/joint_states": ((JOINTS, "ros2msg", "float64 position"), "cdr", [data]),
        "/arm/command": (("p/msg/Move", "ros2msg", ""), "cdr", [data]),
        "/garbled": (("p/msg/Other", "ros2msg", "not ! a definition"), "cdr", [data]),
        "/flat": (("p.Flat", "flatbuffer", "x"), "flatbuffer", [data]),
        "/proto": (("p.Proto", "protobuf", "x"), "protobuf", [data]),
        "/list": (("List", "jsonschema", "{}"), "json", [b"[1]"]),
    }
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file, compression=CompressionType.LZ4, repeat_channels=has_summary)
        writer.start()
        for topic, ((name, form, text), encoding, messages) in channels.items():
            channel = writer.register_channel(topic, encoding, writer.register_schema(name, form, text.encode()))
            for number, payload in enumerate(messages):
                writer.add_message(channel, START_NS + number * MS, payload, 0)
        writer.add_attachment(0, 0, "robot.urdf", "text/xml", b"<robot/>")
        writer.add_metadata("episode", {"operator": "Ada"})
        writer.finish()

    bag = Bag(tmp_path / "a.mcap")

    assert (bag.reading.fault, bag.reading.declared_samples) == (None, None)
    assert (bag.counts, bag.streams["/arm"].undecoded) == ({"/arm": 2, "/grip": 1, "/lone_definition": 1}, 1)
    assert {name: (item.holds, item.reason) for name, item in bag.unread.items()} == {
        "1 of 3 messages on /arm": ("samples", f"the bytes do not fit the definition of {JOINTS}"),
        "/silent": ("description", "it has no messages"),
        "/joint_states": ("state", f"the bytes do not fit the definition of {JOINTS}"),
        "/arm/command": ("action", "the file has no definition of p/msg/Move"),
        "/garbled": ("samples", "the file has no usable definition of p/msg/Other"),
        "/flat": ("samples", "the encoding 'flatbuffer' is not read"),
        "/proto": ("samples", "the file has no usable definition of p.Proto"),
        "/list": ("samples", "not a JSON object"),
        "attachment robot.urdf": ("samples", "attachments are not read"),
        "metadata record episode": ("description", "it is free text"),
    }
    assert {*ros.READER.declares(tmp_path / "a.mcap")} == {
        *channels,
        "attachment robot.urdf",
        "metadata record episode",
    }


def test_a_ros_1_topic_with_a_wrong_definition_leaves_both_kinds_of_tf_readable(tmp_path):
    types = get_typestore(Stores.ROS1_NOETIC)
    for name in ("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage"):
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    new = {name.rpartition("/")[2]: kind for name, kind in types.types.items()}
    header = new["Header"](seq=0, stamp=types.types["builtin_interfaces/msg/Time"](5, 0), frame_id="/base")
    pose = new["Transform"](new["Vector3"](1.0, 0.0, 0.0), new["Quaternion"](0.0, 0.0, 0.0, 1.0))
    data = types.serialize_ros1(new["tfMessage"]([new["TransformStamped"](header, "tool", pose)]), "tf/msg/tfMessage")
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        writer.write(writer.add_connection("/tf", "tf/msg/tfMessage", typestore=types), 5 * 10**9, data)
        newer = writer.add_connection("/tf", "tf2_msgs/msg/TFMessage", typestore=types)
        writer.write(newer, 6 * 10**9, data)
        writer.write(writer.add_connection("/other", "p/msg/Other", msgdef="int8 a", md5sum="0"), 5 * 10**9, data)
    bag = Bag(tmp_path / "a.bag")
    assert (bag.reading.fault, bag.counts, [*bag.unread]) == (None, {"/tf/base/tool": 2}, ["/other"])


def test_each_field_that_is_left_is_named_and_a_constant_one_is_a_description(tmp_path):
    def at(n):
        point = {"positions": [n], "accelerations": [n]}
        return {
            "/task": ("std_msgs/String", {"data": "Pick the cup"}),
            "/scan": ("Scan", {"angle": 1, "ranges": [n] * 300, "model": "A2", "mode": str(n), "covariance": [n]}),
            "/plan": ("trajectory_msgs/JointTrajectory", {"joint_names": ["pan"], "points": [point, point]}),
            "/seen": ("Seen", {"header": {"frame_id": f"camera_{n}"}, "boxes": [{"x": 1, "label": "cup"}]}),
        }

    bag = Bag(mcap(tmp_path / "a.mcap", [(topic, n * MS, body) for n in range(2) for topic, body in at(n).items()]))

    assert {name: item.holds for name, item in bag.unread.items()} == {
        "`data` of /task": "samples",
        "`ranges` of /scan": "samples",
        "`model` of /scan": "description",
        "`mode` of /scan": "samples",
        "`covariance` of /scan": "samples",
        "`points` of /plan": "action",
        "`points.accelerations` of /plan": "samples",
        "`frame_id` of /seen": "samples",
        "`boxes.label` of /seen": "samples",
    }
    assert (bag.table("/scan")["angle"].to_list(), bag.streams["/plan"].kind) == ([1, 1], "action")


def imu(n, has_orientation, has_turn=True):
    def vector(z):
        return message("geometry_msgs/msg/Vector3", x=n / 100, y=n / 200, z=z + n / 100)

    def covariance(is_estimated):
        return np.float64([0 if is_estimated else -1, *[0] * 8])

    return message(
        "sensor_msgs/msg/Imu",
        n * 40 * MS,
        orientation=message("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=0.0, w=1.0),
        orientation_covariance=covariance(has_orientation),
        angular_velocity=vector(0),
        angular_velocity_covariance=covariance(has_turn),
        linear_acceleration=vector(9.8),
        linear_acceleration_covariance=covariance(True),
    )


def test_values_whose_covariance_is_minus_one_are_null(tmp_path):
    bag = Bag(mcap(tmp_path / "a.mcap", [("/imu", n * 40 * MS, imu(n, False, n != 1)) for n in range(3)]))
    assert bag.table("/imu").select("orientation.w", "angular_velocity.x", "linear_acceleration.x").rows() == [
        (None, 0, 0),
        (None, None, 0.01),
        (None, 0.02, 0.02),
    ]
    assert "no estimate" in bag.unread["`orientation` of /imu"].reason


def test_an_imu_that_never_estimates_its_orientation_is_exported_without_one(platform, tmp_path):
    platform.program("teleop", predicts=[], export={"features": {"observation.imu": {"stream": "/imu"}}})
    messages = [*take(), *(("/imu", n * 40 * MS, imu(n, False)) for n in range(6))]
    assert platform.ingest(mcap(tmp_path / "a.mcap", [m for m in messages if m[0] != "/arm"])).disposition == "accept"
    (steps,) = platform.folder(platform.export("teleop")).glob("lerobot/train/data/*/*.parquet")
    assert pl.read_parquet(steps)["observation.imu"][2].to_list() == pytest.approx([0.02, 0.01, 0.02, 0.02, 0.01, 9.82])
