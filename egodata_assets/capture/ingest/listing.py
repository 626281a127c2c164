"""The inbox's files, less the uploads that are known to be taken and have not changed since.

What is known is one record of digests. It names nothing, and losing it costs one slow survey.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from hashlib import blake2b

from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.records.base import Record

KNOWN = "state/_inbox_known"
LEAST_WORTH_NOTING = 100  # uploads; each note is written whole


class KnownUploads(Record):
    digests: list[str]  # each of all the files of one upload


def folders_above(key: str) -> Iterator[str]:
    while key := key.rpartition("/")[0]:
        yield key


@dataclass(frozen=True)
class Listing:
    lake: Lake
    number: int  # of the record that was read
    open: list[Entry]
    passed_over: list[str]
    digests: dict[str, str]  # of each open file and folder, by key

    @classmethod
    def of(cls, lake: Lake, root: str) -> "Listing":
        entries = lake.store.list(root, hidden=False)
        number = lake.last_number(KNOWN) if entries else 0
        record = lake.read(lake.numbered(KNOWN, number), KnownUploads) if number else None
        known, keys = set(record.digests if record else ()), [entry.key for entry in entries]
        lines = [f"{entry.key}\0{entry.size_bytes}\0{entry.version}\0" for entry in entries]
        listing, at = cls(lake, number, [], [], {}), 0
        while at < len(keys):
            key, cut = keys[at], len(root)
            while cut >= 0:  # each folder above it, the outermost first, and then the file
                cut = key.find("/", cut + 1)
                if (place := key if cut < 0 else key[:cut]) in listing.digests and cut >= 0:
                    continue
                end = at + 1 if cut < 0 else bisect_left(keys, f"{place}0", at)  # `0` follows `/`
                digest = blake2b("".join(lines[at:end]).encode(errors="surrogatepass") + b"%d" % cut, digest_size=12)
                if (text := digest.hexdigest()) in known:
                    listing.passed_over.append(text)
                    at = end
                    break
                listing.digests[place] = text
            else:
                listing.open.append(entries[at])
                at += 1
        return listing

    def remember(self, uploads: Collection[str], unsettled: Collection[str]) -> None:
        """Of the uploads at these keys, those that hold no other and nothing unsettled."""
        barred = {*unsettled, *(folder for key in (*uploads, *unsettled) for folder in folders_above(key))}
        news = [self.digests[key] for key in uploads if key not in barred]
        key = self.lake.numbered(KNOWN, self.number + 1)
        if len(news) >= LEAST_WORTH_NOTING and self.lake.create(key, KnownUploads(digests=[*self.passed_over, *news])):
            for entry in (each for each in self.lake.store.list(KNOWN) if each.key < key):
                self.lake.store.delete(entry.key)
