"""Draws plain charts with Pillow. Every capture gets two, and Matplotlib would cost more than judging a short one."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from egodata_assets.core.arrays import runs_of

BLUE, ORANGE, GREEN, RED, GREY = "#1f6feb", "#e8710a", "#2da160", "#d1242f", "#808080"
PALE_GREEN, PALE_RED = "#dafbe1", "#f7d8da"
_SMOOTHING = 2  # lines are drawn this many times larger, and then reduced
_MOST_TICKS = 7

type Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels
type Range = tuple[float, float]


class Plot:
    """An area to draw in, in the data's own units. What lies outside its ranges is cut off."""

    def __init__(self, width: int, height: int, x_range: Range, y_range: Range) -> None:
        self.image = Image.new("RGB", (width * _SMOOTHING, height * _SMOOTHING), "white")
        self._draw, self._x_range, self._y_range = ImageDraw.Draw(self.image), x_range, y_range

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width_px: float = 1) -> None:
        """Join the points. A value that is not finite breaks the line."""
        points = self._pixels(x, y)
        for first, end in runs_of(np.isfinite(points.sum(axis=1))).tolist():
            self._draw.line(points[first:end].ravel().tolist(), colour, round(width_px * _SMOOTHING))

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str) -> None:
        """Mark each finite point."""
        points = self._pixels(x, y)
        for point in points[np.isfinite(points).all(axis=1)].tolist():
            self._draw.circle(point, 2 * _SMOOTHING, colour)

    def shade(self, x_range: Range, y_range: Range, colour: str) -> None:
        """Fill a rectangle."""
        corners = self._pixels(x_range, y_range)
        self._draw.rectangle([*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()], colour)

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.float64]:
        shares = np.column_stack([share_of(x, self._x_range), 1 - share_of(y, self._y_range)])
        pixels: NDArray[np.float64] = np.clip(shares, -100, 100) * self.image.size
        return pixels


class Chart:
    """A white picture with plots and text on it."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (width, height), "white")
        self._draw = ImageDraw.Draw(self._image)

    def text(self, x: float, y: float, text: str, anchor: str = "la", colour: str = "black") -> None:
        """Write text at a pixel. `anchor` is as in Pillow. The font has only ASCII, so other letters become `?`."""
        mask, left, top = _lettering(text.encode("ascii", "replace").decode(), anchor)
        self._draw.bitmap((round(x) + left, round(y) + top), mask, colour)

    @contextmanager
    def plot(self, box: Box, x_range: Range, y_range: Range, x_label: str, *, y_axis: bool = False) -> Iterator[Plot]:
        """Yield a plot that fills the box, and then draw its axes around it."""
        left, top, right, bottom = box
        yield (plot := Plot(right - left, bottom - top, x_range, y_range))
        self._image.paste(plot.image.reduce(_SMOOTHING), (left, top))
        self._draw.line((left, bottom, right, bottom), "black")
        for value, label in ticks(x_range):
            x = left + round(float(share_of(value, x_range)) * (right - left))
            self._draw.line((x, bottom, x, bottom + 4), "black")
            self.text(x, bottom + 5, label, "ma")
        self.text((left + right) / 2, bottom + 19, x_label, "ma")
        if y_axis:
            self._draw.line((left, top, left, bottom), "black")
            for value, label in ticks(y_range):
                y = bottom - round(float(share_of(value, y_range)) * (bottom - top))
                self._draw.line((left - 4, y, left, y), "black")
                self.text(left - 7, y, label, "rm")

    def png(self) -> bytes:
        """Return the picture as a PNG file."""
        data = io.BytesIO()
        self._image.save(data, "png", compress_level=3)
        return data.getvalue()


def share_of(values: ArrayLike, whole: Range) -> NDArray[np.float64]:
    """Return how far along a range each value lies, from 0 to 1."""
    shares: NDArray[np.float64] = (np.asarray(values, float) - whole[0]) / (whole[1] - whole[0] or 1)
    return shares


def range_around(*values: ArrayLike) -> Range:
    """Return a range that has every finite value, with a margin."""
    joined = np.concatenate([np.ravel(np.asarray(part, float)) for part in values])
    finite = joined[np.abs(joined) < 1e150]
    least, most = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    margin = 0.05 * (most - least) or 1
    return least - margin, most + margin


def ticks(whole: Range) -> list[tuple[float, str]]:
    """Return the round values in a range, each with its label."""
    if not (smallest := (whole[1] - whole[0]) / _MOST_TICKS) > 0:
        return []
    power = 10.0 ** math.floor(math.log10(smallest))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= smallest or factor == 10)
    decimals = max(0, -math.floor(math.log10(step)))
    numbers = range(math.ceil(whole[0] / step), math.floor(whole[1] / step) + 1)
    return [(number * step, f"{number * step:.{decimals}f}") for number in numbers]


@lru_cache(maxsize=256)
def _lettering(text: str, anchor: str) -> tuple[Image.Image, int, int]:
    """Return a text's mask, and its corner's offset from the anchor. Most labels recur in every capture's charts."""
    style: dict[str, Any] = {"font": _font(), "anchor": anchor, "align": "right" if anchor[0] == "r" else "left"}
    left, top, right, bottom = map(math.floor, ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), text, **style))
    mask = Image.new("L", (right - left + 1, bottom - top + 1))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, **style)
    return mask, left, top


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(11)
