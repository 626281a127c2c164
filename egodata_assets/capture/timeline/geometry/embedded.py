"""Reads the calibrations and fixed transforms that a recording carries in its own streams."""

import posixpath
import re
from collections.abc import Iterator

import numpy as np
from pydantic import ValidationError

from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.timeline.features import log_rows
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.framing import box_affine
from egodata_assets.core.geometry.lenses import transform_lens
from egodata_assets.core.records.calibration import CameraCalibration, FixedTransform, Lens, Rig
from egodata_assets.sources.calibrations import lens_of

_RECTIFIED = re.compile("(?<![a-z])rect(ified)?(?![a-z])")  # and not `corrected` or `unrectified`
_STEADY = 0.01  # autofocus moves a focal length by less


def embedded_rig(take: Take, camera: Signal) -> tuple[Rig, str] | None:
    """Return the calibration embedded in a camera's recording and the camera's name in it, or None."""
    if (rig := camera.file.reading.rig) and camera.stream.label in rig.cameras:
        return rig, camera.stream.label
    if not take.manifest.engine:
        return _from_camera_info(take, camera)
    lens = _engine_lens(take, camera)
    return (Rig(format="engine", cameras={camera.name: CameraCalibration(lens=lens)}), camera.name) if lens else None


def _engine_lens(take: Take, camera: Signal) -> Lens | None:
    """Return a game camera's pinhole lens, if its logged focal length never changes."""
    log, picture = take.signals.get("camera"), camera.stream.picture
    if not log or not log.tick_hz or not picture or camera is not take.camera:
        return None
    focals = {row.get(take.program.game.focal_px) for _, _, row in log_rows(log)} - {None}
    if len(focals) != 1 or not isinstance(focal := focals.pop(), int | float) or not 1 <= focal < 1e9:
        return None
    matrix = ((focal, 0, (picture.width - 1) / 2), (0, focal, (picture.height - 1) / 2))
    return Lens(model="pinhole", width=picture.width, height=picture.height, matrix=matrix)


def _from_camera_info(take: Take, camera: Signal) -> tuple[Rig, str] | None:
    infos = [s for s in take.signals.values() if s.stream.distortion_model is not None and s.file is camera.file]
    info = next(_infos_for(camera, infos), None)
    if info is None or not info.stream.samples:
        return None
    columns = {name.lower(): np.nan_to_num(info.column(name)) for name in info.numeric_columns}
    k, d, p = (
        np.array([values for name, values in columns.items() if name.startswith(f"{letter}.")]).T for letter in "kdp"
    )
    if not k.size or not k[0, 0]:  # how ROS says that a camera is not calibrated
        return None
    first, frame, offset = {name: float(values[0]) for name, values in columns.items()}, camera.stream.frame, np.eye(4)
    size = first.get("width", 0), first.get("height", 0)
    try:
        if not np.allclose(k, k[0], rtol=_STEADY):
            raise ValueError("its focal length or centre changes during the take")
        is_rectified = _RECTIFIED.search(camera.stream.label.removeprefix(posixpath.dirname(info.stream.label)))
        if is_rectified and p.shape[-1] == 12 and p[0, 0]:
            projection = p[0].reshape(3, 4)
            lens = lens_of("none", size, projection[:, :3].ravel().tolist(), ())
            offset[:3, 3] = np.linalg.solve(projection[:, :3], projection[:, 3])  # a stereo pair's baseline
        else:
            lens = lens_of(info.stream.distortion_model or "", size, k[0].tolist(), d[0].tolist() if d.size else [])
        lens = _as_published(lens, first)
    except ValueError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ") if isinstance(error, ValidationError) else error
        raise BadDataError(f"{info.file.path}, {info.name}: {cause}.") from None
    camera_frame = frame if frame and not offset[:3, 3].any() else camera.name
    shift = (
        (FixedTransform(into=camera_frame, out_of=frame, matrix=offset.tolist()),)
        if frame and camera_frame != frame
        else ()
    )
    return Rig(format="ROS", cameras={camera_frame: CameraCalibration(lens=lens)}, transforms=shift), camera_frame


def _as_published(lens: Lens, info: dict[str, float]) -> Lens:
    """Adjust a lens for the region of interest and the binning that the driver applied."""
    left, top, width, height = (info.get(f"roi.{name}", 0) for name in ("x_offset", "y_offset", "width", "height"))
    region = (left, top, width or lens.width, height or lens.height)
    across, down = (
        round(side / max(info.get(f"binning_{axis}", 0), 1)) for side, axis in zip(region[2:], "xy", strict=True)
    )
    return transform_lens(lens, box_affine(region, (0, 0, across, down)), across, down)


def _infos_for(camera: Signal, infos: list[Signal]) -> Iterator[Signal]:
    """Yield a camera's info topic, best match first: by namespace as in ROS, or by frame as in Foxglove."""
    siblings = [
        info for info in infos if camera.stream.label.startswith(f"{posixpath.dirname(info.stream.label).rstrip('/')}/")
    ]
    depth = max((info.stream.label.count("/") for info in siblings), default=0)
    nearest = [info for info in siblings if info.stream.label.count("/") == depth]
    in_frame = [info for info in infos if info.stream.frame and info.stream.frame == camera.stream.frame]
    for candidates in ([info for info in nearest if info in in_frame], nearest if depth > 1 else [], in_frame):
        if len(candidates) == 1:
            yield candidates[0]
