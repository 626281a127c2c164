"""A session is deterministic only once its replay was compared with it. Until then it is a log."""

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
_ADVICE = "Play it again from its seed and logged actions alone, and list that run's state as `replay` in session.json."

type Log = dict[int, list[str]]  # the distinct rows of each tick, as they were written


@GATES.gate(Disposition.QUARANTINE, _ADVICE)
def replay(aligned: AlignedTake) -> Iterator[Finding]:
    """A counterfactual pair or an `instrumented_replay` equals its `replay` log on every tick. Any other session
    that differs from its replay is unverified, as is a replay that is absent or partial."""
    take = aligned.timeline.take
    claim, source = _claim(take.manifest), take.manifest.streams.get(REPLAY)
    if not take.manifest.engine or not (claim or source):
        return
    state, again = (
        signal if (signal := take.signals.get(name)) and signal.tick_hz and signal.stream.samples else None
        for name in ("state", REPLAY)
    )
    if not source:
        why = f"It is {claim}, and lists no JSONL file as `replay`."
    elif not again:
        why = f"{source.path} has no rows that can be read."
    elif not state:
        why = f"There is no `state` log to compare {source.path} with."
    elif source.path == take.manifest.streams["state"].path:
        why = f"{source.path} is its own state, and no second run's."
    else:
        yield _compared(aligned, state, again, claim)
        return
    yield Finding(None, f"This session is a log, not replayed. {why}", "log")


def _claim(manifest: Manifest) -> str | None:
    """What it says of itself that is true only if it replays."""
    if (provenance := manifest.provenance) and provenance.counterfactual:
        return "a counterfactual"
    if provenance and provenance.settings.get(BRANCHES):
        return "the original of a counterfactual"
    return "an `instrumented_replay`" if manifest.architecture is Architecture.INSTRUMENTED_REPLAY else None


def _compared(aligned: AlignedTake, state: Signal, again: Signal, claim: str | None) -> Finding:
    own, replayed = _log(state), _log(again)
    game, path = aligned.measured.program.game, again.file.path
    own_fields, replayed_fields = (_fields(log.values()) - {game.tick} for log in (own, replayed))
    fields, ticks = sorted(own_fields & replayed_fields), sorted(own.keys() & replayed.keys())

    def finding(passed: bool | None, message: str) -> Finding:
        observed, evidence = "deterministic" if passed else "log", (*again.evidence, *state.evidence)
        return Finding(passed, message, observed, "deterministic", REPLAY, counted(len(ticks), "tick"), evidence)

    if not ticks:
        spans = f"{min(replayed)} to {max(replayed)}, and the state's {min(own)} to {max(own)}"
        return finding(None, f"This session is a log. {path} shares no tick with it: its ticks are {spans}.")
    if not fields:
        names = some_of(sorted(own_fields)) or "none"
        return finding(None, f"This session is a log. {path} has none of the fields of its state: {names}.")
    for tick in ticks:
        if difference := _difference(own[tick], replayed[tick], fields):
            message = f"This session is a log. {path} first differs from it on tick {tick}: {difference}."
            return finding(False, f"{message} It is {claim}, which must replay.") if claim else finding(None, message)
    camera = aligned.timeline.camera
    frame_ticks = camera.ticks.tolist() if camera and camera.ticks is not None else []
    session_ticks = {*own, *frame_ticks}
    if absent := session_ticks.difference(ticks):
        lacking = path if min(absent) in own else state.file.path
        return finding(
            None,
            f"This session is a log. {path} equals it on {len(ticks):,} of its {len(session_ticks):,} ticks, and the "
            f"rest cannot be compared: {lacking} has no row for tick {min(absent)}.",
        )
    scope = f"{path} equals it on all {counted(len(ticks), 'tick')}, in {', '.join(fields)}."
    if left_out := sorted(own_fields ^ replayed_fields):
        scope += f" Only one of the two has {some_of(left_out)}, so that was not compared."
    if FRAME_DIGEST not in fields:
        scope += f" Its pictures were not compared, for want of a `{FRAME_DIGEST}` in both."
    elif bare := sum(FRAME_DIGEST not in _fields([own[tick]]) for tick in frame_ticks):
        scope += f" {bare:,} of its pictures were not compared, for want of a `{FRAME_DIGEST}`."
    return finding(True, f"This session is deterministic: {scope}")


def _log(signal: Signal) -> Log:
    rows: Log = {}
    for tick, text in zip(signal.series("tick"), signal.series("row"), strict=True):
        if text not in rows.setdefault(tick, []):
            rows[tick].append(text)
    return rows


def _fields(ticks: Iterable[list[str]]) -> set[str]:
    """One that is null throughout says nothing."""
    return {name for rows in ticks for text in rows for name, value in json.loads(text).items() if value is not None}


def _difference(own: list[str], replayed: list[str], fields: Collection[str]) -> str | None:
    """A tick's rows may come in any order. There is no tolerance: a run that is only close will drift."""
    ours, theirs = (sorted({_values(text, fields) for text in rows}) for rows in (own, replayed))
    if len(ours) != len(theirs):
        return f"it has {counted(len(theirs), 'row')} there, and the state has {len(ours)}"
    for row, other in zip(ours, theirs, strict=True):
        for name, was, now in zip(fields, row, other, strict=True):
            if was != now:
                return f"`{name}` was {_short(was)}, and is {_short(now)} in the replay"
    return None


def _values(text: str, fields: Collection[str]) -> tuple[str, ...]:
    """As text, in which NaN equals itself and `true` is not 1."""
    row = json.loads(text, parse_float=_number)
    return tuple(json.dumps(row.get(name), sort_keys=True) for name in fields)


def _number(text: str) -> float:
    """1.0 is 1."""
    return int(value) if (value := float(text)).is_integer() else value


def _short(text: str) -> str:
    return text if len(text) <= 70 else f"{text[:69]}…"
