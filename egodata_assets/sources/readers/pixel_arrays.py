"""Cameras that are stored as arrays of pixels, in HDF5, Zarr or RLDS."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.sources.readers.base import MAX_PIXELS, ReadError
from egodata_assets.sources.readers.depth_maps import LEAST_SIDE

_PICTURE = re.compile("img|image|rgb|colou?r|cam", re.IGNORECASE)
_NO_PICTURE = re.compile("point|xyz|normal|flow|depth|seg|mask|label", re.IGNORECASE)


class PixelRangeError(ReadError):
    """The array is intact, and does not say what is black and white."""


def is_camera(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """Tell whether one step's array is a colour picture. Only its name tells floats from normals or points."""
    if len(shape) != 3 or not (shape[2] in (3, 4) or shape[0] == 3):
        return False
    is_named_so = _PICTURE.search(name) and not _NO_PICTURE.search(name) and sorted(shape)[1] >= LEAST_SIDE
    return bool(dtype == np.uint8 or (dtype.kind in "fiu" and is_named_so))


def is_image(shape: tuple[int, ...]) -> bool:
    """Tell whether one step's array is some kind of picture, such as a mask, and so no vector."""
    return len(shape) > 1 and sorted(shape)[-2] >= LEAST_SIDE


def frames_of(name: str, shape: tuple[int, ...], rows: Callable[[], Iterable[NDArray[Any]]]) -> Iterator[VideoFrame]:
    """Yield each step's picture. Other types than bytes run from 0 to 1 or to 255, which a first pass tells."""
    if np.prod(sorted(shape)[1:], dtype=float) > MAX_PIXELS:
        raise ReadError(f"`{name}` has more than {MAX_PIXELS // 10**6} megapixels a frame.")
    scale = None
    for pixels in rows():
        colours = pixels[..., :3] if shape[2] in (3, 4) else pixels.transpose(1, 2, 0)
        if colours.dtype != np.uint8:
            scale = scale or _scale(rows())
            colours = np.rint(colours * scale).astype(np.uint8)
        yield VideoFrame.from_ndarray(np.ascontiguousarray(colours), format="rgb24")


def _scale(rows: Iterable[NDArray[Any]]) -> float:
    least, most, are_whole = np.array([(row.min(), row.max(), (row == np.floor(row)).all()) for row in rows], float).T
    if least.min() >= 0 and most.max() <= 1:
        return 255.0
    if least.min() >= 0 and most.max() <= 255 and (are_whole.all() or most.max() > 16):  # less may be linear HDR
        return 1.0
    raise PixelRangeError("its pixels run neither from 0 to 1 nor from 0 to 255")
