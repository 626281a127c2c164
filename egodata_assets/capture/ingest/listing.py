"""Lists the inbox, skipping uploads that were ingested and have not changed since.

Those are soon moved away, so the cache stays small. It is one record of digests.
It holds no names, and losing it costs one slow scan.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from operator import attrgetter

from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.records.base import Record

INBOX = "inbox"
KNOWN = "state/_inbox_known"
MIN_UPLOADS_TO_CACHE = 100  # uploads; the cache is rewritten whole each time
_MIN_IN_A_PART = 25
MANY_FILES = 1000


class KnownUploads(Record):
    """The cache of uploads that were ingested."""

    digests: list[str]  # one for each upload, over all its files


@dataclass(frozen=True)
class Known:
    """The cache as it was read."""

    number: int = 0
    digests: frozenset[str] = frozenset()

    @classmethod
    def read(cls, lake: Lake) -> "Known":
        """Read the latest cache, if there is one."""
        number = lake.last_number(KNOWN)
        record = lake.read(lake.numbered(KNOWN, number), KnownUploads) if number else None
        return cls(number, frozenset(record.digests if record else ()))


def are_many(uploads: int, files: int, *, is_whole: bool) -> bool:
    """Return whether so many uploads were taken in that it pays to cache them, and to move them."""
    most = MIN_UPLOADS_TO_CACHE if is_whole else min(MIN_UPLOADS_TO_CACHE, _MIN_IN_A_PART)
    return uploads >= most or files >= MANY_FILES


def folders_above(key: str) -> Iterator[str]:
    """Yield the parent folders of a key, innermost first."""
    while key := key.rpartition("/")[0]:
        yield key


@dataclass(frozen=True)
class InboxListing:
    """The inbox's files: those still to examine (`open`), and the digests of cached uploads (`passed_over`)."""

    lake: Lake
    known: Known
    is_whole: bool  # or it is a part of the inbox
    entries: Sequence[Entry]
    open: list[Entry]
    passed_over: dict[str, str]  # by key
    digests: dict[str, str]  # of each open file and folder, by key

    @classmethod
    def of(cls, lake: Lake, root: str) -> "InboxListing":
        """List the files under `root`, skipping the uploads in the cache."""
        entries = lake.store.list(root, hidden=False)
        return cls.among(lake, root, entries, Known.read(lake) if entries else Known())

    @classmethod
    def among(
        cls,
        lake: Lake,
        root: str,
        entries: Sequence[Entry],
        known: Known,
        cut: Collection[str] = (),
        *,
        is_whole: bool = True,
    ) -> "InboxListing":
        """Skip the cached uploads among sorted files. The folders in `cut` may have other files too."""
        keys = [entry.key for entry in entries]
        lines = [f"{entry.key}\0{entry.size_bytes}\0{entry.version}\0" for entry in entries]
        listing, index = cls(lake, known, is_whole, entries, [], {}, {}), 0
        while index < len(keys):
            key, slash = keys[index], len(root)
            while slash >= 0:  # each folder above it, the outermost first, and then the file
                slash = key.find("/", slash + 1)
                prefix = key if slash < 0 else key[:slash]
                if slash >= 0 and (prefix in listing.digests or prefix in cut):
                    continue
                end = index + 1 if slash < 0 else bisect_left(keys, f"{prefix}0", index)  # `0` follows `/`
                digest = blake2b(
                    "".join(lines[index:end]).encode(errors="surrogatepass") + b"%d" % slash, digest_size=12
                )
                if (text := digest.hexdigest()) in known.digests:
                    listing.passed_over[prefix] = text
                    index = end
                    break
                listing.digests[prefix] = text
            else:
                listing.open.append(entries[index])
                index += 1
        return listing

    def files_of(self, upload: str) -> Sequence[Entry]:
        """Return the listed files of an upload, which is a file or a folder."""
        own, first, end = (bisect_left(self.entries, upload + tail, key=attrgetter("key")) for tail in ("", "/", "0"))
        return [entry for entry in self.entries[own : own + 1] if entry.key == upload] or self.entries[first:end]

    def remember(self, uploads: Collection[str], *, however_few: bool = False) -> None:
        """Add uploads to the cache. A large cache is rewritten only for many."""
        new = [key for key in uploads if key in self.digests]
        files = sum(len(self.files_of(key)) for key in new)
        is_small = len(self.known.digests) < MIN_UPLOADS_TO_CACHE
        if are_many(len(new), files, is_whole=self.is_whole) or (new and (however_few or is_small)):
            kept = self.passed_over.values() if self.is_whole else self.known.digests
            _store(self.lake, self.known.number + 1, [*kept, *(self.digests[key] for key in new)])

    def forget(self, uploads: Collection[str]) -> None:
        """Take uploads out of the cache, with all that the whole inbox no longer has."""
        known, digests = Known.read(self.lake), self.digests | self.passed_over
        kept = known.digests.intersection(digest for key, digest in digests.items() if key not in uploads)
        if kept != known.digests:
            _store(self.lake, known.number + 1, sorted(kept))


def _store(lake: Lake, number: int, digests: list[str]) -> None:
    if lake.create(key := lake.numbered(KNOWN, number), KnownUploads(digests=digests)):
        for entry in (stored for stored in lake.store.list(KNOWN) if stored.key < key):
            lake.store.delete(entry.key)


def is_known_empty(lake: Lake) -> bool:
    """Return whether the inbox is empty but for a few uploads that were taken in. A scan imports every reader."""
    entries, has_more = lake.store.page(INBOX, "", MANY_FILES)
    return not has_more and not (entries and InboxListing.among(lake, INBOX, entries, Known.read(lake)).open)
