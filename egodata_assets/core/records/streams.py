"""What a reader found in one file.

Each stream has a Parquet table with one row for each sample, in the file's own order. Its time column is
`time_ns` (null where the device gave none) or, for an engine's streams, `tick`.
"""

from enum import StrEnum
from fractions import Fraction
from typing import Literal

from egodata_assets.core.records.base import Origin, Record
from egodata_assets.core.records.time import Rate


class Picture(Record):
    """How a camera's frames are stored."""

    width: int
    height: int
    codec: str
    pixel_format: str
    pixel_aspect: Rate = Fraction(1)
    mirrored: bool = False  # flip left to right, before turning
    turn_cw_deg: int = 0  # makes it upright
    matrix: str | None = None  # None when the file does not say
    full_range: bool = False
    hdr: Literal["hlg", "pq"] | None = None

    @property
    def upright_size(self) -> tuple[int, int]:
        width = round(self.width * self.pixel_aspect)
        return (self.height, width) if self.turn_cw_deg in (90, 270) else (width, self.height)


class RowFaults(Record):
    """Counts of rows in a tick log, each with the line of the first."""

    out_of_order: int = 0
    repeated: int = 0
    contradicting: int = 0
    first_out_of_order_line: int | None = None
    first_contradiction: str | None = None


class Stream(Record):
    label: str  # within its file
    kind: str
    origin: Origin = Origin.MEASURED
    clock: str
    samples: int
    table: str
    resolution_ns: int = 0  # the unit to which the file rounds its timestamps
    declared_rate_hz: Rate | None = None
    shot_rate_hz: Rate | None = None  # of slow motion, whose timeline is not real time
    units: dict[str, str] = {}
    frame: str | None = None
    picture: Picture | None = None
    row_faults: RowFaults | None = None
    one_per_tick: bool = True


class FaultKind(StrEnum):
    NOT_A_RECORDING = "not_a_recording"
    DAMAGED = "damaged"
    BAD_ROWS = "bad_rows"
    NO_READER = "no_reader"


class Fault(Record):
    """Why a file could not be read to its end. The file's name is added by whoever reports it."""

    kind: FaultKind
    cause: str
    line: int | None = None

    def about(self, path: str) -> str:
        return f"{path}, line {self.line}: {self.cause}" if self.line else f"{path}: {self.cause}"


class Reading(Record):
    streams: tuple[Stream, ...] = ()
    fault: Fault | None = None
    declared_samples: int | None = None
    unread: tuple[str, ...] = ()  # tracks that stay in the original alone
    device: dict[str, str] = {}
    calibration: str | None = None  # a payload's name

    @property
    def status(self) -> str:
        return "complete" if not self.fault else "partial" if self.streams else "failed"
