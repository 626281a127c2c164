"""Statistics in LeRobot's shape. Quantiles are exact, and sums are in float64."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Statistics = dict[str, list[Any]]

_QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}


def of_values(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> Statistics:
    """Over the valid rows: a masked step holds a repeat or zeros, which nobody measured."""
    rows = values.reshape(len(values), -1)
    rows = rows if valid is None else rows[valid]
    count = len(rows)
    figures: Statistics = {name: [] for name in ("min", "max", "mean", "std", *_QUANTILES)}
    for narrow in rows.T:
        column = narrow.astype(np.float64) if count else np.zeros(1)
        found = [column.min(), column.max(), column.mean(), column.std(), *np.quantile(column, [*_QUANTILES.values()])]
        for figure, value in zip(figures.values(), found, strict=True):
            figure.append(float(value))
    return figures | {"count": [count]}


def of_pixels(histogram: NDArray[np.int64], frames: int) -> Statistics:
    """For each channel, on a scale of 0 to 1."""
    levels = np.arange(256) / 255
    shares = histogram / histogram.sum(axis=1, keepdims=True)
    mean = shares @ levels
    figures = {
        "min": levels[(histogram > 0).argmax(axis=1)],
        "max": levels[255 - (histogram[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{name: levels[(shares.cumsum(axis=1) >= share).argmax(axis=1)] for name, share in _QUANTILES.items()},
    }
    return {name: values.reshape(3, 1, 1).tolist() for name, values in figures.items()} | {"count": [frames]}
