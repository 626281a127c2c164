"""Cameras are matched by their names and by what they see."""

import cv2
import numpy as np
import pytest

from egodata_assets.capture.ingest import discover
from egodata_assets.curation.merging.cameras import map_cameras
from egodata_assets.curation.merging.survey import survey_of_source
from egodata_assets.curation.merging.views import measured_view, view_of
from egodata_assets_tests.merging.arms import demonstrations, picture, scenery


def views(dataset, cameras):
    """`cameras` gives each camera's scenery by a seed. That of a wrist camera is negative."""
    (poses,) = demonstrations(len(dataset), count=1, steps=12)
    for name, seed in cameras.items():
        pictures = [picture(scenery(abs(seed)), pose, seed < 0, (96, 72)) for pose in poses]
        yield measured_view(dataset, name, [np.array([cv2.cvtColor(p, cv2.COLOR_RGB2GRAY) for p in pictures], float)])


def mapped(first, second):
    return map_cameras({view.name: [view] for view in views("first", first)}, list(views("second", second)), {})


@pytest.mark.parametrize(
    ("first", "second", "targets"),
    [
        ({"front": 1, "wrist": -2}, {"phone": -3, "laptop": 4}, ["wrist", "front"]),
        ({"laptop": 1, "phone": -2}, {"laptop": -3, "phone": 4}, ["phone", "laptop"]),
        ({"laptop": 1, "phone": 2}, {"laptop": 2, "phone": 1}, ["phone", "laptop"]),
        ({"front": 1, "top": 2}, {"cam_0": 2, "cam_1": 1}, ["top", "front"]),
        ({"front": 1, "top": 2}, {"overhead": 3, "cam_front": 4}, ["top", "front"]),
        ({"front": 1}, {"front": 3, "handeye": -4}, ["front", "handeye"]),
        ({"front": 1, "wrist": -2}, {"handeye": -3}, ["wrist"]),
    ],
)
def test_cameras_are_matched_without_a_question(first, second, targets):
    mapping = mapped(first, second)

    assert (mapping.questions, mapping.targets) == ([], dict(zip(second, targets, strict=True)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"front": 1, "top": 2}, {"laptop": 3, "phone": 4}),
        ({"front": 1}, {"top": 2}),
        ({"front": 1}, {"phone": -2}),
        ({"front": 1, "wrist": -2}, {"front": -3, "wrist": 4}),
    ],
)
def test_cameras_that_nothing_settles_are_asked_about(first, second):
    mapping = mapped(first, second)

    assert (mapping.targets, len(mapping.questions)) == ({}, len(second))


def test_a_real_camera_with_two_arms_before_it_is_not_taken_for_a_wrist_camera(samples, tmp_path, decode_here):
    arrivals = discover.find(str(samples / "robot/g1_bottle_40"), str(tmp_path)).arrivals

    view = view_of(survey_of_source("g1", arrivals[33:34], tmp_path), "cam_high")

    assert view.changed_share > 0
    assert view.mount != "moving"
