"""Measures each frame's exposure and sharpness, and how much it differs from the one before."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from egodata_assets.analyzers.base import Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.frames import Pixels
from egodata_assets.core.arrays import Levels

_SAMPLES_ACROSS, _CELLS_ACROSS = 160, 8
_WHITE = 250  # the level above which a pixel is clipped


class Quality(Analyzer):
    """Exposure, sharpness and change. Levels run from 0 for black to 255 for white, whatever the file's range."""

    name, version, pixel_format = "quality", 1, "luma"
    runs_in_thread = True
    columns = {
        "width": pa.int32(),
        "height": pa.int32(),
        "brightest": pa.float32(),  # the level that one pixel in a thousand exceeds
        "clipped": pa.float32(),  # the share of pixels at white
        "sharpness": pa.float32(),  # the strength of the sharpest edges, as a share of the picture's contrast
        "change": pa.float32(),  # the mean difference in levels from the frame before; null if there is none like it
        "flash": pa.float32(),  # the greatest rise in level of any sixty-fourth of the picture
    }
    _last: Pixels
    _last_cells: Levels

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether any gate looks at the camera."""
        return camera.is_judged

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield one row."""
        import cv2

        height, width = frame.pixels.shape
        stride = max(1, max(width, height) // _SAMPLES_ACROSS)
        samples = frame.pixels[::stride, ::stride].copy()
        black, gain = (0, 1.0) if frame.views.luma_is_full_range else (16, 255 / 219)
        below = _cumulative_counts(samples)
        darkest, brightest = ((level - black) * gain for level in _extremes(below))
        edge = 0.0
        if samples.shape[1] > 1:
            edge = _extremes(_cumulative_counts(cv2.absdiff(samples[:, 1:], samples[:, :-1])))[1] * gain
        row = {
            "width": width,
            "height": height,
            "brightest": brightest,
            "clipped": 1 - float(below[int(_WHITE / gain) + black]) / samples.size,
            "sharpness": edge / max(brightest - darkest, 1),
        }
        cells = _cell_means(samples)
        if not frame.starts_file and self._last.shape == samples.shape:
            row["change"] = cv2.norm(samples, self._last, cv2.NORM_L1) * gain / samples.size
            row["flash"] = float((cells - self._last_cells).max()) * gain
        self._last, self._last_cells = samples, cells
        yield row


def _cell_means(samples: Pixels) -> Levels:
    import cv2

    height, width = max(samples.shape[0] // _CELLS_ACROSS, 1), max(samples.shape[1] // _CELLS_ACROSS, 1)
    corners = np.asarray(cv2.integral(samples)[::height, ::width])
    rows = corners[1:] - corners[:-1]
    return np.asarray((rows[:, 1:] - rows[:, :-1]) / (height * width))


def _cumulative_counts(samples: NDArray[Any]) -> NDArray[Any]:
    """Return how many samples are at or below each level."""
    import cv2

    return np.asarray(cv2.calcHist([samples], [0], None, [256], [0, 256]).cumsum())


def _extremes(below: NDArray[Any]) -> tuple[int, int]:
    """Return the lowest and the highest level, ignoring one sample in a thousand at each end."""
    count = int(below[-1])
    low, high = below.searchsorted((count // 1000 + 1, count - count // 1000)).tolist()
    return low, high
