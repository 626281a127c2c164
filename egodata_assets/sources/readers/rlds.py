"""Reads RLDS, the format of Open X-Embodiment and DROID, and sorts an episode's features into streams."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.streams import ActionMeaning, ChannelOrder, Picture, Reading
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers import id_maps, pixel_arrays, rlds_metadata
from egodata_assets.sources.readers.base import Reader, ReadError, UnsupportedFieldError
from egodata_assets.sources.readers.channels import apply_channel_order
from egodata_assets.sources.readers.depth_maps import map_shape
from egodata_assets.sources.readers.field_names import ACTION, STATE, action_parts, feature_key, roles_of
from egodata_assets.sources.readers.rlds_records import (
    INFO,
    STEPS,
    Episode,
    Field,
    feature_specs,
    list_episodes,
    open_episode,
)
from egodata_assets.sources.readers.steps import MAX_VALUES_PER_STEP, Steps, columns_of, even_times_ns
from egodata_assets.sources.readers.stills import image_frame, plain_pictures, still_pictures

type Arrays = dict[str, NDArray[Any]]  # by the name within a step, as in `observation/state`

_OBSERVATION = "observation/"
_ASSUMED_RATE_HZ, _DROID_RATE_HZ = Fraction(10), Fraction(15)
_MASK = "is_invalid"
# Observations that hold a command, an id or the episode's result would leak the answer to a policy.
_NOT_STATE = re.compile(r"(^|[/_])(actions?|commanded|id|success|pad|timestep|timestamp)($|[/_])")
_DROID_POSE = ("action_dict/cartesian_position", "action_dict/gripper_position")
_DROID_MEANING = ActionMeaning(
    kind="end_effector_pose", reference="absolute", rotation="euler_extrinsic_xyz", gripper="closed_high"
)


def read(
    folder: Path, into: Path, *, part: str, rate_hz: str = "", channel_order: str = "", segmentation: str = ""
) -> Reading:
    """Read one episode. RLDS stores no rate, so one is assumed unless `rate_hz` or the description gives it."""
    episode = open_episode(folder, part)
    known_rate = rlds_metadata.stated_rate_hz(episode) or (as_rate(rate_hz) if rate_hz else None)
    rate = known_rate or (_DROID_RATE_HZ if rlds_metadata.is_droid(episode) else _ASSUMED_RATE_HZ)
    steps = Steps(into, even_times_ns(episode.length, rate), rate, is_assumed=not known_rate)
    tasks, outcome = rlds_metadata.read_tasks(episode, steps), rlds_metadata.read_outcome(episode, steps)
    accounted = {*steps.used, *(item.name for item in steps.unread)}
    roles = roles_of(field.name for field in episode.fields.values() if field.key.startswith(STEPS))
    needed = {**dict.fromkeys(roles.state, "state"), **dict.fromkeys(action_parts(roles), "action")}
    arrays: Arrays = {}
    maps, segmented = [], _segmentation_fields(episode, segmentation)
    accounted |= {field.key for field in segmented.values()}
    for field in (field for field in episode.fields.values() if field.key not in accounted):
        if not field.key.startswith(STEPS):
            _mark_metadata_unread(field, steps)
        elif map_shape(field.name, field.shape):
            maps.append(field)
        elif _is_camera(field):
            _add_camera(episode, field, steps, channel_order)
        else:
            try:
                _require_vector(field)
                arrays[field.name] = field.array(episode.length)
            except UnsupportedFieldError as error:
                is_instruction_embedding = "embedding" in field.name and "language" in field.name
                holds = "description" if is_instruction_embedding else needed.get(field.name, "samples")
                steps.mark_unread(field.key, str(error), holds=holds)
            except ReadError:
                if field.name in needed:
                    raise
                steps.mark_unread(field.key, f"it does not have the shape {list(field.shape)} on each step")
    _add_vectors(arrays, steps, episode.length)
    for field in maps:
        steps.add_depth(_label(field.name), field.key, field.depth_maps(episode.length))
    for label, field in segmented.items():
        steps.add_segmentation(label, field.key)
    for key in episode.undeclared:
        steps.mark_unread(key, "features.json does not say what it is")
    return steps.reading(tasks, outcome=outcome, device={"format": "RLDS", "source_split": part.rpartition("-")[0]})


def frames(folder: Path, label: str, *, part: str, channel_order: str = "", **_: str) -> Iterator[VideoFrame]:
    """Yield one camera's frames for an episode."""
    episode = open_episode(folder, part)
    field = _field_of(episode, label)
    channels = rlds_metadata.channels_of(episode, field, label, channel_order)
    return (frame for frame, _ in _pictures(field, episode.length, channels))


def depths(folder: Path, label: str, *, part: str, **_: str) -> Iterator[NDArray[Any]]:
    """Yield one depth stream's maps for an episode."""
    episode = open_episode(folder, part)
    return _field_of(episode, label).depth_maps(episode.length)


def segmentations(folder: Path, label: str, *, part: str, segmentation: str = "", **_: str) -> Iterator[NDArray[Any]]:
    """Yield one segmentation stream's maps for an episode."""
    episode = open_episode(folder, part)
    field = _segmentation_fields(episode, segmentation)[label]
    if "image" not in field.spec:
        return iter(field.array(episode.length))
    if len(field.values) != episode.length:
        raise ReadError(f"`{field.name}` has {len(field.values):,} maps for {episode.length:,} steps.")
    maps = (id_maps.picture_ids(data, f"map {step} of {field.name}") for step, data in enumerate(field.values))
    # TFDS writes a float's four bytes as a PNG's four channels.
    return (pixels.view("<f4") if field.dtype == "float32" and pixels.shape[2:] == (4,) else pixels for pixels in maps)


def _segmentation_fields(episode: Episode, segmentation: str) -> dict[str, Field]:
    """Return the fields that the program exports as segmentation, by the name that it uses."""
    return {
        label: field
        for key, field in reversed(episode.fields.items())
        if key.startswith(STEPS) and (label := id_maps.named_as(segmentation, _label(field.name), key))
    }


def _field_of(episode: Episode, label: str) -> Field:
    return next(field for key, field in episode.fields.items() if key.startswith(STEPS) and _label(field.name) == label)


def _label(name: str) -> str:
    """Return a field's stream label. The `images.` prefix is the one that egodata's own RLDS export adds."""
    return name.removeprefix(_OBSERVATION).removeprefix("images.").replace("/", ".")


def _mark_metadata_unread(field: Field, steps: Steps) -> None:
    if field.spec.keys() & {"text", "tensor", "classLabel"} and not pixel_arrays.is_image(field.shape):
        steps.mark_unread(field.key, "it describes the episode, and has no value for each step", holds="description")
    else:
        steps.mark_unread(field.key, "it is outside `steps`, so nothing pairs it with a step")


def _is_camera(field: Field) -> bool:
    if "image" in field.spec:
        return field.dtype == "uint8" and field.shape[-1:] in ((), (3,), (4,))
    return (
        field.is_numeric
        and pixel_arrays.is_camera(field.name, field.shape, np.dtype(field.dtype))
        and (pixel_arrays.is_image(field.shape))
    )


def _add_camera(episode: Episode, field: Field, steps: Steps, channel_order: str) -> None:
    label = _label(field.name)
    if not field.values or ("image" in field.spec and not any(field.values)):
        steps.mark_unread(field.key, "this episode has no pictures for it", holds="description")
    elif _is_placeholder_camera(episode, field):
        steps.mark_unread(
            field.key, "it is one flat picture, in place of a camera that the episode lacks", holds="description"
        )
    else:
        channels = rlds_metadata.channels_of(episode, field, label, channel_order)
        try:
            steps.add_camera(label, _pictures(field, episode.length, channels), sources=(field.key,), channels=channels)
        except pixel_arrays.PixelRangeError as error:
            steps.mark_unread(field.key, error.fault.cause)


def _is_placeholder_camera(episode: Episode, field: Field) -> bool:
    """Return whether this is the flat image that BridgeData repeats for a missing camera.

    Its `has_*` flag alone is not reliable, so the pixels are checked too.
    """
    flag = episode.fields.get(f"episode_metadata/has_{_label(field.name)}")
    if not flag or list(flag.values) != [0] or "image" not in field.spec or len(set(field.values)) != 1:
        return False
    return not np.ptp(image_frame(field.values[0], field.name).to_ndarray())


def _pictures(field: Field, count: int, channels: ChannelOrder | None) -> Iterator[tuple[VideoFrame, Picture]]:
    if "image" in field.spec:
        pictures = still_pictures((data, f"frame {step} of {field.name}") for step, data in enumerate(field.values))
    else:
        pictures = plain_pictures(pixel_arrays.frames_of(field.name, field.shape, lambda: field.array(count)), "tensor")
    return ((apply_channel_order(frame, channels), picture) for frame, picture in pictures)


def _require_vector(field: Field) -> None:
    """Raise `UnsupportedFieldError` unless the field is a fixed-size vector of recorded numbers."""
    if "embedding" in field.name:
        raise UnsupportedFieldError("it is an embedding, which a model made from other data")
    if "image" in field.spec or (field.is_numeric and pixel_arrays.is_image(field.shape)):
        raise UnsupportedFieldError("its pictures are neither in colour nor called depth")
    if field.is_text or field.dtype == "string":
        raise UnsupportedFieldError("it holds text or bytes, and is not called an instruction")
    if "sequence" in field.spec or -1 in field.shape:
        raise UnsupportedFieldError("its length may differ from step to step")
    if not field.is_numeric:
        raise UnsupportedFieldError("it is not a numeric tensor, an image or text")
    if math.prod(field.shape) > MAX_VALUES_PER_STEP:
        raise UnsupportedFieldError(f"it has over {MAX_VALUES_PER_STEP:,} values a step")


def _add_vectors(arrays: Arrays, steps: Steps, count: int) -> None:
    """Add one stream each for the observations, the action, the reward, and all remaining fields."""

    def add(
        label: str, kind: str, names: list[str], features: dict[str, list[str]], key: str, **stream_fields: Any
    ) -> None:
        by_name = {name: columns_of(_label(name), arrays[name]) for name in names}
        columns = {column: values for by_column in by_name.values() for column, values in by_column.items()}
        invalid = _invalid_steps(arrays, key, count)
        if label == "reward" and columns and f"valid.{key}" not in arrays:  # many datasets reward only the last step
            invalid &= ~np.any(list(columns.values()), axis=0)
        if invalid.any():
            columns[_MASK], stream_fields["skipped_when"] = invalid, _MASK
        exports = {
            key: [column for name in feature_names for column in by_name[name]]
            for key, feature_names in features.items()
        }
        if names:
            steps.add_vectors(
                label, kind, columns, exports, sources=tuple(STEPS + name for name in names), **stream_fields
            )

    roles = roles_of(arrays)
    action = action_parts(roles)
    commands = [name for name in arrays if name in action or name.startswith("action/")]
    observed = [name for name in arrays if name.startswith(_OBSERVATION) or name in roles.state]
    others = [name for name in arrays if name not in (*commands, *observed)]
    add("state", "state", observed, _state_features(observed), STATE)
    extra_actions = {feature_key(name, "action"): [name] for name in commands if name not in action}
    add("action", "action", commands, {ACTION: action} | extra_actions, ACTION, meaning=_action_meaning(arrays))
    feedback = {key: [name] for key, name in roles.feedback.items()}
    add("reward", "table", list(roles.feedback.values()), feedback, next(iter(feedback), ""))
    forms = {feature_key(name, "action"): [name] for name in others if name.startswith("action_dict/")}
    add("other", "table", others, forms, "")


def _state_features(observed: list[str]) -> dict[str, list[str]]:
    """Choose the exported state: `state` alone, or the joints with the rest as separate features, or everything."""
    roles, measured = roles_of(observed), [name for name in observed if not _NOT_STATE.search(name)]
    if [_label(name) for name in roles.state] == ["state"]:
        return {STATE: list(roles.state)}
    if not any(re.search("joint|qpos|proprio|robot_(state|obs)", name) for name in roles.state):
        return {STATE: measured}
    state = sorted(roles.state, key=lambda name: "grip" in name)
    return {STATE: state} | {feature_key(name, "state"): [name] for name in measured if name not in state}


def _invalid_steps(arrays: Arrays, key: str, count: int) -> NDArray[np.bool_]:
    """Return the steps on which a feature is not valid.

    In RLDS only the observation is valid on an `is_last` step. egodata's own export has explicit `valid.*` masks.
    """
    if (valid := arrays.get(f"valid.{key}")) is not None and valid.size == count:
        return ~valid.ravel().astype(bool)
    is_last = arrays.get("is_last")
    if key == STATE or is_last is None or is_last.size != count:
        return np.zeros(count, bool)
    return np.arange(count) == count - 1 if is_last.all() else is_last.ravel().astype(bool)


def _action_meaning(arrays: Arrays) -> ActionMeaning | None:
    """Return DROID's pose meaning if `action` equals its commanded pose, although DROID documents joint velocities."""
    if not arrays.keys() >= {"action", *_DROID_POSE}:
        return None
    pose = np.column_stack([arrays[name] for name in _DROID_POSE])
    return _DROID_MEANING if pose.shape[1] == 7 and np.array_equal(pose, arrays["action"]) else None


READER = Reader(
    "rlds",
    3,
    (),
    read,
    frames,
    program="teleop",
    takes_folder=True,
    takes_rate=True,
    takes_channel_order=True,
    marks_folder=lambda name, text: name.rpartition("/")[2] == INFO and "shardLengths" in text(),
    list_parts=list_episodes,
    depths=depths,
    segmentations=segmentations,
    takes_segmentation=True,
    declares=lambda folder, **_: feature_specs(folder),
)
