"""Enforces the rule for every reader: everything in a source is in a stream, is used, or is listed as unread."""

import re
from collections.abc import Mapping
from pathlib import Path

from egodata_assets.core.records.streams import Reading, Unread
from egodata_assets.sources.readers.base import Reader

# Files that describe a recording and hold none of its samples.
_DESCRIPTION = re.compile(
    r"(?i)(readme|licen[cs]e|notice|copying|citation|\.git)[^/]*|.*\.(md|pdf|sha256|md5|labels\.txt)|(sha256|md5)sums.*"
    r"|(.*(?<![a-z])stat(istic)?s(?![a-z]).*|summary)\.(jsonl?|ya?ml)"
)


def unread_file(path: str, reason: str) -> Unread:
    """Return the `Unread` entry for a file. A README, licence, checksum or statistics file counts as a description."""
    is_description = _DESCRIPTION.fullmatch(path.rpartition("/")[2])
    return Unread(name=path, reason=reason, holds="description" if is_description else "samples")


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
