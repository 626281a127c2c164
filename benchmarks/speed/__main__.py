"""Runs the rounds, and prints each ratio's median with its least and its most."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import inputs, rows

INPUTS = Path(__file__).parents[2] / ".tools/bench"
SHORT_TAKES, SHORT_S, LONG_S, LONG_EPISODES = 20, 2, 120, 4
PAIRS = [  # the work, ours, and the other
    ("Clips and export", "ours, default", "LeRobot, default"),
    ("The same, at LeRobot's fastest settings", "ours, fastest", "LeRobot, fastest"),
    ("Clips and export", "ours, default", "ffmpeg"),
    ("Raw files to a release", "ours, raw to release", "LeRobot, default, with start-up"),
    *((f"A version with new {each}", f"ours, new {each}", "ours, default") for each in rows.CHANGES),
    ("Ingest and video checks", "ours, ingest", "hflow"),
    ("Conversion", "ours, convert", "forge"),
]


def kept(name, write):
    """Its manifest is written last."""
    if not (INPUTS / name / "capture.yaml").exists():
        shutil.rmtree(INPUTS / name, ignore_errors=True)
        write(INPUTS / name)
    return INPUTS / name


def long_take():
    return kept("long", lambda folder: inputs.write_take(folder, 0, LONG_S, LONG_EPISODES))


def short_takes():
    return [
        kept(f"short-{n:02d}", lambda folder, n=n: inputs.write_take(folder, n + 1, SHORT_S))
        for n in range(SHORT_TAKES)
    ]


PARTS = {
    "long": lambda scratch: rows.exports(scratch, [long_take()], LONG_EPISODES),
    "short": lambda scratch: rows.exports(scratch, short_takes(), SHORT_TAKES),
    "mcap": lambda scratch: (rows.mcap(scratch, long_take()), {}),
    "overhead": lambda scratch: (rows.overhead(scratch), {}),
    "hour": lambda scratch: (rows.hour(scratch, kept("hour", inputs.write_hour)), {}),
}


def spread(values):
    def figure(value):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    least, middle, most = map(figure, (min(values), statistics.median(values), max(values)))
    return middle + f" ({least} to {most})" * (least != most)


def table(headings, lines):
    if lines:
        print("\n" + "\n".join(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *lines)))


def report(part, rounds):
    print(f"\n## {part}")
    costs, qualities = zip(*rounds, strict=True)
    measures = ("cpu_s", "wall_s", "peak_mb")
    ratios = [
        [work, other, *(spread([getattr(c[other], m) / getattr(c[ours], m) for c in costs]) for m in measures)]
        for work, ours, other in PAIRS
        if ours in costs[0]
    ]
    table(["Their cost over ours", "Beside", "CPU", "Wall time", "Peak memory"], ratios)
    for headings, found in ((["CPU-s", "Wall s", "Peak MB"], costs), (["PSNR dB", "MB", "Samples a CPU-s"], qualities)):
        lines = [[name, *map(spread, zip(*(vars(f[name]).values() for f in found), strict=True))] for name in found[0]]
        table(["", *headings], lines)
    if part == "overhead":
        print(f"\nFor each capture: {spread([each['batch'].cpu_s / rows.TINY_CAPTURES for each in costs])} CPU-s")
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="of each part but the hour")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        rounds = []
        for _ in range(1 if part == "hour" else arguments.rounds):
            with tempfile.TemporaryDirectory() as scratch:
                rounds.append(PARTS[part](Path(scratch)))
        report(part, rounds)


if __name__ == "__main__":
    main()
