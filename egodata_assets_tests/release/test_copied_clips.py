"""A LeRobot dataset's own packets reach a release, unless its frames must change."""

import json
import struct
import subprocess
from fractions import Fraction

import av
import imageio_ffmpeg
import numpy as np
import pytest

from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.capture.privacy.viewing import stored_video, video_to_show
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import Clip
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import stale
from egodata_assets_tests.sources.lerobot_sets import SIZE, Draft
from egodata_assets_tests.web.serving import served

B_FRAMES = {"options": {"x264-params": "keyint=5:min-keyint=5:scenecut=0:bframes=3:b-adapt=0", "crf": "12"}}
AV1 = {"codec": "libaom-av1", "options": {"g": "2", "cpu-used": "8", "lag-in-frames": "0"}}
ONE_SPLIT = {"shares": {"train": 1, "validation": 0, "test": 0}}


@pytest.fixture(autouse=True)
def one_split(platform, decode_here):
    platform.program("teleop", split=ONE_SPLIT)


def dataset(root, version="v2.1", lengths=(12,), **video):
    draft = Draft(version, lengths)
    for options in draft.videos.values():
        options.update(video)
    return draft.write(root)


def clip_of(lake, state):
    (camera,) = state.layout.cameras
    return lake.pinned(state.records[camera], Clip).result


def videos_in(folder):
    return sorted(folder.rglob("*.mp4"))


def packets_in(folder):
    packets = []
    for path in videos_in(folder):
        with av.open(str(path)) as container:
            packets += [bytes(packet) for packet in container.demux(video=0) if packet.size]
    return packets


def codecs_in(folder):
    codecs = set()
    for path in videos_in(folder):
        with av.open(str(path)) as container:
            codecs.add(container.streams.video[0].codec_context.codec.canonical_name)
    return codecs


def pictures_in(*paths):
    """As another build of FFmpeg decodes them."""
    options = ["-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    commands = ([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-xerror", "-i", path, *options] for path in paths)
    data = b"".join(subprocess.run(command, check=True, capture_output=True).stdout for command in commands)
    return np.frombuffer(data, np.uint8).reshape(-1, SIZE[1], SIZE[0], 3)


def stamps_in(folder):
    return [make.read_stamp(picture) for picture in pictures_in(*videos_in(folder))]


@pytest.mark.parametrize(("video", "codec"), [(B_FRAMES, "h264"), (AV1, "av1")])
def test_a_release_has_the_packets_and_the_colours_of_its_source(platform, tmp_path, monkeypatch, video, codec):
    source = dataset(tmp_path / "set", lengths=(12, 9), **video)
    for module in ("capture.clips", "core.media.splice"):
        monkeypatch.setattr(f"egodata_assets.{module}.encoder", lambda *_: pytest.fail("a frame was encoded"))
    monkeypatch.setattr("egodata_assets.capture.analysis.decoding.analyze", lambda *_: pytest.fail("decoded again"))

    platform.ingest_all(source)
    release = platform.export("teleop")

    root, (camera,) = platform.folder(release) / "lerobot/train", release.result.plan.layout.cameras
    assert packets_in(root) == packets_in(source)
    assert json.loads((root / "meta/info.json").read_text())["features"][camera]["info"]["video.codec"] == codec
    mean = json.loads((root / "meta/stats.json").read_text())[camera]["mean"]
    assert np.ravel(mean) == pytest.approx(pictures_in(*videos_in(source)).mean(axis=(0, 1, 2)) / 255, abs=0.005)


@pytest.mark.parametrize("video", [B_FRAMES, AV1])
def test_episodes_that_share_a_gop_take_nothing_of_each_other(platform, lake, tmp_path, video):
    states = platform.ingest_all(dataset(tmp_path / "set", "v3.0", (7, 12, 8), **video))

    assert 0 < clip_of(lake, states[1]).copied.frames < 12
    for state, stamps in zip(states, (range(7), range(7, 19), range(19, 27)), strict=True):
        stored = pictures_in(lake.fetch(stored_video(lake, state, *state.layout.cameras).key))
        assert [make.read_stamp(picture) for picture in stored] == list(stamps)


@pytest.mark.parametrize(("video", "codec"), [(B_FRAMES, "h264"), (AV1, "av1")])
def test_every_format_has_the_right_frames_after_a_trim_and_a_mark(
    platform, lake, egodata, without_runs, tmp_path, video, codec
):
    states = platform.ingest_all(dataset(tmp_path / "set", lengths=(20, 20, 6), **video))
    egodata("trim", states[1].id, "--start-s", "0.3", "--end-s", "1.7", "--apply")
    Reviewer(lake, states[2].id, "Rae", "a badge").mark("hide", None, None, (0.8, 0.8, 1, 1))
    platform.judge(states[2].id)

    release = platform.export("teleop", formats=["parquet", "webdataset"])

    folder, (camera,) = platform.folder(release), release.result.plan.layout.cameras
    assert (codecs_in(folder / "lerobot"), codecs_in(folder / "parquet")) == ({codec}, {"h264"})
    loaded = [item[camera].permute(1, 2, 0).numpy() for item in platform.load(release)]
    for pictures in (loaded, *(pictures_in(*videos_in(folder / name)) for name in ("lerobot", "parquet"))):
        assert [make.read_stamp(picture) % 2**15 for picture in pictures] == [
            *range(20),
            *range(23, 37),
            *range(40, 46),
        ]
        assert [abs(picture[-4:, -4:].mean() - 130) < 8 for picture in pictures] == [False] * 34 + [True] * 6
    for name in ("lerobot", "parquet", "webdataset"):
        assert not platform.failed_checks(release, f"format-{name}")


def test_what_privacy_cut_is_black_in_the_player(platform, lake, tmp_path):
    (state,) = platform.ingest_all(dataset(tmp_path / "set", **B_FRAMES))
    Reviewer(lake, state.id, "Rae", "a letter").mark("cut", Interval(start_ns=3 * 10**8, end_ns=6 * 10**8), None, None)

    shown = pictures_in(video_to_show(lake, platform.judge(state.id), *state.layout.cameras))

    stamps = [make.read_stamp(picture) for picture in shown]
    assert (stamps[:2], stamps[3:6], stamps[7:]) == ([0, 1], [0, 0, 0], [7, 8, 9, 10, 11])


def test_a_browser_that_cannot_play_av1_gets_h264(platform, tmp_path):
    (state,) = platform.ingest_all(dataset(tmp_path / "set", **AV1))

    for asked, codec in (({}, "av1"), ({"codec": "h264"}, "h264")):
        (played := tmp_path / codec).mkdir()
        with served() as app:
            answer = app.request("GET", "/video", params={"capture": state.id} | asked)
        (played / "clip.mp4").write_bytes(answer.content)
        assert (codecs_in(played), stamps_in(played)) == ({codec}, list(range(12)))


def test_no_metadata_of_the_source_is_copied(platform, tmp_path):
    source = dataset(tmp_path / "set", **B_FRAMES)
    (path,) = videos_in(source)
    note = "h264_metadata=sei_user_data=086f3693-b7b3-4f2c-9653-21492feee5b8+Rae Okafor"
    options = [
        "-c",
        "copy",
        "-bsf:v",
        note,
        "-metadata",
        "title=Rae Okafor",
        "-metadata:s:v",
        "handler_name=Rae Okafor",
    ]
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-i", path, *options, tmp_path / "noted.mp4"], check=True)
    assert (tmp_path / "noted.mp4").replace(path).read_bytes().count(b"Okafor") >= 3

    platform.ingest_all(source)
    folder = platform.folder(platform.export("teleop"))

    assert np.array_equal(pictures_in(*videos_in(folder / "lerobot")), pictures_in(path))
    assert b"Okafor" not in videos_in(folder / "lerobot")[0].read_bytes()


@pytest.mark.parametrize(
    ("video", "export"),
    [
        ({"tags": {"colorspace": 1}}, {}),
        ({"tags": {"color_range": 2}}, {}),
        ({"pix_fmt": "yuv444p"}, {}),
        ({"options": {"x264-params": "keyint=31:scenecut=0"}}, {}),
        ({"size": (64, 96), "options": {"x264-params": "keyint=5:crop-rect=0,0,0,48"}}, {}),
        ({"options": {"qp": "0", "g": "5"}}, {}),
        ({}, {"max_side": 32}),
        ({}, {"fps": 5}),
        ({}, {"crf": 21}),
        (AV1, {"codec": "h264"}),
    ],
    ids=["BT.709", "full range", "4:4:4", "long GOP", "margin", "lossless", "size", "rate", "quality", "codec"],
)
def test_a_clip_is_encoded_where_the_packets_cannot_serve(platform, lake, tmp_path, video, export):
    platform.program("teleop", export=export)

    (state,) = platform.ingest_all(dataset(tmp_path / "set", lengths=(32,), **B_FRAMES | video))

    assert clip_of(lake, state).copied is None


@pytest.mark.parametrize(
    ("video", "stamps", "is_copied"),
    [
        ({"container_options": {"use_editlist": "0"}}, range(12), True),
        ({"pts": [5020 + 100 * n for n in range(12)], "time_base": Fraction(1, 1000)}, range(12), True),
        ({"frames": 17}, range(12), True),
        ({"frames": 24, "fps": 20}, range(0, 24, 2), False),
        ({"pts": [0, 30, *range(100, 1200, 100)], "time_base": Fraction(1, 1000)}, [0, *range(2, 13)], False),
    ],
    ids=["no edit list", "late start", "frames after the end", "twice the rate", "a frame between two rows"],
)
def test_a_clip_has_the_frames_that_its_rows_name(platform, lake, tmp_path, video, stamps, is_copied):
    (state,) = platform.ingest_all(dataset(tmp_path / "set", **B_FRAMES | video))

    stored = pictures_in(lake.fetch(stored_video(lake, state, *state.layout.cameras).key))

    assert [make.read_stamp(picture) for picture in stored] == list(stamps)
    assert bool(clip_of(lake, state).copied) == is_copied


def test_episodes_that_begin_within_an_open_gop_have_their_frames(platform, tmp_path):
    options = {"x264-params": "keyint=8:open-gop=1:bframes=3:b-adapt=0:scenecut=0", "crf": "12"}

    platform.ingest_all(dataset(tmp_path / "set", "v3.0", (21, 10, 9), options=options))

    assert stamps_in(platform.folder(platform.export("teleop")) / "lerobot") == list(range(40))


def with_boxes(data, change):
    """An MP4 file in which `change` has given the contents of each innermost box."""
    result = b""
    while data:
        length, name = struct.unpack(">I4s", data[:8])
        body, data = data[8:length], data[length:]
        body = with_boxes(body, change) if name in b"moov trak mdia minf stbl" else change(name, body)
        result += struct.pack(">I4s", len(body) + 8, name) + body
    return result


def test_a_file_that_changes_its_codec_header_gives_the_right_pictures(platform, tmp_path):
    source = dataset(tmp_path / "set", "v3.0", (10, 10))
    (path,), second = videos_in(source), {}
    with av.open(str(path), "w") as joined:
        for first, crf in ((0, "10"), (10, "26")):
            options = {"crf": crf, "g": "5", "bf": "0"}
            part = make.video(tmp_path / f"{first}.mp4", frames=10, first=first, fps=10, size=SIZE, options=options)
            with av.open(str(part)) as container:
                stream = joined.streams[0] if first else joined.add_stream_from_template(container.streams.video[0])
                for number, packet in zip(range(first, first + 10), container.demux(video=0), strict=False):
                    packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 10), 1
                    packet.pts = packet.dts = number
                    joined.mux(packet)
    with av.open(str(path)) as container:
        offsets = [packet.pos for packet in container.demux(video=0)]
    with_boxes(part.read_bytes(), second.setdefault)
    tables = {  # two chunks of ten frames, each with its own sample description
        b"stsd": lambda body: struct.pack(">2I", 0, 2) + body[8:] + second[b"stsd"][8:],
        b"stsc": lambda _: struct.pack(">8I", 0, 2, 1, 10, 1, 2, 10, 2),
        b"stco": lambda _: struct.pack(">4I", 0, 2, offsets[0], offsets[10]),
    }
    path.write_bytes(with_boxes(path.read_bytes(), lambda name, body: tables.get(name, bytes)(body)))

    platform.ingest_all(source)

    assert stamps_in(platform.folder(platform.export("teleop")) / "lerobot") == list(range(20))


def test_naming_a_shorter_gop_later_encodes_a_copied_clip(platform, lake, tmp_path):
    (state,) = platform.ingest_all(dataset(tmp_path / "set", **B_FRAMES))
    assert clip_of(lake, state).gop == 5

    platform.program("teleop", split=ONE_SPLIT, export={"gop": 2})

    assert stale(lake) == [state.id]
    assert clip_of(lake, platform.judge(state.id)).gop == 2


def test_a_capture_that_was_scaled_is_copied_once_the_program_keeps_its_size(platform, lake, tmp_path):
    platform.program("teleop", export={"max_side": 32})
    (state,) = platform.ingest_all(dataset(tmp_path / "set", **B_FRAMES))

    platform.program("teleop")

    assert clip_of(lake, platform.judge(state.id)).copied.frames == 12


def test_a_clip_that_was_encoded_stays_and_shares_a_release_with_copies(platform, lake, tmp_path, monkeypatch):
    source = dataset(tmp_path / "set", lengths=(12, 9), **B_FRAMES)
    first, second = platform.receive_all(source)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("egodata_assets.capture.copying.SourcePackets.copy", lambda *_: None)
        before = platform.judge(first)

    states = platform.judge_all([first, second])

    assert states[0].records == before.records
    assert [bool(clip_of(lake, state).copied) for state in states] == [False, True]
    assert stamps_in(platform.folder(platform.export("teleop")) / "lerobot") == list(range(21))


def test_naming_h264_after_av1_was_copied_gives_another_release(platform, tmp_path):
    captures = [state.id for state in platform.ingest_all(dataset(tmp_path / "set", **AV1))]
    copied = platform.export("teleop")
    platform.program("teleop", split=ONE_SPLIT, export={"codec": "h264"})
    platform.judge_all(captures)

    encoded = platform.export("teleop", "2")

    assert encoded.result.plan.digest != copied.result.plan.digest
    assert codecs_in(platform.folder(encoded)) == {"h264"}
    assert stamps_in(platform.folder(encoded) / "lerobot") == list(range(12))
