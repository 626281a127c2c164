"""What ten times the recording costs, from the files to a verdict and a clip. `make scaling` runs it."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import faults
from benchmarks.takes import Played, Worn

SECONDS = (30, 300)
SIZE = (320, 240)


def measure(folder):
    """Runs in a process of its own, so that the peak is this take's alone."""
    started_s = time.process_time()
    state = faults.judge_written(Path(folder))
    assert state.episodes, state.reason
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    print(time.process_time() - started_s, int(status["VmHWM"].split()[0]) / 1024)


def main():
    for take in (Worn, Played):
        costs = []
        for seconds in SECONDS:
            with tempfile.TemporaryDirectory() as folder:
                faults.write(take(0, seconds, SIZE), Path(folder))
                said = subprocess.check_output([sys.executable, "-m", __spec__.name, folder], text=True)
            costs.append([float(figure) for figure in said.split()])
        (short_s, short_mb), (long_s, long_mb) = costs
        print(f"{take.__name__}: {short_s:.1f} to {long_s:.1f} CPU-s ({long_s / short_s:.1f}×),", end=" ")
        print(f"{short_mb:.0f} to {long_mb:.0f} MB at peak ({long_mb / short_mb:.2f}×)")


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
