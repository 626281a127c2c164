"""The joints and inverse kinematics of the arm in `arm.xml`."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MODEL = Path(__file__).with_name("arm.xml")
JOINTS = {"base": "rad", "shoulder": "rad", "elbow": "rad", "wrist_pitch": "rad", "wrist_roll": "rad", "gripper": "m"}
FINGERS = ("left_finger", "right_finger")
OPEN_M = 0.05
_SHOULDER_HEIGHT_M, _LINK_M, _WRIST_TO_GRASP_M = 0.14, 0.22, 0.11

type Command = NDArray[np.float32]  # a target for each of JOINTS


class Hand(NamedTuple):
    """The gripper's pose and opening. The position is midway between the fingertips, which point down."""

    x_m: float
    y_m: float
    z_m: float
    yaw_rad: float
    opening_m: float


def command_for(hand: Hand) -> Command:
    """Return the elbow-up joint targets for a hand pose. The arm stretches towards a point that is out of reach."""
    out_m, up_m = math.hypot(hand.x_m, hand.y_m), hand.z_m + _WRIST_TO_GRASP_M - _SHOULDER_HEIGHT_M
    bend = math.acos(min(math.hypot(out_m, up_m) / (2 * _LINK_M), 1))
    base, shoulder, elbow = math.atan2(hand.y_m, hand.x_m), -math.atan2(up_m, out_m) - bend, 2 * bend
    return np.array([base, shoulder, elbow, -shoulder - elbow, hand.yaw_rad - base, hand.opening_m], np.float32)
