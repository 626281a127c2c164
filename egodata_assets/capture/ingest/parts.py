"""Lists a large inbox one part at a time, so that a sensor's tick costs the same however much the inbox holds.

A part never holds half of an upload: a folder with a manifest that reaches past either end is listed whole.
If that is too large for a tick, only its name is given, and a run looks into it.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from egodata_assets.capture.ingest.discover import CAPTURE_MANIFESTS, is_manifest
from egodata_assets.capture.ingest.listing import MANY_FILES, InboxListing, Known, folders_above
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.records.base import digest_of

FILES_PER_PART = 3000
OPENED_PER_PART = 75  # uploads and other files that are not in the cache, each of which costs requests
LOCAL_FACTOR = 5  # a folder is that much quicker to read than a bucket
FILES_PER_SKIM, NEWEST_PER_SKIM = 10_000, 30
_AFTER_ALL = "\U0010ffff"


@dataclass(frozen=True)
class InboxPart:
    """A part of the inbox, with the key after which the next begins. That is None for the last part."""

    listing: InboxListing
    last: str | None
    large: Sequence[str] = ()  # the uploads that were left out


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
    pages = {folder: lake.store.page(folder, "", MANY_FILES) for folder in uploads}
    entries += (entry for page in pages.values() if not page.last for entry in page.entries)
    last = next((folder + _AFTER_ALL for folder in inside if last and last.startswith(folder)), last)
    edges = {folder for folder in edges if not f"{folder}/".startswith(inside)}
    listing = InboxListing.among(lake, root, sorted(entries), known, edges, is_whole=False)
    return InboxPart(listing, last, [folder for folder, page in pages.items() if page.last])


def skim(lake: Lake, root: str, after: str, labels: str) -> tuple[list[str], str | None]:
    """Return the keys of the newest uploads in a far longer part, and the key to go on after. Nothing is opened."""
    page, last = lake.store.page(root, after, FILES_PER_SKIM * (LOCAL_FACTOR if lake.is_local else 1))
    with_manifest, newest = folders_with_manifest(page, root), dict[str, None]()
    for entry in sorted(page, key=lambda entry: -entry.changed_s):
        folder = entry.key.rpartition("/")[0]
        own = entry.key if folder == root or entry.key.startswith(labels) else folder
        newest[next((above for above in folders_above(entry.key) if above in with_manifest), own)] = None
        if len(newest) == NEWEST_PER_SKIM:
            break
    return list(newest), last


def folders_with_manifest(entries: Iterable[Entry], root: str) -> set[str]:
    """Return the folders in which one of these files is a manifest under its usual name."""
    paths = (entry.key.rpartition("/") for entry in entries)
    return {folder for folder, _, name in paths if name.lower() in CAPTURE_MANIFESTS} - {root}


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
