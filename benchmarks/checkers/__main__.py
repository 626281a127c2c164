"""Runs `egodata check`, robovet and lerobot-doctor on the same planted faults, and times `check` against decoding.

A checker has found a fault if it says something of that episode, at any severity, that it does not say of the same
episode untouched.
"""

import argparse
import csv
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.checkers.planting import IN_THE_FILES, IN_THE_SIGNALS, write_dataset, write_full_size
from benchmarks.real_clips import SAMPLES

G1, FULL_SIZE = SAMPLES / "robot/g1_bottle_40", SAMPLES / "robot/lerobot_v21_partial"
EGODATA = Path(sys.executable).with_name("egodata")
DECODE = """
import av, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.mp4"):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        for frame in container.decode(video=0):
            pass
"""
# The defects that `robovet demo` plants, each with its episode and the code or the measure that should name it.
DEMO = {
    "timestamps start late": (0, "timestamp_grid"),
    "short video": (1, "dataset_cameras"),
    "jittering timestamps": (2, "timestamp_grid"),
    "mostly idle": (3, "idle_share"),
    "jerky motion": (4, "roughness|action_disagreement"),
    "wrong statistics": (5, "stale_statistics"),
    "wrong length": (6, "episode_lengths"),
    "duplicate": (7, "near_duplicates"),
    "MPEG-4 video": (0, "video_format"),
    "wrong total": (None, "dataset_totals"),
}


def printed_by(*command):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    return subprocess.run([*map(str, command)], capture_output=True, text=True, env=environment, check=False).stdout


def by_egodata(folder, _):
    """Return a pair of an episode's number and a code for each thing that it says. So do the next two."""
    report = json.loads(printed_by(EGODATA, "check", folder, "--json"))
    problems = (*report["faults"], *report["warnings"])
    said = {(place["episode"], problem["code"]) for problem in problems for place in problem["occurrences"]}
    said |= {(score["episode"], reason["measure"]) for score in report["scores"] for reason in score["reasons"]}
    return {(name and int(name.removeprefix("episode-")), code) for name, code in said}


def by_robovet(folder, peers):
    printed_by(peers / "robovet", "doctor", folder, "--json", found := folder.with_suffix(".json"))
    printed_by(peers / "robovet", "score", folder, "--csv", scores := folder.with_suffix(".csv"))
    results = [result for result in json.loads(found.read_text())["results"] if result["severity"] != "PASS"]
    said = {
        (number, r["check_id"]) for r in results for number in {*r["episodes"], *_numbers(json.dumps(r["details"]))}
    }
    rows = csv.DictReader(scores.read_text().splitlines()) if scores.exists() else ()
    return said | {(int(row["episode_index"]), flag) for row in rows for flag in row["flags"].split("|") if flag}


def by_lerobot_doctor(folder, peers):
    checks = json.loads(printed_by(peers / "lerobot-doctor", "check", folder, "--json", "--verbose"))["checks"]
    messages = [m["message"] for check in checks for m in check["messages"] if m["severity"] != "PASS"]
    return {(number, re.sub(r"[\d.]+", "", message)) for message in messages for number in _numbers(message)}


def _numbers(text):
    """Return every number that a message may mean as an episode's. Reading too many only favours the peers."""
    lists = re.findall(r"(?i)(?:episode|ep)[ _]?(\d+)|(?:[:s] )(\[[^\]]*\])", text)
    return {int(number) for groups in lists for number in re.findall(r"(?<![\d.])\d+(?![\d.])", " ".join(groups))}


CHECKERS = {"egodata": by_egodata, "robovet": by_robovet, "lerobot-doctor": by_lerobot_doctor}


def compare(scratch, peers):
    totals = dict.fromkeys(CHECKERS, 0)
    clean = write_dataset(G1, scratch / "clean", 40, {})
    untouched = {name: checker(clean, peers) for name, checker in CHECKERS.items()}
    for title, faults in (("signals", IN_THE_SIGNALS), ("files", IN_THE_FILES)):
        planted = {2 * number + 1: fault for number, fault in enumerate(faults)}
        folder = write_dataset(G1, scratch / title, 40, planted)
        said = {name: checker(folder, peers) - untouched[name] for name, checker in CHECKERS.items()}
        for episode, fault in planted.items():
            found = {name: sorted(code[:24] for number, code in said[name] if number == episode) for name in CHECKERS}
            totals = {name: totals[name] + bool(found[name]) for name in CHECKERS}
            print(f"{fault.__name__:30}", *(f"{name}: {', '.join(codes) or '-'};" for name, codes in found.items()))
        others = {name: sorted({n for n, _ in said[name] if n is not None} - planted.keys()) for name in CHECKERS}
        print("untouched episodes that are newly named:", others, flush=True)
    print(f"of {len(IN_THE_SIGNALS) + len(IN_THE_FILES)} faults:", totals)
    printed_by(peers / "robovet", "demo", scratch / "demo")
    said = by_egodata(scratch / "demo", peers)
    missed = [
        name
        for name, (episode, codes) in DEMO.items()
        if not any(number == episode and re.fullmatch(codes, code) for number, code in said)
    ]
    print(f"of robovet's {len(DEMO)} demo defects, egodata misses:", missed or "none")


def cost_of(*command):
    def cpu_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before_s, started = cpu_s(), time.monotonic()
    printed_by(*command)
    return cpu_s() - before_s, time.monotonic() - started


def time_check(scratch):
    for title, folder in (("320x240 H.264", G1), ("640x480 AV1", write_full_size(FULL_SIZE, scratch / "av1", 40))):
        cpu_s, wall_s = cost_of(EGODATA, "check", folder)
        print(f"{title}: check takes {cpu_s:.1f} CPU-s, and {wall_s:.1f} s")
        decode_cpu_s, decode_s = cost_of(sys.executable, "-c", DECODE, folder)
        ratios = f"{cpu_s / decode_cpu_s:.1f}x the CPU, {wall_s / decode_s:.1f}x the time"
        print(f"  decoding alone takes {decode_cpu_s:.1f} CPU-s, and {decode_s:.1f} s ({ratios})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("faults", "time"))
    parser.add_argument("--peers", type=Path, default=Path(".tools/checkers/bin"), help="the folder of their commands")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "time":
            compare(Path(scratch), arguments.peers.absolute())
        if arguments.only != "faults":
            time_check(Path(scratch))


if __name__ == "__main__":
    main()
