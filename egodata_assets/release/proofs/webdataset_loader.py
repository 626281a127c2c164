"""Reads a split back with the `webdataset` library, and joins each episode's clips."""

import io
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import groupby, islice
from typing import Any

import av
import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.core.records.base import canonical as as_json
from egodata_assets.release.canonical import CanonicalEpisode
from egodata_assets.release.exports.base import Destination, Loaded, Reopened
from egodata_assets.release.exports.webdataset import INDEX, SAMPLES, STATISTICS, description_of, member_of

type Sample = Mapping[str, Any]


class WebDatasetLoader(Reopened):
    """A split, streamed by `webdataset.WebDataset` with its own decoders, and with PyAV for the video."""

    def __init__(self, destination: Destination) -> None:
        import webdataset

        root, self._destination = destination.root, destination
        shards = json.loads((root / INDEX).read_bytes())["shardlist"]
        listed = pl.read_parquet(root / SAMPLES, glob=False)
        self._listed = {row["key"]: row for row in listed.iter_rows(named=True)}
        self._check_index(shards, Counter(listed["shard"]))
        urls = [str(root / shard["url"]) for shard in shards]
        samples = webdataset.WebDataset(urls, shardshuffle=False, nodesplitter=None).decode()
        self._episodes = groupby(samples, lambda sample: sample["json"]["episode"]["id"])
        self.loader = f"webdataset {version('webdataset')} and PyAV {version('av')}"
        self.episodes, self.statistics = listed["episode"].n_unique(), json.loads((root / STATISTICS).read_bytes())

    def _check_index(self, shards: Sequence[Mapping[str, Any]], counts: Counter[str]) -> None:
        sizes = {path.name: path.stat().st_size for path in self._destination.root.iterdir() if path.suffix == ".tar"}
        if {shard["url"]: (shard["filesize"], shard["nsamples"]) for shard in shards} != {
            name: (size, counts[name]) for name, size in sizes.items()
        }:
            raise ValueError(f"{INDEX} does not have the shards' names, sizes and counts")
        if max(sizes.values()) > self._destination.program.export.video_file_mb * 2**20:
            raise ValueError("a shard is larger than `export.video_file_mb`")

    def load(self, canonical: CanonicalEpisode, steps: Sequence[int]) -> Loaded:
        """Read the next episode back, and test that its clips follow one another, play, and have their labels."""
        (name, samples), labels = next(self._episodes), canonical.label_tables()
        pictures: dict[str, list[NDArray[Any]]] = {key: [] for key in (*canonical.cameras, *canonical.maps)}
        arrays, tasks, faults = [], list[str](), list[tuple[str, str]]()
        for sample in samples:
            clip = range(len(tasks), len(tasks) + sample["json"]["frames"])
            wanted = [step - clip.start for step in steps if step in clip]
            for key, seen in pictures.items():
                count, frames = self._pictures(sample, key, wanted)
                seen += frames
                faults += [("opens", f"has {count} frames of {key} in a clip of {len(clip)}")] * (count != len(clip))
            tasks += [
                task["text"] for task in sample["json"]["tasks"] for _ in range(task["first_frame"], task["end_frame"])
            ]
            arrays.append(sample["npz"])
            faults += self._faults(canonical, sample, clip, tasks[clip.start :], labels)
        values = {column: np.concatenate([array[column] for array in arrays]) for column in canonical.columns}
        return Loaded(name, tasks, values, pictures, faults)

    def _pictures(self, sample: Sample, key: str, wanted: Sequence[int]) -> tuple[int, list[NDArray[Any]]]:
        """Return how many frames a clip has of a camera or a map, and the wanted ones. Each clip must play."""
        member = sample[member_of(key)]
        if key not in self._destination.layout.cameras:
            return len(maps := member[key]), [maps[step].copy() for step in wanted]
        with av.open(io.BytesIO(member), "r") as container:
            stream = container.streams.video[0]
            stream.thread_count = 1  # so that no more packets are decoded than the frames need
            packets = list(container.demux(stream))  # the last is empty, and makes the decoder give what it holds
            decoded = islice(
                (frame for packet in packets for frame in stream.decode(packet)), max(wanted, default=0) + 1
            )
            frames = [frame.to_ndarray(format="rgb24") for step, frame in enumerate(decoded) if step in wanted]
        return sum(packet.size > 0 for packet in packets), frames

    def _faults(
        self,
        canonical: CanonicalEpisode,
        sample: Sample,
        clip: range,
        tasks: Sequence[str],
        labels: Mapping[str, pl.DataFrame],
    ) -> Iterator[tuple[str, str]]:
        key, row = sample["__key__"], self._listed.get(sample["__key__"], {})
        if (row.get("first_frame"), row.get("frames")) != (clip.start, len(clip)) or not self._starts_at(row):
            yield "opens", f"has the clip {key}, which is not as {SAMPLES} lists it"
        if sample["json"] != json.loads(as_json(description_of(canonical, clip, labels, self._destination.layout))):
            yield "tasks", f"has the wrong description or labels in the clip {key}"
        if sample["txt"] != "\n".join(dict.fromkeys(tasks)):
            yield "tasks", f"has the wrong text in the clip {key}"
        if sample.get("wav") != (canonical.sound and canonical.sound.wav(clip)):
            yield "values", f"has the wrong sound in the clip {key}"

    def _starts_at(self, row: Mapping[str, Any]) -> bool:
        with (self._destination.root / row["shard"]).open("rb") as file:
            file.seek(row["offset_bytes"])
            return row["key"].encode() in file.read(1024)  # a long name is in the second block
