"""`erase`. It says what would go, and goes on only when that is confirmed."""

import sys
from argparse import Namespace

from egodata_assets.capture import ledger, rights, ties
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import Right, RightsDecision
from egodata_assets.maintenance.erasure import records, removal, retention
from egodata_assets.maintenance.erasure.scope import Scope, scope_of
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs


def erase(arguments: Namespace, out: Output) -> int:
    by, contributor = (arguments.by or settings.user_name()).strip(), arguments.contributor
    if not by or not arguments.why.strip() or not (arguments.due or (arguments.capture or contributor or "").strip()):
        raise UsageError("An erasure records whose data it removes, who ordered it and why. Give all three.")
    with removal.lake_to_erase_from() as lake, launcher(out) as launch:
        launch.refuse_if_others_work()
        resumed = removal.unfinished(lake)
        for scope in resumed:
            removal.erase(lake, scope, launch.forget)
            out.warn(f"An erasure of {counted(len(scope.captures), 'capture')} had been stopped, and is now finished.")
        scope = scope_of(lake, _named(lake, arguments, resumed), contributor, arguments.shared, by, arguments.why)
        if scope.is_empty and contributor and not (resumed or _was_erased(lake, contributor)):
            nearest = staleness.nearest_names(lake, "contributor", contributor)
            hint = f" The nearest names are {', '.join(map(repr, nearest))}." if nearest else ""
            raise EgodataError(f"No capture or upload names the contributor {contributor!r}. Nothing was erased.{hint}")
        if not scope.is_empty:
            _confirm(scope, arguments, out)
            if contributor:
                decision = RightsDecision(action="withdraw", rights=tuple(Right), by=by, why="erasure", at=now())
                rights.decide_for_many(lake, ledger.contributor_rights(contributor), scope.captures, decision)
        doubtful = set(staleness.touched_by_name(lake, "contributor", contributor)) if contributor else set()
        removal.erase(lake, scope, launch.forget)  # with no capture, it removes what earlier commands left
        left = list(records.still_naming(lake, scope.traces))
        tied = {capture: log for capture in staleness.pending(lake) if (log := ties.history(lake, capture))}
        launch.process(list(tied))
        copies = [capture for capture, log in tied.items() if ties.standing(log)]
    if copies:
        out.warn(
            f"These are copies of the footage, and are kept out of releases: {some_of(copies, 20)}. "
            "To remove one, run `egodata erase --capture ID`."
        )
    if alike := sorted(doubtful - set(scope.captures)):
        out.warn(
            f"Kept, as they name someone else or spell the name otherwise: {some_of(alike)}. "
            "If one is theirs, run `egodata erase --capture ID`."
        )
    for place in left:
        out.warn(f"Their name is still in {place}.")
    if out.as_json:
        out.json(_report(scope) | {"erased": True, "still_named_in": left, "copies": copies})
    else:
        out.say(
            f"Erased {counted(len(scope.captures), 'capture')}. Copies outside the lake are yours to erase.", "bold"
        )
    return 0


def _was_erased(lake: Lake, contributor: str) -> bool:
    return any(each.why == "erasure" for each in lake.history(ledger.contributor_rights(contributor), RightsDecision))


def _named(lake: Lake, arguments: Namespace, resumed: list[Scope]) -> list[str]:
    if arguments.due:
        return [each.capture for each in retention.due(lake, user_programs())]
    if arguments.contributor:
        return staleness.under(lake, "contributor", arguments.contributor)
    is_done = any(arguments.capture in scope.captures for scope in resumed)
    return [] if is_done else [staleness.resolve(lake, arguments.capture)]


def _report(scope: Scope) -> dict[str, object]:
    return {
        **scope.model_dump(mode="json", include={"captures", "inbox", "sharers"}),
        "label_files": [edit.key for edit in scope.label_files],
        "archives": {edit.key: edit.new_key for edit in scope.archives},
        "earlier_versions": len(scope.earlier_uploads),
        "originals": len(scope.originals),
        "size_bytes": sum(scope.originals.values()),
        "releases": {name: list(each.episodes) for name, each in scope.releases.items()},
    }


def _confirm(scope: Scope, arguments: Namespace, out: Output) -> None:
    rows = [
        *(
            ("capture", capture, "its originals, decisions and all that was made from them")
            for capture in scope.captures
        ),
        *(("upload", key, "") for key in scope.inbox),
        *(("upload", each.key, f"their files; the rest stay as {each.new_key}") for each in scope.archives),
        *(("upload", key, "earlier versions") for key in dict.fromkeys(each.key for each in scope.earlier_uploads)),
        *(("label file", edit.key, "their rows and their name; the rest stays") for edit in scope.label_files),
        *(("release", name, f"all its files, for {some_of(each.episodes)}") for name, each in scope.releases.items()),
    ]
    out.table(("erase", "name", "what goes"), rows)
    shared = ((capture, some_of(files)) for capture, files in scope.sharers.items())
    out.table(("capture", "file"), shared, "These files hold other captures too")
    refusal = None
    if scope.sharers and arguments.shared == "ask":
        refusal = (
            f"Its files also hold {some_of(scope.sharers)}. Add `--shared erase` to erase those too, or "
            "`--shared keep` to keep the files, and with them this data."
        )
    elif not arguments.yes and not (sys.stdin.isatty() and _typed(out) == "erase"):
        refusal = "It cannot be undone. To go on, add --yes."
    if refusal:
        if out.as_json:
            out.json(_report(scope) | {"erased": False})
        raise EgodataError(f"Nothing was erased. {refusal}")
    if scope.sharers:
        out.warn("The shared files stay in the lake, and still hold this data.")


def _typed(out: Output) -> str:
    out.warn("This cannot be undone. Type `erase` to go on:")
    return sys.stdin.readline().strip()
