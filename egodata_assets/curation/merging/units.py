"""Works out the unit of a group of joints from its declarations and values, and how to convert it to the layout's."""

import math
from dataclasses import dataclass, replace

import numpy as np

from egodata_assets.core.arrays import Levels
from egodata_assets.core.units import factor_between, short_name
from egodata_assets.curation.merging import names
from egodata_assets.curation.merging.disagreements import GROSS, IDLE_GRIPPER
from egodata_assets.curation.merging.joints import Joints, number_text

DEGREES = 180 / math.pi
NORMALISED, TICKS = "normalised", "ticks"
_TICKS_A_TURN = 4096  # of Feetech's STS3215 and Dynamixel's X series
_TICK_DEG = 360 / _TICKS_A_TURN
_IN_DEGREES = {"deg": (1.0, 0.0), "rad": (DEGREES, 0.0), TICKS: (_TICK_DEG, -180.0)}
_FORWARD = [(DEGREES, 0.0), (100.0, 0.0), (1000.0, 0.0), (1 / _TICK_DEG, 2048.0), (DEGREES / _TICK_DEG, 2048.0)]
COMMON_CONVERSIONS = [(1.0, 0.0), *_FORWARD, *((1 / scale, -offset / scale) for scale, offset in _FORWARD)]
# Half of each joint's travel in the SO-101's URDF.
_SO_ARM_REACH_DEG = dict(zip(names.SO_ARM, (110, 100, 96.8, 95, 160), strict=False))
# The sizes that a group of joints can have in each unit.
_ANGLES = {"deg": (0.0, 400.0), "rad": (0.0, 7.0), TICKS: (400.0, 8192.0)}
_LENGTHS = {"m": (0.0, 7.0), "mm": (0.0, 7000.0), "cm": (0.0, 700.0)}
_SHARES = {"percent": (0.0, 110.0), "fraction": (0.0, 1.1)}
UNITS: dict[names.Kind, dict[str, tuple[float, float]]] = {
    "angle": _ANGLES | {NORMALISED: (0.0, 101.0), "m": _LENGTHS["m"], "mm": _LENGTHS["mm"]} | _SHARES,
    "length": _LENGTHS,
    "gripper": _SHARES | _ANGLES | {"m": (0.0, 0.2), "mm": (0.0, 200.0)},
    "rate": {"deg": (0.0, math.inf), "rad": (0.0, math.inf), "m": (0.0, math.inf), "mm": (0.0, math.inf)},
}


@dataclass(frozen=True)
class Unit:
    """A unit that a group of joints has or may have."""

    name: str
    evidence: str | None = None  # None if it is only possible
    factor: float = 1  # that gives values in that unit, where somebody has scaled normalised ones again
    is_stated: bool = False  # by a person


@dataclass(frozen=True)
class Conversion:
    """A way from a source's unit to the layout's, with how well the values then match."""

    source: Unit
    target: Unit
    scale: Levels
    offset: Levels
    misfit: float = 0
    note: str = ""

    @property
    def changes_nothing(self) -> bool:
        """Return whether it leaves every value as it is."""
        return bool(np.allclose(self.scale, 1) and not self.offset.any())


def evident_unit(joints: Joints, kind: names.Kind) -> Unit | None:
    """Return the unit that joints of one kind declare, or that the steps of their encoders show, or None."""
    declared = {
        short_name(unit) if unit else names.unit_in(name) for unit, name in zip(joints.units, joints.names, strict=True)
    }
    if len(declared) == 1 and (unit := declared.pop()):
        return Unit(unit, "declared")
    steps, size = joints.steps[np.isfinite(joints.steps)], joints.outline.size.max()
    if kind != "angle" or len(steps) < 2:
        return None
    for name, (degrees, _) in _IN_DEGREES.items():
        if np.allclose(steps * degrees, _TICK_DEG, rtol=0.002) and (name != TICKS or size > _ANGLES[TICKS][0]):
            return Unit(name, f"its values step by {number_text(steps[0])}, a servo's tick")
    for factor in (1, DEGREES, 100):  # LeRobot spreads each joint's own travel over -100 to 100
        travels = 200 / (steps * factor)
        if size * factor < 101 and np.ptp(travels) > 20 and ((travels > 1000) & (travels < 4100)).all():
            return Unit(NORMALISED, "each joint has a step of its own, as LeRobot's -100 to 100 gives", factor)
    return None


def conversions(
    source: Joints,
    target: Joints,
    kind: names.Kind,
    known: tuple[Unit | None, Unit | None],
    arm_sizes: tuple[float, float] = (0, 0),
) -> list[Conversion]:
    """Return the distinct conversions that the units allow and that give values of the right size, the best first.

    `arm_sizes` are the largest angles on each side. A gripper's angle has the unit of its arm's.
    """
    ours, is_known = target.outline, all(known)
    possible = [
        [unit] if unit else _possible_units(joints, kind, arm_size)
        for joints, unit, arm_size in zip((source, target), known, arm_sizes, strict=True)
    ]
    found = [conversion for a in possible[0] for b in possible[1] if (conversion := _between(source, a, target, b))]
    if not any(known):
        found.insert(0, Conversion(Unit(""), Unit(""), np.ones(len(source.names)), np.zeros(len(source.names))))
    kept: list[Conversion] = []
    for conversion in found:
        theirs = source.outline.converted(conversion.scale, conversion.offset)
        sizes = sorted(float(np.linalg.norm(outline.size)) for outline in (ours, theirs))
        may_be_idle = kind == "gripper" and (sizes[0] > 1.1 or sizes[1] < 1.1)
        most = 3 if not conversion.changes_nothing else IDLE_GRIPPER if may_be_idle else GROSS
        fits = is_known or sizes[1] <= most * sizes[0] or (conversion.changes_nothing and sizes[0] < 1e-9)
        if fits and not any(np.allclose(conversion.scale, other.scale, rtol=1e-3, atol=0) for other in kept):
            distances = np.minimum(ours.distance(theirs), ours.distance(theirs.converted(-1)))
            misfit = np.median(distances / ours.widths(target.kinds))
            if kind == "gripper":  # when it opens depends on the task, and how far it opens much less so
                misfit = abs(np.log(max(ours.size.max(), 1e-9) / max(theirs.size.max(), 1e-9)))
            kept.append(replace(conversion, misfit=float(misfit)))
    return sorted(kept, key=lambda conversion: conversion.misfit)


def _possible_units(joints: Joints, kind: names.Kind, arm_size: float) -> list[Unit]:
    size, is_unnamed = joints.outline.size.max(), names.is_unnamed(joints.names)
    arm_unit = next((name for name in ("rad", "deg", TICKS) if 0 < arm_size <= _ANGLES[name][1]), None)
    is_bounded = kind != "angle" or size > 0.9  # joints that are scaled to 1 come close to it
    return [
        Unit(name)
        for name, (least, most) in UNITS[kind].items()
        if least <= size <= most and (name != "fraction" or is_bounded)
        if kind != "angle" or is_unnamed or name not in _LENGTHS
        if kind != "gripper" or name not in _ANGLES or arm_unit in (None, name)
    ]


def _between(source: Joints, unit: Unit, target: Joints, wanted: Unit) -> Conversion | None:
    ones = np.ones(len(source.names))
    if (factor := factor_between(unit.name, wanted.name)) is not None:
        return Conversion(unit, wanted, ones * factor * unit.factor / wanted.factor, ones * 0)
    may_assume = unit.is_stated or wanted.is_stated
    first, second = (_in_degrees(*side, target.names, may_assume) for side in ((source, unit), (target, wanted)))
    if not (first and second):
        return None
    scale, offset = first[0] / second[0] * ones, (first[1] - second[1]) / second[0] * ones
    return Conversion(unit, wanted, scale, offset, note=first[2] or second[2])


def _in_degrees(
    joints: Joints, unit: Unit, labels: tuple[str, ...], may_assume: bool
) -> tuple[Levels | float, float, str] | None:
    """Return the scale and offset that give degrees, and what that assumes. Normalised joints need their travel."""
    if unit.name in _IN_DEGREES:
        return (*_IN_DEGREES[unit.name], "with zero at tick 2048" * (unit.name == TICKS))
    if unit.name != NORMALISED or not unit.evidence:
        return None
    scale = 360 / (_TICKS_A_TURN - 1) / joints.steps  # LeRobot's own degrees have the same zero, at half the travel
    if np.isfinite(scale).all() and evident_unit(replace(joints, units=(None,) * len(labels)), "angle"):
        return scale, 0, "by each joint's travel, which its step gives"
    reach_deg = np.array([_SO_ARM_REACH_DEG.get(name, np.nan) for name in names.plain_names(labels)])
    if may_assume and np.isfinite(reach_deg).all():
        return reach_deg / 100 * unit.factor, 0, "by the SO-101's nominal travel"
    return None
