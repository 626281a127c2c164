"""Says what holds for the parts that privacy cuts leave of an episode."""

from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.time import NS_PER_S


def is_part(episode: Episode) -> bool:
    """Return whether privacy cut something out of the episode that this comes from."""
    return ".cut" in episode.id


def whole_id(episode: Episode) -> str:
    """Return the id that an episode had before privacy cut it."""
    return episode.id.partition(".cut")[0]


def ends_at_a_cut(state: CaptureState, episode: Episode) -> bool:
    """Return whether a cut ends a part early, which makes it `interrupted`."""
    step_ns = NS_PER_S / state.layout.rate_hz if state.layout else 0
    cuts = state.privacy.cuts if is_part(episode) else ()
    return any(cut.start_ns - step_ns <= episode.bounds.end_ns <= cut.end_ns for cut in cuts)


def movable_edges(state: CaptureState, episode: Episode) -> list[str]:
    """Return which of `start_s` and `end_s` a trim can move. It is of the whole episode, so it has only two edges."""
    every = (*state.episodes, *(drop.episode for drop in state.dropped)) if is_part(episode) else ()
    is_first = all(other.first_step >= episode.first_step for other in every if whole_id(other) == whole_id(episode))
    return ["start_s"] * is_first + ["end_s"] * (not ends_at_a_cut(state, episode))
