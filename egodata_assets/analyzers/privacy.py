"""Finds faces, screens, people and text, and follows them through the frames between detections."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.analyzers.base import FRAME, Analyzer, Camera, Frame, Row
from egodata_assets.analyzers.detectors.box_tracker import BoxTracker
from egodata_assets.analyzers.detectors.boxes import Boxes
from egodata_assets.analyzers.detectors.pictures import detector_for
from egodata_assets.analyzers.detectors.tracks import MotionTracker
from egodata_assets.core.geometry.framing import Framing, even
from egodata_assets.core.models import builtin
from egodata_assets.core.programs import Program
from egodata_assets.core.records.privacy import Detections

BOXES, LOOKED_AT = "boxes.parquet", "looked_at.parquet"
SIDES = ("left", "top", "right", "bottom")  # as shares of the upright picture, before any padding
_LEAST_SIDE, _MOST_SIDE, _MOST_ENLARGED = 640, 1920, 3
_FOLLOWED_BACK_S = 3.2  # from a box's first detection


@dataclass(frozen=True)
class SearchSettings:
    """The size at which a detector looks, and how many frames lie between its looks and in a box's afterlife."""

    size: tuple[int, int]
    every: int
    hold: int


class PrivacyDetector(Analyzer):
    """A box for each thing of one kind, on every frame that shows it."""

    version, hindsight, table, record = 2, True, BOXES, Detections
    runs_in_thread = True
    columns = dict.fromkeys((*SIDES, "confidence"), pa.float32()) | {"detected": pa.bool_()}
    settings: SearchSettings

    @classmethod
    def method(cls) -> str:
        """Return the name of the folder that its records go in."""
        return f"find_{cls.name}"

    @classmethod
    def settings_for(cls, camera: Camera, program: Program) -> SearchSettings:
        """Look at no less than the export's scale, since a crop shows small faces large."""
        assert camera.framing
        framing, policy, upright = camera.framing, program.privacy, camera.picture.upright_size
        exported = max(upright) * framing.content_box[2] / framing.shown[2]
        scale = min(max(_LEAST_SIDE, exported), _MOST_SIDE, _MOST_ENLARGED * max(upright)) / max(upright)
        every = max(round((policy.face_every_s if cls.name == "faces" else policy.others_every_s) * camera.rate_hz), 1)
        hold = max(round(policy.hold_s * camera.rate_hz), 2 * every)
        return SearchSettings((even(upright[0] * scale), even(upright[1] * scale)), every, hold)

    @cached_property
    def size(self) -> tuple[int, int]:
        """Return the size that its settings give."""
        return self.settings.size

    def start(self) -> None:
        """Load the model."""
        (self._model,) = self.local_models.values()
        settings, picture = self.settings, self.camera.picture
        self._content_box = Framing(picture, *self.size).content_box
        self._rows: list[Row] = []
        self._motion = MotionTracker(max(round(_FOLLOWED_BACK_S * self.camera.rate_hz), settings.hold))
        detect, turn = detector_for(self.name, self._model), picture.turn_cw_deg // 90
        self._tracker = BoxTracker(detect, self._motion, self._add, settings.every, settings.hold, turn)

    def process(self, frame: Frame) -> Iterator[Row]:
        """Yield the boxes of this frame, and those that a new detection gives to earlier ones."""
        self._motion.see(frame.index, frame.views.upright(self.size, "y"))
        self._tracker.step(lambda: frame.pixels, frame.is_last)
        yield from self._rows
        self._rows.clear()

    def summarize(self, folder: Path, rows: int) -> Detections:
        """Store which frames the detector saw, so that the recheck can choose others."""
        looked_at = self._tracker.looked_at
        pq.write_table(pa.table({FRAME: pa.array(looked_at, pa.int64())}), folder / LOOKED_AT)
        return Detections(kind=self.name, model=self._model.model, looked_at=len(looked_at), boxes=rows)

    def _add(self, frame: int, box: Boxes, detected: bool) -> None:
        left, top, width, height = self._content_box
        shares = (box[:4] - [left, top, left, top]) / [width, height, width, height]
        if (shares[2:] > 0).all() and (shares[:2] < 1).all():
            sides = dict(zip(SIDES, shares.tolist(), strict=True))
            self._rows.append({FRAME: frame, **sides, "confidence": float(box[4]), "detected": detected})


class Faces(PrivacyDetector):
    """Faces."""

    name, models = "faces", (builtin.YUNET,)


class Screens(PrivacyDetector):
    """Phones, laptops and televisions."""

    name, models = "screens", (builtin.DETR,)


class People(PrivacyDetector):
    """Whole people."""

    name, models = "people", (builtin.DETR,)


class Text(PrivacyDetector):
    """Lines of text that can be read."""

    name, models = "text", (builtin.RAPIDOCR,)
