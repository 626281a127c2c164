"""Calibrations and fixed transforms that a recording carries in its own streams."""

import posixpath
from collections.abc import Iterator

import numpy as np
from pydantic import ValidationError

from egodata_assets.capture.signals.take import Signal, Take
from egodata_assets.capture.timelines.features import log_rows
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.calibration import CameraCalibration, Lens, Rig
from egodata_assets.sources.calibrations import lens_of


def own_rig(take: Take, camera: Signal) -> tuple[Rig, str] | None:
    """With the name that the camera has in it."""
    if (rig := camera.file.reading.rig) and camera.stream.label in rig.cameras:
        return rig, camera.stream.label
    lens = (_engine_lens if take.manifest.engine else _camera_info_lens)(take, camera)
    if lens is None:
        return None
    frame = camera.stream.frame or camera.name
    return Rig(format="engine" if take.manifest.engine else "ROS", cameras={frame: CameraCalibration(lens=lens)}), frame


def _engine_lens(take: Take, camera: Signal) -> Lens | None:
    """Only if it never zooms. One that does has its focal length in the camera log, tick by tick."""
    log, picture = take.signals.get("camera"), camera.stream.picture
    if not log or not log.tick_hz or not picture or camera is not take.camera:
        return None
    focals = {row.get(take.program.game.focal_px) for _, _, row in log_rows(log)} - {None}
    if len(focals) != 1 or not isinstance(focal := focals.pop(), int | float) or not 1 <= focal < 1e9:
        return None
    matrix = ((focal, 0, (picture.width - 1) / 2), (0, focal, (picture.height - 1) / 2))
    return Lens(model="pinhole", width=picture.width, height=picture.height, matrix=matrix)


def _camera_info_lens(take: Take, camera: Signal) -> Lens | None:
    infos = [s for s in take.signals.values() if s.stream.distortion_model is not None and s.file is camera.file]
    info = next(_infos_for(camera, infos), None)
    if info is None or not info.stream.samples:
        return None
    first = {name.lower(): float(info.column(name)[0]) for name in info.numeric_columns}
    k, d, p = ([value for name, value in first.items() if name.startswith(f"{letter}.")] for letter in "kdp")
    if not k or not k[0] or np.isnan(k[0]):  # how ROS says that a camera is not calibrated
        return None
    if "rect" in camera.stream.label.removeprefix(posixpath.dirname(info.stream.label)) and len(p) == 12 and p[0]:
        k, d = [value for n, value in enumerate(p) if n % 4 < 3], []
    size = [first.get(side, 0) for side in ("width", "height")]
    try:
        return lens_of(info.stream.distortion_model or "", size, k, d)
    except ValueError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ") if isinstance(error, ValidationError) else error
        raise BadDataError(f"{info.file.path}, {info.name}: {cause}. Give {camera.name} a `calibration`.") from None


def _infos_for(camera: Signal, infos: list[Signal]) -> Iterator[Signal]:
    """ROS publishes a camera's info beside its images. Foxglove ties them by their frame."""
    beside = [
        each for each in infos if camera.stream.label.startswith(f"{posixpath.dirname(each.stream.label).rstrip('/')}/")
    ]
    depth = max((each.stream.label.count("/") for each in beside), default=0)
    nearest = [each for each in beside if each.stream.label.count("/") == depth]
    in_frame = [each for each in infos if each.stream.frame and each.stream.frame == camera.stream.frame]
    for found in ([each for each in nearest if each in in_frame], nearest if depth > 1 else [], in_frame):
        if len(found) == 1:
            yield found[0]
