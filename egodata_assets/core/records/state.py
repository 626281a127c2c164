"""What is current for a capture: its verdict, and the records that the verdict rests on."""

from datetime import datetime

from egodata_assets.core.records.base import Origin, Record
from egodata_assets.core.records.checks import Check, Disposition, worst
from egodata_assets.core.records.manifest import Manifest, Outcome
from egodata_assets.core.records.privacy import Privacy
from egodata_assets.core.records.rights import Eligibility
from egodata_assets.core.records.time import Interval
from egodata_assets.core.records.timeline import ClockMap, Layout


class StreamSummary(Record):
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


class Episode(Record):
    id: str
    bounds: Interval
    first_step: int
    steps: int
    task: str | None
    later_tasks: dict[int, str] = {}  # where it changes, by step from the episode's first
    outcome: Outcome


class LeftOut(Record):
    episode: str
    reason: str


class CaptureState(Record):
    id: str
    revision: int
    identity: str
    amendments: int
    program: str
    program_digest: str
    pipeline_digest: str
    manifest: Manifest
    disposition: Disposition
    checks: tuple[Check, ...]
    eligibility: Eligibility
    privacy: Privacy
    public_id: str  # what exports call it
    streams: tuple[StreamSummary, ...]
    clocks: tuple[ClockMap, ...]
    device: dict[str, str]
    duration_ns: int | None
    footage: str | None  # a digest of the main camera's file and the capture's place in it
    episodes: tuple[Episode, ...]
    left_out: tuple[LeftOut, ...]
    layout: Layout | None
    records: dict[str, str]  # keys in the lake
    at: datetime

    @property
    def reason(self) -> str | None:
        """Why the capture is held, and what to do."""
        check = worst(self.checks)
        return check.explanation if check and check.holds else None

    @property
    def blockers(self) -> tuple[str, ...]:
        """What keeps it out of its program's releases, its verdict aside."""
        return (*self.eligibility.blockers, *self.privacy.blockers)

    def same_as(self, other: "CaptureState") -> bool:
        return self.model_dump(mode="json", exclude={"at"}) == other.model_dump(mode="json", exclude={"at"})
