"""A hand of known size and place, filmed through a pinhole or a fisheye of the tests' own."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from egodata_assets.capture.retargeting.retarget import steps_of
from egodata_assets.core.records.timeline import View
from egodata_assets_tests import factories as make

SIZE, FOV_DEG, INDEX_TIP = (160, 120), 90, 8
SCENE = cv2.resize(np.random.default_rng(0).integers(30, 150, (60, 80, 3), dtype=np.uint8), (480, 360))
# The wrist, then four points of each finger, which point along z and curl a little towards y.
HAND = np.array(
    [(0, 0, 0)]
    + [
        (0.02 * (finger - 2), 0.004 * joint**2, (0.09 if finger else 0.04) + 0.028 * joint)
        for finger in range(5)
        for joint in range(4)
    ]
)


def hands_at(wrists, turn=(70, 0, 0)):
    """The points in the camera's frame, with the fingers pointing up the picture."""
    return np.asarray(wrists, float)[:, None] + Rotation.from_rotvec(turn, degrees=True).apply(HAND)


def crossing(frames):
    return hands_at(np.linspace((-0.1, 0.1, 0.45), (0.1, 0.05, 0.45), frames))


def pixels_of(points, fov_deg=FOV_DEG, fisheye=False):
    radius, half = np.hypot(points[..., :1], points[..., 1:2]), np.radians(fov_deg) / 2
    reach = np.arctan2(radius, points[..., 2:]) / half if fisheye else radius / points[..., 2:] / np.tan(half)
    return points[..., :2] / radius.clip(1e-9) * reach * SIZE[0] / 2 + (np.array(SIZE) - 1) / 2


def take(folder, points, *, fps=30, stored=lambda picture: picture, pan=lambda frame: 0, seen=None, **fields):
    """Write a video with a red dot on the index fingertip, and the right hand's table beside it."""
    pixels = fields.pop("pixels", pixels_of(points))

    def draw(frame):
        picture = SCENE[100 : 100 + SIZE[1], 100 + pan(frame) :][:, : SIZE[0]].copy()
        cv2.circle(picture, tuple((pixels[frame, INDEX_TIP] * 16).round().astype(int)), 48, (255, 0, 0), -1, shift=4)
        return np.ascontiguousarray(stored(picture))

    video = make.video(folder / "take.mp4", len(points), fps, size=draw(0).shape[1::-1], draw=draw)
    seen = np.arange(len(points)) if seen is None else np.array(seen, int)
    table = {"frame": seen, "side": np.full(len(seen), "right"), "pixels": pixels[seen], "model": "Planted"}
    table |= {"joints": (points - points[:, :1])[seen]} | fields
    np.savez(folder / "take.hands.npz", **{name: value for name, value in table.items() if value is not None})
    return video


def program(platform, export=None, **keys):
    size = {"width": SIZE[0], "height": SIZE[1]}
    platform.program("hands", privacy={"redact": []}, export=size | (export or {}), **keys)


def ingest(platform, folder, **keys):
    return platform.ingest(folder, program="hands", **keys)


def columns(platform, state):
    """Return each column of a capture's steps."""
    view = platform.lake.pinned(state.records["view"], View)
    table = steps_of(platform.lake, view, state.records.get("retargeting"), state.records["hands"])[1]
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


def check(state, name):
    return max((check for check in state.checks if check.name == name), key=lambda check: check.disposition.severity)
