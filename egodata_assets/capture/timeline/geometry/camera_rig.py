"""Each camera's calibration and framing, and the fixed transforms between a take's frames."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from egodata_assets.capture.streams.poses import rotations_in
from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.timeline.geometry.embedded import own_rig
from egodata_assets.core.errors import BadDataError, nearest, some_of
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.framing import Framing, box_onto, even
from egodata_assets.core.geometry.rotations import flaws_of, to_matrices
from egodata_assets.core.geometry.transforms import Frames, Joint, Transform, frames_in
from egodata_assets.core.programs.spec import CameraFraming
from egodata_assets.core.records.calibration import CameraCalibration, ExportedCamera, Lens, Rig
from egodata_assets.core.records.geometry import METRES, CalibrationSource, StatedTransform
from egodata_assets.sources.calibrations import read_calibration

MAIN_FRAME = "camera"  # another name for the main camera's, unless a frame has it already
MANIFEST = "the manifest"


@dataclass(frozen=True)
class CalibratedCamera:
    camera: Signal
    where: str
    format: str
    frame: str
    given: CameraCalibration
    stated: CalibrationSource
    lens: Lens | None  # of the stored frames; None if the calibration is for another size


@dataclass(frozen=True)
class Fixed:
    transform: Transform
    where: str
    is_within_a_rig: bool


@dataclass(frozen=True)
class _Bound:
    rig: Rig
    source: str  # the stream that it came with
    frames: dict[str, str]  # what its cameras and its IMU are in this take


@dataclass
class CameraRig:
    take: Take
    cameras: dict[str, CalibratedCamera] = field(default_factory=dict)
    fixed: list[Fixed] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # in calibration files and transforms' names
    unusable: list[str] = field(default_factory=list)  # calibrations that a recording has, and nobody asked for
    bad_rotations: dict[str, tuple[str, float]] = field(default_factory=dict)  # by transform: its convention and flaw

    @classmethod
    def of(cls, take: Take) -> "CameraRig":
        camera_rig = cls(take)
        camera_rig._add_cameras()
        camera_rig._add_static_links()
        camera_rig._add_stated()
        return camera_rig

    def frame_of(self, camera: Signal) -> str:
        return self.cameras[camera.name].frame if camera.name in self.cameras else camera.stream.frame or camera.name

    def frames(self, moving: Collection[Joint] = (), first: int | None = None) -> Frames:
        """`first` takes only so many of the fixed transforms."""
        joints = [*(Joint.fixed(each.transform) for each in self.fixed[:first]), *moving]
        own = {camera.name: self.frame_of(camera) for camera in self.take.cameras.values()}
        if self.take.camera and MAIN_FRAME not in (*own, *own.values()):
            own[MAIN_FRAME] = own[self.take.camera.name]
        aliases = [Joint.fixed(Transform(frame, name, np.eye(4))) for name, frame in own.items() if name != frame]
        return Frames([*joints, *aliases], [*own.values(), *self.take.manifest.geometry.axes])

    def framing(self, camera: Signal) -> Framing:
        """Raises if the program asks for what the camera cannot give."""
        picture, profile = camera.stream.picture, self.take.program.export
        assert picture
        asked = next(
            (each for name, each in profile.framing.items() if self.take.named(name) is camera), CameraFraming()
        )
        lens = self.cameras[camera.name].lens if camera.name in self.cameras else None
        if asked.rectify_fov_deg and not lens:
            raise BadDataError(f"The program rectifies {camera.name}, which has no calibration for its size.")
        width, height = picture.upright_size
        if (crop := asked.crop) and (crop[0] + crop[2] > width or crop[1] + crop[3] > height):
            raise BadDataError(f"The program's crop {list(crop)} reaches outside {camera.name}'s {width}×{height}.")
        shown = crop[2:] if crop else (width, height)
        scale = min(1, profile.max_side / max(shown))
        size = (profile.width or even(shown[0] * scale), profile.height or even(shown[1] * scale))
        return Framing(picture, *size, crop, lens, asked.rectify_fov_deg)

    def exported(self, camera: Signal) -> ExportedCamera:
        framing, calibrated = self.framing(camera), self.cameras.get(camera.name)
        turn = np.eye(4)
        turn[:2, :2] = framing.turn
        frames, frame = self.frames(), self.frame_of(camera)
        reached = [frame, *frames.joined_to(frame)] if calibrated or self.fixed else []
        stated = calibrated.stated if calibrated else CalibrationSource()
        given = calibrated.given.model_dump(exclude={"lens", "topic"}, exclude_none=True) if calibrated else {}
        additions: dict[str, Any] = {
            "error_px": stated.error_px,
            "shutter": stated.shutter,
            "readout_s": None if stated.readout_ms is None else stated.readout_ms / 1000,
        }
        return ExportedCamera(
            pixel_from_stored=None if framing.rectified else framing.affine.tolist(),
            content_box=framing.content_box,
            lens=framing.exported_lens,
            T_camera_from={name: (turn @ frames.between(frame, name).matrix + 0.0).tolist() for name in reached},
            source=calibrated.format if calibrated else None,
            **additions | given,
        )

    def _add_cameras(self) -> None:
        rigs = {
            file.path: _Bound(file.reading.rig, self._source_of(file.path), {})
            for file in self.take.files
            if file.reading.rig
        }
        stated = {camera.name: each for camera, each in self._stated_cameras()}
        for camera in self.take.cameras.values():
            if camera.name not in stated and not any(camera is each for each in self.take.exported_cameras.values()):
                continue
            source = stated.get(camera.name, CalibrationSource())
            try:
                found = self._from_file(source, camera) if source.path else own_rig(self.take, camera)
            except BadDataError as error:
                (self.faults if source.model_fields_set else self.unusable).append(str(error))
                continue
            if not found:
                if not source.path and source.model_fields_set:
                    self.faults.append(
                        f"{camera.file.path} has no calibration of its own. Give `calibration` a `path`."
                    )
                continue
            (rig, name), where = found, source.path or camera.file.path
            sharing = sum(each.stream.frame == camera.stream.frame for each in self.take.cameras.values())
            frame = (sharing == 1 and camera.stream.frame) or camera.name if source.path else name
            frame = self._in_take(frame, where, rig)
            bound = rigs.setdefault(
                where if source.path or rig.format == "Aria" else f"{where}, {camera.name}",
                _Bound(rig, camera.source, {}),
            )
            if rig.transforms and bound.frames.setdefault(name, frame) != frame:
                self.faults.append(f"{name} of {where} is given to both {bound.frames[name]} and {frame}. Keep one.")
            bound.frames.update({"imu": source.imu} if source.imu else {})
            lens = _of_stored_frames(rig.cameras[name].lens, camera, source)
            self.cameras[camera.name] = CalibratedCamera(
                camera, where, rig.format, frame, rig.cameras[name], source, lens
            )
        chains = [where for where, bound in rigs.items() if bound.rig.format == "Kalibr"]
        for where, bound in rigs.items():
            for each in bound.rig.transforms:
                # Every Kalibr chain has a `cam0` and an `imu`, and those of two files are not the same ones.
                into, out_of = (
                    bound.frames.get(name)
                    or (
                        f"{bound.source}/{name}"
                        if where in chains and (name != "imu" or chains[1:])
                        else self._in_take(name, where, bound.rig)
                    )
                    for name in (each.into, each.out_of)
                )
                self.fixed.append(Fixed(Transform(into, out_of, np.array(each.matrix)), where, is_within_a_rig=True))

    def _source_of(self, path: str) -> str:
        """Frames reach exports, which hold no file names."""
        return next((signal.source for signal in self.take.signals.values() if signal.file.path == path), "rig")

    def _in_take(self, frame: str, where: str, rig: Rig) -> str:
        """Every Aria device calls its frames alike. The main camera's, or else the first, keeps the plain names."""
        files = [file.path for file in self.take.files if file.reading.rig and file.reading.rig.format == "Aria"]
        main = self.take.camera.file.path if self.take.camera else None
        return (
            f"{self._source_of(where)}/{frame}"
            if rig.format == "Aria" and where != (main if main in files else files[0])
            else frame
        )

    def _stated_cameras(self) -> Iterator[tuple[Signal, CalibrationSource]]:
        """A calibration is for the camera that it names, those whose topics Kalibr names, or else the first."""
        for name, source in self.take.manifest.streams.items():
            inside = {each.name: each for each in self.take.cameras.values() if each.source == name}
            for stated in source.all_calibrations if inside else ():
                if stated.stream in inside:
                    yield inside[stated.stream], stated
                elif stated.stream:
                    self.faults.append(
                        f"A calibration is for `{stated.stream}`. The nearest is `{nearest(stated.stream, inside)}`."
                    )
                else:
                    first = next(
                        (each for each in inside.values() if each is self.take.camera), next(iter(inside.values()))
                    )
                    by_topic = [each for each in inside.values() if self._name_by_topic(stated, each)]
                    yield from ((camera, stated) for camera in by_topic or [first])

    def _read(self, stated: CalibrationSource) -> Rig | None:
        if stated.path is None or stated.path not in self.take.calibrations:
            return None  # `expected_files` says so
        return read_calibration(stated.path, self.take.calibrations[stated.path], stated.model)

    def _name_by_topic(self, stated: CalibrationSource, camera: Signal) -> str | None:
        with suppress(BadDataError):  # said when it is read for its camera
            for name, each in (rig.cameras if (rig := self._read(stated)) else {}).items():
                if each.topic and f"{camera.name}/".startswith(f"{each.topic}/") and stated.camera in (None, name):
                    return name
        return None

    def _from_file(self, stated: CalibrationSource, camera: Signal) -> tuple[Rig, str] | None:
        if (rig := self._read(stated)) is None:
            return None
        name = (stated.camera or self._name_by_topic(stated, camera)) if rig.format == "Kalibr" else None
        name = name or (next(iter(rig.cameras)) if len(rig.cameras) == 1 else "")
        if name not in rig.cameras:
            raise BadDataError(
                f"{stated.path} has {some_of(rig.cameras)}. Say which with `camera` under `calibration`."
            )
        return rig, name

    def _add_static_links(self) -> None:
        """ROS sends these once, and they hold for all time. So a second that differs is a contradiction."""
        for signal in (signal for signal in self.take.signals.values() if is_static_link(signal)):
            place = [name for name in signal.numeric_columns if signal.stream.units.get(name) == "m"]
            turns, frames = rotations_in(signal, signal.numeric_columns), frames_of(self.take, signal)
            if not frames or not turns or len(place) != 3:
                continue
            rows = np.unique(np.column_stack([signal.column(name) for name in (*place, *turns[0].fields)]), axis=0)
            if not (np.abs(rows) < 1e12).all():
                self.faults.append(f"{signal.file.path}: {signal.name} is not all numbers. Publish it again.")
                continue
            for row in rows[[0, -1]].tolist() if len(rows) > 1 else rows.tolist():
                fields = {"unit": "m", "translation": row[:3], "rotation": row[3:], "convention": turns[0].convention}
                self._add_transform(*frames, StatedTransform.model_validate(fields), signal.file.path)

    def _add_stated(self) -> None:
        own = self.take.manifest.geometry.transforms
        stated = own | {name: each for name, each in self.take.program.transfer.transforms.items() if name not in own}
        plain = {frame for name in stated if name.count("_") == 2 for frame in frames_in(name)}
        moving = {frame for signal in self.take.signals.values() for frame in (frames_of(self.take, signal) or ())}
        known = {*self.frames().names, *plain, *moving}
        for name, each in stated.items():
            try:
                self._add_transform(*frames_in(name, known), each, MANIFEST if name in own else "the program")
            except BadDataError as error:
                self.faults.append(str(error))

    def _add_transform(self, into: str, out_of: str, stated: StatedTransform, where: str) -> None:
        if stated.matrix:
            rows = np.array(stated.matrix)[:3]
        else:
            assert stated.convention
            numbers = np.array([stated.rotation])
            rows = np.column_stack([to_matrices(numbers, stated.convention, stated.angle_unit)[0], stated.translation])
            if not np.isfinite(rows).all():
                self.bad_rotations[f"T_{into}_{out_of} in {where}"] = (
                    stated.convention,
                    float(flaws_of(numbers, stated.convention)[0]),
                )
                return
        transform = Transform.of(into, out_of, rows[:, :3], rows[:, 3] * METRES[stated.unit])
        self.fixed.append(Fixed(transform, where, is_within_a_rig=False))


def is_static_link(signal: Signal) -> bool:
    return "tf_static/" in signal.stream.label


def frames_of(take: Take, signal: Signal) -> tuple[str, str] | None:
    """Of a stream whose frame is a transform's name. A TF link has its child at the end of its own."""
    frame = signal.stream.frame or ""
    if not frame.startswith("T_"):
        return None
    parts = signal.stream.label.split("/")
    known = [*("/".join(parts[n:]) for n in range(len(parts))), *take.manifest.geometry.axes, *take.signals]
    try:
        return frames_in(frame, known)
    except BadDataError:
        return None


def _of_stored_frames(lens: Lens, camera: Signal, stated: CalibrationSource) -> Lens | None:
    picture = camera.stream.picture
    assert picture
    width, height = picture.upright_size if stated.upright else (picture.width, picture.height)
    if stated.scaled_from:
        left, top, across, down = stated.scaled_from
        if min(left, top) < 0 or left + across > lens.width or top + down > lens.height:
            return None
        lens = lenses.redrawn(lens, box_onto(stated.scaled_from, (0, 0, width, height)), width, height)
    if (lens.width, lens.height) != (width, height):
        return None
    if stated.upright:
        framing = Framing(picture, width, height)
        lens = lenses.redrawn(lens, np.linalg.inv(framing.to_upright), picture.width, picture.height, framing.turn.T)
    return lens
