"""Works out which rights a capture has, and records decisions about them. A right not granted is absent."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from egodata_assets.capture import attribution, ledger, ties
from egodata_assets.capture.attribution import Binding
from egodata_assets.capture.ingest import consent, custody
from egodata_assets.core import decisions
from egodata_assets.core.errors import BadDataError, EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.core.records.rights import Eligibility, Grant, Right, RightsDecision, Tie, TieKind
from egodata_assets.core.records.state import CaptureState

VERSION = 3
_RETENTION, _FORMER = "retention", " (former)"
_UNCLEAR = (
    "rights were withdrawn under a name that this capture had before, or that is spelt much like its own. "
    "If it is theirs, run `egodata rights withdraw --capture {0} all`. If not, run: "
    "egodata detach {0} withdrawal --why TEXT"
)
_MAX_DERIVATION_DEPTH = 50
_SUBJECT, _NAMES = "\x02", "\x03"


def decide_for_capture(lake: Lake, capture: str, decision: RightsDecision) -> None:
    """Record a rights decision about one capture."""
    with ledger.changing(lake, capture):
        lake.append(ledger.capture_rights(capture), decision)


def decide_for_many(lake: Lake, log: str, captures: Collection[str], decision: RightsDecision) -> None:
    """Record a decision in a contributor's or authorization's log. It covers `captures` and all later ones."""
    with ledger.changing(lake, *captures):
        lake.append(log, decision)


def retention_days(programs: Programs, name: str) -> float | None:
    """Return a program's retention period. A broken or missing program gives None, so it never blocks a withdrawal."""
    with suppress(BadDataError):
        return program.retention_days if (program := programs.find(name)) else None
    return None


def retained_until(lake: Lake, capture: str, days: float) -> datetime:
    """Return when retention ends, counted from the capture's first upload."""
    return lake.require(lake.numbered(ledger.revisions(capture), 1), Revision).at + timedelta(days=days)


class Obstacle(NamedTuple):
    """What would keep a capture from a use that needs one of these rights, or from any use if they are None."""

    rights: Sequence[str] | None
    text: str  # in which `_SUBJECT` and `_NAMES` stand for those of the rights that are needed


def eligibility(
    lake: Lake, capture: str, manifest: Manifest, needed: Collection[Right], retention_days: float | None = None
) -> Eligibility:
    """Return the rights that a capture has, and what blocks those that are `needed`.

    A derived capture has the rights common to all its sources, less any that it has lost or does not list.
    """
    held, obstacles = standing(lake, capture, manifest, retention_days)
    return held.model_copy(update={"blockers": blockers_of(obstacles, needed)})


def standing(
    lake: Lake, capture: str, manifest: Manifest, retention_days: float | None
) -> tuple[Eligibility, list[Obstacle]]:
    """Return the rights that a capture has, and the obstacles from which the blockers of any use follow."""
    return _with_sources(lake, [capture], manifest, retention_days)


def blockers_of(obstacles: Sequence[Obstacle], needed: Collection[Right]) -> tuple[str, ...]:
    """Return a message for each obstacle to a use that needs these rights."""
    messages = []
    for obstacle in obstacles:
        names = [right for right in Right if right in needed and right in (obstacle.rights or ())]
        if names or obstacle.rights is None:
            subject = f"the right to {names[0]} was" if len(names) == 1 else f"the rights to {', '.join(names)} were"
            messages.append(obstacle.text.replace(_SUBJECT, subject).replace(_NAMES, ",".join(names)))
    return tuple(dict.fromkeys(messages))


def _with_sources(
    lake: Lake, chain: Sequence[str], manifest: Manifest, retention_days: float | None
) -> tuple[Eligibility, list[Obstacle]]:
    """Combine a capture's rights with its sources'. `chain` ends with the capture, after those derived from it."""
    names = manifest.provenance.sources if manifest.provenance else ()
    direct, obstacles = _direct_eligibility(
        lake, chain[-1], manifest, retention_days, manifest.rights or (list(Right) if names else ())
    )
    grants, numbers, inherited = dict(direct.grants), {}, [direct]
    for name in names:
        source = ledger.owner_of(lake, name)
        numbers[name], state = ledger.current_state(lake, source) if source else (0, None)
        if not source or source in chain or len(chain) > _MAX_DERIVATION_DEPTH:
            cause = "is made from it in turn" if source else "is not in the lake, so its rights are not known"
            obstacles.append(Obstacle(None, f"its source {name} {cause}. Ingest that, or correct `provenance.sources`"))
            grants, numbers[name] = {}, -1 if source else 0
            continue
        days = state.eligibility.retention_days if state else None
        of_source, theirs = _with_sources(lake, [*chain, source], custody.load(lake, source).manifest, days)
        inherited.append(of_source)
        numbers[name] = -1 if -1 in of_source.sources.values() else numbers[name]
        obstacles += [Obstacle(obstacle.rights, f"in its source {name}, {obstacle.text}") for obstacle in theirs]
        grants = {
            right: _intersect(grant, of_source.grants[right])
            for right, grant in grants.items()
            if right in of_source.grants
        }
    combined = Eligibility(
        held=tuple(grants),
        blockers=(),
        grants=grants,
        lapsed=tuple(right for part in inherited for right in part.lapsed),
        withdrawn=tuple(right for part in inherited for right in part.withdrawn),
        is_tied=direct.is_tied,
        logs=tuple(dict.fromkeys(log for part in inherited for log in part.logs)),
        sources=numbers,
        retention_days=retention_days,
    )
    return combined, obstacles


def _intersect(direct: Grant, source: Grant) -> Grant:
    expires = min(filter(None, (direct.expires, source.expires)), default=None)
    return Grant(scope="source", reference=direct.reference or source.reference, at=source.at, expires=expires)


def _direct_eligibility(
    lake: Lake,
    capture: str,
    manifest: Manifest,
    retention_days: float | None,
    stated_rights: Collection[Right],
) -> tuple[Eligibility, list[Obstacle]]:
    """Work out a capture's rights apart from its sources.

    A withdrawal or an expiry overrides everything except a later grant in the same scope.
    """
    uploaded_at = lake.require(lake.numbered(ledger.revisions(capture), 1), Revision).at
    amendments, tie_log = lake.history(ledger.amendments(capture), Amendment), ties.history(lake, capture)
    own_option, own_log = f"--capture {capture}", ledger.capture_rights(capture)
    refused = consent.standing_refusals(lake, capture, amendments)
    stated = Grant(scope="capture", reference=manifest.consent, at=uploaded_at, expires=None)
    grants = dict.fromkeys(stated_rights, stated)
    stated_expiries = _stated_expiries(lake, capture, manifest, amendments)
    expiries = {
        right: {own_option: min(stated_expiries, default=None)} for right in Right
    }  # by the option that would renew it
    barred: dict[tuple[str, str], set[Right]] = {}
    unclear: set[Right] = set()
    bindings = attribution.bindings(lake, capture, manifest, amendments, tie_log)
    for binding in (Binding("capture", own_log, is_named=True), *bindings):
        # Blockers reach Dagster's database, so they must not name a person.
        option = own_option if binding.log == own_log else f"--{binding.scope} ID" + _FORMER * (not binding.is_named)
        log = lake.history(binding.log, RightsDecision)
        withdrawals = withdrawals_in(log)
        for right, decided_at in withdrawals.items():
            if force := binding.force_of(decided_at):
                (barred.setdefault(("withdrawn", option), set()) if force == "holds" else unclear).add(right)
        for right, grant in {
            right: decision for decision in log if decision.action == "grant" for right in decision.rights
        }.items():
            if binding.force_of(grant.at) == "holds" and not binding.corrected_at:
                later = [
                    end for end, stated_at in stated_expiries.items() if option == own_option and stated_at > grant.at
                ]
                expiries[right][option] = min(filter(None, [grant.expires, *later]), default=None)
            if binding.is_named and right not in withdrawals:
                reference = grant.reference or manifest.consent
                grants[right] = Grant(scope=binding.scope, reference=reference, at=grant.at, expires=None)
    grants = {right: grant for right, grant in grants.items() if right not in refused}
    if retention_days is not None:
        expiries[Right.RETAIN][_RETENTION] = retained_until(lake, capture, retention_days)
    for right in list(grants):
        given = {option: end for option, end in expiries[right].items() if end}
        if given:
            grants[right] = grants[right].model_copy(update={"expires": min(given.values())})
        for option in (option for option, end in given.items() if end <= now()):
            barred.setdefault((f"granted until {given[option]:%Y-%m-%d %H:%M} UTC", option), set()).add(right)
    standing_ties = ties.ties_in_force(tie_log)
    lapsed = set[Right]().union(*barred.values(), *(tie.rights for tie in standing_ties if tie.is_certain))
    obstacles = [
        _obstacle(rights, what, "If consent is given again", option, capture)
        for (what, option), rights in barred.items()
    ]
    obstacles += [Obstacle(None if tie.decisions else tie.rights, ties.explain(tie, capture)) for tie in standing_ties]
    lacking = set(Right) - set(grants) - lapsed
    obstacles += [
        Obstacle(sorted(unclear - lapsed), _UNCLEAR.format(capture)),
        _obstacle(lacking & refused, "not granted: a sheet or a manifest says no", "With consent", own_option, capture),
        _obstacle(lacking - refused, "not granted", "With consent", own_option, capture),
    ]
    granted = {right: grants[right] for right in Right if right in grants and right not in lapsed}
    withdrawn = refused.union(*(rights for (what, _), rights in barred.items() if what == "withdrawn"))
    held = Eligibility(
        held=tuple(granted),
        blockers=(),
        grants=granted,
        lapsed=tuple(lapsed),
        withdrawn=tuple(withdrawn),
        is_tied=bool(standing_ties),
        logs=tuple(binding.log for binding in bindings),
    )
    return held, [obstacle for obstacle in obstacles if obstacle.rights is None or obstacle.rights]


def withdrawals_in(log: Sequence[RightsDecision]) -> dict[Right, datetime]:
    """Return the rights that stand withdrawn in one log, each with the time of its withdrawal."""
    single = [decision.model_copy(update={"rights": (right,)}) for decision in log for right in decision.rights]
    standing = decisions.restrictions(
        single,
        lambda decision: decision.action == "withdraw",
        lambda later, withdrawal: later.action == "grant" and later.rights == withdrawal.rights,
    )
    return {withdrawal.rights[0]: withdrawal.at for withdrawal in reversed(standing)}


def belongs_to(lake: Lake, capture: str, log: str) -> bool:
    """Return whether a capture certainly belongs to a log's contributor, so that their erasure may delete it."""
    withdrawals = withdrawals_in(lake.history(log, RightsDecision))
    return any(
        binding.log == log and binding.force_of(min(withdrawals.values(), default=now())) == "holds"
        for binding in _bindings(lake, capture)
    )


def detach(lake: Lake, capture: str, kind: TieKind, by: str, why: str) -> None:
    """Record that what was decided about a copy, or under another name, does not hold for this capture."""
    by, why = decisions.require_author("Detaching a capture", by, why)
    sources = [tie.source for tie in ties.ties_in_force(ties.history(lake, capture)) if tie.kind == kind]
    for binding in _bindings(lake, capture) if kind == "withdrawal" else ():
        withdrawals = withdrawals_in(lake.history(binding.log, RightsDecision))
        if not binding.is_named and any(map(binding.force_of, withdrawals.values())):
            sources.append(attribution.source_of(binding))
    if not sources:
        raise EgodataError(
            f"{capture} takes no {kind} from another capture or name, so there is nothing to detach it from. "
            f"`egodata show {capture}` says what keeps it out."
        )
    with ledger.changing(lake, capture):
        for source in sources:
            lake.append(ledger.ties(capture), Tie(action="detach", kind=kind, source=source, by=by, why=why, at=now()))


def _bindings(lake: Lake, capture: str) -> list[Binding]:
    manifest, amendments = custody.load(lake, capture).manifest, lake.history(ledger.amendments(capture), Amendment)
    return attribution.bindings(lake, capture, manifest, amendments, ties.history(lake, capture))


def _stated_expiries(
    lake: Lake, capture: str, manifest: Manifest, amendments: list[Amendment]
) -> dict[datetime, datetime]:
    """Return each `rights_expire` in force, with when it was stated. A later upload cannot undo a past expiry."""
    revisions = lake.history(ledger.revisions(capture), Revision)
    states = lake.history(ledger.states(capture), CaptureState) if revisions[1:] else []
    by_revision = {state.revision: state.manifest.rights_expire for state in states}
    amended = [amendment for amendment in amendments if "rights_expire" in amendment.values]
    corrected_at = max((amendment.at for amendment in amended if amendment.through == "amend"), default=revisions[0].at)
    ends: dict[datetime, datetime] = {}
    for number, end in sorted((by_revision | {len(revisions): manifest.rights_expire}).items()):
        if end and (number == len(revisions) or max(end, corrected_at) <= revisions[number].at):
            ends.setdefault(end, max([revisions[number - 1].at, *(a.at for a in amended if a.revision <= number)]))
    return ends


def _obstacle(rights: set[Right], what: str, when: str, scope: str, capture: str) -> Obstacle:
    if scope == _RETENTION:
        rest = ", by the program's `retention_days`"
    elif scope.endswith(_FORMER):
        rest = (
            " under a name that this capture had before. If it was never theirs, run: "
            f"egodata detach {capture} withdrawal --why TEXT"
        )
    else:
        rest = f". {when}, run: egodata rights grant {scope} {_NAMES}"
    return Obstacle(sorted(rights), f"{_SUBJECT} {what}{rest}")
