"""Keeps a sensor's place in a long listing, and the keys that it hands to a run.

A key may hold a person's name, which Dagster must not store. So the key stays in the lake, where erasure removes it,
and Dagster gets a digest. Losing a bookmark only starts the listing again.
"""

from collections.abc import Iterable
from urllib.parse import quote, unquote

from egodata_assets.core.lake.lake import Lake
from egodata_assets.core.records.base import Record, digest_of

FOLDER = "state/_bookmarks"


class _Bookmark(Record):
    key: str  # percent-encoded, since a file's name need not be text


def save(lake: Lake, key: str | None) -> str:
    """Store a key, and return its bookmark. The start of a listing has the empty one."""
    if not key:
        return ""
    bookmark = digest_of(encoded := quote(key, errors="surrogateescape"))[:32]
    lake.create(f"{FOLDER}/{bookmark}.json", _Bookmark(key=encoded))
    return bookmark


def save_all(lake: Lake, keys: Iterable[str]) -> str:
    """Store several keys under one bookmark."""
    return save(lake, "\0".join(sorted(set(keys))))


def load_all(lake: Lake, bookmark: str) -> list[str]:
    """Return the keys of a bookmark from `save_all`, or none if it is gone."""
    return list(filter(None, load(lake, bookmark).split("\0")))


def load(lake: Lake, bookmark: str) -> str:
    """Return a bookmark's key, or the empty one if it is gone."""
    record = lake.read(f"{FOLDER}/{bookmark}.json", _Bookmark) if bookmark.isalnum() else None
    return unquote(record.key, errors="surrogateescape") if record else ""
