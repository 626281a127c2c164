"""Plants each kind of fault at a seeded time, and checks its disposition and place. `make faults` runs it."""

import argparse
import json
import random
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import yaml

from benchmarks import real_faults
from benchmarks.fault_kinds import FAULTS, TAKES
from benchmarks.takes import FPS
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.lake import open_lake
from egodata_assets.core.programs import Programs
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.stages import all_gates
from egodata_assets_tests.judging import run_gates

SEEDS = 5
TOLERANCE_S = 1.5 / FPS


def write(take, folder):
    take.write(folder / "take")
    (folder / "bench.yaml").write_text(yaml.safe_dump(take.program))
    (folder / "state.json").write_text(json.dumps(getattr(take, "suite", {})))


@contextmanager
def receive_written(folder):
    with open_lake(str(folder / "lake")) as lake:
        (arrival,) = discover.find(str(folder / "take"), lake.store.url()).arrivals
        capture = receive(lake, arrival, Overrides({"id": "take"}), "benchmark").id
        yield CaptureRun(lake, Programs(folder, [gate.name for gate in all_gates()]), capture)


def judge_written(folder):
    with receive_written(folder) as run:
        return run.state


def judge(take, folder):
    write(take, folder)
    return judge_written(folder)


def gate_results(take, folder):
    write(take, folder)
    with receive_written(folder) as run:
        return run_gates(run)


def misses(kind, seed, folder, judge=judge):
    take, frame = kind.take(seed), random.Random(f"{kind.name} {seed}").randrange(20, 50)
    expected_s = (kind.plant(take, frame) or frame) / FPS
    state = judge(take, folder)
    fired = [check for check in state.checks if (check.name, check.disposition) == (kind.gate, kind.disposition)]
    if not fired or state.disposition != kind.disposition:
        return [f"{kind.name}, seed {seed}: {state.disposition}; fired: {bool(fired)}; {state.reason}"]
    found_s = fired[0].stretches[0].start_ns / 1e9 if fired[0].stretches else None
    if kind.is_local and (found_s is None or abs(found_s - expected_s) > TOLERANCE_S):
        return [f"{kind.name}, seed {seed}: placed at {found_s} s, and planted at {expected_s:.3f} s"]
    return []


def in_generated_takes():
    with tempfile.TemporaryDirectory() as scratch:
        missed = [
            miss
            for kind in FAULTS
            for seed in range(SEEDS)
            for miss in misses(kind, seed, Path(scratch, f"{kind.name}{seed}"))
        ]
        healthy = [
            judge(take(seed), Path(scratch, f"{take.__name__}{seed}")) for take in TAKES for seed in range(SEEDS)
        ]
    held = [f"healthy take held: {state.reason}" for state in healthy if state.disposition.holds]
    print(*missed, *held, sep="\n")
    print(f"{len(FAULTS)} kinds, {sum(kind.is_local for kind in FAULTS)} of them with a place in time, {SEEDS} seeds")
    print(
        f"right: {len(FAULTS) * SEEDS - len(missed)} of {len(FAULTS) * SEEDS};",
        f"healthy takes held: {len(held)} of {len(healthy)}",
    )
    return bool(missed or held)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("generated", "real"))
    parser.add_argument("--tuning", action="store_true", help="plant in the clips that the gates were tuned on")
    arguments = parser.parse_args()
    has_failed = arguments.only != "real" and in_generated_takes()
    return (arguments.only != "generated" and real_faults.report(arguments.tuning)) or has_failed


if __name__ == "__main__":
    sys.exit(main())
