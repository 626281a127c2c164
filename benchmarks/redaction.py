"""Moves real faces through real footage, and reads from the clip's pixels how many were hidden. `make redaction`."""

import os
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from matplotlib.cbook import get_sample_data

from benchmarks.sync import SAMPLES, judge
from egodata_assets.capture import clips
from egodata_assets.core.detectors.models import FACE_MODEL
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.timeline import Clip
from egodata_assets_tests import factories as make
from egodata_assets_tests import models

SIZE, FPS, FRAMES, SEEDS = np.array([640, 480]), 30, 150, 12
_TUNED_ON = 6  # the settings were chosen on the seeds below this
SCENES = ("walking", "fast pans", "brief")
_FOOTAGE = ("headworn/neon/scene.mp4", "gopro/karma.mp4", "gopro/hero7.mp4")
_WORLD = 2 * SIZE  # of which the camera sees a part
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

    @property
    def size(self):
        return np.array([self.width, self.width * self.head.shape[0] / self.head.shape[1]])

    def paint(self, picture, centre):
        small = cv2.resize(self.head, tuple((self.size * 1.8).astype(int)), interpolation=cv2.INTER_AREA)
        middle = np.array(small.shape[1::-1]) / 2
        radius = np.hypot(*((np.indices(small.shape[:2])[::-1].T - middle) / middle).T)
        layer = np.dstack([small * self.light, ((1 - radius) * 6).clip(0, 1)]).astype(np.float32)
        matrix = cv2.getRotationMatrix2D(tuple(middle), self.tilt_deg, 1)
        matrix[:, 2] += centre - middle
        layer = cv2.warpAffine(layer, matrix, tuple(SIZE))
        picture += (layer[..., :3] - picture) * layer[..., 3:]


def _stage(scene, chance):
    """The camera's corner on each frame, and who comes by."""
    corners = np.tile(SIZE / 2, (FRAMES, 1))
    if scene == "fast pans":  # from one look to the next in a fifth to a half of a second: up to 120 pixels a frame
        times = np.cumsum([0, *(chance.integers(*span) for _ in range(12) for span in ((3, 20), (6, 15)))])
        looks = np.repeat(chance.uniform(0, 1, (13, 2)) * SIZE, 2, axis=0)[: len(times)]
        corners = np.column_stack([np.interp(np.arange(FRAMES), times, axis) for axis in looks.T])
    visitors = []
    for number in range({"walking": 3, "fast pans": 4, "brief": 8}[scene]):
        start, speed = SIZE / 2 + chance.uniform(0.1, 0.9, 2) * SIZE, chance.uniform(-1, 1, 2) * [5, 1.5]
        frames = range(FRAMES)
        if scene == "brief":  # on for one to eight frames
            frames = range(first := 18 * number + chance.integers(8), first + chance.integers(1, 9))
        elif scene == "fast pans":
            start, speed = chance.uniform(0.15, 0.85, 2) * _WORLD, speed / 5
        places = {n: start + speed * (n - np.mean(frames)) for n in frames}
        head = heads()[chance.integers(len(heads()))][:, :: chance.choice([-1, 1])]
        width = 24 * 4 ** (chance.uniform() ** 1.5)
        visitors.append(Visitor(head, width, chance.uniform(-20, 20), chance.uniform(0.7, 1.1), places))
    return corners, visitors


def film(scene, seed, path):
    """Gives each frame's faces, as a centre and a size."""
    corners, visitors = _stage(scene, np.random.default_rng([seed, SCENES.index(scene)]))
    footage = list(islice(frames_of(SAMPLES / _FOOTAGE[seed % len(_FOOTAGE)], _WORLD), FRAMES))
    truth = [[(v.places[n] - corners[n], v.size) for v in visitors if n in v.places] for n in range(FRAMES)]

    def draw(n):
        left, top = corners[n].round().astype(int)
        picture = footage[min(n, len(footage) - 1)][top : top + SIZE[1], left : left + SIZE[0]].astype(np.float32)
        for visitor in (each for each in visitors if n in each.places):
            visitor.paint(picture, visitor.places[n] - corners[n])
        smear = (corners[n] - corners[max(n - 1, 0)]) / 4  # an exposure of 1/120 s
        if (reach := int(np.abs(smear).max() / 2)) > 0:
            ends = (tuple((reach + side * smear / 2).astype(int)) for side in (-1, 1))
            kernel = cv2.line(np.zeros((2 * reach + 1,) * 2, np.float32), *ends, 1)
            picture = cv2.filter2D(picture, -1, kernel / kernel.sum())
        return picture.clip(0, 255).astype(np.uint8)

    make.video(path, FRAMES, FPS, size=tuple(SIZE.tolist()), draw=draw, options={"preset": "veryfast", "crf": "18"})
    return truth


def painted(picture):
    """Flat grey, in patches that a real picture seldom has."""
    is_grey = (np.abs(picture.astype(int) - _GREY) <= 6).all(axis=2).astype(np.uint8)
    return cv2.morphologyEx(is_grey, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)).astype(bool)


def _window(centre, size):
    (left, top), (right, bottom) = ((centre + side * size / 2).clip(0, SIZE).round().astype(int) for side in (-1, 1))
    return np.s_[top:bottom, left:right]


def trial(scene, seed, scratch):
    """A face counts on a frame that shows half of it or more, and is hidden if 95% of that is grey."""
    source = scratch / f"{scene}-{seed}.mp4"
    truth = film(scene, seed, source)
    named, seconds = os.environ[FACE_MODEL], []
    for model in (named, str(scratch / "none")):
        os.environ[FACE_MODEL] = model
        os.link(source, own := scratch / f"{len(seconds)}-{source.name}")
        started_s = time.perf_counter()
        seconds.append((judge(own), time.perf_counter() - started_s))
    os.environ[FACE_MODEL] = named
    (state, with_s), (_, without_s) = seconds
    tally = Counter(frames=FRAMES, with_s=with_s, without_s=without_s, queued=bool(state.privacy.blockers))
    with open_lake(str(scratch / f"0-{source.name}-lake")) as lake:
        video = lake.payload(lake.pinned(state.records["observation.images.head"], Clip), clips.VIDEO)
        for faces, before, after in zip(truth, frames_of(source), frames_of(video), strict=True):
            grey = painted(after)
            wrong = grey & ~painted(before)
            for centre, size in faces:
                wrong[_window(centre, 2 * size)] = False
                if (inside := grey[_window(centre, size)]).size >= size.prod() / 2:
                    tally.update(faces=1, hidden=int(inside.mean() >= 0.95))
            tally.update(wrong=wrong.mean())
    return tally


def _report(title, tally):
    played_s = tally["frames"] / FPS
    print(
        f"{title}: {tally['hidden']} of {tally['faces']} face-frames hidden ({tally['hidden'] / tally['faces']:.2%}); "
        f"{tally['wrong'] / tally['frames']:.2%} of the picture wrongly hidden; redaction at "
        f"{played_s / (tally['with_s'] - tally['without_s']):.2f}× real time, and the whole run at "
        f"{played_s / tally['with_s']:.2f}×; {tally['queued']} takes queued for review",
        flush=True,
    )


if __name__ == "__main__":
    os.environ.setdefault(FACE_MODEL, str(models.FACES))
    first, end = map(int, sys.argv[1:]) if sys.argv[1:] else (_TUNED_ON, _TUNED_ON + SEEDS)
    total = Counter()
    for scene in SCENES:
        own = Counter()
        for seed in range(first, end):
            with tempfile.TemporaryDirectory() as scratch:
                own.update(trial(scene, seed, Path(scratch)))
        _report(scene.capitalize(), own)
        total.update(own)
    _report("All", total)
