"""The seven rights, and people's decisions about them."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator

from egodata_assets.core.errors import nearest
from egodata_assets.core.records.base import Record


class Right(StrEnum):
    RECORD = "record"
    ANNOTATE = "annotate"
    VENDOR_ACCESS = "vendor_access"
    DELIVER = "deliver"
    COMMERCIAL_TRAIN = "commercial_train"
    RETAIN = "retain"
    PUBLISH = "publish"


def parse_rights(given: object) -> tuple[Right, ...]:
    """Rights from a list, from `record,deliver` or from `all`, in their fixed order."""
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    text = re.sub(r"(vendor|commercial)[ -]", r"\1_", text.lower())
    words = set(re.split(r"[\s,;|]+", text)) - {"", "none"}
    for word in sorted(words - {"all", *Right}):
        raise ValueError(
            f"has {word!r}, which is not a right. The nearest is `{nearest(word, Right)}`; "
            f"the rights are {', '.join(Right)}."
        )
    return tuple(right for right in Right if right in words or "all" in words)


Rights = Annotated[tuple[Right, ...], BeforeValidator(parse_rights)]


class RightsDecision(Record):
    action: Literal["grant", "withdraw"]
    rights: Rights
    by: str
    why: str | None = None
    at: datetime


class Eligibility(Record):
    held: Rights
    blockers: tuple[str, ...]

    @property
    def eligible(self) -> bool:
        return not self.blockers
