"""A release: what goes into it, what was written, what was proven, and who approved it."""

from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Literal

from pydantic import JsonValue

from egodata_assets.core.records.base import Origin, Record
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.privacy import Privacy
from egodata_assets.core.records.provenance import Provenance, ProvenanceKind
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Grant, Right, Rights, Use
from egodata_assets.core.records.state import Moment
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.timeline import Codec, Feature, Layout


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class Purpose(StrEnum):
    """The set of episodes that a release is."""

    MAIN = "main"
    RECOVERY = "recovery"
    EVALUATOR = "evaluator"
    DIAGNOSTIC = "diagnostic"


class SplitAssignments(Record):
    """Groups that got a split, by the digest of each key that holds them together."""

    version: str
    splits: dict[str, Split]
    by: str = ""  # the person who released a held-out group, which is the one thing that moves a link
    why: str | None = None
    at: datetime | None = None


class Copy(Record):
    captures: tuple[str, str]
    evidence: str


class EvaluationSet(Record):
    name: str
    release: str
    digest: str
    episodes: tuple[str, ...]
    build: str
    seed: int
    metric: str
    action: Feature | None
    rate_hz: Rate
    hold_out: tuple[str, ...]
    links: tuple[str, ...]  # digests of its members, and of all that they have under `hold_out`
    by: str
    at: datetime

    @cached_property
    def linked(self) -> frozenset[str]:
        return frozenset(self.links)


class PinnedCapture(Record):
    id: str
    public_id: str
    identity: str
    state: str  # this and the next two are keys in the lake
    view: str
    clips: dict[str, str]
    depths: dict[str, str] = {}
    sound: str | None
    annotations: str | None = None
    retargeting: str | None = None
    provenance: Provenance | None = None
    values: str  # a digest of its steps
    origins: dict[str, Origin]  # of its cameras and depth, by key
    split: Split | None  # this and the next are None if its episodes differ in that
    group: int | None
    disposition: Disposition
    repairs: tuple[str, ...]  # names of checks
    unverified: tuple[str, ...]
    settled: tuple[str, ...] = ()  # held it, until a reviewer let it pass
    pseudonyms: dict[str, str]
    grants: dict[Right, Grant]
    privacy: Privacy


class ReleasedEpisode(Record):
    id: str
    capture: str
    split: Split
    index: int  # in its split
    group: int = 0
    task: str
    later_tasks: dict[int, str] = {}  # where it changes, by frame
    outcome: Outcome
    first_step: int
    frames: int
    start_ns: int
    continues: str | None = None  # the part before it, of an episode too long for one
    bounds_from: str = "whole take"
    embodiment: str | None = None  # of whoever or whatever made it
    retargeted_to: str | None = None
    made_by: ProvenanceKind | None = None
    objects: tuple[str, ...] = ()
    terminal_state: str | None = None
    retries: str | None = None
    moments: tuple[Moment, ...] = ()
    review: Verdict = Verdict.UNVERIFIED

    @property
    def part_of(self) -> str:
        """The id of the episode that was too long for one. Empty for a whole one."""
        return self.id.rpartition(".part")[0]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys([self.task, *self.later_tasks.values()]))

    def task_at(self, frame: int) -> str:
        return self.later_tasks.get(max((first for first in self.later_tasks if first <= frame), default=-1), self.task)


class Excluded(Record):
    capture: str
    code: str
    reason: str
    episode: str | None = None
    checks: tuple[str, ...] = ()  # those that hold it


class Share(Record):
    """One part of a release's mixture."""

    embodiment: str | None
    retargeted_to: str | None
    made_by: ProvenanceKind | None
    action_origin: Origin | None
    episodes: int
    frames: int
    share: float  # of the frames


class Waiver(Record):
    """A person's word that a version may hold captures in which nothing looked for one kind, such as faces."""

    by: str
    why: str
    at: datetime


class Omission(Record):
    """Something that a release's sources had, and its exports have not."""

    name: str
    reason: str
    captures: int


class Plan(Record):
    program: str
    version: str
    digest: str
    formats: dict[str, int]  # with each one's version
    codec: Codec
    layout: Layout
    commands: tuple[str, ...]
    use: Use
    rights: Rights
    hold_out: tuple[str, ...]
    captures: tuple[PinnedCapture, ...]
    episodes: tuple[ReleasedEpisode, ...]
    excluded: tuple[Excluded, ...]
    notes: tuple[str, ...]
    split_by: Literal["capture", "episode"] = "capture"
    claim: str = ""  # what its splits bear out
    copies: tuple[Copy, ...] = ()
    purpose: Purpose = Purpose.MAIN
    labels: dict[Layer, int] = {}  # how many reach its episodes
    has_language: bool = False
    mixture: tuple[Share, ...] = ()
    guideline: Guideline | None = None
    waivers: dict[str, Waiver] = {}  # by kind
    omissions: tuple[Omission, ...] = ()  # in no delivery, since a file's name may be a person's

    @cached_property
    def pinned(self) -> dict[str, PinnedCapture]:
        return {capture.id: capture for capture in self.captures}

    def as_exported(self, episode: ReleasedEpisode) -> ReleasedEpisode:
        return episode.model_copy(update={"capture": self.pinned[episode.capture].public_id})

    def by_split(self) -> dict[Split, list[ReleasedEpisode]]:
        splits = {split: [episode for episode in self.episodes if episode.split is split] for split in Split}
        return {split: episodes for split, episodes in splits.items() if episodes}


class Export(Record):
    """What one format holds of a release."""

    title: str
    keys: tuple[str, ...]
    episodes: dict[Split, int]
    frames: dict[Split, int]


class Level(StrEnum):
    """Which part of a version number a change raises."""

    PATCH = "patch"
    MINOR = "minor"
    MAJOR = "major"


class Change(Record):
    level: Level
    what: str
    episodes: tuple[str, ...] = ()


class EarlierVersion(Record):
    version: str
    digest: str
    state: str
    episodes: int


class History(Record):
    versions: tuple[EarlierVersion, ...] = ()
    since: str | None = None  # the version before this one
    changes: tuple[Change, ...] = ()


class Contents(Record):
    plan: Plan
    spec: dict[str, JsonValue]  # the program, as it was
    written: dict[str, Export]
    leakage: tuple[Check, ...]
    history: History
    limitations: tuple[str, ...]

    @property
    def exports(self) -> dict[str, dict[Split, str]]:
        """Folders inside the release, by format."""
        return {name: {split: f"{name}/{split}" for split in each.episodes} for name, each in self.written.items()}


class Findings(Record):
    """The checks of one examination of a release's files."""

    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return bool(self.checks) and not any(check.holds for check in self.checks)

    @property
    def status(self) -> str:
        return "complete" if self.passed else "failed"


class Seal(Record):
    """Its payloads are a release's last files: its card, its proofs' results, its manifest and its checksums."""

    files: int


class Approval(Record):
    by: str
    at: datetime
    digest: str
    checksum_list_sha256: str
    release: str  # this and the next are keys in the lake
    evidence: tuple[str, ...]
    waived: tuple[str, ...] = ()  # privacy checks that could not run
    why: str | None = None


class Rejection(Record):
    by: str
    why: str
    at: datetime


class Pointer(Record):
    """A move of `latest`."""

    version: str
    by: str
    why: str
    at: datetime


class Delivery(Record):
    to: str
    is_public: bool
    is_verified: bool  # False while it is copied
    by: str
    at: datetime


class Recall(Record):
    by: str
    why: str
    at: datetime
    episodes: tuple[str, ...]


class Erased(Record):
    """All that is left of a release whose files were erased."""

    by: str
    why: str
    at: datetime
    digest: str
    episodes: tuple[str, ...]  # those of the erased captures
    other_episodes: tuple[str, ...]
