"""What a lake of 1,000, 10,000 and 100,000 captures costs to run. `make scale` runs it.

    python -m benchmarks.scale [CAPTURES...]

The largest needs about 15 GB under TMPDIR and 8 GB of memory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

SIZES = (1_000, 10_000, 100_000)
MOST_FOR_A_FIRST_SEARCH = 1_000  # it takes most of an hour at 100,000
# In order, as each leaves the lake ready for the next. Those with a figure have it as their target, in seconds.
STEPS = {
    "generate": None,
    "rebuild_catalog": None,
    "first_survey": None,
    "first_search": None,
    "search": None,
    "reports": None,
    "idle_reports": None,
    "plan": 120,
    "one_upload": None,
    "run_with_one_upload": None,
    "history": None,
    "tick": 5,
    "tick_with_old_uploads": 5,
    "status": 2,
    "status_with_old_uploads": None,
    "status_as_json": None,
    "idle_night": None,
    "idle_run": None,
}


def measure(step, size):
    """Nothing, for a step that only prepares."""
    command = [sys.executable, "-m", "benchmarks.scale_steps", step, str(size)]
    said = subprocess.check_output(command, text=True, env=os.environ | {"STARTED_S": str(time.time())})
    return json.loads(said.splitlines()[-1])


def in_words(step, figures):
    asked = ", ".join(f"{count:,} {kind}" for kind, count in sorted(figures["requests"].items()))
    line = f"{figures['wall_s']:7.2f} s {figures['cpu_s']:7.2f} CPU-s {figures['peak_mb']:6,.0f} MB  {asked}"
    if target_s := STEPS[step]:
        ratio = figures["wall_s"] / target_s
        line += f"  (under {target_s} s)" if ratio < 1 else f"  (MISSES {target_s} s by {ratio:.1f}×)"
    return line


def main(sizes):
    figures, is_all_shown = {step: {} for step in STEPS}, True
    for size in sizes:
        print(f"{size:,} captures, {10 * size:,} episodes", flush=True)
        with tempfile.TemporaryDirectory() as home:
            os.environ.update(EGODATA_HOME=home, EGODATA_LAKE=f"{home}/lake", EGODATA_PARTITIONED_CHECKS="0")
            for step in (each for each in STEPS if each != "first_search" or size <= MOST_FOR_A_FIRST_SEARCH):
                if found := measure(step, size):
                    figures[step][size] = found
                    print(f"  {step:24}{in_words(step, found)}", flush=True)
            is_all_shown &= not subprocess.run(
                [sys.executable, "-m", "benchmarks.scale_ui", str(size)], check=False
            ).returncode
    print(f"Growth from {sizes[0]:,} captures to {sizes[-1]:,}")
    for step, own in ((step, own) for step, own in figures.items() if len(own) == len(sizes) > 1):
        small, large = ({**own[n], "requests": sum(own[n]["requests"].values())} for n in (sizes[0], sizes[-1]))
        print(f"  {step:24}" + ", ".join(f"{key} {large[key] / small[key]:.1f}×" for key in small))
    return not is_all_shown


if __name__ == "__main__":
    sizes = sorted(map(int, sys.argv[1:])) or SIZES
    if any(size < 1000 or size % 1000 for size in sizes):
        sys.exit("Give whole thousands of captures.")
    sys.exit(main(sizes))
