"""The gate that compares a game session with its replay. Until they match, it is a log, not deterministic."""

import json
from collections.abc import Collection, Iterable, Iterator

from egodata_assets.capture.streams.take import Signal
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.manifest import Architecture, Manifest
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.sources.readers.game_session import BRANCHES, FRAME_DIGEST, REPLAY

GATES = Gates[AlignedTake](Family.SEMANTIC)


type Log = dict[int, list[str]]  # the distinct rows of each tick, as they were written


@GATES.gate(
    Disposition.QUARANTINE,
    "Play it again from only its seed and logged actions, and list that run's state as `replay` in session.json.",
)
def replay(aligned: AlignedTake) -> Iterator[Finding]:
    """A counterfactual pair or an `instrumented_replay` equals its `replay` log on every tick.

    Any other session that differs from its replay is unverified, as is a replay that is absent or partial.
    """
    take = aligned.timeline.take
    claim, source = _claim(take.manifest), take.manifest.streams.get(REPLAY)
    if not take.manifest.engine or not (claim or source):
        return
    state, rerun = (
        signal if (signal := take.signals.get(name)) and signal.tick_hz and signal.stream.samples else None
        for name in ("state", REPLAY)
    )
    if not source:
        why = f"It is {claim}, and lists no JSONL file as `replay`."
    elif not rerun:
        why = f"{source.path} has no rows that can be read."
    elif not state:
        why = f"There is no `state` log to compare {source.path} with."
    elif source.path == take.manifest.streams["state"].path:
        why = f"{source.path} is the session's own state log, not a second run's."
    else:
        yield _compared(aligned, state, rerun, claim)
        return
    yield Finding(None, f"This session is a log, not replayed. {why}", "log")


def _claim(manifest: Manifest) -> str | None:
    """Return what the session claims to be, if that requires it to replay exactly."""
    if (provenance := manifest.provenance) and provenance.counterfactual:
        return "a counterfactual"
    if provenance and provenance.settings.get(BRANCHES):
        return "the original of a counterfactual"
    return "an `instrumented_replay`" if manifest.architecture is Architecture.INSTRUMENTED_REPLAY else None


def _compared(aligned: AlignedTake, state: Signal, rerun: Signal, claim: str | None) -> Finding:
    original, replayed = _log(state), _log(rerun)
    game, path = aligned.measured.program.game, rerun.file.path
    original_fields, replayed_fields = (_fields(log.values()) - {game.tick} for log in (original, replayed))
    fields, ticks = sorted(original_fields & replayed_fields), sorted(original.keys() & replayed.keys())

    def finding(passed: bool | None, message: str) -> Finding:
        observed, evidence = "deterministic" if passed else "log", (*rerun.evidence, *state.evidence)
        return Finding(passed, message, observed, "deterministic", REPLAY, counted(len(ticks), "tick"), evidence)

    if not ticks:
        spans = f"{min(replayed)} to {max(replayed)}, and the state's {min(original)} to {max(original)}"
        return finding(None, f"This session is a log. {path} shares no tick with it: its ticks are {spans}.")
    if not fields:
        names = some_of(sorted(original_fields)) or "none"
        return finding(None, f"This session is a log. {path} has none of the fields of its state: {names}.")
    for tick in ticks:
        if difference := _difference(original[tick], replayed[tick], fields):
            message = f"This session is a log. {path} first differs from it on tick {tick}: {difference}."
            return finding(False, f"{message} It is {claim}, which must replay.") if claim else finding(None, message)
    camera = aligned.timeline.camera
    frame_ticks = camera.ticks.tolist() if camera and camera.ticks is not None else []
    session_ticks = {*original, *frame_ticks}
    if absent := session_ticks.difference(ticks):
        lacking = path if min(absent) in original else state.file.path
        return finding(
            None,
            f"This session is a log. {path} equals it on {len(ticks):,} of its {len(session_ticks):,} ticks, and the "
            f"rest cannot be compared: {lacking} has no row for tick {min(absent)}.",
        )
    scope = f"{path} equals it on all {counted(len(ticks), 'tick')}, in {', '.join(fields)}."
    if left_out := sorted(original_fields ^ replayed_fields):
        scope += f" Only one of the two has {some_of(left_out)}, so that was not compared."
    if FRAME_DIGEST not in fields:
        scope += f" Its pictures were not compared: that needs a `{FRAME_DIGEST}` in both logs."
    elif bare := sum(FRAME_DIGEST not in _fields([original[tick]]) for tick in frame_ticks):
        scope += f" {bare:,} of its pictures were not compared, as they have no `{FRAME_DIGEST}`."
    return finding(True, f"This session is deterministic: {scope}")


def _log(signal: Signal) -> Log:
    rows: Log = {}
    for tick, text in zip(signal.series("tick"), signal.series("row"), strict=True):
        if text not in rows.setdefault(tick, []):
            rows[tick].append(text)
    return rows


def _fields(ticks: Iterable[list[str]]) -> set[str]:
    """Return the fields that are not null throughout."""
    return {name for rows in ticks for text in rows for name, value in json.loads(text).items() if value is not None}


def _difference(original: list[str], replayed: list[str], fields: Collection[str]) -> str | None:
    """Describe the first difference on a tick, or return None. Row order is ignored, and values must be exact."""
    ours, theirs = (sorted({_values(text, fields) for text in rows}) for rows in (original, replayed))
    if len(ours) != len(theirs):
        return f"it has {counted(len(theirs), 'row')} there, and the state has {len(ours)}"
    for row, other in zip(ours, theirs, strict=True):
        for name, was, now in zip(fields, row, other, strict=True):
            if was != now:
                return f"`{name}` was {_short(was)}, and is {_short(now)} in the replay"
    return None


def _values(text: str, fields: Collection[str]) -> tuple[str, ...]:
    """Return a row's values as JSON text, in which NaN equals itself and `true` is not 1."""
    row = json.loads(text, parse_float=_number)
    return tuple(json.dumps(row.get(name), sort_keys=True) for name in fields)


def _number(text: str) -> float:
    """Parse a float, so that 1.0 compares equal to 1."""
    return int(value) if (value := float(text)).is_integer() else value


def _short(text: str) -> str:
    return text if len(text) <= 70 else f"{text[:69]}…"
