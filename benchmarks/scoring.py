"""What `egodata score` costs for 1,000 and 10,000 episodes. `make scoring` runs it.

    python -m benchmarks.scoring [EPISODES...]

One real G1 episode goes through the pipeline. Each clone has its records, and the joints of one of the 40 real
episodes, retimed to about 300 steps and nudged. All are of one task. 10,000 need 1.5 GB under TMPDIR.
"""

import json
import os
import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.real_clips import SAMPLES
from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.lake import open_lake
from egodata_assets.core.lake.checksums import json_with_checksum
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.timeline import View
from egodata_assets.pipeline.run import CaptureRun, user_programs

SIZES, TARGET_CPU_S = (1_000, 10_000), 60
DATASET = SAMPLES / "robot/g1_bottle_40"
# The command reports its own peak, since the one that the system keeps for a child includes its parent's.
MEASURED = """
import sys, time
from egodata_assets.cli.main import main
assert main() == 0
print(time.process_time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


def real_joints():
    """Return each real episode's state and action, side by side."""
    tables = (pq.read_table(path) for path in sorted(DATASET.glob("data/*/*.parquet")))
    return [np.hstack([np.stack(table[key].to_numpy()) for key in (STATE, ACTION)]) for table in tables]


def perturbed(joints, random):
    """Return an episode at another, uneven pace, with a slow drift that its state and its action share."""
    steps = random.integers(270, 331)
    phase = np.linspace(0, 1, steps)
    rows = (phase + random.normal(0, 0.03) * np.sin(np.pi * phase)) * (len(joints) - 1)
    before, part = np.minimum(rows.astype(int), len(joints) - 2), (rows % 1)[:, None]
    width = joints.shape[1] // 2
    drift = np.sin(phase[:, None] * random.uniform(1, 6, width) + random.uniform(0, 7, width)) * joints.std(0)[:width]
    values = joints[before] * (1 - part) + joints[before + 1] * part + 0.1 * np.tile(drift, 2)
    return np.hsplit(values.astype(np.float32), 2)


class Model:
    """The records of a capture that was really ingested."""

    def __init__(self, lake):
        arrival = discover.find(str(DATASET), lake.store.url()).arrivals[0]
        capture = receive(lake, arrival, Overrides(rights=dict.fromkeys(Right, True)), "benchmark").id
        self.state = CaptureRun(lake, user_programs(), capture).state
        self.view = lake.pinned(self.state.records["view"], View)
        self.table = pq.read_table(lake.payload(self.view, views.TABLE))
        self.lake, self.joints = lake, real_joints()

    def clone(self, number):
        name, random = f"k{number:06d}", np.random.default_rng(number)
        state_values, action_values = perturbed(self.joints[number % len(self.joints)], random)
        steps, root = len(state_values), Path(self.lake.store.url())
        state, view = (json.loads(r.model_dump_json().replace(self.state.id, name)) for r in (self.state, self.view))
        table = self.table.slice(0, steps)
        for key, values in ((STATE, state_values), (ACTION, action_values)):
            column = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
            table = table.set_column(table.column_names.index(key), key, column)
        (path := root / view["folder"] / views.TABLE).parent.mkdir(parents=True)
        pq.write_table(table, path, compression="zstd")
        view["files"][views.TABLE] = {"sha256": sha256(data := path.read_bytes()).hexdigest(), "size_bytes": len(data)}
        view["result"]["grid"]["steps"] = steps
        state["public_id"] = sha256(name.encode()).hexdigest()[:16]
        bounds = {"start_ns": 0, "end_ns": self.view.result.grid.time_ns(steps)}
        state["episodes"][0] |= {"id": f"{state['public_id']}.000", "steps": steps, "bounds": bounds}
        for key, record in ((view["location"], view), (self.lake.numbered(ledger.states(name), 1), state)):
            (root / key).parent.mkdir(parents=True, exist_ok=True)
            (root / key).write_bytes(json_with_checksum(json.dumps(record, separators=(",", ":")).encode()))
        self.lake.mark("changed", name)


def run_score():
    """Run the command, and return how many episodes it scored, its CPU-s and its peak in MB."""
    done = subprocess.run([sys.executable, "-c", MEASURED, "score", "--json"], capture_output=True, check=True)
    cpu_s, peak_kb = map(float, done.stderr.split()[-2:])
    return sum(entry["score"] is not None for entry in json.loads(done.stdout)), cpu_s, peak_kb / 1024


def main(sizes):
    costs = []
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(EGODATA_HOME=home, EGODATA_LAKE=f"{home}/lake")
        with open_lake() as lake:
            model = Model(lake)
            for made, size in zip((1, *sizes), sizes, strict=False):
                for number in range(made, size):
                    model.clone(number)
                catalog.snapshot(lake)
                (scored, cpu_s, peak_mb), (_, again_s, _) = run_score(), run_score()
                assert scored == size
                costs.append(cpu_s)
                print(f"{size:,} episodes: {cpu_s:.1f} CPU-s and {peak_mb:,.0f} MB; {again_s:.1f} CPU-s for a rerun")
    if len(sizes) > 1:
        allowed = sizes[-1] * np.log(sizes[-1]) / (sizes[0] * np.log(sizes[0]))
        print(f"The cost grows {costs[-1] / costs[0]:.1f}×, where n log n grows {allowed:.1f}×.")
    return any(cpu_s >= TARGET_CPU_S for size, cpu_s in zip(sizes, costs, strict=True) if size <= SIZES[-1])


if __name__ == "__main__":
    if not DATASET.is_dir():
        sys.exit(f"{DATASET} is missing. Set EGODATA_SAMPLES to the folder of sample recordings.")
    sys.exit(main(sorted(map(int, sys.argv[1:])) or SIZES))
