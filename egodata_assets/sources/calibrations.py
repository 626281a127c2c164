"""Reads calibration files: Kalibr and OpenCV YAML, ROS camera info and UMI JSON. The keys identify the format."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import ValidationError

from egodata_assets.core import documents
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.calibration import CameraCalibration, FixedTransform, Lens, Rig
from egodata_assets.core.records.geometry import LensModel

ONLY_CAMERA = "camera"
_MODELS: dict[str, LensModel] = {
    **dict.fromkeys(("plumb_bob", "rational_polynomial", "radtan", "radial-tangential"), "radtan"),
    **dict.fromkeys(("equidistant", "equi", "fisheye", "kannala_brandt"), "equidistant"),
    "none": "pinhole",
}
_KALIBR_WIDE_ANGLE_MODELS: dict[str, LensModel] = {"omni": "omni", "eucm": "eucm", "ds": "double_sphere"}
_MATRIX_KEYS = ("cameramatrix", "k", "intrinsicmatrix", "mtx")
_DISTORTION_KEY = re.compile(r"d|dist(ortion)?(coef+(icient)?s?|params|parameters)?")
_NOT_YAML = re.compile(r"^(%YAML.*|[ \t]*//.*)$", re.MULTILINE)  # OpenCV's header, and the comments in its JSON


def read_calibration(name: str, data: bytes, model: LensModel | None = None) -> Rig:
    """Parse a calibration file's bytes into a rig, or raise `BadDataError`.

    Four distortion terms can be radial-tangential or fisheye. `model` decides where the file does not say.
    """
    text = _NOT_YAML.sub("", documents.decode_text(name, data).replace("\r\n", "\n"))
    if text.lstrip().startswith("<"):
        raise BadDataError(f"{name}: it is XML. Save it again from OpenCV with a name that ends in .yaml.")
    first_document = re.sub(r"(?ms)(?<=\S)(\s*)^---.*", r"\1", text)  # `topic echo` writes many documents
    values = _normalize_keys(documents.parse(name, first_document.encode()).values)
    try:
        if "intrinsictype" in values:
            return _parse_umi(values)
        if cameras := {key: _normalize_keys(camera) for key, camera in values.items() if re.fullmatch(r"cam\d+", key)}:
            return _parse_kalibr(cameras)
        if values.keys() & set(_MATRIX_KEYS):
            return _parse_opencv(values, model)
        raise ValueError("it is not a Kalibr, OpenCV, ROS or UMI calibration")
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input", "a value")
    except KeyError as error:
        cause = f"it has no key like {error}"
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        cause = str(error).replace("could not convert string to float:", "this is not a number:")
    raise BadDataError(f"{name}: {cause[:200]}. Check that it is the right file, and save it again from its tool.")


def lens_of(model: str, size: Sequence[float], matrix: Sequence[float], distortion: Sequence[float]) -> Lens:
    """Build a lens from a ROS or Kalibr model name, (width, height), row-major K and distortion terms.

    Raises `ValueError` if they do not describe a supported camera.
    """
    lens_model = _MODELS.get(model.strip().lower(), None if any(distortion) else "pinhole")
    if lens_model is None:
        raise ValueError(f"its distortion model {model!r} is not one of {', '.join(_MODELS)}")
    if len(matrix) != 9 or tuple(matrix[6:]) != (0, 0, 1):
        raise ValueError("its camera matrix is not 3 by 3 with a last row of 0, 0, 1")
    if lens_model == "radtan" and not any(distortion[8:]):  # OpenCV appends thin-prism and tilt terms
        lens_model, distortion = "radtan" if any(distortion) else "pinhole", distortion[:8]
    if not (matrix[0] > 1 and matrix[4] > 1 and 0 < matrix[2] < float(size[0]) and 0 < matrix[5] < float(size[1])):
        raise ValueError("its focal length is not positive, or its centre is outside the picture: both are in pixels")
    distortion = () if lens_model == "pinhole" and not any(distortion) else distortion
    fields = {"width": size[0], "height": size[1], "matrix": (matrix[:3], matrix[3:6]), "distortion": distortion}
    return Lens.model_validate({"model": lens_model, **fields})


def _normalize_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Lower-case the keys and drop spaces and underscores, since tools spell the same key differently."""
    return {re.sub(r"[\s_]", "", key.lower()): value for key, value in values.items()}


def _numbers(value: Any) -> list[float]:
    """Flatten a list, a list of rows, or an OpenCV or ROS matrix with a `data` key."""
    return [float(number) for number in np.ravel(_normalize_keys(value)["data"] if isinstance(value, dict) else value)]


def _first_present(values: Mapping[str, Any], *keys: str) -> Any:
    return next((values[key] for key in keys if values.get(key) is not None), None)


def _parse_umi(values: dict[str, Any]) -> Rig:
    if values["intrinsictype"] != "FISHEYE":
        raise ValueError(f"its `intrinsic_type` is {values['intrinsictype']!r}, and only FISHEYE is read")
    intrinsics = {key: float(value) for key, value in _normalize_keys(values["intrinsics"]).items()}
    focal, size = intrinsics["focallength"], (values["imagewidth"], values["imageheight"])
    matrix = (
        focal,
        intrinsics["skew"],
        intrinsics["principalptx"],
        0,
        focal * intrinsics["aspectratio"],
        intrinsics["principalpty"],
        0,
        0,
        1,
    )
    lens = lens_of("equidistant", size, matrix, [intrinsics[f"radialdistortion{n}"] for n in range(1, 5)])
    return Rig(
        format="UMI", cameras={ONLY_CAMERA: CameraCalibration(lens=lens, error_px=values.get("finalreprojerror"))}
    )


def _parse_kalibr(cameras: dict[str, dict[str, Any]]) -> Rig:
    def transform(into: str, out_of: str, rows: Any) -> FixedTransform:
        if len(numbers := _numbers(rows)) != 16 or numbers[12:] != [0, 0, 0, 1]:
            raise ValueError(f"its T_{into}_{out_of} is not 4 by 4 with a last row of 0, 0, 0, 1")
        return FixedTransform(into=into, out_of=out_of, matrix=np.reshape(numbers, (4, 4)).tolist())

    names = sorted(cameras, key=lambda name: int(name[3:]))
    transforms = [transform(name, "imu", cameras[name]["tcamimu"]) for name in names if "tcamimu" in cameras[name]]
    transforms += [transform("imu", name, cameras[name]["timucam"]) for name in names if "timucam" in cameras[name]]
    transforms += [
        transform(current, previous, cameras[current]["tcncnm1"])
        for previous, current in pairwise(names)
        if "tcncnm1" in cameras[current]
    ]
    calibrations = {name: _parse_kalibr_camera(cameras[name]) for name in names}
    return Rig(format="Kalibr", cameras=calibrations, transforms=tuple(transforms))


def _parse_kalibr_camera(values: dict[str, Any]) -> CameraCalibration:
    *shape, fx, fy, cx, cy = _numbers(values["intrinsics"])
    model = values["cameramodel"]
    distortion = _distortion(values, needed=model == "pinhole" or values.get("distortionmodel") == "radtan")
    size, matrix = _numbers(values["resolution"]), (fx, 0, cx, 0, fy, cy, 0, 0, 1)
    if model == "pinhole" and not shape:
        lens = lens_of(values.get("distortionmodel") or "", size, matrix, distortion)
    elif model in _KALIBR_WIDE_ANGLE_MODELS and values.get("distortionmodel") in (None, "none", "radtan"):
        terms = [*shape, *(distortion or [0] * 4 * (model == "omni"))]
        wide_angle = {"model": _KALIBR_WIDE_ANGLE_MODELS[model], "distortion": terms}
        lens = Lens.model_validate(lens_of("none", size, matrix, ()).model_dump() | wide_angle)
    else:
        raise ValueError(f"its model {model!r} with {len(shape) + 4} intrinsics is not pinhole, omni, eucm or ds")
    line_delay_s = float(values.get("linedelay") or 0)
    shutter = {"shutter": "rolling", "readout_s": line_delay_s * lens.height} if line_delay_s else {}
    return CameraCalibration.model_validate({"lens": lens, "topic": values.get("rostopic"), **shutter})


def _distortion(values: dict[str, Any], needed: bool = True) -> list[float]:
    """Return the distortion terms. Raise if needed ones are missing, so that a lens is never mistaken for a pinhole."""
    if key := next((key for key in values if _DISTORTION_KEY.fullmatch(key)), None):
        return _numbers(values[key] or [])
    if values.keys() >= {"k1", "k2", "p1", "p2"}:
        return [float(values.get(key, 0)) for key in ("k1", "k2", "p1", "p2", "k3")]
    if needed and values.get("distortionmodel") != "none":
        raise ValueError("it has no `distortion_coefficients`, and does not say `distortion_model: none`")
    return []


def _parse_opencv(values: dict[str, Any], manifest_model: LensModel | None) -> Rig:
    size = [_first_present(values, f"image{side}", side) for side in ("width", "height")]
    if None in size and not (
        size := _numbers(_first_present(values, "imagesize", "resolution", "cameraresolution") or [])
    ):
        raise ValueError("it does not say what image size it is for: add `image_width` and `image_height`")
    distortion = _distortion(values)
    flagged_model = {"1": "fisheye", "true": "fisheye", "0": "radtan"}.get(str(values.get("fisheyemodel")).lower())
    model = values.get("distortionmodel") or flagged_model or manifest_model
    if manifest_model and _MODELS.get(str(model).lower()) != manifest_model:
        raise ValueError(f"its model is {model}, and the manifest says {manifest_model}")
    if not model and len(distortion) == 4 and any(distortion):
        raise ValueError(
            "four distortion terms may be radial and tangential, or a fisheye's: give the manifest's `calibration` "
            "the `model` radtan or equidistant"
        )
    lens = lens_of(model or "radtan", size, _numbers(_first_present(values, *_MATRIX_KEYS)), distortion)
    camera = CameraCalibration(
        lens=lens, error_px=_first_present(values, "avgreprojectionerror", "reprojectionerror", "rms")
    )
    return Rig(format="ROS" if "distortionmodel" in values else "OpenCV", cameras={ONLY_CAMERA: camera})
