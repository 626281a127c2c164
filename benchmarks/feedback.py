"""How often feedback ranks a planted cause first, and how often it claims one where there is none."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from egodata_assets.reports.feedback.findings import findings_of
from egodata_assets.reports.feedback.suspects import Study, TrialResult

DEVICES, CONTRIBUTORS = [f"rig-{n}" for n in range(4)], [f"c-{n}" for n in range(8)]
PLACES, LIGHTS = ["kitchen", "lab", "shop"], ["bright", "mixed", "dim"]
SEEDS = range(1000, 1200)  # the tests take 0 to 19


@dataclass(frozen=True)
class World:
    cause: str | None = None  # `device` or `condition`
    effect: float = 0  # on the log odds of failure
    tasks: int = 24
    trials: int = 20  # for each task, on average
    spread: float = 0.5  # of the tasks' own log odds
    is_marked: bool = True  # one device's checks show something

    def draw(self, seed):
        """Trials, training episodes, the device whose sync checks look bad, and the suspect that is to blame."""
        rng, trials, training = np.random.default_rng(seed), [], []
        device, light = DEVICES[rng.integers(4)], LIGHTS[rng.integers(3)]
        filmed = [each for each in LIGHTS if self.cause != "condition" or each != light]
        # Each device has its usual people, and each task its usual devices.
        people = {each: rng.dirichlet(np.full(len(CONTRIBUTORS), 0.5)) for each in DEVICES}
        for task in (f"task {n}" for n in range(self.tasks)):
            used = rng.choice(DEVICES, rng.integers(10, 40), p=rng.dirichlet(np.full(len(DEVICES), 0.4))).tolist()
            guideline, made = str(rng.integers(1, 3)), rng.beta(0.5, 2)
            training += [
                {
                    "task": (task,),
                    "device": (each,),
                    "contributor": (CONTRIBUTORS[rng.multinomial(1, people[each]).argmax()],),
                    "environment": (PLACES[rng.integers(3)],),
                    "lighting": (filmed[rng.integers(len(filmed))],),
                    "guideline": (guideline,),
                    "repair": ("orientation",) * (rng.random() < 0.2),
                    "provenance": ("simulation" if rng.random() < made else "teleoperation",),
                }
                for each in used
            ]
            difficulty, lights = rng.normal(-1.4, self.spread), rng.dirichlet(np.full(3, 2))
            for _ in range(rng.integers(self.trials // 2, self.trials * 3 // 2 + 1)):
                lit = LIGHTS[rng.multinomial(1, lights).argmax()]
                dose = {"device": used.count(device) / len(used), "condition": lit == light, None: 0}[self.cause]
                conditions = {"task": (task,), "environment": (PLACES[rng.integers(3)],), "lighting": (lit,)}
                trials.append(TrialResult(bool(rng.random() < expit(difficulty + self.effect * dose)), conditions))
        truth = {"device": f"device={device}", "condition": f"lighting={light}", None: None}[self.cause]
        return trials, training, device, truth

    def count(self, seeds):
        """In how many the planted cause is the first claim, and in how many anything else is claimed."""
        first = wrong = 0
        for seed in seeds:
            trials, training, device, truth = self.draw(seed)
            # With any other cause, or none, that device is innocent.
            evidence = defaultdict(tuple, {device: ("Its sync is unverified.",) * self.is_marked}).__getitem__
            claims = [each.label for each in findings_of(Study(trials, training), evidence) if each.is_claimed]
            first, wrong = first + (claims[:1] == [truth]), wrong + any(each != truth for each in claims)
        return first, wrong


WORLDS = {
    "One device's sync": World("device", 3.5),
    "One missing condition": World("condition", 1.5),
    "No cause": World(),
    "One device, whose checks show nothing": World("device", 3.5, is_marked=False),
    "One device, half the effect": World("device", 1.75),
    "One device, 8 tasks": World("device", 3.5, tasks=8),
    "One condition, half the effect": World("condition", 0.75),
    "No cause, 8 tasks": World(tasks=8),
    "No cause, tasks three times as spread": World(spread=1.5),
}


def main():
    print(f"| Of {len(SEEDS)} seeds | Ranked first | Anything else claimed |\n|---|---|---|")
    for name, world in WORLDS.items():
        first, wrong = world.count(SEEDS)
        print(f"| {name} | {first if world.cause else ''} | {wrong} |", flush=True)


if __name__ == "__main__":
    main()
