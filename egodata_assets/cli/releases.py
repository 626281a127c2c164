"""`release build`, `approve`, `recall`, `freeze` and `unhold`, and `duplicates`."""

import json
import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping
from typing import Any

from egodata_assets import catalog
from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.launcher import Launcher, launcher
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.curation.duplicate_index import copies_among
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import changes, exports, proofs, versions, withdrawals
from egodata_assets.release import recall as recalls
from egodata_assets.release.build import waivers_for
from egodata_assets.release.splits import evaluation, unholding
from egodata_assets.release.versions import Release, ReleaseName


def build(arguments: Namespace, out: Output) -> int:
    name, where = ReleaseName(arguments.program, arguments.version), key_values(arguments.where, "--where")
    if "groot" in [each.name for each in exports.chosen(arguments.format)]:
        proofs.groot_checkout()  # so that a wrong setting costs no export
    options = {key: getattr(arguments, key) for key in ("use", "purpose", "train_smoke")}
    if waivers_for(arguments.waive, by := arguments.by or settings.user_name(), arguments.why):
        options |= {"waive": arguments.waive, "by": by, "why": arguments.why}
    with open_lake() as lake, launcher(out) as launch:
        release = bring_up_to_date_and_build(
            lake, launch, name, options | {"where": where, "formats": arguments.format}
        )
        built = release.record.result
        if not release.approval and (misfit := changes.misfit(lake, built, among=changes.DELIVERED)):
            out.warn(f"{name} cannot be approved: {misfit}")
        elif not release.approval and (misfit := changes.misfit(lake, built, among=("candidate", *changes.DELIVERED))):
            out.warn(f"{name}: {misfit}")
    return report_release(release, out)


def bring_up_to_date_and_build(lake: Lake, launch: Launcher, name: ReleaseName, options: Mapping[str, Any]) -> Release:
    versions.refuse_if_erased(lake, name)  # before it gets a partition
    withdrawals.tie_copies(lake)  # so that they are left out with their reason, and not as waiting for a run
    launch.process(staleness.stale_in(lake, user_programs(), name.program))
    launch.build(name, options)
    return versions.load(lake, name)


def approve(arguments: Namespace, out: Output) -> int:
    name = ReleaseName(arguments.program, arguments.version)
    with open_lake() as lake, launcher(out) as launch:
        plan = versions.load(lake, name).record.result.plan  # before it gets a partition
        launch.process(
            [capture for capture in staleness.backlog(lake, user_programs()).stale if capture in plan.pinned]
        )
        launch.approve(name, arguments.by, arguments.waive, arguments.why)
        release = versions.load(lake, name)
    if out.as_json:
        out.json(release.report())
    elif approval := release.approval:
        out.say(f"{name} was approved by {approval.by} at {approval.at:%Y-%m-%d %H:%M} UTC.", "bold")
        out.say(
            f"digest      {approval.digest}\nSHA256SUMS  {approval.checksum_list_sha256}\npath        {release.path}"
        )
    return 0


def recall(arguments: Namespace, out: Output) -> int:
    name = ReleaseName(arguments.program, arguments.version)
    with open_lake() as lake:
        recalls.by_hand(lake, name, arguments.by or settings.user_name(), arguments.why)
        release = versions.load(lake, name)
    if out.as_json:
        out.json(release.report())
    else:
        out.say(f"{name} is recalled. Its files are as they were: tell those who have a copy.")
        for each in release.copies:
            out.say(f"  It was published to {each.to}")
    return 0


def freeze(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        release = versions.load(lake, ReleaseName(arguments.program, arguments.version))
        if release.name.is_pilot:
            raise EgodataError(f"{release.name} is a pilot, whose splits are not kept. Freeze a version with a number.")
        if release.state not in ("candidate", "approved"):
            raise EgodataError(f"{arguments.program}@{arguments.version} is {release.state}. Freeze a proven version.")
        plans = [versions.load(lake, each).record.result.plan for each in versions.names(lake) if not each.is_pilot]
        given = {key: getattr(arguments, key) for key in ("metric", "seed", "build")}
        by = arguments.by or settings.user_name()
        frozen = evaluation.freeze(lake, release.record.result.plan, plans, arguments.name, **given, by=by)
    if out.as_json:
        out.json(frozen.model_dump(mode="json", exclude={"links"}))
    else:
        out.say(f"{frozen.name} has {counted(len(frozen.episodes), 'episode')}. No later version will train on them.")
    return 0


def unhold(arguments: Namespace, out: Output) -> int:
    where, by = key_values(arguments.where, "--where"), arguments.by or settings.user_name()
    with open_lake() as lake, launcher(out) as launch:
        launch.process(staleness.stale_in(lake, user_programs(), arguments.program))
        released = unholding.unhold(lake, user_programs(), arguments.program, where, by, arguments.why)
    if out.as_json:
        out.json([{"id": name, "was": str(split)} for name, split in released.items()])
    else:
        out.table(("now in train", "was in"), released.items())
        out.say("\nDo not score a model that is trained on a later version against an earlier one's held-out splits.")
    return 0


def duplicates(arguments: Namespace, out: Output) -> int:
    with open_lake() as lake:
        chosen = set(staleness.select(lake, None, key_values(arguments.where, "--where")))
        prints = {
            each: at for each, at in catalog.read(lake).select("id", "prints").iter_rows() if at and each in chosen
        }
        search = copies_among(lake, prints)
    unverified = sorted({*search.blind, *(chosen - prints.keys())})
    if out.as_json:
        out.json({"pairs": [each.model_dump(mode="json") for each in search.copies], "unverified": unverified})
        return 0
    out.table(("capture", "its copy", "evidence"), ((*each.captures, each.evidence) for each in search.copies))
    out.say(f"\n{counted(len(search.copies), 'pair')} among {counted(len(chosen), 'capture')}.")
    if unverified:
        out.say(f"Not judged yet, or too still or short to compare: {some_of(unverified, 20)}.")
    return 0


def report_release(release: Release, out: Output) -> int:
    plan = release.record.result.plan
    if out.as_json:
        out.json(release.report())
    else:
        _print(release, out)
    for note in plan.notes:
        out.warn(note)
    for kind, count in Counter(kind for each in plan.captures for kind in each.privacy.unverified).items():
        out.warn(
            f"Not redacted: nothing looked for {kind} in {counted(count, 'capture')}. `egodata privacy queue` says why."
        )
    if release.failures:
        out.error(EgodataError(f"{plan.program}@{plan.version} failed its proof: {release.failures[0].explanation}"))
    return 1 if release.failures else 0


def _print(release: Release, out: Output) -> None:
    plan = release.record.result.plan
    out.table(("capture", "why"), ((each.capture, each.reason) for each in plan.excluded), "Left out")
    omitted = ((each.name, each.captures, each.reason) for each in plan.omissions)
    out.table(("what", "captures", "why"), omitted, "In the sources, and not in the export")
    splits = ((split, len(episodes), sum(e.frames for e in episodes)) for split, episodes in plan.by_split().items())
    out.table(
        ("split", "episodes", "frames"), splits, f"{some_of(plan.layout.keys, 8)} at {float(plan.layout.rate_hz):g} fps"
    )
    out.say(plan.claim)
    proof = ((of, verdict, f"{found} On {on}." if on else found) for of, verdict, found, on in release.summary())
    out.table(("of", "verdict", "finding"), proof, "Proof")
    proven = ", proven in LeRobotDataset" * release.is_proven
    out.say(f"\n{plan.program}@{plan.version}: {release.state}{proven}. Digest {plan.digest[:12]}.", "bold")
    out.say(release.path)
    if release.failures:
        return
    root = release.report()["exports"]["lerobot"]["train"]
    out.say("\nLoad it:")
    if "://" in root:
        out.say(f"  aws s3 sync {shlex.quote(release.path)} release")
        root = "release/lerobot/train"
    out.say("  from lerobot.datasets.lerobot_dataset import LeRobotDataset")
    out.say(f'  dataset = LeRobotDataset("local/{plan.program}", root={json.dumps(root, ensure_ascii=False)})')
    if others := [name for name in release.record.result.written if name != "lerobot"]:
        out.say(f"Its README.md says how to load {', '.join(others)}.")
    if release.rejection:
        out.say(f"{release.rejection.by} rejected it: {release.rejection.why}")
    elif not release.approval:
        kinds = dict.fromkeys(kind for each in plan.captures for kind in each.privacy.unverified)
        unwaived = [kind for kind in kinds if kind not in plan.waivers]
        waiver = "".join(f" --waive {kind}" for kind in unwaived) + " --why TEXT" * bool(unwaived)
        out.say("Approve it, though it is not redacted:" if kinds else "Approve it:")
        out.say(f"  egodata release approve {plan.program} {plan.version} --by NAME{waiver}")
