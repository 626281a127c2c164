"""Measures each frame's exposure and sharpness, and how much it differs from the one before."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.analyzers.base import Analyzer, Camera, Frame, Row

_SAMPLES_ACROSS, _CELLS_ACROSS = 160, 8


class Quality(Analyzer):
    """Exposure, sharpness and change. Levels run from 0 for black to 255 for white, whatever the file's range."""

    name, version, pixel_format = "quality", 1, "luma"
    columns = {
        "width": pa.int32(),
        "height": pa.int32(),
        "brightest": pa.float32(),  # the level that one pixel in a thousand exceeds
        "clipped": pa.float32(),  # the share of pixels at white
        "sharpness": pa.float32(),  # the strength of the sharpest edges, as a share of the picture's contrast
        "change": pa.float32(),  # the mean difference in levels from the frame before; null if there is none like it
        "flash": pa.float32(),  # the greatest rise in level of any sixty-fourth of the picture
    }
    _last: NDArray[np.float32]

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether any gate looks at the camera."""
        return camera.is_judged

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield one row."""
        height, width = frame.pixels.shape
        stride = max(1, max(width, height) // _SAMPLES_ACROSS)
        samples = frame.pixels[::stride, ::stride].astype(np.int16)
        black, gain = (0, 1.0) if frame.views.luma_is_full_range else (16, 255 / 219)
        levels = (samples - black) * np.float32(gain)
        darkest, brightest = ((level - black) * gain for level in _extremes(samples))
        edge = _extremes(np.abs(np.diff(samples, axis=1)))[1] * gain if samples.shape[1] > 1 else 0
        row = {
            "width": width,
            "height": height,
            "brightest": brightest,
            "clipped": float((levels > 250).mean()),
            "sharpness": edge / max(brightest - darkest, 1),
        }
        if not frame.starts_file and self._last.shape == levels.shape:
            rise = levels - self._last
            row |= {"change": float(np.abs(rise).mean()), "flash": _greatest_cell_mean(rise)}
        self._last = levels
        yield row


def _greatest_cell_mean(values: NDArray[np.float32]) -> float:
    height, width = (max(side // _CELLS_ACROSS, 1) for side in values.shape)
    rows, columns = len(values) // height, values.shape[1] // width
    cells = values[: rows * height, : columns * width].reshape(rows, height, columns, width)
    return float(cells.sum(axis=1).sum(axis=2).max()) / (height * width)


def _extremes(values: NDArray[np.int16]) -> tuple[int, int]:
    """Return the lowest and the highest value, ignoring one in a thousand at each end."""
    spare = values.size // 1000
    low, high = np.bincount(values.ravel()).cumsum().searchsorted([spare + 1, values.size - spare])
    return int(low), int(high)
