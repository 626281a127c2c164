"""What privacy detectors found, what people decided, and a capture's resulting privacy status."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, get_args

from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.core.records.time import Interval

type Kind = Literal["faces", "screens", "text", "people"]
type Area = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the upright picture
KINDS: tuple[Kind, ...] = get_args(Kind.__value__)
SPEECH, MARKS = "speech", "marks"  # marks are what people hid, muted or cut
FINDINGS = "findings:"  # begins the name of a detector's record in a capture's state


class Model(Record):
    """A detector's model, identified by name and hash."""

    name: str
    sha256: str


class Detections(Record):
    """The detections of one kind in one stream. A payload has a row for each box on each frame."""

    kind: str
    model: Model
    looked_at: int  # frames on which the detector searched the whole picture
    boxes: int = 0
    intervals: tuple[tuple[Interval, float], ...] = ()  # with the confidence; of speech, on the master clock


class Miss(Record):
    """A detection in a clip that was already redacted."""

    kind: str
    step: int
    area: Area
    confidence: float


class Recheck(Record):
    """The result of running the detectors on sampled steps of a redacted clip."""

    steps: int
    misses: tuple[Miss, ...]


class PrivacyDecision(Record):
    """A person's mark, dismissal, waiver or review of a capture's privacy, or the taking back of one."""

    action: Literal["hide", "dismiss", "mute", "cut", "pass", "fail", "waive", "take_back"]
    stream: str | None = None
    interval: Interval | None = None
    area: Area | None = None  # None is the whole picture
    kind: str | None = None  # of what is dismissed or waived; None dismisses all that detectors saw
    footage: str | None  # the recording that it is about
    clips: str | None = None  # of a review: a digest of the clips that were watched
    population: str | None = None  # of a review: what was watched, out of what
    watched: tuple[Interval, ...] = ()  # of a review that did not cover the whole take
    cuts: tuple[Interval, ...] = ()  # of a pass: what was cut, and so not shown
    overrules: tuple[str, ...] = ()  # the ids of what is taken back, or of other people's fails that a pass lifts
    by: str
    why: str
    at: datetime

    @property
    def id(self) -> str:
        """Return the short id by which messages and later decisions refer to this one."""
        return digest_of(self.action, self.at)[:8]

    @property
    def conceals(self) -> bool:
        """Return whether the decision hides, mutes or cuts something."""
        return self.action in ("hide", "mute", "cut")


class Status(StrEnum):
    """The privacy status of a capture."""

    NOT_ASKED = "not_asked"
    REDACTED = "redacted"
    WAIVED = "waived"
    UNVERIFIED = "unverified"
    NEEDS_REVIEW = "needs_review"


class Privacy(Record):
    """A capture's privacy status, with the models, waivers and reviews behind it."""

    status: Status
    reason: str | None = None
    unverified: tuple[str, ...] = ()  # kinds that nothing looked for, and nobody waived
    waived: dict[str, str] = {}  # who waived each kind
    models: dict[str, str] = {}  # each kind's digest, or nothing where there was no model
    reviews: tuple[str, ...] = ()  # the population of each that passed these clips
    clips: str | None = None
    decisions: int = 0  # how many decisions had been recorded
    cuts: tuple[Interval, ...] = ()

    @property
    def blockers(self) -> tuple[str, ...]:
        """Return the reason that keeps the capture out of releases, if it needs a review."""
        return (self.reason,) if self.reason and self.status is Status.NEEDS_REVIEW else ()


def findings_key(stream: str, kind: str) -> str:
    """Return the name under which a capture's state lists one detector's record."""
    return f"{FINDINGS}{kind}:{stream}"
