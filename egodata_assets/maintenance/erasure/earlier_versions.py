"""Works out which of a bucket's earlier versions of inbox files an erasure purges, and which it spares."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.ingest.archives import is_archive
from egodata_assets.capture.ingest.discover import CAPTURE_MANIFESTS, as_text
from egodata_assets.capture.ingest.listing import folders_above
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.lake.store import Version
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.maintenance.erasure.archives import earlier_archive
from egodata_assets.maintenance.erasure.uploads import InboxErasure, may_hold_labels, with_folders


@dataclass(frozen=True)
class EarlierVersions:
    """The overwritten and deleted uploads that a versioned bucket still keeps, divided by owner."""

    uploads: InboxErasure

    @cached_property
    def erased(self) -> tuple[Version, ...]:
        """Return the bucket's earlier versions to purge under keys that are kept."""
        erased = {version for version, is_erased in self._is_erased_by_version.items() if is_erased}
        in_use = {*self.uploads.unzipped.archives, *(entry.key for entry in self.uploads.entries)}
        in_use |= {
            version.key
            for version in self._is_erased_by_version
            if version.size_bytes is not None and version not in erased
        }
        named = {version.key for version in self._is_erased_by_version if self.uploads.names_contributor(version.key)}
        emptied = ({version.key for version in erased} | named) - in_use
        deleted = set(self.uploads.keys)
        return tuple(
            version
            for version in self._is_erased_by_version
            if (version in erased or version.key in emptied) and deleted.isdisjoint(with_folders(version.key))
        )

    @cached_property
    def spared(self) -> tuple[Version, ...]:
        """Return other people's earlier versions under deleted keys, unless the key itself has an erased name."""
        deleted = set(self.uploads.keys)
        return tuple(
            version
            for version, is_erased in self._is_erased_by_version.items()
            if is_erased is False and not deleted.isdisjoint(with_folders(version.key))
            if not self.uploads.traces.personal.is_in(version.key)
        )

    @cached_property
    def _versions_by_key(self) -> dict[str, list[Version]]:
        """Return the inbox's earlier versions by key, newest first."""
        versions: dict[str, list[Version]] = {}
        for version in self.uploads.lake.store.earlier(inbox.INBOX):
            versions.setdefault(version.key, []).append(version)
        return versions

    @cached_property
    def _is_erased_by_version(self) -> dict[Version, bool | None]:
        """Map each earlier version to whether it is erased, or to None for a delete marker."""
        versions = (version for history in self._versions_by_key.values() for version in history)
        if self._versions_by_key:  # first, or each thread would work these out for itself
            _ = self._manifests_by_folder, self.uploads.owners, self.uploads.imports
        return self.uploads.lake.map_by(
            lambda version: None if version.size_bytes is None else self._is_erased_version(version), versions
        )

    @cached_property
    def _manifests_by_folder(self) -> dict[str, list[tuple[Manifest, bool]]]:
        """Return each manifest that a folder has had, newest first, with whether it is erased."""
        store, folders = self.uploads.lake.store, dict[str, list[tuple[Manifest, bool]]]()
        above = {folder for key in self._versions_by_key for folder in folders_above(key)}
        keys = {
            *self._versions_by_key,
            *(entry.key for entry in self.uploads.entries if entry.key.rpartition("/")[0] in above),
        }

        def contents(key: str) -> list[bytes | None]:
            earlier = (
                b"".join(store.chunks_of(version))
                for version in self._versions_by_key.get(key, ())
                if version.size_bytes
            )
            return [store.read(key), *earlier]

        plain = (key for key in sorted(keys) if _may_be_a_manifest(key))
        for key, versions in self.uploads.lake.map_by(contents, plain).items():
            folder, _, name = key.rpartition("/")
            for data in filter(None, versions):
                manifest = read_manifests({name: data}).manifest
                is_erased = (
                    self.uploads.is_erased_manifest(manifest, data) or sha256_of([data]) in self.uploads.originals
                )
                folders.setdefault(folder, []).append((manifest, is_erased))
        return folders

    def _is_erased_version(self, version: Version) -> bool:
        store, key = self.uploads.lake.store, version.key
        if is_archive(key) and self._holds_erased_take(version):
            return True
        folder = next(
            (parent for parent in folders_above(key) if parent in self._manifests_by_folder and parent != inbox.INBOX),
            None,
        )
        has_erased_manifest = any(is_erased for _, is_erased in self._manifests_by_folder.get(folder or "", ()))
        is_in_erased_upload = has_erased_manifest or not self.uploads.erased_upload_keys.isdisjoint(
            with_folders(as_text(key))
        )
        if is_in_erased_upload or self.uploads.names_contributor(key) or version.size_bytes in self._recording_sizes:
            sha256 = sha256_of(store.chunks_of(version))
            if sha256 in self.uploads.originals or sha256 in self.uploads.kept_hashes:
                return sha256 in self.uploads.originals
        if folder:
            return self._came_with_erased_manifest(version, folder)
        if self.uploads.names_contributor(key):
            return True
        if not may_hold_labels(key, store.chunks_of(version)):
            return False
        return self.uploads.remaining_labels(key, data := b"".join(store.chunks_of(version))) != data

    @cached_property
    def _recording_sizes(self) -> set[int]:
        return set(self.uploads.recordings.values())

    def _holds_erased_take(self, version: Version) -> bool:
        """Return whether an earlier zip holds an erased take. It is then purged whole, since it has been replaced."""
        with suppress(BadDataError), earlier_archive(self.uploads.lake, version) as archive:
            sized = (entry.key for entry in archive.list() if entry.size_bytes in self._recording_sizes)
            named = (entry.key for entry in archive.list() if _may_be_a_manifest(entry.key))
            manifests = ((key.rpartition("/")[2], archive.read(key) or b"") for key in named)
            return any(sha256_of(archive.chunks(key)) in self.uploads.recordings for key in sized) or any(
                self.uploads.is_erased_manifest(read_manifests({name: data}).manifest, data) for name, data in manifests
            )
        return False

    def _came_with_erased_manifest(self, version: Version, folder: str) -> bool:
        """Attribute a file that was never ingested. If its owner is unclear it is purged, as it was replaced."""
        name = as_text(version.key.removeprefix(f"{folder}/"))
        listing = [
            is_erased for manifest, is_erased in self._manifests_by_folder[folder] if name in manifest.listed_paths
        ]
        owners = listing or [is_erased for _, is_erased in self._manifests_by_folder[folder]]
        uploads: list[Version | None] = [None] if self.uploads.lake.store.entry(version.key) else []
        uploads += [upload for upload in self._versions_by_key[version.key] if upload.size_bytes is not None]
        return owners[uploads.index(version)] if len(owners) == len(uploads) else any(owners)


def _may_be_a_manifest(key: str) -> bool:
    name = key.rpartition("/")[2].lower()
    return name in CAPTURE_MANIFESTS or (name.endswith(".json") and "session" in name)
