"""Mends what a check found. A damaged file gives way only to one with the right checksum, or to a new step."""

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
from egodata_assets.maintenance.integrity.check import Check, Damage, Remedy
from egodata_assets.maintenance.integrity.scan import Problem
from egodata_assets.pipeline import cross_program
from egodata_assets.pipeline.run import CaptureRun, user_programs

type Judge = Callable[[Sequence[str]], object]

_NOT_TO_JUDGE_WITHOUT = ("raw/captures/", "raw/objects/", "raw/identities/", "decisions/", "state/")


def repair(lake: Lake, check: Check, judge: Judge, sources: Sequence[Store] = ()) -> None:
    """`lake` may delete. `judge` runs captures, and goes on past one that breaks. Check again to see what is left."""
    restored = _restore(lake, check, sources)
    left = [each for each in check.damage if each.key not in restored]
    discarded = [each.key for each in left if each.remedy is Remedy.DISCARD]
    for key in discarded:
        if step := key_layout.ANY_STEP.match(key):
            lake.purge(f"{step[0]}/{key_layout.RECORD}")
        lake.purge(catalog.SNAPSHOTS if key.startswith(f"{catalog.SNAPSHOTS}/") else key)
    _remake(lake, check, left, judge)
    if any(key.startswith(f"{catalog.SNAPSHOTS}/") for key in discarded):
        with suppress(StorageError):  # a state is damaged, which the next check says
            catalog.snapshot(lake)


def _restore(lake: Lake, check: Check, sources: Sequence[Store]) -> set[str]:
    wanted: dict[str, list[str]] = defaultdict(list)
    sizes, restored = set(), set()
    for damage in check.damage:
        if damage.problem is not Problem.UNREADABLE and (checksum := check.survey.checksums.get(damage.key)):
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


def _remake(lake: Lake, check: Check, damage: Sequence[Damage], judge: Judge) -> None:
    """A step without its record runs again, under the same key, so all that names it is whole again.

    A run without one of a capture's decisions could give back a withdrawn right, so those captures wait.
    """
    waiting = {c for each in damage if each.key.startswith(_NOT_TO_JUDGE_WITHOUT) for c in each.depends.captures}
    records = {
        f"{step[0]}/{key_layout.RECORD}": capture
        for each in damage
        if each.remedy is Remedy.REMAKE and (step := key_layout.CAPTURE_STEP.match(each.key))
        if (capture := key_layout.capture_of(each.key)) and capture not in waiting
    }
    if not records:
        return
    earlier = {key: data for key in records if (data := lake.store.read(key))}
    resting = (each for key in records for each in check.tracer.resting_on(key))
    drawn = {
        (found["capture"], found["program"]) for key in resting if (found := key_layout.DRAWN_STATE.fullmatch(key))
    }
    try:
        for key in earlier:
            lake.purge(key)
        judge(sorted(set(records.values())))
        for capture, program in sorted(drawn):
            _draw(lake, capture, program)
    finally:
        for key, data in earlier.items():  # where today's program makes another step, this still names its files
            lake.create(key, data)


def _draw(lake: Lake, capture: str, name: str) -> None:
    with suppress(EgodataError):  # the program is gone, and the next check still finds the damage
        programs, state = user_programs(), ledger.current_state(lake, capture)[1]
        if state:
            program = cross_program.bound_by(programs.get(name), programs.get(state.program))
            CaptureRun(lake, programs, capture, program).judged_state()
