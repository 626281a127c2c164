"""Lists source data that a release's exports leave out, and refuses to drop a robot's state or actions silently."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.records.release import Omission
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import Layout

_MAX_LISTED = 200
_MASK_NAME = re.compile(r"(?i)segmentation|(?<![a-z])(segm?|masks?|semantic|panoptic)(?![a-z])")
_KEYS = {"state": STATE, "action": ACTION}


def omissions_of(states: Sequence[CaptureState], formats: Collection[str]) -> tuple[Omission, ...]:
    """Return each omitted item with the number of captures that have it, the most common first."""
    counts = Counter(pair for state in states for pair in dict.fromkeys(_omitted_items(state, "parquet" in formats)))
    listed = [Omission(name=name, reason=reason, captures=count) for (name, reason), count in counts.most_common()]
    if rest := listed[_MAX_LISTED:]:
        most_captures = max(omission.captures for omission in rest)
        listed[_MAX_LISTED:] = [
            Omission(name=f"{len(rest):,} more", reason="see `egodata show`", captures=most_captures)
        ]
    return tuple(listed)


def _omitted_items(state: CaptureState, has_parquet: bool) -> Iterator[tuple[str, str]]:
    for stream in state.unexported:
        if not (stream.in_parquet and has_parquet):
            yield stream.name, stream.reason + "; --format parquet has it" * stream.in_parquet
    for item in state.unread:
        if item.holds != "description":
            name = re.sub(r"^/data/demo_\d+/", "/data/demo_N/", item.name)  # one row for all of an HDF5 file's demos
            hint = "; if they are ids, `export.segmentation` takes them" * ("neither in colour nor" in item.reason)
            yield name, f"not read: {item.reason}{hint}" if item.reason else "not read"


def lossy_mask_notes(layout: Layout) -> Iterator[str]:
    """Yield a note for each camera that is named like segmentation."""
    for key in filter(_MASK_NAME.search, layout.cameras):
        yield f"`{key}` is exported as video. If its pixels are ids, `export.segmentation` keeps them exact."


def predicts_actions(program: Program) -> bool:
    """Return whether the program lists actions under `predicts`."""
    return any(re.search(r"(?<![a-z])actions?(?![a-z])", prediction.lower()) for prediction in program.predicts)


def missing_action_advice(states: Sequence[CaptureState]) -> str:
    """Return advice on where the robot's actions may be, for a release that has none."""
    unread = dict.fromkeys(str(item) for state in states for item in state.unread if item.holds == "action")
    if unread:
        return f"its sources' actions were not read: {some_of(unread)}. Fix that in the source, and ingest it again."
    streams = sorted(
        {(stream.kind != "action", stream.name) for state in states for stream in state.streams if stream.columns},
    )
    mapping = f" The streams are {some_of((name for _, name in streams), 10)}." if streams else ""
    return (
        f"no capture has an `action`.{mapping} Name the commands with `export: {{features: {{action: {{stream: "
        "NAME}}}` in the program, or take actions out of its `predicts`."
    )


def refuse_if_state_or_actions_are_lost(states: Sequence[CaptureState], program: Program) -> None:
    """Raise if a source has a state or actions that the export would leave out.

    A program opts out by mapping that feature itself, or with `source_features: false`.
    """
    profile = program.export
    for kind, key in _KEYS.items() if profile.source_features else ():
        lost = {
            state.id: names for state in states if key not in profile.features and (names := _lost_streams(state, kind))
        }
        if lost:
            what = some_of(dict.fromkeys(name for names in lost.values() for name in names))
            raise EgodataError(
                f"The release is refused. It would lose the {kind} of {some_of(lost)}: {what}. Map `{key}` "
                f"under `export.features` in the program `{program.name}`, or give it `export.source_features: false` "
                "to export only what it maps."
            )


def _lost_streams(state: CaptureState, kind: str) -> list[str]:
    """Return the lost streams of this kind. A source may store one action in several forms, and one is enough."""
    left = [stream.name for stream in state.unexported if stream.holds == kind]
    features = state.layout.features if state.layout else {}
    # A leader arm's joints have the type of a state, but the program may export them as the action.
    not_counted = {*left, *(feature.stream for key, feature in features.items() if key == ACTION != _KEYS[kind])}
    has_another = _KEYS[kind] in features or any(
        stream.kind == kind and stream.samples and stream.name not in not_counted for stream in state.streams
    )
    return [*(() if has_another else left), *(str(item) for item in state.unread if item.holds == kind)]
