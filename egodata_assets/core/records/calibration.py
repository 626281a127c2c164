"""The calibration of a camera rig, and of a release's exported cameras."""

from typing import Literal, Self

from pydantic import model_validator

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.geometry import LensModel, Number, Shutter
from egodata_assets.core.records.sync import Matrix

TERMS: dict[LensModel, tuple[int, ...]] = {  # the allowed numbers of distortion terms
    "pinhole": (0,),
    "radtan": (4, 5, 8),
    "equidistant": (4,),
    "fisheye624": (12,),
    "omni": (5,),
    "eucm": (2,),
    "double_sphere": (2,),
}


class Lens(Record):
    """A camera's intrinsics and distortion, for a picture of a given size."""

    model: LensModel
    width: int
    height: int
    matrix: tuple[tuple[Number, Number, Number], tuple[Number, Number, Number]]  # K's first two rows
    distortion: tuple[Number, ...] = ()

    @model_validator(mode="after")
    def _usable(self) -> Self:
        (fx, skew, _), (slant, fy, _) = self.matrix
        if len(self.distortion) not in TERMS[self.model]:
            counts = " or ".join(map(str, TERMS[self.model]))
            raise ValueError(f"it has {len(self.distortion)} distortion terms, and `{self.model}` has {counts}")
        if min(self.width, self.height) < 1 or abs(fx * fy - skew * slant) < 1e-6:
            raise ValueError("its focal length or its size is zero")
        return self


class CameraCalibration(Record):
    """One camera's lens and shutter, with the calibration's reprojection error."""

    lens: Lens
    topic: str | None = None  # of the images that it was made from
    error_px: float | None = None
    shutter: Shutter | None = None
    readout_s: float | None = None


class FixedTransform(Record):
    """A rigid transform that takes points from the frame `out_of` into the frame `into`."""

    into: str
    out_of: str
    matrix: Matrix  # 4 by 4, in metres


class Rig(Record):
    """Calibrated cameras and the transforms between frames. Each camera's frame has the camera's name."""

    format: Literal["Aria", "Kalibr", "OpenCV", "ROS", "UMI", "engine"]
    cameras: dict[str, CameraCalibration]
    transforms: tuple[FixedTransform, ...] = ()


class ExportedCamera(Record):
    """The geometry of an exported picture. Its frame is the upright picture's: x right, y down and z forward."""

    pixel_from_stored: Matrix | None  # 3 by 3, from the original's pixels; None if it is rectified
    content_box: tuple[int, int, int, int]
    lens: Lens | None = None
    T_camera_from: dict[str, Matrix] = {}  # for each frame that is fixed to it
    source: str | None = None  # the calibration's format
    error_px: float | None = None  # in the original's pixels
    shutter: Shutter | None = None
    readout_s: float | None = None


class ExportedCameras(Record):
    """The contents of a capture's calibration file in a release."""

    cameras: dict[str, ExportedCamera]
