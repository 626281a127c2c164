"""`amend` and `rights`. Both leave the lake up to date."""

from argparse import Namespace

from egodata_assets.capture import rights, upkeep
from egodata_assets.capture.ingest.amend import key_values, parse_overrides
from egodata_assets.capture.pipeline import user_programs
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import report_captures
from egodata_assets.core import settings
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import RightsDecision, parse_rights
from egodata_assets.release import versions


def amend(arguments: Namespace, out: Output) -> int:
    values = key_values(arguments.set, "--set")
    try:
        program = parse_overrides(values, "--set").values.get("program")
    except BadDataError as error:
        raise UsageError(str(error)) from None
    if program:
        user_programs().get(str(program))
    config = {
        "capture": arguments.capture,
        "where": key_values(arguments.where, "--where"),
        "set": values,
        "metadata": arguments.metadata,
        "by": arguments.by or settings.user_name(),
        "why": arguments.why,
    }
    with open_lake() as lake, launcher(out) as launch:
        amended = launch.amend(config)
        for remark in amended.remarks:
            out.warn(remark)
        if not amended.changed:
            out.warn("Nothing changed: the captures have these values already.")
        waiting = upkeep.pending(lake)
        launch.process([capture for capture in amended.captures if capture in waiting])
        report_captures(lake, amended.captures, out, launch.failed)
    return 1 if launch.failed else 0


def decide_rights(arguments: Namespace, out: Output) -> int:
    try:
        named = parse_rights(arguments.rights)
    except ValueError as error:
        raise UsageError(f"The list of rights {error}") from None
    if not named or not (arguments.capture or arguments.contributor or "").strip():
        raise UsageError("Give a capture's or a contributor's id, and at least one right or `all`.")
    by = arguments.by or settings.user_name()
    decision = RightsDecision(action=arguments.action, rights=named, by=by, why=arguments.why, at=now())
    with open_lake() as lake, launcher(out) as launch:
        if arguments.capture:
            ids = [upkeep.resolve(lake, arguments.capture)]
            rights.decide_for_capture(lake, ids[0], decision)
        else:
            ids = upkeep.of_contributor(lake, arguments.contributor)
            rights.decide_for_contributor(lake, arguments.contributor, ids, decision)
            if not ids:
                out.warn(f"No capture names the contributor {arguments.contributor!r}. This holds for those that come.")
        launch.process(ids)
        if decision.action == "withdraw":
            _name_affected_releases(lake, ids, decision, out)
        report_captures(lake, ids, out, launch.failed)
    return 1 if launch.failed else 0


def _name_affected_releases(lake: Lake, ids: list[str], decision: RightsDecision, out: Output) -> None:
    for name in versions.names(lake):
        release = versions.load(lake, name)
        plan = release.record.result.plan
        if set(decision.rights) & set(plan.rights) and any(capture.id in ids for capture in plan.captures):
            fate = "was approved before this, and is not rewritten" if release.approval else "can no longer be approved"
            out.warn(f"{name} holds this data, and {fate}. Build a new version without it.")
