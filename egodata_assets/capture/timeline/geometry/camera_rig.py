"""Each camera's calibration and framing, and the fixed transforms between a take's frames."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from egodata_assets.capture.streams.poses import rotations_in
from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.timeline.geometry.embedded import embedded_rig
from egodata_assets.core.errors import BadDataError, nearest, some_of
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.framing import Framing, box_affine, even
from egodata_assets.core.geometry.rotations import rotation_errors, to_matrices
from egodata_assets.core.geometry.transforms import FrameGraph, FrameLink, Transform, frames_in
from egodata_assets.core.programs.export import CameraFraming, ExportProfile
from egodata_assets.core.records.calibration import CameraCalibration, ExportedCamera, Lens, Rig
from egodata_assets.core.records.geometry import METRES, CalibrationSource, StatedTransform
from egodata_assets.core.records.streams import Picture
from egodata_assets.sources.calibrations import read_calibration

MAIN_FRAME = "camera"  # another name for the main camera's, unless a frame has it already
MANIFEST = "the manifest"
FIELD_OF_VIEW = "a stated field of view"
_WIDEST_PINHOLE_DEG = 150


@dataclass(frozen=True)
class CalibratedCamera:
    """A camera with its calibration, and where that came from."""

    camera: Signal
    where: str
    format: str
    frame: str
    given: CameraCalibration
    stated: CalibrationSource
    lens: Lens | None  # of the stored frames; None if the calibration is for another size


@dataclass(frozen=True)
class RigTransform:
    """A fixed transform, and where it came from."""

    transform: Transform
    where: str
    is_within_a_rig: bool


@dataclass(frozen=True)
class _Bound:
    rig: Rig
    source: str  # the stream that it came with
    frames: dict[str, str]  # this take's frame names for the rig's cameras and IMU


@dataclass
class CameraRig:
    """A take's calibrated cameras and fixed transforms, with any problems found in reading them."""

    take: Take
    cameras: dict[str, CalibratedCamera] = field(default_factory=dict)
    fixed: list[RigTransform] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # in calibration files and transforms' names
    # Errors in embedded calibrations that the manifest does not ask for.
    unusable: list[str] = field(default_factory=list)
    bad_rotations: dict[str, tuple[str, float]] = field(default_factory=dict)  # by transform: its convention and flaw

    @classmethod
    def of(cls, take: Take) -> "CameraRig":
        """Collect the calibrations and transforms from a take's files, manifest and program."""
        camera_rig = cls(take)
        camera_rig._add_cameras()
        camera_rig._add_field_of_view()
        camera_rig._add_static_links()
        camera_rig._add_stated()
        return camera_rig

    def frame_of(self, camera: Signal) -> str:
        """Return the name of a camera's coordinate frame."""
        return self.cameras[camera.name].frame if camera.name in self.cameras else camera.stream.frame or camera.name

    def frames(self, moving: Collection[FrameLink] = (), first: int | None = None) -> FrameGraph:
        """Return the graph of the fixed and `moving` transforms. `first` limits it to the first N fixed ones."""
        joints = [*(FrameLink.fixed(fixed.transform) for fixed in self.fixed[:first]), *moving]
        camera_frames = {camera.name: self.frame_of(camera) for camera in self.take.cameras.values()}
        if self.take.camera and MAIN_FRAME not in (*camera_frames, *camera_frames.values()):
            camera_frames[MAIN_FRAME] = camera_frames[self.take.camera.name]
        aliases = [
            FrameLink.fixed(Transform(frame, name, np.eye(4))) for name, frame in camera_frames.items() if name != frame
        ]
        return FrameGraph([*joints, *aliases], [*camera_frames.values(), *self.take.manifest.geometry.axes])

    def framing(self, camera: Signal) -> Framing:
        """Return how a camera is cropped, rectified and scaled. Raise `BadDataError` if that is impossible."""
        picture, profile = camera.stream.picture, self.take.program.export
        assert picture
        asked = next((framing for name, framing in profile.framing.items() if self.take.named(name) is camera), None)
        lens = self.cameras[camera.name].lens if camera.name in self.cameras else None
        if asked and asked.rectify_fov_deg and not lens:
            raise BadDataError(f"The program rectifies {camera.name}, which has no calibration for its size.")
        width, height = picture.upright_size
        if asked and (crop := asked.crop) and (crop[0] + crop[2] > width or crop[1] + crop[3] > height):
            raise BadDataError(f"The program's crop {list(crop)} reaches outside {camera.name}'s {width}×{height}.")
        return framing_for(picture, profile, asked, lens)

    def exported(self, camera: Signal) -> ExportedCamera:
        """Return a camera's geometry as exported: its lens, pixel mapping and transforms."""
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
        stated = {camera.name: calibration for camera, calibration in self._stated_cameras()}
        for camera in self.take.cameras.values():
            if camera.name not in stated and not any(
                camera is exported for exported in self.take.exported_cameras.values()
            ):
                continue
            source = stated.get(camera.name, CalibrationSource())
            try:
                calibration = self._from_file(source, camera) if source.path else embedded_rig(self.take, camera)
            except BadDataError as error:
                (self.faults if source.model_fields_set else self.unusable).append(str(error))
                continue
            if not calibration:
                if not source.path and source.model_fields_set:
                    self.faults.append(
                        f"{camera.file.path} has no calibration of its own. Give `calibration` a `path`."
                    )
                continue
            (rig, name), where = calibration, source.path or camera.file.path
            sharing = sum(other.stream.frame == camera.stream.frame for other in self.take.cameras.values())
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
            for transform in bound.rig.transforms:
                # Every Kalibr chain has a `cam0` and an `imu`, and those of two files are not the same ones.
                into, out_of = (
                    bound.frames.get(name)
                    or (
                        f"{bound.source}/{name}"
                        if where in chains and (name != "imu" or chains[1:])
                        else self._in_take(name, where, bound.rig)
                    )
                    for name in (transform.into, transform.out_of)
                )
                self.fixed.append(
                    RigTransform(Transform(into, out_of, np.array(transform.matrix)), where, is_within_a_rig=True)
                )

    def _add_field_of_view(self) -> None:
        """Give a main camera that has no calibration the ideal lens of the field of view that the manifest states."""
        camera, manifest = self.take.camera, self.take.manifest
        if not manifest.camera_fov_deg or not camera or camera.name in self.cameras or not camera.stream.picture:
            return
        is_fisheye, stated = manifest.camera_lens == "fisheye", CalibrationSource(upright=True)
        if not is_fisheye and manifest.camera_fov_deg > _WIDEST_PINHOLE_DEG:
            self.faults.append(
                f"`camera_fov_deg` is {manifest.camera_fov_deg:g}, too wide for a pinhole. Add `camera_lens: fisheye`."
            )
            return
        lens = lenses.ideal_lens(*camera.stream.picture.upright_size, manifest.camera_fov_deg, is_fisheye=is_fisheye)
        given, stored = CameraCalibration(lens=lens), _of_stored_frames(lens, camera, stated)
        self.cameras[camera.name] = CalibratedCamera(
            camera, "`camera_fov_deg`", FIELD_OF_VIEW, self.frame_of(camera), given, stated, stored
        )

    def _source_of(self, path: str) -> str:
        """Return the source name of a file. Frame names reach exports, which must not contain file names."""
        return next((signal.source for signal in self.take.signals.values() if signal.file.path == path), "rig")

    def _in_take(self, frame: str, where: str, rig: Rig) -> str:
        """Prefix an Aria frame with its source, since all devices use the same names. The main device has no prefix."""
        files = [file.path for file in self.take.files if file.reading.rig and file.reading.rig.format == "Aria"]
        main = self.take.camera.file.path if self.take.camera else None
        return (
            f"{self._source_of(where)}/{frame}"
            if rig.format == "Aria" and where != (main if main in files else files[0])
            else frame
        )

    def _stated_cameras(self) -> Iterator[tuple[Signal, CalibrationSource]]:
        """Yield each stated calibration with its camera: the one named, those with Kalibr's topics, or the first."""
        for name, source in self.take.manifest.streams.items():
            inside = {camera.name: camera for camera in self.take.cameras.values() if camera.source == name}
            for stated in source.all_calibrations if inside else ():
                if stated.stream in inside:
                    yield inside[stated.stream], stated
                elif stated.stream:
                    self.faults.append(
                        f"A calibration is for `{stated.stream}`. The nearest is `{nearest(stated.stream, inside)}`."
                    )
                else:
                    first = next(
                        (candidate for candidate in inside.values() if candidate is self.take.camera),
                        next(iter(inside.values())),
                    )
                    by_topic = [candidate for candidate in inside.values() if self._name_by_topic(stated, candidate)]
                    yield from ((camera, stated) for camera in by_topic or [first])

    def _read(self, stated: CalibrationSource) -> Rig | None:
        if stated.path is None or stated.path not in self.take.calibrations:
            return None  # reported by the `expected_files` gate
        return read_calibration(stated.path, self.take.calibrations[stated.path], stated.model)

    def _name_by_topic(self, stated: CalibrationSource, camera: Signal) -> str | None:
        with suppress(BadDataError):  # reported when the file is read for its camera
            for name, calibration in (rig.cameras if (rig := self._read(stated)) else {}).items():
                if (
                    calibration.topic
                    and f"{camera.name}/".startswith(f"{calibration.topic}/")
                    and stated.camera in (None, name)
                ):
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
        """Add the `tf_static` links. One that changes is added twice, so that the contradiction is reported."""
        for signal in (signal for signal in self.take.signals.values() if is_static_link(signal)):
            position = [name for name in signal.numeric_columns if signal.stream.units.get(name) == "m"]
            rotations, frames = rotations_in(signal, signal.numeric_columns), frames_of(self.take, signal)
            if not frames or not rotations or len(position) != 3:
                continue
            rows = np.unique(
                np.column_stack([signal.column(name) for name in (*position, *rotations[0].fields)]), axis=0
            )
            if not (np.abs(rows) < 1e12).all():
                self.faults.append(f"{signal.file.path}: {signal.name} is not all numbers. Publish it again.")
                continue
            for row in rows[[0, -1]].tolist() if len(rows) > 1 else rows.tolist():
                fields = {
                    "unit": "m",
                    "translation": row[:3],
                    "rotation": row[3:],
                    "convention": rotations[0].convention,
                }
                self._add_transform(*frames, StatedTransform.model_validate(fields), signal.file.path)

    def _add_stated(self) -> None:
        in_manifest = self.take.manifest.geometry.transforms
        stated = in_manifest | {
            name: transform
            for name, transform in self.take.program.transfer.transforms.items()
            if name not in in_manifest
        }
        plain = {frame for name in stated if name.count("_") == 2 for frame in frames_in(name)}
        moving = {frame for signal in self.take.signals.values() for frame in (frames_of(self.take, signal) or ())}
        known = {*self.frames().names, *plain, *moving}
        for name, transform in stated.items():
            try:
                self._add_transform(
                    *frames_in(name, known), transform, MANIFEST if name in in_manifest else "the program"
                )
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
                    float(rotation_errors(numbers, stated.convention)[0]),
                )
                return
        transform = Transform.of(into, out_of, rows[:, :3], rows[:, 3] * METRES[stated.unit])
        self.fixed.append(RigTransform(transform, where, is_within_a_rig=False))


def is_static_link(signal: Signal) -> bool:
    """Return whether a stream is a link from ROS's `tf_static`."""
    return "tf_static/" in signal.stream.label


def frames_of(take: Take, signal: Signal) -> tuple[str, str] | None:
    """Return the two frames of a pose stream whose `frame` is a transform's name (`T_a_b`), or None."""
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
    """Return the lens for the frames as stored, or None if the calibration is for another size."""
    picture = camera.stream.picture
    assert picture
    width, height = picture.upright_size if stated.upright else (picture.width, picture.height)
    if stated.scaled_from:
        left, top, across, down = stated.scaled_from
        if min(left, top) < 0 or left + across > lens.width or top + down > lens.height:
            return None
        lens = lenses.transform_lens(lens, box_affine(stated.scaled_from, (0, 0, width, height)), width, height)
    if (lens.width, lens.height) != (width, height):
        return None
    if stated.upright:
        framing = Framing(picture, width, height)
        lens = lenses.transform_lens(
            lens, np.linalg.inv(framing.to_upright), picture.width, picture.height, framing.turn.T
        )
    return lens


def framing_for(picture: Picture, profile: ExportProfile, asked: CameraFraming | None, lens: Lens | None) -> Framing:
    """Return how a picture is exported. The crop is not checked against its size."""
    crop, fov_deg = (asked.crop, asked.rectify_fov_deg) if asked else (None, None)
    shown = crop[2:] if crop else picture.upright_size
    scale = min(1, profile.max_side / max(shown))
    size = (profile.width or even(shown[0] * scale), profile.height or even(shown[1] * scale))
    return Framing(picture, *size, crop, lens, fov_deg)
