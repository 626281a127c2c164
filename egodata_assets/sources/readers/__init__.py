"""Readers turn one file into streams. A new format is one module and one line in `READERS`."""

from pathlib import PurePosixPath

from egodata_assets.sources.readers import aria, tick_logs, video
from egodata_assets.sources.readers.base import Reader

READERS: tuple[Reader, ...] = (video.READER, aria.READER, tick_logs.LOG_READER, tick_logs.LOOKUP_READER)


def reader_named(name: str) -> Reader:
    return next(reader for reader in READERS if reader.name == name)


def reader_for(path: str) -> Reader | None:
    """The reader of a recording that can stand alone, by the file's ending."""
    return next((reader for reader in READERS if PurePosixPath(path).suffix.lower() in reader.suffixes), None)
