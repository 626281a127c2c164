"""Measures how well a model names steps, on videos that are each named after what they show, as `wash a cup.mp4`.

`make step-names ARGS=FOLDER` runs it. Each video is taken as a few equal steps, and the files' names are the terms.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import av
import numpy as np

from egodata_assets.labels.steps.naming import FRAME_SHARES, NoAnswerError
from egodata_assets.labels.steps.term_picker import TermPicker
from egodata_assets.operations.annotate import naming_by


def steps_in(path, count):
    """Return the pictures that a model would see of each step."""
    with av.open(str(path)) as container:
        frames = sum(packet.size > 0 for packet in container.demux(video=0))
    wanted = [[int(frames * (step + share) / count) for share in FRAME_SHARES] for step in range(count)]
    with av.open(str(path)) as container:
        decoded = enumerate(container.decode(video=0))
        pictures = {n: frame.to_ndarray(format="rgb24") for n, frame in decoded if any(n in step for step in wanted)}
    return [[pictures[number] for number in step] for step in wanted]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=3, help="of each video")
    parser.add_argument("--model", help="as for `annotate` (default: SigLIP)")
    parser.add_argument("--endpoint", help="as for `annotate`. The videos go there as they are, unredacted.")
    parser.add_argument("--free-text", action="store_true", help="print its own words, for you to judge")
    arguments = parser.parse_args()
    videos = sorted(arguments.folder.glob("*.mp4"))
    terms = [video.stem for video in videos]
    namer = naming_by((), arguments.endpoint, arguments.model).namer or TermPicker()
    verdicts, named_without_its_term, costs_s = Counter(), 0, []
    for number, video in enumerate(videos):
        for pictures in steps_in(video, arguments.steps):
            started_s = time.process_time()
            if isinstance(namer, TermPicker):
                name = namer.pick(odds := namer.log_odds(pictures, terms), terms)
                others = terms[:number] + terms[number + 1 :]
                named_without_its_term += bool(namer.pick(np.delete(odds, number), others).text)
            else:
                try:
                    name = namer.name(pictures, () if arguments.free_text else terms)
                except NoAnswerError as error:
                    print(f"{video.stem}: {error}")
                    verdicts["no answer"] += 1
                    continue
            costs_s.append(time.process_time() - started_s)
            verdicts["right" if name.text == video.stem else "wrong" if name.text else "abstained"] += 1
            print(f"{video.stem}: {name.text or '(abstained)'} ({name.confidence:.2f})", flush=True)
    print(f"\n{namer.title}: {verdicts.total()} steps, and {np.median(costs_s):.1f} CPU-s here for each")
    if not arguments.free_text:
        print(f"Among {len(terms)} terms: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    if isinstance(namer, TermPicker):
        print(f"With the true term left out, it still named {named_without_its_term}.")


if __name__ == "__main__":
    main()
