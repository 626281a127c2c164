"""Parses, validates and records people's changes to a capture's manifest."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import JsonValue

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import consent, custody
from egodata_assets.capture.ingest.custody import Custody
from egodata_assets.capture.ingest.implied_episodes import listing_for
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.capture.ingest.overlay import AmendmentStatus
from egodata_assets.core import decisions
from egodata_assets.core.documents import parse_yaml
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Amendment, Doubt
from egodata_assets.core.records.manifest import STRUCTURED_KEYS, manifest_key
from egodata_assets.core.records.rights import Right, parse_rights


@dataclass(frozen=True)
class Overrides:
    """Manifest values, rights and doubts that are to be recorded as an amendment."""

    values: dict[str, JsonValue] = field(default_factory=dict)
    rights: dict[Right, bool] = field(default_factory=dict)
    doubts: tuple[Doubt, ...] = ()
    answers: frozenset[str] = frozenset()  # the keys that it answers clearly, which settles earlier doubts
    placed_rows: frozenset[str] = frozenset()  # tokens of the sheet's rows that match exactly one capture
    unnamed: frozenset[Right] = frozenset()  # the rights that only the word `all` gives, which a licence can withhold

    def __or__(self, other: "Overrides") -> "Overrides":
        """Merge two sets of overrides. The right side's values win, and a refusal on either side wins."""
        rights = {right: allowed and self.rights.get(right, True) for right, allowed in other.rights.items()}
        doubts = tuple(dict.fromkeys((*self.doubts, *other.doubts)))
        answers, placed_rows = self.answers | other.answers, self.placed_rows or other.placed_rows
        named = (self.rights.keys() - self.unnamed) | (other.rights.keys() - other.unnamed)
        unnamed = (self.unnamed | other.unnamed) - named
        return Overrides(self.values | other.values, self.rights | rights, doubts, answers, placed_rows, unnamed)

    def withholding(self, rights: Collection[Right]) -> "Overrides":
        """Return these overrides without those of `rights` that nobody named."""
        kept = {right: yes for right, yes in self.rights.items() if right not in self.unnamed or right not in rights}
        return replace(self, rights=kept, unnamed=self.unnamed.difference(rights))

    def __bool__(self) -> bool:
        return bool(self.values or self.rights or self.doubts or self.answers)

    @classmethod
    def refusing(cls, rights: Collection[Right]) -> "Overrides":
        """Return overrides that refuse these rights and change nothing else."""
        return cls(rights={right: False for right in Right if right in rights})

    @property
    def refused(self) -> set[Right]:
        """Return the rights that are refused."""
        return {right for right, allowed in self.rights.items() if not allowed}

    def against(self, open_doubts: Collection[Doubt]) -> "Overrides":
        """Keep only the answers that settle one of `open_doubts`, and the doubts that are not open already."""
        asked = {key for doubt in open_doubts for key in doubt.about}
        asked -= {key for doubt in self.doubts if doubt in open_doubts for key in doubt.about}
        answers = frozenset(key for key in asked if key in self.answers or key in self.placed_rows)
        return replace(self, doubts=tuple(d for d in self.doubts if d not in open_doubts), answers=answers)

    def as_amendment(self, through: Literal["ingest", "amend"], by: str, why: str, revision: int = 0) -> Amendment:
        """Return these overrides as an amendment, dated now."""
        return Amendment(
            through=through,
            revision=revision,
            values=self.values,
            rights=self.rights,
            doubts=self.doubts,
            settles=tuple(sorted(self.answers)),
            by=by,
            why=why,
            at=now(),
        )


def parse_overrides(given: Mapping[str, str], where: str) -> Overrides:
    """Parse overrides from text. An empty value removes its key, and a structured key takes YAML.

    A list of `rights` refuses all others, and `consent=No` refuses every right.
    """
    values: dict[str, JsonValue] = {}
    refused = set[Right]()
    for written, text in given.items():
        top, dot, inner = written.strip().partition(".")
        key = manifest_key(top)
        if key == "rights":
            try:
                named = parse_rights(text.strip("[] "))
            except ValueError as error:
                raise BadDataError(f"{where}: `rights` {error}") from None
            values[key] = [str(right) for right in named]
            refused = set(Right) - set(named)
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
    return Overrides(values) | Overrides.refusing(refused | consent.refused_in(values))


def key_values(pairs: Iterable[str], option: str) -> dict[str, str]:
    """Parse the KEY=VALUE arguments of a command-line option."""
    given: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"{option} {pair!r} must be KEY=VALUE, as in {option} contributor=c-014.")
        if given.setdefault(key.strip(), value) != value:
            raise UsageError(f"{option} gives {key.strip()} twice. Keep one.")
    return given


def amend(lake: Lake, changes: Mapping[str, Overrides], by: str, why: str) -> list[str]:
    """Record the changes, or none if any is invalid, and return the captures that changed.

    A value that a capture already has is recorded too, so that later uploads cannot override it.
    """
    by, why = decisions.require_author("An amendment", by, why)

    def propose(capture: str) -> tuple[bool, list[Amendment]]:
        overrides, before = changes[capture], custody.load(lake, capture)
        answers = overrides.answers | overrides.values.keys()
        amendment = (
            replace(overrides, answers=answers).against(before.doubts).as_amendment("amend", by, why, before.number)
        )
        try:
            proposed = [*listing_for(lake, before, overrides.values, by), amendment]
            after = custody.load(lake, capture, proposed)
            check_amendment(before, after, overrides)
        except BadDataError as error:
            raise BadDataError(f"{capture}: {error}") from None
        is_changed = _outcome(after) != _outcome(before) or bool(_new_refusals(lake, capture, overrides.refused))
        return is_changed, proposed if is_changed or _corrections(after) != _corrections(before) else []

    proposals = lake.map_by(propose, changes)
    changed = [capture for capture, (is_changed, _) in proposals.items() if is_changed]
    amendments = {capture: proposed for capture, (_, proposed) in proposals.items() if proposed}
    with ledger.changing(lake, *amendments):
        logs = ((ledger.amendments(capture), one) for capture, proposed in amendments.items() for one in proposed)
        ledger.append_each(lake, logs)
    for capture, overrides in changes.items():
        if overrides.refused and (owner := custody.claim_identity(lake, custody.load(lake, capture)).owner):
            restrict(lake, owner, Overrides.refusing(overrides.refused), by, f"Said of its duplicate. {why}")
    return changed


def check_amendment(before: Custody, after: Custody, overrides: Overrides) -> None:
    """Raise `BadDataError` if the amendment that turns `before` into `after` cannot be recorded."""
    if overrides.values.get("id", before.id) != before.id:
        raise BadDataError("its id cannot be amended, as releases and decisions refer to it.")
    if new_faults := [fault for fault in after.stated.faults if fault not in before.stated.faults]:
        raise BadDataError(f"this would make its manifest invalid. {' '.join(new_faults)}")
    for change in after.changes:
        if change.is_astray and change.amendment > before.amendments:
            raise BadDataError(f"its manifest has nothing at `{change.key}`. Give the whole list instead.")


def restrict(lake: Lake, capture: str, overrides: Overrides, by: str, why: str) -> None:
    """Record only the new refusals, new doubts and settled doubts of `overrides`. Values and grants are ignored."""
    loaded = custody.load(lake, capture)
    additions = Overrides.refusing(_new_refusals(lake, capture, overrides.refused))
    if additions := additions | replace(overrides, values={}, rights={}).against(loaded.doubts):
        with ledger.changing(lake, capture):
            lake.append(ledger.amendments(capture), additions.as_amendment("ingest", by, why, loaded.number))


def _new_refusals(lake: Lake, capture: str, refused: set[Right]) -> set[Right]:
    recorded = lake.history(ledger.amendments(capture), Amendment) if refused else []
    return refused - consent.standing_refusals(lake, capture, recorded)


def _outcome(loaded: Custody) -> object:
    return loaded.stated, loaded.doubts, [change.key_now for change in loaded.changes if change.doubt]


def _corrections(loaded: Custody) -> dict[str, JsonValue]:
    in_force = (change for change in loaded.changes if change.is_correction and change.fate is AmendmentStatus.IN_FORCE)
    return {change.key_now: change.value for change in in_force}
