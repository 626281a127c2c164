"""Plants copies of real clips, and counts those that are found and the links that are false. `make copies` runs it."""

import os
import sys
import tempfile
import time
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

from egodata_assets.analyzers.fingerprint import Thumbnails
from egodata_assets.analyzers.frames import small_copy
from egodata_assets.capture.fingerprints import Fingerprints, unpack
from egodata_assets.curation.duplicates import find_copies
from egodata_assets_tests import factories as make

SAMPLES = Path(os.environ.get("EGODATA_SAMPLES") or Path(__file__).parents[2] / "shared/samples")
CLIP_S, WIDTH, SEED = 4, 320, 1  # the settings were chosen on seed 0
FOOTAGE = ("gopro/*.mp4", "headworn/neon/scene.mp4", "phone/variable_rate.mov", "robot/*/videos/**/*.mp4")
CHANGES = ("re-encoded", "trimmed", "resized", "brightened", "mirrored", "half rate", "the first five")
BARRED = ("letterboxed", "letterboxed and the first five")  # planted from a seed of their own
SCREENS = ((320, 240), (256, 256), (426, 240), (240, 426))


def clips_of(path, most=4):
    """Stretches of one video are other attempts in the same scene, so they must not be linked."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        fps, size = Fraction(round(stream.average_rate)), (WIDTH, WIDTH * stream.height // stream.width // 2 * 2)
        frames = (
            cv2.resize(f.to_ndarray(format="rgb24"), size, interpolation=cv2.INTER_AREA)
            for f in container.decode(stream)
        )
        for _ in range(most):
            if len(clip := list(islice(frames, int(CLIP_S * fps)))) >= 2 * fps:
                yield clip, fps


def letterboxed(frames, width, height):
    """On its side if the picture would fill the screen."""
    if abs(frames[0].shape[1] / frames[0].shape[0] - width / height) < 0.05:
        width, height = height, width + 40
    scale = min(width / frames[0].shape[1], height / frames[0].shape[0])
    across, down = (round(side * scale) for side in frames[0].shape[1::-1])
    bars = [(spare // 2, spare - spare // 2) for spare in (height - down, width - across, 0)]
    return [np.pad(cv2.resize(each, (across, down), interpolation=cv2.INTER_AREA), bars) for each in frames]


def changed(frames, fps, change, chance):
    def does(name):
        return change == name or (change.endswith(CHANGES[-1]) and name in CHANGES[:5])

    if does("trimmed"):
        frames = frames[chance.integers(1, len(frames) // 4) : -chance.integers(1, len(frames) // 4)]
    if does("half rate"):
        frames, fps = frames[::2], fps / 2
    if does("resized"):
        size = tuple(
            int(side * scale) // 2 * 2 for scale in [chance.uniform(0.4, 1.5)] for side in frames[0].shape[1::-1]
        )
        frames = [cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in frames]
    if change in BARRED:
        frames = letterboxed(frames, *SCREENS[chance.integers(len(SCREENS))])
    if does("brightened"):
        levels = (255 * (np.arange(256) / 255) ** chance.uniform(0.75, 1) + chance.uniform(5, 30)).clip(0, 255)
        frames = [levels.astype(np.uint8)[each] for each in frames]
    if does("mirrored"):
        frames = [np.ascontiguousarray(each[:, ::-1]) for each in frames]
    return frames, fps, chance.integers(28, 36) if does("re-encoded") else 23


def prints_of(path, frames, fps, crf=18):
    options = {"preset": "veryfast", "crf": str(crf)}
    make.video(path, len(frames), fps, size=frames[0].shape[1::-1], draw=frames.__getitem__, options=options)
    with av.open(str(path)) as container:
        planes = [(frame.time, frame.to_ndarray()[: frame.height]) for frame in container.decode(video=0)]
    thumbnails = Thumbnails()
    pictures = unpack([thumbnails.of(luma, small_copy(luma)) for _, luma in planes])
    return Fingerprints(np.array([at for at, _ in planes]), runs=np.zeros(0, np.uint64), **pictures)


def planted(paths, seed, most=4, changes=CHANGES):
    """By clip and change."""
    chances, prints = {False: np.random.default_rng(seed), True: np.random.default_rng([seed, 1])}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for number, (frames, fps) in enumerate(clip for path in paths for clip in clips_of(path, most)):
            prints[number, ""] = prints_of(Path(scratch, "a.mp4"), frames, fps)
            for change in changes:
                copy = changed(frames, fps, change, chances[change in BARRED])
                prints[number, change] = prints_of(Path(scratch, "a.mp4"), *copy)
    return prints


def tally(prints, change):
    """Each kind is searched for with the originals alone, so that no copy is found by way of another."""
    names = {f"{number} {own}": each for (number, own), each in prints.items() if own in ("", change)}
    search = find_copies(sorted(names), names.__getitem__)
    pairs = [[name.split()[0] for name in each.captures] for each in search.copies]
    missed = {name.split()[0] for name in names} - {one for one, other in pairs if one == other}
    return sorted(missed), [pair for pair in pairs if pair[0] != pair[1]], search


def main():
    changes = (*CHANGES, *BARRED)
    prints = planted(sorted(path for pattern in FOOTAGE for path in SAMPLES.glob(pattern)), SEED, changes=changes)
    clips, found, false = len(prints) // (len(changes) + 1), 0, 0
    for change in changes:
        began = time.process_time()
        missed, wrong, search = tally(prints, change)
        found, false = found + clips - len(missed), false + len(wrong)
        unverified = len({name.split()[0] for name in search.unsearchable} & {*missed})
        print(f"{change}: {clips - len(missed)} of {clips} found ({unverified} misses called unverified);", end=" ")
        print(f"{len(wrong)} false links; {search.trials} trials; {time.process_time() - began:.1f} CPU-s")
    print(f"All: {found} of {clips * len(changes)} ({found / clips / len(changes):.1%}); {false} false links")
    return bool(false)


if __name__ == "__main__":
    sys.exit(main())
