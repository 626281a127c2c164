"""Spikes, stalled joints and copied actions are found in real motion, and what sound robots do is left alone."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.joints import arrays, faults

GATES = ("joint_jumps", "stalled_joints", "frozen_action", "action_copies_state")
ELBOW = 10
STEPS = np.arange(300)


def following(action):
    state = action.copy()
    for step in range(1, len(action)):
        state[step] = 0.6 * state[step - 1] + 0.4 * action[step - 1]
    return state


def arm():
    action = np.sin(STEPS[:, None] / np.array([23, 31, 37, 43]) + np.arange(4))
    return following(action), action


def binary_gripper_on_an_object(state, action):
    action[:, 3] = (STEPS < 100) | (STEPS > 220)
    state[:, 3] = np.maximum(following(action)[:, 3], 0.4)


def gripper_that_follows_at_once(state, action):
    action[:, 3] = STEPS // 40 % 2
    state[:, 3] = action[:, 3]


def pressed_on_the_table(state, action):
    state[:, 0] = np.maximum(state[:, 0], -0.2)


def resting_joint(state, action):
    state[:, 1], action[:, 1] = 0.3, 0.31


def wrapping_angle(state, action):
    for values in (state, action):
        values[:, 0] = (values[:, 0] + 3 + np.pi) % (2 * np.pi) - np.pi


def flipping_quaternion(state, action):
    for values in (state, action):
        values[:] = Rotation.from_rotvec(values[:, :3]).as_quat()
    state[[50, 120]] *= -1
    action[200:] *= -1


def waypoints(state, action):
    action[:] = action[STEPS // 50 * 50]
    state[:] = following(action)


def coarse_and_slow_encoder(state, action):
    state[:] = state[STEPS // 5 * 5].round(1)


def saturated_increments(state, action):
    action[:] = np.clip(20 * action, -1, 1)
    action[150, 0] *= -1
    state[:] = np.cumsum(action, axis=0) / 100


@pytest.mark.parametrize(
    "change",
    [
        binary_gripper_on_an_object,
        gripper_that_follows_at_once,
        pressed_on_the_table,
        resting_joint,
        wrapping_angle,
        flipping_quaternion,
        waypoints,
        coarse_and_slow_encoder,
        saturated_increments,
    ],
)
@pytest.mark.parametrize("every", [1, 6], ids=["30 Hz", "5 Hz"])
def test_what_a_sound_robot_does_is_no_fault(change, every):
    state, action = arm()
    change(state, action)
    assert faults(state[::every], action[::every], 30 / every) == []


def test_an_object_that_is_put_somewhere_else_is_no_fault():
    state, action = arm()
    assert faults(np.column_stack([state, np.where(STEPS < 140, 0.2, 1.4)]), action) == []


@pytest.mark.parametrize("dataset", ["g1_bottle_40", "groot_v20"])
def test_no_real_episode_has_a_fault(samples, dataset):
    files = sorted((samples / "robot" / dataset).glob("data/*/*.parquet"))
    assert len(files) >= 5
    assert [fault for file in files for fault in faults(*arrays(file), 30 if "g1" in dataset else 20)] == []


@pytest.mark.parametrize("change", ["pause", "noise"])
def test_a_pause_or_faint_noise_in_a_real_episode_is_no_fault(samples, change):
    for file in sorted((samples / "robot/g1_bottle_40").glob("data/*/*.parquet"))[:12]:
        state, action = arrays(file)
        if change == "pause":
            steps = np.sort([*range(len(state)), *[150] * 100, *[len(state) - 1] * 120])
            state, action = state[steps], action[steps]
        else:
            state = state + np.random.default_rng(0).normal(0, 1e-4, state.shape)
        assert faults(state, action) == []


def test_a_frozen_position_is_found_under_increments():
    action = arm()[1]
    state = np.cumsum(action, axis=0) / 50
    state[60:130, 0] = state[60, 0]
    state[130:, 0] += state[129, 0] - state[130, 0] + 0.01
    assert [(fault.column, fault.first, fault.end) for fault in faults(state, action)] == [(0, 60, 130)]


@pytest.fixture
def judged(samples, platform, tmp_path):
    """Judge a real episode, without its video, after a change to its state and action."""

    def judged(change):
        source, folder = samples / "robot/g1_bottle_40", tmp_path / "g1"
        shutil.copytree(source / "meta", folder / "meta", copy_function=shutil.copyfile)
        info = json.loads((folder / "meta/info.json").read_text())
        del info["features"]["observation.images.cam_high"]
        (folder / "meta/info.json").write_text(json.dumps(info))
        state, action = arrays(source / (name := "data/chunk-000/episode_000003.parquet"))
        change(state, action)
        (folder / name).parent.mkdir(parents=True)
        changed = [pl.Series("observation.state", state.tolist()), pl.Series("action", action.tolist())]
        pl.read_parquet(source / name).with_columns(changed).write_parquet(folder / name)
        return [check for check in platform.run_gates(folder).checks if check.name in GATES]

    return judged


def spike_in_the_action(_, action):
    action[150, ELBOW] += 0.4


def jump_in_the_state(state, _):
    state[150:, ELBOW] += 0.4


def stalled_elbow(state, _):
    state[60:, ELBOW] = state[60, ELBOW]


def frozen_targets(_, action):
    action[60:] = action[60]


def copied_column(state, action):
    action[:, ELBOW] = state[:, ELBOW]


def column_from_the_next_state(state, action):
    action[:-1, ELBOW] = state[1:, ELBOW]


def copied_for_a_while(state, action):
    action[60:150] = state[60:150]


def action_from_the_last_state(state, action):
    action[1:] = state[:-1]


def action_from_the_next_state(state, action):
    action[:-1] = state[1:]


@pytest.mark.parametrize(
    ("change", "gate", "start_s", "says"),
    [
        (spike_in_the_action, "joint_jumps", 5, "kRightElbow spikes"),
        (jump_in_the_state, "joint_jumps", 5, "kRightElbow jumps"),
        (stalled_elbow, "stalled_joints", 2, "kRightElbow stands still"),
        (frozen_targets, "frozen_action", 2, "repeats one row"),
        (copied_column, "action_copies_state", 0, "kRightElbow is a copy of the state,"),
        (column_from_the_next_state, "action_copies_state", 0, "kRightElbow is a copy of the state of the next step"),
        (copied_for_a_while, "action_copies_state", 2, "copies of the state"),
        (action_from_the_last_state, "action_copies_state", 0, "The action is a copy of the state of the step before"),
    ],
)
def test_a_fault_in_a_real_episode_holds_it_and_is_placed_in_time(judged, change, gate, start_s, says):
    (held,) = [check for check in judged(change) if check.holds and check.name == gate]
    assert says in held.message
    assert held.stretches[0].start_ns / 1e9 == pytest.approx(start_s, abs=0.04)


def test_an_untouched_episode_passes_each_gate_without_a_note(judged):
    checks = judged(lambda *_: None)
    assert {(check.name, check.disposition, check.advice) for check in checks} == {(g, "accept", None) for g in GATES}


def test_an_action_that_is_the_next_state_is_noted_and_not_held(judged):
    (check,) = [check for check in judged(action_from_the_next_state) if check.advice]
    assert (check.name, check.disposition) == ("action_copies_state", "accept")


def test_a_program_can_say_that_the_action_is_made_from_the_state(judged, platform):
    platform.program("teleop", thresholds={"action_from_state": True})
    assert not any(check.holds or check.advice for check in judged(copied_column))
