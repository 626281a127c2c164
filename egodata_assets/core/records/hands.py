"""Both hands of a take on its export grid, and how much of each episode shows them."""

from enum import StrEnum

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.timeline import Feature

CONFIDENCE, SOURCE = "hands.confidence", "hands.source"
PIXELS, JOINTS, WRIST = "pixels", "joints", "wrist"


def hand_key(side: str, part: str) -> str:
    """Return the export key of one hand's `pixels`, `joints` or `wrist`."""
    return f"observation.hands.{side}.{part}"


def is_hand_key(key: str) -> bool:
    """Return whether an export key is one of those that a program's `hands` adds."""
    return key.startswith(("observation.hands.", "hands."))


class HandSource(StrEnum):
    """Where a hand's points come from."""

    ESTIMATOR = "estimator"
    TABLE = "table"
    DEVICE = "device"
    LABELS = "labels"

    @property
    def code(self) -> int:
        """Return its number in the feature `hands.source`, where 0 is no hand."""
        return list(HandSource).index(self) + 1


class Hands(Record):
    """A take's hands. Its table is laid out like a view's, with these features."""

    camera: str  # its key in an export
    features: dict[str, Feature]
    methods: dict[HandSource, str]  # of the sources that were used, the best first
    streams: tuple[str, ...] = ()  # that were used
    passed_over: tuple[str, ...] = ()  # the sources and labels that could not be used, each with why
    faults: tuple[str, ...] = ()  # in an imported table
    content_digest: str


class HandsInView(Record):
    """How many steps of one episode show a hand."""

    episode: str
    source: str
    steps: int  # on which hands were looked for. Hidden steps are not among them.
    either: int
    left: int
    right: int
