"""Writes a label file of the inbox again, without an erased person's rows."""

from base64 import b64decode

from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.labels.drafts import Options


class LabelEdit(Record):
    """A label file that stays for other captures' sake. What stays of it is in the journal, so no crash loses that."""

    key: str
    new_key: str  # another, if its name was theirs
    sha256: str
    remaining: str  # in base64
    was_taken: bool

    @property
    def digests(self) -> tuple[str, str]:
        """Return what an import knows it by, before and after. Taking it anew could undo a later correction."""
        return source_digest(self.sha256), source_digest(sha256_of([b64decode(self.remaining)]))

    def apply(self, lake: Lake) -> None:
        store, remaining = lake.store, b64decode(self.remaining)
        is_as_it_was = sha256_of([store.read(self.key) or b""]) == self.sha256
        if is_as_it_was and self.new_key == self.key:
            store.rewrite(self.key, remaining, lake.scratch)
        elif is_as_it_was:
            store.create(self.new_key, remaining, lake.scratch)
            store.purge(self.key)
        if self.was_taken and (entry := store.entry(self.new_key)) and store.read(self.new_key) == remaining:
            lake.create(label_inbox.receipt_of(entry), b"")


def source_digest(sha256: str) -> str:
    return digest_of(sha256, repr(Options()))
