"""How one clock relates to the master clock, and the evidence for it."""

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.time import Interval

type Matrix = tuple[tuple[float, ...], ...]


class Window(Record):
    """One measurement, on the master clock."""

    span: Interval
    at_ns: int
    piece: int
    offset_s: float  # how much later the other clock is, from where its seconds were counted
    residual_s: float  # what the piece's line leaves of that
    sigma_s: float
    fit: float | None = None
    turn: Matrix | None = None  # sums of products of a camera's rotation and a gyro's, whose axes they relate

    @property
    def best_offset_s(self) -> float:
        """Its line's, which is surer, unless it plainly strays from that."""
        return self.offset_s - (0 if abs(self.residual_s) > max(5 * self.sigma_s, 0.01) else self.residual_s)


class Piece(Record):
    """A stretch of the other clock in which it runs evenly."""

    run: int  # how often that clock had started again
    from_ns: int | None  # on that clock; None from the start of the run
    own_ns: int  # this and the next are one moment
    master_ns: int
    sigma_s: float


class ClockStep(Record):
    at_ns: int
    size_s: float  # how far the other clock jumped forward
    stretch: Interval  # in which it is not known which side a sample is on


class Residuals(Record):
    median_s: float
    p95_s: float
    max_s: float

    @classmethod
    def of(cls, errors_s: NDArray[np.float64]) -> "Residuals":
        median_s, p95_s, max_s = np.quantile(np.abs(errors_s), [0.5, 0.95, 1]).round(6).tolist()
        return cls(median_s=median_s, p95_s=p95_s, max_s=max_s)


class ClockFit(Record):
    method: str
    why_not: str | None = None  # there are no pieces
    pieces: tuple[Piece, ...] = ()
    drift_ppm: float | None = None  # positive when the other clock runs fast
    windows: tuple[Window, ...] = ()
    steps: tuple[ClockStep, ...] = ()
    misfits: tuple[Interval, ...] = ()  # in which the signals are lively, and agree at no offset
    residuals: Residuals | None = None

    def to_master(
        self, own_ns: NDArray[np.int64], runs: NDArray[np.int64] | int = 0
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The times on the master clock, and which of them are in a run that was measured."""
        master_ns, known = np.zeros_like(own_ns), np.zeros(len(own_ns), bool)
        for piece in self.pieces:
            inside = (runs == piece.run) & (own_ns >= (-(2**63) if piece.from_ns is None else piece.from_ns))
            since_ns = own_ns[inside] - piece.own_ns
            gained_ns = np.round(since_ns * (1 - 1 / (1 + (self.drift_ppm or 0) / 1e6))).astype(np.int64)
            master_ns[inside] = piece.master_ns + since_ns - gained_ns
            known |= inside
        return master_ns, known
