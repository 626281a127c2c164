"""Measures how long a robot's joints take to follow a command. The latency is reported and never removed."""

import numpy as np

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline.clocks import AlignedStream, Timeline
from egodata_assets.capture.timeline.features import columns_for
from egodata_assets.capture.timeline.sync.comparison import Comparer, Comparison, Purpose
from egodata_assets.capture.timeline.sync.signals import is_later
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.sync import ClockFit
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sync.matching import Matcher, Method
from egodata_assets.sync.traces import Numbers, Trace

METHOD = Method("commands against measured joints", 0.02, 0.3, 0.5, 0.6, reach_s=3, enough_evidence=6)
_LAGS_S = np.arange(-3, 3.1, 0.5)
_MAX_JOINTS, _MIN_SAMPLES, _MIN_CORRELATION = 4, 20, 0.3


def measure_latency(comparer: Comparer, timeline: Timeline) -> list[Comparison]:
    """Compare the action with the measured state. Return nothing if the take lacks either, or is a game."""
    mappings = [timeline.take.features.get(key) for key in (STATE, ACTION)]
    state, action = (mapping and timeline.streams.get(mapping.stream) for mapping in mappings)
    if not (state and action and mappings[0] and mappings[1]) or state.ticks is not None or action.ticks is not None:
        return []
    try:
        measured = columns_for(state.signal, mappings[0], STATE)
        commanded = columns_for(action.signal, mappings[1], ACTION)
    except BadDataError:  # reported by the `exportable` gate
        return []
    meaning = mappings[1].meaning if mappings[1].meaning.kind else action.signal.stream.meaning
    are_speeds = bool(meaning and meaning.kind == "joint_velocity")
    same_name = [(name, name) for name in commanded if name in measured and state is not action]
    pairs = same_name or (list(zip(measured, commanded, strict=True)) if len(measured) == len(commanded) else [])
    pairs = [pair for pair in pairs if "gripper" not in "".join(pair)] or pairs  # a gripper is slower than its arm
    unknown = ClockFit(method=METHOD.name, why_not="no moving joint correlates with a command")
    comparison = Comparison(Purpose.LATENCY, action.signal.name, state.signal.name, unknown)
    for lags_s in (np.zeros(1), _LAGS_S):  # try no lag first: a match at some lag may be chance
        if not comparison.is_known and (traces := _traces(state, action, pairs, are_speeds, lags_s)):
            comparison = comparer.compare(Purpose.LATENCY, (state.signal, action.signal), Matcher(*traces, METHOD))
    return [comparison]


def _traces(
    state: AlignedStream, action: AlignedStream, pairs: list[tuple[str, str]], are_speeds: bool, lags_s: Numbers
) -> tuple[Trace, Trace] | None:
    """Return the measured and commanded motion of the joints that follow their commands most closely."""
    (state_rows, state_s), (action_rows, action_s) = (
        (stream.rows[later], stream.times_ns[later] / NS_PER_S)
        for stream in (state, action)
        for later in [is_later(stream.times_ns / NS_PER_S)]
    )
    if min(len(state_rows), len(action_rows)) < _MIN_SAMPLES:
        return None
    joints = []
    for measured, commanded in pairs:
        position, command = state.signal.column(measured)[state_rows], action.signal.column(commanded)[action_rows]
        if not all((np.abs(values) < 1e12).mean() > 0.9 for values in (position, command)):
            continue
        position, command = (np.where(np.abs(values) < 1e12, values, np.nan) for values in (position, command))
        comparable = np.gradient(position, state_s) if are_speeds else position
        correlation = max(_correlation(comparable, np.interp(state_s + lag_s, action_s, command)) for lag_s in lags_s)
        if correlation > _MIN_CORRELATION:
            amounts = command[:-1] * np.diff(action_s) if are_speeds else np.diff(command)
            joints.append((correlation, np.diff(position), amounts))
    best = sorted(joints, key=lambda joint: -joint[0])[:_MAX_JOINTS]
    if not best:
        return None
    moved, asked = (np.column_stack([joint[n] / (np.nanstd(joint[n]) or 1) for joint in best]) for n in (1, 2))
    return Trace.of_amounts(state_s, moved), Trace.of_amounts(action_s, asked)


def _correlation(first: Numbers, second: Numbers) -> float:
    both = np.isfinite(first + second)
    first, second = first[both], second[both]
    if not len(first) or (first == first[0]).all() or (second == second[0]).all():
        return 0
    first, second = first - first.sum() / len(first), second - second.sum() / len(second)
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
