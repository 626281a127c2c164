"""Reads cameras that are stored as pixel arrays, in HDF5, Zarr or RLDS."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.sources.readers.base import MAX_PIXELS, ReadError
from egodata_assets.sources.readers.depth_maps import MIN_IMAGE_SIDE

_CAMERA_NAME = re.compile("img|image|rgb|colou?r|cam", re.IGNORECASE)
_NON_CAMERA_NAME = re.compile("point|xyz|normal|flow|depth|seg|mask|label", re.IGNORECASE)


class PixelRangeError(ReadError):
    """An array that is intact, but whose values fit neither the range 0 to 1 nor 0 to 255."""


def is_camera(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """Return whether one step's array is a colour image. Unless it is uint8, its name must suggest a camera too."""
    if len(shape) != 3 or not (shape[2] in (3, 4) or shape[0] == 3):
        return False
    has_camera_name = (
        _CAMERA_NAME.search(name) and not _NON_CAMERA_NAME.search(name) and sorted(shape)[1] >= MIN_IMAGE_SIDE
    )
    return bool(dtype == np.uint8 or (dtype.kind in "fiu" and has_camera_name))


def is_image(shape: tuple[int, ...]) -> bool:
    """Return whether one step's array is large enough to be an image, such as a mask, rather than a vector."""
    return len(shape) > 1 and sorted(shape)[-2] >= MIN_IMAGE_SIDE


def frames_of(name: str, shape: tuple[int, ...], rows: Callable[[], Iterable[NDArray[Any]]]) -> Iterator[VideoFrame]:
    """Yield each step's array as an RGB frame.

    Unless the type is uint8, `rows` is called a second time to find whether values run from 0 to 1 or to 255.
    """
    if np.prod(sorted(shape)[1:], dtype=float) > MAX_PIXELS:
        raise ReadError(f"`{name}` has more than {MAX_PIXELS // 10**6} megapixels a frame.")
    scale = None
    for pixels in rows():
        colours = pixels[..., :3] if shape[2] in (3, 4) else pixels.transpose(1, 2, 0)
        if colours.dtype != np.uint8:
            scale = scale or _scale_to_bytes(rows())
            colours = np.rint(colours * scale).astype(np.uint8)
        yield VideoFrame.from_ndarray(np.ascontiguousarray(colours), format="rgb24")


def _scale_to_bytes(rows: Iterable[NDArray[Any]]) -> float:
    minima, maxima, are_integers = np.array(
        [(row.min(), row.max(), (row == np.floor(row)).all()) for row in rows], float
    ).T
    if minima.min() >= 0 and maxima.max() <= 1:
        return 255.0
    if (
        minima.min() >= 0 and maxima.max() <= 255 and (are_integers.all() or maxima.max() > 16)
    ):  # a lower maximum may be linear HDR
        return 1.0
    raise PixelRangeError("its pixels run neither from 0 to 1 nor from 0 to 255")
