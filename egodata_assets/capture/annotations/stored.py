"""Loads the annotations that a verdict was made with."""

from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.labels import ANNOTATIONS as ANNOTATIONS
from egodata_assets.core.records.labels import Dispute, LabelWithStatus
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.state import CaptureState


class Camera(Record):
    """An exported camera, and how it is framed."""

    key: str  # in an export
    framing: Framing


class Annotations(Record):
    """A capture's labels with their statuses, its open disputes and its reviews."""

    labels: tuple[LabelWithStatus, ...] = ()
    disputes: tuple[Dispute, ...] = ()  # that nobody has settled
    reviews: tuple[Review, ...] = ()  # in force
    cameras: dict[str, Camera] = {}  # by stream


def annotations_of(lake: Lake, state: CaptureState) -> Annotations:
    """Load the annotations that a state refers to, or return empty ones."""
    location = state.records.get(ANNOTATIONS)
    return lake.pinned(location, Annotations).result if location else Annotations()
