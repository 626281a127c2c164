"""Depth maps as 16-bit PNG. A pixel is a distance in millimetres, and 0 where there is none."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

type DepthMap = NDArray[np.uint16]

FARTHEST_MM = 2**16 - 1


def as_png(pixels: DepthMap) -> bytes:
    """Encode a depth map as a 16-bit PNG."""
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "png", compress_level=3)
    return data.getvalue()


def from_png(data: bytes) -> DepthMap:
    """Decode a 16-bit PNG into a depth map."""
    return np.asarray(Image.open(io.BytesIO(data)), np.uint16)
