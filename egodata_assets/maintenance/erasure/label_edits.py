"""Rewrites a label file in the inbox without an erased person's rows."""

from base64 import b64decode

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.checksums import sha256_of
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.labels.drafts import Options


class LabelEdit(Record):
    """The rewrite of a label file that other captures need. The journal holds the new contents, in case of a crash."""

    key: str
    new_key: str  # differs from `key` if that has an erased name in it
    sha256: str
    remaining: str  # in base64
    was_taken: bool

    @property
    def digests(self) -> tuple[str, str]:
        """Return the file's import digest before and after, so that it is not imported again over later corrections."""
        return source_digest(self.sha256), source_digest(sha256_of([b64decode(self.remaining)]))

    def apply(self, lake: Lake) -> None:
        """Rewrite the file unless it has changed since, and keep it marked as imported. Safe to repeat."""
        store, remaining = lake.store, b64decode(self.remaining)
        is_unchanged = sha256_of([store.read(self.key) or b""]) == self.sha256
        if is_unchanged and self.new_key == self.key:
            store.rewrite(self.key, remaining, lake.scratch)
        elif is_unchanged:
            store.create(self.new_key, remaining, lake.scratch)
            store.purge(self.key)
        if self.was_taken and (entry := store.entry(self.new_key)) and store.read(self.new_key) == remaining:
            lake.create(inbox.label_receipt(entry), b"")


def source_digest(sha256: str) -> str:
    """Return the digest under which an import with default options records a file with this SHA-256."""
    return digest_of(sha256, repr(Options()))
