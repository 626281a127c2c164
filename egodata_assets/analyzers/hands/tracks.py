"""One hand over time, and the evidence on whether it is a hand, whether it is the wearer's, and which one it is.

The models are often wrong about a single frame, so each question is answered once, for the whole track. The scores
add up rough log odds, whose weights were set on the tuning clips of `make hands`.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from egodata_assets.analyzers.frames import Pixels
from egodata_assets.analyzers.hands.crops import KNUCKLES, Hand
from egodata_assets.core.geometry.rotations import Numbers

_FACE_HEIGHT_M, _REACH_M = 0.21, 0.9
_SURE_PRESENCE = 0.9
_FINGERTIPS = [8, 12, 16, 20]


@dataclass(eq=False)
class Track:
    """A hand in the frames that are not written yet, with sums over all the frames in which the model saw it."""

    size: tuple[int, int]  # of the picture
    has_wearer: bool
    hands: dict[int, Hand] = field(default_factory=dict)  # by frame
    palm_score: float = 0.0  # the detector's best
    is_right: bool | None = None  # fixed when its first frame is written
    _sums: dict[str, float] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)

    @property
    def sightings(self) -> int:
        """Return in how many frames the landmark model saw it."""
        return self._counts["presence"]

    def add_sighting(self, index: int, hand: Hand, picture: Pixels) -> None:
        """Add a hand that the landmark model saw."""
        self.hands[index] = hand
        pointing, angle_rad = hand.joints_m[KNUCKLES].mean(axis=0), hand.crop.angle_rad
        self._note(
            presence=hand.presence,
            right=2 * hand.rightness - 1,
            reach_m=float(np.linalg.norm(hand.joints_m[_FINGERTIPS], axis=1).mean()),
            up=math.cos(angle_rad),
            across=math.sin(angle_rad),
            toward_camera=-pointing[2] / max(float(np.linalg.norm(pointing)), 1e-9),
            wrist_x=hand.pixels[0, 0] / self.size[0] - 0.5,
            view_m=math.hypot(*self.size) / hand.pixels_per_m,  # the picture's diagonal, at the hand's distance
            far_from_edge=min(*hand.pixels[0], *(self.size - hand.pixels[0])) > 0.4 * hand.crop.side,
            unlike_skin=_is_unlike_skin(hand, picture),
        )

    def add_faces(self, hand: Hand, boxes: Numbers) -> None:
        """Note whether one of a frame's faces is about as far away as the hand is, and within an arm's reach of it."""
        pixels_per_m, centres = (boxes[:, 3] - boxes[:, 1]) / _FACE_HEIGHT_M, (boxes[:, :2] + boxes[:, 2:4]) / 2
        is_in_reach = np.linalg.norm(centres - hand.pixels[0], axis=1) < _REACH_M * pixels_per_m
        likeness = np.interp(pixels_per_m[is_in_reach] / hand.pixels_per_m, (0.4, 0.6), (0, 1))
        self._note(beside_face=likeness.max(initial=0))

    def add_close_up(self, palm_score: float) -> None:
        """Note what the palm detector made of a close look at it."""
        self._note(close_up=palm_score - 0.5)

    def absorb(self, other: "Track") -> None:
        """Take over a track that has turned out to be the same hand."""
        self.hands |= other.hands
        self.palm_score = max(self.palm_score, other.palm_score)
        self._counts += other._counts
        for name, total in other._sums.items():
            self._sums[name] = self._sums.get(name, 0) + total

    def agreement(self, hand: Hand) -> float:
        """Return how well the model's side for a hand agrees with that of the track so far, from -1 to 1."""
        return self._sums["right"] / (self.sightings + 2) * (2 * hand.rightness - 1)

    @property
    def score(self) -> float:
        """Return a score that is above zero if this is a hand, and the wearer's if there is one."""
        worn = min(self._hand_score, 1) + self._wearer_score
        return worn if self.has_wearer else max(worn, self._hand_score - 0.5)

    @property
    def is_ignored(self) -> bool:
        """Return whether it is so clearly not the wearer's hand that it is followed only so as not to find it again."""
        return self.sightings > 2 and self.score < -2

    @property
    def wants_close_up(self) -> bool:
        """Return whether a second opinion is due. The landmark model can hold on to a pattern for ever."""
        is_due = self.sightings > 2 + 8 * self._counts["close_up"]
        return is_due and self._mean("presence") < _SURE_PRESENCE and not self.is_ignored

    @property
    def lean(self) -> float:
        """Return a score that is above zero for a right hand. Where the model is unsure, the arm's origin decides."""
        right = self._mean("right")
        is_worn = _clip(2 * self._mean("up"), 0, 1) * (1 - self._mean("beside_face"))
        trust = _clip(10 * self._mean("reach_m") - 0.3, 0.7, 1)  # a fist shows little of which hand it is
        return trust * right * abs(right) + is_worn * _clip(4 * self._elbow_x, -0.7, 0.7)

    @property
    def _elbow_x(self) -> float:
        """Where the arm comes from, as a share of the picture's width from its centre."""
        return self._mean("wrist_x") - 0.35 * self._mean("across")

    @property
    def _neighbour_score(self) -> float:
        """The arm of someone beside the wearer comes from far to one side, or is plainly that of the other side."""
        right, elbow_m = self._mean("right"), self._elbow_x * self._mean("view_m")
        is_plain = _clip((abs(right) - 0.93) / 0.04, 0, 1)
        return 14 * max(abs(elbow_m) - 0.95, 0) + 25 * is_plain * max(-elbow_m * right - 0.3, 0)

    @property
    def _hand_score(self) -> float:
        close_up = self._mean("close_up")
        return (
            10 * max(self._mean("presence") - 0.85, -0.2)
            + 3 * (self.palm_score - 0.7)
            + 2 * close_up * (1 if close_up > 0 else self._mean("far_from_edge"))  # the edge may cut the palm off
            + 0.5 * math.log(min(self.sightings, 30) / 4)
            - 3 * self._mean("unlike_skin")
        )

    @property
    def _wearer_score(self) -> float:
        """A wearer's hand is near, points up the picture and not at the camera, and comes in from its own side."""
        widest_view_m = 2.1 if self._mean("presence") > _SURE_PRESENCE else 1.8  # most false hands are small
        doubt = _clip((0.85 - self._mean("presence")) / 0.15, 0, 1)
        return (
            0.5
            + 2.5 * min(self._mean("up"), 0.7)
            - 8 * max(self._mean("toward_camera") - 0.38, 0)
            - 2 * max(self._mean("across") * self._mean("right") - 0.3, 0)
            - 3 * max(self._mean("view_m") - widest_view_m, 0)
            - doubt * self._mean("far_from_edge")  # a hand that the edge cuts off has a reason to be doubted
            - self._neighbour_score
            - 4.5 * min(2 * self._mean("beside_face"), 1)
        )

    def _note(self, **values: float) -> None:
        self._counts.update(values.keys())
        for name, value in values.items():
            self._sums[name] = self._sums.get(name, 0) + float(value)

    def _mean(self, name: str) -> float:
        return self._sums.get(name, 0) / max(self._counts[name], 1)


def _is_unlike_skin(hand: Hand, picture: Pixels) -> bool:
    """Skin of every tone is redder than it is green, and not very yellow. A grey picture says nothing."""
    points = np.vstack([hand.pixels, (hand.pixels[0] + hand.pixels[[2, *KNUCKLES]]) / 2])
    x, y = points[((points >= 0) & (points < picture.shape[1::-1])).all(axis=1)].astype(int).T
    colours, sample = picture[y, x].astype(float), picture[::32, ::32].reshape(-1, 3).astype(float)
    if np.ptp(sample, axis=1).mean() < 3:
        return False
    redness, yellowness = -np.diff(colours).T / (colours.sum(axis=1) + 30)
    red_light, yellow_light = -np.diff(sample.sum(axis=0)) / sample.sum()
    has_red = np.quantile(redness, 0.75) - min(red_light, 0) > 0.025  # most points may lie on what the hand holds
    return bool(not has_red or np.median(yellowness) - max(yellow_light, 0) > 0.115)


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
