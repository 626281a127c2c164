"""The `Reader` interface, and the helpers that all readers share."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from av import AudioFrame, VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.records.streams import Fault, FaultKind, Reading

MAX_PIXELS = 100 * 10**6
BATCH_ROWS = 16_384


class ReadError(Exception):
    """A file that cannot be read. The cause is stored as the reading's fault, which decides the capture's verdict."""

    def __init__(self, cause: str, line: int | None = None, kind: FaultKind = FaultKind.BAD_ROWS) -> None:
        super().__init__(cause)
        self.fault = Fault(kind=kind, cause=cause, line=line)


class UnsupportedFieldError(Exception):
    """An array or column that cannot be read. The reader lists it as unread with this reason, and carries on."""


@dataclass(frozen=True)
class Part:
    """One episode of a dataset, which becomes a capture of its own."""

    name: str
    recordings: tuple[str, ...]
    descriptions: tuple[
        str, ...
    ] = ()  # the dataset's metadata files, which do not count towards the capture's identity
    position: int = 0  # the episode's index within its file
    reader: str = ""  # the reader's name, if it is not the one that listed the episode


@dataclass(frozen=True)
class Dataset:
    """The episodes that a reader found in a dataset."""

    parts: list[Part]
    remarks: list[str]  # for the user, such as which listed files are missing


@dataclass(frozen=True)
class Reader:
    """The declaration of one input format: how to recognise, list, read and decode it."""

    name: str
    version: int  # raise it when the reader's results change: the captures that it read are then stale
    suffixes: tuple[str, ...]  # of files that are each a complete recording
    read: Callable[..., Reading]  # takes the file, a folder for its tables, and settings by keyword
    frames: Callable[..., Iterator[VideoFrame]] | None = None  # takes the file, a camera's label and the settings
    program: str = "ego"  # the default program for its captures
    takes_folder: bool = False  # `read` gets a folder with the capture's files instead of one file
    takes_rate: bool = False  # the format may have no rate, so `read` gets the program's as `rate_hz`
    takes_channel_order: bool = False  # `read` gets the manifest's `channel_order`, if any: see channels.py
    takes_folder_outcome: bool = False  # `read` gets a parent `success` or `failure` folder as `folder_outcome`
    # For datasets: whether a file marks its folder as one, given the file's path and a function that reads its text.
    marks_folder: Callable[[str, Callable[[], str]], bool] | None = None
    marker_depth: int = 1  # the number of path components from the dataset's folder to that file
    has_hidden_files: bool = False  # names that begin with a dot are part of its format
    # Lists a dataset's episodes, given its file names and a function that fetches one.
    list_parts: Callable[[Collection[str], Callable[[str], Path]], Dataset] | None = None
    # Like `frames`, for a depth stream: yields a 2-D array of the source's own values for each row of its table.
    depths: Callable[..., Iterator[NDArray[Any]]] | None = None
    # Names everything in the file. It must not depend on `read`, since it is the check on what `read` overlooks.
    declares: Callable[..., Iterable[str]] | None = None
    # The earliest `version` that gave these same frames. With it, a new version analyzes and encodes nothing again.
    frames_version: int | None = None
    # Like `frames`, for a microphone: yields a block of sound for each row of its table.
    sounds: Callable[..., Iterator[AudioFrame]] | None = None
    # Like `depths`, for segmentation: yields the source's own values, as its camera's frames are stored.
    segmentations: Callable[..., Iterator[NDArray[Any]]] | None = None
    takes_segmentation: bool = False  # it gets the streams that a program exports as `segmentation`: see id_maps.py
    # Like `frames`, for a reader that takes a folder: returns a camera's video file and the time in it of each row's
    # frame, in seconds, or None if it has no such file. With it, a clip may copy that file's packets.
    video_times: Callable[..., tuple[Path, NDArray[Any]] | None] | None = None


def files_under(folder: Path) -> list[str]:
    """Return the sorted relative paths of all files below a folder."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def linked_folder(folder: Path, files: Mapping[str, Path]) -> Path:
    """Fill a folder with links to files, under their names in a dataset, and return it."""
    for name, path in files.items():
        if {"", ".."} & {*name.split("/")}:  # an S3 key may hold anything
            raise ReadError(f"{name!r} is not a path inside it. Rename that file.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(path)
    return folder


def declared_files(folder: Path, **settings: str) -> list[str]:
    """Serve as `Reader.declares` for a format that is a folder of plain files."""
    return files_under(folder)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort names with their numbers compared by value, so that `demo_2` comes before `demo_10`."""
    return sorted(names, key=lambda name: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name))


@contextmanager
def table_writer(
    path: Path, schema: pa.Schema, batch_rows: int = BATCH_ROWS
) -> Iterator[Callable[[tuple[Any, ...]], None]]:
    """Open a Parquet file, and yield a function that appends one row. Only one batch of rows is kept in memory."""
    rows: list[tuple[Any, ...]] = []
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:

        def flush() -> None:
            if rows:
                columns = zip(zip(*rows, strict=True), schema.types, strict=True)
                writer.write_table(pa.table([pa.array(values, kind) for values, kind in columns], schema=schema))
                rows.clear()

        def append(row: tuple[Any, ...]) -> None:
            rows.append(row)
            if len(rows) == batch_rows:
                flush()

        try:
            yield append
        finally:
            flush()
