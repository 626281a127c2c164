"""What is hidden, read from exported pixels and samples."""

import json
import re
import wave

import av
import cv2
import numpy as np
import polars as pl
import pytest

from benchmarks import redaction as bench
from benchmarks.redaction import frames_of, painted
from benchmarks.sync import checks_of, write_manifest
from egodata_assets.analyzers.detectors import box_tracker
from egodata_assets.analyzers.detectors.boxes import detect_rotated
from egodata_assets.analyzers.detectors.pictures import detector_for
from egodata_assets.core.models.registry import find_model
from egodata_assets_tests import factories as make
from egodata_assets_tests import models, prerequisites

pytestmark = pytest.mark.usefixtures("without_runs")

HEAD = "observation.images.head"
TAGS = {0: (1, 0, 0, 1), 90: (0, 1, -1, 0), 180: (-1, 0, 0, -1), 270: (0, -1, 1, 0)}


def exported(platform, release, key=HEAD):
    (path,) = platform.folder(release).glob(f"lerobot/train/videos/{key}/*/*.mp4")
    return list(frames_of(path))


def faces_by_haar(picture):
    """A detector that has nothing in common with ours."""
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
    return len(cascade.detectMultiScale(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), 1.1, 6, minSize=(60, 60)))


def with_a_face(path, shown=range(30), frames=30, left=200, **options):
    """A face, 60 pixels wide, on a brown wall. Gives where it is."""
    head = cv2.resize(bench.heads()[2], (108, 135), interpolation=cv2.INTER_AREA)

    def draw(number):
        picture = np.full((240, 320, 3), (150, 100, 60), np.uint8)
        picture[220:, : 10 * (number % 30 + 1)] = 250  # so that the camera is not frozen
        if number in shown:
            picture[40:175, left : left + 108] = head
        return picture

    make.video(path, frames, size=(320, 240), draw=draw, **options)
    return np.s_[2 * 70 : 2 * 145, 2 * (left + 24) : 2 * (left + 84)]


def hidden_on(frames, where):
    return [number for number, frame in enumerate(frames) if painted(frame)[where].all()]


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        pytest.param(name, tag, marks=[pytest.mark.slow] * (name.startswith("headworn") and tag != 90))
        for name in bench.FACES
        for tag in TAGS
    ],
)
def test_no_face_of_the_samples_is_found_in_any_rotation_and_the_rest_is_unharmed(
    platform, samples, tmp_path, with_models, name, tag
):
    """The flag alone is changed, so in three of the four the faces lie on their side or their head."""
    data = bytearray((samples / name).read_bytes())
    headers = [found.start() for found in re.finditer(b"tkhd", data)]
    start = next(n + 44 for n in headers if any(data[n + 80 : n + 88]))  # the track that has a size
    a, b, c, d = TAGS[tag]
    data[start : start + 20] = np.array([a << 16, b << 16, 0, c << 16, d << 16], ">i4").tobytes()
    (tmp_path / "take.mp4").write_bytes(data)

    state = platform.ingest(tmp_path / "take.mp4")
    release = platform.build()
    platform.program(privacy={"redact": []})
    platform.judge(state.id)
    frames, plain = exported(platform, release), exported(platform, platform.build(version="plain"))

    detect = detector_for("faces", find_model("faces"))
    assert (detect_rotated(detect, plain[0], tag // 90)[:, 4] > detect.sure).sum() == len(bench.FACES[name])
    assert name.endswith("mp4") or faces_by_haar(np.rot90(plain[0], tag // 90))
    assert state.privacy.status == "redacted"
    for number, (frame, before) in enumerate(zip(frames, plain, strict=True)):
        grey = painted(frame)
        if not number or np.abs(before.astype(int) - plain[number - 1]).mean() > 1 or number % 4 == 0:
            assert not (detect_rotated(detect, frame, tag // 90)[:, 4] > detect.sure).any()
            assert not faces_by_haar(np.rot90(frame, tag // 90))
        assert 0.005 < grey.mean() < (0.1 if name.endswith("mp4") else 0.36)
        outside = ~cv2.dilate(grey.astype(np.uint8), np.ones((9, 9), np.uint8)).astype(bool)
        assert np.abs(frame.astype(int) - before)[outside].mean() < 3


@pytest.mark.parametrize("tag", [90, 180, 270])
def test_a_face_that_a_phone_stored_on_its_side_is_turned_once_and_hidden(platform, tmp_path, with_models, tag):
    where = with_a_face(tmp_path / "upright.mp4", frames=6)
    stored = [np.ascontiguousarray(np.rot90(frame, tag // 90)) for frame in frames_of(tmp_path / "upright.mp4")]
    make.video(tmp_path / "a.mp4", 6, size=stored[0].shape[1::-1], draw=stored.__getitem__)
    platform.ingest(make.set_display_matrix(tmp_path / "a.mp4", *TAGS[tag]))
    assert hidden_on(exported(platform, platform.build()), where) == list(range(6))


@pytest.mark.parametrize("shown", [range(32, 33), range(31, 34), range(28, 60)], ids=["one", "three", "to the end"])
def test_a_face_between_two_detections_never_shows_and_each_frame_says_if_it_was_redacted(
    platform, tmp_path, with_models, shown
):
    where = with_a_face(tmp_path / "a.mp4", shown, 60)
    state = platform.ingest(tmp_path / "a.mp4")
    release = platform.build()

    frames = exported(platform, release)
    assert set(shown) <= set(hidden_on(frames, where))
    flags = pl.read_parquet(platform.folder(release) / "lerobot/train/data")[f"redacted.{HEAD}"].to_list()
    assert flags == [bool(painted(frame).any()) for frame in frames]
    assert not any(flags[:14])
    (share,) = checks_of(state, "hidden_share")
    assert share.observed == pytest.approx(np.mean([painted(frame).mean() for frame in frames]), abs=0.01)
    assert {c.name: c.disposition for c in state.checks if c.family == "privacy"} == dict.fromkeys(
        ("privacy_detectors", "redaction_holds", "hidden_share"), "accept"
    )


@pytest.mark.slow
def test_a_panning_camera_keeps_its_faces_hidden(samples, tmp_path, with_models):
    tally = bench.trial("fast pans", 0, tmp_path)
    assert tally["faces"] > 100
    assert tally["hidden"] / tally["faces"] > 0.99
    assert tally["wrong"] / tally["frames"] < 0.05


def test_every_exported_camera_is_redacted_through_its_crop(platform, tmp_path, with_models):
    head = with_a_face(tmp_path / "c/head.mp4", frames=6)
    with_a_face(tmp_path / "c/wrist.mp4", frames=6, left=20)
    platform.program(export={"all_cameras": True, "framing": {"wrist": {"crop": [0, 60, 160, 120]}}})
    streams = {name: {"path": f"{name}.mp4", "clock": "rig"} for name in ("head", "wrist")}
    platform.ingest(write_manifest(tmp_path / "c", streams))
    release = platform.build()
    assert len(hidden_on(exported(platform, release), head)) == 6
    assert len(hidden_on(exported(platform, release, "observation.images.wrist"), np.s_[40:340, 176:416])) == 6


def test_a_face_that_only_the_recheck_finds_is_hidden_and_its_take_waits_for_a_review(
    platform, egodata, tmp_path, with_models, monkeypatch, decode_here
):
    monkeypatch.setattr(box_tracker, "_CHANGED_LEVELS", 256)  # as if it had faded in
    monkeypatch.setattr(box_tracker, "_STILL_PX", 1000)
    monkeypatch.setattr(box_tracker, "_MAX_PAN", 100)
    platform.program(privacy={"face_every_s": 1})
    where = with_a_face(tmp_path / "a.mp4", range(8, 20))
    state = platform.ingest(tmp_path / "a.mp4", id="k1")
    assert "gave 0 boxes" in checks_of(state, "privacy_detectors")[0].message
    assert [row["id"] for row in egodata("privacy", "queue", "--json").json] == ["k1"]
    assert "The first pass missed faces" in egodata("release", "build", "ego", "1", status=1).err

    egodata("privacy", "review", "k1", "pass")
    assert set(range(8, 20)) <= set(hidden_on(exported(platform, platform.build()), where))


def test_a_clip_whose_painting_failed_goes_to_the_queue_and_into_no_release(
    platform, egodata, tmp_path, with_models, monkeypatch
):
    monkeypatch.setattr("egodata_assets.capture.clips._painted", lambda frame, rectangles: (frame, 0))
    with_a_face(tmp_path / "a.mp4")
    state = platform.ingest(tmp_path / "a.mp4", id="k1")
    assert (state.disposition, checks_of(state, "redaction_holds")[0].disposition) == ("accept", "quarantine")
    assert [(row["id"], row["privacy"]) for row in egodata("privacy", "queue", "--json").json] == [
        ("k1", "needs_review")
    ]
    assert "can still be found" in egodata("release", "build", "ego", "1", status=1).err


@pytest.mark.slow
def test_the_phone_of_the_neon_sample_is_hidden_when_the_program_asks_for_screens(
    platform, samples, tmp_path, with_models
):
    platform.program(privacy={"redact": ["screens"]})
    platform.ingest(samples / "headworn/neon/scene.mp4")
    frames, source = exported(platform, platform.build()), frames_of(samples / "headworn/neon/scene.mp4", (640, 480))
    assert len(frames) >= 144
    for frame, before in zip(frames, source, strict=False):
        # Held up against a window, it is the darkest thing of its size in the middle of the picture.
        darkness = cv2.blur(before.mean(axis=2), (36, 80))[200:440, 200:440]
        down, across = np.array(np.unravel_index(darkness.argmin(), darkness.shape)) + 200
        grey = painted(frame)
        assert grey[down - 40 : down + 40, across - 18 : across + 18].mean() > 0.98
        assert grey.mean() < 0.2


@pytest.mark.slow
def test_text_and_people_are_hidden_when_the_program_asks(platform, samples, tmp_path, with_models):
    picture = np.array(next(frames_of(samples / "headworn/faces.mp4", (640, 480))))
    picture[20:70, 150:500] = 255
    cv2.putText(picture, "PIN 4711 Main Street", (160, 55), cv2.FONT_HERSHEY_DUPLEX, 0.9, (0, 0, 0), 2)
    make.video(tmp_path / "a.mp4", 2, size=(640, 480), draw=lambda n: picture)
    places, found = (np.s_[35:57, 160:470], np.s_[240:270, 410:455]), {}
    for kind in ("text", "people"):
        platform.program(privacy={"redact": [kind]})
        platform.ingest(tmp_path / "a.mp4")
        frames = exported(platform, platform.build(version=kind))
        found[kind] = [len(hidden_on(frames, where)) for where in places]
    assert found == {"text": [2, 0], "people": [0, 2]}


def spoken_between_two_tones(samples, folder):
    """Seven seconds, in which somebody talks from 2 s to 4.9 s."""
    resampler = av.AudioResampler("s16", "mono", 16_000)
    with av.open(str(samples / "headworn/neon/scene.mp4")) as container:
        heard = [each.to_ndarray()[0] for block in container.decode(audio=0) for each in resampler.resample(block)]
    sound = (3000 * np.sin(np.arange(7 * 16_000) * 2 * np.pi * 440 / 16_000)).astype(np.int16)
    sound[24_000:88_000] = 0
    sound[32_000:78_400] = np.concatenate(heard)[30_400:76_800]
    make.video(folder / "a.mp4", 210)
    with wave.open(str(folder / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(sound.tobytes())
    streams = {"head": "a.mp4", "microphone": {"path": "a.wav", "clock": "head"}}
    return write_manifest(folder, streams, id="k1", outcome="success"), sound


def sound_of(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")


def test_speech_is_muted_and_other_sound_is_kept_sample_for_sample(platform, samples, tmp_path):
    folder, sound = spoken_between_two_tones(samples, tmp_path / "c")
    platform.program(privacy={"redact": [], "speech": "mute"}, export={"audio": True})
    assert platform.ingest(folder).privacy.status == "redacted"
    written = sound_of(platform.folder(platform.build()) / "audio/train/k1.000.wav")
    assert np.abs(sound[32_000:78_400]).max() > 500
    assert not written[34_000:78_000].any()
    assert np.array_equal(written[:24_000], sound[:24_000])
    assert np.array_equal(written[88_000:], sound[88_000:])


def test_speech_is_cut_out_of_its_episode(platform, samples, tmp_path):
    platform.program(privacy={"redact": [], "speech": "cut"})
    state = platform.ingest(spoken_between_two_tones(samples, tmp_path / "c")[0])
    release = platform.build()
    stamps = {make.read_stamp(frame) for frame in exported(platform, release)}
    assert [episode.outcome for episode in state.episodes] == ["interrupted", "success"]
    assert {*range(45), *range(170, 210)} <= stamps
    assert not stamps & set(range(64, 146))
    assert not (platform.folder(release) / "audio").exists()


def test_a_reviewer_hides_dismisses_and_cuts(platform, egodata, tmp_path, with_models):
    face, letter = with_a_face(tmp_path / "a.mp4"), np.s_[100:200, 40:140]
    platform.ingest(tmp_path / "a.mp4", id="k1")
    egodata("privacy", "preview", "k1", tmp_path / "seen")
    (findings,) = json.loads((tmp_path / "seen/k1.findings.json").read_text())
    assert (findings["model"]["name"], findings["settings"]["every"]) == (models.FACES.name, 6)
    assert all(0.5 < box["confidence"] <= 1 and box["left"] > 0.6 for box in findings["boxes"])
    assert len(hidden_on(frames_of(tmp_path / "seen/k1.head.mp4"), face)) == 30
    platform.build(version="before")

    said = egodata("privacy", "hide", "k1", "--during", "0.11:0.5", "--box", "40,100,140,200", "--why", "a letter").err
    egodata("privacy", "dismiss", "k1", "--kind", "marks", "--during", "0.4:0.5", "--why", "gone by then")
    egodata("privacy", "dismiss", "k1", "--box", "400,60,620,360", "--during", "0:0.2", "--why", "a poster")
    egodata("privacy", "cut", "k1", "--during", "0.9:1", "--why", "a door code")

    frames = exported(platform, platform.build(version="after"))
    assert "ego@before has k1 as it was" in said
    assert (hidden_on(frames, letter), hidden_on(frames, face)) == (list(range(3, 12)), list(range(6, 27)))
    events = [each["what"] for each in egodata("show", "k1", "--json").json["history"] if each["event"] == "privacy"]
    assert [each.split()[0] for each in events] == ["hide", "dismiss", "dismiss", "cut"]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (("--box", "0,0,641,10"), "within the clip's 640×480"),
        (("--box", "1,2,nan"), "LEFT,TOP,RIGHT,BOTTOM"),
        (("--during", "2:1"), "START:END"),
        (("--during", "nan:inf"), "START:END"),
        (("--during", "60:61"), "runs from 0.000 s to 1.000 s"),
        (("--camera", "wrist"), "exports head"),
    ],
)
def test_a_mark_that_would_hide_nothing_is_refused(platform, egodata, tmp_path, options, says):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="k1")
    assert says in egodata("privacy", "hide", "k1", *options, "--why", "x", status=2).err


def test_a_sampled_capture_waits_for_a_review_which_records_what_was_watched(platform, egodata, tmp_path, with_models):
    with_a_face(tmp_path / "a.mp4")
    platform.program(privacy={"review_share": 1, "max_hidden_share": 0.01})
    state = platform.ingest(tmp_path / "a.mp4", id="k1")
    assert {c.name for c in state.checks if c.disposition == "quarantine"} == {"human_review", "hidden_share"}
    assert (state.disposition, egodata("show", "k1", "--json").json["eligible"]) == ("accept", False)

    (half,) = egodata("privacy", "review", "k1", "pass", "--watched", "0:0.5", "--by", "Ada", "--json").json
    assert not half["eligible"]
    (passed,) = egodata("privacy", "review", "k1", "pass", "--watched", "0.5:1", "--by", "Bo", "--json").json
    manifest = json.loads((platform.folder(platform.build()) / "manifest.json").read_text())
    assert passed["eligible"]
    assert manifest["captures"][0]["privacy"]["reviews"] == [
        "15 of 30 frames (0 to 0.5 s)",
        "15 of 30 frames (0.5 to 1 s)",
    ]

    (changed,) = egodata("privacy", "dismiss", "k1", "--during", "0:0.2", "--why", "a poster", "--json").json
    assert changed["privacy"] == "needs_review"  # the review was of other pixels


def test_a_review_that_fails_holds_a_capture_that_was_not_in_the_sample(platform, egodata, tmp_path):
    platform.program(privacy={"redact": [], "review_share": 1e-9})
    assert (
        checks_of(platform.ingest(make.video(tmp_path / "a.mp4"), id="k1"), "human_review")[0].disposition == "accept"
    )
    for arguments in (("review", "k1", "fail"), ("hide", "k1", "--why", "all of it")):
        assert not egodata("privacy", *arguments, "--json").json[0]["eligible"]
    assert egodata("privacy", "review", "k1", "pass", "--json").json[0]["eligible"]


@pytest.mark.parametrize(
    ("content", "says"), [(None, "is not a file"), (b"", "neither YuNet"), (b"junk", "does not run")]
)
def test_a_file_that_is_no_face_model_is_unverified_and_never_clean(platform, tmp_path, monkeypatch, content, says):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    monkeypatch.setenv("EGODATA_FACE_MODEL", str(tmp_path / "model.onnx"))
    state = platform.ingest(make.video(tmp_path / "a.mp4"))
    assert [c.disposition for c in state.checks if c.family == "privacy"] == ["unverified"]
    assert (state.disposition, state.privacy.status) == ("accept", "unverified")
    assert says in state.privacy.reason


def test_a_model_that_arrives_later_redacts_and_its_findings_outlive_it(
    platform, egodata, tmp_path, request, monkeypatch
):
    where = with_a_face(tmp_path / "a.mp4", frames=6)
    assert platform.ingest(tmp_path / "a.mp4").privacy.status == "unverified"
    request.getfixturevalue("with_models")
    assert [each["privacy"] for each in egodata("run", "--json").json] == ["redacted"]
    assert egodata("run", "--json").json == []
    monkeypatch.delenv("EGODATA_FACE_MODEL")
    (state,) = egodata("amend", "a", "--set", "task=Wave", "--why", "x", "--json").json
    assert state["privacy"] == "redacted"
    assert len(hidden_on(exported(platform, platform.build()), where)) == 6


def test_centerface_can_be_named_instead(platform, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_FACE_MODEL", str(prerequisites.model(models.CENTERFACE)))
    where = with_a_face(tmp_path / "a.mp4", frames=6)
    state = platform.ingest(tmp_path / "a.mp4")
    assert "centerface.onnx" in checks_of(state, "privacy_detectors")[0].message
    assert len(hidden_on(exported(platform, platform.build()), where)) == 6
