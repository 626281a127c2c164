"""Computes the rectangles to hide on each step of a clip, from detections and people's decisions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from egodata_assets.core.arrays import Integers
from egodata_assets.core.geometry.framing import BOX_OUTLINE, Framing, apply_affine
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.privacy import MARKS, Area, PrivacyDecision
from egodata_assets.core.records.time import HALF_MS_NS

_WHOLE = (0.0, 0.0, 1.0, 1.0)
_MIN_PADDING_PX = 4


@dataclass(frozen=True)
class Masks:
    """Builds one camera's masks, as rows of (step, left, top, right, bottom) in export pixels."""

    framing: Framing
    frames: Integers  # the source's frame on each step
    times_ns: Integers  # and when it was taken
    decisions: Sequence[PrivacyDecision]  # about this camera
    padding: float

    def of_findings(self, kind: str, frames: Integers, areas: Numbers) -> Numbers:
        """Return padded masks for detections on source frames, leaving out those that were dismissed."""
        order = np.argsort(self.frames, kind="stable")
        firsts, ends = (np.searchsorted(self.frames[order], frames, side) for side in ("left", "right"))
        counts = ends - firsts
        steps = order[
            np.repeat(firsts, counts) + np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        ]
        areas = np.repeat(areas, counts, axis=0)
        kept = ~self.are_dismissed(kind, steps, areas)
        return self.placed(steps[kept], areas[kept], self.padding, by_shorter_side=kind != "faces")

    def of_people(self) -> Numbers:
        """Return the masks that people asked for, leaving out those that were later dismissed."""
        rows = [np.zeros((0, 5))]
        for number, decision in enumerate(self.decisions):
            if decision.action == "hide":
                steps = np.flatnonzero(self._within(decision, np.arange(len(self.frames))))
                areas = np.tile(decision.area or _WHOLE, (len(steps), 1))
                kept = ~replace(self, decisions=self.decisions[number:]).are_dismissed(MARKS, steps, areas)
                rows.append(self.placed(steps[kept], areas[kept], 0))
        return np.vstack(rows)

    def are_dismissed(self, kind: str, steps: Integers, areas: Numbers) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """Flag the areas whose centre lies in the time and area of a dismissal."""
        centres, dismissed = (areas[:, :2] + areas[:, 2:]).clip(0, 2) / 2, np.zeros(len(steps), bool)
        kinds = (kind,) if kind == MARKS else (kind, None)
        for dismissal in (
            decision for decision in self.decisions if decision.action == "dismiss" and decision.kind in kinds
        ):
            area = np.array(dismissal.area or _WHOLE)
            dismissed |= self._within(dismissal, steps) & ((centres >= area[:2]) & (centres <= area[2:])).all(axis=1)
        return dismissed

    def placed(self, steps: Integers, areas: Numbers, padding: float, by_shorter_side: bool = False) -> Numbers:
        """Convert areas to padded masks. `by_shorter_side` pads a line of text by its height, not its length."""
        upright = np.array(self.framing.picture.upright_size)
        boxes = areas * np.tile(upright, 2)
        sizes = boxes[:, 2:] - boxes[:, :2]
        margins = padding * (sizes.min(axis=1, keepdims=True) / 2 if by_shorter_side else sizes)
        firsts, ends = (boxes[:, :2] - margins).clip(0, upright), (boxes[:, 2:] + margins).clip(0, upright)
        outlines = firsts[:, None] + BOX_OUTLINE * (ends - firsts)[:, None] - 0.5
        points = self.framing.to_export(apply_affine(np.linalg.inv(self.framing.to_upright), outlines)) + 0.5
        is_seen = np.isfinite(points).all(axis=2, keepdims=True)
        rectangles = np.hstack(
            [np.where(is_seen, points, np.inf).min(axis=1), np.where(is_seen, points, -np.inf).max(axis=1)]
        )
        rectangles[(areas == _WHOLE).all(axis=1)] = (0, 0, self.framing.width, self.framing.height)
        return np.column_stack([steps, rectangles + np.array([-1, -1, 1, 1]) * _MIN_PADDING_PX * bool(padding)])

    def _within(self, decision: PrivacyDecision, steps: Integers) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """Flag the steps in a decision's interval. To hide, a frame counts if it is on screen at any time in it."""
        if not (interval := decision.interval):
            return np.ones(len(steps), bool)
        start_ns, times_ns = interval.start_ns, self.times_ns + HALF_MS_NS
        if decision.conceals:
            start_ns = int(times_ns[times_ns <= start_ns + 2 * HALF_MS_NS].max(initial=np.iinfo(np.int64).min))
        return (times_ns[steps] >= start_ns) & (times_ns[steps] < interval.end_ns)


def snap_to_chroma_grid(framing: Framing, parts: Iterable[Numbers]) -> Integers:
    """Merge masks, sorted by step, clipped to the picture and grown to even pixels so that no colour leaks."""
    rows = np.vstack([np.zeros((0, 5)), *parts])
    left, top, width, height = framing.content_box
    corners = rows[:, 1:].clip([left, top] * 2, [left + width, top + height] * 2)
    grown = np.column_stack([rows[:, 0], np.floor(corners[:, :2] / 2) * 2, np.ceil(corners[:, 2:] / 2) * 2])
    return np.asarray(np.unique(grown[(corners[:, 2:] > corners[:, :2]).all(axis=1)].astype(np.int64), axis=0))


def area_of(framing: Framing, box: Sequence[float]) -> Area | None:
    """Convert a box in export pixels to shares of the upright image, which survive a change of framing."""
    first, end = np.array(box[:2]), np.array(box[2:4])
    points = apply_affine(framing.to_upright, framing.from_export(first + BOX_OUTLINE * (end - first) - 0.5)) + 0.5
    if not len(points := points[np.isfinite(points).all(axis=1)] / framing.picture.upright_size):
        return None
    left, top, right, bottom = np.round([*points.min(axis=0), *points.max(axis=0)], 5).tolist()
    return left, top, right, bottom
