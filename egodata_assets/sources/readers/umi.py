"""Reads UMI and Diffusion Policy replay buffers: Zarr arrays of concatenated episodes, cut at `meta/episode_ends`."""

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
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError, UnsupportedFieldError, files_under
from egodata_assets.sources.readers.channels import apply_channel_order, stated_order
from egodata_assets.sources.readers.field_names import ACTION, STATE, roles_of
from egodata_assets.sources.readers.steps import MAX_STEPS, MAX_VALUES_PER_STEP, Steps, columns_of, even_times_ns
from egodata_assets.sources.readers.stills import plain_pictures
from egodata_assets.sources.readers.zarr_arrays import ATTRIBUTES, DESCRIPTION, Array, Store, open_zip

type Vectors = dict[str, dict[str, NDArray[Any]]]  # each array's columns

_EPISODE_ENDS = "meta/episode_ends"
_UMI_RATE_HZ = Fraction(60000, 1001)  # a step is a frame of the GoPro
_ROBOT_RATE_HZ = Fraction(10)
_UMI_ARRAYS = (  # a pattern for the array's name, its stream and its unit
    (r"robot\d+_eef_pos", "trajectory", "m"),
    (r"robot\d+_eef_rot_axis_angle", "trajectory", "rad"),
    (r"robot\d+_gripper_width", "gripper", "m"),
)
_POSE = ActionMeaning(kind="end_effector_pose", reference="absolute", rotation="axis_angle", gripper="none")


def list_zip(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """List a zipped buffer's episodes. A file that does not open has none, and is ingested whole to report why."""
    (name,) = names
    with suppress(ReadError), open_zip(fetch(name)) as store:
        reader = _reader_override(store, ROBOT_READER)
        return Dataset([Part(part, (name,), reader=reader) for part in _episode_spans(store)], [])
    return Dataset([], [])


def list_folder(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """List the episodes of a buffer in a folder, each with the chunk files that it needs."""
    store = Store(names, lambda name: fetch(name).read_bytes())
    episodes, index = _episode_spans(store), Array(store, _EPISODE_ENDS)
    metadata = (name for name in names if name.endswith((DESCRIPTION, ATTRIBUTES, ".zgroup")))
    descriptions, reader = (
        (*metadata, *index.chunk_names(0, len(episodes))),
        _reader_override(store, ROBOT_FOLDER_READER),
    )
    arrays = [array for array in _arrays(store).values() if array.is_supported]
    chunks = {
        part: tuple(name for array in arrays for name in array.chunk_names(start, min(end, array.shape[0])))
        for part, (start, end) in episodes.items()
    }
    return Dataset(
        [Part(part, names or descriptions, descriptions, reader=reader) for part, names in chunks.items()], []
    )


def _reader_override(store: Store, reader: Reader) -> str:
    """Return the robot reader's name unless the buffer is UMI's. A robot's buffer has another default program."""
    return "" if _is_umi(store) else reader.name


def declares(path: Path, **_: str) -> list[str]:
    """Return the name of every array, attribute and other file in the buffer."""
    with _open_store(path) as store:
        return [*store.arrays(), *store.attributes(), *store.other_files()]


def read(path: Path, into: Path, *, part: str = "", rate_hz: str = "", channel_order: str = "") -> Reading:
    """Read one episode. The format stores no rate, so UMI's or Diffusion Policy's is assumed unless one is given."""
    with _open_store(path) as store:
        episodes, is_umi = _episode_spans(store), _is_umi(store)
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
            is_needed = _umi_stream_and_unit(name) if is_umi else name in (*roles.state, *roles.action)
            try:
                if not is_needed and not _is_camera(name, array):
                    _require_vector(array, total)
            except UnsupportedFieldError as error:
                steps.mark_unread(array.name, str(error), holds="action" if name in roles.action else "samples")
                continue
            if array.shape[:1] != (total,):
                raise ReadError(f"`{array.name}` has the shape {array.shape} for {total:,} steps. Generate it again.")
            if _is_camera(name, array):
                _add_camera(steps, _label(name), array, (start, end), channel_order)
            else:
                vectors[name] = columns_of(name.replace("/", "."), np.concatenate([*array.rows(start, end)]))
        (_add_umi_streams if is_umi else _add_robot_streams)(steps, vectors)
        steps.used[_EPISODE_ENDS] = "the episode's bounds"
        for name in (name for name in store.arrays() if name != _EPISODE_ENDS and not name.startswith("data/")):
            steps.mark_unread(name, "it is outside `data`, so nothing pairs it with the steps")
        for name in store.attributes():
            steps.mark_unread(name, "it is an attribute, with no value for each step", holds="description")
        for name in store.other_files():
            steps.mark_unread(name, "it is part of no Zarr array")
    return steps.reading(device={"format": "UMI replay buffer" if is_umi else "Diffusion Policy replay buffer"})


def _require_vector(array: Array, total: int) -> None:
    """Raise `UnsupportedFieldError` unless the array has a vector of numbers for each of `total` steps."""
    array.require_supported()
    if pixel_arrays.is_image(array.shape[1:]):
        raise UnsupportedFieldError("its pictures are not in colour")
    if np.prod(array.shape[1:], dtype=float) > MAX_VALUES_PER_STEP:
        raise UnsupportedFieldError(f"it has over {MAX_VALUES_PER_STEP:,} values a step")
    if array.shape[0] != total:
        raise UnsupportedFieldError(f"it has {array.shape[0]:,} rows for {total:,} steps")


def _add_camera(steps: Steps, label: str, array: Array, span: tuple[int, int], channel_order: str) -> None:
    channels = stated_order(label, channel_order)
    try:
        pictures = plain_pictures(_frames_of(array, span, channels), "zarr")
        steps.add_camera(label, pictures, sources=(array.name,), channels=channels)
    except pixel_arrays.PixelRangeError as error:
        steps.mark_unread(array.name, error.fault.cause)


def _add_stream(
    steps: Steps, label: str, kind: str, vectors: Vectors, features: Mapping[str, Iterable[str]], **stream_fields: Any
) -> None:
    if columns := {column: values for by_column in vectors.values() for column, values in by_column.items()}:
        exports = {key: [column for name in names for column in vectors[name]] for key, names in features.items()}
        steps.add_vectors(
            label, kind, columns, exports, sources=tuple(f"data/{name}" for name in vectors), **stream_fields
        )


def _add_umi_streams(steps: Steps, vectors: Vectors) -> None:
    """Add UMI's pose and gripper width as estimates.

    SLAM gives the pose, and tags on the fingers give the width. Neither is a command, though UMI trains on them.
    """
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
    stream_and_unit = {
        name: _umi_stream_and_unit(name) or ("action" if name == ACTION else "other", "") for name in vectors
    }
    for label, (kind, key, stream_fields) in streams.items():
        selected = {name: columns for name, columns in vectors.items() if stream_and_unit[name][0] == label}
        units = {
            column: stream_and_unit[name][1]
            for name in selected
            for column in selected[name]
            if stream_and_unit[name][1]
        }
        _add_stream(steps, label, kind, selected, {key: selected} if key else {}, units=units, **stream_fields)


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
    """Yield one camera's frames for an episode."""
    with _open_store(path) as store:
        episodes = _episode_spans(store)
        cameras = {_label(name): array for name, array in _arrays(store).items() if _is_camera(name, array)}
        span = episodes[part or next(iter(episodes))]
        yield from _frames_of(cameras[label], span, stated_order(label, channel_order))


@contextmanager
def _open_store(path: Path) -> Iterator[Store]:
    if path.is_dir():
        yield Store(set(files_under(path)), lambda name: (path / name).read_bytes())
    else:
        with open_zip(path) as store:
            yield store


def _episode_spans(store: Store) -> dict[str, tuple[int, int]]:
    """Return each episode's first row and the row after its last, by the episode's name."""
    if any(name.endswith(f"{_EPISODE_ENDS}/zarr.json") for name in store.names):
        raise ReadError("it is Zarr v3, and only v2 is read. Save it again with `zarr_format=2`.")
    if f"{_EPISODE_ENDS}/{DESCRIPTION}" not in store.names or not store.arrays("data/"):
        cause = f"it lacks the Zarr v2 arrays `{_EPISODE_ENDS}` and `data/*`, so it is not UMI's replay buffer."
        raise ReadError(cause, kind=FaultKind.NOT_A_RECORDING)
    index = Array(store, _EPISODE_ENDS)
    if len(index.shape) != 1 or not 0 < index.shape[0] <= MAX_STEPS or index.dtype.kind not in "iu":
        raise ReadError(f"`{_EPISODE_ENDS}` lists no episodes. Generate the buffer again.")
    spans = list(pairwise([0, *np.concatenate([*index.rows(0, index.shape[0])]).tolist()]))
    for number, (start, end) in enumerate(spans):
        if not 0 <= end - start <= MAX_STEPS:
            raise ReadError(
                f"`{_EPISODE_ENDS}` has episode {number} from row {start:,} to {end:,}. Generate the buffer again."
            )
    return {f"episode-{number:06d}": span for number, span in enumerate(spans)}


def _arrays(store: Store) -> dict[str, Array]:
    return {name.removeprefix("data/"): Array(store, name) for name in store.arrays("data/")}


def _is_umi(store: Store) -> bool:
    return f"data/robot0_eef_pos/{DESCRIPTION}" in store.names


def _umi_stream_and_unit(name: str) -> tuple[str, str] | None:
    """Return the stream and unit of one of UMI's standard arrays, or None for any other."""
    return next(((label, unit) for pattern, label, unit in _UMI_ARRAYS if re.fullmatch(pattern, name)), None)


def _is_camera(name: str, array: Array) -> bool:
    return pixel_arrays.is_camera(name, array.shape[1:], array.dtype) and (name.endswith("_rgb") or array.is_supported)


def _label(name: str) -> str:
    return name.removesuffix("_rgb").replace("/", "_")


def _frames_of(array: Array, span: tuple[int, int], channels: ChannelOrder | None) -> Iterator[VideoFrame]:
    frames = pixel_arrays.frames_of(array.name, array.shape[1:], lambda: chain.from_iterable(array.rows(*span)))
    return (apply_channel_order(frame, channels) for frame in frames)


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
    marks_folder=lambda name, text: f"/{name}".endswith((f"/{_EPISODE_ENDS}/0", f"/{_EPISODE_ENDS}/zarr.json")),
    marker_depth=3,
    has_hidden_files=True,
    list_parts=list_folder,
)
ROBOT_READER = replace(READER, name="replay_zip", suffixes=(), program="teleop")
ROBOT_FOLDER_READER = replace(FOLDER_READER, name="replay_zarr", marks_folder=None, program="teleop")
