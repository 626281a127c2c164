"""The one interface over a folder and a bucket. Keys are relative, and separated by `/`."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from egodata_assets.core.errors import CannotStoreError, EgodataError, UsageError

CHUNK_BYTES = 2**20
REQUESTS_AT_ONCE = 10  # the connections that boto3 keeps

type S3ClientFactory = Callable[[], Any]


class Entry(NamedTuple):
    """A file in a listing."""

    key: str
    size_bytes: int
    version: str  # changes whenever the content does
    changed_s: float  # since the epoch
    link_target: str | None = None


class Page(NamedTuple):
    """A part of a listing, in the store's own order. That keeps a folder's files together, but may not be sorted."""

    entries: list[Entry]
    last: str | None  # the key to go on after, or None at the end


class Version(NamedTuple):
    """An earlier version that a bucket keeps of an overwritten or deleted object."""

    key: str
    id: str
    size_bytes: int | None  # None for a delete marker


class Source(Protocol):
    """Files that can be read: a store's, or those in a zip."""

    def url(self, key: str = "") -> str:
        """Return the path or URL of a key, or of the root."""

    def entry(self, key: str) -> Entry | None:
        """Return a file's entry, or None if there is no such file."""

    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        """List the files below the folder `prefix`, sorted by key. `hidden=False` skips names starting with a dot."""

    def read(self, key: str) -> bytes | None:
        """Return a file's contents, or None if it does not exist."""

    def read_range(self, key: str, start: int, size: int) -> bytes:
        """Return `size` bytes of a file, from the offset `start`."""

    def chunks(self, key: str) -> Iterator[bytes]:
        """Yield a file's contents in chunks."""

    def local_path(self, key: str, cache: Path) -> Path:
        """Return a local path to a file, downloading it into `cache` if necessary. Do not modify the file."""


class Store(Source, Protocol):
    """A folder or a bucket in which files are written once."""

    def folders(self, prefix: str) -> Sequence[str]:
        """Return the sorted names of the folders directly below `prefix`, without listing their contents."""

    def page(self, prefix: str, after: str, limit: int) -> Page:
        """List up to `limit` files below `prefix` that follow the key `after`, without the hidden ones."""

    def uncache(self, key: str, cache: Path) -> None:
        """Delete the copy that `local_path` downloaded, if there is one."""

    def create(self, key: str, data: bytes, scratch: Path) -> bool:
        """Write all of `data` or nothing. Return False if the key exists, which is how processes coordinate."""

    def create_from(self, key: str, file: Path, cache: Path) -> bool:
        """Do as `create` does with a file in scratch, which is moved or deleted."""

    def create_folder(self, prefix: str, folder: Path, cache: Path) -> None:
        """Move a folder from scratch into the store, under a prefix that nobody else writes to."""

    def copy(self, source: str, key: str, size_bytes: int) -> None:
        """Give a file a second key, which nobody else writes to, without its bytes passing through this process."""

    def delete(self, key: str) -> None:
        """Delete a file if it exists. A bucket may keep it as an earlier version."""

    def move(self, entry: Entry, key: str) -> bool:
        """Move a file to `key`, replacing what is there. Return False, and leave it, if it is no longer as listed."""

    def purge(self, key: str) -> None:
        """Remove a file or a folder, with all its earlier versions. On S3 this needs the erasure role."""

    def rewrite(self, key: str, data: bytes, scratch: Path) -> None:
        """Replace a file atomically, leaving no earlier version. Only erasure may do this."""

    def earlier(self, key: str) -> Sequence[Version]:
        """Return the earlier versions and delete markers of a file or a folder, which a listing does not show."""

    def chunks_of(self, version: Version) -> Iterator[bytes]:
        """Yield the contents of an earlier version in chunks."""

    def purge_version(self, version: Version) -> None:
        """Permanently remove one earlier version."""


def unsuitable_server(url: str, fault: str) -> CannotStoreError:
    """Build the error for an S3 server that has no conditional writes."""
    return CannotStoreError(
        f"{url}: this S3 server {fault} `If-None-Match: *`, so one write could silently replace another, and nothing "
        "is stored there. Upgrade the server, or use a folder or a server with conditional writes. "
        "The manual's Deploying page says what a server must support."
    )


def open_store(location: str, s3_client: S3ClientFactory | None = None) -> Store:
    """Return the store for a folder's path or an s3:// URL."""
    if location.startswith("s3://"):
        from egodata_assets.core.lake.s3 import S3Store

        return S3Store(location, s3_client)
    if "://" in location:
        raise UsageError(f"{location}: only folders and s3://bucket/prefix can be used.")
    from egodata_assets.core.lake.local import LocalStore

    return LocalStore(Path(location))


def read_file(location: str) -> tuple[str, bytes]:
    """Return the name and the contents of the file at a path or URL that a user gave."""
    folder, _, name = (location if "://" in location else str(Path(location).expanduser().absolute())).rpartition("/")
    store = open_store(folder or "/")
    data = store.read(name) if store.entry(name) else None
    if data is None:
        raise EgodataError(f"{location}: no such file. Check the path.")
    return os.fsencode(name).decode(errors="replace"), data
