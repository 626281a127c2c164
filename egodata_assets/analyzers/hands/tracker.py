"""Finds hands, and follows each forward and back through the frames that are still in memory.

The work is counted in runs of a network, and never in time, so that every machine gives the same result.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from egodata_assets.analyzers.frames import Pixels
from egodata_assets.analyzers.hands.crops import Crop, Hand
from egodata_assets.analyzers.hands.flow import carry
from egodata_assets.analyzers.hands.networks import HandNetworks
from egodata_assets.analyzers.hands.tracks import Track
from egodata_assets.core.geometry.rotations import Numbers

_KEPT_FRAMES = 48  # pictures, through which a new hand is followed back
# Runs of the landmark model that each frame earns, that a take starts with, and that can be saved up.
_RUNS_PER_FRAME, _FIRST_RUNS, _MAX_RUNS = 1.45, 16, 60
_LAST_RUNS = 8  # for the hands that are still being followed back when the take ends
_PALM_RUNS = 1.2  # what the palm detector costs
_MIN_PALM_SCORE, _SURE_PALM_SCORE = 0.3, 0.5
_PRESENCE_TO_START, _PRESENCE_TO_GO_ON = 0.7, 0.5
_PRESENCE_WITH_FLOW, _MAX_DOUBTS = 0.25, 8  # enough, so many times in a row, where optical flow finds the same points
_CLOSE_MATCH, _LOOSE_MATCH = 0.9, 0.75
_CARRY_S, _CARRY_IGNORED_S = 0.055, 0.45  # how long after the model saw it a hand may be carried
_RETRY_S, _SEARCH_NEARBY_S = 0.3, 1.0  # how long a lost hand is looked for where it was
_SEARCH_WITH_BOTH_S, _FACES_EVERY_S = 0.5, 0.7
_SAME_HAND, _NEAR_HAND = 0.12, 0.2  # the distance between two sets of points, as a share of their crop
_OTHER_HAND = -0.4  # the agreement with a track's side


@dataclass(frozen=True)
class Picture:
    """One frame's pixels."""

    index: int
    time_s: float
    pixels: Pixels


@dataclass(eq=False)
class _Cursor:
    """Where a track has got to, in one direction."""

    track: Track
    hand: Hand  # while the track is lost, this is only where to look
    picture: Picture
    seen: Picture  # the last in which the landmark model saw it
    failures: int = 0
    doubts: int = 0  # sightings in a row that only the flow supported
    # Frames in which the model missed it while its pixels stayed. They count only if the model then sees it again.
    unconfirmed: dict[int, Hand] = field(default_factory=dict)


class Tracker:
    """Turns a camera's frames into tracks. A track has a hand only in the frames in which that was measured."""

    def __init__(
        self, networks: HandNetworks, find_faces: Callable[[Pixels], Numbers], size: tuple[int, int], has_wearer: bool
    ) -> None:
        self.tracks: list[Track] = []
        self._networks, self._size, self._has_wearer = networks, size, has_wearer
        self._pictures: deque[Picture] = deque(maxlen=_KEPT_FRAMES)
        self._cursors: list[_Cursor] = []
        self._backward: deque[_Cursor] = deque()
        self._lost: deque[tuple[float, Crop]] = deque(maxlen=2)
        self._views, self._searches, self._searched_at_s = _views(*size), 0, -math.inf
        self._find_faces, self._faces, self._faces_at_s = find_faces, np.empty((0, 4)), -math.inf
        self._runs = float(_FIRST_RUNS)

    def add(self, picture: Picture) -> None:
        """Follow the known hands into the next frame, and look for others if there is work to spare."""
        self._pictures.append(picture)
        self._runs = min(self._runs + _RUNS_PER_FRAME, _MAX_RUNS)
        for cursor in sorted(self._cursors, key=lambda cursor: (cursor.failures > 0, cursor.seen.index)):
            if not self._step(cursor, picture):
                self._cursors.remove(cursor)
                if not cursor.track.is_ignored:
                    self._lost.append((picture.time_s, cursor.hand.crop))
        self._drop_duplicates(picture.index)
        self.tracks = [track for track in self.tracks if track.hands]
        if any(not cursor.failures for cursor in self._cursors):
            self._look_for_faces(picture, _FACES_EVERY_S)
        for cursor in (cursor for cursor in self._cursors if cursor.seen is picture and cursor.track.wants_close_up):
            self._look_closely(cursor)
        reserve = min(4 + picture.index / 5, _MAX_RUNS / 2)  # for following a new hand back
        for _ in range(3 if picture.index < 3 else 1):
            followed = sum(not cursor.failures and not cursor.track.is_ignored for cursor in self._cursors)
            if self._runs > reserve and (followed < 2 or picture.time_s - self._searched_at_s > _SEARCH_WITH_BOTH_S):
                self._search(picture)
        self._follow_back(min_runs=3)

    def finish(self) -> None:
        """Follow the last new hands back."""
        self._runs += _LAST_RUNS
        self._follow_back(min_runs=1)

    def _spend(self, runs: float) -> bool:
        """Take this much from the work that is left, and return whether there was enough."""
        if self._runs < runs:
            return False
        self._runs -= runs
        return True

    def _step(self, cursor: _Cursor, picture: Picture) -> bool:
        """Follow a hand into a neighbouring frame, and return whether it is worth following further."""
        track, since_s = cursor.track, abs(picture.time_s - cursor.seen.time_s)
        carried, match = carry(cursor.hand, cursor.picture.pixels, picture.pixels)
        is_unbroken = not cursor.failures or bool(cursor.unconfirmed)
        can_carry = cursor.picture.index in track.hands and self._can_carry(cursor, match, since_s)
        cursor.hand, cursor.picture = carried, picture
        if can_carry:
            track.hands[picture.index] = carried
        if can_carry or (track.is_ignored and since_s < _CARRY_IGNORED_S):
            return True
        if (cursor.failures < 2 or cursor.failures % 2 == 0) and self._spend(1):
            crop = replace(carried.crop, side=carried.crop.side * (1.2 if cursor.failures % 4 in (1, 2) else 1))
            hand = self._settled(picture, crop, _PRESENCE_WITH_FLOW)
            if hand and _continues(cursor, hand, carried, match, is_unbroken):
                if is_unbroken and match > _LOOSE_MATCH:
                    track.hands |= cursor.unconfirmed
                    _blend_carried(track, cursor.seen.index, picture.index, carried, hand)
                track.add_sighting(picture.index, hand, picture.pixels)
                cursor.hand, cursor.seen, cursor.failures, cursor.unconfirmed = hand, picture, 0, {}
                cursor.doubts = 0 if hand.presence >= _PRESENCE_TO_GO_ON else cursor.doubts + 1
                return True
        is_still_there = is_unbroken and match > _CLOSE_MATCH
        cursor.unconfirmed = cursor.unconfirmed | {picture.index: carried} if is_still_there else {}
        cursor.failures += 1
        return since_s < _RETRY_S and not track.is_ignored and (track.sightings > 2 or is_still_there)

    def _can_carry(self, cursor: _Cursor, match: float, since_s: float) -> bool:
        """Return whether optical flow may stand in for the landmark model, which costs ten times as much."""
        if cursor.track.is_ignored:
            return match > _LOOSE_MATCH and since_s < _CARRY_IGNORED_S
        if self._runs < 2:
            return match > _LOOSE_MATCH and not cursor.hand.is_carried
        return match > _CLOSE_MATCH and since_s < _CARRY_S and cursor.track.sightings > 2

    def _settled(self, picture: Picture, crop: Crop, min_presence: float) -> Hand | None:
        """Return the hand in a crop. If the crop fitted it badly, the model looks again in a better one."""
        hand = self._networks.hand(picture.pixels, crop)
        if hand.presence > 0.2 and not _is_centred(hand.crop, crop) and self._spend(1):
            second = self._networks.hand(picture.pixels, hand.crop)
            hand = second if second.presence > 0.7 * hand.presence else hand
        is_inside = ((hand.pixels >= 0) & (hand.pixels < self._size)).all(axis=1)
        return hand if hand.presence >= min_presence and is_inside.sum() > 7 and hand.crop.is_near(crop, 0.5) else None

    def _search(self, picture: Picture) -> None:
        self._spend(_PALM_RUNS)
        self._searches, self._searched_at_s = self._searches + 1, picture.time_s
        lost = [crop for time_s, crop in self._lost if picture.time_s - time_s < _SEARCH_NEARBY_S]
        if lost and self._searches % 3 == 0:
            view = replace(crop := lost[self._searches // 3 % len(lost)], side=3 * crop.side)
        else:
            view = next(self._views)
        for score, crop in self._networks.palms(picture.pixels, view, _MIN_PALM_SCORE)[:3]:
            known = [(c.track, c.hand) for c in self._cursors if picture.index in c.track.hands or c.track.is_ignored]
            if same := [track for track, hand in known if hand.crop.is_near(crop, 0.25)]:
                same[0].palm_score = max(same[0].palm_score, score)
                continue
            min_presence = _PRESENCE_TO_GO_ON if score > _SURE_PALM_SCORE else _PRESENCE_TO_START
            hand = self._settled(picture, crop, min_presence) if self._spend(1) else None
            if hand and all(hand.distance_to(other) > _SAME_HAND for _, other in known):
                self._start(picture, hand, score)

    def _start(self, picture: Picture, hand: Hand, palm_score: float) -> None:
        track = Track(self._size, self._has_wearer, palm_score=palm_score)
        track.add_sighting(picture.index, hand, picture.pixels)
        self._look_for_faces(picture, _FACES_EVERY_S / 2)
        track.add_faces(hand, self._faces)
        self.tracks.append(track)
        self._cursors.append(_Cursor(track, hand, picture, picture))
        self._backward.append(_Cursor(track, hand, picture, picture))

    def _follow_back(self, min_runs: float) -> None:
        """Follow new hands into earlier frames while there is work to spare. What is left waits for the next frame."""
        while self._backward and self._runs >= min_runs:
            cursor = self._backward.popleft()
            position = cursor.picture.index - 1 - self._pictures[0].index
            is_lost = cursor.failures > 1 and not cursor.unconfirmed
            if position < 0 or is_lost or cursor.track.is_ignored or self._meets_another(cursor):
                continue
            if self._step(cursor, self._pictures[position]):
                self._backward.append(cursor)

    def _meets_another(self, backward: _Cursor) -> bool:
        """Return whether another track has the hand one frame earlier. If that track ends there, the two are joined."""
        index, track = backward.picture.index - 1, backward.track
        for other in self.tracks:
            if index in other.hands and other.hands[index].distance_to(backward.hand) < _NEAR_HAND:
                if max(other.hands) == index and other.agreement(backward.hand) > _OTHER_HAND:
                    other.absorb(track)
                    self.tracks = [kept for kept in self.tracks if kept is not track]
                    self._cursors = [cursor for cursor in self._cursors if cursor.track is not other]
                    for cursor in (cursor for cursor in self._cursors if cursor.track is track):
                        cursor.track = other
                return True
        return False

    def _look_closely(self, cursor: _Cursor) -> None:
        if self._spend(_PALM_RUNS):
            crop = cursor.hand.crop
            palms = self._networks.palms(cursor.picture.pixels, replace(crop, side=2.5 * crop.side), 0.1)
            cursor.track.add_close_up(max((score for score, palm in palms if palm.is_near(crop, 0.3)), default=0))

    def _look_for_faces(self, picture: Picture, every_s: float) -> None:
        """Show the faces in view to the tracks, since a hand beside a face is that person's."""
        if abs(picture.time_s - self._faces_at_s) >= every_s:
            self._runs -= 1
            self._faces, self._faces_at_s = self._find_faces(picture.pixels), picture.time_s
            for track in (track for track in self.tracks if picture.index in track.hands):
                track.add_faces(track.hands[picture.index], self._faces)

    def _drop_duplicates(self, index: int) -> None:
        """End a track that has slid onto the hand of another."""
        kept: list[Hand] = []
        present = [cursor for cursor in self._cursors if index in cursor.track.hands]
        for cursor in sorted(present, key=lambda cursor: -cursor.track.agreement(cursor.hand)):
            if any(cursor.hand.distance_to(hand) < _SAME_HAND for hand in kept):
                del cursor.track.hands[index]
                self._cursors.remove(cursor)
            else:
                kept.append(cursor.hand)


def _continues(cursor: _Cursor, hand: Hand, carried: Hand, match: float, is_unbroken: bool) -> bool:
    """Return whether a hand is the track's own. Without the support of optical flow, the model must be surer."""
    distance = hand.distance_to(carried)
    if is_unbroken and match > _LOOSE_MATCH and distance < _SAME_HAND and cursor.doubts < _MAX_DOUBTS:
        return True
    min_presence = _PRESENCE_TO_GO_ON if is_unbroken else _PRESENCE_TO_START
    return hand.presence >= min_presence and (distance < _NEAR_HAND or cursor.track.agreement(hand) > _OTHER_HAND)


def _is_centred(wanted: Crop, used: Crop) -> bool:
    is_upright = math.cos(wanted.angle_rad - used.angle_rad) > 0.85
    return wanted.is_near(used, 0.15) and 0.68 < wanted.side / used.side < 1.35 and is_upright


def _blend_carried(track: Track, start: int, end: int, carried: Hand, seen: Hand) -> None:
    """Spread what the flow missed between two sightings, such as a finger's bending, over the frames between."""
    for index in range(min(start, end) + 1, max(start, end)):
        if hand := track.hands.get(index):
            share = (index - start) / (end - start)
            track.hands[index] = replace(
                hand,
                pixels=hand.pixels + share * (seen.pixels - carried.pixels),
                joints_m=hand.joints_m + share * (seen.joints_m - carried.joints_m),
            )


def _views(width: int, height: int) -> Iterator[Crop]:
    """Yield the parts of the picture to search, without end. Each round is shifted and turned a little."""
    short, long = sorted((width, height))
    near, far = 0.55 * math.sqrt(width * height), 0.8 * math.sqrt(width * height)
    places = [  # across and down as shares of the picture, the side, and the turn that sets a wearer's hand upright
        (0.5, 0.5, (long + short) / 2 if long < 1.4 * short else long, 0),
        (0.5, 0.65, far, 0),
        (0.7, 0.55, near, -0.4),
        (0.35, 0.7, near, 0.4),
        (0.5, 0.5, far, 0),
        (0.55, 0.72, near, 0),
        (0.3, 0.5, far, 0.4),
        (0.7, 0.6, far, -0.4),
        (0.5, 0.35, near, 0),
    ]
    for turn in count():
        across, down, angle = (np.array([0.7549, 0.5698, 0.618]) * turn + 0.5) % 1 - 0.5  # evenly spread
        for x, y, side, angle_rad in places:
            yield Crop(x * width + 0.15 * across * side, y * height + 0.15 * down * side, side, angle_rad + angle)
