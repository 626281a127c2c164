"""A run's trials and training episodes, with all that the lake knows of each."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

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
from egodata_assets.reports.feedback.suspects import Study, Tried

_NO_CONDITIONS = ("id", "program", "session", "attempt", "outcome", "stop_reason", "rights_expire", "master")


def plan_of(lake: Lake, name: ReleaseName) -> Plan | None:
    """None once it is erased."""
    return None if lake.store.entry(name.erasure) else versions.load(lake, name).record.result.plan


def trained_on(run: TrainingRun, plan: Plan) -> list[ReleasedEpisode]:
    """The train split stands in where the run does not say."""
    used = set(run.episodes or ())
    return [each for each in plan.episodes if (each.split is Split.TRAIN if run.episodes is None else each.id in used)]


def guideline_versions(lake: Lake, plan: Plan, episode: ReleasedEpisode) -> set[int]:
    """That its labels follow."""
    if not plan.labels or not (location := plan.pinned[episode.capture].annotations):
        return set()
    end_ns = episode.start_ns + int(episode.frames * NS_PER_S / plan.layout.rate_hz)
    bounds = Interval(start_ns=episode.start_ns, end_ns=end_ns)
    labels = (each.label for each in lake.pinned(location, Annotations).result.labels if each.is_usable)
    return {each.guideline for each in labels if each.guideline and is_within(each, bounds)}


@dataclass(frozen=True)
class Training:
    lake: Lake
    run: TrainingRun
    catalog: pl.DataFrame

    @cached_property
    def plan(self) -> Plan | None:
        return plan_of(self.lake, ReleaseName(self.run.program, self.run.version))

    @cached_property
    def frozen(self) -> EvaluationSet | None:
        return next((each for each in evaluation_sets(self.lake) if each.name == self.run.evaluation), None)

    @cached_property
    def episodes(self) -> list[ReleasedEpisode]:
        return trained_on(self.run, self.plan) if self.plan else []

    @cached_property
    def study(self) -> Study:
        trials = [
            Tried(not each.is_success, self._tried(each), each.failure, each.episode)
            for each in self.run.trials
            if each.is_known
        ]
        plan = self.plan
        return Study(trials, [{**self._stated(e), **self._treated(plan, e)} for e in self.episodes] if plan else [])

    def captures_by_device(self) -> Iterator[tuple[str, PinnedCapture]]:
        for capture in dict.fromkeys(each.capture for each in self.episodes):
            if self.plan and (device := self._keys.get(capture, {}).get("device")):
                yield device, self.plan.pinned[capture]

    def notes(self) -> Iterator[str]:
        run, release = self.run, f"{self.run.program}@{self.run.version}"
        if not self.plan:
            yield f"{release} was erased, so only what the trials state is tested, and no training data."
        elif self.lake.store.entry(ReleaseName(run.program, run.version).recall_pointer):
            yield f"{release} was recalled. Train on a later version."
        if self.plan and run.episodes is None:
            yield "The run did not say which episodes it used. Its release's train split stands in for them."
        if unknown := sum(not each.is_known for each in run.trials):
            yield f"Left out, as nobody knows the outcome: {counted(unknown, 'trial')}."
        if run.leaked:
            yield f"It trained on {counted(len(run.leaked), 'test episode')}, so its trials may flatter it."
        if any(each.episode for each in run.trials) and not self._evaluated:
            yield "The frozen set's release was erased, so its episodes' conditions are not known."
        stated = {key for each in self.study.trials for key in each.conditions}
        if self.plan and (unmatched := sorted(key for key in stated if self.study.trained(key, ()) is None)):
            yield f"No training episode states {', '.join(unmatched)}. `egodata amend` can add that."
        for key in sorted(stated):
            values = [value for each in self.study.trials for value in each.conditions.get(key, ())]
            if self.study.trained(key, values) == 0:
                yield f"No training episode has the {key} of any trial, so that ties no trial to data."
        if not stated:
            yield "The trials state no conditions, so nothing ties them to data. Give each its task, at least."

    @cached_property
    def _keys(self) -> dict[str, dict[str, str]]:
        """As they are now: an amendment corrects what was always so."""
        return {capture: json.loads(keys) for capture, keys in self.catalog.select("id", "keys").iter_rows()}

    def _stated(self, episode: ReleasedEpisode) -> Conditions:
        keys = {key: value for key, value in self._keys.get(episode.capture, {}).items() if key not in _NO_CONDITIONS}
        row = dict.fromkeys(("stages", "failure_modes", "recoveries", "task", "outcome"), ())
        tasks = tuple(each for each in episode.tasks if each != NO_TASK)
        return {**conditions_of(keys, row | {"objects": episode.objects}), "task": tasks}

    def _treated(self, plan: Plan, episode: ReleasedEpisode) -> Conditions:
        capture = plan.pinned[episode.capture]
        clips = () if capture.privacy.status is Status.NOT_ASKED else capture.clips.values()
        return {
            "guideline": tuple(map(str, guideline_versions(self.lake, plan, episode))),
            "repair": capture.repairs,
            "retargeting": (episode.retargeted_to,) if episode.retargeted_to else (),
            "redaction": ("applied",) * any(self.lake.pinned(each, Clip).result.redacted_frames for each in clips),
            "provenance": (str(episode.made_by),) if episode.made_by else (),
        }

    @cached_property
    def _evaluated(self) -> dict[str, ReleasedEpisode]:
        plan = self.frozen and plan_of(self.lake, ReleaseName.parse(self.frozen.release))
        return {each.id: each for each in plan.episodes} if plan else {}

    @cached_property
    def _behind(self) -> dict[str, str]:
        """Whoever trains on an export knows devices and places by their pseudonyms alone."""
        return {
            pseudonym: value
            for capture in (self.plan.captures if self.plan else ())
            for key, pseudonym in capture.pseudonyms.items()
            if (value := self._keys.get(capture.id, {}).get(key))
        }

    def _tried(self, trial: Trial) -> Conditions:
        episode = self._evaluated.get(trial.episode or "")
        own: dict[str, tuple[str, ...]] = {k: (self._behind.get(v, v),) for k, v in trial.conditions.items()}
        if objects := trial.conditions.get("objects"):
            own["objects"] = tuple(filter(None, map(str.strip, re.split("[,;]", objects))))
        return {**(self._stated(episode) if episode else {}), **own}
