"""A release: what goes into it, what was written, and what was proven."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from operator import not_
from typing import Literal

from pydantic import Field, JsonValue

from egodata_assets.core.records.base import Origin, Record, is_unset
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.privacy import Privacy
from egodata_assets.core.records.provenance import Provenance, ProvenanceKind
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Grant, Right, Rights, Use
from egodata_assets.core.records.rows import Rows
from egodata_assets.core.records.search import SearchOrigin
from egodata_assets.core.records.state import Moment
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.timeline import Codec, Feature, Layout


class Split(StrEnum):
    """A part of a release: train, validation or test."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class Purpose(StrEnum):
    """The kind of episode set that a release is."""

    MAIN = "main"
    RECOVERY = "recovery"
    EVALUATOR = "evaluator"
    DIAGNOSTIC = "diagnostic"


class SplitAssignments(Record):
    """The splits given to groups, by the digest of each key that links a group."""

    version: str
    splits: dict[str, Split]
    by: str = ""  # who released a held-out group, which is the only way that a link changes split
    why: str | None = None
    at: datetime | None = None


class Copy(Record):
    """Two captures with the same footage, and the evidence for that."""

    captures: tuple[str, str]
    evidence: str


class EvaluationSet(Record):
    """A frozen set of episodes, with the protocol for evaluating a model on them."""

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


class PinnedCapture(Record):
    """A capture as a release used it, with the keys of the records that it was built from."""

    id: str
    public_id: str
    identity: str
    state: str  # a key in the lake, as are `view` and `clips`
    view: str
    clips: dict[str, str]
    depths: dict[str, str] = {}
    segmentations: dict[str, str] = Field({}, exclude_if=not_)  # so that other releases keep their digests
    sound: str | None
    annotations: str | None = None
    retargeting: str | None = None
    hands: str | None = None
    hands_from: tuple[str, ...] = ()  # the method of each source that was used
    provenance: Provenance | None = None
    values: str  # a digest of its steps
    origins: dict[str, Origin]  # of its cameras and depth, by key
    split: Split | None  # None, as is `group`, if its episodes differ in it
    group: int | None
    disposition: Disposition
    repairs: tuple[str, ...]  # names of checks
    unverified: tuple[str, ...]
    settled: tuple[str, ...] = ()  # checks that held it until a reviewer accepted it
    pseudonyms: dict[str, str]
    grants: dict[Right, Grant]
    privacy: Privacy


class ReleasedEpisode(Record):
    """An episode in a release, with its split and its span of the capture's grid."""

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
    continues: str | None = None  # the previous part, if a long episode was divided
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
        """Return the id of the long episode that this is a part of, or "" if it is whole."""
        return self.id.rpartition(".part")[0]

    @property
    def tasks(self) -> list[str]:
        """Return the episode's different tasks, in order."""
        return list(dict.fromkeys([self.task, *self.later_tasks.values()]))

    def task_at(self, frame: int) -> str:
        """Return the task in force at a frame."""
        return self.later_tasks.get(max((first for first in self.later_tasks if first <= frame), default=-1), self.task)


class ScoreReason(Record):
    """A measure that lowered an episode's score, and the moment to look at."""

    measure: str
    value: float
    at_s: float
    message: str


class Excluded(Record):
    """A capture or an episode that a release left out, and why."""

    capture: str
    code: str
    reason: str
    episode: str | None = None
    checks: tuple[str, ...] = ()  # those that hold it
    score: float | None = None  # and its reasons, if that is why it was left out
    reasons: tuple[ScoreReason, ...] | None = None
    unredacted: tuple[str, ...] | None = None  # the kinds that nothing looked for, if a waiver would let it in


class CompatibleGroup(Record):
    """Captures that can share an export, and what they have in common."""

    what: str
    captures: tuple[str, ...]


class Curation(Record):
    """The share of each task that a release kept in train, and what that came to."""

    keep: float
    version: int  # of the scoring
    episodes: int  # in train, before any was left out
    left_out: int
    kept_by_people: int  # outside the share, but approved or restored
    unscored: int
    alone_in_task: int = 0  # a task keeps at least one episode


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
    """A person's permission to release captures that were not searched for one kind, such as faces."""

    by: str
    why: str
    at: datetime


class Omission(Record):
    """Data that a release's sources have and its exports do not."""

    name: str
    reason: str
    captures: int


class Credit(Record):
    """A source dataset of a release. What it does not state is None."""

    dataset: str
    license: str | None
    robot_type: str | None
    episodes: int
    commit: str | None = Field(default=None, exclude_if=is_unset)  # on the Hugging Face Hub


class Plan(Record):
    """The complete definition of a release: its episodes, splits, layout and formats."""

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
    captures: Rows[PinnedCapture]
    episodes: Rows[ReleasedEpisode]
    excluded: Rows[Excluded]
    notes: tuple[str, ...]
    split_by: Literal["capture", "episode"] = "capture"
    claim: str = ""  # the claim that its splits support
    copies: tuple[Copy, ...] = ()
    purpose: Purpose = Purpose.MAIN
    labels: dict[Layer, int] = {}  # how many reach its episodes
    has_language: bool = False
    mixture: tuple[Share, ...] = ()
    guideline: Guideline | None = None
    waivers: dict[str, Waiver] = {}  # by kind
    credits: tuple[Credit, ...] = ()
    omissions: tuple[Omission, ...] = ()  # never delivered, since a file's name may identify a person
    curation: Curation | None = None
    search: SearchOrigin | None = None
    is_selection: bool = False  # a person named the episodes that it could take

    @property
    def pinned(self) -> Mapping[str, PinnedCapture]:
        """Return the captures by id."""
        return self.captures.by_id

    def as_exported(self, episode: ReleasedEpisode) -> ReleasedEpisode:
        """Return an episode with its capture's public id in place of the lake's."""
        return episode.model_copy(update={"capture": self.pinned[episode.capture].public_id})

    def by_split(self) -> dict[Split, Rows[ReleasedEpisode]]:
        """Return the episodes of each split that has any."""
        return {Split(split): episodes for split, episodes in self.episodes.grouped("split").items()}


class Export(Record):
    """The keys, episodes and frames that one format holds of a release."""

    title: str
    keys: tuple[str, ...]
    episodes: dict[Split, int]
    frames: dict[Split, int]


class Level(StrEnum):
    """The part of a version number that a change raises."""

    PATCH = "patch"
    MINOR = "minor"
    MAJOR = "major"


class Change(Record):
    """One difference between two versions."""

    level: Level
    what: str
    episodes: tuple[str, ...] = ()


class EarlierVersion(Record):
    """A summary of an earlier version of the same program."""

    version: str
    digest: str
    state: str
    episodes: int


class History(Record):
    """A release's earlier versions, and its changes since the last one."""

    versions: tuple[EarlierVersion, ...] = ()
    since: str | None = None  # the version before this one
    changes: tuple[Change, ...] = ()


class MaskedSteps(Record):
    """What a trainer that reads no masks would learn from in train, though it is not valid."""

    episodes: tuple[int, ...] = ()  # by index, those that have no valid action or no valid state
    cameras: tuple[str, ...] = ()  # that some other episode lacks
    steps: dict[str, int] = {}  # of the other episodes, for the action and the state


class Contents(Record):
    """The result of building a release: its plan, exports, leakage checks and history."""

    plan: Plan
    spec: dict[str, JsonValue]  # the program, as it was
    written: dict[str, Export]
    leakage: tuple[Check, ...]
    history: History
    limitations: tuple[str, ...]
    masked: MaskedSteps = MaskedSteps()

    @property
    def exports(self) -> dict[str, dict[Split, str]]:
        """Return the folders inside the release, by format and split."""
        return {name: {split: f"{name}/{split}" for split in export.episodes} for name, export in self.written.items()}


class Findings(Record):
    """The checks from one proof of a release's files."""

    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        """Return whether any check ran, and none holds the release."""
        return bool(self.checks) and not any(check.holds for check in self.checks)

    @property
    def status(self) -> str:
        """Return `complete` if the proof passed, or else `failed`."""
        return "complete" if self.passed else "failed"


class Seal(Record):
    """The last step of a release. Its payloads are the card, proof results, manifest and checksum list."""

    files: int
