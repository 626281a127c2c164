"""Which approved version of a program is `latest`. It is a log, so pointing it back loses nothing."""

from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Pointer, Purpose
from egodata_assets.release import changes, recall, versions
from egodata_assets.release.exposure import exposure
from egodata_assets.release.versions import LATEST, Release, ReleaseName


def _log(program: str) -> str:
    return f"approved/{program}/{LATEST}"


def history(lake: Lake, program: str) -> list[Pointer]:
    return lake.history(_log(program), Pointer)


def pointed_at(lake: Lake, program: str) -> str | None:
    """Whatever has become of that version since."""
    return pointers[-1].version if (pointers := history(lake, program)) else None


def resolve(lake: Lake, programs: Programs, name: ReleaseName) -> ReleaseName:
    """It never falls back by itself: the version before may be the one that somebody stepped away from."""
    if name.version != LATEST:
        return name
    if not (version := pointed_at(lake, name.program)):
        raise EgodataError(f"{name.program} has no `{LATEST}`, as no version of its main set is approved. Approve one.")
    target = ReleaseName(name.program, version)
    if why := "was erased" if lake.store.entry(target.erasure) else _why_not(lake, programs, target):
        raise EgodataError(
            f"`{LATEST}` is {target}, which {why}. "
            f"Point it elsewhere: `egodata release latest {name.program} VERSION --why TEXT`."
        )
    return target


def point(lake: Lake, programs: Programs, name: ReleaseName, by: str, why: str) -> None:
    if not by.strip() or not why.strip():
        raise UsageError(f"A move of `{LATEST}` records who made it and why. Give both.")
    if objection := _why_not(lake, programs, name):
        raise EgodataError(f"{name} {objection}, so it cannot be `{LATEST}`. `egodata release list` has the others.")
    if pointed_at(lake, name.program) != name.version:
        lake.append(_log(name.program), Pointer(version=name.version, by=by.strip(), why=why.strip(), at=now()))


def follow_approval(lake: Lake, release: Release, by: str) -> None:
    """Once for each version of the main set, unless it mends a line of versions that a higher one has left behind."""
    name, pointers = release.name, history(lake, release.name.program)
    if release.record.result.plan.purpose is not Purpose.MAIN or any(each.version == name.version for each in pointers):
        return
    before, after = changes.number_of(pointers[-1].version) if pointers else None, changes.number_of(name.version)
    if not (before and after and after < before):
        lake.append(_log(name.program), Pointer(version=name.version, by=by, why="It was approved.", at=now()))


def _why_not(lake: Lake, programs: Programs, name: ReleaseName) -> str | None:
    release = versions.load(lake, name)
    if release.state != "approved":
        return f"is {release.state}" if release.approval else f"is not approved ({release.state})"
    plan = release.record.result.plan
    lost = recall.blocked(lake, programs, plan.pinned, plan.rights)
    if lost:
        return f"has lost a right in {some_of(lost)}, or waits for a person to say"
    return "shows what a reviewer has since hidden or failed" if exposure(lake, plan) else None
