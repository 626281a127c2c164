"""Records ViZDoom as game sessions, with every log aligned to the engine's tick, and optional counterfactuals."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.workdirs import workdir
from egodata_assets.sources.readers.game_session import BRANCHES, LOGS, REPLAY
from egodata_assets.sources.recorders import doom_counterfactuals, doom_engine, doom_runs
from egodata_assets.sources.recorders.doom_engine import TICK_HZ as TICK_HZ
from egodata_assets.sources.recorders.doom_engine import Row, Setup
from egodata_assets.sources.recorders.doom_runs import Run

TASKS = {
    "defend_the_center": "Shoot the monsters that close in, and stay alive",
    "defend_the_line": "Shoot the monsters across the room, and stay alive",
}


@dataclass(frozen=True)
class Extras:
    """The optional outputs of a recording."""

    depth: bool = False  # depth and segmentation maps
    replay: bool = False
    counterfactuals: int = 0  # any number above 0 turns on `depth` and `replay`


_NO_EXTRAS = Extras()


def record_session(
    folder: Path, scenario: str, seed: int, ticks: int, manifest_keys: Mapping[str, object], extras: Extras = _NO_EXTRAS
) -> list[Path]:
    """Write one session and its counterfactuals, and return their folders.

    `manifest_keys` are added to each manifest. No folder appears until all are complete.
    """
    suffixes = [f"-cf{number}" for number in range(1, min(extras.counterfactuals, ticks) + 1)]
    folders = [folder, *(folder.with_name(folder.name + suffix) for suffix in suffixes)]
    if existing := next((path for path in folders if path.exists()), None):
        raise EgodataError(f"{existing} exists already. Choose another folder or seed.")
    setup = Setup(scenario, seed, extras.depth or bool(suffixes), extras.replay or bool(suffixes))
    with workdir(folder.resolve().parent) as work:
        original = doom_runs.play(setup, doom_runs.bot(seed), ticks, work / "original")
        sessions: list[tuple[Run, Row]] = [(original, _manifest(setup, original, ticks) | dict(manifest_keys))]
        if suffixes:
            original_manifest = sessions[0][1]
            # A default id is known only at ingest, too late for a counterfactual to name it.
            original_manifest.setdefault(
                "id", f"{scenario}-{seed}-{digest_of(list(original.log('state').values()))[:8]}"
            )
            original_manifest["provenance"]["settings"][BRANCHES] = [
                original_manifest["id"] + suffix for suffix in suffixes
            ]
            branches = doom_counterfactuals.branches(setup, original, extras.counterfactuals)
            for suffix, branch in zip(suffixes, branches, strict=True):
                branch_manifest = _manifest(setup, branch.run, ticks) | dict(manifest_keys)
                sessions.append(
                    (branch.run, _as_counterfactual(branch_manifest, original_manifest["id"], suffix, branch))
                )
        for run, manifest in sessions:
            if setup.has_digests:
                doom_runs.replay(setup, run)
            (run.folder / "session.json").write_text(json.dumps(manifest, indent=2) + "\n")
        for (run, _), destination in zip(sessions, folders, strict=True):
            run.folder.rename(destination)
    return folders


def _manifest(setup: Setup, run: Run, ticks: int) -> Row:
    if not run.survived:
        outcome, stop_reason = "failure", "death"
    elif run.ticks < ticks:  # a counterfactual that outlived its original ran out of actions
        outcome, stop_reason = "interrupted", "end of the logged actions"
    else:
        outcome, stop_reason = "success", "time limit"
    maps = doom_engine.MAP_MEANINGS if setup.has_maps else {}
    return {
        "session_id": f"{setup.scenario}-{setup.seed}",
        "master_clock": "engine_tick",
        "tick_hz": TICK_HZ,
        "architecture": "engine_recorder",
        "video": {"path": "obs.mp4", "fps": TICK_HZ, "pts_to_tick": "lut.parquet"},
        **{name: f"{name}.jsonl" for name in ((*LOGS, REPLAY) if setup.has_digests else LOGS)},
        **{
            kind: {"path": kind, "origin": "sim_truth", "meaning": meaning} | doom_engine.MAP_KEYS.get(kind, {})
            for kind, meaning in maps.items()
        },
        "task": TASKS[setup.scenario],
        "environment": setup.scenario,
        "build": doom_engine.version(),
        "seed": setup.seed,
        "player": "scripted bot",
        "stop_reason": stop_reason,
        "episodes": [{"start_s": 0, "end_s": run.ticks / TICK_HZ, "outcome": outcome}],
        "provenance": {
            "kind": "simulation",
            "generator": doom_engine.version(),
            "seed": setup.seed,
            "assets": doom_engine.assets(setup.scenario),
            "settings": {
                "scenario": setup.scenario,
                "resolution": [doom_engine.WIDTH, doom_engine.HEIGHT],
                "buttons": doom_engine.BUTTONS,
                "tick_limit": ticks,
            },
        },
    }


def _as_counterfactual(manifest: Row, original_id: str, suffix: str, branch: doom_counterfactuals.Branch) -> Row:
    provenance = manifest["provenance"]
    change = {"changed_button": branch.button, "first_effect_tick": branch.first_effect_tick}
    return manifest | {
        "id": original_id + suffix,
        "session_id": manifest["session_id"] + suffix,
        "player": "logged actions",
        "provenance": provenance
        | {"settings": provenance["settings"] | change, "counterfactual": {"of": original_id, "tick": branch.tick}},
    }
