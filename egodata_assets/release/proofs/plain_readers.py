"""Reads back the formats that are plain tables and videos, with Polars and PyAV, as a buyer's own code would."""

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from egodata_assets.core.media.containers import open_video
from egodata_assets.core.media.depth import from_png
from egodata_assets.core.media.h264 import read_frames
from egodata_assets.release.canonical import STEP_TIME, CanonicalEpisode
from egodata_assets.release.exports import parquet
from egodata_assets.release.exports.base import Destination, Loaded, Reopened
from egodata_assets.release.exports.groot_config import SECTIONS
from egodata_assets.release.exports.groot_statistics import FINGERPRINTS, STATISTIC_NAMES
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH

_LOADER = f"polars {version('polars')} and PyAV {version('av')}"


def _read_frame(destination: Destination, path: Path, number: int) -> Any:
    (frame,) = read_frames(path, destination.layout.rate_hz, range(number, number + 1))
    return frame.to_ndarray(format="rgb24")


class PolarsLoader(Reopened):
    """A split of the Parquet export, opened with Polars."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._steps = pl.scan_parquet(sorted((destination.root / parquet.STEPS).iterdir()), glob=False)
        self._ids = pl.read_parquet(destination.root / parquet.EPISODES, glob=False)["id"]
        self.loader, self.episodes = _LOADER, self._steps.select(pl.col("episode").n_unique()).collect().item()
        self.statistics = json.loads((destination.root / parquet.STATISTICS).read_bytes())

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read an episode back, and test its ticks and its native streams."""
        name = self._ids[canonical.episode.index]
        episode_steps = self._steps.filter(pl.col("episode") == name)
        rows, seen = (
            episode_steps.drop(*canonical.maps).collect(),
            episode_steps.filter(pl.col("frame_index").is_in(steps)).collect(),
        )
        pictures = {
            key: [
                _read_frame(self._destination, self._destination.root / file, n)
                for file, n in seen.select(f"video.{key}", f"frame.{key}").rows()
            ]
            for key in canonical.cameras
        }
        pictures |= {key: [from_png(cell["bytes"]) for cell in seen[key]] for key in canonical.maps}
        faults = [("values", fault) for fault in self._stream_faults(canonical, rows)]
        return Loaded(
            name, rows["task"].to_list(), {n: rows[n].to_numpy() for n in canonical.columns}, pictures, faults
        )

    def _stream_faults(self, canonical: CanonicalEpisode, rows: pl.DataFrame) -> Iterator[str]:
        """Yield faults in the ticks and streams. Each row of a stream must join to its step by time alone."""
        if rows["tick"].to_list() != ([None] * len(rows) if canonical.ticks is None else canonical.ticks.tolist()):
            yield "has the wrong ticks"
        starts = rows.select(found="frame_index", time_ns=pl.col(STEP_TIME) - 2).sort("time_ns", maintain_order=True)
        for name, expected in canonical.native.rows(canonical.episode).items():
            stream = pl.read_parquet(
                self._destination.root / parquet.STREAMS / name / f"{canonical.episode.id}.parquet", glob=False
            )
            joined = stream.select("frame_index", "time_ns").join_asof(starts, on="time_ns")
            if stream.drop("episode").rows() != expected.collect().rows() or not joined["found"].equals(
                joined["frame_index"]
            ):
                yield f"has rows of {name} that are wrong, or do not join their step"


class GrootLayoutLoader(Reopened):
    """A split of the GR00T export, read more strictly than by its own loader, which accepts mismatched lengths."""

    has_picture_statistics = False

    def __init__(self, destination: Destination) -> None:
        self._destination, meta = destination, destination.root / "meta"
        self._info, self._modality, stated = (
            json.loads((meta / f"{name}.json").read_bytes()) for name in ("info", "modality", "stats")
        )
        self._episodes, tasks = (
            list(map(json.loads, (meta / f"{name}.jsonl").read_text().splitlines())) for name in ("episodes", "tasks")
        )
        self._tasks = {row["task_index"]: row["task"] for row in tasks}
        self._ids = pl.read_parquet(destination.root / EPISODE_IDS_PATH, glob=False)["id"]
        self.loader, self.episodes = f"our own check of GR00T's layout, with {_LOADER}", len(self._episodes)
        self.names = {key: self._info["features"][key]["names"] for key in destination.layout.features}
        self.statistics = {key: statistics for key, statistics in stated.items() if key != FINGERPRINTS}
        for key in (key for key, feature in self._info["features"].items() if "float" in feature["dtype"]):
            if sorted(stated.get(key, ())) != sorted(STATISTIC_NAMES):
                raise ValueError(f"stats.json does not have exactly {', '.join(STATISTIC_NAMES)} of {key}")
        for section, key in SECTIONS.items():
            covered = [n for span in self._modality[section].values() for n in range(span["start"], span["end"])]
            if covered != list(range(len(self.names[key]))):
                raise ValueError(f"modality.json does not slice all of {key} in order")

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read an episode back, and test that its table, videos and metadata have the same length."""
        stated = self._episodes[canonical.episode.index]
        index, root = stated["episode_index"], self._destination.root
        indices = {"episode_index": index, "episode_chunk": index // self._info["chunks_size"]}
        rows = pl.read_parquet(root / self._info["data_path"].format(**indices), glob=False)
        videos = {
            f"observation.images.{name}": root
            / self._info["video_path"].format(video_key=video["original_key"], **indices)
            for name, video in self._modality["video"].items()
        }
        counts = {"episodes.jsonl": stated["length"]} | {key: _count_frames(path) for key, path in videos.items()}
        faults = [("opens", f"has {len(rows)} rows, and {n} in {name}") for name, n in counts.items() if n != len(rows)]
        (annotation,) = self._modality["annotation"].values()
        tasks = [self._tasks[task_index] for task_index in rows[annotation["original_key"]]]
        pictures = {key: [_read_frame(self._destination, path, step) for step in steps] for key, path in videos.items()}
        return Loaded(
            self._ids[index], tasks, {n: np.asarray(rows[n].to_numpy()) for n in canonical.columns}, pictures, faults
        )


def _count_frames(path: Path) -> int:
    with open_video(path) as container:
        return sum(packet.pts is not None for packet in container.demux(video=0))
