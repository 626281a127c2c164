"""LeRobotDataset v3.0, written straight from the clips. Its loader ignores split lists, so each split is a dataset."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.core import progress
from egodata_assets.core.lake import Lake
from egodata_assets.core.media.splice import Shard, codec_header, pieces_of
from egodata_assets.core.programs import ExportProfile, Program
from egodata_assets.core.records.release import Plan, ReleasedEpisode, Split
from egodata_assets.release import pseudonyms
from egodata_assets.release.canonical import CanonicalEpisode, Columns, Footage, canonical_episodes
from egodata_assets.release.exports import lerobot_language, statistics
from egodata_assets.release.exports.statistics import Statistics

VERSION = 4
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
EPISODES_PATH = "meta/episodes/chunk-000/file-000.parquet"
EPISODE_IDS_PATH = "meta/episode_ids.parquet"
_FILES_PER_CHUNK = 1000
_ABOUT_A_FEATURE = {"origin", "units", "frame", "meaning", "sampling", "delay_s", "policy_input"}


def write(lake: Lake, plan: Plan, program: Program, into: Path) -> None:
    fitted: dict[str, Statistics] | None = None
    with progress.task("Exporting", len(plan.episodes)) as advance:
        for split, episodes in plan.by_split().items():
            with closing(_Dataset(into / split, plan, program.export, episodes)) as dataset:
                for canonical in canonical_episodes(lake, plan, episodes):
                    with lake.new_folder() as scratch:
                        dataset.add(canonical, scratch)
                    advance(1)
            assert fitted or split is Split.TRAIN
            fitted = fitted or dataset.statistics()
            dataset.write_metadata(split, fitted, program.embodiment)


def _place(file_number: int) -> dict[str, int]:
    return dict(zip(("chunk_index", "file_index"), divmod(file_number, _FILES_PER_CHUNK), strict=True))


def _as_arrow(values: NDArray[Any]) -> pa.Array:
    """LeRobot stores a vector of one as a scalar."""
    if values.ndim == 1 or values.shape[1] == 1:
        return pa.array(values.ravel())
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


class _Videos:
    """One camera's files, which fill and roll over by themselves."""

    def __init__(self, root: Path, key: str, rate_hz: Fraction, file_mb: float) -> None:
        self._root, self._key, self._rate_hz, self._file_bytes = root, key, rate_hz, file_mb * 2**20
        self._files = 0
        self.shard: Shard | None = None
        self.histogram = np.zeros((3, 256), np.int64)

    def add(self, footage: Footage, frames: range, scratch: Path) -> dict[str, float]:
        pieces = pieces_of(footage.video, footage.clip, frames, scratch)
        header, shard = codec_header(pieces[0][0]), self.shard
        expected_bytes = footage.video.stat().st_size * len(frames) / footage.clip.frames
        if not shard or shard.header != header or shard.size_bytes + expected_bytes > self._file_bytes:
            if shard:
                shard.close()
            path = self._root / VIDEO_PATH.format(video_key=self._key, **_place(self._files))
            self.shard = shard = Shard(path, self._rate_hz, header)
            self._files += 1
        first = shard.frames
        for piece in pieces:
            shard.append(*piece)
        self.histogram += footage.histogram
        times = {"from_timestamp": float(first / self._rate_hz), "to_timestamp": float(shard.frames / self._rate_hz)}
        return _place(self._files - 1) | times


class _Dataset:
    def __init__(self, root: Path, plan: Plan, profile: ExportProfile, episodes: Sequence[ReleasedEpisode]) -> None:
        self._root, self._plan, self._profile, self._episodes = root, plan, profile, episodes
        self._rate_hz = plan.layout.rate_hz
        self._tasks = {
            task: n for n, task in enumerate(dict.fromkeys(task for each in episodes for task in each.tasks))
        }
        self._rows: list[dict[str, Any]] = []
        self._frames = 0
        self._videos = {key: _Videos(root, key, self._rate_hz, profile.video_file_mb) for key in plan.layout.cameras}
        self._dtypes: dict[str, str] = {}
        self._data: pq.ParquetWriter | None = None
        self._data_files: list[Path] = []
        self._data_bytes = 0

    def add(self, canonical: CanonicalEpisode, scratch: Path) -> None:
        episode, length = canonical.episode, canonical.episode.frames
        steps = np.arange(length)
        columns: Columns = {
            **canonical.columns,
            "timestamp": (steps * self._rate_hz.denominator / self._rate_hz.numerator).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full(length, episode.index),
            "index": self._frames + steps,
            "task_index": np.array([self._tasks[episode.task_at(frame)] for frame in range(length)]),
        }
        self._dtypes = {name: values.dtype.name for name, values in columns.items()}
        figures = {name: statistics.of_values(values, columns.get(f"valid.{name}")) for name, values in columns.items()}
        figures |= {key: statistics.of_pixels(each.histogram, length) for key, each in canonical.cameras.items()}
        places = {
            key: self._videos[key].add(each, canonical.frames, scratch) for key, each in canonical.cameras.items()
        }
        words = lerobot_language.columns(canonical.language, length, self._rate_hz) if self._plan.has_language else {}
        self._rows.append(
            {
                "episode_index": episode.index,
                "tasks": episode.tasks,
                "length": length,
                **{f"data/{name}": value for name, value in self._add_rows(columns, words).items()},
                "dataset_from_index": self._frames,
                "dataset_to_index": self._frames + length,
                **{f"videos/{key}/{name}": value for key, place in places.items() for name, value in place.items()},
                **{f"stats/{key}/{name}": value for key, found in figures.items() for name, value in found.items()},
                **{f"meta/episodes/{name}": value for name, value in _place(0).items()},
            }
        )
        self._frames += length

    def _add_rows(self, columns: Columns, words: dict[str, pa.Array]) -> dict[str, int]:
        table = pa.table({name: _as_arrow(values) for name, values in columns.items()} | words)
        if self._data is None or self._data_bytes + table.nbytes > self._profile.data_file_mb * 2**20:
            if self._data:
                self._data.close()
            self._data_files.append(self._root / DATA_PATH.format(**_place(len(self._data_files))))
            self._data_files[-1].parent.mkdir(parents=True, exist_ok=True)
            self._data, self._data_bytes = pq.ParquetWriter(self._data_files[-1], table.schema), 0
        self._data.write_table(table)
        self._data_bytes += table.nbytes
        return _place(len(self._data_files) - 1)

    def close(self) -> None:
        with ExitStack() as stack:
            for writer in filter(None, (self._data, *(videos.shard for videos in self._videos.values()))):
                stack.callback(writer.close)

    def statistics(self) -> dict[str, Statistics]:
        def column(name: str) -> NDArray[Any]:
            values = pa.concat_tables(pq.read_table(path, columns=[name]) for path in self._data_files)[
                name
            ].combine_chunks()
            flat = values.flatten() if pa.types.is_fixed_size_list(values.type) else values
            return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(self._frames, -1)

        figures = {
            name: statistics.of_values(
                column(name), column(f"valid.{name}")[:, 0] if f"valid.{name}" in self._dtypes else None
            )
            for name in self._dtypes
        }
        return {key: statistics.of_pixels(each.histogram, self._frames) for key, each in self._videos.items()} | figures

    def write_metadata(self, split: Split, fitted: dict[str, Statistics], embodiment: str | None) -> None:
        import pandas

        info = {
            "codebase_version": "v3.0",
            "robot_type": embodiment,
            "total_episodes": len(self._rows),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": max(1, round(self._profile.data_file_mb)),
            "video_files_size_in_mb": max(1, round(self._profile.video_file_mb)),
            "fps": self._fps,
            "splits": {str(split): f"0:{len(self._rows)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if self._videos else None,
            "features": self._features(),
        }
        (self._root / EPISODES_PATH).parent.mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(self._rows), self._root / EPISODES_PATH)
        # The loader takes a task's text from pandas' index.
        tasks = pandas.DataFrame(
            {"task_index": [*self._tasks.values()]}, index=pandas.Index([*self._tasks], name="task")
        )
        tasks.to_parquet(self._root / "meta/tasks.parquet")
        ids = [
            {"episode_index": e.index}
            | self._plan.as_exported(e).model_dump(mode="json", exclude={"index", "split", "later_tasks"})
            | {key: capture.pseudonyms.get(key) for key in pseudonyms.COLUMNS}
            | {
                "rights": list(capture.grants),
                "rights_references": sorted({each.reference for each in capture.grants.values() if each.reference}),
                "rights_until": min((each.expires for each in capture.grants.values() if each.expires), default=None),
                "privacy": str(capture.privacy.status),
            }
            for e in self._episodes
            for capture in [self._plan.pinned[e.capture]]
        ]
        pq.write_table(pa.Table.from_pylist(ids), self._root / EPISODE_IDS_PATH)
        (self._root / "meta/info.json").write_text(json.dumps(info, indent=2) + "\n")
        (self._root / "meta/stats.json").write_text(json.dumps(fitted, indent=2) + "\n")

    @property
    def _fps(self) -> float:
        return int(self._rate_hz) if self._rate_hz.denominator == 1 else float(self._rate_hz)

    def _features(self) -> dict[str, dict[str, Any]]:
        layout = self._plan.layout
        features: dict[str, dict[str, Any]] = {}
        for key, (width, height) in layout.cameras.items():
            video = {
                "height": height,
                "width": width,
                "codec": "h264",
                "pix_fmt": "yuv420p",
                "fps": self._fps,
                "channels": 3,
            }
            info = {f"video.{name}": value for name, value in video.items()} | {
                "has_audio": False,
                "is_depth_map": False,
            }
            features[key] = {
                "dtype": "video",
                "shape": [height, width, 3],
                "names": ["height", "width", "channels"],
                "info": info,
            }
        features |= {name: {"dtype": dtype, "shape": [1], "names": None} for name, dtype in self._dtypes.items()}
        for key, feature in layout.features.items():
            vocabulary = {"commands": list(self._plan.commands)} if feature.command_names else {}
            about = feature.model_dump(mode="json", include=_ABOUT_A_FEATURE) | vocabulary
            features[key] |= {"shape": [len(feature.names)], "names": list(feature.names), "info": about}
        return features | (lerobot_language.FEATURES if self._plan.has_language else {})
