"""How one clock relates to the master clock, and the evidence for it."""

from typing import TYPE_CHECKING

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.time import Interval

if TYPE_CHECKING:  # commands that only read start sooner without NumPy
    from egodata_assets.core.arrays import Flags, Integers, Levels

type Matrix = tuple[tuple[float, ...], ...]


class Window(Record):
    """One measurement of the offset between two clocks, over a span of the master clock."""

    span: Interval
    at_ns: int
    piece: int
    offset_s: float  # how much later the other clock is, from where its seconds were counted
    residual_s: float  # the offset minus the fitted line of its piece
    sigma_s: float
    fit: float | None = None
    turn: Matrix | None = None  # cross-products of a camera's and a gyro's rotation, which relate their axes

    @property
    def best_offset_s(self) -> float:
        """Return the fitted line's offset, which is more precise, unless this measurement clearly departs from it."""
        return self.offset_s - (0 if abs(self.residual_s) > max(5 * self.sigma_s, 0.01) else self.residual_s)


class ClockSegment(Record):
    """A stretch in which the other clock runs at a steady rate."""

    run: int  # how many times that clock had restarted
    from_ns: int | None  # on that clock; None from the start of the run
    own_ns: int  # the same moment as `master_ns`, on the other clock
    master_ns: int
    sigma_s: float


class ClockStep(Record):
    """A jump in the other clock."""

    at_ns: int
    size_s: float  # how far the other clock jumped forward
    stretch: Interval  # the jump lies somewhere in here


class Residuals(Record):
    """The median, 95th percentile and maximum of a fit's absolute errors."""

    median_s: float
    p95_s: float
    max_s: float

    @classmethod
    def of(cls, errors_s: "Levels") -> "Residuals":
        """Summarize signed errors, to the microsecond."""
        import numpy as np

        median_s, p95_s, max_s = np.quantile(np.abs(errors_s), [0.5, 0.95, 1]).round(6).tolist()
        return cls(median_s=median_s, p95_s=p95_s, max_s=max_s)


class ClockFit(Record):
    """A piecewise linear map from another clock to the master clock, with its evidence."""

    method: str
    why_not: str | None = None  # why the fit failed, if there are no pieces
    pieces: tuple[ClockSegment, ...] = ()
    drift_ppm: float | None = None  # positive when the other clock runs fast
    windows: tuple[Window, ...] = ()
    steps: tuple[ClockStep, ...] = ()
    misfits: tuple[Interval, ...] = ()  # where the signals move, but agree at no offset
    residuals: Residuals | None = None

    def to_master(self, own_ns: "Integers", runs: "Integers | int" = 0) -> tuple["Integers", "Flags"]:
        """Return the times on the master clock, and a mask of those that a fitted piece covers."""
        import numpy as np

        master_ns, known = np.zeros_like(own_ns), np.zeros(len(own_ns), bool)
        for piece in self.pieces:
            inside = (runs == piece.run) & (own_ns >= (-(2**63) if piece.from_ns is None else piece.from_ns))
            since_ns = own_ns[inside] - piece.own_ns
            gained_ns = np.round(since_ns * (1 - 1 / (1 + (self.drift_ppm or 0) / 1e6))).astype(np.int64)
            master_ns[inside] = piece.master_ns + since_ns - gained_ns
            known |= inside
        return master_ns, known
