"""Reads an RLDS episode's metadata: its instruction, outcome and rate, and the quirks of known datasets."""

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
_OCTO_SHAPE = (256, 256, 3)


def is_droid(episode: Episode) -> bool:
    """Return whether the episode is from DROID, judging by its recording paths."""
    paths = (text for field in _episode_fields(episode, "file_path") for text in field.texts())
    return any(_episode_fields(episode, "recording_folderpath")) or any(
        path.endswith("/trajectory.h5") for path in paths
    )


def stated_rate_hz(episode: Episode) -> Fraction | None:
    """Return the rate that egodata's own export writes in its description, or None. RLDS has no field for it."""
    match = re.search(r" at ([1-9]\d*(/[1-9]\d*)?) Hz\. Digest ", episode.description)
    return Fraction(match[1]) if match else None


def channels_of(episode: Episode, field: Field, label: str, channel_order: str) -> ChannelOrder | None:
    """Return the manifest's channel order, or that of a dataset known to swap it, or None for plain RGB."""
    if (stated := stated_order(label, channel_order)) or label not in _BGR_CAMERAS.get(episode.dataset, ()):
        return stated
    if field.shape == _OCTO_SHAPE and episode.dataset != "fmb":  # FMB was published at this size
        return ChannelOrder(order="rgb", assumed_because="it has the size of Octo's copy, which has been corrected")
    return ChannelOrder(order="bgr", assumed_because="Open X-Embodiment published this camera as BGR")


def read_tasks(episode: Episode, steps: Steps) -> list[str]:
    """Return the instruction from the first field that is not blank: one for each step, or one for the episode.

    DROID has up to three wordings, and the others are listed as unread.
    """
    tasks: list[str] = []
    for field in _instruction_fields(episode):
        texts = field.texts() if field.is_text else _decode_byte_codes(field, episode.length)
        if texts is None:
            continue
        if not any(text.strip() for text in texts):
            steps.mark_unread(field.key, "it is blank", holds="description")
        elif not tasks or set(texts) == set(tasks):
            tasks, steps.used[field.key] = tasks or texts, "the task"
        else:
            steps.mark_unread(field.key, "it is a further wording of the instruction, and a step has one task")
    return tasks


def _instruction_fields(episode: Episode) -> Iterator[Field]:
    """Yield the fields that may hold the instruction, per-step ones before per-episode ones."""
    fields = [field for field in episode.fields.values() if field.is_text or field.is_numeric]
    for is_per_step in (True, False):
        at_level = [field for field in fields if field.key.startswith(STEPS) == is_per_step]
        named = {field.name if is_per_step else field.key.rpartition("/")[2]: field for field in at_level}
        others = (name for name in named if "language_instruction" in name)
        yield from (named[name] for name in dict.fromkeys((*instruction_columns(named), *others)))


def _decode_byte_codes(field: Field, count: int) -> list[str] | None:
    """Decode zero-padded UTF-8 bytes, as Language Table stores instructions. Return None for tokens or embeddings."""
    if not field.key.startswith(STEPS) or "int" not in field.dtype or len(field.shape) != 1 or not field.values:
        return None
    codes = field.array(count)
    if codes[:, -1].any() or not ((codes == 0) | ((codes >= ord(" ")) & (codes < 256))).all():
        return None
    return [row.astype(np.uint8).tobytes().partition(b"\0")[0].decode(errors="replace") for row in codes]


def read_outcome(episode: Episode, steps: Steps) -> Outcome | None:
    """Return the outcome from the episode's flags and paths. A path may name a person, so it is not kept."""
    stated = dict(_stated_outcomes(episode))
    steps.used |= {key: "the outcome" for key, outcome in stated.items() if outcome}
    return worst_outcome(*stated.values()) or _outcome_of_steps(episode)


def _stated_outcomes(episode: Episode) -> Iterator[tuple[str, Outcome | None]]:
    # RT-1's `aspects` are all false where no rater saw the episode.
    is_unrated = any(as_flag(list(field.values)) is False for field in _episode_fields(episode, "has_aspects"))
    for field in _episode_fields(episode, *SUCCESS_FLAGS):
        if (flag := as_flag(list(field.values))) is not None and not (is_unrated and field.key.startswith("aspects/")):
            yield field.key, Outcome.SUCCESS if flag else Outcome.FAILURE
    for field in _episode_fields(episode, *FAILURE_FLAGS):
        yield field.key, Outcome.FAILURE if as_flag(list(field.values)) else None
    for field in _episode_fields(episode, "invalid"):  # RLDS's own mark of an episode that was not recorded to its end
        yield field.key, Outcome.INTERRUPTED if as_flag(list(field.values)) else None
    for field in _episode_fields(episode, "outcome"):
        word = "".join(field.texts()).strip().lower()
        yield field.key, Outcome(word) if word in Outcome and word != Outcome.UNKNOWN else None
    for field in _episode_fields(episode, *_PATHS):
        yield field.key, outcome_of_path("".join(field.texts()).removesuffix("/recordings/MP4"))


def _outcome_of_steps(episode: Episode) -> Outcome | None:
    """Return the outcome from the last step's success flag.

    A false `success` may be a placeholder, so only an episode-wide flag such as BC-Z's `episode_success` means failure.
    """
    for field in episode.fields.values():
        name = field.key.rpartition("/")[2]
        if field.key.startswith(STEPS) and name in SUCCESS_FLAGS and field.is_numeric and field.values:
            if flag := as_flag(field.values[-1]):
                return Outcome.SUCCESS
            if flag is False and "episode" in name:
                return Outcome.FAILURE
    return None


def _episode_fields(episode: Episode, *names: str) -> Iterator[Field]:
    """Yield the per-episode fields, outside `steps`, whose last path component is one of `names`."""
    fields = episode.fields.values()
    return (field for field in fields if not field.key.startswith(STEPS) and field.key.rpartition("/")[2] in names)
