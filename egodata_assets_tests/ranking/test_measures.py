"""The score itself, on a carrying task whose faults are known, and on real teleoperation."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egodata_assets.curation.demonstrations import Demonstration
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.curation.scoring.scores import best_share, score_demonstrations

RATE_HZ = 20


def carry(seed, fault=None, task="Carry it"):
    """A hand goes to an object, grips it and takes it to a goal. An action is the hand's step, and the grip."""
    rng = np.random.default_rng(seed)
    hand, (item, goal), grip = np.zeros(2), rng.uniform((0.4, -0.3, 1, -0.3), (0.6, 0.3, 1.2, 0.3)).reshape(2, 2), 0.0
    states, actions, carried = [], [], 0
    while len(states) < 150 and not (carried and np.linalg.norm(hand - goal) < 0.02):
        step, is_at_item = len(states), np.linalg.norm(item - hand) < 0.03
        is_held = is_at_item and grip > 0.9
        carried += is_held
        has_let_go = carried >= 6 and fault == "early release"
        is_slipping = fault == "recovery" and carried == 6 and is_held
        towards = (goal if is_held or has_let_go else item) - hand
        move = 0.4 * towards / max(1, 20 * np.linalg.norm(towards)) + rng.normal(0, 0.001, 2)
        if fault == "other way" and step < 8:
            move = np.array([0.01, 0.02])
        if fault == "idling" and 10 <= step < 50:
            move = np.zeros(2)
        closes = (is_at_item and not has_let_go) and fault != "no grip"
        states.append([*hand, grip, *item, *goal])
        actions.append([*move, float(closes)])
        hand = hand + move * (1, not (fault == "stall" and step < 25))
        item = item + move * is_held + np.array([-0.04, 0.05]) * is_slipping
        grip = float(np.clip(grip + (0.35 if closes else -0.35), 0, 1))
    state, action = np.array(states, np.float32), np.array(actions, np.float32)
    if fault == "lag":
        action = action[np.maximum(np.arange(len(action)) - 5, 0)]
    if fault == "noise":
        action[:, :2] += rng.normal(0, 0.015, (len(action), 2))
    kept = len(state) // 2 if fault == "cut short" else len(state)
    name = f"{fault or 'clean'} {seed}"
    return Demonstration(name, name, task, "hand", RATE_HZ, 0, state[:kept], action[:kept], np.ones(kept, bool))


CLEAN = [carry(seed) for seed in range(24)]


def reasons_of(score):
    return {reason.measure: reason for reason in score.reasons}


@pytest.mark.parametrize(
    ("fault", "measure"),
    [
        ("lag", "dynamics_error"),
        ("stall", "dynamics_error"),
        ("noise", "roughness"),
        ("idling", "idle_share"),
        ("early release", "action_disagreement"),
        ("early release", "end_distance"),
        ("cut short", "end_distance"),
        ("cut short", "length_ratio"),
        ("no grip", "gripper_travel"),
    ],
)
def test_a_spoiled_episode_is_the_worst_and_says_why(fault, measure):
    worst, *others = score_demonstrations([*CLEAN, carry(100, fault)])

    assert worst.episode == f"{fault} 100"
    assert measure in reasons_of(worst)
    assert worst.score < 0.5 < others[0].score


def test_clean_episodes_are_given_no_reason():
    assert [score.reasons for score in score_demonstrations(CLEAN)] == [()] * len(CLEAN)


def test_a_reason_points_at_its_moment_on_the_master_clock():
    worst = score_demonstrations([*CLEAN, replace(carry(100, "idling"), start_s=7)])[0]

    assert reasons_of(worst)["idle_share"].at_s == pytest.approx(7 + 10 / RATE_HZ, abs=0.1)


@pytest.mark.parametrize("faults", [["lag"], ["early release"], ["noise", "idling", "cut short", "lag"]])
def test_the_clean_half_is_kept_when_the_other_half_is_spoiled(faults):
    episodes = CLEAN + [carry(100 + number, faults[number % len(faults)]) for number in range(len(CLEAN))]

    assert best_share(episodes, score_demonstrations(episodes), 0.5) == {episode.id for episode in CLEAN}


@pytest.mark.parametrize("way", ["recovery", "other way"])
def test_a_rare_but_valid_way_ranks_above_every_spoiled_episode(way):
    spoiled = [carry(100 + number, fault) for number, fault in enumerate(["lag", "noise", "early release", "idling"])]

    scores = score_demonstrations(CLEAN + spoiled + [carry(200 + number, way) for number in range(4)])

    assert {score.episode for score in scores[:4]} == {episode.id for episode in spoiled}
    assert max(score.score for score in scores if score.episode.startswith(way)) > 0.8


def test_a_repeat_is_marked_down_and_its_original_is_not():
    copy = replace(CLEAN[3], id="copy", state=CLEAN[3].state + np.float32(1e-4))

    worst, *others = score_demonstrations([*CLEAN, copy])

    (original,) = {"copy", CLEAN[3].id} - {worst.episode}
    assert original in reasons_of(worst)["repeat_distance"].message
    assert not any(score.reasons for score in others)


def test_the_best_share_of_clean_episodes_covers_the_scenes_better_than_chance():
    episodes = [carry(seed) for seed in range(60)]
    scenes = np.array([episode.state[0] for episode in episodes])
    apart, rng = np.linalg.norm(scenes[:, None] - scenes, axis=2), np.random.default_rng(0)

    kept = best_share(episodes, score_demonstrations(episodes), 0.3)

    by_chance = np.mean([apart[:, rng.permutation(60)[:18]].min(axis=1).mean() for _ in range(50)])
    assert apart[:, [episode.id in kept for episode in episodes]].min(axis=1).mean() < by_chance


def test_scores_do_not_depend_on_order_names_or_other_tasks():
    episodes = [*CLEAN, carry(100, "lag")]
    renamed = [replace(episode, id=episode.id[::-1], task="carry  it.") for episode in reversed(episodes)]
    other_task = [carry(300 + number, "other way", task="Go around") for number in range(6)]

    scores = {score.episode[::-1]: score.score for score in score_demonstrations(renamed + other_task)}

    assert all(scores[score.episode] == score.score for score in score_demonstrations(episodes))


def test_the_ranking_does_not_depend_on_units():
    episodes = [*CLEAN, carry(100, "lag"), carry(101, "cut short")]
    in_mm = [replace(episode, state=1000 * episode.state + 5, action=57 * episode.action) for episode in episodes]

    assert {score.episode for score in score_demonstrations(in_mm) if score.reasons} == {"lag 100", "cut short 101"}


def test_masked_steps_are_not_taken_for_faults():
    valid = np.arange(CLEAN[0].steps) // 5 != 3
    masked = replace(
        CLEAN[0], valid=valid, state=CLEAN[0].state * valid[:, None], action=CLEAN[0].action * valid[:, None]
    )

    assert not any(score.reasons for score in score_demonstrations([masked, *CLEAN[1:]]))


def test_episodes_with_a_task_each_are_compared_by_their_robot_alone():
    episodes = [replace(episode, task=episode.id) for episode in (*CLEAN, carry(100, "lag"), carry(101, "cut short"))]

    worst, *others = score_demonstrations(episodes)

    assert (worst.episode, worst.measures["end_distance"], worst.measures["length_ratio"]) == ("lag 100", None, None)
    assert not any(score.reasons for score in others)


def test_a_lone_episode_is_judged_by_its_idle_time_alone():
    (score,) = score_demonstrations([carry(100, "idling")])

    assert [name for name, value in score.measures.items() if value is not None] == ["idle_share"]
    assert score.measures["idle_share"] == pytest.approx(40 / carry(100, "idling").steps, abs=0.05)


def test_an_episode_with_nothing_to_measure_has_no_score_and_is_kept():
    nothing = np.zeros((CLEAN[0].steps, 0), np.float32)
    episodes = [replace(CLEAN[0], id="video", state=nothing, action=nothing), *CLEAN]

    scores = score_demonstrations(episodes)

    assert (scores[-1].episode, scores[-1].score) == ("video", None)
    assert "video" in best_share(episodes, scores, 0.1)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.integers(0, 1000),
    st.integers(1, 9),
    st.tuples(st.integers(0, 3), st.integers(0, 3)),
    st.sampled_from([0, 1e-30, 1, 1e37]),
    st.sampled_from([0.5, 30, 1000]),
)
@pytest.mark.filterwarnings("error")
def test_any_arrays_give_finite_scores(seed, count, widths, size, rate_hz):
    rng, episodes = np.random.default_rng(seed), []
    for number in range(count):
        steps = int(rng.choice([1, 3, 4, 40]))
        state, action = ((size * rng.integers(0, seed % 4 + 1, (steps, width))).astype(np.float32) for width in widths)
        valid = rng.random(steps) < rng.choice([0.5, 1])
        episodes.append(Demonstration(str(number), "c", "t", None, rate_hz, 0, state, action, valid))

    scores = score_demonstrations(episodes)

    assert sorted(score.episode for score in scores) == [episode.id for episode in episodes]
    for score in scores:
        assert score.measures.keys() == MEASURES.keys()
        assert score.score is None or 0 <= score.score <= 1
        assert np.isfinite([value for value in score.measures.values() if value is not None]).all()


def test_faults_in_real_teleoperation_land_in_the_worst_fifth(samples):
    folder = samples / "robot/g1_bottle_40"
    names = tuple(json.loads((folder / "meta/info.json").read_text())["features"]["action"]["names"][0])
    tables = [pl.read_parquet(path) for path in sorted(folder.glob("data/*/*.parquet"))]
    arrays = [
        [np.array(table[key].to_list(), np.float32) for key in ("observation.state", "action")] for table in tables
    ]
    arrays[9][1] = np.roll(arrays[9][1], 8, axis=0)
    arrays[13][1] += np.random.default_rng(0).normal(0, 0.01, arrays[13][1].shape)
    arrays[17] = [values[:130] for values in arrays[17]]
    arrays[22] = [np.concatenate([np.repeat(values[:1], 140, axis=0), values]) for values in arrays[22]]
    arrays[31][1][:, 10] += 0.15
    for values in arrays[35]:
        values[:, 20:] = 1  # the right hand stays open
    episodes = [
        Demonstration(str(number), "c", "t", "G1", 30, 0, state, action, np.ones(len(state), bool), names, names)
        for number, (state, action) in enumerate(arrays)
    ]

    worst = {score.episode: score for score in score_demonstrations(episodes)[:8]}

    assert worst.keys() >= {"9", "13", "17", "22", "31", "35"}
    assert "kRightElbow" in reasons_of(worst["31"])["tracking_error"].message
