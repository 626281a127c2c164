"""Replays a release's exported actions in MuJoCo and judges them again, from the release's folder alone."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from egodata_assets.core.errors import BadDataError, EgodataError
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.provenance import Provenance
from egodata_assets.sources.recorders.sorting import arm
from egodata_assets.sources.recorders.sorting.evaluator import Evaluation, evaluate
from egodata_assets.sources.recorders.sorting.recorder import GENERATOR
from egodata_assets.sources.recorders.sorting.scene import Scene
from egodata_assets.sources.recorders.sorting.simulation import RATE_HZ, Simulation

EXPORTS = ("lerobot", "groot", "groot_lerobot")  # the formats that share LeRobot's table layout
_ACTION, _STATE = "action", "observation.state"


@dataclass(frozen=True)
class Replayed:
    """The recorded and the replayed result of one episode in one export."""

    export: str
    episode: str
    recorded_outcome: Outcome
    recorded_terminal_state: str | None
    found: Evaluation  # of the replay
    has_same_joints: bool  # the replayed joints equal the exported state exactly, on every step

    @property
    def agrees(self) -> bool:
        """Return whether the replay has the recorded outcome and terminal state."""
        return (self.found.outcome, self.found.terminal_state) == (self.recorded_outcome, self.recorded_terminal_state)


def replay_release(folder: Path) -> list[Replayed]:
    """Replay every episode of every split, once for each of `EXPORTS` that the release has."""
    if not (folder / "manifest.json").is_file():
        raise EgodataError(f"{folder} has no manifest.json. Give the `path` that `release build` printed.")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    scenes = {capture["id"]: _scene_of(capture) for capture in manifest["captures"]}
    return [
        _replay(export, episode, steps, scenes[episode["capture"]])
        for export in EXPORTS
        for split in manifest["exports"].get(export, {}).values()
        for episode, steps in _episodes(folder / split)
    ]


def _scene_of(capture: dict[str, Any]) -> Scene:
    """Rebuild a capture's scene from its provenance, and check it against the recorded checksums."""
    provenance = capture.get("provenance") and Provenance.model_validate(capture["provenance"])
    if not provenance or not (provenance.generator or "").startswith(GENERATOR):
        raise BadDataError(
            f"{capture['id']} was not made by `egodata record sorting`, so its scene is unknown. "
            "Build a release of sorting captures alone."
        )
    settings = provenance.settings | {"seed": provenance.seed}
    try:
        scene = Scene.model_validate({key: settings.get(key) for key in Scene.model_fields})
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise BadDataError(f"{capture['id']}: its provenance has no usable `{key}`. Record it again.") from None
    if scene.assets() != provenance.assets:
        raise BadDataError(
            f"{capture['id']}: the scene that its seed and settings give does not have the recorded checksums. "
            "Replay it with the version of egodata that recorded it."
        )
    return scene


def _episodes(split: Path) -> Iterator[tuple[dict[str, Any], pl.DataFrame]]:
    info = json.loads((split / "meta/info.json").read_bytes())
    if info["fps"] != RATE_HZ or info["features"].get(_ACTION, {}).get("names") != list(arm.JOINTS):
        raise BadDataError(
            f"{split}: its actions are not {', '.join(arm.JOINTS)} at {RATE_HZ} Hz, which is what the arm takes. "
            "Build the release with the `sorting` program's own rate and features."
        )
    columns = ["episode_index", "frame_index", _ACTION, _STATE]
    files = sorted(split.glob("data/*/*.parquet"))
    steps = pl.concat(pl.read_parquet(file, columns=columns, glob=False) for file in files).sort("frame_index")
    by_episode = steps.partition_by("episode_index", as_dict=True)
    for episode in pl.read_parquet(split / "meta/episode_ids.parquet", glob=False).iter_rows(named=True):
        yield episode, by_episode[episode["episode_index"],]


def _replay(export: str, episode: dict[str, Any], steps: pl.DataFrame, scene: Scene) -> Replayed:
    if episode["first_step"]:
        raise BadDataError(
            f"{episode['id']} starts at step {episode['first_step']} of its take, and only a take's first state can "
            "be rebuilt. Release the take whole."
        )
    simulation = Simulation(scene)
    for command in np.array(steps[_ACTION].to_list(), np.float32):
        simulation.step(command)
    tables = simulation.tables()
    joints = tables["joints"].select(*arm.JOINTS).to_numpy().astype(np.float32)
    return Replayed(
        export=export,
        episode=episode["id"],
        recorded_outcome=Outcome(episode["outcome"]),
        recorded_terminal_state=episode["terminal_state"],
        found=evaluate(tables["poses"], tables["contacts"], scene.part, scene.bin),
        has_same_joints=np.array_equal(joints, steps[_STATE].to_list()),
    )
