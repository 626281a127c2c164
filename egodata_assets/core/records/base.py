"""The base of every record, and the small values that many of them share."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic_core import to_jsonable_python


class Record(BaseModel):
    """A frozen model that rejects unknown fields, infinities and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def is_unset(value: object) -> bool:
    """Return whether a value is None. As a new field's `exclude_if`, it keeps older digests as they were."""
    return value is None


class Origin(StrEnum):
    """The way in which a value was obtained."""

    MEASURED = "measured"
    HUMAN_LABEL = "human_label"
    ESTIMATE = "estimate"
    SIM_TRUTH = "sim_truth"
    GENERATED = "generated"


def weakest(origins: Iterable[Origin]) -> Origin:
    """Return the least trustworthy origin, which is all that a mix of these may claim."""
    order = (Origin.MEASURED, Origin.SIM_TRUTH, Origin.HUMAN_LABEL, Origin.ESTIMATE, Origin.GENERATED)
    return max(origins, key=order.index)


class Checksum(Record):
    """A file's SHA-256 and size."""

    sha256: str
    size_bytes: int


NAME_RULE = "Use up to 100 letters, digits, `-`, `_` and `.`, and begin with a letter or a digit."


def is_name(text: str) -> bool:
    """Return whether `text` is safe as one part of a path, an S3 key and a partition key."""
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", text) is not None and ".." not in text


def _valid_name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"is {text!r}, which cannot be a name. {NAME_RULE}")
    return text


Name = Annotated[str, AfterValidator(_valid_name)]


def slug(text: str) -> str:
    """Turn text into a lower-case ASCII name of at most 60 characters, or `capture` if nothing is left."""
    plain = "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    return re.sub(r"[^a-z0-9]+", "-", plain.lower())[:60].strip("-") or "capture"


def canonical(value: object) -> str:
    """Return a value as compact JSON with sorted keys."""
    return json.dumps(to_jsonable_python(value), sort_keys=True, separators=(",", ":"))


def digest_of(*values: object) -> str:
    """Return the SHA-256 of the values' canonical JSON."""
    return hashlib.sha256(canonical(values).encode()).hexdigest()


def now() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)
