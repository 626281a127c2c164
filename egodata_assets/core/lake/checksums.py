"""SHA-256 checksums of files, and those embedded near the end of a record or a snapshot to cover its other bytes."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from egodata_assets.core.records.base import Checksum

_JSON_TAG, _JSON_END = b'"record_sha256":"', b'"}'
_PARQUET_TAG, _PARQUET_END_BYTES = b"sha256:", 8  # its footer's length, and `PAR1`
_DIGITS = 64


def sha256_of(chunks: Iterable[bytes]) -> str:
    """Return the SHA-256 of the chunks, in hex."""
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()


def json_with_checksum(data: bytes) -> bytes:
    """Add a checksum to a JSON object, as its last key."""
    return _join_with_checksum(data[:-1] + b"," * (data != b"{}") + _JSON_TAG, _JSON_END)


def json_without_checksum(data: bytes) -> bytes:
    """Verify and remove a JSON object's checksum. Raise ValueError if it is wrong.

    A damaged tag is left in place, and the record's model then rejects it as an unknown key.
    """
    before = data[: -_DIGITS - len(_JSON_END)]
    if not before.endswith(_JSON_TAG):
        return data
    if not has_own_checksum([data]):
        raise ValueError("it no longer has its checksum")
    return before.removesuffix(_JSON_TAG).removesuffix(b",") + b"}"


def parquet_with_checksum(data: bytes) -> bytes:
    """Add a checksum at the end of a Parquet footer, where the format allows a signature and readers skip it."""
    length = int.from_bytes(data[-_PARQUET_END_BYTES:-4], "little") + len(_PARQUET_TAG) + _DIGITS
    return _join_with_checksum(data[:-_PARQUET_END_BYTES] + _PARQUET_TAG, length.to_bytes(4, "little") + data[-4:])


def has_own_checksum(chunks: Iterable[bytes]) -> bool:
    """Return whether a JSON record or a Parquet file matches its embedded checksum."""
    hasher, tail, tail_bytes = hashlib.sha256(), b"", _DIGITS + _PARQUET_END_BYTES
    for chunk in chunks:
        tail += chunk
        hasher.update(memoryview(tail)[:-tail_bytes])
        tail = tail[-tail_bytes:]
    end = len(_JSON_END) if tail.endswith(_JSON_END) else _PARQUET_END_BYTES
    hasher.update(tail[: -_DIGITS - end] + tail[-end:])
    return tail[-_DIGITS - end : -end] == hasher.hexdigest().encode()


def _join_with_checksum(before: bytes, after: bytes) -> bytes:
    return before + hashlib.sha256(before + after).hexdigest().encode() + after


def checksum_of(path: Path) -> Checksum:
    """Return a file's SHA-256 and size."""
    with path.open("rb") as file:
        return Checksum(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size_bytes=path.stat().st_size)


def checksums_in(folder: Path) -> dict[str, Checksum]:
    """Return the checksum of every file below a folder, by its relative path."""
    return {
        path.relative_to(folder).as_posix(): checksum_of(path) for path in sorted(folder.rglob("*")) if path.is_file()
    }
