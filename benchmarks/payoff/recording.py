"""Records demonstrations, and spoils some of them as operators and rigs do."""

from dataclasses import dataclass

import numpy as np

FAULTS = ("lag", "early release", "noise", "stalled joint", "idling", "wrong pick")
# For trying the score on what it was not shaped by.
OTHER_FAULTS = ("cut short", "detour", "weak commands", "swapped axes", "dropouts", "bias", "gripper flicker")


@dataclass(frozen=True)
class Recording:
    state: np.ndarray
    action: np.ndarray
    fault: str | None
    succeeded: bool


def record_set(world, seed, episodes, faults=FAULTS):
    """Return `episodes` recordings in a shuffled order. With `faults`, half of them have one each."""
    rng, clean, attempt = np.random.default_rng([seed, len(faults)]), [], 0
    spoiled = episodes // 2 if faults else 0
    while len(clean) < episodes:
        attempt += 1
        scene = 10_000 * (seed + 1) + 5_000 * bool(faults) + attempt
        if (recording := record(world, scene, rng)).succeeded:
            clean.append((scene, recording))
    recordings = [
        record(world, scene, rng, faults[number % len(faults)], recording) if number < spoiled else recording
        for number, (scene, recording) in enumerate(clean)
    ]
    return [recordings[number] for number in rng.permutation(episodes)]


def record(world, scene, rng, fault=None, clean=None):
    """Record one attempt. A fault is sized and timed by `clean`, the same scene done well."""
    state, states, actions, succeeded = world.reset(scene), [], [], False
    operator = _Operator(world, rng, fault, clean)
    while len(states) < operator.gives_up_at and not succeeded:
        states.append(state)
        sent, logged, stalled = operator.act(states, actions)
        actions.append(logged)
        state = world.step(sent, stalled)
        succeeded = world.is_done()
    if fault == "lag" and not operator.coin:  # the log is late, and the robot was not
        actions = [actions[0]] * operator.lag + actions[: -operator.lag]
    return Recording(np.array(states, np.float32), np.array(actions, np.float32), fault, succeeded)


class _Operator:
    """The expert with an unsteady hand and a pace of its own, and perhaps a fault."""

    def __init__(self, world, rng, fault, clean):
        self.world, self.rng, self.fault, self.coin = world, rng, fault, rng.random() < 0.5
        self.arm = np.arange(len(world.action_names)) != world.gripper
        self.pace, self.tremor = rng.uniform(0.85, 1), np.zeros(len(self.arm))
        self.gives_up_at = world.horizon
        if not fault:
            return
        self.usual = usual = len(clean.state)
        moves = clean.action - np.array([world.rest(state) for state in clean.state])
        self.size = np.sqrt((moves**2).mean(axis=0)) * self.arm
        self.lag, self.strength = max(2, round(usual * rng.uniform(0.05, 0.12))), rng.uniform(0.7, 1.5)
        self.start, self.length = round(usual * rng.uniform(0.15, 0.6)), round(usual * rng.uniform(0.4, 0.8))
        self.joint, self.belief = int(rng.integers(3)), int(rng.integers(1 << 30))
        self.direction = rng.normal(size=len(self.arm))
        self.gives_up_at = round(usual * rng.uniform(1.1, 1.4)) + self.length * (fault in ("idling", "stalled joint"))
        if fault == "early release":
            grip = np.abs(np.diff(clean.action[:, world.gripper]))
            self.start = round(np.interp(rng.uniform(0.3, 0.7), (0, 1), (np.argmax(grip > grip.max() / 2), usual)))
            self.planned, self.gives_up_at = clean.action, usual
        elif fault == "idling" and self.coin:
            self.start = 0
        elif fault == "cut short":
            self.gives_up_at = round(usual * rng.uniform(0.45, 0.8))

    def act(self, states, actions):
        """Return the action that is sent, the one that is logged, and the joint that ignores it."""
        world, rng, fault, step, state = self.world, self.rng, self.fault, len(states) - 1, states[-1]
        seen, rest = state, world.rest(state)
        if fault == "lag" and self.coin:
            seen = states[max(0, step - self.lag)]
        elif fault == "wrong pick":
            seen = world.mistaken(state, np.random.default_rng(self.belief))
        action = world.expert(seen)
        self.tremor = 0.7 * self.tremor + 0.04 * rng.normal(size=len(action))
        move = (action - rest) * self.arm
        action += (self.pace - 1) * move + self.tremor * self.arm * np.abs(move).max()
        is_during = bool(fault) and self.start <= step < self.start + self.length
        logged = None
        if fault == "early release" and step >= self.start:  # and carries on as if it still held the object
            action = np.where(self.arm, self.planned[step], world.opened)
        elif fault == "noise":
            noisy = action + self.strength * self.size * rng.normal(size=len(action))
            action, logged = noisy if self.coin else action, noisy
        elif fault == "idling" and is_during:
            action = np.where(self.arm, rest, actions[-1] if actions else action)
        elif fault == "detour" and is_during:
            action += 1.2 * self.size * self.direction / np.abs(self.direction).max()
        elif fault == "weak commands":
            logged = action - 0.55 * (action - rest) * self.arm
        elif fault == "swapped axes":
            logged = rest + (action - rest)[[1, 0, *range(2, len(action))]]
        elif fault == "dropouts" and step // 4 % 3 == 1:
            logged = np.where(self.arm, rest, action)
        elif fault == "bias":
            logged = action + 0.6 * self.size * np.sign(self.direction)
        elif fault == "gripper flicker" and step // 3 % 4 == 3:
            action[world.gripper] = world.opened
        stalled = self.joint if fault == "stalled joint" and is_during else None
        return action, action if logged is None else logged, stalled
