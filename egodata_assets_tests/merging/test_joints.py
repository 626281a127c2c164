"""Joints are mapped where the evidence settles it, and sources are refused only where they really disagree."""

import json

import numpy as np
import polars as pl
import pytest

from egodata_assets.curation.merging.answers import Answer
from egodata_assets.curation.merging.disagreements import Comparison, unlike_commands
from egodata_assets.curation.merging.features import FeatureMapper
from egodata_assets_tests.merging.arms import MODEL, MOTORS, NEW, OLD, REACH, TO_RADIANS, demonstrations, joints

FIRST, SECOND = joints("first", demonstrations(1, idle=25)), demonstrations(2)
ARM, SAME = np.arange(6) < 5, range(6)
MIRRORED_ELBOW = np.array([1, 1, -1, 1, 1, 1])


def mapped(episodes, names=NEW, answers=(), reference=FIRST, **options):
    return FeatureMapper(reference, joints("second", episodes, names, **options), answers).mapping()


def changed(scale=1, offset=0, order=SAME):
    return [(rows * scale + offset)[:, list(order)] for rows in SECOND]


@pytest.mark.parametrize(
    ("names", "scale", "offset", "order"),
    [
        (OLD, 1, 0, SAME),
        (MODEL, TO_RADIANS, 0, SAME),
        (MODEL, np.pi / 180, 0, SAME),
        (NEW, np.where(ARM, np.pi / 180, 0.01), 0, SAME),
        (NEW, np.where(ARM, 1, 0.01), 0, SAME),
        (NEW, np.where(ARM, 4096 / 360, 1), 2048 * ARM, SAME),
        (NEW, MIRRORED_ELBOW, 0, SAME),
        (NEW[::-1], 1, 0, SAME[::-1]),
        (MOTORS, TO_RADIANS, 0, SAME),
        (MOTORS, TO_RADIANS, 0, [2, 1, 0, 4, 3, 5]),
    ],
)
def test_what_the_evidence_settles_is_converted_back_without_a_question(names, scale, offset, order):
    mapping = mapped(changed(scale, offset, order), names)

    assert mapping.questions == []
    np.testing.assert_allclose(mapping.mapped.rows, np.concatenate(SECOND), atol=1e-3)


def test_normalised_joints_become_degrees_by_the_travel_that_their_steps_show():
    travels = np.array([2550, 2300, 2210, 2290, 3840, 1480])  # in ticks; the formulas are those of LeRobot's MotorsBus
    ticks = [[(rows * 4095 / 360).round() for rows in demonstrations(seed, steps=400)] for seed in (1, 2)]
    in_degrees = [[np.where(ARM, rows * 360 / 4095, rows / 10) for rows in side] for side in ticks]
    normalised = [np.where(ARM, rows * 200 / travels, rows / 10) for rows in ticks[1]]

    mapping = mapped(normalised, reference=joints("first", in_degrees[0]))

    assert mapping.questions == []
    np.testing.assert_allclose(mapping.mapped.rows, np.concatenate(in_degrees[1]), atol=0.01)


@pytest.mark.parametrize(
    ("names", "scale", "offset", "order"),
    [
        (OLD, [1, -1, 1, 1, 1, 1], [0, 90, 90, 0, 0, 0], SAME),  # LeRobot's calibration before its redesign
        (NEW, 1, [0, 0, 0, 90, 0, 0], SAME),
        (NEW, 1, 0, [0, 2, 1, 3, 4, 5]),
        (NEW, [1, 1, 1, 1, 1, -1], [0, 0, 0, 0, 0, 100], SAME),
    ],
)
def test_what_is_unclear_is_asked_and_the_first_choice_undoes_it(names, scale, offset, order):
    episodes = changed(np.array(scale), np.array(offset), order)
    questions = mapped(episodes, names).questions

    answered = mapped(episodes, names, [answer for question in questions for answer in question.choices[0].answers])

    assert questions
    assert answered.questions == []
    np.testing.assert_allclose(answered.mapped.rows, np.concatenate(SECOND), atol=1e-3)


def test_a_gripper_that_may_be_in_radians_or_a_fraction_is_asked_about():
    episodes = changed(np.where(ARM, np.pi / 180, 0.0132))

    (question,) = mapped(episodes).questions
    answered = mapped(episodes, answers=[Answer("unit", "second", "fraction", "gripper")])

    assert "gripper" in question.text
    assert (answered.scale[5], answered.questions) == (100, [])


def test_unnamed_joints_that_move_alike_are_not_taken_by_their_place():
    first, second = (list(np.random.default_rng(seed).normal(0, 20, (4, 50, 6))) for seed in (1, 2))

    (question,) = mapped(second, MOTORS, reference=joints("first", first)).questions

    assert question.choices[0].flags == f"--order second={','.join(MOTORS)}"


@pytest.mark.parametrize(
    ("kind", "scale", "order"),
    [
        ("scale", TO_RADIANS, SAME),
        ("scale", np.where(ARM, 1, 0.01), SAME),
        ("scale", 2, SAME),
        ("sign", MIRRORED_ELBOW, SAME),
        ("order", 1, [0, 2, 1, 3, 4, 5]),
    ],
)
def test_sources_that_disagree_are_found(kind, scale, order):
    found = Comparison(FIRST, joints("second", changed(scale, 0, order))).disagreements()

    assert {disagreement.kind for disagreement in found} == {kind}


@pytest.mark.parametrize("reach", [REACH * [-1, 1, 1, 1, -1, 1], [-70, -60, 60, 95, 40, 3], [2, -90, 85, 68, -7, 80]])
def test_another_task_in_another_part_of_the_workspace_is_no_disagreement(reach):
    episodes = demonstrations(3, reach=np.array(reach))

    assert Comparison(FIRST, joints("second", episodes, task="Open the drawer")).disagreements() == []
    assert mapped(episodes, task="Open the drawer").questions == []


def test_increments_beside_targets_are_found():
    increments = joints("second", [np.gradient(rows, axis=0) for rows in SECOND])

    assert unlike_commands((FIRST, FIRST), (increments, joints("second", SECOND))).kind == "meaning"
    assert unlike_commands((FIRST, FIRST), (joints("second", SECOND),) * 2) is None


@pytest.mark.parametrize(("first", "second"), [(slice(20), slice(20, 40)), (slice(3), slice(36, 40))])
def test_parts_of_the_real_g1_set_agree_until_one_is_converted(samples, first, second):
    files = sorted((samples / "robot/g1_bottle_40/data").rglob("*.parquet"))
    episodes = [np.array(pl.read_parquet(file)["observation.state"].to_list()) for file in files]
    (names,) = json.loads((samples / "robot/g1_bottle_40/meta/info.json").read_text())["features"]["action"]["names"]
    reference, scale = joints("first", episodes[first], names), np.where(np.arange(26) < 14, 180 / np.pi, 1)
    in_degrees = [rows * scale for rows in episodes[second]]

    assert Comparison(reference, joints("second", episodes[second], names)).disagreements() == []
    assert Comparison(reference, joints("second", in_degrees, names)).disagreements()[0].joints == tuple(range(14))
    mapping = mapped(in_degrees, names, reference=reference)
    assert mapping.questions == []
    np.testing.assert_allclose(mapping.scale, 1 / scale)
