"""What goes in as a picture comes out as that picture."""

from fractions import Fraction

import av
import numpy as np
import pytest

from egodata_assets.core.records.timeline import Clip
from egodata_assets_tests import factories as make


def exported(platform, path):
    state = platform.ingest(path)
    assert state.disposition in ("accept", "repair"), state.reason
    clip = platform.lake.payload(platform.lake.pinned(state.records["observation.images.head"], Clip), "clip.mp4")
    with av.open(str(clip)) as container:
        frames = list(container.decode(video=0))
    assert all(frame.rotation == 0 for frame in frames)
    return [frame.to_ndarray(format="rgb24") for frame in frames]


def flat_yuv(rgb, kr, kb, full, bits=8):
    """A frame of one colour, by the matrix's definition."""
    red, green, blue = rgb
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    chroma = [(blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)]
    codes = (
        [255 * luma, *(128 + 255 * c for c in chroma)] if full else [16 + 219 * luma, *(128 + 224 * c for c in chroma)]
    )
    frame = av.VideoFrame(128, 96, "yuv420p" if bits == 8 else "yuv420p10le")
    for plane, code in zip(frame.planes, codes, strict=True):
        kind = np.dtype(np.uint8 if bits == 8 else "<u2")
        plane.update(np.full(plane.buffer_size // kind.itemsize, min(round(code * 2 ** (bits - 8)), 2**bits - 1), kind))
    return frame


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mov", "libx265"),
        ("a.mkv", "libx264"),
        ("a.mkv", "libaom-av1"),
        ("a.mp4", "libaom-av1"),
        ("a.mov", "mjpeg"),
    ],
)
def test_each_container_and_codec_gives_every_frame_once(platform, tmp_path, name, codec):
    options = {"cpu-used": "8"} if codec == "libaom-av1" else None
    frames = exported(
        platform,
        make.video(
            tmp_path / name, 20, codec=codec, options=options, pix_fmt="yuvj420p" if codec == "mjpeg" else "yuv420p"
        ),
    )
    assert [make.read_stamp(frame) for frame in frames] == list(range(20))


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((0, 1, -1, 0), lambda upright: np.rot90(upright, 1)),
        ((-1, 0, 0, -1), lambda upright: np.rot90(upright, 2)),
        ((0, -1, 1, 0), lambda upright: np.rot90(upright, 3)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda upright: upright.transpose(1, 0, 2)),
    ],
)
def test_a_turned_or_mirrored_video_comes_out_upright(platform, tmp_path, matrix, stored):
    picture = np.ascontiguousarray(stored(make.stamp(0x1237)))
    path = make.video(tmp_path / "a.mp4", 3, size=picture.shape[1::-1], draw=lambda _: picture)
    assert make.read_stamp(exported(platform, make.set_display_matrix(path, *matrix))[0]) == 0x1237


@pytest.mark.parametrize(
    ("size", "aspect", "box"),
    [((160, 90), 1, (640, 360)), ((96, 128), 1, (360, 480)), ((128, 96), Fraction(4, 3), (640, 360))],
)
def test_a_picture_is_fitted_and_never_stretched(platform, tmp_path, size, aspect, box):
    white = np.full((size[1], size[0], 3), 255, np.uint8)
    path = make.video(
        tmp_path / "a.mp4", 3, size=size, draw=lambda _: white, tags={"sample_aspect_ratio": Fraction(aspect)}
    )
    lit = exported(platform, path)[0].mean(axis=2) > 127
    assert (lit.any(axis=0).sum(), lit.any(axis=1).sum()) == pytest.approx(box, abs=2)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("tag", "kr", "kb"),
    [
        (1, 0.2126, 0.0722),
        (5, 0.299, 0.114),
        (6, 0.299, 0.114),
        (4, 0.3, 0.11),
        (7, 0.212, 0.087),
        (9, 0.2627, 0.0593),
        (2, 0.299, 0.114),
    ],
)
def test_colours_and_levels_survive_every_matrix_and_range(platform, tmp_path, tag, kr, kb, full):
    colours = [(1, 0, 0), (0.2, 0.7, 0.3), (0.1, 0.1, 0.1), (0.9, 0.9, 0.9)]
    tags = {"colorspace": tag, "color_range": 2 if full else 1}
    path = make.video(tmp_path / "a.mp4", 4, draw=lambda n: flat_yuv(colours[n], kr, kb, full), tags=tags)
    for frame, colour in zip(exported(platform, path), colours, strict=True):
        assert frame[240, 320] == pytest.approx(np.array(colour) * 255, abs=5)


# BT.2408's signal levels for an 18% grey card and for reference white, and BT.709's red at about 100 nits.
@pytest.mark.parametrize(
    ("transfer", "grey", "white", "red"), [(18, 0.38, 0.75, (0.6, 0.2, 0.1)), (16, 0.38, 0.58, (0.463, 0.272, 0.18))]
)
def test_hdr_is_tone_mapped_with_grey_grey_and_red_red(platform, tmp_path, transfer, grey, white, red):
    signals = [(0, 0, 0), (grey,) * 3, (white,) * 3, red]
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": 1}
    path = make.video(
        tmp_path / "a.mov",
        4,
        codec="libx265",
        pix_fmt="yuv420p10le",
        tags=tags,
        draw=lambda n: flat_yuv(signals[n], 0.2627, 0.0593, False, 10),
    )
    black, card, paper, paint = (frame[240, 320].astype(int) for frame in exported(platform, path))
    assert black.max() < 5
    assert card == pytest.approx([255 * (26 / 203) ** (1 / 2.4)] * 3, abs=7)
    assert paper.min() > 220
    assert paint[0] > 160 > 45 > paint[1:].max()


def test_a_playlist_is_no_recording_and_the_file_that_it_names_is_not_opened(platform, tmp_path):
    make.video(tmp_path / "other.mp4")
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile {tmp_path / 'other.mp4'}\n")
    assert platform.ingest(tmp_path / "list.mp4").disposition == "reject"


@pytest.mark.parametrize(("tag", "black"), [(1, 16), (2, 0)])
def test_black_stays_black_in_grey_video(platform, tmp_path, tag, black):
    frame = av.VideoFrame.from_ndarray(np.full((96, 128), black, np.uint8), format="gray")
    path = make.video(
        tmp_path / "a.mkv", 3, codec="ffv1", pix_fmt="gray", draw=lambda _: frame, tags={"color_range": tag}
    )
    assert exported(platform, path)[0].max() < 3


@pytest.mark.parametrize("from_packet", [5, 17])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_cut_without_re_encoding_begins_at_its_first_keyframe(platform, tmp_path, codec, from_packet):
    settings = "open-gop=1:keyint=20:min-keyint=20:scenecut=0:b-adapt=0:bframes=3"
    options = {"x264-params": settings} if codec == "libx264" else {"x265-params": f"{settings}:log-level=none"}
    source = make.video(tmp_path / "source.mp4", 50, codec=codec, options=options)
    with av.open(str(source)) as reading, av.open(str(tmp_path / "cut.mkv"), "w") as writing:
        stream = writing.add_stream_from_template(reading.streams.video[0], opaque=True)
        for packet in [packet for packet in reading.demux() if packet.size][from_packet:]:
            packet.stream = stream
            writing.mux(packet)
    assert [make.read_stamp(frame) for frame in exported(platform, tmp_path / "cut.mkv")] == list(range(20, 50))
