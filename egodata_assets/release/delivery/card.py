"""Renders the dataset card, which is a release's README.md."""

from collections import Counter
from collections.abc import Iterator, Sequence

from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.hands import CONFIDENCE, SOURCE, HandSource
from egodata_assets.core.records.privacy import KINDS, SPEECH
from egodata_assets.core.records.release import History, Plan, Split
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.release import keeping
from egodata_assets.release.credits import robot_type_of
from egodata_assets.release.delivery.dictionary import SEGMENTATION_IDS, origin_of
from egodata_assets.release.delivery.evidence import exclusion_reason, expiry_notice
from egodata_assets.release.delivery.markdown import escape, table
from egodata_assets.release.exports import webdataset
from egodata_assets.release.training import training_in_folder
from egodata_assets.release.versions import Release
from egodata_assets.stages import all_gates

_LOADING_EXAMPLES = {
    "lerobot": "from lerobot.datasets.lerobot_dataset import LeRobotDataset\n\n"
    'dataset = LeRobotDataset("local/data", root="lerobot/train")',
    "groot": "# In Isaac-GR00T, give launch_finetune.py:\n"
    "# --dataset-path groot/train --modality-config-path groot/train/modality_config.py --embodiment-tag {tag}",
    "groot_lerobot": "# Give lerobot-train:\n"
    "# --policy.type=groot --dataset.repo_id=local/data --dataset.root=groot_lerobot/train",
    "rlds": "import tensorflow_datasets as tfds\n\n"
    'episodes = tfds.builder_from_directory("rlds/train").as_dataset(split="train")',
    "parquet": 'import polars as pl\n\nsteps = pl.scan_parquet("parquet/train/steps")',
    "webdataset": "import io\n\nimport av\nimport webdataset as wds\n\n"
    'shards = "webdataset/train/{shards}"\n'
    '# From a bucket: shards = "pipe:aws s3 cp s3://BUCKET/FOLDER/webdataset/train/{shards} -"\n'
    "clips = wds.WebDataset(shards, shardshuffle=100).shuffle(100).decode()\n"
    "clip = next(iter(clips))\n"
    'task, signals, labels = clip["txt"], clip["npz"], clip["json"]["labels"]{frames}',
}
_FILE_DESCRIPTIONS = {
    "report.html": "A summary to read in a browser or to forward, with sample frames",
    "data_dictionary.md, schema.json": "Every field, with its origin, units and frame, and which loaders read it",
    "compatibility.json": "Versions, cameras, the meaning of state and action, and the controller",
    "splits.json, statistics.json": "The claim and each split's episodes; the statistics of train",
    "croissant.json": "Croissant 1.1, with provenance and usage conditions",
    "calibrations/": "Each exported camera's intrinsics and pose, where known, and its mapping to the original frames",
    "evidence/": "Every check, sync residuals, lineage, rights, what is left out or unverified, and table checks",
    "manifest.json, SHA256SUMS": "The program, the episodes, and every file's checksum",
}


def render_card(release: Release) -> str:
    """Return the dataset card as Markdown."""
    contents = release.record.result
    plan, program, leakage = contents.plan, Program.model_validate(contents.spec), contents.leakage
    layout, rules = plan.layout, {gate.name: gate.rule for gate in all_gates()}
    groups = {split: {episode.group for episode in episodes} for split, episodes in plan.by_split().items()}
    purpose = {
        "Task": program.task,
        "Environment": program.environment,
        "Embodiment": program.embodiment if program.transfer.embodiment else robot_type_of(plan, program),
        "The model observes": ", ".join(program.observes),
        "The model predicts": ", ".join(program.predicts),
        "Must be measured": ", ".join(program.must_be_measured),
        "May be estimated": ", ".join(program.may_be_estimated),
        "Claim to evaluate": program.evaluation_claim,
        "Transfer route": program.transfer.route,
        "Target robot": program.transfer.embodiment,
        "Set": plan.purpose,
        "Use": plan.use,
        "Licence": program.license,
        "Creator": ", ".join(program.creator),
        "URL": program.url,
        "Rights that every capture had at build time": ", ".join(plan.rights),
    }
    splits = [
        (split, len(episodes), frames, f"{float(frames / layout.rate_hz):.1f}", len(groups[split]))
        for split, episodes in plan.by_split().items()
        for frames in [sum(episode.frames for episode in episodes)]
    ]
    features = [
        *((key, f"{w}×{h}, upright and not stretched") for key, (w, h) in layout.cameras.items()),
        *((key, f"{w}×{h} depth in millimetres") for key, (w, h) in layout.depths.items()),
        *((key, f"{w}×{h}. {SEGMENTATION_IDS}") for key, (w, h) in layout.segmentations.items()),
        *((key, escape(str(feature))) for key, feature in layout.features.items()),
    ]
    loading = "\n\n".join(_LOADING_EXAMPLES[name] for name in contents.written if name in _LOADING_EXAMPLES)
    exports = [
        (
            f"`{name}/`",
            escape(export.title),
            ", ".join(f"{split} {n:,}" for split, n in export.episodes.items()),
            f"{sum(export.frames.values()):,}",
        )
        for name, export in contents.written.items()
    ]
    mixture = [
        (
            escape(share.embodiment or "not stated"),
            share.retargeted_to or "",
            share.made_by or "not stated",
            share.action_origin or "no actions",
            share.episodes,
            f"{share.share:.1%}",
        )
        for share in plan.mixture
    ]
    outcomes = Counter(str(episode.outcome) for episode in plan.episodes)
    sections = [
        f"# {plan.program} {plan.version}",
        f"{counted(len(plan.episodes), 'episode')} from {counted(len(plan.captures), 'capture')}, at "
        f"{float(layout.rate_hz):g} fps. Digest `{plan.digest}`.",
        "**This release failed its checks. Do not use it.**" * bool(release.failures),
        "## Load it",
        table(("Folder", "Format", "Episodes", "Steps"), exports),
        f"```python\n{loading.format(tag=program.export.groot.embodiment_tag, **_shard_names(release))}\n```",
        "`egodata release verify .` or `sha256sum -c SHA256SUMS` checks this copy. Approval happens after this "
        "folder is sealed, and records the SHA-256 of `SHA256SUMS`.",
        *_training_section(release),
        "## Purpose",
        "\n".join(f"- **{name}:** {escape(value)}" for name, value in purpose.items() if value),
        *_search_section(plan),
        "## Splits",
        table(("Split", "Episodes", "Frames", "Seconds", "Groups"), splits),
        f"**{escape(plan.claim)}** A group is never divided, and the search for near-duplicates found "
        f"{counted(len(plan.copies), 'pair')}. Statistics in every split are fitted on train.",
        "\n".join(f"- {escape(check.message)}" for check in leakage),
        "Outcomes, as stated or labelled: " + ", ".join(f"{n} {name}" for name, n in outcomes.items()) + ". "
        "Each episode's outcome is in `lerobot/SPLIT/meta/episode_ids.parquet`.",
        "## Mixture",
        table(("Embodiment", "Retargeted to", "Made by", "Origin of actions", "Episodes", "Share of steps"), mixture),
        *_credits_section(plan),
        "## Features",
        table(("Key", "Contents", "Origin"), ((f"`{key}`", holds, origin_of(plan, key)) for key, holds in features)),
        "Each step takes the latest sample that had arrived, unless the table says otherwise. **`valid.KEY` is false "
        "where a step repeats an earlier sample, has no sample and is filled with zeros, or must not be trained on, as "
        "in a cutscene.** Loaders do not apply this mask for you.",
        "Commands, by index from 0: " + ", ".join(map(escape, plan.commands)) + "." if plan.commands else "",
        *_hands_section(plan),
        "## Labels and review",
        *_labels_section(plan, rules),
        "## Rights and privacy",
        *_privacy_section(plan, program),
        "## Repairs",
        _check_table([capture.repairs for capture in plan.captures], rules),
        "## Not verified",
        _check_table([capture.unverified for capture in plan.captures], rules),
        "\n".join(
            f"- {escape(check.message)}" for check in release.checks if check.disposition is Disposition.UNVERIFIED
        ),
        "## Left out",
        table(("Reason", "Count"), Counter(exclusion_reason(exclusion) for exclusion in plan.excluded).items()),
        *_curation_section(plan),
        "## Proof",
        table(("Subject", "Verdict", "Finding", "Checked on"), ([*map(escape, row)] for row in release.summary())),
        "## Limitations",
        "\n".join(f"- {escape(note)}" for note in (*contents.limitations, *plan.notes)),
        "## Version history",
        *_history_section(contents.history),
        "## Other files",
        table(("Path", "Contents"), _FILE_DESCRIPTIONS.items()),
    ]
    return "\n\n".join(section.rstrip() for section in sections if section) + "\n"


def _shard_names(release: Release) -> dict[str, str]:
    """Return the parts of the WebDataset example that depend on the release."""
    count = sum(name.startswith("webdataset/train/") and name.endswith(".tar") for name in release.record.files)
    members = map(webdataset.member_of, release.record.result.plan.layout.cameras)
    lines = (f'\nframes = av.open(io.BytesIO(clip["{member}"])).decode(video=0)' for member in members)
    return {"shards": webdataset.shard_pattern(Split.TRAIN, count), "frames": next(lines, "")}


def _training_section(release: Release) -> Iterator[str]:
    if release.failures:
        return
    training = training_in_folder(release.record.result)
    yield "## Train on it"
    if not training.command:
        yield f"There is no `lerobot-train` command for it. {training.why_not}"
        return
    yield "Install `lerobot[training]` 0.7, and run this in this folder. It trains ACT, a small imitation policy."
    yield f"```sh\n{training.command}\n```"
    yield " ".join(training.notes)


def _search_section(plan: Plan) -> Iterator[str]:
    if plan.is_selection:
        yield "## A selection"
        yield (
            "A person selected the episodes for this version, so it may not represent all that the program recorded. "
            "That holds for validation and test too. “Left out” counts only what was selected and could not be taken."
        )
    if search := plan.search:
        sought = "episodes like an example" if search.text is None else f"“{escape(search.text)}”"
        yield "## Chosen by a search"
        yield (
            f"These episodes are among the {search.episodes:,} that a search for {sought} found on "
            f"{search.at:%Y-%m-%d}. Their list was saved as `{search.name}`, number {search.number}. A build reads "
            "that list and runs no search, so it is reproducible: footage that arrives later never enters it. "
            f"The search ranked by a model (SHA-256 `{search.model[:12]}`) and by the words of tasks and labels. "
            "That is an estimate: an episode here may not show what was sought, and others that do may be missing."
        )


def _curation_section(plan: Plan) -> Iterator[str]:
    if not plan.curation:
        return
    yield (
        f"{keeping.summary_of(plan.curation)} Each train episode was compared with the other train episodes of its "
        "task and robot. A score is an estimate and no verdict. `evidence/excluded.json` has the score and the "
        "reasons of each episode that was left out."
    )
    leading = Counter(item.reasons[0].measure if item.reasons else None for item in keeping.scored_out(plan))
    rows = (
        (f"`{measure}`", count, MEASURES.get(measure, "")) if measure else ("None", count, "No one measure stood out.")
        for measure, count in leading.most_common()
    )
    yield table(("Main reason", "Episodes", "What it measures"), rows) if leading else ""


def _hands_section(plan: Plan) -> Iterator[str]:
    by_source: dict[str, list[str]] = {}
    for capture in (capture for capture in plan.captures if capture.hands):
        by_source.setdefault("; else ".join(capture.hands_from) or "not looked for", []).append(capture.public_id)
    if not by_source:
        return
    yield "## Hands"
    rows = ((escape(source), len(ids), escape(some_of(ids, 10))) for source, ids in by_source.items())
    yield table(("The hands are", "Captures", "Which"), rows)
    codes = ", ".join(f"{source.code} {source}" for source in HandSource)
    yield (
        f"`{SOURCE}` gives each step's source: 0 no hand, {codes}. `{CONFIDENCE}` is -1 where the source states none. "
        "A wrist that no device tracked has its distance from the hand's size in the picture, and is masked where the "
        "camera's lens is not known. A hand that a person hid is masked."
    )


def _credits_section(plan: Plan) -> Iterator[str]:
    if plan.credits:
        yield "## Source datasets"
        rows = (
            [*(escape(text or "not stated") for text in (c.dataset, c.license, c.robot_type)), c.episodes]
            for c in plan.credits
        )
        yield table(("Dataset", "Licence", "Robot", "Episodes"), rows)
        yield "\n".join(
            f"- {counted(c.episodes, 'episode')} of {escape(c.dataset)} came from its commit `{escape(c.commit)}` "
            "on the Hugging Face Hub."
            for c in plan.credits
            if c.commit
        )
        yield "Each licence is as its dataset states it. Read it to see whether it allows your use."


def _history_section(history: History) -> Iterator[str]:
    if not history.versions:
        yield "This is the first version."
        return
    rows = (
        (version.version, version.state, version.episodes, f"`{version.digest[:12]}`") for version in history.versions
    )
    yield table(("Version", "State at this build", "Episodes", "Digest"), rows)
    if history.since:
        yield f"Since {history.since}:" if history.changes else f"Its contents are the same as in {history.since}."
        yield "\n".join(f"- {change.level}: {escape(change.what)}" for change in history.changes)


def _labels_section(plan: Plan, rules: dict[str, str]) -> Iterator[str]:
    if plan.labels:
        yield table(("Layer", "Labels"), plan.labels.items())
        yield (
            "`labels/` has the labels by episode, with their origin, role and review status. A label whose "
            "`hindsight` is true was written with knowledge of the outcome: do not give it to a policy. "
            + "Subtasks are in `language_persistent` too, and narrations in `language_events`. " * plan.has_language
            + (f"They follow version {plan.guideline.version} of `labels/guideline.json`." if plan.guideline else "")
        )
    approved = sum(episode.review is Verdict.APPROVED for episode in plan.episodes)
    rest = " The others are unverified." * (approved < len(plan.episodes))
    yield f"A reviewer approved {approved} of {counted(len(plan.episodes), 'episode')}.{rest}"
    if any(capture.settled for capture in plan.captures):
        yield "These checks failed, and a reviewer let the capture pass:"
        yield _check_table([capture.settled for capture in plan.captures], rules)


def _privacy_section(plan: Plan, program: Program) -> Iterator[str]:
    states, policy, total = [capture.privacy for capture in plan.captures], program.privacy, len(plan.captures)
    unreferenced = sum(any(not grant.reference for grant in capture.grants.values()) for capture in plan.captures)
    yield (
        "`manifest.json` has each capture's grants. People, sessions, places and devices are keyed pseudonyms. "
        f"{expiry_notice(plan)} "
        + f"{unreferenced} of {counted(total, 'capture')} give no consent or policy reference."
        * bool(unreferenced)
    )
    rows = []
    for kind in (*KINDS, SPEECH):
        unverified, waived = (
            sum(kind in state.unverified for state in states),
            sum(kind in state.waived for state in states),
        )
        searched = sum(kind in state.models and kind not in (*state.unverified, *state.waived) for state in states)
        done = (
            {"mute": "Muted", "cut": "Cut out"}[policy.speech] if kind == SPEECH and policy.speech else "Painted over"
        )
        counts = {f"{done} where a detector found any": searched, "**Unverified, and not redacted**": unverified}
        counts["**Unverified, and not redacted**, which a person waived"] = waived
        treatment = "; ".join(
            f"{what}: {count} of {counted(total, 'capture')}" for what, count in counts.items() if count
        )
        rows.append((kind.capitalize(), treatment or "Not looked for"))
    yield table(("Kind", "Treatment"), rows)
    reviews = sum(bool(state.reviews) for state in states)
    yield (
        f"Detectors miss things. A person reviewed {reviews} of {counted(total, 'capture')}, and `manifest.json` says "
        "how much of each was reviewed. "
        + (
            "`audio/` has each episode's sound."
            if any(capture.sound for capture in plan.captures)
            else "There is no sound."
        )
    )


def _check_table(names: Sequence[Sequence[str]], rules: dict[str, str]) -> str:
    """Return a table of how many captures list each check, with the check's rule."""
    counts = Counter(name for capture_checks in names for name in capture_checks)
    rows = [(f"`{name}`", f"{count} of {len(names)}", rules.get(name, "")) for name, count in counts.most_common()]
    return table(("Check", "Captures", "Rule"), rows)
