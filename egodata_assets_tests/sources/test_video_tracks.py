"""What a video file holds beside its pictures, and pictures that say which way is up."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from egodata_assets.core.media.fit import FrameResizer
from egodata_assets.sources.readers import gpmf, image_sequences, video
from egodata_assets.sources.readers.accounting import read_and_account
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.test_gopro import klv


def check(state, name):
    return next(each for each in state.checks if each.name == name)


def test_a_time_lapse_is_held_with_its_speed(platform, cases):
    state = platform.ingest(cases / "gopro_timelapse")

    assert check(state, "real_time").disposition == state.disposition == "quarantine"
    assert "45.0 s pass in 3.0 s" in state.reason


def stamped(real_s, samples=1):
    for second, at_s in enumerate(real_s):
        stream = klv(b"STMP", b"J", 8, struct.pack(">Q", round(at_s * 1e6))) if at_s is not None else b""
        stream += klv(b"GYRO", b"s", 6, bytes(6 * samples))
        yield second, second + 1, klv(b"DEVC", b"\0", 1, klv(b"STRM", b"\0", 1, stream))


@pytest.mark.parametrize(
    ("real_s", "samples", "setting", "expected"),
    [
        (range(0, 50, 5), 30, b"5X", (True, 6)),
        ([0, 1, 2, 3, 4, 5, 6, 16, 26, 36], 30, b"AUTO", (True, 7.5)),
        ([None] * 10, 30, b"1_2SEC", (True, 0.5)),
        ([None] * 10, 30, b"10X", (True, 3)),
        ([None] * 10, 30, b"AUTO", (True, None)),
        (range(10), 200, b"2_1SEC", (False, None)),
        ([0, 1, 2, 3, 90, 91, 92, 93, 94, 95], 200, b"2_1SEC", (False, None)),
        ([None] * 10, 200, b"2_1SEC", (False, None)),
    ],
)
def test_the_cameras_clock_tells_a_time_lapse_and_its_setting_alone_does_not(
    tmp_path, real_s, samples, setting, expected
):
    (path := tmp_path / "settings").write_bytes(klv(b"RATE", b"c", 8, setting.ljust(8, b"\0")))
    payloads = list(stamped(real_s, samples))

    assert gpmf.time_lapse(path, payloads, gpmf.read_payloads(payloads, tmp_path), 300, Fraction(30)) == expected


@pytest.mark.parametrize(("shot", "is_lapse"), [("2", True), ("30", False), ("240", False)])
def test_a_phones_tag_tells_a_time_lapse(tmp_path, shot, is_lapse):
    tags = {"metadata": {"com.android.capture.fps": shot}, "container_options": {"movflags": "use_metadata_tags"}}

    reading = video.read(make.video(tmp_path / "take.mp4", 4, **tags), tmp_path)

    assert reading.streams[0].is_time_lapse is is_lapse


def test_tracks_that_are_not_read_are_named_and_the_rest_is_read(tmp_path):
    with av.open(str(path := tmp_path / "take.mkv"), "w") as container:
        cameras = [container.add_stream("mjpeg", rate=30) for _ in range(2)]
        sounds = [container.add_stream(codec, rate=8000, layout="mono") for codec in ("flac", "pcm_s16le", "pcm_u8")]
        for camera, side in zip(cameras, (32, 64), strict=True):
            camera.width, camera.height, camera.pix_fmt = side, side, "yuvj420p"
        for camera in cameras:
            for number in range(3):
                container.mux(camera.encode(av.VideoFrame.from_ndarray(make.stamp(number), format="rgb24")))
        for sound in sounds:
            frame = av.AudioFrame.from_ndarray(np.ones((1, 800), np.int16), format="s16", layout="mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*sound.encode(frame), *sound.encode()])
    path.write_bytes(path.read_bytes().replace(b"A_FLAC", b"A_NOPE"))

    reading = read_and_account(video.READER, path, tmp_path, {})

    assert reading.fault is None
    assert [stream.sources for stream in reading.streams] == [("video track 1",), ("audio track 3",)]
    unread = {item.name: item.reason for item in reading.unread if item.holds == "samples"}
    assert unread.keys() == {"video track 0", "audio track 2", "audio track 4"}
    assert "no decoder" in unread["audio track 2"]


def upright_frames(folder, into):
    (stream,) = image_sequences.read(folder, into, fps="30", kind="video").streams
    fit = FrameResizer(stream.picture, *stream.picture.upright_size, into)
    return [fit.fit(frame).to_ndarray(format="rgb24") for frame in image_sequences.frames(folder, "own")]


@pytest.mark.parametrize("first", range(1, 9))
def test_every_exif_orientation_comes_out_upright_even_if_it_changes(tmp_path, first):
    (folder := tmp_path / "frames").mkdir()
    for number, orientation in enumerate((first, *range(1, 9))):
        (exif := Image.Exif())[0x112] = orientation
        Image.fromarray(make.stamp(0b10111, 32, 32)).save(folder / f"{number}.jpg", exif=exif)

    read = [make.read_stamp(frame) for frame in upright_frames(folder, tmp_path)]

    assert read == [make.read_stamp(ImageOps.exif_transpose(Image.open(folder / f"{n}.jpg"))) for n in range(9)]


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_grey_pictures_on_their_side_are_turned_once_and_say_so(tmp_path, suffix):
    (folder := tmp_path / "frames").mkdir()
    (exif := Image.Exif())[0x112] = 6
    Image.fromarray(make.stamp(0b10111)).convert("L").rotate(90, expand=True).save(folder / f"0.{suffix}", exif=exif)

    (stream,) = image_sequences.read(folder, tmp_path, fps="30", kind="video").streams

    assert (stream.picture.turn_cw_deg, make.read_stamp(upright_frames(folder, tmp_path)[0])) == (90, 0b10111)


def test_photos_on_their_side_are_exported_upright_as_a_repair(platform, cases):
    state = platform.ingest(cases / "exif_frames")

    assert (state.disposition, check(state, "orientation").disposition) == ("repair", "repair")
    with av.open(str(next(platform.folder(platform.export()).rglob("*.mp4")))) as container:
        exported = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for frame, path in zip(exported, sorted((cases / "exif_frames/frames").iterdir()), strict=True):
        upright = ImageOps.exif_transpose(Image.open(path)).resize((640, 480))
        assert np.abs(frame.astype(int) - np.asarray(upright)).mean() < 8
