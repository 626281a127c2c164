"""The inputs that gates judge."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from egodata_assets.capture.pictures.faults import PictureFaults
from egodata_assets.capture.pictures.freezes import Footage
from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.capture.timeline.joints import Joints
from egodata_assets.capture.timeline.sync.video_lag import MeasuredLag, measure_video_lags
from egodata_assets.core.lake import Derived
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.spec import StreamRequest
from egodata_assets.core.records.streams import Picture
from egodata_assets.core.records.timeline import View
from egodata_assets.sources.readers.game_session import ACTIONS


@dataclass(frozen=True)
class MeasuredTake:
    """A take whose files have been read, and the program that judges it."""

    take: Take
    program: Program
    is_whole: bool  # its manifest is valid and all its files arrived, so an absent stream was never recorded
    analyzers: Collection[str] = ()  # that the program and the gates ask for

    def requests(self) -> list[tuple[Signal, StreamRequest]]:
        """Return the streams that the program uses, each with what the program asks of it."""
        used = [self.take.lead, *self.take.exported_cameras.values()]
        names = [*(signal.name for signal in used if signal), *self.take.mapped_streams]
        asked = dict.fromkeys(names, StreamRequest()) | self.program.streams
        signals = ((self.take.named(name), request) for name, request in asked.items())
        return list({signal.name: (signal, request) for signal, request in signals if signal}.values())

    def recorded(self) -> list[Signal]:
        """Return the used streams that come from files. An analyzer's has no clock, order or messages of its own."""
        return [signal for signal, _ in self.requests() if not signal.camera]

    def pictures(self) -> Iterator[tuple[Signal, Picture, StreamRequest]]:
        """Yield the cameras that the program uses, each with its picture format and request."""
        return (
            (signal, signal.stream.picture, request) for signal, request in self.requests() if signal.stream.picture
        )


@dataclass(frozen=True)
class AlignedTake:
    """A measured take, with its timeline, calibrations and training view."""

    measured: MeasuredTake
    timeline: Timeline
    camera_rig: CameraRig
    view: Derived[View] | None

    @cached_property
    def footage(self) -> dict[str, Footage]:
        """Return the frames and still runs of each exported real camera, by name."""
        take = self.timeline.take
        cameras = (self.timeline.streams.get(c.name) for c in take.exported_cameras.values() if take.has_lens(c))
        measured = (camera for camera in cameras if camera and "change" in camera.signal.numeric_columns)
        return {camera.signal.name: Footage.of(self.timeline, camera) for camera in measured}

    @cached_property
    def video_lags(self) -> list[MeasuredLag]:
        """Return how late each exported camera is against the joints, and against the main camera."""
        return measure_video_lags(self.timeline)

    @cached_property
    def joints(self) -> Joints:
        """Return the robot's state and action as arrays."""
        return Joints.of(self.timeline)

    def picture_faults(self, camera: AlignedStream) -> PictureFaults:
        """Return the cause of each of a camera's faulty frames."""
        return PictureFaults(self.timeline.take, camera, self.footage)

    def game(self) -> tuple[AlignedStream, AlignedStream, Fraction] | None:
        """Return the video, the actions and the tick rate, if this is a game session that has all three."""
        engine = self.timeline.take.manifest.engine
        camera, actions = self.timeline.camera, self.timeline.streams.get(ACTIONS)
        return (camera, actions, engine.tick_hz) if engine and camera and actions else None
