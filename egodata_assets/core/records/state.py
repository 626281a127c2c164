"""A capture's current state: its verdict, and the records behind the verdict."""

from datetime import datetime
from typing import Literal

from egodata_assets.core.records.base import Origin, Record
from egodata_assets.core.records.checks import Check, Disposition, worst
from egodata_assets.core.records.hands import HandsInView
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.lags import VideoLag
from egodata_assets.core.records.manifest import Manifest, Outcome
from egodata_assets.core.records.privacy import Privacy
from egodata_assets.core.records.reviews import EpisodeReview, Verdict
from egodata_assets.core.records.rights import Eligibility, TieKind
from egodata_assets.core.records.streams import Unread
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import ClockMap, Layout

type Course = Literal["success", "recovered", "failure", "interrupted", "unknown"]
DROPPED = "dropped"  # in place of a check, as what left an episode out


class StreamSummary(Record):
    """The description of one stream that a capture's state keeps."""

    name: str
    kind: str
    samples: int
    rate_hz: float | None
    origin: Origin
    clock: str
    file: str
    columns: tuple[str, ...] = ()
    units: dict[str, str] = {}
    groups: dict[str, tuple[str, ...]] = {}
    frame: str | None = None
    width: int | None = None
    height: int | None = None
    sources: tuple[str, ...] = ()


class Unexported(Record):
    """A stream that was read and that the program does not export, or some of its columns."""

    name: str
    reason: str
    holds: str = "samples"  # as under `Unread`
    in_parquet: bool = False  # the Parquet export still includes it


class Moment(Record):
    """A failure onset, recovery or takeover within an episode."""

    kind: str  # failure_onset, recovery or takeover
    at_ns: int
    reason: str | None = None


class Episode(Record):
    """One attempt at a task, as a span of its capture."""

    id: str
    bounds: Interval
    first_step: int
    steps: int
    task: str | None
    later_tasks: dict[int, str] = {}  # where it changes, by step from the episode's first
    outcome: Outcome
    bounds_from: Literal["manifest", "labels", "engine events", "dataset", "whole take"] = "whole take"
    objects: tuple[str, ...] = ()
    terminal_state: str | None = None
    retries: str | None = None
    moments: tuple[Moment, ...] = ()
    course: Course = "unknown"  # of the whole attempt, even if privacy cuts left only a part
    review: EpisodeReview = EpisodeReview()
    trimmed_from: Interval | None = None  # its bounds before a trim
    is_restored: bool = False  # a person has said that it stays

    @property
    def step_range(self) -> range:
        """Return its steps on the export grid."""
        return range(self.first_step, self.first_step + self.steps)


class Dropped(Record):
    """An episode that a person left out, with who and why."""

    episode: Episode
    by: str
    why: str
    at: datetime
    is_of_earlier_upload: bool = False  # the dropped frames could be anywhere in this one

    @property
    def reason(self) -> str:
        """Return a sentence that says so."""
        what = "an episode of an earlier upload" if self.is_of_earlier_upload else "it"
        return f"{self.by} dropped {what}: {self.why.rstrip('.')}."


class LabelSummary(Record):
    """The counts and terms of a capture's labels, for the catalog."""

    labels: int = 0
    to_review: int = 0  # proposals, and labels that a guideline's change puts in doubt
    disputes: int = 0
    terms: tuple[tuple[Layer, str, int | None], ...] = ()  # each with the guideline version that it follows
    guideline: int = 0  # the latest version when it was judged, if it has any term
    models: dict[str, str] = {}  # as under `Privacy`
    stages: dict[str, tuple[str, ...]] = {}  # the subtasks of each episode that has any


class LeftOut(Record):
    """An episode that a fault, a privacy cut or a person keeps out of releases, and why."""

    episode: str
    reason: str
    check: str = "privacy"
    bounds: Interval | None = None


class CaptureState(Record):
    """The result of judging a capture: its checks, rights, privacy, episodes and records."""

    id: str
    revision: int
    identity: str
    amendments: int
    program: str
    program_digest: str
    pipeline_digest: str  # of the version of everything under `uses`
    uses: tuple[str, ...] = ()  # the stages, readers and analyzers that it went through
    settings_digest: str = ""  # of the keys of its program that those stages read
    models: dict[str, str] = {}  # by name, the hash of each that its `analyzers` need, or nothing if it was absent
    manifest: Manifest
    disposition: Disposition
    checks: tuple[Check, ...]
    eligibility: Eligibility
    privacy: Privacy
    public_id: str  # what exports call it
    streams: tuple[StreamSummary, ...]
    unread: tuple[Unread, ...] = ()
    unexported: tuple[Unexported, ...] = ()
    clocks: tuple[ClockMap, ...]
    video_lags: tuple[VideoLag, ...] = ()
    device: dict[str, str]
    is_imported: bool = False  # it is an episode of a robot dataset
    dataset_location: str | None = None  # from which that dataset was ingested
    embodiment: str | None = None
    duration_ns: int | None
    footage: str | None  # a digest of the main camera's file and the capture's place in it
    recordings: tuple[str, ...] = ()  # the hashes that a byte copy of any of its videos would share
    restricted: dict[TieKind, int] = {}  # how many marks and rejections people have made, if any of them holds
    episodes: tuple[Episode, ...]
    left_out: tuple[LeftOut, ...]
    dropped: tuple[Dropped, ...] = ()  # each is under `left_out` too
    edits: int = 0  # how many the verdict has seen
    attempts: int = 1  # as stated or cut, whatever became of them
    labelled: LabelSummary = LabelSummary()
    hands: tuple[HandsInView, ...] = ()  # of every attempt, whatever became of it
    layout: Layout | None
    is_av1: bool = False  # most of its clips are copies of AV1 packets. Any other clip is H.264.
    records: dict[str, str]  # keys in the lake
    arrived_at: datetime | None = None  # its latest upload
    at: datetime

    @property
    def reason(self) -> str | None:
        """Return why the capture is held and what to do, or None if it is not held."""
        check = worst(self.checks)
        return check.explanation if check and check.holds else None

    @property
    def blockers(self) -> tuple[str, ...]:
        """Return the rights and privacy problems that keep the capture out of releases, whatever its verdict."""
        return (*self.eligibility.blockers, *self.privacy.blockers)

    @property
    def is_recorded(self) -> bool:
        """Return whether the `recording` check does not hold the capture."""
        return not any(check.holds for check in self.checks if check.name == "recording")

    @property
    def is_uploaded(self) -> bool:
        """Return whether every listed file arrived intact."""
        return not any(check.holds for check in self.checks if check.name in ("expected_files", "checksums"))

    @property
    def annotation_approval(self) -> Verdict:
        """Return the worst review verdict of its episodes."""
        verdicts = [episode.review.verdict for episode in self.episodes]
        return max(verdicts, key=list(Verdict).index, default=Verdict.UNVERIFIED)

    @property
    def all_models(self) -> dict[str, str]:
        """Return the hash of every model that it used or lacked."""
        return self.privacy.models | self.labelled.models | self.models

    def same_as(self, other: "CaptureState") -> bool:
        """Return whether two states are equal apart from when they were written."""
        return self.model_dump(mode="json", exclude={"at"}) == other.model_dump(mode="json", exclude={"at"})
