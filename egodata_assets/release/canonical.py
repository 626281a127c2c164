"""A release's episodes in the one form that every export is written from, and every proof compares with."""

import json
import wave
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture import clips
from egodata_assets.capture.privacy import sound
from egodata_assets.capture.signals.take import ACTION
from egodata_assets.capture.timelines import view as views
from egodata_assets.capture.timelines.sound import sample_at
from egodata_assets.core.detectors.speech import RATE_HZ
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.calibration import ExportedCameras
from egodata_assets.core.records.release import Plan, ReleasedEpisode
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import TICK_PRESENT, Clip, Feature, View
from egodata_assets.release.labels import CaptureLabels, Language
from egodata_assets.release.pseudonyms import LEAST_TELLING, MAY_NAME_A_PERSON, Pseudonyms, people_in

type Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Footage:
    clip: Clip
    video: Path
    histogram: NDArray[np.int64]  # of the episode's pixels: 256 counts for each of red, green and blue


@dataclass(frozen=True)
class CanonicalEpisode:
    episode: ReleasedEpisode
    cameras: dict[str, Footage]
    columns: Columns  # the features, and the mask, source time and age of each and of every camera
    language: Language

    @property
    def frames(self) -> range:
        return range(self.episode.first_step, self.episode.first_step + self.episode.frames)


def canonical_episodes(lake: Lake, plan: Plan, episodes: Sequence[ReleasedEpisode]) -> Iterator[CanonicalEpisode]:
    """One capture's files are on this machine at a time, so use each episode before asking for the next."""
    for capture, own in groupby(episodes, key=lambda episode: episode.capture):
        view = lake.pinned(plan.pinned[capture].view, View)
        filmed = {key: lake.pinned(plan.pinned[capture].clips[key], Clip) for key in plan.layout.cameras}
        steps = pq.read_table(lake.payload(view, views.TABLE))
        labels = CaptureLabels.of(lake, plan.pinned[capture])
        for episode in own:
            cameras = {
                key: Footage(
                    clip.result,
                    lake.payload(clip, clips.VIDEO),
                    _histogram(lake.payload(clip, clips.HISTOGRAMS), episode),
                )
                for key, clip in filmed.items()
            }
            columns = _columns(plan, view.result, steps.slice(episode.first_step, episode.frames))
            for key, clip in filmed.items():
                shares = pq.read_table(lake.payload(clip, clips.HISTOGRAMS), columns=["hidden_share"]).column(0)
                columns[f"redacted.{key}"] = shares.slice(episode.first_step, episode.frames).to_numpy() > 0
            yield CanonicalEpisode(episode, cameras, columns, labels.language(episode))
        for clip in filmed.values():
            lake.forget(clip)


def write_native_tables(lake: Lake, plan: Plan, into: Path) -> None:
    """Every row of a game's logs, and of the streams under `export.tables`, as SPLIT/STREAM/EPISODE.parquet."""
    pseudonyms = Pseudonyms.of(lake)
    for capture, episodes in groupby(plan.episodes, key=lambda episode: plan.pinned[episode.capture]):
        view = lake.pinned(capture.view, View)
        tables = {
            name: pl.scan_parquet(lake.payload(view, each), glob=False) for name, each in view.result.tables.items()
        }
        if not tables:
            continue
        tables = _with_pseudonyms(tables, lake.require(capture.state, CaptureState), pseudonyms)
        for episode, (stream, table) in product(episodes, tables.items()):
            rows = table.filter(
                pl.col("step").is_between(episode.first_step, episode.first_step + episode.frames, "left")
            )
            rows = rows.select(
                pl.col("step").sub(episode.first_step).alias("frame_index"), pl.exclude("step", "frame_index")
            )
            path = into / episode.split / slug(stream) / f"{episode.id}.parquet"
            rows.sort("time_ns", maintain_order=True).sink_parquet(path, mkdir=True)


def _with_pseudonyms(
    tables: Mapping[str, pl.LazyFrame], state: CaptureState, pseudonyms: Pseudonyms
) -> dict[str, pl.LazyFrame]:
    """A player who is named in one row of a game's logs is replaced in all of them."""
    named = {
        key: value for key, value in state.manifest.identifiers(state.device).items() if len(value) >= LEAST_TELLING
    }
    texts = {
        name: [c for c, kind in table.collect_schema().items() if kind == pl.String] for name, table in tables.items()
    }
    logs = [table for name, table in tables.items() if state.manifest.engine and "row" in texts[name]]
    rows = (row for log in logs for row in log.filter(pl.col("row").str.contains(MAY_NAME_A_PERSON)).collect()["row"])
    people = {person for row in rows for person in people_in(json.loads(row))}
    if not (named or people):
        return dict(tables)

    def replaced(column: str) -> pl.Expr:
        if column == "row" and state.manifest.engine:
            return pl.col(column).map_elements(lambda text: pseudonyms.in_json(text, named, people), pl.String)
        return pl.col(column).map_elements(lambda text: pseudonyms.within(text, named), pl.String)

    return {name: table.with_columns(map(replaced, texts[name])) for name, table in tables.items()}


def write_sound(lake: Lake, plan: Plan, into: Path) -> None:
    """For a program with `export.audio`, as SPLIT/EPISODE.wav. It starts with the episode's first frame."""
    for episode in plan.episodes:
        if location := plan.pinned[episode.capture].sound:
            samples = np.load(lake.payload(lake.pinned(location, sound.Sound), sound.SAMPLES), mmap_mode="r")
            grid = lake.pinned(plan.pinned[episode.capture].view, View).result.grid
            first, end = (sample_at(grid, grid.time_ns(episode.first_step + n)) for n in (0, episode.frames))
            (into / episode.split).mkdir(parents=True, exist_ok=True)
            with wave.open(str(into / episode.split / f"{episode.id}.wav"), "wb") as file:
                file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
                file.writeframes(samples[first:end].astype("<i2").tobytes())


def write_calibrations(lake: Lake, plan: Plan, into: Path) -> None:
    """For each capture with a camera, how its exported frames relate to the originals and to the world."""
    for capture in plan.captures:
        if cameras := lake.pinned(capture.view, View).result.cameras:
            into.mkdir(exist_ok=True)
            (into / f"{capture.public_id}.json").write_text(
                ExportedCameras(cameras=cameras).model_dump_json(indent=1) + "\n"
            )


def _columns(plan: Plan, view: View, steps: pa.Table) -> Columns:
    columns: Columns = {}
    held_as = {key: key for key in plan.layout.cameras}
    for key, feature in plan.layout.features.items():
        held_as[key] = key if key in view.features else ACTION  # a capture with one tick a step has no `ticks.*`
        values = _by_name(plan, view.features[held_as[key]], steps[held_as[key]])
        if held_as[key] != key:
            values = {f"+0 {name}": column for name, column in values.items()}
            values |= {"+0 present": steps[f"row.{ACTION}"].to_numpy() >= 0} if key == TICK_PRESENT else {}
        absent = np.zeros(len(steps))  # the ticks that only another capture's fullest step has
        columns[key] = np.column_stack([values.get(name, absent) for name in feature.names]).astype(np.float32)
    columns["step_time_ns"] = steps[views.MOMENT].to_numpy()
    for key, own in held_as.items():
        valid, times_ns, rows = (steps[f"{name}.{own}"].to_numpy() for name in ("valid", "time_ns", "row"))
        columns |= {f"valid.{key}": valid, f"source_time_ns.{key}": times_ns}
        columns[f"age_ns.{key}"] = np.where(rows >= 0, columns["step_time_ns"] - times_ns, 0)
        if key in plan.layout.cameras:
            columns[f"repeated.{key}"] = (rows >= 0) & ~valid
        elif not plan.layout.features[key].policy_input:
            columns[f"reconstructed.{key}"] = steps[f"reconstructed.{own}"].to_numpy()
    return columns


def _by_name(plan: Plan, feature: Feature, column: pa.ChunkedArray) -> Columns:
    """With each command as its index in the release's vocabulary."""
    rows = column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
    values = dict(zip(feature.names, rows.T, strict=True))
    in_release = np.array([plan.commands.index(command) for command in feature.commands])
    return values | {name: in_release[values[name].astype(int)] for name in feature.command_names}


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
