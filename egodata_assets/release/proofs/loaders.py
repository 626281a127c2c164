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
from egodata_assets.release.exports.base import Destination, ExportedEpisodes, Loaded, Reopened
from egodata_assets.release.proofs.loader_checks import (
    GATES,
    LoadedSplit,
    ValidationContext,
    describe_error,
    unverified_check,
)
from egodata_assets.release.proofs.pictures import wrong_pictures
from egodata_assets.release.proofs.recount import Recount

RANDOM_STEPS = 32  # in each split, beside the first two and the last step of every episode
_LANGUAGE_ENTRIES_PER_EPISODE = 2
_BUILT_IN_LOADERS = {  # a module of this package and its class, imported only when needed
    "lerobot": ("lerobot_loader", "LeRobotLoader"),
    "groot_lerobot": ("lerobot_loader", "GrootPolicyLoader"),
    "groot": ("plain_readers", "GrootLayoutLoader"),
    "parquet": ("plain_readers", "PolarsLoader"),
    "rlds": ("tfds_loader", "TfdsLoader"),
    "webdataset": ("webdataset_loader", "WebDatasetLoader"),
}


def prove_format(
    context: ValidationContext, name: str, reopen: Callable[[Destination], Reopened] | None = None, title: str = ""
) -> list[Check]:
    """Read each split of a format back, and return its checks.

    `reopen` replaces the format's own loader, and `title` its name in the checks.
    """
    if name not in formats():
        raise EgodataError(f"the plug-in that wrote `{name}` is not installed")
    export_format, plan = formats()[name], context.contents.plan
    if not reopen and name in _BUILT_IN_LOADERS:
        reopen = getattr(import_module(f"{__package__}.{_BUILT_IN_LOADERS[name][0]}"), _BUILT_IN_LOADERS[name][1])
    if not (reopen := reopen or export_format.reopen):
        return [unverified_check(name, "its plug-in has no `reopen`, so it was not read back")]
    checks, layout, train_statistics = [], export_format.takes(plan, context.program), None
    for split, episodes in plan.by_split().items():
        report, selection = LoadedSplit(f"{title or name}/{split}"), ExportedEpisodes(export_format, layout)
        try:
            opened = reopen(Destination(context.folder / name / split, split, plan, context.program, layout))
        except ImportError:
            raise  # a missing package is not a fault of the release
        except Exception as error:  # whatever the loader raises is the finding
            raise_if_system_error(error)
            report.record("opens", f"it does not open: {describe_error(error)}")
            checks += GATES.judge(report)
            continue
        counted_layout = layout if opened.has_picture_statistics else layout.model_copy(update={"cameras": {}})
        recount = Recount(opened.statistics or {}, counted_layout)
        frames, compared_steps = context.contents.written[name].frames[split], 0
        random_steps = random.Random(plan.digest).sample(range(frames), min(RANDOM_STEPS, frames))
        for whole in canonical_episodes(context.lake, plan, episodes):
            if split is Split.TRAIN:
                recount.add(whole)
            for canonical in selection.of(whole):
                steps = _steps_to_compare(canonical, [step - selection.frames for step in random_steps])
                _compare_episode(report, opened, canonical, steps)
                compared_steps += len(steps)
        if opened.episodes != selection.episodes:
            report.record("opens", f"it has {counted(opened.episodes, 'episode')}, not {selection.episodes:,}")
        misnamed = (key for key, names in opened.names.items() if tuple(names) != layout.features[key].names)
        report.record("values", *(f"the values of {key} have the wrong names" for key in misnamed))
        if opened.statistics is not None:
            train_statistics = opened.statistics if split is Split.TRAIN else train_statistics
            report.record(
                "statistics",
                *(
                    recount.faults()
                    if split is Split.TRAIN
                    else _differences_from_train(opened.statistics, train_statistics)
                ),
            )
        pictures = f", with the pictures of {compared_steps:,}" * bool(layout.cameras)
        report.population = f"all {counted(frames, 'step')}{pictures}; {opened.loader}"
        checks += GATES.judge(report)
    return checks


def _steps_to_compare(canonical: CanonicalEpisode, random_steps: Sequence[int]) -> list[int]:
    """Return the steps whose pictures are compared: both ends, changes of task or language, and the random ones."""
    length, language = canonical.episode.frames, canonical.language
    language_frames = [
        entry.frame
        for entries in (language.subtasks, language.narrations)
        for entry in entries[:_LANGUAGE_ENTRIES_PER_EPISODE]
    ]
    changes = [frame + n for frame in (*canonical.episode.later_tasks, *language_frames) for n in (-1, 0)]
    return sorted(step for step in {0, 1, length - 1, *changes, *random_steps} if 0 <= step < length)


def _compare_episode(report: LoadedSplit, opened: Reopened, canonical: CanonicalEpisode, steps: Sequence[int]) -> None:
    name, length = canonical.episode.id, canonical.episode.frames
    try:
        loaded = opened.load(canonical, steps)
    except ImportError:
        raise
    except Exception as error:
        raise_if_system_error(error)
        return report.record("opens", f"{name} does not load: {describe_error(error)}")
    if (loaded.id, len(loaded.tasks)) != (name, length):
        return report.record(
            "opens", f"expected {name} with {length:,} steps, got {loaded.id} with {len(loaded.tasks):,}"
        )
    wrong_step = next(
        (step for step, pair in enumerate(zip(loaded.tasks, canonical.tasks, strict=True)) if pair[0] != pair[1]), None
    )
    report.record(
        "tasks", None if wrong_step is None else f"{name} frame {wrong_step} has the task {loaded.tasks[wrong_step]!r}"
    )
    report.record("values", *_wrong_values(loaded, canonical, opened.columns or list(canonical.columns)))
    if canonical.cameras:
        report.record("pixels", *wrong_pictures(report, loaded, canonical, steps, opened))
    if opened.has_windows:
        report.record("windows")
    for kind, fault in loaded.faults:
        report.record(kind, f"{name} {fault}")
    return None


def _wrong_values(loaded: Loaded, canonical: CanonicalEpisode, names: Sequence[str]) -> Iterator[str]:
    for name in names:
        expected, actual = canonical.columns[name], np.asarray(loaded.values.get(name, ()))
        if actual.size != expected.size:
            yield f"{canonical.episode.id} has {actual.size:,} values of {name}, not {expected.size:,}"
        elif (differs := actual.reshape(expected.shape) != expected).any():
            yield f"{canonical.episode.id} frame {np.argwhere(differs)[0, 0]} has the wrong {name}"


def _differences_from_train(
    ours: Mapping[str, Mapping[str, Any]], train_statistics: Mapping[str, Mapping[str, Any]] | None
) -> Iterator[str]:
    """Yield a fault for each key whose statistics differ from those of train."""
    for key, statistics in (train_statistics or {}).items():
        if not all(np.array_equal(ours.get(key, {}).get(name, ()), value) for name, value in statistics.items()):
            yield f"the statistics of {key} are not those of train"
