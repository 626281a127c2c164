"""Reads RLDS as TFDS stores it, one `tf.train.Example` per episode in TFRecord shards, without TensorFlow."""

import json
import math
import struct
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import message
from numpy.typing import NDArray

from egodata_assets.core import tfrecords
from egodata_assets.core.errors import some_of
from egodata_assets.core.records.streams import FaultKind
from egodata_assets.sources.readers import depth_maps
from egodata_assets.sources.readers.base import Dataset, Part, ReadError
from egodata_assets.sources.readers.steps import refuse_lfs_pointer

INFO, FEATURES = "dataset_info.json", "features.json"
STEPS = "steps/"
_DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, zlib.error)


@dataclass(frozen=True)
class Field:
    """One feature of `features.json`, with an episode's values for it."""

    key: str  # the full path, as in `steps/observation/state`
    spec: dict[str, Any]
    values: Sequence[Any]

    @property
    def name(self) -> str:
        """Return the key without its `steps/` prefix."""
        return self.key.removeprefix(STEPS)

    @property
    def _tensor_spec(self) -> dict[str, Any]:
        return dict(self.spec.get("tensor") or self.spec.get("image") or {})

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the shape of one step's value, with -1 for a size that varies."""
        return tuple(int(size) for size in self._tensor_spec.get("shape", {}).get("dimensions", []))

    @property
    def dtype(self) -> str:
        """Return the name of the value type, as TFDS writes it."""
        return str(self._tensor_spec.get("dtype", "int64" if "classLabel" in self.spec else "uint8"))

    @property
    def is_text(self) -> bool:
        """Return whether the field holds one string per value."""
        return "text" in self.spec or (self.dtype == "string" and math.prod(self.shape) == 1)

    @property
    def is_numeric(self) -> bool:
        """Return whether the field is a tensor of numbers or booleans with a fixed shape, or a class label."""
        is_known = self.dtype == "bool" or self.dtype.startswith(("int", "uint", "float"))
        return bool(self.spec.keys() & {"tensor", "classLabel"}) and is_known and min(self.shape, default=1) > 0

    def texts(self) -> list[str]:
        """Return the values decoded as UTF-8."""
        return [text.decode(errors="replace") for text in self.values if isinstance(text, bytes)]

    def array(self, count: int) -> NDArray[Any]:
        """Return the values as an array with one row for each of `count` steps, or raise `ReadError`."""
        encoding = self._tensor_spec.get("encoding", "none").lower()
        try:
            if encoding == "none":  # a float is stored in 32 bits, and an integer as the bits of an int64
                is_integer = bool(self.values) and isinstance(self.values[0], int)
                stored = np.array(self.values, np.int64 if is_integer else np.float32)
                return (stored.astype(self.dtype) if is_integer else stored).reshape(count, *self.shape)
            raw = b"".join(map(zlib.decompress, self.values) if encoding == "zlib" else self.values)
            return np.frombuffer(raw, self.dtype).reshape(count, *self.shape)
        except _MALFORMED:
            raise ReadError(
                f"`{self.name}` does not have the shape {list(self.shape)} on each of {count} steps. Export it again."
            ) from None

    def depth_maps(self, count: int) -> Iterator[NDArray[Any]]:
        """Yield each step's depth map, from a tensor or from encoded images."""
        shape = depth_maps.map_shape(self.name, self.shape)
        assert shape
        if "image" not in self.spec:
            yield from self.array(count).reshape(count, *shape)
            return
        for step, data in enumerate(self.values):
            map_name = f"map {step} of {self.name}"
            try:
                if self.dtype == "float32":  # TFDS writes a float's four bytes as a PNG's four channels
                    yield depth_maps.lossless_pixels(data, map_name)[0].view("<f4").reshape(shape)
                else:
                    yield depth_maps.picture_map(data, map_name).reshape(shape)
            except _MALFORMED:
                raise ReadError(f"{map_name} does not have the shape {list(shape)}.") from None


@dataclass(frozen=True)
class Episode:
    """One RLDS episode's fields, with its dataset's name and description."""

    dataset: str
    description: str  # of the dataset
    fields: dict[str, Field]  # by key
    undeclared: list[str]  # keys of the record that `features.json` does not have

    @property
    def length(self) -> int:
        """Return the number of steps, from the flags that RLDS requires, or else from any image or numeric field."""
        flags = (self.fields.get(f"{STEPS}{name}") for name in ("is_first", "is_last"))
        for field in filter(None, (*flags, *self.fields.values())):
            if field.key.startswith(STEPS) and field.values and (field.is_numeric or "image" in field.spec):
                return len(field.values) // (1 if isinstance(field.values[0], bytes) else math.prod(field.shape))
        return 0


def list_episodes(names: Collection[str], fetch: Callable[[str], Path]) -> Dataset:
    """List the episodes of every shard that is present, from `dataset_info.json` alone."""
    parts, missing_shards = [], []
    try:
        info = json.loads(fetch(INFO).read_bytes())
        if (file_format := info.get("fileFormat", "tfrecord")) != "tfrecord":
            raise ReadError(
                f"its shards are `{file_format}`, and only `tfrecord` is read. Run `tfds convert_format` on it."
            )
        for split in info["splits"]:
            lengths, number = [int(length) for length in split.get("shardLengths", [])], 0
            for shard, length in enumerate(lengths):
                if (name := _shard_name(info, split, shard, len(lengths))) in names:
                    parts += [
                        Part(f"{split['name']}-{number + n:06d}", (name,), (INFO, FEATURES), n) for n in range(length)
                    ]
                else:
                    missing_shards.append(name)
                number += length
    except _MALFORMED as error:
        raise ReadError(f"{INFO} cannot be read ({error!r}). Copy the dataset again.") from None
    return Dataset(
        parts,
        [f"{len(missing_shards)} of its shards are missing: {some_of(missing_shards)}."] if missing_shards else [],
    )


def _shard_name(info: dict[str, Any], split: dict[str, Any], shard: int, shards: int) -> str:
    """Return a shard's file name from the split's template. EnvLogger's template omits the number of shards."""
    name, digits = str(split.get("filepathTemplate") or _DEFAULT_TEMPLATE), max(5, len(str(shards)))
    index, count = f"{shard:0{digits}d}", f"{shards:0{digits}d}"
    words = {"DATASET": info["name"], "SPLIT": split["name"], "FILEFORMAT": "tfrecord", "SHARD_INDEX": index}
    for word, value in (words | {"NUM_SHARDS": count, "SHARD_X_OF_Y": f"{index}-of-{count}"}).items():
        name = name.replace(f"{{{word}}}", value)
    return name


def feature_specs(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the specification of every leaf feature in `features.json`, by its key."""
    try:
        return dict(_leaves(json.loads((folder / FEATURES).read_bytes())))
    except (*_MALFORMED, OSError) as error:
        raise ReadError(f"{FEATURES} is missing or cannot be read ({type(error).__name__}). Copy it again.") from None


def _leaves(spec: dict[str, Any], key: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    if "featuresDict" in spec:
        for name, inner in spec["featuresDict"].get("features", {}).items():
            yield from _leaves(inner, f"{key}/{name}" if key else name)
    elif "sequence" in spec and key == "steps":
        yield from _leaves(spec["sequence"]["feature"], key)
    else:
        yield key, spec


def open_episode(folder: Path, part: str) -> Episode:
    """Read and parse one episode's record from its shard."""
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    listed = next(episode for episode in list_episodes(names, folder.joinpath).parts if episode.name == part)
    specs = feature_specs(folder)
    if not any(key.startswith(STEPS) for key in specs):
        cause = f"{FEATURES} has no `steps`, so this TFDS dataset is not RLDS."
        raise ReadError(cause, kind=FaultKind.NOT_A_RECORDING)
    try:
        example = tfrecords.example_type().FromString(_read_record(folder / listed.recordings[0], listed.position))
    except message.DecodeError:
        raise ReadError(f"record {listed.position} is not an RLDS episode.", kind=FaultKind.NOT_A_RECORDING) from None
    lists = {entry.key: entry.value for entry in example.features.feature}
    values = {
        key: feature.bytes.value or feature.floats.value or feature.integers.value for key, feature in lists.items()
    }
    # A feature of varying length is stored under several keys below its own.
    undeclared = [
        key for key in values if key not in specs and not key.startswith(tuple(f"{declared}/" for declared in specs))
    ]
    fields = {key: Field(key, spec, values.get(key, [])) for key, spec in sorted(specs.items())}
    info = json.loads((folder / INFO).read_bytes())
    return Episode(str(info["name"]), str(info.get("description", "")), fields, sorted(undeclared))


def _read_record(path: Path, position: int) -> bytes:
    def checked(data: bytes, stored: bytes) -> bytes:
        if tfrecords.checksum(data) != stored:
            cause = "fails its checksum" if len(stored) == 4 else "is truncated"
            raise ReadError(f"{path.name} {cause} at or before record {position}.", kind=FaultKind.DAMAGED)
        return data

    refuse_lfs_pointer(path, path.name)
    with path.open("rb") as file:
        for _ in range(position):
            file.seek(struct.unpack("<Q", checked(file.read(8), file.read(4)))[0] + 4, 1)
        (length,) = struct.unpack("<Q", checked(file.read(8), file.read(4)))
        return checked(file.read(min(length, path.stat().st_size)), file.read(4))
