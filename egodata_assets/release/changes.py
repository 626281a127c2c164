"""Compares two versions of a release, and checks that the version number reflects the change."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from functools import reduce
from itertools import starmap
from operator import or_

import polars as pl

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import canonical
from egodata_assets.core.records.release import Change, Contents, EarlierVersion, History, Level, Plan
from egodata_assets.core.records.row_tables import mapped, positions_in
from egodata_assets.core.records.state import DROPPED
from egodata_assets.core.records.timeline import Layout
from egodata_assets.release import keeping, versions
from egodata_assets.release.exports.lerobot_language import EVENTS, PERSISTENT

type VersionNumber = tuple[int, int, int]

DELIVERED = ("approved", "recalled")  # the states of versions that a buyer may have
_BINDING_SETTINGS = ("license", "controller", "embodiment")  # once stated, a buyer relies on them

# Each with the columns of the episode, and then of its capture, in which it shows.
_EPISODE_CHANGES = {
    "in another split": (Level.MAJOR, ("split",), ()),
    "with changed bounds": (Level.MINOR, ("start_ns", "frames"), ()),
    "with a changed task or outcome": (Level.PATCH, ("task", "later_tasks", "outcome", "terminal_state"), ()),
    "with changed labels or reviews": (Level.PATCH, ("moments", "objects", "review"), ("annotations",)),
    "with changed video or audio": (Level.PATCH, (), ("clips", "depths", "segmentations", "sound")),
    "with changed values or times": (Level.PATCH, (), ("values",)),
    "with changed grants or pseudonyms": (Level.PATCH, (), ("grants", "pseudonyms")),
}
_MAPPINGS = ("later_tasks", "clips", "depths", "segmentations", "grants", "pseudonyms")


def between(old: Contents, new: Contents) -> list[Change]:
    """Return the changes from one version to another, the most severe first.

    A major change can break a buyer's code or a comparison of models. A minor one adds, and a patch corrects.
    """
    changes = [
        *_plan_changes(old.plan, new.plan),
        *_layout_changes(old.plan.layout, new.plan.layout),
        *_episode_changes(old.plan, new.plan),
        *_export_changes(old, new),
        *_settings_changes(old, new),
    ]
    if not changes and old.plan.digest != new.plan.digest:
        changes = [Change(level=Level.PATCH, what="the same episodes, built from different records")]
    return sorted(changes, key=lambda change: -list(Level).index(change.level))


def highest_level(changes: Iterable[Change]) -> Level | None:
    """Return the most severe level among the changes, or None if there are none."""
    return max((change.level for change in changes), key=list(Level).index, default=None)


def _plan_changes(old: Plan, new: Plan) -> Iterator[Change]:
    yield from _added_and_removed("format", old.formats, new.formats)
    yield from _added_and_removed("right", old.rights, new.rights)
    yield from _added_and_removed("column", *([PERSISTENT, EVENTS] * plan.has_language for plan in (old, new)))
    if old.purpose != new.purpose:
        yield Change(level=Level.MAJOR, what=f"it is the {new.purpose} set, not the {old.purpose} one")
    if (old.hold_out, old.split_by) != (new.hold_out, new.split_by):
        yield Change(level=Level.MAJOR, what="its splits are made by different keys")
    if new.commands[: len(old.commands)] != old.commands:
        yield Change(level=Level.MAJOR, what="the indices of commands changed")
    else:
        yield from _added_and_removed("command", old.commands, new.commands)
    before, after = (f"the best {plan.curation.keep * 100:g}%" if plan.curation else "all" for plan in (old, new))
    if before != after:
        yield Change(level=Level.PATCH, what=f"train keeps {after} of each task, not {before}")
    if old.codec != new.codec:
        yield Change(level=Level.MAJOR, what=f"its video is {new.codec}, not {old.codec}")


def _layout_changes(old: Layout, new: Layout) -> Iterator[Change]:
    yield from _added_and_removed("feature", old.keys, new.keys)
    if old.rate_hz != new.rate_hz:
        yield Change(level=Level.MAJOR, what=f"its rate is {new.rate_hz} Hz, not {old.rate_hz}")
    for key, size in (new.cameras | new.maps).items():
        if (old_size := (old.cameras | old.maps).get(key, size)) != size:
            yield Change(level=Level.MAJOR, what=f"{key} is {size[0]}×{size[1]}, not {old_size[0]}×{old_size[1]}")
    for key in (key for key in new.features if key in old.features):
        before, after = (layout.features[key].model_dump(exclude={"stream"}) for layout in (old, new))
        if differing := [name for name in after if before[name] != after[name]]:
            yield Change(level=Level.MAJOR, what=f"{key} differs in its {', '.join(differing)}")


def _episode_changes(old: Plan, new: Plan) -> Iterator[Change]:
    before, after = old.episodes.table, new.episodes.table
    in_old = positions_in(before["id"], after["id"])
    removed, added = (
        before["id"].filter(~before["id"].is_in(after["id"].implode())),
        after["id"].filter(in_old.is_null()),
    )

    def is_excluded(ids: pl.Series, plan: Plan, code: str) -> pl.Series:
        listed = plan.excluded.table.filter(code=code)["episode"].implode()
        return ids.is_in(listed) | ids.str.replace(r"\.part\d+$", "").is_in(listed)

    dropped, scored_out = (is_excluded(removed, new, code) for code in (DROPPED, keeping.LOW_SCORE))
    returned = is_excluded(added, old, keeping.LOW_SCORE)
    groups = [
        ("removed", Level.MAJOR, removed.filter(~dropped & ~scored_out)),
        ("removed, dropped by a person", Level.MAJOR, removed.filter(dropped)),
        ("removed from train for a low score", Level.MAJOR, removed.filter(scored_out)),
        ("added", Level.MINOR, added.filter(~returned)),
        ("added, which a low score had left out", Level.MINOR, added.filter(returned)),
    ]
    rows = (in_old.drop_nulls(), in_old.is_not_null().arg_true())
    captures = [
        positions_in(plan.captures.table["id"], plan.episodes.table["capture"].gather(own))
        for plan, own in zip((old, new), rows, strict=True)
    ]
    for what, (level, of_episodes, of_captures) in _EPISODE_CHANGES.items():
        pairs = [(before[name].gather(rows[0]), after[name].gather(rows[1])) for name in of_episodes]
        pairs += [
            (old.captures.table[name].gather(captures[0]), new.captures.table[name].gather(captures[1]))
            for name in of_captures
        ]
        groups.append((what, level, after["id"].gather(rows[1]).filter(reduce(or_, starmap(_differs, pairs)))))
    for what, level, ids in (group for group in groups if len(group[2])):
        yield Change(level=level, what=f"{counted(len(ids), 'episode')} {what}", episodes=tuple(ids.to_list()))


def _differs(before: pl.Series, after: pl.Series) -> pl.Series:
    """Compare two columns. The same mapping may be written in another order."""
    differs = before.ne_missing(after)
    if before.name not in _MAPPINGS or not differs.any():
        return differs
    ours, theirs = (mapped(side.filter(differs), lambda text: canonical(json.loads(text))) for side in (before, after))
    return differs.scatter(differs.arg_true(), ours.ne_missing(theirs))


def _export_changes(old: Contents, new: Contents) -> Iterator[Change]:
    """Yield the changes within each format. GR00T, for one, drops a camera as soon as one capture lacks it."""
    shared = {*old.plan.layout.keys} & {*new.plan.layout.keys}
    for name in (name for name in new.written if name in old.written):
        keys = ([key for key in contents.written[name].keys if key in shared] for contents in (old, new))
        for change in _added_and_removed("feature", *keys):
            yield change.model_copy(update={"what": f"in {name}, {change.what}"})
        if (before := old.plan.formats[name]) != (after := new.plan.formats[name]):
            yield Change(level=Level.PATCH, what=f"{name} is written by converter version {after}, not {before}")


def _settings_changes(old: Contents, new: Contents) -> Iterator[Change]:
    before, after = _flat_settings(old), _flat_settings(new)
    differing = [key for key, value in after.items() if before.get(key, value) != value]
    binding = [*_BINDING_SETTINGS, *["export.groot"] * ("groot" in old.written and "groot" in new.written)]
    broken = [key for key in differing if key in binding and before[key] is not None]
    for level, keys in ((Level.MAJOR, broken), (Level.PATCH, [key for key in differing if key not in broken])):
        if keys:
            yield Change(level=level, what=f"changed settings: {some_of(keys, 20)}")


def _flat_settings(contents: Contents) -> dict[str, object]:
    settings: dict[str, object] = {}
    for name, value in contents.spec.items():
        settings |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    return settings


def _added_and_removed(noun: str, old: Collection[str], new: Collection[str]) -> Iterator[Change]:
    for level, what, ours, theirs in ((Level.MAJOR, "removed", old, new), (Level.MINOR, "added", new, old)):
        if names := [name for name in ours if name not in theirs]:
            yield Change(level=level, what=f"{counted(len(names), noun)} {what}: {some_of(names)}")


def parse_version(version: str) -> VersionNumber | None:
    """Parse a version as (major, minor, patch), so that `2` is 2.0.0. Return None if it is not a number."""
    match = re.fullmatch(r"[vV]?(\d+)(?:\.(\d+))?(?:\.(\d+))?", version)
    return (int(match[1]), int(match[2] or 0), int(match[3] or 0)) if match else None


def minimum_next_version(old: VersionNumber, level: Level | None) -> VersionNumber:
    """Return the lowest next version for a change of this level. Before 1.0.0, a major change raises the minor."""
    major, minor, patch = old
    if level is Level.MAJOR and major:
        return major + 1, 0, 0
    return (major, minor + 1, 0) if level in (Level.MAJOR, Level.MINOR) else (major, minor, patch + 1)


def needed_version(old: str, level: Level | None) -> str | None:
    """Return the lowest version that may follow `old` after such a change, or None if `old` is not a number."""
    return ".".join(map(str, minimum_next_version(number, level))) if (number := parse_version(old)) else None


def is_sufficient_bump(old: str, new: str, level: Level | None) -> bool | None:
    """Return whether the new number is high enough for the change, or None unless both are numbers that increase."""
    before, after = parse_version(old), parse_version(new)
    return after >= minimum_next_version(before, level) if before and after and after > before else None


def next_version(lake: Lake, contents: Contents) -> tuple[str, Contents | None]:
    """Return the lowest number above all of a program's that fits these contents, and the version to compare with."""
    plan, others = contents.plan, _other_versions(lake, contents.plan)
    taken = (*versions.names(lake, plan.program), *(n for n in versions.erased(lake) if n.program == plan.program))
    numbers = [minimum_next_version(number, None) for name in taken if (number := parse_version(name.version))]
    last = plan.model_copy(update={"version": ".".join(map(str, max(numbers, default=(1, 0, 0))))})
    earlier = [
        old for among in (DELIVERED, ("candidate", *DELIVERED)) if (old := _previous_version(last, others, among))
    ]
    numbers += [
        minimum_next_version(number, highest_level(between(old, contents)))
        for old in earlier
        if (number := parse_version(old.plan.version))
    ]
    return ".".join(map(str, max(numbers, default=(1, 0, 0)))), next(iter(earlier), None)


def version_number_warning(lake: Lake, contents: Contents, among: Collection[str]) -> str | None:
    """Return a warning if the version's number is too low for its changes.

    It is compared with the highest earlier version whose state is one of `among`.
    """
    plan = contents.plan
    if not (earlier := _previous_version(plan, _other_versions(lake, plan), among)):
        return None
    old, changes = earlier.plan, between(earlier, contents)
    if is_sufficient_bump(old.version, plan.version, level := highest_level(changes)) is not False:
        return None
    return (
        f"its version number is too low for its {level} change since {old.version} ({changes[0].what}). "
        f"Build it as {needed_version(old.version, level)}."
    )


def build_history(lake: Lake, contents: Contents) -> History:
    """Return the program's other versions, and the changes since the previous one."""
    plan = contents.plan
    others = _other_versions(lake, plan)
    earlier = [
        EarlierVersion(version=other.version, digest=other.digest, state=release.state, episodes=len(other.episodes))
        for release in others
        for other in [release.record.result.plan]
    ]
    earlier += [
        EarlierVersion(
            version=name.version,
            digest=erasure.digest,
            state="erased",
            episodes=len({*erasure.episodes, *erasure.other_episodes}),
        )
        for name, erasure in versions.erased(lake).items()
        if name.program == plan.program
    ]
    earlier.sort(key=lambda version: (parse_version(version.version) or (0, 0, 0), version.version))
    old = _previous_version(plan, others, DELIVERED) or _previous_version(plan, others, ("candidate", "unproven"))
    # Episode ids are left out, since an episode may be gone because its contributor withdrew.
    changes = tuple(change.model_copy(update={"episodes": ()}) for change in between(old, contents)) if old else ()
    return History(versions=tuple(earlier), since=old and old.plan.version, changes=changes)


def _other_versions(lake: Lake, plan: Plan) -> list[versions.Release]:
    names = versions.names(lake, plan.program)
    return [versions.load(lake, name) for name in names if name.version != plan.version and not name.is_pilot]


def _previous_version(plan: Plan, others: Iterable[versions.Release], among: Collection[str]) -> Contents | None:
    """Return the highest lower version in one of these states. Each set of a program is numbered separately."""
    eligible = [release.record.result for release in others if release.state in among]
    numbered = {
        n: contents
        for contents in eligible
        if contents.plan.purpose is plan.purpose and (n := parse_version(contents.plan.version))
    }
    lower = [number for number in numbered if number < (parse_version(plan.version) or (0, 0, 0))]
    return numbered[max(lower)] if lower else None
