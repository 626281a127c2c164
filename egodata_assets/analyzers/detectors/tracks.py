"""Estimates the picture's shift between frames, and tracks a single box through them."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from egodata_assets.analyzers.detectors.boxes import Boxes, Pixels, overlaps, resized
from egodata_assets.analyzers.detectors.faces import FaceDetector

_SMALL_WIDTH, _NOVELTY_BLUR_PX = 160, 5
_MAX_RESIDUAL = 0.95  # a shift that leaves this share of the difference between two frames is rejected
_TEMPLATE_PX, _MIN_SEARCH_PX, _WEAK_MATCH, _GOOD_MATCH, _STRONG_MATCH = 28, 56, 0.6, 0.75, 0.9
_DISTANCE_PENALTY = 0.25  # subtracted from the similarity at the edge of the search area
_CLOSE_UP_EVERY = 3  # frames, while a face's pixels match
_FAST_PAN = 0.02  # a shift of this share of the picture in one frame causes motion blur
_GROWTH, _GROWTH_WITH_MOTION, _MAX_GROWTH = 0.02, 0.05, 0.5  # a lost box's margin on each side


@dataclass(frozen=True)
class TrackedFrame:
    """A grey frame, with its motion since the previous one."""

    number: int
    luma: Pixels
    shift: Boxes  # of the whole picture, since the frame before
    novelty: Any  # how much each part of a small copy changed beyond that shift


class MotionTracker:
    """A buffer of a camera's recent frames, with the whole picture's shift at each."""

    def __init__(self, frames_kept: int) -> None:
        self.recent: deque[TrackedFrame] = deque(maxlen=frames_kept + 1)
        self._small: Any = None

    def see(self, number: int, luma: Pixels) -> None:
        """Add a frame, measuring its shift by phase correlation."""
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
            dx, dy = shift.round().astype(int)
            shared = np.s_[max(dy, 0) : size[1] + min(dy, 0), max(dx, 0) : size[0] + min(dx, 0)]
            if np.abs(small - moved)[shared].sum() >= _MAX_RESIDUAL * np.abs(small - before)[shared].sum():
                shift, moved = np.zeros(2), before  # a featureless picture gives an arbitrary shift
            novelty = np.asarray(cv2.blur(np.abs(small - moved), (_NOVELTY_BLUR_PX, _NOVELTY_BLUR_PX)), np.float32)
        self._small = small
        self.recent.append(TrackedFrame(number, luma, shift / scale, novelty))


@dataclass(eq=False)
class Track:
    """One box that is tracked forward or backward in time."""

    box: Boxes
    last_match: TrackedFrame  # the frame in which its pixels were last found
    frames_left: int
    max_lost_frames: int  # counted while it should be in view and the camera is steady
    faces: FaceDetector | None = None
    velocity: Boxes = field(default_factory=lambda: np.zeros(2))  # in pixels per frame, on top of the picture's shift
    lost_frames: float = 0
    was_lost: bool = False
    _last_match_box: Boxes = field(init=False)  # its box in `last_match`
    _margin: Boxes = field(default_factory=lambda: np.zeros(2))

    def __post_init__(self) -> None:
        self._last_match_box = self.box

    @property
    def has_ended(self) -> bool:
        """Return whether the track has run out of frames or has been lost for too long."""
        return self.frames_left < 0 or self.lost_frames > self.max_lost_frames

    def expected(self, shift: Boxes) -> Boxes:
        """Return the box's predicted position in the next frame, given the picture's shift."""
        return _moved(self.box, shift + self.velocity)

    def step(self, frame: TrackedFrame, shift: Boxes) -> list[Boxes]:
        """Advance to an adjacent frame, and return the boxes to hide in it."""
        self.frames_left -= 1
        limits, size = np.array(frame.luma.shape[::-1]), self.box[2:4] - self.box[:2]
        expected = self.expected(shift)
        in_view = overlaps(np.array([[0, 0, *limits]]), expected)[0]
        matched, similarity = self._match_template(frame.luma, expected, shift)
        if similarity > _GOOD_MATCH and abs(self.last_match.number - frame.number) == 1:
            self.velocity = self.velocity + 0.5 * (matched - expected)[:2]
        box, face = matched if similarity > _WEAK_MATCH else expected, None
        is_due = similarity < _STRONG_MATCH or in_view < 1 or frame.number % _CLOSE_UP_EVERY == 0
        if self.faces and is_due and in_view > 0.2:
            face = self.faces.close_up(frame.luma, box)
            face = face if face is not None and self.faces.accepts(face, frame.luma) else None
        hidden = []
        if self.faces and face is not None:
            if face[4] > self.faces.sure and in_view > 0.8:
                box = np.append(face[:4], box[4])
            else:
                hidden.append(face)
        if similarity > (_GOOD_MATCH if self.faces else _WEAK_MATCH) or face is not None:
            self.last_match, self._last_match_box, self.lost_frames, self._margin = frame, box, 0, np.zeros(2)
        else:
            # Out of view or blurred by a pan, the object is probably still there, so only the margin grows.
            is_blurred = self.faces and np.abs(shift).max() > _FAST_PAN * limits.max()
            self.lost_frames += 0 if in_view < 0.5 else 0.5 if is_blurred else 1
            growth = _GROWTH * size + _GROWTH_WITH_MOTION * np.abs(shift) + 0.5 * np.abs(self.velocity)
            self._margin, self.was_lost = np.minimum(self._margin + growth, _MAX_GROWTH * size), True
            self.velocity *= 0.8
        if face is None and overlaps(box[None], expected)[0] < 0.6:
            hidden.append(expected)  # a match so far off may be of something else
        self.box = box
        return [box + np.array([*-self._margin, *self._margin, 0]), *hidden]

    def _match_template(self, target: Pixels, expected: Boxes, shift: Boxes) -> tuple[Boxes, float]:
        """Search near the predicted position, and return the best box and its similarity.

        Only the part of the box that is visible in both frames is compared.
        """
        import cv2

        limits, offset = np.array(target.shape[::-1]), (expected - self._last_match_box)[:2]
        first, end = (
            (corner.clip(0, limits) + offset).clip(0, limits) - offset
            for corner in (self._last_match_box[:2], self._last_match_box[2:4])
        )
        first, end = first.round().astype(int), end.round().astype(int)
        if (end - first < np.maximum(8, 0.3 * (expected[2:4] - expected[:2]))).any():
            return expected, 0
        search_px = max(_MIN_SEARCH_PX, (end - first).min() / 2)
        # A handheld object moves with the camera, so its old position in the picture is searched too.
        near = (first + offset + np.minimum(-shift, 0) - search_px).clip(0, limits).astype(int)
        far = (end + offset + np.maximum(-shift, 0) + search_px).clip(0, limits).astype(int)
        scale = min(_TEMPLATE_PX / (end - first).min(), 1)
        template = resized(self.last_match.luma[first[1] : end[1], first[0] : end[0]], scale)
        area = resized(target[near[1] : far[1], near[0] : far[0]], scale)
        if template.std() < 1 or any(np.less(area.shape, template.shape)):
            return expected, 0
        similarity = cv2.matchTemplate(area, template, cv2.TM_CCOEFF_NORMED)
        dx, dy = (near[n] + np.arange(similarity.shape[1 - n]) / scale - first[n] - offset[n] for n in (0, 1))
        penalty = _DISTANCE_PENALTY * np.minimum(np.hypot(dx, dy[:, None]) / search_px, 1)
        row, column = np.unravel_index((similarity - penalty).argmax(), similarity.shape)
        return _moved(expected, np.array([dx[column], dy[row]])), float((similarity - penalty)[row, column])


def _moved(box: Boxes, offset: Boxes) -> Boxes:
    return np.asarray(box + np.array([*offset, *offset, 0]))
