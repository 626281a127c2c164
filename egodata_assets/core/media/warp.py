"""Crops and rectifies frames for a clip."""

from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame

from egodata_assets.core.geometry.framing import Framing, apply_affine, even
from egodata_assets.core.geometry.lenses import central_focal_px
from egodata_assets.core.media.fit import FrameResizer

_OVERSAMPLING = 1.25  # resampling twice blurs, so the first pass keeps more than the second needs
_BLACK = (16, 128, 128)


class FrameWarper:
    """A converter of frames that crops or rectifies. It downscales first, so that remapping does not alias."""

    def __init__(self, framing: Framing, scratch: Path) -> None:
        scale = framing.content_box[2] / framing.shown[2]
        if framing.rectified and framing.lens:
            scale *= central_focal_px(framing.rectified) / central_focal_px(framing.lens)
        width, height = (even(side * min(scale * _OVERSAMPLING, 1)) for side in framing.picture.upright_size)
        self._framing, self._whole = framing, Framing(framing.picture, width, height)
        self._resizer = FrameResizer(framing.picture, width, height, scratch)
        self._remap_tables = [self._remap_table(step) for step in (1, 2, 2)]

    def fit(self, frame: VideoFrame) -> VideoFrame:
        """Return the frame cropped and rectified, as yuv420p."""
        import cv2

        planes: list[Any] = []
        for plane, lookup, black in zip(self._resizer.fit(frame).planes, self._remap_tables, _BLACK, strict=True):
            pixels = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
            planes.append(cv2.remap(pixels, *lookup, cv2.INTER_LINEAR, borderValue=(black,)).ravel())
        return VideoFrame.from_ndarray(np.concatenate(planes).reshape(-1, self._framing.width), format="yuv420p")

    def _remap_table(self, step: int) -> tuple[Any, Any]:
        """Return the source x and y of each sample of a plane. `step` is the plane's subsampling factor."""
        framing, middle = self._framing, (step - 1) / 2
        pixels = np.stack(np.meshgrid(*(np.arange(middle, side, step) for side in (framing.width, framing.height))), -1)
        source = apply_affine(self._whole.affine, framing.from_export(pixels))

        def within(points: Any, box: tuple[int, int, int, int]) -> Any:
            return ((points >= np.subtract(box[:2], 0.5)) & (points <= np.add(box[:2], box[2:]) - 0.5)).all(axis=-1)

        shown = within(pixels, framing.content_box) & within(source, self._whole.content_box)
        last = np.array([self._whole.width, self._whole.height]) / step - 1
        source = np.where(shown[..., None], np.clip((source - middle) / step, 0, last), -10).astype(np.float32)
        return source[..., 0].copy(), source[..., 1].copy()
