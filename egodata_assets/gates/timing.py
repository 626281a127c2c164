"""Gates on time: gaps on the master clock, and how the streams fit together."""

import math
from collections.abc import Iterator

import numpy as np

from egodata_assets.capture.streams.take import ACTION
from egodata_assets.capture.streams.timing import ticks_to_ns
from egodata_assets.capture.timeline.clocks import ASSUMED, steady_rate_hz
from egodata_assets.capture.timeline.steps import Schedule, export_grid, is_too_sparse
from egodata_assets.capture.timeline.sync.comparison import Purpose
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.time import NS_PER_S, Interval, to_s
from egodata_assets.gates.findings import CUT_AROUND
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sources.readers.game_session import ACTIONS, SPARSE_LOGS

GATES = Gates["AlignedTake"](Family.SYNC)


@GATES.gate(Disposition.REPEAT, f"If such a gap is harmless, raise `gap_s`. If not, record again, or {CUT_AROUND}")
def longest_gap(aligned: AlignedTake) -> Iterator[Finding]:
    """No stream that the program uses has a gap longer than `gap_s` during the take, unless it is optional."""
    camera = aligned.timeline.lead
    for signal, _ in aligned.measured.requests():
        stream = aligned.timeline.streams.get(signal.name)
        if not camera or not stream or signal.name in (ACTIONS, *SPARSE_LOGS):
            continue
        start_ns, end_ns = aligned.timeline.margins_ns
        first = camera.times_ns[0] + start_ns
        last = max(camera.times_ns[-1] - end_ns, first)
        times = np.unique(np.concatenate([[first, last], np.clip(stream.times_ns, first, last)]))
        intervals, period = np.diff(times), stream.timing.period_ns
        if not len(intervals):
            continue
        limit = stream.timing.gap_limit_ns(aligned.measured.program.thresholds.gap_s)
        gaps = np.flatnonzero(intervals > limit + stream.resolution_ns)
        stretches = tuple(Interval(start_ns=int(times[n]) + max(period, 1), end_ns=int(times[n + 1])) for n in gaps)
        longest_s, at_s = to_s(int(intervals.max())), to_s(int(times[intervals.argmax()]))
        message = (
            f"{signal.file.path}: {signal.name} has a gap of {longest_s:.2f} s at {at_s:.2f} s; "
            f"the limit is {to_s(limit):g} s."
            if stretches
            else f"The longest interval in {signal.name} is {longest_s * 1000:.1f} ms."
        )
        if stretches and aligned.timeline.take.is_optional(signal):
            message, stretches = f"{message} It is optional, and is masked there.", ()
        population = counted(len(stream.rows), "sample")
        yield Finding(
            not stretches,
            message,
            round(longest_s, 6),
            to_s(limit),
            signal.name,
            population,
            signal.evidence,
            stretches,
        )


@GATES.gate(
    Disposition.QUARANTINE,
    "Check that the files belong to the same take, and check the stream's `clock` and `time.unit`.",
)
def streams_overlap(aligned: AlignedTake) -> Iterator[Finding]:
    """A file that is stated to share the main camera's clock overlaps that camera in time."""
    camera = aligned.timeline.lead
    for name, stream in aligned.timeline.recorded.items():
        if camera and stream.signal.file is not camera.signal.file and name not in SPARSE_LOGS:
            apart_ns = max(int(stream.times_ns[0]) - camera.end_ns, int(camera.times_ns[0]) - stream.end_ns, 0)
            message = (
                f"is {to_s(apart_ns):,.3f} s away from the camera, on the clock that they share"
                if apart_ns
                else "overlaps the camera"
            )
            yield Finding(not apart_ns, f"{stream.signal.file.path} {message}.", round(to_s(apart_ns), 3), 0, name)


@GATES.gate(
    Disposition.QUARANTINE, "Write the table again with one row for each frame, and ingest it with `--id {id}`."
)
def tick_lookup(aligned: AlignedTake) -> Iterator[Finding]:
    """A game's look-up table gives every frame a tick, in order. Without a table, alignment is unverified."""
    timeline, lookup, camera = aligned.timeline, aligned.timeline.take.lookup, aligned.timeline.take.camera
    if lookup and camera:
        message = timeline.lookup_fault or f"{lookup.file.path} gives every frame its tick."
        yield Finding(
            not timeline.lookup_fault,
            message,
            lookup.stream.samples,
            camera.stream.samples,
            camera.name,
            evidence=lookup.evidence,
        )
    elif timeline.lookup_fault:
        yield Finding(False, timeline.lookup_fault)
    elif timeline.camera and timeline.camera.method == ASSUMED:
        yield Finding(
            None, "There is no `pts_to_tick` table, so the first frame is assumed to be on the first action's tick."
        )


@GATES.gate(
    Disposition.QUARANTINE,
    "Check `tick_hz` and `fps`, and that the video and the action log are complete. Then ingest it again with "
    "`--id {id}`.",
)
def video_length(aligned: AlignedTake) -> Iterator[Finding]:
    """A game's video covers its ticks, to within `video_length_frames`, at the `fps` that it declares."""
    if not (game := aligned.game()) or not (rate_hz := steady_rate_hz(aligned.timeline.take, game[0].signal)):
        return
    camera, actions, tick_hz = game
    frame_ns, limit = NS_PER_S / rate_hz, aligned.measured.program.thresholds.video_length_frames
    path, engine = camera.signal.file.path, aligned.timeline.take.manifest.engine
    times_ns, tick_ns = camera.sampled_ns, math.ceil(NS_PER_S / tick_hz)
    if engine and engine.fps and engine.fps != rate_hz:
        message = f"{path} runs at {float(rate_hz):g} fps, and the session says {float(engine.fps):g}."
        yield Finding(False, message, float(rate_hz), float(engine.fps), camera.signal.name)
        return
    # Too many frames for their ticks run ahead of them. Too few leave most slots empty.
    ahead_ns = int((camera.times_ns - times_ns).max()) - tick_ns
    if ahead_ns > max(limit, 1) * frame_ns or (len(times_ns) > 10 and camera.timing.period_ns > 1.5 * frame_ns):
        by_ticks_hz = (len(times_ns) - 1) * NS_PER_S / max(int(times_ns[-1] - times_ns[0]), tick_ns)
        message = f"By its ticks {path} has {by_ticks_hz:.1f} frames a second, and by its own clock {float(rate_hz):g}."
        yield Finding(False, message, round(by_ticks_hz, 3), float(rate_hz), camera.signal.name)
        return
    video = Interval(start_ns=int(times_ns[0]), end_ns=int(times_ns[-1]) + max(math.ceil(frame_ns), tick_ns))
    ticks = Interval(start_ns=int(actions.times_ns[0]), end_ns=int(actions.times_ns[-1]) + tick_ns)
    # Actions that stop before a video with known ticks are reported by `action_on_every_tick`.
    apart_ns = max(video.start_ns - ticks.start_ns, ticks.end_ns - video.end_ns, 0)
    if camera.first_ns is not None:  # a capture card starts and stops by itself
        yield Finding(
            True, f"With its delay removed, {path} covers {video} of the actions' {ticks}.", stream=camera.signal.name
        )
        return
    if camera.method == ASSUMED:
        apart_ns = max(abs(ticks.end_ns - camera.end_ns) - camera.resolution_ns, 0)
    frames = round(float(apart_ns / frame_ns), 2)
    message = f"{path} covers {video}, and the actions cover {ticks}: {frames:g} frames apart."
    yield Finding(frames <= limit, message, frames, limit, camera.signal.name, evidence=camera.signal.evidence)


@GATES.gate(Disposition.REPEAT, f"Missing actions are never filled in. Record the session again, or {CUT_AROUND}")
def action_on_every_tick(aligned: AlignedTake) -> Iterator[Finding]:
    """Every tick from a game's first frame to its last has an action, except up to `missing_action_ticks`."""
    if not (game := aligned.game()) or (zero := aligned.timeline.first_tick) is None:
        return
    camera, actions, tick_hz = game
    assert actions.ticks is not None
    if camera.ticks is not None:
        first, last = int(camera.ticks[0]), int(camera.ticks[-1])
    else:  # `video_length` judges the end
        first = zero
        last = min(zero + math.floor(int(camera.times_ns[-1]) * tick_hz / NS_PER_S), int(actions.ticks[-1]))
    # Actions that are all stamped late leave the first ticks empty. `action_lag` reports that.
    for comparison in (comparison for comparison in aligned.timeline.compared(Purpose.ACTIONS) if comparison.is_known):
        lag = round((comparison.fit.windows[0].best_offset_s - comparison.expected_s) * tick_hz)
        if abs(lag) > aligned.measured.program.thresholds.action_lag_ticks:
            first, last = first + max(lag, 0), last + min(lag, 0)
    inside = actions.ticks[(actions.ticks >= first) & (actions.ticks <= last)]
    bounds = np.unique(np.concatenate([[first - 1, last + 1], inside]))
    holes = np.flatnonzero(np.diff(bounds) > 1)
    starts, ends = bounds[holes] + 1, bounds[holes + 1]
    missing, limit = int((ends - starts).sum()), aligned.measured.program.thresholds.missing_action_ticks
    stretches = tuple(
        Interval(start_ns=int(start), end_ns=max(int(end), int(start) + 1))
        for start, end in zip(ticks_to_ns(starts - zero, tick_hz), ticks_to_ns(ends - zero, tick_hz), strict=True)
    )
    where = some_of(
        f"{start}" if end - start == 1 else f"{start} to {end - 1}" for start, end in zip(starts, ends, strict=True)
    )
    message = f"no action on {counted(missing, 'tick')}: {where}." if missing else "every tick has an action."
    path, population = actions.signal.file.path, counted(last - first + 1, "tick")
    yield Finding(
        missing <= limit, f"{path}: {message}", missing, limit, ACTIONS, population, actions.signal.evidence, stretches
    )


@GATES.gate(Disposition.REPAIR)
def actions_on_the_grid(aligned: AlignedTake) -> Iterator[Finding]:
    """Every action is in an exported step. If a game has several ticks a frame, `ticks.action` holds them all."""
    action = aligned.view.result.features.get(ACTION) if aligned.view else None
    if aligned.view and action:
        actions, grid = aligned.timeline.streams[action.stream], aligned.view.result.grid
        is_ticked = actions.signal.name == ACTIONS and actions.ticks is not None
        schedule = Schedule(aligned.timeline, grid)
        carried = schedule.action_ticks(actions) if is_ticked else schedule.picks(actions).positions
        lost = actions.timing.instants - len(np.unique(carried[carried >= 0]))
        where = "the release's `actions` table" if is_ticked else "the native table"
        message = (
            f"{counted(lost, 'action')} fell between steps, and can be found only in {where}."
            if lost
            else "Every action is in a step."
        )
        yield Finding(not lost, message, lost, 0, action.stream)


@GATES.gate(Disposition.UNVERIFIED, "Declare `unit` and `meaning` under the program's `export.features.action`.")
def action_declared(aligned: AlignedTake) -> Iterator[Finding]:
    """The source or the program says what the action is: its kind, units and reference, and a pose's rotation."""
    action = aligned.view.result.features.get(ACTION) if aligned.view else None
    if action and (meaning := action.meaning):
        needed: dict[str, object] = {"kind": meaning.kind}
        if meaning.kind not in ("button", "axis"):
            needed |= {
                "units": len(action.units) == len(action.names),
                "reference": meaning.reference,
                "gripper direction": meaning.gripper,
            }
        needed |= {"rotation convention": meaning.rotation} if (meaning.kind or "").startswith("end_effector") else {}
        absent = [name for name, value in needed.items() if not value]
        message = (
            f"Nothing declares the action's {', '.join(absent)}." if absent else f"The action is `{meaning.kind}`."
        )
        yield Finding(None if absent else True, message, meaning.model_dump(exclude_none=True), stream=action.stream)


@GATES.gate(
    Disposition.QUARANTINE,
    "Correct the source and ingest it with `--id {id}`, or correct the program and run `egodata run`.",
)
def exportable(aligned: AlignedTake) -> Iterator[Finding]:
    """Every exported camera is on the master clock, and every feature can be built. Unused action fields are listed."""
    timeline, take = aligned.timeline, aligned.timeline.take
    grid = export_grid(timeline)
    if aligned.view:
        view = aligned.view.result
        features = "".join(f"; `{key}` is {some_of(feature.names, 12)}" for key, feature in view.features.items())
        left = f" Not in `{ACTION}`: {some_of(view.unexported_fields, 30)}." if view.unexported_fields else ""
        fine = f"{counted(view.grid.steps, 'step')} at {float(view.grid.rate_hz):g} Hz{features}.{left}"
        yield Finding(
            not view.faults, " ".join(view.faults) or fine, view.grid.steps, evidence=(aligned.view.location,)
        )
    elif grid and is_too_sparse(timeline, grid):
        yield Finding(False, f"The frames are spread over {grid.steps:,} steps, nearly all of them empty.", grid.steps)
    elif take.lead and not timeline.lead and timeline.streams and not take.manifest.engine:
        yield Finding(False, f"{take.lead.name} does not share the clock of `master`, and its offset was not measured.")


def nothing_to_export(capture: str) -> Check:
    """Return the check that holds a take with no export grid, so that none is accepted without frames."""
    return exportable.check(Finding(False, "No frames could be put on the master clock."), False, capture)
