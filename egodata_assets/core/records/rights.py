"""The seven rights, and people's decisions about them."""

import re
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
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
    return _rights_in(",".join(map(str, given)) if isinstance(given, list | tuple) else str(given))


@lru_cache  # every state has several lists of them
def _rights_in(text: str) -> tuple[Right, ...]:
    text = re.sub(r"(vendor|commercial)[ -]", r"\1_", text.lower())
    words = set(re.split(r"[\s,;|]+", text)) - {"", "none"}
    for word in sorted(words - {"all", *Right}):
        raise ValueError(
            f"has {word!r}, which is not a right. The nearest is `{nearest(word, Right)}`; "
            f"the rights are {', '.join(Right)}."
        )
    return tuple(right for right in Right if right in words or "all" in words)


Rights = Annotated[tuple[Right, ...], BeforeValidator(parse_rights)]


class Use(StrEnum):
    """What a release is for."""

    RESEARCH = "research"
    COMMERCIAL_TRAIN = "commercial_train"
    PUBLISH = "publish"

    @property
    def rights(self) -> tuple[Right, ...]:
        """Beyond its program's own."""
        return () if self is Use.RESEARCH else (Right(self),)


def parse_moment(given: object) -> datetime:
    """A date is its first moment, and a time with no zone is UTC."""
    try:
        moment = given if isinstance(given, datetime) else datetime.fromisoformat(str(given).strip().replace("/", "-"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"is {given!r}, not a date. Write it like 2027-03-31 or 2027-03-31T12:00Z.") from None


Moment = Annotated[datetime, BeforeValidator(parse_moment)]


class RightsDecision(Record):
    action: Literal["grant", "withdraw"]
    rights: Rights
    by: str
    why: str | None = None
    reference: str | None = None  # to the consent form or the policy
    expires: Moment | None = None
    at: datetime


type TieKind = Literal["withdrawal", "erasure", "marks", "rejection", "correction"]


class Tie(Record):
    """A restriction that a capture takes from another with the same footage, or a person's word that it does not."""

    action: Literal["tie", "detach"]
    kind: TieKind
    source: str  # a digest, so that an erased capture leaves no name
    rights: Rights = ()  # that were withdrawn there
    decisions: int = 0  # of any other kind, how many had been made there
    evidence: str = ""
    is_certain: bool = True
    by: str
    why: str | None = None
    at: datetime

    @property
    def subject(self) -> tuple[str, str]:
        return self.kind, self.source

    @property
    def restricts(self) -> bool:
        return self.action == "tie" and bool(self.rights or self.decisions)

    def exceeds(self, earlier: "Tie") -> bool:
        return not set(self.rights) <= set(earlier.rights) or self.decisions > earlier.decisions


class Spelling(Record):
    """Leads from any spelling of a name to the log of one."""

    log: str


type Scope = Literal["capture", "contributor", "authorization", "source"]


class Grant(Record):
    scope: Scope
    reference: str | None
    at: datetime
    expires: datetime | None


class Eligibility(Record):
    held: Rights
    blockers: tuple[str, ...]
    grants: dict[Right, Grant] = {}  # of those that are held
    lapsed: Rights = ()  # withdrawn or expired
    withdrawn: Rights = ()  # or refused, for this very capture or what it was made from
    is_tied: bool = False  # a decision on a copy of its footage restricts it
    logs: tuple[str, ...] = ()  # of the contributor and the authorization whose decisions hold for it
    retention_days: float | None = None
    sources: dict[str, int] = {}  # of a derivative, with the number of each one's state: 0 if absent, -1 in a ring

    @property
    def eligible(self) -> bool:
        return not self.blockers

    @property
    def until(self) -> datetime | None:
        """When this next changes by itself."""
        return min((grant.expires for grant in self.grants.values() if grant.expires), default=None)
