"""Any range of another encoder's video comes out as those frames, with nothing of the others in it."""

from fractions import Fraction

import av
import numpy as np
import pytest

from egodata_assets.core.media import splice
from egodata_assets.core.media.bitstreams import BitstreamError, contents_of
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.core.records.timeline import Clip, Copied, Encoding
from egodata_assets_tests import factories as make

RATE, FRAMES = Fraction(30), 24
B_FRAMES = "keyint=8:min-keyint=8:scenecut=0:bframes=3:b-adapt=0"
SOURCES = {
    "B-frames": {"options": {"x264-params": B_FRAMES}},
    "open GOPs": {"options": {"x264-params": f"{B_FRAMES}:open-gop=1"}},
    "baseline": {"options": {"x264-params": "keyint=8:repeat-headers=1", "profile": "baseline"}},
    "AV1 with hidden frames": {"codec": "libaom-av1", "options": {"g": "8", "keyint_min": "8", "cpu-used": "8"}},
}


def decoded(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def clip_of(path):
    copied = Copied(codec=splice.codec_header(path).codec, gop=8, frames=FRAMES)
    encoding = Encoding(crf=21, gop=2, preset="superfast")
    size = {"width": 128, "height": 96, "content_box": (0, 0, 128, 96)}
    return Clip(**size, rate_hz=RATE, frames=FRAMES, encoding=encoding, copied=copied)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("frames", [range(8, 16), range(11), range(3, 22), range(7, 24), range(9, 12)])
def test_a_range_has_its_own_frames_at_their_times(source, frames, tmp_path):
    path, cut = make.video(tmp_path / "source.mp4", FRAMES, **SOURCES[source]), tmp_path / "cut.mp4"
    clip = clip_of(path)

    splice.write_splice(cut, RATE, splice.pieces_of(path, clip, frames, tmp_path, clip.codec))

    times, pictures = zip(*decoded(cut), strict=True)
    assert [make.read_stamp(picture) for picture in pictures] == list(frames)
    assert times == pytest.approx(np.arange(len(frames)) / 30)
    for number, picture in enumerate(pictures):
        (sought,) = read_frames(cut, RATE, range(number, number + 1))
        assert np.array_equal(sought.to_ndarray(format="rgb24"), picture)
    originals = decoded(path)
    for number in splice.copied_frames(path, clip, frames, clip.codec):
        assert np.array_equal(pictures[number - frames.start], originals[number][1])


def test_only_the_frames_around_a_cut_are_encoded(tmp_path):
    path = make.video(tmp_path / "source.mp4", FRAMES, **SOURCES["B-frames"])

    # Each GOP is I B B B P B B P, so frames 17 to 19 need frame 20, and frames 21 and 22 need frame 23.
    assert splice.find_run(path, RATE, range(3, 22)).frames == range(8, 21)
    assert splice.find_run(path, RATE, range(3, 20)).frames == range(8, 17)


def test_a_keyframe_that_later_frames_see_past_begins_no_run(tmp_path):
    path = make.video(tmp_path / "source.mp4", FRAMES, **SOURCES["open GOPs"])

    assert splice.find_run(path, RATE, range(8, 24)) is None


def test_a_picture_that_av1_sends_ahead_is_not_copied_with_the_frames_before_it(tmp_path):
    path = make.video(tmp_path / "source.mp4", FRAMES, **SOURCES["AV1 with hidden frames"])
    with av.open(str(path)) as container:
        splitter = av.bitstream.BitStreamFilterContext("av1_frame_split", container.streams.video[0])
        pictures = [len(splitter.filter(packet)) for packet in container.demux(video=0) if packet.size]

    assert pictures[0] == 1 < pictures[1]
    assert splice.find_run(path, RATE, range(3)).frames == range(1)


def test_videos_of_two_encoders_do_not_share_a_file(tmp_path):
    paths = [make.video(tmp_path / f"{name}.mp4", FRAMES, **SOURCES[name]) for name in ("B-frames", "baseline")]

    assert splice.codec_header(paths[0]).joined(splice.codec_header(paths[1])) is None


@pytest.mark.parametrize(
    ("codec", "picture", "metadata"),
    [("h264", b"\0\0\0\2\x65\x88", b"\0\0\0\6\x06\x05\x03Rae"), ("av1", b"\x32\x01\x10", b"\x2a\x04\x04Rae")],
)
def test_metadata_is_taken_out_of_a_packet(codec, picture, metadata):
    assert contents_of(codec, metadata + picture).pictures == picture
    with pytest.raises(BitstreamError):
        contents_of(codec, picture[:-1])
