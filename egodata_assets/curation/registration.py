"""Lays one shot over another, in place, time and brightness, and measures what still differs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.fingerprints import Samples
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.curation.keypoints import Floats

_MIN_SHARED_SIDE, _MIN_SCALE = 0.6, 0.6
_SPEEDS = 2 ** np.linspace(-1.25, 1.25, 21)
_SEARCHED_S = 3.0  # on each side of the moment that the index proposed


@dataclass(frozen=True)
class Alignment:
    """Where and when each part of our shot is in theirs. Places are in shares of the picture, from its centre."""

    scale: Numbers  # down and across. A negative one mirrors.
    shift: Numbers
    our_time_s: float
    their_time_s: float
    speed: float = 1  # their seconds in one of ours

    def their_times_s(self, times_s: Numbers) -> Numbers:
        """Return the times in their shot of these in ours."""
        return self.their_time_s + self.speed * (times_s - self.our_time_s)

    def inverse(self) -> "Alignment":
        """Return where and when each part of their shot is in ours."""
        return Alignment(1 / self.scale, -self.shift / self.scale, self.their_time_s, self.our_time_s, 1 / self.speed)

    @property
    def shared(self) -> Numbers:
        """Return the top left and bottom right corners of the part of our picture that theirs shows."""
        return np.asarray(np.sort((np.array([[-0.5], [0.5]]) - self.shift) / self.scale, axis=0).clip(-0.5, 0.5))

    @property
    def is_possible(self) -> bool:
        """Return whether the two share enough of both pictures, at a likely speed."""
        sizes = np.abs(self.scale)
        if not (sizes.min() > _MIN_SCALE and sizes.max() < 1 / _MIN_SCALE and 0.38 < self.speed < 2.6):
            return False
        return bool((np.ptp(self.shared, axis=0) * sizes.clip(max=1)).min() > _MIN_SHARED_SIDE)


@dataclass(frozen=True)
class Difference:
    """Our frames on a grid over the shared part, and theirs minus ours, once the levels are matched."""

    ours: Floats
    residual: Floats

    @property
    def picture_error(self) -> float:
        """Return the difference as a share of the pictures' contrast."""
        return float(self.residual.std() / (self.ours.std() + 1e-3))

    @property
    def motion(self) -> float:
        """Return how much our frames change, in levels of 255, as a root mean square."""
        return float(_moving(self.ours).std())

    @property
    def motion_error(self) -> float:
        """Return the difference in what moves, as a share of the motion. Each cell counts by how much it moves."""
        energy = np.square(_moving(self.ours)).mean(axis=0)
        weights = np.sqrt(energy)
        error = (np.square(_moving(self.residual)).mean(axis=0) * weights).sum()
        return float(np.sqrt((error + 1e-6) / ((energy * weights).sum() + 1e-6)))

    @property
    def level_error(self) -> float:
        """Return the largest lasting difference anywhere, in levels of 255."""
        return float(np.abs(self.residual.mean(axis=0)).max())


def refine(
    ours: Samples, theirs: Samples, alignment: Alignment, blur_px: float, steps: int
) -> tuple[Alignment, Difference] | None:
    """Improve an alignment by Gauss-Newton steps. Return nothing if it drifts to one that no copy has.

    Each of our frames is compared with theirs at the same time, which is interpolated.
    """
    pictures, elapsed_s = ours.pictures.astype(np.float32), (ours.times_s - alignment.our_time_s).astype(np.float32)
    for step in range(steps + 1):
        if not alignment.is_possible:
            return None
        places, our_filters, their_filters = _filters(alignment, pictures.shape[1], blur_px)
        (down, down_slope), (across, across_slope) = their_filters
        frames, rates = _at(theirs, alignment.their_times_s(ours.times_s))
        own, rows = our_filters[0] @ pictures @ our_filters[1].T, down @ frames
        other = rows @ across.T
        level = (other - other.mean()) / (other.std() + 1e-3)
        columns: list[Any] = [np.ones_like(level), level, level**2, level**2 * level]
        if step == steps:
            break
        gain = own.std() / (other.std() + 1e-3)
        by_down, by_across = gain * (down_slope @ frames @ across.T), gain * (rows @ across_slope.T)
        by_time = gain * (down @ rates @ across.T) * (len(pictures) > 1)
        columns += [by_down * places[0][:, None], by_across * places[1], by_down, by_across]
        columns += [by_time, by_time * elapsed_s[:, None, None]]
        change = _solve(columns, own)[0][4:]
        alignment = Alignment(
            alignment.scale + change[:2].clip(-0.1, 0.1),
            alignment.shift + change[2:4].clip(-0.06, 0.06),
            alignment.our_time_s,
            alignment.their_time_s + float(change[4].clip(-0.2, 0.2)),
            alignment.speed + float(change[5].clip(-0.1, 0.1)),
        )
    return alignment, Difference(own, _solve(columns, own)[1] - own)


def best_timing(ours: Samples, theirs: Samples, alignment: Alignment, blur_px: float) -> Alignment:
    """Return the alignment with the speed and offset at which the frames around its moment are most alike."""
    ours = ours.between(alignment.our_time_s - _SEARCHED_S, alignment.our_time_s + _SEARCHED_S)
    theirs = theirs.between(alignment.their_time_s - 2 * _SEARCHED_S, alignment.their_time_s + 2 * _SEARCHED_S)
    if len(theirs.times_s) < 2 or not len(ours.times_s):  # frames are seconds apart
        return alignment
    _, our_filters, ((down, _), (across, _)) = _filters(alignment, ours.pictures.shape[1], blur_px)
    stride = 1 + len(ours.times_s) // 30
    own = _normalized(our_filters[0] @ ours.pictures[::stride].astype(np.float32) @ our_filters[1].T)
    other = _normalized(down @ theirs.pictures.astype(np.float32) @ across.T)
    distances = (1 - own @ other.T).clip(0)
    distances += 1e-5 - 0.8 * distances.min()  # most of what is left at best is no matter of timing
    likeness = np.pad(np.log(distances.mean(axis=1, keepdims=True) / distances), ((0, 0), (1, 1)))
    period_s = np.ptp(theirs.times_s) / (len(other) - 1)
    elapsed_s, reach = ours.times_s[::stride] - alignment.our_time_s, round(1 / period_s)
    starts = np.arange(-reach, len(other) + reach)
    met = starts[:, None] + np.rint(_SPEEDS[:, None, None] * elapsed_s / period_s).astype(int)
    scores = likeness[np.arange(len(own)), met.clip(-1, len(other)) + 1].sum(axis=2) * _SPEEDS[:, None] ** 0.25
    speed, start = np.unravel_index(scores.argmax(), scores.shape)
    return replace(alignment, their_time_s=theirs.times_s[0] + starts[start] * period_s, speed=float(_SPEEDS[speed]))


def _filters(
    alignment: Alignment, side: int, blur_px: float
) -> tuple[list[Floats], list[Floats], list[tuple[Floats, Floats]]]:
    """Return a grid's places on each axis, the matrices that sample ours there, and theirs with their slopes.

    Both are blurred alike, by `blur_px` of the wider picture.
    """
    pixels = ((np.arange(side) + 0.5) / side - 0.5).astype(np.float32)
    places, ours, theirs = [], [], []
    for (low, high), scale, shift in zip(alignment.shared.T, alignment.scale, alignment.shift, strict=True):
        blur = blur_px / side / min(abs(scale), 1)
        place = np.linspace(low + 2 * blur, high - 2 * blur, max(int((high - low) / blur / 1.6) - 1, 4))
        places.append(place.astype(np.float32))
        ours.append(_gaussians(place, pixels, blur**2 - 1 / (12 * side**2))[0])
        theirs.append(_gaussians(scale * place + shift, pixels, (blur * scale) ** 2 - 1 / (12 * side**2)))
    return places, ours, theirs


def _gaussians(places: Numbers, pixels: Floats, variance: float) -> tuple[Floats, Floats]:
    offsets = pixels - places[:, None]
    weights = np.exp((-0.5 / variance * offsets**2).clip(-25))
    weights /= weights.sum(axis=1, keepdims=True)
    slopes = weights * (offsets - (weights * offsets).sum(axis=1, keepdims=True)) / variance
    return weights.astype(np.float32), slopes.astype(np.float32)


def _at(shot: Samples, times_s: Numbers) -> tuple[Floats, Floats]:
    """Return the pictures at these times, and their change in a second."""
    after = np.searchsorted(shot.times_s, times_s).clip(max=len(shot.times_s) - 1).clip(min(1, len(shot.times_s) - 1))
    before = (after - 1).clip(0)
    periods_s = (shot.times_s[after] - shot.times_s[before]).clip(1e-3).astype(np.float32)[:, None, None]
    first = shot.pictures[before].astype(np.float32)
    rates = (shot.pictures[after] - first) / periods_s
    return first + rates * (times_s - shot.times_s[before]).astype(np.float32)[:, None, None].clip(0, periods_s), rates


def _solve(columns: list[Any], wanted: Floats) -> tuple[Numbers, Floats]:
    """Return the least-squares weights of the columns, and their sum."""
    design = np.stack(columns).reshape(len(columns), -1)
    normal = (design @ design.T).astype(float)
    weights = np.linalg.solve(normal + np.diag(1e-5 * normal.diagonal() + 1e-3), design @ wanted.ravel())
    return weights, (weights.astype(np.float32) @ design).reshape(wanted.shape)


def _normalized(pictures: Floats) -> Floats:
    rows = pictures.reshape(len(pictures), -1) - pictures.mean(axis=(1, 2))[:, None]
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-3))


def _moving(pictures: Floats) -> NDArray[np.float32]:
    """Return what changes, without flicker."""
    changes = pictures - pictures.mean(axis=0)
    return np.asarray(changes - changes.mean(axis=(1, 2), keepdims=True))
