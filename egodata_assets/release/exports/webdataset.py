"""Exports WebDataset: tar shards in which each sample is a short clip with its signals, task and labels."""

import io
import math
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from egodata_assets.capture.depth import STEPS_IN_A_GROUP
from egodata_assets.core.documents import write_json
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.media.depth import from_png
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import canonical as as_json
from egodata_assets.core.records.release import Plan, Split
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Destination, Format, Part, joined
from egodata_assets.release.exports.shards import VideoShards
from egodata_assets.release.exports.statistics import Statistics
from egodata_assets.release.footage import DepthFootage

INDEX, SAMPLES, EPISODE_IDS, STATISTICS = "index.json", "samples.parquet", "episode_ids.parquet", "statistics.json"
_END = bytes(2 * tarfile.BLOCKSIZE)  # of a tar file

type Members = dict[str, bytes]  # a sample's files, by what follows its key in their names


def member_of(key: str) -> str:
    """Return the name of a camera's or a map's file in a sample. WebDataset gives every name in lower case."""
    name = key.removeprefix("observation.").lower()
    return f"{name.removeprefix('images.')}.mp4" if name.startswith("images.") else f"{name}.npz"


def shard_pattern(split: Split, shards: int) -> str:
    """Return the names of a split's shards in WebDataset's brace notation."""
    return f"{split}-{{000000..{shards - 1:06d}}}.tar"


def clips_of(canonical: CanonicalEpisode, program: Program, layout: Layout) -> list[range]:
    """Divide an episode's steps into the fewest clips of about equal length that are no longer than `clip_s`."""
    longest = max(math.floor(program.export.webdataset.clip_s * layout.rate_hz + 1e-6), 1)
    whole, edges = range(canonical.episode.frames), [0]
    while (left := whole.stop - edges[-1]) > longest:
        edges.append(_keyframe_before(canonical, edges[-1], edges[-1] + math.ceil(left / math.ceil(left / longest))))
    return [range(first, end) for first, end in pairwise([*edges, whole.stop])]


def _keyframe_before(canonical: CanonicalEpisode, first: int, step: int) -> int:
    """Return the last keyframe after `first` and up to `step`, or else `step`. A cut there encodes nothing again."""
    for footage in canonical.cameras.values():
        if footage.histograms and (keyframe := step - footage.frames[step] % footage.clip.gop) > first:
            return keyframe
    return step


class WebDatasetWriter:
    """The writer of one split as tar shards, with their index."""

    def __init__(self, destination: Destination) -> None:
        self._destination, self._shard_bytes = destination, int(destination.program.export.video_file_mb * 2**20)
        self._shards: list[dict[str, Any]] = []
        self._samples: list[dict[str, Any]] = []
        self._episodes: list[dict[str, Any]] = []

    def add(self, canonical: CanonicalEpisode) -> None:
        """Append an episode's clips to the shards, in order."""
        destination, labels = self._destination, canonical.label_tables()
        waiting = clips_of(canonical, destination.program, destination.layout)[::-1]
        while waiting:
            steps = waiting.pop()
            # An id may have dots, and WebDataset ends a key at the first one.
            key = f"{destination.split}_{canonical.episode.index:07d}_{steps.start:07d}"
            data = b"".join(_tar_blocks(key, _members(canonical, steps, labels, destination.layout)))
            if len(data) + len(_END) <= self._shard_bytes:
                row = {"key": key, "episode": canonical.episode.id, "first_frame": steps.start, "frames": len(steps)}
                self._append(data, row)
            elif len(steps) > 1:
                middle = _keyframe_before(canonical, steps.start, steps[len(steps) // 2])
                waiting += [range(middle, steps.stop), range(steps.start, middle)]
            else:
                raise EgodataError(
                    f"One step of {canonical.episode.id} takes {len(data) / 2**20:.3f} MB in WebDataset, "
                    "which is more than a shard may. Raise the program's `export.video_file_mb`."
                )
        self._episodes.append(canonical.metadata)

    def _append(self, data: bytes, row: dict[str, Any]) -> None:
        if not self._shards or self._shards[-1]["filesize"] + len(data) > self._shard_bytes:
            name = f"{self._destination.split}-{len(self._shards):06d}.tar"
            self._shards.append({"url": name, "nsamples": 0, "filesize": len(_END)})
        shard = self._shards[-1]
        with (self._destination.root / shard["url"]).open("ab") as file:
            self._samples.append(row | {"shard": shard["url"], "offset_bytes": file.tell(), "size_bytes": len(data)})
            file.write(data)
        shard["nsamples"] += 1
        shard["filesize"] += len(data)

    def close(self) -> None:
        """Do nothing, since `add` closes the shard each time."""

    def finish(self, statistics: Mapping[str, Statistics]) -> None:
        """End each shard, and write the index, the tables of samples and of episodes, and the statistics."""
        self.join([Part(self.tables())], statistics)

    def tables(self) -> dict[str, pa.Table]:
        """End each tar file, and return the tables of files, samples and episodes."""
        for shard in self._shards:
            with (self._destination.root / shard["url"]).open("ab") as file:
                file.write(_END)
        rows = {"files": self._shards, "samples": self._samples, "episodes": self._episodes}
        return {name: pa.Table.from_pylist(table) for name, table in rows.items()}

    def join(self, parts: Sequence[Part], statistics: Mapping[str, Statistics]) -> None:
        """Number the parts' files in one sequence, and write the index, the tables and the statistics."""
        root, plan, files = self._destination.root, self._destination.plan, list[dict[str, Any]]()
        for part in parts:
            for file in part.tables["files"].to_pylist():
                part.renamed[file["url"]] = f"{self._destination.split}-{len(files):06d}.tar"
                files.append(file | {"url": part.renamed[file["url"]]})
            samples = part.tables["samples"]
            names = pa.array([part.renamed[name] for name in samples["shard"].to_pylist()])
            part.tables["samples"] = samples.set_column(samples.schema.get_field_index("shard"), "shard", names)
        # These keys are those of `wids`, WebDataset's library for random access.
        about = {
            "__kind__": "wids-shard-index-v1",
            "wids_version": 1,
            "name": f"{plan.program}-{self._destination.split}",
        }
        write_json(root / INDEX, about | {"shardlist": files})
        write_json(root / STATISTICS, statistics)
        pq.write_table(joined(parts, "samples"), root / SAMPLES)
        pq.write_table(joined(parts, "episodes"), root / EPISODE_IDS)


def description_of(
    canonical: CanonicalEpisode, steps: range, labels: Mapping[str, pl.DataFrame], layout: Layout
) -> dict[str, Any]:
    """Return a clip's JSON. The frames of its tasks and labels count from the clip's first, and stay within it."""
    episode = canonical.episode
    starts = [steps.start, *(step for step in sorted(episode.later_tasks) if step in steps[1:]), steps.stop]
    first, end = pl.col("first_frame"), pl.col("end_frame")
    is_inside = (first < steps.stop) & ((end > steps.start) | (first >= steps.start))
    in_clip = pl.col("first_frame", "end_frame").clip(steps.start, steps.stop) - steps.start
    rows = {
        name: table.filter(is_inside).with_columns(in_clip).drop("episode", "episode_index").to_dicts()
        for name, table in labels.items()
        if "first_frame" in table.columns
    }
    shapes = rows.pop("shapes", [])
    return {
        "episode": canonical.metadata,
        "first_frame": steps.start,
        "frames": len(steps),
        "fps": float(layout.rate_hz),
        "tasks": [
            {"first_frame": start - steps.start, "end_frame": stop - steps.start, "text": episode.task_at(start)}
            for start, stop in pairwise(starts)
        ],
        "labels": [row | {"layer": str(layer)} for layer, of_layer in rows.items() for row in of_layer],
        "shapes": shapes,
        "segments": canonical.segment_names(steps),
    }


def _members(canonical: CanonicalEpisode, steps: range, labels: Mapping[str, pl.DataFrame], layout: Layout) -> Members:
    span, description = slice(steps.start, steps.stop), description_of(canonical, steps, labels, layout)
    columns = canonical.columns | ({} if canonical.ticks is None else {"tick": canonical.ticks})
    members = {
        "json": as_json(description).encode(),
        "txt": "\n".join(dict.fromkeys(task["text"] for task in description["tasks"])).encode(),
        "npz": _npz({name: (values[span].shape, values.dtype, [values[span]]) for name, values in columns.items()}),
    }
    for key, footage in canonical.cameras.items():
        path = canonical.scratch / "sample.mp4"
        with closing(VideoShards({0: path}.__getitem__, 0)) as file:
            file.add(replace(footage, frames=footage.frames[span]), canonical.scratch)
        members[member_of(key)] = path.read_bytes()
    for key, maps in canonical.maps.items():
        shape = (len(steps), *reversed(maps.size))
        members[member_of(key)] = _npz({key: (shape, np.dtype(np.uint16), _decoded(maps, steps))})
    if canonical.sound:
        members["wav"] = canonical.sound.wav(steps)
    return members


def _decoded(maps: DepthFootage, steps: range) -> Iterator[NDArray[Any]]:
    for first in range(0, len(steps), STEPS_IN_A_GROUP):
        yield from map(from_png, maps.pngs(steps[first : first + STEPS_IN_A_GROUP]))


def _npz(arrays: Mapping[str, tuple[tuple[int, ...], np.dtype[Any], Iterable[NDArray[Any]]]]) -> bytes:
    """Return an `.npz` file of arrays, each given as its shape, its type and its pieces. No time is in its bytes."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, (shape, dtype, pieces) in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                for piece in pieces:
                    file.write(piece.tobytes())
    return data.getvalue()


def _tar_blocks(key: str, members: Members) -> Iterator[bytes]:
    for name, data in sorted(members.items()):
        header = tarfile.TarInfo(f"{key}.{name}")  # it has no time and no owner
        header.size = len(data)
        yield from (header.tobuf(tarfile.PAX_FORMAT, "utf-8"), data, bytes(-len(data) % tarfile.BLOCKSIZE))


def _distinct_names(plan: Plan, _: Program) -> Layout:
    seen: dict[str, str] = {}
    for key in (*plan.layout.cameras, *plan.layout.maps):
        if (other := seen.setdefault(member_of(key), key)) != key:
            raise EgodataError(
                f"WebDataset ignores case, so it cannot tell `{other}` from `{key}`. Rename one of them."
            )
    return plan.layout


FORMAT = Format("webdataset", 1, "WebDataset", WebDatasetWriter, takes=_distinct_names, has_shards=True)
