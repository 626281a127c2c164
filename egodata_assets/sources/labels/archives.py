"""Unpacks a ZIP of label files in memory, with the ZIPs inside it, within fixed limits."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from egodata_assets.core.errors import BadDataError
from egodata_assets.sources.labels.formats import suffixes

MOST_BYTES, MOST_FILES, MOST_LEVELS = 2**30, 10_000, 4
_SPREADSHEET_MEMBERS = {"[Content_Types].xml", "mimetype"}  # which is a ZIP too
_FILE_HEADER = re.compile(rb"(?s)PK\x03\x04.{26}")
_PEEKED_BYTES, _MAX_PEEKED_FILES = 2**16, 200


@dataclass
class Archive:
    """The files of a ZIP. A path goes through nested ZIPs, as in `week 1/task_5.zip/annotations.xml`."""

    files: list[tuple[str, bytes]] = field(default_factory=list)  # those that may hold labels
    others: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def is_clutter(path: str) -> bool:
    """Return whether a file is one that macOS or Windows adds to a ZIP."""
    parts = PurePosixPath(path.lower()).parts or ("",)
    return "__macosx" in parts or parts[-1].startswith("._") or parts[-1] in (".ds_store", "thumbs.db", "desktop.ini")


def names_in(path: str) -> list[str]:
    """Return the names by which a file may say which capture it is about: its own, and then its folders'."""
    inner = PurePosixPath(path)
    return list(filter(None, [inner.name, inner.stem.rpartition(".")[0], *reversed(inner.parts[:-1])]))


def unpack(name: str, data: bytes) -> Archive | None:
    """Unpack a ZIP. Return None for a workbook, or for what is not a ZIP."""
    if not data.startswith(b"PK"):
        return None
    unpacker = _Unpacker(name)
    try:
        return unpacker.archive if unpacker.add("", data, 1) else None
    except zipfile.BadZipFile:
        raise BadDataError(f"{name}: it is not a whole ZIP file or workbook. Save it again.") from None


class _MemberError(Exception):
    """One file of a ZIP cannot be unpacked."""


@dataclass
class _Unpacker:
    name: str
    archive: Archive = field(default_factory=Archive)
    size_bytes: int = 0
    count: int = 0

    def add(self, folder: str, data: bytes, level: int) -> bool:
        """Add the files of one ZIP. Return False if it is a workbook."""
        try:
            opened = zipfile.ZipFile(io.BytesIO(data))
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile from error
        if _SPREADSHEET_MEMBERS.intersection(opened.namelist()):
            return False
        if level > MOST_LEVELS:
            raise BadDataError(f"{self.name}: it has ZIPs more than {MOST_LEVELS} deep. Unzip it, and import those.")
        for member in opened.infolist():
            path = folder + member.filename.replace("\\", "/")
            if path.endswith("/"):
                continue
            if is_clutter(path) or not path.lower().endswith(suffixes()):
                self.archive.others.append(path)
                continue
            try:
                self._add_member(opened, member, path, level)
            except _MemberError as error:
                self.archive.faults.append(f"{self.name}/{path}: {error}.")
        return True

    def _add_member(self, opened: zipfile.ZipFile, member: zipfile.ZipInfo, path: str, level: int) -> None:
        if member.flag_bits & 1:
            raise _MemberError("it has a password. Unzip it, and import the file itself")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without a bound
            raise _MemberError(
                "it is not compressed in the usual way, with Deflate. Unzip it, and import the file itself"
            )
        self.size_bytes, self.count = self.size_bytes + member.file_size, self.count + 1
        if self.size_bytes > MOST_BYTES or self.count > MOST_FILES:
            raise BadDataError(
                f"{self.name}: it unpacks to more than {MOST_BYTES / 2**30:g} GiB or {MOST_FILES:,} label files. "
                "Export fewer tasks at a time, without their images."
            )
        try:
            with opened.open(member) as file:
                data = file.read(member.file_size + 1)
            if not (data.startswith(b"PK") and self.add(f"{path}/", data, level + 1)):
                self.archive.files.append((path, data))
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
            raise _MemberError("it is damaged. Zip it again") from None


def first_files(head: bytes, level: int = 1) -> Iterator[tuple[str, bytes]]:
    """Yield the name and first bytes of each file that begins in a ZIP's first bytes, which have no index."""
    for _, header in zip(range(_MAX_PEEKED_FILES), _FILE_HEADER.finditer(head), strict=False):
        method, name_bytes, extra_bytes = struct.unpack("<8xH16xHH", header[0])
        name = head[header.end() : header.end() + name_bytes].decode(errors="replace")
        data = head[(start := header.end() + name_bytes + extra_bytes) : start + _PEEKED_BYTES]
        if method == zipfile.ZIP_DEFLATED:
            packed, data = data, b""
            with suppress(zlib.error):
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, _PEEKED_BYTES)
        if name.endswith("/") or is_clutter(name):
            continue
        if not name.lower().endswith(".zip"):
            yield name, data
        elif method == zipfile.ZIP_DEFLATED and level < MOST_LEVELS:  # a stored one's headers are found as they lie
            yield from first_files(data, level + 1)
