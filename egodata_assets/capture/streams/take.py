"""A capture's streams, under the names, clocks and origins that they have in it."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.capture.streams.files import ReadFile
from egodata_assets.capture.streams.timing import Timing, ticks_to_ns
from egodata_assets.core.errors import BadDataError, nearest
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.models.registry import NoModelError
from egodata_assets.core.programs import MAIN_CAMERA, Program
from egodata_assets.core.programs.spec import DepthMap, FeatureMap
from egodata_assets.core.records.base import Origin, digest_of, slug
from egodata_assets.core.records.manifest import Manifest, StreamSource, TimeColumn, fits
from egodata_assets.core.records.state import CaptureState, StreamSummary
from egodata_assets.core.records.streams import FaultKind, Stream, Unread
from egodata_assets.sources.readers import game_session
from egodata_assets.sources.readers.rows import column_name
from egodata_assets.sources.readers.sensor_tables import NS_PER_UNIT
from egodata_assets.sync.clock import runs_in

ACTION, STATE = "action", "observation.state"
ESTIMATES = "estimates"  # the kind of a stream that an analyzer made
MAIN_NAMES = ("head", game_session.VIDEO)
_ARIA_MAIN_CAMERAS = ("camera-rgb", "camera-slam-left", "slam-front-left")


@dataclass(frozen=True)
class Signal:
    name: str
    source: str  # what the manifest calls its file
    kind: str
    clock: str
    origin: Origin
    stream: Stream
    file: ReadFile
    tick_hz: Fraction | None
    lake: Lake = field(repr=False)
    stated: StreamSource | None = None  # what the manifest says of its file
    analyses: Mapping[str, Derived[Any] | NoModelError] = field(default_factory=dict)  # of a camera, by analyzer
    measurements: Mapping[str, Derived[Any]] = field(default_factory=dict)  # those that add columns to it, by column
    camera: str | None = None  # whose frames an analyzer made it from

    @property
    def reader_table(self) -> Path:
        """Return its table as its reader wrote it."""
        return self.lake.payload(self.file.record, self.stream.table)

    @cached_property
    def table(self) -> Path:
        """Return its table, with a camera's measurements as further columns."""
        if not self.measurements:
            return self.reader_table
        path, table = self.lake.scratch / f"{uuid.uuid4().hex}.parquet", pl.read_parquet(self.reader_table, glob=False)
        table.with_columns(map(self.series, self.measurements)).write_parquet(path)
        return path

    @property
    def key(self) -> str:
        """Return what changes whenever its table does."""
        measured = sorted({record.key for record in self.measurements.values()})
        return digest_of(self.file.record.key, measured) if measured else self.file.record.key

    @property
    def evidence(self) -> tuple[str, ...]:
        """Return the records that its table comes from."""
        return tuple(dict.fromkeys(record.location for record in (self.file.record, *self.measurements.values())))

    @property
    def has_hindsight(self) -> bool:
        return self.stream.hindsight or bool(self.stated and self.stated.hindsight)

    @cached_property
    def numeric_columns(self) -> list[str]:
        """Return the names of its float columns."""
        tables = dict.fromkeys([self.reader_table, *map(self._table_with, self.measurements)])
        schema = {name: kind for table in tables for name, kind in pl.read_parquet_schema(table).items()}
        return [name for name, kind in schema.items() if kind.is_float()]

    def _table_with(self, column: str) -> Path:
        record = self.measurements.get(column)
        return self.lake.payload(record, *record.files) if record else self.reader_table

    def has_fields(self, fields: Sequence[str]) -> bool:
        """A game's log is taken to have any."""
        known = [f"{name}." for name in (*self.numeric_columns, *self.stream.groups)]
        starts = [(f"{field}.", f"{column_name(field)}.") for field in fields]
        return bool(self.tick_hz) or all(any(name.startswith(each) for name in known) for each in starts)

    def series(self, name: str) -> pl.Series:
        """Return one column."""
        return pl.read_parquet(self._table_with(name), columns=[name], glob=False).to_series()

    def column(self, name: str) -> NDArray[np.float64]:
        """With NaN for null."""
        return self.series(name).cast(pl.Float64).to_numpy()

    @cached_property
    def stamps(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows that have a time, and those times as the file gives them: nanoseconds or ticks."""
        column = self.series("tick" if self.tick_hz else "time_ns")
        return np.flatnonzero(column.is_not_null().to_numpy()), column.drop_nulls().to_numpy()

    @cached_property
    def runs(self) -> NDArray[np.int64]:
        """For the rows of `stamps`, how often its clock had been set back."""
        return runs_in(self.stamps[1])

    def times_in(self, times: TimeColumn) -> NDArray[np.float64]:
        """A column of other times, in nanoseconds, for the rows of `stamps`."""
        if (name := column_name(times.column)) not in self.numeric_columns:
            hint = f" The nearest is `{nearest(name, self.numeric_columns)}`." if self.numeric_columns else ""
            raise BadDataError(f"{self.file.path} has no column of numbers called `{times.column}`.{hint}")
        with np.errstate(over="ignore"):
            times_ns = self.column(name)[self.stamps[0]] * NS_PER_UNIT[times.unit]
        return np.where(np.abs(times_ns) < 2**62, times_ns, np.nan)

    @cached_property
    def arrivals_ns(self) -> NDArray[np.int64] | None:
        """For the rows of `stamps`, where the source or the manifest says when each arrived."""
        if self.stream.has_arrival:
            return np.asarray(self.series("arrival_ns").to_numpy()[self.stamps[0]])
        if not (self.stated and self.stated.arrival):
            return None
        if np.isnan(arrivals_ns := self.times_in(self.stated.arrival)).any():
            raise BadDataError(f"{self.file.path}: `{self.stated.arrival.column}` is not a time on every row.")
        return arrivals_ns.round().astype(np.int64)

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
            rate_hz=round(rate_hz, 3) if rate_hz else None,
            origin=self.origin,
            clock=self.clock,
            file=self.file.path,
            columns=() if picture or self.tick_hz else tuple(self.numeric_columns),
            units=self.stream.units,
            groups=self.stream.groups,
            frame=self.stream.frame,
            width=picture.width if picture else None,
            height=picture.height if picture else None,
            sources=self.stream.sources,
        )


@dataclass(frozen=True)
class Take:
    manifest: Manifest
    program: Program
    files: list[ReadFile] = field(default_factory=list)
    without_reader: list[str] = field(default_factory=list)
    unread_files: list[Unread] = field(default_factory=list)  # that no reader was given
    signals: dict[str, Signal] = field(default_factory=dict)
    calibrations: dict[str, bytes] = field(default_factory=dict)  # the files that the manifest names
    lookup: Signal | None = None  # a game's table from frames to ticks
    earlier_states: Callable[[], Iterable[CaptureState]] = tuple  # latest first; they say what its episodes are called

    @cached_property
    def cameras(self) -> dict[str, Signal]:
        return {name: signal for name, signal in self.signals.items() if signal.stream.picture}

    @cached_property
    def camera(self) -> Signal | None:
        """The main camera. There is none if the file that should hold it is missing or cannot be read."""
        chosen = self.program.export.cameras.values()
        if MAIN_CAMERA not in chosen and (mapped := [name for name in chosen if name in self.cameras]):
            return self.cameras[mapped[0]]
        for name in (*MAIN_NAMES, self.manifest.master, *self.manifest.streams):
            if camera := self.cameras.get(name or "") or self._camera_in(name):
                return camera
            if name in MAIN_NAMES and name in self.manifest.streams:
                return None
        sources = {signal.source for signal in self.cameras.values()}
        return self._camera_in(sources.pop()) if len(sources) == 1 else None

    def _camera_in(self, source: str | None) -> Signal | None:
        inside = {signal.stream.label: signal for signal in self.cameras.values() if signal.source == source}
        return next((inside[label] for label in (*_ARIA_MAIN_CAMERAS, *inside) if label in inside), None)

    @cached_property
    def lead(self) -> Signal | None:
        """The stream whose samples the export's steps follow: the main camera, where the take has any camera."""
        if self.cameras or self.manifest.engine or any(name in self.manifest.streams for name in MAIN_NAMES):
            return self.camera
        mapped = [self.features[key].stream for key in sorted(self.features)]  # the action first
        timed = (self.signals.get(name or "") for name in (self.manifest.master, *mapped, *self.signals))
        return next((signal for signal in timed if signal and signal.timing.instants > 1), None)

    @property
    def master(self) -> Signal | None:
        name = self.manifest.master
        return (self.signals.get(name) or self._camera_in(name)) if name else self.lead

    @cached_property
    def exported_cameras(self) -> dict[str, Signal]:
        """By the key that each has in an export."""
        profile, main = self.program.export, self.camera
        if profile.cameras:
            chosen = {name: camera for name, stream in profile.cameras.items() if (camera := self.named(stream))}
        elif main and profile.all_cameras:
            # A game's other views have the main one's frames. Elsewhere a camera must share its clock.
            views = [
                c for c in self.cameras.values() if c is not main and (self.manifest.engine or c.clock == main.clock)
            ]
            chosen = {profile.camera if c.name in MAIN_NAMES else _key_name(c.name): c for c in (main, *views)}
        else:
            chosen = {profile.camera: main} if main else {}
        return {f"observation.images.{name}": signal for name, signal in chosen.items() if signal.stream.picture}

    @cached_property
    def features(self) -> dict[str, FeatureMap]:
        """What the source makes features of, and over that what the program maps."""
        profile = self.program.export
        own = {
            key: FeatureMap(stream=name, fields=fields)
            for name, signal in self.signals.items()
            for key, fields in signal.stream.exports_as.items()
            if profile.source_features
        }
        if self.manifest.engine and game_session.ACTIONS in self.signals and profile.source_features:
            own[ACTION] = FeatureMap(stream=game_session.ACTIONS)
        chosen = {key: self._choice(key, each) for key, each in profile.features.items()}
        return {key: each for key, each in (own | chosen).items() if each}

    def _choice(self, key: str, mapping: FeatureMap) -> FeatureMap | None:
        """The first whose stream this take has, and of those the first whose fields it has."""
        meant = [each for each in mapping.choices if fits(self.manifest.plain(), each.where)]
        present = [(each, signal) for each in meant if (signal := self.named(each.stream)) and signal.stream.samples]
        if not present:
            return None if key in self.program.export.optional or not meant else meant[0]
        return next((each for each, signal in present if signal.has_fields(each.fields)), present[0][0])

    @cached_property
    def depths(self) -> dict[str, DepthMap]:
        """By the key that each has in an export."""
        profile = self.program.export
        return {k: d for k, d in profile.depth_maps.items() if k not in profile.optional or d.stream in self.signals}

    @property
    def mapped_streams(self) -> list[str]:
        named = [*(each.stream for each in self.features.values()), *(each.stream for each in self.depths.values())]
        return [*named, *self.motion_streams]

    @cached_property
    def motion_streams(self) -> list[str]:
        """Those that a robot could follow, if the take has no actions of its own. Fingertips go before a palm."""
        transfer, filled = self.program.transfer, [each for each in self.signals.values() if each.stream.samples]
        if not transfer.embodiment or ACTION in self.features:
            return []
        if transfer.stream:
            return [each.name for each in filled if each.name == transfer.stream]
        hands = sorted((each for each in filled if each.kind == "hands"), key=lambda each: -len(each.numeric_columns))
        is_gripper = [each for each in filled if (each.stream.frame or "").endswith(("_tcp", "_camera"))]
        return [each.name for each in hands or is_gripper]

    def is_optional(self, signal: Signal) -> bool:
        """Whether all that the program wants of it may be absent, and is then masked."""
        streams = {key: each.name for key, each in self.exported_cameras.items()}
        streams |= {key: each.stream for key, each in self.features.items()}
        streams |= {key: each.stream for key, each in self.depths.items()}
        keys = {key for key, name in streams.items() if name == signal.name}
        is_needed = signal is self.lead or signal.name in self.program.streams
        return not is_needed and keys <= set(self.program.export.may_lack)

    @property
    def footage(self) -> str | None:
        """A digest of the lead's file and of the capture's place in it."""
        return (
            digest_of([*self.lead.file.originals.values()], self.lead.file.settings.get("part")) if self.lead else None
        )

    @property
    def has_chains(self) -> bool:
        """Whether any feature may go through the transforms of other pose streams."""
        return any(each.transform or each.pixels_of in ("points", "gaze") for each in self.features.values())

    def has_lens(self, camera: Signal) -> bool:
        """Not if an engine drew it: a game or a simulator may stop dead, fade to black or flash."""
        return not self.manifest.engine and camera.origin not in (Origin.SIM_TRUTH, Origin.GENERATED)

    @cached_property
    def unread(self) -> list[Unread]:
        """All that stays in the originals alone: whole files, and parts of those that were read."""
        unread = list(self.unread_files)
        for file in self.files:
            unread += [item.model_copy(update={"file": file.path}) for item in file.reading.unread]
            if (fault := file.reading.fault) and fault.kind is FaultKind.NO_READER:
                unread.append(Unread(name=file.path, reason=fault.cause.rstrip(".")))
        return unread

    @property
    def device(self) -> dict[str, str]:
        return {key: value for file in self.files for key, value in file.reading.device.items()}

    def named(self, name: str) -> Signal | None:
        return self.camera if name == MAIN_CAMERA else self.signals.get(name)


def _key_name(stream: str) -> str:
    return stream if stream.isidentifier() else slug(stream).replace("-", "_")
