"""Values that people lay over a manifest, checked before they are recorded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.core.documents import parse_yaml
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Amendment
from egodata_assets.core.records.manifest import STRUCTURED_KEYS, manifest_key
from egodata_assets.core.records.rights import Right, parse_rights


@dataclass(frozen=True)
class Overrides:
    values: dict[str, JsonValue] = field(default_factory=dict)
    rights: dict[Right, bool] = field(default_factory=dict)

    def __or__(self, other: "Overrides") -> "Overrides":
        return Overrides(self.values | other.values, self.rights | other.rights)

    def __bool__(self) -> bool:
        return bool(self.values or self.rights)

    def as_amendment(self, through: Literal["ingest", "amend"], by: str, why: str, revision: int = 0) -> Amendment:
        return Amendment(
            through=through, revision=revision, values=self.values, rights=self.rights, by=by, why=why, at=now()
        )


def parse_overrides(given: Mapping[str, str], where: str) -> Overrides:
    """Overrides from text. An empty value removes its key, and a key that holds a structure takes YAML."""
    values: dict[str, JsonValue] = {}
    for written, text in given.items():
        top, dot, inner = written.strip().partition(".")
        key = manifest_key(top)
        if key == "rights":
            try:
                named = parse_rights(text.strip("[] "))
            except ValueError as error:
                raise BadDataError(f"{where}: `rights` {error}") from None
            values[key] = [str(right) for right in named]
        elif key in (*STRUCTURED_KEYS, "objects") and text.lstrip().startswith(("[", "{")):
            values[key + dot + inner] = parse_yaml(f"{where} {key}", text)[0]
        elif key == "events" and not inner:
            values[key] = [word.strip() for word in text.replace(";", ",").split(",") if word.strip()] or None
        else:
            values[key + dot + inner if key in STRUCTURED_KEYS else manifest_key(written.replace(".", " "))] = (
                text.strip() or None
            )
    whole: dict[str, JsonValue] = {key: value for key, value in values.items() if "." not in key}
    faults = read_manifests({}, [Overrides(whole).as_amendment("amend", "", "")]).faults
    if faults:
        raise BadDataError(" ".join(fault.replace("the amended manifest", where, 1) for fault in faults))
    return Overrides(values)


def key_values(pairs: Iterable[str], option: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"{option} {pair!r} must be KEY=VALUE, as in {option} contributor=c-014.")
        if given.setdefault(key.strip(), value) != value:
            raise UsageError(f"{option} gives {key.strip()} twice. Keep one.")
    return given


def amend(lake: Lake, changes: Mapping[str, Overrides], by: str, why: str) -> list[str]:
    """Record the changes to each capture: all of them, or none if one is invalid. Gives the captures that changed."""
    if not by.strip() or not why.strip():
        raise UsageError("An amendment records who made it and why. Give both.")
    amendments: dict[str, Amendment] = {}
    for capture, overrides in changes.items():
        if overrides.values.get("id", capture) != capture:
            raise UsageError(f"The id of {capture} cannot be amended: releases and decisions refer to it.")
        held = custody.load(lake, capture)
        amendment = overrides.as_amendment("amend", by, why, held.number)
        before, after = held.stated, custody.load(lake, capture, [amendment]).stated
        if new_faults := [fault for fault in after.faults if fault not in before.faults]:
            raise BadDataError(f"{capture}: this would make its manifest invalid. {' '.join(new_faults)}")
        for key in after.astray[len(before.astray) :]:
            raise BadDataError(f"{capture}: its manifest has nothing at `{key}`. Give the whole list instead.")
        if after != before:
            amendments[capture] = amendment
    for capture, amendment in amendments.items():
        with ledger.changing(lake, capture):
            lake.append(ledger.amendments(capture), amendment)
    return list(amendments)
