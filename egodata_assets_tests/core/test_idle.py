"""Idle starts and ends, on real episodes and made-up ones whose rests were put there."""

import numpy as np
import polars as pl
import pytest

from egodata_assets.core.idle import active_steps, moving_span, still_frames, still_steps

RATE = 30


def held(values, before, after=0):
    return np.pad(values, ((before, after), (0, 0)), "edge")


def reach(steps=120, columns=6):
    """Joints that each move smoothly by about one radian."""
    return 0.3 + np.outer((1 - np.cos(np.linspace(0, np.pi, steps))) / 2, np.linspace(0.8, 1.3, columns))


def nothing(like):
    return np.empty((len(like), 0))


@pytest.fixture
def g1(samples):
    tables = map(pl.read_parquet, sorted((samples / "robot/g1_bottle_40/data").glob("*/*.parquet")))
    return [[np.array(table[key].to_list()) for key in ("observation.state", "action")] for table in tables]


@pytest.mark.parametrize("noise", [0, 0.002, 0.01])
def test_a_rest_put_around_real_episodes_is_found_and_their_motion_is_kept(g1, noise):
    random, found = np.random.default_rng(0), 0
    for state, action in g1:
        padded = [held(values, 141, 90) for values in (state, action)]
        kept = active_steps(*(values + random.normal(0, noise, values.shape) for values in padded), RATE)

        assert np.abs(state[: max(kept.start - 141, 1), 7:14] - state[0, 7:14]).max() < 0.03  # radians, of the arm
        assert np.abs(state[min(kept.stop - 141, len(state) - 1) :, 7:14] - state[-1, 7:14]).max() < 0.03
        found += kept.start >= 141 - 15 and kept.stop <= 141 + len(state) + 30
    assert found >= 38


def test_a_real_hand_that_jitters_while_the_arm_rests_is_idle(g1):
    found = 0
    for state, action in g1:
        padded = [held(values, 141) for values in (state, action)]
        for values, real in zip(padded, (state, action), strict=True):  # the left side rests throughout
            values[:141, :7], values[:141, 14:20] = real[140::-1, :7], real[140::-1, 14:20]
        found += active_steps(*padded, RATE).start >= 141 - 15
    assert found >= 38


@pytest.mark.parametrize("unit", [1e-3, 57.3, 4096])
def test_units_do_not_matter(g1, unit):
    state, action = (held(values, 60, 60) for values in g1[0])
    assert active_steps(state * unit, action * unit, RATE) == active_steps(state, action, RATE)


@pytest.mark.parametrize("has_state", [True, False])
@pytest.mark.parametrize("kind", ["absolute", "delta", "velocity"])
def test_every_kind_of_action_rests_at_the_same_steps(kind, has_state):
    state = held(np.outer(np.linspace(0, 1, 120), [1, -0.5, 0.7]) + 0.4, 60, 60)
    delta = np.diff(state, axis=0, append=state[-1:])
    action = {"absolute": state, "delta": delta, "velocity": delta * RATE}[kind]

    span = moving_span(state if has_state else nothing(state), action, RATE)

    assert 54 <= span.start <= 60
    assert 180 <= span.stop <= 186


def test_a_steady_speed_with_no_state_is_motion():
    action = np.vstack([np.tile([0.5, -0.2, 0.1], (90, 1)), np.zeros((60, 3))])
    assert active_steps(nothing(action), action, RATE).start == 0


@pytest.mark.parametrize("noise", [0, 0.001])
def test_a_slow_start_is_kept(noise):
    creep = np.outer(np.linspace(0, 0.08, 120), np.ones(6))
    state = held(np.vstack([creep + 0.3, reach() + 0.08]), 90)
    state += np.random.default_rng(0).normal(0, noise, state.shape)
    assert 60 <= active_steps(state, state, RATE).start <= 90


@pytest.mark.parametrize(("unit", "opening"), [(1, 0.04), (57.3, 1), (1, 255), (0.2, 100)])
def test_a_gripper_that_alone_closes_or_opens_is_motion(unit, opening):
    arm = held(reach(), 150, 150) * unit
    gripper = opening * np.interp(np.arange(len(arm)), [60, 70, 350, 360], [1, 0, 0, 1])
    state = np.column_stack([arm, gripper])

    kept = active_steps(state, nothing(state), RATE)

    assert 45 <= kept.start <= 60
    assert 360 <= kept.stop <= 385


def test_a_release_that_is_commanded_on_the_last_step_is_kept():
    state = held(reach(), 0, 90)
    action = np.column_stack([state, np.arange(len(state)) == len(state) - 1])
    assert active_steps(state, action, RATE).stop == len(state)


def test_an_arm_in_small_units_moves_beside_larger_ones():
    metres, degrees = held(reach(columns=3), 60, 120) / 5, held(reach(columns=3), 180) * 57.3
    state = np.hstack([metres, degrees])
    assert 45 <= active_steps(state, nothing(state), RATE).start <= 60


def test_an_object_that_settles_before_any_command_is_no_motion():
    hand = held(reach(columns=3) / 5, 100)
    height = 0.02 + 0.01 * np.exp(-np.arange(len(hand)) / 4)
    action = np.column_stack([np.diff(hand, axis=0, append=hand[-1:]) * 100, np.zeros(len(hand))])
    assert 75 <= active_steps(np.column_stack([hand, height, np.zeros((len(hand), 35))]), action, 80).start <= 100


def test_a_resting_limb_that_drifts_is_idle():
    arm = held(reach(), 120)
    state = np.column_stack([arm, np.linspace(0, 0.05, len(arm))])
    assert active_steps(state, state, RATE).start >= 105


@pytest.mark.parametrize("noise", [0, 0.001, 0.05])
def test_an_episode_that_never_moves_has_no_active_steps(noise):
    state = np.linspace(-1, 1, 6) + np.random.default_rng(0).normal(0, noise, (300, 6))
    assert active_steps(state, state, RATE) is None


def test_steps_that_were_not_measured_are_not_idle():
    state = held(reach(), 150)
    state[30:90] = np.nan
    assert active_steps(state, state, RATE).start <= 30


def test_a_pause_between_two_moves_is_still():
    state = np.vstack([held(reach(), 0, 60), reach()[::-1]])
    still = still_steps(state, state, RATE)
    assert still[120:180].all()
    assert not still[20:100].any()


def test_a_picture_rests_only_where_it_is_far_calmer_than_elsewhere():
    noise = np.random.default_rng(0).uniform(0.2, 0.3, 300)
    noise[::30] = 1.5  # keyframes
    moving = np.isin(np.arange(300), range(100, 200))

    assert np.flatnonzero(~still_frames(noise + 4 * moving, RATE))[[0, -1]] == pytest.approx([100, 199], abs=3)
    assert not still_frames(noise + 4, RATE).any()
