"""What arrived for a capture, and what people said about it afterwards."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from egodata_assets.core.records.base import Checksum, Record
from egodata_assets.core.records.rights import Right


class Revision(Record):
    """One upload of a capture."""

    source: str
    identity: str
    files: dict[str, Checksum]  # by path inside the capture
    manifests: tuple[str, ...] = ()
    outside_links: tuple[str, ...] = ()  # not followed
    by: str
    at: datetime


class Amendment(Record):
    """Values laid over the manifest. None removes a key."""

    through: Literal["ingest", "amend"]
    values: dict[str, JsonValue] = {}
    rights: dict[Right, bool] = {}  # declared, as in a manifest, so never stronger than a withdrawal
    by: str
    why: str
    at: datetime


class IdentityClaim(Record):
    capture: str
