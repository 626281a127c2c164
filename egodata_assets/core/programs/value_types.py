"""Validated value types that several sections of a program share."""

from typing import Annotated

from pydantic import AfterValidator, Field

from egodata_assets.core.records.manifest import PLAIN_KEYS, manifest_key, suggest_key

Share = Annotated[float, Field(ge=0, le=1)]


def _manifest_key(written: str) -> str:
    key = manifest_key(written)
    if key not in PLAIN_KEYS and (suggestion := suggest_key(key)):
        raise ValueError(f"is {written!r}, which is not a manifest key. The nearest is `{suggestion}`.")
    return key


def _manifest_keys(written: str) -> str:
    return "+".join(map(_manifest_key, written.split("+")))


ManifestKey = Annotated[str, AfterValidator(_manifest_key)]
JoinedManifestKeys = Annotated[str, AfterValidator(_manifest_keys)]  # one key, or several joined by `+`
