"""A store under an S3 prefix. `If-None-Match: *` is its create-if-absent."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, override

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    ReadTimeoutError,
    ResponseStreamingError,
)

from egodata_assets.core.errors import StorageError, UsageError
from egodata_assets.core.lake.ranges import Answer, Start, list_in_ranges, parse_contents
from egodata_assets.core.lake.s3_folders import FOLDER_TYPES, HADOOP_SUFFIX, files_among, is_folder_marker
from egodata_assets.core.lake.store import CHUNK_BYTES, Entry, Page, S3ClientFactory, Store, Version, unsuitable_server
from egodata_assets.core.records.base import digest_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef, ListObjectsV2OutputTypeDef

PART_BYTES = 32 * 2**20
MAX_PARTS = 10_000
_UPLOADS_AT_ONCE = 8  # each holds a part in memory
COPY_PART_BYTES = 4 * 2**30  # S3 copies at most 5 GB in one request
_MAX_KEYS = 1000  # in one answer
_MAX_COPY_BYTES = 2**30  # in one request
MOST_BREAKS = 4  # interruptions of one download, with no progress between them
_PAUSES_S = (0.1, 0.5, 2)  # before a write that met a conflict is tried again
_WRITE_MARK = "egodata-write"


def _new_mark() -> dict[str, str]:
    """Return unique metadata, by which a writer recognizes its own object."""
    return {_WRITE_MARK: uuid.uuid4().hex}


def _status_and_code(error: ClientError) -> tuple[int | None, str | None]:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode"), error.response["Error"].get("Code")


class S3Store(Store):
    """A store whose keys are objects under a bucket's prefix."""

    def __init__(self, location: str, client: S3ClientFactory | None = None) -> None:
        self.bucket, _, prefix = location.removeprefix("s3://").partition("/")
        if not self.bucket:
            raise UsageError(f"{location} names no bucket. Write s3://bucket/prefix.")
        self.prefix = prefix.rstrip("/") + "/" if prefix.strip("/") else ""
        self._make_client = client

    @cached_property
    def client(self) -> "S3Client":
        """Return the S3 client, created on first use."""
        config = Config(retries={"mode": "standard", "max_attempts": 4})
        client: S3Client = self._make_client() if self._make_client else boto3.client("s3", config=config)
        client.meta.events.register("before-parse.s3.ListObjectsV2", parse_contents, unique_id="egodata-listing")
        return client

    @override
    def url(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}".rstrip("/")

    @override
    def entry(self, key: str) -> Entry | None:
        """Return the file at `key`, or at the store's own address if that is empty. A folder's marker is no file."""
        name = self.prefix + key if key else self.prefix.removesuffix("/")
        if not name or name.endswith("/"):
            return None
        with self._as_storage_error(key, expected=("404", "NoSuchKey")):
            head = self.client.head_object(Bucket=self.bucket, Key=name)
            size_bytes, is_ours = head["ContentLength"], _WRITE_MARK in map(str.lower, head.get("Metadata", {}))
            if head.get("ContentType", "").startswith(FOLDER_TYPES) or is_folder_marker(name, size_bytes):
                return None
            if not (size_bytes or is_ours) and self._has_objects_below(name):
                return None
            return Entry(key, size_bytes, head["ETag"], head["LastModified"].timestamp())
        return None

    @override
    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        folder = self.prefix + (prefix.rstrip("/") + "/" if prefix else "")
        with self._as_storage_error(prefix):
            entries = sorted(list_in_ranges(partial(self._entries_after, folder)))
        return [*files_among(entries, self.prefix, folder, hidden)]

    @override
    def page(self, prefix: str, after: str, limit: int) -> Page:
        folder, entries, has_more = f"{self.prefix}{prefix}/", list[Entry](), True
        start: dict[str, Any] = {"StartAfter": self.prefix + after} if after else {}
        with self._as_storage_error(prefix):
            while has_more and len(entries) < limit:
                most = min(limit - len(entries), _MAX_KEYS)
                answer = self.client.list_objects_v2(Bucket=self.bucket, Prefix=folder, MaxKeys=most, **start)
                entries += self._entries_in(answer)
                has_more, start = answer["IsTruncated"], {"ContinuationToken": answer.get("NextContinuationToken")}
            last = entries[-1].key if has_more else None
            files = set(files_among(sorted(entries), self.prefix, folder, hidden=False))
            # An empty object may be the marker of a folder whose files are on the next page.
            unsure = [entry for entry in files if last and not entry.size_bytes and last.startswith(entry.key)]
            files -= {entry for entry in unsure if self._has_objects_below(self.prefix + entry.key)}
        return Page([entry for entry in entries if entry in files], last)

    def _entries_after(self, folder: str, start: Start) -> Answer[Entry]:
        answer = self._list(folder, start)
        inside = len(folder) - len(self.prefix)
        return {entry.key[inside:]: entry for entry in self._entries_in(answer)}, answer.get("NextContinuationToken")

    def _folders_after(self, folder: str, start: Start) -> Answer[str]:
        answer = self._list(folder, start, Delimiter="/")
        names = (item["Prefix"][len(folder) : -1] for item in answer.get("CommonPrefixes", ()))
        return {name: name for name in names}, answer.get("NextContinuationToken")

    def _list(self, folder: str, start: Start, **options: Any) -> "ListObjectsV2OutputTypeDef":
        options["MaxKeys"] = _MAX_KEYS
        if start.token:
            options["ContinuationToken"] = start.token
        elif start.after:
            options |= {"StartAfter": folder + start.after, "MaxKeys": 1}
        return self.client.list_objects_v2(Bucket=self.bucket, Prefix=folder, **options)

    def _entries_in(self, page: "ListObjectsV2OutputTypeDef") -> Iterator[Entry]:
        for item in page.get("Contents", ()):
            yield Entry(item["Key"][len(self.prefix) :], item["Size"], item["ETag"], item["LastModified"].timestamp())

    @override
    def folders(self, prefix: str) -> Sequence[str]:
        with self._as_storage_error(prefix):
            return sorted(list_in_ranges(partial(self._folders_after, f"{self.prefix}{prefix}/")))

    @override
    def read(self, key: str) -> bytes | None:
        with self._as_storage_error(key, expected=("NoSuchKey",)):
            return b"".join(self._download(key))
        return None

    @override
    def read_range(self, key: str, start: int, size: int) -> bytes:
        with self._as_storage_error(key):
            span = f"bytes={start}-{start + size - 1}"
            return self.client.get_object(Bucket=self.bucket, Key=self.prefix + key, Range=span)["Body"].read()

    @override
    def chunks(self, key: str) -> Iterator[bytes]:
        with self._as_storage_error(key):
            yield from self._download(key)

    @override
    def local_path(self, key: str, cache: Path) -> Path:
        path = self._cached(key, cache)
        if not path.exists():
            draft = cache / uuid.uuid4().hex
            with draft.open("wb") as file:
                file.writelines(self.chunks(key))
            draft.rename(path)
        return path

    @override
    def uncache(self, key: str, cache: Path) -> None:
        self._cached(key, cache).unlink(missing_ok=True)

    @override
    def create(self, key: str, data: bytes, scratch: Path) -> bool:
        name, mark = self.prefix + key, _new_mark()
        put = partial(self.client.put_object, Bucket=self.bucket, Key=name, Body=data, Metadata=mark, IfNoneMatch="*")
        return self._if_absent(key, mark, put)

    @override
    def create_from(self, key: str, file: Path, cache: Path) -> bool:
        small = file.stat().st_size <= PART_BYTES
        created = self.create(key, file.read_bytes(), cache) if small else self._create_in_parts(key, file)
        if created:
            file.rename(self._cached(key, cache))
        else:
            file.unlink()
        return created

    @override
    def create_folder(self, prefix: str, folder: Path, cache: Path) -> None:
        files = {
            f"{prefix}/{path.relative_to(folder).as_posix()}": path for path in folder.rglob("*") if path.is_file()
        }
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as threads:
            list(threads.map(lambda key: self.create_from(key, files[key], cache), files))

    @override
    def copy(self, source: str, key: str, size_bytes: int) -> None:
        mark, origin = _new_mark(), cast("Any", {"Bucket": self.bucket, "Key": self.prefix + source})

        def send(upload: dict[str, Any]) -> Iterator[str]:
            for number, start in enumerate(range(0, size_bytes, COPY_PART_BYTES), 1):
                span = f"bytes={start}-{min(start + COPY_PART_BYTES, size_bytes) - 1}"
                sent = self.client.upload_part_copy(
                    **upload, PartNumber=number, CopySource=origin, CopySourceRange=span
                )
                yield sent["CopyPartResult"]["ETag"]

        target: dict[str, Any] = {"Bucket": self.bucket, "Key": self.prefix + key, "Metadata": mark, "IfNoneMatch": "*"}
        whole = partial(self.client.copy_object, **target, CopySource=origin, MetadataDirective="REPLACE")
        in_parts = partial(self._upload_in_parts, key, send, mark)
        self._if_absent(key, mark, whole if size_bytes <= COPY_PART_BYTES else in_parts)

    @override
    def delete(self, key: str) -> None:
        with self._as_storage_error(key):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    @override
    def move(self, entry: Entry, key: str) -> bool:
        name = self.prefix + entry.key
        source: Any = {"Bucket": self.bucket, "Key": name}
        with self._as_storage_error(entry.key, expected=("404", "NoSuchKey", "412", "PreconditionFailed")):
            target = self.prefix + key
            if entry.size_bytes > _MAX_COPY_BYTES:
                self.client.copy(source, self.bucket, target, {"CopySourceIfMatch": entry.version})
            else:
                self.client.copy_object(
                    CopySource=source, Bucket=self.bucket, Key=target, CopySourceIfMatch=entry.version
                )
            # Look again, since some servers ignore the condition of a deletion.
            if self.client.head_object(Bucket=self.bucket, Key=name)["ETag"] == entry.version:
                self.client.delete_object(Bucket=self.bucket, Key=name, IfMatch=entry.version)
                return True
        return False

    @override
    def purge(self, key: str) -> None:
        with self._as_storage_error(key):
            for version, _ in self._versions(key):
                self.purge_version(version)
            uploads = self.client.list_multipart_uploads(Bucket=self.bucket, Prefix=self.prefix + key)
            for upload in (upload for upload in uploads.get("Uploads", ()) if self._is_under(upload["Key"], key)):
                self.client.abort_multipart_upload(Bucket=self.bucket, Key=upload["Key"], UploadId=upload["UploadId"])
        if self.list(key) or ((left := self.entry(key)) and left.size_bytes):  # some servers answer for a folder too
            raise StorageError(
                f"{self.url(key)} is still there. Check the bucket's locks and the erasure role's policy."
            )

    @override
    def rewrite(self, key: str, data: bytes, scratch: Path) -> None:
        with self._as_storage_error(key):
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data)
        for version in self.earlier(key):
            self.purge_version(version)

    @override
    def earlier(self, key: str) -> Sequence[Version]:
        """Return the earlier versions, with delete markers last so that purging in order never revives an object."""
        with self._as_storage_error(key):
            hidden = [
                version for version, is_latest in self._versions(key) if not is_latest or version.size_bytes is None
            ]
        return sorted(hidden, key=lambda version: version.size_bytes is None)

    @override
    def chunks_of(self, version: Version) -> Iterator[bytes]:
        with self._as_storage_error(version.key):
            yield from self._download(version.key, VersionId=version.id)

    @override
    def purge_version(self, version: Version) -> None:
        with self._as_storage_error(version.key, expected=("NoSuchVersion", "NoSuchKey")):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + version.key, VersionId=version.id)

    def _versions(self, key: str) -> Sequence[tuple[Version, bool]]:
        """Return each version, with whether it is the latest. An unversioned bucket gives one, with the id `null`."""
        pages = self.client.get_paginator("list_object_versions").paginate(Bucket=self.bucket, Prefix=self.prefix + key)
        return [
            (
                Version(item["Key"][len(self.prefix) :], item["VersionId"], cast("Any", item).get("Size")),
                item["IsLatest"],
            )
            for page in pages
            for group in (page.get("Versions", []), page.get("DeleteMarkers", []))
            for item in group
            if self._is_under(item["Key"], key)
        ]

    def _is_under(self, name: str, key: str) -> bool:
        return f"{name.removesuffix(HADOOP_SUFFIX)}/".startswith(f"{self.prefix}{key}/")

    def _cached(self, key: str, cache: Path) -> Path:
        return cache / digest_of(self.url(key))

    def _has_objects_below(self, name: str) -> bool:
        return bool(self.client.list_objects_v2(Bucket=self.bucket, Prefix=f"{name}/", MaxKeys=1).get("Contents"))

    def _create_in_parts(self, key: str, path: Path) -> bool:
        """Look first, since some servers ignore the condition on a multipart upload. No record is written this way."""
        mark, part_bytes = _new_mark(), max(PART_BYTES, path.stat().st_size // MAX_PARTS + 1)

        def send(upload: dict[str, Any]) -> Iterator[str]:
            with path.open("rb") as file:
                for number, data in enumerate(iter(partial(file.read, part_bytes), b""), 1):
                    yield self.client.upload_part(**upload, PartNumber=number, Body=data)["ETag"]

        return not self.entry(key) and self._if_absent(key, mark, partial(self._upload_in_parts, key, send, mark))

    def _upload_in_parts(
        self, key: str, send: Callable[[dict[str, Any]], Iterator[str]], mark: Mapping[str, str]
    ) -> None:
        """Each call is a new upload, because S3 cannot complete one that has met a conflict. `send` yields ETags."""
        upload: dict[str, Any] = {"Bucket": self.bucket, "Key": self.prefix + key}
        upload["UploadId"] = self.client.create_multipart_upload(**upload, Metadata=mark)["UploadId"]
        try:
            parts: list[CompletedPartTypeDef] = [
                {"PartNumber": number, "ETag": etag} for number, etag in enumerate(send(upload), 1)
            ]
            self.client.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}, IfNoneMatch="*")
        except BaseException:
            with suppress(ClientError, BotoCoreError):  # it may be gone already, and the first error says more
                self.client.abort_multipart_upload(**upload)
            raise

    def _if_absent(self, key: str, mark: Mapping[str, str], write: Callable[[], object]) -> bool:
        with self._as_storage_error(key):
            for retries, pause_s in enumerate((*_PAUSES_S, None)):
                try:
                    write()
                    return True
                except ClientError as error:
                    status, code = _status_and_code(error)
                    if code == "NotImplemented":
                        raise unsuitable_server(self.url(), "does not implement") from error
                    exists = status == 412 or code == "PreconditionFailed"
                    # S3 answers 409 while another write of the key is in flight, and then forgets a multipart upload.
                    is_conflict = status == 409 or code in ("ConditionalRequestConflict", "NoSuchUpload")
                    # If the answer to a first try was lost, the second is refused because of our own write.
                    is_repeated = retries or error.response.get("ResponseMetadata", {}).get("RetryAttempts")
                    if is_repeated and (exists or is_conflict) and self._has_mark(key, mark):
                        return True
                    if exists:
                        break
                    if pause_s is None or not is_conflict:
                        raise
                    time.sleep(pause_s)
        return False

    def _has_mark(self, key: str, mark: Mapping[str, str]) -> bool:
        with self._as_storage_error(key, expected=("404", "NoSuchKey")):
            metadata = self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)["Metadata"]
            return {name.lower(): value for name, value in metadata.items()} == mark
        return False

    def _download(self, key: str, **version: Any) -> Iterator[bytes]:
        """Yield an object's chunks, resuming an interrupted body. botocore retries only failed requests."""
        get = partial(self.client.get_object, Bucket=self.bucket, Key=self.prefix + key, **version)
        response, offset, breaks = get(), 0, 0
        while True:
            try:
                for chunk in response["Body"].iter_chunks(CHUNK_BYTES):
                    offset, breaks = offset + len(chunk), 0
                    yield chunk
                return
            except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):
                if (breaks := breaks + 1) == MOST_BREAKS:
                    raise
                response = get(Range=f"bytes={offset}-", IfMatch=response["ETag"])

    @contextmanager
    def _as_storage_error(self, key: str, expected: tuple[str, ...] = ()) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError, Boto3Error, ValueError) as error:  # the last, for a malformed endpoint
            status, code = _status_and_code(error) if isinstance(error, ClientError) else (None, None)
            if code in expected:
                return
            is_full = status == 507 or code in ("QuotaExceeded", "XMinioAdminBucketQuotaExceeded")
            advice = "Make room in the bucket" if is_full else "Check the bucket's name and the AWS_* variables"
            raise StorageError(
                f"{self.url(key)}: {str(error).rstrip('.')}. {advice}, then run the command again."
            ) from error
