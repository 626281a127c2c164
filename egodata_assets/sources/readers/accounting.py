"""The rule for every reader: all that a source declares is in a stream, was put to use, or is named as not read."""

from collections.abc import Mapping
from pathlib import Path

from egodata_assets.core.records.streams import Reading, Unread
from egodata_assets.sources.readers.base import Reader


def read_and_account(reader: Reader, path: Path, into: Path, settings: Mapping[str, str]) -> Reading:
    """Read a source, and add to its `unread` whatever the container declares and the reader did not mention."""
    reading = reader.read(path, into, **settings)
    if reading.fault or not reader.declares:
        return reading
    mentioned = {name for stream in reading.streams for name in stream.sources}
    mentioned |= {*reading.used, *(item.name for item in reading.unread)}
    overlooked = (
        Unread(name=name, reason=f"the {reader.name} reader has no use for it")
        for name in dict.fromkeys(reader.declares(path, **settings))
        if name not in mentioned
    )
    return reading.model_copy(update={"unread": (*reading.unread, *overlooked), "is_accounted": True})
