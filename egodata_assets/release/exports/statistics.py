"""Computes statistics in LeRobot's format. Quantiles are exact, and sums are in float64."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.footage import DepthFootage, Footage

type Statistics = dict[str, list[Any]]

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
_SHARES = np.array([*QUANTILES.values()])
_VALUES_AT_A_TIME = 2**20  # or one whole column, if it is longer


def value_statistics(values: NDArray[Any]) -> Statistics:
    """Return the statistics of each column of values. A NaN means not measured, and is left out."""
    rows = values[:, None] if values.ndim == 1 else values
    width, figures = max(_VALUES_AT_A_TIME // max(len(rows), 1), 1), []
    for first in range(0, rows.shape[1], width):
        columns = np.ascontiguousarray(rows[:, first : first + width].T, np.float64)
        if np.isnan(columns).any():
            figures += [_figures(column[None, ~np.isnan(column)]) for column in columns]
        else:
            figures.append(_figures(columns))
    names = ("min", "max", "mean", "std", *QUANTILES)
    return dict(zip(names, np.hstack(figures).tolist(), strict=True)) | {"count": [len(rows)]}


def _figures(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a row for each figure. One sort gives `np.quantile`'s values to the last bit, in a tenth of its time."""
    columns = columns if columns.shape[1] else np.zeros((len(columns), 1))
    ordered, last = np.sort(columns).T, columns.shape[1] - 1
    ranks = (places := _SHARES * last).astype(int)
    below, above, between = ordered[ranks], ordered[np.minimum(ranks + 1, last)], (places - ranks)[:, None]
    quantiles = np.where(between < 0.5, below + (above - below) * between, above - (above - below) * (1 - between))
    return np.array([ordered[0], ordered[last], columns.mean(axis=1), columns.std(axis=1), *quantiles])


def pixel_statistics(histogram: NDArray[np.int64], frames: int) -> Statistics:
    """Return the statistics of a histogram: for each colour channel from 0 to 1, or for depth in millimetres."""
    channels, count = histogram.shape
    levels, is_empty = np.arange(count) / (255 if channels == 3 else 1), not histogram.any()
    histogram = histogram + is_empty * (levels == 0)
    shares = histogram / histogram.sum(axis=1, keepdims=True)
    mean = shares @ levels
    statistics = {
        "min": levels[(histogram > 0).argmax(axis=1)],
        "max": levels[count - 1 - (histogram[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{name: levels[(shares.cumsum(axis=1) >= share).argmax(axis=1)] for name, share in QUANTILES.items()},
    }
    return {name: values.reshape(-1, 1, 1).tolist() for name, values in statistics.items()} | {
        "count": [frames * (not is_empty)]
    }


def episode_statistics(canonical: CanonicalEpisode) -> dict[str, Statistics]:
    """Return the statistics of each camera, depth stream and column of one episode."""
    pixels = {
        key: pixel_statistics(footage.histogram, len(footage.frames)) for key, footage in _pictures(canonical).items()
    }
    return pixels | {name: value_statistics(canonical.valid_rows(name)) for name in canonical.columns}


def _pictures(canonical: CanonicalEpisode) -> dict[str, Footage | DepthFootage]:
    return {**canonical.cameras, **canonical.maps}


class StatisticsAccumulator:
    """An accumulator of statistics over episodes. Values are spooled to disk, so one column is in memory at a time."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._spooled: dict[str, tuple[Path, np.dtype[Any], int]] = {}
        self._histograms: dict[str, NDArray[np.int64]] = {}
        self._frames = Counter[str]()

    def add(self, canonical: CanonicalEpisode) -> None:
        """Add an episode's valid values and pixel histograms."""
        for name in canonical.columns:
            self._add_rows(name, canonical.valid_rows(name))
        for key, footage in _pictures(canonical).items():
            self._add_histogram(key, footage.histogram, len(footage.frames) * bool(footage.histogram.any()))

    def save(self, path: Path) -> None:
        """Write everything added so far into one file, for another accumulator's `add_saved`."""
        arrays: dict[str, Any] = {f"rows {name}": self._rows(name) for name in self._spooled}
        for key, histogram in self._histograms.items():
            arrays |= {f"histogram {key}": histogram, f"frames {key}": self._frames[key]}
        np.savez(path, **arrays)

    def add_saved(self, path: Path) -> None:
        """Add what another accumulator saved."""
        with np.load(path) as arrays:
            for entry in arrays:
                kind, _, name = entry.partition(" ")
                if kind == "rows":
                    self._add_rows(name, arrays[entry])
                elif kind == "histogram":
                    self._add_histogram(name, arrays[entry], int(arrays[f"frames {name}"]))

    def _add_rows(self, name: str, rows: NDArray[Any]) -> None:
        if name not in self._spooled:
            self._spooled[name] = self._scratch / str(len(self._spooled)), rows.dtype, rows.shape[1]
        with self._spooled[name][0].open("ab") as file:
            file.write(rows.tobytes())

    def _add_histogram(self, key: str, histogram: NDArray[np.int64], frames: int) -> None:
        self._histograms[key] = self._histograms.get(key, 0) + histogram
        self._frames[key] += frames

    def _rows(self, name: str) -> NDArray[Any]:
        path, kind, width = self._spooled[name]
        values = np.memmap(path, kind, "r") if path.stat().st_size else np.zeros(0, kind)
        return values.reshape(len(values) // width, width)

    def fitted(self) -> dict[str, Statistics]:
        """Return the statistics of everything added so far."""
        statistics = {
            key: pixel_statistics(histogram, self._frames[key]) for key, histogram in self._histograms.items()
        }
        return statistics | {name: value_statistics(self._rows(name)) for name in self._spooled}
