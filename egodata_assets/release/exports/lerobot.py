"""Exports LeRobotDataset v3.0 straight from the clips. Its loader ignores split lists, so each split is a dataset."""

import json
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.documents import write_json
from egodata_assets.core.records.release import Split
from egodata_assets.core.records.timeline import NO_ID, Codec, Layout
from egodata_assets.release.canonical import CanonicalEpisode, Columns, column_types
from egodata_assets.release.credits import robot_type_of
from egodata_assets.release.exports import lerobot_language, statistics
from egodata_assets.release.exports.base import Destination, Format, Part, as_arrow, joined
from egodata_assets.release.exports.shards import TableShards, VideoShards, close_all
from egodata_assets.release.exports.statistics import Statistics

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
EPISODES_PATH = "meta/episodes/chunk-000/file-000.parquet"
EPISODE_IDS_PATH = "meta/episode_ids.parquet"
STATISTICS_PATH = "meta/stats.json"
FILES_PER_CHUNK = 1000
SCALAR_PROBLEM = "has one value, which LeRobot loads as a scalar and its policies cannot use"
_FEATURE_INFO_FIELDS = {"origin", "units", "frame", "meaning", "sampling", "delay_s", "policy_input", "varies"}
_FEATURE_INFO_FIELDS |= {"method", "uncertainty"}
INDEX_TYPES = {"timestamp": "float32"} | dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")


class IndexColumns:
    """The builder of the index columns that both LeRobot layouts have."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._train_columns: list[Columns] = []
        shard, split = destination.shard, destination.split
        self.tasks: dict[str, int] = dict(shard.tasks[split]) if shard else {}
        self.frames = shard.first_frames[split] if shard else 0

    def next(self, canonical: CanonicalEpisode) -> Columns:
        """Return the index columns of the next episode, and advance the counters."""
        steps, rate_hz = np.arange(canonical.episode.frames), self._destination.layout.rate_hz
        columns: Columns = {
            "timestamp": (steps * rate_hz.denominator / rate_hz.numerator).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full(len(steps), canonical.episode.index),
            "index": self.frames + steps,
            "task_index": np.array([self.tasks.setdefault(task, len(self.tasks)) for task in canonical.tasks]),
        }
        self.frames += len(steps)
        self._train_columns += [columns] * (self._destination.split is Split.TRAIN)
        return columns

    def of_train(self) -> pa.Table:
        """Return the index columns so far if this split is train, or else no rows."""
        episodes = self._train_columns
        return pa.table({name: np.concatenate([each[name] for each in episodes]) for name in INDEX_TYPES if episodes})


def export_statistics(
    destination: Destination, fitted: Mapping[str, Statistics], train_indices: pa.Table
) -> dict[str, Statistics]:
    """Return the statistics of the exported columns and the indices.

    Every split has the statistics of train, which is written first.
    """
    if destination.split is not Split.TRAIN:
        return dict(json.loads((destination.root.with_name(Split.TRAIN) / STATISTICS_PATH).read_bytes()))
    return {name: fitted[name] for name in (*destination.layout.keys, *column_types(destination.layout))} | {
        name: statistics.value_statistics(train_indices[name].to_numpy()) for name in INDEX_TYPES
    }


def fps_of(rate_hz: Fraction) -> float:
    """Return the rate for `info.json`: an integer if it is whole."""
    return int(rate_hz) if rate_hz.denominator == 1 else float(rate_hz)


def features_of(destination: Destination, codec: Codec) -> dict[str, dict[str, Any]]:
    """Return the `features` of `info.json`."""
    layout, axes = destination.layout, ["height", "width", "channels"]
    features: dict[str, dict[str, Any]] = {}
    for key, (width, height) in layout.cameras.items():
        video = {"height": height, "width": width, "codec": codec, "pix_fmt": "yuv420p", "channels": 3}
        info = {f"video.{name}": value for name, value in (video | {"fps": fps_of(layout.rate_hz)}).items()}
        info |= {"has_audio": False, "is_depth_map": False}
        features[key] = {"dtype": "video", "shape": [height, width, 3], "names": axes, "info": info}
    for key, (width, height) in layout.depths.items():
        info = {"is_depth_map": True, "depth_unit": "mm"}
        features[key] = {"dtype": "image", "shape": [height, width, 1], "names": axes, "info": info}
    for key, (width, height) in layout.segmentations.items():
        classes = destination.program.export.segmentation_maps[key].classes
        about = {"is_depth_map": False, "is_segmentation_map": True, "no_id": NO_ID, "classes": classes}
        features[key] = {"dtype": "image", "shape": [height, width, 1], "names": axes, "info": about}
    types = column_types(layout) | INDEX_TYPES
    features |= {name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in types.items()}
    for key, feature in layout.features.items():
        vocabulary = (
            {"commands": list(destination.plan.commands), "command_names": list(feature.command_names)}
            if feature.command_names
            else {}
        )
        details = feature.model_dump(mode="json", include=_FEATURE_INFO_FIELDS) | vocabulary
        features[key] |= {"shape": [len(feature.names)], "names": list(feature.names), "info": details}
    return features


def scalar_feature(layout: Layout) -> str | None:
    """Return the key of the state or the action if it has a single value, which LeRobot's policies cannot take."""
    keys = (key for key in (STATE, ACTION) if key in layout.features)
    return next((key for key in keys if len(layout.features[key].names) == 1), None)


def _chunk_and_file(file_number: int) -> dict[str, int]:
    return dict(zip(("chunk_index", "file_index"), divmod(file_number, FILES_PER_CHUNK), strict=True))


class LeRobotWriter:
    """The writer of one split as a LeRobotDataset v3.0."""

    def __init__(self, destination: Destination, *, is_plain: bool = False) -> None:
        """Prepare the shards. With `is_plain`, the video is always H.264 and there are no language columns."""
        self._destination, profile = destination, destination.program.export
        self._codec: Codec = "h264" if is_plain else destination.plan.codec
        self._has_language = destination.plan.has_language and not is_plain
        self._indices = IndexColumns(destination)
        self._rows: list[dict[str, Any]] = []
        self._ids: list[dict[str, Any]] = []
        self._data = TableShards(partial(self._path, DATA_PATH, ""), profile.data_file_mb)
        self._videos = {
            key: VideoShards(partial(self._path, VIDEO_PATH, key), profile.video_file_mb, self._codec)
            for key in destination.layout.cameras
        }

    def _path(self, pattern: str, key: str, number: int) -> Path:
        return self._destination.root / pattern.format(video_key=key, **_chunk_and_file(number))

    def add(self, canonical: CanonicalEpisode) -> None:
        """Append an episode's steps and video to the current shards."""
        episode, rate_hz, first = canonical.episode, self._destination.layout.rate_hz, self._indices.frames
        indices = self._indices.next(canonical)
        # LeRobot stores a vector of one as a scalar.
        arrays = {
            name: as_arrow(values.ravel() if values.size == len(values) else values)
            for name, values in (canonical.columns | indices).items()
        }
        words = lerobot_language.columns(canonical.language, episode.frames, rate_hz) if self._has_language else {}
        locations: dict[str, Mapping[str, float]] = {
            "data": _chunk_and_file(self._data.add(pa.table(arrays | words), canonical.maps))
        }
        for key, footage in canonical.cameras.items():
            number, frames = self._videos[key].add(footage, canonical.scratch)
            times = {"from_timestamp": float(frames.start / rate_hz), "to_timestamp": float(frames.stop / rate_hz)}
            locations[f"videos/{key}"] = _chunk_and_file(number) | times
        by_key = statistics.episode_statistics(canonical) | {
            name: statistics.value_statistics(values) for name, values in indices.items()
        }
        self._ids.append(canonical.metadata)
        self._rows.append(
            {
                "episode_index": episode.index,
                "tasks": episode.tasks,
                "length": episode.frames,
                "dataset_from_index": first,
                "dataset_to_index": first + episode.frames,
                **{f"{part}/{name}": value for part, location in locations.items() for name, value in location.items()},
                **{
                    f"stats/{key}/{name}": value
                    for key, key_statistics in by_key.items()
                    for name, value in key_statistics.items()
                },
                **{f"meta/episodes/{name}": value for name, value in _chunk_and_file(0).items()},
            }
        )

    def close(self) -> None:
        """Close the open shards."""
        close_all(self._data, *self._videos.values())

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        """Write `meta/`: the episodes, tasks, info and statistics."""
        self.join([Part(self.tables())], statistics)

    def tables(self) -> dict[str, pa.Table]:
        """Return the episodes, their ids, their tasks and the indices of train."""
        tasks = self._indices.tasks
        return {
            "episodes": pa.Table.from_pylist(self._rows),
            "ids": pa.Table.from_pylist(self._ids),
            "tasks": pa.table({"task": [*tasks], "task_index": [*tasks.values()]}),
            "indices": self._indices.of_train(),
        }

    def join(self, parts: Sequence[Part], statistics: Mapping[str, Statistics]) -> None:
        """Number the parts' files in one sequence, and write `meta/`."""
        import pandas

        _renumber(parts, "data", DATA_PATH)
        for key in self._videos:
            _renumber(parts, f"videos/{key}", VIDEO_PATH)
        root, profile, episodes = self._destination.root, self._destination.program.export, joined(parts, "episodes")
        tasks = {row["task"]: row["task_index"] for row in joined(parts, "tasks").sort_by("task_index").to_pylist()}
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot_type_of(self._destination.plan, self._destination.program),
            "total_episodes": len(episodes),
            "total_frames": episodes["dataset_to_index"][-1].as_py(),
            "total_tasks": len(tasks),
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": max(1, round(profile.data_file_mb)),
            "video_files_size_in_mb": max(1, round(profile.video_file_mb)),
            "fps": fps_of(self._destination.layout.rate_hz),
            "splits": {str(self._destination.split): f"0:{len(episodes)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if self._videos else None,
            "features": features_of(self._destination, self._codec)
            | (lerobot_language.FEATURES if self._has_language else {}),
        }
        (root / EPISODES_PATH).parent.mkdir(parents=True)
        pq.write_table(episodes, root / EPISODES_PATH)
        # The loader takes a task's text from pandas' index.
        table = pandas.DataFrame({"task_index": [*tasks.values()]}, index=pandas.Index([*tasks], name="task"))
        table.to_parquet(root / "meta/tasks.parquet")
        pq.write_table(joined(parts, "ids"), root / EPISODE_IDS_PATH)
        write_json(root / "meta/info.json", info)
        write_json(root / STATISTICS_PATH, export_statistics(self._destination, statistics, joined(parts, "indices")))


def _renumber(parts: Sequence[Part], kind: str, pattern: str) -> None:
    """Give each part's files of one kind the numbers after those of the part before it, in its table too."""
    path_of, first = partial(pattern.format, video_key=kind.removeprefix("videos/")), 0
    for part in parts:
        table, columns = part.tables["episodes"], (f"{kind}/chunk_index", f"{kind}/file_index")
        numbers = table[columns[0]].to_numpy() * FILES_PER_CHUNK + table[columns[1]].to_numpy()
        for column, values in zip(columns, np.divmod(first + numbers, FILES_PER_CHUNK), strict=True):
            table = table.set_column(table.schema.get_field_index(column), column, [values])
        part.tables["episodes"], count = table, int(numbers.max()) + 1
        part.renamed |= {path_of(**_chunk_and_file(n)): path_of(**_chunk_and_file(first + n)) for n in range(count)}
        first += count


FORMAT = Format("lerobot", 6, "LeRobotDataset v3.0", LeRobotWriter, has_shards=True)
