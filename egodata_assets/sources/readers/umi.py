"""The replay buffer of UMI and Diffusion Policy: episodes end to end in Zarr arrays, cut at `meta/episode_ends`."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.streams import ActionMeaning, ChannelOrder, FaultKind, Reading
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers import pixel_arrays
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError, files_under
from egodata_assets.sources.readers.channels import in_true_colours, stated_order
from egodata_assets.sources.readers.field_names import ACTION, STATE, roles_of
from egodata_assets.sources.readers.steps import MAX_STEPS, MAX_VALUES_PER_STEP, Steps, columns_of, even_times_ns
from egodata_assets.sources.readers.stills import plain_pictures
from egodata_assets.sources.readers.zarr_arrays import ATTRIBUTES, DESCRIPTION, Array, Store, zipped

type Vectors = dict[str, dict[str, NDArray[Any]]]  # each array's columns

_ENDS = "meta/episode_ends"
_UMI_RATE_HZ = Fraction(60000, 1001)  # a step is a frame of the GoPro
_ROBOT_RATE_HZ = Fraction(10)
_ESTIMATES = (  # an array's name, its stream and its unit
    (r"robot\d+_eef_pos", "trajectory", "m"),
    (r"robot\d+_eef_rot_axis_angle", "trajectory", "rad"),
    (r"robot\d+_gripper_width", "gripper", "m"),
)
_POSE = ActionMeaning(kind="end_effector_pose", reference="absolute", rotation="axis_angle", gripper="none")


def list_zip(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """A file that does not open is one capture, whose verdict says why."""
    (name,) = names
    with suppress(ReadError), zipped(fetch(name)) as store:
        reader = _reader_for(store, ROBOT_READER)
        return Dataset([Part(part, (name,), reader=reader) for part in _episodes(store)], [])
    return Dataset([], [])


def list_folder(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    store = Store(names, lambda name: fetch(name).read_bytes())
    episodes, index = _episodes(store), Array(store, _ENDS)
    metadata = (name for name in names if name.endswith((DESCRIPTION, ATTRIBUTES, ".zgroup")))
    described, reader = (*metadata, *index.chunk_names(0, len(episodes))), _reader_for(store, ROBOT_FOLDER_READER)
    arrays = [array for array in _arrays(store).values() if not array.why_unreadable]
    chunks = {
        part: tuple(name for array in arrays for name in array.chunk_names(start, min(end, array.shape[0])))
        for part, (start, end) in episodes.items()
    }
    return Dataset([Part(part, names or described, described, reader=reader) for part, names in chunks.items()], [])


def _reader_for(store: Store, reader: Reader) -> str:
    """A robot's buffer has a reader of its own, since its default program is another."""
    return "" if _is_umi(store) else reader.name


def declares(path: Path, **_: str) -> list[str]:
    with _opened(path) as store:
        return [*store.arrays(), *store.attributes(), *store.other_files()]


def read(path: Path, into: Path, *, part: str = "", rate_hz: str = "", channel_order: str = "") -> Reading:
    with _opened(path) as store:
        episodes, is_umi = _episodes(store), _is_umi(store)
        if not part and len(episodes) != 1:
            raise ReadError(f"it holds {len(episodes)} episodes. Ingest it by itself, with no manifest that lists it.")
        spans = list(episodes.values())
        (start, end), total = episodes[part] if part else spans[0], spans[-1][1]
        rate = as_rate(rate_hz) if rate_hz else _UMI_RATE_HZ if is_umi else _ROBOT_RATE_HZ
        steps = Steps(into, even_times_ns(end - start, rate), rate, is_assumed=not rate_hz)
        vectors: Vectors = {}
        arrays = _arrays(store)
        roles = roles_of(arrays)
        for name, array in arrays.items():
            is_needed = _estimate(name) if is_umi else name in (*roles.state, *roles.action)
            if not is_needed and not _is_camera(name, array) and (reason := _why_no_vector(array, total)):
                steps.leave(array.name, reason, holds="action" if name in roles.action else "samples")
            elif array.shape[:1] != (total,):
                raise ReadError(f"`{array.name}` has the shape {array.shape} for {total:,} steps. Generate it again.")
            elif _is_camera(name, array):
                _add_camera(steps, _label(name), array, (start, end), channel_order)
            else:
                vectors[name] = columns_of(name.replace("/", "."), np.concatenate([*array.rows(start, end)]))
        (_add_umi_streams if is_umi else _add_robot_streams)(steps, vectors)
        steps.used[_ENDS] = "the episode's bounds"
        for name in (name for name in store.arrays() if name != _ENDS and not name.startswith("data/")):
            steps.leave(name, "it is outside `data`, so nothing pairs it with the steps")
        for name in store.attributes():
            steps.leave(name, "it is an attribute, with no value for each step", holds="description")
        for name in store.other_files():
            steps.leave(name, "it is part of no Zarr array")
    return steps.reading(device={"format": "UMI replay buffer" if is_umi else "Diffusion Policy replay buffer"})


def _why_no_vector(array: Array, total: int) -> str | None:
    if array.why_unreadable:
        return array.why_unreadable
    if pixel_arrays.is_image(array.shape[1:]):
        return "its pictures are not in colour"
    if np.prod(array.shape[1:], dtype=float) > MAX_VALUES_PER_STEP:
        return f"it has over {MAX_VALUES_PER_STEP:,} values a step"
    return f"it has {array.shape[0]:,} rows for {total:,} steps" if array.shape[0] != total else None


def _add_camera(steps: Steps, label: str, array: Array, span: tuple[int, int], channel_order: str) -> None:
    channels = stated_order(label, channel_order)
    try:
        pictures = plain_pictures(_frames_of(array, span, channels), "zarr")
        steps.camera(label, pictures, sources=(array.name,), channels=channels)
    except pixel_arrays.PixelRangeError as error:
        steps.leave(array.name, error.fault.cause)


def _add_stream(
    steps: Steps, label: str, kind: str, vectors: Vectors, features: Mapping[str, Iterable[str]], **known: Any
) -> None:
    if columns := {column: values for own in vectors.values() for column, values in own.items()}:
        exports = {key: [column for name in names for column in vectors[name]] for key, names in features.items()}
        steps.vectors(label, kind, columns, exports, sources=tuple(f"data/{name}" for name in vectors), **known)


def _add_umi_streams(steps: Steps, vectors: Vectors) -> None:
    """SLAM gives the pose, and tags on the fingers the width. Neither is a command, though UMI trains on them."""
    streams: dict[str, tuple[str, str | None, dict[str, Any]]] = {
        "trajectory": (
            "pose",
            "observation.trajectory",
            {"origin": Origin.ESTIMATE, "frame": "T_world_tcp", "hindsight": True, "meaning": _POSE},
        ),
        "gripper": ("gripper", "observation.gripper", {"origin": Origin.ESTIMATE}),
        "action": ("action", ACTION, {}),
        "other": ("table", None, {"origin": Origin.ESTIMATE}),
    }
    places = {name: _estimate(name) or ("action" if name == ACTION else "other", "") for name in vectors}
    for label, (kind, key, stated) in streams.items():
        own = {name: columns for name, columns in vectors.items() if places[name][0] == label}
        units = {column: places[name][1] for name in own for column in own[name] if places[name][1]}
        _add_stream(steps, label, kind, own, {key: own} if key else {}, units=units, **stated)


def _add_robot_streams(steps: Steps, vectors: Vectors) -> None:
    roles = roles_of(vectors)
    rest = [name for name in vectors if roles.kind_of(name) == "table" and name not in roles.feedback.values()]
    streams: list[tuple[str, str, Iterable[str], Mapping[str, Iterable[str]]]] = [
        ("state", "state", roles.all_state, {STATE: roles.state}),
        ("action", "action", roles.all_actions, {ACTION: roles.action}),
        ("reward", "table", roles.feedback.values(), {key: [name] for key, name in roles.feedback.items()}),
        ("other", "table", rest, {}),
    ]
    for label, kind, names, features in streams:
        _add_stream(steps, label, kind, {name: vectors[name] for name in names}, features)


def frames(path: Path, label: str, *, part: str = "", channel_order: str = "", **_: str) -> Iterator[VideoFrame]:
    with _opened(path) as store:
        episodes = _episodes(store)
        cameras = {_label(name): array for name, array in _arrays(store).items() if _is_camera(name, array)}
        span = episodes[part or next(iter(episodes))]
        yield from _frames_of(cameras[label], span, stated_order(label, channel_order))


@contextmanager
def _opened(path: Path) -> Iterator[Store]:
    if path.is_dir():
        yield Store(set(files_under(path)), lambda name: (path / name).read_bytes())
    else:
        with zipped(path) as store:
            yield store


def _episodes(store: Store) -> dict[str, tuple[int, int]]:
    """Each one's first row, and the row after its last."""
    if any(name.endswith(f"{_ENDS}/zarr.json") for name in store.names):
        raise ReadError("it is Zarr v3, and only v2 is read. Save it again with `zarr_format=2`.")
    if f"{_ENDS}/{DESCRIPTION}" not in store.names or not store.arrays("data/"):
        cause = f"it lacks the Zarr v2 arrays `{_ENDS}` and `data/*`, so it is not UMI's replay buffer."
        raise ReadError(cause, kind=FaultKind.NOT_A_RECORDING)
    index = Array(store, _ENDS)
    if len(index.shape) != 1 or not 0 < index.shape[0] <= MAX_STEPS or index.dtype.kind not in "iu":
        raise ReadError(f"`{_ENDS}` lists no episodes. Generate the buffer again.")
    spans = list(pairwise([0, *np.concatenate([*index.rows(0, index.shape[0])]).tolist()]))
    for number, (start, end) in enumerate(spans):
        if not 0 <= end - start <= MAX_STEPS:
            raise ReadError(f"`{_ENDS}` has episode {number} from row {start:,} to {end:,}. Generate the buffer again.")
    return {f"episode-{number:06d}": span for number, span in enumerate(spans)}


def _arrays(store: Store) -> dict[str, Array]:
    return {name.removeprefix("data/"): Array(store, name) for name in store.arrays("data/")}


def _is_umi(store: Store) -> bool:
    return f"data/robot0_eef_pos/{DESCRIPTION}" in store.names


def _estimate(name: str) -> tuple[str, str] | None:
    """Return the stream and the unit of one of UMI's own arrays."""
    return next(((label, unit) for pattern, label, unit in _ESTIMATES if re.fullmatch(pattern, name)), None)


def _is_camera(name: str, array: Array) -> bool:
    return pixel_arrays.is_camera(name, array.shape[1:], array.dtype) and (
        name.endswith("_rgb") or not array.why_unreadable
    )


def _label(name: str) -> str:
    return name.removesuffix("_rgb").replace("/", "_")


def _frames_of(array: Array, span: tuple[int, int], channels: ChannelOrder | None) -> Iterator[VideoFrame]:
    frames = pixel_arrays.frames_of(array.name, array.shape[1:], lambda: chain.from_iterable(array.rows(*span)))
    return (in_true_colours(frame, channels) for frame in frames)


READER = Reader(
    "umi_zip",
    3,
    (".zarr.zip",),
    read,
    frames,
    program="handheld",
    takes_rate=True,
    takes_channel_order=True,
    list_parts=list_zip,
    declares=declares,
)
FOLDER_READER = replace(
    READER,
    name="umi_zarr",
    suffixes=(),
    takes_folder=True,
    marks_folder=lambda name, text: f"/{name}".endswith((f"/{_ENDS}/0", f"/{_ENDS}/zarr.json")),
    marker_depth=3,
    has_hidden_files=True,
    list_parts=list_folder,
)
ROBOT_READER = replace(READER, name="replay_zip", suffixes=(), program="teleop")
ROBOT_FOLDER_READER = replace(FOLDER_READER, name="replay_zarr", marks_folder=None, program="teleop")
