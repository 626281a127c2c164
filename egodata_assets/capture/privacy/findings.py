"""What detectors found in a take, together with what people decided about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from egodata_assets.capture.privacy.log import not_taken_back
from egodata_assets.capture.privacy.masks import Masks
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.models.registry import NoModelError
from egodata_assets.core.records.privacy import MARKS, SPEECH, Detections, PrivacyDecision
from egodata_assets.core.records.time import HALF_MS_NS, Interval
from egodata_assets.core.records.timeline import View

SOUND = "sound"

type DetectorResult = Derived[Detections] | NoModelError


@dataclass(frozen=True)
class PrivacyFindings:
    """All that is to be hidden, muted or cut in one take."""

    lake: Lake
    capture: str
    timeline: Timeline
    view: Derived[View]
    history: list[PrivacyDecision]
    seen: Mapping[str, Mapping[str, DetectorResult]]  # by a camera's key in an export, and then by kind
    heard: Mapping[str, DetectorResult]  # by stream

    @cached_property
    def decisions(self) -> list[PrivacyDecision]:
        """Return the decisions about this recording, and every restriction on a recording that it replaced."""
        footage = self.timeline.take.footage
        return [d for d in not_taken_back(self.history) if d.footage == footage or d.conceals or d.action == "fail"]

    @property
    def findings(self) -> list[tuple[str, str, DetectorResult]]:
        """Return each stream and kind, with the detector's record or the error that kept it from running."""
        cameras = self.timeline.take.exported_cameras
        seen = [(cameras[key].name, kind, result) for key, kinds in self.seen.items() for kind, result in kinds.items()]
        return [*seen, *((name, SPEECH, result) for name, result in self.heard.items())]

    @property
    def silenced(self) -> list[Interval]:
        """Return the intervals in which nothing may be heard."""
        return [*self.intervals_to("mute"), *self.intervals_to("cut")]

    def masks(self, key: str, framing: Framing) -> Masks:
        """Return what to hide in the camera that has this key in an export."""
        take, columns = self.timeline.take, [f"row.{key}", f"time_ns.{key}"]
        frames, times_ns = pl.read_parquet(self.lake.payload(self.view, views.TABLE), columns=columns, glob=False)
        # What was hidden in a stream that has since been renamed may be in any of them.
        decisions = [
            d
            for d in self.decisions
            if d.stream in (take.exported_cameras[key].name, None) or (d.conceals and d.stream not in take.cameras)
        ]
        return Masks(framing, frames.to_numpy(), times_ns.to_numpy(), decisions, take.program.privacy.padding)

    def intervals_to(self, action: str) -> list[Interval]:
        """Return the intervals to `mute`, or those to `cut`."""
        is_asked = self.timeline.take.program.privacy.speech == action
        heard = (record.result for record in self.heard.values() if is_asked and not isinstance(record, NoModelError))
        spoken = [
            span for speech in heard for span, _ in speech.intervals if not is_dismissed(span, SPEECH, self.decisions)
        ]
        marked = [
            mark.interval
            for number, mark in enumerate(self.decisions)
            if mark.action == action
            and mark.interval
            and not is_dismissed(mark.interval, MARKS, self.decisions[number:])
        ]
        return sorted({*spoken, *marked}, key=lambda interval: (interval.start_ns, interval.end_ns))


def is_dismissed(span: Interval, kind: str, decisions: list[PrivacyDecision]) -> bool:
    """Return whether a person has dismissed the whole of an interval."""
    return any(
        not d.interval
        or (d.interval.start_ns - HALF_MS_NS <= span.start_ns and span.end_ns <= d.interval.end_ns + HALF_MS_NS)
        for d in decisions
        if (d.action, d.kind, d.stream) == ("dismiss", kind, None)
    )
