"""How the picture moves from frame to frame, and where that takes a box."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from egodata_assets.analyzers.detectors.boxes import Boxes, Pixels, overlaps, resized
from egodata_assets.analyzers.detectors.faces import FaceDetector

_SMALL_WIDTH, _NEW_CELL = 160, 5
_UNEXPLAINED = 0.95  # of the change between two frames: a shift that leaves so much is not believed
_TEMPLATE_PX, _LEAST_REACH_PX, _ALIKE, _SAME, _UNCHANGED = 28, 56, 0.6, 0.75, 0.9
_FAR_PENALTY = 0.25  # of likeness, at the end of the reach
_CLOSE_UP_EVERY = 3  # frames, while a face's pixels match
_FAST_PAN = 0.02  # of the picture in one frame, which blurs it
_GROWTH, _GROWTH_WITH_MOTION, _MOST_GROWTH = 0.02, 0.05, 0.5  # of a box that is lost, on each side


@dataclass(frozen=True)
class Seen:
    number: int
    luma: Pixels
    shift: Boxes  # of the whole picture, since the frame before
    novelty: Any  # how much each part of a small copy changed beyond that shift


class MotionTracker:
    """What all of a camera's followers share."""

    def __init__(self, frames_kept: int) -> None:
        self.recent: deque[Seen] = deque(maxlen=frames_kept + 1)
        self._small: Any = None

    def see(self, number: int, luma: Pixels) -> None:
        import cv2

        scale = min(_SMALL_WIDTH / max(luma.shape), 1)
        size = tuple(max(round(side * scale), 8) for side in luma.shape[::-1])
        before, small = self._small, cv2.resize(luma, size, interpolation=cv2.INTER_AREA).astype(np.float32)
        shift, novelty = np.zeros(2), np.zeros_like(small)
        if before is not None:
            shift = np.nan_to_num(
                cv2.phaseCorrelate(before.copy(), small.copy(), cv2.createHanningWindow(size, cv2.CV_32F))[0]
            )
            moved = cv2.warpAffine(
                before, np.column_stack([np.eye(2), shift]), size, dst=small.copy(), borderMode=cv2.BORDER_TRANSPARENT
            )
            across, down = shift.round().astype(int)
            shared = np.s_[max(down, 0) : size[1] + min(down, 0), max(across, 0) : size[0] + min(across, 0)]
            if np.abs(small - moved)[shared].sum() >= _UNEXPLAINED * np.abs(small - before)[shared].sum():
                shift, moved = np.zeros(2), before  # a bare picture gives any shift, and this one explains nothing
            novelty = np.asarray(cv2.blur(np.abs(small - moved), (_NEW_CELL, _NEW_CELL)), np.float32)
        self._small = small
        self.recent.append(Seen(number, luma, shift / scale, novelty))


@dataclass(eq=False)
class Track:
    """One box, followed forward or back."""

    box: Boxes
    seen: Seen  # where its pixels were last found,
    frames_left: int
    patience: int  # steady frames for which it may be lost in plain view
    faces: FaceDetector | None = None
    speed: Boxes = field(default_factory=lambda: np.zeros(2))  # its own, in pixels a frame
    lost_for: float = 0
    was_lost: bool = False
    _seen_box: Boxes = field(init=False)  # and its place there
    _margin: Boxes = field(default_factory=lambda: np.zeros(2))

    def __post_init__(self) -> None:
        self._seen_box = self.box

    @property
    def is_over(self) -> bool:
        return self.frames_left < 0 or self.lost_for > self.patience

    def expected(self, shift: Boxes) -> Boxes:
        return _moved(self.box, shift + self.speed)

    def step(self, frame: Seen, shift: Boxes) -> list[Boxes]:
        """Moves to a neighbouring frame, and gives what to hide there."""
        self.frames_left -= 1
        limits, size = np.array(frame.luma.shape[::-1]), self.box[2:4] - self.box[:2]
        expected = self.expected(shift)
        in_view = overlaps(np.array([[0, 0, *limits]]), expected)[0]
        matched, likeness = self._matched(frame.luma, expected, shift)
        if likeness > _SAME and abs(self.seen.number - frame.number) == 1:
            self.speed = self.speed + 0.5 * (matched - expected)[:2]
        box, face = matched if likeness > _ALIKE else expected, None
        is_due = likeness < _UNCHANGED or in_view < 1 or frame.number % _CLOSE_UP_EVERY == 0
        if self.faces and is_due and in_view > 0.2:
            face = self.faces.close_up(frame.luma, box)
            face = face if face is not None and self.faces.counts(face, frame.luma) else None
        hidden = []
        if self.faces and face is not None:
            if face[4] > self.faces.sure and in_view > 0.8:
                box = np.append(face[:4], box[4])
            else:
                hidden.append(face)
        if likeness > (_SAME if self.faces else _ALIKE) or face is not None:
            self.seen, self._seen_box, self.lost_for, self._margin = frame, box, 0, np.zeros(2)
        else:
            # Out of view or blurred by a pan, it is most likely still there, and only its place grows doubtful.
            is_blurred = self.faces and np.abs(shift).max() > _FAST_PAN * limits.max()
            self.lost_for += 0 if in_view < 0.5 else 0.5 if is_blurred else 1
            growth = _GROWTH * size + _GROWTH_WITH_MOTION * np.abs(shift) + 0.5 * np.abs(self.speed)
            self._margin, self.was_lost = np.minimum(self._margin + growth, _MOST_GROWTH * size), True
            self.speed *= 0.8
        if face is None and overlaps(box[None], expected)[0] < 0.6:
            hidden.append(expected)  # a match so far off may be of something else
        self.box = box
        return [box + np.array([*-self._margin, *self._margin, 0]), *hidden]

    def _matched(self, target: Pixels, expected: Boxes, shift: Boxes) -> tuple[Boxes, float]:
        """Where its pixels are near the expected place, and how alike they are. Only what both frames show counts."""
        import cv2

        limits, offset = np.array(target.shape[::-1]), (expected - self._seen_box)[:2]
        first, end = (
            (corner.clip(0, limits) + offset).clip(0, limits) - offset
            for corner in (self._seen_box[:2], self._seen_box[2:4])
        )
        first, end = first.round().astype(int), end.round().astype(int)
        if (end - first < np.maximum(8, 0.3 * (expected[2:4] - expected[:2]))).any():
            return expected, 0
        reach = max(_LEAST_REACH_PX, (end - first).min() / 2)
        # What is held in the hand turns with the head, and stays where it was in the picture.
        near = (first + offset + np.minimum(-shift, 0) - reach).clip(0, limits).astype(int)
        far = (end + offset + np.maximum(-shift, 0) + reach).clip(0, limits).astype(int)
        scale = min(_TEMPLATE_PX / (end - first).min(), 1)
        template = resized(self.seen.luma[first[1] : end[1], first[0] : end[0]], scale)
        area = resized(target[near[1] : far[1], near[0] : far[0]], scale)
        if template.std() < 1 or any(np.less(area.shape, template.shape)):
            return expected, 0
        likeness = cv2.matchTemplate(area, template, cv2.TM_CCOEFF_NORMED)
        across, down = (near[n] + np.arange(likeness.shape[1 - n]) / scale - first[n] - offset[n] for n in (0, 1))
        penalty = _FAR_PENALTY * np.minimum(np.hypot(across, down[:, None]) / reach, 1)
        row, column = np.unravel_index((likeness - penalty).argmax(), likeness.shape)
        return _moved(expected, np.array([across[column], down[row]])), float((likeness - penalty)[row, column])


def _moved(box: Boxes, offset: Boxes) -> Boxes:
    return np.asarray(box + np.array([*offset, *offset, 0]))
