"""Plants spikes, jumps, stalls and copies of many sizes in the real G1 episodes, and counts those that are held."""

from functools import partial

import numpy as np
import polars as pl

from benchmarks.real_clips import SAMPLES
from egodata_assets.capture.streams.action_copies import copies_of
from egodata_assets.capture.streams.joint_pairs import pairs_of
from egodata_assets.capture.streams.jumps import action_jumps, continuous, state_jumps
from egodata_assets.capture.streams.stuck_joints import stalls_of
from egodata_assets.core.programs.spec import Thresholds

FPS, LIMITS = 30, Thresholds()
JOINTS = {"arm": range(7, 14), "hand": range(20, 26)}  # those that work; the left side rests


def arrays(path):
    table = pl.read_parquet(path)
    return [np.array(table[key].to_list()) for key in ("observation.state", "action")]


def faults(state, action, rate_hz=FPS):
    """Return the spikes, jumps, stalls and copies in an episode whose columns have no names."""
    states, actions = ([f"{key}{n}" for n in range(values.shape[1])] for key, values in (("s", state), ("a", action)))
    moved, asked, intervals = continuous(state), continuous(action), np.ones(len(state) - 1)
    pairs = pairs_of(asked, moved, actions, states, 1 / rate_hz)
    jumps = state_jumps(moved, states, intervals, asked, pairs, LIMITS.max_jump_ratio)
    jumps += action_jumps(asked, actions, intervals, moved, pairs, LIMITS.max_jump_ratio)
    stalls = stalls_of(asked, moved, states, pairs, LIMITS.stall_s * rate_hz)
    return [*(jump for jump in jumps if jump.is_certain), *stalls, *copies_of(action, state)]


def offset(which, steps, size, state, action, joint, rng):
    first = int(rng.integers(20, len(state) - 30))
    {"state": state, "action": action}[which][first : first + steps, joint] += size * rng.choice((-1, 1))
    return first, first + 1


def while_commanded(action, joint, seconds, rng):
    """Choose a stretch in which the joint's target travels at least a quarter of its range."""
    steps = round(seconds * FPS)
    travel = np.ptp(np.lib.stride_tricks.sliding_window_view(action[10:-10, joint], steps), axis=1)
    first = 10 + int(rng.choice(np.flatnonzero(travel >= min(np.ptp(action[:, joint]) / 4, travel.max()))))
    return first, first + steps


def stall(seconds, state, action, joint, rng):
    first, end = while_commanded(action, joint, seconds, rng)
    state[first:end, joint] = state[first, joint]
    return first, end


def copy(seconds, state, action, joint, rng):
    first, end = while_commanded(action, joint, seconds, rng)
    action[first:end, joint] = state[first:end, joint]
    return first, end


SIZES, LENGTHS_S = (0.05, 0.1, 0.2, 0.4, 0.8), (0.7, 1, 2, 4)
KINDS = {
    "spike in the action": (partial(offset, "action", 1), SIZES),
    "spike in the state": (partial(offset, "state", 1), SIZES),
    "jump in the action": (partial(offset, "action", 10**6), SIZES),
    "jump in the state": (partial(offset, "state", 10**6), SIZES),
    "stall, in seconds": (stall, LENGTHS_S),
    "copy, in seconds": (copy, LENGTHS_S),
}


def is_found(episode, plant, joints, rng):
    state, action = (values.copy() for values in episode)
    first, end = plant(state, action, int(rng.choice(joints)), rng)
    return any(fault.first <= end + 1 and first <= fault.end + 1 for fault in faults(state, action))


def main():
    episodes = [arrays(path) for path in sorted((SAMPLES / "robot/g1_bottle_40").glob("data/*/*.parquet"))]
    print(f"untouched episodes that are held: {sum(bool(faults(*e)) for e in episodes)} of {len(episodes)}")
    for name, (plant, sizes) in KINDS.items():
        for part, joints in JOINTS.items():
            rng = np.random.default_rng(1)
            found = {size: sum(is_found(e, partial(plant, size), joints, rng) for e in episodes) for size in sizes}
            print(f"{name}, {part}: found and placed, by size: {found}", flush=True)


if __name__ == "__main__":
    main()
