"""Selects the episodes of a capture that go into a release, by their outcome, reviews and labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.builder import ANNOTATIONS, annotations_of
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.capture.annotations.reviews import LabelReviews, in_force
from egodata_assets.capture.episodes.edits import Edits
from egodata_assets.capture.episodes.reviews import failed_checks, is_within
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.decisions import EGODATA
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.labels import ReviewStatus
from egodata_assets.core.records.release import Excluded, Plan, Purpose
from egodata_assets.core.records.reviews import Review, Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import DROPPED, CaptureState, Episode
from egodata_assets.pipeline import review_sample
from egodata_assets.release.errors import ReleaseBlockedError


def select_episodes(
    lake: Lake, program: Program, purpose: Purpose, state: CaptureState
) -> tuple[CaptureState, list[Excluded]]:
    """Return the capture with only its selected episodes, and the reason for each exclusion.

    Without the right to annotate, its labels are left out.
    """
    policy, kept, excluded = program.labels, [], []
    labels = annotations_of(lake, state).labels if policy.only_with or policy.without else ()
    has_actions = bool(state.layout and ACTION in state.layout.features)
    may_ship = Right.ANNOTATE in state.eligibility.held
    routes = {course: program.route(course, has_actions) for course in {episode.course for episode in state.episodes}}
    for episode in state.episodes:
        texts = {entry.label.title for entry in labels if entry.is_usable and is_within(entry.label, episode.bounds)}
        if why := next(_exclusion_reasons(program, purpose, episode, routes[episode.course], texts, may_ship), None):
            reason = f"episode {episode.id}: {why[1]}"
            excluded.append(Excluded(capture=state.id, episode=episode.id, code=why[0], reason=reason))
        else:
            kept.append(episode)
    records = {name: key for name, key in state.records.items() if may_ship or name != ANNOTATIONS}
    return state.model_copy(update={"episodes": tuple(kept), "records": records}), excluded


def only_episodes(state: CaptureState, ids: Collection[str], *, is_exact: bool = False) -> CaptureState:
    """Return a capture with only these episodes. A filter cannot match what a fault left out, so that stays listed."""
    episodes = tuple(episode for episode in state.episodes if episode.id in ids)
    left_out = tuple(item for item in state.left_out if item.episode in ids or not (is_exact or item.check == DROPPED))
    return state.model_copy(update={"episodes": episodes, "left_out": left_out})


def no_longer_in(state: CaptureState, ids: Collection[str]) -> list[Excluded]:
    """Return an exclusion for each selected episode that its capture has lost, as when it was cut again."""
    gone = {*ids} - {episode.id for episode in state.episodes} - {item.episode for item in state.left_out}
    reason = "its capture has been cut again since it was selected. Select the new episodes."
    return [
        Excluded(capture=state.id, episode=name, code="gone", reason=f"episode {name}: {reason}")
        for name in sorted(gone)
    ]


def of_other_programs(program: Program, owners: Mapping[str, str]) -> list[Excluded]:
    """Return an exclusion for each selected capture that a program cannot take, given the program of each."""
    return [
        Excluded(capture=capture, code="other_program", reason=f"it belongs to the program {owner}.")
        for capture, owner in owners.items()
        if owner not in (program.name, *program.draws_on)
    ]


def left_out_of(state: CaptureState) -> list[Excluded]:
    """Return an exclusion for each episode that a fault, a privacy cut or a person has left out."""
    return [
        Excluded(
            capture=state.id,
            episode=item.episode,
            code=DROPPED if item.check == DROPPED else "fault",
            reason=f"episode {item.episode}: {item.reason}",
        )
        for item in state.left_out
    ]


def _exclusion_reasons(
    program: Program, purpose: Purpose, episode: Episode, route: Sequence[Purpose], texts: set[str], may_annotate: bool
) -> Iterator[tuple[str, str]]:
    """Yield a code and a message for each reason to exclude an episode."""
    review, course = episode.review, episode.course
    if purpose not in route:
        what = {"failure": "it is a failure", "recovered": "it has a recovery or a takeover"}.get(
            course, f"its outcome is {course}"
        )
        where = f"Build it with --for {route[-1]}, or give" if route else "Give"
        yield (
            "routed",
            f"{what}, which is not routed to the {purpose} set. "
            f"{where} the program `routes: {{{course}: [{purpose}]}}`.",
        )
    if review.verdict.bars:
        yield str(review.verdict), f"{review.reason}."
    if program.review.required != "none" and review.verdict is not Verdict.APPROVED and not may_annotate:
        yield "unreviewed", "the program requires a review, and that needs the right to annotate."
    if program.review.required == "all" and review.verdict is not Verdict.APPROVED:
        yield "unreviewed", "the program requires a review of it. Run `egodata review`."
    if unwanted := sorted(texts & set(program.labels.without)):
        yield "filtered", f"it has the label “{unwanted[0]}”, which is under the program's `labels.without`."
    if program.labels.only_with and not texts & set(program.labels.only_with):
        yield "filtered", "it has none of the labels under the program's `labels.only_with`."


def check_reviews_complete(lake: Lake, program: Program, states: Sequence[CaptureState]) -> None:
    """Raise `ReleaseBlockedError` if the program blocks on an open dispute or an unreviewed sample."""
    disputed = [f"{state.id} ({state.labelled.disputes})" for state in states if state.labelled.disputes]
    if disputed and program.review.disagreement == "block":
        raise ReleaseBlockedError(f"annotators disagree in {some_of(disputed)}. Resolve that in `egodata review`.")
    if program.review.required == "sample":
        table = catalog.read(lake)
        selected = {episode.id for state in states for episode in state.episodes}
        sources = (table.filter(pl.col("program") == name) for name in dict.fromkeys((program.name, *program.draws_on)))
        sample = [pick for rows in sources for pick in review_sample.draw(rows, program.review)]
        if unreviewed := [
            pick.episode
            for pick in sample
            if pick.is_sampled and pick.verdict is Verdict.UNVERIFIED and pick.episode in selected
        ]:
            raise ReleaseBlockedError(
                f"the review of {counted(len(unreviewed), 'sampled episode')} is not done: {some_of(unreviewed)}. "
                "Run `egodata review`."
            )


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
        check_reviews_complete(lake, program, released_states)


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
