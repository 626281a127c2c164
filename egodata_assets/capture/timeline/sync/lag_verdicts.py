"""Judges a measured lag, puts it in words, and works out the stated lag that would remove it."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from egodata_assets.core.arrays import runs_of
from egodata_assets.core.records.lags import STATED_LAG, VideoLag, stated_lags, stated_text
from egodata_assets.core.records.time import Interval, to_ns

if TYPE_CHECKING:
    from egodata_assets.capture.timeline.sync.video_lag import MeasuredLag
    from egodata_assets.sync.lag import Lag

SIGMAS = 3  # standard errors
_SPARE_S = 1.5  # by which the moment of a change may be off
_SAME_LAG_S = 0.15


def is_within(lag_s: float | None, sigma_s: float | None, limit_s: float) -> bool | None:
    """Return whether a lag is within its limit, or None if it was not measured or is too near the limit to tell."""
    if lag_s is None or sigma_s is None:
        return None
    return False if abs(lag_s) - SIGMAS * sigma_s > limit_s else abs(lag_s) + sigma_s <= limit_s or None


def local_faults(measured: "MeasuredLag", start_ns: int, end_ns: int) -> list[tuple[Interval, "Lag"]]:
    """Return the stretches of a take whose lag is past the limit, or none if it has one lag throughout.

    Each reaches a little into the good windows beside it, or else to the take's end.
    """
    whole, windows = measured.whole, measured.windows
    lags_s = [window.lag.seconds for window in windows]
    is_past = np.array([is_within(w.lag.seconds, w.lag.sigma_s, whole.limit_s) is False for w in windows], bool)
    if is_within(whole.lag_s, whole.sigma_s, whole.limit_s) is False:
        if all(abs(lag_s - (whole.lag_s or 0)) <= _SAME_LAG_S for lag_s in lags_s):
            return []
        is_past |= np.abs(np.array(lags_s) - (whole.lag_s or 0)) <= _SAME_LAG_S
    faults = []
    for first, end in runs_of(is_past).tolist():
        stretch = Interval(
            start_ns=max(to_ns(round(windows[first - 1].end_s - _SPARE_S, 2)), start_ns) if first else start_ns,
            end_ns=min(to_ns(round(windows[end].start_s + _SPARE_S, 2)), end_ns) if end < len(windows) else end_ns,
        )
        faults.append((stretch, max((window.lag for window in windows[first:end]), key=lambda lag: abs(lag.seconds))))
    return faults


def in_words(lag_s: float, sigma_s: float | None) -> str:
    """Return a lag as in `108 ± 9 ms late`."""
    return f"{abs(lag_s) * 1000:,.0f} ± {(sigma_s or 0) * 1000:.0f} ms {'early' if lag_s < 0 else 'late'}"


def against(lag: VideoLag) -> str:
    """Return what a camera was compared with, for a message."""
    return lag.reference if lag.is_of_cameras else "the joints"


def correction(stated: str | None, lags: Sequence[VideoLag]) -> str:
    """Return the `--set` option that removes these lags, on top of the manifest's `stated` ones."""
    removed_s = {lag.camera: lag.removed_s for lag in lags}
    left_s = {lag.camera: lag.lag_s for lag in lags if lag.lag_s is not None and not lag.is_of_cameras}
    pairs = [(lag.camera, lag.reference, lag.lag_s) for lag in lags if lag.lag_s is not None and lag.is_of_cameras]
    for camera, main, apart_s in pairs:
        if camera in left_s:
            left_s.setdefault(main, left_s[camera] - apart_s)
    for camera, main, apart_s in pairs:
        left_s.setdefault(camera, left_s.get(main, 0) + apart_s)
    lags_ms = stated_lags(stated)
    for camera, lag_s in left_s.items():
        before_s = removed_s.get(camera, lags_ms.get(camera, lags_ms.get("", 0)) / 1000)
        lags_ms[camera] = round((before_s + lag_s) * 1000)
    return f"--set {shlex.quote(f'{STATED_LAG}={stated_text(lags_ms)}')}"
