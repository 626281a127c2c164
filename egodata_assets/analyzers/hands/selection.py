"""Picks the wearer's left and right hand in a frame from among the tracks."""

import math
from collections.abc import Sequence
from dataclasses import replace

from egodata_assets.analyzers.hands.crops import Hand
from egodata_assets.analyzers.hands.tracks import Track

_MAX_PARTNER_LEAN = 0.9  # a clear side holds, whatever else is in view
_MARGIN = 0.1  # of confidence, by which a lesser track must win a frame
_OTHER_SIDE = 0.3  # the model's chance for the track's side


def take_hands(tracks: Sequence[Track], index: int) -> dict[bool, tuple[float, Hand]]:
    """Remove a frame from the tracks, and return each hand with its confidence, by whether it is the right."""
    hands: dict[bool, tuple[float, Hand]] = {}
    present = [track for track in tracks if index in track.hands]
    for track in sorted((track for track in present if track.score > 0), key=lambda track: -track.score):
        if track.is_right is None:
            track.is_right = _lean_beside_others(track, tracks) > 0
        confidence = track.hands[index].presence / (1 + math.exp(-1.5 * track.score))
        if track.is_right not in hands or confidence > hands[track.is_right][0] + _MARGIN:
            hands[track.is_right] = confidence, _as_side(track.hands[index], track.is_right)
    if len(hands) == 2 and _are_one(hands[False][1], hands[True][1]):
        hands.pop(hands[True][0] < hands[False][0])  # the less confident
    for track in present:
        del track.hands[index]
    return hands


def _are_one(left: Hand, right: Hand) -> bool:
    """Two tracks can lie on one hand with its fingers placed differently. Clasped hands still have two wrists."""
    wrists_apart = math.dist(left.pixels[0], right.pixels[0]) / max(left.crop.side, right.crop.side)
    return wrists_apart < 0.15 and left.crop.is_near(right.crop, 0.2)


def _lean_beside_others(track: Track, tracks: Sequence[Track]) -> float:
    """Two hands that are in view together are a left and a right, so each pushes the other to the opposite side."""
    push = 0.0
    for other in (other for other in tracks if other is not track and other.score > 0):
        lean = other.lean if other.is_right is None else max(abs(other.lean), 0.5) * (1 if other.is_right else -1)
        push += lean * min(2 * len(track.hands.keys() & other.hands.keys()) / len(track.hands), 1)
    limit = min(_MAX_PARTNER_LEAN, 0.4 * track.score)  # a doubtful track may be a second one on the same hand
    return track.lean - min(max(push, -limit), limit)


def _as_side(hand: Hand, is_right: bool) -> Hand:
    """Where the model took it for the other hand, it saw the same outline with near and far exchanged."""
    chance = hand.rightness if is_right else 1 - hand.rightness
    return replace(hand, joints_m=hand.joints_m * (1, 1, -1) + 0.0) if chance < _OTHER_SIDE else hand
