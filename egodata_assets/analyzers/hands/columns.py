"""A hand's points, and their names in the table of the `hands` analyzer."""

import numpy as np

SIDES = ("left", "right")
POINTS = (  # in MediaPipe's order, and by its names
    "wrist",
    *(f"thumb_{joint}" for joint in ("cmc", "mcp", "ip", "tip")),
    *(f"{finger}_{joint}" for finger in ("index", "middle", "ring", "pinky") for joint in ("mcp", "pip", "dip", "tip")),
)
BONES = np.array([(0 if point % 4 == 1 else point - 1, point) for point in range(1, len(POINTS))])  # their two ends


def confidence_column(side: str) -> str:
    """Return the column that holds a hand's confidence, from 0 to 1. It is null where there is no hand."""
    return f"{side}_confidence"


def pixel_columns(side: str) -> tuple[str, ...]:
    """Return the 42 columns of a hand's points in the upright source picture, whose pixel centres are whole numbers."""
    return tuple(f"{side}_{point}_{axis}_px" for point in POINTS for axis in "xy")


def joint_columns(side: str) -> tuple[str, ...]:
    """Return the 63 columns of a hand's points about its wrist: x is right, y down and z away from the camera."""
    return tuple(f"{side}_{point}_{axis}_m" for point in POINTS for axis in "xyz")


def columns_of(side: str) -> tuple[str, ...]:
    """Return all of one hand's columns: its confidence, its pixels and its joints."""
    return (confidence_column(side), *pixel_columns(side), *joint_columns(side))
