"""Helpers shared by the readers of depth. A depth map is a 2-D array of the source's own values."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.stills import open_image

KIND = "depth"
METRES_PER_UNIT = {"m": 1.0, "mm": 0.001}
MIN_IMAGE_SIDE = 16  # an array with two sides this long is an image, not a state vector


def lossless_pixels(data: bytes | Path, description: str) -> tuple[NDArray[Any], bool]:
    """Decode an image, and return its values and whether it has a single channel. JPEG and WebP are rejected.

    `description` names the image in errors.
    """
    image = open_image(data, description)
    if image.format in ("JPEG", "WEBP"):
        raise ReadError(
            f"{description} is {image.format}, which can change values. Save depth and labels as PNG or TIFF."
        )
    return to_native_byte_order(np.asarray(image)), image.mode in ("L", "I", "F") or image.mode.startswith("I;16")


def picture_map(data: bytes | Path, description: str) -> NDArray[Any]:
    """Decode a single-channel image file as a depth map."""
    values, is_single_channel = lossless_pixels(data, description)
    if not is_single_channel:
        raise ReadError(
            f"{description} has colours, and not one depth for each pixel. Save it as 16-bit PNG or float TIFF."
        )
    return values


def to_native_byte_order(values: NDArray[Any]) -> NDArray[Any]:
    """Return the array as C-contiguous and in this machine's byte order."""
    return values.astype(values.dtype.newbyteorder("="), order="C", copy=False)


def map_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return (height, width) if one step's array is a depth map, or None. Only its name tells depth from labels."""
    sides = tuple(side for side in shape if side != 1)
    return sides if KIND in name.lower() and len(sides) == 2 and min(sides) >= MIN_IMAGE_SIDE else None
