"""The commands `release show`, `reject`, `latest` and `publish`."""

from argparse import Namespace
from dataclasses import asdict

from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import open_lake
from egodata_assets.operations import releases
from egodata_assets.release import latest, versions
from egodata_assets.release.unverified import unverified_in
from egodata_assets.release.versions import LATEST, ReleaseName


def show(arguments: Namespace, out: Output) -> int:
    """Print a version's state, changes and proof, and what is unverified in it."""
    with open_lake() as lake:
        release = versions.load(lake, releases.resolve(lake, arguments.program, arguments.version))
    doubts, history = list(unverified_in(release)), release.record.result.history
    if out.as_json:
        out.json(release.report() | {"unverified": doubts})
        return 0
    plan = release.record.result.plan
    out.say(f"{release.name}: {release.state}, with {counted(len(plan.episodes), 'episode')}.", "bold")
    out.say(f"{plan.claim}\nIts card: {release.path}/README.md")
    if release.buyer_report:
        out.say(f"Its report for the buyer: {release.buyer_report}")
    if decision := release.rejection or next(iter(release.recalls), release.approval):
        out.say(
            f"{release.state.capitalize()} by {decision.by} on {decision.at:%Y-%m-%d}. {decision.why or ''}".strip()
        )
    out.table(
        ("level", "change"), ((change.level, change.what) for change in history.changes), f"Since {history.since}"
    )
    out.table(("of", "verdict", "finding"), (row[:3] for row in release.summary()), "Proof")
    out.table(("check", "in", "what"), (list(doubt.values()) for doubt in doubts), "Unverified")
    copies = (
        (f"{delivery.at:%Y-%m-%d}", delivery.by, "yes" if delivery.is_verified else "no", delivery.to)
        for delivery in release.copies
    )
    out.table(("on", "by", "verified", "to"), copies, "Published")
    return 0


def reject(arguments: Namespace, out: Output) -> int:
    """Turn a version down for good."""
    name = ReleaseName(arguments.program, arguments.version)
    with open_lake() as lake:
        release = releases.reject(lake, name, arguments.by, arguments.why)
    if out.as_json:
        out.json(release.report())
    elif rejection := release.rejection:
        out.say(f"{name} was rejected by {rejection.by}: {rejection.why}\nFix that, and build a new version.")
    return 0


def point_latest(arguments: Namespace, out: Output) -> int:
    """Move a program's `latest` if a version is given, and print where it points."""
    with open_lake() as lake:
        if arguments.version:
            by = arguments.by or settings.user_name()
            releases.point_latest(lake, arguments.program, arguments.version, by, arguments.why or "")
        release = versions.load(lake, releases.resolve(lake, arguments.program, LATEST))
        moves = latest.history(lake, arguments.program)
    if out.as_json:
        out.json(release.report() | {"moves": [move.model_dump(mode="json") for move in moves]})
        return 0
    out.say(f"`{LATEST}` is {release.name}, at {release.path}", "bold")
    out.table(
        ("when (UTC)", "version", "by", "why"),
        ((f"{move.at:%Y-%m-%d %H:%M}", move.version, move.by, move.why) for move in moves),
    )
    return 0


def publish(arguments: Namespace, out: Output) -> int:
    """Copy an approved version to a buyer, and verify it there."""
    version, by = (arguments.program, arguments.version), arguments.by or settings.user_name()
    with open_lake() as lake:
        published = releases.publish(
            lake, *version, arguments.destination, by, is_public=arguments.public, profile=arguments.profile
        )
    name, copy = published.name, published.verification
    for remark in published.remarks:
        out.warn(remark)
    if out.as_json:
        on_hub = {"commit": published.commit, "loading": published.loading} if published.commit else {}
        report = {"release": str(name), "path": published.to, "ok": True, "is_public": published.is_public}
        out.json(report | asdict(copy) | on_hub)
    else:
        out.say(f"{name} is at {published.to}, where all {counted(copy.files, 'file')} were read back and match.")
        out.say(f"Give the buyer the SHA-256 of its SHA256SUMS: {copy.checksum_list_sha256}")
        if published.commit:
            out.say(f"The repository is {'public' if published.is_public else 'private'}. To load each split:")
        for split, call in published.loading.items():
            out.say(f"  {split} = {call}")
    return 0
