"""Exports for GR00T N1.7: LeRobot's v2 layout for Isaac-GR00T, and v3.0 for LeRobot's own `groot` policy.

Neither reads a validity mask, so both contain only the stretches in which every input and the action are valid.
"""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.documents import write_json, write_json_lines
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.programs import Program
from egodata_assets.core.records.hands import is_hand_key
from egodata_assets.core.records.release import Plan, Split
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.credits import robot_type_of
from egodata_assets.release.exports import lerobot
from egodata_assets.release.exports.base import Destination, Format, as_arrow
from egodata_assets.release.exports.groot_config import ANNOTATION, Modalities
from egodata_assets.release.exports.groot_poses import check_rotations
from egodata_assets.release.exports.groot_statistics import feature_statistics, relative_statistics
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH, FILES_PER_CHUNK, STATISTICS_PATH, IndexColumns
from egodata_assets.release.exports.shards import VideoShards
from egodata_assets.release.exports.statistics import Statistics

DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
CONFIG_PATH, RELATIVE_PATH = "modality_config.py", "meta/relative_stats.json"
_CANNOT_EXPORT = "This release cannot be exported for GR00T"
_MAX_VALUES = 132  # in a state or an action
_MAX_FRAME_AGE_STEPS, _MIN_STEPS = 2.5, 2


def groot_layout(plan: Plan, program: Program) -> Layout:
    """Return the state, the action, any hands, and the cameras that all captures have. Raise if GR00T needs more."""
    layout = plan.layout
    cameras = {
        key: size for key, size in layout.cameras.items() if all(key in capture.clips for capture in plan.captures)
    }
    _check_exportable(layout, program, bool(cameras))
    keys = (STATE, ACTION, *filter(is_hand_key, layout.features if program.hands else ()))
    narrowed = Layout(cameras=cameras, rate_hz=layout.rate_hz, features={key: layout.features[key] for key in keys})
    Modalities.of(narrowed, program.export)  # raises if the program's groups are wrong
    return narrowed


def _check_exportable(layout: Layout, program: Program, has_camera: bool) -> None:
    if ACTION not in layout.features:
        raise EgodataError(
            f"{_CANNOT_EXPORT}: it has no robot actions, which GR00T learns to predict. Map a stream of commands to "
            "`action` under the program's `export.features`, retarget hands with its `transfer`, or leave out "
            "`--format groot`."
        )
    if program.supervision == "egocentric" and not program.transfer.embodiment:
        raise EgodataError(
            f"{_CANNOT_EXPORT}: its `action` is a person's motion, not a robot's. "
            "Retarget it with the program's `transfer`."
        )
    if STATE not in layout.features:
        raise EgodataError(
            f"{_CANNOT_EXPORT}: GR00T needs `{STATE}` as well as actions. "
            "Map a stream to it under the program's `export.features`."
        )
    if not has_camera:
        raise EgodataError(
            f"{_CANNOT_EXPORT}: GR00T needs a camera that every capture has. Select such captures with --where."
        )
    if too_wide := [key for key in (STATE, ACTION) if len(layout.features[key].names) > _MAX_VALUES]:
        raise EgodataError(
            f"{_CANNOT_EXPORT}: `{too_wide[0]}` has over {_MAX_VALUES} values, which is the model's limit. "
            "Give it fewer `fields`."
        )
    if scalar := lerobot.scalar_feature(layout):
        raise EgodataError(f"{_CANNOT_EXPORT}: `{scalar}` {lerobot.SCALAR_PROBLEM}. Give it more `fields`.")


def _lerobot_policy_layout(plan: Plan, program: Program) -> Layout:
    """Return the layout for LeRobot's `groot` policy. It stacks the cameras, so all must have the first one's size."""
    layout = groot_layout(plan, program)
    first = next(iter(layout.cameras.values()))
    return layout.model_copy(update={"cameras": {key: size for key, size in layout.cameras.items() if size == first}})


def valid_stretches(canonical: CanonicalEpisode, layout: Layout) -> list[range]:
    """Return the ranges of steps in which the state, the action and every camera are valid.

    A camera may repeat its last frame for up to two steps, as it would for a running policy.
    """
    columns, oldest_ns = canonical.columns, _MAX_FRAME_AGE_STEPS * float(NS_PER_S / layout.rate_hz)
    valid = columns[f"valid.{STATE}"] & columns[f"valid.{ACTION}"]
    for key in layout.cameras:
        # A frozen camera's frames get new timestamps, so their age does not show that they are old.
        steps, is_new = np.arange(len(valid)), columns[f"valid.{key}"]
        is_recent = steps - np.maximum.accumulate(np.where(is_new, steps, -1)) < _MAX_FRAME_AGE_STEPS
        valid &= is_new | (columns[f"repeated.{key}"] & (columns[f"age_ns.{key}"] < oldest_ns) & is_recent)
    edges = np.flatnonzero(np.diff(valid, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [range(first, end) for first, end in edges if end - first >= _MIN_STEPS]


class GrootWriter:
    """The writer of one split in Isaac-GR00T's layout."""

    def __init__(self, destination: Destination) -> None:
        self._destination, self._indices = destination, IndexColumns(destination)
        self._modalities = Modalities.of(destination.layout, destination.program.export)
        self._episodes: list[dict[str, Any]] = []
        self._ids: list[dict[str, Any]] = []
        self._relative: dict[str, list[Any]] = {group: [] for group in self._modalities.relative}

    def add(self, canonical: CanonicalEpisode) -> None:
        """Write an episode's table and one video for each camera."""
        episode, columns = canonical.episode, canonical.columns | self._indices.next(canonical)
        indices = {"episode_chunk": episode.index // FILES_PER_CHUNK, "episode_index": episode.index}
        path = self._destination.root / DATA_PATH.format(**indices)
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = {name: as_arrow(values) for name, values in columns.items()}
        pq.write_table(pa.table(arrays | {ANNOTATION: arrays["task_index"]}), path)
        for key, footage in canonical.cameras.items():
            video = self._destination.root / VIDEO_PATH.format(video_key=key, **indices)
            with closing(VideoShards({0: video}.__getitem__, 0)) as file:
                file.add(footage, canonical.scratch)
        self._episodes.append({"episode_index": episode.index, "tasks": episode.tasks, "length": episode.frames})
        self._ids.append(canonical.metadata)
        for group, pairs in self._relative.items():
            pair = tuple(columns[key][:, self._modalities.groups[key][group]] for key in (STATE, ACTION))
            if self._modalities.rotation:
                check_rotations(group, self._modalities.rotation, episode.id, *pair)
            pairs += [pair] * (self._destination.split is Split.TRAIN)

    def close(self) -> None:
        """Do nothing, since `add` closes each episode's files."""

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        """Write the metadata, the statistics and the modality configuration."""
        destination, tasks, count = self._destination, self._indices.tasks, len(self._episodes)
        features = lerobot.features_of(destination, "h264") | {
            ANNOTATION: {"dtype": "int64", "shape": [1], "names": None}
        }
        info = {
            "codebase_version": "v2.0",
            "robot_type": robot_type_of(destination.plan, destination.program),
            "total_episodes": count,
            "total_frames": self._indices.frames,
            "total_tasks": len(tasks),
            "total_videos": count * len(destination.layout.cameras),
            "total_chunks": -(-count // FILES_PER_CHUNK),
            "chunks_size": FILES_PER_CHUNK,
            "fps": lerobot.fps_of(destination.layout.rate_hz),
            "splits": {str(destination.split): f"0:{count}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": features,
        }
        write_json(destination.root / "meta/info.json", info)
        write_json(destination.root / "meta/modality.json", self._modalities.as_json())
        write_json_lines(destination.root / "meta/episodes.jsonl", self._episodes)
        write_json_lines(
            destination.root / "meta/tasks.jsonl", ({"task_index": n, "task": task} for task, n in tasks.items())
        )
        write_json(
            destination.root / STATISTICS_PATH,
            feature_statistics(features, lerobot.export_statistics(destination, statistics, self._indices.of_train())),
        )
        pq.write_table(pa.Table.from_pylist(self._ids), destination.root / EPISODE_IDS_PATH)
        (destination.root / CONFIG_PATH).write_text(self._modalities.as_python(), encoding="utf-8")
        (destination.root / RELATIVE_PATH).write_bytes(
            relative_statistics(self._modalities, self._relative)
            if destination.split is Split.TRAIN
            else (destination.root.with_name(Split.TRAIN) / RELATIVE_PATH).read_bytes()
        )


FORMAT = Format("groot", 2, "Isaac-GR00T N1.7", GrootWriter, takes=groot_layout, stretches=valid_stretches)
NATIVE_FORMAT = replace(
    FORMAT,
    name="groot_lerobot",
    version=1,
    title="LeRobotDataset v3.0 for its GR00T N1.7 policy",
    writer=partial(lerobot.LeRobotWriter, is_plain=True),
    takes=_lerobot_policy_layout,
)
