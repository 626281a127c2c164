"""Works out what an erasure removes from the inbox: uploads, zips and label files."""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody, inbox
from egodata_assets.capture.ingest.discover import Arrival, as_text, is_clutter, search
from egodata_assets.capture.ingest.intake import peek_manifest
from egodata_assets.capture.ingest.listing import folders_above
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.catalog import normalised_video_name
from egodata_assets.core.documents import encoding_of
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.mentions import Mentions, is_ordinary, words_of
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.labels import LabelBatch, Source
from egodata_assets.core.records.manifest import Manifest, person_key
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.maintenance.erasure.archives import ArchiveEdit, UnzippedInbox
from egodata_assets.maintenance.erasure.label_edits import LabelEdit, source_digest
from egodata_assets.maintenance.erasure.label_files import RowOwners, without_erased_rows
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.sources import labels


@dataclass(frozen=True)
class InboxErasure:
    """The part of an erasure's scope that is in the inbox, whether or not it was ever ingested."""

    lake: Lake
    revisions: Mapping[str, Sequence[Revision]]  # of every capture
    captures: Collection[str]
    traces: Traces
    contributor: str | None
    originals: Mapping[str, int]  # like `recordings`: sizes by SHA-256, of files that no other capture holds
    recordings: Mapping[str, int]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Return the files and whole folders to delete, except those inside zips."""
        return tuple(key for key in self._deleted_keys if not self.unzipped.archive_of(key))

    @cached_property
    def archive_edits(self) -> tuple[ArchiveEdit, ...]:
        """Return a rewrite for each zip that is kept, but has erased files in it or an erased name."""
        edits = []
        for key in (key for key in self.unzipped.archives if {*self.keys}.isdisjoint(with_folders(key))):
            prefix, entry = f"{key}/", self.lake.store.entry(key)
            without = tuple(key.removeprefix(prefix) for key in self._deleted_keys if key.startswith(prefix))
            new_key = self._scrubbed_key(key)
            replaced = {
                edit.key.removeprefix(prefix): (self.traces.scrub_path(edit.key.removeprefix(prefix)), edit.remaining)
                for edit in self._label_edits
                if edit.key.startswith(prefix)
            }
            if entry and (without or replaced or new_key != key):
                new_key = f"{new_key[: -len('.zip')]}-{digest_of(entry.version)[:8]}.zip"
                edits.append(
                    ArchiveEdit(key=key, version=entry.version, new_key=new_key, without=without, replaced=replaced)
                )
        return tuple(edits)

    @property
    def label_edits(self) -> tuple[LabelEdit, ...]:
        """Return a rewrite for each label file outside zips that keeps some rows, and changes."""
        return tuple(edit for edit in self._label_edits if not self.unzipped.archive_of(edit.key))

    def _scrubbed_key(self, key: str) -> str:
        return f"{inbox.INBOX}/{self.traces.scrub_path(key.removeprefix(f'{inbox.INBOX}/'))}"

    @cached_property
    def _deleted_keys(self) -> tuple[str, ...]:
        emptied = (key for key, (_, remaining) in self._filtered_label_files.items() if remaining is None)
        unfiltered = (entry.key for entry in self._loose_files if entry.key not in self._filtered_label_files)
        named = (
            key
            for key in unfiltered
            if self.names_contributor(key) or (key.startswith(inbox.LABELS) and self._is_erased_by_name(key))
        )
        return tuple(sorted({*self._upload_keys_to_delete, *emptied, *named}))

    @cached_property
    def _label_edits(self) -> tuple[LabelEdit, ...]:
        edits = []
        for entry in self._loose_files:
            data, remaining = self._filtered_label_files.get(entry.key, (b"", None))
            new_key = self._scrubbed_key(entry.key)
            if remaining is not None and (remaining, new_key) != (data, entry.key):
                receipt = self.lake.store.entry(inbox.label_receipt(entry))
                edit = LabelEdit(
                    key=entry.key,
                    new_key=new_key,
                    sha256=sha256_of([data]),
                    remaining=b64encode(remaining).decode(),
                    was_taken=bool(receipt and not receipt.size_bytes),
                )
                edits.append(edit)
        return tuple(edits)

    def names(self) -> set[str]:
        """Return the names of the deleted uploads, except those that a kept upload has too."""
        deleted, kept = set(self._deleted_keys), {name for revision in self._kept_revisions for name in revision.files}
        keys = {*deleted, *(entry.key for entry in self.entries if not deleted.isdisjoint(with_folders(entry.key)))}
        paths = [PurePosixPath(as_text(key)).relative_to(inbox.INBOX) for key in keys]
        names = {name for path in paths if not is_ordinary(path.stem) for name in (str(path), path.name)}
        return names - kept - {upload_key.removeprefix(f"{inbox.INBOX}/") for upload_key in self._kept_upload_keys}

    def waiting_recordings(self) -> Iterator[str]:
        """Yield the SHA-256 of the largest file of each erased upload that is waiting in the inbox."""
        for arrival in self._erased_arrivals:
            files = (entry for name, entry in arrival.files.items() if name not in arrival.manifests)
            largest = max(files, key=lambda entry: entry.size_bytes, default=None)
            if largest and largest.size_bytes and (sha256 := self._sha256(largest)) not in self.kept_hashes:
                yield sha256

    # Uploads

    @cached_property
    def unzipped(self) -> UnzippedInbox:
        """Return the inbox, with its zips seen as folders."""
        return UnzippedInbox(self.lake)

    @cached_property
    def entries(self) -> list[Entry]:
        """Return every file in the inbox, including those inside zips."""
        return self.unzipped.list()

    def _map_files[T](self, function: Callable[[str], T], keys: Iterable[str]) -> dict[str, T]:
        """Return a function's result for each file. Those in zips are read in turn, since a zip has one position."""
        keys = list(keys)
        in_zips = {key: function(key) for key in keys if self.unzipped.archive_of(key)}
        return self.lake.map_by(function, (key for key in keys if key not in in_zips)) | in_zips

    @cached_property
    def _arrivals(self) -> list[Arrival]:
        def map_files(function: Callable[[Entry], bool], entries: list[Entry]) -> list[bool]:
            by_key = {entry.key: entry for entry in entries}
            answers = self._map_files(lambda key: function(by_key[key]), by_key)
            return [answers[entry.key] for entry in entries]

        return search(self.unzipped, self.entries, root=inbox.INBOX, map_files=map_files).arrivals

    @cached_property
    def _erased_revisions(self) -> list[Revision]:
        return [revision for capture in self.captures for revision in self.revisions[capture]]

    @cached_property
    def _kept_revisions(self) -> list[Revision]:
        return [
            revision
            for capture, history in self.revisions.items()
            if capture not in self.captures
            for revision in history
        ]

    @cached_property
    def kept_hashes(self) -> set[str]:
        """Return the SHA-256 of every file that a kept capture holds."""
        return {checksum.sha256 for revision in self._kept_revisions for checksum in revision.files.values()}

    @cached_property
    def _erased_hashes(self) -> set[str]:
        return {checksum.sha256 for revision in self._erased_revisions for checksum in revision.files.values()}

    @cached_property
    def erased_upload_keys(self) -> set[str]:
        """Return the inbox keys from which the erased captures were ingested."""
        return self._upload_keys(self._erased_revisions)

    @cached_property
    def _kept_upload_keys(self) -> set[str]:
        return self._upload_keys(self._kept_revisions)

    @cached_property
    def _upload_keys_to_delete(self) -> set[str]:
        """Return the erased captures' uploads, and copies of their recordings. Someone else may have reused a path."""
        keys, sizes = set[str](), set(self.recordings.values())
        for upload_key in self.erased_upload_keys:
            hashes = {entry.key: self._sha256(entry) for entry in self._entries_under(upload_key)}
            unknown = [key for key, sha256 in hashes.items() if sha256 not in self._erased_hashes]
            is_all_erased = all(is_clutter(key) or "/." in key for key in unknown)  # such as a GoPro's small copy
            if upload_key not in self._kept_upload_keys and is_all_erased:
                keys |= {upload_key, *hashes}
            else:
                # Beside someone else's files, a README or a calibration may be that person's too.
                erasable = self.originals if is_all_erased else self.recordings
                keys |= {
                    key for key, sha256 in hashes.items() if sha256 in erasable or self._has_erased_name(key, sha256)
                }
        for arrival in self._erased_arrivals:
            if as_text(arrival.key) in self._kept_upload_keys:  # uploaded over someone else's upload, whose files stay
                keys |= {
                    entry.key
                    for entry in self._entries_under(arrival.key)
                    if self._sha256(entry) not in self.kept_hashes
                }
            elif any(arrival.key in folders_above(other.key) for other in self._arrivals):
                keys |= {entry.key for entry in arrival.files.values()}
            else:
                keys.add(arrival.key)
        copies = (entry.key for entry in self.entries if entry.size_bytes in sizes)
        hashes = self._map_files(lambda key: sha256_of(self.unzipped.chunks(key)), copies)
        return keys | {key for key, sha256 in hashes.items() if sha256 in self.recordings}

    def _has_erased_name(self, key: str, sha256: str) -> bool:
        return sha256 in self.originals and self.traces.named.is_in(key.rpartition("/")[2])

    @cached_property
    def _erased_arrivals(self) -> list[Arrival]:
        """Return the uploads whose manifest is an erased one, by its contents or because it was ingested there."""
        waiting, arrivals = [], [arrival for arrival in self._arrivals if arrival.manifests]
        contents = self._map_files(self.unzipped.read, (a.files[name].key for a in arrivals for name in a.manifests))
        for arrival in arrivals:
            by_name = {name: contents[arrival.files[name].key] or b"" for name in arrival.manifests}
            manifests = list(by_name.values())
            hashes = {sha256_of([data]) for data in manifests}
            if hashes <= self.kept_hashes and as_text(arrival.key) in self._kept_upload_keys:
                continue
            manifest = read_manifests(by_name).manifest
            is_a_revision = (
                not arrival.part and as_text(arrival.key) in self.erased_upload_keys - self._kept_upload_keys
            )
            is_unchanged = hashes <= self._erased_hashes and (manifest.contributor or manifest.id)
            if self.is_erased_manifest(manifest, b"\n".join(manifests)) or (is_a_revision and is_unchanged):
                waiting.append(arrival)
        return waiting

    def is_erased_manifest(self, manifest: Manifest, data: bytes) -> bool:
        """Return whether a manifest belongs to an erased person or capture.

        One that cannot be parsed is judged by its text. A matching id does not count if it names another contributor.
        """
        person = person_key(manifest.contributor or "")
        if self.contributor and person == person_key(self.contributor):
            return True
        if manifest.id in self.captures:
            return not person or person in self._erased_contributors
        return (
            not person
            and manifest.id not in self.revisions
            and self._contributor_name.is_in(data.decode(errors="replace"))
        )

    @cached_property
    def _erased_contributors(self) -> set[str]:
        return {person_key(custody.load(self.lake, capture).manifest.contributor or "") for capture in self.captures}

    @cached_property
    def _contributor_name(self) -> Mentions:
        """Return a matcher for the contributor's name, or an empty one if a kept person spells theirs alike."""
        is_shared = words_of(self.contributor or "") in map(words_of, self.traces.spared)
        return Mentions([self.contributor] if self.contributor and not is_shared else [], self.traces.spared)

    def names_contributor(self, key: str) -> bool:
        """Return whether a key has the contributor's name in it.

        A name that is also a word, as in `mark_the_wall.mp4`, counts only as a whole folder or file name.
        """
        path = PurePosixPath(as_text(key).removeprefix(f"{inbox.INBOX}/"))
        if is_ordinary(name := self.contributor or "") and words_of(name) not in map(
            words_of, (*path.parts, path.stem)
        ):
            return False
        return self._contributor_name.is_in(str(path))

    @cached_property
    def _loose_files(self) -> list[Entry]:
        """Return the files that belong to no manifest, no capture and no erased upload."""
        claimed = {arrival.key for arrival in self._arrivals if arrival.manifests} | self._upload_keys_to_delete
        return [
            entry
            for entry in self.entries
            if claimed.isdisjoint(with_folders(entry.key))
            if self._kept_upload_keys.isdisjoint(with_folders(as_text(entry.key)))
        ]

    def _upload_keys(self, revisions: Sequence[Revision]) -> set[str]:
        root = as_text(self.lake.store.url())
        sources = (
            revision.source.removesuffix(f"#{revision.part.name}") if revision.part else revision.source
            for revision in revisions
        )
        return {source.removeprefix(f"{root}/") for source in sources if source.startswith(f"{root}/{inbox.INBOX}/")}

    def _entries_under(self, upload_key: str) -> list[Entry]:
        return [entry for entry in self.entries if f"{as_text(entry.key)}/".startswith(f"{as_text(upload_key)}/")]

    def _sha256(self, entry: Entry) -> str:
        return sha256_of(self.unzipped.chunks(entry.key))

    # Label files

    @cached_property
    def owners(self) -> RowOwners:
        """Return whose the rows of a label file are."""
        kept: dict[str, Collection[str]] = {
            capture: {name for revision in history for name in revision.files.keys() - {*revision.manifests}}
            for capture, history in self.revisions.items()
            if capture not in self.captures
        }
        ids, videos = set(self.traces.ids), set(self.traces.videos)
        waiting = {arrival.key for arrival in self._erased_arrivals}
        for arrival in self._arrivals:  # labels may arrive before their capture is ingested
            recordings = arrival.files.keys() - {*arrival.manifests}
            if arrival.key in waiting:
                ids |= {peek_manifest(arrival).manifest.id or ""} - {"", *kept}
                videos |= set(map(normalised_video_name, recordings))
            elif arrival.key not in self._upload_keys_to_delete and not self.names_contributor(arrival.key):
                kept[f"/{arrival.key}"] = recordings
        traces = Traces.model_validate(self.traces.model_dump() | {"ids": sorted(ids), "videos": sorted(videos)})
        return RowOwners(traces, kept, self._contributor_name)

    @cached_property
    def imports(self) -> dict[str, set[bool]]:
        """Map each label file's digest to whether the captures that imported it are erased."""
        imports: dict[str, set[bool]] = {}

        def sources_of(capture: str) -> list[Source | None]:
            return [batch.source for batch in self.lake.history(ledger.labels(capture), LabelBatch)]

        for capture, sources in self.lake.map_by(sources_of, self.revisions).items():
            for source in filter(None, sources):
                imports.setdefault(source.digest, set()).add(capture in self.captures)
        return imports

    @cached_property
    def _filtered_label_files(self) -> dict[str, tuple[bytes, bytes | None]]:
        """Return each label file's contents, and what remains of them."""
        store = self.unzipped

        def labels_in(key: str) -> bytes | None:
            return (store.read(key) or b"") if may_hold_labels(key, store.chunks(key)) else None

        files = self._map_files(labels_in, (entry.key for entry in self._loose_files))
        return {key: (data, self.remaining_labels(key, data)) for key, data in files.items() if data is not None}

    def _is_erased_by_name(self, key: str) -> bool | None:
        """Return whether a label file's path points to an erased capture, or None if it points to none."""
        name = as_text(key).removeprefix(f"{inbox.INBOX}/")
        answers = (self.owners.of_name(hint) for hint in (*label_inbox.hints_in(name), name))
        return next((answer for answer in answers if answer is not None), None)

    def remaining_labels(self, key: str, data: bytes) -> bytes | None:
        """Return a label file without the erased rows, or None if nothing remains."""
        is_erased = self._is_erased_by_name(key)
        if len(importers := self.imports.get(source_digest(hashlib.sha256(data).hexdigest()), set())) == 1:
            is_erased = next(iter(importers))
        return without_erased_rows(as_text(key), data, self.owners, is_erased)


def with_folders(key: str) -> list[str]:
    """Return a key, and the keys of all the folders above it."""
    return [key, *folders_above(key)]


def may_hold_labels(key: str, chunks: Iterator[bytes]) -> bool:
    """Return whether a file may have labels, even if an import would refuse it or its upload is unfinished."""
    is_in_labels_folder = key.startswith(inbox.LABELS)
    if not (is_in_labels_folder or any(suffix in key.lower() for suffix in labels.suffixes())):
        return False
    head = next(chunks, b"")
    if "\0" in head.decode(encoding_of(head), "ignore") and not head.startswith(b"PK"):
        return False
    return is_in_labels_folder or key.count("/") == 1 or labels.holds_labels(key, head)
