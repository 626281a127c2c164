"""CPU, wall time and peak memory of a command with all its processes."""

import ctypes
import json
import os
import resource
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import psutil

_MARK = "measured: "
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float

    def then(self, other):
        return Cost(self.cpu_s + other.cpu_s, self.wall_s + other.wall_s, max(self.peak_mb, other.peak_mb))


@dataclass(frozen=True)
class Ran:
    whole: Cost
    work: Cost  # what it marked with `the_work`, or else all of it
    printed: str


def _memory_mb(process):
    """Pages of files that its processes share count once."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                memory = member.memory_info()
                total += memory.rss - (memory.shared if member is not process else 0)
    return total / 1e6


def _ended_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command, folder, **environment):
    """Run a command in `folder`, which also gets its output, and raise if it fails."""
    # A process that outlives the command, as a fork server does, becomes our child, so that its CPU counts too.
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    # Under root, SVT-AV1 would take real-time priority and starve the machine.
    humble = ["setpriv", "--bounding-set", "-sys_nice", "--inh-caps", "-sys_nice"] * (os.getuid() == 0)
    settings = os.environ | {name: str(value) for name, value in environment.items()}
    log, errors, ended, sizes_mb = folder / "log", folder / "errors", threading.Event(), [0]

    def sample():
        while not ended.wait(0.2):
            sizes_mb.append(_memory_mb(process))

    others, cpu_before_s, started = set(psutil.Process().children()), _ended_cpu_s(), time.monotonic()
    with log.open("w") as out, errors.open("w") as err:
        process = psutil.Popen(
            [*humble, *map(str, command)], stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=settings, cwd=folder
        )
        threading.Thread(target=sample, daemon=True).start()
        status = os.waitpid(process.pid, 0)[1]
    wall_s = time.monotonic() - started
    ended.set()
    while left := set(psutil.Process().children()) - others:
        assert not psutil.wait_procs(left, timeout=30)[1], f"{command} left a process running"
    whole, printed = Cost(_ended_cpu_s() - cpu_before_s, wall_s, max(sizes_mb)), log.read_text()
    assert status == 0, f"{command} failed:\n{printed[-2000:]}{errors.read_text()[-3000:]}"
    marked = [json.loads(line.removeprefix(_MARK)) for line in printed.splitlines() if line.startswith(_MARK)]
    return Ran(whole, replace(whole, **marked[0]) if marked else whole, printed)


def _cpu_s():
    others = psutil.Process().children(recursive=True)
    return time.process_time() + _ended_cpu_s() + sum(sum(process.cpu_times()[:4]) for process in others)


@contextmanager
def the_work():
    """For a contender, to leave its start-up out."""
    cpu_s, started = _cpu_s(), time.monotonic()
    yield
    print(_MARK + json.dumps({"cpu_s": _cpu_s() - cpu_s, "wall_s": time.monotonic() - started}))
