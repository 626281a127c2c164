"""What two streams say of each other's time. It is measured once, and judged under any tolerance."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum

from egodata_assets.capture.streams.take import Signal
from egodata_assets.core.arrays import digest_of_arrays
from egodata_assets.core.lake import Lake, Step
from egodata_assets.core.records.sync import ClockFit, Matrix
from egodata_assets.sync.clock import OwnClock
from egodata_assets.sync.fits import fit_signals
from egodata_assets.sync.matching import Match, Matcher

VERSION = 2


class Purpose(StrEnum):
    STATED = "stated mapping"
    OFFSET = "offset"
    CLAIM = "claim of one clock"
    LATENCY = "latency"
    ACTIONS = "action lag"
    ANIMATION = "animation lag"
    VIDEO = "video lag"
    DELAY = "capture delay"


@dataclass(frozen=True)
class Comparison:
    purpose: Purpose
    stream: str
    reference: str
    fit: ClockFit
    evidence: tuple[str, ...] = ()
    matcher: Matcher | None = None  # the signals themselves, to plot
    expected_s: float = 0  # the offset that it has when all is well
    allowance_s: float = 0  # what a timecode's frames or a rolling shutter leave open

    @property
    def is_known(self) -> bool:
        return bool(self.fit.pieces)

    @property
    def title(self) -> str:
        return f"{self.stream} against {self.reference}"

    def less_sure_by(self, sigma_s: float) -> "Comparison":
        """For an error that all windows share, so that their scatter does not show it."""
        pieces = [each.model_copy(update={"sigma_s": math.hypot(each.sigma_s, sigma_s)}) for each in self.fit.pieces]
        return replace(self, fit=self.fit.model_copy(update={"pieces": tuple(pieces)}))


@dataclass(frozen=True)
class Comparer:
    lake: Lake
    capture: str

    def compare(
        self,
        purpose: Purpose,
        signals: tuple[Signal, Signal],
        matcher: Matcher,
        clock: OwnClock | None = None,
        turn_of: Callable[[Match], Matrix | None] | None = None,
    ) -> Comparison:
        """`signals` are the reference and the other. With no `clock`, the other too is on the master clock."""
        reference, other = signals
        # The traces follow from the readings, and from where each has been placed.
        arrays = (each for t in (matcher.reference, matcher.other) for each in (t.edges_s, t.totals, t.unknown_s))
        traces = digest_of_arrays(*arrays)
        inputs = {"reference": reference.file.record.key, "other": other.file.record.key, "traces": traces}
        own = clock or OwnClock()
        step = Step("sync", VERSION, inputs, [asdict(matcher.method), asdict(own), bool(turn_of)])
        record = self.lake.derive(self.capture, step, ClockFit, lambda _: fit_signals(matcher, own, turn_of))
        return Comparison(purpose, other.name, reference.name, record.result, (record.location,), matcher)
