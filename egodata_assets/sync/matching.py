"""Finds the offset of one window of a signal in another, whose channels may be any linear mix of its own."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from egodata_assets.sync.traces import Flags, Numbers, Trace

_MIN_BINS = 20
_MIN_EVIDENCE = 3
_RIVAL_RATIO, _RIVAL_MARGIN = 1.4, 0.005  # another offset with a residual this close counts as equally good
_RIDGE = 1e-4
_LEVELLED_OVER_S = 0.6


class MatchFailure(StrEnum):
    """Why a window gives no offset, from the weakest sign of a match to the strongest."""

    SHORT = "the signals overlap too briefly"
    UNRELATED = "the signals barely change, or do not record the same thing"
    PLAIN = "the signals change too little to rule out a chance match"
    AMBIGUOUS = "several offsets fit equally well, as with motion that repeats"


@dataclass(frozen=True)
class Method:
    """The settings for matching one kind of signal against another."""

    name: str
    bin_s: float  # or the slower signal's period, if that is longer
    memory: float  # the share of the previous bin that is subtracted; 1 compares only changes
    least_fit: float  # the share of the reference's variance that the other signal must explain
    widest_peak_s: float
    reach_s: float | None = None  # how far from zero to search; None is everywhere
    window_s: float = 8
    enough_evidence: float = 12  # unrelated smooth signals reach about 7
    same_at_all_speeds: bool = False  # refuse a match if one signal is smoothed relative to the other


@dataclass(frozen=True)
class Match:
    """The offset that was found for one window, and the quality of the fit."""

    start_s: float
    end_s: float
    at_s: float  # where in the window its evidence is centred
    offset_s: float  # the other's time minus the reference's
    sigma_s: float
    fit: float
    evidence: float  # independent features, times the log of how much better the match is than none
    active_s: float  # how long the signals are active
    parts_s: tuple[float, ...]  # what each third of the evidence would add to the offset
    energy: float  # the reference's mean energy per bin
    quick_gain: float  # the gain on fast changes, relative to the overall gain
    mix: Numbers  # maps the other's channels, and a constant, to the reference's
    spread: Numbers  # the scatter matrix of the other's channels


@dataclass(frozen=True)
class Matcher:
    """Two signals, and the method for matching them."""

    reference: Trace
    other: Trace
    method: Method

    @cached_property
    def bin_s(self) -> float:
        """Return the bin length: the method's, or the slower signal's period if that is longer."""
        return max(self.method.bin_s, self.reference.period_s, self.other.period_s)

    def match(
        self, start_s: float, end_s: float, around_s: float = 0, reach_s: float = math.inf
    ) -> Match | MatchFailure:
        """Find one window's offset within `reach_s` of `around_s`, or return the `MatchFailure` that prevents it."""
        offsets_s, unexplained, bins = self._scan(start_s, end_s, around_s - reach_s, around_s + reach_s)
        if not len(offsets_s):
            return MatchFailure.SHORT
        best = int(np.argmin(bins * np.log(unexplained)))
        if unexplained[best] > 1 - self.method.least_fit / 2:
            return MatchFailure.UNRELATED
        match = self._refined(start_s, end_s, float(offsets_s[best]))
        if match is None or match.fit < self.method.least_fit:
            return MatchFailure.UNRELATED
        # A rival may lie between two of the offsets that were tried, and so look worse than it is.
        between = (unexplained[max(best - 1, 0) : best + 2].max() + unexplained[best]) / 2
        as_good = np.flatnonzero(unexplained <= max(_RIVAL_RATIO * unexplained[best], between) + _RIVAL_MARGIN)
        is_one_peak = (np.diff(as_good) <= 2).all()
        if np.ptp(offsets_s[as_good]) > max(self.method.widest_peak_s * is_one_peak, 1.1 * self.bin_s):
            return MatchFailure.AMBIGUOUS if match.evidence >= _MIN_EVIDENCE else MatchFailure.PLAIN
        return match if match.evidence >= _MIN_EVIDENCE else MatchFailure.PLAIN

    def edges_between(self, start_s: float, end_s: float) -> Numbers:
        """Return bin edges for a window: the reference's own sample times, if those are about a bin apart."""
        if self.reference.period_s < 0.9 * self.bin_s:
            return np.arange(start_s, end_s, self.bin_s)
        first, end = np.searchsorted(self.reference.edges_s, [start_s - 1e-6, end_s + 1e-6])
        return self.reference.edges_s[first:end]

    def whitened(self, trace: Trace, edges_s: Numbers, apart: int = 1) -> tuple[Numbers, Flags]:
        """Return high-passed bin means, and which are known. Slow trends would look alike in any two signals."""
        values, known = trace.means(edges_s)
        if apart == 2:  # bins that overlap by half
            values, known = (values[1:] + values[:-1]) / 2, known[1:] & known[:-1]
        return values[apart:] - self.method.memory * values[:-apart], known[apart:] & known[:-apart]

    def errors(self, match: Match, edges_s: Numbers, offset_s: float) -> tuple[Numbers, Numbers, Flags]:
        """Return each bin's energy, its squared error under a match's mix at `offset_s`, and whether it is known."""
        (wanted, known), (given, also_known) = (
            self.whitened(self.reference, edges_s),
            self.whitened(self.other, edges_s + offset_s),
        )
        centred = wanted - (wanted[known].mean(axis=0) if known.any() else 0)
        return (
            (centred**2).sum(axis=1),
            ((wanted - given @ match.mix[:-1] - match.mix[-1]) ** 2).sum(axis=1),
            known & also_known,
        )

    def _scan(self, start_s: float, end_s: float, min_s: float, max_s: float) -> tuple[Numbers, Numbers, Numbers]:
        """Return offsets half a bin apart, with the unexplained share of variance and the bin count at each."""
        hop_s, length_s = self.bin_s / 2, end_s - start_s
        parts: list[tuple[Numbers, Numbers, Numbers]] = [(np.zeros(0), np.zeros(0), np.zeros(0))]
        if length_s < _MIN_BINS * self.bin_s:
            return parts[0]
        wanted = self.whitened(self.reference, np.arange(start_s, end_s, hop_s), 2)
        for first_s, last_s in self.other.spans_s:
            first = math.ceil((max(first_s, start_s + min_s) - start_s) / hop_s - 1e-6)
            end = math.floor((min(last_s, end_s + max_s) - start_s) / hop_s + 1e-6) + 1
            if end - first < 2 * _MIN_BINS:
                continue
            given = self.whitened(self.other, start_s + hop_s * np.arange(first, end), 2)
            hops, unexplained, bins = _regressions(*wanted, *given)
            offsets_s = (hops + first) * hop_s
            enough = max(2 * _MIN_BINS, min(float(wanted[1].sum()), (last_s - first_s) / hop_s) / 2)
            kept = (bins >= enough) & (offsets_s >= min_s) & (offsets_s <= max_s)
            parts.append((offsets_s[kept], unexplained[kept], bins[kept]))
        offsets_s, unexplained, bins = map(np.concatenate, zip(*parts, strict=True))
        return offsets_s, unexplained, bins

    def _refined(self, start_s: float, end_s: float, coarse_s: float) -> Match | None:
        """Refine the offset by Gauss-Newton, solving the mix each time and down-weighting outliers and noise."""
        edges_s, nudge_s, offset_s = self.edges_between(start_s, end_s), self.bin_s / 4, coarse_s
        if len(edges_s) < _MIN_BINS:
            return None
        wanted, known = self.whitened(self.reference, edges_s)
        for reach_s in (-self.bin_s, 0, self.bin_s):
            known = known & self.whitened(self.other, edges_s + coarse_s + reach_s)[1]
        if known.sum() < _MIN_BINS:
            return None
        wanted, weights, channel_weights = wanted[known], np.ones((known.sum(), 1)), np.ones(wanted.shape[1])
        for _ in range(6):
            early, given, late = (
                self.whitened(self.other, edges_s + offset_s + shift_s)[0][known] for shift_s in (-nudge_s, 0, nudge_s)
            )
            design = np.column_stack([given, np.ones(len(given))])
            mix = _ridge_solve(design, wanted, weights)
            errors = wanted - design @ mix
            slopes = (late - early) @ mix[:-1] / (2 * nudge_s)
            slopes -= design @ _ridge_solve(design, slopes, weights)  # remove what a change of mix could explain
            shares = (weights * channel_weights * slopes**2).sum(axis=1)
            curvature = float(shares.sum())
            if not curvature > 0:
                return None
            pulls = (weights * channel_weights * slopes * errors).sum(axis=1)
            offset_s = float(np.clip(offset_s + pulls.sum() / curvature, coarse_s - self.bin_s, coarse_s + self.bin_s))
            noise = np.mean(errors**2, axis=0)
            noise += noise.mean() / 10 + 1e-300
            sizes = np.sqrt((errors**2 / noise).mean(axis=1, keepdims=True))
            weights, channel_weights = 1 / np.maximum(sizes / 2, 1), 1 / noise
        centred = wanted - wanted.mean(axis=0)
        # Errors are correlated in time, so they are also summed in blocks.
        blocks = np.add.reduceat(pulls, np.arange(0, len(pulls), max(len(pulls) // 12, 1)))
        sigma_s = math.sqrt(max((pulls**2).sum(), (blocks**2).sum())) / curvature
        thirds = np.minimum(3 * np.cumsum(shares) / curvature, 2).astype(int)
        parts = zip(np.bincount(thirds, pulls), np.bincount(thirds, shares), strict=True)
        return Match(
            start_s=start_s,
            end_s=end_s,
            at_s=float(np.average(edges_s[1:-1][known], weights=shares)),
            offset_s=offset_s,
            sigma_s=max(sigma_s, self.bin_s / 200),
            fit=1 - _unexplained(centred, errors),
            evidence=_evidence(centred, errors, _degrees_of_freedom(given), round(_LEVELLED_OVER_S / self.bin_s)),
            active_s=float(shares.sum() ** 2 / (shares**2).sum()) * 3 * self.bin_s,
            parts_s=tuple(float(pull / share) for pull, share in parts if share > curvature / 10),
            energy=float((centred**2).sum(axis=1).mean()),
            quick_gain=self._quick_gain(edges_s, offset_s, mix),
            mix=mix,
            spread=np.atleast_2d(np.cov(given.T)) * len(given),
        )

    def _quick_gain(self, edges_s: Numbers, offset_s: float, mix: Numbers) -> float:
        (wanted, known), (given, also_known) = self.reference.means(edges_s), self.other.means(edges_s + offset_s)
        known, predicted = known & also_known, given @ mix[:-1]
        both = known[1:] & known[:-1]

        def gain(seen: Numbers, expected: Numbers) -> float:
            expected = expected - expected.mean(axis=0)
            return float((seen * expected).sum() / max((expected**2).sum(), 1e-300))

        quick = gain(np.diff(wanted, axis=0)[both], np.diff(predicted, axis=0)[both])
        return quick / max(gain(wanted[known], predicted[known]), 1e-9)


def _ridge_solve(design: Numbers, wanted: Numbers, weights: Numbers) -> Numbers:
    normal = design.T @ (weights * design)
    ridge = np.append(np.full(len(normal) - 1, _RIDGE * np.trace(normal[:-1, :-1]) / len(normal)), 0) + 1e-300
    return np.asarray(np.linalg.solve(normal + np.diag(ridge), design.T @ (weights * wanted)))


def _regressions(wanted: Numbers, known: Flags, given: Numbers, also_known: Flags) -> tuple[Numbers, Numbers, Numbers]:
    """Fit `wanted` to `given` by least squares at every shift, using FFTs."""
    hops = np.arange(1 - len(wanted), len(given))
    size = 1 << (len(hops) - 1).bit_length()

    def scaled(values: Numbers, flags: Flags) -> Numbers:
        centred = np.where(flags[:, None], values - (values[flags].mean(axis=0) if flags.any() else 0), 0)
        return np.asarray(centred.T / (np.sqrt(np.mean(centred**2)) + 1e-300))

    def along(spectrum: NDArray[np.complex128], values: Numbers | Flags) -> Numbers:
        return np.asarray(np.fft.irfft(spectrum * np.fft.rfft(values, size), size)[..., hops])

    y, x = scaled(wanted, known), scaled(given, also_known)
    of_y, of_mask, of_energy = (np.fft.rfft(series, size).conj() for series in (y, known, (y**2).sum(axis=0)))
    bins = np.round(along(of_mask, also_known)).clip(1)
    sum_y, sum_x = along(of_y, also_known), along(of_mask, x)
    variance = along(of_energy, also_known) - (sum_y**2).sum(axis=0) / bins
    xx, xy = np.empty((len(hops), len(x), len(x))), np.empty((len(hops), len(x), len(y)))
    for n, channel in enumerate(x):
        xx[:, n, n:] = xx[:, n:, n] = (along(of_mask, channel * x[n:]) - sum_x[n] * sum_x[n:] / bins).T
        xy[:, n] = (along(of_y, channel) - sum_x[n] * sum_y / bins).T
    ridge = _RIDGE * np.trace(xx, axis1=1, axis2=2).clip(0) / len(x) + 1e-7 * bins  # the last is for the FFT's rounding
    explained = (xy * np.linalg.solve(xx + ridge[:, None, None] * np.eye(len(x)), xy)).sum(axis=(1, 2))
    return hops.astype(np.float64), (1 - explained / (variance.clip(0) + 1e-6 * bins)).clip(1e-4, 1), bins


def _unexplained(centred: Numbers, errors: Numbers) -> float:
    return max(float((errors**2).sum() / max((centred**2).sum(), 1e-300)), 1e-3)


def _evidence(centred: Numbers, errors: Numbers, freedom: float, bins: int) -> float:
    """Score a match as it is and with loud parts levelled, and return the better. One jolt would hide the rest."""
    energy = (centred**2).sum(axis=1)
    kernel = np.hanning(min(2 * bins + 3, len(energy)))
    levels = np.sqrt(np.convolve(energy, kernel / kernel.sum(), "same") + energy.mean() / 10 + 1e-300)[:, None]
    return max(
        -math.log(_unexplained(centred / level, errors / level))
        * max(_features((centred - errors) / level) - freedom, 0)
        for level in (1, levels)
    )


def _features(signal: Numbers) -> float:
    """Return the effective number of independent samples: few if the signal is slow, narrowband or mostly still."""
    centred = signal - signal.mean(axis=0)
    spectrum = np.fft.rfft(centred, 2 * len(centred), axis=0)
    lagged = np.fft.irfft(spectrum[:, :, None] * spectrum[:, None, :].conj(), axis=0)
    energy = (centred**2).sum(axis=1)
    if not energy.sum() > 0:
        return 0
    active = min(2 * energy.sum() ** 2 / (energy**2).sum(), len(energy))  # steady noise is all active
    return float(active * energy.sum() ** 2 / (lagged**2).sum())


def _degrees_of_freedom(given: Numbers) -> float:
    """Return the fit's effective parameter count: the offset, and a gain for each significant channel."""
    powers = np.linalg.eigvalsh(np.atleast_2d(np.cov(given.T)))
    return 1 + float(powers.sum() ** 2 / max((powers**2).sum(), 1e-300))
