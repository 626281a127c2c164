"""Rotations, transforms and calibrations as people state them. No convention or unit has a default."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from egodata_assets.core.records.user_input import CapturePath, UserInput

_SIZES = {"quaternion_wxyz": 4, "quaternion_xyzw": 4, "axis_angle": 3, "rot6d": 6, "matrix": 9}
_EULER = re.compile(r"euler_(in|ex)trinsic_(?!.*(xx|yy|zz))[xyz]{3}")
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}


def _convention(text: str) -> str:
    if text not in _SIZES and not _EULER.fullmatch(text):
        raise ValueError(
            f"is {text!r}, which does not say how the rotation is written. Give {', '.join(_SIZES)}, or Euler angles "
            "such as euler_intrinsic_xyz (scipy's XYZ) or euler_extrinsic_xyz (scipy's xyz)."
        )
    return text


def _axes(text: str) -> str:
    if sorted(text.upper().translate(str.maketrans("BRD", "FLU"))) != ["F", "L", "U"]:
        raise ValueError(f"is {text!r}. Say where x, y and z point with F, B, L, R, U and D, as in FLU or RDF.")
    return text.upper()


def _transform_name(text: str) -> str:
    if not re.fullmatch(r"T_.+_.+", text):
        raise ValueError("is not a transform's name. Write T_A_B for the one that takes points from B into A.")
    return text


Convention = Annotated[str, AfterValidator(_convention)]
TransformName = Annotated[str, AfterValidator(_transform_name)]
LengthUnit = Literal["m", "cm", "mm"]
Shutter = Literal["global", "rolling"]
LensModel = Literal["pinhole", "radtan", "equidistant", "fisheye624", "omni", "eucm", "double_sphere"]
AngleUnit = Literal["rad", "deg"]
Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Point = tuple[Number, Number, Number]


def size_of(convention: str) -> int:
    """Return how many numbers a rotation has in a convention."""
    return _SIZES.get(convention, 3)


def has_angles(convention: str) -> bool:
    """Return whether a convention's numbers are angles, and so need a unit."""
    return size_of(convention) == 3


def _check_rotation(count: int, convention: str, unit: str | None, unit_key: str) -> None:
    if count != size_of(convention):
        raise ValueError(f"has {count} numbers for its rotation, and {convention} has {size_of(convention)}.")
    if has_angles(convention) and unit is None:
        raise ValueError(f"does not say whether its angles are rad or deg. Add `{unit_key}`.")


class RotationFields(UserInput):
    """The columns of a stream that together are one rotation."""

    fields: tuple[str, ...]
    convention: Convention
    unit: AngleUnit | None = None

    @model_validator(mode="after")
    def _valid_rotation(self) -> Self:
        _check_rotation(len(self.fields), self.convention, self.unit, "unit")
        return self


class StatedTransform(UserInput):
    """A fixed transform, given as a matrix or as a rotation and a translation."""

    unit: LengthUnit
    matrix: tuple[tuple[Number, Number, Number, Number], ...] = ()  # by rows, with or without the fourth
    translation: Point = (0, 0, 0)
    rotation: tuple[Number, ...] = ()
    convention: Convention | None = None
    angle_unit: AngleUnit | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.matrix) == bool(self.rotation) or (self.matrix and any(self.translation)):
            raise ValueError("needs either `matrix`, or `rotation` and `translation`.")
        if self.matrix and (len(self.matrix) < 3 or self.matrix[3:] not in ((), ((0, 0, 0, 1),))):
            raise ValueError("has a `matrix` whose last row is not 0, 0, 0, 1. Write it by rows.")
        if self.rotation and self.convention is None:
            raise ValueError("does not say how its rotation is written. Add `convention`, such as quaternion_wxyz.")
        if self.convention and self.rotation:
            _check_rotation(len(self.rotation), self.convention, self.angle_unit, "angle_unit")
        return self


class Geometry(UserInput):
    """A manifest's `geometry` section: its transforms, and the axes of its frames."""

    transforms: dict[TransformName, StatedTransform] = {}
    axes: dict[str, Annotated[str, AfterValidator(_axes)]] = {}  # by frame; one that is not here is right-handed


class ReferencePoint(UserInput):
    """A known 3D point and its pixel, for checking a calibration."""

    position: Point  # in metres
    frame: str
    pixel: tuple[Number, Number]


class CalibrationSource(UserInput):
    """A camera's calibration file, and the device, mount and period for which it is valid."""

    path: CapturePath | None = None  # None means the calibration embedded in the recording
    camera: str | None = None  # which camera in the file
    model: Literal["radtan", "equidistant"] | None = None
    stream: str | None = None  # which stream in the recording, if it has several
    imu: str | None = None  # the frame name of the file's IMU
    device: str | None = None
    mount: str | None = None
    session: str | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    shutter: Shutter | None = None
    readout_ms: Annotated[float, Field(ge=0)] | None = None
    error_px: Annotated[float, Field(ge=0)] | None = None
    upright: bool = False  # calibrated on frames as displayed, and not as stored
    scaled_from: tuple[Number, Number, Annotated[Number, Field(gt=0)], Annotated[Number, Field(gt=0)]] | None = None
    points: tuple[ReferencePoint, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str) else values
