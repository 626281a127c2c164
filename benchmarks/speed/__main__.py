"""Measures each part, and prints its table as soon as it ends. It exits with 1 if a part failed."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks.speed import everyday, robots, takes
from benchmarks.speed.homes import CHECKOUT
from benchmarks.speed.results import table
from benchmarks.speed.stock import FULL, SMALL, Stock
from egodata_assets_tests import models

PARTS = {
    "long": takes.long,
    "g1": robots.g1,
    "batch": everyday.batch,
    "mcap": robots.mcap,
    "teleop": robots.teleop,
    "short": takes.short,
}
OPTIONAL_PARTS = {"hour": takes.hour}


def measure(name, part, stock, rounds):
    """Print a part's rows, with those that it gave before a failure. Return whether it ran to its end."""
    rows, failure, started = [], None, time.monotonic()
    try:
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as scratch:
                for row in part(stock, Path(scratch)):
                    rows.append(row)
    except Exception:
        failure = traceback.format_exc()
    print(f"\n## {name} ({time.monotonic() - started:.0f} s)\n\n{table(rows)}", flush=True)
    if failure:
        print(f"\nThis part FAILED:\n{failure}", flush=True)
    return not failure


def main():
    parser, parts = argparse.ArgumentParser(description=__doc__), PARTS | OPTIONAL_PARTS
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all but the hour")
    parser.add_argument("--rounds", type=int, default=1, help="of each part")
    parser.add_argument("--small", action="store_true", help="use small inputs, which show only that the parts run")
    parser.add_argument("--prepare", action="store_true", help="only write the inputs of the default parts")
    parser.add_argument("--inputs", type=Path, default=CHECKOUT / ".tools/bench", help="the folder that keeps them")
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    if models.SHARED.is_dir():
        os.environ["EGODATA_MODELS"] = str(models.SHARED)
    for name in ("PYTHONDONTWRITEBYTECODE", "EGODATA_LAKE"):
        os.environ.pop(name, None)
    stock = Stock(arguments.inputs.resolve(), SMALL if arguments.small else FULL)
    if arguments.prepare:
        stock.prepare()
        return 0
    if arguments.small:
        print("The inputs are small, so these figures say nothing about the targets.")
    ended = [measure(name, parts[name], stock, arguments.rounds) for name in arguments.parts or PARTS]
    return 0 if all(ended) else 1


if __name__ == "__main__":
    sys.exit(main())
