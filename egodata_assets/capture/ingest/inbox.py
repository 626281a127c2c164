"""The lake's inbox. It is compared with receipts of what was taken, since a time cursor misses uploads."""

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
    holds_takes,
    is_clutter,
    opened,
    search,
    why_passed_over,
)
from egodata_assets.capture.ingest.intake import Received, peek, receive
from egodata_assets.capture.ingest.listing import Listing, folders_above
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
# An S3 object appears whole. A local file grows, so it must have been still for a while,
SETTLE_S = 3
# and for longer if its own header says that there is more to come.
STALLED_S = 60
_MOST_ASKED_FOR = 500
_NO_EPISODES = "its episodes cannot be listed yet. `egodata inspect` says why"
_UNFINISHED_SUFFIXES = (".part", ".partial", ".tmp", ".crdownload", ".filepart", ".uploading")


@dataclass(frozen=True)
class InboxScan:
    ready: list[Arrival]
    waiting: dict[str, str]  # why, by name in the inbox
    labels: list[Entry]  # label files that are whole, taken or not


def survey(lake: Lake, stalled_s: float = STALLED_S, *, remember: bool = False) -> InboxScan:
    """`remember` notes the uploads that were taken, so that later surveys pass over them."""
    return _survey(lake, Listing.of(lake, INBOX), stalled_s, remember)


def ready_as(lake: Lake, name: str) -> list[Arrival]:
    """`name` may also be its handle. No other upload is opened."""
    return _survey(lake, Listing.of(lake, INBOX), STALLED_S, False, name).ready


def _survey(lake: Lake, listing: Listing, stalled_s: float, remember: bool, only: str | None = None) -> InboxScan:
    entries = [entry for entry in listing.open if not is_clutter(entry.key)]
    unfinished = dict.fromkeys(entry.key for entry in entries if entry.key.lower().endswith(_UNFINISHED_SUFFIXES))
    entries = [entry for entry in entries if entry.key not in unfinished]
    arrivals = [arrival for arrival in search(lake.store, entries, root=INBOX).arrivals if arrival.manifests]
    folders = {arrival.key for arrival in arrivals}
    waiting = dict.fromkeys(unfinished, "it is still being written")
    described = {e.key.rpartition("/")[0] for e in entries if e.key.rpartition("/")[2].lower() in CAPTURE_MANIFESTS}
    described.discard(INBOX)
    has_receipt, label_files = _receipts(lake, len(entries)), []
    for entry in (entry for entry in entries if folders.isdisjoint(folders_above(entry.key))):
        folder, _, name = entry.key.rpartition("/")
        lone = Arrival(lake.store, entry.key, {as_text(name): entry}) if folder == INBOX else None
        if entry.key.startswith(LABELS) or (lone and not has_receipt(lone.fingerprint) and _holds_labels(lake, entry)):
            if lake.is_local and _age_s(Path(lake.store.url(entry.key))) < SETTLE_S:
                waiting[entry.key] = "it is still being written"
            else:
                label_files.append(entry)
        elif lone:
            arrivals.append(lone)
        else:
            waiting[folder] = (
                _NO_EPISODES if described & {*folders_above(entry.key)} else "its manifest has not arrived"
            )
    ready, being_written = [], {folder for key in unfinished for folder in folders_above(key)}
    asked = (each for each in arrivals if only is None or only in (name_of(each), handle_of(name_of(each))))
    untaken = [each for each in asked if not has_receipt(each.fingerprint)]
    for arrival in (each for each in untaken if each.key not in being_written):
        if has_receipt(arrival.fingerprint + _REFUSED):
            waiting[arrival.key] = "it was erased, and cannot come back. Delete it"
        elif reason := _why_not_ready(lake, arrival, stalled_s):
            waiting[arrival.key] = reason
        else:
            ready.append(arrival)
    if remember:
        unlisted = (each for each in arrivals if any("/." in f"/{name}" for name in each.files))  # as a Zarr store's
        listing.remember({each.key for each in arrivals}, {*(each.key for each in (*untaken, *unlisted)), *unfinished})
    named = {as_text(key.removeprefix(f"{INBOX}/")): reason for key, reason in sorted(waiting.items())}
    return InboxScan(ready, named, label_files)


def _receipts(lake: Lake, wanted: int) -> Callable[[str], bool]:
    """They pile up for good, so they are listed only when many are wanted."""
    if wanted > _MOST_ASKED_FOR:
        return {entry.key.rpartition("/")[2] for entry in lake.store.list(RECEIPTS)}.__contains__
    return lambda name: lake.store.entry(f"{RECEIPTS}/{name}") is not None


def incomplete(lake: Lake) -> dict[str, dict[str, str]]:
    """The plain keys of each upload whose manifest has arrived, and some of whose files have not."""
    listing = Listing.of(lake, INBOX)
    waiting = _survey(lake, listing, STALLED_S, False).waiting
    has_receipt = _receipts(lake, len(waiting))
    return {
        name: peek(arrival).manifest.plain()
        for arrival in (search(lake.store, listing.open, root=INBOX).arrivals if waiting else ())
        if arrival.manifests and (name := as_text(arrival.key.removeprefix(f"{INBOX}/"))) in waiting
        if not has_receipt(arrival.fingerprint + _REFUSED) and not has_receipt(digest_of(arrival.source))
    }


def _holds_labels(lake: Lake, entry: Entry) -> bool:
    if not entry.key.lower().endswith(labels.suffixes()) or reader_for(entry.key) or holds_takes(lake.store, entry):
        return False
    return labels.holds_labels(entry.key, next(lake.store.chunks(entry.key), b""))


def survey_when_settled(lake: Lake) -> InboxScan:
    """For someone who has just copied files in: waits the moment that shows them to be still."""
    listing = Listing.of(lake, INBOX)
    age_s = min((abs(time.time() - entry.changed_s) for entry in listing.open), default=SETTLE_S)
    if lake.is_local and age_s < SETTLE_S:
        time.sleep(SETTLE_S - age_s)
        listing = Listing.of(lake, INBOX)
    return _survey(lake, listing, SETTLE_S, True)


def name_of(arrival: Arrival) -> str:
    return as_text(arrival.key.removeprefix(f"{INBOX}/")) + arrival.suffix


def handle_of(name: str) -> str:
    """Return what stands for a file or a folder of the inbox where its name must not, since that may be a person's."""
    return f"upload-{digest_of(name)[:16]}"


def take(lake: Lake, arrival: Arrival) -> list[Received]:
    """What comes later to a folder that was taken is a revision of its capture, and not a second one."""
    place = f"{RECEIPTS}/{digest_of(arrival.source)}"
    known = lake.read(place, IdentityClaim) if arrival.manifests and not peek(arrival).manifest.id else None
    overrides = Overrides({"id": known.capture} if known else {})
    found, received, refusals = opened(arrival), list[Received](), list[BadDataError]()
    # A zip that cannot be opened is kept as a capture, so that it has a verdict and is not tried again and again.
    for episode in found.arrivals or [arrival]:
        try:
            received.append(receive(lake, episode, overrides, by=INBOX))
        except BadDataError as error:  # one take of a zip stops no other
            refusals.append(error)
    if faults := [refusal for refusal in refusals if not isinstance(refusal, ErasedError)]:
        raise faults[0]
    if not received:
        lake.create(f"{RECEIPTS}/{arrival.fingerprint}{_REFUSED}", b"")
        raise refusals[0]
    passed_over = map(why_passed_over, found.passed_over)
    received[0] = replace(received[0], remarks=(*found.faults, *found.remarks, *passed_over))
    lake.create(place, IdentityClaim(capture=received[0].id))
    lake.create(f"{RECEIPTS}/{arrival.fingerprint}", b"")
    return received


def _why_not_ready(lake: Lake, arrival: Arrival, stalled_s: float) -> str | None:
    for name, entry in arrival.files.items() if lake.is_local else ():
        path = Path(lake.store.url(entry.key))
        age_s = _age_s(path)
        if age_s < SETTLE_S or (age_s < stalled_s and (not entry.size_bytes or _is_cut(path))):
            return f"{name} is still being written"
    stated = peek(arrival)
    present = dict.fromkeys([*arrival.files, *arrival.outside_links])
    listed = arrival.part.recordings if arrival.part else stated.manifest.listed_paths
    if missing := [path for path in listed if not files_at(path, present)]:
        return f"it lists {some_of(missing)}, which has not arrived"
    if not arrival.part and not recordings_among(present, arrival.manifests, stated):
        return "no recording has arrived beside its manifest"
    return None


def _is_cut(path: Path) -> bool:
    return not zipfile.is_zipfile(path) if path.suffix.lower() == ".zip" else bool(missing_bytes(path))


def without_names(reason: str) -> str:
    """Return why an upload waits, without the files that the reason names."""
    reason = re.sub(r"(?s)^.* is still being written$", "it is still being written", reason)
    return re.sub(r"(?s)^it lists .*, which", "it lists a file, which", reason)


def _age_s(path: Path) -> float:
    try:
        return abs(time.time() - path.stat().st_mtime)
    except FileNotFoundError:
        return 0
