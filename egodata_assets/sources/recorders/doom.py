"""Records ViZDoom as game sessions with every layer on the tick: an original, and any counterfactuals of it."""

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
    depth: bool = False  # and segmentation
    replay: bool = False
    counterfactuals: int = 0  # which bring both


_NO_EXTRAS = Extras()


def record_session(
    folder: Path, scenario: str, seed: int, ticks: int, plain_keys: Mapping[str, object], extras: Extras = _NO_EXTRAS
) -> list[Path]:
    """Write one session, and its counterfactuals beside it. No folder appears until all are whole."""
    suffixes = [f"-cf{number}" for number in range(1, min(extras.counterfactuals, ticks) + 1)]
    folders = [folder, *(folder.with_name(folder.name + suffix) for suffix in suffixes)]
    if taken := next((each for each in folders if each.exists()), None):
        raise EgodataError(f"{taken} exists already. Choose another folder or seed.")
    setup = Setup(scenario, seed, extras.depth or bool(suffixes), extras.replay or bool(suffixes))
    with workdir(folder.resolve().parent) as work:
        original = doom_runs.play(setup, doom_runs.bot(seed), ticks, work / "original")
        sessions: list[tuple[Run, Row]] = [(original, _manifest(setup, original, ticks) | dict(plain_keys))]
        if suffixes:
            first = sessions[0][1]
            # A default id is known only at ingest, too late for a counterfactual to name it.
            first.setdefault("id", f"{scenario}-{seed}-{digest_of(list(original.log('state').values()))[:8]}")
            first["provenance"]["settings"][BRANCHES] = [first["id"] + suffix for suffix in suffixes]
            branches = doom_counterfactuals.branches(setup, original, extras.counterfactuals)
            for suffix, branch in zip(suffixes, branches, strict=True):
                own = _manifest(setup, branch.run, ticks) | dict(plain_keys)
                sessions.append((branch.run, _as_counterfactual(own, first["id"], suffix, branch)))
        for run, manifest in sessions:
            if setup.has_digests:
                doom_runs.replay(setup, run)
            (run.folder / "session.json").write_text(json.dumps(manifest, indent=2) + "\n")
        for (run, _), place in zip(sessions, folders, strict=True):
            run.folder.rename(place)
    return folders


def _manifest(setup: Setup, run: Run, ticks: int) -> Row:
    if not run.survived:
        outcome, stop_reason = "failure", "death"
    elif run.ticks < ticks:  # it outlived its original, and nobody knows whether it would have lasted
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
        **{kind: {"path": kind, "origin": "sim_truth", "meaning": meaning} for kind, meaning in maps.items()},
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


def _as_counterfactual(manifest: Row, of: str, suffix: str, branch: doom_counterfactuals.Branch) -> Row:
    provenance = manifest["provenance"]
    change = {"changed_button": branch.button, "first_effect_tick": branch.first_effect_tick}
    return manifest | {
        "id": of + suffix,
        "session_id": manifest["session_id"] + suffix,
        "player": "logged actions",
        "provenance": provenance
        | {"settings": provenance["settings"] | change, "counterfactual": {"of": of, "tick": branch.tick}},
    }
