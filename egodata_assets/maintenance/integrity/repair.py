"""Repairs what a check found, by restoring a file with the right checksum or by running its step again."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, StorageError
from egodata_assets.core.lake import Lake, Store
from egodata_assets.maintenance.integrity import key_layout
from egodata_assets.maintenance.integrity.check import Damage, IntegrityCheck, Remedy
from egodata_assets.maintenance.integrity.scan import Problem
from egodata_assets.pipeline import cross_program
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release.facts import table as facts

type Judge = Callable[[Sequence[str]], object]

_REQUIRED_TO_RERUN = ("raw/captures/", "raw/objects/", "raw/identities/", "decisions/", "state/")


def repair(lake: Lake, check: IntegrityCheck, judge: Judge, sources: Sequence[Store] = ()) -> None:
    """Restore, discard or rebuild each damaged object. Check again afterwards to see what is left.

    `lake` must have permission to delete. `judge` runs captures, and continues past one that fails.
    """
    restored = _restore(lake, check, sources)
    remaining = [damage for damage in check.damage if damage.key not in restored]
    discarded = [damage.key for damage in remaining if damage.remedy is Remedy.DISCARD]
    for key in discarded:
        if step := key_layout.ANY_STEP.match(key):
            lake.purge(f"{step[0]}/{key_layout.RECORD}")
        lake.purge(catalog.SNAPSHOTS if key.startswith(f"{catalog.SNAPSHOTS}/") else key)
    _remake(lake, check, remaining, judge)
    if any(key.startswith(f"{catalog.SNAPSHOTS}/") for key in discarded):
        with suppress(StorageError):  # a damaged state, which the next check reports
            catalog.update(lake)


def _restore(lake: Lake, check: IntegrityCheck, sources: Sequence[Store]) -> set[str]:
    wanted: dict[str, list[str]] = defaultdict(list)
    sizes, restored = set(), set()
    for damage in check.damage:
        if damage.problem is not Problem.UNREADABLE and (checksum := check.scan.checksums.get(damage.key)):
            wanted[checksum.sha256].append(damage.key)
            sizes.add(checksum.size_bytes)

    def candidates() -> Iterator[tuple[Store, str]]:
        yield from [(lake.store, check.intact[sha256]) for sha256 in wanted if sha256 in check.intact]
        for store in sources:
            yield from ((store, entry.key) for entry in store.list() if wanted and entry.size_bytes in sizes)

    for store, source in candidates():
        with lake.new_folder() as folder:
            hasher = hashlib.sha256()
            with (folder / "copy").open("wb") as file:
                for chunk in store.chunks(source):
                    hasher.update(chunk)
                    file.write(chunk)
            for key in wanted.pop(hasher.hexdigest(), ()):
                shutil.copyfile(folder / "copy", folder / "draft")
                lake.store.purge(key)
                lake.store.create_from(key, folder / "draft", lake.scratch)
                lake.store.uncache(key, lake.scratch)
                restored.add(key)
    return restored


def _remake(lake: Lake, check: IntegrityCheck, damage: Sequence[Damage], judge: Judge) -> None:
    """Delete the damaged steps' records and run them again. They keep their keys, so references stay valid.

    A capture with a damaged decision, upload or state is skipped: running without a decision could restore a withdrawn
    right.
    """
    blocked = {
        capture for item in damage if item.key.startswith(_REQUIRED_TO_RERUN) for capture in item.depends.captures
    }
    records = {
        f"{step[0]}/{key_layout.RECORD}": capture
        for item in damage
        if item.remedy is Remedy.REMAKE and (step := key_layout.CAPTURE_STEP.match(item.key))
        if (capture := key_layout.capture_of(item.key)) and capture not in blocked
    }
    if not records:
        return
    old_records = {key: data for key in records if (data := lake.store.read(key))}
    referrers = (referrer for key in records for referrer in check.tracer.all_referrers(key))
    drawn = {
        (match["capture"], match["program"]) for key in referrers if (match := key_layout.DRAWN_STATE.fullmatch(key))
    }
    try:
        for key in old_records:
            lake.purge(key)
        facts.forget(lake, set(records.values()))  # a step may come out otherwise, under the same key
        judge(sorted(set(records.values())))
        for capture, program in sorted(drawn):
            _judge_for_program(lake, capture, program)
    finally:
        for key, data in old_records.items():  # restored if the current program made a different step
            lake.create(key, data)


def _judge_for_program(lake: Lake, capture: str, name: str) -> None:
    with suppress(EgodataError):  # the program is gone, and the next check still finds the damage
        programs, state = user_programs(), ledger.current_state(lake, capture)[1]
        if state:
            program = cross_program.with_terms_of(programs.get(name), programs.get(state.program))
            CaptureRun(lake, programs, capture, program).judged_state()
