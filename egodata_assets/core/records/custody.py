"""What arrived for a capture, and what people said about it afterwards."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from egodata_assets.core.records.base import Checksum, Record, is_unset
from egodata_assets.core.records.rights import Right


class DatasetPart(Record):
    """A capture's place in its source dataset."""

    reader: str
    name: str
    recordings: tuple[str, ...]  # the files that the dataset lists for it, present or not
    passed_over: tuple[str, ...] = ()  # files that belong to no episode, with `*` in place of numbers


class Revision(Record):
    """One upload of a capture."""

    source: str
    identity: str
    files: dict[str, Checksum]  # by path inside the capture
    manifests: tuple[str, ...] = ()
    outside_links: tuple[str, ...] = ()  # not followed
    part: DatasetPart | None = None
    by: str
    at: datetime


class Doubt(Record):
    """A value that a sheet gave for a capture, and that could not be understood."""

    about: tuple[str, ...]  # an answer to any of these settles it; the first is a manifest key or a right
    message: str


class Amendment(Record):
    """Values that override a manifest's. None removes a key."""

    through: Literal["ingest", "amend"]
    revision: int  # the upload that it was made for
    values: dict[str, JsonValue] = {}
    rights: dict[Right, bool] = {}  # from a sheet: a yes never lifts a withdrawal, and a no needs a later grant
    doubts: tuple[Doubt, ...] = ()
    settles: tuple[str, ...] = ()  # what earlier doubts were about
    by: str
    why: str
    at: datetime


class IdentityClaim(Record):
    """A pointer from an identity or an upload to the capture that owns it."""

    capture: str
    # Set where the capture is the same episode in other files: these hold its footage too, so erasure must know them.
    files: dict[str, Checksum] | None = Field(default=None, exclude_if=is_unset)


class Tombstone(Record):
    """The record that a file or a capture was erased, which keeps it from being ingested again."""

    by: str
    why: str
    at: datetime
