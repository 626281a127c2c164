"""What a release's sources had and its exports have not. A robot's state or actions are never lost unasked."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Omission
from egodata_assets.core.records.state import CaptureState

MOST_LISTED = 200
_KEYS = {"state": STATE, "action": ACTION}


def omissions_of(states: Sequence[CaptureState], formats: Collection[str]) -> tuple[Omission, ...]:
    """Return each thing with the number of captures that had it, the commonest first."""
    counts = Counter(pair for state in states for pair in dict.fromkeys(_omitted(state, "parquet" in formats)))
    listed = [Omission(name=name, reason=reason, captures=count) for (name, reason), count in counts.most_common()]
    if rest := listed[MOST_LISTED:]:
        most = max(each.captures for each in rest)
        listed[MOST_LISTED:] = [Omission(name=f"{len(rest):,} more", reason="see `egodata show`", captures=most)]
    return tuple(listed)


def _omitted(state: CaptureState, has_parquet: bool) -> Iterator[tuple[str, str]]:
    for stream in state.unexported:
        if not (stream.in_parquet and has_parquet):
            yield stream.name, stream.reason + "; --format parquet has it" * stream.in_parquet
    for item in state.unread:
        if item.holds != "description":
            name = re.sub(r"^/data/demo_\d+/", "/data/demo_N/", item.name)  # one row for all of an HDF5 file's demos
            yield name, f"not read: {item.reason}" if item.reason else "not read"


def predicts_actions(program: Program) -> bool:
    return any(re.search(r"(?<![a-z])actions?(?![a-z])", each.lower()) for each in program.predicts)


def why_no_action(states: Sequence[CaptureState]) -> str:
    """Say where a robot's actions may be, for a release that has none."""
    unread = dict.fromkeys(str(item) for state in states for item in state.unread if item.holds == "action")
    if unread:
        return f"its sources' actions were not read: {some_of(unread)}. Mend that in the source, and ingest it again."
    streams = sorted(
        {(each.kind != "action", each.name) for state in states for each in state.streams if each.columns},
    )
    mapping = f" The streams are {some_of((name for _, name in streams), 10)}." if streams else ""
    return (
        f"no capture has an `action`.{mapping} Name the commands with `export: {{features: {{action: {{stream: "
        "NAME}}}` in the program, or take actions out of its `predicts`."
    )


def refuse_if_state_or_actions_are_lost(states: Sequence[CaptureState], program: Program) -> None:
    """A program decides to go without them by mapping that feature itself, or with `source_features: false`."""
    profile = program.export
    for kind, key in _KEYS.items() if profile.source_features else ():
        lost = {state.id: names for state in states if key not in profile.features and (names := _lost(state, kind))}
        if lost:
            what = some_of(dict.fromkeys(name for own in lost.values() for name in own))
            raise EgodataError(
                f"The release is refused. It would lose the {kind} of {some_of(lost)}: {what}. Map `{key}` "
                f"under `export.features` in the program `{program.name}`, or give it `export.source_features: false` "
                "to export only what it maps."
            )


def _lost(state: CaptureState, kind: str) -> list[str]:
    """A source may hold one action in several forms, so a stream is lost only if none of its kind is exported."""
    left = [stream.name for stream in state.unexported if stream.holds == kind]
    features = state.layout.features if state.layout else {}
    # A leader arm's joints are a state by their type, and the action by the program.
    otherwise = {*left, *(feature.stream for key, feature in features.items() if key == ACTION != _KEYS[kind])}
    has_another = _KEYS[kind] in features or any(
        each.kind == kind and each.samples and each.name not in otherwise for each in state.streams
    )
    return [*(() if has_another else left), *(str(item) for item in state.unread if item.holds == kind)]
