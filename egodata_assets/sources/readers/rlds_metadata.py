"""What an RLDS episode says beside its samples: its instruction, its outcome, and which dataset it is from."""

import re
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.streams import ChannelOrder
from egodata_assets.sources.readers.channels import stated_order
from egodata_assets.sources.readers.field_names import instruction_columns
from egodata_assets.sources.readers.outcomes import (
    FAILURE_FLAGS,
    SUCCESS_FLAGS,
    as_flag,
    outcome_of_path,
    worst_outcome,
)
from egodata_assets.sources.readers.rlds_records import STEPS, Episode, Field
from egodata_assets.sources.readers.steps import Steps

_PATHS = ("file_path", "recording_folderpath")
# Cameras that Open X-Embodiment published as BGR. The scripts that prepare it for Octo and OpenVLA swap them.
_BGR_CAMERAS = {
    "berkeley_autolab_ur5": ("hand_image",),
    "berkeley_fanuc_manipulation": ("image", "wrist_image"),
    "fmb": ("image_side_1", "image_side_2", "image_wrist_1", "image_wrist_2"),
    "stanford_hydra_dataset_converted_externally_to_rlds": ("image", "wrist_image"),
    "utaustin_mutex": ("image", "wrist_image"),
}
_PREPARED_SHAPE = (256, 256, 3)


def is_droid(episode: Episode) -> bool:
    paths = (text for field in _of_the_episode(episode, "file_path") for text in field.texts())
    return any(_of_the_episode(episode, "recording_folderpath")) or any(p.endswith("/trajectory.h5") for p in paths)


def stated_rate_hz(episode: Episode) -> Fraction | None:
    """RLDS has no place for a rate. Our own export gives it in its description."""
    match = re.search(r" at ([1-9]\d*(/[1-9]\d*)?) Hz\. Digest ", episode.description)
    return Fraction(match[1]) if match else None


def channels_of(episode: Episode, field: Field, label: str, channel_order: str) -> ChannelOrder | None:
    """A TFDS image is RGB, unless the manifest says otherwise or its dataset is known to have swapped it."""
    if (stated := stated_order(label, channel_order)) or label not in _BGR_CAMERAS.get(episode.dataset, ()):
        return stated
    if field.shape == _PREPARED_SHAPE and episode.dataset != "fmb":  # which has that size as published
        return ChannelOrder(order="rgb", assumed_because="it has the size of Octo's copy, which has been corrected")
    return ChannelOrder(order="bgr", assumed_because="Open X-Embodiment published this camera as BGR")


def read_tasks(episode: Episode, steps: Steps) -> list[str]:
    """Return each step's instruction, from the first column that is not blank. DROID has up to three wordings."""
    tasks: list[str] = []
    for field in _instructions(episode):
        texts = field.texts() if field.is_text else _spelt_out(field, episode.length)
        if texts is None:
            continue
        if not any(text.strip() for text in texts):
            steps.leave(field.key, "it is blank", holds="description")
        elif not tasks or set(texts) == set(tasks):
            tasks, steps.used[field.key] = tasks or texts, "the task"
        else:
            steps.leave(field.key, "it is a further wording of the instruction, and a step has one task")
    return tasks


def _instructions(episode: Episode) -> Iterator[Field]:
    """Yield those of the steps before those of the episode."""
    fields = [field for field in episode.fields.values() if field.is_text or field.is_numeric]
    for is_of_steps in (True, False):
        own = [field for field in fields if field.key.startswith(STEPS) == is_of_steps]
        named = {field.name if is_of_steps else field.key.rpartition("/")[2]: field for field in own}
        others = (name for name in named if "language_instruction" in name)
        yield from (named[name] for name in dict.fromkeys((*instruction_columns(named), *others)))


def _spelt_out(field: Field, count: int) -> list[str] | None:
    """Language Table stores an instruction as its UTF-8 bytes, padded with zeros. Tokens and embeddings give None."""
    if not field.key.startswith(STEPS) or "int" not in field.dtype or len(field.shape) != 1 or not field.values:
        return None
    codes = field.array(count)
    if codes[:, -1].any() or not ((codes == 0) | ((codes >= ord(" ")) & (codes < 256))).all():
        return None
    return [row.astype(np.uint8).tobytes().partition(b"\0")[0].decode(errors="replace") for row in codes]


def read_outcome(episode: Episode, steps: Steps) -> Outcome | None:
    """Read the episode's flags and paths. A path may name a person, so nothing of it is kept but the outcome."""
    stated = dict(_stated_outcomes(episode))
    steps.used |= {key: "the outcome" for key, outcome in stated.items() if outcome}
    return worst_outcome(*stated.values()) or _outcome_of_steps(episode)


def _stated_outcomes(episode: Episode) -> Iterator[tuple[str, Outcome | None]]:
    # RT-1's `aspects` are all false where no rater saw the episode.
    is_unrated = any(as_flag(list(field.values)) is False for field in _of_the_episode(episode, "has_aspects"))
    for field in _of_the_episode(episode, *SUCCESS_FLAGS):
        if (flag := as_flag(list(field.values))) is not None and not (is_unrated and field.key.startswith("aspects/")):
            yield field.key, Outcome.SUCCESS if flag else Outcome.FAILURE
    for field in _of_the_episode(episode, *FAILURE_FLAGS):
        yield field.key, Outcome.FAILURE if as_flag(list(field.values)) else None
    for field in _of_the_episode(episode, "invalid"):  # RLDS's own mark of an episode that was not recorded to its end
        yield field.key, Outcome.INTERRUPTED if as_flag(list(field.values)) else None
    for field in _of_the_episode(episode, "outcome"):
        word = "".join(field.texts()).strip().lower()
        yield field.key, Outcome(word) if word in Outcome and word != Outcome.UNKNOWN else None
    for field in _of_the_episode(episode, *_PATHS):
        yield field.key, outcome_of_path("".join(field.texts()).removesuffix("/recordings/MP4"))


def _outcome_of_steps(episode: Episode) -> Outcome | None:
    """A step's `success` may be a placeholder that is never set. BC-Z's `episode_success` speaks for the episode."""
    for field in episode.fields.values():
        name = field.key.rpartition("/")[2]
        if field.key.startswith(STEPS) and name in SUCCESS_FLAGS and field.is_numeric and field.values:
            if flag := as_flag(field.values[-1]):
                return Outcome.SUCCESS
            if flag is False and "episode" in name:
                return Outcome.FAILURE
    return None


def _of_the_episode(episode: Episode, *names: str) -> Iterator[Field]:
    fields = episode.fields.values()
    return (field for field in fields if not field.key.startswith(STEPS) and field.key.rpartition("/")[2] in names)
