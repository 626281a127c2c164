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
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.labels import ReviewStatus
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.reviews import Review, Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.pipeline import cross_program
from egodata_assets.release.episode_selection import check_reviews_complete
from egodata_assets.release.errors import ReleaseBlockedError


def check_built_episodes(lake: Lake, program: Program | None, plan: Plan, current: Sequence[CaptureState]) -> None:
    """Raise `ReleaseBlockedError` if reviews, drops, rights or routes now exclude episodes of a built version.

    Episodes are matched by time, since a capture may have been cut again under other ids.
    """
    ids = plan.episodes.table["id"]
    released = set(pl.concat([ids, ids.str.replace(r"\.part\d+$", "")]).unique().to_list())
    policy = program.review if program else ReviewPolicy()

    def check(state: CaptureState) -> list[str]:
        """Return the ids that the capture's released episodes have now."""
        pinned = plan.pinned[state.id]
        built = lake.require(pinned.state, CaptureState)
        as_built = [episode for episode in built.episodes if episode.id in released]
        as_now = [episode for episode in state.episodes if any(_overlaps(episode, original) for original in as_built)]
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
        return [episode.id for episode in as_now]

    now_named = pl.Series([name for names in lake.map(check, current) for name in names], dtype=pl.String)
    if program:
        check_reviews_complete(lake, program, {state.id: state.labelled.disputes for state in current}, now_named)


def current_states(lake: Lake, plan: Plan, programs: Programs | None = None) -> list[CaptureState]:
    """Return the latest state of each of a version's captures, without the large parts that no check of it reads.

    Given the `programs`, a capture that the version's program draws on has its verdict under that program.
    """

    def slim(state: CaptureState) -> CaptureState:
        holding = tuple(check for check in state.checks if check.holds)
        return state.model_copy(update={"checks": holding, "streams": (), "clocks": (), "layout": None})

    def latest(capture: str) -> CaptureState | None:
        state = ledger.current_state(lake, capture)[1]
        return state and slim(state)

    states = [*filter(None, lake.map(latest, plan.pinned))]
    if not (programs and (program := programs.find(plan.program))):
        return states
    drawn = [state.id for state in states if state.program in program.draws_on]
    keys = cross_program.verdict_keys(lake, programs, drawn, plan.program)
    verdicts = lake.map_by(lambda capture: slim(lake.require(keys[capture], CaptureState)), drawn)
    return [verdicts.get(state.id, state) for state in states]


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
