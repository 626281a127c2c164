"""Spoils a fifth of the real G1 episodes, and counts those that are held or score in the worst fifth."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.checkers import planting
from benchmarks.checkers.planting import ARM, ELBOW, write_dataset
from benchmarks.real_clips import SAMPLES

EPISODES, SPOILED, HAND = 40, 8, slice(20, 26)


def _keep_steps(episode, steps):
    episode.state, episode.action = episode.state[steps], episode.action[steps]
    episode.edit_pictures = lambda pictures: [pictures[step] for step in steps]


def idle_start(episode):
    _keep_steps(episode, np.arange(-141, len(episode.state)).clip(0))
    episode.state[:141] += np.random.default_rng(0).normal(0, 1e-4, episode.state[:141].shape)


def cut_short(episode):
    _keep_steps(episode, np.arange(len(episode.state) // 2))


def played_backwards(episode):
    _keep_steps(episode, np.arange(len(episode.state))[::-1])


def late_actions(episode):
    episode.action = episode.action[np.arange(-6, len(episode.action) - 6).clip(0)]


def hand_never_closes(episode):
    episode.state[:, HAND], episode.action[:, HAND] = episode.state[:, HAND].max(axis=0), 1


def early_release(episode):
    step = len(episode.state) * 3 // 5
    episode.state[step + 3 :, HAND], episode.action[step:, HAND] = episode.state[:, HAND].max(axis=0), 1


def offset_motor(episode):
    episode.action[:, ELBOW] += 0.12


def shaky_operator(episode):
    shake = 0.03 * np.sin(np.arange(len(episode.state) + 4)[:, None] * np.linspace(0.4, 0.8, 7))
    episode.action[:, ARM] += shake[4:]
    episode.state[:, ARM] += 0.7 * shake[:-4]


FAULTS = (
    *(planting.spike_in_the_action, planting.jump_in_the_state, planting.stalled_joint, planting.frozen_action),
    *(planting.action_copies_the_state, planting.action_is_the_next_state, planting.noisy_action),
    *(planting.video_half_a_second_late, idle_start, cut_short, played_backwards, late_actions, hand_never_closes),
    *(early_release, offset_motor, shaky_operator),
)


def ranked(folder):
    """Return the numbers of the episodes that are not held, worst first."""
    command = [sys.executable, "-m", "egodata_assets.cli.main", "check", str(folder), "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, text=True, check=False).stdout)
    return [int(score["episode"].removeprefix("episode-")) for score in report["scores"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="in each, every fault is planted once")
    rng, outcomes, untouched_held = np.random.default_rng(1000), {fault: Counter() for fault in FAULTS}, 0
    orders = [rng.permutation(len(FAULTS)) for _ in range(parser.parse_args().rounds)]
    for kinds in np.reshape(orders, (-1, SPOILED)):
        planted = {int(episode): FAULTS[kind] for episode, kind in zip(rng.permutation(EPISODES), kinds, strict=False)}
        with tempfile.TemporaryDirectory() as scratch:
            scored = ranked(write_dataset(SAMPLES / "robot/g1_bottle_40", Path(scratch) / "g1", EPISODES, planted))
        worst = scored[: len(scored) // 5]
        untouched_held += len(set(range(EPISODES)) - set(scored) - set(planted))
        for episode, fault in planted.items():
            outcomes[fault]["held" if episode not in scored else "worst fifth" if episode in worst else "missed"] += 1
    for fault, counts in outcomes.items():
        print(f"{fault.__name__:28}{dict(counts)}")
    print(f"In all: {dict(sum(outcomes.values(), Counter()))}. Untouched episodes that were held: {untouched_held}.")


if __name__ == "__main__":
    main()
