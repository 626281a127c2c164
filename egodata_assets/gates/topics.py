"""Gates on the topics of a bag that a program uses: every message was read, and one publisher sent them."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from egodata_assets.analyzers.fingerprint import THUMBNAIL, THUMBNAIL_SIDE
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.core.arrays import Integers, runs_of
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.time import NS_PER_S, Interval
from egodata_assets.gates.findings import CUT_AROUND
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sources.readers import ros
from egodata_assets.sources.readers.image_sequences import LOSSLESS_KINDS

type Numbers = NDArray[np.float64]

GATES = Gates[AlignedTake](Family.SIGNAL, reads=["fingerprint"])
_POSITION = re.compile(r"(^|\.)(position|translation)\.")
_LONGEST_SPIKE_NS, _LONGEST_REPEATED_SPIKE_NS = NS_PER_S // 4, NS_PER_S // 10
# A spike is this many times the change across it, and this many times the usual change around it.
_OVER_RETURN, _OVER_USUAL, _NEIGHBOURS = 3, 6, 10
# It must also exceed rounding noise: a share of the values' size, and a minimum in their own unit.
_POSITION_SHARE, _OTHER_SHARE, _SMALLEST_SPIKE = 0.02, 0.1, 0.005
_SMALLEST_JUMP = 0.2  # radians
_SMALLEST_PICTURE_SPIKE = 0.5  # in standard deviations of a thumbnail; two unrelated ones differ by 1.1
_JOINT_SPIKES, _STEADY_SPIKES, _STEADINESS = 3, 8, 0.25


def _used_topics(aligned: AlignedTake) -> Iterator[AlignedStream]:
    for signal in aligned.measured.recorded():
        if signal.file.reader in ros.READERS and (stream := aligned.timeline.streams.get(signal.name)):
            yield stream


@GATES.gate(Disposition.REPAIR)
def whole_topics(aligned: AlignedTake) -> Iterator[Finding]:
    """Every message of a topic that the program uses decodes. One that does not is treated as dropped."""
    for stream in _used_topics(aligned):
        signal, lost = stream.signal, stream.signal.stream.undecoded
        message = (
            f"{signal.name} lacks {counted(lost, 'message')} that cannot be decoded, "
            f"and has {signal.stream.samples:,}. A step with no new sample is masked."
            if lost
            else f"Every message of {signal.name} decodes."
        )
        yield Finding(not lost, message, lost, 0, signal.name, evidence=signal.evidence)


@GATES.gate(
    Disposition.QUARANTINE,
    f"Filter the second publisher's messages out of the bag and ingest it with `--id {{id}}`, or {CUT_AROUND}",
)
def one_publisher(aligned: AlignedTake) -> Iterator[Finding]:
    """No topic that the program uses flips between two sets of values or two pictures, as when two nodes publish."""
    for stream in _used_topics(aligned):
        signal = stream.signal
        if signal.kind in LOSSLESS_KINDS:
            continue
        spikes = _picture_spikes(stream) if signal.stream.picture else _value_spikes(stream)
        if not spikes:
            yield Finding(True, f"{signal.name} does not flip between two publishers' values.", 0, 0, signal.name)
            continue
        rows = np.unique(np.concatenate([*spikes.values()]))
        # The other publisher may have begun or ended one message further out, where no jump back can show it.
        times_ns = stream.times_ns[rows]
        margin_ns = int(np.median(np.diff(times_ns))) if len(rows) > 1 else 0
        margin_ns += _LONGEST_REPEATED_SPIKE_NS
        stretch = Interval(start_ns=max(int(times_ns[0]) - margin_ns, 0), end_ns=max(int(times_ns[-1]) + margin_ns, 1))
        are_zeros = not signal.stream.picture and not any(
            np.nan_to_num(stream.column(name)[at]).any() for name, at in spikes.items()
        )
        message = (
            f"{signal.file.path}: in {signal.name}, {some_of(spikes, 3)} {'leap' if len(spikes) > 1 else 'leaps'} "
            f"{'to zero' if are_zeros else 'away and straight back'} on {len(rows):,} of "
            f"{counted(len(stream.rows), 'message')}, from {stretch}. That is the sign of a second publisher on the "
            f"topic{', or of failed readings' if are_zeros else ''}."
        )
        yield Finding(False, message, len(rows), 0, signal.name, evidence=signal.evidence, stretches=(stretch,))


def _value_spikes(stream: AlignedStream) -> dict[str, Integers]:
    """Return the rows at which each column has another publisher's value."""
    signal = stream.signal
    if signal.kind == "table" and _is_even(stream.times_ns):
        return {}  # a value of unknown meaning may flip by itself, and two timers would not interleave so evenly
    positions = [name for name in signal.numeric_columns if _POSITION.search(name)]
    # A joint's speed and effort are noisy and coarse, so where it has a position, that alone is judged.
    is_joints = signal.kind in ("state", "action") and bool(positions)
    is_measured = is_joints and signal.kind == "state"
    columns = [name for name in signal.numeric_columns if signal.kind != "pose" or not name.startswith("twist.")]
    columns = positions if is_joints else columns
    sizes = {name: float(np.nan_to_num(np.abs(stream.column(name)), posinf=0).max()) for name in columns}
    usual_size = float(np.median([sizes[name] for name in positions])) if positions else 0
    spikes = {}
    for name in columns:
        min_size = _POSITION_SHARE * max(sizes[name], usual_size) if name in positions else _OTHER_SHARE * sizes[name]
        values = stream.column(name)
        known = np.flatnonzero(np.isfinite(values))
        rows = known[_spikes(values[known, None], stream.times_ns[known], max(min_size, _SMALLEST_SPIKE), is_joints)]
        if len(rows) and (is_measured or _is_steady(stream.times_ns[rows])):
            spikes[name] = rows
    if is_measured and spikes:  # no robot does this, but one joint may do it once through a bad reading
        counts = np.unique(np.concatenate([*spikes.values()]), return_counts=True)[1]
        spikes = spikes if len(counts) >= _JOINT_SPIKES or counts.max() > 1 else {}
    if not spikes and is_joints:
        spikes = {name: rows for name in positions if len(rows := _zero_dips(stream.column(name), stream.times_ns))}
    if not spikes and is_measured:
        spikes = _zero_runs(stream, positions) or {
            name: rows for name in positions if len(rows := _zero_gaps(stream.column(name)))
        }
    return spikes


def _zero_gaps(values: Numbers) -> Integers:
    """Return the rows in which one joint is exactly zero, if it jumps there from smooth motion and back."""
    known = np.flatnonzero(np.isfinite(values))

    def leaps(outwards: Numbers) -> bool:
        steps = np.abs(np.diff(outwards))
        is_moving = len(outwards) == _NEIGHBOURS and np.median(steps) > 0
        return bool(is_moving and abs(outwards[0]) > max(2 * _OVER_USUAL * steps.max(), _SMALLEST_JUMP))

    finite = values[known]
    gaps = [
        known[first:end]
        for first, end in runs_of(finite == 0)
        if end - first > 1 and leaps(finite[end : end + _NEIGHBOURS]) and leaps(finite[:first][::-1][:_NEIGHBOURS])
    ]
    return np.concatenate([known[:0], *gaps])


def _zero_dips(values: Numbers, times_ns: Integers) -> Integers:
    """Return the rows at which a moving joint is briefly exactly zero, if that recurs, even irregularly.

    A gripper that is told to close and open comes back to exactly the same value, and so does not count.
    """
    known = np.flatnonzero(np.isfinite(values))
    dips = []
    for first, end in runs_of(values[known] == 0):
        if first and end < len(known) and times_ns[known[end]] - times_ns[known[first]] <= _LONGEST_SPIKE_NS:
            before, after = values[known[first - 1]], values[known[end]]
            if before != after and min(abs(before), abs(after)) > max(_SMALLEST_JUMP, 2 * abs(after - before)):
                dips.append(known[first:end])
    return np.concatenate(dips) if len(dips) >= _JOINT_SPIKES else known[:0]


def _zero_runs(stream: AlignedStream, positions: list[str]) -> dict[str, Integers]:
    """Return the rows in which every joint is exactly zero, if several jump there or back impossibly fast."""
    values = np.column_stack([stream.column(name) for name in positions])
    is_zero, rows = ~np.nan_to_num(values, nan=0).any(axis=1), list[int]()
    for first, end in runs_of(is_zero):
        for beside in (values[end : end + _NEIGHBOURS], values[max(first - _NEIGHBOURS, 0) : first][::-1]):
            if len(beside) == _NEIGHBOURS:
                with np.errstate(invalid="ignore"):
                    steps = np.nan_to_num(np.abs(np.diff(beside, axis=0))).max(axis=0)
                leaps = np.abs(beside[0]) > np.maximum(2 * _OVER_USUAL * steps, _SMALLEST_JUMP)
                rows += range(first, end) if leaps.sum() > 1 else ()
    return dict.fromkeys(positions, np.unique(rows)) if rows else {}


def _picture_spikes(stream: AlignedStream) -> dict[str, Integers]:
    """Return the frames that flip to another image. Brightness and contrast are ignored, since lights flicker."""
    side = THUMBNAIL_SIDE**2
    thumbnails = b"".join(thumbnail[:side] for thumbnail in stream.signal.series(THUMBNAIL))
    levels = np.frombuffer(thumbnails, np.uint8).reshape(-1, side)[stream.rows].astype(np.float32)
    shapes = (levels - levels.mean(axis=1, keepdims=True)) / np.maximum(levels.std(axis=1, keepdims=True), 8)
    rows = _spikes(shapes, stream.times_ns, _SMALLEST_PICTURE_SPIKE, are_angles=False)
    return {"the picture": rows} if _is_steady(stream.times_ns[rows]) else {}


def _spikes(samples: NDArray[np.floating], times_ns: Integers, min_size: float, are_angles: bool) -> Integers:
    """Return the rows that leave a smooth signal for a moment, after which it goes on from where it was.

    Of two interleaved publishers, the slower one's messages are such rows. Repeats count once, since a joint keeps its
    value on the rows of other joints.
    """

    def distances(values: NDArray[np.floating], lag: int) -> Numbers:
        return np.asarray(np.abs(values[lag:] - values[:-lag]).mean(axis=1), np.float64)

    changes = np.flatnonzero(np.append(True, distances(samples, 1) > 0)) if len(samples) else np.zeros(0, np.int64)
    if len(changes) < 3:
        return np.zeros(0, np.int64)
    steps, returns = distances(samples[changes], 1), distances(samples[changes], 2)
    sizes, lengths_ns = np.minimum(steps[:-1], steps[1:]), np.diff(times_ns[changes])[1:]
    is_single = np.diff(changes)[1:] == 1
    is_brief = lengths_ns <= np.where(is_single, _LONGEST_SPIKE_NS, _LONGEST_REPEATED_SPIKE_NS)
    is_spike = is_brief & (sizes > min_size) & (sizes > _OVER_RETURN * returns)
    for turn in (2 * np.pi, 360) if are_angles else ():  # a joint that rests where its angle wraps
        is_spike &= np.abs(sizes / turn - 1) > 0.02
    candidates = np.flatnonzero(is_spike)
    usual = np.pad(np.minimum(steps[1:], returns), _NEIGHBOURS, mode="reflect")
    around = np.median(sliding_window_view(usual, 2 * _NEIGHBOURS + 1)[candidates], axis=1)
    return np.asarray(changes[candidates[sizes[candidates] > _OVER_USUAL * around] + 1])


def _is_even(times_ns: Integers) -> bool:
    intervals_ns = np.diff(times_ns)
    return len(times_ns) < 3 or bool(np.ptp(np.quantile(intervals_ns, [0.05, 0.95])) < intervals_ns.mean() / 2)


def _is_steady(times_ns: Integers) -> bool:
    """Return whether some spikes are evenly spaced, as from a publisher's timer and unlike a knock.

    Where a constant publisher meets a signal at rest, both sides are spikes, so every second one is tried too.
    """
    for intervals in (np.diff(times_ns), np.diff(times_ns[::2])):
        if len(intervals) >= _STEADY_SPIKES:
            runs = sliding_window_view(intervals, _STEADY_SPIKES)
            if (np.ptp(runs, axis=1) < 2 * _STEADINESS * runs.mean(axis=1)).any():
                return True
    return False
