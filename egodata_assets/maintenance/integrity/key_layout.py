"""What a key's place in the lake says about it."""

import re

from egodata_assets.capture.ingest import inbox
from egodata_assets.catalog import SNAPSHOTS
from egodata_assets.core.records.base import is_name
from egodata_assets.release.versions import ReleaseName

TIERS = ("raw", "working", "export", "approved", "decisions", "state", SNAPSHOTS)
RECORD = "record.json"
ORIGINAL = re.compile(r"raw/objects/[0-9a-f]{2}/(?P<sha256>[0-9a-f]{64})")
STATE = re.compile(r"state/(?P<capture>[^_/][^/]*)/\d{6,}\.json")
DRAWN_STATE = re.compile(r"working/(?P<capture>[^/]+)/verdicts/(?P<program>[^/]+)/[^/]+/\d{6,}\.json")
REVISION = re.compile(r"raw/captures/[^/]+/\d{6,}\.json")
NUMBERED = re.compile(r"(?P<log>.+)/(?P<number>\d{6,})\.json")
SNAPSHOT = re.compile(rf"{SNAPSHOTS}/(?P<number>\d{{6,}})\.parquet")
CAPTURE_STEP = re.compile(r"working/[^_/][^/]*/[^/]+/[0-9a-f]{32}(?=/)")
_STEP = rf"{CAPTURE_STEP.pattern}|working/_releases(?:/[^/]+){{3}}|working/_reports/[^/]+|export(?:/[^/]+){{2}}"
ANY_STEP = re.compile(rf"(?:{_STEP})(?=/)")
_ATTEMPT = re.compile(rf"(?:{_STEP})/[0-9a-f]{{12}}(?=/)")
_CAPTURE = re.compile(r"(?:raw/captures|decisions/captures|working|state)/([^_./][^/]*)/")
_RELEASE = re.compile(
    r"(?:export|working/_releases|decisions/releases)/([^/]+)/([^/]+)/|approved/([^/]+)/([^/]+)\.(?:json|recalled)$"
)
_RECORDS_WITHOUT_SUFFIX = ("decisions/", "approved/", f"{inbox.RECEIPTS}/", f"{inbox.LABEL_RECEIPTS}/")


def attempt_of(key: str) -> str | None:
    """The folder of one attempt at a step, if the key is a payload in it."""
    return found[0] if (found := _ATTEMPT.match(key)) else None


def record_of(attempt: str) -> str:
    return f"{attempt.rpartition('/')[0]}/{RECORD}"


def capture_of(key: str) -> str | None:
    return found[1] if (found := _CAPTURE.match(key)) else None


def release_of(key: str) -> ReleaseName | None:
    parts = [part for part in found.groups() if part] if (found := _RELEASE.match(key)) else []
    return ReleaseName(*parts) if parts and all(map(is_name, parts)) else None


def is_state(key: str) -> bool:
    return bool(STATE.fullmatch(key) or DRAWN_STATE.fullmatch(key))


def is_marker(key: str, size_bytes: int) -> bool:
    """It says all that it has to say by being there."""
    return key.startswith("state/_") and not size_bytes


def carries_its_checksum(key: str) -> bool:
    if attempt_of(key) or key.rpartition("/")[2].startswith("."):
        return False
    return key.endswith((".json", ".parquet")) or key.startswith(_RECORDS_WITHOUT_SUFFIX)
