"""What a reader is, and the table writer that all of them share."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from av import VideoFrame
from numpy.typing import NDArray

from egodata_assets.core.errors import some_of
from egodata_assets.core.records.streams import Fault, FaultKind, Reading

MAX_PIXELS = 100 * 10**6
BATCH_ROWS = 16_384


class ReadError(Exception):
    """Why a file cannot be read. It becomes the fault of its reading, and so the capture's verdict."""

    def __init__(self, cause: str, line: int | None = None, kind: FaultKind = FaultKind.BAD_ROWS) -> None:
        super().__init__(cause)
        self.fault = Fault(kind=kind, cause=cause, line=line)


class UnsupportedFieldError(Exception):
    """An array or column that cannot be read. The reader lists it as unread with this reason, and carries on."""


@dataclass(frozen=True)
class Part:
    """One episode of a dataset, which is a capture of its own."""

    name: str
    recordings: tuple[str, ...]
    descriptions: tuple[str, ...] = ()  # the dataset's metadata, which is no part of the capture's identity
    position: int = 0  # in its file
    reader: str = ""  # if it is not the one that listed it


@dataclass(frozen=True)
class Dataset:
    parts: list[Part]
    remarks: list[str]  # on what it lists and lacks


@dataclass(frozen=True)
class Reader:
    name: str
    version: int  # raise it when the reader's results change: every capture is then stale
    suffixes: tuple[str, ...]  # of files that are a capture by themselves
    read: Callable[..., Reading]  # the file, a folder for its tables, and any settings by keyword
    frames: Callable[..., Iterator[VideoFrame]] | None = None  # the file, a camera's label, and the same settings
    program: str = "ego"
    takes_folder: bool = False  # it gets a folder of the capture's files, and not one file
    takes_rate: bool = False  # its format may state no rate, so it gets the program's as `rate_hz`
    takes_channel_order: bool = False  # it gets the manifest's `channel_order`, if there is one: see channels.py
    takes_folder_outcome: bool = False  # in a folder called `success` or `failure`, it gets that as `folder_outcome`
    # For datasets: whether a file, by its path and text, marks one; how deep in it that file lies; and its episodes.
    marks_folder: Callable[[str, Callable[[], str]], bool] | None = None
    marker_depth: int = 1
    has_hidden_files: bool = False  # names that begin with a dot are part of its format
    list_parts: Callable[[Collection[str], Callable[[str], Path]], Dataset] | None = None
    # As `frames`, for a stream of depth: a 2-D array of the source's own values for each row of its table.
    depths: Callable[..., Iterator[NDArray[Any]]] | None = None
    # The names of all that the container holds, given the file and the settings. It never asks what `read` knows.
    declares: Callable[..., Iterable[str]] | None = None
    # The earliest `version` that gave these same frames. With it, a new version analyzes and encodes nothing again.
    frames_version: int | None = None


def passed_over(names: Iterable[str], taken: Collection[str]) -> list[str]:
    """A remark on the files of a take's folder that are neither read nor its manifest."""
    rest = sorted(name for name in names if name not in taken and not name.lower().startswith("capture."))
    return [f"passed over, as they are not read: {some_of(rest)}."] if rest else []


def files_under(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def declared_files(folder: Path, **settings: str) -> list[str]:
    """Serve as `Reader.declares` for a format that is a folder of plain files."""
    return files_under(folder)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """`demo_2` before `demo_10`."""
    return sorted(names, key=lambda name: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name))


@contextmanager
def table_writer(
    path: Path, schema: pa.Schema, batch_rows: int = BATCH_ROWS
) -> Iterator[Callable[[tuple[Any, ...]], None]]:
    """Gives a function that appends one row. Only a batch of rows is in memory at a time."""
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
