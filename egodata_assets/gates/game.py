"""Gates on the logs of a game session. A log that the engine does not write is unverified."""

import math
import operator
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from egodata_assets.capture.streams.timing import ticks_to_ns
from egodata_assets.capture.timeline.clocks import AlignedStream
from egodata_assets.capture.timeline.features import NO_COMMAND, log_rows
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.programs.game import CRITERION
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.time import HALF_MS_NS, Interval, to_ns
from egodata_assets.gates.findings import CUT_AROUND
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sources.readers.game_session import ACTIONS

GATES = Gates[AlignedTake](Family.SEMANTIC)
_FIX_RECORDER = f"Fix the recorder and record it again, or {CUT_AROUND}"
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_PROVENANCE = ("environment", "authorization", "build", "job", "version", "architecture")
_FOV_TOLERANCE = 0.02

type Faults = Iterable[tuple[int, str]]  # each with its tick


def _log(aligned: AlignedTake, name: str) -> AlignedStream | None:
    stream = aligned.timeline.streams.get(name)
    return stream if stream and stream.signal.tick_hz else None


def _unverified(aligned: AlignedTake, why: str) -> Iterator[Finding]:
    if aligned.game():
        yield Finding(None, why)


def _finding(aligned: AlignedTake, log: AlignedStream, faults: Faults, fine: str) -> Finding:
    signal, zero = log.signal, aligned.timeline.first_tick
    assert signal.tick_hz and zero is not None
    ticks, first = set(), ""
    for tick, fault in faults:
        ticks.add(tick)
        first = first or f"on tick {tick}, {fault}"
    ordered = np.array(sorted(ticks), np.int64) - zero
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1) if ticks else []
    bounds = (ticks_to_ns(np.array([run[0], run[-1] + 1]), signal.tick_hz) for run in runs)
    stretches = tuple(Interval(start_ns=int(start), end_ns=max(int(end), int(start) + 1)) for start, end in bounds)
    more = f" So on {counted(len(ticks) - 1, 'more tick')}." if len(ticks) > 1 else ""
    message = f"{signal.file.path}: {first or fine}.{more}"
    return Finding(
        not ticks, message, len(ticks), 0, signal.name, counted(len(log.rows), "row"), signal.evidence, stretches
    )


def _by_tick(log: AlignedStream, fields: Iterable[str]) -> dict[int, dict[str, Any]]:
    """Return the wanted fields at each tick. A parent such as `pose` has all its children, like `pose.x`."""

    def value(row: dict[str, Any], field: str) -> Any:
        return row[field] if field in row else {name: v for name, v in row.items() if name.startswith(f"{field}.")}

    wanted = set(fields)
    return {
        tick: {field: field_value for field in wanted if (field_value := value(row, field)) != {}}
        for tick, _, row in log_rows(log.signal)
    }


@GATES.gate(Disposition.QUARANTINE, _FIX_RECORDER)
def legal_actions(aligned: AlignedTake) -> Iterator[Finding]:
    """Every command is among `game.legal_commands`, and every control within the `ranges` requested of `actions`."""
    program, actions = aligned.measured.program, _log(aligned, ACTIONS)
    legal, ranges = program.game.legal_commands, program.streams[ACTIONS].ranges if ACTIONS in program.streams else {}
    if not actions or not (legal or ranges):
        yield from _unverified(aligned, "The program does not say which actions are legal.")
        return

    def faults() -> Faults:
        for tick, _, row in log_rows(actions.signal, program.game.command):
            if legal and (command := row.get(program.game.command, NO_COMMAND)) not in (*legal, NO_COMMAND):
                yield tick, f"the command {command!r} is not a legal one"
            for name, (low, high) in ranges.items():
                if not isinstance(value := row.get(name), int | float) or not low <= value <= high:
                    yield tick, f"`{name}` is {value!r}, and must be from {low:g} to {high:g}"

    yield _finding(aligned, actions, faults(), "every action is legal")


@GATES.gate(Disposition.UNVERIFIED, "Start recording before the first press, or take this out of the required checks.")
def presses_recorded(aligned: AlignedTake) -> Iterator[Finding]:
    """No button is down on the first tick. If one is, its press was not recorded, and none is invented."""
    if (actions := _log(aligned, ACTIONS)) and actions.ticks is not None:
        row = next(row for tick, _, row in log_rows(actions.signal) if tick == actions.ticks[0])
        pressed = [name for name, value in row.items() if value is True]
        message = (
            f"Already pressed on the first tick, with no press recorded: {some_of(pressed)}."
            if pressed
            else "No button is pressed on the first tick."
        )
        yield Finding(None if pressed else True, message, len(pressed), 0, ACTIONS)


@GATES.gate(Disposition.QUARANTINE, _FIX_RECORDER)
def effects_have_actions(aligned: AlignedTake) -> Iterator[Finding]:
    """A state field under `game.effects` changes only within `effect_ticks` of the action that causes it."""
    game, state, actions = aligned.measured.program.game, _log(aligned, "state"), _log(aligned, ACTIONS)
    if not state or not actions or not game.effects:
        yield from _unverified(aligned, "No state is recorded, or the program names no `effects`.")
        return
    causes = {
        (tick, cause)
        for tick, _, row in log_rows(actions.signal, game.command)
        for cause in game.effects.values()
        if row.get(cause) or row.get(game.command) == cause
    }
    rows = sorted(_by_tick(state, game.effects).items())

    def faults() -> Faults:
        for (since, before), (tick, after) in pairwise(rows):
            for field, cause in game.effects.items():
                window = range(max(since + 1, tick - 1000) - game.effect_ticks, tick + 1)
                if field not in after:
                    yield tick, f"there is no `{field}`"
                elif before.get(field) != after[field] and not any((earlier, cause) in causes for earlier in window):
                    yield tick, f"`{field}` changes with no `{cause}` before it"

    yield _finding(aligned, state, faults(), "every effect follows its action")


@GATES.gate(Disposition.QUARANTINE, _FIX_RECORDER)
def state_schema(aligned: AlignedTake) -> Iterator[Finding]:
    """Each field of the state keeps one type, and those under `game.state_fields` are on every row."""
    if not (state := _log(aligned, "state")):
        yield from _unverified(aligned, "The engine emits no state.")
        return

    def faults() -> Faults:
        kinds: dict[str, str] = {}
        for tick, _, row in log_rows(state.signal):
            for name in aligned.measured.program.game.state_fields:
                if not any(
                    leaf == name or leaf.startswith(f"{name}.") for leaf, value in row.items() if value is not None
                ):
                    yield tick, f"there is no `{name}`"
            for name, value in row.items():
                kind = "text" if isinstance(value, str) else "a number"
                # A list may hold anything in any place.
                if value is not None and not re.search(r"\.\d+(\.|$)", name) and kinds.setdefault(name, kind) != kind:
                    yield tick, f"`{name}` is {kind}, and was {kinds[name]}"

    yield _finding(aligned, state, faults(), "every row fits the schema")


@GATES.gate(Disposition.QUARANTINE, _FIX_RECORDER)
def object_identity(aligned: AlignedTake) -> Iterator[Finding]:
    """An object's id keeps its class through the session, and has no two different rows on one tick."""
    game, objects = aligned.measured.program.game, _log(aligned, "objects")

    def objects_in(log: AlignedStream) -> Iterator[tuple[int, object, dict[str, Any]]]:
        """Yield (tick, id, fields) for each object, whether a row holds one or a list of them."""
        for tick, _, row in log_rows(log.signal):
            for name in (name for name in row if name.rpartition(".")[2] == game.object_id):
                prefix = name.removesuffix(game.object_id)
                if prefix and game.object_id in row:  # a reference to another object, such as its target
                    continue
                yield (
                    tick,
                    str(row[name]),
                    {key.removeprefix(prefix): v for key, v in row.items() if key.startswith(prefix)},
                )

    if not objects or next(objects_in(objects), None) is None:
        yield from _unverified(aligned, f"The engine emits no objects with `{game.object_id}`.")
        return

    def faults() -> Faults:
        classes: dict[object, object] = {}
        last: dict[object, tuple[int, dict[str, Any]]] = {}
        for tick, identifier, values in objects_in(objects):
            if classes.setdefault(identifier, values.get(game.object_class)) != values.get(game.object_class):
                yield tick, f"object {identifier} is a {values.get(game.object_class)}, and was a {classes[identifier]}"
            elif identifier in last and last[identifier][0] == tick and last[identifier][1] != values and not game.view:
                yield tick, f"object {identifier} has two rows that differ"
            last[identifier] = (tick, values)

    yield _finding(aligned, objects, faults(), "every object keeps its identity")


@GATES.gate(Disposition.QUARANTINE, _FIX_RECORDER)
def camera_model(aligned: AlignedTake) -> Iterator[Finding]:
    """A perspective camera's focal length gives its field of view, across or down the picture, to within 2%."""
    game, camera, video = aligned.measured.program.game, _log(aligned, "camera"), aligned.timeline.take.camera
    rows = _by_tick(camera, (game.fov_deg, game.focal_px, "projection")) if camera else {}
    rows = {
        tick: row
        for tick, row in rows.items()
        if all(isinstance(row.get(name), int | float) for name in (game.fov_deg, game.focal_px))
    }
    if not camera or not rows or not video or not video.stream.picture:
        yield from _unverified(aligned, f"The engine emits no camera with `{game.fov_deg}` and `{game.focal_px}`.")
        return
    sides = video.stream.picture.upright_size

    def faults() -> Faults:
        for tick, row in rows.items():
            fov, focal = row[game.fov_deg], row[game.focal_px]
            implied = [math.degrees(2 * math.atan2(side / 2, focal)) for side in sides]
            if "ortho" in str(row.get("projection")).lower():
                yield tick, "the projection is orthographic, yet has a field of view and a focal length"
            elif not any(math.isclose(fov, fov_deg, rel_tol=_FOV_TOLERANCE) for fov_deg in implied):
                yield tick, f"the field of view is {fov:g}°, and a focal length of {focal:g} px gives {implied[0]:.1f}°"

    yield _finding(aligned, camera, faults(), "focal length, field of view and projection agree")


@GATES.gate(Disposition.QUARANTINE, _FIX_RECORDER)
def rows_for_each_frame(aligned: AlignedTake) -> Iterator[Finding]:
    """State and camera logs keep their rate throughout, so no pose is a frame older than usual."""
    if not (game := aligned.game()) or game[0].ticks is None:
        return
    frames = game[0].ticks
    frame_ticks = max(int(np.median(np.diff(frames))), 1) if len(frames) > 1 else 1
    for name in ("state", "camera"):
        if not (log := _log(aligned, name)) or log.ticks is None or len(log_ticks := np.unique(log.ticks)) < 3:
            yield Finding(None, f"The engine emits too few {name} rows to check.", stream=name)
            continue
        usual = int(np.quantile(np.diff(log_ticks), 0.5, method="lower"))
        latest = np.searchsorted(log_ticks, frames, side="right") - 1
        ages = frames - np.where(latest >= 0, log_ticks[latest], frames[0] - 1)
        faults = ((int(tick), "the last row is more than a frame late") for tick in frames[ages >= usual + frame_ticks])
        slower = f"has a row every {usual} ticks; steps between repeat the last, and are masked"
        yield _finding(aligned, log, faults, slower if usual > frame_ticks else "every frame has its row")


@GATES.gate(Disposition.QUARANTINE, "Record on a machine that can keep up the frame rate.")
def frame_times(aligned: AlignedTake) -> Iterator[Finding]:
    """The engine's frame time is within `max_jitter` of its target on 95% of ticks. Hitches are counted and kept."""
    program, telemetry = aligned.measured.program, _log(aligned, "telemetry")
    field = program.game.frame_time_ms
    times_ms = np.array(
        [row[field] for row in _by_tick(telemetry, [field]).values() if isinstance(row.get(field), int | float)]
        if telemetry
        else []
    )
    if not telemetry or not telemetry.signal.tick_hz or not len(times_ms := times_ms[np.isfinite(times_ms)]):
        yield from _unverified(aligned, f"The engine emits no telemetry with `{field}`.")
        return
    engine = aligned.timeline.take.manifest.engine
    rate_hz = min(telemetry.signal.tick_hz, (engine and engine.fps) or telemetry.signal.tick_hz)
    lateness = np.maximum(times_ms * float(rate_hz) / 1000 - 1, 0)
    jitter, limit = round(float(np.quantile(lateness, 0.95)), 3), program.thresholds.max_jitter
    hitches = int((lateness > 1).sum())
    message = f"{telemetry.signal.file.path}: frames run up to {jitter:.0%} late, and {hitches:,} are hitches."
    yield Finding(
        jitter <= limit, message, jitter, limit, "telemetry", counted(len(times_ms), "tick"), telemetry.signal.evidence
    )


@GATES.gate(Disposition.QUARANTINE, _FIX_RECORDER)
def events_reconcile(aligned: AlignedTake) -> Iterator[Finding]:
    """Each event under `game.events` is on a tick where its state field changes, and each such change has its event."""
    game, events, state = aligned.measured.program.game, _log(aligned, "events"), _log(aligned, "state")
    if not state or not game.events or "events" not in aligned.timeline.take.signals:
        yield from _unverified(aligned, "No events or state are recorded, or the program ties no events to the state.")
        return
    happened = {(tick, row.get(game.event_type)) for tick, _, row in log_rows(events.signal)} if events else set()
    rows = _by_tick(state, game.events.values())

    def faults() -> Faults:
        for tick in sorted(tick for tick in rows if tick - 1 in rows):
            for field in dict.fromkeys(game.events.values()):
                causes = [event for event, event_field in game.events.items() if event_field == field]
                seen = [event for event in causes if (tick, event) in happened]
                if field not in rows[tick]:
                    yield tick, f"there is no `{field}`"
                elif rows[tick][field] != rows[tick - 1].get(field) and not seen:
                    yield tick, f"`{field}` changes with no `{'` or `'.join(causes)}`"
                elif rows[tick][field] == rows[tick - 1].get(field) and len(seen) == 1:  # two may cancel out
                    yield tick, f"`{seen[0]}` changes no `{field}`"

    yield _finding(aligned, state, faults(), "events and state agree")


@GATES.gate(Disposition.QUARANTINE, "Correct the outcome with `egodata amend {id}`, or the program's criteria.")
def task_success(aligned: AlignedTake) -> Iterator[Finding]:
    """A stated success or failure agrees with `game.success`, evaluated on the state at the episode's last tick."""
    manifest, state = aligned.timeline.take.manifest, _log(aligned, "state")
    criteria = [
        match.groups() for text in aligned.measured.program.game.success if (match := CRITERION.fullmatch(text))
    ]
    ends = [(to_ns(episode.end_s), episode.outcome or manifest.outcome) for episode in manifest.episodes] or [
        (2**62, manifest.outcome)
    ]
    ends = [(end_ns, outcome) for end_ns, outcome in ends if outcome in (Outcome.SUCCESS, Outcome.FAILURE)]
    if not state or state.ticks is None or not criteria or not ends:
        yield from _unverified(
            aligned, "There is no state, no criterion in the program, or no outcome to compare with."
        )
        return
    rows = _by_tick(state, (field for field, _, _ in criteria))
    last_ticks = [
        int(state.ticks[max(int(np.searchsorted(state.times_ns, end_ns - HALF_MS_NS)) - 1, 0)]) for end_ns, _ in ends
    ]

    def faults() -> Faults:
        for tick, (_, outcome) in zip(last_ticks, ends, strict=True):
            met = [_meets(rows[tick].get(field), comparison, literal) for field, comparison, literal in criteria]
            if None in met:
                yield tick, f"`{criteria[met.index(None)][0]}` is absent, or cannot be compared"
            elif all(met) != (outcome is Outcome.SUCCESS):
                yield tick, f"the episode ends in `{outcome}`, and the state says otherwise"

    yield _finding(aligned, state, faults(), "every outcome follows from the state")


def _meets(value: Any, comparison: str, literal: str) -> bool | None:
    try:
        wanted = (
            literal.strip("'\"") if isinstance(value, str) else float({"true": "1", "false": "0"}.get(literal, literal))
        )
        return None if value is None else bool(_COMPARISONS[comparison](value, wanted))
    except (ValueError, TypeError):
        return None


@GATES.gate(Disposition.UNVERIFIED, "Add them with `egodata amend {id} --set KEY=VALUE --why TEXT`.")
def provenance(aligned: AlignedTake) -> Iterator[Finding]:
    """A session names its environment, authorization, build, job, version and capture architecture."""
    if aligned.game():
        words = {
            word
            for key in aligned.timeline.take.manifest.plain()
            if key != "protocol_version"
            for word in key.split("_")
        }
        absent = [key for key in _PROVENANCE if key not in words]
        message = (
            f"The session does not name its {', '.join(absent)}." if absent else "The session's provenance is complete."
        )
        yield Finding(None if absent else True, message, len(absent), 0)
