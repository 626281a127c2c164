"""Gates on the measured offsets between a take's clocks."""

from collections.abc import Iterator

import numpy as np

from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.sync.comparison import Comparison, Purpose
from egodata_assets.capture.timeline.sync.maps import median_lag_s
from egodata_assets.capture.timeline.sync.tolerance import Tolerance, flagged_stretches
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.time import Interval, to_ns, to_s
from egodata_assets.gates.findings import CUT_AROUND
from egodata_assets.gates.subjects import AlignedTake

GATES = Gates[AlignedTake](Family.SYNC, reads=["quality", "motion", "fingerprint"])
_LINKS = (Purpose.STATED, Purpose.OFFSET)
_SIGMAS = 3  # standard errors


def _known(aligned: AlignedTake, *purposes: Purpose) -> list[Comparison]:
    return [comparison for comparison in aligned.timeline.compared(*purposes) if comparison.is_known]


def _why_unmeasured(comparisons: list[Comparison]) -> str:
    return some_of(
        (
            f"Tried {comparison.title} ({comparison.fit.method}): {comparison.fit.why_not}."
            for comparison in comparisons
        ),
        3,
        " ",
    )


def _windows(comparison: Comparison) -> str:
    return counted(len(comparison.fit.windows), "window")


@GATES.gate(Disposition.QUARANTINE, "Correct the manifest with `egodata amend {id}`.")
def stated_clocks(aligned: AlignedTake) -> Iterator[Finding]:
    """The timecodes and time columns that the manifest refers to exist."""
    if faults := aligned.timeline.clock_faults:
        yield Finding(False, some_of(faults, 3, " "), len(faults), 0)
    elif any(
        source.clock or source.paired or source.arrival for source in aligned.timeline.take.manifest.streams.values()
    ):
        yield Finding(True, "The clocks that the manifest refers to exist.", 0, 0)


@GATES.gate(
    Disposition.UNVERIFIED,
    "Move the devices together or clap a few times while they record, or state their clocks in the manifest.",
)
def clock_offsets(aligned: AlignedTake) -> Iterator[Finding]:
    """Every stream is on the master clock, by a stated or a measured offset. No offset is ever guessed."""
    timeline, take = aligned.timeline, aligned.timeline.take
    if not timeline.streams:
        return
    unaligned = {
        name
        for name, signal in take.signals.items()
        if signal.timing.instants and not signal.camera and name not in timeline.streams
    }
    unknown = [name for name in take.signals if name in unaligned]
    unknown += [name for name, source in take.manifest.streams.items() if source.path in take.without_reader]
    partly = [
        f"{name} has {counted(lost, 'sample')} around a clock reset that could not be aligned."
        for name, stream in timeline.recorded.items()
        if stream.ticks is None and (lost := len(stream.signal.stamps[0]) - len(stream.rows))
    ]
    if unknown or partly:
        why = _why_unmeasured(
            [comparison for comparison in timeline.compared(Purpose.OFFSET) if comparison.stream in unaligned]
        )
        absent = (
            [f"The offset of {some_of(unknown)} was not measured, so it is not on the master clock."] if unknown else []
        )
        yield Finding(None, " ".join(filter(None, [*absent, why, *partly])), [*unknown], [])
    else:
        yield Finding(True, "Every stream that has samples is on the master clock.", [], [])


@GATES.gate(Disposition.REPAIR)
def measured_offsets(aligned: AlignedTake) -> Iterator[Finding]:
    """All streams share one clock. One with its own clock is aligned by its measured offset and drift."""
    timeline = aligned.timeline
    for comparison in (links := [link for link in _known(aligned, Purpose.OFFSET) if link.stream in timeline.streams]):
        offset_s, drift_ppm = (
            round(to_s(int(timeline.streams[comparison.stream].times_ns[0])), 6),
            comparison.fit.drift_ppm,
        )
        sigma_ms = max(piece.sigma_s for piece in comparison.fit.pieces) * 1000
        drift = "The take is too short to measure drift" if drift_ppm is None else f"Its drift is {drift_ppm:+.1f} ppm"
        message = (
            f"{comparison.stream} starts at {offset_s:+.4f} s, ±{sigma_ms:.1f} ms, by {comparison.fit.method} with "
            f"{comparison.reference}. {drift}. Its own timestamps are kept."
        )
        yield Finding(False, message, offset_s, 0, comparison.stream, _windows(comparison), comparison.evidence)
    if not links and len({signal.clock for signal in timeline.take.signals.values()}) == 1 and timeline.streams:
        yield Finding(True, "No stream has a clock of its own.")


@GATES.gate(Disposition.QUARANTINE, f"Check the device's clock, or {CUT_AROUND}", version=2)
def sync_residual(aligned: AlignedTake) -> Iterator[Finding]:
    """After offset and drift are removed, no window is off by more than `sync_ms`, or `sync_mm` at the take's speed."""
    for comparison in _known(aligned, *_LINKS):
        if not (residuals := comparison.fit.residuals):
            if comparison.purpose is Purpose.OFFSET:  # and not a timecode, which gives one moment
                message = (
                    f"{comparison.title} matches in {_windows(comparison)}, too few to measure the residual error."
                )
                yield Finding(
                    None,
                    message,
                    stream=comparison.stream,
                    population=_windows(comparison),
                    evidence=comparison.evidence,
                )
            continue
        tolerance, windows = Tolerance.of(aligned.timeline), comparison.fit.windows
        past = [abs(window.residual_s) - _SIGMAS * window.sigma_s > tolerance.seconds for window in windows]
        stretches = flagged_stretches(aligned.timeline, windows, past)
        where = f" It is past that from {some_of(map(str, stretches), 3)}." if stretches else ""
        figures = ", ".join(f"{name[:-2]} {value * 1000:.1f} ms" for name, value in residuals)
        message = f"{comparison.title} leaves residuals of {figures}; the limit is {tolerance.text}.{where}"
        sigma_s = max(piece.sigma_s for piece in comparison.fit.pieces)
        is_sure = max(_SIGMAS * sigma_s, residuals.p95_s) <= tolerance.seconds
        message += _why_unsure(tolerance, is_sure) if not any(past) else ""
        passed = False if any(past) else (is_sure and tolerance.is_whole) or None
        observed = round(residuals.p95_s * 1000, 3)
        yield Finding(
            passed,
            message,
            observed,
            tolerance.ms,
            comparison.stream,
            _windows(comparison),
            comparison.evidence,
            stretches,
        )


def _why_unsure(tolerance: Tolerance, is_sure: bool) -> str:
    if not tolerance.is_whole:
        return " `sync_mm` was not checked, since no tracked position gives a speed."
    return "" if is_sure else " The measurement is too coarse to tell."


@GATES.gate(Disposition.QUARANTINE, f"The data on both sides of the jump is aligned, so {CUT_AROUND}")
def clock_steps(aligned: AlignedTake) -> Iterator[Finding]:
    """No mapped clock jumps or resets. If one does, each side is aligned, and the moment of the jump is held."""
    for comparison in _known(aligned, *_LINKS, Purpose.DELAY):
        steps, limit_s = comparison.fit.steps, Tolerance.of(aligned.timeline).seconds
        sizes = some_of((f"by {step.size_s * 1000:+,.0f} ms at {to_s(step.at_ns):.2f} s" for step in steps), 3)
        message = (
            f"The clock of {comparison.stream} steps {sizes}."
            if steps
            else f"The clock of {comparison.stream} has no step."
        )
        stretches = tuple(step.stretch for step in steps if abs(step.size_s) > limit_s)
        largest_ms = round(max((step.size_s * 1000 for step in steps), key=abs, default=0), 1)
        yield Finding(
            not stretches,
            message,
            largest_ms,
            limit_s * 1000,
            comparison.stream,
            _windows(comparison),
            comparison.evidence,
            stretches,
        )


@GATES.gate(Disposition.UNVERIFIED, "Move the devices or clap at the end of a take as well as at its start.")
def sync_coverage(aligned: AlignedTake) -> Iterator[Finding]:
    """All of a stream is within `unmeasured_s` of a measured window, and no active part contradicts the offset."""
    timeline, limit = aligned.timeline, aligned.measured.program.thresholds.unmeasured_s
    for comparison in _known(aligned, Purpose.OFFSET, Purpose.CLAIM, Purpose.ACTIONS, Purpose.DELAY):
        if stream := timeline.streams.get(comparison.stream):
            reference, spans = (
                timeline.streams[comparison.reference],
                [window.span for window in comparison.fit.windows],
            )
            first_ns = max(int(stream.times_ns[0]), int(reference.times_ns[0]))
            starts_ns = [*(span.start_ns - to_ns(limit) for span in spans), min(stream.end_ns, reference.end_ns)]
            ends_ns = [first_ns, *(span.end_ns + to_ns(limit) for span in spans)]
            far = [Interval(start_ns=a, end_ns=b) for a, b in zip(ends_ns, starts_ns, strict=True) if b > a]
            far = sorted([*far, *comparison.fit.misfits], key=lambda stretch: stretch.start_ns)
            far_s = round(sum(to_s(stretch.end_ns - stretch.start_ns) for stretch in far), 3)
            where = f"was not measured from {some_of(map(str, far), 3)}" if far else "was measured along the take"
            message = f"{comparison.title} {where}."
            yield Finding(
                not far or None,
                message,
                far_s,
                0,
                comparison.stream,
                _windows(comparison),
                comparison.evidence,
                tuple(far),
            )


@GATES.gate(
    Disposition.QUARANTINE,
    "If the manifest states a `clock` that the stream is not really on, remove it with `egodata amend {id} --set "
    "streams.NAME.clock= --why TEXT`, and its offset will be measured. Otherwise, fix the recorder's timestamps.",
)
def one_clock(aligned: AlignedTake) -> Iterator[Finding]:
    """Streams stated to share a clock agree to within `sync_ms`, or `sync_mm`, wherever their signals can show it."""
    timeline = aligned.timeline
    for measured_claim in (known := _known(aligned, Purpose.CLAIM)):
        yield _shared_clock_finding(timeline, measured_claim)
    if timeline.take.manifest.engine or not (lead := timeline.lead):
        return
    tested = {
        name
        for comparison in _known(aligned, Purpose.CLAIM, Purpose.LATENCY)
        for name in (comparison.stream, comparison.reference)
    }
    measured = {timeline.take.signals[comparison.stream].clock for comparison in _known(aligned, Purpose.OFFSET)}
    failed = [
        comparison
        for comparison in timeline.compared(Purpose.CLAIM)
        if not {comparison.stream, comparison.reference} <= tested
    ]
    used = {signal.name for signal, _ in aligned.measured.requests()} | {comparison.stream for comparison in failed}
    untested = [
        name
        for name, stream in timeline.recorded.items()
        if stream is not lead and stream.signal.clock not in measured
        if not (known and {name, lead.signal.name} <= tested)
        if name in used or stream.signal.file is not lead.signal.file
    ]
    if untested:
        claim = f"The source says that {some_of(untested)} and {lead.signal.name} are in sync, but that was not tested."
        yield Finding(None, f"{claim} {_why_unmeasured(failed)}".strip(), [*untested], [])


def _shared_clock_finding(timeline: Timeline, comparison: Comparison) -> Finding:
    tolerance, windows, pieces = Tolerance.of(timeline), comparison.fit.windows, comparison.fit.pieces
    limit_s = tolerance.seconds + comparison.allowance_s
    offsets_s = np.array([window.best_offset_s for window in windows])
    margins_s = _SIGMAS * np.array([pieces[window.piece].sigma_s for window in windows])
    past = np.abs(offsets_s) - margins_s > limit_s
    stretches, worst_ms = flagged_stretches(timeline, windows, past.tolist()), max(offsets_s * 1000, key=abs)
    message = f"{comparison.stream} is stamped {abs(worst_ms):,.1f} ms {'late' if worst_ms > 0 else 'early'}"
    message += f" against {comparison.reference}, by {comparison.fit.method}; the limit is {tolerance.text}"
    message += (
        f", and {comparison.allowance_s * 1000:.0f} ms for the frames' own length." if comparison.allowance_s else "."
    )
    message += "".join(
        f" It steps by {s.size_s * 1000:+,.0f} ms at {to_s(s.at_ns):.2f} s." for s in comparison.fit.steps[:3]
    )
    if past.any():
        where = f" from {some_of(map(str, stretches), 3)}" if stretches else ""
        message += f" The claim of one clock is broken{where}."
    is_sure = bool((np.maximum(np.abs(offsets_s), margins_s) <= limit_s).all())
    message += "" if past.any() else _why_unsure(tolerance, is_sure)
    passed = False if past.any() else (is_sure and tolerance.is_whole) or None
    observed = round(float(worst_ms), 2)
    return Finding(
        passed, message, observed, tolerance.ms, comparison.stream, _windows(comparison), comparison.evidence, stretches
    )


@GATES.gate(
    Disposition.QUARANTINE,
    "Joints should move shortly after their commands. Check how both are timestamped, and that state and action "
    "are not swapped.",
)
def command_latency(aligned: AlignedTake) -> Iterator[Finding]:
    """A robot's joints follow their commands within `max_latency_ms`, and never move a step or more before them."""
    for comparison in aligned.timeline.compared(Purpose.LATENCY):
        if not comparison.is_known or not comparison.matcher:
            yield Finding(
                None, f"Command latency was not measured: {comparison.fit.why_not}.", stream=comparison.stream
            )
            continue
        limit = aligned.measured.program.thresholds.max_latency_ms
        min_latency_s = -max(Tolerance.of(aligned.timeline).seconds, comparison.matcher.bin_s * 1.25)
        windows, latency_ms = comparison.fit.windows, round(median_lag_s(comparison) * 1000, 1)
        past = [
            not min_latency_s - _SIGMAS * w.sigma_s <= -w.best_offset_s <= (np.inf if limit is None else limit / 1000)
            for w in windows
        ]
        stretches = flagged_stretches(aligned.timeline, windows, past)
        order = "follows" if latency_ms >= 0 else "moves before"
        message = f"{comparison.reference} {order} {comparison.stream} by {abs(latency_ms):g} ms, as a rule."
        if any(past):
            where = f" from {some_of(map(str, stretches), 3)}" if stretches else ""
            message += f" That is {'past the limit' if latency_ms > 0 and limit else 'no robot'}{where}."
        yield Finding(
            not any(past),
            message,
            latency_ms,
            limit,
            comparison.stream,
            _windows(comparison),
            comparison.evidence,
            stretches,
        )
