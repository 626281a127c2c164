"""Finds the episodes that an edit is meant for, by the names that people type or by `--where`."""

from collections.abc import Mapping, Sequence

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.names import is_short_name
from egodata_assets.core.records.base import slug
from egodata_assets.core.records.state import CaptureState
from egodata_assets.pipeline import selection, staleness
from egodata_assets.pipeline.where import Matches


def choose(lake: Lake, names: Sequence[str] = (), where: Mapping[str, str] | None = None) -> Matches:
    """Return the captures and episodes that have one of the names and fit `where`. With neither, return all.

    A name that fits nothing, or more than one capture or episode, raises `EgodataError`.
    """
    if not names:
        return selection.select_episodes(lake, where or {})
    episodes, public_ids = _episodes_by_capture(lake)
    chosen: Matches = {}
    faults = []
    for written in names:
        candidates = _named(written.strip(), episodes, public_ids)
        if len(candidates) == 1:
            ((capture, episode),) = candidates
            earlier = chosen.get(capture, frozenset())
            parts = {part for part in episodes[capture] if episode and f"{part}.".startswith(f"{episode}.")}
            chosen[capture] = None if episode is None or earlier is None else earlier | parts
        elif candidates:
            listed = (f"{capture} ({episode})" if episode else capture for capture, episode in candidates)
            faults.append(f"{written!r} could be {some_of(listed, 10)}. Give more of its name.")
        else:
            like = [capture for capture in episodes if written.strip() and slug(written) in capture]
            meant = some_of(like, 10) or nearest(
                written, [*episodes, *(episode for ids in episodes.values() for episode in ids)], 0.5
            )
            hint = f"Did you mean {meant}?" if meant else "`egodata status` lists the captures."
            faults.append(f"There is no episode or capture {written!r}. {hint}")
    if faults:
        raise EgodataError(f"{some_of(faults, 20, '\n')} Nothing was changed.")
    fitting = selection.select_episodes(lake, where) if where else dict.fromkeys(chosen)
    return {
        capture: ids if (also := fitting[capture]) is None else also if ids is None else ids & also
        for capture, ids in chosen.items()
        if capture in fitting
    }


def current_states(lake: Lake, chosen: Matches) -> tuple[dict[str, CaptureState], list[str]]:
    """Return the states of the chosen captures, and the captures that wait for a run and so have none to go by."""
    pending = staleness.pending(lake)
    states = {
        capture: state
        for capture in chosen
        if capture not in pending and (state := ledger.current_state(lake, capture)[1])
    }
    return states, [capture for capture in chosen if capture not in states]


def _episodes_by_capture(lake: Lake) -> tuple[dict[str, list[str]], dict[str, str]]:
    rows = catalog.read(lake, ("id", "public_id", "episode_rows", "left_out")).rows()
    episodes: dict[str, list[str]] = {capture: [] for capture in staleness.pending(lake)}
    episodes |= {capture: [episode["id"] for episode in (*kept, *left_out)] for capture, _, kept, left_out in rows}
    return episodes, {capture: public_id for capture, public_id, *_ in rows}


def _named(
    written: str, episodes: Mapping[str, Sequence[str]], public_ids: Mapping[str, str]
) -> list[tuple[str, str | None]]:
    """Return the captures or episodes that a name may stand for. A full id hides what it is only a part of."""
    if written in episodes:
        return [(written, None)]
    # An id stands for the parts that privacy cuts left of it too.
    wholes = {capture: {*ids, *(name.partition(".cut")[0] for name in ids)} for capture, ids in episodes.items()}
    exact: list[tuple[str, str | None]] = [(capture, written) for capture, ids in wholes.items() if written in ids]
    exact += [(capture, None) for capture, public_id in public_ids.items() if public_id == written]
    if exact:
        return exact
    short: list[tuple[str, str | None]] = []
    for capture, ids in wholes.items():
        if is_short_name(written, capture):
            short.append((capture, None))
        else:
            own = ((episode, episode.removeprefix(f"{public_ids[capture]}.")) for episode in sorted(ids))
            short += [
                (capture, episode)
                for episode, name in own
                if written == name or ("." in written and is_short_name(written, capture, episode))
            ]
    prefixes = (capture for capture, public_id in public_ids.items() if public_id != capture and len(written) >= 6)
    return short or [(capture, None) for capture in prefixes if public_ids[capture].startswith(written)]
