"""Converts a stream's fields to other rotation conventions, other coordinate frames, or pixels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

import numpy as np

from egodata_assets.capture.streams.poses import looks_like_a_rotation, rotations_in
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig, frames_of, is_static_link
from egodata_assets.capture.timeline.sampling import Sampled, rotations_among, undeclared_rotation
from egodata_assets.capture.timeline.steps import Schedule
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import BadDataError, counted, some_of
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.rotations import Numbers, from_matrices, names_of, to_matrices
from egodata_assets.core.geometry.transforms import FrameGraph, FrameLink, Transform, frames_in
from egodata_assets.core.programs.export import FeatureMap
from egodata_assets.core.records.geometry import METRES, RotationFields, has_angles
from egodata_assets.core.records.time import to_ns

POSE_ROTATION = "quaternion_wxyz"  # of a pose whose feature names none
_GAZE_DEPTH_M = 1.0  # where the tracker gives none, as Aria's own tools take it


@dataclass(frozen=True)
class Vector:
    """A feature's values at each step, with their names, units and coordinate frame."""

    names: tuple[str, ...]
    numbers: Numbers  # a row for each step
    units: tuple[str | None, ...]
    frame: str | None
    has_hindsight: bool = False  # a pose stream used to transform it has hindsight

    @classmethod
    def of(cls, stream: AlignedStream, positions: Integers) -> "Vector":
        """Return all of a stream's numeric columns at these positions, with NaN at -1."""
        names = tuple(stream.signal.numeric_columns)
        columns = [np.where(positions >= 0, stream.column(name)[positions], np.nan) for name in names]
        numbers = np.array(columns).reshape(len(names), len(positions)).T
        return cls(names, numbers, tuple(map(stream.signal.stream.units.get, names)), None)

    def columns(self, names: Sequence[str]) -> Numbers:
        """Return the named columns."""
        return self.numbers[:, [self.names.index(name) for name in names]]

    def metres(self, names: Sequence[str], about: str) -> Numbers:
        """Return the named columns in metres. `about` names the stream in the error if a unit is not a length."""
        units = [self.units[self.names.index(name)] or "" for name in names]
        if not set(units) <= set(METRES):
            raise BadDataError(f"Nothing declares {some_of(names, 3)} of {about} as m, cm or mm. Give their `units`.")
        return self.columns(names) * [METRES[unit] for unit in units]

    def pose(self, frames: tuple[str, str], rotations: list[RotationFields], about: str) -> Transform:
        """Return the one pose that it holds. The position is the x, y and z fields, or the only three others."""
        others = [name for name in self.names if not any(name in rotation.fields for rotation in rotations)]
        triples = [triple for name in others if (triple := _triple_from(name)) and set(triple) <= set(others)]
        lengths = [axes for axes in triples if self.units[self.names.index(axes[0])] in METRES]
        positions = lengths or triples or ([tuple(others)] if len(others) == 3 else [])
        suffix = "_{}_{}".format(*frames)  # MPS names its poses this way
        positions = [axes for axes in positions if axes[0].endswith(suffix)] or positions
        rotations = [rotation for rotation in rotations if rotation.fields[0].endswith(suffix)] or rotations
        if len(positions) != 1 or len(rotations) != 1:
            raise BadDataError(
                f"{about} has {counted(len(positions), 'position')} and {counted(len(rotations), 'rotation')}, and a "
                "pose has one of each. Give the feature the `fields` of one pose."
            )
        matrices = to_matrices(self.columns(rotations[0].fields), rotations[0].convention, rotations[0].unit)
        return Transform.of(*frames, matrices, self.metres(positions[0], about))


def _triple_from(name: str) -> tuple[str, ...]:
    """Return the x, y and z names for an x name such as `tx_world_device`, `position.x` or `position.0`."""
    match = re.fullmatch(r"((?:.*[._])?[tp]?)x([._].*)?|(.*\.)0", name)
    if not match:
        return ()
    return tuple(f"{match[3]}{n}" if match[3] else f"{match[1]}{axis}{match[2] or ''}" for n, axis in enumerate("xyz"))


def convert(schedule: Schedule, camera_rig: CameraRig, signal: Signal, mapping: FeatureMap, sampled: Sampled) -> Vector:
    """Apply the conversion that a feature asks for: `pixels_of`, `transform` or `rotation_as`."""
    names = sampled.values.names
    units = tuple(mapping.unit or signal.stream.units.get(name) for name in names)
    vector = Vector(names, sampled.values.numbers, units, mapping.frame or signal.stream.frame)
    if mapping.pixels_of:
        return _Converter(schedule, camera_rig, signal).pixels(vector, mapping)
    if not (mapping.transform or mapping.rotation_as):
        return vector
    if not (rotations := rotations_among(signal, mapping, names)):
        raise BadDataError(undeclared_rotation(signal, list(filter(looks_like_a_rotation, names))))
    convention = mapping.rotation_as or POSE_ROTATION
    if mapping.transform:
        return _Converter(schedule, camera_rig, signal).pose(vector, rotations, mapping.transform, convention)
    for number, rotation in enumerate(rotations):
        vector = _rewritten(vector, rotation, convention, f".{number}" if len(rotations) > 1 else "")
    return vector


def rescaled(vector: Vector, mapping: FeatureMap, key: str) -> Vector:
    """Apply a feature's `scale` and `offset`. A value that is scaled no longer has its stream's unit."""
    if not (mapping.scale or mapping.offset):
        return vector
    names = mapping.names or vector.names
    for name in sorted({*mapping.scale, *mapping.offset} - set(names)):
        raise BadDataError(f"The program gives a scale or an offset for `{name}`, which `{key}` does not have.")
    scales, offsets = [mapping.scale.get(name, 1) for name in names], [mapping.offset.get(name, 0) for name in names]
    units = tuple(unit if abs(scale) == 1 else mapping.unit for unit, scale in zip(vector.units, scales, strict=True))
    return replace(vector, numbers=vector.numbers * scales + offsets, units=units)


def _rotation_units(convention: str) -> list[str]:
    return ["rad" if has_angles(convention) else "1"] * len(names_of(convention))


def pose_fields(convention: str) -> tuple[list[str], list[str]]:
    """Return the field names of a pose in this rotation convention, and their units."""
    return [*"xyz", *names_of(convention)], [*"mmm", *_rotation_units(convention)]


def _rewritten(vector: Vector, rotation: RotationFields, convention: str, suffix: str) -> Vector:
    """Return the vector with one rotation in another convention, starting at its first field's position."""
    turned = from_matrices(to_matrices(vector.columns(rotation.fields), rotation.convention, rotation.unit), convention)
    new = zip((name + suffix for name in names_of(convention)), turned.T, _rotation_units(convention), strict=True)
    fields = list(zip(vector.names, vector.numbers.T, vector.units, strict=True))
    first = min(map(vector.names.index, rotation.fields))
    fields = [*fields[:first], *new, *(field for field in fields[first:] if field[0] not in rotation.fields)]
    names, columns, units = zip(*fields, strict=True)
    return replace(vector, names=names, numbers=np.column_stack(columns), units=units)


class _Converter:
    def __init__(self, schedule: Schedule, camera_rig: CameraRig, signal: Signal) -> None:
        self._schedule, self._camera_rig, self._signal, self._take = schedule, camera_rig, signal, camera_rig.take
        self._has_hindsight = False

    def pose(self, vector: Vector, rotations: list[RotationFields], wanted: str, convention: str) -> Vector:
        name = self._signal.name
        if not (vector.frame or "").startswith("T_"):
            raise BadDataError(
                f"Nothing declares what {name} is the pose of. Give it a `frame` such as T_world_device."
            )
        own_frames = frames_of(self._take, self._signal) if vector.frame == self._signal.stream.frame else None
        own_frames = own_frames or frames_in(vector.frame or "", self._frames().names)
        transform = self._frames(FrameLink.fixed(vector.pose(own_frames, rotations, name))).named(wanted)
        matrices = np.broadcast_to(transform.matrix, (len(vector.numbers), 4, 4))
        finite = np.isfinite(matrices).all(axis=(1, 2))
        if (np.linalg.det(matrices[finite, :3, :3]) < 0).any():
            raise BadDataError(f"{wanted} joins a left-handed frame and a right-handed one, so no rotation states it.")
        numbers = np.hstack([matrices[:, :3, 3], from_matrices(matrices[:, :3, :3], convention)])
        names, units = pose_fields(convention)
        return Vector(tuple(names), numbers, tuple(units), wanted, self._has_hindsight)

    def pixels(self, vector: Vector, mapping: FeatureMap) -> Vector:
        camera = self._take.named(mapping.camera)
        key = next((key for key, exported in self._take.exported_cameras.items() if exported is camera), None)
        if camera is None or key is None:
            raise BadDataError(f"A feature is in the picture of `{mapping.camera}`, which is not an exported camera.")
        framing, steps, kind = self._camera_rig.framing(camera), len(vector.numbers), mapping.pixels_of
        group = {"keypoints": 2, "boxes": 4, "points": 3, "gaze": 1}[kind or ""]
        if len(vector.names) % group:
            raise BadDataError(f"{kind} have {group} fields each, and {self._signal.name} gives {len(vector.names)}.")
        names, parts = vector.names, vector.numbers.reshape(-1, group)
        if kind in ("keypoints", "boxes") and (units := set(vector.units) - {None, "px"}):
            raise BadDataError(f"{kind} are in px, and {self._signal.name} has them in {units.pop()}.")
        if kind == "boxes" and ((parts[:, 2:] < parts[:, :2]).any() or re.search("width|height", " ".join(names))):
            raise BadDataError(f"The boxes of {self._signal.name} are not left, top, right and bottom. Write them so.")
        if kind == "keypoints":
            pixels = framing.to_export(parts)
        elif kind == "boxes":
            pixels = framing.boxes_to_export(parts)
        else:
            if framing.exported_lens is None or vector.frame is None:
                lacking = f"{self._signal.name} has no `frame`" if framing.exported_lens else f"{camera.name} has none"
                raise BadDataError(f"Projecting {kind} takes their frame and the camera's calibration, and {lacking}.")
            points = self._gaze(vector) if kind == "gaze" else self._points(vector)
            into_camera = self._frames().between(self._camera_rig.frame_of(camera), vector.frame)
            seen = np.stack([into_camera.apply(point) for point in points.values()], axis=1)
            seen[..., :2] = seen[..., :2] @ framing.turn.T
            names = tuple(f"{name}_{axis}" for name in points for axis in "uv")
            pixels = lenses.project(framing.exported_lens, seen)
        return Vector(names, pixels.reshape(steps, -1), ("px",) * len(names), key, self._has_hindsight)

    def _points(self, vector: Vector) -> dict[str, Numbers]:
        triples = list(batched(vector.names, 3))
        for triple in (axes for axes in triples if set(map(_triple_from, axes)) - {(), axes}):
            raise BadDataError(
                f"{some_of(triple)} of {self._signal.name} are not one point's x, y and z, in that order."
            )
        stems = [first[:-2] if first.endswith(("_x", ".x", ".0")) else first for first, _, _ in triples]
        return {stem: vector.metres(axes, self._signal.name) for stem, axes in zip(stems, triples, strict=True)}

    def _gaze(self, vector: Vector) -> dict[str, Numbers]:
        """Return the gaze point from a yaw and a pitch, or from a yaw for each eye, whose tangents are averaged."""
        yaws, pitches, depths = (
            [name for name in vector.names if word in name and not {"low", "high"} & set(name.split("_"))]
            for word in ("yaw", "pitch", "depth")
        )
        angles = [vector.units[vector.names.index(name)] for name in (*yaws, *pitches)]
        if not 1 <= len(yaws) <= 2 or len(pitches) != 1 or set(angles) != {"rad"}:
            raise BadDataError(f"{self._signal.name} is not a gaze: that has a `yaw` and a `pitch` in rad.")
        across, down = np.tan(vector.columns(yaws)).mean(axis=1), np.tan(vector.columns(pitches))[:, 0]
        rays = np.column_stack([across, down, np.ones(len(down))])
        depth_m = vector.metres(depths[:1], self._signal.name) if depths else np.full((len(rays), 1), np.nan)
        depth_m = np.where(depth_m > 0, depth_m, _GAZE_DEPTH_M)
        return {"gaze": rays / np.linalg.norm(rays, axis=1, keepdims=True) * depth_m}

    def _frames(self, *extra: FrameLink) -> FrameGraph:
        """Return the frame graph: the fixed transforms, and every other pose stream at each step."""
        moving = [
            FrameLink(*frames, partial(self._moving, stream, frames))
            for stream in self._schedule.timeline.streams.values()
            if stream.signal is not self._signal and (frames := frames_of(self._take, stream.signal))
            if not is_static_link(stream.signal) and rotations_in(stream.signal, stream.signal.numeric_columns)
        ]
        return self._camera_rig.frames([*extra, *moving])

    def _moving(self, stream: AlignedStream, frames: tuple[str, str]) -> Transform:
        signal, positions = stream.signal, self._schedule.picks(stream).positions
        ages_ns = self._schedule.moments_ns - stream.known_ns[positions]
        vector = Vector.of(stream, np.where(ages_ns <= to_ns(self._take.program.thresholds.gap_s), positions, -1))
        self._has_hindsight |= signal.has_hindsight
        return vector.pose(frames, rotations_in(signal, vector.names), signal.name)
