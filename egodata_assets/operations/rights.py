"""Grants and withdraws rights, and detaches a capture from decisions that are not about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger, rights
from egodata_assets.capture.ingest import consent, custody
from egodata_assets.core.decisions import is_person
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Amendment
from egodata_assets.core.records.rights import Right, RightsDecision, TieKind, parse_moment, parse_rights
from egodata_assets.operations.licenses import beyond_licenses
from egodata_assets.operations.processing import Process
from egodata_assets.operations.search import forget_withdrawn
from egodata_assets.pipeline import derivatives, selection
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import pseudonyms, recall, withdrawals


@dataclass(frozen=True)
class RightsChange:
    """The outcome of a decision on rights."""

    captures: list[str]  # all that it bears on, with copies of their footage and what was made from them
    owned: list[str]  # those that are beyond doubt under the name
    copies: list[str]
    spared: list[str]  # those that keep the rights, since a person said that they are someone else's
    affected: recall.Affected
    ends_rights: bool
    beyond_licenses: list[str]  # a warning for each dataset whose licence does not give what was granted

    @property
    def reached(self) -> list[str]:
        """Return the captures whose rights it changes, or puts in doubt."""
        spared = set(self.spared)
        return [capture for capture in self.captures if capture not in spared]


def make_decision(
    action: Literal["grant", "withdraw"],
    names: str,
    by: str,
    why: str | None = None,
    reference: str | None = None,
    expires: str | None = None,
) -> RightsDecision:
    """Validate a decision as a user wrote it. `names` lists rights with commas between them, or is `all`."""
    try:
        decided = parse_rights(names)
    except ValueError as error:
        raise UsageError(f"The list of rights {error}") from None
    if not decided:
        raise UsageError("Give at least one right, or `all`.")
    try:
        until = parse_moment(expires) if expires is not None else None
    except ValueError as error:
        raise UsageError(f"--expires {error}") from None
    if not is_person(by):
        raise UsageError("A decision on rights records the person who made it. Give --by NAME.")
    return RightsDecision(action=action, rights=decided, by=by, why=why, reference=reference, expires=until, at=now())


def decide(lake: Lake, scope: str, name: str, decision: RightsDecision, process: Process) -> RightsChange:
    """Record a decision on one `capture`, `contributor` or `authorization`, and recall what loses a right by it."""
    if not name.strip():
        raise UsageError(f"Give the {scope}'s id, and at least one right or `all`.")
    if scope == "capture":
        return decide_for_captures(lake, [name], decision, process)
    captures = selection.affected_by_name(lake, scope, name)
    attribution.index_spelling(lake, scope, name)
    rights.decide_for_many(lake, ledger.RIGHTS_OF[scope](name), captures, decision)
    return _follow_up(lake, captures, selection.captures_belonging_to(lake, scope, name), decision, process)


def decide_for_captures(lake: Lake, names: Sequence[str], decision: RightsDecision, process: Process) -> RightsChange:
    """Record a decision on each of some captures, and recall what loses a right by it."""
    captures = list(dict.fromkeys(selection.resolve(lake, name) for name in names))
    lake.prepare_to_write()
    lake.map(lambda capture: rights.decide_for_capture(lake, capture, decision), captures)
    return _follow_up(lake, captures, captures, decision, process)


def denied(lake: Lake, scope: str, name: str) -> set[Right]:
    """Return the rights that somebody withdrew or refused, and that a grant in this scope would give back."""
    log = ledger.capture_rights(name) if scope == "capture" else ledger.RIGHTS_OF[scope](name)
    amendments = lake.history(ledger.amendments(name), Amendment) if scope == "capture" else []
    return consent.standing_refusals(lake, name, amendments).union(
        rights.withdrawals_in(lake.history(log, RightsDecision))
    )


def _follow_up(
    lake: Lake, captures: list[str], owned: list[str], decision: RightsDecision, process: Process
) -> RightsChange:
    copies = withdrawals.propagate_restrictions(lake, may_defer=True)
    derived = derivatives.derivatives_of(catalog.read(lake, ("id", "public_id", "sources")), [*captures, *copies])
    captures = [*(capture for capture in dict.fromkeys([*captures, *copies]) if capture not in derived), *derived]
    affected = recall.enforce(lake, user_programs(), may_defer=True)  # first, so that a run that breaks cannot delay it

    def keeps_rights(capture: str) -> bool:
        return not rights.eligibility(lake, capture, custody.load(lake, capture).manifest, decision.rights).blockers

    ends_rights = decision.action == "withdraw" or bool(decision.expires and decision.expires <= now())
    others = sorted(set(captures) - set(owned)) if ends_rights else []
    spared = [capture for capture, keeps in lake.map_by(keeps_rights, others).items() if keeps]
    unlicensed = [] if ends_rights else beyond_licenses(lake, dict.fromkeys(captures, decision.rights))
    change = RightsChange(captures, owned, copies, spared, affected, ends_rights, unlicensed)
    if ends_rights:
        forget_withdrawn(lake, change.reached, decision.rights)
    process(captures)
    return change


def contributor_behind(lake: Lake, stand_in: str) -> str:
    """Return the contributor who has this pseudonym in releases, or who made the capture with this id."""
    names = {
        capture: name
        for capture, keys in selection.plain_keys_by_capture(lake).items()
        if (name := keys.get("contributor") or keys.get("contributor_id"))
    }
    if stand_in in names:
        return names[stand_in]
    if lake.store.entry(pseudonyms.KEY):  # or no release has given anyone a pseudonym
        key = pseudonyms.Pseudonyms.of(lake)
        for name in sorted(set(names.values())):
            if key.name("contributor", name) == stand_in:
                return name
    raise EgodataError(
        "No contributor has that pseudonym, and no capture with that id names one, so nothing was decided. "
        "Give the id of one of their captures, or their pseudonym in a release."
    )


def detach(lake: Lake, name: str, kind: TieKind, by: str, why: str, process: Process) -> str:
    """Free a capture from one `kind` of decision on a copy of it, or under another name. Return its id."""
    capture = selection.resolve(lake, name)
    rights.detach(lake, capture, kind, by, why)
    process([capture, *derivatives.derivatives_of(catalog.read(lake), [capture])])
    return capture
