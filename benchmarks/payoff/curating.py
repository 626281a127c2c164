"""Takes recordings through egodata's own commands, and reads back what the release has."""

import json
import os
import subprocess
import sys
from collections import defaultdict

import numpy as np
import polars as pl

_PROGRAM = """\
extends: teleop
observes: [state]
must_be_measured: [state, action]
split: {shares: {train: 1, validation: 0, test: 0}}
"""


def write_dataset(folder, world, sets):
    """Write `sets`, which has the recordings of each task, as a LeRobot v2.1 dataset with no hint of the faults."""
    (folder / "data/chunk-000").mkdir(parents=True)
    (folder / "meta").mkdir()
    episodes, frames = [], 0
    for task_index, (task, recordings) in enumerate(sets.items()):
        for recording in recordings:
            steps, index = np.arange(len(recording.state)), len(episodes)
            columns = {"observation.state": recording.state, "action": recording.action}
            columns |= {"timestamp": (steps / world.rate_hz).astype(np.float32), "frame_index": steps}
            columns |= {
                "episode_index": 0 * steps + index,
                "index": frames + steps,
                "task_index": 0 * steps + task_index,
            }
            pl.DataFrame(columns).write_parquet(folder / f"data/chunk-000/episode_{index:06d}.parquet")
            episodes.append({"episode_index": index, "tasks": [task], "length": len(steps)})
            frames += len(steps)
    vectors = {"observation.state": world.state_names, "action": world.action_names}
    features = {key: {"dtype": "float32", "shape": [len(names)], "names": names} for key, names in vectors.items()}
    features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
    for key in ("frame_index", "episode_index", "index", "task_index"):
        features[key] = {"dtype": "int64", "shape": [1], "names": None}
    info = {"codebase_version": "v2.1", "robot_type": world.robot, "fps": world.rate_hz, "features": features}
    info |= {"total_episodes": len(episodes), "total_frames": frames, "total_tasks": len(sets), "chunks_size": 100_000}
    info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    (folder / "meta/info.json").write_text(json.dumps(info))
    tasks = [{"task_index": index, "task": task} for index, task in enumerate(sets)]
    for name, rows in (("episodes", episodes), ("tasks", tasks)):
        (folder / f"meta/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def curate(folder, world, sets, keep):
    """Ingest, trim and release `sets`. Return each task's released episodes, as pairs of states and actions."""
    write_dataset(folder / "recordings", world, sets)
    (folder / "home/programs").mkdir(parents=True)
    (folder / "home/programs/lab.yaml").write_text(_PROGRAM)
    _egodata(folder, "ingest", "recordings", "--program", "lab", "--allow", "all")
    _egodata(folder, "trim", "--apply")
    _egodata(folder, "release", "build", "lab", "1.0.0", "--keep", str(keep))
    (train,) = (folder / "home").glob("lake/**/lerobot/train")
    tasks = dict(pl.read_parquet(train / "meta/tasks.parquet").select("task_index", pl.exclude("task_index")).rows())
    released = defaultdict(list)
    for rows in pl.read_parquet(train / "data/*/*.parquet").partition_by("episode_index"):
        valid = rows.filter("valid.observation.state", "valid.action")
        pair = tuple(np.array(valid[key].to_list(), np.float32) for key in ("observation.state", "action"))
        released[tasks[rows["task_index"][0]]].append(pair)
    return released


def _egodata(folder, *arguments):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("EGODATA_")}
    done = subprocess.run(
        [sys.executable, "-m", "egodata_assets.cli.main", *arguments],
        cwd=folder,
        env=environment | {"EGODATA_HOME": str(folder / "home")},
        capture_output=True,
        text=True,
    )
    (folder / f"{arguments[0]}.log").write_text(done.stdout + done.stderr)
    if done.returncode:
        sys.exit(f"egodata {' '.join(arguments)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
