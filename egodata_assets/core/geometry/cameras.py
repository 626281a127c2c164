"""Projects points into a release's frames, from the calibration files in its folder."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.geometry import lenses
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.geometry.transforms import Transform
from egodata_assets.core.records.calibration import ExportedCamera, ExportedCameras

FOLDER = "calibrations"


def load_cameras(release: Path | str, capture: str) -> dict[str, ExportedCamera]:
    """Read a capture's cameras from a release's folder, by their keys in the export."""
    return ExportedCameras.model_validate_json(Path(release, FOLDER, f"{capture}.json").read_bytes()).cameras


def project(camera: ExportedCamera, points: ArrayLike, frame: str | None = None) -> Numbers:
    """Project points in metres to pixels of the exported picture. `frame` defaults to the camera's own."""
    if camera.lens is None:
        raise BadDataError("This camera has no calibration. Give its stream one, and build a new version.")
    points = np.asarray(points, np.float64)
    if frame is None:
        return lenses.project(camera.lens, points)
    if frame not in camera.T_camera_from:
        raise BadDataError(
            f"No transform leads from `{frame}`. Choose a frame from: {some_of(camera.T_camera_from, 20)}."
        )
    return lenses.project(camera.lens, Transform("camera", frame, np.array(camera.T_camera_from[frame])).apply(points))
