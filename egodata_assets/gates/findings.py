"""Helpers and advice that several gates share."""

from typing import Any

from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding
from egodata_assets.core.records.time import Interval, to_s

CUT_AROUND = "use `egodata amend {id}` to give `episodes` that avoid that stretch."
AGAIN = f"Record the take again, or {CUT_AROUND}"


def finding_of(
    stream: AlignedStream, stretches: list[Interval], fault: str, fine: str, threshold: Any, observed: Any = None
) -> Finding:
    """Return a finding that fails if there are any `stretches`, worded with `fault`, or else with `fine`.

    `observed` defaults to the longest stretch, in seconds.
    """
    signal = stream.signal
    longest_s = round(to_s(max((s.end_ns - s.start_ns for s in stretches), default=0)), 3)
    stretches = sorted(set(stretches), key=lambda stretch: stretch.start_ns)
    message = (
        f"{signal.file.path}: {fault} from {some_of(map(str, stretches), 3)}."
        if stretches
        else f"{signal.name} {fine}."
    )
    population = counted(len(stream.rows), "sample")
    return Finding(
        not stretches,
        message,
        longest_s if observed is None else observed,
        threshold,
        signal.name,
        population,
        signal.evidence,
        tuple(stretches),
    )
