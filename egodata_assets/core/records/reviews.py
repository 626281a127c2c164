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
TAKEN_BACK = "taken back"  # the value of a review that undoes the one that it overrules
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
    """One reviewer's decision on an episode, a label or a held check."""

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
    footage: str | None = None  # the recording that `interval` refers to
    overrules: str | None = None  # the id of a decision that this only sets aside

    @property
    def id(self) -> str:
        """Return a short id, by which a later decision can overrule this one."""
        return digest_of(self.of, self.target, self.check, self.value, self.at)[:8]

    @property
    def subject(self) -> tuple[str, ...]:
        """Return what the decision is about. Decisions on one subject replace or contradict each other."""
        return (self.of, self.check, self.seen) if self.of == "episode" else (self.of, self.target)


class RequestedEpisode(Record):
    """The frames that somebody wants reviewed."""

    capture: str
    footage: str | None
    start_ns: int
    end_ns: int


class RequestEntry(Record):
    """An entry in the log of requests for review: a new request, or what became of some episodes of one."""

    action: Literal["send", "answer", "take_back", "reopen"]
    episodes: tuple[RequestedEpisode, ...]
    request: int | None = None  # the number of the entry that sent them
    grades: tuple[str, ...] = ()  # of an answer: the ids of its reviews
    by: str
    why: str | None = None
    at: datetime


class Verdict(StrEnum):
    """The result of reviewing an episode, from best to worst."""

    APPROVED = "approved"
    UNVERIFIED = "unverified"
    NEEDS_REVIEW = "needs_review"
    REJECTED = "rejected"

    @property
    def bars(self) -> bool:
        """Return whether the verdict keeps an episode out of releases."""
        return self in (Verdict.NEEDS_REVIEW, Verdict.REJECTED)


class EpisodeReview(Record):
    """An episode's verdict, and the grades behind it."""

    verdict: Verdict = Verdict.UNVERIFIED
    reason: str | None = None
    grades: dict[Question, Grade] = {}  # the worst grade in force for each check; an absent one is unverified
    seen: dict[Question, str] = {}  # a digest of what each check would judge
