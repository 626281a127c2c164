"""What differs between two versions, and whether their numbers say so."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.release import Change, Contents, EarlierVersion, History, Level, Plan, ReleasedEpisode
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release import versions
from egodata_assets.release.exports.lerobot_language import EVENTS, PERSISTENT

type Number = tuple[int, int, int]

DELIVERED = ("approved", "recalled")  # the states of versions that a buyer may have
_BINDING = ("license", "controller", "embodiment")  # once stated, a buyer relies on them

_OF_AN_EPISODE: dict[str, tuple[Level, Callable[[Plan, ReleasedEpisode], object]]] = {
    "in another split": (Level.MAJOR, lambda _, e: e.split),
    "with other bounds": (Level.MINOR, lambda _, e: (e.start_ns, e.frames)),
    "with another task or outcome": (Level.PATCH, lambda _, e: (e.task, e.later_tasks, e.outcome, e.terminal_state)),
    "with other labels or reviews": (
        Level.PATCH,
        lambda p, e: (p.pinned[e.capture].annotations, e.moments, e.objects, e.review),
    ),
    "with other pictures or sound": (Level.PATCH, lambda p, e: ((c := p.pinned[e.capture]).clips, c.depths, c.sound)),
    "with other values or times": (Level.PATCH, lambda p, e: p.pinned[e.capture].values),
    "with other grants or pseudonyms": (Level.PATCH, lambda p, e: ((c := p.pinned[e.capture]).grants, c.pseudonyms)),
}


def between(old: Contents, new: Contents) -> list[Change]:
    """Major is what can break a buyer's code or a comparison of models. Minor adds, and a patch corrects."""
    found = [
        *_of_the_whole(old.plan, new.plan),
        *_of_the_layout(old.plan.layout, new.plan.layout),
        *_of_the_episodes(old.plan, new.plan),
        *_of_the_exports(old, new),
        *_of_the_settings(old, new),
    ]
    if not found and old.plan.digest != new.plan.digest:
        found = [Change(level=Level.PATCH, what="other records, with the same episodes")]
    return sorted(found, key=lambda change: -list(Level).index(change.level))


def level_of(changes: Iterable[Change]) -> Level | None:
    return max((each.level for each in changes), key=list(Level).index, default=None)


def _of_the_whole(old: Plan, new: Plan) -> Iterator[Change]:
    yield from _added_and_removed("format", old.formats, new.formats)
    yield from _added_and_removed("right", old.rights, new.rights)
    yield from _added_and_removed("column", *([PERSISTENT, EVENTS] * each.has_language for each in (old, new)))
    if old.purpose != new.purpose:
        yield Change(level=Level.MAJOR, what=f"it is the {new.purpose} set, not the {old.purpose} one")
    if (old.hold_out, old.split_by) != (new.hold_out, new.split_by):
        yield Change(level=Level.MAJOR, what="its splits make another claim")
    if new.commands[: len(old.commands)] != old.commands:
        yield Change(level=Level.MAJOR, what="commands have other indices")
    else:
        yield from _added_and_removed("command", old.commands, new.commands)
    if old.codec != new.codec:
        yield Change(level=Level.MAJOR, what=f"its video is {new.codec}, not {old.codec}")


def _of_the_layout(old: Layout, new: Layout) -> Iterator[Change]:
    yield from _added_and_removed("feature", old.keys, new.keys)
    if old.rate_hz != new.rate_hz:
        yield Change(level=Level.MAJOR, what=f"its rate is {new.rate_hz} Hz, not {old.rate_hz}")
    for key, size in (new.cameras | new.depths).items():
        if (was := (old.cameras | old.depths).get(key, size)) != size:
            yield Change(level=Level.MAJOR, what=f"{key} is {size[0]}×{size[1]}, not {was[0]}×{was[1]}")
    for key in (key for key in new.features if key in old.features):
        before, after = (each.features[key].model_dump(exclude={"stream"}) for each in (old, new))
        if differing := [name for name in after if before[name] != after[name]]:
            yield Change(level=Level.MAJOR, what=f"{key} differs in its {', '.join(differing)}")


def _of_the_episodes(old: Plan, new: Plan) -> Iterator[Change]:
    before, after = ({each.id: each for each in plan.episodes} for plan in (old, new))
    groups = [
        ("removed", Level.MAJOR, [each for each in before if each not in after]),
        ("added", Level.MINOR, [each for each in after if each not in before]),
        *(
            (what, level, [each for each in after if each in before and of(old, before[each]) != of(new, after[each])])
            for what, (level, of) in _OF_AN_EPISODE.items()
        ),
    ]
    for what, level, ids in (each for each in groups if each[2]):
        yield Change(level=level, what=f"{counted(len(ids), 'episode')} {what}", episodes=tuple(ids))


def _of_the_exports(old: Contents, new: Contents) -> Iterator[Change]:
    """A format may take less than the release has: GR00T drops a camera once one capture lacks it."""
    shared = {*old.plan.layout.keys} & {*new.plan.layout.keys}
    for name in (name for name in new.written if name in old.written):
        keys = ([key for key in each.written[name].keys if key in shared] for each in (old, new))
        for change in _added_and_removed("feature", *keys):
            yield change.model_copy(update={"what": f"in {name}, {change.what}"})
        if (before := old.plan.formats[name]) != (after := new.plan.formats[name]):
            yield Change(level=Level.PATCH, what=f"{name} is written by its converter {after}, not {before}")


def _of_the_settings(old: Contents, new: Contents) -> Iterator[Change]:
    before, after = _settings(old), _settings(new)
    differing = [key for key, value in after.items() if before.get(key, value) != value]
    binding = [*_BINDING, *["export.groot"] * ("groot" in old.written and "groot" in new.written)]
    broken = [key for key in differing if key in binding and before[key] is not None]
    for level, keys in ((Level.MAJOR, broken), (Level.PATCH, [key for key in differing if key not in broken])):
        if keys:
            yield Change(level=level, what=f"other settings: {some_of(keys, 20)}")


def _settings(contents: Contents) -> dict[str, object]:
    found: dict[str, object] = {}
    for name, value in contents.spec.items():
        found |= {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
    return found


def _added_and_removed(noun: str, old: Collection[str], new: Collection[str]) -> Iterator[Change]:
    for level, what, ours, theirs in ((Level.MAJOR, "removed", old, new), (Level.MINOR, "added", new, old)):
        if names := [each for each in ours if each not in theirs]:
            yield Change(level=level, what=f"{counted(len(names), noun)} {what}: {some_of(names)}")


def number_of(version: str) -> Number | None:
    """`2` is 2.0.0. Any other name has no order."""
    match = re.fullmatch(r"[vV]?(\d+)(?:\.(\d+))?(?:\.(\d+))?", version)
    return (int(match[1]), int(match[2] or 0), int(match[3] or 0)) if match else None


def least_after(old: Number, level: Level | None) -> Number:
    """Before 1.0.0, a major change raises the second number."""
    major, minor, patch = old
    if level is Level.MAJOR and major:
        return major + 1, 0, 0
    return (major, minor + 1, 0) if level in (Level.MAJOR, Level.MINOR) else (major, minor, patch + 1)


def needed_version(old: str, level: Level | None) -> str | None:
    return ".".join(map(str, least_after(number, level))) if (number := number_of(old)) else None


def fits(old: str, new: str, level: Level | None) -> bool | None:
    """None where the names are not numbers that go up."""
    before, after = number_of(old), number_of(new)
    return after >= least_after(before, level) if before and after and after > before else None


def misfit(lake: Lake, contents: Contents, among: Collection[str]) -> str | None:
    """Why its number is too low, after the highest earlier version in one of these states."""
    plan = contents.plan
    if not (earlier := _before(plan, _others(lake, plan), among)):
        return None
    old, changes = earlier.plan, between(earlier, contents)
    if fits(old.version, plan.version, level := level_of(changes)) is not False:
        return None
    return (
        f"its number does not fit its {level} change since {old.version} ({changes[0].what}). "
        f"Build it as {needed_version(old.version, level)}."
    )


def history_of(lake: Lake, contents: Contents) -> History:
    plan = contents.plan
    others = _others(lake, plan)
    earlier = [
        EarlierVersion(version=own.version, digest=own.digest, state=each.state, episodes=len(own.episodes))
        for each in others
        for own in [each.record.result.plan]
    ]
    earlier += [
        EarlierVersion(
            version=name.version,
            digest=gone.digest,
            state="erased",
            episodes=len({*gone.episodes, *gone.other_episodes}),
        )
        for name, gone in versions.erased(lake).items()
        if name.program == plan.program
    ]
    earlier.sort(key=lambda each: (number_of(each.version) or (0, 0, 0), each.version))
    old = _before(plan, others, DELIVERED) or _before(plan, others, ("candidate", "unproven"))
    # Without their ids: an episode may be gone because its contributor withdrew.
    changes = tuple(each.model_copy(update={"episodes": ()}) for each in between(old, contents)) if old else ()
    return History(versions=tuple(earlier), since=old and old.plan.version, changes=changes)


def _others(lake: Lake, plan: Plan) -> list[versions.Release]:
    names = versions.names(lake, plan.program)
    return [versions.load(lake, name) for name in names if name.version != plan.version and not name.is_pilot]


def _before(plan: Plan, others: Iterable[versions.Release], among: Collection[str]) -> Contents | None:
    """Each set of a program has a line of versions of its own."""
    found = [each.record.result for each in others if each.state in among]
    numbered = {n: each for each in found if each.plan.purpose is plan.purpose and (n := number_of(each.plan.version))}
    lower = [number for number in numbered if number < (number_of(plan.version) or (0, 0, 0))]
    return numbered[max(lower)] if lower else None
