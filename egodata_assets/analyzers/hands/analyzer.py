"""The `hands` analyzer."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from egodata_assets.analyzers.base import FRAME, Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.detectors.boxes import Boxes, resized
from egodata_assets.analyzers.detectors.faces import FaceDetector, face_detector
from egodata_assets.analyzers.frames import Pixels
from egodata_assets.analyzers.hands.columns import SIDES, columns_of
from egodata_assets.analyzers.hands.networks import HandNetworks
from egodata_assets.analyzers.hands.selection import take_hands
from egodata_assets.analyzers.hands.tracker import Picture, Tracker
from egodata_assets.core.models.builtin import HAND_LANDMARKS, PALMS, YUNET
from egodata_assets.core.programs import Program

_HELD_FRAMES = 300  # a frame is written this much later, once more is known of its tracks
_MIN_PERIOD_S = 1 / 120  # time passes for the tracker even where a file's stamps stand still or run back
_FACE_SIDE_PX = 288
_COLUMNS = [columns_of(side) for side in SIDES]


class Hands(Analyzer):
    """Estimates 21 points of each of the wearer's hands, in pixels and in metres."""

    name, version = "hands", 5
    runs_in_thread = True
    columns = {column: pa.float32() for columns in _COLUMNS for column in columns}
    max_side, models, hindsight = 960, (PALMS, HAND_LANDMARKS, YUNET), True

    @classmethod
    def settings_for(cls, camera: Camera, program: Program) -> Any:
        """Return whether the camera is fixed. Nobody wears such a camera, so any person's hands count."""
        return {"fixed": camera.is_fixed}

    def start(self) -> None:
        """Load the models."""
        networks = HandNetworks(self.local_models[PALMS.name].path, self.local_models[HAND_LANDMARKS.name].path)
        self._tracker = Tracker(networks, self._faces, self.size, has_wearer=not self.camera.is_fixed)
        self._frames = self._written = 0
        self._elapsed_s = self._last_s = 0.0

    def process(self, frame: Frame) -> Iterator[Row]:
        """Track the hands into this frame, and yield the row of an earlier one."""
        self._elapsed_s += max(frame.time_s - self._last_s, _MIN_PERIOD_S)
        self._frames, self._last_s = frame.index + 1, frame.time_s
        self._tracker.add(Picture(frame.index, self._elapsed_s, frame.pixels))
        return self._rows(self._frames - _HELD_FRAMES)

    def finish(self) -> Iterator[Row]:
        """Yield the rows that were held back."""
        self._tracker.finish()
        return self._rows(self._frames)

    def _rows(self, end: int) -> Iterator[Row]:
        scale = np.divide(self.camera.picture.upright_size, self.size)
        while self._written < end:
            row: dict[str, float] = {FRAME: self._written}
            for is_right, (confidence, hand) in take_hands(self._tracker.tracks, self._written).items():
                pixels = (hand.pixels + 0.5) * scale - 0.5
                values = [confidence, *pixels.ravel().tolist(), *hand.joints_m.ravel().tolist()]
                row.update(zip(_COLUMNS[is_right], values, strict=True))
            self._written += 1
            yield row

    @cached_property
    def _face_detector(self) -> FaceDetector:
        return face_detector(self.local_models[YUNET.name].path)

    def _faces(self, picture: Pixels) -> Boxes:
        scale = min(_FACE_SIDE_PX / max(self.size), 1)
        boxes = self._face_detector.network(resized(picture, scale))
        return np.asarray(boxes[boxes[:, 4] > self._face_detector.sure, :4] / scale)
