"""Reopens each split of a format, and compares what comes back with the canonical episodes."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from egodata_assets.core.errors import counted
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Contents, Split
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode, canonical_episodes
from egodata_assets.release.exports import format_named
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
from egodata_assets.release.shards.dividing import Shard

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


@dataclass
class Reading:
    """What came back from a loader, for one split or for a shard's episodes of it."""

    faults: dict[str, list[str]]  # for each kind of test that ran
    loader: str | None = None  # None if it did not open
    worst_pixel_error: float = 0
    compared_steps: int = 0
    statistics: dict[str, dict[str, Any]] | None = None  # as the export states them
    has_picture_statistics: bool = True
    counts: dict[str, list[Any]] = field(default_factory=dict)  # of the recount


def prove_format(
    context: ValidationContext, name: str, reopen: Callable[[Destination], Reopened] | None = None, title: str = ""
) -> list[Check]:
    """Read each split of a format back, and return its checks.

    `reopen` replaces the format's own loader, and `title` its name in the checks.
    """
    export_format = format_named(name)
    if not (reopen or name in _BUILT_IN_LOADERS or export_format.reopen):
        return [unverified_check(name, "its plug-in has no `reopen`, so it was not read back")]
    layout = export_format.takes(context.contents.plan, context.program)
    return judge_readings(context.contents, name, layout, [read_back(context, name, reopen)], title)


def read_back(
    context: ValidationContext,
    name: str,
    reopen: Callable[[Destination], Reopened] | None = None,
    shard: Shard | None = None,
) -> dict[Split, Reading]:
    """Open each split of a format, and compare its episodes with the canonical ones: all, or those of a shard."""
    export_format, plan, readings = format_named(name), context.contents.plan, {}
    if not reopen and name in _BUILT_IN_LOADERS:
        reopen = getattr(import_module(f"{__package__}.{_BUILT_IN_LOADERS[name][0]}"), _BUILT_IN_LOADERS[name][1])
    reopen, layout = reopen or export_format.reopen, export_format.takes(plan, context.program)
    assert reopen
    for split, episodes in plan.by_split().items():
        report, selection = LoadedSplit(f"{name}/{split}"), ExportedEpisodes(export_format, layout)
        try:
            opened = reopen(Destination(context.folder / name / split, split, plan, context.program, layout, shard))
        except ImportError:
            raise  # a missing package is not a fault of the release
        except Exception as error:  # whatever the loader raises is the finding
            raise_if_system_error(error)
            readings[split] = Reading({"opens": [f"it does not open: {describe_error(error)}"]})
            continue
        reading = readings[split] = Reading(report.faults, opened.loader)
        reading.has_picture_statistics = opened.has_picture_statistics
        if opened.statistics is not None:
            reading.statistics = {
                key: {figure: np.asarray(value).tolist() for figure, value in figures.items()}
                for key, figures in opened.statistics.items()
            }
        recount, written = _recount_for(reading, layout), context.contents.written[name]
        frames, first = written.frames[split], shard.first_frames[split] if shard else 0
        random_steps = random.Random(plan.digest).sample(range(frames), min(RANDOM_STEPS, frames))
        for whole in canonical_episodes(context.lake, plan, episodes, shard.stand_ins if shard else None):
            if split is Split.TRAIN:
                recount.add(whole)
            for canonical in selection.of(whole):
                steps = _steps_to_compare(canonical, [step - first - selection.frames for step in random_steps])
                _compare_episode(report, opened, canonical, steps)
                reading.compared_steps += len(steps)
        if opened.episodes != (expected := written.episodes[split] if shard else selection.episodes):
            report.record("opens", f"it has {counted(opened.episodes, 'episode')}, not {expected:,}")
        misnamed = (key for key, names in opened.names.items() if tuple(names) != layout.features[key].names)
        report.record("values", *(f"the values of {key} have the wrong names" for key in misnamed))
        reading.worst_pixel_error, reading.counts = report.worst_pixel_error, recount.counts()
    return readings


def judge_readings(
    contents: Contents, name: str, layout: Layout, shards: Sequence[Mapping[Split, Reading]], title: str = ""
) -> list[Check]:
    """Return a format's checks, from what was read back in each shard."""
    checks, train_statistics = [], None
    for split, frames in contents.written[name].frames.items():
        report, readings = LoadedSplit(f"{title or name}/{split}"), [shard[split] for shard in shards if split in shard]
        for reading in readings:
            for kind, faults in reading.faults.items():
                earlier = set(report.faults.get(kind, ()))  # each shard finds a fault of the metadata
                report.record(kind, *(fault for fault in faults if fault not in earlier))
        report.worst_pixel_error = max(reading.worst_pixel_error for reading in readings)
        if all(reading.loader for reading in readings):
            if (statistics := readings[0].statistics) is not None and split is Split.TRAIN:
                recount, train_statistics = _recount_for(readings[0], layout), statistics
                for reading in readings:
                    recount.add_counts(reading.counts)
                report.record("statistics", *recount.faults())
            elif statistics is not None:
                report.record("statistics", *_differences_from_train(statistics, train_statistics))
            compared_steps = sum(reading.compared_steps for reading in readings)
            pictures = f", with the pictures of {compared_steps:,}" * bool(layout.cameras)
            loaders = " and ".join(dict.fromkeys(str(reading.loader) for reading in readings))
            report.population = f"all {counted(frames, 'step')}{pictures}; {loaders}"
        checks += GATES.judge(report)
    return checks


def _recount_for(reading: Reading, layout: Layout) -> Recount:
    counted_layout = layout if reading.has_picture_statistics else layout.model_copy(update={"cameras": {}})
    return Recount(reading.statistics or {}, counted_layout)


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
