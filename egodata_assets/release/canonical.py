"""A release's episodes in the one form that every export is written from, and every proof compares with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture import clips
from egodata_assets.capture.timelines import view as views
from egodata_assets.capture.timelines.features import COMMAND
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.release import Plan, ReleasedEpisode
from egodata_assets.core.records.timeline import Clip, View

type Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class CanonicalEpisode:
    episode: ReleasedEpisode
    clip: Clip
    video: Path
    columns: Columns  # the features, and `valid.KEY` and `source_time_ns.KEY` for each and for the camera
    histogram: NDArray[np.int64]  # of its pixels: 256 counts for each of red, green and blue

    @property
    def frames(self) -> range:
        return range(self.episode.first_step, self.episode.first_step + self.episode.frames)


def canonical_episodes(lake: Lake, plan: Plan, episodes: Sequence[ReleasedEpisode]) -> Iterator[CanonicalEpisode]:
    """One capture's files are on this machine at a time, so use each episode before asking for the next."""
    pinned = {capture.id: capture for capture in plan.captures}
    for capture, own in groupby(episodes, key=lambda episode: episode.capture):
        view, clip = lake.pinned(pinned[capture].view, View), lake.pinned(pinned[capture].clip, Clip)
        steps = pq.read_table(lake.payload(view, views.TABLE))
        for episode in own:
            columns = _columns(plan, view.result, steps.slice(episode.first_step, episode.frames))
            histogram = _histogram(lake.payload(clip, clips.HISTOGRAMS), episode)
            yield CanonicalEpisode(episode, clip.result, lake.payload(clip, clips.VIDEO), columns, histogram)
        lake.forget(clip)


def _columns(plan: Plan, view: View, steps: pa.Table) -> Columns:
    columns: Columns = {}
    indices = {command: index for index, command in enumerate(plan.commands)}
    for key, feature in plan.layout.features.items():
        parts = []
        if key in steps.column_names:
            parts.append(steps[key].combine_chunks().flatten().to_numpy().reshape(len(steps), -1))
        if feature.has_command:
            parts.append(np.array([[0 if name is None else indices[name]] for name in steps[COMMAND].to_pylist()]))
        order = [view.features[key].names.index(name) for name in feature.names]
        columns[key] = np.hstack(parts).astype(np.float32)[:, order]
    for key, source in {plan.layout.camera: views.CAMERA, **{key: key for key in plan.layout.features}}.items():
        columns[f"valid.{key}"] = steps[f"valid.{source}"].to_numpy()
        columns[f"source_time_ns.{key}"] = steps[f"time_ns.{source}"].to_numpy()
    return columns


def _histogram(path: Path, episode: ReleasedEpisode) -> NDArray[np.int64]:
    total, offset = np.zeros(768, np.int64), 0
    for batch in pq.ParquetFile(path).iter_batches(batch_size=4096):
        first, end = max(episode.first_step - offset, 0), episode.first_step + episode.frames - offset
        if end <= 0:
            break
        counts = b"".join(batch["counts"][first:end].to_pylist())
        total += np.frombuffer(counts, "<u2").reshape(-1, 768).sum(axis=0, dtype=np.int64)
        offset += len(batch)
    return total.reshape(3, 256)
