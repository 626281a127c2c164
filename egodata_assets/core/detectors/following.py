"""Runs a detector on some frames, and follows what it finds forward and back through the others."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from egodata_assets.core.detectors.pictures import Boxes, Detector, Pixels, overlaps, turned

type Emit = Callable[[int, Boxes, bool], None]  # a frame, a box with its confidence, and whether it was detected there

_SMALL_WIDTH = 160
_TEMPLATE_PX, _LEAST_REACH_PX, _ALIKE = 28, 56, 0.6
_GROWTH = 0.03  # of a box that was lost, on each side and frame
_SURE, _OUTLASTS = 0.6, 4  # so sure a box is kept for this many more holds, while its pixels are still there
_COVERS = 0.78
_NEW_LEVELS, _NEW_CELL, _CROP_PX = 18, 5, 160
_PANNED = 0.3  # of the picture: so much is new that it is looked at before its time
_SIDEWAYS_EVERY, _SIDEWAYS_LEAST = 5, 0.5  # detections, and the confidence that a turned picture needs


@dataclass(frozen=True)
class Seen:
    number: int
    luma: Pixels
    shift: Boxes  # of the whole picture, since the frame before
    novelty: Any  # how much each part of a small copy changed beyond that shift


class Watcher:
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
            novelty = np.asarray(cv2.blur(np.abs(small - moved), (_NEW_CELL, _NEW_CELL)), np.float32)
        self._small = small
        self.recent.append(Seen(number, luma, shift / scale, novelty))


@dataclass
class _Track:
    box: Boxes
    until: int  # its last frame,
    grace: int  # but for this many more, as long as it has never been lost


@dataclass
class Follower:
    detect: Detector
    watcher: Watcher
    emit: Emit
    every: int  # frames
    hold: int  # frames for which a box outlives its detections, each way
    is_face: bool = False  # cheap enough to run on whatever pops up, and blind to what lies on its side
    stored_turn: int = 0  # quarters anticlockwise, from upright to the way the frames are stored
    looked_at: list[int] = field(default_factory=list)
    _tracks: list[_Track] = field(default_factory=list)
    _panned: Boxes = field(default_factory=lambda: np.zeros(2))  # since it last saw a whole frame
    _turns_until: dict[int, int] = field(default_factory=dict)

    def step(self, pixels: Callable[[], Pixels], is_last: bool) -> None:
        recent = self.watcher.recent
        now = recent[-1]
        for track in self._tracks:
            track.box, is_there = _followed(track.box, recent[-2].luma, now.luma, now.shift)
            track.grace *= is_there
        self._tracks = [track for track in self._tracks if track.until + track.grace >= now.number]
        found: list[tuple[Boxes, bool]] = []
        self._panned += np.abs(now.shift) / now.luma.shape[::-1]
        is_due = not self.looked_at or now.number - self.looked_at[-1] >= self.every
        if is_last or is_due or (self.is_face and self._panned.max() > _PANNED):
            self._panned = np.zeros(2)
            found = self._in_the_whole(pixels(), now.number, is_last)
            self.looked_at.append(now.number)
        elif self.is_face:
            found = [(box, False) for box in self._in_what_is_new(pixels, now)]
        earlier = self._tracks
        # A detection that is cut by a crop, or made on its side, must not take the place of a better one.
        self._tracks = [track for track in earlier if not any(_replaces(box, track.box) for box, _ in found)]
        for track in self._tracks:
            self.emit(now.number, track.box, False)
        for box, is_sideways in found:
            if not any(_replaces(box, track.box) for track in earlier):
                self._back(box, len(recent) if is_sideways or box[4] > _SURE else self.hold)
            self._tracks.append(_Track(box, now.number + self.hold, _OUTLASTS * self.hold * bool(box[4] > _SURE)))
            self.emit(now.number, box, True)

    def _back(self, box: Boxes, frames: int) -> None:
        """For `hold` frames whatever they show, and beyond that while they still show it."""
        recent, was_lost = list(self.watcher.recent), False
        for count, (after, before) in enumerate(zip(recent[::-1], recent[-2::-1][:frames], strict=False)):
            box, is_there = _followed(box, after.luma, before.luma, -after.shift)
            was_lost |= not is_there
            if count >= self.hold and was_lost:
                return
            self.emit(before.number, box, False)

    def _in_the_whole(self, pixels: Pixels, number: int, is_last: bool) -> list[tuple[Boxes, bool]]:
        """Now and then also with the picture on its side or its head, and from then on for as long as that pays."""
        found = [(box, False) for box in self.detect(pixels)]
        count, turns = len(self.looked_at), {turn for turn, until in self._turns_until.items() if until >= number}
        if self.is_face and count == 0:
            turns |= {1, 2, 3}
        elif self.is_face and (count % _SIDEWAYS_EVERY == 0 or is_last):
            turns |= {1 + count // _SIDEWAYS_EVERY % 3, self.stored_turn} - {0}
        for turn in sorted(turns):
            for box in (box for box in turned(self.detect, pixels, turn) if box[4] > _SIDEWAYS_LEAST):
                same = [other for other, _ in found if _is_same(other, box)]
                if all(other[4] < box[4] - 0.1 for other in same):
                    found.append((box, True))
                    self._turns_until[turn] = number + self.hold + self.every
        return found

    def _in_what_is_new(self, pixels: Callable[[], Pixels], now: Seen) -> Boxes:
        """A face may come and go between two detections. So the part that changed most is looked at by itself."""
        import cv2

        novelty, (height, width) = now.novelty.copy(), now.luma.shape
        scale = novelty.shape[1] / width
        for box in (track.box for track in self._tracks):
            size = np.tile(box[2:4] - box[:2], 2) * [-0.3, -0.3, 0.3, 0.3]
            left, top, right, bottom = ((box[:4] + size) * scale).clip(0).astype(int)
            novelty[top : bottom + 1, left : right + 1] = 0
        if novelty.max() < _NEW_LEVELS:
            return np.zeros((0, 5))
        peak = np.unravel_index(novelty.argmax(), novelty.shape)
        _, labels, facts, _ = cv2.connectedComponentsWithStats((novelty > novelty.max() / 3).astype(np.uint8))
        first, size = np.reshape(facts[labels[peak], :4] / scale, (2, 2))
        side = int(max(_CROP_PX, 1.3 * size.max()))  # a near face is larger than the crop, and is shrunk to fit
        left, top = (first + (size - side) / 2).clip(0, np.maximum([width - side, height - side], 0)).astype(int)
        crop, zoom = pixels()[top : top + side, left : left + side], _CROP_PX / side
        crop = np.asarray(cv2.resize(crop, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.uint8)
        boxes = self.detect(crop) / [zoom, zoom, zoom, zoom, 1]
        return np.asarray(boxes[boxes[:, 4] > _SIDEWAYS_LEAST] + np.array([left, top, left, top, 0]))


def _is_same(first: Boxes, second: Boxes) -> bool:
    return bool(min(overlaps(first[None], second)[0], overlaps(second[None], first)[0]) > 0.5)


def _replaces(box: Boxes, earlier: Boxes) -> bool:
    return _is_same(box, earlier) and bool(overlaps(box[None], earlier)[0] > _COVERS)


def _followed(box: Boxes, source: Pixels, target: Pixels, shift: Boxes) -> tuple[Boxes, bool]:
    """Where its pixels are in the other frame. If nowhere near, it goes with the whole picture, and grows."""
    import cv2

    limits, size = np.array(source.shape[::-1]), box[2:4] - box[:2]
    first, end = box[:2].clip(0, limits).astype(int), box[2:4].clip(0, limits).astype(int)
    lost = box + np.array([*(shift - _GROWTH * size), *(shift + _GROWTH * size), 0])
    if (end - first < 8).any():
        return box + np.array([*shift, *shift, 0]), False
    reach = max(_LEAST_REACH_PX, size.min() / 2)
    near = (first + np.minimum(shift, 0) - reach).clip(0, limits).astype(int)
    far = (end + np.maximum(shift, 0) + reach).clip(0, limits).astype(int)
    scale = min(_TEMPLATE_PX / (end - first).min(), 1)
    template, area = (
        cv2.resize(pixels[a[1] : b[1], a[0] : b[0]], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for pixels, a, b in ((source, first, end), (target, near, far))
    )
    if template.std() < 1:
        return lost, False
    _, likeness, _, place = cv2.minMaxLoc(cv2.matchTemplate(area, template, cv2.TM_CCOEFF_NORMED))
    moved = near + np.array(place) / scale - first
    return (box + np.array([*moved, *moved, 0]), True) if likeness > _ALIKE else (lost, False)
