"""Gates on the values of the sensors that a program uses. An unused sensor never holds a take."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.streams.stalls import stall_groups, stalled_samples
from egodata_assets.capture.timeline.clocks import MASTER, SHARED, AlignedStream
from egodata_assets.capture.timeline.features import columns_for
from egodata_assets.capture.timeline.sampling import FORCE_KINDS, HOUSEKEEPING, NOISY_KINDS
from egodata_assets.capture.timeline.stretches import drop_short_runs, stretches_of
from egodata_assets.core.arrays import Flags, runs_of
from egodata_assets.core.errors import BadDataError, nearest, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.programs.spec import StreamRequest
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.time import NS_PER_S, Interval, to_ns
from egodata_assets.gates.findings import AGAIN, CUT_AROUND, finding_of
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sources.readers.image_sequences import LOSSLESS_KINDS
from egodata_assets.sources.readers.rows import column_name

GATES = Gates[AlignedTake](Family.SIGNAL)
_GRAVITY_RANGE = (7.0, 13.0)  # m/s^2, for the median of a worn or carried accelerometer
_FASTEST_TURN = 40.0  # rad/s, just past the widest range that wearable gyros have


def _sensors(aligned: AlignedTake) -> Iterator[tuple[AlignedStream, StreamRequest, list[str]]]:
    """Yield each sensor that the program uses, with its request and the columns that it maps, or else all."""
    take = aligned.timeline.take
    for signal, request in aligned.measured.requests():
        if signal.tick_hz or signal.stream.picture or signal.kind in LOSSLESS_KINDS or not signal.timing.instants:
            continue
        used: list[str] = []
        for key, mapping in take.features.items():
            with suppress(BadDataError):  # reported by the `exportable` gate
                used += columns_for(signal, mapping, key) if mapping.stream == signal.name else []
        yield (
            aligned.timeline.streams.get(signal.name) or AlignedStream.alone(signal),
            request,
            used or signal.numeric_columns,
        )


def _changes(values: NDArray[np.float64]) -> Any:
    with np.errstate(invalid="ignore"):  # between two infinities
        return np.diff(values, prepend=np.nan)


def _noisy_sensors(aligned: AlignedTake) -> Iterator[tuple[AlignedStream, list[str]]]:
    """Yield each measured inertial or force sensor with its channels, leaving out status and temperature."""
    for stream, _, columns in _sensors(aligned):
        if stream.signal.kind in NOISY_KINDS and stream.signal.origin is Origin.MEASURED:
            yield stream, [name for name in columns if not HOUSEKEEPING.search(name)]


def _sensor_finding(
    aligned: AlignedTake,
    stream: AlignedStream,
    faults: dict[str, list[Interval]],
    fault: str,
    fine: str,
    threshold: Any,
    observed: Any = None,
) -> Finding:
    stretches = [stretch for intervals in faults.values() for stretch in intervals]
    is_aligned = stream.signal.name in aligned.timeline.streams
    what = f"{some_of(name for name, intervals in faults.items() if intervals)} {fault}"
    what += "" if is_aligned else ", on its own clock,"
    finding = finding_of(stream, stretches, what, fine, threshold, observed)
    return finding if is_aligned else replace(finding, stretches=())  # which episodes it touches is not known


@GATES.gate(Disposition.REPEAT, AGAIN)
def missing_values(aligned: AlignedTake) -> Iterator[Finding]:
    """No required column of a measured sensor is empty or not finite on more than `max_null_share` of its rows."""
    limit = aligned.measured.program.thresholds.max_null_share
    for stream, _, columns in _sensors(aligned):
        # An estimator often loses its target, and those steps are masked.
        if stream.signal.origin is not Origin.ESTIMATE and not aligned.timeline.take.is_optional(stream.signal):
            absent = {name: ~np.isfinite(stream.column(name)) for name in columns}
            if stream.signal.kind in ("state", "action"):  # a joint with its own publisher may start a moment later
                starting = stream.times_ns - stream.times_ns[0] <= to_ns(aligned.measured.program.thresholds.gap_s)
                absent = {
                    name: flags & ~(starting & np.logical_and.accumulate(flags)) for name, flags in absent.items()
                }
            faults = {name: stretches_of(stream, flags) for name, flags in absent.items() if flags.mean() > limit}
            worst = round(max((float(flags.mean()) for flags in absent.values()), default=0), 6)
            yield _sensor_finding(
                aligned, stream, faults, "has no value", "is within the limit for missing values", limit, worst
            )


@GATES.gate(Disposition.QUARANTINE, f"Check the sensor and its units, or {CUT_AROUND}")
def value_range(aligned: AlignedTake) -> Iterator[Finding]:
    """Each column stays within the `ranges` that the program gives for its stream."""
    for stream, request, columns in _sensors(aligned):
        faults = {}
        for written, (low, high) in request.ranges.items():
            if (name := written if written in columns else column_name(written)) not in stream.signal.numeric_columns:
                message = f"The program gives a range for `{written}`, which {stream.signal.name} lacks."
                yield Finding(False, f"{message} The nearest is `{nearest(name, columns)}`.", stream=stream.signal.name)
                continue
            values = stream.column(name)
            faults[name] = stretches_of(stream, (values < low) | (values > high))
        if faults:
            ranges = {name: list(limits) for name, limits in request.ranges.items()}
            yield _sensor_finding(aligned, stream, faults, "is out of range", "stays in range", ranges)


@GATES.gate(Disposition.REPEAT, f"Check the sensor and its cable. {AGAIN}")
def stuck_channels(aligned: AlignedTake) -> Iterator[Finding]:
    """No channel of an inertial or force sensor that the program uses holds exactly one value for `stuck_s`."""
    limit = aligned.measured.program.thresholds.stuck_s
    for stream, channels in _noisy_sensors(aligned):
        faults = {}
        for name in channels:
            values = stream.column(name)
            unchanged = _changes(values) == 0
            if stream.signal.kind in FORCE_KINDS:  # many read exactly zero out of contact
                unchanged &= values != 0
            faults[name] = stretches_of(stream, unchanged, limit)
        yield _sensor_finding(aligned, stream, faults, "is stuck", "has no stuck channel", limit)


@GATES.gate(Disposition.REPEAT, f"Set the sensor to a wider range. {AGAIN}")
def saturation(aligned: AlignedTake) -> Iterator[Finding]:
    """No channel of an inertial or force sensor stays at its largest magnitude for `saturated_samples` in a row."""
    limit = aligned.measured.program.thresholds.saturated_samples
    for stream, channels in _noisy_sensors(aligned):
        faults = {}
        for name in channels:
            sizes = np.nan_to_num(np.abs(stream.column(name)), posinf=0)
            clipped = np.zeros(len(sizes), bool)
            if len(np.unique(sizes)) > limit:  # a sensor at rest has few values, and is at its largest often
                for first, end in runs_of(sizes == sizes.max()):
                    clipped[first:end] = end - first >= limit
            faults[name] = stretches_of(stream, clipped)
        yield _sensor_finding(aligned, stream, faults, "is saturated", "is not saturated", limit)


@GATES.gate(
    Disposition.QUARANTINE, "The unit may be wrong. Correct its `units` with `egodata amend {id}`, or export it again."
)
def plausible_units(aligned: AlignedTake) -> Iterator[Finding]:
    """An accelerometer's median magnitude is near gravity, and no gyro in rad/s reads more than 40."""
    for stream, _, _ in _sensors(aligned):
        signal = stream.signal
        if signal.kind not in NOISY_KINDS:
            continue
        in_unit = {
            unit: [
                name
                for name, stated in signal.stream.units.items()
                if stated == unit and name in signal.numeric_columns
            ]
            for unit in ("m/s^2", "rad/s")
        }
        if len(names := in_unit["m/s^2"]) == 3:
            sizes = np.sqrt(sum(stream.column(name) ** 2 for name in names))
            if len(sizes := sizes[np.isfinite(sizes)]):
                median = round(float(np.median(sizes)), 2)
                message = f"{signal.file.path}: {signal.name} usually feels {median:g} m/s^2, and gravity is 9.81."
                yield Finding(
                    _GRAVITY_RANGE[0] <= median <= _GRAVITY_RANGE[1], message, median, [*_GRAVITY_RANGE], signal.name
                )
        if names := in_unit["rad/s"]:
            fastest = round(max(float(np.nan_to_num(np.abs(stream.column(name)), posinf=0).max()) for name in names), 2)
            hint = "" if fastest <= _FASTEST_TURN else ", which suggests degrees"
            message = f"{signal.file.path}: {signal.name} turns at up to {fastest:g} rad/s{hint}."
            yield Finding(not hint, message, fastest, _FASTEST_TURN, signal.name)


@GATES.gate(Disposition.QUARANTINE, "Check that the robot's state was really logged, then record it again.")
def joints_move(aligned: AlignedTake) -> Iterator[Finding]:
    """At least one value of a robot's state changes during a take of `stuck_s` or more."""
    for stream, _, columns in _sensors(aligned):
        if (
            stream.signal.kind == "state"
            and columns
            and stream.timing.duration_ns >= to_ns(aligned.measured.program.thresholds.stuck_s)
        ):
            resting = sum(len(np.unique(stream.column(name))) == 1 for name in columns)
            what = (
                "its joints never move"
                if resting == len(columns)
                else f"{resting} of {len(columns)} values rest throughout"
            )
            message = f"{stream.signal.file.path}: in {stream.signal.name}, {what}."
            yield Finding(
                resting < len(columns),
                message,
                resting,
                len(columns) - 1,
                stream.signal.name,
                evidence=stream.signal.evidence,
            )


def _stalls(aligned: AlignedTake, stream: AlignedStream, columns: list[str]) -> dict[str, Flags]:
    """Flag, for each column, the samples that repeat an earlier one for `frozen_s` or more."""
    values = {name: stream.column(name) for name in columns if not HOUSEKEEPING.search(name)}
    stalled = {name: np.zeros(len(stream.rows), bool) for name in columns}
    for part in stall_groups(list(values), stream.signal.stream.groups):
        repeats = stalled_samples([values[name] for name in part])
        flags = drop_short_runs(stream, repeats, aligned.measured.program.thresholds.frozen_s)
        for name in part:
            stalled[name] |= flags
    return stalled


@GATES.gate(Disposition.QUARANTINE, f"Check the tracker or the robot's driver, or {CUT_AROUND}")
def stalled_values(aligned: AlignedTake) -> Iterator[Finding]:
    """No used pose, hand or robot state repeats its last values for `frozen_s` and then jumps to catch up."""
    limit = aligned.measured.program.thresholds.frozen_s
    for stream, _, columns in _sensors(aligned):
        is_simulated = stream.signal.origin in (Origin.SIM_TRUTH, Origin.GENERATED)
        if stream.signal.kind in ("pose", "hands", "state") and not is_simulated:
            faults = {name: stretches_of(stream, flags) for name, flags in _stalls(aligned, stream, columns).items()}
            yield _sensor_finding(aligned, stream, faults, "only repeats its last value", "never stalls", limit)


@GATES.gate(Disposition.QUARANTINE, f"Track it again, or {CUT_AROUND}", version=2)
def tracking_jumps(aligned: AlignedTake) -> Iterator[Finding]:
    """No tracked position that the program uses moves faster than `max_speed_m_s` between two samples."""
    limit = aligned.measured.program.thresholds.max_speed_m_s
    for stream, _, columns in _sensors(aligned):
        if stream.signal.kind in ("pose", "hands"):
            # Timestamps that come in a burst say nothing about speed.
            seconds = (
                np.maximum(np.diff(stream.times_ns, prepend=stream.times_ns[0]), max(stream.timing.period_ns, 1))
                / NS_PER_S
            )
            lengths = (name for name in columns if stream.signal.stream.units.get(name) == "m")
            speeds = {name: np.abs(_changes(stream.column(name))) / seconds for name in lengths}
            if speeds:
                stalls = _stalls(aligned, stream, columns)  # `stalled_values` reports the jump that ends a stall
                speeds = {name: np.where(np.roll(stalls[name], 1), 0, speed) for name, speed in speeds.items()}
                faults = {name: stretches_of(stream, speed > limit) for name, speed in speeds.items()}
                fastest = round(max(float(np.nan_to_num(speed, posinf=0).max()) for speed in speeds.values()), 2)
                yield _sensor_finding(aligned, stream, faults, "jumps", "never jumps", limit, fastest)


@GATES.gate(Disposition.QUARANTINE, "The log seems to hold two takes. Split it at the row where its clock resets.")
def clock_resets(aligned: AlignedTake) -> Iterator[Finding]:
    """A used sensor's clock never resets: it does not jump back by more than `gap_s` and run on from there."""
    for stream, _, _ in _sensors(aligned):
        signal, limit = stream.signal, aligned.measured.program.thresholds.gap_s
        if signal.camera:  # an analyzer's stream has its camera's clock
            continue
        if signal.name in aligned.timeline.streams and stream.method not in (MASTER, SHARED):
            continue  # each run has a map of its own, which `clock_steps` judges
        rows, times_ns = signal.stamps
        behind = np.maximum.accumulate(times_ns) - times_ns > to_ns(limit)
        resets = [
            first for first, end in runs_of(behind) if end - first > 2 and (np.diff(times_ns[first:end]) > 0).all()
        ]
        fault = f"the clock starts again at row {rows[resets[0]] + 1:,}" if resets else "the clock never resets"
        yield Finding(
            not resets, f"{signal.file.path}: {fault}.", len(resets), 0, signal.name, evidence=signal.evidence
        )


@GATES.gate(Disposition.REPAIR)
def jitter(aligned: AlignedTake) -> Iterator[Finding]:
    """95% of a used sensor's intervals are within `max_jitter` of the usual one. If not, repeats are masked."""
    for stream, _, _ in _sensors(aligned):
        if not stream.signal.camera and (timing := stream.timing).period_ns:
            share = round(float(np.quantile(np.abs(timing.intervals_ns / timing.period_ns - 1), 0.95)), 3)
            limit = aligned.measured.program.thresholds.max_jitter
            message = (
                f"95% of {stream.signal.name}'s intervals are within {share:.0%} of {timing.period_ns / 1e6:g} ms."
            )
            yield Finding(share <= limit, message, share, limit, stream.signal.name, evidence=stream.signal.evidence)
