"""How much a camera's image changes from frame to frame, from measurements taken while decoding."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from egodata_assets.analyzers.fingerprint import THUMBNAIL, THUMBNAIL_SIDE
from egodata_assets.capture.streams.take import Signal
from egodata_assets.core.arrays import Flags, Levels

CELLS = THUMBNAIL_SIDE**2


@dataclass(frozen=True)
class Frames:
    """A camera's frames in file order. Differences are from the frame before, in levels of 255.

    A cell of the thumbnail is the mean of many pixels, so it shows motion and hardly any of an encoder's noise.
    """

    change: Levels  # the mean over the pixels, which does show noise; NaN where the frame before is not comparable
    brightest: Levels
    cells: NDArray[np.uint8]  # a row for each frame
    after_gap: Flags  # frames were lost just before this one

    @classmethod
    def of(cls, camera: Signal) -> Self:
        """Load a camera's frame measurements."""
        thumbnails = camera.series(THUMBNAIL).fill_null(bytes(CELLS))
        cells = np.frombuffer(b"".join(thumbnail[:CELLS] for thumbnail in thumbnails), np.uint8).reshape(-1, CELLS)
        (rows, stamps), after_gap = camera.stamps, np.zeros(len(cells), bool)
        if not camera.tick_hz:
            after_gap[rows[1:]] = np.diff(stamps) > camera.timing.gap_limit_ns(0.1)
        return cls(camera.column("change"), camera.column("brightest"), cells, after_gap)

    def __len__(self) -> int:
        return len(self.change)

    def differences(self, apart: int = 1) -> NDArray[np.uint8]:
        """Return each cell's absolute difference from `apart` frames earlier, with zeros at the start."""
        later, earlier, differences = self.cells[apart:], self.cells[:-apart], np.zeros_like(self.cells)
        np.maximum(later, earlier, out=differences[apart:])
        differences[apart:] -= np.minimum(later, earlier)
        return differences

    @cached_property
    def peak(self) -> Levels:
        """Return each frame's largest cell difference, which reveals a small moving object."""
        return np.asarray(self.differences().max(axis=1), np.float64)

    @cached_property
    def motion(self) -> Levels:
        """Return the root mean square of each frame's cell differences."""
        return root_mean_square(self.differences())

    @cached_property
    def follows(self) -> Flags:
        """Flag the frames that can be compared with the one before."""
        return np.isfinite(self.change) & ~self.after_gap

    def between(self, first: int, second: int) -> NDArray[np.int16]:
        """Return the absolute difference of each cell between two frames."""
        return np.asarray(np.abs(self.cells[first].astype(np.int16) - self.cells[second]))


def root_mean_square(differences: NDArray[np.uint8]) -> Levels:
    """Return the root mean square of each row of cell differences."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", differences, differences, dtype=np.float64) / CELLS))
