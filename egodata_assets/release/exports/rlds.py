"""Exports RLDS as TFDS stores it: one `tf.train.Example` per episode, in TFRecord shards. TensorFlow is not needed."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from av import VideoFrame

from egodata_assets.core import tfrecords
from egodata_assets.core.documents import write_json
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.release import Plan, ReleasedEpisode
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode, column_types
from egodata_assets.release.exports.base import Destination, Format, Part, joined
from egodata_assets.release.exports.statistics import Statistics
from egodata_assets.sources.readers.field_names import REWARD

EPISODE_IDS, STATISTICS = "episode_ids.parquet", "statistics.json"
INSTRUCTION, RLDS_REWARD = "language_instruction", "reward"
_FLAGS = ("is_first", "is_last", "is_terminal")
_METADATA = ("id", "capture", "outcome", "continues", "embodiment")
_JPEG_QUALITY = 95
_MAX_RECORD_BYTES = 2**31 - 2**26  # protobuf's 2 GiB limit, less room for the numeric columns
_CLASSES = "tensorflow_datasets.core.features."


def path_of(column: str) -> str:
    """Return a column's path in a step: `observation.NAME` becomes `observation/NAME`, and others are unchanged."""
    return re.sub(r"^observation\.", "observation/", column)


def is_terminal(episode: ReleasedEpisode, plan: Plan) -> bool:
    """Return whether the episode is the end of a success or a failure. RLDS treats any other as truncated."""
    goes_on = bool(episode.part_of) and any(other.continues == episode.id for other in plan.episodes)
    return episode.outcome in (Outcome.SUCCESS, Outcome.FAILURE) and not goes_on


def has_reward(layout: Layout) -> bool:
    """Return whether steps get RLDS's `reward`, which repeats `next.reward` as the scalar that its tools expect."""
    return REWARD in layout.features and len(layout.features[REWARD].names) == 1


class RldsWriter:
    """The writer of one split as an RLDS dataset."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._lengths: list[int] = []  # of each shard, in episodes
        self._rows: list[dict[str, Any]] = []

    def _temporary_shard(self, number: int) -> Path:
        return self._destination.root / f"{number}.draft"  # the final name needs the number of shards

    def add(self, canonical: CanonicalEpisode) -> None:
        """Append an episode to the current shard as one record."""
        episode, row, steps = canonical.episode, canonical.metadata, range(canonical.episode.frames)
        columns: dict[str, Any] = {path_of(name): values.ravel() for name, values in canonical.columns.items()}
        columns |= {path_of(key): map(_jpeg, footage.decoded()) for key, footage in canonical.cameras.items()}
        columns |= {path_of(key): _pngs(maps.pngs, steps) for key, maps in canonical.maps.items()}
        columns |= {RLDS_REWARD: columns[REWARD]} if has_reward(self._destination.layout) else {}
        ends = is_terminal(episode, self._destination.plan)
        flags = [(step == 0, step == steps[-1], step == steps[-1] and ends) for step in steps]
        columns |= dict(zip(_FLAGS, np.array(flags).T, strict=True))
        columns[INSTRUCTION] = (task.encode() for task in canonical.tasks)
        lists = {f"steps/{name}": values for name, values in columns.items()}
        lists |= {f"episode_metadata/{name}": [(row[name] or "").encode()] for name in _METADATA}
        record = tfrecords.example_of(lists, _MAX_RECORD_BYTES)
        if record is None:
            raise EgodataError(
                f"{episode.id} is over 2 GB in RLDS, the limit for one episode. Cut it into shorter episodes."
            )
        self._destination.root.mkdir(parents=True, exist_ok=True)
        size_bytes = self._temporary_shard(len(self._lengths) - 1).stat().st_size if self._lengths else 0
        if not size_bytes or size_bytes + len(record) > self._destination.program.export.video_file_mb * 2**20:
            self._lengths.append(0)
        with self._temporary_shard(len(self._lengths) - 1).open("ab") as file:
            tfrecords.write_record(file, record)
        self._lengths[-1] += 1
        self._rows.append(row)

    def close(self) -> None:
        """Do nothing, since `add` closes the shard each time."""

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        """Give the shards their final names, and write the metadata and the statistics."""
        self.join([part := Part(self.tables())], statistics)
        for old, new in part.renamed.items():
            (self._destination.root / old).rename(self._destination.root / new)

    def tables(self) -> dict[str, pa.Table]:
        """Return the tables of episodes and of files."""
        files = [
            {"name": path.name, "episodes": length, "size_bytes": path.stat().st_size}
            for number, length in enumerate(self._lengths)
            for path in [self._temporary_shard(number)]
        ]
        return {"episodes": pa.Table.from_pylist(self._rows), "files": pa.Table.from_pylist(files)}

    def join(self, parts: Sequence[Part], statistics: Mapping[str, Statistics]) -> None:
        """Number the parts' files in one sequence, and write the metadata and the statistics."""
        destination, plan = self._destination, self._destination.plan
        name = "egodata_" + slug(plan.program).replace("-", "_")
        files = [(part, file) for part in parts for file in part.tables["files"].to_pylist()]
        for number, (part, file) in enumerate(files):
            part.renamed[file["name"]] = f"{name}-{destination.split}.tfrecord-{number:05d}-of-{len(files):05d}"
        split = {
            "name": str(destination.split),
            "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
            "numBytes": str(sum(file["size_bytes"] for _, file in files)),
            "shardLengths": [str(file["episodes"]) for _, file in files],
        }
        info = {
            "name": name,
            "version": plan.version if re.fullmatch(r"(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}", plan.version) else "0.0.0",
            "description": f"{plan.program} {plan.version} at {plan.layout.rate_hz} Hz. Digest {plan.digest}.",
            "fileFormat": "tfrecord",
            "splits": [split],
        }
        write_json(destination.root / "dataset_info.json", info)
        write_json(destination.root / "features.json", self._features())
        write_json(destination.root / STATISTICS, statistics)
        pq.write_table(joined(parts, "episodes"), destination.root / EPISODE_IDS)

    def _features(self) -> dict[str, Any]:
        layout, text = self._destination.layout, _spec("text_feature.Text", "text", {})
        columns = {
            name: _tensor(kind, []) for name, kind in (column_types(layout) | dict.fromkeys(_FLAGS, "bool")).items()
        }
        columns |= {
            key: _tensor("float32", [len(feature.names)]) | {"description": str(feature)}
            for key, feature in layout.features.items()
        }
        columns |= {RLDS_REWARD: _tensor("float32", [])} if has_reward(layout) else {}
        columns |= {key: _image([h, w, 3], "uint8", "jpeg") for key, (w, h) in layout.cameras.items()}
        columns |= {key: _image([h, w, 1], "uint16", "png") for key, (w, h) in layout.maps.items()}
        paths = {path_of(name).rpartition("/"): spec for name, spec in (columns | {INSTRUCTION: text}).items()}
        observed = {name: spec for (folder, _, name), spec in paths.items() if folder}
        step = {name: spec for (folder, _, name), spec in paths.items() if not folder}
        step |= {"observation": _dictionary(observed)} if observed else {}
        steps = _spec("dataset_feature.Dataset", "sequence", {"feature": _dictionary(step), "length": "-1"})
        return _dictionary({"steps": steps, "episode_metadata": _dictionary(dict.fromkeys(_METADATA, text))})


def _pngs(read: Any, steps: range) -> Iterator[bytes]:
    return (png for first in steps[::256] for png in read(steps[first : first + 256]))


def _jpeg(frame: VideoFrame) -> bytes:
    data = io.BytesIO()
    frame.to_image().save(data, "jpeg", quality=_JPEG_QUALITY, subsampling=0)  # type: ignore[no-untyped-call]
    return data.getvalue()


def _spec(name: str, kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"pythonClassName": _CLASSES + name, kind: fields}


def _dictionary(features: dict[str, Any]) -> dict[str, Any]:
    return _spec("features_dict.FeaturesDict", "featuresDict", {"features": features})


def _tensor(dtype: str, shape: list[int]) -> dict[str, Any]:
    fields = {"shape": {"dimensions": list(map(str, shape))}, "dtype": dtype, "encoding": "none"}
    return _spec("tensor_feature.Tensor", "tensor", fields)


def _image(shape: list[int], dtype: str, encoding: str) -> dict[str, Any]:
    fields = {"shape": {"dimensions": list(map(str, shape))}, "dtype": dtype, "encodingFormat": encoding}
    return _spec("image_feature.Image", "image", fields)


FORMAT = Format("rlds", 3, "RLDS", RldsWriter, has_shards=True)
