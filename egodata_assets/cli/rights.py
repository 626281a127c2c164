"""`rights` and `detach`. Both leave the lake up to date."""

from argparse import Namespace
from collections.abc import Collection, Sequence

from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import name_affected, report_captures
from egodata_assets.core import settings
from egodata_assets.core.decisions import is_person
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision, parse_moment, parse_rights
from egodata_assets.pipeline import derivatives, staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall, withdrawals


def decide(arguments: Namespace, out: Output) -> int:
    try:
        named = parse_rights(arguments.rights)
    except ValueError as error:
        raise UsageError(f"The list of rights {error}") from None
    scope = next(each for each in ("capture", *ledger.RIGHTS_OF) if getattr(arguments, each) is not None)
    if not named or not (name := getattr(arguments, scope)).strip():
        raise UsageError(f"Give the {scope}'s id, and at least one right or `all`.")
    try:
        expires = parse_moment(arguments.expires) if arguments.expires is not None else None
    except ValueError as error:
        raise UsageError(f"--expires {error}") from None
    if not is_person(by := arguments.by or settings.user_name()):
        raise UsageError("A decision on rights records the person who made it. Give --by NAME.")
    decision = RightsDecision(
        action=arguments.action,
        rights=named,
        by=by,
        why=arguments.why,
        reference=arguments.reference,
        expires=expires,
        at=now(),
    )
    with open_lake() as lake, launcher(out) as launch:
        if scope == "capture":
            ids = theirs = [staleness.resolve(lake, name)]
            rights.decide_for_capture(lake, ids[0], decision)
        else:
            ids = staleness.touched_by_name(lake, scope, name)
            attribution.note_spelling(lake, scope, name)
            rights.decide_for_many(lake, ledger.RIGHTS_OF[scope](name), ids, decision)
            theirs = staleness.under(lake, scope, name)
        copies = withdrawals.tie_copies(lake)
        made = derivatives.made_from(catalog.read(lake), [*ids, *copies])
        ids = [*(each for each in dict.fromkeys([*ids, *copies]) if each not in made), *made]
        affected = recall.enforce(lake, user_programs())  # first, so that a run that breaks cannot delay it
        launch.process(ids)
        is_ending = decision.action == "withdraw" or (expires and expires <= now())
        reached = _say_what_it_reaches(lake, ids, theirs, copies, decision, out) if is_ending else ids
        in_releases = name_affected(affected, ids, out)
        report_captures(
            lake, ids, out, launch.failed, {capture: {"releases": in_releases.get(capture, [])} for capture in ids}
        )
        if not (theirs or reached):
            _say_that_nobody_matches(lake, scope, name, decision, out)
    return 1 if launch.failed else 0


def _say_what_it_reaches(
    lake: Lake,
    ids: Sequence[str],
    theirs: Collection[str],
    copies: Sequence[str],
    decision: RightsDecision,
    out: Output,
) -> list[str]:
    """Return the captures that lose a right or now wait. One that a person gave to someone else does neither."""

    def is_spared(capture: str) -> bool:
        manifest = custody.load(lake, capture).manifest
        return not rights.eligibility(lake, capture, manifest, decision.rights).blockers

    spared = [capture for capture in ids if capture not in theirs and is_spared(capture)]
    if reached := [capture for capture in ids if capture not in spared]:
        episodes = [each.id for c in reached if (state := ledger.current_state(lake, c)[1]) for each in state.episodes]
        out.warn(f"This affects {counted(len(episodes), 'episode')}: {', '.join(episodes) or 'none'}.")
    if copies:
        out.warn(f"It also keeps out these copies of the footage: {some_of(copies, 20)}.")
    if spared:
        out.warn(
            f"Not withdrawn, as a person has said that they are someone else's: {some_of(spared, 20)}. "
            "If that is the same person under another id, withdraw under that id too."
        )
    return reached


def _say_that_nobody_matches(lake: Lake, scope: str, name: str, decision: RightsDecision, out: Output) -> None:
    """A withdrawal under a mistyped name leaves the real person's data in use, so it must not look like a success."""
    nearest = staleness.nearest_names(lake, scope, name)
    message = f"No capture names the {scope} {name!r}."
    message += f" The nearest are: {', '.join(nearest)}." if nearest else ""
    if decision.action == "withdraw" and staleness.plain_keys_by_capture(lake):
        raise EgodataError(
            f"Nothing was withdrawn, and no release was recalled. {message} Run this again with the right name. "
            "The withdrawal is on record for any capture that comes under this one."
        )
    out.warn(f"{message} This holds for those that come.")


def detach(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake, launcher(out) as launch:
        capture = staleness.resolve(lake, arguments.capture)
        rights.detach(lake, capture, arguments.kind, arguments.by or settings.user_name(), arguments.why)
        launch.process([capture, *derivatives.made_from(catalog.read(lake), [capture])])
        report_captures(lake, [capture], out, launch.failed)
    return 1 if launch.failed else 0
