"""Checks that the episodes of a built version may still be released."""

from collections.abc import Sequence

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.annotations.reviews import LabelReviews, in_force
from egodata_assets.capture.episodes.edits import Edits
from egodata_assets.capture.episodes.reviews import failed_checks, is_within
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.decisions import EGODATA
from egodata_assets.core.errors import some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.labels import ReviewStatus
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.reviews import Review, Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.release.episode_selection import check_reviews_complete
from egodata_assets.release.errors import ReleaseBlockedError


def check_built_episodes(lake: Lake, program: Program | None, plan: Plan, current: Sequence[CaptureState]) -> None:
    """Raise `ReleaseBlockedError` if reviews, drops, rights or routes now exclude episodes of a built version.

    Episodes are matched by time, since a capture may have been cut again under other ids.
    """
    released = {name for episode in plan.episodes for name in (episode.id, episode.part_of)}
    policy, released_states = program.review if program else ReviewPolicy(), []
    for state in current:
        pinned = plan.pinned[state.id]
        built = lake.require(pinned.state, CaptureState)
        as_built = [episode for episode in built.episodes if episode.id in released]
        as_now = [episode for episode in state.episodes if any(_overlaps(episode, original) for original in as_built)]
        released_states.append(state.model_copy(update={"episodes": tuple(as_now)}))
        faults = [f"{episode.id}: {episode.review.reason}" for episode in as_now if episode.review.verdict.bars]
        reviews = lake.history(ledger.reviews(state.id), Review)
        faults += [
            f"{episode.id}, as it was built, failed the review check {check}"
            for episode in as_built
            for check in failed_checks(episode, built.footage, reviews, policy)
        ]
        edits = Edits.of(lake, state.id, built.footage)
        drops = [*map(edits.dropped, as_built), *(d for d in state.dropped if state.footage != built.footage)]
        faults += [f"{drop.episode.id}: {drop.reason}" for drop in drops if drop]
        if policy.required == "all":
            approved = [
                episode.review.seen for episode in (*as_now, *as_built) if episode.review.verdict is Verdict.APPROVED
            ]
            faults += [
                f"{episode.id} lacks the review that the program requires"
                for episode in as_built
                if episode.review.seen not in approved
            ]
        if pinned.annotations and Right.ANNOTATE not in state.eligibility.held:
            faults.append(f"it has labels of {state.id}, which no longer has the right to annotate")
        elif pinned.annotations:
            faults += [
                f"the label “{title}” of {state.id} was rejected or retracted"
                for title in _retracted_labels(lake, built, as_built, reviews)
            ]
        if faults:
            raise ReleaseBlockedError(
                f"episodes in it can no longer be released. Build a new version.\n  {some_of(faults, 20, '\n  ')}"
            )
        has_actions = ACTION in plan.layout.features
        if routed := [
            episode.id
            for episode in as_now
            if program and plan.purpose not in program.route(episode.course, has_actions)
        ]:
            raise ReleaseBlockedError(
                f"the program now excludes {some_of(routed)} from the {plan.purpose} set. Build a new version."
            )
    if program:
        disputes = {state.id: state.labelled.disputes for state in released_states}
        ids = pl.Series([episode.id for state in released_states for episode in state.episodes], dtype=pl.String)
        check_reviews_complete(lake, program, disputes, ids)


def _overlaps(episode: Episode, other: Episode) -> bool:
    """Return whether two episodes share over a quarter of the shorter one. Neighbours may overlap slightly."""
    return episode.bounds.share_of_shorter(other.bounds) > 0.25


def _retracted_labels(
    lake: Lake, built: CaptureState, episodes: Sequence[Episode], reviews: Sequence[Review]
) -> list[str]:
    """Return the titles of the built episodes' labels that have since been rejected or retracted."""
    history = LabelHistory.of(lake, built.id)
    reviewed = LabelReviews(history, in_force(reviews))
    # A proposal that `annotate` replaced is like a label that was superseded: nobody found it wrong.
    retracted = {label_id for batch in history.batches if batch.by != EGODATA for label_id in batch.retracts}
    return [
        entry.label.title
        for entry in annotations_of(lake, built).labels
        if entry.is_usable
        if reviewed.rejections(entry.label)
        or entry.label.id in retracted
        or (entry.status is ReviewStatus.ACCEPTED and not reviewed.acceptances(entry.label))
        if any(is_within(entry.label, episode.bounds) for episode in episodes)
    ]
