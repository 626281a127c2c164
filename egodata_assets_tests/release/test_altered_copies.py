from dataclasses import replace

import cv2
import numpy as np
import pytest

from egodata_assets.analyzers.fingerprint import Thumbnails
from egodata_assets.capture import ties
from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.curation import duplicates
from egodata_assets.curation.duplicates import find_copies, find_new_copies, index_entry
from egodata_assets_tests import factories as make

FPS = 20


def attempt(seed, frames=50, scene=0):
    """A light and a dark disc that wander over a workstation, by another way for each seed."""
    table = np.random.default_rng(scene).integers(60, 190, (9, 12), np.uint8)
    table = cv2.resize(table, (128, 96), interpolation=cv2.INTER_CUBIC)
    rates, phases = np.random.default_rng(seed).uniform((0.04, 0), (0.12, 7), (2, 2, 2)).transpose(2, 0, 1)
    pictures = [table.copy() for _ in range(frames)]
    for number, picture in enumerate(pictures):
        for centre, level in zip((64, 48) + (30, 22) * np.sin(rates * number + phases), (235, 20), strict=True):
            cv2.circle(picture, (16 * centre).astype(int).tolist(), 16 * 10, level, -1, cv2.LINE_AA, 4)
    return pictures


def crop(pictures):
    return [picture[4:72, 34:124] for picture in pictures]


def fingerprints(pictures):
    maker, times_s = Thumbnails(), np.arange(len(pictures)) / FPS
    thumbnails = [maker.of(picture, picture, at_s) for picture, at_s in zip(pictures, times_s, strict=True)]
    return Fingerprints.from_thumbnails(times_s, thumbnails)


def pairs(**prints):
    return {copy.captures: copy.evidence for copy in find_copies(list(prints), prints.__getitem__).copies}


@pytest.mark.parametrize("order", [("original", "copy"), ("copy", "original")])
def test_a_faster_crop_is_found_whichever_came_first_and_other_attempts_are_not(order):
    videos = {"original": attempt(0, 80), "copy": crop(attempt(0, 80)[10::2])}
    videos = {f"other {seed}": attempt(seed) for seed in (1, 2, 3)} | {name: videos[name] for name in order}
    prints = {name: fingerprints(pictures) for name, pictures in videos.items()}

    (copy,) = find_new_copies(1, {name: index_entry(prints[name]) for name in prints}, prints.__getitem__).copies

    assert copy.captures == order
    assert copy.evidence.endswith("of the same pictures, cropped, 2.0 times as fast")


def test_attempts_that_start_alike_and_then_part_are_no_copies():
    whole = attempt(0, 70)

    assert pairs(a=fingerprints(whole), b=fingerprints(whole[:35] + whole[35:0:-1])) == {}


def test_a_still_scene_is_told_from_the_same_scene_with_one_thing_moved():
    scene = attempt(0, 1)[0]
    moved = scene.copy()
    moved[56:62, 84:90] = 250

    found = pairs(a=fingerprints([scene] * 20), moved=fingerprints([moved] * 20), b=fingerprints(crop([scene] * 20)))

    assert found == {("a", "b"): "the same still picture, cropped"}


def test_an_idle_camera_does_not_link_the_attempts_that_it_stands_beside():
    idle = (fingerprints(attempt(9, 1, scene=9) * 50),)

    assert (
        pairs(a=replace(fingerprints(attempt(0)), others=idle), b=replace(fingerprints(attempt(1)), others=idle)) == {}
    )


def test_fingerprints_without_larger_thumbnails_match_old_ones_and_new_ones():
    old = [replace(fingerprints(attempt(seed)[5:]), fine=None, details=None) for seed in (0, 0, 1)]

    assert pairs(a=old[0], b=old[1], c=old[2], new=fingerprints(attempt(1))).keys() == {("a", "b"), ("c", "new")}


def video(path, pictures):
    frames = [np.dstack([picture] * 3) for picture in pictures]
    return make.video(path, len(frames), FPS, size=pictures[0].shape[::-1], draw=frames.__getitem__)


def test_a_crop_of_a_side_camera_is_found(egodata, platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48, "all_cameras": True})
    streams = {"head": "take.mp4", "side": {"path": "side.mp4", "clock": "head"}}
    folder = make.capture_folder(tmp_path / "rig", {"streams": streams}, frames=8)
    video(folder / "take.mp4", attempt(5, 40, scene=5))
    video(folder / "side.mp4", attempt(0, 40))
    platform.ingest(folder, id="rig")
    platform.ingest(video(tmp_path / "copy.mp4", crop(attempt(0, 40))), id="copy")

    (pair,) = egodata("duplicates", "--json").json["pairs"]

    assert pair["captures"] == ["copy", "rig"]
    assert pair["evidence"].endswith("cropped, in another camera")


@pytest.mark.usefixtures("without_runs")
@pytest.mark.parametrize("stored_by", ["duplicate_index.MAX_DIRECT_SEARCH", "duplicate_cache._LEAST_WORTH_KEEPING"])
def test_a_withdrawal_reaches_a_montage_and_not_its_other_source(egodata, platform, tmp_path, monkeypatch, stored_by):
    monkeypatch.setattr(f"egodata_assets.curation.{stored_by}", 0)
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48})
    videos = {"a": attempt(0), "b": attempt(1), "montage": attempt(0)[10:40] + attempt(1)}
    for name, pictures in videos.items():
        platform.ingest(video(tmp_path / f"{name}.mp4", pictures), id=name, contributor=f"who-{name}")
    linked = [pair["captures"] for pair in egodata("duplicates", "--json").json["pairs"]]
    assert linked == [["a", "montage"], ["b", "montage"]]
    monkeypatch.setattr(duplicates, "index_entry", lambda *_, **__: pytest.fail("it searched again"))

    egodata("rights", "withdraw", "--contributor", "who-a", "all", "--why", "asked")

    assert [name for name in videos if egodata("show", name, "--json").json["eligible"]] == ["b"]


@pytest.mark.usefixtures("without_runs")
def test_a_withdrawal_takes_no_right_from_a_video_that_only_has_the_same_title(egodata, platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48})
    for seed, name in enumerate("ab"):
        pictures = attempt(7, 30, scene=7) + attempt(seed, scene=seed)
        platform.ingest(video(tmp_path / f"{name}.mp4", pictures), id=name, contributor=f"who-{name}")

    egodata("rights", "withdraw", "--contributor", "who-a", "all", "--why", "asked")

    (tie,) = ties.ties_in_force(ties.history(platform.lake, "b"))
    assert (tie.evidence, tie.is_certain) == ("the same shot", False)
