"""Lists the inbox, skipping uploads that were ingested and have not changed since.

The cache is one record of digests. It holds no names, and losing it costs one slow scan.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.records.base import Record

KNOWN = "state/_inbox_known"
MIN_UPLOADS_TO_CACHE = 100  # uploads; the cache is rewritten whole each time
_MIN_IN_A_PART = 25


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
    open: list[Entry]
    passed_over: list[str]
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
        listing, index = cls(lake, known, is_whole, [], [], {}), 0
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
                    listing.passed_over.append(text)
                    index = end
                    break
                listing.digests[prefix] = text
            else:
                listing.open.append(entries[index])
                index += 1
        return listing

    def remember(self, uploads: Collection[str], unsettled: Collection[str]) -> None:
        """Add uploads to the cache, except those that contain another upload or an unsettled key."""
        excluded = {*unsettled, *(folder for key in (*uploads, *unsettled) for folder in folders_above(key))}
        new_digests = [self.digests[key] for key in uploads if key not in excluded and key in self.digests]
        if len(new_digests) < (MIN_UPLOADS_TO_CACHE if self.is_whole else min(MIN_UPLOADS_TO_CACHE, _MIN_IN_A_PART)):
            return
        key = self.lake.numbered(KNOWN, self.known.number + 1)
        kept = self.passed_over if self.is_whole else self.known.digests
        if self.lake.create(key, KnownUploads(digests=[*kept, *new_digests])):
            for entry in (stored for stored in self.lake.store.list(KNOWN) if stored.key < key):
                self.lake.store.delete(entry.key)


def is_known_empty(lake: Lake) -> bool:
    """Return whether a local inbox is empty. Scanning one needs every reader, and this costs less than their import."""
    return lake.is_local and not any(Path(lake.store.url("inbox")).glob("*"))
