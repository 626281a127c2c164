"""Finds the mistakes in a plug-in reader's own code, so that they are blamed neither on the file nor on egodata."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq
from pydantic import ValidationError

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.streams import Picture, Reading, Stream, Unread
from egodata_assets.sources.readers.base import Reader

_RECORDS = {record.__name__ for record in (Picture, Reading, Stream, Unread)}


class BrokenReaderError(EgodataError):
    """A mistake in a reader's code. Nothing is stored, so the next run tries again."""

    def __init__(self, name: str, mistake: str) -> None:
        super().__init__(name, mistake)

    def __str__(self) -> str:
        return f"The reader `{self.args[0]}` {self.args[1]}. Fix it, or uninstall its package."


def raise_if_wrong_fields(reader: Reader, error: Exception) -> None:
    """Raise BrokenReaderError if `error` is about a missing or unknown field of a record, which no file can cause."""
    if not isinstance(error, ValidationError) or error.title not in _RECORDS:
        return
    words = {"missing": "without", "extra_forbidden": "with the unknown field"}
    if wrong := [f"{words[item['type']]} `{item['loc'][-1]}`" for item in error.errors() if item["type"] in words]:
        raise BrokenReaderError(reader.name, f"makes a {error.title} {' and '.join(wrong)}") from error


def check_reading(reader: Reader, reading: Reading, into: Path) -> None:
    """Raise BrokenReaderError if a reading does not describe the tables that its reader wrote."""
    for stream in reading.streams:
        for mistake in _mistakes(reader, stream, into / stream.table):
            raise BrokenReaderError(reader.name, f"gives the stream `{stream.label}` {mistake}")


def _mistakes(reader: Reader, stream: Stream, table: Path) -> Iterator[str]:
    if stream.picture and not reader.frames:
        yield "a `picture`, but has no `frames`"
    if not table.is_file():
        yield f"the table {stream.table}, but does not write it"
        return
    metadata = pq.read_metadata(table)
    if not {"time_ns", "tick"} & {*metadata.schema.names}:
        yield "a table with no column `time_ns`"
    if metadata.num_rows != stream.samples:
        yield f"{stream.samples:,} as its `samples`, but a table of {metadata.num_rows:,} rows"
