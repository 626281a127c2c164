"""Reads a sample of a dataset's episodes where they lie, without decoding their video."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from egodata_assets.capture.ingest import datasets
from egodata_assets.capture.ingest.custody import Custody
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.streams.files import reader_input
from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core import progress
from egodata_assets.core.arrays import Levels
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.streams import Fault, FaultKind, Reading, Stream
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.curation.merging.joints import Joints, spread_over
from egodata_assets.sources.readers import lerobot, reader_for, reader_named
from egodata_assets.sources.readers.base import Reader
from egodata_assets.sources.readers.isolation import call_in_subprocess, read_or_fault
from egodata_assets.sources.readers.lerobot_meta import declared_units
from egodata_assets.sources.readers.steps import skimming

SAMPLED_EPISODES = 24
NO_ROBOT = "not stated"
_PICTURED_EPISODES = 3


@dataclass(frozen=True)
class EpisodeFiles:
    """One episode of a dataset, at its source or in the lake."""

    reader: Reader
    settings: Mapping[str, str]
    size_bytes: int
    opened: Callable[[], AbstractContextManager[Path]]  # gives what its reader takes

    @classmethod
    def at_source(cls, arrival: Arrival, cache: Path) -> "EpisodeFiles":
        """Return an episode that has not been ingested. Files in a bucket are downloaded into `cache` when read."""
        reader = datasets.dataset_reader(arrival.part, arrival.files)
        assert reader
        names = _readable(reader, [name for name in arrival.files if name not in arrival.manifests])

        @contextmanager
        def opened() -> Iterator[Path]:
            paths = {name: arrival.store.local_path(arrival.files[name].key, cache) for name in names}
            with tempfile.TemporaryDirectory() as folder:
                for name in (name for name in names if reader.takes_folder and not {"", ".."} & {*name.split("/")}):
                    Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                    Path(folder, name).symlink_to(paths[name].absolute())
                yield Path(folder) if reader.takes_folder else paths[names[0]]

        size_bytes = sum(arrival.files[name].size_bytes for name in names)
        return cls(reader, {"part": arrival.part.name} if arrival.part else {}, size_bytes, opened)

    @classmethod
    def in_lake(cls, lake: Lake, custody: Custody) -> "EpisodeFiles":
        """Return an episode that has been ingested."""
        revision = custody.revision
        reader = datasets.dataset_reader(revision.part, revision.files)
        assert reader
        names = _readable(reader, [name for name in revision.files if name not in revision.manifests])
        originals = {name: revision.files[name] for name in names}
        size_bytes = sum(original.size_bytes for original in originals.values())
        settings = {"part": revision.part.name} if revision.part else {}
        return cls(reader, settings, size_bytes, partial(reader_input, lake, reader, originals))


def _readable(reader: Reader, names: list[str]) -> list[str]:
    return names if reader.takes_folder else ([name for name in names if reader_for(name)] or names)[:1]


@dataclass(frozen=True)
class Skimmed:
    """An episode's streams, and the values of each feature that its dataset defines."""

    reading: Reading
    values: dict[str, Levels] = field(default_factory=dict)  # NaN on a step that is not valid
    units: dict[str, dict[str, str]] = field(default_factory=dict)  # that its metadata declares, by feature and name

    @cached_property
    def streams(self) -> dict[str, Stream]:
        """Return the stream of each feature."""
        return {key: stream for stream in self.reading.streams for key in stream.exports_as}

    @property
    def shape(self) -> dict[str, tuple[str, ...]]:
        """Return the columns of each feature."""
        return {key: stream.exports_as[key] for key, stream in self.streams.items()}


def skim_into(reader: str, path: Path, into: Path, settings: Mapping[str, str], has_pictures: bool = True) -> Reading:
    """Read an episode's tables into a folder. Of each camera it decodes one frame, or without `has_pictures` none."""
    with skimming(frames=int(has_pictures)):
        return read_or_fault(reader_named(reader), path, into, settings)


def _skim(reader: str, path: Path, settings: Mapping[str, str], has_pictures: bool) -> Skimmed:
    with tempfile.TemporaryDirectory() as folder:
        reading, values = skim_into(reader, path, Path(folder), settings, has_pictures), {}
        for stream in (stream for stream in reading.streams if stream.exports_as):
            table = pl.read_parquet(Path(folder, stream.table), glob=False)
            is_skipped = table[stream.skipped_when].to_numpy() != 0 if stream.skipped_when else np.False_
            for key, columns in stream.exports_as.items():
                rows = np.column_stack([table[name].cast(pl.Float64).to_numpy() for name in columns])
                values[key] = np.where(np.reshape(is_skipped, (-1, 1)), np.nan, rows)
    skimmed = Skimmed(reading, values)
    if reader == lerobot.READER.name and not reading.fault:
        skimmed.units.update({key: declared_units(path, key, names) for key, names in skimmed.shape.items()})
    return skimmed


@dataclass(frozen=True)
class Survey:
    """What a sample of one dataset's episodes holds."""

    name: str
    episodes: int  # in the whole dataset
    sample: list[tuple[EpisodeFiles, Skimmed]]  # those that were read, and have the dataset's usual features
    faults: list[str]  # of the sampled episodes that are left out

    @classmethod
    def of(cls, name: str, episodes: int, sampled: Sequence[EpisodeFiles]) -> "Survey":
        """Read these of a dataset's episodes. Raise BadDataError if none can be read."""
        read: list[tuple[EpisodeFiles, Skimmed]] = []
        faults = []
        with progress.task(f"Reading {name}", len(sampled)) as advance:
            for files in sampled:
                skimmed = _read(files, has_pictures=len(read) < _PICTURED_EPISODES)
                if fault := skimmed.reading.fault:
                    faults.append(fault.about(files.settings.get("part") or "an episode"))
                else:
                    read.append((files, skimmed))
                advance(1)
        if not read:
            raise BadDataError(f"{name}: no episode of it can be read. {faults[0]}")
        shapes = [str([skimmed.shape.get(key) for key in (STATE, ACTION)]) for _, skimmed in read]
        usual = Counter(shapes).most_common(1)[0][0]
        faults += ["an episode has other joints than the rest."] * (len(shapes) - shapes.count(usual))
        return cls(name, episodes, [pair for pair, shape in zip(read, shapes, strict=True) if shape == usual], faults)

    @cached_property
    def streams(self) -> dict[str, Stream]:
        """Return the stream of each feature that any sampled episode has."""
        return {key: stream for _, skimmed in self.sample for key, stream in skimmed.streams.items()}

    @cached_property
    def cameras(self) -> dict[str, tuple[int, int] | None]:
        """Return each camera's upright width and height, or None if it had no picture in the first episodes."""
        streams = [stream for _, skimmed in self.sample for stream in skimmed.reading.streams if stream.kind == "video"]
        sizes = {stream.label: stream.picture.upright_size for stream in reversed(streams) if stream.picture}
        return {stream.label: sizes.get(stream.label) for stream in streams}

    def is_in_every_episode(self, name: str) -> bool:
        """Return whether every sampled episode has a camera or a feature."""
        return all(
            name in skimmed.streams or any(stream.label == name for stream in skimmed.reading.streams)
            for _, skimmed in self.sample
        )

    @cached_property
    def tasks(self) -> Counter[str]:
        """Return the number of sampled episodes with each task."""
        return Counter(task for _, skimmed in self.sample for task in {change.task for change in skimmed.reading.tasks})

    @property
    def device(self) -> dict[str, str]:
        """Return what its files say of their format and robot."""
        return self.sample[0][1].reading.device

    @property
    def robot_type(self) -> str | None:
        """Return the robot that it names, or None."""
        return None if (model := self.device.get("model")) == NO_ROBOT else model

    @property
    def rate(self) -> tuple[Fraction | None, bool]:
        """Return its rate in Hz, and whether its reader only assumed that."""
        streams = self.sample[0][1].reading.streams
        return next(((s.declared_rate_hz, s.rate_is_assumed) for s in streams if s.declared_rate_hz), (None, False))

    def joints(self, key: str) -> Joints | None:
        """Return a feature's values, or None if it has none. The state and the action have the same steps."""
        if key not in self.streams:
            return None
        stream, episodes = self.streams[key], []
        for _, skimmed in self.sample:
            if skimmed.shape.get(key) == stream.exports_as[key]:
                episodes.append(valid_rows(skimmed.values, key))
        names, units = stream.exports_as[key], stream.units | self.sample[0][1].units.get(key, {})
        if not (filled := tuple(rows for rows in episodes if len(rows))):
            return None
        return Joints(self.name, names, filled, tuple(map(units.get, names)), frozenset(self.tasks))


def valid_rows(values: Mapping[str, Levels], key: str) -> Levels:
    """Return a feature's finite rows. The state and the action keep the steps on which both are, if there are any."""
    rows, keys = values[key], (STATE, ACTION) if key in (STATE, ACTION) else (key,)
    own = np.isfinite(rows).all(axis=1)
    both = np.all([np.isfinite(values[k]).all(axis=1) for k in keys if len(values.get(k, ())) == len(rows)], axis=0)
    return np.asarray(rows[both if both.any() else own])


def _read(files: EpisodeFiles, *, has_pictures: bool) -> Skimmed:
    with files.opened() as path:
        try:
            work = partial(_skim, files.reader.name, path, files.settings, has_pictures)
            return call_in_subprocess(work, min(files.size_bytes, 10**8))
        except ProcessDiedError:
            return Skimmed(Reading(fault=Fault(kind=FaultKind.DAMAGED, cause="it crashes or hangs its reader.")))


def survey_of_source(name: str, arrivals: Sequence[Arrival], cache: Path, most: int = SAMPLED_EPISODES) -> Survey:
    """Survey a dataset that lies in a folder or a bucket."""
    sampled = [EpisodeFiles.at_source(arrival, cache) for arrival in spread_over(arrivals, most)]
    return Survey.of(name, len(arrivals), sampled)
