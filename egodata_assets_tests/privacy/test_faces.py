"""Faces that are hard to hide with YuNet, and footage that has none, read from exported pixels."""

from collections import Counter
from itertools import islice

import cv2
import numpy as np
import pytest

from benchmarks import redaction as bench
from benchmarks.redaction import frames_of, painted
from benchmarks.sync import checks_of
from egodata_assets.analyzers.detectors import box_tracker
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.test_redaction import exported

pytestmark = pytest.mark.usefixtures("samples", "with_models", "without_runs")


def wall(width, height):
    """Brown, with a pattern by which a pan can be measured."""
    blotches = np.random.default_rng(0).uniform(-25, 25, (height // 16, width // 16))
    return (cv2.resize(blotches, (width, height))[..., None] + (150, 100, 60)).astype(np.uint8)


def with_face(picture, width, centre, head=2):
    picture = picture.copy()
    visitor = bench.Visitor(bench.heads()[head], width, 0, 1, {})
    visitor.paint(picture, np.array(centre, float))
    return picture, (np.array(centre, float), visitor.size)


def shown_on(frames, faces):
    """The frames on which a face is not hidden."""
    tallies = (bench.score([face], painted(frame), painted(frame)) for frame, face in zip(frames, faces, strict=True))
    return [number for number, tally in enumerate(tallies) if tally["hidden"] < tally["faces"]]


def previewed(egodata, source, folder):
    (state,) = egodata("ingest", source, "--allow", "all", "--set", "id=k1", "--json").json
    assert state["privacy"] == "redacted"
    egodata("privacy", "preview", "k1", folder)
    return list(frames_of(folder / "k1.head.mp4"))


def test_a_face_of_1000_pixels_is_wholly_hidden_in_a_1080p_export(platform, egodata, tmp_path):
    platform.program(export={"width": 1920, "height": 1080})
    pictures, faces = zip(*(with_face(wall(1920, 1080), 1000, (900 + 9 * n, 540), 3) for n in range(2)), strict=True)
    make.video(tmp_path / "a.mp4", 2, size=(1920, 1080), draw=pictures.__getitem__)
    assert shown_on(previewed(egodata, tmp_path / "a.mp4", tmp_path / "seen"), faces) == []


def test_brickwork_that_looks_a_little_like_a_face_is_hardly_hidden(egodata, samples, tmp_path):
    footage = frames_of(samples / "headworn/neon/scene.mp4", (1280, 960))
    pictures = [frame[480:, :640].copy() for frame in islice(footage, 30)]
    make.video(tmp_path / "a.mp4", 30, size=(640, 480), draw=pictures.__getitem__)
    frames = previewed(egodata, tmp_path / "a.mp4", tmp_path / "seen")
    assert np.mean([(painted(a) & ~painted(b)).mean() for a, b in zip(frames, pictures, strict=True)]) < 0.02


def test_a_face_stays_hidden_when_a_fast_pan_comes_back_over_it_as_a_smear(platform, tmp_path):
    world, (centre, size) = with_face(wall(1600, 480), 26, (720, 200))
    lefts = [400] * 4 + [500, 600, 700, 800, 900] + list(range(901, 917)) + list(range(800, -1, -100)) + [0] * 2

    def draw(number):
        is_moving = number and abs(lefts[number] - lefts[number - 1]) > 1
        return cv2.blur(world[:, lefts[number] : lefts[number] + 640], (41 if is_moving else 1, 1))

    platform.ingest(make.video(tmp_path / "a.mp4", len(lefts), size=(640, 480), draw=draw))
    faces = [(centre - (left, 0), size) for left in lefts]
    assert shown_on(exported(platform, platform.build()), faces) == []


def test_a_face_is_hidden_for_its_one_frame_though_something_else_changes_more(platform, tmp_path):
    plain = wall(640, 480)
    picture, face = with_face(plain, 40, (520, 120))

    def draw(number):
        frame = (picture if number == 3 else plain).copy()
        frame[300:400, 40:140] = 255 * (number % 2)
        return frame

    state = platform.ingest(make.video(tmp_path / "a.mp4", 7, size=(640, 480), draw=draw))
    assert "finds no faces" in checks_of(state, "redaction_holds")[0].message
    assert shown_on(exported(platform, platform.build())[3:4], [face]) == []


def test_a_doubtful_speck_that_only_the_recheck_finds_is_hidden_and_holds_nothing(
    platform, tmp_path, monkeypatch, decode_here
):
    monkeypatch.setattr(box_tracker, "_CHANGED_LEVELS", 256)  # so that the first pass skips the frame
    plain = wall(640, 480)
    picture, face = with_face(plain, 14, (520, 120))

    state = platform.ingest(
        make.video(tmp_path / "a.mp4", 3, size=(640, 480), draw=[plain, picture, plain].__getitem__)
    )
    assert "is hidden too" in checks_of(state, "redaction_holds")[0].message
    assert shown_on(exported(platform, platform.build())[1:2], [face]) == []


@pytest.mark.parametrize(("hidden", "wrong", "missed"), [(995, 4, 0), (994, 4, 1), (995, 4.1, 1)])
def test_the_benchmark_fails_on_either_target(hidden, wrong, missed):
    tallies = {"walking": Counter(faces=1000, hidden=hidden, frames=900), "brief": Counter(frames=100, wrong=wrong)}
    assert len(bench.shortfalls(tallies)) == missed
