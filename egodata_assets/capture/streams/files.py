"""Reads a file or a folder of them, or joins a recording's chapters. Each is done once, whatever it is then called."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.capture.streams.timing import Timing
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.media import probe
from egodata_assets.core.records.base import Checksum, digest_of
from egodata_assets.core.records.streams import OWN_LABEL, Fault, FaultKind, Reading, Unread
from egodata_assets.sources.readers.base import Reader, ReadError
from egodata_assets.sources.readers.isolation import DecoderError, read_in_subprocess

JOIN_VERSION = 2


@dataclass(frozen=True)
class ReadFile:
    path: str
    originals: Mapping[str, Checksum]  # its chapters in order, or the files of its folder
    reader: Reader
    settings: Mapping[str, str]
    record: Derived[Reading]

    @property
    def reading(self) -> Reading:
        return self.record.result

    def frames(self, lake: Lake, label: str) -> Iterator[VideoFrame]:
        assert self.reader.frames
        for path in self._paths(lake):
            yield from self.reader.frames(path, label, **self.settings)

    def depths(self, lake: Lake, label: str) -> Iterator[NDArray[Any]]:
        if not self.reader.depths:  # a manifest can call any stream depth
            raise ReadError("it holds no depth maps that can be read. Save them as 16-bit PNG or float TIFF.")
        for path in self._paths(lake):
            yield from self.reader.depths(path, label, **self.settings)

    def _paths(self, lake: Lake) -> Iterator[Path]:
        for originals in (
            [self.originals] if self.reader.takes_folder else ({name: each} for name, each in self.originals.items())
        ):
            with _laid_out(lake, self.reader, originals) as path:
                yield path


def read_file(
    lake: Lake, capture: str, path: str, originals: Mapping[str, Checksum], reader: Reader, settings: Mapping[str, str]
) -> ReadFile:
    def read(into: Path) -> Reading:
        try:
            with _laid_out(lake, reader, originals) as laid_out:
                size_bytes = sum(each.size_bytes for each in originals.values())
                return read_in_subprocess(reader, laid_out, into, settings, size_bytes)
        except DecoderError:
            raise
        except ReadError as error:
            raise_if_system_error(error)
            return Reading(fault=error.fault)

    inputs = {"folder": digest_of(originals)} if reader.takes_folder else {"file": originals[path].sha256}
    inputs |= {"probe": str(probe.VERSION)} if reader.frames else {}
    step = Step(f"read_{reader.name}", reader.version, inputs, settings)
    try:
        record = lake.derive(capture, step, Reading, read)
    except DecoderError as error:  # under another key, so that the next verdict on the capture tries again
        held, step = Reading(fault=error.fault), replace(step, inputs=inputs | {"fault": error.fault.cause})
        record = lake.derive(capture, step, Reading, lambda _: held)
    return ReadFile(path, originals, reader, settings, record)


@contextmanager
def _laid_out(lake: Lake, reader: Reader, originals: Mapping[str, Checksum]) -> Iterator[Path]:
    if not reader.takes_folder:
        (original,) = originals.values()
        yield lake.original(original)
        return
    with lake.new_folder() as folder:
        for name, original in originals.items():
            if {"", ".."} & {*name.split("/")}:  # an S3 key may hold anything
                raise ReadError(f"{name!r} is not a path inside it. Rename that file.")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(lake.original(original))
        yield folder


def join_chapters(lake: Lake, capture: str, chapters: Sequence[ReadFile]) -> ReadFile:
    """One reading, in which each chapter begins where the last one's video ends. It stops at a chapter with a fault."""
    step = Step("chapters", JOIN_VERSION, {f"{n} {each.path}": each.record.key for n, each in enumerate(chapters)})
    record = lake.derive(capture, step, Reading, lambda into: _joined(lake, chapters, into))
    return replace(chapters[0], originals={each.path: each.originals[each.path] for each in chapters}, record=record)


def _joined(lake: Lake, chapters: Sequence[ReadFile], into: Path) -> Reading:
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
        if found := chapter.reading.fault:
            fault = (
                Fault(kind=FaultKind.DAMAGED, cause=f"in its chapter {found.about(chapter.path)}")
                if shifts_ns
                else found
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
