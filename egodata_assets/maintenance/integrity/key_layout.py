"""Classifies the lake's objects by the pattern of their keys."""

import re

from egodata_assets.capture.ingest import inbox
from egodata_assets.catalog import SNAPSHOTS
from egodata_assets.core.records.base import is_name
from egodata_assets.curation.search import index
from egodata_assets.release.versions import ReleaseName

TIERS = ("raw", "working", "export", "approved", "decisions", "state", SNAPSHOTS)
RECORD = "record.json"
ORIGINAL = re.compile(r"raw/objects/[0-9a-f]{2}/(?P<sha256>[0-9a-f]{64})")
STATE = re.compile(r"state/(?P<capture>[^_/][^/]*)/\d{6,}\.json")
DRAWN_STATE = re.compile(r"working/(?P<capture>[^/]+)/verdicts/(?P<program>[^/]+)/[^/]+/\d{6,}\.json")
REVISION = re.compile(r"raw/captures/[^/]+/\d{6,}\.json")
NUMBERED = re.compile(r"(?P<log>.+)/(?P<number>\d{6,})\.json")
CAPTURE_STEP = re.compile(r"working/[^_/][^/]*/[^/]+/[0-9a-f]{32}(?=/)")
_STEP = rf"{CAPTURE_STEP.pattern}|working/_releases(?:/[^/]+){{3}}|working/_reports/[^/]+"
_STEP += r"|(?:export|working/_shards)(?:/[^/]+){2}"
ANY_STEP = re.compile(rf"(?:{_STEP})(?=/)")
_ATTEMPT = re.compile(rf"(?:{_STEP})/[0-9a-f]{{12}}(?=/)")
_CAPTURE = re.compile(r"(?:raw/captures|decisions/captures|working|state)/([^_./][^/]*)/")
_RELEASE = re.compile(
    r"(?:export|working/_releases|decisions/releases)/([^/]+)/([^/]+)/|approved/([^/]+)/([^/]+)\.(?:json|recalled)$"
)
_RECORDS_WITHOUT_SUFFIX = ("decisions/", "approved/", f"{inbox.RECEIPTS}/", f"{inbox.LABEL_RECEIPTS}/")


def attempt_of(key: str) -> str | None:
    """Return the folder of the step attempt that a payload belongs to, or None for any other key."""
    return match[0] if (match := _ATTEMPT.match(key)) else None


def record_of(attempt: str) -> str:
    """Return the key of the record that would commit an attempt's folder."""
    return f"{attempt.rpartition('/')[0]}/{RECORD}"


def capture_of(key: str) -> str | None:
    """Return the id of the capture that a key belongs to, if any."""
    return match[1] if (match := _CAPTURE.match(key)) else None


def release_of(key: str) -> ReleaseName | None:
    """Return the release that a key belongs to, if any."""
    parts = [part for part in match.groups() if part] if (match := _RELEASE.match(key)) else []
    return ReleaseName(*parts) if parts and all(map(is_name, parts)) else None


def is_state(key: str) -> bool:
    """Return whether a key is a capture's state, under its own program or one that draws on it."""
    return bool(STATE.fullmatch(key) or DRAWN_STATE.fullmatch(key))


def is_marker(key: str, size_bytes: int) -> bool:
    """Return whether an object is a marker: an empty file whose existence is all that matters."""
    return key.startswith("state/_") and not size_bytes


def carries_its_checksum(key: str) -> bool:
    """Return whether an object embeds its own checksum, as records and snapshots do."""
    if attempt_of(key) or key.rpartition("/")[2].startswith("."):
        return False
    return key.endswith((".json", ".parquet", index.SUFFIX)) or key.startswith(_RECORDS_WITHOUT_SUFFIX)
