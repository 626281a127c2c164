"""The estimator on real hands. An Aria's own tracking says where they are."""

from itertools import islice

import av
import cv2
import numpy as np
import pytest

from benchmarks.hands import aria
from benchmarks.hands.estimators import analyze, cameras_in, ours
from egodata_assets.analyzers.hands import analyzer, networks
from egodata_assets.core.models.builtin import HAND_LANDMARKS
from egodata_assets.core.records.streams import Picture
from egodata_assets_tests import models, prerequisites

WIDTH, HEIGHT, PAN_PX = 672, 504, 2
WRIST, MIDDLE_TIP = 0, 12


@pytest.fixture(autouse=True)
def hand_models(home, monkeypatch):
    prerequisites.model(models.SHARED / HAND_LANDMARKS.source.name)
    monkeypatch.setenv("EGODATA_MODELS", str(models.SHARED))


@pytest.fixture(scope="module")
def recording(samples):
    path = samples / "aria/gen2_hands.vrs"
    return {footage.label: footage for footage in cameras_in(path)}, aria.true_hands(path)


@pytest.fixture(scope="module")
def scene(recording):
    """One picture with both hands, and the device's wrist and middle fingertip for each."""
    cameras, truths = recording
    (picture,) = cameras["camera-rgb"].upright((WIDTH, HEIGHT), [2])
    return picture, {truth.side: truth.pixels[[0, 11]] / 3 for truth in truths["camera-rgb"][2]}


def panning(picture, count):
    return [np.roll(picture, -PAN_PX * index, axis=1) for index in range(count)]


def estimate(pictures, is_fixed=False, **stored):
    height, width = pictures[0].shape[:2]
    picture = Picture(width=width, height=height, codec="raw", pixel_format="rgb24", full_range=True, **stored)
    frames = (av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24") for pixels in pictures)
    result = analyze(frames, picture, np.arange(len(pictures)) / 30, is_fixed)
    return [{hand.side: hand for hand in hands} for hands in result.frames]


def assert_at(hands, places, scale=1):
    assert hands.keys() == places.keys()
    for side, place in places.items():
        np.testing.assert_allclose(hands[side].pixels[[WRIST, MIDDLE_TIP]] / scale, place, atol=20)


def test_an_arias_hands_are_found_in_its_colour_and_grey_fisheye_cameras(recording):
    (cameras, truths), tally = recording, aria.Tally()
    for label, true_hands in truths.items():
        tally.add(true_hands, ours(cameras[label]).frames)

    assert (tally.in_view, tally.false) == (40, 0)
    assert tally.right_side == len(tally.aligned_mm) >= 30
    assert np.mean(tally.aligned_mm) < 12
    assert np.mean(tally.unscaled_mm) < 13


def test_a_hand_is_in_every_frame_that_shows_it_and_in_no_other(scene):
    picture, places = scene
    pictures, hidden = panning(picture, 30), {7, 12, 17, 18, 19, 20}  # a lone frame of each parity, and a stretch
    for index in hidden:
        pictures[index][:, 460:] = pictures[index][:, :212]

    for index, hands in enumerate(estimate(pictures)):
        sides = ["left"] if index in hidden else ["left", "right"]
        assert_at(hands, {side: places[side] - (PAN_PX * index, 0) for side in sides})


def test_a_hand_is_followed_back_from_where_it_was_first_detected(scene, monkeypatch):
    picture, places = scene
    palms, searches = networks.HandNetworks.palms, iter(range(100))
    monkeypatch.setattr(networks.HandNetworks, "palms", lambda *given: palms(*given) if next(searches) > 14 else [])

    assert_at(estimate(panning(picture, 24))[0], places)


def test_the_points_are_in_the_upright_picture_however_it_is_stored(scene):
    picture, places = scene
    large = np.rot90(cv2.resize(picture, None, fx=5, fy=5))

    assert_at(estimate([large] * 4, turn_cw_deg=90)[0], places, scale=5)


def test_hands_are_found_in_a_portrait_picture(scene):
    picture, places = scene
    portrait = np.pad(picture[:, 272:], ((208, 0), (0, 0), (0, 0)), mode="edge")

    assert_at(estimate([portrait] * 6)[0], {side: np.add(place, (-272, 208)) for side, place in places.items()})


def test_the_joints_point_the_way_that_the_pixels_do(scene):
    hands = estimate([scene[0]] * 4)[0]

    assert len(hands) == 2
    for hand in hands.values():
        in_metres, in_pixels = hand.joints_m[MIDDLE_TIP, :2], hand.pixels[MIDDLE_TIP] - hand.pixels[WRIST]
        assert not hand.joints_m[WRIST].any()
        assert in_metres @ in_pixels > 0.98 * np.linalg.norm(in_metres) * np.linalg.norm(in_pixels)


def test_hands_that_reach_in_from_the_top_count_only_for_a_fixed_camera(scene):
    opposite = [scene[0][::-1, ::-1]] * 8

    assert not any(estimate(opposite))
    assert all(estimate(opposite, is_fixed=True))


def test_a_hand_beside_a_face_is_that_persons(scene, samples):
    with av.open(samples / "phone/face_bt601.mov") as container:
        face = next(container.decode(video=0)).to_ndarray(format="rgb24")
    waving = scene[0].copy()
    waving[120:334, 330:490] = cv2.resize(face, None, fx=0.5, fy=0.5)[:, 90:250]

    assert not any(estimate([waving] * 6))
    assert all(estimate([waving] * 6, is_fixed=True))


def test_the_hands_of_a_neighbour_at_the_table_are_not_the_wearers(samples):
    (footage,) = cameras_in(samples / "headworn/faces.mp4")  # the neighbour's are in the left third of its 2,560 pixels

    frames = ours(footage).frames

    assert min(hand.pixels[WRIST, 0] for hands in frames for hand in hands) > 900
    assert "right" in {hand.side for hand in frames[-1]}


def test_a_robots_hands_are_not_hands(samples):
    with av.open(next(samples.glob("robot/g1_bottle_40/videos/*/*/episode_000000.mp4"))) as container:
        pictures = [frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 60, 120, 2)]

    assert not any(estimate(pictures))


def test_rows_that_are_written_while_the_take_goes_on_are_the_same(scene, monkeypatch):
    pictures = panning(scene[0], 14)
    at_the_end = estimate(pictures)
    monkeypatch.setattr(analyzer, "_HELD_FRAMES", 6)

    for early, late in zip(estimate(pictures), at_the_end, strict=True):
        assert early.keys() == late.keys() == {"left", "right"}
        np.testing.assert_array_equal(early["left"].pixels, late["left"].pixels)


@pytest.mark.parametrize("shape", [(2, 2, 3), (4, 900, 3)])
def test_a_picture_too_small_for_a_hand_has_an_empty_row_for_each_frame(shape):
    assert estimate([np.zeros(shape, np.uint8)] * 2) == [{}, {}]
