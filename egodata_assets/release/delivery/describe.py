"""Writes the files that describe a release and do not depend on its proofs."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.documents import write_json
from egodata_assets.core.geometry import cameras
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Contents, Plan, Split
from egodata_assets.core.records.timeline import NO_ID
from egodata_assets.pipeline.versions import pipeline_digest
from egodata_assets.release import labels
from egodata_assets.release.credits import robot_type_of
from egodata_assets.release.delivery import croissant, dictionary, evidence, sidecars
from egodata_assets.release.exports.groot import CONFIG_PATH
from egodata_assets.release.exports.statistics import Statistics
from egodata_assets.release.splits.evaluation import evaluation_sets

STATISTICS = "statistics.json"


def describe_captures(lake: Lake, plan: Plan, into: Path) -> None:
    """Write each capture's calibrations, audio, labels and evidence."""
    sidecars.write_calibrations(lake, plan, into / cameras.FOLDER)
    sidecars.write_sound(lake, plan, into / "audio")
    labels.write_labels(lake, plan, into / labels.FOLDER)
    evidence.write_capture_evidence(lake, plan, into / evidence.FOLDER)


def describe(
    lake: Lake, contents: Contents, program: Program, statistics: Mapping[str, Statistics], into: Path
) -> None:
    """Write the guideline, rules, rights, data dictionary and JSON descriptions of a release. It reads no capture."""
    plan = contents.plan
    if plan.guideline:
        (into / labels.FOLDER).mkdir(exist_ok=True)
        text = plan.guideline.model_dump_json(indent=1, exclude_defaults=True)
        (into / labels.FOLDER / "guideline.json").write_text(text + "\n")
    evidence.write_evidence(lake, plan, program, into / evidence.FOLDER)
    dictionary.write_dictionary(contents, into)
    write_json(into / STATISTICS, statistics)
    write_json(into / "splits.json", _splits(lake, plan, program))
    write_json(into / "history.json", contents.history.model_dump(exclude={"changes": {"__all__": {"episodes"}}}))
    write_json(into / "compatibility.json", _compatibility(contents, program, checksum_of(into / STATISTICS).sha256))
    write_json(into / croissant.FILE, croissant.description(contents, program))


def _splits(lake: Lake, plan: Plan, program: Program) -> dict[str, Any]:
    public = {capture.id: capture.public_id for capture in plan.captures}
    test_ids = {episode.id for episode in plan.by_split().get(Split.TEST, ())}
    return {
        "claim": plan.claim,
        "asked": program.split,
        "episodes": {
            split: [{"id": episode.id, "group": episode.group, "frames": episode.frames} for episode in episodes]
            for split, episodes in plan.by_split().items()
        },
        "near_duplicates": [
            {"captures": [public[capture] for capture in copy.captures], "evidence": copy.evidence}
            for copy in plan.copies
            if public.keys() >= set(copy.captures)
        ],
        "evaluation_sets": [
            evaluation.model_dump(mode="json", exclude={"links", "by"})
            | {"episodes": included, "is_whole": len(included) == len(evaluation.episodes)}
            for evaluation in evaluation_sets(lake)
            if (included := [name for name in evaluation.episodes if name in test_ids])
        ],
    }


def _compatibility(contents: Contents, program: Program, statistics_sha256: str) -> dict[str, Any]:
    """Return what a model and its controller must agree with. Anything that was not stated is null."""
    plan, layout, groot = contents.plan, contents.plan.layout, program.export.groot
    vectors = {
        key: feature.model_dump(mode="json", exclude={"stream", "commands"}) for key, feature in layout.features.items()
    }
    formats: dict[str, dict[str, Any]] = {
        name: {"format": export.title, "converter_version": plan.formats[name], "keys": export.keys, "checkpoint": None}
        for name, export in contents.written.items()
    }
    for name in formats.keys() & {"groot", "groot_lerobot"}:
        formats[name] |= {
            "checkpoint": groot.checkpoint,
            "checkpoint_was_run": False,
            "embodiment_tag": groot.embodiment_tag,
        }
    if "groot" in formats:
        formats["groot"] |= {"modality_config": CONFIG_PATH, **groot.model_dump(include={"action_horizon", "relative"})}
    return {
        "release": f"{plan.program}@{plan.version}",
        "digest": plan.digest,
        "code": {name: version(name) for name in ("egodata", "av", "pyarrow")} | {"pipeline": pipeline_digest()},
        "formats": formats,
        "cameras": {key: {"width": w, "height": h, "colour": "RGB"} for key, (w, h) in layout.cameras.items()},
        "depth": {key: {"width": w, "height": h, "unit": "mm"} for key, (w, h) in layout.depths.items()},
        "segmentation": {
            key: {"width": w, "height": h, "no_id": NO_ID} for key, (w, h) in layout.segmentations.items()
        },
        "state": vectors.get(STATE),
        "action": vectors.get(ACTION),
        "statistics": {"file": STATISTICS, "sha256": statistics_sha256, "fitted_on": "the valid steps of train"},
        "controller": {
            "interface": program.controller,
            "embodiment": robot_type_of(plan, program),
            "rate_hz": str(layout.rate_hz),
            "commands": plan.commands,
        },
    }
