"""RLDS: one `tf.train.Example` for each episode, in TFRecord shards. TensorFlow is not needed."""

import json
import math
import struct
import zlib
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from av import VideoFrame
from google.protobuf import message
from numpy.typing import NDArray

from egodata_assets.core import tfrecords
from egodata_assets.core.errors import some_of
from egodata_assets.core.records.streams import FaultKind, Reading
from egodata_assets.core.records.time import as_rate
from egodata_assets.sources.readers import depth_maps
from egodata_assets.sources.readers.base import Dataset, Part, Reader, ReadError
from egodata_assets.sources.readers.steps import MAX_VALUES_PER_STEP, Steps, columns_of, even_times_ns
from egodata_assets.sources.readers.stills import image_frame, plain_pictures

INFO, FEATURES = "dataset_info.json", "features.json"
_ASSUMED_RATE_HZ = Fraction(10)
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, zlib.error)


def list_episodes(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    parts, absent = [], []
    try:
        info = json.loads(fetch(INFO).read_bytes())
        for split in info["splits"]:
            lengths, number = [int(length) for length in split["shardLengths"]], 0
            for shard, length in enumerate(lengths):
                name = f"{info['name']}-{split['name']}.tfrecord-{shard:05d}-of-{len(lengths):05d}"
                if name in names:
                    parts += [
                        Part(f"{split['name']}-{number + n:06d}", (name,), (INFO, FEATURES), n) for n in range(length)
                    ]
                else:
                    absent.append(name)
                number += length
    except _MALFORMED as error:
        raise ReadError(f"{INFO} cannot be read ({error!r}). Copy the dataset again.") from None
    return Dataset(parts, [f"{len(absent)} of its shards are missing: {some_of(absent)}."] if absent else [])


def read(folder: Path, into: Path, *, part: str, rate_hz: str = "") -> Reading:
    specs, example = _open(folder, part)
    per_step = {key.removeprefix("steps/"): spec for key, spec in specs.items() if key.startswith("steps/")}
    count = len(example.get("steps/is_first", example.get("steps/is_last", [])))
    rate = as_rate(rate_hz) if rate_hz else _ASSUMED_RATE_HZ
    steps = Steps(into, even_times_ns(count, rate), rate, is_assumed=not rate_hz)
    tables: dict[str, dict[str, Any]] = {"state": {}, "action": {}, "other": {}}
    tasks: list[str] = []
    depth_keys = sorted(key for key, spec in per_step.items() if _depth_shape(key, spec))
    for key, spec in sorted(each for each in per_step.items() if each[0] not in depth_keys):
        values, name = example.get(f"steps/{key}", []), _label(key)
        if "image" in spec and _is_colour(spec["image"]) and not _is_padding(example, name, values):
            steps.camera(name, plain_pictures(_frames_of(values, key), "image"))
        elif key.endswith("language_instruction") and not tasks:
            tasks = [text.decode(errors="replace") for text in values]
        elif "embedding" not in key and (array := _tensor(spec.get("tensor"), values, count, key)) is not None:
            group = (
                "state" if key.startswith("observation/") else "action" if key.split("/")[0] == "action" else "other"
            )
            tables[group] |= columns_of(name, array)
        else:
            steps.leave(key, "")
    state = [name for name in tables["state"] if name.split(".")[0] == "state"] or list(tables["state"])
    features = {"state": {"observation.state": state}, "action": {"action": list(tables["action"])}, "other": {}}
    for label, columns in tables.items():
        if columns:
            steps.vectors(label, "table" if label == "other" else label, columns, features[label])
    for key in depth_keys:
        steps.depth(_label(key), key, _maps_of(example.get(f"steps/{key}", []), key, per_step[key]))
    return steps.reading(tasks, device={"format": "RLDS", "source_split": part.rpartition("-")[0]})


def frames(folder: Path, label: str, *, part: str, rate_hz: str = "") -> Iterator[VideoFrame]:
    specs, example = _open(folder, part)
    key = _key_of(specs, label)
    return _frames_of(example[key], key)


def depths(folder: Path, label: str, *, part: str, rate_hz: str = "") -> Iterator[NDArray[Any]]:
    specs, example = _open(folder, part)
    key = _key_of(specs, label)
    return _maps_of(example[key], key, specs[key])


def _key_of(specs: dict[str, Any], label: str) -> str:
    return next(key for key in specs if key.startswith("steps/") and _label(key) == label)


def _label(key: str) -> str:
    return key.removeprefix("steps/").removeprefix("observation/").replace("/", ".")


def _open(folder: Path, part: str) -> tuple[dict[str, Any], dict[str, Any]]:
    names = [path.name for path in folder.iterdir()]
    found = next(each for each in list_episodes(names, folder.joinpath).parts if each.name == part)
    try:
        specs = dict(_specs(json.loads((folder / FEATURES).read_bytes())))
    except (*_MALFORMED, OSError) as error:
        raise ReadError(f"{FEATURES} is missing or cannot be read ({type(error).__name__}). Copy it again.") from None
    try:
        example = tfrecords.example_type().FromString(_record(folder / found.recordings[0], found.position))
    except message.DecodeError:
        raise ReadError(f"record {found.position} is not an RLDS episode.", kind=FaultKind.NOT_A_RECORDING) from None
    lists = {entry.key: entry.value for entry in example.features.feature}
    return specs, {key: each.bytes.value or each.floats.value or each.integers.value for key, each in lists.items()}


def _specs(spec: dict[str, Any], key: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    if "featuresDict" in spec:
        for name, inner in spec["featuresDict"]["features"].items():
            yield from _specs(inner, f"{key}/{name}" if key else name)
    elif "sequence" in spec and key == "steps":
        yield from _specs(spec["sequence"]["feature"], key)
    else:
        yield key, spec


def _record(path: Path, position: int) -> bytes:
    def checked(data: bytes, stored: bytes) -> bytes:
        if tfrecords.checksum(data) != stored:
            cause = "fails its checksum" if len(stored) == 4 else "is truncated"
            raise ReadError(f"{path.name} {cause} at or before record {position}.", kind=FaultKind.DAMAGED)
        return data

    with path.open("rb") as file:
        for _ in range(position):
            file.seek(struct.unpack("<Q", checked(file.read(8), file.read(4)))[0] + 4, 1)
        (length,) = struct.unpack("<Q", checked(file.read(8), file.read(4)))
        return checked(file.read(min(length, path.stat().st_size)), file.read(4))


def _is_colour(image: dict[str, Any]) -> bool:
    return bool(image.get("dtype", "uint8") == "uint8" and image.get("shape", {}).get("dimensions", ["3"])[-1] == "3")


def _is_padding(example: dict[str, Any], name: str, images: Any) -> bool:
    """BridgeData fills the cameras that an episode lacks with one flat picture. Its flag alone is not reliable."""
    if list(example.get(f"episode_metadata/has_{name}", [1])) != [0] or len(set(images)) != 1:
        return False
    return not np.ptp(image_frame(images[0], name).to_ndarray())


def _frames_of(images: Any, key: str) -> Iterator[VideoFrame]:
    return (image_frame(data, f"frame {step} of {key}") for step, data in enumerate(images))


def _depth_shape(key: str, spec: dict[str, Any]) -> tuple[int, ...] | None:
    sizes = (spec.get("image") or spec.get("tensor") or {}).get("shape", {}).get("dimensions", [])
    return depth_maps.map_shape(key, tuple(int(size) for size in sizes))


def _maps_of(values: Any, key: str, spec: dict[str, Any]) -> Iterator[NDArray[Any]]:
    shape, tensor = _depth_shape(key, spec), spec.get("tensor")
    assert shape
    try:
        if tensor and tensor.get("encoding", "none") == "none":
            yield from np.array(values, tensor["dtype"]).reshape(-1, *shape)
            return
        for step, data in enumerate(values):
            about = f"map {step} of {key}"
            if tensor:
                pixels = np.frombuffer(zlib.decompress(data) if tensor["encoding"] == "zlib" else data, tensor["dtype"])
            elif spec["image"].get("dtype") == "float32":  # TFDS writes a float's four bytes as a PNG's four channels
                pixels = depth_maps.lossless_pixels(data, about)[0].view("<f4")
            else:
                pixels = depth_maps.picture_map(data, about)
            yield pixels.reshape(shape)
    except (*_MALFORMED, OverflowError):
        raise ReadError(f"`{key}` does not have the shape {list(shape)} on each step. Export it again.") from None


def _tensor(spec: dict[str, Any] | None, values: Any, count: int, key: str) -> Any:
    shape = [int(size) for size in spec.get("shape", {}).get("dimensions", [])] if spec else [-1]
    if not spec or spec.get("dtype") == "string" or not 0 < math.prod(shape) <= MAX_VALUES_PER_STEP or -1 in shape:
        return None
    try:
        if spec.get("encoding", "none") == "none":
            return np.array(values, np.float64).reshape(count, *shape)
        raw = b"".join(map(zlib.decompress, values) if spec["encoding"] == "zlib" else values)
        return np.frombuffer(raw, spec["dtype"]).reshape(count, *shape)
    except _MALFORMED:
        raise ReadError(f"`{key}` does not have the shape {shape} on each of {count} steps. Export it again.") from None


READER = Reader(
    "rlds",
    2,
    (),
    read,
    frames,
    program="teleop",
    takes_folder=True,
    takes_rate=True,
    marks_folder=lambda name, text: name.rpartition("/")[2] == INFO and "shardLengths" in text(),
    list_parts=list_episodes,
    depths=depths,
)
