"""Reads each of a capture's files once, and names the streams in them.

A reading depends on the file's bytes alone, so no amendment and no threshold ever decodes it again.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.ingest.custody import Custody, recordings_among
from egodata_assets.capture.signals.timing import Timing, ticks_to_ns
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.programs import MAIN_CAMERA
from egodata_assets.core.records.base import Checksum, Origin, slug
from egodata_assets.core.records.manifest import Manifest, StreamSource
from egodata_assets.core.records.state import StreamSummary
from egodata_assets.core.records.streams import Reading, Stream
from egodata_assets.sources.readers import game_session, reader_for, reader_named
from egodata_assets.sources.readers.base import Reader

VERSION = 1
_USUAL_MAIN_CAMERAS = ("head", game_session.VIDEO, "camera-rgb", "camera-slam-left", "slam-front-left")


@dataclass(frozen=True)
class ReadFile:
    path: str
    original: Checksum
    reader: Reader
    record: Derived[Reading]

    @property
    def reading(self) -> Reading:
        return self.record.result


@dataclass(frozen=True)
class Signal:
    """A stream under the name, clock and origin that it has in its capture."""

    name: str
    kind: str
    clock: str
    origin: Origin
    stream: Stream
    file: ReadFile
    tick_hz: Fraction | None
    lake: Lake = field(repr=False)

    @property
    def table(self) -> Path:
        return self.lake.payload(self.file.record, self.stream.table)

    @property
    def evidence(self) -> tuple[str, ...]:
        return (self.file.record.location,)

    @cached_property
    def stamps(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows that have a time, and those times as the file gives them: nanoseconds or ticks."""
        column = pl.read_parquet(self.table, columns=["tick" if self.tick_hz else "time_ns"], glob=False).to_series()
        return np.flatnonzero(column.is_not_null().to_numpy()), column.drop_nulls().to_numpy()

    @cached_property
    def timing(self) -> Timing:
        stamps = self.stamps[1]
        return Timing.of(ticks_to_ns(stamps - stamps.min(), self.tick_hz) if self.tick_hz and len(stamps) else stamps)

    def summary(self) -> StreamSummary:
        picture, rate_hz = self.stream.picture, self.timing.rate_hz
        return StreamSummary(
            name=self.name,
            kind=self.kind,
            samples=self.stream.samples,
            rate_hz=round(rate_hz, 3) if rate_hz and math.isfinite(rate_hz) else None,
            origin=self.origin,
            clock=self.clock,
            file=self.file.path,
            units=self.stream.units,
            frame=self.stream.frame,
            width=picture.width if picture else None,
            height=picture.height if picture else None,
        )


@dataclass(frozen=True)
class Take:
    manifest: Manifest
    files: list[ReadFile]
    without_reader: list[str]
    signals: dict[str, Signal]
    lookup: Signal | None  # a game's table from frames to ticks

    @cached_property
    def cameras(self) -> dict[str, Signal]:
        return {name: signal for name, signal in self.signals.items() if signal.stream.picture}

    @cached_property
    def camera(self) -> Signal | None:
        """The main camera. There is none if the file that should hold it is missing or cannot be read."""
        listed = self.manifest.streams
        names = [self.manifest.master, *_USUAL_MAIN_CAMERAS, *listed]
        for name in names:
            if name in self.cameras:
                return self.cameras[name]
            if (
                name in listed
                and name in (self.manifest.master, "head", game_session.VIDEO)
                and not self._was_read(name)
            ):
                return None
        return next(iter(self.cameras.values())) if len(self.cameras) == 1 else None

    def _was_read(self, name: str) -> bool:
        return any(signal.file.path == self.manifest.streams[name].path for signal in self.signals.values())

    def named(self, name: str) -> Signal | None:
        return self.camera if name == MAIN_CAMERA else self.signals.get(name)


def read_take(lake: Lake, custody: Custody) -> Take:
    manifest, revision = custody.manifest, custody.revision
    tick_hz = manifest.engine.tick_hz if manifest.engine else None
    files: list[ReadFile] = []
    without_reader: list[str] = []
    signals: dict[str, Signal] = {}

    def read(path: str, reader: Reader) -> ReadFile:
        original = revision.files[path]
        step = Step(f"read_{reader.name}", reader.version, {"file": original.sha256})
        record = lake.derive(custody.id, step, Reading, lambda into: reader.read(lake.original(original), into))
        files.append(ReadFile(path, original, reader, record))
        return files[-1]

    for name, source in _sources(custody).items():
        is_log = tick_hz is not None and PurePosixPath(source.path).suffix.lower() in (".jsonl", ".ndjson", ".json")
        reader = reader_named("tick_log") if is_log else reader_for(source.path)
        if reader is None and (not revision.manifests or name in ("head", game_session.VIDEO)):
            reader = reader_named("video")  # it goes by content, and says so if this is no recording
        if reader is None:
            without_reader.append(source.path)
            continue
        file = read(source.path, reader)
        alone = len(file.reading.streams) == 1 and reader.name != "aria"
        for stream in file.reading.streams:
            label = name if alone else stream.label if stream.label not in signals else f"{name}.{stream.label}"
            clock = source.clock or (stream.clock if label == stream.label and not alone else f"{name}.{stream.clock}")
            from_engine = is_log and name != game_session.ACTIONS
            signals[label] = Signal(
                name=label,
                kind=name if is_log else stream.kind,
                clock=stream.clock if is_log else clock,
                origin=source.origin or (Origin.SIM_TRUTH if from_engine else stream.origin),
                stream=stream,
                file=file,
                tick_hz=tick_hz if is_log else None,
                lake=lake,
            )
    lookup = None
    if manifest.engine and (path := manifest.engine.pts_to_tick) and path in revision.files:
        file = read(path, reader_named("tick_lookup"))
        for stream in file.reading.streams:
            lookup = Signal(path, stream.kind, stream.clock, Origin.SIM_TRUTH, stream, file, tick_hz, lake)
    return Take(manifest, files, without_reader, signals, lookup)


def _sources(custody: Custody) -> dict[str, StreamSource]:
    revision = custody.revision
    if custody.manifest.streams:
        return {name: source for name, source in custody.manifest.streams.items() if source.path in revision.files}
    paths = recordings_among(revision.files, revision.manifests, custody.stated)
    if len(paths) == 1:
        return {"head": StreamSource.model_construct(path=paths[0])}
    names = [slug(PurePosixPath(path).stem) for path in paths]
    return {
        name if names.count(name) == 1 else f"{name}-{index}": StreamSource.model_construct(path=path)
        for index, (name, path) in enumerate(zip(names, paths, strict=True))
    }
