"""Lets an amendment address an episode that no manifest lists, such as a dataset's, as `show` numbers it."""

from collections.abc import Iterable

from pydantic import JsonValue

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.custody import Custody
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.custody import Amendment
from egodata_assets.core.records.state import DROPPED, CaptureState, Episode
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.core.records.timeline import View

_WHY = "Lists the episodes as they were, so that one can be corrected."


def listing_for(lake: Lake, before: Custody, keys: Iterable[str], by: str) -> list[Amendment]:
    """Return the amendment that lists a capture's episodes as they are, if these keys need one.

    It is no correction, so only what the person then sets counts as theirs.
    """
    written = list(keys)
    if before.manifest.episodes or "episodes" in written or not any(key.startswith("episodes.") for key in written):
        return []
    state = ledger.current_state(lake, before.id)[1]
    if not state or state.revision != before.number or "view" not in state.records:
        return []
    values: dict[str, JsonValue] = {"episodes": _listed(lake, state)}
    return [Amendment(through="ingest", revision=before.number, values=values, by=by, why=_WHY, at=now())]


def _listed(lake: Lake, state: CaptureState) -> list[JsonValue]:
    episodes = sorted((*state.episodes, *(drop.episode for drop in state.dropped)), key=lambda e: e.first_step)
    sources = {episode.bounds_from for episode in episodes}
    if "labels" in sources:
        raise BadDataError("its episodes come from labels. Correct those in `egodata review`, or import them again.")
    if state.attempts == 1 and "engine events" not in sources and (episodes or not state.manifest.engine):
        grid = lake.pinned(state.records["view"], View).result.grid
        return [_times(Interval(start_ns=grid.start_ns, end_ns=grid.time_ns(grid.steps)))]
    is_whole = len(episodes) == state.attempts and not any(".cut" in episode.id for episode in episodes)
    if not is_whole or any(item.check != DROPPED for item in state.left_out):
        raise BadDataError("its manifest lists no episodes, and some are held or cut. Give the whole list instead.")
    return [_entry(episode, state) for episode in episodes]


def _entry(episode: Episode, state: CaptureState) -> JsonValue:
    entry = _times(episode.trimmed_from or episode.bounds) | {"id": episode.id.removeprefix(f"{state.public_id}.")}
    own_task = None if episode.task == state.manifest.task or episode.later_tasks else episode.task
    details = {"task": own_task, "outcome": str(episode.outcome), "terminal_state": episode.terminal_state}
    return entry | {key: value for key, value in details.items() if value}


def _times(bounds: Interval) -> dict[str, JsonValue]:
    return {"start_s": to_s(bounds.start_ns), "end_s": to_s(bounds.end_ns)}
