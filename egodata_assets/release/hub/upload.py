"""Uploads a release's files, and then puts them in place with one commit, so that nobody sees half of a version."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.hub.address import HubAddress
from egodata_assets.core.hub.client import HubFile, Repository, asking, list_files
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Checksum
from egodata_assets.release.hub.layout import ATTRIBUTES, CARD, places_of
from egodata_assets.release.versions import Release, ReleaseName

_MAX_FILES = 25_000  # that the Hub takes in one commit
_BATCH_FILES, _BATCH_BYTES = 100, 200 * 10**6


@dataclass(frozen=True)
class Contents:
    """What a repository holds for one version."""

    lake: Lake
    folder: str  # the release's, in the lake
    files: dict[str, Checksum]  # by their paths in that folder
    card: bytes

    @classmethod
    def of(cls, lake: Lake, release: Release, card: str) -> "Contents":
        """Return a sealed version's files. Raise if they are too many for one commit."""
        assert release.seal
        contents = cls(lake, release.record.folder, release.record.files | release.seal.files, card.encode())
        if (count := len(contents.paths)) > _MAX_FILES:
            raise EgodataError(
                f"{release.name} has {count:,} files, and the Hub takes {_MAX_FILES:,} at once. Build a version "
                "without the formats that have a file for each episode, or publish to a bucket."
            )
        return contents

    @property
    def paths(self) -> dict[str, str | None]:
        """Return the release's file for each path in the repository, or None for the card."""
        return {CARD: None, **{place: file for file in self.files for place in places_of(file)}}

    def are_in(self, tree: Mapping[str, HubFile]) -> bool:
        """Return whether a commit has just these files, by the hashes that the Hub lists. Its card may be any."""
        paths = {path: file for path, file in self.paths.items() if file}
        has_paths = tree.keys() - {ATTRIBUTES} == {CARD, *paths}
        return has_paths and all(self._is_same(file, tree[path]) for path, file in paths.items())

    def _is_same(self, file: str, listed: HubFile) -> bool:
        checksum = self.files[file]
        if listed.sha256 or listed.size_bytes != checksum.size_bytes:
            return listed.sha256 == checksum.sha256
        blob = b"blob %d\0" % checksum.size_bytes + (self.lake.store.read(f"{self.folder}/{file}") or b"")
        return listed.blob in (hashlib.sha1(blob, usedforsecurity=False).hexdigest(), hashlib.sha256(blob).hexdigest())


def title_of(name: ReleaseName) -> str:
    """Return the title of the commit that publishes a version."""
    return f"Publish {name} from egodata"


def commit(repository: Repository, contents: Contents, name: ReleaseName) -> str:
    """Replace the files of a repository's commit with these contents, and return the new commit.

    The Hub keeps large files from an interrupted upload, so they are not sent again. If someone else commits
    meanwhile, it refuses this commit.
    """
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    api, lake, address = HfApi(), contents.lake, HubAddress(repository.name)
    additions = [CommitOperationAdd(CARD, contents.card)]
    with progress.task("Publishing", sum(file.size_bytes for file in contents.files.values())) as advance:
        for batch in _batches(contents.files):
            keys = {file: f"{contents.folder}/{file}" for file in batch}
            added = {file: [CommitOperationAdd(at, lake.fetch(keys[file])) for at in places_of(file)] for file in batch}
            with asking(address, writes=True):
                for turn in (0, 1):  # a file's second place comes after its first, so that its bytes are sent once
                    ready = [addition for places in added.values() for addition in places[turn : turn + 1]]
                    api.preupload_lfs_files(repository.name, ready, repo_type="dataset")
            for file, places in added.items():
                if not any(addition.path_or_fileobj for addition in places):  # small files go with the commit
                    lake.store.uncache(keys[file], lake.scratch)
                additions += places
                advance(contents.files[file].size_bytes)
    outdated = list_files(repository.name, repository.commit).keys() - {*contents.paths, ATTRIBUTES}
    deletions = [CommitOperationDelete(path, is_folder=False) for path in sorted(outdated)]
    with asking(address, writes=True):
        made = api.create_commit(
            repository.name,
            [*deletions, *additions],
            commit_message=title_of(name),
            repo_type="dataset",
            parent_commit=repository.commit,
        )
    return made.oid


def _batches(files: Mapping[str, Checksum]) -> Iterator[list[str]]:
    batch, size_bytes = list[str](), 0
    for file in sorted(files):
        batch.append(file)
        size_bytes += files[file].size_bytes
        if len(batch) == _BATCH_FILES or size_bytes >= _BATCH_BYTES:
            yield batch
            batch, size_bytes = [], 0
    if batch:
        yield batch
