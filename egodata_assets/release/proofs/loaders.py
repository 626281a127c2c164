"""Reopens each split of a format, and compares what comes back with the canonical episodes."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Split
from egodata_assets.release.canonical import CanonicalEpisode, canonical_episodes
from egodata_assets.release.exports import formats
from egodata_assets.release.exports.base import Destination, Loaded, Reopened, Selection
from egodata_assets.release.proofs.loader_checks import GATES, LoadedSplit, ValidationContext, said, unverified
from egodata_assets.release.proofs.pictures import wrong_pictures
from egodata_assets.release.proofs.recount import Recount

RANDOM_STEPS = 32  # in each split, beside the first two and the last step of every episode
_SAID_PER_EPISODE = 2
_CONSUMERS = {  # of the built-in formats: a module beside this one, and its class
    "lerobot": ("lerobot_loader", "LeRobotLoader"),
    "groot_lerobot": ("lerobot_loader", "GrootPolicyLoader"),
    "groot": ("plain_readers", "GrootLayoutLoader"),
    "parquet": ("plain_readers", "PolarsLoader"),
    "rlds": ("tfds_loader", "TfdsLoader"),
}


def examine(
    exhibit: ValidationContext, name: str, reopen: Callable[[Destination], Reopened] | None = None, title: str = ""
) -> list[Check]:
    if name not in formats():
        raise EgodataError(f"the plug-in that wrote `{name}` is not installed")
    chosen, plan = formats()[name], exhibit.contents.plan
    if not reopen and name in _CONSUMERS:
        reopen = getattr(import_module(f"{__package__}.{_CONSUMERS[name][0]}"), _CONSUMERS[name][1])
    if not (reopen := reopen or chosen.reopen):
        return [unverified(name, "its plug-in has no way to reopen it")]
    checks, layout, of_train = [], chosen.takes(plan, exhibit.program), None
    for split, episodes in plan.by_split().items():
        trial, selection = LoadedSplit(f"{title or name}/{split}"), Selection(chosen, layout)
        try:
            opened = reopen(Destination(exhibit.folder / name / split, split, plan, exhibit.program, layout))
        except ImportError:
            raise  # it says nothing of the release
        except Exception as error:  # whatever the loader raises is the finding
            raise_if_system_error(error)
            trial.tried("opens", f"it does not open: {said(error)}")
            checks += GATES.judge(trial)
            continue
        counted_layout = layout if opened.has_picture_statistics else layout.model_copy(update={"cameras": {}})
        recount = Recount(opened.statistics or {}, counted_layout)
        frames, pictured = exhibit.contents.written[name].frames[split], 0
        drawn = random.Random(plan.digest).sample(range(frames), min(RANDOM_STEPS, frames))
        for whole in canonical_episodes(exhibit.lake, plan, episodes):
            if split is Split.TRAIN:
                recount.add(whole)
            for canonical in selection.of(whole):
                steps = _steps_to_see(canonical, [each - selection.frames for each in drawn])
                _try_episode(trial, opened, canonical, steps)
                pictured += len(steps)
        if opened.episodes != selection.episodes:
            trial.tried("opens", f"it has {counted(opened.episodes, 'episode')}, not {selection.episodes:,}")
        misnamed = (key for key, names in opened.names.items() if tuple(names) != layout.features[key].names)
        trial.tried("values", *(f"the values of {key} have the wrong names" for key in misnamed))
        if opened.statistics is not None:
            of_train = opened.statistics if split is Split.TRAIN else of_train
            trial.tried(
                "statistics", *(recount.faults() if split is Split.TRAIN else _unlike(opened.statistics, of_train))
            )
        pictures = f", with the pictures of {pictured:,}" * bool(layout.cameras)
        trial.population = f"all {counted(frames, 'step')}{pictures}; {opened.loader}"
        checks += GATES.judge(trial)
    return checks


def _steps_to_see(canonical: CanonicalEpisode, drawn: Sequence[int]) -> list[int]:
    length, language = canonical.episode.frames, canonical.language
    spoken = [each.frame for own in (language.subtasks, language.narrations) for each in own[:_SAID_PER_EPISODE]]
    changes = [frame + n for frame in (*canonical.episode.later_tasks, *spoken) for n in (-1, 0)]
    return sorted(step for step in {0, 1, length - 1, *changes, *drawn} if 0 <= step < length)


def _try_episode(trial: LoadedSplit, opened: Reopened, canonical: CanonicalEpisode, steps: Sequence[int]) -> None:
    name, length = canonical.episode.id, canonical.episode.frames
    try:
        loaded = opened.load(canonical, steps)
    except ImportError:
        raise
    except Exception as error:
        raise_if_system_error(error)
        return trial.tried("opens", f"{name} does not load: {said(error)}")
    if (loaded.id, len(loaded.tasks)) != (name, length):
        return trial.tried("opens", f"{loaded.id} with {len(loaded.tasks):,} steps stands where {name} has {length:,}")
    wrong = next(
        (step for step, pair in enumerate(zip(loaded.tasks, canonical.tasks, strict=True)) if pair[0] != pair[1]), None
    )
    trial.tried("tasks", None if wrong is None else f"{name} frame {wrong} has the task {loaded.tasks[wrong]!r}")
    trial.tried("values", *_wrong_values(loaded, canonical, opened.columns or list(canonical.columns)))
    if canonical.cameras:
        trial.tried("pixels", *wrong_pictures(trial, loaded, canonical, steps, opened.is_transcoded))
    if opened.has_windows:
        trial.tried("windows")
    for kind, fault in loaded.faults:
        trial.tried(kind, f"{name} {fault}")
    return None


def _wrong_values(loaded: Loaded, canonical: CanonicalEpisode, names: Sequence[str]) -> Iterator[str]:
    for name in names:
        expected, found = canonical.columns[name], np.asarray(loaded.values.get(name, ()))
        if found.size != expected.size:
            yield f"{canonical.episode.id} has {found.size:,} values of {name}, not {expected.size:,}"
        elif (differs := found.reshape(expected.shape) != expected).any():
            yield f"{canonical.episode.id} frame {np.argwhere(differs)[0, 0]} has the wrong {name}"


def _unlike(ours: Mapping[str, Mapping[str, Any]], of_train: Mapping[str, Mapping[str, Any]] | None) -> Iterator[str]:
    for key, figures in (of_train or {}).items():
        if not all(np.array_equal(ours.get(key, {}).get(name, ()), each) for name, each in figures.items()):
            yield f"the statistics of {key} are not those of train"
