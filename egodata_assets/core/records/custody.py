"""What arrived for a capture, and what people said about it afterwards."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from egodata_assets.core.records.base import Checksum, Record
from egodata_assets.core.records.rights import Right


class DatasetPart(Record):
    """A capture's place in its source dataset."""

    reader: str
    name: str
    recordings: tuple[str, ...]  # those that its dataset lists for it, here or not
    passed_over: tuple[str, ...] = ()  # the dataset's files that are no episode's, with `*` for what counts them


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
    """Something that a sheet said of a capture, and that could not be understood."""

    about: tuple[str, ...]  # an answer to any of these settles it; the first is a manifest key or a right
    message: str


class Amendment(Record):
    """Values laid over the manifest. None removes a key."""

    through: Literal["ingest", "amend"]
    revision: int  # the upload that it was made for
    values: dict[str, JsonValue] = {}
    rights: dict[Right, bool] = {}  # as a sheet declares them: yes never beats a withdrawal, and no needs a later grant
    doubts: tuple[Doubt, ...] = ()
    settles: tuple[str, ...] = ()  # what earlier doubts were about
    by: str
    why: str
    at: datetime


class IdentityClaim(Record):
    capture: str


class Tombstone(Record):
    by: str
    why: str
    at: datetime
