"""What an erasure takes out of the inbox: uploads taken or not, label files, and a bucket's earlier versions."""

import hashlib
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody, inbox
from egodata_assets.capture.ingest.archives import is_archive
from egodata_assets.capture.ingest.discover import CAPTURE_MANIFESTS, Arrival, as_text, is_clutter, search
from egodata_assets.capture.ingest.intake import peek
from egodata_assets.capture.ingest.listing import folders_above
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.catalog import name_of_video
from egodata_assets.core.documents import encoding_of
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.lake.store import Version
from egodata_assets.core.mentions import Mentions, is_ordinary, words_of
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.labels import LabelBatch, Source
from egodata_assets.core.records.manifest import Manifest, person_key
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.maintenance.erasure.archives import ArchiveEdit, UnzippedInbox, earlier_archive
from egodata_assets.maintenance.erasure.label_edits import LabelEdit, source_digest
from egodata_assets.maintenance.erasure.label_files import Owners, without_theirs
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.sources import labels


@dataclass(frozen=True)
class Uploads:
    lake: Lake
    revisions: Mapping[str, Sequence[Revision]]  # of every capture
    captures: Collection[str]
    traces: Traces
    contributor: str | None
    originals: Mapping[str, int]  # this and the next have sizes by SHA-256, of files that no other capture holds
    recordings: Mapping[str, int]

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The files and folders that go whole, but for those in zips."""
        return tuple(key for key in self._going if not self._inbox.archive_of(key))

    @cached_property
    def archive_edits(self) -> tuple[ArchiveEdit, ...]:
        edits = []
        for key in (key for key in self._inbox.archives if {*self.keys}.isdisjoint(_with_folders(key))):
            inside, entry = f"{key}/", self.lake.store.entry(key)
            without = tuple(each.removeprefix(inside) for each in self._going if each.startswith(inside))
            new_key = self._renamed(key)
            replaced = {
                edit.key.removeprefix(inside): (self.traces.renamed(edit.key.removeprefix(inside)), edit.remaining)
                for edit in self._label_edits
                if edit.key.startswith(inside)
            }
            if entry and (without or replaced or new_key != key):
                new_key = f"{new_key[: -len('.zip')]}-{digest_of(entry.version)[:8]}.zip"
                edits.append(
                    ArchiveEdit(key=key, version=entry.version, new_key=new_key, without=without, replaced=replaced)
                )
        return tuple(edits)

    @property
    def label_edits(self) -> tuple[LabelEdit, ...]:
        return tuple(edit for edit in self._label_edits if not self._inbox.archive_of(edit.key))

    def _renamed(self, key: str) -> str:
        return f"{inbox.INBOX}/{self.traces.renamed(key.removeprefix(f'{inbox.INBOX}/'))}"

    @cached_property
    def _going(self) -> tuple[str, ...]:
        emptied = (key for key, (_, remaining) in self._sieved.items() if remaining is None)
        unread = (entry.key for entry in self._loose if entry.key not in self._sieved)
        named = (key for key in unread if self._is_named(key) or (key.startswith(inbox.LABELS) and self._hinted(key)))
        return tuple(sorted({*self._uploaded, *emptied, *named}))

    @cached_property
    def _label_edits(self) -> tuple[LabelEdit, ...]:
        edits = []
        for entry in self._loose:
            data, remaining = self._sieved.get(entry.key, (b"", None))
            new_key = self._renamed(entry.key)
            if remaining is not None and (remaining, new_key) != (data, entry.key):
                receipt = self.lake.store.entry(label_inbox.receipt_of(entry))
                edit = LabelEdit(
                    key=entry.key,
                    new_key=new_key,
                    sha256=sha256_of([data]),
                    remaining=b64encode(remaining).decode(),
                    was_taken=bool(receipt and not receipt.size_bytes),
                )
                edits.append(edit)
        return tuple(edits)

    @cached_property
    def earlier(self) -> tuple[Version, ...]:
        """Their versions that no listing shows, under keys that stay."""
        theirs = {version for version, owner in self._versions.items() if owner}
        in_use = {*self._inbox.archives, *(entry.key for entry in self._entries)}
        in_use |= {each.key for each in self._versions if each.size_bytes is not None and each not in theirs}
        named = {each.key for each in self._versions if self._is_named(each.key)}
        emptied = ({each.key for each in theirs} | named) - in_use
        going = set(self.keys)
        return tuple(
            version
            for version in self._versions
            if (version in theirs or version.key in emptied) and going.isdisjoint(_with_folders(version.key))
        )

    @cached_property
    def spared(self) -> tuple[Version, ...]:
        """Other people's earlier versions under keys that go, unless the key itself names the erased."""
        going = set(self.keys)
        return tuple(
            version
            for version, owner in self._versions.items()
            if owner is False and not going.isdisjoint(_with_folders(version.key))
            if not self.traces.personal.is_in(version.key)
        )

    def names(self) -> set[str]:
        """Return what the uploads that go were called, taken or not, where nothing that stays is called the same."""
        going, kept = set(self._going), {name for revision in self._kept for name in revision.files}
        keys = {*going, *(entry.key for entry in self._entries if not going.isdisjoint(_with_folders(entry.key)))}
        paths = [PurePosixPath(as_text(key)).relative_to(inbox.INBOX) for key in keys]
        names = {name for path in paths if not is_ordinary(path.stem) for name in (str(path), path.name)}
        return names - kept - {place.removeprefix(f"{inbox.INBOX}/") for place in self._kept_places}

    def waiting_recordings(self) -> Iterator[str]:
        """The hash of the main recording of each upload that was never taken."""
        for arrival in self._waiting:
            files = (entry for name, entry in arrival.files.items() if name not in arrival.manifests)
            largest = max(files, key=lambda entry: entry.size_bytes, default=None)
            if largest and largest.size_bytes and (sha256 := self._sha256(largest)) not in self._kept_hashes:
                yield sha256

    # Uploads

    @cached_property
    def _inbox(self) -> UnzippedInbox:
        return UnzippedInbox(self.lake.store)

    @cached_property
    def _entries(self) -> list[Entry]:
        return self._inbox.list()

    @cached_property
    def _arrivals(self) -> list[Arrival]:
        return search(self._inbox, self._entries, root=inbox.INBOX).arrivals

    @cached_property
    def _erased(self) -> list[Revision]:
        return [revision for capture in self.captures for revision in self.revisions[capture]]

    @cached_property
    def _kept(self) -> list[Revision]:
        return [each for capture, own in self.revisions.items() if capture not in self.captures for each in own]

    @cached_property
    def _kept_hashes(self) -> set[str]:
        return {checksum.sha256 for revision in self._kept for checksum in revision.files.values()}

    @cached_property
    def _their_hashes(self) -> set[str]:
        return {checksum.sha256 for revision in self._erased for checksum in revision.files.values()}

    @cached_property
    def _their_places(self) -> set[str]:
        return self._places(self._erased)

    @cached_property
    def _kept_places(self) -> set[str]:
        return self._places(self._kept)

    @cached_property
    def _uploaded(self) -> set[str]:
        """Where they were uploaded, and any other copy of their recordings. Someone else may since have used a path."""
        keys, sizes = set[str](), set(self.recordings.values())
        for place in self._their_places:
            hashes = {entry.key: self._sha256(entry) for entry in self._inside(place)}
            unknown = [key for key, sha256 in hashes.items() if sha256 not in self._their_hashes]
            is_all_theirs = all(is_clutter(key) or "/." in key for key in unknown)  # such as a GoPro's small copy
            if place not in self._kept_places and is_all_theirs:
                keys |= {place, *hashes}
            else:
                # Beside a stranger's files, a read-me or a calibration may be the stranger's too.
                doomed = self.originals if is_all_theirs else self.recordings
                keys |= {key for key, sha256 in hashes.items() if sha256 in doomed or self._has_their_name(key, sha256)}
        for arrival in self._waiting:
            if as_text(arrival.key) in self._kept_places:  # it was put over another's, whose files stay
                keys |= {e.key for e in self._inside(arrival.key) if self._sha256(e) not in self._kept_hashes}
            elif any(arrival.key in folders_above(other.key) for other in self._arrivals):
                keys |= {entry.key for entry in arrival.files.values()}
            else:
                keys.add(arrival.key)
        copies = (entry for entry in self._entries if entry.size_bytes in sizes)
        return keys | {entry.key for entry in copies if self._sha256(entry) in self.recordings}

    def _has_their_name(self, key: str, sha256: str) -> bool:
        return sha256 in self.originals and self.traces.named.is_in(key.rpartition("/")[2])

    @cached_property
    def _waiting(self) -> list[Arrival]:
        """Folders whose manifest is theirs, by what it says or because it is the very one that was taken there."""
        waiting = []
        for arrival in (arrival for arrival in self._arrivals if arrival.manifests):
            manifests = [self._inbox.read(arrival.files[name].key) or b"" for name in arrival.manifests]
            hashes = {sha256_of([data]) for data in manifests}
            if hashes <= self._kept_hashes and as_text(arrival.key) in self._kept_places:
                continue
            manifest = peek(arrival).manifest
            is_a_revision = not arrival.part and as_text(arrival.key) in self._their_places - self._kept_places
            is_unchanged = hashes <= self._their_hashes and (manifest.contributor or manifest.id)
            if self._is_their_manifest(manifest, b"\n".join(manifests)) or (is_a_revision and is_unchanged):
                waiting.append(arrival)
        return waiting

    def _is_their_manifest(self, manifest: Manifest, data: bytes) -> bool:
        """One that cannot be read goes by its text. Another person may have asked for the same id."""
        person = person_key(manifest.contributor or "")
        if self.contributor and person == person_key(self.contributor):
            return True
        if manifest.id in self.captures:
            return not person or person in self._their_people
        return not person and manifest.id not in self.revisions and self._name.is_in(data.decode(errors="replace"))

    @cached_property
    def _their_people(self) -> set[str]:
        return {person_key(custody.load(self.lake, capture).manifest.contributor or "") for capture in self.captures}

    @cached_property
    def _name(self) -> Mentions:
        """Finds the contributor's name, unless someone who stays spells theirs alike."""
        is_shared = words_of(self.contributor or "") in map(words_of, self.traces.spared)
        return Mentions([self.contributor] if self.contributor and not is_shared else [], self.traces.spared)

    def _is_named(self, key: str) -> bool:
        """A name that is also a word, as in `mark_the_wall.mp4`, counts only as a whole folder's or file's."""
        path = PurePosixPath(as_text(key).removeprefix(f"{inbox.INBOX}/"))
        if is_ordinary(name := self.contributor or "") and words_of(name) not in map(
            words_of, (*path.parts, path.stem)
        ):
            return False
        return self._name.is_in(str(path))

    @cached_property
    def _loose(self) -> list[Entry]:
        """Files that no manifest claims, that no capture was made from, and that do not go with an upload."""
        claimed = {arrival.key for arrival in self._arrivals if arrival.manifests} | self._uploaded
        return [
            entry
            for entry in self._entries
            if claimed.isdisjoint(_with_folders(entry.key))
            if self._kept_places.isdisjoint(_with_folders(as_text(entry.key)))
        ]

    def _places(self, revisions: Sequence[Revision]) -> set[str]:
        root = as_text(self.lake.store.url())
        sources = (each.source.removesuffix(f"#{each.part.name}") if each.part else each.source for each in revisions)
        return {each.removeprefix(f"{root}/") for each in sources if each.startswith(f"{root}/{inbox.INBOX}/")}

    def _inside(self, place: str) -> list[Entry]:
        return [entry for entry in self._entries if f"{as_text(entry.key)}/".startswith(f"{as_text(place)}/")]

    def _sha256(self, entry: Entry) -> str:
        return sha256_of(self._inbox.chunks(entry.key))

    # Label files

    @cached_property
    def _owners(self) -> Owners:
        kept: dict[str, Collection[str]] = {
            capture: {name for revision in own for name in revision.files.keys() - {*revision.manifests}}
            for capture, own in self.revisions.items()
            if capture not in self.captures
        }
        ids, videos = set(self.traces.ids), set(self.traces.videos)
        waiting = {arrival.key for arrival in self._waiting}
        for arrival in self._arrivals:  # labels may arrive before their capture is taken
            recordings = arrival.files.keys() - {*arrival.manifests}
            if arrival.key in waiting:
                ids |= {peek(arrival).manifest.id or ""} - {"", *kept}
                videos |= set(map(name_of_video, recordings))
            elif arrival.key not in self._uploaded and not self._is_named(arrival.key):
                kept[f"/{arrival.key}"] = recordings
        traces = Traces.model_validate(self.traces.model_dump() | {"ids": sorted(ids), "videos": sorted(videos)})
        return Owners(traces, kept, self._name)

    @cached_property
    def _imports(self) -> dict[str, set[bool]]:
        """By a label file's digest, whether each capture that took labels from it is erased."""
        imports: dict[str, set[bool]] = {}
        for capture in self.revisions:
            sources: list[Source | None] = [b.source for b in self.lake.history(ledger.labels(capture), LabelBatch)]
            for source in filter(None, sources):
                imports.setdefault(source.digest, set()).add(capture in self.captures)
        return imports

    @cached_property
    def _sieved(self) -> dict[str, tuple[bytes, bytes | None]]:
        """Each label file, with what stays of it."""
        store = self._inbox
        files = (entry.key for entry in self._loose if _may_hold_labels(entry.key, store.chunks(entry.key)))
        return {key: (data := store.read(key) or b"", self._remaining(key, data)) for key in files}

    def _hinted(self, key: str) -> bool | None:
        """Whether a label file's name, or its folder's, says that it is theirs."""
        name = as_text(key).removeprefix(f"{inbox.INBOX}/")
        answers = (self._owners.of_name(hint) for hint in (*label_inbox.hints_in(name), name))
        return next((answer for answer in answers if answer is not None), None)

    def _remaining(self, key: str, data: bytes) -> bytes | None:
        is_theirs = self._hinted(key)
        if len(takers := self._imports.get(source_digest(hashlib.sha256(data).hexdigest()), set())) == 1:
            is_theirs = next(iter(takers))
        return without_theirs(as_text(key), data, self._owners, is_theirs)

    # Earlier versions

    @cached_property
    def _earlier(self) -> dict[str, list[Version]]:
        """By key, the newest first."""
        versions: dict[str, list[Version]] = {}
        for version in self.lake.store.earlier(inbox.INBOX):
            versions.setdefault(version.key, []).append(version)
        return versions

    @cached_property
    def _versions(self) -> dict[Version, bool | None]:
        """Each with whether it is theirs. None is for a mark of deletion."""
        versions = (version for own in self._earlier.values() for version in own)
        return {version: None if version.size_bytes is None else self._is_theirs(version) for version in versions}

    @cached_property
    def _manifests(self) -> dict[str, list[tuple[Manifest, bool]]]:
        """By folder, each manifest that it has had and whether that is theirs, the newest first."""
        store, folders = self.lake.store, dict[str, list[tuple[Manifest, bool]]]()
        above = {folder for key in self._earlier for folder in folders_above(key)}
        keys = {*self._earlier, *(entry.key for entry in self._entries if entry.key.rpartition("/")[0] in above)}
        for key in filter(_may_be_a_manifest, sorted(keys)):
            folder, _, name = key.rpartition("/")
            earlier = (b"".join(store.chunks_of(each)) for each in self._earlier.get(key, ()) if each.size_bytes)
            for data in filter(None, (store.read(key), *earlier)):
                manifest = read_manifests({name: data}).manifest
                is_theirs = self._is_their_manifest(manifest, data) or sha256_of([data]) in self.originals
                folders.setdefault(folder, []).append((manifest, is_theirs))
        return folders

    def _is_theirs(self, version: Version) -> bool:
        store, key = self.lake.store, version.key
        if is_archive(key) and self._has_their_take(version):
            return True
        folder = next((each for each in folders_above(key) if each in self._manifests and each != inbox.INBOX), None)
        has_their_manifest = any(is_theirs for _, is_theirs in self._manifests.get(folder or "", ()))
        is_at_their_place = has_their_manifest or not self._their_places.isdisjoint(_with_folders(as_text(key)))
        if is_at_their_place or self._is_named(key) or version.size_bytes in self._recording_sizes:
            sha256 = sha256_of(store.chunks_of(version))
            if sha256 in self.originals or sha256 in self._kept_hashes:
                return sha256 in self.originals
        if folder:
            return self._came_with_their_manifest(version, folder)
        if self._is_named(key):
            return True
        if not _may_hold_labels(key, store.chunks_of(version)):
            return False
        return self._remaining(key, data := b"".join(store.chunks_of(version))) != data

    @cached_property
    def _recording_sizes(self) -> set[int]:
        return set(self.recordings.values())

    def _has_their_take(self, version: Version) -> bool:
        """Say so of an earlier zip, which then goes whole: its uploader has replaced it."""
        with suppress(BadDataError), earlier_archive(self.lake, version) as archive:
            sized = (entry.key for entry in archive.list() if entry.size_bytes in self._recording_sizes)
            named = (entry.key for entry in archive.list() if _may_be_a_manifest(entry.key))
            manifests = ((key.rpartition("/")[2], archive.read(key) or b"") for key in named)
            return any(sha256_of(archive.chunks(key)) in self.recordings for key in sized) or any(
                self._is_their_manifest(read_manifests({name: data}).manifest, data) for name, data in manifests
            )
        return False

    def _came_with_their_manifest(self, version: Version, folder: str) -> bool:
        """Of a file that was never taken. Where nothing tells whose it was, it goes: its uploader has replaced it."""
        name = as_text(version.key.removeprefix(f"{folder}/"))
        listing = [is_theirs for manifest, is_theirs in self._manifests[folder] if name in manifest.listed_paths]
        owners = listing or [is_theirs for _, is_theirs in self._manifests[folder]]
        uploads: list[Version | None] = [None] if self.lake.store.entry(version.key) else []
        uploads += [each for each in self._earlier[version.key] if each.size_bytes is not None]
        return owners[uploads.index(version)] if len(owners) == len(uploads) else any(owners)


def _with_folders(key: str) -> list[str]:
    return [key, *folders_above(key)]


def _may_be_a_manifest(key: str) -> bool:
    name = key.rpartition("/")[2].lower()
    return name in CAPTURE_MANIFESTS or (name.endswith(".json") and "session" in name)


def _may_hold_labels(key: str, chunks: Iterator[bytes]) -> bool:
    """Also one that an import refuses, or whose upload was never finished."""
    is_where_labels_go = key.startswith(inbox.LABELS)
    if not (is_where_labels_go or any(suffix in key.lower() for suffix in labels.SUFFIXES)):
        return False
    head = next(chunks, b"")
    if "\0" in head.decode(encoding_of(head), "ignore") and not head.startswith(b"PK"):
        return False
    return is_where_labels_go or key.count("/") == 1 or labels.holds_labels(key, head)
