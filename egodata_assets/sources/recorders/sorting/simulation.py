"""Steps a scene in MuJoCo and logs a row for each step. Both recording and replay use it."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from egodata_assets.core.errors import EgodataError
from egodata_assets.sources.recorders.sorting import arm
from egodata_assets.sources.recorders.sorting.scene import BINS, PARTS, TABLE, Scene

RATE_HZ = 20
TIME = "time_ms"
_POSE = dict.fromkeys("xyz", "m") | dict.fromkeys(("qw", "qx", "qy", "qz"), "1")
_MOTION = dict.fromkeys(("vx", "vy", "vz"), "m/s") | dict.fromkeys(("wx", "wy", "wz"), "rad/s")
UNITS: dict[str, dict[str, str]] = {  # of each table's columns
    "commands": arm.JOINTS,
    "joints": arm.JOINTS,
    "poses": {f"{part}.{field}": unit for part in PARTS for field, unit in (_POSE | _MOTION).items()}
    | {f"{name}.{axis}": "m" for name in BINS for axis in "xyz"},
    "contacts": {f"{part}.{other}": "N" for part in PARTS for other in (*arm.FINGERS, TABLE, *BINS)},
}


def load_mujoco() -> Any:
    """Import MuJoCo with OpenGL disabled. Nothing here needs it, and MuJoCo would look for it on import."""
    previous_backend = os.environ.get("MUJOCO_GL")
    os.environ["MUJOCO_GL"] = "disable"
    try:
        return import_module("mujoco")
    except ModuleNotFoundError:
        raise EgodataError(
            "The sorting example needs MuJoCo, which is not installed. Install egodata with its `robots` extra."
        ) from None
    finally:
        del os.environ["MUJOCO_GL"]
        os.environ.update({} if previous_backend is None else {"MUJOCO_GL": previous_backend})


class Simulation:
    """A scene running in MuJoCo, with a log of its commands, joints, poses and contacts."""

    def __init__(self, scene: Scene) -> None:
        self._mujoco = load_mujoco()
        self.scene = scene
        self.model = self._mujoco.MjModel.from_xml_string(scene.mjcf())
        self.data = self._mujoco.MjData(self.model)
        self._rows: dict[str, list[list[float]]] = {name: [] for name in UNITS}
        *angles, opening_m = self.data.ctrl[:] = arm.command_for(scene.initial_hand)
        self.data.qpos[: len(angles) + len(arm.FINGERS)] = [*angles, opening_m / 2, opening_m / 2]
        self._advance(0.2)  # so that the parts have settled before the first row

    def step(self, command: arm.Command) -> None:
        """Log the command with the state that it was given in, then apply it for one step."""
        self._rows["commands"].append(command.tolist())
        self._rows["joints"].append(self.data.actuator_length.tolist())
        self._rows["poses"].append(self._poses())
        self._rows["contacts"].append(self._normal_forces())
        self.data.ctrl[:] = command
        self._advance(1 / RATE_HZ)

    def tables(self) -> Mapping[str, pl.DataFrame]:
        """Return the log as one table for each key of `UNITS`, with a time column."""
        time_ms = (pl.int_range(pl.len()) * (1000 // RATE_HZ)).alias(TIME)
        return {
            name: pl.DataFrame(rows, dict.fromkeys(UNITS[name], pl.Float64), orient="row").select(time_ms, pl.all())
            for name, rows in self._rows.items()
        }

    def _advance(self, seconds: float) -> None:
        self._mujoco.mj_step(self.model, self.data, nstep=round(seconds / self.model.opt.timestep))
        self._mujoco.mj_forward(self.model, self.data)  # or poses and contacts would be a physics step behind
        if self.data.warning.number.any():  # MuJoCo would silently reset and carry on
            raise EgodataError(
                f"The simulation with seed {self.scene.seed} broke down at step {len(self._rows['commands'])}. "
                "Check that its commands are finite joint positions."
            )

    def _poses(self) -> list[float]:
        joints = [self.data.joint(name) for name in PARTS]
        values = [vector for joint in joints for vector in (joint.qpos, joint.qvel)]
        row: list[float] = np.concatenate([*values, *(self.data.body(name).xpos for name in BINS)]).tolist()
        return row

    def _normal_forces(self) -> list[float]:
        forces, wrench = dict.fromkeys(UNITS["contacts"], 0.0), np.zeros(6)
        for number, bodies in enumerate(self.model.geom_bodyid[self.data.contact.geom].tolist()):
            one, other = (self.model.body(body).name for body in bodies)
            for column in forces.keys() & {f"{one}.{other}", f"{other}.{one}"}:
                self._mujoco.mj_contactForce(self.model, self.data, number, wrench)
                forces[column] += float(wrench[0])
        return list(forces.values())
