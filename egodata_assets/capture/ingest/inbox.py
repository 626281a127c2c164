"""Scans the lake's inbox and ingests the uploads that are complete.

Uploads are compared with receipts, since a time cursor would miss some.
"""

import re
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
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


def find_ready(lake: Lake, *names: str) -> list[Arrival]:
    """Return the ready uploads with these names or handles, without opening any other."""
    return _survey(lake, InboxListing.of(lake, INBOX), STALLED_S, False, set(names)).ready


def _survey(
    lake: Lake, listing: InboxListing, stalled_s: float, remember: bool, only: set[str] | None = None
) -> InboxScan:
    entries = [entry for entry in listing.open if not is_clutter(entry.key)]
    unfinished = dict.fromkeys(entry.key for entry in entries if entry.key.lower().endswith(_UNFINISHED_SUFFIXES))
    entries = [entry for entry in entries if entry.key not in unfinished]
    arrivals = [arrival for arrival in search(lake.store, entries, root=INBOX).arrivals if arrival.manifests]
    folders = {arrival.key for arrival in arrivals}
    waiting = dict.fromkeys(unfinished, "it is still being written")
    manifest_folders = {
        entry.key.rpartition("/")[0] for entry in entries if entry.key.rpartition("/")[2].lower() in CAPTURE_MANIFESTS
    }
    manifest_folders.discard(INBOX)
    has_receipt, label_files = _receipts(lake, len(entries)), []
    for entry in (entry for entry in entries if folders.isdisjoint(folders_above(entry.key))):
        folder, _, name = entry.key.rpartition("/")
        single_file = Arrival(lake.store, entry.key, {as_text(name): entry}) if folder == INBOX else None
        if entry.key.startswith(LABELS) or (
            single_file and not has_receipt(single_file.fingerprint) and _holds_labels(lake, entry)
        ):
            if lake.is_local and _age_s(Path(lake.store.url(entry.key))) < SETTLE_S:
                waiting[entry.key] = "it is still being written"
            else:
                label_files.append(entry)
        elif single_file:
            arrivals.append(single_file)
        else:
            waiting[folder] = (
                _NO_EPISODES if manifest_folders & {*folders_above(entry.key)} else "its manifest has not arrived"
            )
    ready, being_written = [], {folder for key in unfinished for folder in folders_above(key)}
    requested = (upload for upload in arrivals if only is None or only & {name_of(upload), handle_of(name_of(upload))})
    not_ingested = [upload for upload in requested if not has_receipt(upload.fingerprint)]
    for arrival in (upload for upload in not_ingested if upload.key not in being_written):
        if has_receipt(arrival.fingerprint + _REFUSED):
            waiting[arrival.key] = "it was erased, and cannot come back. Delete it"
        elif reason := _why_not_ready(lake, arrival, stalled_s):
            waiting[arrival.key] = reason
        else:
            ready.append(arrival)
    if remember:
        unlisted = (
            upload for upload in arrivals if any("/." in f"/{name}" for name in upload.files)
        )  # such as a Zarr store
        listing.remember(
            {upload.key for upload in arrivals}, {*(upload.key for upload in (*not_ingested, *unlisted)), *unfinished}
        )
    named = {as_text(key.removeprefix(f"{INBOX}/")): reason for key, reason in sorted(waiting.items())}
    return InboxScan(ready, named, label_files)


def _receipts(lake: Lake, wanted: int) -> Callable[[str], bool]:
    """Return a test for whether a receipt exists. Receipts accumulate, so they are listed only for many lookups."""
    if wanted > _MAX_SINGLE_LOOKUPS:
        return {entry.key.rpartition("/")[2] for entry in lake.store.list(RECEIPTS)}.__contains__
    return lambda name: lake.store.entry(f"{RECEIPTS}/{name}") is not None


def incomplete(lake: Lake) -> dict[str, dict[str, str]]:
    """Return the plain manifest values of each upload that has a manifest but is still waiting for files."""
    listing = InboxListing.of(lake, INBOX)
    waiting = _survey(lake, listing, STALLED_S, False).waiting
    has_receipt = _receipts(lake, len(waiting))
    return {
        name: peek_manifest(arrival).manifest.plain()
        for arrival in (search(lake.store, listing.open, root=INBOX).arrivals if waiting else ())
        if arrival.manifests and (name := as_text(arrival.key.removeprefix(f"{INBOX}/"))) in waiting
        if not has_receipt(arrival.fingerprint + _REFUSED) and not has_receipt(digest_of(arrival.source))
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


def _why_not_ready(lake: Lake, arrival: Arrival, stalled_s: float) -> str | None:
    for name, entry in arrival.files.items() if lake.is_local else ():
        path = Path(lake.store.url(entry.key))
        age_s = _age_s(path)
        if age_s < SETTLE_S or (age_s < stalled_s and (not entry.size_bytes or _is_truncated(path))):
            return f"{name} is still being written"
    stated = peek_manifest(arrival)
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
