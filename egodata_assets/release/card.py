"""The dataset card: what a buyer reads first."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from egodata_assets.capture.pipeline import all_gates
from egodata_assets.core.errors import counted
from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.privacy import KINDS, SPEECH
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.reviews import Verdict

_WHY_EXCLUDED = {
    "rights": "A right that the program needs is absent",
    "privacy": "Waits for a privacy review",
    "waiting": "Not yet processed",
    "fault": "An episode that a fault touches",
    "nothing_mapped": "Has no camera and no feature",
    "routed": "An episode that the program routes to another set",
    "rejected": "An episode that a reviewer rejected",
    "needs_review": "An episode that waits for a reviewer",
    "unreviewed": "An episode without the review that the program requires",
    "filtered": "An episode that the program leaves out by its labels",
    "no_key": "Lacks a key that the splits hold out",
    "bridges_splits": "Ties two splits together",
}


def write_card(plan: Plan, program: Program, leakage: Sequence[Check]) -> str:
    layout, rules = plan.layout, {gate.name: gate.rule for gate in all_gates()}
    groups = {split: {each.group for each in episodes} for split, episodes in plan.by_split().items()}
    purpose = {
        "Task": program.task,
        "Environment": program.environment,
        "Embodiment": program.embodiment,
        "The model observes": ", ".join(program.observes),
        "The model predicts": ", ".join(program.predicts),
        "Must be measured": ", ".join(program.must_be_measured),
        "May be estimated": ", ".join(program.may_be_estimated),
        "Claim to evaluate": program.evaluation_claim,
        "Set": plan.purpose,
        "Use": plan.use,
        "Rights that every capture had at the build": ", ".join(plan.rights),
    }
    splits = [
        (split, len(episodes), frames, f"{float(frames / layout.rate_hz):.1f}", len(groups[split]))
        for split, episodes in plan.by_split().items()
        for frames in [sum(episode.frames for episode in episodes)]
    ]
    features = [
        *(
            (f"`{key}`", f"{w}×{h} H.264, upright and not stretched", "camera")
            for key, (w, h) in layout.cameras.items()
        ),
        *((f"`{key}`", _text(str(f)), f.origin) for key, f in layout.features.items()),
        ("`valid.KEY`", "False where a step repeats an earlier sample, or has none and holds zeros", ""),
        ("`step_time_ns`", "When the step is, on its capture's master clock", ""),
        ("`source_time_ns.KEY`, `age_ns.KEY`", "When its sample was taken, and how long before the step", ""),
        ("`repeated.KEY`", "True where a camera's frame is the one before", ""),
        ("`redacted.KEY`", "True where part of a camera's frame is painted over", ""),
        *[("`reconstructed.KEY`", "True where the value rests on later evidence", "")]
        * any(not feature.policy_input for feature in layout.features.values()),
    ]
    outcomes = Counter(str(episode.outcome) for episode in plan.episodes)
    sections = [
        f"# {plan.program} {plan.version}",
        f"{counted(len(plan.episodes), 'episode')} from {counted(len(plan.captures), 'capture')}, as LeRobotDataset "
        f"v3.0 at {float(layout.rate_hz):g} fps. Digest `{plan.digest}`.",
        "## Load it",
        "```python\nfrom lerobot.datasets.lerobot_dataset import LeRobotDataset\n\n"
        f'dataset = LeRobotDataset("local/{plan.program}", root="lerobot/train")\n```',
        "`egodata release verify .` or `sha256sum -c SHA256SUMS` checks this copy. The loader proof and the approval "
        "come after this folder is sealed, so they are in the lake, bound to `SHA256SUMS`.",
        "## Purpose",
        "\n".join(f"- **{name}:** {_text(value)}" for name, value in purpose.items() if value),
        "## Splits",
        _table(("Split", "Episodes", "Frames", "Seconds", "Groups"), splits),
        f"**{_text(plan.claim)}** A group is never divided, and the search for near-duplicates found "
        f"{counted(len(plan.copies), 'pair')}. Statistics in every split are fitted on train.",
        "\n".join(f"- {_text(check.message)}" for check in leakage),
        "Outcomes, as stated or labelled: " + ", ".join(f"{n} {name}" for name, n in outcomes.items()) + ". "
        "Each episode's is in `meta/episode_ids.parquet`.",
        "## Features",
        _table(("Key", "Holds", "Origin"), features),
        "Each step takes the latest sample that had arrived, unless the table says otherwise.",
        "`calibrations/` has each exported camera's lens and pose where they are known, and its place in the original."
        * bool(layout.cameras),
        "Commands, by index from 0: " + ", ".join(map(_text, plan.commands)) + "." if plan.commands else "",
        "## Labels and review",
        *_labels(plan, rules),
        "## Rights and privacy",
        *_privacy(plan, program),
        "## Repairs",
        _by_check([capture.repairs for capture in plan.captures], rules),
        "## Not verified",
        "Copies that are cropped, turned, padded or played at another speed are not looked for.",
        _by_check([capture.unverified for capture in plan.captures], rules),
        "\n".join(f"- {_text(note)}" for note in plan.notes),
        "## Left out",
        _table(
            ("Why", "Count"), Counter(_WHY_EXCLUDED.get(e.code, f"Held as `{e.code}`") for e in plan.excluded).items()
        ),
    ]
    return "\n\n".join(section.rstrip() for section in sections if section) + "\n"


def _labels(plan: Plan, rules: dict[str, str]) -> Iterator[str]:
    if plan.labels:
        yield _table(("Layer", "Labels"), plan.labels.items())
        yield (
            "`labels/` has them by episode, each with its origin, role and review status. One whose `hindsight` is "
            "true was written with knowledge of the outcome: do not give it to a policy. "
            + "Subtasks are in `language_persistent` too, and narrations in `language_events`. " * plan.has_language
            + (f"They follow version {plan.guideline.version} of `labels/guideline.json`." if plan.guideline else "")
        )
    approved = sum(episode.review is Verdict.APPROVED for episode in plan.episodes)
    rest = " The others are unverified." * (approved < len(plan.episodes))
    yield f"A reviewer approved {approved} of {counted(len(plan.episodes), 'episode')}.{rest}"
    if any(capture.settled for capture in plan.captures):
        yield "These checks failed, and a reviewer let the capture pass:"
        yield _by_check([capture.settled for capture in plan.captures], rules)


def _privacy(plan: Plan, program: Program) -> Iterator[str]:
    states, policy, total = [each.privacy for each in plan.captures], program.privacy, len(plan.captures)
    grants = [grant for each in plan.captures for grant in each.grants.values()]
    unreferenced = sum(any(not grant.reference for grant in each.grants.values()) for each in plan.captures)
    until = min((grant.expires for grant in grants if grant.expires), default=None)
    yield (
        "`manifest.json` has each capture's grants. People, sessions, places and devices are keyed pseudonyms. "
        + (f"The first right to end does so on {until:%Y-%m-%d}. " if until else "No right has an end date. ")
        + (
            f"{unreferenced} of {counted(total, 'capture')} give no consent or policy reference."
            if unreferenced
            else ""
        )
    )
    rows = []
    for kind in (*KINDS, SPEECH):
        lacking, waived = sum(kind in each.unverified for each in states), sum(kind in each.waived for each in states)
        looked = sum(kind in each.models and kind not in (*each.unverified, *each.waived) for each in states)
        done = (
            {"mute": "Muted", "cut": "Cut out"}[policy.speech] if kind == SPEECH and policy.speech else "Painted over"
        )
        counts = {f"{done} where a detector found any": looked, "**Unverified, and not redacted**": lacking}
        counts["**Unverified, and not redacted**, which a person waived"] = waived
        said = "; ".join(f"{what}: {count} of {counted(total, 'capture')}" for what, count in counts.items() if count)
        rows.append((kind.capitalize(), said or "Not looked for"))
    yield _table(("Kind", "Treatment"), rows)
    reviews = sum(bool(each.reviews) for each in states)
    yield (
        f"Detectors miss things. A person reviewed {reviews} of {counted(total, 'capture')}, and `manifest.json` says "
        "how much of each. "
        + ("`audio/` has each episode's sound." if any(each.sound for each in plan.captures) else "There is no sound.")
    )


def _by_check(names: Sequence[Sequence[str]], rules: dict[str, str]) -> str:
    counts = Counter(name for own in names for name in own)
    rows = [(f"`{name}`", f"{count} of {len(names)}", rules.get(name, "")) for name, count in counts.most_common()]
    return _table(("Check", "Captures", "Rule"), rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = list(rows)
    lines = [headings, ["---"] * len(headings), *body]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines) if body else "None."


def _text(text: str) -> str:
    """People's words, so that Markdown shows them and does nothing with them."""
    return re.sub(r"([\\`*\[\]<>|&~!#]|\b_|_\b)", r"\\\1", " ".join(text.split()))
