"""Writes redacted videos for annotators, as far as each capture's rights and privacy allow."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.state import CaptureState
from egodata_assets.labels.videos import HandOff
from egodata_assets.pipeline import handoff, saved_searches, selection, staleness
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import withdrawals


@dataclass(frozen=True)
class HandedOff:
    """The videos of episodes in a folder."""

    folder: Path
    videos: list[Mapping[str, object]]
    refused: dict[str, str]  # why, by capture


def hand_off(
    lake: Lake, location: str, capture: str | None, where: Mapping[str, str], *, in_house: bool = False
) -> HandedOff:
    """Write one video for each episode and camera into an empty folder, with their list as `videos.json`."""
    if not (capture or where):
        raise UsageError("Say which captures to hand off: give --capture ID or --where KEY=VALUE.")
    result = HandedOff(empty_folder(location), [], {})
    for state, videos in cleared_captures(lake, capture, where, result.refused, in_house=in_house):
        result.videos.extend(videos.episodes(result.folder))
        if not state.episodes:
            result.refused[state.id] = f"it has no episodes. {state.reason or ''}".strip()
    if result.videos:
        (result.folder / "videos.json").write_text(json.dumps(result.videos, indent=1) + "\n")
    return result


def cleared_captures(
    lake: Lake, capture: str | None, where: Mapping[str, str], refused: dict[str, str], *, in_house: bool
) -> Iterator[tuple[CaptureState, HandOff]]:
    """Yield the chosen captures that annotators may see, and add the others to `refused` with the reason.

    Under a saved search, each has only the episodes that were found.
    """
    withdrawals.propagate_restrictions(lake)
    programs = user_programs()
    backlog = staleness.backlog(lake, programs)
    is_searched = saved_searches.origin_of(lake, where) is not None
    for chosen, ids in progress.each("Writing videos", selection.select_episodes(lake, where, capture).items()):
        try:
            state = handoff.cleared_for_labelling(lake, programs, backlog, chosen, in_house=in_house)
        except handoff.RefusedError as error:
            refused[chosen] = str(error)
        else:
            if is_searched and ids is not None:
                state = state.model_copy(update={"episodes": tuple(e for e in state.episodes if e.id in ids)})
            yield state, HandOff(CaptureRun(lake, programs, chosen), state, is_only_episodes=is_searched)


def empty_folder(location: str) -> Path:
    """Return the path of a folder that is new or empty, and refuse any other."""
    folder = Path(location).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EgodataError(
            f"{folder} is not an empty folder, and what it holds may have lost its rights. Name a new one."
        )
    return folder
