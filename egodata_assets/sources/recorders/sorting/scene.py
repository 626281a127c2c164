"""Generates a take's workstation, parts and initial state from a seed and four settings."""

import hashlib
import math
from collections.abc import Iterable
from random import Random
from typing import Literal
from xml.etree import ElementTree

from egodata_assets.core.records.base import Record
from egodata_assets.sources.recorders.sorting import arm

type Part = Literal["red", "orange", "yellow"]
type Bin = Literal["blue", "green"]

PARTS: dict[Part, tuple[float, ...]] = {"red": (0.9, 0.1, 0.1), "orange": (1, 0.5, 0.05), "yellow": (1, 0.9, 0.1)}
BINS: dict[Bin, tuple[float, ...]] = {"blue": (0.15, 0.35, 0.9), "green": (0.1, 0.65, 0.3)}
TABLE = "table"
CAMERAS = ("head", "wrist")
BIN_HALF_WIDTH_M, BIN_HEIGHT_M, BIN_FLOOR_M = 0.06, 0.04, 0.006  # the width is that of the inside
_HALF_WALL_M = 0.003


class Scene(Record):
    """The seeds and the task that fully determine a take's scene."""

    seed: int  # seeds the initial poses of the parts and the hand
    workstation: int  # seeds the table, the bins' places and the head camera
    batch: int  # seeds each part's size, mass and shade
    part: Part
    bin: Bin

    @property
    def task(self) -> str:
        """Return the task as an instruction."""
        return f"Put the {self.part} block into the {self.bin} bin"

    @property
    def part_instances(self) -> list[str]:
        """Return the ids of the physical parts, which every take of a batch shares."""
        return [f"{name}-block-{self.batch}" for name in PARTS]

    @property
    def initial_hand(self) -> arm.Hand:
        """Return the hand's pose at the start of the take."""
        rng = Random(f"hand {self.seed}")
        return arm.Hand(rng.uniform(0.2, 0.25), rng.uniform(-0.06, 0.06), rng.uniform(0.12, 0.16), 0, 0.04)

    def mjcf(self) -> str:
        """Return the MJCF model of the arm, the workstation and the parts."""
        model = ElementTree.fromstring(arm.MODEL.read_text())
        world = model.find("worldbody")
        assert world is not None
        _add_workstation(world, Random(f"workstation {self.workstation}"))
        _add_parts(world, Random(f"batch {self.batch}"), Random(f"places {self.seed}"))
        return ElementTree.tostring(model, "unicode")

    def assets(self) -> dict[str, str]:
        """Return the checksums of the arm's model and the generated scene, by file name."""
        texts = {arm.MODEL.name: arm.MODEL.read_text(), "scene.xml": self.mjcf()}
        return {name: f"sha256:{hashlib.sha256(text.encode()).hexdigest()}" for name, text in texts.items()}


def _add(parent: ElementTree.Element, tag: str, **attributes: str | Iterable[float]) -> ElementTree.Element:
    """Add an XML element. Numbers are rounded, so that the checksum is the same on every machine."""
    written = {
        key: value if isinstance(value, str) else " ".join(f"{number:.4f}" for number in value)
        for key, value in attributes.items()
    }
    return ElementTree.SubElement(parent, tag, written)


def _add_workstation(world: ElementTree.Element, rng: Random) -> None:
    grey, warmth = rng.uniform(0.45, 0.75), rng.uniform(-0.05, 0.1)
    table = _add(world, "body", name=TABLE, pos=(0.2, 0, -0.02))
    _add(table, "geom", name=TABLE, size=(0.35, 0.45, 0.02), rgba=(grey + warmth, grey, grey - warmth, 1))
    first_side = 1 if rng.random() < 0.5 else -1
    outer, middle, half_height = BIN_HALF_WIDTH_M + 2 * _HALF_WALL_M, BIN_HALF_WIDTH_M + _HALF_WALL_M, BIN_HEIGHT_M / 2
    for (name, colour), side in zip(BINS.items(), (first_side, -first_side), strict=True):
        place = (rng.uniform(0.15, 0.2), side * rng.uniform(0.19, 0.22), 0)
        body = _add(world, "body", name=name, pos=place)
        darker = (*(0.7 * level for level in colour), 1)
        _add(body, "geom", size=(middle, middle, BIN_FLOOR_M / 2), pos=(0, 0, BIN_FLOOR_M / 2), rgba=darker)
        for at in (middle, -middle):
            _add(body, "geom", size=(_HALF_WALL_M, outer, half_height), pos=(at, 0, half_height), rgba=(*colour, 1))
            _add(body, "geom", size=(outer, _HALF_WALL_M, half_height), pos=(0, at, half_height), rgba=(*colour, 1))
    _add(world, "body", name="view", pos=(0.21, 0, 0.04))
    eye = (rng.uniform(0.52, 0.58), rng.uniform(-0.08, 0.08), rng.uniform(0.38, 0.45))
    _add(world, "camera", name="head", pos=eye, mode="targetbody", target="view", fovy="50")


def _add_parts(world: ElementTree.Element, batch_rng: Random, placement_rng: Random) -> None:
    slots_m = sorted((-0.085, 0, 0.085), key=lambda _: placement_rng.random())
    for (name, colour), slot_m in zip(PARTS.items(), slots_m, strict=True):
        half_length, half_width = batch_rng.uniform(0.018, 0.022), batch_rng.uniform(0.012, 0.014)
        mass_kg, shade = batch_rng.uniform(0.025, 0.04), batch_rng.uniform(0.88, 1)
        place = (placement_rng.uniform(0.29, 0.33), slot_m + placement_rng.uniform(-0.008, 0.008), half_width)
        body = _add(world, "body", name=name, pos=place, euler=(0, 0, math.radians(placement_rng.uniform(-35, 35))))
        _add(body, "freejoint", name=name)
        shaded = (*(shade * level for level in colour), 1)
        _add(body, "geom", name=name, size=(half_length, half_width, half_width), mass=(mass_kg,), rgba=shaded)
