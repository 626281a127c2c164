"""Sets the outcome of one episode where it is stated: in its label, or else in the manifest."""

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.parts import ends_at_a_cut, whole_id
from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.labels import ATTEMPT, ReviewStatus
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.review.decisions import ReviewService


def set_outcome(
    lake: Lake, state: CaptureState, episode: Episode, outcome: Outcome, *, by: str, role: str, why: str
) -> None:
    """Record an episode's outcome, and leave the others of its capture as they are."""
    if ends_at_a_cut(state, episode):
        raise EgodataError("A privacy cut ends this part early, so it is interrupted whatever came of the attempt.")
    if episode.bounds_from != "labels":
        name = whole_id(episode).removeprefix(f"{state.public_id}.")
        key = "outcome" if state.attempts == 1 and not state.manifest.episodes else f"episodes.{name}.outcome"
        amend(lake, {state.id: Overrides({key: str(outcome)})}, by, why)
        return
    attempts = [
        item.label
        for item in annotations_of(lake, state).labels
        if item.label.kind == ATTEMPT and not item.repeats and item.status is not ReviewStatus.REJECTED
        if item.status is not ReviewStatus.PROPOSED
        if item.label.start_ns <= episode.bounds.start_ns and episode.bounds.end_ns <= item.label.end_ns
    ]
    if len(attempts) != 1:
        raise EgodataError(f"No one label gives {episode.id} its outcome. Correct its labels in `egodata review`.")
    ReviewService(lake, state, by, role, why).accept(attempts[0].id, outcome=outcome)
