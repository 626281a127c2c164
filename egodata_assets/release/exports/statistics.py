"""Statistics in LeRobot's shape. Quantiles are exact, and sums are in float64."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.footage import DepthFootage, Footage

type Statistics = dict[str, list[Any]]

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}


def of_values(values: NDArray[Any]) -> Statistics:
    """A NaN stands for what nobody measured, and is left out."""
    rows = values[:, None] if values.ndim == 1 else values
    figures: Statistics = {name: [] for name in ("min", "max", "mean", "std", *QUANTILES)}
    for narrow in rows.T:
        column = narrow[~np.isnan(narrow)].astype(np.float64)
        column = column if len(column) else np.zeros(1)
        found = [column.min(), column.max(), column.mean(), column.std(), *np.quantile(column, [*QUANTILES.values()])]
        for figure, value in zip(figures.values(), found, strict=True):
            figure.append(float(value))
    return figures | {"count": [len(rows)]}


def of_pixels(histogram: NDArray[np.int64], frames: int) -> Statistics:
    """For each channel of a camera on a scale of 0 to 1, and for depth in millimetres."""
    channels, count = histogram.shape
    levels, is_empty = np.arange(count) / (255 if channels == 3 else 1), not histogram.any()
    histogram = histogram + is_empty * (levels == 0)
    shares = histogram / histogram.sum(axis=1, keepdims=True)
    mean = shares @ levels
    figures = {
        "min": levels[(histogram > 0).argmax(axis=1)],
        "max": levels[count - 1 - (histogram[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{name: levels[(shares.cumsum(axis=1) >= share).argmax(axis=1)] for name, share in QUANTILES.items()},
    }
    return {name: values.reshape(-1, 1, 1).tolist() for name, values in figures.items()} | {
        "count": [frames * (not is_empty)]
    }


def of_episode(canonical: CanonicalEpisode) -> dict[str, Statistics]:
    pixels = {key: of_pixels(each.histogram, len(each.frames)) for key, each in _pictures(canonical).items()}
    return pixels | {name: of_values(canonical.measured(name)) for name in canonical.columns}


def _pictures(canonical: CanonicalEpisode) -> dict[str, Footage | DepthFootage]:
    return {**canonical.cameras, **canonical.depths}


class StatisticsAccumulator:
    """Values wait on disk, so that only one column of them is ever in memory."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._spooled: dict[str, tuple[Path, np.dtype[Any], int]] = {}
        self._histograms: dict[str, NDArray[np.int64]] = {}
        self._frames = Counter[str]()

    def add(self, canonical: CanonicalEpisode) -> None:
        for name in canonical.columns:
            rows = canonical.measured(name)
            place = (self._scratch / str(len(self._spooled)), rows.dtype, rows.shape[1])
            with self._spooled.setdefault(name, place)[0].open("ab") as file:
                file.write(rows.tobytes())
        for key, each in _pictures(canonical).items():
            self._histograms[key] = self._histograms.get(key, 0) + each.histogram
            self._frames[key] += len(each.frames) * bool(each.histogram.any())

    def fitted(self) -> dict[str, Statistics]:
        figures = {key: of_pixels(each, self._frames[key]) for key, each in self._histograms.items()}
        for name, (path, kind, width) in self._spooled.items():
            values = np.memmap(path, kind, "r") if path.stat().st_size else np.zeros(0, kind)
            figures[name] = of_values(values.reshape(len(values) // width, width))
        return figures
