"""Checks what LeRobot's loader trusts and ingest does not need: totals, lengths, indices, times and statistics."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from egodata_assets.capture.ingest.discover import Arrival, as_text
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.records.streams import Picture
from egodata_assets.operations.check.lerobot_statistics import Statistics
from egodata_assets.operations.check.problems import Problem, fault, warning
from egodata_assets.sources.readers.base import ReadError
from egodata_assets.sources.readers.lerobot_columns import label_of
from egodata_assets.sources.readers.lerobot_listing import as_scalars, data_files
from egodata_assets.sources.readers.lerobot_meta import INFO, MALFORMED, Episode, Meta
from egodata_assets.sources.readers.lerobot_rows import BOOKKEEPING

_LOADER_TOLERANCE_S = 1e-4
_PLAYABLE_CODECS = ("h264", "av1", "libdav1d", "libaom-av1", "hevc", "vp9", "vp8")


class LeRobotAudit:
    """One dataset's metadata, against its tables. It decodes no video."""

    def __init__(self, arrival: Arrival, prefix: str, cache: Path, wanted: range | None = None) -> None:
        """`arrival` is any of the dataset's episodes, and `prefix` goes before the name of each.

        With `wanted`, only the rows of those episodes are read.
        """
        store, folder = arrival.store, arrival.key
        keys = {as_text(entry.key.removeprefix(f"{folder}/")): entry.key for entry in store.list(folder, hidden=False)}
        self._meta, self._prefix = Meta(keys, lambda name: store.local_path(keys[name], cache)), prefix
        self._episodes = {episode.index: episode for episode in self._meta.episodes()}
        self._wanted = wanted
        self._columns: dict[tuple[str, ...], list[str]] = defaultdict(list)  # the data files that have these

    def problems(self) -> Iterator[Problem]:
        """Yield what is wrong with the metadata and the tables."""
        statistics, rows, first_indices = Statistics(self._meta), dict[int, int](), dict[int, int]()
        yield from self._files()
        for index, table in self._tables():
            if self._wanted and index not in self._wanted:
                continue
            name, rows[index] = self._name(index), len(table)
            if (episode := self._episodes.get(index)) is None:
                yield fault("dataset_totals", "It has rows, and the metadata does not list it.", name)
                continue
            if episode.length not in (None, len(table)):
                message = f"The metadata says {counted(episode.length or 0, 'row')}, and it has {len(table):,}."
                yield fault("episode_lengths", message, name)
            with suppress(*MALFORMED):  # a column of the wrong type is reported by the reader
                yield from (*self._indices(table, name), *self._times(table, name))
                first_indices |= {index: int(table["index"][0])} if "index" in table.columns else {}
            yield from (fault("stale_statistics", message, name) for message in statistics.of_episode(index, table))
        is_whole = rows.keys() == self._episodes.keys()
        yield from self._totals(rows if is_whole else None)
        yield from self._numbering(rows, first_indices)
        if statistics.are_absent:
            yield warning("no_statistics", f"{self._where}The `meta` folder has no statistics.")
        for message in statistics.of_dataset(is_whole):
            yield fault("stale_statistics", self._where + message)

    def video_problems(self, name: str, cameras: Mapping[str, Picture]) -> Iterator[Problem]:
        """Yield what is wrong with the format of one episode's decoded cameras."""
        for key in self._meta.keys_of("video"):
            if picture := cameras.get(label_of(key)) or cameras.get(key):
                if picture.codec not in _PLAYABLE_CODECS:
                    yield warning(
                        "video_format", f"{label_of(key)} is {picture.codec}, which browsers do not play.", name
                    )
                shape = self._meta.features[key].get("shape")
                if isinstance(shape, list) and not {picture.width, picture.height} <= {*shape}:
                    message = f"{label_of(key)} is {picture.width}x{picture.height}, and is declared as {shape}."
                    yield warning("video_format", message, name)

    @property
    def _where(self) -> str:
        return f"{self._prefix.removesuffix('#')}: " * bool(self._prefix)

    def _name(self, index: int) -> str:
        return f"{self._prefix}episode-{index:06d}"

    def _files(self) -> Iterator[Problem]:
        """An episode that has only some of its files is reported by the gate of the same name."""
        names, filmed = self._meta.names, set[str]()
        for episode in self._episodes.values():
            filmed |= (present := {key for key, span in episode.videos.items() if span.file in names})
            if episode.data not in names and not present:
                yield fault("expected_files", "The metadata lists it, and it has no files.", self._name(episode.index))
        for key in (key for key in self._meta.keys_of("video") if key not in filmed):
            report = warning if filmed else fault
            yield report("declared_features", f"{self._where}The camera {key} is declared, and has no files.")

    def _tables(self) -> Iterator[tuple[int, pl.DataFrame]]:
        """Yield each episode's rows without its pictures. A file that does not open is reported by the reader."""
        meta, episodes = self._meta, list(self._episodes.values())
        owners: dict[str, Episode | None] = {episode.data: episode for episode in episodes}
        owners = owners if meta.major == 2 else dict.fromkeys(data_files(meta, episodes[0]))
        if self._wanted:
            needed = {episode.data for episode in episodes if episode.index in self._wanted}
            owners = {name: owner for name, owner in owners.items() if name in needed}
        last_index, unfinished = -1, list[pl.DataFrame]()  # in v3, an episode may go on in the next file
        for name, owner in owners.items():
            with suppress(*MALFORMED, ReadError, OSError):
                scan = meta.scan(name)
                self._columns[tuple(scan.collect_schema())].append(name)
                table = scan.drop(meta.keys_of("image"), strict=False).collect()
                table = table.with_columns(as_scalars(table[key]) for key in BOOKKEEPING if key in table.columns)
                parts = {(owner.index,): table} if owner else table.partition_by("episode_index", as_dict=True)
                for (index,), part in parts.items():
                    if index != last_index and unfinished:
                        yield last_index, pl.concat(unfinished, how="diagonal_relaxed")
                        unfinished = []
                    last_index = int(index)
                    unfinished += [part] * bool(len(part))
        if unfinished:
            yield last_index, pl.concat(unfinished, how="diagonal_relaxed")

    def _features(self) -> Iterator[Problem]:
        declared = [key for key in self._meta.features if key not in self._meta.keys_of("video", "image")]
        for columns, files in self._columns.items():
            if absent := [key for key in declared if key not in columns]:
                yield fault("declared_features", f"{self._where}{some_of(absent)} is not in {some_of(files, 2)}.")
            if extra := [column for column in columns if column not in self._meta.features]:
                message = f"{self._where}{some_of(extra)} is in {some_of(files, 2)}, and is not declared."
                yield warning("declared_features", message)

    def _indices(self, table: pl.DataFrame, name: str) -> Iterator[Problem]:
        for column in (column for column in ("frame_index", "index") if column in table.columns):
            values = table[column].cast(pl.Int64).to_numpy()
            if len(breaks := np.flatnonzero(np.diff(values) != 1)):
                row = int(breaks[0])
                yield fault(
                    "row_indices", f"`{column}` goes from {values[row]} to {values[row + 1]} at row {row + 1}.", name
                )
                return
            if column == "frame_index" and values[0]:
                yield fault("row_indices", f"`frame_index` starts at {values[0]}, and not at 0.", name)

    def _times(self, table: pl.DataFrame, name: str) -> Iterator[Problem]:
        if "timestamp" not in table.columns:
            return
        times_s, period_s = table["timestamp"].cast(pl.Float64).to_numpy(), float(1 / self._meta.rate_hz)
        errors_s = np.abs(np.nan_to_num(times_s - times_s[0] - period_s * np.arange(len(times_s))))
        if abs(times_s[0]) >= period_s / 2:
            report = fault if abs(times_s[0]) > 1.5 * period_s else warning  # some writers stamp the end of a step
            yield report("timestamp_grid", f"`timestamp` starts at {times_s[0]:.3f} s, and not at 0.", name)
        if (worst_s := errors_s.max()) > _LOADER_TOLERANCE_S + 2e-7 * abs(times_s[-1]):  # float32 is that coarse
            row, report = int(errors_s.argmax()), fault if worst_s >= period_s / 2 else warning
            message = f"`timestamp` is up to {worst_s * 1000:.3g} ms off the grid of {float(self._meta.rate_hz):g} fps"
            yield report("timestamp_grid", f"{message}, at row {row}.", name)

    def _totals(self, rows: Mapping[int, int] | None) -> Iterator[Problem]:
        lengths = [episode.length for episode in self._episodes.values()]
        frames = sum(rows.values()) if rows else None if None in lengths else sum(filter(None, lengths))
        actual = {"total_episodes": len(self._episodes), "total_frames": frames}
        with suppress(*MALFORMED, ReadError):
            actual["total_tasks"] = len(self._meta.tasks) if self._meta.task_file else None
        for key, count in actual.items():
            if count is not None and (stated := self._meta.info.get(key)) not in (None, count):
                report = warning if key == "total_tasks" else fault
                yield report("dataset_totals", f"{self._where}{INFO} has `{key}` {stated}, and there are {count}.")
        if not self._meta.task_file:
            yield fault("expected_files", f"{self._where}The `meta` folder has no table of tasks.")
        yield from self._features()

    def _numbering(self, rows: Mapping[int, int], first_indices: Mapping[int, int]) -> Iterator[Problem]:
        if skipped := _skipped(sorted(self._episodes)):
            yield fault("row_indices", f"{self._where}The episodes' numbers skip {some_of(skipped)}.")
        for index, first in first_indices.items():
            before = first_indices.get(index - 1)
            if before is not None and first != (expected := before + rows[index - 1]):
                message = f"`index` starts at {first}, and the episode before ends at {expected - 1}."
                yield fault("row_indices", message, self._name(index))


def _skipped(numbers: Sequence[int]) -> list[str]:
    gaps = [(last + 1, number - 1) for last, number in zip((-1, *numbers), numbers, strict=False) if number > last + 1]
    return [str(first) if first == last else f"{first} to {last}" for first, last in gaps]
