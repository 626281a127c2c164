"""Trains one policy on all demonstrations, a random share, the curated release and the clean share, and compares."""

import argparse
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.payoff import chart, curating, recording
from benchmarks.payoff.worlds import world_named

# The score's settings were chosen on other tasks, another sorting task and workstation, and seeds from 50 up.
TASKS = ("pick-place-v3", "peg-insert-side-v3", "shelf-place-v3", "sorting-red-blue-1")
FAULTS = {"spoiled": recording.FAULTS, "other-faults": recording.OTHER_FAULTS, "all-clean": ()}
EPISODES, KEEP = 60, 0.5


def _record(task, seed, condition):
    return recording.record_set(world_named(task), seed, EPISODES, FAULTS[condition])


def _success(task, seed, episodes, rollouts):
    from benchmarks.payoff import policy  # PyTorch, which only the workers need

    world = world_named(task)
    return policy.success_rate(world, policy.train(world, episodes, seed), seed, rollouts)


def _curated(folder, sets):
    """Curate each robot's sets in one lake. Each is a task of its own there, so none helps to score another."""
    names = {(task, seed): f"{world_named(task).task}, set {seed}" for task, seed in sets}
    released = {}
    for robot, world in {world_named(task).robot: world_named(task) for task, _ in sets}.items():
        own = {names[key]: recordings for key, recordings in sets.items() if world_named(key[0]).robot == robot}
        released |= curating.curate(folder / robot, world, own, KEEP)
    return {key: released[name] for key, name in names.items()}


def _shares(recordings, curated, seed):
    pairs = [(each.state, each.action) for each in recordings]
    drawn = np.random.default_rng(seed).permutation(len(pairs))[: len(curated)]
    shares = {"random": [pairs[number] for number in drawn], "curated": curated}
    clean = [pair for pair, each in zip(pairs, recordings, strict=True) if not each.fault]
    return shares if len(clean) == len(pairs) else {"everything": pairs, **shares, "clean": clean}


def _kept_faults(sets, curated):
    """Count the released episodes by their fault. A trimmed one is known by its middle step."""
    kept = Counter()
    for key, recordings in sets.items():
        sources = {row.tobytes(): each.fault or "none" for each in recordings for row in each.state}
        kept.update(sources[state[len(state) // 2].tobytes()] for state, _ in curated[key])
    return dict(kept.most_common())


def _measure(workers, folder, condition, options):
    keys = [(task, seed) for task in options.tasks for seed in options.seeds]
    sets = dict(zip(keys, workers.map(_record, *zip(*keys, strict=True), [condition] * len(keys)), strict=True))
    curated = _curated(folder, sets)
    print(
        f"\n{condition}: of {EPISODES * len(keys)} episodes the releases have, by fault, {_kept_faults(sets, curated)}"
    )
    runs = [
        (task, arm, workers.submit(_success, task, seed, episodes, options.rollouts))
        for task, seed in keys
        for arm, episodes in _shares(sets[task, seed], curated[task, seed], seed).items()
    ]
    by_task = defaultdict(lambda: defaultdict(list))
    for task, arm, run in runs:
        by_task[task][arm].append(run.result())
    return by_task


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS, help="Meta-World's, or sorting-PART-BIN-WORKSTATION")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--rollouts", type=int, default=50)
    parser.add_argument("--conditions", nargs="+", choices=FAULTS, default=("spoiled", "all-clean"))
    parser.add_argument("--chart", type=Path, help="where to draw the spoiled condition")
    parser.add_argument("--folder", type=Path, help="where to keep the datasets and lakes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for condition in options.conditions:
            by_task = _measure(workers, (options.folder or Path(scratch)).resolve() / condition, condition, options)
            chart.print_table(condition, by_task)
            average = chart.with_average(by_task)["average"]
            for other in [arm for arm in average if arm != "curated"]:
                gain, margin = chart.mean_and_margin(average["curated"] - average[other])
                print(f"Curated minus {other}: {gain:+.1f} ± {margin:.1f} points", flush=True)
            if "clean" in average:
                gained, gap = (np.mean(average[arm] - average["everything"]) for arm in ("curated", "clean"))
                print(f"It closes {gained / gap:.0%} of the gap from everything to the clean share.", flush=True)
            if options.chart and condition == "spoiled":
                chart.draw(by_task, options.chart)


if __name__ == "__main__":
    main()
