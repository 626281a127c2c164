"""Runs a detector on some frames, and follows what it finds forward and back through the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np

from egodata_assets.analyzers.detectors.boxes import Boxes, Detector, Pixels, overlaps, strongest, turned
from egodata_assets.analyzers.detectors.faces import FaceDetector
from egodata_assets.analyzers.detectors.tracks import MotionTracker, Seen, Track

type Emit = Callable[[int, Boxes, bool], None]  # a frame, a box with its confidence, and whether it was detected there

_OUTLASTS = 5  # a sure box is kept for this many holds, while its pixels are still there
_COVERS = 0.78
_GLANCE = 0.5  # the scale of a look between two detections, which costs a quarter of one
_CHANGED_LEVELS, _STILL_PX = 4, 1  # a frame that differs by less has nothing new
_NEW_LEVELS, _CROP_PX = 18, 160
_PANNED = 0.3  # of the picture: so much is new that it is looked at before its time
_STORED_TURN_EVERY = 5  # detections


@dataclass
class BoxTracker:
    detect: Detector
    watcher: MotionTracker
    emit: Emit
    every: int  # frames
    hold: int  # frames for which a box outlives its detections, each way
    stored_turn: int = 0  # quarters anticlockwise, from upright to the way the frames are stored
    looked_at: list[int] = field(default_factory=list)
    _tracks: list[Track] = field(default_factory=list)
    _panned: Boxes = field(default_factory=lambda: np.zeros(2))  # since it last saw a whole frame
    _sure: dict[int, list[Boxes]] = field(default_factory=dict)  # the sure detections of the recent frames
    _turns_until: dict[int, int] = field(default_factory=dict)

    @property
    def _faces(self) -> FaceDetector | None:
        """A face detector is cheap enough to run on every frame, and blind to what lies on its side."""
        return self.detect if isinstance(self.detect, FaceDetector) else None

    def step(self, pixels: Callable[[], Pixels], is_last: bool) -> None:
        now = self.watcher.recent[-1]
        expected = {track: track.expected(now.shift) for track in self._tracks}
        found = self._found(pixels, now, is_last)
        self._sure[now.number] = [box for box in found if self._is_sure(box)]
        self._sure.pop(self.watcher.recent[0].number - 1, None)
        for track, place in expected.items():
            # A detection that is doubtful, cut by a crop or made on its side must not take the place of a better one.
            boxes = [] if any(self._replaces(box, place) for box in found) else track.step(now, now.shift)
            if not boxes or track.is_over:
                self._tracks.remove(track)
                continue
            for box in boxes:
                self.emit(now.number, box, False)
        for box in found:
            self.emit(now.number, box, True)
            self._start(box, now, {track: place for track, place in expected.items() if _is_same(box, place)})

    def _start(self, box: Boxes, now: Seen, earlier: Mapping[Track, Boxes]) -> None:
        """Follows a detection. `earlier` has the tracks of the same thing, each with where it was expected."""
        track = self._track(box, now)
        for other, place in earlier.items():
            if self._is_sure(box):
                other.frames_left = min(other.frames_left, self.every)
            elif other in self._tracks and overlaps(other.box[None], box)[0] > _COVERS:
                other.frames_left = max(other.frames_left, self.hold)
                return
            if not other.was_lost:
                track.speed = other.speed + (box[:2] + box[2:4] - place[:2] - place[2:4]) / 4
        self._tracks.append(track)
        if not any(self._replaces(place, box) and not other.was_lost for other, place in earlier.items()):
            self._back(box, now)

    def _is_sure(self, box: Boxes) -> bool:
        return not self._faces or bool(box[4] > self._faces.sure)

    def _replaces(self, box: Boxes, earlier: Boxes) -> bool:
        is_as_good = self._is_sure(box) or not self._is_sure(earlier)
        return is_as_good and _is_same(box, earlier) and bool(overlaps(box[None], earlier)[0] > _COVERS)

    def _track(self, box: Boxes, now: Seen) -> Track:
        """A face is also sought where its pixels no longer match, so it is sooner known to be gone."""
        frames = self.hold * (_OUTLASTS if self._is_sure(box) else 1)
        return Track(box, now, frames, self.hold // 2 if self._faces else self.hold, self._faces)

    def _back(self, box: Boxes, now: Seen) -> None:
        track = self._track(box, now)
        if self._is_sure(box):
            track.frames_left = len(self.watcher.recent)
        for after, before in pairwise(reversed(self.watcher.recent)):
            boxes = track.step(before, -after.shift)
            if track.is_over or any(_is_same(track.box, sure) for sure in self._sure[before.number]):
                return  # from there on it was followed already
            for followed in boxes:
                self.emit(before.number, followed, False)

    def _found(self, pixels: Callable[[], Pixels], now: Seen, is_last: bool) -> Boxes:
        self._panned += np.abs(now.shift) / now.luma.shape[::-1]
        is_due = not self.looked_at or now.number - self.looked_at[-1] >= self.every
        if is_last or is_due or (self._faces and self._panned.max() > _PANNED):
            self._panned, found = np.zeros(2), self.detect(pixels())
            found = self._with_turns(self._faces, found, pixels(), now.number, is_last) if self._faces else found
            self.looked_at.append(now.number)
            return found
        if not self._faces or (now.novelty.max() < _CHANGED_LEVELS and np.abs(now.shift).max() < _STILL_PX):
            return np.zeros((0, 5))
        # A face may come and go between two detections.
        found = strongest(np.vstack([self._faces(pixels(), _GLANCE), self._in_what_is_new(self._faces, pixels(), now)]))
        return np.asarray(found[found[:, 4] > self._faces.likely])

    def _with_turns(self, faces: FaceDetector, found: Boxes, pixels: Pixels, number: int, is_last: bool) -> Boxes:
        """Adds a glance at the picture on its side or its head, and a full look for as long as that pays."""
        count = len(self.looked_at)
        scales = dict.fromkeys((1, 2, 3) if count == 0 or is_last else (1 + count % 3,), _GLANCE if count else 1)
        scales |= {turn: 1 for turn, until in self._turns_until.items() if until >= number}
        if self.stored_turn and (count % _STORED_TURN_EVERY == 0 or is_last):
            scales[self.stored_turn] = 1
        for turn, scale in sorted(scales.items()):
            for box in turned(partial(faces, scale=scale), pixels, turn):
                is_best = all(other[4] < box[4] - 0.1 for other in found if _is_same(other, box))
                if is_best and faces.counts(box, pixels, strictly=True):
                    found = np.vstack([found, box])
                    self._turns_until[turn] = number + self.hold + self.every
        return found

    def _in_what_is_new(self, faces: FaceDetector, pixels: Pixels, now: Seen) -> Boxes:
        """The part that changed most is looked at in full detail, for a face too small to be seen at a glance."""
        import cv2

        novelty, (height, width) = now.novelty.copy(), now.luma.shape
        scale = novelty.shape[1] / width
        for box in (track.expected(now.shift) for track in self._tracks):
            size = np.tile(box[2:4] - box[:2], 2) * [-0.3, -0.3, 0.3, 0.3]
            left, top, right, bottom = ((box[:4] + size) * scale).clip(0).astype(int)
            novelty[top : bottom + 1, left : right + 1] = 0
        if novelty.max() < _NEW_LEVELS:
            return np.zeros((0, 5))
        peak = np.unravel_index(novelty.argmax(), novelty.shape)
        _, labels, facts, _ = cv2.connectedComponentsWithStats((novelty > novelty.max() / 3).astype(np.uint8))
        first, size = np.reshape(facts[labels[peak], :4] / scale, (2, 2))
        side = _CROP_PX
        left, top = (first + (size - side) / 2).clip(0, np.maximum([width - side, height - side], 0)).astype(int)
        return np.asarray(faces(pixels[top : top + side, left : left + side]) + np.array([left, top, left, top, 0]))


def _is_same(first: Boxes, second: Boxes) -> bool:
    return bool(min(overlaps(first[None], second)[0], overlaps(second[None], first)[0]) > 0.5)
