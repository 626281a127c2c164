"""Turns joints, hands and picture change into the speeds and grasps that steps are found from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from egodata_assets.capture.streams.joint_pairs import GRIPPER
from egodata_assets.core.arrays import Levels, runs_of
from egodata_assets.core.records.labels import Hand
from egodata_assets.labels.steps.boundaries import Grasp, Mover, strokes

JOINTS, HANDS, PICTURE = "joints", "hands", "picture"
_SMOOTHING_S = {JOINTS: 0.03, HANDS: 0.12, PICTURE: 0.04}
_SHORTEST_STEP_S = {JOINTS: 0.3, HANDS: 0.6, PICTURE: 0.3}
_GRASP = {JOINTS: (0.9, 0.2), HANDS: (0.6, 0.5)}  # its confidence, and the shortest step that it makes, in seconds
_GRASP_LASTS_S = 0.7
_LONGEST_GAP_S = 0.35  # across which a speed is still measured
_MIN_RANGE_OVER_NOISE, _MIN_CHANGE_LEVELS = 12, 0.05
_WRAP_SHARE, _GRIP_SHARE = 0.8, 0.25  # of a column's range
_MIN_FINGER_TRAVEL = 0.35  # in lengths of the palm
_MIN_HAND_SPEED = 0.25  # palm lengths a second, which a hand at rest can seem to move
_VERBS = {True: "close", False: "open", None: "move"}
_NOT_A_POSITION = re.compile("(?<!tra)(?<!le)vel|effort|force|current|torque", re.IGNORECASE)


@dataclass
class Motion:
    """All that is known to move in one episode. Add the best source first."""

    rate_hz: float
    movers: list[Mover] = field(default_factory=list)
    grasps: list[Grasp] = field(default_factory=list)

    def add_joints(self, names: Sequence[str], values: Levels, gripper: str | None = None) -> None:
        """Add a robot's positions, with a row for each frame and NaN where there is none.

        `gripper` is `open_high` or `closed_high`, if that is known. Columns of velocities and forces are passed over.
        """
        moving = [n for n, name in enumerate(names) if not _NOT_A_POSITION.search(name) and _moves(values[:, n])]
        fingers = [n for n in moving if GRIPPER.search(names[n])]
        if arm := [n for n in moving if n not in fingers]:
            ranges = np.nanmax(values[:, arm], axis=0) - np.nanmin(values[:, arm], axis=0)
            # A joint in a large unit is scaled down to the others, and one that barely moves is not scaled up.
            scales = np.maximum(ranges, np.percentile(ranges, 75, method="lower"))
            speed = self._speed(_without_wraps(values[:, arm], ranges) / scales, JOINTS)
            self.movers.append(Mover(JOINTS, "the arm", speed, _SHORTEST_STEP_S[JOINTS]))
        for side in dict.fromkeys(_side_of(names[n]) for n in fingers):
            columns = [n for n in fingers if _side_of(names[n]) == side]
            widest = max(columns, key=lambda n: np.nanmax(values[:, n]) - np.nanmin(values[:, n]))
            if np.nanmax(values[:, widest]) - np.nanmin(values[:, widest]) < self._least_grip(values[:, fingers]):
                continue
            opening = self._smooth(values[:, [widest]], JOINTS)[:, 0]
            is_gripper = len(columns) <= 2
            noun = " ".join(filter(None, ["the", side, "gripper" if is_gripper else "fingers"]))
            direction = "open_high" if "width" in names[widest].lower() else gripper
            travel = _GRIP_SHARE * (np.nanmax(opening) - np.nanmin(opening))
            for first, end, rises in strokes(opening, travel, self.rate_hz):
                closes = {"open_high": not rises, "closed_high": rises}.get(direction or "")
                self.grasps.append(Grasp(first, end, f"{_VERBS[closes]} {noun}", closes, side, *_GRASP[JOINTS]))

    @staticmethod
    def _least_grip(fingers: Levels) -> float:
        """Return the travel below which an idle hand only twitches, going by the hand that works."""
        return float(_GRIP_SHARE * (np.nanmax(fingers, axis=0) - np.nanmin(fingers, axis=0)).max())

    def add_hand(self, side: Hand, wrist: Levels, opening: Levels) -> None:
        """Add a person's hand: its wrist's position, and how far its fingertips are from that, in palm lengths."""
        speed = self._speed(wrist, HANDS)
        if not np.isnan(speed).all():
            speed = np.maximum(speed - _MIN_HAND_SPEED, 0)
            self.movers.append(Mover(HANDS, f"the {side} hand", speed, _SHORTEST_STEP_S[HANDS], side))
            opening, lasts = self._smooth(opening[:, None], HANDS)[:, 0], max(round(_GRASP_LASTS_S * self.rate_hz), 1)
            for first, end, rises in strokes(opening, _MIN_FINGER_TRAVEL, self.rate_hz):
                # Estimated fingers flicker as the hand turns, so the hand must be seen to stay as it was, and as it is.
                before, after = opening[max(first - lasts, 0) : first + 1], opening[end - 1 : end + lasts]
                if (after.min() - before.max() if rises else before.min() - after.max()) >= _MIN_FINGER_TRAVEL / 2:
                    words = f"{_VERBS[not rises]} the {side} hand"
                    self.grasps.append(Grasp(first, end, words, not rises, side, *_GRASP[HANDS]))

    def add_picture(self, change: Levels) -> None:
        """Add how much each frame differs from the one before, in levels of grey."""
        if np.isnan(change).all():
            return
        # The median takes out the pulse at each of a video's keyframes.
        levels = median_filter(np.nan_to_num(self._bridged(change[:, None])[:, 0]), 3, mode="nearest")
        levels = gaussian_filter1d(levels, _SMOOTHING_S[PICTURE] * self.rate_hz, mode="nearest")
        noise, busy = np.percentile(levels, [2, 98])
        if busy - noise > max(_MIN_CHANGE_LEVELS, noise / 2):
            self.movers.append(Mover(PICTURE, "", np.maximum(levels - noise, 0), _SHORTEST_STEP_S[PICTURE]))

    def _speed(self, positions: Levels, source: str) -> Levels:
        velocity = np.gradient(self._smooth(positions, source), axis=0) * self.rate_hz
        return np.asarray(np.linalg.norm(velocity, axis=1))

    def _smooth(self, values: Levels, source: str) -> Levels:
        """Smooth each stretch that has values by itself, so that nothing seems to move across a gap."""
        values = self._bridged(values)
        for first, end in runs_of(~np.isnan(values).any(axis=1)):
            sigma = _SMOOTHING_S[source] * self.rate_hz
            values[first:end] = gaussian_filter1d(values[first:end], sigma, axis=0, mode="nearest")
        return values

    def _bridged(self, values: Levels) -> Levels:
        values = values.copy()
        for first, end in runs_of(np.isnan(values).any(axis=1)):
            if first > 0 and end < len(values) and end - first <= _LONGEST_GAP_S * self.rate_hz:
                values[first - 1 : end + 1] = np.linspace(values[first - 1], values[end], end - first + 2)
        return values


def _side_of(name: str) -> Hand | None:
    """Return the side of a robot that a column is on. The left finger of a gripper is on neither."""
    match = re.search(r"(left|right)(?![_ .]?(finger|jaw))", name, re.IGNORECASE)
    return None if not match else "left" if match[1].lower() == "left" else "right"


def _moves(column: Levels) -> bool:
    """Return whether a column travels further than its noise explains."""
    known = column[~np.isnan(column)]
    if len(known) < 3:
        return False
    return bool(np.ptp(known) > _MIN_RANGE_OVER_NOISE * np.median(np.abs(np.diff(known, 2))) / 2)


def _without_wraps(values: Levels, ranges: Levels) -> Levels:
    """Take out each jump across a column's whole range, as when an angle passes 180° or a quaternion turns sign."""
    jumps = np.nan_to_num(np.diff(values, axis=0, prepend=values[:1]))
    return np.asarray(values - np.cumsum(np.where(np.abs(jumps) > _WRAP_SHARE * ranges, jumps, 0), axis=0))
