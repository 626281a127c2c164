"""Scans the lake's inbox and ingests the uploads that are complete.

Uploads are compared with receipts, since a time cursor would miss some.
"""

import re
import time
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.custody import files_at, recordings_among
from egodata_assets.capture.ingest.discover import (
    CAPTURE_MANIFESTS,
    Arrival,
    as_text,
    expand,
    holds_takes,
    is_clutter,
    search,
    why_passed_over,
)
from egodata_assets.capture.ingest.intake import Received, peek_manifest, receive
from egodata_assets.capture.ingest.listing import InboxListing, folders_above
from egodata_assets.capture.ingest.manifests import ResolvedManifest
from egodata_assets.capture.ingest.parts import list_part
from egodata_assets.core.errors import BadDataError, ErasedError, some_of
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.media.containers import missing_bytes
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.sources import labels
from egodata_assets.sources.readers import reader_for

INBOX = "inbox"
RECEIPTS, _REFUSED = "state/_inbox", ".erased"
LABELS, LABEL_RECEIPTS = f"{INBOX}/labels/", "state/_inbox_labels"
# An S3 object appears whole. A local file grows, so it must be unchanged for this long,
SETTLE_S = 3
# or for this long if its header says that more is to come.
STALLED_S = 60
_MAX_SINGLE_LOOKUPS = 500
_PARTS_SEARCHED = 3  # by a run, since newer uploads may have pushed its own out of the part where the sensor saw it
_NO_EPISODES = "its episodes cannot be listed yet. `egodata inspect` says why"
_UNFINISHED_SUFFIXES = (".part", ".partial", ".tmp", ".crdownload", ".filepart", ".uploading")


@dataclass(frozen=True)
class InboxScan:
    """The inbox's uploads: ready, waiting, and label files."""

    ready: list[Arrival]
    waiting: dict[str, str]  # why, by name in the inbox
    labels: list[Entry]  # complete label files, imported or not


def scan_inbox(lake: Lake, stalled_s: float = STALLED_S, *, remember: bool = False) -> InboxScan:
    """Scan the inbox. With `remember`, cache the ingested uploads so that later scans skip them."""
    return _survey(lake, InboxListing.of(lake, INBOX), stalled_s, remember)


def scan_part(lake: Lake, after: str) -> tuple[InboxScan, str | None]:
    """Scan the part of the inbox that follows the key `after`. Return the key to go on after, or None at the end."""
    part = list_part(lake, INBOX, after, LABELS)
    return _survey(lake, part.listing, STALLED_S, True), part.last


def scans_for(lake: Lake, names: Collection[str], after: str | None) -> Iterator[InboxScan]:
    """Look for the uploads with these names or handles in the parts that follow `after`, or else everywhere."""
    if after is None:
        yield _survey(lake, InboxListing.of(lake, INBOX), STALLED_S, False, set(names))
    for _ in range(_PARTS_SEARCHED):
        if after is None:
            return
        part = list_part(lake, INBOX, after, LABELS)
        yield _survey(lake, part.listing, STALLED_S, False, set(names))
        after = part.last


def find_ready(lake: Lake, *names: str, after: str | None = None) -> list[Arrival]:
    """Return the ready uploads with these names or handles, without opening any other."""
    ready: dict[tuple[str, str], Arrival] = {}
    for scan in scans_for(lake, names, after):
        ready |= {(arrival.key, arrival.suffix): arrival for arrival in scan.ready}
        if len(ready) >= len(names):
            break
    return list(ready.values())


def _survey(
    lake: Lake, listing: InboxListing, stalled_s: float, remember: bool, only: set[str] | None = None
) -> InboxScan:
    entries = [entry for entry in listing.open if not is_clutter(entry.key)]
    unfinished = dict.fromkeys(entry.key for entry in entries if entry.key.lower().endswith(_UNFINISHED_SUFFIXES))
    entries = [entry for entry in entries if entry.key not in unfinished]
    arrivals = _with_manifests(lake, entries)
    folders = {arrival.key for arrival in arrivals}
    waiting = dict.fromkeys(unfinished, "it is still being written")
    manifest_folders = {
        entry.key.rpartition("/")[0] for entry in entries if entry.key.rpartition("/")[2].lower() in CAPTURE_MANIFESTS
    }
    manifest_folders.discard(INBOX)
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
        elif reason := _why_not_ready(lake, arrival, stated[arrival.key], stalled_s):
            waiting[arrival.key] = reason
        else:
            ready.append(arrival)
    if remember:
        unlisted = (
            upload for upload in arrivals if any("/." in f"/{name}" for name in upload.files)
        )  # such as a Zarr store
        receipts = lake.map(lake.store.entry, map(label_receipt, label_files))
        imported = (
            e.key for e, receipt in zip(label_files, receipts, strict=True) if receipt and not receipt.size_bytes
        )
        listing.remember(
            {*(upload.key for upload in arrivals), *imported},
            {*(upload.key for upload in (*not_ingested, *unlisted)), *unfinished},
        )
    named = {as_text(key.removeprefix(f"{INBOX}/")): reason for key, reason in sorted(waiting.items())}
    return InboxScan(ready, named, label_files)


def _with_manifests(lake: Lake, entries: list[Entry]) -> list[Arrival]:
    found = search(lake.store, entries, root=INBOX, map_files=lake.map)
    return [arrival for arrival in found.arrivals if arrival.manifests]


def _is_among(name: str, only: set[str] | None) -> bool:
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
    waiting = _survey(lake, listing, STALLED_S, False).waiting
    arrivals = _with_manifests(lake, listing.open) if waiting else ()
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
    return _survey(lake, listing, SETTLE_S, True)


def name_of(arrival: Arrival) -> str:
    """Return an upload's name within the inbox."""
    return as_text(arrival.key.removeprefix(f"{INBOX}/")) + arrival.suffix


def handle_of(name: str) -> str:
    """Return an anonymous handle for an upload, for places where its name, which may be a person's, must not show."""
    return f"upload-{digest_of(name)[:16]}"


def take(lake: Lake, arrival: Arrival) -> list[Received]:
    """Ingest one upload and write its receipt. Later files in the same folder become a revision of its capture."""
    receipt = f"{RECEIPTS}/{digest_of(arrival.source)}"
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


def _why_not_ready(lake: Lake, arrival: Arrival, stated: ResolvedManifest, stalled_s: float) -> str | None:
    for name, entry in arrival.files.items() if lake.is_local else ():
        path = Path(lake.store.url(entry.key))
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
