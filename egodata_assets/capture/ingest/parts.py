"""Lists a large inbox one part at a time, so that a sensor's tick costs the same however much the inbox holds.

A part never holds half of an upload: a folder with a manifest that reaches past either end is listed whole.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from egodata_assets.capture.ingest.discover import CAPTURE_MANIFESTS, is_manifest
from egodata_assets.capture.ingest.listing import InboxListing, Known, folders_above
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.records.base import digest_of

FILES_PER_PART = 3000
OPENED_PER_PART = 100  # uploads and other files that are not in the cache, each of which costs requests
LOCAL_FACTOR = 5  # a folder is that much quicker to read than a bucket
_AFTER_ALL = "\U0010ffff"


@dataclass(frozen=True)
class InboxPart:
    """A part of the inbox, with the key after which the next begins. That is None for the last part."""

    listing: InboxListing
    last: str | None


def list_part(lake: Lake, root: str, after: str, labels: str) -> InboxPart:
    """List the part that follows the key `after`. Each file below the folder `labels` stands by itself."""
    factor = LOCAL_FACTOR if lake.is_local else 1
    page, last = lake.store.page(root, after, FILES_PER_PART * factor)
    known = Known.read(lake) if page else Known()
    whole = InboxListing.among(lake, root, sorted(page), known, _edges(root, after, last))
    end = _affordable(page, set(whole.open), (root, labels), OPENED_PER_PART * factor)
    if end == len(page) and not last and not after:
        return InboxPart(whole, None)
    if page and (end < len(page) or last):
        # A place that is chosen by its name stays the same as uploads arrive, so few bookmarks are ever stored.
        end = 1 + min(range(end - 1 - end // 10, end), key=lambda index: digest_of(ascii(page[index].key)))
        last = page[end - 1].key
    entries, edges = page[:end], _edges(root, after, last)
    listing = InboxListing.among(lake, root, sorted(entries), known, edges, is_whole=False)
    if not (uploads := _uploads_among(lake, edges, listing.open)):
        return InboxPart(listing, last)
    inside = tuple(f"{folder}/" for folder in uploads)
    entries = [entry for entry in entries if not entry.key.startswith(inside)]
    entries += (entry for folder in uploads for entry in lake.store.list(folder, hidden=False))
    last = next((folder + _AFTER_ALL for folder in inside if last and last.startswith(folder)), last)
    edges = {folder for folder in edges if not f"{folder}/".startswith(inside)}
    return InboxPart(InboxListing.among(lake, root, sorted(entries), known, edges, is_whole=False), last)


def _edges(root: str, after: str, last: str | None) -> set[str]:
    """Return the folders that may have files both inside and outside the part."""
    start = after.removesuffix(f"/{_AFTER_ALL}")
    return {*folders_above(start), *folders_above(last or "")} - {root}


def _affordable(page: Sequence[Entry], unknown: Collection[Entry], loose: tuple[str, str], most: int) -> int:
    """Return how many of a page's files can be examined. A folder counts once, and a file that is read once more."""
    (root, labels), opened = loose, set[str]()
    for index, entry in enumerate(page):
        if entry in unknown:
            folder = entry.key.rpartition("/")[0]
            is_read = folder == root or entry.key.startswith(labels) or entry.key.lower().endswith(".json")
            opened.add(entry.key if is_read else folder)
            if len(opened) > most:
                return index
    return len(page)


def _uploads_among(lake: Lake, folders: Collection[str], entries: Sequence[Entry]) -> list[str]:
    """Return the outermost of the folders that have a manifest, among these files or under its usual name."""
    own = [entry for entry in entries if entry.key.rpartition("/")[0] in folders]
    usual = lake.map(lake.store.entry, (f"{folder}/{name}" for folder in folders for name in CAPTURE_MANIFESTS))
    answers = lake.map(partial(is_manifest, lake.store), own)
    manifests = [*filter(None, usual), *(entry for entry, is_one in zip(own, answers, strict=True) if is_one)]
    uploads = {entry.key.rpartition("/")[0] for entry in manifests}
    return sorted(folder for folder in uploads if uploads.isdisjoint(folders_above(folder)))
