"""Who may do what with a capture. A right that was not granted is absent."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.core.records.rights import Eligibility, Grant, Right, RightsDecision
from egodata_assets.core.records.state import CaptureState

_RETENTION = "retention"
_LONGEST_LINE = 50  # of derivatives


def decide_for_capture(lake: Lake, capture: str, decision: RightsDecision) -> None:
    with ledger.changing(lake, capture):
        lake.append(ledger.capture_rights(capture), decision)


def decide_for_many(lake: Lake, log: str, captures: Collection[str], decision: RightsDecision) -> None:
    """In a contributor's or an authorization's log. It holds for their `captures` so far, and all that arrive later."""
    with ledger.changing(lake, *captures):
        lake.append(log, decision)


def retention_days(programs: Programs, name: str) -> float | None:
    """A program that is broken, or gone, must not stand in the way of a withdrawal."""
    with suppress(BadDataError):
        return program.retention_days if (program := programs.find(name)) else None
    return None


def retained_until(lake: Lake, capture: str, days: float) -> datetime:
    return lake.require(lake.numbered(ledger.revisions(capture), 1), Revision).at + timedelta(days=days)


def eligibility(
    lake: Lake, capture: str, manifest: Manifest, needed: Collection[Right], retention_days: float | None = None
) -> Eligibility:
    """A derivative has the rights that all its sources have, less those that it has lost or does not list."""
    return _with_sources(lake, [capture], manifest, needed, retention_days)


def _with_sources(
    lake: Lake, line: Sequence[str], manifest: Manifest, needed: Collection[Right], retention_days: float | None
) -> Eligibility:
    """`line` ends with the capture, after those that were made from it."""
    names = manifest.provenance.sources if manifest.provenance else ()
    own = _own(lake, line[-1], manifest, needed, retention_days, manifest.rights or (list(Right) if names else ()))
    grants, blockers, numbers, inherited = dict(own.grants), list(own.blockers), {}, [own]
    for name in names:
        source = ledger.owner_of(lake, name)
        numbers[name], state = ledger.current_state(lake, source) if source else (0, None)
        if not source or source in line or len(line) > _LONGEST_LINE:
            cause = "is made from it in turn" if source else "is not in the lake, so its rights are not known"
            blockers.append(f"its source {name} {cause}. Ingest that, or correct `provenance.sources`")
            grants, numbers[name] = {}, -1 if source else 0
            continue
        days = state.eligibility.retention_days if state else None
        inherited.append(
            theirs := _with_sources(lake, [*line, source], custody.load(lake, source).manifest, needed, days)
        )
        numbers[name] = -1 if -1 in theirs.sources.values() else numbers[name]
        blockers += [f"in its source {name}, {each}" for each in theirs.blockers]
        grants = {
            right: _within(grant, theirs.grants[right]) for right, grant in grants.items() if right in theirs.grants
        }
    return Eligibility(
        held=tuple(grants),
        blockers=tuple(blockers),
        grants=grants,
        lapsed=tuple(right for each in inherited for right in each.lapsed),
        withdrawn=tuple(right for each in inherited for right in each.withdrawn),
        logs=tuple(dict.fromkeys(log for each in inherited for log in each.logs)),
        sources=numbers,
        retention_days=retention_days,
    )


def _within(own: Grant, source: Grant) -> Grant:
    expires = min(filter(None, (own.expires, source.expires)), default=None)
    return Grant(scope="source", reference=own.reference or source.reference, at=source.at, expires=expires)


def _own(
    lake: Lake,
    capture: str,
    manifest: Manifest,
    needed: Collection[Right],
    retention_days: float | None,
    stated_rights: Collection[Right],
) -> Eligibility:
    """A withdrawal or an expiry beats everything but a later grant in the same scope."""
    uploaded_at = lake.require(lake.numbered(ledger.revisions(capture), 1), Revision).at
    amendments = lake.history(ledger.amendments(capture), Amendment)
    answers = {right: (allowed, each.at) for each in amendments for right, allowed in each.rights.items()}
    refused_at = {right: at for right, (allowed, at) in answers.items() if not allowed}
    own = f"--capture {capture}"
    stated = Grant(scope="capture", reference=manifest.consent, at=uploaded_at, expires=None)
    grants = {right: stated for right in stated_rights if right not in refused_at}
    stated_ends = _stated_ends(lake, capture, manifest, amendments)
    ends = {right: {own: min(stated_ends, default=None)} for right in Right}  # by the option that would renew it
    barred: dict[tuple[str, str], set[Right]] = {}
    scopes = list(_scopes(lake, capture, manifest))
    for scope, option, log, is_named in scopes:
        latest = {right: decision for decision in lake.history(log, RightsDecision) for right in decision.rights}
        for right, each in latest.items():
            if each.action == "withdraw":
                barred.setdefault(("withdrawn", option), set()).add(right)
                continue
            later = [end for end, stated_at in stated_ends.items() if option == own and stated_at > each.at]
            ends[right][option] = min(filter(None, [each.expires, *later]), default=None)
            if is_named and each.at >= refused_at.get(right, each.at):
                grants[right] = Grant(
                    scope=scope, reference=each.reference or manifest.consent, at=each.at, expires=None
                )
    if retention_days is not None:
        ends[Right.RETAIN][_RETENTION] = retained_until(lake, capture, retention_days)
    for right in list(grants):
        given = {option: end for option, end in ends[right].items() if end}
        if given:
            grants[right] = grants[right].model_copy(update={"expires": min(given.values())})
        for option in (option for option, end in given.items() if end <= now()):
            barred.setdefault((f"granted until {given[option]:%Y-%m-%d %H:%M} UTC", option), set()).add(right)
    lapsed = set[Right]().union(*barred.values())
    blockers = [
        _blocker(rights & set(needed), what, "If consent is given again", option)
        for (what, option), rights in barred.items()
    ]
    blockers.append(_blocker(set(needed) - set(grants) - lapsed, "not granted", "With consent", own))
    held = {right: grants[right] for right in Right if right in grants and right not in lapsed}
    return Eligibility(
        held=tuple(held),
        blockers=tuple(filter(None, blockers)),
        grants=held,
        lapsed=tuple(lapsed),
        withdrawn=tuple(right for (what, _), own in barred.items() if what == "withdrawn" for right in own),
        logs=tuple(log for _, _, log, _ in scopes[1:]),
    )


def _stated_ends(lake: Lake, capture: str, manifest: Manifest, amendments: list[Amendment]) -> dict[datetime, datetime]:
    """Each `rights_expire` in force, with when it was stated. One that had passed outlasts a later upload."""
    revisions = lake.history(ledger.revisions(capture), Revision)
    states = lake.history(ledger.states(capture), CaptureState) if revisions[1:] else []
    by_revision = {state.revision: state.manifest.rights_expire for state in states}
    amended = [each for each in amendments if "rights_expire" in each.values]
    corrected_at = max((each.at for each in amended if each.through == "amend"), default=revisions[0].at)
    ends: dict[datetime, datetime] = {}
    for number, end in sorted((by_revision | {len(revisions): manifest.rights_expire}).items()):
        if end and (number == len(revisions) or max(end, corrected_at) <= revisions[number].at):
            ends.setdefault(end, max([revisions[number - 1].at, *(a.at for a in amended if a.revision <= number)]))
    return ends


def _scopes(lake: Lake, capture: str, manifest: Manifest) -> Iterator[tuple[Any, str, str, bool]]:
    """Each with its option, its log, and whether the manifest names it now.

    Dropping a name from the manifest is no way out of a withdrawal. The options hold no ids, since blockers reach
    Dagster's database.
    """
    yield "capture", f"--capture {capture}", ledger.capture_rights(capture), True
    may_have_had = not manifest.contributor or (manifest.engine and not manifest.authorization)
    earlier = [state.manifest for state in lake.history(ledger.states(capture), CaptureState)] if may_have_had else []
    for scope, log_of in ledger.RIGHTS_OF.items():
        if name := next(filter(None, (getattr(each, scope) for each in (manifest, *reversed(earlier)))), None):
            yield scope, f"--{scope} ID", log_of(name), bool(getattr(manifest, scope))


def _blocker(rights: set[Right], what: str, when: str, scope: str) -> str | None:
    names = [right for right in Right if right in rights]
    if not names:
        return None
    subject = f"the right to {names[0]} was" if len(names) == 1 else f"the rights to {', '.join(names)} were"
    if scope == _RETENTION:
        return f"{subject} {what}, by the program's `retention_days`"
    return f"{subject} {what}. {when}, run: egodata rights grant {scope} {','.join(names)}"
