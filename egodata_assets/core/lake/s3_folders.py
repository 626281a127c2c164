"""Tells files from the empty objects that tools write to stand for folders, which S3 does not have."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import attrgetter

from egodata_assets.core.lake.store import Entry

FOLDER_TYPES = ("application/x-directory", "httpd/unix-directory", "application/directory")  # s3fs, Swift
HADOOP_SUFFIX = "_$folder$"
_PLACEHOLDERS = (".keep", ".s3keep", ".bzEmpty", ".emptyFolderPlaceholder")


def is_folder_marker(name: str, size_bytes: int) -> bool:
    """Return whether an object's name and size mark a folder. The AWS console's markers end in a slash."""
    has_marker_name = name.endswith(HADOOP_SUFFIX) or name.rpartition("/")[2] in _PLACEHOLDERS
    return name.endswith("/") or (has_marker_name and not size_bytes)


def files_among(entries: Sequence[Entry], prefix: str, folder: str, hidden: bool) -> Iterator[Entry]:
    """Leave the markers out of a sorted listing of `folder`. Its keys lack the store's `prefix`."""

    def is_file(entry: Entry) -> bool:
        if is_folder_marker(prefix + entry.key, entry.size_bytes):
            return False
        if entry.size_bytes:
            return True
        below = bisect_left(entries, f"{entry.key}/", key=attrgetter("key"))  # a marker may lack its slash
        return below == len(entries) or not entries[below].key.startswith(f"{entry.key}/")

    inside = len(folder) - len(prefix)
    return (entry for entry in entries if is_file(entry) and (hidden or "/." not in f"/{entry.key[inside:]}"))
