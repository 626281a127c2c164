"""What reviewers decided. Each check stands alone: there is no score."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, get_args

from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.time import Interval

type Question = Literal[
    "task_fidelity", "critical_action_visible", "occlusion", "state_change", "bounds", "label_meaning", "sync"
]
type Grade = Literal["good", "minor", "bad", "unsure"]

GRADES: tuple[Grade, ...] = get_args(Grade.__value__)
RULE_VERSION = 1
QUESTIONS: dict[Question, str] = {
    "task_fidelity": "It does the task as stated, with the stated outcome.",
    "critical_action_visible": "The grasp, contact or input that matters is in the picture.",
    "occlusion": "Hands, objects and redaction leave it clear enough.",
    "state_change": "The change that it makes can be seen.",
    "bounds": "It starts and ends where the attempt does.",
    "label_meaning": "Each label says what happens, when it happens.",
    "sync": "Picture, signals and controls move together: mouse look above all.",
}


class Review(Record):
    of: Literal["episode", "label", "quarantine"]
    target: str  # an episode's id, a label's, or a held check's digest
    check: str
    value: str
    threshold: str | None = None  # the worst grade that passed at the time
    rule_version: int = RULE_VERSION
    population: str
    evidence: tuple[str, ...] = ()  # keys in the lake
    seen: str = ""  # a digest of what was judged, so that the review lapses when that changes
    interval: Interval | None = None
    disposition: Disposition
    by: str
    role: str
    why: str | None = None
    at: datetime
    footage: str | None = None  # the recording whose times `interval` counts
    overrules: str | None = None  # the id of the decision that this one sets aside. It then says nothing else

    @property
    def id(self) -> str:
        return digest_of(self.of, self.target, self.check, self.value, self.at)[:8]

    @property
    def subject(self) -> tuple[str, ...]:
        """What it is about. Decisions on one subject replace or contradict each other."""
        return (self.of, self.check, self.seen) if self.of == "episode" else (self.of, self.target)


class Verdict(StrEnum):
    """Annotation approval, from best to worst."""

    APPROVED = "approved"
    UNVERIFIED = "unverified"
    NEEDS_REVIEW = "needs_review"
    REJECTED = "rejected"

    @property
    def bars(self) -> bool:
        return self in (Verdict.NEEDS_REVIEW, Verdict.REJECTED)


class EpisodeReview(Record):
    verdict: Verdict = Verdict.UNVERIFIED
    reason: str | None = None
    grades: dict[Question, Grade] = {}  # the worst in force, of this very episode; a check that is absent is unverified
    seen: dict[Question, str] = {}  # what a review of each check would be about
