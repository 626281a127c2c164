"""Chooses the analyzers for each camera: exactly once a take is read, and by a guess while it is being read.

A wrong guess costs time and never a result, since a table is used only under the key that the exact plan gives it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from egodata_assets.analyzers.base import Analyzer, Camera
from egodata_assets.analyzers.runner import Job
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.streams.timing import Timing
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig, framing_for
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.models.registry import LocalModel
from egodata_assets.core.programs import MAIN_CAMERA, Program
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.streams import OWN_LABEL, Picture
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.frames import DecodedFrame

type Ready = Mapping[type[Analyzer], Mapping[str, LocalModel]]  # each analyzer with its models


def frames_digest(frames_key: str, label: str, picture: Picture) -> str:
    """Return what identifies one camera's frames."""
    return digest_of(frames_key, label, picture)


def job_for(
    analyzer: type[Analyzer],
    models: Mapping[str, LocalModel],
    camera: Camera,
    program: Program,
    frames_key: str,
    label: str,
) -> Job:
    """Return the job of one analyzer on the camera that has this label in its file."""
    return Job(
        analyzer, frames_digest(frames_key, label, camera.picture), analyzer.settings_for(camera, program), models
    )


def cameras_of(rig: CameraRig) -> Iterator[tuple[Signal, Camera]]:
    """Yield each camera of the rig's take that has frames, with the part that it plays."""
    take = rig.take
    named, tabled = _named_streams(take.program), _streams_read_as_tables(take.program)
    exported = {camera.name for camera in take.exported_cameras.values()}
    leading = exported | {signal.name for signal in (take.camera, take.master) if signal}
    filmed_clocks = {take.signals[name].clock for name in leading if name in take.cameras}
    for name, signal in take.cameras.items():
        assert signal.stream.picture
        framing, is_named = None, any(take.named(stream) is signal for stream in named)
        with suppress(BadDataError):  # a gate reports it, and the camera is not exported
            framing = rig.framing(signal) if name in exported else None
        # A camera on another clock is the evidence for where that clock lies.
        is_judged = name in leading or is_named or signal.clock not in filmed_clocks
        is_fixed = bool(signal.stated and signal.stated.fixed)
        has_companions = bool(take.manifest.engine or is_fixed) or any(
            other is not signal and (other.kind, other.source) != ("audio", signal.source)
            for other in take.signals.values()
        )
        has_companions |= any(take.named(stream) is signal for stream in tabled) or _must_stand_still(take.program)
        if signal.stream.samples:
            rate_hz = _rate_hz(signal.timing)
            camera = Camera(signal.stream.picture, rate_hz, framing, is_judged, has_companions, is_fixed)
            yield signal, _with_packets(camera, take.program, bool(signal.file.reader.video_times))


@dataclass(frozen=True)
class Guess:
    """What is known of a source's cameras before it is read. It is sent to the reader's process."""

    program: Program
    ready: Ready
    source: str  # its name in the manifest
    frames_key: str
    has_main_camera: bool
    has_companions: bool
    capture: str
    stored: Collection[str]  # the locations of its records, which need not be made again
    is_fixed: bool = False
    has_packets: bool = False

    def plan(self, frames: Sequence[DecodedFrame], is_first_camera: bool) -> tuple[Camera, list[Job]]:
        """Guess a camera's part from its first few frames, and return the jobs that follow from that."""
        first, profile = frames[0], self.program.export
        names = {self.source if first.label == OWN_LABEL else first.label}
        chosen = set(profile.cameras.values())
        if self.has_main_camera and is_first_camera and (not chosen or MAIN_CAMERA in chosen):
            names.add(MAIN_CAMERA)
        framing = None
        if names & chosen if chosen else profile.all_cameras or MAIN_CAMERA in names:
            asked = next((framing for name, framing in profile.framing.items() if name in names), None)
            framing = framing_for(first.picture, profile, asked, None)
        times_ns = np.array([frame.time_ns for frame in frames if frame.time_ns is not None], np.int64)
        is_sole_view = first.label == OWN_LABEL or (is_first_camera and not chosen)
        is_judged = is_sole_view or bool(framing or names & _named_streams(self.program))
        is_tabled = bool(names & _streams_read_as_tables(self.program))
        has_companions = self.has_companions or not first.is_alone or is_tabled or _must_stand_still(self.program)
        camera = Camera(first.picture, _rate_hz(Timing.of(times_ns)), framing, is_judged, has_companions, self.is_fixed)
        camera = _with_packets(camera, self.program, self.has_packets)
        jobs = (
            job_for(analyzer, models, camera, self.program, self.frames_key, first.label)
            for analyzer, models in self.ready.items()
            if analyzer.applies_to(camera)
        )
        return camera, [job for job in jobs if Lake.location_of(self.capture, job.step) not in self.stored]


def _with_packets(camera: Camera, program: Program, reader_has_them: bool) -> Camera:
    return replace(camera, has_packets=reader_has_them and program.export.may_copy(camera.picture.codec))


def _rate_hz(timing: Timing) -> float:
    return NS_PER_S / (timing.period_ns or NS_PER_S)


def _must_stand_still(program: Program) -> bool:
    """Return whether hands in the picture are retargeted, so that the camera's own motion has to be measured."""
    return bool(program.hands and program.transfer.embodiment)


def _named_streams(program: Program) -> set[str]:
    return {*program.streams, *_streams_read_as_tables(program)}


def _streams_read_as_tables(program: Program) -> set[str]:
    """Name the streams whose columns the program exports or tests. For a camera, those are its measurements."""
    return {*program.export.named_streams, *(name for name, request in program.streams.items() if request.suite)}
