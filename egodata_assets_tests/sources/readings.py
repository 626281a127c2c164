"""Calls a reader directly, and checks its accounting on the way."""

import tempfile
from pathlib import Path

from egodata_assets.sources.readers.accounting import read_and_account


def read(reader, path, **settings):
    with tempfile.TemporaryDirectory() as into:
        reading = read_and_account(reader, path, Path(into), settings)
    assert reading.is_accounted
    assert not [item for item in reading.unread if not item.reason or "has no use for it" in item.reason]
    taken = {*reading.used, *(name for stream in reading.streams for name in stream.sources)}
    assert taken <= set(reader.declares(path, **settings))
    assert not taken & left(reading).keys()
    return reading


def left(reading):
    return {item.name: item for item in reading.unread}


def samples_left(reading):
    return {name: item for name, item in left(reading).items() if item.holds != "description"}


def features_of(reading):
    """The arrays of each feature, in order."""
    return {
        key: list(dict.fromkeys(column.rstrip("0123456789").rstrip(".") for column in columns))
        for stream in reading.streams
        for key, columns in stream.exports_as.items()
    }
