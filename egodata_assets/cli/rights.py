"""The commands `rights` and `detach`. Both leave the lake up to date."""

from argparse import Namespace

from egodata_assets.capture import ledger
from egodata_assets.cli.editor import editor
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import name_affected, report_captures
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.operations import rights
from egodata_assets.operations.rights import RightsChange
from egodata_assets.pipeline import selection


def decide(arguments: Namespace, out: Output) -> int:
    """Grant or withdraw rights, and print the captures and releases that this affects."""
    by = arguments.by or settings.user_name()
    decision = rights.make_decision(
        arguments.action, arguments.rights, by, arguments.why, arguments.reference, arguments.expires
    )
    scope = next(scope for scope in ("capture", *ledger.RIGHTS_OF) if getattr(arguments, scope) is not None)
    with open_lake() as lake, editor(out) as launch:
        change = rights.decide(lake, scope, name := getattr(arguments, scope), decision, launch.process)
        if change.ends_rights:
            _report_reach(lake, change, out)
        for warning in change.beyond_licenses:
            out.warn(warning)
        releases = name_affected(change.affected, change.captures, out)
        extras = {capture: {"releases": releases.get(capture, [])} for capture in change.captures}
        report_captures(lake, change.captures, out, launch.failed, extras)
        if not (change.owned or change.reached):
            _report_no_match(lake, scope, name, decision, out)
    return 1 if launch.failed else 0


def _report_reach(lake: Lake, change: RightsChange, out: Output) -> None:
    if change.reached:
        states = ledger.current_states(lake, change.reached).values()
        episodes = [episode.id for state in states if state for episode in state.episodes]
        out.warn(f"This affects {counted(len(episodes), 'episode')}: {', '.join(episodes) or 'none'}.")
    if change.copies:
        out.warn(f"It also keeps out these copies of the footage: {some_of(change.copies, 20)}.")
    if change.spared:
        out.warn(
            f"Not withdrawn, as a person has said that they are someone else's: {some_of(change.spared, 20)}. "
            "If that is the same person under another id, withdraw under that id too."
        )


def _report_no_match(lake: Lake, scope: str, name: str, decision: RightsDecision, out: Output) -> None:
    """A withdrawal under a mistyped name leaves the real person's data in use, so it must not look like a success."""
    nearest = selection.nearest_names(lake, scope, name)
    message = f"No capture names the {scope} {name!r}."
    message += f" The nearest are: {', '.join(nearest)}." if nearest else ""
    if decision.action == "withdraw" and selection.plain_keys_by_capture(lake):
        raise EgodataError(
            f"Nothing was withdrawn, and no release was recalled. {message} Run this again with the right name. "
            "The withdrawal is on record for any capture that comes under this one."
        )
    out.warn(f"{message} This holds for those that come.")


def detach(arguments: Namespace, out: Output) -> int:
    """Free a capture from a decision on a copy of it, or under another name."""
    by = arguments.by or settings.user_name()
    with open_lake() as lake, editor(out) as launch:
        capture = rights.detach(lake, arguments.capture, arguments.kind, by, arguments.why, launch.process)
        report_captures(lake, [capture], out, launch.failed)
    return 1 if launch.failed else 0
