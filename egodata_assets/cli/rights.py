"""`rights`. It leaves the lake up to date."""

from argparse import Namespace

from egodata_assets.capture import catalog, derivatives, ledger, rights, upkeep
from egodata_assets.capture.pipeline import user_programs
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import name_affected, report_captures
from egodata_assets.core import settings
from egodata_assets.core.errors import UsageError, counted
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision, parse_moment, parse_rights
from egodata_assets.release import recall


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
    decision = RightsDecision(
        action=arguments.action,
        rights=named,
        by=arguments.by or settings.user_name(),
        why=arguments.why,
        reference=arguments.reference,
        expires=expires,
        at=now(),
    )
    with open_lake() as lake, launcher(out) as launch:
        if scope == "capture":
            ids = [upkeep.resolve(lake, name)]
            rights.decide_for_capture(lake, ids[0], decision)
        else:
            ids = upkeep.under(lake, scope, name)
            rights.decide_for_many(lake, ledger.RIGHTS_OF[scope](name), ids, decision)
            if not ids:
                out.warn(f"No capture names the {scope} {name!r}. This holds for those that come.")
        made = derivatives.made_from(catalog.read(lake), ids)
        ids = [*(each for each in ids if each not in made), *made]
        affected = recall.enforce(lake, user_programs())  # first, so that a run that breaks cannot delay it
        launch.process(ids)
        if decision.action == "withdraw" or (expires and expires <= now()):
            episodes = [each.id for c in ids if (state := ledger.current_state(lake, c)[1]) for each in state.episodes]
            out.warn(f"This affects {counted(len(episodes), 'episode')}: {', '.join(episodes) or 'none'}.")
        in_releases = name_affected(affected, ids, out)
        report_captures(
            lake, ids, out, launch.failed, {capture: {"releases": in_releases.get(capture, [])} for capture in ids}
        )
    return 1 if launch.failed else 0
