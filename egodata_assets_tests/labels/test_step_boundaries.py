"""Where steps are cut, on motion whose strokes are known."""

import numpy as np
import pytest

from egodata_assets.labels.steps.boundaries import divide
from egodata_assets.labels.steps.motion import Motion

RATE_HZ = 30


def eased(*keyframes):
    """Positions that ease from each (second, value) to the next."""
    times_s, values = np.array(keyframes, float).T
    place = np.interp(np.arange(times_s[-1] * RATE_HZ) / RATE_HZ, times_s, range(len(times_s)))
    return np.interp(place // 1 + (1 - np.cos(np.pi * (place % 1))) / 2, range(len(values)), values)


def steps_of(motion, **options):
    return divide(motion.movers, motion.grasps, RATE_HZ, 2, **options)


def robot(direction=None, **columns):
    motion = Motion(RATE_HZ)
    motion.add_joints(list(columns), np.column_stack(list(columns.values())), direction)
    return motion


def starts_s(spans):
    return pytest.approx([span.first / RATE_HZ for span in spans], abs=0.15)


ARM, GRIPPER = eased((0, 0), (1, 1), (1.6, 1), (2.6, 0), (4, 2)), eased((0, 1), (1, 1), (1.6, 0), (4, 0))


@pytest.mark.parametrize(("arm_unit", "gripper_unit"), [(1, 0.05), (57, 1), (0.3, 1000)])
def test_a_pick_is_cut_at_its_grasp_and_its_turn_in_any_units(arm_unit, gripper_unit):
    noise = np.random.default_rng(0).normal(0, 0.001, (3, len(ARM)))
    columns = {"elbow": (ARM + noise[0]) * arm_unit, "idle": noise[1], "gripper": (GRIPPER + noise[2]) * gripper_unit}
    spans = steps_of(robot("open_high", **columns))
    assert starts_s(spans) == [0, 1, 1.6, 2.6]
    assert [span.words for span in spans] == ["move the arm", "close the gripper", "move the arm", "move the arm"]


def test_a_gripper_whose_direction_is_not_stated_is_not_said_to_close():
    assert steps_of(robot(elbow=ARM, right_gripper=GRIPPER))[1].words == "move the right gripper"


def test_an_angle_that_wraps_makes_no_step():
    yaw = (eased((0, 2), (2, 4.2), (4, 2)) + np.pi) % (2 * np.pi) - np.pi
    assert starts_s(steps_of(robot(yaw=yaw))) == [0, 2]


def test_a_long_rest_belongs_to_no_step():
    first, second = steps_of(robot(elbow=eased((0, 0), (1, 1), (61, 1), (62, 0))))
    assert [first.end / RATE_HZ, second.first / RATE_HZ] == pytest.approx([1, 61], abs=0.15)


def test_a_hand_that_stays_in_place_may_be_at_work():
    motion, wrist = Motion(RATE_HZ), eased((0, 0), (1, 4), (6, 4), (7, 0))
    motion.add_hand("right", wrist[:, None], np.full(len(wrist), 1.5))
    assert steps_of(motion)[1].words == "keep the hands in place"


def test_noise_alone_has_no_steps():
    noise = np.random.default_rng(0).normal(size=(2, 300))
    motion = robot(elbow=noise[0])
    motion.add_picture(2 + noise[1] / 10)
    assert steps_of(motion) == []


def test_no_step_is_shorter_than_asked():
    assert starts_s(steps_of(robot(elbow=ARM, gripper=GRIPPER), min_step_s=1.2)) == [0, 1.6]


def test_a_hand_leads_where_it_is_seen_and_the_picture_elsewhere():
    wrist = eased((0, 0), (1.5, 4), (2.5, 4), (4, 0), (8, 0))[:, None]
    opening, motion = eased((0, 1.9), (1.5, 1.9), (2.5, 1.1), (8, 1.1)), Motion(RATE_HZ)
    wrist[4 * RATE_HZ :] = opening[4 * RATE_HZ :] = np.nan
    motion.add_hand("left", wrist, opening)
    motion.add_picture(np.abs(np.gradient(eased((0, 0), (4, 400), (6, 200), (8, 400)))))
    spans = steps_of(motion)
    assert starts_s(spans) == [0, 1.5, 2.5, 4, 6]
    assert [(span.source, span.words) for span in spans[1::2]] == [("hands", "close the left hand"), ("picture", "")]
