"""Reads a zip of takes in place, like a folder, without unpacking it."""

import lzma
import os
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import RangedFile, StoredFile
from egodata_assets.core.lake.store import CHUNK_BYTES, Entry, Source
from egodata_assets.core.records.base import digest_of
from egodata_assets.sources.readers import reader_for

MAX_FILES = 1_000_000
MAX_EXPANSION = 200  # the limit on unpacked size / zip size, for zips that unpack to more than 1 GB
_ALWAYS_ALLOWED_BYTES = 10**9
_READ_BYTES = 8 * CHUNK_BYTES  # each is one request to S3
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


def is_archive(key: str) -> bool:
    """Return whether the file is a zip of takes, and not a zipped format that a reader handles."""
    return key.lower().endswith(".zip") and not reader_for(key)


class ZipSource:
    """The files of one zip, by their paths in it."""

    def __init__(self, outer: Source, entry: Entry) -> None:
        self.outer, self.key = outer, entry.key
        self._url, self._entry = outer.url(entry.key), entry
        with self._as_bad_data():
            self._zip = zipfile.ZipFile(RangedFile(outer, StoredFile(entry.key, entry.size_bytes)))
        members = [member for member in self._zip.infolist() if not _path_of(member).endswith("/")]
        self.links = [_path_of(member) for member in members if stat.S_ISLNK(member.external_attr >> 16)]
        self._members = {_path_of(member): member for member in members}
        self._check_members(members)
        for link in self.links:
            del self._members[link]

    def _check_members(self, members: list[zipfile.ZipInfo]) -> None:
        unpacked_bytes = sum(member.file_size for member in members)
        causes = {
            "it has a password": any(member.flag_bits & _ENCRYPTED for member in members),
            "its compression method is not supported": any(member.compress_type not in _METHODS for member in members),
            "two of its files have the same name": len(self._members) < len(members),
            "a path leads out of it": any({"", ".."} & {*path.split("/")} for path in self._members),
            f"it has more than {MAX_FILES:,} files": len(members) > MAX_FILES,
            f"it unpacks to more than {MAX_EXPANSION} times its size": unpacked_bytes
            > max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self._entry.size_bytes),
        }
        if cause := next((cause for cause, applies in causes.items() if applies), None):
            raise BadDataError(f"{self._url}: {cause}. Unpack it, and ingest the folder.")

    def url(self, key: str = "") -> str:
        """Return the address of a file inside the zip, or of the zip itself."""
        return f"{self._url}/{key}".removesuffix("/")

    def entry(self, key: str) -> Entry | None:
        """Return a file's size and version, or None if the zip has no such file."""
        if not (member := self._members.get(key)):
            return None
        return Entry(key, member.file_size, f"{self._entry.version} {member.CRC}", self._entry.changed_s)

    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        """List the files under a folder, in order of path."""
        folder = f"{prefix}/".lstrip("/")
        keys = (key for key in sorted(self._members) if key.startswith(folder))
        shown = (key for key in keys if hidden or "/." not in f"/{key.removeprefix(folder)}")
        return [entry for key in shown if (entry := self.entry(key))]

    def read(self, key: str) -> bytes | None:
        """Return a file's bytes, or None if the zip has no such file."""
        return b"".join(self.chunks(key)) if key in self._members else None

    def read_range(self, key: str, start: int, size: int) -> bytes:
        """Return up to `size` bytes of a file, from offset `start`."""
        with self._as_bad_data(), self._zip.open(self._members[key]) as file:
            file.seek(start)
            return file.read(size)

    def chunks(self, key: str) -> Iterator[bytes]:
        """Yield a file's bytes in chunks."""
        with self._as_bad_data(), self._zip.open(self._members[key]) as file:
            while chunk := file.read(_READ_BYTES):
                yield chunk

    def local_path(self, key: str, cache: Path) -> Path:
        """Unpack one file into `cache`, once, and return its path."""
        if not (path := cache / digest_of(ascii(self.url(key)))).exists():
            with path.open("wb") as file:
                file.writelines(self.chunks(key))
        return path

    @contextmanager
    def _as_bad_data(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeError) as error:
            raise BadDataError(f"{self._url}: the zip is damaged or incomplete ({error}). Copy it again.") from None


def _path_of(member: zipfile.ZipInfo) -> str:
    """Return the path that a member would have when unpacked here. macOS writes UTF-8 names without the flag."""
    name = member.filename if member.flag_bits & _UTF8_NAME else os.fsdecode(member.filename.encode("cp437"))
    return name.replace("\\", "/").removeprefix("./")
