"""Counts what the buyer's report says of a release, in one pass over the records that the release pinned."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from itertools import batched
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import ConfigDict

from egodata_assets.capture import ledger
from egodata_assets.capture.hands.features import IN_VIEW, LOOKED, STEPS
from egodata_assets.core import progress
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Origin, Record
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.hands import Hands
from egodata_assets.core.records.labels import SUBTASK, LabelWithStatus, ReviewStatus
from egodata_assets.core.records.release import PinnedCapture, Plan, ReleasedEpisode
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation.rig_lags import CaptureLags, pool_lags
from egodata_assets.release.labels import CaptureLabels

_CAPTURES_AT_A_TIME = 100


class _Signed(Record):
    model_config = ConfigDict(extra="ignore")

    by: str = ""


@dataclass
class HandCounts:
    """The released frames on which hands were looked for, and those that show them."""

    looked: int = 0
    either: int = 0
    both: int = 0
    left: int = 0
    right: int = 0
    sources: set[str] = field(default_factory=set)


@dataclass
class LabelCounts:
    """The labels that reach a release's episodes."""

    episodes: int = 0  # that have any
    episodes_with_steps: int = 0
    frames_in_steps: int = 0
    by_origin: Counter[Origin] = field(default_factory=Counter)
    accepted: int = 0


@dataclass
class SyncMeasures:
    """Each capture's worst measurement of each kind. A capture without one has no entry."""

    with_several_streams: int = 0
    residuals_s: list[float] = field(default_factory=list)
    latencies_s: list[float] = field(default_factory=list)
    lags: list[CaptureLags] = field(default_factory=list)

    def lags_s(self, *, of_cameras: bool) -> tuple[list[float], int]:
        """Return each capture's worst video lag, and how many captures could have one.

        A rig's pooled lag is more precise than one capture's, and is what the card states, so it is used if known.
        """
        worst_s: dict[str, list[float]] = defaultdict(list)
        pooled = {
            (capture, rig.lag.camera, rig.lag.reference): rig.lag
            for rig in pool_lags(self.lags)
            for capture in rig.captures
            if rig.lag.lag_s is not None
        }
        for member in self.lags:
            for own in (lag for lag in member.lags if lag.is_of_cameras is of_cameras):
                lag_s = pooled.get((member.capture, own.camera, own.reference), own).lag_s
                worst_s[member.capture] += [] if lag_s is None else [lag_s]
        return [max(values, key=abs) for values in worst_s.values() if values], len(worst_s)


@dataclass
class Survey:
    """What a release's captures hold, beyond what its plan says."""

    hands: HandCounts = field(default_factory=HandCounts)
    labels: LabelCounts = field(default_factory=LabelCounts)
    sync: SyncMeasures = field(default_factory=SyncMeasures)
    checks: dict[Family, Counter[Disposition]] = field(default_factory=lambda: defaultdict(Counter))
    trimmed: int = 0  # episodes
    cut_for_privacy: int = 0  # captures
    showable: set[str] = field(default_factory=set)  # the captures whose frames the page may have
    people: set[str] = field(default_factory=set)  # who labelled, reviewed or decided anything

    @classmethod
    def of(cls, lake: Lake, plan: Plan) -> Self:
        """Read each capture of a release once."""
        survey, episodes = cls(people={waiver.by for waiver in plan.waivers.values()}), defaultdict(list)
        for episode in plan.episodes:
            episodes[episode.capture].append(episode)

        def survey_one(capture: PinnedCapture) -> "Survey":
            (part := cls())._add(lake, capture, episodes[capture.id])
            return part

        with progress.task("Writing the report", len(plan.captures)) as advance:
            for captures in batched(plan.captures, _CAPTURES_AT_A_TIME):
                for part in lake.map(survey_one, captures):
                    _add_counts(survey, part)
                advance(len(captures))
        return survey

    def _add(self, lake: Lake, capture: PinnedCapture, episodes: Sequence[ReleasedEpisode]) -> None:
        state, released = lake.require(capture.state, CaptureState), {item.part_of or item.id for item in episodes}
        for check in state.checks:
            self.checks[check.family][check.disposition] += 1
        self.trimmed += sum(bool(episode.trimmed_from) for episode in state.episodes if episode.id in released)
        self.cut_for_privacy += bool(capture.privacy.cuts)
        if Right.DELIVER in state.eligibility.held and not (capture.privacy.unverified or capture.privacy.waived):
            self.showable.add(capture.id)
        logs = {
            ledger.amendments(state.id): state.amendments,
            ledger.edits(state.id): state.edits,
            ledger.privacy_decisions(state.id): state.privacy.decisions,
        }
        self.people.update(entry.by for log, size in logs.items() if size for entry in lake.history(log, _Signed))
        self._add_sync(state)
        if capture.hands:
            self._add_hands(lake, capture.hands, episodes)
        if capture.annotations:
            self._add_labels(CaptureLabels.of(lake, capture), episodes)

    def _add_sync(self, state: CaptureState) -> None:
        sync = self.sync
        from_files = {
            stream.name for stream in state.streams if stream.samples and stream.origin is not Origin.ESTIMATE
        }
        sync.with_several_streams += len(from_files) > 1
        sync.lags += [CaptureLags.of(state)] * bool(state.video_lags)
        for measures, values in (
            (sync.residuals_s, [clock.residual_p95_s for clock in state.clocks]),
            (sync.latencies_s, [clock.latency_s for clock in state.clocks]),
        ):
            if measured := [value for value in values if value is not None]:
                measures.append(max(measured, key=abs))

    def _add_hands(self, lake: Lake, location: str, episodes: Sequence[ReleasedEpisode]) -> None:
        record, counts = lake.pinned(location, Hands), self.hands
        table = pl.read_parquet(lake.payload(record, STEPS), columns=[LOOKED, IN_VIEW], glob=False)
        lake.forget(record)
        counts.sources.update(record.result.methods)
        for episode in episodes:
            seen = table.slice(episode.first_step, episode.frames).filter(LOOKED)[IN_VIEW].to_numpy().reshape(-1, 2)
            counts.looked += len(seen)
            counts.either += int(seen.any(axis=1).sum())
            counts.both += int(seen.all(axis=1).sum())
            counts.left += int(seen[:, 0].sum())
            counts.right += int(seen[:, 1].sum())

    def _add_labels(self, labels: CaptureLabels, episodes: Sequence[ReleasedEpisode]) -> None:
        counts, annotations = self.labels, labels.annotations
        self.people.update(entry.label.annotator for entry in annotations.labels if entry.label.annotator)
        self.people.update(review.by for review in annotations.reviews)
        distinct: dict[str, LabelWithStatus] = {}
        for episode in episodes:
            entries, in_a_step = [e for e in labels.within(episode) if e.is_usable], np.zeros(episode.frames, bool)
            for frames in (labels.frames(entry.label, episode) for entry in entries if entry.label.kind == SUBTASK):
                in_a_step[frames.start : frames.stop] = True
            counts.episodes += bool(entries)
            counts.episodes_with_steps += bool(in_a_step.any())
            counts.frames_in_steps += int(in_a_step.sum())
            distinct |= {entry.label.id: entry for entry in entries}
        counts.by_origin.update(entry.label.origin for entry in distinct.values())
        counts.accepted += sum(entry.status is ReviewStatus.ACCEPTED for entry in distinct.values())


def _add_counts(total: Any, part: Any) -> None:
    """Add each field of a survey, or of one of its groups of counts, to the same field of another."""
    for name, value in vars(part).items():
        if is_dataclass(value):
            _add_counts(getattr(total, name), value)
        elif isinstance(value, set | Counter):
            getattr(total, name).update(value)
        elif isinstance(value, dict):
            for key, counts in value.items():
                getattr(total, name)[key].update(counts)
        else:
            vars(total)[name] += value
