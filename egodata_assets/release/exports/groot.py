"""GR00T N1.7 by its two routes: LeRobot's v2 layout for Isaac-GR00T, and v3.0 for LeRobot's own `groot` policy.

Neither reads a validity mask, so both hold only the stretches in which every input and the action are valid.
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
from egodata_assets.core.records.release import Plan, Split
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports import lerobot
from egodata_assets.release.exports.base import Destination, Format, as_arrow
from egodata_assets.release.exports.groot_config import ANNOTATION, Modalities
from egodata_assets.release.exports.groot_statistics import feature_statistics, relative_statistics
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH, FILES_PER_CHUNK, STATISTICS_PATH, Indices
from egodata_assets.release.exports.shards import VideoShards
from egodata_assets.release.exports.statistics import Statistics

DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
CONFIG_PATH, RELATIVE_PATH = "modality_config.py", "meta/relative_stats.json"
_MOST_VALUES = 132  # in a state or an action
_OLDEST_FRAME_STEPS, _LEAST_STEPS = 2.5, 2


def takes(plan: Plan, program: Program) -> Layout:
    layout = plan.layout
    cameras = {key: size for key, size in layout.cameras.items() if all(key in each.clips for each in plan.captures)}
    if reason := _refusal(layout, program, bool(cameras)):
        raise EgodataError(f"This release cannot be exported for GR00T: {reason}")
    narrowed = Layout(
        cameras=cameras, rate_hz=layout.rate_hz, features={k: layout.features[k] for k in (STATE, ACTION)}
    )
    Modalities.of(narrowed, program.export.groot)
    return narrowed


def _refusal(layout: Layout, program: Program, has_camera: bool) -> str | None:
    if ACTION not in layout.features:
        return (
            "it has no robot actions, and GR00T learns to predict those. Map a stream of commands to `action` under "
            "the program's `export.features`, retarget hands with its `transfer`, or leave out `--format groot`."
        )
    if program.supervision == "egocentric" and not program.transfer.embodiment:
        return "its `action` is a person's motion, and no robot's. Retarget it with the program's `transfer`."
    if STATE not in layout.features:
        return f"GR00T needs `{STATE}` beside its actions. Map a stream to it under the program's `export.features`."
    if not has_camera:
        return "GR00T needs a camera that every capture has. Pick those with one, by --where."
    if wide := [key for key in (STATE, ACTION) if len(layout.features[key].names) > _MOST_VALUES]:
        return f"`{wide[0]}` has over {_MOST_VALUES} values, which is the model's most. Give it fewer `fields`."
    if scalar := lerobot.why_no_policy_takes(layout):
        return f"{scalar}. Give it more `fields`."
    return None


def _takes_natively(plan: Plan, program: Program) -> Layout:
    """LeRobot's processor stacks the cameras, so they must have the first one's size."""
    layout = takes(plan, program)
    first = next(iter(layout.cameras.values()))
    return layout.model_copy(update={"cameras": {key: size for key, size in layout.cameras.items() if size == first}})


def valid_stretches(canonical: CanonicalEpisode, layout: Layout) -> list[range]:
    """A camera may show its last frame again for two steps, as it would to a policy."""
    columns, oldest_ns = canonical.columns, _OLDEST_FRAME_STEPS * float(NS_PER_S / layout.rate_hz)
    valid = columns[f"valid.{STATE}"] & columns[f"valid.{ACTION}"]
    for key in layout.cameras:
        # A frozen camera's frames are stamped afresh, so their age does not show that they are old.
        steps, is_new = np.arange(len(valid)), columns[f"valid.{key}"]
        is_recent = steps - np.maximum.accumulate(np.where(is_new, steps, -1)) < _OLDEST_FRAME_STEPS
        valid &= is_new | (columns[f"repeated.{key}"] & (columns[f"age_ns.{key}"] < oldest_ns) & is_recent)
    edges = np.flatnonzero(np.diff(valid, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [range(first, end) for first, end in edges if end - first >= _LEAST_STEPS]


class Dataset:
    def __init__(self, to: Destination) -> None:
        self._to, self._indices = to, Indices(to)
        self._modalities = Modalities.of(to.layout, to.program.export.groot)
        self._episodes: list[dict[str, Any]] = []
        self._ids: list[dict[str, Any]] = []
        self._relative: dict[str, list[Any]] = {group: [] for group in self._modalities.relative}

    def add(self, canonical: CanonicalEpisode) -> None:
        episode, columns = canonical.episode, canonical.columns | self._indices.next(canonical)
        place = {"episode_chunk": episode.index // FILES_PER_CHUNK, "episode_index": episode.index}
        path = self._to.root / DATA_PATH.format(**place)
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = {name: as_arrow(values) for name, values in columns.items()}
        pq.write_table(pa.table(arrays | {ANNOTATION: arrays["task_index"]}), path)
        for key, footage in canonical.cameras.items():
            video = self._to.root / VIDEO_PATH.format(video_key=key, **place)
            with closing(VideoShards({0: video}.__getitem__, 0)) as file:
                file.add(footage, canonical.scratch)
        self._episodes.append({"episode_index": episode.index, "tasks": episode.tasks, "length": episode.frames})
        self._ids.append(canonical.row)
        for group, found in self._relative.items() if self._to.split is Split.TRAIN else ():
            found.append(tuple(columns[key][:, self._modalities.groups[key][group]] for key in (STATE, ACTION)))

    def close(self) -> None:
        pass

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        to, tasks, count = self._to, self._indices.tasks, len(self._episodes)
        features = lerobot.features_of(to, "h264") | {ANNOTATION: {"dtype": "int64", "shape": [1], "names": None}}
        info = {
            "codebase_version": "v2.0",
            "robot_type": to.program.robot,
            "total_episodes": count,
            "total_frames": self._indices.frames,
            "total_tasks": len(tasks),
            "total_videos": count * len(to.layout.cameras),
            "total_chunks": -(-count // FILES_PER_CHUNK),
            "chunks_size": FILES_PER_CHUNK,
            "fps": lerobot.fps_of(to.layout.rate_hz),
            "splits": {str(to.split): f"0:{count}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH,
            "features": features,
        }
        write_json(to.root / "meta/info.json", info)
        write_json(to.root / "meta/modality.json", self._modalities.described())
        write_json_lines(to.root / "meta/episodes.jsonl", self._episodes)
        write_json_lines(to.root / "meta/tasks.jsonl", ({"task_index": n, "task": task} for task, n in tasks.items()))
        write_json(to.root / STATISTICS_PATH, feature_statistics(features, self._indices.with_own(statistics)))
        pq.write_table(pa.Table.from_pylist(self._ids), to.root / EPISODE_IDS_PATH)
        (to.root / CONFIG_PATH).write_text(self._modalities.as_python(), encoding="utf-8")
        (to.root / RELATIVE_PATH).write_bytes(
            relative_statistics(self._modalities, self._relative)
            if to.split is Split.TRAIN
            else (to.root.with_name(Split.TRAIN) / RELATIVE_PATH).read_bytes()
        )


FORMAT = Format("groot", 2, "Isaac-GR00T N1.7", Dataset, takes=takes, stretches=valid_stretches)
NATIVE_FORMAT = replace(
    FORMAT,
    name="groot_lerobot",
    version=1,
    title="LeRobotDataset v3.0 for its GR00T N1.7 policy",
    writer=partial(lerobot.Dataset, is_plain=True),
    takes=_takes_natively,
)
