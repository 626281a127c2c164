"""Measures how late a camera's video is against a robot's joints, or against another camera.

The picture's motion in a few regions is close to a linear function of the joints' signed speeds. So at the true lag,
separate moments of a take agree on that function, and at any other they do not. The score of a lag is that agreement.
No moment is compared with itself, so one jolt that both share proves nothing.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from egodata_assets.core.arrays import Levels

type Samples = NDArray[np.float32]  # a row for each moment

REACH_S = 3.0  # the greatest lag that is looked for
_MAX_RATE_HZ, _MIN_SAMPLES, _MAX_CHANNELS = 40, 16, 24
_REGIONS_ACROSS, _FLOW_RIDGE, _FLOW_BATCH = 2, 0.05, 2048
_SMOOTH_S, _TREND_S, _LOUDNESS_S, _RIDGE, _JITTER_WEIGHT = 0.04, 0.25, 0.4, 0.15, 5
_BLOCK_S, _MIN_BLOCK_SAMPLES = 0.5, 3
_PIECE_S = 20  # of a long take, to each of which one function is fitted
_PEAK_S = 0.3  # the half width of a peak
_MIN_HEIGHT, _STRICT_HEIGHT, _MAX_RIVAL = 5.5, 6.5, 0.6  # in multiples of the noise, and as a share of the peak
_BRIEF_S = 8  # a brief take matches by chance more readily
_FLOOR_STEPS = 0.25  # of the standard error: a frame's time is not known much better
_MIN_PART_S, _MIN_JUMP_S, _CHANGE_REACH_S = 2.5, 0.2, 1.25  # of a lag that changes within a piece
_MIN_GAIN, _JUMP_HEIGHT = 1.5, 7.0  # how much better, and how well, the piece must match once that is mended
_STILL_LEVELS = 0.5


class WhyNot(StrEnum):
    """Why a lag was not measured."""

    SHORT = "they overlap too briefly"
    STILL = "one of them barely moves"
    UNRELATED = f"their motions do not clearly match at any lag within {REACH_S:g} s"
    AMBIGUOUS = "their motions match about as well at several lags"


@dataclass(frozen=True)
class Speeds:
    """The signed speeds of a few channels: joints, or regions of a picture."""

    times_s: Levels
    values: Samples

    @classmethod
    def of_joints(cls, times_s: Levels, positions: Levels) -> Self:
        """Return the speeds of joints, in any units. `positions` has a row for each time, and may have NaN."""
        steps = np.diff(np.where(np.abs(positions) < 1e12, positions, np.nan), axis=0)
        is_later = np.diff(times_s) > 0
        speeds = np.nan_to_num(steps[is_later] / np.diff(times_s)[is_later, None])
        if len(speeds):  # an angle that wraps around, or a spike, must not drown the motion
            limits = 2 * np.quantile(np.abs(speeds), 0.98, axis=0)
            speeds = np.clip(speeds, -limits, limits)
        return cls(((times_s[1:] + times_s[:-1]) / 2)[is_later], speeds.astype(np.float32))

    @classmethod
    def of_pictures(cls, times_s: Levels, pictures: NDArray[np.uint8]) -> Self:
        """Return the optical flow in each region of tiny grey pictures, which may be as small as 16 by 16."""
        if len(pictures) < 2 or np.ptp(pictures, axis=0).mean() < _STILL_LEVELS:
            return cls(times_s, np.zeros((len(times_s), 0), np.float32))
        batches = (pictures[first : first + _FLOW_BATCH + 1] for first in range(0, len(pictures) - 1, _FLOW_BATCH))
        is_later = np.diff(times_s) > 0
        return cls(((times_s[1:] + times_s[:-1]) / 2)[is_later], np.vstack([*map(_flow, batches)])[is_later])

    @cached_property
    def period_s(self) -> float:
        """Return the usual time between two rows."""
        return float(np.median(np.diff(self.times_s)))

    def at(self, times_s: Levels) -> Samples:
        """Return the mean speeds around evenly spaced times."""
        first, end = np.searchsorted(self.times_s, times_s[[0, -1]]) + np.array([-1, 1])
        own_s, values = self.times_s[max(first, 0) : end], self.values[max(first, 0) : end]
        step_s = max(times_s[1] - times_s[0], self.period_s)
        if step_s > 1.5 * self.period_s:
            values = _blurred(values, step_s / self.period_s / 2)
        return np.column_stack([np.interp(times_s, own_s, column) for column in values.T]).astype(np.float32)


@dataclass(frozen=True)
class Lag:
    """How much later one stream shows a motion than another. It is negative if the stream is early."""

    seconds: float
    sigma_s: float  # the standard error


@dataclass(frozen=True)
class LagWindow:
    """A part of a take in which a lag was measured."""

    start_s: float
    end_s: float
    lag: Lag


@dataclass(frozen=True)
class LagFit:
    """A measured lag, or why there is none."""

    lag: Lag | None = None
    why_not: WhyNot | None = None
    step_s: float = 0
    scores: tuple[float, ...] = ()  # of lags `step_s` apart around zero, in multiples of their noise
    windows: tuple[LagWindow, ...] = ()


def measure_lag(stream: Speeds, reference: Speeds) -> LagFit:
    """Measure how much later `stream` shows a motion than `reference`, over all of a take and in windows of it."""
    if min(len(stream.times_s), len(reference.times_s)) < _MIN_SAMPLES:
        return LagFit(why_not=WhyNot.SHORT)
    if not (stream.values.any() and reference.values.any()):
        return LagFit(why_not=WhyNot.STILL)
    step_s = stream.period_s * math.ceil(1 / (stream.period_s * _MAX_RATE_HZ))
    start_s, end_s = max(stream.times_s[0], reference.times_s[0]), min(stream.times_s[-1], reference.times_s[-1])
    count = math.floor((end_s - start_s) / step_s + 1e-3) + 1
    if count < max(_MIN_SAMPLES, 2 / step_s) or count > 20 * len(stream.times_s):  # or a timestamp is far out
        return LagFit(why_not=WhyNot.SHORT)
    reach = min(math.ceil(REACH_S / step_s) + 1, count // 2)
    edges = np.linspace(0, count, math.ceil(count / max(_PIECE_S / step_s, 4 * reach)) + 1).round().astype(int)
    caution = 0.4 * math.log(len(edges) - 1)  # of many pieces, one is likelier to match by chance
    shares, windows = [], list[LagWindow]()
    for first, end in pairwise(edges):
        times_s = start_s + step_s * np.arange(first, end)
        piece = _Piece(_whitened(stream.at(times_s), step_s), _whitened(reference.at(times_s), step_s), step_s, reach)
        shares.append(piece.agreement)
        windows += piece.windows(float(times_s[0]), float(times_s[-1] + step_s), caution)
    by_block = np.vstack(shares)
    # A block is in both halves of each of its pairs, so leaving it out takes away twice its share.
    fit = fit_peak(
        by_block.sum(axis=0), 2 * by_block, step_s, _STRICT_HEIGHT if count * step_s < _BRIEF_S else _MIN_HEIGHT
    )
    if not fit.lag and sum(window.end_s - window.start_s for window in windows) < count * step_s / 3:
        windows.clear()  # in a take that otherwise matches nowhere, those are chance
    return LagFit(fit.lag, fit.why_not, step_s, fit.scores, tuple(windows))


def fit_peak(scores: Levels, parts: Levels, step_s: float, min_height: float = _MIN_HEIGHT) -> LagFit:
    """Return the lag at the peak of `scores`, if it stands clear. Leaving out each row of `parts` gives its error."""
    best, middle = int(scores.argmax()), len(scores) // 2
    far = scores[np.abs(np.arange(len(scores)) - best) > max(_PEAK_S / step_s, 1.5)]
    if len(far) < 8 or not (noise := float(far.std())):
        return LagFit(why_not=WhyNot.SHORT if len(far) < 8 else WhyNot.STILL)
    scores, far = scores - far.mean(), far - far.mean()
    scaled = tuple((scores / noise).round(1).tolist())
    if scores[best] < min_height * noise or best in (0, len(scores) - 1):
        return LagFit(None, WhyNot.UNRELATED, step_s, scaled)
    if far.max() > _MAX_RIVAL * scores[best]:
        return LagFit(None, WhyNot.AMBIGUOUS, step_s, scaled)
    near = slice(max(best - (width := max(round(_PEAK_S / step_s), 2)), 0), best + width + 1)
    without = peaks_of(scores[near] - parts[:, near])
    sigma = math.hypot(math.sqrt((len(parts) - 1) * without.var()), _FLOOR_STEPS)
    lag = Lag(round((float(peaks_of(scores[None])[0]) - middle) * step_s, 4), round(sigma * step_s, 4))
    return LagFit(lag, None, step_s, scaled)


class _Piece:
    """How well each block of a stretch of a take agrees with the others, at each lag."""

    def __init__(self, ours: Samples, theirs: Samples, step_s: float, reach: int) -> None:
        self._step_s, self._size = step_s, max(round(_BLOCK_S / step_s), _MIN_BLOCK_SAMPLES)
        blocks, lags = -(-len(ours) // self._size), 2 * reach + 1
        spare = blocks * self._size - len(ours)
        ours = np.pad(ours, ((0, spare), (0, 0))).reshape(blocks, self._size, -1)
        padded = np.pad(theirs, ((reach, reach + spare), (0, 0)))
        shifted = sliding_window_view(padded, blocks * self._size, axis=0)[::-1].transpose(0, 2, 1)
        self._maps = (ours.transpose(0, 2, 1) @ shifted.reshape(lags, blocks, self._size, -1)).reshape(lags, blocks, -1)
        self.agreement = _agreement(self._maps)

    def windows(self, start_s: float, end_s: float, caution: float) -> list[LagWindow]:
        """Return the piece with its lag, or its two parts if the lag changes once, or nothing if neither is clear."""
        scores = self.agreement.sum(axis=0)
        if change := self._likeliest_change():
            cut, jump = change
            maps = self._maps.copy()
            maps[:, cut:] = np.roll(maps[:, cut:], -jump, axis=0)
            mended = (agreement := _agreement(maps)).sum(axis=0)
            is_better = mended.max() - np.median(mended) > _MIN_GAIN * (scores.max() - np.median(scores))
            if is_better and (lag := fit_peak(mended, 2 * agreement, self._step_s, _JUMP_HEIGHT + caution).lag):
                cut_s = start_s + cut * self._size * self._step_s
                later = Lag(round(lag.seconds + jump * self._step_s, 4), lag.sigma_s)
                return [LagWindow(start_s, cut_s, lag), LagWindow(cut_s, end_s, later)]
        lag = fit_peak(scores, 2 * self.agreement, self._step_s, _STRICT_HEIGHT + caution).lag
        return [LagWindow(start_s, end_s, lag)] if lag else []

    def _likeliest_change(self) -> tuple[int, int] | None:
        """Return the block at which, and the steps by which, a change of lag would make the piece agree best."""
        block_s, middle = self._size * self._step_s, len(self._maps) // 2
        least, reach = math.ceil(_MIN_PART_S / block_s), min(round(_CHANGE_REACH_S / self._step_s), middle)
        maps = self._maps[middle - reach : middle + reach + 1].transpose(1, 0, 2)
        if not len(cuts := np.arange(least, len(maps) - least + 1, 2)):
            return None
        sums, squares = maps.cumsum(axis=0), (maps**2).sum(axis=2).cumsum(axis=0)
        heads, tails = sums[cuts - 1], sums[-1] - sums[cuts - 1]
        of_heads = (heads**2).sum(axis=2) - squares[cuts - 1]
        of_tails = (tails**2).sum(axis=2) - squares[-1] + squares[cuts - 1]
        scores = of_heads[:, :, None] + of_tails[:, None] + 2 * heads @ tails.transpose(0, 2, 1)
        cut, before, after = map(int, np.unravel_index(scores.argmax(), scores.shape))
        # Motion that goes out and back the same way matches its own mirror image: early in one half, late in the other.
        is_partly_in_step = min(abs(before - reach), abs(after - reach)) * self._step_s <= _MIN_JUMP_S
        is_a_change = is_partly_in_step and abs(after - before) * self._step_s > _MIN_JUMP_S
        return (int(cuts[cut]), after - before) if is_a_change else None


def _agreement(maps: Samples) -> Levels:
    """Return, for each block and lag, the product of the block's function with those of all other blocks."""
    return np.asarray(np.einsum("lbi,lbi->bl", maps, maps.sum(axis=1, keepdims=True) - maps), np.float64)


def peaks_of(rows: Levels) -> Levels:
    """Return where each row is highest, to a fraction of a column."""
    best = rows.argmax(axis=1).clip(1, rows.shape[1] - 2)
    before, top, after = (rows[np.arange(len(rows)), best + side] for side in (-1, 0, 1))
    return np.asarray(best + ((after - before) / np.maximum(2 * (2 * top - before - after), 1e-12)).clip(-1, 1))


def _flow(pictures: NDArray[np.uint8]) -> Samples:
    """Return the Lucas-Kanade flow between consecutive pictures, in overlapping regions."""
    levels = pictures.astype(np.float32)
    change, (down, across) = np.diff(levels, axis=0), np.gradient(levels[1:] + levels[:-1], axis=(1, 2))
    weights = np.kron(*map(_region_weights, pictures.shape[1:])).T
    xx, xy, yy, xt, yt = (
        (one * other).reshape(len(change), -1) @ weights
        for one, other in ((across, across), (across, down), (down, down), (across, change), (down, change))
    )
    ridge = _FLOW_RIDGE * (xx + yy).mean() + 1
    xx, yy = xx + ridge, yy + ridge
    return np.asarray(np.hstack([yy * xt - xy * yt, xx * yt - xy * xt]) / np.tile(xx * yy - xy * xy, 2), np.float32)


def _region_weights(side: int) -> Samples:
    apart = (np.arange(side) + 0.5) * _REGIONS_ACROSS / side - (np.arange(_REGIONS_ACROSS)[:, None] + 0.5)
    return np.asarray(np.exp(-(apart**2) / 2), np.float32)


def _whitened(speeds: Samples, step_s: float) -> Samples:
    """Keep the quick changes of speed, which carry the timing, and give every channel and moment a like weight."""
    smooth = _blurred(speeds, _SMOOTH_S / step_s)
    quick = smooth - _blurred(smooth, max(_TREND_S / step_s, 1.5))
    spread = quick.std(axis=0)
    if not (moves := spread > 1e-5 * np.abs(speeds).max(axis=0)).any():
        return np.zeros((len(speeds), 1), np.float32)
    # Each channel is scaled by itself alone, since units differ. One that is mostly jitter counts for less.
    quick = quick[:, moves] / (spread + _JITTER_WEIGHT * (speeds - smooth).std(axis=0))[moves]
    power = _blurred((quick**2).mean(axis=1, keepdims=True), _LOUDNESS_S / step_s)
    quick /= np.sqrt(power + 0.1 * power.mean())
    variances, axes = np.linalg.eigh(quick.T @ quick / len(quick))
    whitened = quick @ axes / np.sqrt(variances.clip(0) + _RIDGE * variances.mean())
    return np.asarray(whitened[:, -_MAX_CHANNELS:], np.float32)


def _blurred(values: Samples, sigma: float) -> Samples:
    import cv2

    return np.asarray(cv2.GaussianBlur(values, (1, 2 * math.ceil(3 * sigma) + 1), 0, sigmaY=sigma), np.float32)
