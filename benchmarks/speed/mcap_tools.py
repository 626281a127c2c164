"""Runs in the peers' own environment: writes the MCAP that all get, and takes it through hflow."""

import asyncio
import math
import sys
from pathlib import Path

START_NS = 1_700_000_000 * 10**9
JOINT_STATE = b"""std_msgs/Header header
string[] name
float64[] position
float64[] velocity
float64[] effort
================================================================================
MSG: std_msgs/Header
builtin_interfaces/Time stamp
string frame_id"""


def write(video, into, frames):
    import av
    from foxglove_schemas_protobuf.CompressedVideo_pb2 import CompressedVideo
    from mcap.writer import Writer
    from mcap_protobuf.schema import register_schema
    from mcap_ros2._dynamic import serialize_dynamic

    name = "sensor_msgs/msg/JointState"
    with av.open(video) as container, Path(into).open("wb") as file:
        writer = Writer(file)
        writer.start()
        annex_b = av.bitstream.BitStreamFilterContext("h264_mp4toannexb", container.streams.video[0])
        pictures = writer.register_channel("/head_cam/compressed", "protobuf", register_schema(writer, CompressedVideo))
        joints = writer.register_channel("/joint_states", "cdr", writer.register_schema(name, "ros2msg", JOINT_STATE))
        serialize = serialize_dynamic(name, JOINT_STATE.decode())[name]
        for number, packet in zip(range(int(frames)), container.demux(video=0), strict=False):
            at_ns = START_NS + number * 10**9 // 30
            picture = CompressedVideo(data=bytes(annex_b.filter(packet)[0]), format="h264")
            picture.timestamp.FromNanoseconds(at_ns)
            header = {"stamp": {"sec": at_ns // 10**9, "nanosec": at_ns % 10**9}}
            angles = [math.sin(number / 20 + joint) for joint in range(6)]
            state = serialize({"header": header, "name": list("abcdef"), "position": angles})
            writer.add_message(pictures, at_ns, picture.SerializeToString(), at_ns)
            writer.add_message(joints, at_ns, state, at_ns)
        writer.finish()


def hflow(path, into):
    import hflow

    report = asyncio.run(hflow.App("bench", into).process(path))
    print(report.summary())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
