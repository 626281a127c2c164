"""Finds the contributors and authorizations whose decisions apply to a capture, including former ones."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.manifest import Manifest, person_key
from egodata_assets.core.records.rights import Scope, Spelling, Tie

_KEYS: dict[Scope, tuple[str, ...]] = {
    "contributor": ("contributor",),
    "authorization": ("authorization", "authorization_id"),
}


@dataclass(frozen=True)
class Binding:
    """A contributor's or an authorization's rights log, and how far it applies to a capture."""

    scope: Scope
    log: str
    is_named: bool = False  # the current manifest names it; only then do its grants count
    is_only_alike: bool = False  # the capture never had this name, but has another spelling of it
    replaced_at: datetime | None = None
    corrected_at: datetime | None = None  # when a person said that the capture is someone else's

    def force_of(self, decided_at: datetime) -> Literal["holds", "unclear"] | None:
        """Return whether a decision made at this time applies (`holds`), may apply (`unclear`) or does not (None)."""
        if self.corrected_at and decided_at > self.corrected_at:
            return None
        return "unclear" if self.is_only_alike or (self.replaced_at and decided_at > self.replaced_at) else "holds"


class _Naming(NamedTuple):
    name: str
    at: datetime
    is_correction: bool


def loose_key(name: str) -> str:
    """Return a name without case, punctuation or leading zeros, so that `c-014`, `C 14` and `c014` match."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\W_]+", "", person_key(name))) or person_key(name)


def index_spelling(lake: Lake, scope: str, name: str) -> None:
    """Index a name's log by its loose key, so that other spellings find it. Only hashes are stored."""
    log = ledger.RIGHTS_OF[scope](name)
    if Spelling(log=log) not in lake.history(_spellings(scope, name), Spelling):
        lake.append(_spellings(scope, name), Spelling(log=log))


def bindings(
    lake: Lake, capture: str, manifest: Manifest, amendments: Sequence[Amendment], ties: Sequence[Tie]
) -> list[Binding]:
    """Return the rights logs of every name that the capture has or had, and of similar spellings.

    Logs that a person has detached are left out, unless the current manifest names them.
    """
    revisions = lake.history(ledger.revisions(capture), Revision)
    amended_keys = {key.removeprefix("extra.") for amendment in amendments for key in amendment.values}
    may_have_changed = len(revisions) > 1 or any(key in amended_keys for keys in _KEYS.values() for key in keys)
    uploads = [_as_uploaded(lake, revision) for revision in revisions] if may_have_changed else []
    detached = {tie.source for tie in ties if tie.action == "detach"}
    by_log: dict[str, Binding] = {}
    for scope in _KEYS:
        current, log_of = getattr(manifest, scope), ledger.RIGHTS_OF[scope]
        namings = list(_namings(scope, revisions, uploads, amendments))
        for name in dict.fromkeys(filter(None, [current, *(naming.name for naming in namings)])):
            is_named = bool(current) and log_of(name) == log_of(current)
            binding = Binding(scope, log_of(name), True) if is_named else _former(scope, name, current, namings)
            by_log.setdefault(binding.log, binding)
        for spelling in lake.history(_spellings(scope, current), Spelling) if current else ():
            by_log.setdefault(spelling.log, Binding(scope, spelling.log, is_only_alike=True))
    return [binding for binding in by_log.values() if binding.is_named or source_of(binding) not in detached]


def source_of(binding: Binding) -> str:
    """Return the id by which a `detach` decision refers to this binding."""
    return digest_of(binding.log)[:32]


def _spellings(scope: str, name: str) -> str:
    return f"decisions/spellings/{digest_of(scope, loose_key(name))[:32]}"


def _as_uploaded(lake: Lake, revision: Revision) -> Manifest:
    return read_manifests(custody.manifest_bytes(lake, revision.files, revision.manifests)).manifest


def _namings(
    scope: Scope, revisions: Sequence[Revision], uploads: Sequence[Manifest], amendments: Sequence[Amendment]
) -> Iterator[_Naming]:
    """Yield each time the capture was given a name, oldest first. A manifest that repeats the last is skipped."""
    last_uploaded = None
    for number, (revision, manifest) in enumerate(zip(revisions, uploads, strict=False), start=1):
        if (name := getattr(manifest, scope)) and name != last_uploaded:
            yield _Naming(last_uploaded := name, revision.at, False)
        for amendment in (logged for logged in amendments if min(logged.revision, len(revisions)) == number):
            for key, value in amendment.values.items():
                if value and key.removeprefix("extra.") in _KEYS[scope]:
                    yield _Naming(str(value), amendment.at, amendment.through == "amend")


def _former(scope: Scope, name: str, current: str | None, namings: Sequence[_Naming]) -> Binding:
    """Return the binding of a former name. Dropping or respelling a name does not make the capture someone else's."""
    log = ledger.RIGHTS_OF[scope](name)
    last = max(n for n, naming in enumerate(namings) if loose_key(naming.name) == loose_key(name))
    later = namings[last + 1 :]
    if loose_key(current or name) == loose_key(name) and not (later and not current):
        return Binding(scope, log)
    return Binding(
        scope,
        log,
        replaced_at=(later[0] if later else namings[last]).at,
        corrected_at=next((naming.at for naming in later if naming.is_correction), None),
    )
