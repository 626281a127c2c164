"""Reads HDF5 demonstrations: ALOHA, robomimic, robosuite, LIBERO and Isaac Lab. DROID's are in droid_trajectory.py."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.errors import some_of
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.streams import FaultKind, Reading
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers import hdf5_metadata, hdf5_pictures, id_maps
from egodata_assets.sources.readers.base import (
    Dataset,
    Part,
    Reader,
    ReadError,
    UnsupportedFieldError,
    in_natural_order,
)
from egodata_assets.sources.readers.droid_trajectory import is_droid, read_trajectory
from egodata_assets.sources.readers.field_names import ACTION, STATE, action_parts, roles_of
from egodata_assets.sources.readers.hdf5_files import (
    Arrays,
    add_table,
    arrays_in,
    declared_names,
    mark_rest_unread,
    numeric_arrays,
    open_hdf5,
    require_filters,
    require_readable,
)
from egodata_assets.sources.readers.hdf5_pictures import camera_label, is_bottom_up
from egodata_assets.sources.readers.pixel_arrays import PixelRangeError
from egodata_assets.sources.readers.steps import MAX_STEPS, Steps, even_times_ns

_ACTIONS, _OBSERVATIONS = ("actions", "action"), ("obs", "observations")
_MAX_CONSTANT_VALUES = 16  # a 4 by 4 transform
_DEMOS_TO_COMPARE = 8
_DEFAULT_RATES_HZ = {"ALOHA": 50, "robomimic": 20}
# Isaac Lab observes its own last command, and its Mimic adds targets and labels. None of those is a measurement.
_NOT_STATE = re.compile(r"(?<![a-z])actions?(?![a-z])|^datagen_info/")
_UNREAD_GROUPS = {  # each with the reason, and what it holds
    "next_obs": ("it is what was observed after each step, and `obs` has what was observed before", "samples"),
    "initial_state": ("it is the scene before the first step", "description"),
}


@dataclass(frozen=True)
class _Demo:
    """One demonstration's arrays, split into actions, observations and the rest."""

    layout: str
    group: h5py.Group
    actions: Arrays  # as `action`, or `action/NAME` where it has several
    observed: Arrays  # by path within the observations
    others: Arrays  # by path within the demonstration

    @property
    def length(self) -> int:
        return len(next(iter(self.actions.values())))

    @property
    def image_candidates(self) -> Arrays:
        """Return the arrays that may hold camera frames or depth."""
        others = {name: array for name, array in self.others.items() if name.partition("/")[0] not in _UNREAD_GROUPS}
        return self.observed | {name: array for name, array in others.items() if name not in self.observed}


def list_demos(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """List a file's demonstrations. A file with none, or that does not open, is ingested whole as one capture."""
    (name,) = names
    demos: list[str] = []
    with suppress(ReadError), open_hdf5(fetch(name)) as file:
        demos = in_natural_order(_demo_names(file))
    return Dataset([Part(demo, (name,)) for demo in demos], [])


def declares(path: Path, *, part: str = "", **_: str) -> list[str]:
    """Return the name of every array and attribute, except those of the file's other demonstrations."""
    with open_hdf5(path) as file:
        return list(declared_names(file, _other_demos(file, part)))


def read(
    path: Path,
    into: Path,
    *,
    part: str = "",
    rate_hz: str = "",
    channel_order: str = "",
    folder_outcome: str = "",
    segmentation: str = "",
) -> Reading:
    """Read one demonstration. If neither the file nor `rate_hz` gives a rate, the layout's usual one is assumed."""
    with open_hdf5(path) as file:
        if is_droid(file):
            return read_trajectory(file, into, folder_outcome)
        demo, used = _load_demo(file, part), dict[str, str]()
        known_rate = hdf5_metadata.stated_rate_hz(demo.group, used) or (as_rate(rate_hz) if rate_hz else None)
        rate = known_rate or Fraction(_DEFAULT_RATES_HZ[demo.layout])
        steps = Steps(into, even_times_ns(demo.length, rate), rate, is_assumed=not known_rate)
        origin = Origin.SIM_TRUTH if hdf5_metadata.is_simulated(demo.group, used) else Origin.MEASURED
        tasks = hdf5_metadata.read_tasks(demo.group, arrays_in(demo.group), demo.length, used)
        outcome = hdf5_metadata.flagged_outcome(demo.group, used) or (
            Outcome(folder_outcome) if folder_outcome else None
        )
        if "compress_len" in demo.others:  # ALOHA's JPEG lengths, which decoding does not need
            used[demo.others["compress_len"].name] = "the channel order"
        steps.used |= used
        segmented = _segmentation_arrays(demo, segmentation)
        pictures = {name: array for name, array in demo.image_candidates.items() if array not in segmented.values()}
        cameras = {name: array for name, array in pictures.items() if hdf5_pictures.is_camera(name, array)}
        maps = {name: array for name, array in pictures.items() if hdf5_pictures.is_depth(name, array)}
        for name, array in cameras.items():
            _add_camera(steps, demo, name, array, origin, channel_order)
        taken = {array.name for arrays in (cameras, maps, segmented) for array in arrays.values()}
        _add_vectors(steps, demo, {*used, *taken}, origin)
        for name, array in maps.items():
            upright = hdf5_pictures.maps_of(name, array, is_bottom_up(demo.group))
            steps.add_depth(camera_label(name), array.name, upright, origin=origin)
        for label, array in segmented.items():
            steps.add_segmentation(label, array.name, origin=origin)
        mark_rest_unread(file, steps, _other_demos(file, part))
        return steps.reading(tasks, outcome=outcome, device={"format": f"{demo.layout} HDF5"})


def frames(path: Path, label: str, *, part: str = "", channel_order: str = "", **_: str) -> Iterator[VideoFrame]:
    """Yield one camera's frames for a demonstration."""
    with open_hdf5(path) as file:
        array = _find_by_label(_load_demo(file, part), label, hdf5_pictures.is_camera)[1]
        pictures = hdf5_pictures.pictures_of(array, hdf5_pictures.channels_of(label, array, channel_order))
        yield from (frame for frame, _ in pictures)


def depths(path: Path, label: str, *, part: str = "", **_: str) -> Iterator[NDArray[Any]]:
    """Yield one depth stream's maps for a demonstration."""
    with open_hdf5(path) as file:
        demo = _load_demo(file, part)
        yield from hdf5_pictures.maps_of(*_find_by_label(demo, label, hdf5_pictures.is_depth), is_bottom_up(demo.group))


def segmentations(
    path: Path, label: str, *, part: str = "", segmentation: str = "", **_: str
) -> Iterator[NDArray[Any]]:
    """Yield one segmentation stream's maps for a demonstration."""
    with open_hdf5(path) as file:
        demo = _load_demo(file, part)
        yield from hdf5_pictures.id_maps_of(_segmentation_arrays(demo, segmentation)[label], demo.length)


def _segmentation_arrays(demo: _Demo, segmentation: str) -> Arrays:
    """Return the arrays that the program exports as segmentation, by the name that it uses."""
    return {
        label: array
        for name, array in reversed(demo.image_candidates.items())
        if (label := id_maps.named_as(segmentation, camera_label(name), array.name))
    }


def _find_by_label(demo: _Demo, label: str, matches: Callable[[str, h5py.Dataset], bool]) -> tuple[str, h5py.Dataset]:
    return next(
        (name, array)
        for name, array in demo.image_candidates.items()
        if camera_label(name) == label and matches(name, array)
    )


def _demo_names(file: h5py.File) -> list[str]:
    """Return the groups under `data`, if any of them has actions."""
    if not isinstance(demos := file.get("data"), h5py.Group):
        return []
    names = [name for name in demos if name != "mask" and demos.get(name, getclass=True) is h5py.Group]
    return names if any(f"{name}/{actions}" in demos for name in names for actions in _ACTIONS) else []


def _other_demos(file: h5py.File, part: str) -> set[str]:
    return {f"/data/{name}" for name in _demo_names(file) if part and name != part}


def _load_demo(file: h5py.File, part: str) -> _Demo:
    names = [part] if part else _demo_names(file)
    if len(names) > 1:
        raise ReadError(f"it holds {len(names)} demonstrations. Ingest it by itself, with no manifest that lists it.")
    layout, group = ("robomimic", file["data"][names[0]]) if names else ("ALOHA", file)
    # A flat file with `actions` may be D4RL's, which concatenates many episodes.
    allowed = _ACTIONS if names or isinstance(file.get("observations"), h5py.Group) else ("action",)
    action_key, observation_key = (
        next((name for name in keys if name in group), "") for keys in (allowed, _OBSERVATIONS)
    )
    demo = _Demo(layout, group, {}, {}, {})
    for name, array in arrays_in(group).items():
        top, slash, inner = name.partition("/")
        if top == action_key:
            demo.actions[f"action{slash}{inner}"] = array
        elif top == observation_key:
            demo.observed[inner or "obs"] = array
        else:
            demo.others[name] = array
    if not demo.actions:
        raise _no_demo_error(group)
    if not (first := require_readable(next(iter(demo.actions.values())))).shape or len(first) > MAX_STEPS:
        raise ReadError(f"`{first.name}` has the shape {first.shape}, so it cannot be read as one row per step.")
    return demo


def _no_demo_error(group: h5py.Group) -> ReadError:
    if group.name != "/":
        cause = f"`{group.name}` has no `actions`."
    elif not arrays_in(group):
        cause = "it opens as HDF5, and holds no arrays. Its recorder saved no demonstration."
    else:
        cause = (
            f"it opens as HDF5, but its layout is not supported: its top-level keys are {some_of(group, 8)}. Convert "
            "it to ALOHA's layout (`action` and `observations`) or robomimic's (`data/DEMO/actions` and `obs`)."
        )
    return ReadError(cause, kind=FaultKind.NOT_A_RECORDING)


def _add_camera(steps: Steps, demo: _Demo, name: str, array: h5py.Dataset, origin: Origin, channel_order: str) -> None:
    try:
        require_filters(array)
    except UnsupportedFieldError as error:
        return steps.mark_unread(array.name, str(error))
    if name not in demo.observed and len(array) != demo.length:
        return steps.mark_unread(array.name, "it does not have one picture for each step")
    channels = hdf5_pictures.channels_of(camera_label(name), array, channel_order)
    try:
        pictures = hdf5_pictures.pictures_of(array, channels, is_bottom_up(demo.group))
        steps.add_camera(camera_label(name), pictures, origin, sources=(array.name,), channels=channels)
    except PixelRangeError as error:
        steps.mark_unread(array.name, error.fault.cause)


def _add_vectors(steps: Steps, demo: _Demo, already_read: set[str], origin: Origin) -> None:
    """Add the state, action, reward and remaining numeric arrays as streams."""
    observed, others = dict[str, h5py.Dataset](), dict[str, h5py.Dataset]()
    for name, array in demo.observed.items():
        if array.name in already_read:
            continue
        if _is_constant(array, demo):
            steps.mark_unread(array.name, "a constant, with no row for each step", holds="description")
        elif _NOT_STATE.search(name):
            others[f"obs/{name}"] = array
        else:
            observed[name] = array
    for name, array in demo.others.items():
        if array.name in already_read:
            continue
        if (group := name.partition("/")[0]) in _UNREAD_GROUPS:
            reason, holds = _UNREAD_GROUPS[group]
            steps.mark_unread(array.name, reason, holds=holds)
        else:
            others[name] = array
    named_state = roles_of(observed).state
    observed = {
        name: array
        for name, array in observed.items()
        if numeric_arrays({name: array}, steps, holds="state" if name in named_state else "samples")
    }
    others = numeric_arrays(others, steps, demo.length)
    roles = roles_of(others)
    # robosuite's own files have only the simulator's `states`.
    state = observed or {name: others[name] for name in roles.state}
    joints = (state.keys() & {"qpos"} or roles_of(state).state) if demo.layout == "ALOHA" else ()
    add_table(steps, "state", "state", state, {STATE: joints or state}, origin=origin)
    actions = numeric_arrays(demo.actions, steps, holds="action")
    add_table(steps, "action", "action", actions, {ACTION: action_parts(roles_of(actions))})
    feedback = {name: others[name] for name in roles.feedback.values()}
    add_table(steps, "reward", "table", feedback, {key: [name] for key, name in roles.feedback.items()}, origin=origin)
    if demo.layout == "ALOHA" and "base_action" in others:
        # Whatever its name, Mobile ALOHA reads this from the wheels' encoders as the operator pushes the base.
        base = {"base_action": others.pop("base_action")}
        add_table(steps, "base_velocity", "table", base, {"observation.base_velocity": base}, origin=origin)
    add_table(steps, "other", "table", others, origin=origin)


def _is_constant(array: h5py.Dataset, demo: _Demo) -> bool:
    """Return whether an array is a constant such as camera intrinsics, and not a truncated log.

    A constant is small and has the same shape in every demonstration.
    """
    if not array.size or not array.shape or len(array) == demo.length or array.size > _MAX_CONSTANT_VALUES:
        return False
    if abs(len(array) - demo.length) == 1 and array.shape != (len(array),) * 2:
        return False
    path, demos = array.name.removeprefix(demo.group.name).lstrip("/"), demo.group.parent
    in_other_demos = (
        demos.get(f"{name}/{path}") for name in islice(demos, _DEMOS_TO_COMPARE) if demo.group.name != "/"
    )
    return all(other.shape == array.shape for other in in_other_demos if isinstance(other, h5py.Dataset))


READER = Reader(
    "hdf5",
    7,
    (".h5", ".hdf5"),
    read,
    frames,
    program="teleop",
    takes_rate=True,
    takes_channel_order=True,
    takes_folder_outcome=True,
    list_parts=list_demos,
    depths=depths,
    segmentations=segmentations,
    takes_segmentation=True,
    declares=declares,
    frames_version=6,
)
