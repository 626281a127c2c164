"""Exports plain Parquet tables with video shards, and every stream at its native rate."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.core.documents import write_json
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Destination, Format, Part, as_arrow, joined
from egodata_assets.release.exports.shards import TableShards, VideoShards, close_all
from egodata_assets.release.exports.statistics import Statistics
from egodata_assets.release.native import write_streams

STEPS, STREAMS, EPISODES, STATISTICS = "steps", "streams", "episodes.parquet", "statistics.json"


class ParquetWriter:
    """The writer of one split as Parquet tables and video shards."""

    def __init__(self, destination: Destination) -> None:
        self._root, profile = destination.root, destination.program.export
        self._rows: list[dict[str, Any]] = []
        # The steps name their videos, so a shard's files have their final names from the start.
        self._prefix = f"part-{destination.shard.number:04d}" if destination.shard else "part"
        self._steps = TableShards(
            lambda number: destination.root / f"{STEPS}/{self._prefix}-{number:05d}.parquet", profile.data_file_mb
        )
        self._videos = {
            key: VideoShards(partial(self._video_path, key), profile.video_file_mb)
            for key in destination.layout.cameras
        }

    def _video_name(self, key: str, number: int) -> str:
        return f"videos/{key}/{self._prefix}-{number:05d}.mp4"

    def _video_path(self, key: str, number: int) -> Path:
        return self._root / self._video_name(key, number)

    def add(self, canonical: CanonicalEpisode) -> None:
        """Append an episode's steps and video to the shards, and write its streams."""
        episode, count = canonical.episode, canonical.episode.frames
        arrays = {
            "episode": pa.repeat(episode.id, count),
            "episode_index": np.full(count, episode.index),
            "frame_index": np.arange(count),
            "tick": pa.nulls(count, pa.int64()) if canonical.ticks is None else canonical.ticks,
            "task": canonical.tasks,
            **{name: as_arrow(values) for name, values in canonical.columns.items()},
        }
        for key, footage in canonical.cameras.items():
            number, frames = self._videos[key].add(footage, canonical.scratch)
            arrays[f"video.{key}"] = pa.repeat(self._video_name(key, number), count)
            arrays[f"frame.{key}"] = np.array(frames)
        self._steps.add(pa.table(arrays), canonical.maps)
        streams = {
            name: rows.select(pl.lit(episode.id).alias("episode"), pl.all().name.map(_rename_episode_column))
            for name, rows in canonical.native.rows(episode).items()
        }
        write_streams(streams, episode.id, self._root / STREAMS)
        self._rows.append(canonical.metadata)

    def close(self) -> None:
        """Close the open shards."""
        close_all(self._steps, *self._videos.values())

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        """Write the table of episodes and the statistics."""
        self.join([Part(self.tables())], statistics)

    def tables(self) -> dict[str, pa.Table]:
        """Return the table of episodes."""
        return {"episodes": pa.Table.from_pylist(self._rows)}

    def join(self, parts: Sequence[Part], statistics: Mapping[str, Statistics]) -> None:
        """Write the table of all parts' episodes, and the statistics."""
        pq.write_table(joined(parts, "episodes"), self._root / EPISODES)
        write_json(self._root / STATISTICS, statistics)


def _rename_episode_column(column: str) -> str:
    return "own_episode" if column == "episode" else column


FORMAT = Format("parquet", 2, "Parquet with video shards", ParquetWriter, has_shards=True)
