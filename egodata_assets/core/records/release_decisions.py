"""What people decided about a release, and where it was delivered."""

from datetime import datetime

from pydantic import Field

from egodata_assets.core.records.base import Record, is_unset


class Approval(Record):
    """A person's approval of a release, tied to its digest and its checksum list."""

    by: str
    at: datetime
    digest: str
    checksum_list_sha256: str
    release: str  # a key in the lake, as is each of `evidence`
    evidence: tuple[str, ...]
    waived: tuple[str, ...] = ()  # privacy checks that could not run
    why: str | None = None


class Rejection(Record):
    """A person's refusal to approve a release."""

    by: str
    why: str
    at: datetime


class Pointer(Record):
    """A move of `latest`."""

    version: str
    by: str
    why: str
    at: datetime


class Delivery(Record):
    """A copy of a release to a destination outside the lake."""

    to: str
    is_public: bool
    is_verified: bool  # False while it is copied
    commit: str | None = Field(default=None, exclude_if=is_unset)  # on the Hugging Face Hub
    by: str
    at: datetime


class Recall(Record):
    """The withdrawal of an approved release, with the episodes that caused it."""

    by: str
    why: str
    at: datetime
    episodes: tuple[str, ...]


class Erased(Record):
    """All that is left of a release whose files were erased."""

    by: str
    why: str
    at: datetime
    digest: str
    episodes: tuple[str, ...]  # those of the erased captures
    other_episodes: tuple[str, ...]
