"""An episode's video, depth maps and sound, each as a range of its capture's steps."""

import io
import wave
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.analyzers.detectors.speech import RATE_HZ
from egodata_assets.capture import clips
from egodata_assets.capture.depth import STEPS_IN_A_GROUP
from egodata_assets.capture.privacy import sound
from egodata_assets.capture.timeline.sound import sample_at
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.media.depth import FARTHEST_MM, as_png
from egodata_assets.core.media.h264 import encoder, read_frames
from egodata_assets.core.records.time import Grid
from egodata_assets.core.records.timeline import NO_ID, Clip


@dataclass(frozen=True)
class Footage:
    """A range of frames of one camera's clip."""

    clip: Clip
    video: Path
    histograms: Path | None  # None for the black frames that stand in for a missing camera
    frames: range

    @classmethod
    def of(cls, lake: Lake, clip: Derived[Clip], frames: range) -> "Footage":
        """Return these frames of a clip, fetching its files from the lake."""
        return cls(clip.result, lake.payload(clip, clips.VIDEO), lake.payload(clip, clips.HISTOGRAMS), frames)

    def decoded(self) -> Iterator[VideoFrame]:
        """Yield the decoded frames in order."""
        return read_frames(self.video, self.clip.rate_hz, self.frames)

    def is_redacted(self) -> NDArray[np.bool_]:
        """Return for each frame whether any part of it is painted over."""
        if not self.histograms:
            return np.zeros(len(self.frames), bool)
        shares = pq.read_table(self.histograms, columns=["hidden_share"]).column(0)
        return np.asarray(shares.slice(self.frames.start, len(self.frames)).to_numpy() > 0)

    @cached_property
    def histogram(self) -> NDArray[np.int64]:
        """Return the pixel counts of the frames: 256 levels for each of red, green and blue."""
        total, offset = np.zeros(768, np.int64), 0
        if not self.histograms:
            return total.reshape(3, 256)
        for group in range((file := pq.ParquetFile(self.histograms)).num_row_groups):
            first, end = max(self.frames.start - offset, 0), self.frames.stop - offset
            offset += (rows := file.metadata.row_group(group).num_rows)
            if first < rows and end > 0:
                counts = file.read_row_group(group, ["counts"], use_threads=False)["counts"][first:end]
                total += np.frombuffer(b"".join(counts.to_pylist()), "<u2").reshape(-1, 768).sum(axis=0, dtype=np.int64)
        return total.reshape(3, 256)


def black_footage(like: Clip, frames: int, path: Path) -> Footage:
    """Encode black frames in the format of another clip, to stand in for a missing camera."""
    planes = np.full((like.height * 3 // 2, like.width), 128, np.uint8)
    planes[: like.height] = 16
    with encoder(path, like.width, like.height, like.rate_hz, like.encoding, threads=1) as write:
        for _ in range(frames):
            write(VideoFrame.from_ndarray(planes, format="yuv420p"))
    return Footage(like.model_copy(update={"frames": frames, "copied": None}), path, None, range(frames))


@dataclass(frozen=True)
class DepthFootage:
    """A range of one camera's depth maps."""

    size: tuple[int, int]  # width and height
    maps: Path | None  # None where the capture has none
    frames: range
    empty: ClassVar[int] = 0  # a pixel that has no value

    def pngs(self, steps: range) -> list[bytes]:
        """Return these steps' depth maps as PNG files. Steps count from the start of the episode."""
        if not self.maps:
            return [as_png(np.full(self.size[::-1], self.empty, np.uint16))] * len(steps)
        return self._cells("png", self.frames[steps.start : steps.stop])

    @cached_property
    def histogram(self) -> NDArray[np.int64]:
        """Return the count of pixels that have each value, such as a distance in millimetres."""
        samples = np.frombuffer(b"".join(self._cells("sample", self.frames)) if self.maps else b"", "<u2")
        return np.bincount(samples[samples != self.empty], minlength=FARTHEST_MM + 1)[None]

    def _cells(self, column: str, rows: range) -> list[Any]:
        groups = range(rows.start // STEPS_IN_A_GROUP, (rows.stop - 1) // STEPS_IN_A_GROUP + 1)
        cells = pq.ParquetFile(self.maps).read_row_groups(groups, columns=[column]).column(0)
        return list(cells.slice(rows.start % STEPS_IN_A_GROUP, len(rows)).to_pylist())


@dataclass(frozen=True)
class SegmentationFootage(DepthFootage):
    """A range of one camera's segmentation maps, which are stored as depth is."""

    names_table: Path | None
    scrub: Callable[[str], str]  # puts pseudonyms in place of people
    empty: ClassVar[int] = NO_ID

    def has_map(self) -> NDArray[np.bool_]:
        """Return for each step whether it has a map."""
        return np.array(self._cells("has_map", self.frames) if self.maps else [False] * len(self.frames))

    def names(self, steps: range) -> list[dict[str, Any]]:
        """Return what the ids stand for in these steps, with frames that count from the first of them."""
        if not self.names_table:
            return []
        first, end = self.frames.start + steps.start, self.frames.start + steps.stop
        rows = pl.read_parquet(self.names_table, glob=False).filter(
            pl.col("first_step") < end, pl.col("end_step") > first
        )
        return [
            {
                "id": row["id"],
                "name": self.scrub(row["name"]),
                "object": row["object"] and self.scrub(row["object"]),
                "first_frame": max(row["first_step"], first) - first,
                "end_frame": min(row["end_step"], end) - first,
            }
            for row in rows.iter_rows(named=True)
        ]


@dataclass(frozen=True)
class SoundFootage:
    """A capture's exported sound, from an episode's first step on."""

    lake: Lake
    record: Derived[sound.Sound]
    grid: Grid
    first_step: int

    def wav(self, steps: range) -> bytes:
        """Return these steps' sound as a WAV file. Steps count from the start of the episode."""
        samples = np.load(self.lake.payload(self.record, sound.SAMPLES), mmap_mode="r")
        first, end = (sample_at(self.grid, self.grid.time_ns(self.first_step + n)) for n in (steps.start, steps.stop))
        data = io.BytesIO()
        with wave.open(data, "wb") as file:
            file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
            file.writeframes(samples[first:end].astype("<i2").tobytes())
        return data.getvalue()
