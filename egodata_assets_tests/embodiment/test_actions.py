"""Every conversion of an action comes back as it was."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from egodata_assets.core.robots import solver
from egodata_assets.core.robots.actions import as_poses, as_rows, to_absolute, to_relative
from egodata_assets.core.robots.model import load_robot
from egodata_assets_tests.embodiment import planted

SEEDS, REFERENCES = st.integers(0, 10**6), st.sampled_from(["current_state", "previous_target", "chunk_start"])
CONVENTIONS = [
    "quaternion_wxyz",
    "quaternion_xyzw",
    "axis_angle",
    "rot6d",
    "matrix",
    "euler_intrinsic_zyx",
    "euler_extrinsic_xyz",
]


def poses(chance, count):
    return np.array([planted.matrix(Rotation.random(rng=chance), chance.normal(size=3)) for _ in range(count)])


@given(SEEDS, REFERENCES, st.integers(1, 12))
def test_relative_joints_come_back(seed, reference, count):
    targets, states = np.random.default_rng(seed).normal(size=(2, count, 6))
    assert np.allclose(to_absolute(to_relative(targets, states, reference), states, reference), targets)


@given(SEEDS, REFERENCES, st.sampled_from(CONVENTIONS), st.integers(1, 8))
def test_relative_poses_come_back_through_every_way_of_writing_a_rotation(seed, reference, convention, count):
    chance = np.random.default_rng(seed)
    targets, states = poses(chance, count), poses(chance, count)
    written = as_rows(to_relative(targets, states, reference), convention)
    assert np.allclose(to_absolute(as_poses(written, convention), states, reference), targets, atol=1e-6)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [("current_state", [9, 18, 26]), ("previous_target", [9, 10, 10]), ("chunk_start", [9, 19, 29])],
)
def test_each_reference_is_the_one_that_it_names(reference, expected):
    assert (
        to_relative(np.array([[10.0], [20], [30]]), np.array([[1.0], [2], [4]]), reference).ravel().tolist() == expected
    )


def test_rotations_are_composed_and_never_subtracted():
    def turned(axes, *degrees):
        return planted.matrix(Rotation.from_euler(axes, degrees, degrees=True), [0, 0, 0])[None]

    over_the_seam = to_relative(turned("ZX", -170, 0), turned("ZX", 170, 0), "current_state")
    on_its_own_axis = to_relative(turned("ZX", 90, 30), turned("ZX", 90, 0), "current_state")
    assert np.degrees(as_rows(over_the_seam, "axis_angle")[0, 3:]) == pytest.approx([0, 0, 20])
    assert np.degrees(as_rows(on_its_own_axis, "axis_angle")[0, 3:]) == pytest.approx([30, 0, 0], abs=1e-9)


@pytest.mark.parametrize("name", planted.ARMS)
@settings(max_examples=25)
@given(SEEDS)
def test_joints_and_tool_poses_convert_both_ways(name, seed):
    robot, chance = load_robot(name), np.random.default_rng(seed)
    drift = np.cumsum(chance.normal(0, 0.03, (4, len(robot.home))), axis=0)
    values = (robot.home + chance.uniform(-0.5, 0.5, len(robot.home)) + drift).clip(
        *(robot.ranges + np.array([0.01, -0.01])).T
    )
    tools = robot.poses_of(values)
    assert np.allclose(tools, [planted.link_pose(name, planted.ARMS[name].tool, each) for each in values], atol=1e-6)
    solved = solver.follow(robot, tools, 1e-4, 1e-3).values
    assert np.allclose(robot.poses_of(solved), tools, atol=1e-3)
    if name == "so101":  # with seven joints, many give one pose
        assert np.allclose(solved[:, :-1], values[:, :-1], atol=0.02)
