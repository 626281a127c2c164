"""Samples a feature on the export grid: by the latest sample, a low-pass filter, or interpolation."""

import re
from dataclasses import dataclass, replace

import numpy as np

from egodata_assets.capture.streams.poses import looks_like_a_rotation, rotations_in
from egodata_assets.capture.streams.take import ACTION, Signal
from egodata_assets.capture.streams.timing import ROUNDING_NS
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.features import Values, values_of
from egodata_assets.capture.timeline.resample import latest_at_or_before
from egodata_assets.capture.timeline.steps import Schedule
from egodata_assets.core.arrays import Flags, Integers
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.geometry.rotations import Numbers, from_matrices, slerp, to_matrices
from egodata_assets.core.programs.export import FEEDBACK_KEYS, FeatureMap
from egodata_assets.core.records.geometry import RotationFields
from egodata_assets.core.records.time import NS_PER_S, to_ns
from egodata_assets.core.records.timeline import Sampling
from egodata_assets.sources.readers.game_session import ACTIONS
from egodata_assets.sources.readers.rows import column_name

FORCE_KINDS = ("force", "torque", "wrench")
NOISY_KINDS = ("imu", "gyro", "accelerometer", *FORCE_KINDS)  # a live one never holds one value
HOUSEKEEPING = re.compile("orientation|temp|status|flag|valid|contact")
_FLAGS = re.compile("status|flag|valid|contact")
_FAST = 1.9  # samples a step


@dataclass(frozen=True)
class Sampled:
    """A feature's values on the export grid, and the samples that they came from."""

    values: Values  # with a row for each step, NaN where there is none
    positions: Integers  # of the latest sample that each step used
    valid: Flags
    used_later: Flags
    sampling: Sampling = "latest"
    delay_s: float = 0
    ticks: Numbers | None = None  # for each step, the values on each of its ticks


def sample(schedule: Schedule, stream: AlignedStream, mapping: FeatureMap, key: str, ticks: Integers | None) -> Sampled:
    """Sample one feature at every step. `ticks` gives further positions for each step, to be taken unfiltered."""
    picks, sampling = schedule.picks(stream), _sampling_of(schedule, stream, mapping, key)
    positions = picks.positions[:, None] if ticks is None else np.column_stack([picks.positions, ticks])
    is_summed_up = sampling == "latest" and key in FEEDBACK_KEYS and may_skip_feedback(schedule.timeline)
    takes_picks = sampling == "latest" and not is_summed_up
    wanted = positions if takes_picks else np.arange(len(stream.rows))
    rows, inverse = np.unique(stream.rows[wanted.clip(0)], return_inverse=True)
    values = values_of(stream.signal, mapping, key, schedule.timeline.take.program.game, rows)
    numbers = values.numbers[inverse.reshape(wanted.shape)]
    picked = np.where((positions >= 0)[..., None], numbers if takes_picks else numbers[positions], np.nan)
    if is_summed_up:
        _keep_skipped_feedback(picked[: schedule.timeline.whole_steps(schedule.grid).stop, 0], picks.positions, numbers)
    latest = Sampled(
        replace(values, numbers=picked[:, 0]),
        picks.positions,
        picks.valid,
        np.zeros(len(picked), bool),
        ticks=None if ticks is None else picked[:, 1:],
    )
    if sampling == "latest":
        return latest
    rotations = rotations_among(stream.signal, mapping, values.names)
    rotation_fields = {name for rotation in rotations for name in rotation.fields}
    undeclared = [name for name in values.names if name not in rotation_fields and looks_like_a_rotation(name)]
    if sampling == "interpolate" and undeclared:
        raise BadDataError(f"`{key}` cannot be interpolated. {undeclared_rotation(stream.signal, undeclared)}")
    # Averaging would make a flag fractional and a rotation invalid.
    unblended = {
        *rotation_fields,
        *undeclared,
        *filter(_FLAGS.search, values.names),
        *(values.names[-1:] if values.commands else ()),
    }
    blendable = np.array([name not in unblended for name in values.names])
    if sampling == "interpolate":
        return _interpolated(schedule, stream, latest, numbers, blendable, rotations, to_ns(mapping.max_span_s))
    return _filtered(schedule, stream, replace(latest, sampling=sampling), numbers, blendable)


def may_skip_feedback(timeline: Timeline) -> bool:
    """Return whether a take has rewards or ends that a set rate, or the removal of a lag, may leave without a step."""
    take = timeline.take
    is_resampled = take.program.export.fps or any(timeline.margins_ns)
    return bool(is_resampled and take.features.keys() & FEEDBACK_KEYS)


def _keep_skipped_feedback(picked: Numbers, positions: Integers, numbers: Numbers) -> None:
    """Give each step the least usual value from its own row up to the next step's, so that no reward or end is lost."""
    known = np.flatnonzero(np.isfinite(numbers).all(axis=1))
    if not known.size:
        return
    oddness = np.nan_to_num(np.abs(numbers - np.median(numbers[known], axis=0)).sum(axis=1), nan=-1)
    firsts = positions[: len(picked)]
    ends = np.append(firsts[1:], len(numbers))
    for step in np.flatnonzero((firsts >= 0) & (ends - firsts > 1)):
        picked[step] = numbers[firsts[step] + oddness[firsts[step] : ends[step]].argmax()]


def rotations_among(signal: Signal, mapping: FeatureMap, names: tuple[str, ...]) -> list[RotationFields]:
    """Return the rotations among a feature's fields: the one that the program declares, and the stream's own."""
    if not mapping.rotation:
        return rotations_in(signal, names)
    fields = tuple(name if name in names else column_name(name) for name in mapping.rotation.fields)
    if absent := [name for name in fields if name not in names]:
        raise BadDataError(f"The program's `rotation` has {some_of(absent)}, which the feature's fields lack.")
    others = (rotation for rotation in rotations_in(signal, names) if not set(rotation.fields) & set(fields))
    return [mapping.rotation.model_copy(update={"fields": fields}), *others]


def undeclared_rotation(signal: Signal, names: list[str]) -> str:
    """Return the message that asks for a rotation's fields and convention to be declared."""
    what = f"how {some_of(names, 4)} of {signal.name} are written" if names else f"which fields of {signal.name} turn"
    return f"Nothing declares {what}: give the stream or the feature a `rotation`, with its `fields` and `convention`."


def _sampling_of(schedule: Schedule, stream: AlignedStream, mapping: FeatureMap, key: str) -> Sampling:
    signal = stream.signal
    if key == ACTION or signal.kind in (ACTION, ACTIONS):
        if mapping.sampling not in (None, "latest"):
            raise BadDataError(f"`{key}` holds commands, which are never filtered or interpolated. Remove `sampling`.")
        return "latest"
    is_fast = 0 < stream.timing.period_ns * _FAST <= NS_PER_S / schedule.grid.rate_hz
    return mapping.sampling or ("low_pass" if is_fast and signal.kind in (*NOISY_KINDS, "tactile") else "latest")


def _filtered(
    schedule: Schedule, stream: AlignedStream, latest: Sampled, numbers: Numbers, blendable: Flags
) -> Sampled:
    """Low-pass with a triangular window two steps wide, which cancels multiples of the grid rate.

    The causal filter ends at the step's latest sample, and so is one step late.
    """
    step_ns, times_ns = float(NS_PER_S / schedule.grid.rate_hz), stream.times_ns
    is_centred = latest.sampling == "centred_low_pass"
    centres_ns = schedule.moments_ns if is_centred else times_ns[latest.positions] - round(step_ns)
    firsts = np.searchsorted(times_ns, centres_ns - round(step_ns))
    lasts = np.searchsorted(times_ns, centres_ns + round(step_ns)) - 1 if is_centred else latest.positions
    lasts = np.where(latest.positions >= 0, np.maximum(lasts, latest.positions), -1)
    totals, weights = np.zeros((2, len(lasts), int(blendable.sum())))
    channels = numbers[:, blendable]
    for back in range(int((lasts - firsts).max(initial=0)) + 1):
        steps = np.flatnonzero(lasts - back >= firsts)
        positions = lasts[steps] - back
        shares = (1 - np.abs(times_ns[positions] - centres_ns[steps]) / step_ns).clip(1e-9)[:, None]
        totals[steps] += shares * np.nan_to_num(channels[positions])
        weights[steps] += shares * np.isfinite(channels[positions])
    smooth, unfiltered = latest.values.numbers.copy(), latest.values.numbers[:, blendable]
    smooth[:, blendable] = np.where(np.isfinite(unfiltered) & (weights > 0), totals / weights.clip(1e-300), unfiltered)
    return replace(
        latest,
        values=replace(latest.values, numbers=smooth),
        positions=lasts,
        used_later=lasts > latest.positions,
        delay_s=0 if is_centred else round(step_ns / NS_PER_S, 6),
    )


def _interpolated(
    schedule: Schedule,
    stream: AlignedStream,
    latest: Sampled,
    numbers: Numbers,
    blendable: Flags,
    rotations: list[RotationFields],
    max_span_ns: int,
) -> Sampled:
    """Interpolate between the samples around each step if both are finite and close. Otherwise keep the latest."""
    times_ns, moments_ns = stream.times_ns, schedule.moments_ns
    before = latest_at_or_before(moments_ns, times_ns, stream.resolution_ns)
    is_exact = moments_ns - times_ns[before] <= stream.resolution_ns // 2 + ROUNDING_NS
    after = np.minimum(before + ~is_exact, len(times_ns) - 1)
    spans_ns = times_ns[after] - times_ns[before]
    shares = np.where(is_exact, 0, (moments_ns - times_ns[before]) / np.maximum(spans_ns, 1))
    blend = np.where(blendable, numbers[before] + shares[:, None] * (numbers[after] - numbers[before]), numbers[before])
    for rotation in rotations:
        columns = [latest.values.names.index(name) for name in rotation.fields]
        ends = (to_matrices(numbers[side][:, columns], rotation.convention, rotation.unit) for side in (before, after))
        turned = from_matrices(slerp(next(ends), next(ends), shares), rotation.convention)
        if rotation.convention.startswith("quaternion"):  # keep the source's sign of the quaternion
            turned *= np.where((turned * blend[:, columns]).sum(axis=1, keepdims=True) < 0, -1, 1)
        blend[:, columns] = np.degrees(turned) if rotation.unit == "deg" and len(columns) == 3 else turned
    is_between = (before >= 0) & (is_exact | (after > before)) & np.isfinite(blend).all(axis=1)
    is_between &= spans_ns <= max_span_ns + stream.resolution_ns + ROUNDING_NS
    return Sampled(
        replace(latest.values, numbers=np.where(is_between[:, None], blend, latest.values.numbers)),
        np.where(is_between, after, latest.positions),
        is_between | latest.valid,
        is_between & (after > latest.positions),
        "interpolate",
    )
