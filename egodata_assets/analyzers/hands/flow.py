"""Carries a hand from one frame to the next by optical flow, and measures whether its pixels are still there."""

from dataclasses import replace

import numpy as np

from egodata_assets.analyzers.frames import Pixels
from egodata_assets.analyzers.hands.crops import Crop, Hand

_SIDE_PX, _MARGIN = 96, 1.6  # the hand's crop with its surroundings is compared at this size
_MIN_POINTS = 6


def carry(hand: Hand, source: Pixels, target: Pixels) -> tuple[Hand, float]:
    """Return a hand moved as its pixels moved, and the correlation of those pixels before and after, up to 1."""
    import cv2

    around = Crop(hand.crop.x, hand.crop.y, _MARGIN * hand.crop.side)
    before, after = (cv2.cvtColor(around.cut(picture, _SIDE_PX), cv2.COLOR_RGB2GRAY) for picture in (source, target))
    points = ((around.from_picture(hand.pixels) + 0.5) * _SIDE_PX - 0.5).astype(np.float32)
    is_inside = ((hand.pixels >= 0) & (hand.pixels < source.shape[1::-1])).all(axis=1)
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy(), winSize=(11, 11), maxLevel=2)
    usable = is_inside & (is_found[:, 0] > 0)
    unmoved = replace(hand, is_carried=True)
    if usable.sum() < _MIN_POINTS:
        return unmoved, 0.0
    motion, _ = cv2.estimateAffinePartial2D(points[usable], moved[usable], ransacReprojThreshold=1.5, maxIters=30)
    if motion is None or not 0.8 < (scale := float(np.hypot(*motion[0, :2]))) < 1.25:
        return unmoved, 0.0
    returned = cv2.warpAffine(after, motion, (_SIDE_PX, _SIDE_PX), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    mask = np.zeros_like(before)
    cv2.fillConvexPoly(mask, cv2.convexHull(points[is_inside].round().astype(np.int32)), (1,))
    first, second = (picture[mask > 0].astype(float) for picture in (before, returned))
    # Unlike a plain correlation, this one also falls if the contrast changes, as when something covers the hand.
    match = 1 - (first - second).var() / max(first.var() + second.var(), 1) if first.size and first.var() > 1 else 0
    pixels = around.to_picture((points @ motion[:, :2].T + motion[:, 2] + 0.5) / _SIDE_PX - 0.5)
    joints_m = np.column_stack([hand.joints_m[:, :2] @ motion[:, :2].T / scale, hand.joints_m[:, 2]])
    return replace(unmoved, pixels=pixels, joints_m=joints_m), float(match)
