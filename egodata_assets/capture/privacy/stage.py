"""Takes one capture through detection, redaction and its recheck."""

from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from egodata_assets.capture import clips, depth, ledger
from egodata_assets.capture.privacy import detection, redaction, sound
from egodata_assets.capture.privacy.masks import Masks
from egodata_assets.capture.privacy.redaction import Redacted
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.capture.timeline.sound import microphones
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.privacy import MARKS, SPEECH, Detections, PrivacyDecision
from egodata_assets.core.records.time import HALF_MS_NS, Interval
from egodata_assets.core.records.timeline import DepthClip, View

VERSIONS = (detection.VERSION, redaction.VERSION, sound.VERSION)
SOUND, FINDINGS = "sound", "findings:"


def findings_key(stream: str, kind: str) -> str:
    return f"{FINDINGS}{kind}:{stream}"


@dataclass(frozen=True)
class Redaction:
    lake: Lake
    capture: str
    timeline: Timeline
    camera_rig: CameraRig
    view: Derived[View]
    earlier: dict[str, str]  # the last state's records

    @cached_property
    def history(self) -> list[PrivacyDecision]:
        return self.lake.history(ledger.privacy_decisions(self.capture), PrivacyDecision)

    @cached_property
    def decisions(self) -> list[PrivacyDecision]:
        """Those about this recording. What restricts also holds for any that replaces it, and nothing else does."""
        footage = self.timeline.take.footage
        return [each for each in self.history if each.footage == footage or each.conceals or each.action == "fail"]

    @cached_property
    def cameras(self) -> dict[str, Redacted]:
        """By each one's key in an export."""
        take, done = self.timeline.take, {}
        policy = take.program.privacy
        for key in self.view.result.cameras:
            camera = take.exported_cameras[key]
            framing, columns = self.camera_rig.framing(camera), [f"row.{key}", f"time_ns.{key}"]
            frames, times_ns = pl.read_parquet(self.lake.payload(self.view, views.TABLE), columns=columns, glob=False)
            # What was hidden in a stream that has since been renamed may be in any of them.
            own = [
                d
                for d in self.decisions
                if d.stream in (camera.name, None) or (d.conceals and d.stream not in take.cameras)
            ]
            masks = Masks(framing, frames.to_numpy(), times_ns.to_numpy(), own, policy.padding)
            last: dict[str, str] = {
                kind: at for kind in policy.redact if (at := self.earlier.get(findings_key(camera.name, kind)))
            }
            findings = detection.detect(self.lake, self.capture, camera, framing, policy, last)
            encode = partial(
                clips.build_clip, self.lake, self.capture, camera, self.view, framing, take.program.export.encoding
            )
            done[key] = redaction.redact(self.lake, self.capture, masks, findings, encode)
        return done

    @cached_property
    def depths(self) -> dict[str, Derived[DepthClip]]:
        """What is hidden in a camera is hidden in its depth, where a face shows too."""
        take = self.timeline.take
        return {
            key: depth.build_depth(
                self.lake,
                self.capture,
                take.signals[take.depths[key].stream],
                self.view,
                self.camera_rig.framing(take.exported_cameras[camera]),
                self.cameras[camera].hidden,
                take.depths[key].metres_per_unit,
            )
            for key, camera in self.view.result.depths.items()
        }

    @cached_property
    def speech(self) -> dict[str, Derived[Detections] | str]:
        """By stream: what was heard, or why nothing listened."""
        if not self.timeline.take.program.privacy.speech:
            return {}
        heard: dict[str, Derived[Detections] | str] = {
            name: f"the sound of {name} cannot be read, or is not on the master clock. Listen to it"
            for name, signal in self.timeline.take.signals.items()
            if signal.kind == "audio" and signal.stream.samples
        }
        for each in microphones(self.timeline):
            last = self.earlier.get(findings_key(each.signal.name, SPEECH))
            heard[each.signal.name] = sound.find_speech(self.lake, self.capture, each, self.view.result.grid, last)
        return heard

    @property
    def findings(self) -> list[tuple[str, str, Derived[Detections] | str]]:
        """Each stream and kind, with what was found or why nothing looked."""
        cameras = self.timeline.take.exported_cameras
        seen = [
            (cameras[key].name, kind, found)
            for key, done in self.cameras.items()
            for kind, found in done.findings.items()
        ]
        return [*seen, *((name, SPEECH, found) for name, found in self.speech.items())]

    def intervals_to(self, action: str) -> list[Interval]:
        """To `mute` or to `cut`."""
        policy = self.timeline.take.program.privacy
        heard = (each.result for each in self.speech.values() if not isinstance(each, str) and policy.speech == action)
        spoken = [
            span for each in heard for span, _ in each.intervals if not is_dismissed(span, SPEECH, self.decisions)
        ]
        added = [
            each.interval
            for number, each in enumerate(self.decisions)
            if each.action == action
            and each.interval
            and not is_dismissed(each.interval, MARKS, self.decisions[number:])
        ]
        return sorted({*spoken, *added}, key=lambda interval: (interval.start_ns, interval.end_ns))

    @cached_property
    def records(self) -> dict[str, str]:
        take = self.timeline.take
        records = {
            findings_key(stream, kind): found.location
            for stream, kind, found in self.findings
            if not isinstance(found, str)
        }
        if take.program.export.audio and (heard := microphones(self.timeline)):
            muted = [*self.intervals_to("mute"), *self.intervals_to("cut")]
            records[SOUND] = sound.build_sound(self.lake, self.capture, heard[0], self.view.result.grid, muted).location
        records |= {key: each.location for key, each in self.depths.items()}
        return records | {key: each.clip.location for key, each in self.cameras.items()}

    @property
    def clips_digest(self) -> str:
        return digest_of([each.clip.key for each in self.cameras.values()], self.records.get(SOUND))


def is_dismissed(span: Interval, kind: str, decisions: list[PrivacyDecision]) -> bool:
    """Only as a whole."""
    return any(
        not each.interval
        or (each.interval.start_ns - HALF_MS_NS <= span.start_ns and span.end_ns <= each.interval.end_ns + HALF_MS_NS)
        for each in decisions
        if (each.action, each.kind, each.stream) == ("dismiss", kind, None)
    )
