"""Reads one commit of a repository. Each file is downloaded when it is first needed."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import override

from egodata_assets.core import progress
from egodata_assets.core.errors import StorageError
from egodata_assets.core.hub.address import HubAddress
from egodata_assets.core.hub.client import HubFile, Repository, asking, list_files, look_up
from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.core.lake.lake import Lake
from egodata_assets.core.lake.store import CHUNK_BYTES, Entry, Source
from egodata_assets.core.models.hub import progress_bar
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.workdirs import locked

RELEASE_FOLDER = "release"  # of a repository that egodata published: the whole release, as it was approved


@dataclass(frozen=True)
class HubSource(Source):
    """The files at an address, and those at the top of its repository. Get one from `open_hub`.

    Its URLs name no commit, so that a dataset stays the same one from revision to revision.
    """

    repository: Repository
    path: str
    downloads: Path
    lake_folder: Path | None

    @property
    def files(self) -> dict[str, HubFile]:
        """Return what the Hub says of each file, by its path in the repository."""
        return _files_of(self.repository, self.path, self.downloads)

    @override
    def url(self, key: str = "") -> str:
        return str(HubAddress(self.repository.name, None, key))

    @override
    def entry(self, key: str) -> Entry | None:
        return Entry(key, file.size_bytes, file.blob, 0) if (file := self.files.get(key)) else None

    @override
    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        folder = prefix.rstrip("/") + "/" * bool(prefix)
        keys = (key for key in self.files if key.startswith(folder) and (hidden or "/." not in f"/{key}"))
        return sorted(filter(None, map(self.entry, keys)))

    @override
    def read(self, key: str) -> bytes | None:
        return self._fetch(key).read_bytes() if key in self.files else None

    @override
    def read_range(self, key: str, start: int, size: int) -> bytes:
        with self._fetch(key).open("rb") as file:
            file.seek(start)
            return file.read(size)

    @override
    def chunks(self, key: str) -> Iterator[bytes]:
        with self._fetch(key).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    @override
    def local_path(self, key: str, cache: Path) -> Path:
        return self._fetch(key)

    def discard(self, key: str) -> None:
        """Delete the downloaded copy of a file, if there is one."""
        (self.downloads / "checked" / key).unlink(missing_ok=True)

    def _fetch(self, key: str) -> Path:
        """Return a checked copy of a file. One that the lake already has is not downloaded again."""
        path, file = self.downloads / "checked" / key, self.files[key]
        if path.exists():
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        stored = self.lake_folder / Lake.original_key(file.sha256) if self.lake_folder and file.sha256 else None
        if stored and stored.is_file() and checksum_of(stored).sha256 == file.sha256:
            with suppress(FileExistsError):
                path.symlink_to(stored)
            return path
        with locked(self.downloads / "locks" / digest_of(key)[:2]):  # the workers of `check` may all want one file
            if not path.exists():
                self._download(key, file).replace(path)
        return path

    def _download(self, key: str, file: HubFile) -> Path:
        from huggingface_hub import hf_hub_download

        name, commit = self.repository.name, self.repository.commit
        with asking(HubAddress(name)), progress.task(f"Downloading {key}", file.size_bytes) as advance:
            # Into a folder of our own: a copy in the client's cache would outlive an erasure.
            draft = hf_hub_download(
                name,
                key,
                repo_type="dataset",
                revision=commit,
                local_dir=self.downloads / "drafts",
                tqdm_class=progress_bar(advance),
            )
        arrived = checksum_of(path := Path(draft))
        if arrived.size_bytes != file.size_bytes or file.sha256 not in (None, arrived.sha256):
            path.unlink()
            raise StorageError(f"{self.url(key)} arrived with other bytes than the Hub lists. Run the command again.")
        return path


def open_hub(address: HubAddress, scratch: Path | None = None, lake_location: str = "") -> HubSource:
    """Pin the commit that an address names. Downloads go into `scratch`, and are deleted with the source."""
    repository = look_up(address)
    downloads = Path(tempfile.mkdtemp(prefix="egodata-hub-", dir=scratch))
    lake_folder = Path(lake_location) if lake_location.startswith("/") else None
    source = HubSource(repository, address.path, downloads, lake_folder)
    weakref.finalize(source, shutil.rmtree, downloads, ignore_errors=True)
    return source


@lru_cache(maxsize=64)  # and not in the source, which is sent to a worker with each episode
def _files_of(repository: Repository, path: str, _downloads: Path) -> dict[str, HubFile]:
    name, commit = repository.name, repository.commit
    if not path:
        return list_files(name, commit)
    top, parent = list_files(name, commit, recursive=False), path.rpartition("/")[0]
    beside = list_files(name, commit, parent, recursive=False) if parent else top
    return top | ({path: beside[path]} if path in beside else list_files(name, commit, path))
