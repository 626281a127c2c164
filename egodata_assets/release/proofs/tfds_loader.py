"""Reads an RLDS split back with TensorFlow Datasets."""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np

from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports import rlds
from egodata_assets.release.exports.base import Destination, Loaded, Reopened
from egodata_assets.sources.readers.field_names import REWARD


class TfdsLoader(Reopened):
    """A split, opened in TensorFlow Datasets. Without TensorFlow, its records are decoded with NumPy."""

    is_transcoded = has_windows = True

    def __init__(self, destination: Destination) -> None:
        import tensorflow_datasets as tfds

        self._destination, self._builder = destination, tfds.builder_from_directory(str(destination.root))
        self.episodes = self._builder.info.splits[str(destination.split)].num_examples
        self.statistics = json.loads((destination.root / rlds.STATISTICS).read_bytes())
        self.loader = f"tensorflow-datasets {version('tensorflow-datasets')}"
        if find_spec("tensorflow"):
            in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False, skip_prefetch=True)
            self._episodes = iter(tfds.as_numpy(self._builder.as_dataset(str(destination.split), read_config=in_order)))
            self.loader += f" on TensorFlow {import_module('tensorflow').__version__}"
        else:
            self._episodes = map(self._builder.info.features.deserialize_example_np, self._records())
            self.loader += ", decoding records without TensorFlow"

    def _records(self) -> Iterator[bytes]:
        for shard in self._builder.info.splits[str(self._destination.split)].filenames:
            with (self._destination.root / shard).open("rb") as file:
                while head := file.read(12):
                    yield file.read(struct.unpack("<Q4x", head)[0] + 4)[:-4]

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read the next episode back, and test its `is_first`, `is_last` and `is_terminal` flags."""
        episode = next(self._episodes)
        pictures: dict[str, list[Any]] = {key: [] for key in (*canonical.cameras, *canonical.maps)}
        values: dict[str, list[Any]] = {name: [] for name in canonical.columns}
        tasks, flags = [], []
        for number, step in enumerate(episode["steps"]):
            for name, column in (values | pictures if number in steps else values).items():
                column.append(_step_value(step, name))
            if rlds.has_reward(self._destination.layout):  # compare RLDS's own `reward` field
                values[REWARD][-1] = np.reshape(step[rlds.RLDS_REWARD], 1)
            tasks.append(_text(step[rlds.INSTRUCTION]))
            flags.append([bool(step[name]) for name in ("is_first", "is_last", "is_terminal")])
        last, ends = len(flags) - 1, rlds.is_terminal(canonical.episode, self._destination.plan)
        is_right = flags == [[n == 0, n == last, n == last and ends] for n in range(len(flags))]
        faults = [("windows", "has is_first, is_last or is_terminal on the wrong step")] * (not is_right)
        arrays = {name: np.array(column) for name, column in values.items()}
        return Loaded(_text(episode["episode_metadata"]["id"]), tasks, arrays, pictures, faults)


def _step_value(step: Mapping[str, Any], column: str) -> Any:
    folder, _, name = rlds.path_of(column).rpartition("/")
    return (step[folder] if folder else step)[name]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
