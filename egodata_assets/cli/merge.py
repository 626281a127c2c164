"""The command `merge`."""

import shlex
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.cli.launcher import launcher
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import capture_reports, name_affected, report_captures
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, UsageError, counted
from egodata_assets.core.lake import open_lake
from egodata_assets.curation.merging.answers import FORMS, Option, Question
from egodata_assets.curation.merging.features import FeatureMapping
from egodata_assets.curation.merging.proposal import DatasetProposal, Proposal
from egodata_assets.operations.merge import Merge

type Given = list[tuple[Option, str]]


def merge(arguments: Namespace, out: Output) -> int:
    """Map datasets onto one layout, ask about what is unclear, then write the program and ingest them."""
    given: Given = [(option, text) for option in FORMS for text in getattr(arguments, option)]
    may_ask = sys.stdin.isatty() and not arguments.yes
    with open_lake() as lake, tempfile.TemporaryDirectory() as downloads:
        by = settings.user_name() if arguments.by is None else arguments.by
        merging = Merge(
            lake,
            out,
            arguments.program,
            arguments.sources,
            allow=arguments.allow,
            by=by,
            downloads=Path(downloads),
            episodes=parse_episodes(arguments.episodes),
        )
        proposal = merging.propose(given)
        if may_ask and proposal.questions:
            _show(proposal, out)
            proposal = _ask_all(merging, proposal, given, out)
        _show(proposal, out)
        report = _report(arguments.program, proposal)
        if refusal := _refusal(proposal, out, is_accepted=arguments.yes, may_ask=may_ask):
            if out.as_json:
                out.json(report)
            raise EgodataError(f"Nothing was merged. {refusal}")
        with launcher(out) as launch:
            merged = merging.apply(proposal, launch.process)
        out.say(f"\nThe mapping is in {merged.path}.")
        name_affected(merged.ingested.affected, merged.ingested.changed, out)
        if out.as_json:
            captures = capture_reports(lake, merged.ingested.captures, launch.failed)
            out.json(report | {"merged": True, "path": str(merged.path), "captures": captures})
        else:
            report_captures(lake, merged.ingested.captures, out, launch.failed)
    return 0 if merged.is_complete and not launch.failed else 1


def _refusal(proposal: Proposal, out: Output, *, is_accepted: bool, may_ask: bool) -> str | None:
    """Return why the merge stops, or None. What rests on values or pictures needs a person's yes."""
    if proposal.questions:
        for question in proposal.questions:
            _print_question(question, out)
        also = "" if is_accepted or not proposal.is_inferred else ", and --yes to take the rest"
        return f"Run it again with the options that answer {counted(len(proposal.questions), 'question')}{also}."
    if is_accepted or not proposal.is_inferred:
        return None
    if not may_ask:
        return "Some of the mapping above rests on values or pictures. To take it, add --yes."
    out.warn("\nTake this mapping? [Y/n]")
    is_taken = (line := sys.stdin.readline()) and line.strip().lower() in ("", "y", "yes")
    return None if is_taken else "`egodata merge --help` lists the options that change a mapping."


def _print_question(question: Question, out: Output) -> None:
    out.warn(f"\n{question.text}")
    for number, choice in enumerate(question.choices, start=1):
        out.warn(f"  {number}. {choice.meaning}: {choice.flags}")


def _ask_all(merging: Merge, proposal: Proposal, given: Given, out: Output) -> Proposal:
    """Ask one question at a time, since an answer may settle others. The end of the input stops that."""
    while proposal.questions:
        _print_question(question := proposal.questions[0], out)
        out.warn("Type a number, or options of your own:")
        if not (line := sys.stdin.readline()):
            break
        try:
            answers = _typed_options(line.strip(), question)
            proposal = merging.propose([*given, *answers])
            given += answers
        except UsageError as error:
            out.error(error)
    return proposal


def _typed_options(line: str, question: Question) -> Given:
    if line.isdecimal() and 1 <= int(line) <= len(question.choices):
        line = question.choices[int(line) - 1].flags
    options = {f"--{option}": option for option in FORMS}
    try:
        words = [part for word in shlex.split(line) for part in (word.split("=", 1) if word[:2] == "--" else [word])]
        return [(options[flag], text) for flag, text in batched(words or ["nothing"], 2)]
    except (KeyError, ValueError):
        raise UsageError(f"That is neither a number from 1 to {len(question.choices)} nor an option.") from None


def _show(proposal: Proposal, out: Output) -> None:
    for dataset in proposal.datasets:
        survey, cameras = dataset.survey, dataset.cameras
        facts = filter(None, (counted(survey.episodes, "episode"), survey.device.get("format"), survey.robot_type))
        role = "sets the names and units" if dataset is proposal.datasets[0] else "is mapped onto it"
        out.say(f"\n{survey.name} ({', '.join(facts)}) {role}", "bold")
        if not dataset.is_changed:
            out.say("It stays as the program has it.")
            continue
        targets = {camera: cameras.targets.get(camera, "?") or "left out" for camera in survey.cameras}
        out.table(("camera", "becomes", "evidence"), ((c, t, cameras.evidence.get(c)) for c, t in targets.items()))
        tables: dict[str, list[Sequence[str]]] = {}
        for key, mapping in dataset.vectors.mappings.items():
            rows = _rows(mapping)
            same = next((k for k, other in tables.items() if [r[:3] for r in other] == [r[:3] for r in rows]), None)
            tables[f"{same} and {key}" if same else key] = tables.pop(same) if same else rows
        for keys, rows in tables.items():
            out.table(("column", "becomes", "conversion", "new range", "evidence"), rows, keys)
        for key in dataset.entry.without:
            out.say(f"{key} is left out: {dataset.vectors.without.get(key, 'as the program has it')}.")
    out.say()
    for note in proposal.notes:
        out.say(note)


def _rows(mapping: FeatureMapping) -> list[Sequence[str]]:
    outline = mapping.mapped.outline
    return [
        (
            mapping.source.names[column],
            mapping.names[joint],
            (f"× {scale:.4g}" * bool(scale != 1) + f" {offset:+.4g}" * bool(offset)).strip(),
            outline.range_text(joint),
            "; ".join(mapping.evidence[joint]),
        )
        for joint, (column, scale, offset) in enumerate(
            zip(mapping.columns, mapping.scale, mapping.offset, strict=True)
        )
    ]


def _report(program: str, proposal: Proposal) -> dict[str, Any]:
    questions = [
        {
            "dataset": question.dataset or None,
            "question": question.text,
            "choices": [{"meaning": choice.meaning, "options": choice.flags} for choice in question.choices],
        }
        for question in proposal.questions
    ]
    datasets = [_dataset_report(dataset) for dataset in proposal.datasets]
    stopped: dict[str, Any] = {"merged": False, "path": None, "captures": []}
    return {"program": program, "datasets": datasets, "notes": proposal.notes, "questions": questions} | stopped


def _dataset_report(dataset: DatasetProposal) -> dict[str, Any]:
    return {
        "dataset": dataset.survey.name,
        "episodes": dataset.survey.episodes,
        "cameras": [
            {"camera": camera, "name": target, "evidence": dataset.cameras.evidence[camera]}
            for camera, target in dataset.cameras.targets.items()
        ],
        "features": {
            key: [
                {
                    "column": mapping.source.names[column],
                    "name": mapping.names[joint],
                    "scale": float(mapping.scale[joint]),
                    "offset": float(mapping.offset[joint]),
                    "unit": mapping.units[joint],
                    "evidence": mapping.evidence[joint],
                }
                for joint, column in enumerate(mapping.columns)
            ]
            for key, mapping in dataset.vectors.mappings.items()
        },
        "without": list(dataset.entry.without),
    }
