"""From an exported frame to its raw bytes, and from sources to releases."""

import hashlib
import json
from pathlib import Path

import av
import pytest
from PIL import Image

from egodata_assets.release import approval
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests.factories import capture_folder, game_session, read_stamp, stamp, video

pytestmark = pytest.mark.usefixtures("without_runs")

SMALL = {"width": 128, "height": 96}


@pytest.fixture(autouse=True)
def small_program(platform):
    platform.program(export=SMALL, privacy={"redact": []}, must_be_measured=[])


def stamps_in(path):
    with av.open(str(path)) as container:
        return [read_stamp(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def exported(platform, release):
    (path,) = (platform.folder(release) / "lerobot/train/videos").rglob("*.mp4")
    return stamps_in(path)


@pytest.mark.parametrize(("name", "fps"), [("take.mp4", 50), ("take.mkv", 24)])
def test_an_exported_frame_leads_to_the_bytes_that_show_it(platform, egodata, tmp_path, name, fps):
    source = video(tmp_path / "a" / name, fps, fps, options={"g": "1", "crf": "12", "preset": "ultrafast"})
    bounds = "[{start_s: 0.2, end_s: 0.4}, {start_s: 0.6, end_s: 0.9}]"
    (tmp_path / "a/capture.yaml").write_text(f"streams: {{head: {name}}}\nepisodes: {bounds}")
    platform.ingest(tmp_path / "a")
    shown, data = exported(platform, platform.build()), source.read_bytes()
    with av.open(str(source)) as container:
        extradata = container.streams.video[0].codec_context.extradata

    for index in (0, 5, 6, 14):
        found = egodata("trace", "ego@1", "--index", index, "--json").json
        (camera,) = found["cameras"]
        decoder = av.CodecContext.create("h264", "r")
        decoder.extradata = extradata
        packet = av.Packet(data[camera["packet"]["start_byte"] : camera["packet"]["end_byte"]])
        (frame,) = [*decoder.decode(packet), *decoder.decode()]
        assert shown[index] == camera["row"] == read_stamp(frame.to_ndarray(format="rgb24"))
        assert camera["own_time_ns"] == pytest.approx(shown[index] / fps * 1e9, abs=1e6)

    (original,) = camera["originals"]
    assert shown[14] == 26 * fps // 30
    assert (original["sha256"], Path(original["location"]).read_bytes()) == (hashlib.sha256(data).hexdigest(), data)
    assert egodata("trace", "ego@1", "--episode", 1, "--frame", 8, "--json").json == found
    methods = [each["method"] for each in found["steps"]]
    assert methods[:5] == ["read_video", "analyze_quality", "analyze_fingerprint", "view", "clip"]
    assert methods[-1] == "export_lerobot"
    assert all(Path(each["record"]).exists() for each in found["steps"])
    assert original["sha256"] in egodata("trace", "ego@1", "--episode", found["episode"], "--frame", 8).out
    assert "15 frames" in egodata("trace", "ego@1", "--index", 15, status=1).err
    assert "from 0 to 8" in egodata("trace", "ego@1", "--episode", 1, "--frame", -1, status=1).err
    egodata("trace", "ego@1", status=2)


def test_a_frame_leads_to_its_own_chapter_or_picture(platform, egodata, tmp_path):
    video(tmp_path / "a/1.mp4", 6), video(tmp_path / "a/2.mp4", 6, first=6)
    (tmp_path / "a/capture.yaml").write_text("id: a\nsession: s\nstreams: {head: {path: 1.mp4, chapters: [2.mp4]}}")
    (tmp_path / "b/dump").mkdir(parents=True)
    for n in range(12):
        Image.fromarray(stamp(700 + 37 * n)).save(tmp_path / f"b/dump/{n}.png")
    (tmp_path / "b/capture.yaml").write_text("id: b\nsession: s\nstreams: {head: {path: dump, fps: 30}}")
    platform.ingest(tmp_path / "a"), platform.ingest(tmp_path / "b")
    shown = exported(platform, platform.build())

    chapter, picture = (egodata("trace", "ego@1", "--index", n, "--json").json["cameras"][0] for n in (8, 22))

    assert (chapter["originals"][0]["file"], chapter["row"]) == ("2.mp4", 2)
    assert stamps_in(tmp_path / "a/2.mp4")[2] == shown[8]
    assert (picture["originals"][0]["file"], shown[22]) == ("dump/10.png", 700 + 37 * 10)


def test_a_games_frame_leads_to_the_lines_of_its_logs(platform, egodata, tmp_path):
    folder = game_session(tmp_path / "a", 20, tick_hz=60, fps=30)
    platform.ingest(folder)
    shown = exported(platform, platform.build("game"))

    found = egodata("trace", "game@1", "--episode", 0, "--frame", 4, "--json").json

    assert {each["stream"] for each in found["streams"]} == {"actions", "state"}
    for each in found["streams"]:
        line = (folder / each["originals"][0]["file"]).read_text().splitlines()[each["line"] - 1]
        assert (json.loads(line)["tick"], each["rows_in_step"]) == (shown[4], [8, 9])


def test_a_capture_its_calibration_and_its_guideline_lead_to_their_releases(platform, egodata, tmp_path):
    def take(name, first, **keys):
        return capture_folder(tmp_path / name, {"id": name, "session": "s", "lot": name} | keys, frames=8, first=first)

    real = take("real", 0, streams={"head": {"path": "take.mp4", "calibration": "lens.yaml"}})
    (real / "lens.yaml").write_text(
        "cam0: {camera_model: pinhole, intrinsics: [90, 90, 64, 48], distortion_model: radtan,\n"
        "  distortion_coeffs: [0, 0, 0, 0], resolution: [128, 96]}"
    )
    made = take("made", 5000, provenance={"kind": "augmentation", "sources": ["real"]})
    for folder in (real, made, take("other", 21000)):
        platform.ingest(folder)
    platform.guideline(1, ontology={"subtask": ["reach"]})
    platform.label("real", "start_s,end_s,text,layer\n0,0.1,reach,subtask\n")
    platform.judge("made")
    for version, lot in enumerate(("real", "made", "other"), 1):
        platform.build(version=str(version), lot=lot)

    for start in (["real"], ["--calibration", real / "lens.yaml"], ["--guideline", "ego:1"]):
        found = egodata("trace", *start, "--json").json["releases"]
        assert [(each["release"], len(each["episodes"]), len(each["derived"])) for each in found] == [
            ("ego@1", 1, 0),
            ("ego@2", 1, 1),
        ]
    assert "in 0 releases" in egodata("trace", "--calibration", "0" * 64).out
    assert "no guideline 2" in egodata("trace", "--guideline", "ego:2", status=1).err


def test_a_rejected_version_stays_rejected_when_it_loses_a_right(platform, egodata, tmp_path):
    platform.ingest(capture_folder(tmp_path / "k1", {"id": "k1"}, frames=8))
    platform.build(version="1")
    approval.reject(platform.lake, ReleaseName("ego", "1"), "Ada", "Too dark.")

    egodata("rights", "withdraw", "--capture", "k1", "deliver")

    assert [each["state"] for each in egodata("trace", "k1", "--json").json["releases"]] == ["rejected"]
