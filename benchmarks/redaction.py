"""Moves real faces through real footage, and reads from the clip's pixels how many were hidden. `make redaction`."""

import os
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import yaml
from matplotlib.cbook import get_sample_data

from benchmarks.sync import SAMPLES, judge
from egodata_assets.capture import clips
from egodata_assets.core.lake import open_lake
from egodata_assets.core.models.builtin import FACE_MODEL
from egodata_assets.core.records.timeline import Clip
from egodata_assets_tests import factories as make
from egodata_assets_tests import models

FPS, SEEDS = 30, 12
_TUNED_ON = 6  # the settings were chosen on the seeds below this
# The size of each scene's takes, which is that of their export too, and their frames.
SCENES = {
    "walking": ((640, 480), 150),
    "fast pans": ((640, 480), 150),
    "brief": ((640, 480), 150),
    "near": ((1920, 1080), 36),
}
LEAST_HIDDEN, MOST_WRONG = 0.995, 0.04  # of all face-frames, and of the picture in any scene
_FOOTAGE = ("headworn/neon/scene.mp4", "gopro/karma.mp4", "gopro/hero7.mp4")
_NEAR_WIDTHS = (1000, 700, 500, 350, 250, 190)  # at their nearest, and half of that at their farthest
_GREY = 130
# Brow to chin and cheek to cheek on the first frame, as shares of it. They were read off the pictures.
FACES = {
    "headworn/faces.mp4": ((0.655, 0.375, 0.700, 0.455), (0.453, 0.430, 0.499, 0.502)),
    "phone/face_bt601.mov": ((0.41, 0.33, 0.66, 0.80),),
}


def frames_of(path, size=None):
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(
                format="rgb24", **({"width": size[0], "height": size[1]} if size is not None else {})
            )


@cache
def heads():
    """Each is a face with its hair and neck, 1.8 times as wide and as high as the face."""
    pictures = [(next(frames_of(SAMPLES / name)), box) for name, boxes in FACES.items() for box in boxes]
    portrait = cv2.imread(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))[..., ::-1].copy()
    cut = []
    for picture, box in (*pictures, (portrait, (0.34, 0.24, 0.69, 0.55))):
        first, end = np.reshape(box, (2, 2)) * picture.shape[1::-1]
        cut.append(cv2.getRectSubPix(picture, tuple(((end - first) * 1.8).astype(int)), tuple((first + end) / 2)))
    return cut


@dataclass
class Visitor:
    head: np.ndarray
    width: float  # of the face
    tilt_deg: float
    light: float
    places: dict  # its centre in the world, by frame
    growth: float = 1  # from one frame to the next

    def on(self, frame):
        return replace(self, width=self.width * self.growth**frame)

    @property
    def size(self):
        return np.array([self.width, self.width * self.head.shape[0] / self.head.shape[1]])

    def paint(self, picture, centre):
        size = (self.size * 1.8).astype(int)
        small = cv2.resize(self.head, tuple(size), interpolation=cv2.INTER_AREA if size[0] < 200 else cv2.INTER_LINEAR)
        middle = np.array(small.shape[1::-1]) / 2
        radius = np.hypot(*((np.indices(small.shape[:2])[::-1].T - middle) / middle).T)
        layer = np.dstack([small * self.light, ((1 - radius) * 6).clip(0, 1)]).astype(np.float32)
        matrix = cv2.getRotationMatrix2D(tuple(middle), self.tilt_deg, 1)
        rows, columns = _window(centre, np.full(2, size.max()), picture)
        if (part := picture[rows, columns]).size:
            matrix[:, 2] += centre - middle - [columns.start, rows.start]
            layer = cv2.warpAffine(layer, matrix, part.shape[1::-1])
            part[:] = (part + (layer[..., :3] - part) * layer[..., 3:]).clip(0, 255)


def _near(seed, chance):
    """Somebody who comes up to the camera or backs away from it, and moves across the picture."""
    size, frames = SCENES["near"]
    width, growth = _NEAR_WIDTHS[seed % len(_NEAR_WIDTHS)], 0.5 ** (1 / (frames - 1))
    width, growth = (width, growth) if chance.integers(2) else (width / 2, 1 / growth)
    ends = chance.uniform([0.1, 0.35], [0.9, 0.65], (2, 2)) * size
    places = dict(enumerate(np.linspace(*ends, frames)))
    head = heads()[chance.integers(len(heads()))][:, :: chance.choice([-1, 1])]
    visitor = Visitor(head, width, chance.uniform(-20, 20), chance.uniform(0.7, 1.1), places, growth)
    return np.zeros((frames, 2)), [visitor]


def _stage(scene, chance):
    """The camera's corner on each frame, and who comes by. The camera sees a quarter of the world."""
    size, length = np.array(SCENES[scene][0]), SCENES[scene][1]
    corners = np.tile(size / 2, (length, 1))
    if scene == "fast pans":  # from one look to the next in a fifth to a half of a second: up to 120 pixels a frame
        times = np.cumsum([0, *(chance.integers(*span) for _ in range(12) for span in ((3, 20), (6, 15)))])
        looks = np.repeat(chance.uniform(0, 1, (13, 2)) * size, 2, axis=0)[: len(times)]
        corners = np.column_stack([np.interp(np.arange(length), times, axis) for axis in looks.T])
    visitors = []
    for number in range({"walking": 3, "fast pans": 4, "brief": 8}[scene]):
        start, speed = size / 2 + chance.uniform(0.1, 0.9, 2) * size, chance.uniform(-1, 1, 2) * [5, 1.5]
        frames = range(length)
        if scene == "brief":  # on for one to eight frames
            frames = range(first := 18 * number + chance.integers(8), first + chance.integers(1, 9))
        elif scene == "fast pans":
            start, speed = chance.uniform(0.15, 0.85, 2) * 2 * size, speed / 5
        places = {n: start + speed * (n - np.mean(frames)) for n in frames}
        head = heads()[chance.integers(len(heads()))][:, :: chance.choice([-1, 1])]
        width = 24 * 4 ** (chance.uniform() ** 1.5)
        visitors.append(Visitor(head, width, chance.uniform(-20, 20), chance.uniform(0.7, 1.1), places))
    return corners, visitors


def film(scene, seed, path):
    """Gives each frame's faces, as a centre and a size."""
    (size, length), chance = SCENES[scene], np.random.default_rng([seed, list(SCENES).index(scene)])
    corners, visitors = _near(seed, chance) if scene == "near" else _stage(scene, chance)
    world = size if scene == "near" else 2 * np.array(size)
    footage = list(islice(frames_of(SAMPLES / _FOOTAGE[seed % len(_FOOTAGE)], world), length))
    truth = [[(v.places[n] - corners[n], v.on(n).size) for v in visitors if n in v.places] for n in range(length)]

    def draw(n):
        left, top = corners[n].round().astype(int)
        picture = footage[min(n, len(footage) - 1)][top : top + size[1], left : left + size[0]].copy()
        for visitor in (visitor for visitor in visitors if n in visitor.places):
            visitor.on(n).paint(picture, visitor.places[n] - corners[n])
        smear = (corners[n] - corners[max(n - 1, 0)]) / 4  # an exposure of 1/120 s
        if (reach := int(np.abs(smear).max() / 2)) > 0:
            ends = (tuple((reach + side * smear / 2).astype(int)) for side in (-1, 1))
            kernel = cv2.line(np.zeros((2 * reach + 1,) * 2, np.float32), *ends, 1)
            picture = cv2.filter2D(picture, -1, kernel / kernel.sum())
        return picture

    make.video(path, length, FPS, size=size, draw=draw, options={"preset": "veryfast", "crf": "18"})
    return truth


def painted(picture):
    """Flat grey, in patches that a real picture seldom has."""
    is_grey = cv2.inRange(np.ascontiguousarray(picture), (_GREY - 6,) * 3, (_GREY + 6,) * 3)
    return cv2.morphologyEx(is_grey, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)).astype(bool)


def _window(centre, size, picture):
    limits = picture.shape[1::-1]
    (left, top), (right, bottom) = ((centre + side * size / 2).clip(0, limits).round().astype(int) for side in (-1, 1))
    return np.s_[top:bottom, left:right]


def score(faces, grey, wrong):
    """A face counts on a frame that shows half of it or more, and is hidden if 95% of that is grey."""
    tally = Counter(frames=1)
    for centre, size in faces:
        wrong[_window(centre, 2 * size, grey)] = False
        if (inside := grey[_window(centre, size, grey)]).size >= size.prod() / 2:
            tally.update(faces=1, hidden=int(inside.mean() >= 0.95))
    tally.update(wrong=wrong.mean())
    return tally


def trial(scene, seed, scratch):
    source, (width, height) = scratch / "take.mp4", SCENES[scene][0]
    truth = film(scene, seed, source)
    (scratch / "ego.yaml").write_text(yaml.safe_dump({"extends": "ego", "export": {"width": width, "height": height}}))
    started_s = time.process_time()
    state = judge(source)
    tally = Counter(cpu_s=time.process_time() - started_s, takes=1, queued=bool(state.privacy.blockers))
    if state.privacy.unverified:
        sys.exit(state.privacy.reason)
    with open_lake(f"{source}-lake") as lake:
        video = lake.payload(lake.pinned(state.records["observation.images.head"], Clip), clips.VIDEO)
        for faces, before, after in zip(truth, frames_of(source), frames_of(video), strict=True):
            grey = painted(after)
            tally.update(score(faces, grey, grey & ~painted(before)))
    tally.update(released_misses=(tally["faces"] - tally["hidden"]) * (not state.privacy.blockers))
    return tally


def shortfalls(tallies):
    """The targets that these tallies, by scene, miss."""
    faces, hidden = (sum(tally[key] for tally in tallies.values()) for key in ("faces", "hidden"))
    too_grey = [scene for scene, tally in tallies.items() if tally["wrong"] > MOST_WRONG * tally["frames"]]
    missed = [f"Under {LEAST_HIDDEN:.1%} of face-frames are hidden."] * (hidden < LEAST_HIDDEN * faces)
    return missed + [f"Over {MOST_WRONG:.0%} of the picture is wrongly hidden in `{scene}`." for scene in too_grey]


def _report(title, tally):
    print(
        f"{title}: {tally['hidden']} of {tally['faces']} face-frames hidden ({tally['hidden'] / tally['faces']:.2%}); "
        f"{tally['wrong'] / tally['frames']:.2%} of the picture wrongly hidden; "
        f"{tally['queued']} of {tally['takes']} takes queued for review, and {tally['released_misses']} misses in the "
        f"others; {tally['cpu_s'] * FPS / tally['frames']:.2f} CPU-seconds for each second of a take",
        flush=True,
    )


if __name__ == "__main__":
    os.environ.setdefault(FACE_MODEL, str(models.FACES))
    first, end = map(int, sys.argv[1:]) if sys.argv[1:] else (_TUNED_ON, _TUNED_ON + SEEDS)
    tallies = {scene: Counter() for scene in SCENES}
    for scene, tally in tallies.items():
        for seed in range(first, end):
            with tempfile.TemporaryDirectory() as scratch:
                tally.update(trial(scene, seed, Path(scratch)))
        _report(scene, tally)
    _report("all", sum(tallies.values(), Counter()))
    sys.exit("\n".join(shortfalls(tallies)) or 0)
