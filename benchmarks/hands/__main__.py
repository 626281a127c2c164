"""Prints both estimators' results on an Aria recording and on clips, and writes overlays."""

import argparse
import os
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from benchmarks.hands import aria, overlays
from benchmarks.hands.estimators import cameras_in, mediapipe, ours
from benchmarks.sync import SAMPLES
from egodata_assets_tests import models

MAX_ERROR_MM, MAX_FALSE_SHARE, MAX_CPU_MS = 12, 0.01, 20
NO_HANDS = "no_hands"
_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi")
_SAMPLES = {
    "samples/hands": ("headworn/neon/scene.mp4", "headworn/faces.mp4"),
    f"samples/{NO_HANDS}": ("gopro/*.mp4", "phone/face_bt601.mov", "robot/g*/videos/*/*/episode_000000.mp4"),
}


def compare_with_device(out):
    """Returns the targets that were missed."""
    path = SAMPLES / "aria/gen2_hands.vrs"
    truths, tallies = aria.true_hands(path), defaultdict(aria.Tally)
    for footage in (footage for footage in cameras_in(path) if footage.label in truths):
        estimates = {
            "egodata": ours(footage),
            "MediaPipe": mediapipe(footage),
            "MediaPipe, stills": mediapipe(footage, "stills"),
        }
        for name, estimate in estimates.items():
            tallies[name].add(truths[footage.label], estimate.frames)
        overlays.write_sheet(out / f"aria/{footage.label}.png", footage, estimates)
    print(f"\n{'Aria Gen 2':20}{'found':>10}{'right side':>12}{'false':>7}{'aligned mm':>12}{'unscaled mm':>13}")
    for name, tally in tallies.items():
        print(
            f"{name:20}{len(tally.aligned_mm):>4} of {tally.in_view}{tally.right_side:>12}{tally.false:>7}"
            f"{np.mean(tally.aligned_mm):>12.1f}{np.mean(tally.unscaled_mm):>13.1f}"
        )
    own, *peers = tallies.values()
    met = {
        "more hands than MediaPipe": all(len(own.aligned_mm) > len(peer.aligned_mm) for peer in peers),
        f"within {MAX_ERROR_MM} mm": np.mean(own.aligned_mm) <= MAX_ERROR_MM,
        "the right side for each": own.right_side == len(own.aligned_mm),
    }
    return [f"Aria: {target}" for target, is_met in met.items() if not is_met]


def compare_on_clips(group, paths, out):
    """Returns the targets that were missed."""
    print(f"\n{group:34}{'':>7}{'with a hand':>20}{'hands':>20}{'CPU ms a frame':>20}")
    print(f"{'':34}{'frames':>7}" + f"{'egodata':>10}{'MediaPipe':>10}" * 3)
    totals = np.zeros(7)
    for path in paths:
        if not (cameras := cameras_in(path)):
            sys.exit(f"{path} has no video that can be read. Take it out of the folder.")
        estimates = {"egodata": ours(cameras[0]), "MediaPipe": mediapipe(cameras[0])}
        name = path.stem if sum(other.stem == path.stem for other in paths) == 1 else f"{path.stem}-{paths.index(path)}"
        overlays.write_sheet(out / group / f"{name}.png", cameras[0], estimates)
        counts = np.array([[len(hands) for hands in estimate.frames] for estimate in estimates.values()])
        cpu_s = [estimate.cpu_s for estimate in estimates.values()]
        row = np.array([counts.shape[1], *(counts > 0).sum(axis=1), *counts.sum(axis=1), *cpu_s])
        totals += row
        _print_row(name, row)
    _print_row("all", totals)
    frames, own, peer, _, _, own_cpu_s, _ = totals
    met = {f"at most {MAX_CPU_MS} ms a frame": 1000 * own_cpu_s / frames <= MAX_CPU_MS}
    if NO_HANDS in Path(group).parts:
        met[f"false hands in under {MAX_FALSE_SHARE:.0%} of frames"] = own / frames < MAX_FALSE_SHARE
    else:
        met["a hand in more frames than MediaPipe"] = own > peer or own == frames
    return [f"{group}: {target}" for target, is_met in met.items() if not is_met]


def _print_row(name, row):
    counts, times = (f"{count:>10.0f}" for count in row[1:5]), (f"{1000 * cpu_s / row[0]:>10.1f}" for cpu_s in row[5:])
    print(f"{name[:33]:34}{row[0]:>7.0f}", *counts, *times, sep="", flush=True)


def _groups_in(folder):
    groups = defaultdict(list)
    for path in sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES):
        groups[str(path.parent.relative_to(folder.parent))].append(path)
    return groups or sys.exit(f"{folder} holds no video. Name a folder with files that end in {', '.join(_SUFFIXES)}.")


def main():
    parser = argparse.ArgumentParser(prog="make hands", description=__doc__)
    about = f"a folder of first-person clips, in place of the samples. Those under `{NO_HANDS}` show no wearer's hand."
    parser.add_argument("--clips", type=Path, help=about)
    parser.add_argument("--out", type=Path, default=Path(".tools/hands"), help="the folder for the overlays")
    options = parser.parse_args()
    os.environ |= {"EGODATA_CORES": "1"} | ({"EGODATA_MODELS": str(models.SHARED)} if models.SHARED.is_dir() else {})
    cv2.setNumThreads(1)  # so that this thread's time is all of the estimator's
    if options.clips:
        groups, missed = _groups_in(options.clips.resolve()), []
    elif SAMPLES.is_dir():
        groups = {group: [p for name in names for p in sorted(SAMPLES.glob(name))] for group, names in _SAMPLES.items()}
        missed = compare_with_device(options.out)
    else:
        sys.exit(f"{SAMPLES} is not there. Set EGODATA_SAMPLES to the sample recordings, or give --clips.")
    for group, paths in groups.items():
        missed += compare_on_clips(group, paths, options.out)
    print(f"\nThe overlays are in {options.out}. Left hands are blue, and right hands yellow.")
    sys.exit("\n".join(f"Missed, {target}." for target in missed) or None)


if __name__ == "__main__":
    main()
