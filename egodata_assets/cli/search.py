"""The command `search`."""

from argparse import Namespace
from collections.abc import Sequence

from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.time import to_s
from egodata_assets.operations import search as operations

_NAMES_SHOWN = 10


def search(arguments: Namespace, out: Output) -> int:
    """Print the moments that fit a text or an example, and save them if that is asked for."""
    if arguments.list:
        return _list_saved(arguments, out)
    if arguments.replace and arguments.save is None:
        raise UsageError("--replace is about a saved search. Give --save NAME too.")
    by = arguments.by or settings.user_name()

    def announce(work: operations.Workload) -> None:
        out.warn(
            f"Embedding up to {counted(work.frames, 'frame')} of {counted(work.captures, 'capture')}, once. "
            "If you stop it, the next search goes on from there. --where narrows it, and --no-embed skips it."
        )

    with open_lake() as lake:
        if arguments.save is not None:
            operations.check_name(lake, arguments.save, by, replaces=arguments.replace)
        result = operations.search(
            lake,
            " ".join(arguments.text) if arguments.text else None,
            like=arguments.like,
            where=key_values(arguments.where, "--where"),
            top=arguments.top,
            per_capture=arguments.per_capture,
            embeds=not arguments.no_embed,
            announce=announce,
        )
        _print(result, out)
        _name_unsearched(result.unsearched, out)
        if arguments.save is not None:
            saved = operations.save(lake, result, arguments.save, by, replaces=arguments.replace)
            out.say(f"Saved {counted(saved.episodes, 'episode')}. To use them, give --where search={saved.name} to")
            out.say("`review`, `handoff`, `labels export` or `release build`.")
    if failed := [item.capture for item in result.unsearched if item.code == operations.FAILED]:
        raise EgodataError(f"The list may be incomplete, since the search of {some_of(failed)} failed.")
    return 0


def _print(result: operations.SearchResult, out: Output) -> None:
    if out.as_json:
        out.json(
            [
                {
                    "episode": moment.episode,
                    "capture": moment.capture,
                    "start_s": to_s(moment.start_ns),
                    "end_s": to_s(moment.end_ns),
                    "score": round(moment.score, 4),
                }
                for moment in result.moments
            ]
        )
        return
    rows = (
        (
            f"{moment.score:.3f}",
            moment.episode,
            moment.capture,
            f"{to_s(moment.start_ns):.1f} to {to_s(moment.end_ns):.1f}",
            moment.text,
        )
        for moment in result.moments
    )
    out.table(("score", "episode", "capture", "seconds", "task or label"), rows)
    out.say(f"\n{counted(len(result.moments), 'moment')}, of {counted(result.episodes, 'episode')} searched.", "bold")
    if result.without_pictures:
        out.say(f"Searched by task and labels alone, for want of a camera: {result.without_pictures:,}.")
    if result.moments:
        out.say("These are the nearest, whether or not anything fits. Watch one before you rely on it:")
        out.say(f"  egodata view {result.moments[0].episode}")


def _name_unsearched(unsearched: Sequence[operations.Unsearched], out: Output) -> None:
    by_reason: dict[str, list[str]] = {}
    for item in unsearched:
        by_reason.setdefault(item.reason.rstrip("."), []).append(item.capture)
    for reason, captures in by_reason.items():
        names = some_of(captures, len(captures) if out.as_json else _NAMES_SHOWN)
        more = " With --json, all are named." * (not out.as_json and len(captures) > _NAMES_SHOWN)
        out.warn(f"Not searched, {counted(len(captures), 'capture')} ({names}): {reason}.{more}")


def _list_saved(arguments: Namespace, out: Output) -> int:
    if arguments.text or arguments.like or arguments.save or arguments.where:
        raise UsageError("--list lists the saved searches. Give it alone.")
    with open_lake() as lake:
        searches = operations.saved(lake)
    if out.as_json:
        out.json([search.model_dump(mode="json", exclude={"moments"}) for search in searches])
        return 0
    rows = ((s.name, s.episodes, s.by, f"{s.at:%Y-%m-%d}", s.text or "(like an example)") for s in searches)
    out.table(("name", "episodes found", "by", "on", "text"), rows)
    out.say(f"\n{len(searches):,} saved.")
    return 0
