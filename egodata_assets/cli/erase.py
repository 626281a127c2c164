"""The command `erase`. It says what would go, and goes on only when that is confirmed."""

import sys
from argparse import Namespace

from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.erasure.scope import Scope
from egodata_assets.operations import erase as erasure


def erase(arguments: Namespace, out: Output) -> int:
    """List what an erasure would remove, ask for confirmation, and remove it."""
    by = arguments.by or settings.user_name()
    request = erasure.ErasureRequest(
        by, arguments.why, arguments.capture, arguments.contributor, arguments.due, arguments.shared
    )
    with removal.open_lake_for_erasure() as lake, launcher(out) as launch:
        launch.refuse_if_others_work()
        finished = erasure.finish_interrupted(lake, launch.forget)
        for scope in finished:
            out.warn(f"An erasure of {counted(len(scope.captures), 'capture')} had been stopped, and is now finished.")
        scope = erasure.plan_erasure(lake, request, finished)
        if not scope.is_empty:
            _confirm(scope, arguments, out)
        left = erasure.erase(lake, request, scope, launch.forget, launch.process)
    if left.copies:
        out.warn(
            f"These are copies of the footage, and are kept out of releases: {some_of(left.copies, 20)}. "
            "To remove one, run `egodata erase --capture ID`."
        )
    if left.similar_names:
        out.warn(
            f"Kept, as they name someone else or spell the name otherwise: {some_of(left.similar_names)}. "
            "If one is theirs, run `egodata erase --capture ID`."
        )
    for place in left.still_named_in:
        out.warn(f"Their name is still in {place}.")
    for name, places in left.published.items():
        out.warn(f"{name} was published to {', '.join(places)}. Have it deleted there.")
    if out.as_json:
        remainder = {"still_named_in": left.still_named_in, "copies": left.copies, "published": left.published}
        out.json(_report(scope) | {"erased": True} | remainder)
    else:
        out.say(
            f"Erased {counted(len(scope.captures), 'capture')}. Copies outside the lake are yours to erase.", "bold"
        )
    return 0


def _report(scope: Scope) -> dict[str, object]:
    return {
        **scope.model_dump(mode="json", include={"captures", "inbox", "sharers"}),
        "label_files": [edit.key for edit in scope.label_files],
        "archives": {edit.key: edit.new_key for edit in scope.archives},
        "earlier_versions": len(scope.earlier_uploads),
        "originals": len(scope.originals),
        "size_bytes": sum(scope.originals.values()),
        "releases": {name: list(erased.episodes) for name, erased in scope.releases.items()},
    }


def _confirm(scope: Scope, arguments: Namespace, out: Output) -> None:
    rows = [
        *(
            ("capture", capture, "its originals, decisions and all that was made from them")
            for capture in scope.captures
        ),
        *(("upload", key, "") for key in scope.inbox),
        *(("upload", archive.key, f"their files; the rest stay as {archive.new_key}") for archive in scope.archives),
        *(("upload", key, "earlier versions") for key in dict.fromkeys(upload.key for upload in scope.earlier_uploads)),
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
