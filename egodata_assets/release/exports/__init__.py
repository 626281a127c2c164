"""Exports write canonical episodes in a consumer's format. A new format is one module and one line in `FORMATS`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Plan
from egodata_assets.release.exports import lerobot


@dataclass(frozen=True)
class Format:
    version: int
    write: Callable[[Lake, Plan, Program, Path], None]  # into one folder for each split


FORMATS = {"lerobot": Format(lerobot.VERSION, lerobot.write)}
