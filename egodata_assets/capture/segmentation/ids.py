"""Turns a source's values into 16-bit ids, so that no two values ever become one id."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.programs.export import SegmentationMap
from egodata_assets.core.records.timeline import NO_ID

_COLOUR = 2**62  # is added to a colour's four bytes, to tell it from a number
_OPAQUE = 255


def values_of(pixels: NDArray[Any], channel: int | None) -> NDArray[np.int64]:
    """Return one whole number for each pixel. An opaque grey is its level, and any other colour has a code."""
    pixels = np.atleast_3d(pixels.squeeze() if pixels.ndim > 3 else pixels)
    if pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[2]:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] > 4 or min(pixels.shape[:2]) < 2 or pixels.dtype.kind not in "biuf":
        raise BadDataError(f"a step has {pixels.dtype} values of the shape {pixels.shape}, which is no map of ids.")
    if channel is not None and channel >= pixels.shape[2]:
        raise BadDataError(f"it has no channel {channel}. Correct the program's `channel`, which counts from 0.")
    if channel is None and pixels.shape[2] > 1:
        if pixels.shape[2] == 2 or pixels.dtype != np.uint8:
            raise BadDataError(f"it has {pixels.shape[2]} channels. Say which has the ids, with `channel`.")
        return _colour_codes(pixels.astype(np.int64))
    values = pixels[..., channel or 0]
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.round(values))).all():
        raise BadDataError("its values are not whole numbers, so they are no ids. Save an id for each pixel.")
    if np.abs(values.astype(np.float64)).max() >= _COLOUR:
        raise BadDataError("it has values that are too large to be ids.")
    return values.astype(np.int64)


def _colour_codes(pixels: NDArray[np.int64]) -> NDArray[np.int64]:
    red, green, blue = pixels[..., 0], pixels[..., 1], pixels[..., 2]
    alpha = pixels[..., 3] if pixels.shape[2] == 4 else _OPAQUE
    is_grey = (red == green) & (green == blue) & (alpha == _OPAQUE)
    return np.where(is_grey, red, _COLOUR + (red << 24 | green << 16 | blue << 8 | alpha))


def _code_of(value: int | str) -> int:
    if isinstance(value, int):
        return value
    channels = [*bytes.fromhex(value[1:]), _OPAQUE][:4]
    return int(_colour_codes(np.array([[channels]], np.int64))[0, 0])


def _written(code: int) -> str:
    return str(code) if code < _COLOUR else '"#' + f"{code - _COLOUR:08x}".removesuffix("ff") + '"'


class Ids:
    """The id of each of a stream's values: the one that the program gives it, or else the value itself."""

    def __init__(self, mapping: SegmentationMap) -> None:
        self._stated = {_code_of(value): new_id for value, new_id in mapping.ids.items()}

    def of(self, values: NDArray[np.int64]) -> NDArray[np.uint16]:
        """Return the ids of a map's values. Raise `BadDataError` if one has none, or would share another's."""
        if not self._stated and values.min() >= -1 and values.max() <= NO_ID:
            return values.astype(np.uint16)  # -1, which simulators write for nothing, becomes NO_ID
        present, positions = np.unique(values, return_inverse=True)
        kept = [code for code in present.tolist() if code not in self._stated]
        if unfit := [code for code in kept if not -1 <= code <= NO_ID]:
            raise BadDataError(
                f"it has {some_of(map(_written, unfit), 12)}, and an exported id is a number from 0 to {NO_ID - 1}. "
                "Give each one a number under the program's `ids`."
            )
        if shared := sorted({*kept} & {*self._stated.values()}):
            raise BadDataError(f"it has the id {shared[0]}, which the program's `ids` gives to another value too.")
        return np.array([self.of_value(code) for code in present.tolist()], np.uint16)[positions].reshape(values.shape)

    def of_value(self, value: int) -> int:
        """Return the id of one value."""
        return self._stated.get(value, NO_ID if value == -1 else value)
