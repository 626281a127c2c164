"""Decides where a camera froze, from its images and from the motion that other sensors measured."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from egodata_assets.capture.pictures.expected_motion import Channel, SensedMotion, channels_in
from egodata_assets.capture.pictures.frame_changes import Frames
from egodata_assets.capture.pictures.still_runs import Still, StillVerdict, repeated_frames, stills_in
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.core.arrays import Flags, Levels
from egodata_assets.core.records.time import NS_PER_S


@dataclass(frozen=True)
class Footage:
    """A camera's frames, in file order, with each run in which its picture stands still."""

    frames: Frames
    stills: list[Still]

    @classmethod
    def of(cls, timeline: Timeline, camera: AlignedStream) -> Self:
        """Find and judge a camera's still runs."""
        frames, order = Frames.of(camera.signal), np.argsort(camera.rows)
        times_s = np.interp(np.arange(len(frames)), camera.rows[order], camera.times_ns[order] / NS_PER_S)
        return cls(frames, stills_checked_by_sensors(frames, times_s, lambda: channels_in(timeline)))

    @property
    def repeated(self) -> Flags:
        """Flag the repeated and frozen frames, which an export masks."""
        return repeated_frames(self.frames, self.stills)

    def stills_judged(self, verdict: StillVerdict) -> list[Still]:
        """Return the still runs that have this verdict."""
        return [still for still in self.stills if still.verdict is verdict]

    def flags(self, stills: Iterable[Still]) -> Flags:
        """Flag the frames of these still runs."""
        flagged = np.zeros(len(self.frames), bool)
        for still in stills:
            flagged[still.rows] = True
        return flagged


def stills_checked_by_sensors(
    frames: Frames, times_s: Levels, channels: Callable[[], Iterable[Channel]]
) -> list[Still]:
    """Return the still runs, checked against the sensors. Those are read only if some run may be frozen."""
    stills, trusted = stills_in(frames), np.ones(len(frames), bool)
    if all(still.verdict is StillVerdict.AT_REST for still in stills):
        return stills
    for still in stills:
        if still.verdict is not StillVerdict.AT_REST:
            trusted[still.first : still.end + 1] = False
    sensed = SensedMotion(list(channels()), frames, times_s, trusted)
    return [still if still.verdict is StillVerdict.AT_REST else _confirmed(still, sensed) for still in stills]


def _confirmed(still: Still, sensed: SensedMotion) -> Still:
    moving = (still.jumps and sensed.travelling_during(still.rows)) or sensed.moving_during(still.rows)
    if moving is None or (still.is_blank and still.verdict is StillVerdict.UNKNOWN):
        return still
    if moving:
        return replace(still, verdict=StillVerdict.FROZEN, moving=tuple(moving))
    if still.jumps:  # something unmeasured may have moved, or the whole recorder may have stalled
        return still
    return replace(
        still, verdict=StillVerdict.AT_REST if still.verdict is StillVerdict.UNKNOWN else StillVerdict.UNKNOWN
    )
