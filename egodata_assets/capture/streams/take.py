"""A capture's streams after reading, with their names, clocks and origins."""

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
from egodata_assets.core.programs.export import DepthMap, FeatureMap, SegmentationMap
from egodata_assets.core.records.base import Origin, digest_of, slug
from egodata_assets.core.records.manifest import Manifest, StreamSource, TimeColumn, fits
from egodata_assets.core.records.state import CaptureState, StreamSummary
from egodata_assets.core.records.streams import FaultKind, Stream, Unread
from egodata_assets.core.records.timeline import ACTION as ACTION
from egodata_assets.core.records.timeline import STATE as STATE
from egodata_assets.sources.readers import game_session
from egodata_assets.sources.readers.rows import column_name
from egodata_assets.sources.readers.sensor_tables import NS_PER_UNIT
from egodata_assets.sync.clock import runs_in

ESTIMATES = "estimates"  # the kind of a stream that an analyzer made
MAIN_NAMES = ("head", game_session.VIDEO)
_SMALL_ROWS, _SMALL_BYTES = 10_000, 250_000
_ARIA_MAIN_CAMERAS = ("camera-rgb", "camera-slam-left", "slam-front-left")


@dataclass(frozen=True)
class Signal:
    """One stream of a take, with access to its table."""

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
    measurements: Mapping[str, Derived[Any]] = field(default_factory=dict)  # analyses that add columns, by column
    camera: str | None = None  # for an analyzer's stream, the camera that it was computed from
    _small_tables: dict[Path, pl.DataFrame] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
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
        """Return a key that changes whenever its table does."""
        measured = sorted({record.key for record in self.measurements.values()})
        return digest_of(self.file.record.key, measured) if measured else self.file.record.key

    @property
    def evidence(self) -> tuple[str, ...]:
        """Return the records that its table comes from."""
        return tuple(dict.fromkeys(record.location for record in (self.file.record, *self.measurements.values())))

    @property
    def has_hindsight(self) -> bool:
        """Return whether its values were computed with knowledge of later samples."""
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
        """Return whether it has all these columns or groups. A game's log is assumed to."""
        known = [f"{name}." for name in (*self.numeric_columns, *self.stream.groups)]
        prefixes = [(f"{field}.", f"{column_name(field)}.") for field in fields]
        return bool(self.tick_hz) or all(any(name.startswith(prefix) for name in known) for prefix in prefixes)

    def series(self, name: str) -> pl.Series:
        """Return one column. A small table is read whole and kept, since opening it costs more than its rows do."""
        path = self._table_with(name)
        if path not in self._small_tables:
            if self.stream.samples > _SMALL_ROWS or path.stat().st_size > _SMALL_BYTES:
                return pl.read_parquet(path, columns=[name], glob=False).to_series()
            self._small_tables[path] = pl.read_parquet(path, glob=False)
        return self._small_tables[path].get_column(name)

    def column(self, name: str) -> NDArray[np.float64]:
        """Return one column as floats, with NaN for null."""
        series = self.series(name)
        return (series if series.dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy()

    @cached_property
    def stamps(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the rows that have a timestamp, and those timestamps in the file's unit: nanoseconds or ticks."""
        column = self.series("tick" if self.tick_hz else "time_ns")
        return np.flatnonzero(column.is_not_null().to_numpy()), column.drop_nulls().to_numpy()

    @cached_property
    def runs(self) -> NDArray[np.int64]:
        """Return, for each row of `stamps`, how many times the clock had been reset before it."""
        return runs_in(self.stamps[1])

    def times_in(self, times: TimeColumn) -> NDArray[np.float64]:
        """Return another time column in nanoseconds, for the rows of `stamps`."""
        if (name := column_name(times.column)) not in self.numeric_columns:
            hint = f" The nearest is `{nearest(name, self.numeric_columns)}`." if self.numeric_columns else ""
            raise BadDataError(f"{self.file.path} has no column of numbers called `{times.column}`.{hint}")
        with np.errstate(over="ignore"):
            times_ns = self.column(name)[self.stamps[0]] * NS_PER_UNIT[times.unit]
        return np.where(np.abs(times_ns) < 2**62, times_ns, np.nan)

    @cached_property
    def arrivals_ns(self) -> NDArray[np.int64] | None:
        """Return the arrival time of each row of `stamps`, or None if neither source nor manifest gives one."""
        if self.stream.has_arrival:
            return np.asarray(self.series("arrival_ns").to_numpy()[self.stamps[0]])
        if not (self.stated and self.stated.arrival):
            return None
        if np.isnan(arrivals_ns := self.times_in(self.stated.arrival)).any():
            raise BadDataError(f"{self.file.path}: `{self.stated.arrival.column}` is not a time on every row.")
        return arrivals_ns.round().astype(np.int64)

    @cached_property
    def timing(self) -> Timing:
        """Return the statistics of its timestamps."""
        stamps = self.stamps[1]
        return Timing.of(ticks_to_ns(stamps - stamps.min(), self.tick_hz) if self.tick_hz and len(stamps) else stamps)

    def summary(self) -> StreamSummary:
        """Return the description that is stored in the capture's state."""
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
    """A capture's files and streams, with the manifest and the program that say how to use them."""

    manifest: Manifest
    program: Program
    files: list[ReadFile] = field(default_factory=list)
    without_reader: list[str] = field(default_factory=list)
    unread_files: list[Unread] = field(default_factory=list)  # files that were given to no reader
    signals: dict[str, Signal] = field(default_factory=dict)
    calibrations: dict[str, bytes] = field(default_factory=dict)  # the files that the manifest names
    lookup: Signal | None = None  # a game's table from frames to ticks
    hand_tables: list[Signal] = field(default_factory=list)  # these count frames, so they have no clock to link
    earlier_states: Callable[[], Iterable[CaptureState]] = tuple  # latest first, for keeping episode ids stable
    default_keys: Mapping[str, str] = field(default_factory=dict)  # that hold where the manifest does not state them

    @cached_property
    def cameras(self) -> dict[str, Signal]:
        """Return the video streams by name."""
        return {name: signal for name, signal in self.signals.items() if signal.stream.picture}

    @cached_property
    def camera(self) -> Signal | None:
        """Return the main camera, or None if its file is missing or unreadable."""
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
        """Return the stream that the export's steps follow, which is the main camera if the take has cameras."""
        if self.cameras or self.manifest.engine or any(name in self.manifest.streams for name in MAIN_NAMES):
            return self.camera
        mapped = [self.features[key].stream for key in sorted(self.features)]  # the action first
        timed = (self.signals.get(name or "") for name in (self.manifest.master, *mapped, *self.signals))
        return next((signal for signal in timed if signal and signal.timing.instants > 1), None)

    @property
    def master(self) -> Signal | None:
        """Return the stream with the reference clock: the manifest's `master`, or else the lead."""
        name = self.manifest.master
        return (self.signals.get(name) or self._camera_in(name)) if name else self.lead

    @cached_property
    def exported_cameras(self) -> dict[str, Signal]:
        """Return the cameras to export, by export key."""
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

    @property
    def main_camera_key(self) -> str | None:
        """Return the main camera's export key, or the first camera's if the main one is not exported."""
        cameras = self.exported_cameras
        return min(cameras, key=lambda key: cameras[key] is not self.camera, default=None)

    @cached_property
    def features(self) -> dict[str, FeatureMap]:
        """Return the features by export key: the source's own, overridden by those that the program maps."""
        profile = self.program.export
        from_source = {
            key: FeatureMap(stream=name, fields=fields)
            for name, signal in self.signals.items()
            for key, fields in signal.stream.exports_as.items()
            if profile.source_features and key not in profile.without
        }
        if self.manifest.engine and game_session.ACTIONS in self.signals and profile.source_features:
            from_source[ACTION] = FeatureMap(stream=game_session.ACTIONS)
        from_program = {key: self._choice(key, mapping) for key, mapping in profile.features.items()}
        return {key: mapping for key, mapping in (from_source | from_program).items() if mapping}

    def _choice(self, key: str, mapping: FeatureMap) -> FeatureMap | None:
        """Pick the first alternative whose stream and fields are present, or else the first whose stream is."""
        keys = {**self.default_keys, **self.manifest.plain()}
        applicable = [choice for choice in mapping.choices if fits(keys, choice.where)]
        present = [
            (choice, signal) for choice in applicable if (signal := self.named(choice.stream)) and signal.stream.samples
        ]
        if not present:
            return None if key in self.program.export.optional or not applicable else applicable[0]
        return next((choice for choice, signal in present if signal.has_fields(choice.fields)), present[0][0])

    @cached_property
    def depths(self) -> dict[str, DepthMap]:
        """Return the depth streams to export, by export key."""
        profile = self.program.export
        return {k: d for k, d in profile.depth_maps.items() if k not in profile.optional or d.stream in self.signals}

    @cached_property
    def segmentations(self) -> dict[str, SegmentationMap]:
        """Return the segmentations to export, by export key."""
        profile = self.program.export
        return {
            key: recipe
            for key, recipe in profile.segmentation_maps.items()
            if key not in profile.optional or (self.named(recipe.camera) and recipe.stream in (None, *self.signals))
        }

    @property
    def map_streams(self) -> dict[str, str]:
        """Return the streams of depth and segmentation, by export key."""
        streams = {key: depth.stream for key, depth in self.depths.items()}
        return streams | {key: recipe.stream for key, recipe in self.segmentations.items() if recipe.stream}

    @property
    def mapped_streams(self) -> list[str]:
        """Return the names of the streams that features, maps and retargeting read."""
        named = [
            *(mapping.stream for mapping in self.features.values()),
            *self.map_streams.values(),
        ]
        return [*named, *self.motion_streams]

    @cached_property
    def motion_streams(self) -> list[str]:
        """Return the streams to retarget to a robot, if the take has no actions. The most detailed hand is first."""
        transfer, non_empty = (
            self.program.transfer,
            [signal for signal in self.signals.values() if signal.stream.samples],
        )
        if not transfer.embodiment or ACTION in self.features:
            return []
        if transfer.stream:
            return [signal.name for signal in non_empty if signal.name == transfer.stream]
        hands = sorted(
            (signal for signal in non_empty if signal.kind == "hands"), key=lambda signal: -len(signal.numeric_columns)
        )
        # Where hands are in the picture, a camera's pose is the wearer's and not a gripper's.
        tools = ("_tcp",) if self.program.hands else ("_tcp", "_camera")
        grippers = [signal for signal in non_empty if (signal.stream.frame or "").endswith(tools)]
        return [signal.name for signal in hands or grippers]

    def is_optional(self, signal: Signal) -> bool:
        """Return whether every export key that uses the stream may be absent and masked."""
        streams = {key: camera.name for key, camera in self.exported_cameras.items()}
        streams |= {key: mapping.stream for key, mapping in self.features.items()}
        streams |= self.map_streams
        keys = {key for key, name in streams.items() if name == signal.name}
        is_needed = signal is self.lead or signal.name in self.program.streams
        return not is_needed and keys <= set(self.program.export.may_lack)

    @property
    def footage(self) -> str | None:
        """Return a digest of the lead stream's file and of the capture's part in it."""
        return (
            digest_of([*self.lead.file.originals.values()], self.lead.file.settings.get("part")) if self.lead else None
        )

    @property
    def has_chains(self) -> bool:
        """Return whether any feature may need the transforms of other pose streams."""
        return any(feature.transform or feature.pixels_of in ("points", "gaze") for feature in self.features.values())

    def has_lens(self, camera: Signal) -> bool:
        """Return whether a real camera filmed it. Rendered video may legitimately freeze, fade to black or flash."""
        return not self.manifest.engine and camera.origin not in (Origin.SIM_TRUTH, Origin.GENERATED)

    @cached_property
    def unread(self) -> list[Unread]:
        """Return the files, and the parts of files, that became no stream."""
        unread = list(self.unread_files)
        for file in self.files:
            unread += [item.model_copy(update={"file": file.path}) for item in file.reading.unread]
            if (fault := file.reading.fault) and fault.kind is FaultKind.NO_READER:
                unread.append(Unread(name=file.path, reason=fault.cause.rstrip(".")))
        return unread

    @property
    def device(self) -> dict[str, str]:
        """Return what the files say about the recording device."""
        return {key: value for file in self.files for key, value in file.reading.device.items()}

    def named(self, name: str) -> Signal | None:
        """Return the stream with this name, where `main` means the main camera."""
        return self.camera if name == MAIN_CAMERA else self.signals.get(name)


def _key_name(stream: str) -> str:
    return stream if stream.isidentifier() else slug(stream).replace("-", "_")
