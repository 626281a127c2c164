"""The one interface over a folder and a bucket. Keys are relative, and separated by `/`."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from egodata_assets.core.errors import CannotStoreError, EgodataError, UsageError

CHUNK_BYTES = 2**20

type S3ClientFactory = Callable[[], Any]


class Entry(NamedTuple):
    key: str
    size_bytes: int
    version: str  # changes whenever the content does
    changed_s: float  # since the epoch
    link_target: str | None = None


class Version(NamedTuple):
    """What a bucket keeps of an object that was overwritten or deleted."""

    key: str
    id: str
    size_bytes: int | None  # None for the mark of a deletion


class Source(Protocol):
    """Files that can be read: a store's, or those in a zip."""

    def url(self, key: str = "") -> str: ...

    def entry(self, key: str) -> Entry | None: ...

    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        """Every file below the folder `prefix`, by key. `hidden=False` leaves out what begins with a dot."""

    def read(self, key: str) -> bytes | None: ...

    def read_range(self, key: str, start: int, size: int) -> bytes: ...

    def chunks(self, key: str) -> Iterator[bytes]: ...

    def local_path(self, key: str, cache: Path) -> Path:
        """The file on this machine, fetched into `cache` if it lives elsewhere. Do not change it."""


class Store(Source, Protocol):
    def folders(self, prefix: str) -> Sequence[str]:
        """The names of those directly below the folder `prefix`, sorted, at no cost for what is in them."""

    def uncache(self, key: str, cache: Path) -> None: ...

    def create(self, key: str, data: bytes, scratch: Path) -> bool:
        """Write all of `data` or nothing. False if the key exists, which is how processes coordinate."""

    def create_from(self, key: str, file: Path, cache: Path) -> bool:
        """As `create`, with a file in scratch, which is used up."""

    def create_folder(self, prefix: str, folder: Path, cache: Path) -> None:
        """Store a folder in scratch, which is used up, under a prefix that nobody else writes to."""

    def delete(self, key: str) -> None: ...

    def purge(self, key: str) -> None:
        """For erasure alone: removes a file or a folder, with every earlier version that the store keeps of it."""

    def rewrite(self, key: str, data: bytes, scratch: Path) -> None:
        """For erasure alone: replaces a file at once, and leaves no earlier version."""

    def earlier(self, key: str) -> Sequence[Version]:
        """For erasure alone: all that the store keeps of a file or a folder, and that a listing does not show."""

    def chunks_of(self, version: Version) -> Iterator[bytes]: ...

    def purge_version(self, version: Version) -> None: ...


def unsuitable_server(url: str, fault: str) -> CannotStoreError:
    """Return the refusal of a server that cannot write a key only if it is absent."""
    return CannotStoreError(
        f"{url}: this S3 server {fault} `If-None-Match: *`, so one write could silently replace another, and nothing "
        "is stored there. Upgrade the server, or use a folder or a server with conditional writes (docs/deploying.md)."
    )


def open_store(location: str, s3_client: S3ClientFactory | None = None) -> Store:
    if location.startswith("s3://"):
        from egodata_assets.core.lake.s3 import S3Store

        return S3Store(location, s3_client)
    if "://" in location:
        raise UsageError(f"{location}: only folders and s3://bucket/prefix can be used.")
    from egodata_assets.core.lake.local import LocalStore

    return LocalStore(Path(location))


def read_file(location: str) -> tuple[str, bytes]:
    """The name and the contents of a file that a person gave by its path or URL."""
    folder, _, name = (location if "://" in location else str(Path(location).expanduser().absolute())).rpartition("/")
    store = open_store(folder or "/")
    data = store.read(name) if store.entry(name) else None
    if data is None:
        raise EgodataError(f"{location}: no such file. Check the path.")
    return os.fsencode(name).decode(errors="replace"), data
