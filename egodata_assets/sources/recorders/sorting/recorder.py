"""Records sessions of the sorting example. A session is a folder of captures, one for each take."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from random import Random
from typing import Any

import polars as pl
from av import VideoFrame

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.core.media.fit import FrameResizer
from egodata_assets.core.media.h264 import encoder
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.provenance import Provenance, ProvenanceKind
from egodata_assets.core.records.streams import Picture
from egodata_assets.core.records.timeline import Encoding
from egodata_assets.core.workdirs import workdir
from egodata_assets.sources.recorders.sorting.evaluator import Moment, evaluate
from egodata_assets.sources.recorders.sorting.rendering import HEIGHT, WIDTH, Camera
from egodata_assets.sources.recorders.sorting.scene import BINS, CAMERAS, PARTS, Scene
from egodata_assets.sources.recorders.sorting.script import Mistake, Operator, Plan
from egodata_assets.sources.recorders.sorting.simulation import RATE_HZ, TIME, UNITS, Simulation, load_mujoco

GENERATOR = "egodata sorting"
SESSIONS_AT_A_WORKSTATION = 2
_PICTURE = Picture(width=WIDTH, height=HEIGHT, codec="raw", pixel_format="rgb24", matrix="rgb", full_range=True)
_QUALITY = Encoding(crf=14, gop=RATE_HZ, preset="veryfast")
_TABLES = {
    "commands": {"kind": "command"},
    "joints": {"kind": "state"},
    "poses": {"kind": "objects", "frame": "robot_base"},
    "contacts": {"kind": "contacts"},
}


def takes_of(session: int) -> list[tuple[Scene, Plan]]:
    """Return a session's six takes: two clean, one for each mistake, and one that recovers from a mistake.

    Any three consecutive sessions cover recovery from all three mistakes.
    """
    plans = [Plan(), Plan(), *map(Plan, Mistake), Plan(list(Mistake)[session % len(Mistake)], recovers=True)]
    rng, workstation = Random(f"tasks {session}"), (session - 1) // SESSIONS_AT_A_WORKSTATION + 1
    return [
        (
            Scene(
                seed=100 * session + number,
                workstation=workstation,
                batch=session,
                part=rng.choice(list(PARTS)),
                bin=rng.choice(list(BINS)),
            ),
            plan,
        )
        for number, plan in enumerate(plans, start=1)
    ]


def record_session(folder: Path, session: int, manifest_keys: Mapping[str, object]) -> None:
    """Record the takes of session number `session`, which is also its seed. `folder` appears only once complete."""
    if folder.exists():
        raise EgodataError(f"{folder} exists already. Choose another folder or seed.")
    load_mujoco()  # before any folder is made
    takes, name = takes_of(session), f"sorting-{session}"
    with workdir(folder.resolve().parent) as work, progress.task(f"Simulating {name}", len(takes)) as advance:
        for number, (scene, plan) in enumerate(takes, start=1):
            keys = {"id": f"{name}-take-{number}", "session": name, **manifest_keys}
            record_take(work / name / f"take-{number}", scene, plan, keys)
            advance(1)
        (work / name).rename(folder)


def record_take(folder: Path, scene: Scene, plan: Plan, manifest_keys: Mapping[str, object]) -> None:
    """Simulate one take, and write its videos, tables and `capture.json`, which also gets `manifest_keys`."""
    folder.mkdir(parents=True)
    simulation = Simulation(scene)
    _play(simulation, plan, folder)
    for name, table in simulation.tables().items():
        table.write_parquet(folder / f"{name}.parquet")
    manifest = {
        **manifest_keys,
        "task": scene.task,
        "workstation": f"bench-{scene.workstation}",
        "objects": scene.part_instances,
        "provenance": _provenance(scene, plan).model_dump(mode="json", exclude_defaults=True),
        "master": CAMERAS[0],
        "streams": _streams(folder),
        "episodes": [_episode(folder, scene)],
    }
    (folder / "capture.json").write_text(json.dumps(manifest, indent=2) + "\n")


def _play(simulation: Simulation, plan: Plan, folder: Path) -> None:
    cameras = {name: Camera(simulation.model, name) for name in CAMERAS}
    resizer = FrameResizer(_PICTURE, WIDTH, HEIGHT, folder)
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(encoder(folder / f"{name}.mp4", WIDTH, HEIGHT, Fraction(RATE_HZ), _QUALITY))
            for name in CAMERAS
        }
        for command in Operator(simulation).commands(plan):
            for name, camera in cameras.items():
                writers[name](resizer.fit(VideoFrame.from_ndarray(camera.picture(simulation.data), format="rgb24")))
            simulation.step(command)


def _provenance(scene: Scene, plan: Plan) -> Provenance:
    planted = {"planted_mistake": plan.mistake or "none", "planted_recovery": "yes" if plan.recovers else "no"}
    return Provenance(
        kind=ProvenanceKind.SIMULATION,
        generator=f"{GENERATOR}, MuJoCo {load_mujoco().__version__}",
        seed=scene.seed,
        assets=scene.assets(),
        settings={key: str(value) for key, value in (scene.model_dump(exclude={"seed"}) | planted).items()},
    )


def _streams(folder: Path) -> dict[str, dict[str, Any]]:
    streams: dict[str, dict[str, Any]] = {name: {"path": f"{name}.mp4"} for name in CAMERAS}
    for name, keys in _TABLES.items():
        streams[name] = {
            "path": f"{name}.parquet",
            "time": {"column": TIME, "unit": "ms"},
            "units": UNITS[name],
            **keys,
        }
    for name, stream in streams.items():
        stream |= {"origin": Origin.SIM_TRUTH, "sha256": checksum_of(folder / stream["path"]).sha256}
        stream |= {} if name == CAMERAS[0] else {"clock": CAMERAS[0]}
    return streams


def _episode(folder: Path, scene: Scene) -> dict[str, object]:
    """Return the manifest's episode, judged from the tables as they were written."""

    def as_entries(moments: tuple[Moment, ...]) -> list[dict[str, object]]:
        return [{"at_s": moment.at_ms / 1000, "reason": moment.reason} for moment in moments]

    poses, contacts = (pl.read_parquet(folder / f"{name}.parquet", glob=False) for name in ("poses", "contacts"))
    evaluation = evaluate(poses, contacts, scene.part, scene.bin)
    return {
        "start_s": 0,
        "end_s": len(poses) / RATE_HZ,
        "outcome": evaluation.outcome,
        "terminal_state": evaluation.terminal_state,
        "failure_onset": as_entries(evaluation.failure_onsets),
        "recovery": as_entries(evaluation.recoveries),
    }
