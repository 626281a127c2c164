"""Scores the steps that `annotate` proposes against the sorting simulator's true phases. `make steps` runs it.

A phase is one move of the scripted operator. Its times are kept here, and are in no file that egodata reads.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import yaml

from egodata_assets.cli.sorting import PROGRAM
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.time import to_s
from egodata_assets.operations import annotate
from egodata_assets.pipeline.run import user_programs
from egodata_assets.sources.recorders.sorting import recorder
from egodata_assets.sources.recorders.sorting.script import Operator
from egodata_assets.sources.recorders.sorting.simulation import RATE_HZ
from egodata_assets_tests.harness import Platform

FIRST_SESSION, TARGET_F1 = 101, 0.8  # the settings were chosen on sessions 1 to 3
TOLERANCES_S = (0.3, 0.1)
JOINTS, EVEN = "Joints and gripper", "Evenly spaced cuts, told how many"


def record_take(folder, scene, plan):
    """Record a take as `egodata record sorting` does. Return when each phase but the first begins, and its length."""
    lengths = []

    class Timed(Operator):
        def _move(self, nominal_s, **goal):
            lengths.append(len(commands := list(super()._move(nominal_s, **goal))))
            yield from commands

    with patch.object(recorder, "Operator", Timed):
        recorder.record_take(folder, scene, plan, {"id": f"take-{scene.seed}", "session": "s", "program": "sorting"})
    *starts_s, length_s = np.cumsum(lengths) / RATE_HZ
    return starts_s, length_s


def matches(proposed_s, true_s, tolerance_s):
    """Count the pairs within the tolerance. Each boundary is in one pair at most."""
    proposed, true, count = sorted(proposed_s), sorted(true_s), 0
    while proposed and true:
        if abs(proposed[0] - true[0]) <= tolerance_s + 1e-6:
            proposed, true, count = proposed[1:], true[1:], count + 1
        else:
            (proposed if proposed[0] < true[0] else true).pop(0)
    return count


def proposed_boundaries(platform, capture, length_s):
    """Annotate a capture, and return its steps' bounds without the take's own start and end."""
    lake, process = platform.lake, platform.judge_all
    plan = annotate.plan_annotation(lake, [capture], {}, annotate.naming_by(), process)
    annotate.annotate(lake, plan, None, process)
    labels = [entry.label for entry in annotate.steps_of(lake, capture)]
    bounds_s = {to_s(at_ns) for label in labels for at_ns in (label.start_ns, label.end_ns)}
    return [at_s for at_s in bounds_s if 0.01 < at_s < length_s - 0.01]


def with_noise(take, folder, rng):
    """Return a capture of the take's joints alone, with no names or units, and with a sensor's noise."""
    joints = pl.read_parquet(take / "joints.parquet")
    values = joints.drop("time_ms").to_numpy()
    noisy = values + rng.normal(size=values.shape) * [*[0.003] * 5, 0.0003]
    folder.mkdir()
    pl.DataFrame(noisy, [f"motor_{n}" for n in range(6)]).with_columns(joints["time_ms"]).write_parquet(
        folder / "j.parquet"
    )
    stream = {"path": "j.parquet", "kind": "state", "time": {"column": "time_ms", "unit": "ms"}}
    (folder / "capture.yaml").write_text(yaml.safe_dump({"streams": {"joints": stream}}))
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=2, help="of six takes each")
    parser.add_argument("--first", type=int, default=FIRST_SESSION, help="the first session's seed")
    arguments, rng, results = parser.parse_args(), np.random.default_rng(0), {}
    sessions = range(arguments.first, arguments.first + arguments.sessions)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EGODATA_HOME"] = folder
        os.environ.pop("EGODATA_LAKE", None)
        user_programs().add(PROGRAM)
        with open_lake() as lake:
            platform = Platform(lake, Path(folder))
            platform.program("video", export={"width": 160, "height": 120, "fps": RATE_HZ})
            features = {"observation.state": {"stream": "joints"}}
            platform.program("joints", extends="teleop", must_be_measured=[], export={"features": features})
            for scene, plan in (take for session in sessions for take in recorder.takes_of(session)):
                true_s, length_s = record_take(take := Path(folder, f"take-{scene.seed}"), scene, plan)
                noisy = with_noise(take, Path(folder, f"noisy-{scene.seed}"), rng)
                captures = {
                    JOINTS: platform.ingest(take),
                    "Joints with noise, and no names": platform.ingest(noisy, program="joints"),
                    "The wrist camera alone": platform.ingest(_alone(take, "wrist"), program="video"),
                    "The head camera alone": platform.ingest(_alone(take, "head"), program="video"),
                }
                for name, state in captures.items():
                    assert state.episodes, (name, state.reason)
                    results.setdefault(name, []).append((proposed_boundaries(platform, state.id, length_s), true_s))
                results.setdefault(EVEN, []).append((np.linspace(0, length_s, len(true_s) + 2)[1:-1], true_s))
    print(f"{len(results[JOINTS])} takes, {sum(len(true) for _, true in results[JOINTS])} true boundaries\n")
    print("| From | Precision | Recall | F1 within 0.3 s | F1 within 0.1 s |\n|---|---|---|---|---|")
    scores = {}
    for name, takes in results.items():
        proposed, true = (sum(len(take[side]) for take in takes) for side in (0, 1))
        near, nearer = (sum(matches(*take, tolerance_s) for take in takes) for tolerance_s in TOLERANCES_S)
        scores[name] = 2 * near / (proposed + true)
        figures = (near / max(proposed, 1), near / true, scores[name], 2 * nearer / (proposed + true))
        print(f"| {name} | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |")
    print(f"\n{time.process_time():.0f} CPU-s in this process")
    return int(scores[JOINTS] < TARGET_F1)


def _alone(take, camera):
    """Return a copy of one video with a few more bytes, so that it is not held as a duplicate of the take."""
    path = take.with_name(f"{take.name}-{camera}.mp4")
    path.write_bytes((take / f"{camera}.mp4").read_bytes() + b"\0\0\0\x08free")
    return path


if __name__ == "__main__":
    sys.exit(main())
