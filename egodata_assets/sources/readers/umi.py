"""UMI's replay buffer: every episode end to end in Zarr arrays, cut at `meta/episode_ends`."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame

from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.streams import ActionMeaning, FaultKind, Reading
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers.base import MAX_PIXELS, Dataset, Part, Reader, ReadError, files_under
from egodata_assets.sources.readers.steps import MAX_STEPS, MAX_VALUES_PER_STEP, Steps, columns_of, even_times_ns
from egodata_assets.sources.readers.stills import plain_pictures
from egodata_assets.sources.readers.zarr_arrays import DESCRIPTION, Array, Store, zipped

_ENDS = "meta/episode_ends"
_USUAL_RATE_HZ = Fraction(60000, 1001)  # a step is a frame of the GoPro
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
        return Dataset([Part(part, (name,)) for part in _episodes(store)], [])
    return Dataset([], [])


def list_folder(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    store = Store(names, lambda name: fetch(name).read_bytes())
    episodes, index = _episodes(store), Array(store, _ENDS)
    described = (*(name for name in names if name.endswith(DESCRIPTION)), *index.chunk_names(0, len(episodes)))
    arrays = [array for array in _arrays(store).values() if not array.why_unreadable]
    chunks = {
        part: tuple(name for array in arrays for name in array.chunk_names(start, min(end, array.shape[0])))
        for part, (start, end) in episodes.items()
    }
    return Dataset([Part(part, names or described, described) for part, names in chunks.items()], [])


def read(path: Path, into: Path, *, part: str = "", rate_hz: str = "") -> Reading:
    with _opened(path) as store:
        episodes, arrays = _episodes(store), _arrays(store)
        if not part and len(episodes) != 1:
            raise ReadError(f"it holds {len(episodes)} episodes. Ingest it by itself, with no manifest that lists it.")
        spans = list(episodes.values())
        (start, end), total = episodes[part] if part else spans[0], spans[-1][1]
        rate = as_rate(rate_hz) if rate_hz else _USUAL_RATE_HZ
        steps = Steps(into, even_times_ns(end - start, rate), rate, is_assumed=not rate_hz)
        tables: dict[str, dict[str, Any]] = {"trajectory": {}, "gripper": {}, "action": {}, "other": {}}
        units: dict[str, dict[str, str]] = {label: {} for label in tables}
        for name, array in arrays.items():
            known = [(label, unit) for pattern, label, unit in _ESTIMATES if re.fullmatch(pattern, name)]
            label, unit = known[0] if known else ("action" if name == "action" else "other", None)
            is_large = np.prod(array.shape[1:], dtype=float) > MAX_VALUES_PER_STEP
            if not known and not _is_camera(name, array) and (array.why_unreadable or is_large):
                steps.leave(array.name, array.why_unreadable or "too many values for each step")
            elif array.shape[:1] != (total,):
                raise ReadError(f"`{array.name}` has the shape {array.shape} for {total:,} steps. Generate it again.")
            elif _is_camera(name, array):
                steps.camera(_label(name), plain_pictures(_frames_of(array, start, end), "zarr"))
            else:
                columns = columns_of(name.replace("/", "."), np.concatenate([*array.rows(start, end)]))
                tables[label] |= columns
                units[label] |= dict.fromkeys(columns, unit) if unit else {}
    # SLAM gives the pose, and tags on the fingers the width. Neither is a command, though UMI trains on them as one.
    streams: dict[str, tuple[str, str | None, dict[str, Any]]] = {
        "trajectory": (
            "pose",
            "observation.trajectory",
            {"origin": Origin.ESTIMATE, "frame": "T_world_tcp", "hindsight": True, "meaning": _POSE},
        ),
        "gripper": ("gripper", "observation.gripper", {"origin": Origin.ESTIMATE}),
        "action": ("action", "action", {}),
        "other": ("table", None, {"origin": Origin.ESTIMATE}),
    }
    for label, (kind, key, stated) in streams.items():
        if columns := tables[label]:
            steps.vectors(label, kind, columns, {key: list(columns)} if key else {}, units=units[label], **stated)
    return steps.reading(device={"format": "UMI replay buffer"})


def frames(path: Path, label: str, *, part: str = "", rate_hz: str = "") -> Iterator[VideoFrame]:
    with _opened(path) as store:
        episodes = _episodes(store)
        cameras = {_label(name): array for name, array in _arrays(store).items() if _is_camera(name, array)}
        yield from _frames_of(cameras[label], *episodes[part or next(iter(episodes))])


@contextmanager
def _opened(path: Path) -> Iterator[Store]:
    if path.is_dir():
        yield Store(set(files_under(path)), lambda name: (path / name).read_bytes())
    else:
        with zipped(path) as store:
            yield store


def _episodes(store: Store) -> dict[str, tuple[int, int]]:
    """Each one's first row, and the row after its last."""
    if not all(f"{name}/{DESCRIPTION}" in store.names for name in (_ENDS, "data/robot0_eef_pos")):
        cause = f"it lacks the Zarr v2 arrays `{_ENDS}` and `data/robot0_eef_pos`, so it is not UMI's replay buffer."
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
    return {name.removeprefix("data/"): Array(store, name) for name in store.arrays("data")}


def _is_camera(name: str, array: Array) -> bool:
    return name.endswith("_rgb") and len(array.shape) == 4 and array.shape[3] == 3 and array.dtype == np.uint8


def _label(name: str) -> str:
    return name.removesuffix("_rgb").replace("/", "_")


def _frames_of(array: Array, start: int, end: int) -> Iterator[VideoFrame]:
    if array.shape[1] * array.shape[2] > MAX_PIXELS:
        raise ReadError(f"`{array.name}` has more than {MAX_PIXELS // 10**6} megapixels a frame.")
    return (VideoFrame.from_ndarray(pixels, format="rgb24") for rows in array.rows(start, end) for pixels in rows)


READER = Reader("umi_zip", 2, (".zarr.zip",), read, frames, program="handheld", takes_rate=True, list_parts=list_zip)
FOLDER_READER = replace(
    READER,
    name="umi_zarr",
    suffixes=(),
    takes_folder=True,
    marks_folder=lambda name, text: f"/{name}".endswith(f"/{_ENDS}/0"),
    marker_depth=3,
    has_hidden_files=True,
    list_parts=list_folder,
)
