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
    """A permission that a contributor can grant or withdraw."""

    RECORD = "record"
    ANNOTATE = "annotate"
    VENDOR_ACCESS = "vendor_access"
    DELIVER = "deliver"
    COMMERCIAL_TRAIN = "commercial_train"
    RETAIN = "retain"
    PUBLISH = "publish"


def parse_rights(value: object) -> tuple[Right, ...]:
    """Parse a list, `record,deliver` or `all` into rights, in their fixed order."""
    return _rights_in(",".join(map(str, value)) if isinstance(value, list | tuple) else str(value))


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
    """The intended use of a release."""

    RESEARCH = "research"
    COMMERCIAL_TRAIN = "commercial_train"
    PUBLISH = "publish"

    @property
    def rights(self) -> tuple[Right, ...]:
        """Return the rights that this use needs beyond the program's own."""
        return () if self is Use.RESEARCH else (Right(self),)


def parse_moment(value: object) -> datetime:
    """Parse an ISO date or time into UTC. A date means its midnight, and a time with no zone is UTC."""
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip().replace("/", "-"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"is {value!r}, not a date. Write it like 2027-03-31 or 2027-03-31T12:00Z.") from None


Moment = Annotated[datetime, BeforeValidator(parse_moment)]


class RightsDecision(Record):
    """A grant or a withdrawal of rights."""

    action: Literal["grant", "withdraw"]
    rights: Rights
    by: str
    why: str | None = None
    reference: str | None = None  # to the consent form or the policy
    expires: Moment | None = None
    at: datetime


type TieKind = Literal["withdrawal", "erasure", "marks", "rejection", "drop", "correction"]


class Tie(Record):
    """A restriction inherited from a capture with the same footage, or a person's decision to detach it."""

    action: Literal["tie", "detach"]
    kind: TieKind
    source: str  # a digest, so that an erased capture leaves no name
    rights: Rights = ()  # that were withdrawn there
    decisions: int = 0  # for other kinds, how many decisions the source had
    evidence: str = ""
    is_certain: bool = True
    by: str
    why: str | None = None
    at: datetime

    @property
    def subject(self) -> tuple[str, str]:
        """Return what the tie is about: its kind and its source."""
        return self.kind, self.source

    @property
    def restricts(self) -> bool:
        """Return whether this entry imposes a restriction."""
        return self.action == "tie" and bool(self.rights or self.decisions)

    def exceeds(self, earlier: "Tie") -> bool:
        """Return whether this covers a right or a decision that `earlier` did not."""
        return not set(self.rights) <= set(earlier.rights) or self.decisions > earlier.decisions


class Spelling(Record):
    """A pointer from a normalized name to the rights log of one spelling of it."""

    log: str


type Scope = Literal["capture", "contributor", "authorization", "source"]


class Grant(Record):
    """The source and the expiry of a right that a capture has."""

    scope: Scope
    reference: str | None
    at: datetime
    expires: datetime | None


class Eligibility(Record):
    """The rights that a capture has and lacks, and what keeps it out of releases."""

    held: Rights
    blockers: tuple[str, ...]
    grants: dict[Right, Grant] = {}  # for each right in `held`
    lapsed: Rights = ()  # withdrawn or expired
    withdrawn: Rights = ()  # or refused, for this very capture or what it was made from
    is_tied: bool = False  # a decision on a copy of its footage restricts it
    logs: tuple[str, ...] = ()  # of the contributor and the authorization whose decisions hold for it
    retention_days: float | None = None
    sources: dict[str, int] = {}  # a derived capture's sources, by state number: 0 if absent, -1 in a cycle

    @property
    def eligible(self) -> bool:
        """Return whether no missing right blocks the capture."""
        return not self.blockers

    @property
    def until(self) -> datetime | None:
        """Return when the first grant expires, or None if none does."""
        return min((grant.expires for grant in self.grants.values() if grant.expires), default=None)
