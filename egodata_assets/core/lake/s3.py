"""A store under an S3 prefix. `If-None-Match: *` is its create-if-absent."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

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
from egodata_assets.core.lake.store import CHUNK_BYTES, Entry, S3ClientFactory, Version
from egodata_assets.core.records.base import digest_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef

PART_BYTES = 32 * 2**20
MAX_PARTS = 10_000
MOST_BREAKS = 4  # of one download, with nothing gained between them


def _new_mark() -> dict[str, str]:
    """Metadata by which a writer knows its own object."""
    return {"egodata-write": uuid.uuid4().hex}


class S3Store:
    def __init__(self, location: str, client: S3ClientFactory | None = None) -> None:
        self.bucket, _, prefix = location.removeprefix("s3://").partition("/")
        if not self.bucket:
            raise UsageError(f"{location} names no bucket. Write s3://bucket/prefix.")
        self.prefix = prefix.rstrip("/") + "/" if prefix.strip("/") else ""
        self._make_client = client

    @cached_property
    def client(self) -> "S3Client":
        if self._make_client:
            client: S3Client = self._make_client()
            return client
        return boto3.client("s3", config=Config(retries={"mode": "standard", "max_attempts": 4}))

    def url(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}".rstrip("/")

    def entry(self, key: str) -> Entry | None:
        with self._explained(key, expected=("404", "NoSuchKey")):
            head = self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)
            if head.get("ContentType") in ("application/x-directory", "httpd/unix-directory"):
                return None
            return Entry(key, head["ContentLength"], head["ETag"], head["LastModified"].timestamp())
        return None

    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        folder = self.prefix + (prefix.rstrip("/") + "/" if prefix else "")
        with self._explained(prefix):
            entries = [
                Entry(item["Key"][len(self.prefix) :], item["Size"], item["ETag"], item["LastModified"].timestamp())
                for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=folder)
                for item in page.get("Contents", ())
                if not item["Key"].endswith("/") and (hidden or "/." not in "/" + item["Key"][len(folder) :])
            ]
        return sorted(entries, key=lambda entry: entry.key)

    def folders(self, prefix: str) -> Sequence[str]:
        folder, lister = f"{self.prefix}{prefix}/", self.client.get_paginator("list_objects_v2")
        with self._explained(prefix):
            pages = lister.paginate(Bucket=self.bucket, Prefix=folder, Delimiter="/")
            return sorted(each["Prefix"][len(folder) : -1] for page in pages for each in page.get("CommonPrefixes", ()))

    def read(self, key: str) -> bytes | None:
        with self._explained(key, expected=("NoSuchKey",)):
            return b"".join(self._download(key))
        return None

    def read_range(self, key: str, start: int, size: int) -> bytes:
        with self._explained(key):
            span = f"bytes={start}-{start + size - 1}"
            return self.client.get_object(Bucket=self.bucket, Key=self.prefix + key, Range=span)["Body"].read()

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._explained(key):
            yield from self._download(key)

    def local_path(self, key: str, cache: Path) -> Path:
        path = self._cached(key, cache)
        if not path.exists():
            draft = cache / uuid.uuid4().hex
            with draft.open("wb") as file:
                file.writelines(self.chunks(key))
            draft.rename(path)
        return path

    def uncache(self, key: str, cache: Path) -> None:
        self._cached(key, cache).unlink(missing_ok=True)

    def create(self, key: str, data: bytes, scratch: Path) -> bool:
        name, mark = self.prefix + key, _new_mark()
        put = partial(self.client.put_object, Bucket=self.bucket, Key=name, Body=data, Metadata=mark, IfNoneMatch="*")
        return self._if_absent(key, mark, put)

    def create_from(self, key: str, file: Path, cache: Path) -> bool:
        small = file.stat().st_size <= PART_BYTES
        created = self.create(key, file.read_bytes(), cache) if small else self._create_in_parts(key, file)
        if created:
            file.rename(self._cached(key, cache))
        else:
            file.unlink()
        return created

    def create_folder(self, prefix: str, folder: Path, cache: Path) -> None:
        # Deepest first, so that a release's checksum list never stands beside an unfinished export.
        for file in sorted((path for path in folder.rglob("*") if path.is_file()), key=lambda path: -len(path.parts)):
            self.create_from(f"{prefix}/{file.relative_to(folder).as_posix()}", file, cache)

    def delete(self, key: str) -> None:
        with self._explained(key):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + key)

    def purge(self, key: str) -> None:
        with self._explained(key):
            for version, _ in self._versions(key):
                self.purge_version(version)
            uploads = self.client.list_multipart_uploads(Bucket=self.bucket, Prefix=self.prefix + key)
            for upload in (each for each in uploads.get("Uploads", ()) if self._is_under(each["Key"], key)):
                self.client.abort_multipart_upload(Bucket=self.bucket, Key=upload["Key"], UploadId=upload["UploadId"])
        if self.list(key) or ((left := self.entry(key)) and left.size_bytes):  # some servers answer for a folder too
            raise StorageError(
                f"{self.url(key)} is still there. Check the bucket's locks and the erasure role's policy."
            )

    def rewrite(self, key: str, data: bytes, scratch: Path) -> None:
        with self._explained(key):
            self.client.put_object(Bucket=self.bucket, Key=self.prefix + key, Body=data)
        for version in self.earlier(key):
            self.purge_version(version)

    def earlier(self, key: str) -> Sequence[Version]:
        """Marks of deletion come last, so that removing these in turn never brings an object back."""
        with self._explained(key):
            hidden = [each for each, is_latest in self._versions(key) if not is_latest or each.size_bytes is None]
        return sorted(hidden, key=lambda version: version.size_bytes is None)

    def chunks_of(self, version: Version) -> Iterator[bytes]:
        with self._explained(version.key):
            yield from self._download(version.key, VersionId=version.id)

    def purge_version(self, version: Version) -> None:
        with self._explained(version.key, expected=("NoSuchVersion", "NoSuchKey")):
            self.client.delete_object(Bucket=self.bucket, Key=self.prefix + version.key, VersionId=version.id)

    def _versions(self, key: str) -> Sequence[tuple[Version, bool]]:
        """Each with whether it is the latest. A bucket without versioning gives one of each object, called `null`."""
        pages = self.client.get_paginator("list_object_versions").paginate(Bucket=self.bucket, Prefix=self.prefix + key)
        return [
            (
                Version(each["Key"][len(self.prefix) :], each["VersionId"], cast("Any", each).get("Size")),
                each["IsLatest"],
            )
            for page in pages
            for group in (page.get("Versions", []), page.get("DeleteMarkers", []))
            for each in group
            if self._is_under(each["Key"], key)
        ]

    def _is_under(self, name: str, key: str) -> bool:
        return f"{name}/".startswith(f"{self.prefix}{key}/")

    def _cached(self, key: str, cache: Path) -> Path:
        return cache / digest_of(self.url(key))

    def _create_in_parts(self, key: str, path: Path) -> bool:
        bucket, name = self.bucket, self.prefix + key
        part_bytes = max(PART_BYTES, path.stat().st_size // MAX_PARTS + 1)
        created, mark = False, _new_mark()
        with self._explained(key), path.open("rb") as file:
            upload = self.client.create_multipart_upload(Bucket=bucket, Key=name, Metadata=mark)["UploadId"]
            try:
                parts: list[CompletedPartTypeDef] = []
                while data := file.read(part_bytes):
                    number = len(parts) + 1
                    sent = self.client.upload_part(
                        Bucket=bucket, Key=name, UploadId=upload, PartNumber=number, Body=data
                    )
                    parts.append({"PartNumber": number, "ETag": sent["ETag"]})
                created = self._if_absent(
                    key,
                    mark,
                    lambda: self.client.complete_multipart_upload(
                        Bucket=bucket, Key=name, UploadId=upload, MultipartUpload={"Parts": parts}, IfNoneMatch="*"
                    ),
                )
            finally:
                if not created:
                    with self._explained(key, expected=("NoSuchUpload",)):
                        self.client.abort_multipart_upload(Bucket=bucket, Key=name, UploadId=upload)
        return created

    def _if_absent(self, key: str, mark: Mapping[str, str], write: Callable[[], object]) -> bool:
        with self._explained(key, expected=("PreconditionFailed",)):
            for tried, pause_s in enumerate((0.1, 0.5, 2, None)):
                try:
                    write()
                    return True
                except ClientError as error:
                    code = error.response["Error"].get("Code")
                    # If the answer to a first try was lost, the second is refused because of our own write.
                    is_repeated = tried or error.response.get("ResponseMetadata", {}).get("RetryAttempts")
                    if is_repeated and code in ("PreconditionFailed", "NoSuchUpload") and self._has_mark(key, mark):
                        return True
                    # S3 answers so while another writer of the key is in flight.
                    if pause_s is None or code != "ConditionalRequestConflict":
                        raise
                    time.sleep(pause_s)
        return False

    def _has_mark(self, key: str, mark: Mapping[str, str]) -> bool:
        found = self.client.head_object(Bucket=self.bucket, Key=self.prefix + key)["Metadata"]
        return {name.lower(): value for name, value in found.items()} == mark

    def _download(self, key: str, **version: Any) -> Iterator[bytes]:
        """botocore repeats a request that fails, but not a body that breaks off. This goes on from where it broke."""
        get = partial(self.client.get_object, Bucket=self.bucket, Key=self.prefix + key, **version)
        answer, done, breaks = get(), 0, 0
        while True:
            try:
                for chunk in answer["Body"].iter_chunks(CHUNK_BYTES):
                    done, breaks = done + len(chunk), 0
                    yield chunk
                return
            except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):
                if (breaks := breaks + 1) == MOST_BREAKS:
                    raise
                answer = get(Range=f"bytes={done}-", IfMatch=answer["ETag"])

    @contextmanager
    def _explained(self, key: str, expected: tuple[str, ...] = ()) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError, Boto3Error, ValueError) as error:  # the last, for a malformed endpoint
            if not (isinstance(error, ClientError) and error.response["Error"].get("Code") in expected):
                raise StorageError(
                    f"{self.url(key)}: {str(error).rstrip('.')}. Check the bucket's name and the AWS_* variables, "
                    "then run the command again."
                ) from error
