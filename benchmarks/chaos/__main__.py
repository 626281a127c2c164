import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.chaos import captures, faults
from benchmarks.chaos.run import FaultRun
from benchmarks.chaos.topology import MissingProgramError, topology


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--short", action="store_true", help="12 captures and each fault once, in place of 200")
    arguments = parser.parse_args()
    count, planned = (12, faults.EACH_ONCE) if arguments.short else (200, faults.MANY)
    folder, started_s = Path(tempfile.mkdtemp(prefix="egodata-chaos-")), time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that the servers stop too

    def say(text):
        print(f"{time.monotonic() - started_s:5.0f} s  {text}", flush=True)

    say(f"seed {arguments.seed}; the logs are in {folder}, which stays if the run fails")
    try:
        with topology(folder, captures.programs(count), arguments.seed) as site:
            site.start("code", "ui", "proxy")
            run = FaultRun(site, count, arguments.seed, say)
            run.through(planned)
    except MissingProgramError as error:
        sys.exit(str(error))
    say("all holds")
    cpu_s = {name: round(spent) for name, spent in site.cpu_s.most_common()} | {"this": round(time.process_time())}
    figures = {"injected": dict(run.injected), "S3 requests": site.network.requests, **run.figures}
    figures |= {"processes that ended by themselves": dict(site.ended_by_itself) or 0}
    for name, value in (figures | {"CPU-s": cpu_s | {"in all": sum(cpu_s.values())}}).items():
        print(f"{name}:", *([f"\n  {k}: {v}" for k, v in value.items()] if isinstance(value, dict) else [value]))
    shutil.rmtree(folder)


main()
