"""Every kind of picture in a bag. OpenCV, which cv_bridge and image_transport call, makes and judges the pixels."""

import gzip
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from egodata_assets.sources.readers import ros
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.test_ros import MS, START_NS, joints, mcap, message
from egodata_assets_tests.sources.test_ros_bags import Bag, edited, ros2_bag, storage_file

RGB = np.zeros((24, 32, 3), np.uint8)
RGB[:12], RGB[12:] = (195, 85, 55), (20, 120, 220)
BGR, GREY = RGB[..., ::-1], RGB[..., 0]
PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
PACKET_TYPES = get_typestore(Stores.ROS2_HUMBLE)
PACKET_TYPES.register(
    get_types_from_msg(
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
        "bool is_bigendian\nuint8[] data",
        PACKET,
    )
)


def deep(pixels):
    return pixels.astype(np.uint16) << 8 | 77


def with_alpha(pixels):
    return np.dstack([pixels, pixels[..., 0]])


def mosaic(pattern):
    channels = np.array(["rgb".index(letter) for letter in pattern]).reshape(2, 2)
    return np.take_along_axis(RGB, np.tile(channels, (12, 16))[..., None], axis=2)[..., 0]


def raw(encoding, pixels, order="<", padding=6, **sizes):
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(order)).view(np.uint8).reshape(len(pixels), -1)
    rows = np.pad(stored, ((0, 0), (0, padding)))
    sizes = {"height": 24, "width": 32, "step": rows.shape[1], "is_bigendian": int(order == ">")} | sizes
    return message("sensor_msgs/msg/Image", 0, encoding=encoding, data=rows.ravel(), **sizes)


def compressed(format, pixels, ending=".png"):
    data = np.frombuffer(pixels, np.uint8) if isinstance(pixels, bytes) else cv2.imencode(ending, pixels)[1].ravel()
    return message("sensor_msgs/msg/CompressedImage", 0, format=format, data=data)


def yuv_images():
    planar = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420)
    luma, (u, v) = planar[:24], planar[24:].reshape(2, 12, 16)
    nv12, nv21 = (np.vstack([luma, np.dstack(pair).reshape(12, 32)]) for pair in ((u, v), (v, u)))
    nv24 = np.vstack([luma, np.dstack([u, v]).repeat(2, axis=0).repeat(2, axis=1).reshape(48, 32)])
    uyvy, yuyv = (cv2.cvtColor(RGB, code) for code in (cv2.COLOR_RGB2YUV_UYVY, cv2.COLOR_RGB2YUV_YUY2))
    yield from (raw(name, uyvy) for name in ("yuv422", "uyvy"))
    yield from (raw(name, yuyv) for name in ("yuv422_yuy2", "yuyv"))
    yield from (raw("nv12", nv12), raw("nv21", nv21), raw("nv21", nv21, height=36), raw("nv24", nv24, padding=0))


def colour_images():
    for name, pixels in {"rgb": RGB, "bgr": BGR, "rgba": with_alpha(RGB), "bgra": with_alpha(BGR)}.items():
        yield from (raw(f"{name}8", pixels), raw(f"{name}16", deep(pixels)), raw(f"{name}16", deep(pixels), ">"))
    for count, pixels in {3: BGR, 4: with_alpha(BGR)}.items():
        yield from (raw(f"8UC{count}", pixels), raw(f"16UC{count}", deep(pixels), ">"))
    for pattern in ("rggb", "bggr", "gbrg", "grbg"):
        yield from (raw(f"bayer_{pattern}8", mosaic(pattern)), raw(f"bayer_{pattern}16", deep(mosaic(pattern)), ">"))
    yield from yuv_images()
    yield raw("rgb8", RGB, padding=0, step=0)
    yield from (compressed(name, BGR, ".jpg") for name in ("jpeg", "", "rgb8; jpeg compressed bgr8", "rgb8; jpeg"))
    yield from (compressed("rgb8; png compressed rgb8", RGB), compressed("rgb16; png compressed bgr16", deep(BGR)))
    yield from (compressed("8UC3; png compressed ", BGR), compressed("bgr8; tiff compressed ", BGR, ".tiff"))
    yield compressed("bayer_grbg8; png compressed ", mosaic("grbg"))
    yield compressed("zstd", struct.pack("<IIBII", 24, 32, 0, 96, 4) + b"bgr8" + gzip.compress(BGR.tobytes()))


def colours(path, topic, **settings):
    (frame,) = ros.frames(path, topic, **settings)
    return frame.to_ndarray(format="rgb24")[[4, 19], 16].astype(int)


def test_every_encoding_gives_the_picture_that_was_sent(tmp_path):
    greys = [raw("mono8", GREY), raw("8UC1", GREY), raw("mono16", deep(GREY), ">")]
    greys += [compressed("mono16; jpeg compressed mono8", GREY, ".jpg"), compressed("mono16; png", deep(GREY))]
    expected = [(body, RGB) for body in colour_images()] + [(body, np.dstack([GREY] * 3)) for body in greys]
    path = mcap(tmp_path / "a.mcap", [(f"/{n}/image", 0, body) for n, (body, _) in enumerate(expected)])

    bag = Bag(path)

    assert (bag.unread, {stream.kind for stream in bag.streams.values()}) == ({}, {"video"})
    assumed = set()
    for n, (body, picture) in enumerate(expected):
        name = getattr(body, "encoding", None) or body.format
        assert np.abs(colours(path, f"/{n}/image") - picture[[4, 19], 16]).max() <= 4, name
        assumed |= {name} if bag.streams[f"/{n}/image"].channels else set()
    assert assumed == {
        *("8UC3", "8UC4", "16UC3", "16UC4"),
        *("8UC3; png compressed ", "rgb8; png compressed rgb8", "rgb8; jpeg"),
    }


def test_a_manifest_states_the_order_of_an_opencv_type_and_leaves_other_cameras_alone(platform, tmp_path):
    images = {"/a": raw("8UC3", RGB), "/b": compressed("jpeg", RGB, ".jpg"), "/c": compressed("jpeg", BGR, ".jpg")}
    path = mcap(tmp_path / "a.mcap", [(topic, 0, body) for topic, body in images.items()])
    for topic in images:
        assert np.abs(colours(path, topic, channel_order="rgb,/b=bgr") - RGB[[4, 19], 16]).max() <= 4
    assert colours(path, "/c", channel_order="bgr")[0, 0] > 190
    state = platform.ingest(path)
    assert [c.disposition for c in state.checks if "/a is read as BGR" in c.message] == ["unverified"]


def test_maps_of_other_number_types_keep_their_values(tmp_path):
    kinds = {"8SC1": np.int8, "16SC1": np.int16, "32SC1": np.int32, "64FC1": np.float64}
    values = np.arange(24 * 32).reshape(24, 32) % 200 - 100
    path = mcap(tmp_path / "a.mcap", [(f"/{k}", 0, raw(k, values.astype(kind), ">")) for k, kind in kinds.items()])
    assert {stream.kind for stream in Bag(path).streams.values()} == {"depth"}
    assert all((next(ros.depths(path, f"/{name}")) == values).all() for name in kinds)


def test_images_that_cannot_be_decoded_are_named_and_the_rest_keep_their_frames(tmp_path):
    def good(n):
        return compressed("png", make.stamp(n))

    camera = [compressed("png", b""), good(1), compressed("png", good(2).data.tobytes()[:90]), good(3)]
    messages = [("/cam", n * MS, body) for n, body in enumerate(camera)]
    messages += [("/late", 0, raw("", RGB)), ("/late", MS, raw("rgb8", RGB)), ("/late", 2 * MS, raw("rgb8", RGB[:9]))]
    messages += [("/odd", 0, raw("y210", RGB)), ("/flow", 0, raw("32FC2", RGB)), ("/raw", 0, compressed("dng", b"II"))]

    bag = Bag(path := mcap(tmp_path / "a.mcap", messages))

    assert (bag.reading.fault, bag.counts) == (None, {"/cam": 2, "/late": 1})
    assert [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in ros.frames(path, "/cam")] == [1, 3]
    assert len(list(ros.frames(path, "/late"))) == 1
    assert {*bag.unread} == {"2 of 4 messages on /cam", "2 of 3 messages on /late", "/odd", "/flow", "/raw"}
    assert "'y210' is not read" in bag.unread["/odd"].reason


def packets_of(encoder, b_frames=0):
    """Each packet of 24 stamped frames with its frame's number, in the order sent. Every eighth is a keyframe."""
    codec = av.CodecContext.create(encoder, "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base = 128, 96, "yuv420p", Fraction(1, 25)
    settings = f"keyint=8:min-keyint=8:scenecut=0:bframes={b_frames}:b-adapt=0:repeat-headers=1:open-gop=0"
    codec.options = {
        "libx264": {"x264-params": settings},
        "libx265": {"x265-params": f"{settings}:log-level=none:pools=none"},
        "libaom-av1": {"g": "8", "usage": "realtime", "cpu-used": "8"},
    }.get(encoder, {"g": "8", "deadline": "realtime"})
    frames = [av.VideoFrame.from_ndarray(make.stamp(n), format="rgb24").reformat(format="yuv420p") for n in range(24)]
    for n, frame in enumerate(frames):
        frame.pts = n
    return [(packet.pts, bytes(packet)) for frame in [*frames, None] for packet in codec.encode(frame)]


def video_bag(path, encoding, packets, stamped_as_sent=False):
    """It has no definitions, like a bag from Humble."""
    messages = []
    for sent, (number, data) in enumerate(packets):
        header = joints((sent if stamped_as_sent else number) * 40 * MS).header
        body = PACKET_TYPES.types[PACKET](header, 128, 96, encoding, number, 0, False, np.frombuffer(data, np.uint8))
        messages.append(("/cam", (sent + 10) * 40 * MS, body))
    return edited(storage_file(ros2_bag(path, messages, types=PACKET_TYPES)), "DROP TABLE message_definitions")


def frames_by_time(path):
    """The number in each frame, which must be that of the row's time."""
    bag = Bag(path)
    numbers = [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in ros.frames(path, "/cam")]
    assert (bag.reading.fault, bag.table("/cam")["time_ns"].to_list()) == (
        None,
        [START_NS + n * 40 * MS for n in numbers],
    )
    return numbers, bag


def test_h264_packets_are_a_camera(platform, cases):
    state = platform.ingest(cases / "ffmpeg_packets")
    assert ([(s.kind, s.samples) for s in state.streams], state.disposition) == (
        [("video", 60), ("state", 60)],
        "accept",
    )


@pytest.mark.parametrize(
    ("encoder", "encodings"),
    [("libx264", ["h264_nvenc", "h264;yuv420p;bgr8;rgb8"]), ("libx265", ["libx265", "hevc;nv12;bgr8;bayer_rggb8"])],
)
def test_packets_with_b_frames_keep_their_own_times_from_the_first_keyframe_on(tmp_path, encoder, encodings):
    packets = packets_of(encoder, b_frames=2)
    assert packets != sorted(packets)

    numbers, bag = frames_by_time(video_bag(tmp_path / "late", encodings[0], packets[3:]))

    assert (numbers, [*map(str, bag.reading.unread)]) == (
        [*range(8, 24)],
        ["5 of 21 messages on /cam (they come before the first keyframe)"],
    )
    assert frames_by_time(video_bag(tmp_path / "sent", encodings[1], packets, stamped_as_sent=True))[0] == [*range(24)]


@pytest.mark.parametrize("encoder", ["libx264", "libx265", "libvpx-vp9"])
def test_no_frame_is_made_from_a_packet_that_was_lost(tmp_path, encoder):
    packets = packets_of(encoder)
    for name, instead in {"dropped": [], "empty": [(11, b"")]}.items():
        numbers, bag = frames_by_time(video_bag(tmp_path / name, encoder, packets[:11] + instead + packets[12:]))
        assert (numbers, bag.streams["/cam"].undecoded) == ([*range(11), *range(16, 24)], 4 + len(instead))


def test_av1_packets_keep_their_frames_and_times(tmp_path):
    numbers, _ = frames_by_time(video_bag(tmp_path / "a", "av1;yuv420p;bgr8;rgb8", packets_of("libaom-av1")[3:]))
    assert numbers == [*range(8, 24)]


def test_a_bayer_mosaic_that_is_sent_as_video_gets_its_colours(tmp_path):
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt, codec.options = 32, 24, "yuv420p", {"qp": "0"}
    frame = av.VideoFrame.from_ndarray(np.vstack([mosaic("rggb"), np.full((12, 32), 128, np.uint8)]), format="yuv420p")
    packets = [(0, bytes(packet)) for packet in (*codec.encode(frame), *codec.encode(None))]
    path = video_bag(tmp_path / "a", "h264;yuv420p;bayer_rggb8;bayer_rggb8", packets)
    assert (colours(path, "/cam") == RGB[[4, 19], 16]).all()


def test_parameter_sets_in_a_message_of_their_own_are_no_lost_frame(tmp_path):
    (_, first), *rest = packets_of("libx264")
    split = first.index(b"\0\0\1\x65")
    numbers, bag = frames_by_time(video_bag(tmp_path / "a", "libx264", [(0, first[:split]), (0, first[split:]), *rest]))
    assert (numbers, bag.unread) == ([*range(24)], {})


def test_a_codec_that_is_not_known_is_named_and_is_no_damage(tmp_path):
    fault = Bag(video_bag(tmp_path / "a", "vvenc", [(0, b"123")])).reading.fault
    assert (fault.kind, "/cam (the encoding 'vvenc' is not read)" in fault.cause) == ("not_a_recording", True)
