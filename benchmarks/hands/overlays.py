"""Draws estimated hands on frames."""

import cv2
import numpy as np

from egodata_assets.analyzers.hands.columns import BONES
from egodata_assets.core.geometry.framing import even

_COLOURS = {"left": (0, 170, 255), "right": (255, 210, 0)}
_SIDE_PX, _COLUMNS, _FRAMES = 400, 4, 8


def draw(picture, hands, scale, thickness=1):
    """Returns a copy of an RGB picture with left hands in blue and right ones in yellow."""
    picture = picture.copy()
    for hand in hands:
        points = (((hand.pixels + 0.5) * scale - 0.5) * 16).round().astype(np.int32)
        cv2.polylines(picture, list(points[BONES]), False, _COLOURS[hand.side], thickness, cv2.LINE_AA, shift=4)
    return picture


def write_sheet(path, footage, estimates):
    """Writes evenly spaced frames, with a row for each estimator in turn."""
    scale = _SIDE_PX / max(footage.picture.upright_size)
    size = [even(length * scale) for length in footage.picture.upright_size]
    indices = sorted(set(np.linspace(0, len(footage.times_s) - 1, _FRAMES).round().astype(int)))
    columns = []
    for index, picture in zip(indices, footage.upright(size, indices), strict=True):
        cells = {name: draw(picture, estimate.frames[index], scale) for name, estimate in estimates.items()}
        for name, cell in cells.items():
            cv2.putText(cell, f"{name}, frame {index}", (4, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 255, 0))
        columns.append(np.vstack(list(cells.values())))
    columns += [np.zeros_like(columns[0])] * (-len(columns) % _COLUMNS)
    sheet = np.vstack([np.hstack(columns[first : first + _COLUMNS]) for first in range(0, len(columns), _COLUMNS)])
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), sheet[..., ::-1])
