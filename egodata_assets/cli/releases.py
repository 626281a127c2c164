"""The commands `release build`, `approve`, `recall`, `freeze` and `unhold`, and `duplicates`."""

import json
import shlex
from argparse import Namespace
from collections import Counter

from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.operations import edit_targets, releases
from egodata_assets.operations.build_preview import BuildPreview, preview_build
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.release import exports, keeping, proofs, versions
from egodata_assets.release.build import waivers_for
from egodata_assets.release.versions import Release, ReleaseName

_SCORED_OUT_SHOWN = 5


def build(arguments: Namespace, out: Output) -> int:
    """Export and prove a version, and print how to load it."""
    name, where = ReleaseName(arguments.program, arguments.version), key_values(arguments.where, "--where")
    if "groot" in [export.name for export in exports.select_formats(arguments.format)]:
        proofs.groot_checkout()  # so that a wrong setting costs no export
    given = {key: getattr(arguments, key) for key in ("use", "purpose", "train_smoke")}
    given["keep"] = keeping.parse_keep(arguments.keep)
    if waivers_for(arguments.waive, by := arguments.by or settings.user_name(), arguments.why):
        given |= {"waive": arguments.waive, "by": by, "why": arguments.why}
    options = BuildOptions(where=where, formats=arguments.format, **given)
    with open_lake() as lake, launcher(out) as launch:
        if arguments.only:
            options = options.with_only(edit_targets.choose(lake, arguments.only))
        if arguments.preview:
            return _print_preview(preview_build(lake, name.program, options), out)
        release = releases.build(lake, name, options, launch.process, launch.build)
        if warning := releases.numbering_warning(lake, release):
            out.warn(warning)
    return report_release(release, out)


def _print_preview(preview: BuildPreview, out: Output) -> int:
    if preview.groups:
        raise EgodataError(preview.refusal)
    if out.as_json:
        out.json(preview.model_dump(mode="json"))
    else:
        out.table(
            ("why", "captures", "episodes"), ((g.why, g.captures, g.episodes) for g in preview.left_out), "Left out"
        )
        out.table(
            ("split", "episodes", "seconds"), ((s.split, s.episodes, f"{s.duration_s:.1f}") for s in preview.splits)
        )
        out.table(("level", "change"), ((c.level, c.what) for c in preview.changes), f"Since {preview.since}")
        out.say(
            f"{preview.claim}\nThe next number that fits is {preview.version}."
            if preview.splits
            else "It would be empty."
        )
    for note in preview.notes:
        out.warn(note)
    return 0 if preview.splits else 1


def approve(arguments: Namespace, out: Output) -> int:
    """Approve a version in a person's name."""
    name = ReleaseName(arguments.program, arguments.version)
    with open_lake() as lake, launcher(out) as launch:
        approval = releases.approve(lake, name, arguments.by, launch.process, arguments.waive, arguments.why)
        launch.show_approval(name)
        release = versions.load(lake, name)
    if out.as_json:
        out.json(release.report())
    else:
        out.say(f"{name} was approved by {approval.by} at {approval.at:%Y-%m-%d %H:%M} UTC.", "bold")
        out.say(
            f"digest      {approval.digest}\nSHA256SUMS  {approval.checksum_list_sha256}\npath        {release.path}"
        )
    return 0


def recall(arguments: Namespace, out: Output) -> int:
    """Take an approved version back, and print where it was published."""
    name = ReleaseName(arguments.program, arguments.version)
    with open_lake() as lake:
        release = releases.recall_version(lake, name, arguments.by or settings.user_name(), arguments.why)
    if out.as_json:
        out.json(release.report())
    else:
        out.say(f"{name} is recalled. Its files are as they were: tell those who have a copy.")
        for delivery in release.copies:
            out.say(f"  It was published to {delivery.to}")
    return 0


def freeze(arguments: Namespace, out: Output) -> int:
    """Freeze a version's test split as an evaluation set."""
    name, by = ReleaseName(arguments.program, arguments.version), arguments.by or settings.user_name()
    with open_lake() as lake:
        frozen = releases.freeze(
            lake, name, arguments.name, by, metric=arguments.metric, seed=arguments.seed, build=arguments.build
        )
    if out.as_json:
        out.json(frozen.model_dump(mode="json", exclude={"links"}))
    else:
        out.say(f"{frozen.name} has {counted(len(frozen.episodes), 'episode')}. No later version will train on them.")
    return 0


def unhold(arguments: Namespace, out: Output) -> int:
    """Let a held-out group into train."""
    where, by = key_values(arguments.where, "--where"), arguments.by or settings.user_name()
    with open_lake() as lake, launcher(out) as launch:
        moved = releases.unhold(lake, arguments.program, where, by, arguments.why, launch.process)
    if out.as_json:
        out.json([{"id": member, "was": split} for member, split in moved.items()])
    else:
        out.table(("now in train", "was in"), moved.items())
        out.say("\nDo not score a model that is trained on a later version against an earlier one's held-out splits.")
    return 0


def duplicates(arguments: Namespace, out: Output) -> int:
    """List the pairs of captures that show the same footage."""
    with open_lake() as lake:
        search = releases.find_duplicates(lake, key_values(arguments.where, "--where"))
    if out.as_json:
        out.json({"pairs": [pair.model_dump(mode="json") for pair in search.pairs], "unverified": search.unverified})
        return 0
    out.table(("capture", "its copy", "evidence"), ((*pair.captures, pair.evidence) for pair in search.pairs))
    out.say(f"\n{counted(len(search.pairs), 'pair')} among {counted(search.searched, 'capture')}.")
    if search.unverified:
        out.say(f"Not judged yet, or too blank or short to compare: {some_of(search.unverified, 20)}.")
    return 0


def report_release(release: Release, out: Output) -> int:
    """Print a built version, and return the exit status that its proof calls for."""
    plan = release.record.result.plan
    if out.as_json:
        out.json(release.report())
    else:
        _print(release, out)
    for note in plan.notes:
        out.warn(note)
    for kind, count in Counter(kind for capture in plan.captures for kind in capture.privacy.unverified).items():
        out.warn(
            f"Not redacted: nothing looked for {kind} in {counted(count, 'capture')}. `egodata privacy queue` says why."
        )
    if release.failures:
        out.error(EgodataError(f"{plan.program}@{plan.version} failed its proof: {release.failures[0].explanation}"))
    return 1 if release.failures else 0


def _print(release: Release, out: Output) -> None:
    plan = release.record.result.plan
    left_out = (exclusion for exclusion in plan.excluded if exclusion.code != keeping.LOW_SCORE)
    out.table(("capture", "why"), ((exclusion.capture, exclusion.reason) for exclusion in left_out), "Left out")
    if plan.curation:
        scored_out = keeping.scored_out(plan)
        rows = ((exclusion.capture, exclusion.reason) for exclusion in scored_out[:_SCORED_OUT_SHOWN])
        rest = f" (the worst {_SCORED_OUT_SHOWN}; --json has all)" * (len(scored_out) > _SCORED_OUT_SHOWN)
        out.table(("capture", "why"), rows, f"Left out by score{rest}")
        out.say(f"\n{keeping.summary_of(plan.curation)}")
    omitted = ((omission.name, omission.captures, omission.reason) for omission in plan.omissions)
    out.table(("what", "captures", "why"), omitted, "In the sources, and not in the export")
    splits = (
        (split, len(episodes), sum(episode.frames for episode in episodes))
        for split, episodes in plan.by_split().items()
    )
    out.table(
        ("split", "episodes", "frames"), splits, f"{some_of(plan.layout.keys, 8)} at {float(plan.layout.rate_hz):g} fps"
    )
    out.say(plan.claim)
    proof = ((of, verdict, f"{finding} On {on}." if on else finding) for of, verdict, finding, on in release.summary())
    out.table(("of", "verdict", "finding"), proof, "Proof")
    proven = ", proven in LeRobotDataset" * release.is_proven
    out.say(f"\n{plan.program}@{plan.version}: {release.state}{proven}. Digest {plan.digest[:12]}.", "bold")
    out.say(release.path)
    if release.failures:
        return
    if release.buyer_report:
        out.say("Its report.html is a summary for the buyer, and names nobody.")
    root = release.report()["exports"]["lerobot"]["train"]
    out.say("\nLoad it:")
    if "://" in root:
        out.say(f"  aws s3 sync {shlex.quote(release.path)} release")
        root = "release/lerobot/train"
    out.say("  from lerobot.datasets.lerobot_dataset import LeRobotDataset")
    out.say(f'  dataset = LeRobotDataset("local/{plan.program}", root={json.dumps(root, ensure_ascii=False)})')
    if others := [name for name in release.record.result.written if name != "lerobot"]:
        out.say(f"Its README.md says how to load {', '.join(others)}.")
    training = release.training
    out.say("Train on it:" if training.command else f"There is no command to train on it. {training.why_not}")
    for line in filter(None, (training.command, *(f"# {note}" for note in training.notes))):
        out.say(f"  {line}")
    if release.rejection:
        out.say(f"{release.rejection.by} rejected it: {release.rejection.why}")
    elif not release.approval:
        kinds = dict.fromkeys(kind for capture in plan.captures for kind in capture.privacy.unverified)
        unwaived = [kind for kind in kinds if kind not in plan.waivers]
        waiver = "".join(f" --waive {kind}" for kind in unwaived) + " --why TEXT" * bool(unwaived)
        out.say("Approve it, though it is not redacted:" if kinds else "Approve it:")
        out.say(f"  egodata release approve {plan.program} {plan.version} --by NAME{waiver}")
