"""A measured time offset between two streams. It is stored once, and can be judged under any tolerance."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum

from egodata_assets.capture.streams.take import Signal
from egodata_assets.core.arrays import digest_of_arrays
from egodata_assets.core.lake import Lake, Step
from egodata_assets.core.records.sync import ClockFit, Matrix
from egodata_assets.sync.clock import DeviceClock
from egodata_assets.sync.fits import fit_signals
from egodata_assets.sync.matching import Match, Matcher

VERSION = 2


class Purpose(StrEnum):
    """What a comparison is meant to find out."""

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
    """The fitted offset of one stream against a reference."""

    purpose: Purpose
    stream: str
    reference: str
    fit: ClockFit
    evidence: tuple[str, ...] = ()
    matcher: Matcher | None = None  # the signals themselves, to plot
    expected_s: float = 0  # the offset of a correct recording
    allowance_s: float = 0  # extra tolerance for a timecode's resolution or a rolling shutter

    @property
    def is_known(self) -> bool:
        """Return whether an offset was found."""
        return bool(self.fit.pieces)

    @property
    def title(self) -> str:
        """Return the two streams' names, for messages and plots."""
        return f"{self.stream} against {self.reference}"

    def less_sure_by(self, sigma_s: float) -> "Comparison":
        """Return a copy with added uncertainty, for an error that all windows share and their scatter hides."""
        pieces = [piece.model_copy(update={"sigma_s": math.hypot(piece.sigma_s, sigma_s)}) for piece in self.fit.pieces]
        return replace(self, fit=self.fit.model_copy(update={"pieces": tuple(pieces)}))


@dataclass(frozen=True)
class Comparer:
    """Runs a capture's comparisons, and stores their results in the lake."""

    lake: Lake
    capture: str

    def compare(
        self,
        purpose: Purpose,
        signals: tuple[Signal, Signal],
        matcher: Matcher,
        clock: DeviceClock | None = None,
        turn_of: Callable[[Match], Matrix | None] | None = None,
    ) -> Comparison:
        """Fit the offset between `signals` (reference, other), or load the stored fit.

        Without `clock`, the other signal must already be on the master clock.
        """
        reference, other = signals
        # Hash the traces too, since they depend on how each stream was aligned.
        arrays = (
            array
            for trace in (matcher.reference, matcher.other)
            for array in (trace.edges_s, trace.totals, trace.unknown_s)
        )
        traces = digest_of_arrays(*arrays)
        inputs = {"reference": reference.file.record.key, "other": other.file.record.key, "traces": traces}
        other_clock = clock or DeviceClock()
        step = Step("sync", VERSION, inputs, [asdict(matcher.method), asdict(other_clock), bool(turn_of)])
        record = self.lake.derive(self.capture, step, ClockFit, lambda _: fit_signals(matcher, other_clock, turn_of))
        return Comparison(purpose, other.name, reference.name, record.result, (record.location,), matcher)
