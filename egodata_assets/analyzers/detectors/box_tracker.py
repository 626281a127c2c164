"""Runs a detector on some frames, and tracks its detections forward and backward through the others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np

from egodata_assets.analyzers.detectors.boxes import (
    Boxes,
    Detector,
    Pixels,
    detect_rotated,
    overlaps,
    suppress_non_maxima,
)
from egodata_assets.analyzers.detectors.faces import FaceDetector
from egodata_assets.analyzers.detectors.tracks import MotionTracker, Track, TrackedFrame

type Emit = Callable[[int, Boxes, bool], None]  # a frame, a box with its confidence, and whether it was detected there

_SURE_HOLD_FACTOR = 5  # a sure box is tracked for this many times `hold`, while its pixels still match
_MIN_COVERAGE = 0.78
_QUICK_SCALE = 0.5  # used between full detections, at a quarter of the cost
_CHANGED_LEVELS, _STILL_PX = 4, 1  # a frame that changes and shifts by less is skipped
_MIN_NOVELTY_LEVELS, _CROP_PX = 18, 160
_MAX_PAN = 0.3  # panning by this share of the picture triggers an early detection
_STORED_TURN_EVERY = 5  # detections


@dataclass
class BoxTracker:
    """A detector whose boxes are carried across the frames that it skips."""

    detect: Detector
    motion: MotionTracker
    emit: Emit
    every: int  # frames between detections
    hold: int  # frames for which a box outlives its detections, each way
    stored_turn: int = 0  # quarters anticlockwise, from upright to the way the frames are stored
    looked_at: list[int] = field(default_factory=list)
    _tracks: list[Track] = field(default_factory=list)
    _panned: Boxes = field(default_factory=lambda: np.zeros(2))  # since the last full detection
    _sure_boxes: dict[int, list[Boxes]] = field(default_factory=dict)  # the sure detections of the recent frames
    _turns_until: dict[int, int] = field(default_factory=dict)

    @property
    def _faces(self) -> FaceDetector | None:
        """Return the detector if it finds faces. That one is cheap enough for every frame, but misses rotated faces."""
        return self.detect if isinstance(self.detect, FaceDetector) else None

    def step(self, pixels: Callable[[], Pixels], is_last: bool) -> None:
        """Process the motion tracker's latest frame, and emit its boxes. `pixels` is called only when needed."""
        frame = self.motion.recent[-1]
        expected = {track: track.expected(frame.shift) for track in self._tracks}
        detections = self._detect(pixels, frame, is_last)
        self._sure_boxes[frame.number] = [box for box in detections if self._is_sure(box)]
        self._sure_boxes.pop(self.motion.recent[0].number - 1, None)
        for track, predicted in expected.items():
            # A weak, cropped or rotated detection must not replace a better one.
            boxes = [] if any(self._replaces(box, predicted) for box in detections) else track.step(frame, frame.shift)
            if not boxes or track.has_ended:
                self._tracks.remove(track)
                continue
            for box in boxes:
                self.emit(frame.number, box, False)
        for box in detections:
            self.emit(frame.number, box, True)
            earlier = {track: predicted for track, predicted in expected.items() if _is_same_object(box, predicted)}
            self._start_track(box, frame, earlier)

    def _start_track(self, box: Boxes, frame: TrackedFrame, earlier: Mapping[Track, Boxes]) -> None:
        """Start tracking a detection. `earlier` maps the same object's tracks to their predicted boxes."""
        track = self._new_track(box, frame)
        for other, predicted in earlier.items():
            if self._is_sure(box):
                other.frames_left = min(other.frames_left, self.every)
            elif other in self._tracks and overlaps(other.box[None], box)[0] > _MIN_COVERAGE:
                other.frames_left = max(other.frames_left, self.hold)
                return
            if not other.was_lost:
                track.velocity = other.velocity + (box[:2] + box[2:4] - predicted[:2] - predicted[2:4]) / 4
        self._tracks.append(track)
        if not any(self._replaces(predicted, box) and not other.was_lost for other, predicted in earlier.items()):
            self._track_backward(box, frame)

    def _is_sure(self, box: Boxes) -> bool:
        return not self._faces or bool(box[4] > self._faces.sure)

    def _replaces(self, box: Boxes, earlier: Boxes) -> bool:
        is_as_good = self._is_sure(box) or not self._is_sure(earlier)
        return is_as_good and _is_same_object(box, earlier) and bool(overlaps(box[None], earlier)[0] > _MIN_COVERAGE)

    def _new_track(self, box: Boxes, frame: TrackedFrame) -> Track:
        """Create a track. A face's may be lost for less time, since the detector also searches for it."""
        frames = self.hold * (_SURE_HOLD_FACTOR if self._is_sure(box) else 1)
        return Track(box, frame, frames, self.hold // 2 if self._faces else self.hold, self._faces)

    def _track_backward(self, box: Boxes, frame: TrackedFrame) -> None:
        track = self._new_track(box, frame)
        if self._is_sure(box):
            track.frames_left = len(self.motion.recent)
        for after, before in pairwise(reversed(self.motion.recent)):
            boxes = track.step(before, -after.shift)
            if track.has_ended or any(_is_same_object(track.box, sure) for sure in self._sure_boxes[before.number]):
                return  # an earlier track covers the rest
            for followed in boxes:
                self.emit(before.number, followed, False)

    def _detect(self, pixels: Callable[[], Pixels], frame: TrackedFrame, is_last: bool) -> Boxes:
        self._panned += np.abs(frame.shift) / frame.luma.shape[::-1]
        is_due = not self.looked_at or frame.number - self.looked_at[-1] >= self.every
        if is_last or is_due or (self._faces and self._panned.max() > _MAX_PAN):
            self._panned, detections = np.zeros(2), self.detect(pixels())
            if self._faces:
                detections = self._add_rotated(self._faces, detections, pixels(), frame.number, is_last)
            self.looked_at.append(frame.number)
            return detections
        if not self._faces or (frame.novelty.max() < _CHANGED_LEVELS and np.abs(frame.shift).max() < _STILL_PX):
            return np.zeros((0, 5))
        # A face may come and go between two detections.
        quick = self._faces(pixels(), _QUICK_SCALE)
        detections = suppress_non_maxima(
            np.vstack([quick, self._detect_in_changed_region(self._faces, pixels(), frame)])
        )
        return np.asarray(detections[detections[:, 4] > self._faces.likely])

    def _add_rotated(self, faces: FaceDetector, detections: Boxes, pixels: Pixels, number: int, is_last: bool) -> Boxes:
        """Add faces from rotated views: a quick pass at each angle in turn, and a full one where faces were."""
        count = len(self.looked_at)
        scales = dict.fromkeys((1, 2, 3) if count == 0 or is_last else (1 + count % 3,), _QUICK_SCALE if count else 1)
        scales |= {turn: 1 for turn, until in self._turns_until.items() if until >= number}
        if self.stored_turn and (count % _STORED_TURN_EVERY == 0 or is_last):
            scales[self.stored_turn] = 1
        for turn, scale in sorted(scales.items()):
            for box in detect_rotated(partial(faces, scale=scale), pixels, turn):
                is_best = all(other[4] < box[4] - 0.1 for other in detections if _is_same_object(other, box))
                if is_best and faces.accepts(box, pixels, strictly=True):
                    detections = np.vstack([detections, box])
                    self._turns_until[turn] = number + self.hold + self.every
        return detections

    def _detect_in_changed_region(self, faces: FaceDetector, pixels: Pixels, frame: TrackedFrame) -> Boxes:
        """Detect at full resolution where the picture changed most, for faces too small for the quick pass."""
        import cv2

        novelty, (height, width) = frame.novelty.copy(), frame.luma.shape
        scale = novelty.shape[1] / width
        for box in (track.expected(frame.shift) for track in self._tracks):
            size = np.tile(box[2:4] - box[:2], 2) * [-0.3, -0.3, 0.3, 0.3]
            left, top, right, bottom = ((box[:4] + size) * scale).clip(0).astype(int)
            novelty[top : bottom + 1, left : right + 1] = 0
        if novelty.max() < _MIN_NOVELTY_LEVELS:
            return np.zeros((0, 5))
        peak = np.unravel_index(novelty.argmax(), novelty.shape)
        _, labels, stats, _ = cv2.connectedComponentsWithStats((novelty > novelty.max() / 3).astype(np.uint8))
        first, size = np.reshape(stats[labels[peak], :4] / scale, (2, 2))
        side = _CROP_PX
        left, top = (first + (size - side) / 2).clip(0, np.maximum([width - side, height - side], 0)).astype(int)
        return np.asarray(faces(pixels[top : top + side, left : left + side]) + np.array([left, top, left, top, 0]))


def _is_same_object(first: Boxes, second: Boxes) -> bool:
    return bool(min(overlaps(first[None], second)[0], overlaps(second[None], first)[0]) > 0.5)
