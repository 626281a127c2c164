"""A replay's hands: drawn on the video, and in space where their wrists are known."""

from typing import Any

import numpy as np
import pyarrow as pa

from egodata_assets.analyzers.hands.columns import BONES, SIDES
from egodata_assets.core.arrays import Flags
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.hands import JOINTS, PIXELS, WRIST, hand_key
from egodata_assets.core.records.timeline import View
from egodata_assets.review.replay_scene import Send

_COLOURS = {"left": (80, 220, 120), "right": (255, 90, 200)}
_FINGERS = np.column_stack([np.zeros(5, int), BONES[:, 1].reshape(5, 4)])  # each from the wrist to its tip


def log_hands(view: View, steps: pa.Table, recording: Any, send: Send) -> bool:
    """Log both hands at these steps. Return whether any of them has a place in space."""
    import rerun as rr

    def values(side: str, part: str, *shape: int) -> tuple[Numbers, Flags]:
        key = hand_key(side, part)
        rows = steps[key].combine_chunks().flatten().to_numpy().reshape(len(steps), -1, *shape)
        return rows, steps[f"row.{key}"].to_numpy() >= 0  # a hand stays while its frame is repeated

    def draw(entity: list[str], lines: Any, points: Numbers, shown: Flags, side: str, radius: float) -> None:
        recording.log(entity, lines.from_fields(colors=[_COLOURS[side]], radii=radius), static=True)
        strips = points[shown][:, _FINGERS].reshape(-1, _FINGERS.shape[1], points.shape[2])
        send(entity, lines.columns(strips=list(strips)).partition(shown * len(_FINGERS)))

    is_placed = False
    for side in SIDES:
        (pixels, is_drawn), (joints, _), (wrists, has_wrist) = (
            values(side, part, width) for part, width in ((PIXELS, 2), (JOINTS, 3), (WRIST, 3))
        )
        if is_drawn.any():  # Rerun counts from a pixel's corner
            camera = view.features[hand_key(side, PIXELS)].frame or ""
            draw(["cameras", camera, f"{side}_hand"], rr.LineStrips2D, pixels + 0.5, is_drawn, side, 1.5)
        if has_wrist.any():
            draw(["hands", side], rr.LineStrips3D, joints + wrists, has_wrist, side, 0.003)
            is_placed = True
    if is_placed:
        recording.log("hands", rr.ViewCoordinates.RDF, static=True)
    return is_placed
