"""Opens each split in LeRobotDataset itself, and compares what it returns with the canonical episodes."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Lake
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.release import Contents, Plan, ReleasedEpisode
from egodata_assets.release.canonical import Footage, canonical_episodes
from egodata_assets.release.exports.lerobot_language import EVENTS, PERSISTENT
from egodata_assets.release.labels import Language

RANDOM_STEPS = 32  # in each split, beside the first two and the last step of every episode
# Mean difference in levels of 255. Copied frames differ only by the decoder's rounding; a lead frame is encoded twice.
PIXEL_TOLERANCE = 8.0
_CLOSER_BY = 0.05
_SAID_PER_EPISODE = 2

GATES = Gates["Trial"](Family.LOADER)
_ADVICE = "Build a new version; this one cannot be approved."


@dataclass
class Trial:
    split: str
    population: str = ""
    steps: int = 0
    worst_pixel_error: float = 0
    faults: dict[str, list[str]] = field(default_factory=lambda: {"opens": [], "pixels": [], "values": [], "tasks": []})

    def finding(self, kind: str, fine: str) -> Finding:
        faults = self.faults[kind]
        if not faults and self.faults["opens"]:
            return Finding(None, f"{self.split}: not compared, as the loader failed.")
        message = f"{self.split}: {some_of(faults, 3, '; ') if faults else fine}."
        return Finding(not faults, message, len(faults), 0, population=self.population)


@GATES.gate(Disposition.REJECT, _ADVICE)
def loader_opens(trial: Trial) -> Iterator[Finding]:
    """LeRobotDataset opens the split, counts the planned episodes and frames, and returns every step asked for."""
    yield trial.finding("opens", "it opens, with the planned episodes and frames")


@GATES.gate(Disposition.REJECT, _ADVICE)
def loader_pixels(trial: Trial) -> Iterator[Finding]:
    """Each frame is within 8 levels of the clip's, on average, and is no closer to the frame before or after it."""
    yield trial.finding("pixels", f"every frame is the right one, at worst {trial.worst_pixel_error:.2f} levels off")


@GATES.gate(Disposition.REJECT, _ADVICE)
def loader_values(trial: Trial) -> Iterator[Finding]:
    """Actions, other features, masks, source times and indices equal the canonical ones exactly."""
    yield trial.finding("values", "every action, feature, mask and index is equal")


@GATES.gate(Disposition.REJECT, _ADVICE)
def loader_tasks(trial: Trial) -> Iterator[Finding]:
    """Each step has its episode's task, and the subtask and narration that its labels give it."""
    yield trial.finding("tasks", "every task, subtask and narration is the right one")


def examine(lake: Lake, contents: Contents, folder: Path) -> list[Check]:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    plan, checks = contents.plan, []
    for split, episodes in plan.by_split().items():
        trial, frames = Trial(split), sum(episode.frames for episode in episodes)
        try:
            dataset = LeRobotDataset(
                f"local/{plan.program}", root=folder / contents.exports["lerobot"][split], return_uint8=True
            )
            counts = (dataset.num_episodes, len(dataset), float(dataset.fps))
        except Exception as error:  # whatever the loader raises is the finding
            trial.faults["opens"].append(f"it does not open: {_said(error)}")
        else:
            if counts != (planned := (len(episodes), frames, float(plan.layout.rate_hz))):
                trial.faults["opens"].append(f"it has (episodes, frames, fps) of {counts}, not {planned}")
            _compare_split(lake, plan, episodes, dataset, trial)
        trial.population = f"{trial.steps:,} of {counted(frames, 'step')}, lerobot {version('lerobot')}"
        checks += GATES.judge(trial)
    return checks


def _compare_split(lake: Lake, plan: Plan, episodes: Sequence[ReleasedEpisode], dataset: Any, trial: Trial) -> None:
    frames, offset = sum(episode.frames for episode in episodes), 0
    drawn = random.Random(plan.digest).sample(range(frames), min(RANDOM_STEPS, frames))
    for canonical in canonical_episodes(lake, plan, episodes):
        length = canonical.episode.frames
        language = canonical.language
        said = [each.frame for own in (language.subtasks, language.narrations) for each in own[:_SAID_PER_EPISODE]]
        changes = [frame + n for frame in (*canonical.episode.later_tasks, *said) for n in (-1, 0)]
        for step in sorted({0, 1, length - 1, *changes, *(index - offset for index in drawn)} & {*range(length)}):
            place = f"{canonical.episode.id} frame {step}"
            try:
                item = dataset[offset + step]
            except Exception as error:
                trial.faults["opens"].append(f"{place} does not load: {_said(error)}")
                continue
            trial.steps += 1
            expected = {name: values[step] for name, values in canonical.columns.items()}
            expected |= {"episode_index": canonical.episode.index, "frame_index": step, "index": offset + step}
            trial.faults["values"] += [f"{place} has the wrong {name}" for name in _differing(item, expected)]
            if item["task"] != canonical.episode.task_at(step):
                trial.faults["tasks"].append(f"{place} has the task {item['task']!r}")
            if plan.has_language and _heard(item) != _meant(language, step):
                trial.faults["tasks"].append(f"{place} has the subtask and narrations {_heard(item)!r}")
            for key, footage in canonical.cameras.items():
                if fault := _wrong_picture(item[key].permute(1, 2, 0).numpy(), footage, canonical.frames[step], trial):
                    trial.faults["pixels"].append(f"{place} of {key} {fault}")
        offset += length


def _heard(item: Mapping[str, Any]) -> tuple[str | None, list[str]]:
    """As LeRobot's own recipes would find them."""
    from lerobot.datasets.language_render import active_at

    subtask = active_at(float(item["timestamp"]), persistent=item.get(PERSISTENT) or [], style="subtask")
    return subtask and subtask["content"], sorted(row["content"] for row in item.get(EVENTS) or [])


def _meant(language: Language, step: int) -> tuple[str | None, list[str]]:
    subtask = next((each.text for each in reversed(language.subtasks) if each.frame <= step), None)
    return subtask, sorted(each.text or "" for each in language.narrations if each.frame == step)


def _differing(item: Mapping[str, Any], expected: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name, value in expected.items()
        if name not in item or not np.array_equal(np.ravel(item[name]), np.ravel(value))
    ]


def _wrong_picture(loaded: Any, footage: Footage, number: int, trial: Trial) -> str | None:
    clip = footage.clip
    if loaded.shape != (clip.height, clip.width, 3):
        return f"has the shape {loaded.shape}"
    around = range(max(number - 1, 0), min(number + 2, clip.frames))
    frames = zip(around, read_frames(footage.video, clip.rate_hz, around), strict=True)
    errors = {
        n: float(np.abs(loaded.astype(np.int16) - frame.to_ndarray(format="rgb24")).mean()) for n, frame in frames
    }
    trial.worst_pixel_error = max(trial.worst_pixel_error, errors[number])
    closest = min(errors, key=errors.__getitem__)
    if errors[closest] < errors[number] - _CLOSER_BY:
        return f"shows the frame {'before' if closest < number else 'after'} it"
    return f"is {errors[number]:.1f} levels off" if errors[number] > PIXEL_TOLERANCE else None


def _said(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
