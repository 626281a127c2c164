"""Joins a run's trials and training episodes with what the lake knows about them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from egodata_assets.capture.annotations.builder import Annotations
from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.feedback import TrainingRun, Trial
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.release import EvaluationSet, PinnedCapture, Plan, ReleasedEpisode, Split
from egodata_assets.core.records.time import NS_PER_S, Interval
from egodata_assets.core.records.timeline import Clip
from egodata_assets.release import versions
from egodata_assets.release.splits.evaluation import evaluation_sets
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports.coverage import Conditions, conditions_of
from egodata_assets.reports.feedback.suspects import Study, TrialResult

_NON_CONDITION_KEYS = ("id", "program", "session", "attempt", "outcome", "stop_reason", "rights_expire", "master")


def plan_of(lake: Lake, name: ReleaseName) -> Plan | None:
    """Return a release's plan, or None if the release was erased."""
    return None if lake.store.entry(name.erasure) else versions.load(lake, name).record.result.plan


def trained_on(run: TrainingRun, plan: Plan) -> list[ReleasedEpisode]:
    """Return the episodes that a run trained on, or the train split if it does not say."""
    used = set(run.episodes or ())
    return [
        episode
        for episode in plan.episodes
        if (episode.split is Split.TRAIN if run.episodes is None else episode.id in used)
    ]


def guideline_versions(lake: Lake, plan: Plan, episode: ReleasedEpisode) -> set[int]:
    """Return the guideline versions that an episode's labels follow."""
    if not plan.labels or not (location := plan.pinned[episode.capture].annotations):
        return set()
    end_ns = episode.start_ns + int(episode.frames * NS_PER_S / plan.layout.rate_hz)
    bounds = Interval(start_ns=episode.start_ns, end_ns=end_ns)
    labels = (label.label for label in lake.pinned(location, Annotations).result.labels if label.is_usable)
    return {label.guideline for label in labels if label.guideline and is_within(label, bounds)}


@dataclass(frozen=True)
class Training:
    """A training run, with its release, its frozen set and the conditions of its data."""

    lake: Lake
    run: TrainingRun
    catalog: pl.DataFrame

    @cached_property
    def plan(self) -> Plan | None:
        """Return the plan of the run's release, or None if that was erased."""
        return plan_of(self.lake, ReleaseName(self.run.program, self.run.version))

    @cached_property
    def frozen(self) -> EvaluationSet | None:
        """Return the frozen set that the run was evaluated on, if any."""
        return next((frozen for frozen in evaluation_sets(self.lake) if frozen.name == self.run.evaluation), None)

    @cached_property
    def episodes(self) -> list[ReleasedEpisode]:
        """Return the episodes that the run trained on."""
        return trained_on(self.run, self.plan) if self.plan else []

    @cached_property
    def study(self) -> Study:
        """Return the study of the trials whose outcome is known."""
        trials = [
            TrialResult(not trial.is_success, self._trial_conditions(trial), trial.failure, trial.episode)
            for trial in self.run.trials
            if trial.is_known
        ]
        if not (plan := self.plan):
            return Study(trials, [])
        treatments = self.lake.map(partial(self._treatments, plan), self.episodes)
        pairs = zip(self.episodes, treatments, strict=True)
        return Study(trials, [{**self._episode_conditions(episode), **own} for episode, own in pairs])

    def captures_by_device(self) -> Iterator[tuple[str, PinnedCapture]]:
        """Yield (device, capture) for each training capture that states its device."""
        for capture in dict.fromkeys(episode.capture for episode in self.episodes):
            if self.plan and (device := self._keys.get(capture, {}).get("device")):
                yield device, self.plan.pinned[capture]

    def notes(self) -> Iterator[str]:
        """Yield caveats on what the run's findings can show."""
        run, release = self.run, f"{self.run.program}@{self.run.version}"
        if not self.plan:
            yield f"{release} was erased, so its training data is not tested, only the conditions of the trials."
        elif self.lake.store.entry(ReleaseName(run.program, run.version).recall_pointer):
            yield f"{release} was recalled. Train on a later version."
        if self.plan and run.episodes is None:
            yield "The run did not say which episodes it used. Its release's train split is assumed."
        if unknown := sum(not trial.is_known for trial in run.trials):
            yield f"Left out because the outcome is unknown: {counted(unknown, 'trial')}."
        if run.leaked:
            yield f"It trained on {counted(len(run.leaked), 'test episode')}, so its results may be too good."
        if any(trial.episode for trial in run.trials) and not self._evaluation_episodes:
            yield "The frozen set's release was erased, so its episodes' conditions are not known."
        stated = {key for trial in self.study.trials for key in trial.conditions}
        if self.plan and (unmatched := sorted(key for key in stated if self.study.trained(key, ()) is None)):
            yield f"No training episode states {', '.join(unmatched)}. `egodata amend` can add that."
        for key in sorted(stated):
            values = [value for trial in self.study.trials for value in trial.conditions.get(key, ())]
            if self.study.trained(key, values) == 0:
                yield f"No training episode has the {key} of any trial, so {key} cannot link trials to data."
        if not stated:
            yield "The trials state no conditions, so nothing ties them to data. Give each its task, at least."

    @cached_property
    def _keys(self) -> dict[str, dict[str, str]]:
        """Return each capture's current manifest keys, since an amendment corrects the past too."""
        return {capture: json.loads(keys) for capture, keys in self.catalog.select("id", "keys").iter_rows()}

    def _episode_conditions(self, episode: ReleasedEpisode) -> Conditions:
        keys = {
            key: value for key, value in self._keys.get(episode.capture, {}).items() if key not in _NON_CONDITION_KEYS
        }
        tasks = tuple(task for task in episode.tasks if task != NO_TASK)
        return {**conditions_of(keys, {"objects": episode.objects}), "task": tasks}

    def _treatments(self, plan: Plan, episode: ReleasedEpisode) -> Conditions:
        capture = plan.pinned[episode.capture]
        clips = () if capture.privacy.status is Status.NOT_ASKED else capture.clips.values()
        return {
            "guideline": tuple(map(str, guideline_versions(self.lake, plan, episode))),
            "repair": capture.repairs,
            "retargeting": (episode.retargeted_to,) if episode.retargeted_to else (),
            "redaction": ("applied",) * any(self.lake.pinned(clip, Clip).result.redacted_frames for clip in clips),
            "provenance": (str(episode.made_by),) if episode.made_by else (),
        }

    @cached_property
    def _evaluation_episodes(self) -> dict[str, ReleasedEpisode]:
        plan = self.frozen and plan_of(self.lake, ReleaseName.parse(self.frozen.release))
        return {episode.id: episode for episode in plan.episodes} if plan else {}

    @cached_property
    def _real_values(self) -> dict[str, str]:
        """Map pseudonyms to real values, since an export names devices and places only by pseudonym."""
        return {
            pseudonym: value
            for capture in (self.plan.captures if self.plan else ())
            for key, pseudonym in capture.pseudonyms.items()
            if (value := self._keys.get(capture.id, {}).get(key))
        }

    def _trial_conditions(self, trial: Trial) -> Conditions:
        episode = self._evaluation_episodes.get(trial.episode or "")
        conditions: dict[str, tuple[str, ...]] = {
            key: (self._real_values.get(value, value),) for key, value in trial.conditions.items()
        }
        if objects := trial.conditions.get("objects"):
            conditions["objects"] = tuple(filter(None, map(str.strip, re.split("[,;]", objects))))
        return {**(self._episode_conditions(episode) if episode else {}), **conditions}
