"""The lake's inbox. It is compared with receipts of what was taken, since a time cursor misses uploads."""

import time
from dataclasses import dataclass
from pathlib import Path

from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.custody import files_at, recordings_among
from egodata_assets.capture.ingest.discover import Arrival, as_text, episodes_of, is_clutter, search
from egodata_assets.capture.ingest.intake import Received, peek, receive
from egodata_assets.core.errors import ErasedError, some_of
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.media.containers import missing_bytes
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.sources import labels

INBOX = "inbox"
RECEIPTS, _REFUSED = "state/_inbox", ".erased"
LABELS, LABEL_RECEIPTS = f"{INBOX}/labels/", "state/_inbox_labels"
# An S3 object appears whole. A local file grows, so it must have been still for a while,
SETTLE_S = 3
# and for longer if its own header says that there is more to come.
STALLED_S = 60
_UNFINISHED_SUFFIXES = (".part", ".partial", ".tmp", ".crdownload", ".filepart", ".uploading")


@dataclass(frozen=True)
class Survey:
    ready: list[Arrival]
    waiting: dict[str, str]  # why, by name in the inbox
    labels: list[Entry]  # label files that are whole, taken or not


def survey(lake: Lake, stalled_s: float = STALLED_S, *, only: str | None = None) -> Survey:
    """With `only`, no upload of another name is opened."""
    entries = [entry for entry in lake.store.list(INBOX, hidden=False) if not is_clutter(entry.key)]
    unfinished = [entry.key for entry in entries if entry.key.lower().endswith(_UNFINISHED_SUFFIXES)]
    entries = [entry for entry in entries if entry.key not in unfinished]
    arrivals = [arrival for arrival in search(lake.store, entries, root=INBOX).arrivals if arrival.manifests]
    folders = tuple({f"{arrival.key}/" for arrival in arrivals})
    waiting = dict.fromkeys(unfinished, "it is still being written")
    receipts, label_files = {Path(entry.key).name for entry in lake.store.list(RECEIPTS)}, []
    for entry in (entry for entry in entries if not entry.key.startswith(folders)):
        folder, _, name = entry.key.rpartition("/")
        lone = Arrival(lake.store, entry.key, {as_text(name): entry}) if folder == INBOX else None
        if entry.key.startswith(LABELS) or (lone and lone.fingerprint not in receipts and _holds_labels(lake, entry)):
            if lake.is_local and _age_s(Path(lake.store.url(entry.key))) < SETTLE_S:
                waiting[entry.key] = "it is still being written"
            else:
                label_files.append(entry)
        elif lone:
            arrivals.append(lone)
        else:
            waiting[folder] = "its manifest has not arrived"
    ready = []
    for arrival in arrivals:
        if arrival.fingerprint in receipts or only not in (None, name_of(arrival)):
            continue
        if any(key.startswith(f"{arrival.key}/") for key in unfinished):
            continue
        if arrival.fingerprint + _REFUSED in receipts:
            waiting[arrival.key] = "it was erased, and cannot come back. Delete it"
        elif reason := _why_not_ready(lake, arrival, stalled_s):
            waiting[arrival.key] = reason
        else:
            ready.append(arrival)
    named = {as_text(key.removeprefix(f"{INBOX}/")): reason for key, reason in sorted(waiting.items())}
    return Survey(ready, named, label_files)


def incomplete(lake: Lake) -> dict[str, dict[str, str]]:
    """The plain keys of each upload whose manifest has arrived, and some of whose files have not."""
    waiting, entries = survey(lake).waiting, lake.store.list(INBOX, hidden=False)
    receipts = {Path(entry.key).name for entry in lake.store.list(RECEIPTS)}
    return {
        name: peek(arrival).manifest.plain()
        for arrival in (search(lake.store, entries, root=INBOX).arrivals if waiting else ())
        if arrival.manifests and (name := as_text(arrival.key.removeprefix(f"{INBOX}/"))) in waiting
        if receipts.isdisjoint([arrival.fingerprint + _REFUSED, digest_of(arrival.source)])
    }


def _holds_labels(lake: Lake, entry: Entry) -> bool:
    return entry.key.lower().endswith(labels.SUFFIXES) and labels.holds_labels(
        entry.key, next(lake.store.chunks(entry.key), b"")
    )


def survey_when_settled(lake: Lake) -> Survey:
    """For someone who has just copied files in: waits the moment that shows them to be still."""
    if lake.is_local:
        ages = [_age_s(Path(lake.store.url(entry.key))) for entry in lake.store.list(INBOX, hidden=False)]
        time.sleep(max(0, SETTLE_S - min(ages, default=SETTLE_S)))
    return survey(lake, stalled_s=SETTLE_S)


def name_of(arrival: Arrival) -> str:
    return as_text(arrival.key.removeprefix(f"{INBOX}/")) + arrival.suffix


def take(lake: Lake, arrival: Arrival) -> list[Received]:
    """What comes later to a folder that was taken is a revision of its capture, and not a second one."""
    place = f"{RECEIPTS}/{digest_of(arrival.source)}"
    known = lake.read(place, IdentityClaim) if arrival.manifests and not peek(arrival).manifest.id else None
    overrides = Overrides({"id": known.capture} if known else {})
    received, refusals = [], []
    for episode in episodes_of(arrival):
        try:
            received.append(receive(lake, episode, overrides, by=INBOX))
        except ErasedError as error:
            refusals.append(error)
    if not received:
        lake.create(f"{RECEIPTS}/{arrival.fingerprint}{_REFUSED}", b"")
        raise refusals[0]
    lake.create(place, IdentityClaim(capture=received[0].id))
    lake.create(f"{RECEIPTS}/{arrival.fingerprint}", b"")
    return received


def _why_not_ready(lake: Lake, arrival: Arrival, stalled_s: float) -> str | None:
    for name, entry in arrival.files.items() if lake.is_local else ():
        path = Path(lake.store.url(entry.key))
        age_s = _age_s(path)
        if age_s < SETTLE_S or (age_s < stalled_s and (not entry.size_bytes or missing_bytes(path))):
            return f"{name} is still being written"
    stated = peek(arrival)
    present = dict.fromkeys([*arrival.files, *arrival.outside_links])
    listed = arrival.part.recordings if arrival.part else stated.manifest.listed_paths
    if missing := [path for path in listed if not files_at(path, present)]:
        return f"it lists {some_of(missing)}, which has not arrived"
    if not arrival.part and not recordings_among(present, arrival.manifests, stated):
        return "no recording has arrived beside its manifest"
    return None


def _age_s(path: Path) -> float:
    try:
        return abs(time.time() - path.stat().st_mtime)
    except FileNotFoundError:
        return 0
