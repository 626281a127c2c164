"""The scripted operator, which knows the parts' true poses and can make mistakes. The evaluator decides the outcome."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from random import Random

import numpy as np

from egodata_assets.sources.recorders.sorting import arm
from egodata_assets.sources.recorders.sorting.scene import BIN_FLOOR_M, PARTS
from egodata_assets.sources.recorders.sorting.simulation import RATE_HZ, Simulation

_CARRY_HEIGHT_M, _SQUEEZE_M, _TOO_LITTLE_SQUEEZE_M = 0.085, 0.012, 0.004

type Commands = Iterator[arm.Command]


class Mistake(StrEnum):
    """A mistake that the operator can make on purpose."""

    WRONG_PICK = "wrong_pick"
    DROP = "drop"
    INCOMPLETE_RELEASE = "incomplete_release"


@dataclass(frozen=True)
class Plan:
    """The mistake to make in a take, if any, and whether to recover from it."""

    mistake: Mistake | None = None
    recovers: bool = False


class Operator:
    """A scripted policy that reads the simulation's state and produces joint commands."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._scene, self._hand = simulation, simulation.scene, simulation.scene.initial_hand
        self._rng = Random(f"operator {self._scene.seed}")

    def commands(self, plan: Plan) -> Commands:
        """Yield a take's commands. Apply each one to the simulation before asking for the next."""
        part = self._scene.part
        match plan.mistake:
            case None:
                yield from self._sort(part)
            case Mistake.WRONG_PICK:
                yield from self._pick_wrongly(plan.recovers)
            case Mistake.DROP:
                yield from self._drop()
                yield from self._sort(part) if plan.recovers else ()
            case Mistake.INCOMPLETE_RELEASE:
                yield from self._pick(part)
                yield from self._carry_to_the_bin()
                yield from self._set_down(part, BIN_FLOOR_M, self._width_m(part) - _TOO_LITTLE_SQUEEZE_M)
                yield from self._set_down(part, BIN_FLOOR_M) if plan.recovers else ()
        yield from self._move(0.5, z_m=0.12)

    def _sort(self, part: str) -> Commands:
        yield from self._pick(part)
        yield from self._carry_to_the_bin()
        yield from self._set_down(part, BIN_FLOOR_M)

    def _pick_wrongly(self, recovers: bool) -> Commands:
        other = self._rng.choice([name for name in PARTS if name != self._scene.part])
        if not recovers:
            yield from self._sort(other)
            return
        yield from self._pick(other)
        yield from self._set_down(other, 0)
        yield from self._sort(self._scene.part)

    def _drop(self) -> Commands:
        """Pick the part up and let it fall over the empty middle of the table."""
        yield from self._pick(self._scene.part)
        yield from self._move(0.5, x_m=self._rng.uniform(0.2, 0.22), y_m=self._rng.uniform(-0.04, 0.04))
        yield from self._move(0.2, opening_m=self._width_m(self._scene.part) + 0.008)
        yield from self._move(0.5, opening_m=arm.OPEN_M)

    def _pick(self, part: str) -> Commands:
        body = self._simulation.data.body(part)
        (x_m, y_m, z_m), along = body.xpos.tolist(), body.xmat.reshape(3, 3)[:, 0]
        yaw_rad = math.remainder(math.atan2(along[1], along[0]), math.pi)
        yield from self._move(0.7, x_m=x_m, y_m=y_m, z_m=_CARRY_HEIGHT_M, yaw_rad=yaw_rad, opening_m=arm.OPEN_M)
        yield from self._move(0.5, z_m=z_m + 0.002)
        yield from self._move(0.35, opening_m=self._width_m(part) - _SQUEEZE_M)
        yield from self._move(0.45, z_m=_CARRY_HEIGHT_M)

    def _carry_to_the_bin(self) -> Commands:
        x_m, y_m = (
            at + self._rng.uniform(-0.008, 0.008) for at in self._simulation.data.body(self._scene.bin).xpos[:2]
        )
        yield from self._move(1, x_m=x_m, y_m=y_m, yaw_rad=math.atan2(y_m, x_m))

    def _set_down(self, part: str, surface_m: float, opening_m: float = arm.OPEN_M) -> Commands:
        yield from self._move(0.45, z_m=surface_m + self._width_m(part) / 2 + 0.004)
        yield from self._move(0.3, opening_m=opening_m)
        yield from self._move(0.4, z_m=_CARRY_HEIGHT_M)

    def _width_m(self, part: str) -> float:
        return 2 * float(self._simulation.model.geom(part).size[1])

    def _move(self, nominal_s: float, **goal: float) -> Commands:
        """Move the hand to `goal` in a straight line, easing in and out, in about `nominal_s` seconds."""
        start, self._hand = np.array(self._hand), self._hand._replace(**goal)
        steps = round(nominal_s * self._rng.uniform(0.9, 1.2) * RATE_HZ)
        for step in range(1, steps + 1):
            fraction = (1 - math.cos(math.pi * step / steps)) / 2
            yield arm.command_for(arm.Hand(*(start + fraction * (np.array(self._hand) - start))))
