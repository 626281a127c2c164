"""Keeps a rig whose video is too late or too early out of a release, and states the lag of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from egodata_assets.capture.ingest.datasets import DATASET
from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.release import Excluded
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation.rig_lags import CaptureLags, RigLag, pool_lags
from egodata_assets.gates.video_lag import camera_lag, robot_video_lag
from egodata_assets.release.cached_lake import SlimCaptureState
from egodata_assets.release.pseudonyms import Pseudonyms

_GATES = {robot_video_lag.name, camera_lag.name}


def lag_notes(
    lake: Lake, states: Sequence[CaptureState], excluded: Sequence[Excluded], locations: Mapping[str, str]
) -> list[str]:
    """Return a note for each lag that was measured over a rig's captures. Raise if one is past its limit.

    The captures that are held for their lag count too, or those that show it least would be released.
    """
    held = (exclusion.capture for exclusion in excluded if _GATES & set(exclusion.checks))
    held_lags = [CaptureLags.of(lake.require(locations[capture], SlimCaptureState)) for capture in held]
    released, rigs = {state.id: state for state in states}, pool_lags(lags := [*map(CaptureLags.of, states)])
    judged = pool_lags([*lags, *held_lags]) if held_lags else rigs
    if faults := [rig.explanation for rig in judged if rig.passed is False and released.keys() & rig.captures]:
        advice = "To release it as it is, raise the program's `thresholds.max_video_lag_ms` and run `egodata run`."
        raise EgodataError("\n".join(["The release's video is out of step.", *faults, advice]))
    return [_note(lake, rig, [released[name] for name in rig.captures]) for rig in rigs if rig.lag.lag_s is not None]


def _note(lake: Lake, rig: RigLag, states: Sequence[CaptureState]) -> str:
    """Word a lag for the card. A dataset may be named after a person, who gets a pseudonym."""
    dataset, pseudonyms = rig.where.get(DATASET, ""), Pseudonyms.of(lake)
    for people in dict.fromkeys(tuple(state.manifest.identifiers(state.device).items()) for state in states):
        dataset = pseudonyms.scrub_text(dataset, dict(people))
    others = f" A lag of its own was measured in {counted(len(rig.outliers), 'other')}." * bool(rig.outliers)
    return replace(rig, where={DATASET: dataset}).message + others
