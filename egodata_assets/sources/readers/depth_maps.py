"""What the readers of depth share. A map is a 2-D array of the source's own values."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.stills import open_image

KIND = "depth"
METRES_PER_UNIT = {"m": 1.0, "mm": 0.001}
LEAST_SIDE = 16  # an array with two such sides is depth or labels, and no state


def lossless_pixels(data: bytes | Path, about: str) -> tuple[NDArray[Any], bool]:
    """A picture's values, and whether they are one number for each pixel and not colours."""
    image = open_image(data, about)
    if image.format in ("JPEG", "WEBP"):
        raise ReadError(f"{about} is {image.format}, which can change values. Save depth and labels as PNG or TIFF.")
    return in_native_order(np.asarray(image)), image.mode in ("L", "I", "F") or image.mode.startswith("I;16")


def picture_map(data: bytes | Path, about: str) -> NDArray[Any]:
    values, is_map = lossless_pixels(data, about)
    if not is_map:
        raise ReadError(f"{about} has colours, and not one depth for each pixel. Save it as 16-bit PNG or float TIFF.")
    return values


def in_native_order(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(values.dtype.newbyteorder("="), order="C", copy=False)


def map_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Height and width, if one step's array is depth. Only its name tells it from labels."""
    sides = tuple(side for side in shape if side != 1)
    return sides if KIND in name.lower() and len(sides) == 2 and min(sides) >= LEAST_SIDE else None
