"""Reads a file or a folder, and joins a recording's chapters. Readings are stored by content, so renaming is free."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq
from av import AudioFrame, VideoFrame
from numpy.typing import NDArray

from egodata_assets.capture.streams.timing import Timing
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.base import Checksum, digest_of
from egodata_assets.core.records.streams import OWN_LABEL, Fault, FaultKind, Reading, Unread
from egodata_assets.sources.readers import id_maps
from egodata_assets.sources.readers.base import Reader, ReadError, linked_folder
from egodata_assets.sources.readers.isolation import DecoderError, read_in_subprocess

JOIN_VERSION = 2


@dataclass(frozen=True)
class SourceFile:
    """A file, or a folder of them, and how to read it."""

    path: str
    originals: Mapping[str, Checksum]
    reader: Reader
    settings: Mapping[str, str]

    @property
    def size_bytes(self) -> int:
        """Return the size of all its files."""
        return sum(original.size_bytes for original in self.originals.values())

    @property
    def step(self) -> Step:
        """Return the step under whose key its reading is stored."""
        reader, originals = self.reader, self.originals
        inputs = {"folder": digest_of(originals)} if reader.takes_folder else {"file": originals[self.path].sha256}
        inputs |= {"probe": "5"} if reader.frames else {}  # keeps existing lakes' keys, and so their clips, valid
        return Step(f"read_{reader.name}", reader.version, inputs, self.settings)

    @property
    def frames_step(self) -> Step:
        """Return the step of the earliest reading that has the same frames."""
        settings = {name: value for name, value in self.settings.items() if name != id_maps.KIND}  # it changes none
        return replace(self.step, version=self.reader.frames_version or self.reader.version, settings=settings)


def frames_key_of(chapters: Sequence[SourceFile]) -> str:
    """Return the key that identifies a recording's frames. Clips and analyses are stored under it."""
    keys = [chapter.frames_step.key for chapter in chapters]
    return digest_of(keys) if keys[1:] else keys[0]


@dataclass(frozen=True)
class ReadFile:
    """A source that has been read."""

    path: str
    originals: Mapping[str, Checksum]  # its chapters in order, or the files of its folder
    reader: Reader
    settings: Mapping[str, str]
    record: Derived[Reading]
    frames_key: str

    @property
    def reading(self) -> Reading:
        """Return what its reader found."""
        return self.record.result

    @property
    def chapters(self) -> list[Mapping[str, Checksum]]:
        """Return the originals, grouped as they are passed to the reader in each call."""
        return [self.originals] if self.reader.takes_folder else [dict([item]) for item in self.originals.items()]

    def frames(self, lake: Lake, label: str) -> Iterator[VideoFrame]:
        """Decode one camera, and yield a frame for each row of its table."""
        assert self.reader.frames
        for path in self._paths(lake):
            yield from self.reader.frames(path, label, **self.settings)

    def depths(self, lake: Lake, label: str) -> Iterator[NDArray[Any]]:
        """Yield a depth map for each row of one stream's table."""
        if not self.reader.depths:  # a manifest can call any stream depth
            raise ReadError("it holds no depth maps that can be read. Save them as 16-bit PNG or float TIFF.")
        for path in self._paths(lake):
            yield from self.reader.depths(path, label, **self.settings)

    def segmentations(self, lake: Lake, label: str) -> Iterator[NDArray[Any]]:
        """Yield a segmentation map for each row of one stream's table."""
        if not self.reader.segmentations:  # a manifest can call any stream segmentation
            raise ReadError("it holds no segmentation that can be read without loss. Save the maps as PNG files.")
        for path in self._paths(lake):
            yield from self.reader.segmentations(path, label, **self.settings)

    def sounds(self, lake: Lake, label: str) -> Iterator[Iterator[AudioFrame]]:
        """Yield each chapter's sound, as a block for each row of one stream's table."""
        assert self.reader.sounds
        for path in self._paths(lake):
            yield self.reader.sounds(path, label, **self.settings)

    def _paths(self, lake: Lake) -> Iterator[Path]:
        for originals in self.chapters:
            with reader_input(lake, self.reader, originals) as path:
                yield path


def read_file(lake: Lake, capture: str, file: SourceFile) -> ReadFile:
    """Return a file's stored reading, and read it now if there is none."""

    def read(into: Path) -> Reading:
        try:
            with reader_input(lake, file.reader, file.originals) as path:
                return read_in_subprocess(file.reader, path, into, file.settings, file.size_bytes)
        except DecoderError:
            raise
        except ReadError as error:
            raise_if_system_error(error)
            return Reading(fault=error.fault)

    try:
        record = lake.derive(capture, file.step, Reading, read)
    except DecoderError as error:  # under another key, so that the next verdict on the capture tries again
        failed = Reading(fault=error.fault)
        step = replace(file.step, inputs={**file.step.inputs, "fault": error.fault.cause})
        record = lake.derive(capture, step, Reading, lambda _: failed)
    return ReadFile(file.path, file.originals, file.reader, file.settings, record, frames_key_of([file]))


def read_chapters(lake: Lake, capture: str, files: Sequence[SourceFile]) -> ReadFile:
    """Return one reading, in which each chapter begins where the last one's video ends.

    It stops at a chapter that has a fault.
    """
    chapters = [read_file(lake, capture, file) for file in files]
    if len(chapters) == 1:
        return chapters[0]
    step = Step("chapters", JOIN_VERSION, {f"{n} {c.path}": c.record.key for n, c in enumerate(chapters)})
    record = lake.derive(capture, step, Reading, lambda into: _join_chapters(lake, chapters, into))
    originals = {file.path: file.originals[file.path] for file in files}
    return replace(chapters[0], originals=originals, record=record, frames_key=frames_key_of(files))


@contextmanager
def reader_input(lake: Lake, reader: Reader, originals: Mapping[str, Checksum]) -> Iterator[Path]:
    """Yield the path for a reader: the file itself, or a temporary folder of links with the original names."""
    if not reader.takes_folder:
        (original,) = originals.values()
        yield lake.original(original)
        return
    with lake.new_folder() as folder:
        yield linked_folder(folder, {name: lake.original(original) for name, original in originals.items()})


def _join_chapters(lake: Lake, chapters: Sequence[ReadFile], into: Path) -> Reading:
    first, fault = chapters[0].reading, None
    shifts_ns: list[int] = []
    end_ns = None
    for chapter in chapters:
        video = next((stream for stream in chapter.reading.streams if stream.label == OWN_LABEL), None)
        if video and video.picture != first.streams[0].picture:
            cause = f"its chapter {chapter.path} has other picture settings. List it as a take of its own."
            fault = Fault(kind=FaultKind.BAD_ROWS, cause=cause)
            break
        if video:
            times = pl.read_parquet(lake.payload(chapter.record, video.table), glob=False)["time_ns"].to_numpy()
            shifts_ns.append(0 if end_ns is None else end_ns - int(times.min()))
            end_ns = int(times.min()) + shifts_ns[-1] + Timing.of(times).duration_ns
        if chapter_fault := chapter.reading.fault:
            fault = (
                Fault(kind=FaultKind.DAMAGED, cause=f"in its chapter {chapter_fault.about(chapter.path)}")
                if shifts_ns
                else chapter_fault
            )
            break
    streams = []
    for stream in first.streams:
        schema, samples = pq.read_schema(lake.payload(chapters[0].record, stream.table)), 0
        with pq.ParquetWriter(into / stream.table, schema, compression="zstd") as writer:
            for chapter, shift_ns in zip(chapters, shifts_ns, strict=False):
                if any((other.label, other.units) == (stream.label, stream.units) for other in chapter.reading.streams):
                    table = pl.read_parquet(lake.payload(chapter.record, stream.table), glob=False)
                    writer.write_table(table.with_columns(pl.col("time_ns") + shift_ns).to_arrow().cast(schema))
                    samples += len(table)
        streams.append(stream.model_copy(update={"samples": samples}))
    counts = {
        name: sum(getattr(c.reading, name) or 0 for c in chapters) for name in ("declared_samples", "decoded_samples")
    }
    unread = dict.fromkeys(item for chapter in chapters for item in chapter.reading.unread)
    joined = {(stream.label, str(stream.units)) for stream in streams}
    unread |= {
        Unread(name=f"{stream.label} of chapter {number}", reason="the first chapter has no stream like it"): None
        for number, chapter in enumerate(chapters, start=1)
        for stream in chapter.reading.streams
        if (stream.label, str(stream.units)) not in joined
    }
    return first.model_copy(update={"streams": tuple(streams), "fault": fault, "unread": tuple(unread), **counts})
