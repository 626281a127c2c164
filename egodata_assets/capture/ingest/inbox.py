"""Scans the lake's inbox and ingests the uploads that are complete.

Uploads are compared with receipts, since a time cursor would miss some.
"""

import re
import time
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.custody import files_at, recordings_among
from egodata_assets.capture.ingest.discover import (
    Arrival,
    as_text,
    expand,
    holds_takes,
    is_clutter,
    search,
    why_passed_over,
)
from egodata_assets.capture.ingest.intake import Received, peek_manifest, receive
from egodata_assets.capture.ingest.listing import INBOX as INBOX
from egodata_assets.capture.ingest.listing import MANY_FILES, InboxListing, Known, folders_above
from egodata_assets.capture.ingest.manifests import CAPTURE_MANIFESTS, ResolvedManifest
from egodata_assets.capture.ingest.parts import folders_with_manifest, list_part, skim
from egodata_assets.capture.ingest.taken import Uploads, moved_folders, place_of
from egodata_assets.core.errors import BadDataError, ErasedError, some_of
from egodata_assets.core.lake import Entry, Lake, Store
from egodata_assets.core.media.containers import missing_bytes
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.sources import labels
from egodata_assets.sources.readers import reader_for

RECEIPTS, _REFUSED = "state/_inbox", ".erased"
LABELS, LABEL_RECEIPTS = f"{INBOX}/labels/", "state/_inbox_labels"
# An S3 object appears whole. A local file grows, so it must be unchanged for this long,
SETTLE_S = 3
# or for this long if its header says that more is to come.
STALLED_S = 60
_MAY_RESUME_S = 24 * 3600  # and then it stays in the inbox for this long, in case its writer goes on
_MAX_SINGLE_LOOKUPS = 500
_EPISODES_PER_TICK = 150  # each costs requests
_MOST_META_BYTES_PER_TICK = 2**18  # of a dataset's `meta` folder, which is read to list its episodes
_LARGE = "it is large, so runs take what is complete. `egodata status` says what is not"
_NO_EPISODES = "its episodes cannot be listed yet. `egodata inspect` says why"
_UNFINISHED_SUFFIXES = (".part", ".partial", ".tmp", ".crdownload", ".filepart", ".uploading")


@dataclass(frozen=True)
class InboxScan:
    """The inbox's uploads: ready, waiting, and label files."""

    ready: list[Arrival]
    waiting: dict[str, str]  # why, by name in the inbox
    labels: list[Entry]  # complete label files, imported or not
    large: Sequence[str] = ()  # the keys of uploads that a sensor leaves to a run, unopened
    settled: dict[str, Sequence[Entry]] = field(default_factory=dict, compare=False)  # taken in, with their files


def scan_inbox(lake: Lake, stalled_s: float = STALLED_S, *, remember: bool = False) -> InboxScan:
    """Scan the inbox. With `remember`, cache the ingested uploads so that later scans skip them."""
    return survey(lake, InboxListing.of(lake, INBOX), stalled_s, remember=remember)


def scan_part(lake: Lake, after: str) -> tuple[InboxScan, str | None]:
    """Scan the part of the inbox that follows the key `after`. Return the key to go on after, or None at the end."""
    part = list_part(lake, INBOX, after, LABELS)
    return survey(lake, part.listing, remember=True, large=part.large), part.last


def scan_newest(lake: Lake, after: str) -> tuple[InboxScan, str | None]:
    """Do as `scan_part` does with only the newest uploads of a far longer part."""
    keys, last = skim(lake, INBOX, after, LABELS)
    return survey(lake, listing_of(lake, keys, MANY_FILES), large=()), last


def listing_of(lake: Lake, keys: Iterable[str], most_files: int | None = None) -> InboxListing:
    """List just these uploads, or those of them that have at most `most_files`."""

    def files_under(key: str) -> list[Entry]:
        if most_files is None:
            return lake.store.list(key, hidden=False) or list(filter(None, [lake.store.entry(key)]))
        entries, has_more = lake.store.page(key, "", most_files)
        return [] if has_more else entries or list(filter(None, [lake.store.entry(key)]))

    listings = lake.map(files_under, keys := set(keys))
    entries = sorted({entry.key: entry for listing in listings for entry in listing}.values())
    above = {folder for key in keys for folder in folders_above(key)} - keys
    return InboxListing.among(lake, INBOX, entries, Known(), above, is_whole=False)


def _with_moved_files(lake: Lake, store: Uploads, entries: list[Entry], large: set[str] | None) -> list[Entry]:
    """Add the moved files of each upload that has new ones. With `large`, a large upload is added to that instead."""

    def whole(folder: str) -> list[Entry]:
        if large is None:
            return store.list(folder, hidden=False)
        new, old = (lake.store.page(place, "", MANY_FILES) for place in (folder, place_of(folder)))
        if new.last or old.last:
            large.add(folder)
        return store.merged(new.entries, old.entries)

    folders = set(moved_folders(lake, entries))
    if not (folders := folders - reused_folders(lake, folders, entries).keys()):
        return entries
    others = (entry for entry in entries if folders.isdisjoint(folders_above(entry.key)))
    return sorted([*others, *(entry for listing in lake.map(whole, folders) for entry in listing)])


def reused_folders(lake: Lake, folders: Collection[str], entries: Iterable[Entry]) -> dict[str, str]:
    """Return those of the folders whose manifest, among these files, has another id than the first upload there had.

    Each comes with that first capture. What was moved from the folder belongs to it, and may be another person's.
    """

    def other_capture(manifest: Entry) -> str | None:
        folder, _, name = manifest.key.rpartition("/")
        upload = Arrival(lake.store, folder, {name: manifest}, (name,))
        claim = lake.read(_claim_key(upload), IdentityClaim)
        return claim.capture if claim and peek_manifest(upload).manifest.id not in (None, claim.capture) else None

    paths = ((entry, *entry.key.rpartition("/")) for entry in entries) if folders else ()
    manifests = [entry for entry, folder, _, name in paths if folder in folders and name.lower() in CAPTURE_MANIFESTS]
    others = lake.map_by(other_capture, manifests)
    return {manifest.key.rpartition("/")[0]: capture for manifest, capture in others.items() if capture}


def _claim_key(upload: Arrival) -> str:
    """Return the key of the receipt that names the first capture to come from an upload's path."""
    return f"{RECEIPTS}/{digest_of(upload.source)}"


def _arrivals_in_a_tick(lake: Lake, store: Store, entries: list[Entry], large: set[str]) -> list[Arrival]:
    """Return the uploads with a manifest that a tick can afford, and add the others to `large`."""
    with_manifest, files, meta_bytes = folders_with_manifest(entries, INBOX), Counter[str](), Counter[str]()
    for entry in entries:
        files[next((folder for folder in folders_above(entry.key) if folder in with_manifest), "")] += 1
        meta_bytes[entry.key.partition("/meta/")[0]] += entry.size_bytes * ("/meta/" in entry.key)
    slow = {folder for folder, size_bytes in meta_bytes.items() if size_bytes > _MOST_META_BYTES_PER_TICK}
    large |= {folder for folder in with_manifest if folder in slow or files[folder] > MANY_FILES}
    unopened = large | {f"{folder}/meta" for folder in slow}
    arrivals = _with_manifests(lake, store, [e for e in entries if unopened.isdisjoint(folders_above(e.key))])
    episodes = 0
    for folder, count in Counter(arrival.key for arrival in arrivals if arrival.suffix).items():
        if (episodes := episodes + count) > _EPISODES_PER_TICK:
            large.add(folder)
    return [arrival for arrival in arrivals if large.isdisjoint((arrival.key, *folders_above(arrival.key)))]


def survey(
    lake: Lake,
    listing: InboxListing,
    stalled_s: float = STALLED_S,
    *,
    remember: bool = False,
    only: Collection[str] | None = None,
    large: Sequence[str] | None = None,
) -> InboxScan:
    """Find what is ready, what waits and what was taken in, among the uploads with the names or handles in `only`.

    A sensor gives `large`, the uploads that it has left out so far, and then no other large one is opened.
    """
    uploads, too_large = Uploads(lake.store), set(large or ())
    store = cast("Store", uploads)
    entries = _with_moved_files(lake, uploads, listing.open, None if large is None else too_large)
    entries = [entry for entry in entries if not is_clutter(entry.key)]
    unfinished = dict.fromkeys(entry.key for entry in entries if entry.key.lower().endswith(_UNFINISHED_SUFFIXES))
    entries = [entry for entry in entries if entry.key not in unfinished]
    arrivals = (
        _with_manifests(lake, store, entries) if large is None else _arrivals_in_a_tick(lake, store, entries, too_large)
    )
    folders = {arrival.key for arrival in arrivals} | too_large
    waiting = dict.fromkeys(unfinished, "it is still being written") | dict.fromkeys(too_large, _LARGE)
    manifest_folders = folders_with_manifest(entries, INBOX)
    loose = [entry for entry in entries if folders.isdisjoint(folders_above(entry.key))]
    at_top = {
        entry: Arrival(lake.store, entry.key, {as_text(name): entry})
        for entry in loose
        if "/" not in (name := entry.key.removeprefix(f"{INBOX}/"))
    }
    requested = [upload for upload in (*arrivals, *at_top.values()) if _is_among(name_of(upload), only)]
    fingerprints = {id(upload): upload.fingerprint for upload in requested}
    taken, refused = _receipts(lake, fingerprints.values())
    not_ingested = [upload for upload in requested if fingerprints[id(upload)] not in taken]
    new_keys = {upload.key for upload in not_ingested}
    unread = [entry for entry in at_top if entry.key in new_keys]
    top_labels = {
        e.key for e, is_one in zip(unread, lake.map(partial(_holds_labels, lake), unread), strict=True) if is_one
    }
    label_files = []
    for entry in loose:
        if uploads.is_moved(entry.key):
            continue
        if entry.key.startswith(LABELS) or entry.key in top_labels:
            if lake.is_local and _age_s(Path(lake.store.url(entry.key))) < SETTLE_S:
                waiting[entry.key] = "it is still being written"
            else:
                label_files.append(entry)
        elif entry in at_top:
            arrivals.append(at_top[entry])
        else:
            waiting[entry.key.rpartition("/")[0]] = (
                _NO_EPISODES if manifest_folders & {*folders_above(entry.key)} else "its manifest has not arrived"
            )
    ready, being_written = [], {folder for key in unfinished for folder in folders_above(key)}
    not_ingested = [upload for upload in not_ingested if upload.key not in top_labels]
    whole = [upload for upload in not_ingested if upload.key not in being_written]
    by_folder = {upload.key: upload for upload in whole}  # a dataset's episodes share their manifest
    stated = dict(zip(by_folder, lake.map(peek_manifest, by_folder.values()), strict=True))
    for arrival in whole:
        if fingerprints[id(arrival)] in refused:
            waiting[arrival.key] = "it was erased, and cannot come back. Delete it"
        elif reason := _why_not_ready(lake, uploads, arrival, stated[arrival.key], stalled_s):
            waiting[arrival.key] = reason
        else:
            ready.append(arrival)
    receipts = lake.map(lake.store.entry, map(label_receipt, label_files))
    imported = (e.key for e, receipt in zip(label_files, receipts, strict=True) if receipt and not receipt.size_bytes)
    done = {*(upload.key for upload in requested if upload.key not in top_labels), *imported}
    unsettled = {*(upload.key for upload in not_ingested), *unfinished, *too_large}
    done -= {*unsettled, *(folder for key in (*done, *unsettled) for folder in folders_above(key))}
    settled = {key: listing.files_of(key) for key in (*listing.passed_over, *done)}
    with_hidden = {a.key for a in requested if a.key in done and any("/." in f"/{name}" for name in a.files)}
    for arrival in (upload for upload in requested if upload.key in with_hidden):  # such as a Zarr store
        hidden = (e for name, e in arrival.files.items() if "/." in f"/{name}" and not uploads.is_moved(e.key))
        settled[arrival.key] = list(dict.fromkeys([*settled[arrival.key], *hidden]))
    if remember:
        listing.remember(done - with_hidden)
    named = {as_text(key.removeprefix(f"{INBOX}/")): reason for key, reason in sorted(waiting.items())}
    return InboxScan(ready, named, label_files, tuple(sorted(too_large)), settled)


def _with_manifests(lake: Lake, store: Store, entries: list[Entry]) -> list[Arrival]:
    found = search(store, entries, root=INBOX, map_files=lake.map)
    return [arrival for arrival in found.arrivals if arrival.manifests]


def _is_among(name: str, only: Collection[str] | None) -> bool:
    return only is None or name in only or handle_of(name) in only


def _receipts(lake: Lake, names: Iterable[str]) -> tuple[set[str], set[str]]:
    """Return those of the names that have a receipt, and those that were refused as erased.

    Receipts accumulate, so they are listed only for many lookups in a bucket.
    """
    wanted = set(names)
    if len(wanted) > _MAX_SINGLE_LOOKUPS and not lake.is_local:
        found: Iterable[Entry | None] = lake.store.list(RECEIPTS)
    else:
        found = lake.map(lake.store.entry, (f"{RECEIPTS}/{name}" for name in wanted))
        missing = wanted - {entry.key.rpartition("/")[2] for entry in found if entry}
        found = [*found, *lake.map(lake.store.entry, (f"{RECEIPTS}/{name}{_REFUSED}" for name in missing))]
    stored = {entry.key.rpartition("/")[2] for entry in found if entry}
    return wanted & stored, {name for name in wanted if name + _REFUSED in stored}


def label_receipt(entry: Entry) -> str:
    """Return the key of the receipt for this version of a label file. It is empty if all was imported."""
    return f"{LABEL_RECEIPTS}/{digest_of(ascii(entry.key), entry.size_bytes, entry.version)[:32]}"


def incomplete(lake: Lake) -> dict[str, dict[str, str]]:
    """Return the plain manifest values of each upload that has a manifest but is still waiting for files."""
    listing = InboxListing.of(lake, INBOX)
    waiting = survey(lake, listing).waiting
    arrivals = _with_manifests(lake, lake.store, listing.open) if waiting else ()
    stuck = [(name, a) for a in arrivals if (name := as_text(a.key.removeprefix(f"{INBOX}/"))) in waiting]
    taken, refused = _receipts(lake, (key for _, a in stuck for key in (a.fingerprint, digest_of(a.source))))
    new = {name: a for name, a in stuck if a.fingerprint not in refused and digest_of(a.source) not in taken}
    return {
        name: stated.manifest.plain() for name, stated in zip(new, lake.map(peek_manifest, new.values()), strict=True)
    }


def _holds_labels(lake: Lake, entry: Entry) -> bool:
    if not entry.key.lower().endswith(labels.suffixes()) or reader_for(entry.key) or holds_takes(lake.store, entry):
        return False
    return labels.holds_labels(entry.key, next(lake.store.chunks(entry.key), b""))


def scan_when_settled(lake: Lake) -> InboxScan:
    """Scan the inbox, first waiting long enough to tell that freshly copied files have stopped growing."""
    listing = InboxListing.of(lake, INBOX)
    age_s = min((abs(time.time() - entry.changed_s) for entry in listing.open), default=SETTLE_S)
    if lake.is_local and age_s < SETTLE_S:
        time.sleep(SETTLE_S - age_s)
        listing = InboxListing.of(lake, INBOX)
    return survey(lake, listing, SETTLE_S, remember=True)


def name_of(arrival: Arrival) -> str:
    """Return an upload's name within the inbox."""
    return as_text(arrival.key.removeprefix(f"{INBOX}/")) + arrival.suffix


def handle_of(name: str) -> str:
    """Return an anonymous handle for an upload, for places where its name, which may be a person's, must not show."""
    return f"upload-{digest_of(name)[:16]}"


def take(lake: Lake, arrival: Arrival) -> list[Received]:
    """Ingest one upload and write its receipt. Later files in the same folder become a revision of its capture."""
    receipt = _claim_key(arrival)
    claim = lake.read(receipt, IdentityClaim) if arrival.manifests and not peek_manifest(arrival).manifest.id else None
    overrides = Overrides({"id": claim.capture} if claim else {})
    discovery, received, refusals = expand(arrival), list[Received](), list[BadDataError]()
    # A zip that cannot be opened becomes a capture, so that it gets a verdict and is not retried for ever.
    for episode in discovery.arrivals or [arrival]:
        try:
            received.append(receive(lake, episode, overrides, by=INBOX))
        except BadDataError as error:  # one bad take in a zip must not stop the others
            refusals.append(error)
    if faults := [refusal for refusal in refusals if not isinstance(refusal, ErasedError)]:
        raise faults[0]
    if not received:
        lake.create(f"{RECEIPTS}/{arrival.fingerprint}{_REFUSED}", b"")
        raise refusals[0]
    passed_over = map(why_passed_over, discovery.passed_over)
    received[0] = replace(received[0], remarks=(*discovery.faults, *discovery.remarks, *passed_over))
    lake.create(receipt, IdentityClaim(capture=received[0].id))
    lake.create(f"{RECEIPTS}/{arrival.fingerprint}", b"")
    return received


def _why_not_ready(
    lake: Lake, uploads: Uploads, arrival: Arrival, stated: ResolvedManifest, stalled_s: float
) -> str | None:
    for name, entry in arrival.files.items() if lake.is_local else ():
        path = Path(lake.store.url(uploads.location(entry.key)))
        age_s = _age_s(path)
        if age_s < SETTLE_S or (age_s < stalled_s and (not entry.size_bytes or _is_truncated(path))):
            return f"{name} is still being written"
    present = dict.fromkeys([*arrival.files, *arrival.outside_links])
    listed = arrival.part.recordings if arrival.part else stated.manifest.listed_paths
    if missing := [path for path in listed if not files_at(path, present)]:
        return f"it lists {some_of(missing)}, which has not arrived"
    if not arrival.part and not recordings_among(present, arrival.manifests, stated):
        return "no recording has arrived beside its manifest"
    return None


def may_still_grow(lake: Lake, entry: Entry) -> bool:
    """Return whether a local file is an unfinished recording or zip, which its writer may still have open."""
    if not lake.is_local or time.time() - entry.changed_s > _MAY_RESUME_S:
        return False
    try:
        return _is_truncated(Path(lake.store.url(entry.key))) if entry.size_bytes else bool(reader_for(entry.key))
    except OSError:  # it has gone or changed, which the move notices too
        return False


def _is_truncated(path: Path) -> bool:
    return not zipfile.is_zipfile(path) if path.suffix.lower() == ".zip" else bool(missing_bytes(path))


def without_names(reason: str) -> str:
    """Return the reason why an upload waits, with the file names removed."""
    reason = re.sub(r"(?s)^.* is still being written$", "it is still being written", reason)
    return re.sub(r"(?s)^it lists .*, which", "it lists a file, which", reason)


def _age_s(path: Path) -> float:
    try:
        return abs(time.time() - path.stat().st_mtime)
    except FileNotFoundError:
        return 0
