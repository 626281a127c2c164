"""Assigns one cause to each bad frame of a camera, so that one fault gives one finding.

A black image is also still and blurred, and a frozen one also repeats. The first cause that fits wins: covered, washed
out, frozen, blurred, repeated.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from egodata_assets.capture.pictures.freezes import Footage
from egodata_assets.capture.pictures.still_runs import Still, StillVerdict
from egodata_assets.capture.streams.take import Take
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.stretches import drop_short_runs
from egodata_assets.core.arrays import Flags
from egodata_assets.core.programs.spec import Thresholds


@dataclass(frozen=True)
class PictureFaults:
    """A camera's bad frames by cause, in time order. Most flags are set only where a fault lasts long enough."""

    take: Take
    camera: AlignedStream
    footages: Mapping[str, Footage]  # of each real camera, by its name

    @property
    def _limits(self) -> Thresholds:
        return self.take.program.thresholds

    @property
    def _has_lens(self) -> bool:
        return self.take.has_lens(self.camera.signal)

    @property
    def footage(self) -> Footage:
        """Return this camera's frames and still runs."""
        return self.footages[self.camera.signal.name]

    @cached_property
    def dark(self) -> Flags:
        """Flag every dark frame, however briefly the dark lasts."""
        return self.camera.column("brightest") < self._limits.dark_level

    @cached_property
    def _white(self) -> Flags:
        return self.camera.column("clipped") > self._limits.max_clipped_share

    @cached_property
    def covered(self) -> Flags:
        """Flag lasting runs of dark or blank frames."""
        if not self._has_lens:  # a game may fade to black
            return drop_short_runs(self.camera, self.dark & self.dark.all(), self._limits.bad_picture_s)
        blank = self._flags([still for still in self.footage.stills_judged(StillVerdict.FROZEN) if still.is_blank])
        blank[:-1] |= blank[1:]  # the frame that the others repeat
        return drop_short_runs(self.camera, self.dark | (blank & ~self._white), self._limits.bad_picture_s)

    @cached_property
    def washed_out(self) -> Flags:
        """Flag lasting runs of overexposed frames."""
        return drop_short_runs(self.camera, self._white & self._has_lens, self._limits.bad_picture_s)

    @cached_property
    def frozen(self) -> Flags:
        """Flag lasting runs in which the camera froze."""
        return self._lasting_stills(StillVerdict.FROZEN)

    @cached_property
    def in_doubt(self) -> Flags:
        """Flag lasting runs in which the image stands still and may or may not be frozen."""
        return self._lasting_stills(StillVerdict.UNKNOWN)

    @property
    def moving(self) -> list[str]:
        """Return the streams that measured motion while the camera was frozen."""
        frozen = np.zeros(len(self.footage.frames), bool)
        frozen[self.camera.rows] = self.frozen
        stills = (still for still in self.footage.stills if frozen[still.rows].any())
        return sorted({stream for still in stills for stream in still.moving})

    @cached_property
    def blurred(self) -> Flags:
        """Flag lasting runs of blurred frames that have no earlier cause."""
        soft = self.camera.column("sharpness") < (self._limits.min_sharpness or 0)
        return drop_short_runs(self.camera, soft & ~self._explained, self._limits.bad_picture_s)

    @property
    def repeated(self) -> Flags:
        """Flag the repeated frames that have no earlier cause."""
        return np.asarray(self.footage.repeated[self.camera.rows] & ~self._explained)

    @property
    def _explained(self) -> Flags:
        return self.covered | self.washed_out | self.frozen

    def _flags(self, stills: list[Still]) -> Flags:
        return np.asarray(self.footage.flags(stills)[self.camera.rows])

    def _lasting_stills(self, verdict: StillVerdict) -> Flags:
        if not self._has_lens:
            return np.zeros(len(self.camera.rows), bool)
        stills = self.footage.stills_judged(verdict)
        shown = self._flags([still for still in stills if not still.is_blank or verdict is StillVerdict.UNKNOWN])
        return drop_short_runs(self.camera, shown & ~self.dark & ~self._white, self._limits.frozen_s)
