"""CPU, wall time and peak memory of a command with all its processes."""

import json
import os
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import psutil

_MARK = "measured: "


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
    """Pages that its processes share count once."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                found = each.memory_info()
                total += found.rss - (found.shared if each is not process else 0)
    return total / 1e6


def run(command, log, **environment):
    # Under root, SVT-AV1 would take real-time priority and starve the machine.
    humble = ["setpriv", "--bounding-set", "-sys_nice", "--inh-caps", "-sys_nice"] * (os.getuid() == 0)
    settings = os.environ | {"HF_HUB_OFFLINE": "1"} | {name: str(value) for name, value in environment.items()}
    started, peak_mb, errors = time.monotonic(), 0, log.with_suffix(".errors")
    with log.open("w") as out, errors.open("w") as err:
        process = psutil.Popen([*humble, *map(str, command)], stdout=out, stderr=err, env=settings)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_mb = max(peak_mb, _memory_mb(process))
            time.sleep(min(0.2, 0.002 + (time.monotonic() - started) / 100))
    _, status, usage = ended
    whole, printed = Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, peak_mb), log.read_text()
    assert status == 0, f"{command} failed:\n{printed[-2000:]}{errors.read_text()[-3000:]}"
    marked = [json.loads(line.removeprefix(_MARK)) for line in printed.splitlines() if line.startswith(_MARK)]
    return Ran(whole, replace(whole, **marked[0]) if marked else whole, printed)


def _cpu_s():
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children(recursive=True)))


@contextmanager
def the_work():
    """For a contender, to leave its start-up out."""
    cpu_s, started = _cpu_s(), time.monotonic()
    yield
    print(_MARK + json.dumps({"cpu_s": _cpu_s() - cpu_s, "wall_s": time.monotonic() - started}), file=sys.stdout)
