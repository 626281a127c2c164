"""Plants copies of real clips, and counts those that are found and the links that are false. `make copies` runs it."""

import argparse
import os
import pickle
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path

from benchmarks import planted_copies as plant
from benchmarks.planted_copies import CHANGES
from egodata_assets.capture.fingerprints import Fingerprints
from egodata_assets.curation.duplicates import find_new_copies, index_entry

SAMPLES = Path(os.environ.get("EGODATA_SAMPLES") or Path(__file__).parents[2] / "shared/samples")
FOOTAGE = ("gopro/*.mp4", "headworn/neon/scene.mp4", "phone/variable_rate.mov", "robot/[gl][re]*/videos/**/*.mp4")
ATTEMPTS = "robot/g1_bottle_40/videos/**/*.mp4"
FROZEN = "file-000"  # a simulated camera that shows one picture throughout, so its four clips are the same


def clips_in(paths, most=1):
    """By name."""
    return {
        f"{path.parent.name[-8:]}/{path.stem}#{number}": clip
        for path in paths
        for number, clip in enumerate(plant.clips_of(path, most))
    }


def stills_in(paths):
    """The first frame of each video, as a still scene."""
    firsts = {f"still/{path.stem}": next(plant.clips_of(path, 1, 0.1)) for path in paths}
    return {name: (plant.held(clip[0], fps, plant.chance_for(name)), fps) for name, (clip, fps) in firsts.items()}


def planted(clips, change):
    """The thumbnails of each copy, by the names of its sources. With no change, those of the clips themselves."""
    if not change:
        return {(name,): plant.thumbnails_of(plant.encoded(*clip)) for name, clip in clips.items()}
    if change == "montage":
        names = plant.chance_for(change).permutation(list(clips)).tolist()
        groups = [tuple(names[first : first + 3]) for first in range(0, len(names), 3)]
        copies = ((group, plant.montage([clips[name] for name in group], plant.chance_for(group))) for group in groups)
        return {group: plant.thumbnails_of(plant.encoded(*copy, 23)) for group, copy in copies}
    return {
        (name,): plant.thumbnails_of(
            plant.encoded(*plant.changed(*clip, CHANGES[change], plant.chance_for(name, change)))
        )
        for name, clip in clips.items()
    }


def tally(originals, copies):
    """Return the sources whose copy is missed, the false links, the links among the frozen clips, and the search.

    One kind of copy is added to an index of the originals alone, and only a direct link to its source counts. With no
    copies, the originals are searched for among themselves.
    """
    sources = {name: (name,) for (name,) in originals} | {f"copy of {'+'.join(names)}": names for names in copies}
    videos = zip(sources, (*originals.values(), *copies.values()), strict=True)
    prints = {name: Fingerprints.from_thumbnails(*video) for name, video in videos}
    search = find_new_copies(len(copies or originals), {n: index_entry(prints[n]) for n in prints}, prints.__getitem__)
    pairs = {frozenset(copy.captures) for copy in search.copies}
    missed = [name for names in copies for name in names if {name, f"copy of {'+'.join(names)}"} not in pairs]
    others = sorted(sorted(pair) for pair in pairs if not set.intersection(*({*sources[name]} for name in pair)))
    false = [pair for pair in others if not all(FROZEN in name for name in pair)]
    return missed, false, len(others) - len(false), search


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path, help="more footage, of which the first 4 s are used")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the thumbnails between runs")
    parser.add_argument("--only", nargs="+", help="run only these sets or kinds of copy")
    arguments, attempts, total = parser.parse_args(), sorted(SAMPLES.glob(ATTEMPTS)), Counter()
    footage = sorted(path for pattern in FOOTAGE for path in SAMPLES.glob(pattern))
    sets = {
        "tuning": lambda: clips_in(footage, 4) | stills_in(attempts[:4]),
        "held out": lambda: clips_in(attempts[20::3]) | stills_in(attempts[30:33]),
    } | ({"more": lambda: clips_in(arguments.videos)} if arguments.videos else {})

    def cached(name, make):
        if not arguments.cache:
            return make()
        if not (path := arguments.cache / f"{name}.pickle").exists():
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    def chosen(names):
        return [name for name in names if name in (arguments.only or ())] or names

    for name in chosen(sets):
        clips, counts = cache(sets[name]), Counter()
        for change in ("", *chosen(CHANGES)):
            copies = cached(f"{name}-{change}", lambda clips=clips, change=change: planted(clips(), change))
            if not change:
                originals = copies
                _, false, frozen, _ = tally(originals, {})
                counts.update(false=len(false))
                print(f"{name}, the clips alone: {len(false)} false links; {frozen} among the frozen clips", *false)
                continue
            began = time.process_time()
            missed, false, frozen, search = tally(originals, copies)
            counts.update(planted=len(originals), found=len(originals) - len(missed), false=len(false))
            print(f"{name}, {change}: {len(originals) - len(missed)} of {len(originals)} found;", end=" ")
            print(f"{len(false)} false links; {frozen} among the frozen clips; {search.trials} trials;", end=" ")
            print(f"{time.process_time() - began:.1f} CPU-s", *(f"\n  missed: {n}" for n in missed), *false, flush=True)
        print(f"{name}: {counts['found']} of {counts['planted']}; {counts['false']} false links")
        total += counts
    episodes = cached("attempts", lambda: {(path.stem,): plant.thumbnails_of(str(path)) for path in attempts})
    began = time.process_time()
    false = tally(episodes, {})[1]
    print(f"{len(episodes)} attempts at one workstation: {len(false)} links; {time.process_time() - began:.1f} CPU-s")
    share = total["found"] / total["planted"]
    print(f"All: {total['found']} of {total['planted']} ({share:.1%}); {total['false'] + len(false)} false links")
    return bool(total["false"] or false or share < 0.98)


if __name__ == "__main__":
    sys.exit(main())
