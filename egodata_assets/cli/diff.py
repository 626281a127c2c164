"""The command `release diff`."""

from argparse import Namespace

from egodata_assets.cli.output import Output
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.operations.releases import resolve
from egodata_assets.release import changes, versions


def diff(arguments: Namespace, out: Output) -> int:
    """Print what differs between two versions."""
    with open_lake() as lake:
        names = (resolve(lake, arguments.program, version) for version in (arguments.old, arguments.new))
        before, after = (versions.load(lake, name).record.result for name in names)
    differences, old, new = changes.between(before, after), before.plan, after.plan
    level = changes.highest_level(differences)
    fits, needed = (
        changes.is_sufficient_bump(old.version, new.version, level),
        changes.needed_version(old.version, level),
    )
    if out.as_json:
        listed = [change.model_dump(mode="json") for change in differences]
        about = {"program": old.program, "old": old.version, "new": new.version}
        out.json(about | {"level": level, "version_fits": fits, "least_version": needed, "changes": listed})
        return 0
    out.table(
        ("level", "change", "episodes"),
        ((change.level, change.what, some_of(change.episodes)) for change in differences),
    )
    out.say(f"\nFrom {old.version} to {new.version} is a {level} change." if level else "They have the same contents.")
    if fits is False:
        out.warn(f"{new.version} does not say so. Build it as {needed}.")
    elif fits is None and level:
        out.say("Their names are not numbers that go up, so they say nothing of that.")
    return 0
