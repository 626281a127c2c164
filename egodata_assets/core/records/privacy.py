"""What detectors found, what people decided, and where that leaves a capture."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, get_args

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.time import Interval

type Kind = Literal["faces", "screens", "text", "people"]
type Area = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the upright picture
KINDS: tuple[Kind, ...] = get_args(Kind.__value__)
SPEECH, MARKS = "speech", "marks"  # the second is what people hid, muted or cut


class Model(Record):
    name: str
    sha256: str


class Detections(Record):
    """Of one kind in one stream. Boxes are in a payload, with a row for each on each frame."""

    kind: str
    model: Model
    looked_at: int  # frames that the detector saw whole
    boxes: int = 0
    intervals: tuple[tuple[Interval, float], ...] = ()  # with the confidence; of speech, on the master clock


class Miss(Record):
    """Something that a detector still found in a clip."""

    kind: str
    step: int
    area: Area
    confidence: float


class Recheck(Record):
    steps: int
    misses: tuple[Miss, ...]


class PrivacyDecision(Record):
    action: Literal["hide", "dismiss", "mute", "cut", "pass", "fail", "waive"]
    stream: str | None = None
    interval: Interval | None = None
    area: Area | None = None  # None is the whole picture
    kind: str | None = None  # of what is dismissed or waived; None dismisses all that detectors saw
    footage: str | None  # the recording that it is about
    clips: str | None = None  # of a review: a digest of the clips that were watched
    population: str | None = None  # of a review: what was watched, out of what
    watched: tuple[Interval, ...] = ()  # of a review that did not cover the whole take
    cuts: tuple[Interval, ...] = ()  # of a pass: what was cut, and so not shown
    overrules: tuple[str, ...] = ()  # of a pass: the ids of other people's fails that it lifts
    by: str
    why: str
    at: datetime

    @property
    def conceals(self) -> bool:
        return self.action in ("hide", "mute", "cut")


class Status(StrEnum):
    NOT_ASKED = "not_asked"
    REDACTED = "redacted"
    WAIVED = "waived"
    UNVERIFIED = "unverified"
    NEEDS_REVIEW = "needs_review"


class Privacy(Record):
    status: Status
    reason: str | None = None
    unverified: tuple[str, ...] = ()  # kinds that nothing looked for, and nobody waived
    waived: dict[str, str] = {}  # by whom
    models: dict[str, str] = {}  # each kind's digest, or nothing where there was no model
    reviews: tuple[str, ...] = ()  # the population of each that passed these clips
    clips: str | None = None
    decisions: int = 0  # how many people had made
    cuts: tuple[Interval, ...] = ()

    @property
    def blockers(self) -> tuple[str, ...]:
        return (self.reason,) if self.reason and self.status is Status.NEEDS_REVIEW else ()
