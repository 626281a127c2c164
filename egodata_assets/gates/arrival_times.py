"""A gate that uses arrival times to tell whether a bag's topics were stamped by the same clock."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.stretches import stretches_of
from egodata_assets.capture.timeline.sync.tolerance import Tolerance
from egodata_assets.core.arrays import Integers
from egodata_assets.core.errors import some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.time import NS_PER_S, Interval, to_ns, to_s
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sources.readers import ros, ros_clock

GATES = Gates[AlignedTake](Family.SYNC)
_USUAL_LATENCY_NS = NS_PER_S // 4  # two topics on one clock may differ by this much in how late they arrive
_MIN_LATENCY_NS = NS_PER_S // 50  # and by this much when both are prompt
_LOOKS_AHEAD = ("interpolate", "centred_low_pass")


@GATES.gate(Disposition.QUARANTINE, "Name the topic with the wrong clock in the manifest's `time_by_arrival`.")
def header_clocks(aligned: AlignedTake) -> Iterator[Finding]:
    """The used topics of a bag are stamped by one clock: none is further ahead of its arrival than the others."""
    used = [signal for signal in aligned.measured.recorded() if signal.file.reader in ros.READERS]
    for path in dict.fromkeys(signal.file.path for signal in used):
        signals = [signal for signal in used if signal.file.path == path and signal.timing.instants]
        aligned_streams = [aligned.timeline.streams[s.name] for s in signals if s.name in aligned.timeline.streams]
        if len(signals) < 2 or not aligned_streams:
            continue
        near = [topic for topic in aligned_streams if topic.signal.stream.clock != ros.HEADER_CLOCK]
        findings = [_against_arrival(aligned, topic, near) for topic in near if topic.arrivals_ns is not None]
        reference = aligned_streams[0].signal
        for signal in signals:
            is_far = ros.HEADER_CLOCK in (signal.stream.clock, reference.stream.clock)
            is_measured = signal.clock != reference.clock and signal.name in aligned.timeline.streams
            if signal is not reference and is_far and not is_measured:
                findings += _against_topic(aligned, signal, reference)
        stated = aligned.timeline.take.manifest.time_by_arrival or ""
        fixable = [signal.name for signal in signals if not ros.is_timed_by_arrival(signal.stream, stated)]
        doubted = [name for name in fixable if any(f.stream == name and not f.passed for f in findings)]
        for finding in findings:
            yield replace(finding, advice=_advice(aligned, doubted)) if finding.stream in doubted else finding


def _advice(aligned: AlignedTake, topics: list[str]) -> str:
    """Return the command that times topics by arrival: all of them, if it is unclear which clock is wrong."""
    take = aligned.timeline.take
    is_far = any(signal.stream.clock == ros.HEADER_CLOCK for signal in aligned.measured.recorded())
    names = [*filter(None, [take.manifest.time_by_arrival]), *(take.signals[name].stream.label for name in topics)]
    setting = shlex.quote(f"time_by_arrival={'all' if is_far else ','.join(names)}")
    return f"If its messages reached the recorder promptly, run `egodata amend {{id}} --set {setting} --why TEXT`."


def _ahead_ns(topic: AlignedStream) -> Integers:
    """Return how long after its arrival each sample is stamped. A topic with no header has its arrival for its time."""
    return np.zeros_like(topic.times_ns) if topic.arrivals_ns is None else topic.times_ns - topic.arrivals_ns


def _against_arrival(aligned: AlignedTake, topic: AlignedStream, topics: list[AlignedStream]) -> Finding:
    """Compare a topic's headers with their arrivals. Headers that run ahead of other topics' delay its samples."""
    signal, ahead_ns, tolerance = topic.signal, _ahead_ns(topic), Tolerance.of(aligned.timeline)
    shared_ns = min(max(int(np.quantile(_ahead_ns(other), 0.9)), 0) for other in topics)  # the recorder's own error
    excess_ns = ahead_ns - shared_ns - _arrival_resolution_ns(aligned, topics)
    limit_ns, lead = to_ns(tolerance.seconds), aligned.timeline.lead
    half_step_ns = min(lead.timing.period_ns // 2, _MIN_LATENCY_NS) if lead else 0
    allowance_ns = _USUAL_LATENCY_NS if shared_ns > limit_ns else half_step_ns
    is_past = excess_ns > limit_ns + allowance_ns
    is_doubted = is_past if is_past.any() else excess_ns > limit_ns
    typical_s = to_s(int(np.median(ahead_ns[is_doubted] if is_doubted.any() else ahead_ns)))
    finding = Finding(True, "", round(typical_s * 1000, 1), tolerance.ms, signal.name, evidence=signal.evidence)
    if is_doubted.any():
        stretches = _shifted_stretches(topic, is_past) if is_past.any() and is_past.mean() < 0.9 else ()
        where = f" from {some_of(map(str, stretches), 3)}" if stretches else ""
        others = f", and another topic's only {to_s(shared_ns):.3f} s" if shared_ns > limit_ns else ""
        message = (
            f"{signal.file.path}: the headers of {signal.name} are {typical_s:.3f} s after their own arrival{where}"
            f"{others}. That proves a second clock; the limit is {tolerance.text}"
        )
        message += "." if is_past.any() else f", and {to_s(allowance_ns) * 1000:.0f} ms more for unknown latency."
        return replace(finding, passed=False if is_past.any() else None, message=message, stretches=stretches)
    if ros.is_timed_by_arrival(signal.stream, aligned.timeline.take.manifest.time_by_arrival or ""):
        message = f"{signal.name} is timed by its arrival, as the manifest says. Its latency was not measured."
        return replace(finding, passed=None, message=message)
    if -typical_s > to_s(_USUAL_LATENCY_NS):
        take = aligned.timeline.take
        looks_ahead = any(f.stream == signal.name and f.sampling in _LOOKS_AHEAD for f in take.features.values())
        message = (
            f"{signal.name} arrives {-typical_s:.3f} s after its headers: either its latency is that high, or its "
            "clock is behind. "
            + (
                "Its `sampling` uses the header times."
                if looks_ahead
                else "Each step uses only what had arrived by then."
            )
        )
        return replace(finding, passed=None, message=message, is_needed=looks_ahead)
    order = "after" if typical_s > 0 else "before"
    return replace(finding, message=f"{signal.name} is stamped {abs(typical_s) * 1000:,.1f} ms {order} it arrives.")


def _shifted_stretches(topic: AlignedStream, is_past: np.ndarray) -> tuple[Interval, ...]:
    """Return the affected stretches, each from its first message's arrival, since later ones wait behind it."""
    back_ns = int(np.median(_ahead_ns(topic)[is_past]))
    return tuple(
        Interval(start_ns=stretch.start_ns - back_ns, end_ns=stretch.end_ns) for stretch in stretches_of(topic, is_past)
    )


def _arrival_resolution_ns(aligned: AlignedTake, topics: list[AlignedStream]) -> int:
    """Return how coarse the arrival times are. On simulation time, a recorder knows only the latest `/clock`."""
    ticks = aligned.timeline.take.signals.get(ros_clock.TOPIC)
    tables = [topic.signal for topic in topics] + ([ticks] if ticks and ticks.timing.instants else [])
    steps_ns = [0]
    for signal in tables:
        arrivals_ns = signal.series("arrival_ns").to_numpy()
        distinct_ns = np.unique(arrivals_ns)
        if len(distinct_ns) > 1 and (signal is ticks or len(distinct_ns) < 0.75 * len(arrivals_ns)):
            steps_ns.append(int(np.median(np.diff(distinct_ns))))
    return min(max(steps_ns), _USUAL_LATENCY_NS)


def _against_topic(aligned: AlignedTake, signal: Signal, reference: Signal) -> list[Finding]:
    """Compare the stamps that two topics had at the same arrivals, where either is far from the recorder's clock."""
    (own_ns, own_arrivals_ns), (other_ns, other_arrivals_ns) = (
        (topic.stamps[1], topic.series("arrival_ns").to_numpy()[topic.stamps[0]]) for topic in (signal, reference)
    )
    order = np.argsort(other_arrivals_ns, kind="stable")
    zero_ns, other_offsets_ns = other_arrivals_ns[order[0]], (other_ns - other_arrivals_ns)[order]
    is_during = (own_arrivals_ns >= zero_ns) & (own_arrivals_ns <= other_arrivals_ns[order[-1]])
    if is_during.sum() < 2:  # a latched message, or a bag that was written afterwards, one topic at a time
        return []
    drift_ns = np.interp(
        own_arrivals_ns[is_during] - zero_ns, other_arrivals_ns[order] - zero_ns, other_offsets_ns - other_offsets_ns[0]
    )
    apart_s = float(np.median((own_ns - own_arrivals_ns)[is_during] - other_offsets_ns[0] - drift_ns)) / NS_PER_S
    limit_s, is_same_clock = to_s(_USUAL_LATENCY_NS), abs(apart_s) <= to_s(_USUAL_LATENCY_NS)
    message = (
        f"{signal.name} is stamped {abs(apart_s):,.3f} s {'later' if apart_s > 0 else 'earlier'} than "
        f"{reference.name} at the same arrival" + ("." if is_same_clock else ", so they have different clocks.")
    )
    is_unused = signal.name not in aligned.timeline.streams and aligned.timeline.take.is_optional(signal)
    passed = is_same_clock or (None if is_unused else False)
    return [Finding(passed, message, round(apart_s * 1000, 1), limit_s * 1000, signal.name, evidence=signal.evidence)]
