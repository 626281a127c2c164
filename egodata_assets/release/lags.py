"""Keeps a rig whose video is too late or too early out of a release, and states the lag of the others."""

from collections.abc import Sequence

from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation.rig_lags import CaptureLags, pool_lags


def lag_notes(states: Sequence[CaptureState]) -> list[str]:
    """Return a note for each lag that was measured over a rig's captures. Raise if one is past its limit."""
    rigs = pool_lags(map(CaptureLags.of, states))
    if faults := [rig.explanation for rig in rigs if rig.passed is False]:
        advice = "To release it as it is, raise the program's `thresholds.max_video_lag_ms` and run `egodata run`."
        raise EgodataError("\n".join(["The release's video is out of step.", *faults, advice]))
    return [
        rig.message + f" A lag of its own was measured in {counted(len(rig.outliers), 'other')}." * bool(rig.outliers)
        for rig in rigs
        if rig.lag.lag_s is not None
    ]
