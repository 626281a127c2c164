"""Judges a measured lag, puts it in words, and works out the stated lag that would remove it."""

import shlex
from collections.abc import Sequence

from egodata_assets.core.records.lags import STATED_LAG, VideoLag, stated_lags, stated_text

SIGMAS = 3  # standard errors


def is_within(lag_s: float | None, sigma_s: float | None, limit_s: float) -> bool | None:
    """Return whether a lag is within its limit, or None if it was not measured or is too near the limit to tell."""
    if lag_s is None or sigma_s is None:
        return None
    return False if abs(lag_s) - SIGMAS * sigma_s > limit_s else abs(lag_s) + sigma_s <= limit_s or None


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
