"""The commands `fsck` and `gc`. They only read, unless they are told otherwise."""

from argparse import Namespace
from collections.abc import Sequence

from rich.filesize import decimal

from egodata_assets.capture import ledger
from egodata_assets.cli.output import Output
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake, Store, open_lake, open_store
from egodata_assets.maintenance.erasure import removal
from egodata_assets.maintenance.integrity import garbage
from egodata_assets.maintenance.integrity.check import Damage, IntegrityCheck
from egodata_assets.maintenance.integrity.repair import repair

_MOST_SHOWN = 50


def fsck(arguments: Namespace, out: Output) -> int:
    """Verify every object in the lake, and repair what can be repaired if that is asked for."""
    if arguments.sources and not arguments.repair:
        raise UsageError("--from says where a repair finds true copies. Add --repair.")
    sources = [_source(location) for location in arguments.sources]
    with open_lake() as lake:
        _refuse_while_erasing(lake)
        first = check = IntegrityCheck(lake)
        if arguments.repair and first.damage:
            _repair(first, sources, out)
            check = IntegrityCheck(lake)
        url = lake.store.url()
    left, unchecked = {damage.key for damage in check.damage}, check.unchecked
    repaired = [damage.key for damage in first.damage if damage.key not in left]
    if out.as_json:
        damage = [damage.model_dump(mode="json") for damage in check.damage]
        totals = {"objects": check.objects, "size_bytes": check.size_bytes}
        out.json(
            {"lake": url, "ok": not left, **totals, "damage": damage, "repaired": repaired, "unchecked": unchecked}
        )
        return 1 if left else 0
    for item in check.damage[:_MOST_SHOWN]:
        _show(item, out)
    if repaired:
        out.say(f"Repaired {counted(len(repaired), 'object')}: {some_of(repaired)}.")
    if unchecked:
        out.say(f"No record gives a checksum for {some_of(unchecked, 3)}. `egodata gc` lists what can go.")
    out.say(f"Intact in {url}: {counted(check.objects, 'object')}, {decimal(check.size_bytes)}.")
    more = " `--json` lists them all." if len(left) > _MOST_SHOWN else ""
    out.say(f"Damaged: {counted(len(left), 'object')}.{more}" if left else "No damage was found.", "bold")
    return 1 if left else 0


def gc(arguments: Namespace, out: Output) -> int:
    """List what nothing refers to, and remove it if that is asked for."""
    with removal.open_lake_for_erasure() if arguments.remove else open_lake() as lake:
        _refuse_while_erasing(lake)
        scan = garbage.find(lake, arguments.grace_hours * 3600)
        listed = list(garbage.remove(lake, scan.garbage)) if arguments.remove else scan.garbage
    size_bytes = sum(item.size_bytes for item in listed)
    if scan.damaged:
        out.warn(f"Damaged: {some_of(scan.damaged, 3)}. What that may refer to is kept. Run `egodata fsck`.")
    if out.as_json:
        lists = {"garbage": listed, "recent": scan.recent}
        report = {name: [item.model_dump(mode="json") for item in items] for name, items in lists.items()}
        out.json({"removed": arguments.remove, "size_bytes": size_bytes, **report, "damaged": scan.damaged})
        return 0
    out.table(("what", "size", "where"), ((item.kind, decimal(item.size_bytes), item.key) for item in listed))
    if scan.recent:
        hours = counted(arguments.grace_hours, "hour")
        out.say(f"Kept {counted(len(scan.recent), 'item')} from the last {hours}, which may be work in progress.")
    what = f"{counted(len(listed), 'item')}, {decimal(size_bytes)}"
    said = f"Removed {what}." if arguments.remove else f"Nothing refers to {what}. Add --remove to remove that."
    out.say(said if listed else "There is nothing to remove.", "bold")
    return 0


def _source(location: str) -> Store:
    store = open_store(location)
    if not store.list():
        raise EgodataError(f"{location} is no folder with files in it. Give the folder that holds the copy.")
    return store


def _refuse_while_erasing(lake: Lake) -> None:
    if lake.store.list(ledger.ERASURES):
        raise EgodataError("An erasure is under way, or was stopped. Let it end, or run `egodata erase` again.")


def _repair(check: IntegrityCheck, sources: Sequence[Store], out: Output) -> None:
    from egodata_assets.cli.launcher import launcher  # only a repair needs Dagster, which is slow to import

    with removal.open_lake_for_erasure() as lake, launcher(out) as launch:
        launch.refuse_if_others_work()
        repair(lake, check, launch.process, sources)


def _show(damage: Damage, out: Output) -> None:
    out.say(f"{damage.problem}: {damage.key}", "red")
    out.say(f"  {damage.cause}")
    named = [f"{kind} {some_of(names)}" for kind, names in damage.depends.model_dump().items() if names]
    out.say(f"  Depending on it: {'; '.join(named) or 'no capture and no release'}.")
    out.say(f"  {damage.next_step}")
