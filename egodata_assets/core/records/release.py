"""A release: what goes into it, what was written, what was proven, and who approved it."""

from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Literal

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.privacy import Privacy
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Grant, Right, Rights, Use
from egodata_assets.core.records.state import Moment
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.timeline import Feature, Layout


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
    sound: str | None
    annotations: str | None = None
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
    embodiment: str | None = None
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


class Plan(Record):
    program: str
    version: str
    digest: str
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
    guideline: Guideline | None = None

    @cached_property
    def pinned(self) -> dict[str, PinnedCapture]:
        return {capture.id: capture for capture in self.captures}

    def as_exported(self, episode: ReleasedEpisode) -> ReleasedEpisode:
        return episode.model_copy(update={"capture": self.pinned[episode.capture].public_id})

    def by_split(self) -> dict[Split, list[ReleasedEpisode]]:
        splits = {split: [episode for episode in self.episodes if episode.split is split] for split in Split}
        return {split: episodes for split, episodes in splits.items() if episodes}


class Contents(Record):
    plan: Plan
    exports: dict[str, dict[Split, str]]  # folders inside the release, by format
    leakage: tuple[Check, ...]


class Findings(Record):
    """The checks of one examination of a release's files."""

    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.disposition is Disposition.ACCEPT for check in self.checks)

    @property
    def status(self) -> str:
        return "complete" if self.passed else "failed"


class Approval(Record):
    by: str
    at: datetime
    digest: str
    checksum_list_sha256: str
    release: str  # this and the next are keys in the lake
    evidence: tuple[str, ...]
    waived: tuple[str, ...] = ()  # privacy checks that could not run
    why: str | None = None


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
