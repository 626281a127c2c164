"""Finds the joints in which two datasets differ in scale, order, sign or zero, and not just in what the robot did.

Another task moves a robot through other ranges, so a difference alone proves nothing. It counts only if one simple
conversion removes it, and the rest of the robot shows that the two should match.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import scipy  # its parts load when they are first used

from egodata_assets.core.arrays import Flags, Levels
from egodata_assets.core.errors import some_of
from egodata_assets.curation.merging import names
from egodata_assets.curation.merging.joints import Joints, Outline, correlations, follows, number_text

GROSS = 8  # a ratio of sizes that no task explains
IDLE_GRIPPER = 25  # nor this, of a gripper, which a task may leave closed
_ALIKE = 0.3  # of a joint's width
_LARGEST_RADIANS = 7
_MANY_JOINTS = 12
_KNOWN_RATIOS = {57.3: "degrees and radians", 100: "percent and a fraction", 1000: "mm and m"}


@dataclass(frozen=True)
class Disagreement:
    """A difference between a dataset and the reference, with the conversion that would remove it, if one is known."""

    kind: Literal["scale", "order", "sign", "offset", "meaning"]
    joints: tuple[int, ...]
    evidence: str
    fix: tuple[float, float] | None = None  # a scale and an offset
    columns: dict[int, int] = field(default_factory=dict)  # for `order`: where each of those joints seems to be
    is_certain: bool = False  # nothing else explains it


def cycles_of(columns: Sequence[int]) -> Iterator[list[int]]:
    """Yield each group of joints that a permutation moves among themselves."""
    seen: set[int] = set()
    for first in range(len(columns)):
        cycle, joint = [], first
        while joint not in seen:
            seen.add(joint)
            cycle.append(joint)
            joint = columns[joint]
        if len(cycle) > 1:
            yield cycle


@dataclass(frozen=True)
class Comparison:
    """Two datasets' values for the same joints, in the same order."""

    reference: Joints
    other: Joints
    is_careful: bool = False  # also report what another task could explain, for a person to decide
    is_renamed: bool = False  # the two came from recorders with other names or units

    def disagreements(self) -> list[Disagreement]:
        """Return the differences of the first kind that has any, since a wrong scale or order hides the rest."""
        if coarse := [*self.scales()] or [*self.orders()]:
            return coarse
        return [*self.signs_and_offsets()]

    @cached_property
    def misfits(self) -> Levels:
        """Return each joint's distance from the reference, as a share of its width."""
        return self._misfits_of(self._theirs)

    @cached_property
    def _ours(self) -> Outline:
        return self.reference.outline

    @cached_property
    def _theirs(self) -> Outline:
        return self.other.outline

    @cached_property
    def _widths(self) -> Levels:
        return (self._ours.widths(self.reference.kinds) + self._theirs.widths(self.reference.kinds)) / 2

    @cached_property
    def _shapes(self) -> Levels:
        """Return how each joint's usual course correlates with the reference's, or 0 if either has none."""
        moves = np.minimum(np.ptp(self._ours.course, axis=0), np.ptp(self._theirs.course, axis=0)) > self._widths / 5
        return np.where(moves, correlations(self._ours.course, self._theirs.course), 0)

    @property
    def _may_go_by_motion(self) -> bool:
        """Return whether a match of ranges is evidence. With few joints and another task it may be chance."""
        return self.reference.shares_a_task(self.other) or len(self.misfits) >= _MANY_JOINTS

    def _misfits_of(self, outline: Outline) -> Levels:
        return self._ours.distance(outline) / self._widths

    def _start_gaps(self, outline: Outline) -> Levels:
        return np.abs(self._ours.start - outline.start) / self._widths

    def ranges(self, joint: int) -> str:
        """Return a joint's range in both datasets, for a message."""
        return (
            f"{self.reference.names[joint]} runs from {self._theirs.range_text(joint)} in {self.other.dataset}, "
            f"and from {self._ours.range_text(joint)} in {self.reference.dataset}"
        )

    def scales(self) -> Iterator[Disagreement]:
        """Yield the groups of joints, and the single joints, that are a multiple of the reference's."""
        ours, theirs, kinds = self._ours, self._theirs, np.array(self.reference.kinds)
        is_live = (ours.size > 1e-9) & (theirs.size > 1e-9)
        ratios = np.where(is_live, ours.size / theirs.size.clip(1e-9), 1)
        with np.errstate(invalid="ignore"):  # encoders that step alike count in one unit, however little they moved
            is_live &= ~(np.abs(np.log(self.reference.steps / self.other.steps)) < np.log(2)) | self._has_one_step()
        left = is_live.copy()
        for kind in dict.fromkeys(kinds):
            group = np.flatnonzero(is_live & (kinds == kind))
            if len(group) > 1 and self._is_multiple(group.tolist(), ratio := float(np.median(ratios[group])), kind):
                left[group] = False
                yield self._scale(group.tolist(), ratio)
        fitted = ours.distance(theirs.converted(ratios)) / ours.widths(self.reference.kinds)
        moves = np.minimum(ours.span / ours.size.clip(1e-9), theirs.span / theirs.size.clip(1e-9)) > 0.3
        # A joint that one task hardly uses is small too, so its ratio must be that of two units.
        is_known = left & np.array([_is_known_ratio(ratio, within=1.5) for ratio in ratios])
        has_company = [(is_known & (fitted < 0.35) & (_times(ratios / ratio) < 1.5)).sum() > 1 for ratio in ratios]
        is_same_task = self.reference.shares_a_task(self.other)
        is_gross = is_known & (fitted < np.where(has_company, 0.35, 0.3 if is_same_task else 0.1))
        least = np.where(np.minimum(ours.size, theirs.size) < 1.1, 1.5 * GROSS, IDLE_GRIPPER)
        is_gross |= left & (kinds == "gripper") & moves & (_times(ratios) > least)
        if self.is_careful and np.median(self.misfits) < 0.12 and is_same_task:
            is_stretched = (_times(ratios) > 1.5) & (
                _times(ours.span.clip(1e-9) / theirs.span.clip(1e-9) / ratios) < 1.3
            )
            is_gross |= left & is_stretched & (fitted < self.misfits / 3) & (self.misfits > 0.12)
        yield from (self._scale([joint], ratios[joint]) for joint in np.flatnonzero(is_gross).tolist())

    def _has_one_step(self) -> Flags:
        """Flag joints whose step may come from rounding, which is the same in any unit, and not from an encoder."""
        digits = np.log10(np.nan_to_num(self.reference.steps, nan=1.0))
        return np.asarray(np.abs(digits - digits.round()) < 1e-3)

    def _is_multiple(self, group: list[int], ratio: float, kind: str) -> bool:
        ours, theirs = self._ours.of(group), self._theirs.of(group)
        most = IDLE_GRIPPER if kind == "gripper" else GROSS
        if kind != "rate" and min(_times(ratio), _times(ours.size.max() / theirs.size.max())) > most:
            return True
        if _times(ratio) < (GROSS if kind == "rate" else 1.25 if self.is_careful else 1.6):
            return False
        # About zero, a smaller unit looks like a smaller motion. Poses away from zero tell them apart.
        is_placed = (np.maximum(np.abs(ours.quantiles[3]), np.abs(ours.start)) > ours.span / 2).sum() > 1
        is_placed |= _times(ratio) > GROSS / 2 or (self.is_careful and self.reference.shares_a_task(self.other))
        widths = self._ours.widths(self.reference.kinds)[group]
        before, after = (np.median(ours.distance(outline) / widths) for outline in (theirs, theirs.converted(ratio)))
        return bool(is_placed and after < min(_ALIKE, before / 2.5))

    def _scale(self, joints: list[int], ratio: float) -> Disagreement:
        example = max(joints, key=lambda joint: self._ours.span[joint])
        listed = some_of((self.reference.names[joint] for joint in joints), 3)
        like = "".join(
            f", as between {units}" for times, units in _KNOWN_RATIOS.items() if _times(_times(ratio) / times) < 1.25
        )
        evidence = (
            f"{listed} {'are' if joints[1:] else 'is'} about {number_text(float(_times(ratio)))} times "
            f"{'smaller' if ratio > 1 else 'larger'} in {self.other.dataset}{like}: {self.ranges(example)}"
        )
        return Disagreement("scale", tuple(joints), evidence, (float(ratio), 0))

    def orders(self) -> Iterator[Disagreement]:
        """Yield the joints that each match another of the reference's, and not their own."""
        costs = np.minimum(self._ours.distances(self._theirs) / self._ours.widths(self.reference.kinds)[:, None], 2)
        columns = scipy.optimize.linear_sum_assignment(costs - 0.15 * np.eye(len(costs)))[1].tolist()
        after, is_unnamed = costs[range(len(costs)), columns], names.is_unnamed(self.reference.names)
        rest, limit = np.median(after), _ALIKE if is_unnamed or self.is_careful else 0.25
        starts, moved_starts = (self._start_gaps(self._theirs.of(order)) for order in (range(len(costs)), columns))
        cycles = [
            cycle
            for cycle in cycles_of(columns)
            if (before := costs[cycle, cycle].mean()) > (0.35 if self.reference.is_moving[cycle].any() else 1)
            if after[cycle].mean() < min(limit, before / 3)
            if self._may_go_by_motion or (starts[cycle].mean() > 0.4 and (moved_starts < 0.25).mean() >= 0.8)
        ]
        if cycles and rest < limit:
            moved = {joint: columns[joint] for cycle in cycles for joint in cycle}
            labels, joint = self.reference.names, max(moved, key=lambda joint: costs[joint, joint])
            pairs = some_of((f"{labels[column]} moves as {labels[joint]} does" for joint, column in moved.items()), 4)
            evidence = f"{self.other.dataset}'s {pairs} in {self.reference.dataset}: {self.ranges(joint)}"
            yield Disagreement("order", tuple(moved), evidence, columns=moved)

    def signs_and_offsets(self) -> Iterator[Disagreement]:
        """Yield the joints that match the reference only once they are mirrored or, if careful, shifted."""
        mirrored = self._misfits_of(self._theirs.converted(-1))
        is_mirrored = (self.misfits > 0.6) & (mirrored < self.misfits * 0.3)
        misfits = np.where(is_mirrored, mirrored, self.misfits)
        starts = np.where(is_mirrored, *map(self._start_gaps, (self._theirs.converted(-1), self._theirs)))
        for joint in range(len(misfits) if len(misfits) > 1 else 0):
            rest = float(np.median(np.delete(misfits, joint)))
            starts_alike = bool((np.delete(starts, joint) < 0.2).mean() >= (0.6 if self.is_careful else 0.75))
            if found := self._sign(joint, rest, starts_alike) or (self.is_careful and self._offset(joint, rest)):
                yield found

    def _quarter_turn(self, joint: int) -> float:
        """Return a right angle in the joint's likely unit, or 0 if it is no angle."""
        angles = [kind == "angle" for kind in self.reference.kinds]
        size = self._ours.size[angles].max() if angles[joint] else 0
        return 0 if not size else np.pi / 2 if size < _LARGEST_RADIANS else 90 if size < 400 else 1024

    def _sign(self, joint: int, rest: float, starts_alike: bool) -> Disagreement | None:
        before, start, shape = self.misfits[joint], self._start_gaps(self._theirs)[joint], self._shapes[joint]
        is_gripper, quarter = self.reference.kinds[joint] == "gripper", self._quarter_turn(joint)
        other_zeros = [1, 100] if is_gripper else [quarter * turns for turns in (-2, -1, 1, 2, 4)]
        offsets = [0, *other_zeros] if shape < -0.5 else [0]
        offset = min(offsets, key=lambda offset: self._misfits_of(self._theirs.converted(-1, offset))[joint])
        fixed = self._theirs.converted(-1, offset)
        after, is_same_task = self._misfits_of(fixed)[joint], self.reference.shares_a_task(self.other)
        by_start = starts_alike and start > 0.6 and self._start_gaps(fixed)[joint] < 0.25 and after < before * 0.7
        by_motion = rest < min(0.45, before * 0.4) and after < min(0.8, before * 0.4)
        by_motion &= before > 0.5 or (before > 0.2 and shape < -0.7)
        by_motion &= self._may_go_by_motion or (rest < 0.15 and (start > 0.5 or (self.is_careful and shape < -0.7)))
        shapes = np.delete(self._shapes, joint)[np.delete(self._shapes, joint) != 0]
        is_alone = len(shapes) > 2 and np.quantile(shapes, 0.25) > 0.7 and shape < -0.7
        by_motion |= is_alone and is_same_task and after < before * 0.7
        if shape > 0.3 or not (by_motion or (by_start and not (is_gripper and offset))):
            return None
        labels = self.reference.names
        is_across = any(
            self._shapes[other] < -0.5 for other in range(len(labels)) if names.turns_sideways(labels, other)
        )
        is_twist = bool({"roll", "yaw"} & set(names.words_of(labels[joint])))
        is_sideways = names.turns_sideways(labels, joint) or (is_across and is_twist)
        is_natural = is_sideways and (start < 0.5 or not is_same_task)
        if is_natural and not (self.is_careful and (self.is_renamed or is_same_task)):
            return None
        starts = " and ".join(number_text(outline.start[joint]) for outline in (self._theirs, self._ours))
        evidence = (
            f"{self.ranges(joint)}; it starts at {starts}, and matches once it is mirrored"
            + f" about {number_text(offset / 2)}" * bool(offset)
            + ", while the other joints match as they are"
        )
        is_certain = by_motion and by_start and shape < -0.7 and is_same_task and not (offset or is_sideways)
        return Disagreement("sign", (joint,), evidence, (-1, offset), is_certain=bool(is_certain))

    def _offset(self, joint: int, rest: float) -> Disagreement | None:
        before, quarter = self.misfits[joint], self._quarter_turn(joint)
        if min(before, self._start_gaps(self._theirs)[joint]) < 0.4:
            return None
        shift = float(np.median((self._ours.course - self._theirs.course)[:, joint]))
        at_start = self._ours.start[joint] - self._theirs.start[joint]
        turns = round(at_start / quarter) if quarter else 0
        is_sideways, is_same_task = names.turns_sideways(self.reference.names, joint), self.reference.shares_a_task
        is_turned = turns and abs(at_start / quarter - turns) < 0.15 and (self.is_renamed or not is_sideways)
        is_turned = is_turned and (rest < _ALIKE or self.is_renamed)
        is_alone = is_same_task(self.other) and before > max(0.6, 4 * rest) and self._shapes[joint] > 0.7
        is_far = before > 1.5 and rest < 0.5 and (is_same_task(self.other) or (self.is_renamed and not is_sideways))
        if not (is_turned or is_alone or is_far):
            return None
        shift = turns * quarter if is_turned else shift
        evidence = f"{self.ranges(joint)}, about {number_text(abs(shift))} apart, so its zero may be elsewhere"
        return Disagreement("offset", (joint,), evidence, (1, shift))


def other_units(reference: Joints, other: Joints) -> list[Disagreement]:
    """Return only the differences of scale that are those of two known units, which is safe for any feature."""
    return [
        found
        for found in Comparison(reference, other).scales()
        if found.fix and _is_known_ratio(found.fix[0], within=1.25)
    ]


def in_step_with(joints: Joints, other: Joints) -> Joints:
    """Return the joints in the other's order, if their names say what that is."""
    named = names.matches_by_name(other.names, joints.names)
    is_named = len(named) == len(joints.names) == len(other.names)
    return joints.reordered([named[joint] for joint in sorted(named)]) if is_named else joints


def unlike_commands(first: tuple[Joints, Joints], second: tuple[Joints, Joints]) -> Disagreement | None:
    """Find joints whose action follows their state in one dataset, and not in the other. Each is (action, state)."""
    first, second = ((action, in_step_with(state, action)) for action, state in (first, second))
    for (action, state), (their_action, their_state) in ((first, second), (second, first)):
        if their_action.rows.shape != their_state.rows.shape:
            continue
        outline, together = their_state.outline, correlations(their_action.rows, their_state.rows)
        slopes = their_action.rows.std(axis=0).clip(1e-12) / their_state.rows.std(axis=0).clip(1e-12)
        is_arm = np.array(state.kinds) != "gripper"  # an object stops a gripper short of its command
        is_unlike = (together < np.where(is_arm, 0.3, -0.5)) | (_times(slopes) > np.where(is_arm, 1.6, GROSS))
        is_unlike &= follows(action, state) & ~follows(their_action, their_state) & (their_action.outline.span > 0)
        if joints := np.flatnonzero(is_unlike & their_state.is_moving).tolist():
            evidence = (
                f"the action of {some_of((action.names[joint] for joint in joints), 3)} follows the state in "
                f"{action.dataset} and not in {their_action.dataset}, where that of {action.names[joints[0]]} runs "
                f"from {their_action.outline.range_text(joints[0])} and its state from {outline.range_text(joints[0])}"
            )
            return Disagreement("meaning", tuple(joints), evidence)
    return None


def _is_known_ratio(ratio: float, within: float) -> bool:
    return any(_times(_times(ratio) / times) < within for times in _KNOWN_RATIOS)


def _times(ratio: Levels | float) -> Levels:
    """Return how many times larger the larger of two sizes is, given their ratio."""
    return np.asarray(np.maximum(ratio, 1 / np.asarray(ratio)))
