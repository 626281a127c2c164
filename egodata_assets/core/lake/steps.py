"""A step of work, and the record that commits its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import JsonValue

from egodata_assets.core.lake.ranged import StoredFile
from egodata_assets.core.records.base import Checksum, Record, digest_of


@dataclass(frozen=True)
class Step:
    """One piece of work. Its key covers all that its result depends on."""

    method: str
    version: int
    inputs: Mapping[str, str]
    settings: object = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Return the digest of the step's method, version, inputs and settings."""
        return digest_of(self.method, self.version, self.inputs, self.settings)


class Derived[T: Record](Record):
    """A step's record. It is written last, so it is the step's commit."""

    location: str
    key: str
    method: str
    version: int
    inputs: dict[str, str]
    settings: JsonValue
    status: str
    folder: str
    files: dict[str, Checksum]
    result: T
    at: datetime

    def stored(self, name: str) -> StoredFile:
        """Return where one of the step's files is in the lake."""
        return StoredFile(f"{self.folder}/{name}", self.files[name].size_bytes)
